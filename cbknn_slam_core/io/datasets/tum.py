"""The TUM RGB-D layout: rgb.txt and depth.txt list the images, groundtruth.txt the poses."""

import re
from pathlib import Path

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.datasets.image_files import FilePair, open_files
from cbknn_slam_core.io.files.text_file import SEPARATORS, read_rows, read_text
from cbknn_slam_core.io.files.trajectory_file import read_trajectory
from cbknn_slam_core.io.images.intrinsics import Intrinsics
from cbknn_slam_core.io.pairing import pair_by_stamp
from cbknn_slam_core.io.recording import InputOptions, Recording

DEPTH_SCALE = 5000.0
FREIBURG = {
    "1": (517.3, 516.5, 318.6, 255.3),
    "2": (520.9, 521.0, 325.1, 249.7),
    "3": (535.4, 539.2, 320.1, 247.6),
}
_CAMERA_NAME = re.compile(r"(?:freiburg|(?<![a-z])fr)([123])(?!\d)", re.IGNORECASE)
_SECONDS = r"\d{1,11}(?:\.\d*)?(?:[eE][+-]?0?\d)?(?!,\d+[\s;])"  # no decimal comma
_ROW = re.compile(f"({_SECONDS}){SEPARATORS}(.+)")


def is_tum(folder: Path) -> bool:
    """Also by name, so that a download without its indexes is not read as millimetres."""
    has_index = (folder / "rgb.txt").exists() or (folder / "depth.txt").exists()
    return has_index or folder.resolve().name.startswith("rgbd_dataset_freiburg")


def open_tum(folder: Path, options: InputOptions) -> Recording:
    color_stamps, color = _read_index(folder / "rgb.txt")
    depth_stamps, depth = _read_index(folder / "depth.txt")
    pairs = [
        FilePair(color_stamps[i], color[i], depth[j], depth_stamps[j])
        for i, j in pair_by_stamp(
            np.array(color_stamps), np.array(depth_stamps), options.every_depth
        )
    ]
    recording = open_files(folder, pairs, options, _freiburg_intrinsics(folder), DEPTH_SCALE)
    recording.note_unpaired(len(set(color_stamps)), len({pair.stamp for pair in pairs}))
    if (truth := folder / "groundtruth.txt").exists():
        recording.load_ground_truth(lambda: read_trajectory(truth))
    return recording


def _read_index(path: Path) -> tuple[list[float], list[Path]]:
    stamps, images = [], []
    for place, row in read_rows(path):
        if not (match := _ROW.fullmatch(row)):
            raise InputError(f"{place}: expected 'seconds filename', found {row[:80]!r}")
        stamps.append(float(match[1]))
        images.append(path.parent / match[2].strip('"').replace("\\", "/"))
    if not stamps:
        raise InputError(f"no usable frame: {path} lists no images")
    return stamps, images


def _freiburg_intrinsics(folder: Path) -> Intrinsics | None:
    """By the folder's name or, if it was renamed, by the bag named in the index's heading."""
    heading = read_text(folder / "rgb.txt")[:200]
    match = _CAMERA_NAME.search(folder.resolve().name) or re.search(r"freiburg([123])_", heading)
    if not match:
        return None
    return Intrinsics(FREIBURG[match[1]], f"TUM's freiburg{match[1]} camera", (640, 480))
