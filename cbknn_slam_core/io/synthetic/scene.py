"""Ray casting among axis-aligned boxes."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import astuple
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.io.synthetic.box import FACE_AXES, Box

_NEAR = 0.01
_SEAM = 2e-5
"""Faces overlap by this much, in metres, so that no ray slips between two of them."""
_SUPERSAMPLED_FOCAL_LENGTH = 200
"""A coarser camera is oversampled, or the textures would alias."""
_LENS_BLUR = 0.8
"""In pixels."""
_CACHED_TEXTURES = 400

Window = tuple[slice, slice]


class Image(NamedTuple):
    rgb: np.ndarray
    """(H, W, 3) uint8."""
    depth: np.ndarray
    """(H, W) float32 metres, exact at each pixel's centre; zero where the ray meets nothing."""
    incidence: np.ndarray
    """(H, W) float32 cosine of the angle between the ray and the surface's normal."""


class Scene:
    def __init__(self, boxes: Iterable[Box]) -> None:
        self.boxes = tuple(boxes)
        self._bounds = np.array([(box.low, box.high) for box in self.boxes], float)
        self._velocities = np.array([[box.velocity] for box in self.boxes], float)
        self._lifetimes = np.array([box.lifetime for box in self.boxes], float)
        self._permanent = np.array([box.permanent for box in self.boxes])
        self._texture = lru_cache(_CACHED_TEXTURES)(self._paint)

    def with_boxes(self, *boxes: Box) -> "Scene":
        return Scene(self.boxes + boxes)

    def distance(self, points: np.ndarray, time: float = 0.0) -> np.ndarray:
        """From each of the points (N, 3) to the nearest box's surface; negative inside a box."""
        nearest = np.full(len(points), np.inf)
        for low, high in self._bounds_at(time)[self._present(time)]:
            gap = np.maximum(low - points, points - high)
            signed = np.linalg.norm(np.maximum(gap, 0), axis=1) + np.minimum(gap.max(axis=1), 0)
            nearest = np.minimum(nearest, signed)
        return nearest

    def view(
        self,
        camera: Camera,
        T_world_camera: np.ndarray,
        time: float = 0.0,
        past: np.ndarray | None = None,
    ) -> Image:
        """What a noiseless camera sees. Its pose may be a reflected one, as in a mirror. Then the
        plane `past` (4,) leaves out each point whose product with it is negative."""
        step = math.ceil(_SUPERSAMPLED_FOCAL_LENGTH / max(camera.fx, camera.fy))
        fine = Camera(*(step * value for value in astuple(camera)))
        rgb, depth, incidence = self._cast(fine, T_world_camera, time, past)
        rgb = cv2.GaussianBlur(rgb, (0, 0), _LENS_BLUR * step)
        return Image(*(np.ascontiguousarray(x[::step, ::step]) for x in (rgb, depth, incidence)))

    def _cast(
        self, camera: Camera, T_world_camera: np.ndarray, time: float, past: np.ndarray | None
    ) -> Image:
        bounds = self._bounds_at(time) - T_world_camera[:3, 3]
        rays = pixel_rays(camera, T_world_camera[:3, :3])
        rgb = np.zeros((camera.height, camera.width, 3), np.uint8)
        depth = np.full(rgb.shape[:2], np.inf, np.float32)
        offset = np.zeros_like(depth)
        faces = _faces_in_view(bounds, self._present(time), camera, T_world_camera[:3, :3])
        for index, face, nearest, window in faces:
            if nearest > depth[window].max():
                continue
            z, x, y, hit = _intersect(bounds[index], face, rays[:, window[0], window[1]])
            hit &= z < depth[window]
            if past is not None:
                approach = np.tensordot(past[:3], rays[:, window[0], window[1]], 1)
                hit &= np.where(hit, z, 0) * approach > -past @ T_world_camera[:, 3]
            if hit.any():
                np.copyto(depth[window], z, where=hit)
                np.copyto(offset[window], abs(bounds[index, face % 2, face // 2]), where=hit)
                _sample(self._texture(index, face), x, y, hit, rgb[window])
        incidence = offset / (depth * np.sqrt(np.einsum("ijk,ijk->jk", rays, rays)))
        depth[np.isinf(depth)] = 0
        return Image(rgb, depth, incidence)

    def _bounds_at(self, time: float) -> np.ndarray:
        return self._bounds + time * self._velocities

    def _present(self, time: float) -> np.ndarray:
        return (self._lifetimes[:, 0] <= time) & (time < self._lifetimes[:, 1])

    def _paint(self, index: int, face: int) -> np.ndarray:
        shading = self._permanent & self._permanent[index]
        return self.boxes[index].texture(face, self._bounds[shading])


def pixel_rays(camera: Camera, R_world_camera: np.ndarray) -> np.ndarray:
    """(3, H, W) world directions, scaled to a depth of one."""
    R = R_world_camera.astype(np.float32)[:, :, None, None]
    x = ((np.arange(camera.width) - camera.cx) / camera.fx).astype(np.float32)
    y = ((np.arange(camera.height) - camera.cy) / camera.fy).astype(np.float32)
    return R[:, 0] * x + (R[:, 1] * y[:, None] + R[:, 2])


def _faces_in_view(
    bounds: np.ndarray, present: np.ndarray, camera: Camera, R_world_camera: np.ndarray
) -> Iterator[tuple[int, int, float, Window]]:
    """Box, face, least depth and pixel window of each face that may be seen, nearest first."""
    facing = np.stack([bounds[:, 0] > 0, bounds[:, 1] < 0], axis=-1).reshape(-1, 6)
    boxes, faces = np.nonzero(facing & present[:, None])
    corners = bounds[boxes[:, None, None], _CORNERS[faces], np.arange(3)] @ R_world_camera
    outline = _clip_to_near_plane(corners)
    ahead = outline[..., 2] >= _NEAR / 2
    pixels = np.stack(camera.project(outline)[:2], axis=-1)
    size = (camera.width, camera.height)
    first = np.clip(np.where(ahead[..., None], pixels, np.inf).min(axis=1), 0, size).astype(int)
    last = np.clip(np.where(ahead[..., None], pixels + 2, 0).max(axis=1), 0, size).astype(int)
    nearest = corners[..., 2].min(axis=1)
    seen = np.flatnonzero((first < last).all(axis=1))
    gap = np.clip(0, bounds[boxes[seen], 0], bounds[boxes[seen], 1])
    for i in seen[np.argsort(np.linalg.norm(gap, axis=1))].tolist():
        window = slice(first[i, 1], last[i, 1]), slice(first[i, 0], last[i, 0])
        yield int(boxes[i]), int(faces[i]), nearest[i], window


def _corner_sides(face: int) -> np.ndarray:
    """(4, 3): whether each corner in turn takes the low or the high bound on each axis."""
    sides = np.empty((4, 3), int)
    sides[:, FACE_AXES[face]] = [(face % 2, a, b) for a, b in ((0, 0), (1, 0), (1, 1), (0, 1))]
    return sides


_CORNERS = np.array([_corner_sides(face) for face in range(6)])


def _clip_to_near_plane(corners: np.ndarray) -> np.ndarray:
    """The corners (N, 4, 3), and for each edge its point nearest to the near plane."""
    edges = np.roll(corners, 1, axis=1) - corners
    rise = np.where(edges[..., 2:] == 0, 1, edges[..., 2:])
    crossings = corners + edges * np.clip((_NEAR - corners[..., 2:]) / rise, 0, 1)
    return np.concatenate([corners, crossings], axis=1)


def _intersect(bounds: np.ndarray, face: int, rays: np.ndarray) -> tuple[np.ndarray, ...]:
    """Depth, the two coordinates on the face from 0 to 1, and whether each ray meets it."""
    low, high = bounds.tolist()
    normal, *axes = FACE_AXES[face]
    coordinates = []
    with np.errstate(divide="ignore", invalid="ignore"):
        z = (high if face % 2 else low)[normal] / rays[normal]
        hit = z > _NEAR
        for axis in axes:
            along = z * rays[axis]
            hit &= (along > low[axis] - _SEAM) & (along < high[axis] + _SEAM)
            coordinates.append((along - low[axis]) / (high[axis] - low[axis]))
    return z, *coordinates, hit


def _sample(
    texture: np.ndarray, x: np.ndarray, y: np.ndarray, hit: np.ndarray, out: np.ndarray
) -> None:
    mask = hit.view(np.uint8)
    left, top, width, height = cv2.boundingRect(mask)
    window = slice(top, top + height), slice(left, left + width)
    columns, rows = x[window] * (texture.shape[1] - 1), y[window] * (texture.shape[0] - 1)
    colors = cv2.remap(texture, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    cv2.copyTo(colors, mask[window], out[window])
