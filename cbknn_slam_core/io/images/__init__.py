"""Decoding and rectifying images, and their calibration."""
