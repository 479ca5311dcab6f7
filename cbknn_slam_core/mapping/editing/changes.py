"""Telling a change of the scene from noise: a change fills a region, and noise does not."""

from collections.abc import Iterable
from dataclasses import replace

import cv2
import numpy as np

from cbknn_slam_core.alignment.pyramid import Image, masked
from cbknn_slam_core.backend.arrays import CPU, Array
from cbknn_slam_core.backend.transfers import on_host, request
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.mapping import thresholds as limit
from cbknn_slam_core.mapping.editing.exposure import shows_colour

_CELL = 4
"""Pixels a side. Regions are found on an image that is this much smaller."""


def square(side: int) -> np.ndarray:
    return np.ones((side, side), np.uint8)


def regions(mask: np.ndarray, side: int) -> np.ndarray:
    """The parts of the mask that hold a square of this side."""
    # OpenCV's own opening shifts the result if the side is even.
    cores = cv2.erode(mask.astype(np.uint8), square(side))
    return cv2.dilate(cores, square(side), anchor=((side - 1) // 2, (side - 1) // 2)) > 0


def depth_margin(depth: np.ndarray) -> np.ndarray:
    return limit.FREE_MARGIN[0] + limit.FREE_MARGIN[1] * depth**2


class Stillness:
    """Whether a parked camera has anything left to teach."""

    def __init__(self) -> None:
        self._before: Image | None = None
        self._jobs = 0

    def note(self, image: Image, still: bool) -> None:
        """The map has been edited by this image."""
        if still and self._is_as_before(image):
            self._jobs += 1
        else:
            self._before, self._jobs = image.to(CPU) if still else None, 0

    def exhausted(self, image: Image) -> bool:
        return self._jobs >= limit.JOBS_TO_REST and self._is_as_before(image)

    def _is_as_before(self, image: Image) -> bool:
        return self._before is not None and not _differs(self._before, image.to(CPU))


def without_changes(image: Image, render: Array, gain: np.ndarray) -> Image:
    """An image of another time, masked where the map (5, H, W) has since come to differ."""
    gaps, colors = _depth_gaps(image, render), _cells(image.color) / 255
    error = np.abs((gain[:, None, None] * _cells(render)[:3]).clip(max=1) - colors).max(0)
    differing = (np.abs(gaps) > 1) | (~np.isnan(gaps) & (error > 2 * limit.NEW_COLOUR))
    changed = regions(differing, limit.CHANGE_CELLS)
    return masked(image, changed) if changed.any() else image


def without_passers(image: Image, render: Array) -> Image:
    """Masked where something large stands before the map (5, H, W)."""
    nearer = _depth_gaps(image, render) < -1
    large = regions(nearer, max(int(limit.PASSER_WIDTH * nearer.shape[1]), 2))
    if not large.any():
        return image
    # Its thinner parts, such as arms, go with it.
    _, labels = cv2.connectedComponents(nearer.astype(np.uint8))
    return masked(image, np.isin(labels, labels[large]))


def outdate(
    map: Map, ids: Iterable[int], image: Image, render: Array, T_world_camera: np.ndarray
) -> None:
    """Mark the keyframes that saw through what the image shows before the map."""
    nearer = _depth_gaps(image, render) < -1
    v, u = (_CELL * index + _CELL // 2 for index in np.nonzero(regions(nearer, 2)))
    if not len(u):
        return
    points = image.camera.backproject(u, v, on_host(image.depth)[v, u])
    ids = [id for id in ids if not map.keyframes[id].outdated]
    moved = se3.transform(se3.inverse(map.block_poses(ids, T_world_camera)), points)
    for id, there in zip(ids, moved, strict=True):
        old = map.keyframes[id].image
        x, y, inside = old.camera.project(there)
        measured = old.depth[np.rint(y[inside]).astype(int), np.rint(x[inside]).astype(int)]
        passed = measured - depth_margin(measured) > there[inside, 2]
        if passed.sum() >= max(limit.ARRIVAL_SHARE * inside.sum(), 4):
            map.keyframes[id] = replace(map.keyframes[id], outdated=True)


def request_cells(render: Array) -> None:
    request(render, _CELL)


def _cells(planes: Array) -> np.ndarray:
    return on_host(planes, _CELL)


def _depth_gaps(image: Image, render: Array) -> np.ndarray:
    """How many margins each cell of the image lies behind the map. NaN where either is unknown."""
    (drawn, silhouette), depth = _cells(render)[3:], _cells(image.depth)
    gaps = (depth - drawn / np.maximum(silhouette, limit.WELL_COVERED)) / depth_margin(depth)
    return np.where((depth > 0) & (silhouette > limit.WELL_COVERED), gaps, np.nan)


def _differs(before: Image, after: Image) -> bool:
    if before.camera != after.camera or shows_colour(before) != shows_colour(after):
        return True
    old, new = before.depth, after.depth
    # A pixel at an edge takes either side's depth, by chance.
    farthest = cv2.dilate(old, square(3))
    nearest = cv2.erode(np.where(old > 0, old, np.float32(np.inf)), square(3))
    margin = depth_margin(new)
    moved = (new > 0) & (farthest > 0) & ((new < nearest - margin) | (new > farthest + margin))
    if regions(moved, 2).any() or regions((new > 0) & (farthest <= 0), 2 * _CELL).any():
        return True
    size = before.camera.width // _CELL, before.camera.height // _CELL
    a, b = (cv2.resize(x.rgb, size, interpolation=cv2.INTER_AREA) / 255 for x in (before, after))
    gain = (1 + b.sum((0, 1))) / (1 + a.sum((0, 1)))
    return bool(regions(np.abs((gain * a).clip(max=1) - b).max(2) > limit.NEW_COLOUR, 2).any())
