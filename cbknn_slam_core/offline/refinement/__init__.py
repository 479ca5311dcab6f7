"""Polishing a saved map offline, at full resolution."""
