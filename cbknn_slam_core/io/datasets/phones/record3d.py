"""Record3D's "EXR + JPG" export: rgb/N.jpg, depth/N.exr and metadata.json."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.datasets.image_files import FilePair, Layout, open_files
from cbknn_slam_core.io.datasets.image_folder import ASSUMED_RATE, find_images, pair_images
from cbknn_slam_core.io.datasets.phones.arkit import T_ARKIT_OPTICAL, arkit_sensors
from cbknn_slam_core.io.files.trajectory_file import MAX_MAGNITUDE, trajectory_from_rows
from cbknn_slam_core.io.files.yaml_file import read_json, read_mapping
from cbknn_slam_core.io.images.intrinsics import intrinsics_of
from cbknn_slam_core.io.recording import InputOptions, Recording
from cbknn_slam_core.io.sensors.streams import Sensors

HOW_TO_EXPORT = "export the video from Record3D as 'EXR + JPG', and name that folder"
_METADATA = "metadata.json"


def is_record3d(folder: Path) -> bool:
    """Other programs write a metadata.json too."""
    try:
        return _read_metadata(folder / _METADATA).keys() >= {"K", "w", "h"}
    except InputError:
        return False


def open_record3d(folder: Path, options: InputOptions) -> Recording:
    path = folder / _METADATA
    metadata, (color, depth) = _read_metadata(path), find_images(folder)
    pairs = pair_images(color, depth)
    if numbered := all(pair.color.stem.isdecimal() for pair in pairs):
        pairs = _timed(pairs, metadata, path)
    layout = Layout(None if options.intrinsics else intrinsics_of(metadata, path))
    recording = open_files(folder, pairs, options, layout)
    recording.note_unpaired(len(color), len(pairs))
    if numbered and metadata.get("poses"):
        recording.load_sensors(lambda: _sensors(pairs, metadata["poses"], path))
    return recording


def _read_metadata(path: Path) -> dict[str, Any]:
    """Edited by hand, it may have a comment or a last comma, like any file of intrinsics."""
    try:
        return read_json(path)
    except InputError:
        return read_mapping(path)


def _sensors(pairs: list[FilePair], poses: Any, path: Path) -> Sensors:
    """Each pose is qx qy qz qw tx ty tz. The front camera is not tracked, and never moves."""
    try:
        rows = np.array([poses[int(pair.color.stem)] for pair in pairs], float)
        rows = np.c_[[pair.stamp for pair in pairs], np.roll(rows.reshape(len(pairs), 7), 3, 1)]
    except (TypeError, ValueError, LookupError, OverflowError):
        raise InputError(f"{path}: poses must have seven numbers for each frame") from None
    if (rows[:, 1:] == rows[0, 1:]).all():
        return Sensors()
    arkit = trajectory_from_rows(rows, str(path))
    return arkit_sensors(Trajectory(arkit.stamps, arkit.poses @ T_ARKIT_OPTICAL))


def _timed(pairs: list[FilePair], metadata: dict[str, Any], path: Path) -> list[FilePair]:
    """Older versions of the app give only the rate."""
    numbers = [int(pair.color.stem) for pair in pairs]
    try:
        times = metadata.get("frameTimestamps") or []
        if len(times) > max(numbers):
            stamps = np.array([times[number] for number in numbers], float).reshape(len(pairs))
        else:
            stamps = np.array([n / float(metadata.get("fps") or ASSUMED_RATE) for n in numbers])
        valid = (np.abs(stamps) < MAX_MAGNITUDE).all() and (np.diff(stamps) >= 0).all()
    except (TypeError, ValueError, KeyError, ArithmeticError):
        valid = False
    if not valid:
        raise InputError(f"{path}: frameTimestamps must be rising seconds, and fps a rate")
    return [replace(pair, stamp=t) for pair, t in zip(pairs, stamps.tolist(), strict=True)]
