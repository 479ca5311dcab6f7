"""The map in a browser, drawn by viser."""
