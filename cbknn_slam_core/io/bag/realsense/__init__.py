"""Recordings of the RealSense SDK and Viewer."""
