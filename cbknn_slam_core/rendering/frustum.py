"""Which blocks of Gaussians a camera may see, judged on the host from a box around each."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.rendering.types import MEANS, SCALES

# As in `may_be_visible` of csrc/common/projection.h, for opacities up to 1.
_SIGMAS, _FRUSTUM_SLACK = 3.4, 0.15
_MARGIN = 4
"""Pixels, for the least size of a splat."""


class Extent(NamedTuple):
    """A box around the means, in their own frame."""

    centre: np.ndarray
    half_sides: np.ndarray
    largest_scale: float

    @classmethod
    def of(cls, parameters: np.ndarray) -> "Extent":
        """Of Gaussians (14, N), with N at least 1."""
        low, high = parameters[MEANS].min(1), parameters[MEANS].max(1)
        return cls((high + low) / 2, (high - low) / 2, float(np.abs(parameters[SCALES]).max()))


def in_view(extents: Sequence[Extent], T_camera_blocks: np.ndarray, camera: Camera) -> np.ndarray:
    """(N,) False only for a block that adds nothing to a plain render."""
    if not extents:
        return np.zeros(0, bool)
    centres, half_sides, scales = map(np.array, zip(*extents, strict=True))
    normals, reaches = _planes(camera)
    planes = normals @ T_camera_blocks[:, :3]  # (N, 5, 4), each in its block's frame
    turned, offsets = planes[..., :3], planes[..., 3]
    innermost = (turned * centres[:, None] + np.abs(turned) * half_sides[:, None]).sum(2) + offsets
    return ~(innermost + scales[:, None] * reaches < 0).any(1)


def _planes(camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """The inward normals (5, 3) of the camera's own plane and of the image's edges, and for each,
    how far outside it a Gaussian of unit scale can be and still show."""
    normals, reaches = [np.array([0.0, 0.0, 1.0])], [0.0]
    across, down, ahead = np.eye(3)
    for axis, focal_length, centre, side in (
        (across, camera.fx, camera.cx, camera.width),
        (down, camera.fy, camera.cy, camera.height),
    ):
        normals.append(focal_length * axis + (centre + _MARGIN) * ahead)
        normals.append(-focal_length * axis + (side - centre + _MARGIN) * ahead)
        lever = abs(centre - side / 2) + (0.5 + _FRUSTUM_SLACK) * side
        reaches += 2 * [_SIGMAS * math.hypot(focal_length, lever)]
    return np.array(normals), np.array(reaches)
