"""Replica as rendered for NICE-SLAM, and ScanNet as its SensReader exports it."""

from pathlib import Path

from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.datasets.image_files import FilePair, Layout, open_files
from cbknn_slam_core.io.datasets.image_folder import find_images, pair_images
from cbknn_slam_core.io.datasets.reference_poses import read_pose_files, valid_poses
from cbknn_slam_core.io.files.text_file import parse_numbers, read_rows
from cbknn_slam_core.io.images.depth_unit import MILLIMETRES, DepthUnit
from cbknn_slam_core.io.images.intrinsics import Intrinsics, read_intrinsics
from cbknn_slam_core.io.recording import InputOptions, Recording

REPLICA_CAMERA = Intrinsics((600.0, 600.0, 599.5, 339.5), "Replica's camera", (1200, 680))
_REPLICA_UNITS = 6553.5


def is_replica(folder: Path) -> bool:
    return any(folder.glob("results/depth[0-9]*.png"))


def open_replica(folder: Path, options: InputOptions) -> Recording:
    """results/frameN.jpg and depthN.png; traj.txt has one row-major T_world_camera a line."""
    pairs = pair_images(*find_images(folder / "results"))
    shared = folder.resolve().parent / "cam_params.json"
    known = read_intrinsics(shared) if shared.exists() else REPLICA_CAMERA
    layout = Layout(known, DepthUnit(known.depth_scale or _REPLICA_UNITS))
    recording = open_files(folder, pairs, options, layout)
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
    recording = open_files(root, pairs, options, Layout(unit=DepthUnit(MILLIMETRES)))
    recording.name = folder.resolve().name
    if (root / "pose").is_dir():
        poses = {pair.stamp: root / "pose" / f"{pair.color.stem}.txt" for pair in pairs}
        recording.load_ground_truth(lambda: read_pose_files(poses, root / "pose"))
    return recording


def _scannet_root(folder: Path) -> Path:
    """NICE-SLAM's instructions export into frames/."""
    return folder / "frames" if (folder / "frames").is_dir() else folder


def _replica_truth(path: Path, pairs: list[FilePair]) -> Trajectory:
    rows = [parse_numbers(place, row, 16, "a 4x4 pose") for place, row in read_rows(path)]
    by_name = {f"frame{number:06d}": row for number, row in enumerate(rows)}
    return valid_poses({pair.stamp: by_name.get(pair.color.stem, []) for pair in pairs}, path)
