"""Keyframes, their blocks of Gaussians, and the snapshots that other threads read."""
