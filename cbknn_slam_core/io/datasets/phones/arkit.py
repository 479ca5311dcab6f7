"""What Apple's frameworks measure, in our axes and units."""

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry.trajectory import Trajectory, nearest_stamps
from cbknn_slam_core.io.sensors.files import in_time_order
from cbknn_slam_core.io.sensors.streams import Sensors, fixed, without_absurd_readings

T_ARKIT_OPTICAL = np.diag([1.0, -1, -1, 1])
"""ARKit's camera looks along -z, with y up."""
_T_DEVICE_OPTICAL = np.array([[0.0, -1, 0, 0], [-1, 0, 0, 0], [0, 0, -1, 0], [0, 0, 0, 1]])
"""Core Motion's axes are the upright phone's; its back camera's image lies on its side."""
_UP = np.array([0.0, 1, 0])
_GRAVITY = 9.80665
_LEAST_AGREEMENT = 0.9
"""The cosine between ARKit's up and the accelerometer's mean."""


def arkit_sensors(T_world_optical: Trajectory) -> Sensors:
    return Sensors(T_world_optical, odometry_up=_UP, odometry_source="ARKit's odometry")


def add_imu(sensors: Sensors, rows: np.ndarray, source: str) -> None:
    """Rows of seconds, rad/s and acceleration. Apple's points down at rest, in g or in m/s²."""
    rows = without_absurd_readings(in_time_order(rows))
    if not len(rows := rows[np.isfinite(rows).all(axis=1)]):
        raise InputError("it holds no readings that an IMU can give")
    rows[:, 4:] *= -_GRAVITY if np.median(np.linalg.norm(rows[:, 4:], axis=1)) < 3 else -1
    if odometry := sensors.odometry:
        felt = rows[nearest_stamps(rows[:, 0], odometry.stamps), 4:] @ _T_DEVICE_OPTICAL[:3, :3]
        mean = np.einsum("nij,nj->i", odometry.poses[:, :3, :3], felt)
        if mean @ _UP <= _LEAST_AGREEMENT * np.linalg.norm(mean):
            sensors.faults.append(
                f"{source} is not used: its gravity is not ARKit's; keep the app's own axes"
            )
            return
    sensors.imu, sensors.imu_mount, sensors.imu_source = rows, fixed(_T_DEVICE_OPTICAL), source
