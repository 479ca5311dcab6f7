"""Changing the Gaussians: carve, densify, train and thin."""
