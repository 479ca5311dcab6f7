"""Parameters, services and the map file."""
