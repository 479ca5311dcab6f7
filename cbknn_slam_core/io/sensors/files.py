"""A folder's odometry.txt, mount.txt and imu.txt."""

from pathlib import Path

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.levelling import T_LINK_OPTICAL, has_link_axes
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.files.table import read_table
from cbknn_slam_core.io.files.text_file import MAX_MATRIX_BYTES
from cbknn_slam_core.io.files.trajectory_file import COLUMNS, trajectory_from_rows
from cbknn_slam_core.io.sensors.streams import Sensors, fixed, in_time_order

ODOMETRY, MOUNT, IMU = "odometry.txt", "mount.txt", "imu.txt"
IMU_COLUMNS = "timestamp wx wy wz ax ay az"
_MAX_REACH = 10.0
"""Metres from a base to its camera."""


def read_sensors(folder: Path) -> Sensors | None:
    """None if the folder has none of the files."""
    odometry, mount, imu = (folder / name for name in (ODOMETRY, MOUNT, IMU))
    if not any(path.exists() for path in (odometry, mount, imu)):
        return None
    sensors = Sensors(odometry_source=ODOMETRY, imu_source=IMU)
    if imu.exists():
        sensors.imu = _read_imu(imu)
    if odometry.exists():
        sensors.odometry = _read_odometry(odometry)
    if mount.exists():
        _add_mount(sensors, _read_mount(mount))
    elif sensors.odometry:
        sensors.odometry = None
        sensors.faults.append(
            f"{ODOMETRY} is not used: add {MOUNT} with the optical frame's pose in the base's, "
            "or with '0 0 0 0 0 0 1' if the odometry is the optical frame's own"
        )
    return sensors


def _add_mount(sensors: Sensors, T_base_camera: np.ndarray) -> None:
    if np.allclose(T_base_camera, np.eye(4)):
        return
    if has_link_axes(T_base_camera):
        T_base_camera = T_base_camera @ T_LINK_OPTICAL
        sensors.faults.append(
            f"{MOUNT} has z up, so it was taken for the camera's link; "
            "give the optical frame's pose, whose z is ahead and y down"
        )
    elif _is_inverted(T_base_camera):
        T_base_camera = se3.inverse(T_base_camera)
        sensors.faults.append(
            f"{MOUNT} has the camera on its side, so it was taken for the base's pose in the "
            "optical frame; give the optical frame's pose in the base's"
        )
    sensors.mount = fixed(T_base_camera)


def _is_inverted(T: np.ndarray) -> bool:
    """It puts the camera on its side and low, where its inverse has it upright, looking ahead and
    above the base."""
    inverse = se3.inverse(T)
    upright = inverse[2, 1] < -0.5 and inverse[0, 2] > 0.5 and inverse[2, 3] > 0
    return bool(upright and abs(T[2, 1]) < 0.2 and T[2, 3] < inverse[2, 3] / 2)


def _read_imu(path: Path) -> np.ndarray:
    """Gravity, in m/s² or in g, shows which columns are the accelerometer's."""
    rows = read_table(path, IMU_COLUMNS).rows
    vectors = np.clip(rows[:, 1:], -1e6, 1e6).reshape(-1, 2, 3)
    turning, felt = np.median(np.linalg.norm(vectors, axis=2), axis=0)
    for gravity in 9.81, 1.0:
        if abs(turning / gravity - 1) < 0.1 and 0 < felt < gravity / 2:
            raise InputError(
                f"{path}: the gyro's columns hold gravity, and the accelerometer's do not; "
                f"write {IMU_COLUMNS}, or name the columns so in a heading"
            )
    return in_time_order(rows)


def _read_odometry(path: Path) -> Trajectory:
    places, rows = read_table(path, COLUMNS)
    _check_poses(places, rows[:, 1:], 1e8)
    rows = in_time_order(rows)
    # Stamps of any size are kept: another clock or unit is named later, and harms nothing.
    numbered = np.c_[np.arange(len(rows)), rows[:, 1:]]
    return Trajectory(rows[:, 0], trajectory_from_rows(numbered, str(path)).poses)


def _read_mount(path: Path) -> np.ndarray:
    places, rows = read_table(path, "tx ty tz qx qy qz qw", MAX_MATRIX_BYTES)
    if len(rows) > 1:
        raise InputError(f"{places[1]}: expected only one pose")
    _check_poses(places, rows, _MAX_REACH)
    return trajectory_from_rows(np.c_[0, rows], str(path)).poses[0]


def _check_poses(places: list[str], poses: np.ndarray, reach: float) -> None:
    turns = np.linalg.norm(np.clip(poses[:, 3:], -2, 2), axis=1)
    checks = {
        "qx qy qz qw is not a unit quaternion": np.abs(turns - 1) >= 0.1,
        f"the position is not in metres, or beyond {reach:g} m": np.abs(poses[:, :3]).max(1)
        > reach,
    }
    for fault, rows in checks.items():
        if rows.any():
            raise InputError(f"{places[rows.argmax()]}: {fault}")
