"""A world of textured triangles, as a noiseless camera sees it. Needs Open3D."""

from itertools import accumulate
from pathlib import Path

import cv2
import numpy as np
import open3d
from scipy.spatial import cKDTree

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.io.synthetic.scene import Image
from cbknn_slam_ros.demo.base import BODY

_SKY = 250
_DAYLIGHT = np.array([0.76, 0.68, 0.92], np.float32)
"""On a surface that faces along x, y or z."""
_UNEVENNESS, _LIGHT_PERIOD = 0.04, 4.0
"""The light rises and falls by this share along x and along y, once in so many metres."""
_LENS_BLUR = 0.6
"""In pixels."""
_OUTLINE_STEP = 0.01


class MeshWorld:
    """From an .npz, whose arrays docs/benchmarking.md lists."""

    def __init__(self, path: Path) -> None:
        with np.load(path) as file:
            corners, texture = file["corners"].astype(np.float32), file["texture"]
            self._atlas = Atlas(file["images"][..., ::-1])
        mesh = open3d.t.geometry.TriangleMesh(
            corners[..., :3].reshape(-1, 3).copy(),
            np.arange(3 * len(corners), dtype=np.int32).reshape(-1, 3),
        )
        self._scene = open3d.t.geometry.RaycastingScene()
        self._scene.add_triangles(mesh)
        self._outline = cKDTree(_outline(mesh))
        self._triangles = _triangle_table(corners, texture)

    def view(self, camera: Camera, T_world_camera: np.ndarray) -> Image:
        matrix = camera.matrix
        matrix[:2, 2] += 0.5  # Open3D's pixels have their centres at halves
        rays = self._scene.create_rays_pinhole(
            matrix, se3.inverse(T_world_camera), camera.width, camera.height
        )
        hits = {name: each.numpy() for name, each in self._scene.cast_rays(rays).items()}
        missed = np.isinf(hits["t_hit"])
        depth = np.where(missed, 0, hits["t_hit"])
        x, y, z = cv2.split(rays.numpy())[3:]
        nx, ny, nz = cv2.split(hits["primitive_normals"])
        incidence = np.abs(x * nx + y * ny + z * nz) / np.sqrt(x * x + y * y + z * z)

        rows = self._triangles.take(hits["primitive_ids"], axis=0, mode="clip")
        u0, u1, u2, v0, v1, v2, repeats, daylight, texture = cv2.split(rows)
        a, b = cv2.split(hits["primitive_uvs"])
        footprint = repeats * depth / (camera.fx * np.sqrt(incidence + 1e-3))
        albedo = self._atlas.sample(texture, u0 + a * u1 + b * u2, v0 + a * v1 + b * v2, footprint)

        east, north = T_world_camera[:2, 3].tolist()
        light = daylight * _lamplight(east + depth * x, north + depth * y)
        rgb = cv2.multiply(albedo, cv2.merge([light] * 3), dtype=cv2.CV_8U)
        rgb[missed] = _SKY
        return Image(cv2.GaussianBlur(rgb, (3, 3), _LENS_BLUR), depth, incidence)

    def clearance(self, place: np.ndarray) -> float:
        return float(self._outline.query(place)[0])


class Atlas:
    """Repeating textures in one image: a row for each, in which it is halved again and again.
    Each copy has a border of one texel from its opposite side. OpenCV allows 32,766 texels down."""

    def __init__(self, images: np.ndarray) -> None:
        count, side = images.shape[:2]
        sides = [side >> level for level in range(side.bit_length())]
        lefts = list(accumulate((each + 2 for each in sides), initial=0))
        shelves = np.zeros((count, side + 2, lefts.pop(), 3), np.uint8)
        for shelf, image in zip(shelves, images, strict=True):
            for left, size in zip(lefts, sides, strict=True):
                image = cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA)
                bordered = cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_WRAP)
                shelf[: size + 2, left : left + size + 2] = bordered
        self._image, self._side = np.concatenate(shelves), side
        self._sides, self._lefts = np.float32(sides), np.float32(lefts)

    def sample(
        self, texture: np.ndarray, u: np.ndarray, v: np.ndarray, footprint: np.ndarray
    ) -> np.ndarray:
        """From the copy whose texels are nearest in size to the footprint, in units of u and v."""
        level = (np.log2(np.maximum(footprint * self._side, 1)) + 0.5).astype(np.intp)
        size, left = (each.take(level, mode="clip") for each in (self._sides, self._lefts))
        columns = left + 0.5 + size * (u - np.floor(u))
        rows = texture * (self._side + 2) + 0.5 + size * (np.ceil(v) - v)
        return cv2.remap(self._image, columns, rows, cv2.INTER_LINEAR)


def _triangle_table(corners: np.ndarray, texture: np.ndarray) -> np.ndarray:
    """(N, 9): u at the first corner and its change along the two edges from there; the same of v;
    the texture's repeats in a metre; the daylight; and the texture's number."""
    edges = corners[:, 1:] - corners[:, :1]
    normals = np.cross(edges[:, 0, :3], edges[:, 1, :3])
    areas = np.linalg.norm(normals, axis=1) + 1e-12
    repeats = np.sqrt(np.abs(np.linalg.det(edges[..., 3:])) / areas)
    daylight = np.square(normals / areas[:, None]) @ _DAYLIGHT
    u, v = (np.c_[corners[:, 0, axis], edges[..., axis]] for axis in (3, 4))
    return np.c_[u, v, repeats, daylight, texture].astype(np.float32)


def _lamplight(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    wave = 2 * np.pi / _LIGHT_PERIOD
    return 1 + _UNEVENNESS * (np.cos(wave * x) + np.cos(wave * y))


def _outline(mesh: open3d.t.geometry.TriangleMesh) -> np.ndarray:
    """(N, 2): points along every edge of what is at the body's height, seen from above."""
    slab = mesh.clip_plane([0, 0, BODY[0]], [0, 0, 1]).clip_plane([0, 0, BODY[1]], [0, 0, -1])
    corners = slab.vertex.positions.numpy()[slab.triangle.indices.numpy(), :2] @ (1, 1j)
    starts, edges = corners.ravel(), (np.roll(corners, 1, axis=1) - corners).ravel()
    counts = (np.abs(edges) // _OUTLINE_STEP).astype(int) + 1
    edge = np.repeat(np.arange(len(edges)), counts)
    along = (np.arange(len(edge)) - (np.cumsum(counts) - counts)[edge]) / counts[edge]
    points = np.unique(np.round(starts[edge] + along * edges[edge], 3))
    return np.c_[points.real, points.imag]
