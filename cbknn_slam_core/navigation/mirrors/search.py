"""The planes about which a few keyframes show the same things on both sides."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from cbknn_slam_core.backend.kernels import native
from cbknn_slam_core.geometry.floor import INVERSE_DEPTH_NOISE
from cbknn_slam_core.navigation.evidence import Evidence
from cbknn_slam_core.navigation.mirrors import thresholds as limit
from cbknn_slam_core.navigation.mirrors.glass import Glass
from cbknn_slam_core.navigation.thresholds import SURE_RANGE, VIEW_WIDTH

CONFLICTS, AGREES, MATCHES = -1, 0, 1
"""The verdicts of csrc/grid/symmetry.h."""
_WALL_SAMPLE, _WALL_BIN = 1000, 0.02
_ANGLES = np.radians(np.arange(0, 180, 1.5))
_MOST_PLANES = 2
_LIMITS = native.MatchLimits(
    limit.TILE_STRIDE,
    1.5 * INVERSE_DEPTH_NOISE,
    limit.DEPTH_MARGIN,
    limit.CONTRAST,
    limit.CORRELATION,
    limit.DISTINCTNESS,
    limit.TINT,
    limit.SCALE,
    limit.BODY_RADIUS,
    limit.TOP,
    limit.STRIP,
    SURE_RANGE[1],
)


@dataclass(frozen=True)
class Comparisons:
    """Of tiles with their reflections."""

    along: np.ndarray
    """Where each is seen in the glass."""
    verdicts: np.ndarray
    originals: np.ndarray
    """(N, 2): where the real thing is. Points of the floor at one distance count as one."""


def picture_of(evidence: Evidence) -> Any:
    assert evidence.keyframe
    image = evidence.keyframe.image
    n = max(1, round(image.camera.width / VIEW_WIDTH))
    camera = image.camera.binned(n)
    whole, size = np.s_[: n * camera.height, : n * camera.width], (camera.width, camera.height)
    rgb = cv2.resize(image.rgb[whole], size, interpolation=cv2.INTER_AREA)
    depth = image.depth[whole][n // 2 :: n, n // 2 :: n]
    return native.Picture(depth, rgb, (camera.fx, camera.fy, camera.cx, camera.cy), _LIMITS)


class Search:
    """Of the surroundings of the first keyframe."""

    def __init__(self, pictures: Sequence[Any], poses: np.ndarray, eye_height: float) -> None:
        self._eye, local = poses[0, :2, 3], poses.copy()
        local[:, :3, 3] -= poses[0, :3, 3] - (0, 0, eye_height)
        self._symmetry = native.Symmetry(pictures, local, _LIMITS)

    def planes(self, hints: Sequence[Glass]) -> Iterator[Glass]:
        """The few that fit best, of those on the walls and those near the hints."""
        step = limit.OFFSETS[2]
        near = [(x.angle, -x.local(self._eye)[0] + n * step) for x in hints for n in (-1, 0, 1)]
        tried = np.reshape([*_on_walls(self._symmetry.walls()), *near], (-1, 2))
        scores, middles = self._symmetry.scores(tried).T
        peaks = _peaks(scores)[:_MOST_PLANES]
        for peak in peaks[scores[peaks] >= limit.LEAST_SCORE]:
            glass = Glass(self._eye, tried[peak, 0])
            glass = replace(glass, origin=self._eye + (tried[peak, 1], middles[peak]) @ glass.axes)
            yield self._fitted(self._fitted(glass, 0.04, 0.04), 0.012, 0.015)

    def comparisons(self, glass: Glass, thorough: bool) -> Comparisons:
        """Only a `thorough` one finds out whether the patterns that match repeat."""
        offset, along = -glass.local(self._eye)
        rivals = np.outer([-1, 1], np.arange(*limit.RIVALS)).ravel() + offset if thorough else []
        rows = self._symmetry.comparisons(glass.angle, offset, rivals)
        return Comparisons(rows[:, 0] - along, rows[:, 1], rows[:, 2:])

    def _fitted(self, glass: Glass, turn: float, shift: float) -> Glass:
        """The mean of the best planes within a turn about its origin, and a shift."""
        angles, moves = np.meshgrid(np.linspace(-turn, turn, 5), np.linspace(-shift, shift, 5))
        angles, origins = (
            glass.angle + angles.ravel(),
            glass.origin + np.outer(moves, glass.axes[0]),
        )
        offsets = ((origins - self._eye) * _normals(angles)).sum(1)
        scores = self._symmetry.scores(np.c_[angles, offsets])[:, 0]
        weights = np.maximum(scores - 0.8 * scores.max(), 1e-6)
        return Glass(np.average(origins, 0, weights), float(np.average(angles, 0, weights)))


def _on_walls(tiles: np.ndarray) -> Iterator[tuple[float, float]]:
    """The angles and offsets of planes in or just before a wall, or a cupboard's front."""
    offsets, angles = np.arange(*limit.OFFSETS), _wall_angles(tiles[:, :2])
    for angle, normal in zip(angles, _normals(angles), strict=True):
        facing = np.sort(tiles[tiles[:, 2:] @ normal > 0.7, :2] @ normal)
        first, last = np.searchsorted(facing, np.add.outer(limit.WALL_BEHIND, offsets))
        yield from ((angle, offset) for offset in offsets[last - first >= limit.LEAST_WALL_TILES])


def _wall_angles(points: np.ndarray) -> np.ndarray:
    """The four ways that the main walls face, and those of the next if they stand out."""
    places = _normals(_ANGLES) @ points[:: 1 + len(points) // _WALL_SAMPLE].T / _WALL_BIN
    bins = (places - places.min(initial=0)).astype(int)
    size, rows = bins.max(initial=0) + 1, np.arange(len(bins))[:, None]
    counts = np.bincount((size * rows + bins).ravel(), None, size * len(bins)).astype(np.float32)
    strengths = (cv2.GaussianBlur(counts.reshape(-1, size), (7, 1), 0) ** 2).sum(1)
    strengths = strengths.reshape(2, -1).sum(0)
    strengths -= np.median(strengths)
    before, after, peaks = np.roll(strengths, 1), np.roll(strengths, -1), _peaks(strengths)
    peaks = peaks[strengths[peaks] > strengths.max() / 3][:2]
    between = (after - before)[peaks] / (2 * (2 * strengths - before - after)[peaks])
    return (_ANGLES[1] * (peaks + between)[:, None] + np.pi / 2 * np.arange(4)).ravel()


def _normals(angles: np.ndarray) -> np.ndarray:
    return np.c_[np.cos(angles), np.sin(angles)]


def _peaks(values: np.ndarray) -> np.ndarray:
    """Highest first."""
    peaks = np.flatnonzero((values > np.roll(values, 1)) & (values >= np.roll(values, -1)))
    return peaks[np.argsort(-values[peaks], kind="stable")]
