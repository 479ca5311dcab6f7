"""Gaussians for what returns no depth: screens, windows, and dark or distant surfaces.

Their depth is a guess, by plane sweep over other keyframes. So they are kept apart from the
measured ones, in `Map.guesses`, and serve only the map's look.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from cbknn_slam_core.alignment.pyramid import Image
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.mapping import thresholds as limit
from cbknn_slam_core.mapping.editing.changes import depth_margin, regions
from cbknn_slam_core.mapping.editing.densify import spheres

_NEAR, _FAR = limit.GUESS_RANGE
_CANDIDATES = np.linspace(_NEAR**-0.5, _FAR**-0.5, 24, dtype=np.float32) ** -2
"""Closer together when near, where a step in depth moves the other images more."""


@dataclass(frozen=True)
class Witness:
    """A small copy of a keyframe, with its exposure taken out."""

    camera: Camera
    T_world_camera: np.ndarray
    rgb: np.ndarray
    """(H, W, 3), as the map would hold it."""
    depth: np.ndarray

    @classmethod
    def of(cls, image: Image, T_world_camera: np.ndarray, gain: np.ndarray) -> "Witness":
        color = image.color / (255 * gain[:, None, None]).astype(np.float32)
        return cls(image.camera, T_world_camera, cv2.merge(list(np.minimum(color, 1))), image.depth)

    @property
    def color(self) -> np.ndarray:
        """(3, H, W)."""
        return self.rgb.transpose(2, 0, 1)


def guesses(own: Witness, drawn: np.ndarray, others: Iterable[Witness]) -> np.ndarray:
    """(14, N) in the camera's frame, where it has no depth and the map's render (5, H, W) does not
    show what it saw. None lies where another keyframe saw free space."""
    unknown, open_ = (own.depth == 0) & own.color.any(0), drawn[4] < limit.THINLY_COVERED
    wrong = regions(unknown & (np.abs(drawn[:3] - own.color).max(0) > limit.WRONG_COLOUR), 2)
    v, u = np.nonzero(unknown & (open_ | wrong))
    if not len(u):
        return spheres(own.camera, u, v, u, 1, 0.0)
    color = own.color[:, v, u]
    mismatch, free = _sweep(own, u, v, color, list(others))
    behind = _CANDIDATES[:, None] > np.where(open_, np.inf, drawn[3] / drawn[4].clip(0.1))[v, u]
    candidates = np.log(_CANDIDATES[:, None] / _depth_around(own.depth, drawn)[v, u])
    cost = _averaged(mismatch + limit.FREE_SPACE_COST * free, u, v, own.depth.shape)
    cost += limit.GUESS_PRIOR * np.abs(candidates)
    cost[free | behind] = np.inf
    best, n = cost.argmin(0), np.arange(len(u))
    # What the map already covers is hidden only on the evidence of other views.
    kept = np.where(open_[v, u], np.inf, limit.CONVINCING) > cost[best, n]
    z = _CANDIDATES[best[kept]]
    return spheres(own.camera, u[kept], v[kept], z, 1, color[:, kept])


def _sweep(
    own: Witness, u: np.ndarray, v: np.ndarray, color: np.ndarray, others: Sequence[Witness]
) -> tuple[np.ndarray, np.ndarray]:
    """(candidates, N): how the others' colours differ there, and whether one saw through it."""
    rays = own.camera.backproject(u, v, np.ones(len(u))).T.astype(np.float32)
    shape = len(others), len(_CANDIDATES), len(u)
    z, depth, there = np.empty(shape, "f4"), np.empty(shape, "f4"), np.empty((*shape, 3), "f4")
    for k, other in enumerate(others):
        T = (se3.inverse(other.T_world_camera) @ own.T_world_camera)[:3]
        P = (other.camera.matrix @ T).astype(np.float32)
        points = (P[:, :3] @ rays)[:, None] * _CANDIDATES[:, None] + P[:, 3, None, None]
        z[k] = points[2]
        x, y = points[:2] / np.maximum(z[k], np.float32(1e-6))
        x[z[k] <= 0.1] = -1
        cv2.remap(other.depth, x, y, cv2.INTER_NEAREST, depth[k], borderValue=-1)
        cv2.remap(other.rgb, x, y, cv2.INTER_LINEAR, there[k], cv2.BORDER_REPLICATE)
    margin = depth_margin(depth) + limit.SAME_SURFACE * depth
    free = (depth > 0) & (z < depth - margin)
    free |= (depth >= 0) & (z < limit.GUESS_CLEARANCE * _CANDIDATES[:, None])
    seen = (depth == 0) | ((depth > 0) & (z < depth + margin))
    error = np.abs(there - np.ascontiguousarray(color.T)) @ np.full(3, 1 / 3, "f4")
    total = limit.UNSEEN_MISMATCH + (seen * np.minimum(error, limit.MAX_MISMATCH)).sum(0)
    return total / (1 + seen.sum(0, "f4")), free.any(0)


def _averaged(cost: np.ndarray, u: np.ndarray, v: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Over each pixel's neighbours: one colour alone matches at too many depths."""
    volume = np.zeros((*shape, len(cost) + 1), np.float32)
    volume[v, u, :-1], volume[v, u, -1] = cost.T, 1
    sums = cv2.blur(volume, (5, 5))[v, u]
    return (sums[:, :-1] / sums[:, -1:]).T


def _depth_around(measured: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """For each pixel, the depth of the nearest one that has any. Of two sides of an edge it takes
    the farther, since a guess that is too far hides nothing."""
    solid = drawn[4] > limit.WELL_COVERED
    known = np.where(measured > 0, measured, solid * drawn[3] / drawn[4].clip(0.1))
    if not known.any():
        return np.full_like(known, _FAR)
    known = cv2.dilate(known, np.ones((5, 5), np.uint8))
    _, labels = cv2.distanceTransformWithLabels(
        (known == 0).astype(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return known[known > 0][labels - 1]
