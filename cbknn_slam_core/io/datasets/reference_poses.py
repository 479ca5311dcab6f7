"""Reference poses kept as 4x4 matrices, T_world_camera. They are for scoring only."""

from pathlib import Path

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.files.text_file import read_matrix
from cbknn_slam_core.io.files.trajectory_file import MAX_MAGNITUDE


def read_pose_files(paths: dict[float, Path], folder: Path) -> Trajectory:
    """From one file for each stamp. Some may be missing."""
    matrices = {stamp: read_matrix(path) for stamp, path in paths.items() if path.exists()}
    return valid_poses(matrices, folder)


def valid_poses(matrices: dict[float, list[float]], source: Path) -> Trajectory:
    """Only rigid motions: ScanNet writes -inf where its own tracking failed."""
    stamps = np.array([stamp for stamp, numbers in matrices.items() if len(numbers) == 16])
    poses = np.array([matrices[stamp] for stamp in stamps]).reshape(-1, 4, 4)
    with np.errstate(all="ignore"):
        R = poses[:, :3, :3]
        rigid = np.isclose(R @ R.swapaxes(1, 2), np.eye(3), atol=0.01).all(axis=(1, 2))
        valid = rigid & (np.abs(poses) < MAX_MAGNITUDE).all(axis=(1, 2)) & (np.linalg.det(R) > 0)
    if not valid.any():
        raise InputError(f"{source} holds no valid pose")
    return Trajectory(stamps[valid], poses[valid])
