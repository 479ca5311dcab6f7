"""Replica as rendered for NICE-SLAM, and ScanNet as its SensReader exports it."""

from pathlib import Path

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.datasets.image_files import FilePair, open_files
from cbknn_slam_core.io.datasets.image_folder import find_images, pair_images
from cbknn_slam_core.io.files.text_file import parse_numbers, read_matrix, read_rows
from cbknn_slam_core.io.files.trajectory_file import MAX_MAGNITUDE
from cbknn_slam_core.io.images.intrinsics import Intrinsics, read_intrinsics
from cbknn_slam_core.io.recording import InputOptions, Recording

REPLICA_CAMERA = Intrinsics(
    (600.0, 600.0, 599.5, 339.5), "Replica's camera", (1200, 680), depth_scale=6553.5
)


def is_replica(folder: Path) -> bool:
    return any(folder.glob("results/depth[0-9]*.png"))


def open_replica(folder: Path, options: InputOptions) -> Recording:
    """results/frameN.jpg and depthN.png; traj.txt has one row-major T_world_camera a line."""
    pairs = pair_images(*find_images(folder / "results"))
    shared = folder.resolve().parent / "cam_params.json"
    known = read_intrinsics(shared) if shared.exists() else REPLICA_CAMERA
    recording = open_files(
        folder, pairs, options, known, known.depth_scale or REPLICA_CAMERA.depth_scale
    )
    recording.synthetic = True
    if (truth := folder / "traj.txt").exists():
        recording.load_ground_truth(lambda: _replica_truth(truth, pairs))
    return recording


def is_scannet(folder: Path) -> bool:
    return (_scannet_root(folder) / "intrinsic" / "intrinsic_color.txt").exists()


def open_scannet(folder: Path, options: InputOptions) -> Recording:
    """color/N.jpg, depth/N.png at a smaller size, pose/N.txt and intrinsic/."""
    root = _scannet_root(folder)
    pairs = pair_images(*find_images(root))
    recording = open_files(root, pairs, options)
    recording.name = folder.resolve().name
    if (root / "pose").is_dir():
        recording.load_ground_truth(lambda: _scannet_truth(root / "pose", pairs))
    return recording


def _scannet_root(folder: Path) -> Path:
    """NICE-SLAM's instructions export into frames/."""
    return folder / "frames" if (folder / "frames").is_dir() else folder


def _replica_truth(path: Path, pairs: list[FilePair]) -> Trajectory:
    rows = [parse_numbers(place, row, 16, "a 4x4 pose") for place, row in read_rows(path)]
    by_name = {f"frame{number:06d}": row for number, row in enumerate(rows)}
    return _valid_poses({pair.stamp: by_name.get(pair.color.stem, []) for pair in pairs}, path)


def _scannet_truth(folder: Path, pairs: list[FilePair]) -> Trajectory:
    paths = {pair.stamp: folder / f"{pair.color.stem}.txt" for pair in pairs}
    matrices = {stamp: read_matrix(path) for stamp, path in paths.items() if path.exists()}
    return _valid_poses(matrices, folder)


def _valid_poses(matrices: dict[float, list[float]], source: Path) -> Trajectory:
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
