"""What a recording holds beside its images: odometry, an IMU and the camera's mount."""
