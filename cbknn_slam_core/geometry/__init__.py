"""Rigid motions, cameras, trajectories, and which way is up."""
