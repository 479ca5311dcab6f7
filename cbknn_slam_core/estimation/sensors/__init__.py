"""Odometry, the IMU and the ground: their measurement models, and their faults."""
