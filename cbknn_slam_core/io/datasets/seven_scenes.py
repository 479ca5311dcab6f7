"""7-Scenes: seq-NN/frame-N.color.png, .depth.png and .pose.txt, from an uncalibrated Kinect."""

from pathlib import Path

import numpy as np

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.datasets.image_files import Layout
from cbknn_slam_core.io.datasets.image_folder import open_image_folder, shared_intrinsics
from cbknn_slam_core.io.images.depth_unit import MILLIMETRES, DepthUnit
from cbknn_slam_core.io.images.intrinsics import Intrinsics, find_intrinsics
from cbknn_slam_core.io.recording import InputOptions, Recording

# Its authors give the depth camera's nominal values. The others are any Kinect's.
_T_COLOR_DEPTH = se3.compose(np.eye(3), np.array([-0.025, 0, 0]))
_KINECT = Layout(
    Intrinsics((525.0, 525.0, 320.0, 240.0), "a Kinect's nominal colour camera", (640, 480)),
    DepthUnit(MILLIMETRES),
    Intrinsics((585.0, 585.0, 320.0, 240.0), "7-Scenes' depth camera", (640, 480)),
    _T_COLOR_DEPTH,
)


def is_seven_scenes(folder: Path, options: InputOptions) -> bool:
    """3DMatch and others took over its names, but they come with intrinsics and aligned depth."""
    if not all(any(folder.glob(f"frame-*.{kind}")) for kind in ("color.png", "pose.txt")):
        return False
    given = options.intrinsics or find_intrinsics(folder, optional=True)
    return not (given or shared_intrinsics(folder))


def open_seven_scenes(folder: Path, options: InputOptions) -> Recording:
    recording = open_image_folder(folder, options, _KINECT)
    recording.name = "/".join(folder.resolve().parts[-2:])
    if (truth := recording.ground_truth) is not None:  # KinectFusion followed the depth camera
        poses = truth.poses @ se3.inverse(_T_COLOR_DEPTH)
        recording.ground_truth = Trajectory(truth.stamps, poses)
    return recording
