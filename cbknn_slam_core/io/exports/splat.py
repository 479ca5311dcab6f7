"""Gaussians as a .splat file: 32 bytes each, with no header."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cbknn_slam_core.io.exports.ply import as_arrays
from cbknn_slam_core.io.files.atomic import atomic_write

if TYPE_CHECKING:
    from cbknn_slam_core.rendering.types import Gaussians

_RECORD = np.dtype([("mean", "<f4", 3), ("scale", "<f4", 3), ("rgba", "u1", 4), ("quat", "u1", 4)])
_LEAST_SCALE = 1e-7
"""Readers take its logarithm."""


def write_compact_splats(path: Path, gaussians: "Gaussians") -> None:
    """The most visible come first, since web viewers draw a file while it loads."""
    means, scales, quats, opacities, colors = as_arrays(gaussians)
    records = np.empty(len(means), _RECORD)
    records["mean"], records["scale"] = means, np.maximum(scales, _LEAST_SCALE)
    records["rgba"] = np.rint(255 * np.column_stack([colors, opacities]).clip(0, 1))
    records["quat"] = np.rint(127.5 * (quats + 1)).clip(0, 255)
    with atomic_write(path) as file:
        file.write(records[np.argsort(-opacities * scales.prod(axis=1))].tobytes())
