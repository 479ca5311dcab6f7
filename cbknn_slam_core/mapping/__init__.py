"""The mapping thread: place, carve, densify, train and thin."""
