"""A short drive with a small camera, and the folder that holds it."""

from functools import cache

import numpy as np
from recordings import write_tum

from cbknn_slam_core.io.files.trajectory_file import trajectory_rows, write_trajectory
from cbknn_slam_core.io.synthetic import rooms
from cbknn_slam_core.io.synthetic.drive import Drive
from cbknn_slam_core.io.synthetic.robot import Robot
from cbknn_slam_core.io.synthetic.sequence import CAMERA


@cache
def short_drive():
    """3.5 s, ahead and then turning."""
    robot = Robot(camera_position=(0.15, 0.05, 0.6), camera_pitch=10)
    route = [(-1.5, -0.4), (-1, -0.4), 45]
    return Drive(rooms.demo_room(), route, robot, camera=CAMERA.binned(2))


def write_drive(folder, drive):
    write_tum(folder, [drive.read(index) for index in range(len(drive))])
    np.savetxt(folder / "K.txt", drive.camera.matrix)
    write_trajectory(folder / "groundtruth.txt", drive.ground_truth)
    write_trajectory(folder / "odometry.txt", drive.odometry)
    np.savetxt(folder / "mount.txt", trajectory_rows(drive.sensors.mount)[:, 1:])
    np.savetxt(folder / "imu.txt", drive.imu, "%.6f")
    return folder


def assert_carries_the_sensors(sequence, drive, stride=1):
    first = sequence.read(0), drive.read(0)
    for index in range(0, len(drive), stride):
        frames = found, expected = sequence.read(index), drive.read(index)
        np.testing.assert_allclose(found.T_odom_camera, expected.T_odom_camera, atol=1e-4)
        np.testing.assert_allclose(found.T_base_camera, expected.T_base_camera, atol=1e-6)
        turns = (a.R_gyro_camera.T @ b.R_gyro_camera for a, b in zip(first, frames, strict=True))
        np.testing.assert_allclose(*turns, atol=1e-4)
        if stride == 1:
            np.testing.assert_allclose(found.acceleration, expected.acceleration, atol=1e-3)
