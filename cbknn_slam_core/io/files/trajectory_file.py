"""Trajectories as TUM text: one `stamp tx ty tz qx qy qz qw` a line."""

from pathlib import Path

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry import quaternion, se3
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.files.atomic import atomic_write
from cbknn_slam_core.io.files.table import read_table

COLUMNS = "timestamp tx ty tz qx qy qz qw"
MAX_MAGNITUDE = 1e11
"""Of a time in seconds or a position in metres."""


def read_trajectory(path: Path) -> Trajectory:
    return trajectory_from_rows(read_table(path, COLUMNS).rows, str(path))


def write_trajectory(path: Path, trajectory: Trajectory) -> None:
    with atomic_write(path) as file:
        np.savetxt(
            file, trajectory_rows(trajectory), fmt=["%.6f"] * 4 + ["%.8f"] * 4, header=COLUMNS
        )


def trajectory_from_rows(rows: np.ndarray, source: str) -> Trajectory:
    """Sort rows (N, 8) by time, keeping the first of each stamp."""
    if len(rows) == 0:
        raise InputError(f"{source} holds no poses")
    rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
    length = np.linalg.norm(np.clip(rows[:, 4:], -2, 2), axis=1)
    valid = (np.abs(rows) < MAX_MAGNITUDE).all(axis=1) & (np.abs(length - 1) < 0.1)
    if not valid.all():
        stamp = rows[~valid][0, 0]
        raise InputError(
            f"{source}: the pose at {stamp} is not seconds, metres and a unit quaternion"
        )
    rotations = quaternion.to_matrix(rows[:, 4:])
    return Trajectory(rows[:, 0], se3.compose(rotations, rows[:, 1:4]))


def trajectory_rows(trajectory: Trajectory) -> np.ndarray:
    """(N, 8), in the file's column order."""
    if len(trajectory) == 0:
        return np.empty((0, 8))
    quats = quaternion.of_pose(trajectory.poses)
    return np.column_stack([trajectory.stamps, trajectory.poses[:, :3, 3], quats])
