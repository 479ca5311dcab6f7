"""Captures from the apps for phones with a depth sensor."""
