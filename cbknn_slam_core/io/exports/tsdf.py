"""A surface from posed RGB-D images: TSDF fusion, then marching cubes.

The volume is fused one block at a time, so only the images and the mesh take memory.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product

import cv2
import numpy as np
from scipy.sparse.csgraph import connected_components
from skimage.measure import marching_cubes
from trimesh import Trimesh

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera

_BLOCK_VOXELS = 16
_TRUNCATION_VOXELS = 3
_LEAST_PART_FACES = 30
_LEAST_COSINE = 0.1
"""Depth that is steeper than this to the ray is an edge between two surfaces."""
_INVERSE_DEPTH_RANGE = 0.005
"""In 1/m. Smaller steps are noise: 5 mm at one metre, and 12 cm at five."""
_LATTICE = np.indices((_BLOCK_VOXELS + 1,) * 3, np.float32)
"""Neighbouring blocks share their outer voxels, so that their surfaces meet."""


class PosedDepth:
    """`depth` is in metres, and 0 where unknown."""

    def __init__(
        self, camera: Camera, T_world_camera: np.ndarray, rgb: np.ndarray, depth: np.ndarray
    ) -> None:
        self.camera, self.T_world_camera = camera, T_world_camera
        self.rgb, self.depth = np.ascontiguousarray(rgb), _denoised(depth)
        self._T_camera_world = se3.inverse(T_world_camera)
        self._cosines = _incidence_cosines(camera, self.depth)

    def blocks(self, voxel: float) -> np.ndarray:
        """Indices (N, 3) of the blocks that lie within the truncation of a measured point."""
        v, u = np.nonzero(self._cosines)
        points = se3.transform(self.T_world_camera, self.camera.backproject(u, v, self.depth[v, u]))
        reach = _TRUNCATION_VOXELS + 1
        side = math.gcd(reach, _BLOCK_VOXELS)  # the voxels of such a cell reach the same blocks
        cells = _unique_rows(np.floor(points / voxel).astype(int) // side) * side
        corners = np.array(list(product((-1, 1), repeat=3))) * reach
        return _unique_rows((cells + corners[:, None]).reshape(-1, 3) // _BLOCK_VOXELS)

    def observe(self, points: np.ndarray, truncation: float) -> tuple[np.ndarray, ...]:
        """Indices of the world's points (N, 3) near the surface, with their weights, and their
        point-to-plane distances and colours (M, 4)."""
        local = se3.transform(self._T_camera_world, points)
        u, v, inside = self.camera.project(local)
        seen = np.flatnonzero(inside)
        pixels = np.rint(v[seen]).astype(int) * self.camera.width + np.rint(u[seen]).astype(int)
        depth, cosines = self.depth.take(pixels), self._cosines.take(pixels)
        distances = (depth - local[seen, 2]) * cosines
        near = np.flatnonzero((np.abs(distances) < truncation) & (cosines > 0))
        # A surface vouches for the space before it, but ever less for what lies behind it.
        trust = np.minimum(1, 1 + distances[near] / truncation)
        values = np.column_stack([distances[near], self.rgb.reshape(-1, 3)[pixels[near]]])
        return seen[near], trust**2 * cosines[near] / depth[near] ** 2, values


def fuse(images: Iterable[PosedDepth], voxel: float) -> Trimesh:
    """The surface with a colour at each vertex. Its faces look toward the cameras."""
    observers: dict[tuple[int, ...], list[PosedDepth]] = defaultdict(list)
    for image in images:
        for block in image.blocks(voxel).tolist():
            observers[tuple(block)].append(image)
    pieces = [piece for item in observers.items() for piece in _surface(*item, voxel)]
    if not pieces:
        return Trimesh()
    vertices, faces, colors = zip(*pieces, strict=True)
    starts = np.cumsum([0, *map(len, vertices)])
    mesh = Trimesh(
        np.concatenate(vertices),
        np.concatenate([part + start for part, start in zip(faces, starts, strict=False)]),
        vertex_colors=np.concatenate(colors),
        process=False,
    )
    mesh.merge_vertices(digits_vertex=5)
    mesh.update_faces(mesh.nondegenerate_faces())
    mesh.update_faces(_in_large_parts(mesh))
    mesh.remove_unreferenced_vertices()
    return mesh


def _in_large_parts(mesh: Trimesh) -> np.ndarray:
    """Which faces are not among the crumbs that noisy depth leaves around a surface."""
    parts = connected_components(mesh.edges_sparse, directed=False)[1][mesh.faces[:, 0]]
    return np.bincount(parts)[parts] >= _LEAST_PART_FACES


def _surface(
    block: tuple[int, ...], images: list[PosedDepth], voxel: float
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Vertices, faces and colours, if the block holds any."""
    origin, shape = np.array(block) * _BLOCK_VOXELS, _LATTICE.shape[1:]
    points = (origin + _LATTICE.reshape(3, -1).T) * voxel
    weights, sums = np.zeros(len(points)), np.zeros((len(points), 4))
    for image in images:
        near, weight, values = image.observe(points, _TRUNCATION_VOXELS * voxel)
        weights[near] += weight
        sums[near] += weight[:, None] * values
    known = (weights > 0).reshape(shape)
    means = (sums / np.maximum(weights, 1e-30)[:, None]).reshape(*shape, 4)
    distances = np.where(known, means[..., 0], voxel)
    if not distances.min() < 0 < distances.max():
        return
    vertices, faces, *_ = marching_cubes(distances, 0)
    # A vertex lies between two voxels, and is real only if both were observed.
    low, high = tuple(np.floor(vertices).astype(int).T), tuple(np.ceil(vertices).astype(int).T)
    faces = faces[(known[low] & known[high])[faces].all(axis=1)]
    share = (vertices % 1).max(axis=1, keepdims=True)
    colors = (1 - share) * means[low][:, 1:] + share * means[high][:, 1:]
    if len(faces):
        yield (origin + vertices) * voxel, faces, np.rint(colors).astype(np.uint8)


def _denoised(depth: np.ndarray) -> np.ndarray:
    """A bilateral filter on inverse depth, in which planes are linear and the noise is even."""
    valid = depth > 0
    inverse = (valid / np.maximum(depth, 1e-3)).astype(np.float32)
    smooth = cv2.bilateralFilter(inverse, 9, _INVERSE_DEPTH_RANGE, 3)
    return valid / np.maximum(smooth, 1e-3)


def _incidence_cosines(camera: Camera, depth: np.ndarray) -> np.ndarray:
    """(H, W): metres along the surface's normal for one along z; 0 at edges and in holes."""
    valid = (depth > 0).astype(np.float32)
    inverse = cv2.blur(valid / np.maximum(depth, 1e-3), (3, 3))
    inverse /= np.maximum(cv2.blur(valid, (3, 3)), 1e-3)
    along_v, along_u = np.gradient(inverse)
    v, u = np.indices(depth.shape, np.float32)
    along_axis = inverse - along_u * (u - camera.cx) - along_v * (v - camera.cy)
    length = np.sqrt((camera.fx * along_u) ** 2 + (camera.fy * along_v) ** 2 + along_axis**2)
    cosines = valid * inverse / np.maximum(length, 1e-6)
    return np.where(cosines > _LEAST_COSINE, cosines, 0).astype(np.float32)


def _unique_rows(rows: np.ndarray) -> np.ndarray:
    """As `np.unique(axis=0)`, which is many times slower."""
    rows = _without_repeats(rows)  # neighbouring pixels mostly agree, which leaves little to sort
    return _without_repeats(rows[np.lexsort(rows.T)])


def _without_repeats(rows: np.ndarray) -> np.ndarray:
    x, y, z = np.diff(rows, axis=0, prepend=rows[:1] + 1).T
    return rows.compress(x | y | z != 0, axis=0)
