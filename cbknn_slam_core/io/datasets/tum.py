"""The TUM RGB-D layout: rgb.txt and depth.txt list the images, groundtruth.txt the poses.

Bonn's dynamic data set shares it. ICL-NUIM has associations.txt in place of the two indexes.
"""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.datasets.image_files import Layout, open_files
from cbknn_slam_core.io.datasets.image_folder import ASSUMED_RATE, open_image_folder
from cbknn_slam_core.io.datasets.indexes import (
    StrayIndex,
    associated_pairs,
    find_associations,
    indexed_pairs,
)
from cbknn_slam_core.io.files.text_file import read_text
from cbknn_slam_core.io.files.trajectory_file import read_trajectory
from cbknn_slam_core.io.images.depth_unit import TUM_UNITS, DepthUnit, UnlikelyUnit
from cbknn_slam_core.io.images.intrinsics import Intrinsics
from cbknn_slam_core.io.recording import InputOptions, Recording

_VGA = (640, 480)
FREIBURG = {
    "1": (517.3, 516.5, 318.6, 255.3),
    "2": (520.9, 521.0, 325.1, 249.7),
    "3": (535.4, 539.2, 320.1, 247.6),
}
BONN = Intrinsics(
    (542.822841, 542.576870, 315.593520, 237.756098),
    "Bonn's camera",
    _VGA,
    (0.039903, -0.099343, -0.000730, -0.000144, 0.0),
)
ICL_NUIM = Intrinsics((481.2, 480.0, 319.5, 239.5), "ICL-NUIM's camera", _VGA)
_CAMERA_NAME = re.compile(r"(?:freiburg|(?<![a-z])fr)([123])(?!\d)", re.IGNORECASE)
_ICL_TRUTH = "*.gt.freiburg"


def is_tum(folder: Path) -> bool:
    """Also by name, so that a download without its indexes is not read as millimetres."""
    has_index = (folder / "rgb.txt").exists() or (folder / "depth.txt").exists()
    named = folder.resolve().name.startswith(("rgbd_dataset_freiburg", "rgbd_bonn"))
    return has_index or named or _is_icl_nuim(folder) or bool(find_associations(folder))


def open_tum(folder: Path, options: InputOptions) -> Recording:
    camera = _known_camera(folder)
    if camera == ICL_NUIM and (given := options.intrinsics):  # it publishes fy as negative
        fx, fy, cx, cy = given.pinhole
        options = replace(options, intrinsics=replace(given, pinhole=(fx, abs(fy), cx, cy)))
    layout = Layout(camera, DepthUnit(TUM_UNITS, assumed=camera is None))
    try:
        recording, tick = _open_indexed(folder, options, layout)
    except StrayIndex as stray:
        recording, tick = open_unindexed(folder, options, layout, str(stray)), 1.0
    if (truth := folder / "groundtruth.txt").exists():
        recording.load_ground_truth(lambda: _timed(read_trajectory(truth), tick))
    elif poses := min(folder.glob(_ICL_TRUTH), default=None):
        recording.load_ground_truth(lambda: _icl_nuim_truth(poses, recording))
    return recording


def _open_indexed(folder: Path, options: InputOptions, layout: Layout) -> tuple[Recording, float]:
    try:
        indexes = folder / "rgb.txt", folder / "depth.txt"
        pairs, colors, tick = indexed_pairs(*indexes, options.every_depth)
    except StrayIndex:
        if not (associations := find_associations(folder)):
            raise
        (pairs, tick), colors = associated_pairs(associations), 0
    recording = open_files(folder, pairs, options, layout)
    recording.note_unpaired(colors, len({pair.stamp for pair in pairs}))
    if tick != 1:
        recording.notes.append(f"the index only counts frames: {ASSUMED_RATE:g} frames/s assumed")
    return recording, tick


def open_unindexed(folder: Path, options: InputOptions, layout: Layout, why: str) -> Recording:
    """Half an index speaks for TUM's unit no more than for the millimetres of a plain folder."""
    recording = None
    try:
        with suppress(UnlikelyUnit):
            recording = None if layout.color else open_image_folder(folder, options)
        recording = recording or open_image_folder(folder, options, layout)
    except InputError as error:
        raise InputError(f"{why}; without the index: {error}") from None
    recording.notes.append(f"images paired by their names, since {why}")
    return recording


def _is_icl_nuim(folder: Path) -> bool:
    return any(folder.glob(_ICL_TRUTH)) or folder.resolve().name.endswith("_frei_png")


def _known_camera(folder: Path) -> Intrinsics | None:
    """By the folder's name or, if it was renamed, by the bag named in the index's heading."""
    if _is_icl_nuim(folder):
        return ICL_NUIM
    name, heading = folder.resolve().name, ""
    with suppress(InputError):
        heading = read_text(folder / "rgb.txt")[:200]
    if "rgbd_bonn" in name + heading:
        return BONN
    if not (match := _CAMERA_NAME.search(name) or re.search(r"freiburg([123])_", heading)):
        return None
    return Intrinsics(FREIBURG[match[1]], f"TUM's freiburg{match[1]} camera", _VGA)


def _timed(truth: Trajectory, tick: float) -> Trajectory:
    return Trajectory(truth.stamps * tick, truth.poses)


def _icl_nuim_truth(path: Path, recording: Recording) -> Trajectory:
    """It counts frames. The renderer's camera has y up, so its poses are ours in a mirror."""
    truth = _timed(read_trajectory(path), 1 / ASSUMED_RATE)
    focal = recording.camera.fx / recording.camera.width * _VGA[0]
    mirror = np.diag([1, -1 if abs(focal - ICL_NUIM.pinhole[0]) < 2 else 1, 1, 1])
    return Trajectory(truth.stamps, mirror @ truth.poses @ mirror)
