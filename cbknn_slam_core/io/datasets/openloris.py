"""OpenLORIS-Scene's packages: a D435i on a wheeled robot, with its odometry and IMU."""

from pathlib import Path

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.datasets.image_files import Layout, open_files
from cbknn_slam_core.io.datasets.indexes import StrayIndex, indexed_pairs
from cbknn_slam_core.io.datasets.tum import open_unindexed
from cbknn_slam_core.io.files.table import read_table
from cbknn_slam_core.io.files.text_file import located
from cbknn_slam_core.io.files.trajectory_file import COLUMNS, read_trajectory, trajectory_from_rows
from cbknn_slam_core.io.files.yaml_file import read_mapping
from cbknn_slam_core.io.images.depth_unit import MILLIMETRES, DepthUnit
from cbknn_slam_core.io.images.intrinsics_formats import OPENLORIS_COLOR
from cbknn_slam_core.io.recording import InputOptions, Recording
from cbknn_slam_core.io.sensors.files import in_time_order
from cbknn_slam_core.io.sensors.streams import Sensors, fixed

_TRANSFORMS = "trans_matrix.yaml"


def is_openloris(folder: Path) -> bool:
    indexed = (folder / "color.txt").exists() and (folder / "aligned_depth.txt").exists()
    return indexed or ((folder / _TRANSFORMS).exists() and (folder / "aligned_depth").is_dir())


def open_openloris(folder: Path, options: InputOptions) -> Recording:
    indexes = folder / "color.txt", folder / "aligned_depth.txt"
    try:
        pairs, colors, _ = indexed_pairs(*indexes, options.every_depth)
    except StrayIndex as stray:
        recording = open_unindexed(folder, options, Layout(), str(stray))
    else:
        recording = open_files(folder, pairs, options, Layout(unit=DepthUnit(MILLIMETRES)))
        recording.note_unpaired(colors, len({pair.stamp for pair in pairs}))
    if (folder / "groundtruth.txt").exists():
        recording.load_ground_truth(lambda: _truth(folder))
    recording.load_sensors(lambda: _sensors(folder))
    return recording


def _sensors(folder: Path) -> Sensors:
    sensors = Sensors(odometry_source="odom.txt", imu_source="d400_gyroscope.txt")
    if (path := folder / "odom.txt").exists():  # each pose is followed by its twist
        sensors.odometry = trajectory_from_rows(read_table(path, COLUMNS, unused=6).rows, str(path))
    if sensors.odometry or (folder / _TRANSFORMS).exists():
        sensors.mount = fixed(se3.inverse(_in_camera(folder, "base_link")))
    paths = [folder / f"d400_{kind}.txt" for kind in ("gyroscope", "accelerometer")]
    if all(path.exists() for path in paths):
        gyro, felt = (  # at different rates
            in_time_order(read_table(path, f"timestamp {v}x {v}y {v}z").rows)
            for path, v in zip(paths, "wa", strict=True)
        )
        between = [np.interp(gyro[:, 0], felt[:, 0], axis) for axis in felt.T[1:]]
        sensors.imu = np.column_stack([gyro, *between])
        sensors.imu_mount = fixed(se3.inverse(_in_camera(folder, "d400_gyroscope", "d400_imu")))
    return sensors


def _truth(folder: Path) -> Trajectory:
    """It follows the robot's base."""
    base = read_trajectory(folder / "groundtruth.txt")
    return Trajectory(base.stamps, base.poses @ se3.inverse(_in_camera(folder, "base_link")))


def _in_camera(folder: Path, *names: str) -> np.ndarray:
    """T_color_frame for the first of these frames, through the listed transforms."""
    path, placed = folder / _TRANSFORMS, {OPENLORIS_COLOR: np.eye(4)}
    listed = read_mapping(path).get("trans_matrix")
    try:
        links = [
            (str(each["parent_frame"]), str(each["child_frame"]), each["matrix"]["data"])
            for each in listed or ()
        ]
        with located(path):
            edges = [(a, b, se3.checked(np.array(T, float).reshape(4, 4))) for a, b, T in links]
    except InputError:
        raise
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path}: expected parent_frame, child_frame and a 4x4 matrix") from None
    for _ in edges:
        for parent, child, T in edges:
            if parent in placed:
                placed.setdefault(child, placed[parent] @ T)
            elif child in placed:
                placed[parent] = placed[child] @ se3.inverse(T)
    if not (found := [name for name in names if name in placed]):
        raise InputError(f"{path} does not join {names[0]} to {OPENLORIS_COLOR}")
    return placed[found[0]]
