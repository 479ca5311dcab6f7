"""Recordings with one file for each image."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cbknn_slam_core.alignment.calibration.check import aligned_better
from cbknn_slam_core.errors import InputError
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.io.files.text_file import located, read_bytes
from cbknn_slam_core.io.images.depth_arrays import ARRAY_SUFFIXES, decode_array
from cbknn_slam_core.io.images.depth_unit import DepthUnit
from cbknn_slam_core.io.images.image_codec import (
    MAX_IMAGE_BYTES,
    decode_rgb,
    decode_unchanged,
    default_depth_scale,
    depth_in_metres,
)
from cbknn_slam_core.io.images.intrinsics import (
    HOW_TO_GIVE,
    Intrinsics,
    find_intrinsics,
    read_intrinsics,
)
from cbknn_slam_core.io.images.rectify import Calibration, Rectifier
from cbknn_slam_core.io.recording import InputOptions, Recording


@dataclass(frozen=True)
class FilePair:
    stamp: float
    color: Path
    depth: Path
    depth_stamp: float | None = None


@dataclass(frozen=True)
class Layout:
    """What a data set fixes, for where the user and the folder's own files are silent."""

    color: Intrinsics | None = None
    unit: DepthUnit | None = None
    """Of depth stored as integers."""
    depth: Intrinsics | None = None
    """Of a depth camera whose images are not aligned to colour."""
    T_color_depth: np.ndarray | None = None


@dataclass
class FileFrames:
    pairs: list[FilePair]
    stated_unit: DepthUnit | None = None
    integer_unit: DepthUnit | None = None
    _unit: DepthUnit = field(init=False)

    def __len__(self) -> int:
        return len(self.pairs)

    def read(self, index: int) -> Frame:
        pair, depth = self.pairs[index], self.read_depth(index)
        return Frame(pair.stamp, self.read_color(index), depth, pair.depth_stamp)

    def sample(self, index: int) -> Frame:
        return self.read(index)

    def read_color(self, index: int) -> np.ndarray:
        path = self.pairs[index].color
        data = read_bytes(path, MAX_IMAGE_BYTES)
        with located(path):
            return decode_rgb(data)

    def read_depth(self, index: int) -> np.ndarray:
        path = self.pairs[index].depth
        data, suffix = read_bytes(path, MAX_IMAGE_BYTES), path.suffix.lower()
        with located(path):
            raw = decode_array(data, suffix) if suffix in ARRAY_SUFFIXES else decode_unchanged(data)
            self._unit = self._unit_of(raw)
            return depth_in_metres(raw, self._unit.per_metre)

    def depth_unit(self) -> DepthUnit:
        return self._unit

    def _unit_of(self, raw: np.ndarray) -> DepthUnit:
        if self.stated_unit:
            return self.stated_unit
        if self.integer_unit and raw.dtype.kind != "f":
            return self.integer_unit
        return DepthUnit(default_depth_scale(raw), assumed=True)


def open_files(
    folder: Path,
    frames: FileFrames | list[FilePair],
    options: InputOptions,
    layout: Layout | None = None,
) -> Recording:
    layout = layout or Layout()
    frames = frames if isinstance(frames, FileFrames) else FileFrames(frames)
    own = options.intrinsics or find_intrinsics(folder, optional=bool(layout.color))
    intrinsics, notes = own or layout.color, []
    if intrinsics is None and (metadata := folder / "metadata.json").exists():
        intrinsics = read_intrinsics(metadata)

    def calibrate(samples: list[Frame]) -> Rectifier:
        if intrinsics is None:
            raise InputError(
                f"no intrinsics for {folder}: {HOW_TO_GIVE}, or put intrinsics.json, "
                "intrinsics.txt or a ROS calibration YAML there"
            )
        color = intrinsics.calibration(samples[0].rgb)
        notes.append(f"intrinsics from {intrinsics.source}")
        return _rectifier(folder, samples, color, layout, notes)

    if options.depth_scale:
        frames.stated_unit = DepthUnit(options.depth_scale)
    elif intrinsics:
        frames.stated_unit = intrinsics.depth_unit()
    frames.integer_unit = layout.unit
    recording = Recording(folder.resolve().name, frames, calibrate)
    if frames.depth_unit() == layout.unit and frames.depth_unit().assumed:
        notes.insert(
            0, "that depth unit is only this layout's custom; for mm give --depth-scale 1000"
        )
    recording.notes += notes
    return recording


def _rectifier(
    folder: Path, samples: list[Frame], color: Calibration, layout: Layout, notes: list[str]
) -> Rectifier:
    """Depth is registered by its own intrinsics, if it has any, and is otherwise aligned."""
    image = samples[0].depth
    same_size = image.shape == samples[0].rgb.shape[:2]
    # The depth camera's file often lies beside depth that was aligned afterwards.
    named_aligned = same_size and any(folder.glob("[aA]ligned*"))
    depth = None if named_aligned else find_intrinsics(folder, depth=True, optional=True)
    if depth and same_size and depth.size not in (None, image.shape[::-1]):
        depth = None
    aligned = Rectifier(color, color.resized_for(image))
    if not (depth := depth or layout.depth):
        if not same_size:
            notes.append("depth has another size than colour, and is taken to show the same view")
        return aligned
    if (lens := depth.calibration(image)) == color:
        return aligned
    registered = Rectifier(color, lens, layout.T_color_depth)
    if same_size and aligned_better(
        *([r(s.rgb, s.depth) for s in samples] for r in (aligned, registered))
    ):
        notes.append(f"depth is aligned to colour already, so {depth.source} is not used")
        return aligned
    offset = "no offset" if layout.T_color_depth is None else "its offset"
    notes.append(f"depth registered to colour by {depth.source}, with {offset}")
    return registered
