"""Recordings with one file for each image."""

from dataclasses import dataclass
from pathlib import Path

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.io.files.text_file import located, read_bytes
from cbknn_slam_core.io.images.image_codec import (
    decode_rgb,
    decode_unchanged,
    default_depth_scale,
    depth_in_metres,
)
from cbknn_slam_core.io.images.intrinsics import HOW_TO_GIVE, Intrinsics, find_intrinsics
from cbknn_slam_core.io.images.rectify import Rectifier
from cbknn_slam_core.io.recording import InputOptions, Recording, describe_unit

MAX_IMAGE_BYTES = 512 * 2**20


@dataclass(frozen=True)
class FilePair:
    stamp: float
    color: Path
    depth: Path
    depth_stamp: float | None = None


@dataclass
class FileFrames:
    pairs: list[FilePair]
    depth_scale: float | None
    _default_scale: float = 0.0

    def __len__(self) -> int:
        return len(self.pairs)

    def read(self, index: int) -> Frame:
        pair = self.pairs[index]
        color, depth = (read_bytes(path, MAX_IMAGE_BYTES) for path in (pair.color, pair.depth))
        with located(pair.depth):
            raw = decode_unchanged(depth)
            metres = depth_in_metres(raw, self.depth_scale)
        with located(pair.color):
            rgb = decode_rgb(color)
        self._default_scale = default_depth_scale(raw)
        return Frame(pair.stamp, rgb, metres, pair.depth_stamp)

    def depth_unit(self) -> str:
        return describe_unit(self.depth_scale or self._default_scale)


def open_files(
    folder: Path,
    pairs: list[FilePair],
    options: InputOptions,
    known: Intrinsics | None = None,
    depth_scale: float | None = None,
) -> Recording:
    """`known` and `depth_scale` are the data set's own, used where user and files are silent."""
    intrinsics = options.intrinsics or find_intrinsics(folder, optional=bool(known)) or known
    notes = []

    def calibrate(sample: Frame) -> Rectifier:
        if intrinsics is None:
            raise InputError(
                f"no intrinsics for {folder}: {HOW_TO_GIVE}, or put intrinsics.json, "
                "intrinsics.txt or a ROS calibration YAML there"
            )
        color = intrinsics.calibration(sample.rgb)
        notes.append(f"intrinsics from {intrinsics.source}")
        if sample.rgb.shape[:2] == sample.depth.shape:
            return Rectifier(color)
        depth = find_intrinsics(folder, depth=True)
        if depth:
            notes.append(f"depth registered to colour by {depth.source}, with no offset")
        return Rectifier(color, depth.calibration(sample.depth) if depth else None)

    stated_scale = options.depth_scale or (intrinsics.depth_scale if intrinsics else None)
    frames = FileFrames(pairs, stated_scale or depth_scale)
    if depth_scale and not (known or stated_scale):
        notes.append("that depth unit is only this layout's custom; for mm give --depth-scale 1000")
    recording = Recording(folder.resolve().name, frames, calibrate)
    recording.notes += notes
    return recording
