"""Where the robot drives: the synthetic building or a house of triangles, and a person in it."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.io.synthetic.rooms import building
from cbknn_slam_core.io.synthetic.scene import Image
from cbknn_slam_core.io.synthetic.sequence import CAMERA
from cbknn_slam_ros.demo.base import BODY, BoxWorld, World

Place = tuple[float, float, float]
"""x, y and degrees of yaw."""

_BASELINE = 0.05
_MIPMAPS = 7
_PERSON_RADIUS, _PERSON_HEIGHT = 0.22, 1.7


@dataclass(frozen=True)
class Course:
    world: World
    camera: Camera
    goals: list[Place]
    """The robot starts at the last."""


def synthetic_building() -> Course:
    goals = [(2, 0, 0), (5.5, 0, 45), (6, 4, 135), (4, 5, 180), (0.5, 5, -135), (0, 3.2, -90)]
    return Course(BoxWorld(building()), CAMERA, [*goals, (0, 0, 0)])


def house(path: Path) -> Course:
    """Out of the kitchen, down the bare corridor, into the bare room, and back by the bedroom."""
    out = [(6, -4.4, -90), (5.2, -6.5, 180), (1.2, -6.5, 180), (-2.8, -6.5, 180)]
    back = [(-6.3, -6.5, -150), (-7, -8.5, 90), (-4.5, -4.3, 70), (-2, -2.3, -30), (0.8, -3.9, 0)]
    realsense = Camera(307.6, 307.6, 159.5, 119.5, 320, 240)
    return Course(MeshWorld(path), realsense, [*out, *back, (4.2, -3.2, 0)])


class MeshWorld:
    """From an .npz of `corners` (N, 3, 5: x, y, z, u, v), each triangle's `texture`, and the square
    BGR `images`. Needs Open3D."""

    def __init__(self, path: Path) -> None:
        import open3d

        with np.load(path) as file:
            corners, self._texture, images = file["corners"], file["texture"], file["images"]
        self._scene, self._side = open3d.t.geometry.RaycastingScene(), images.shape[1]
        vertices = np.ascontiguousarray(corners[..., :3]).reshape(-1, 3)
        self._scene.add_triangles(vertices, np.arange(len(vertices), dtype="u4").reshape(-1, 3))
        edges = corners[:, 1:] - corners[:, :1]
        normals = np.cross(edges[:, 0, :3], edges[:, 1, :3])
        areas = np.linalg.norm(normals, axis=1) + 1e-12
        normals /= areas[:, None]
        texels = self._side * np.sqrt(np.abs(np.linalg.det(edges[..., 3:])) / areas)
        light = 0.72 + np.abs(normals) @ (0.12, 0, 0.2)
        uv = np.c_[corners[:, 0, 3:], edges[..., 3:].reshape(-1, 4)]
        self._faces = np.c_[normals, uv, texels, light].astype("f4")
        self._texels = np.array(
            [[_blurred(image[..., ::-1], level) for image in images] for level in range(_MIPMAPS)]
        )
        bearings = np.exp(1j * np.radians(np.arange(0, 360, 2.0)))
        heights = np.linspace(*BODY, 12)
        self._feelers = np.array(
            [(0, 0, z, way.real, way.imag, 0) for z in heights for way in bearings], "f4"
        )

    def view(self, camera: Camera, T_world_camera: np.ndarray) -> Image:
        origin, rays = T_world_camera[:3, 3].astype("f4"), _rays(camera, T_world_camera)
        hits = self._scene.cast_rays(np.dstack([np.broadcast_to(origin, rays.shape), rays]), 1)
        hit = np.isfinite(hits["t_hit"].numpy())
        depth = np.where(hit, hits["t_hit"].numpy(), 99)
        face = np.where(hit, hits["primitive_ids"].numpy(), 0)
        *normal, u, v, ua, va, ub, vb, texels, light = np.moveaxis(self._faces.take(face, 0), 2, 0)
        (a, b), (x, y, z) = (
            np.moveaxis(each, 2, 0) for each in (hits["primitive_uvs"].numpy(), rays)
        )
        length = np.sqrt(x * x + y * y + z * z)
        incidence = np.abs(normal[0] * x + normal[1] * y + normal[2] * z) / length
        column, row = (
            np.floor(each * self._side).astype(int) % self._side
            for each in (u + a * ua + b * ub, -v - a * va - b * vb)
        )
        level = np.log2(texels * depth / camera.fx / np.sqrt(incidence + 0.01) + 1e-6) + 0.5
        level = level.clip(0, _MIPMAPS - 1).astype(int)
        lamps = np.cos(1.25 * (origin[0] + depth * x)) * np.cos(1.1 * (origin[1] + depth * y))
        light = light * (0.95 + 0.1 * lamps) / np.sqrt(length)
        rgb = self._texels[level, self._texture[face], row, column] * light[..., None]
        rgb[~hit] = 250
        # What the second lens of a stereo pair cannot see has no depth.
        shifted = np.arange(camera.width) - camera.fx * _BASELINE / depth
        shadow = np.minimum.accumulate(shifted[:, ::-1], 1)[:, ::-1] < shifted - 0.5
        rgb = cv2.convertScaleAbs(cv2.GaussianBlur(rgb, (3, 3), 0.7))
        return Image(rgb, depth * (hit & ~shadow & (depth > 0.2)), incidence)

    def clearance(self, place: np.ndarray) -> float:
        feelers = self._feelers + np.float32([*place, 0, 0, 0, 0])
        return float(self._scene.cast_rays(feelers, 1)["t_hit"].numpy().min())


class WithPerson:
    """A world in which somebody stands at `place`, once that is set."""

    def __init__(self, world: World) -> None:
        self.place: np.ndarray | None = None
        self._world = world
        patches = np.random.default_rng(0).integers(20, 200, (24, 24, 3), "u1")
        self._clothes = cv2.resize(patches, (256, 256))

    def view(self, camera: Camera, T_world_camera: np.ndarray) -> Image:
        image = self._world.view(camera, T_world_camera)
        if self.place is None:
            return image
        rays, offset = _rays(camera, T_world_camera), T_world_camera[:2, 3] - self.place
        a, b = np.square(rays[..., :2]).sum(axis=2), rays[..., :2] @ offset
        discriminant = b**2 - a * (offset @ offset - _PERSON_RADIUS**2)
        depth = (-b - np.sqrt(discriminant.clip(0))) / a
        height = T_world_camera[2, 3] + depth * rays[..., 2]
        seen = (discriminant > 0) & (depth > 0) & (height > 0) & (height < _PERSON_HEIGHT)
        seen &= (depth < image.depth) | (image.depth == 0)
        around = np.arctan2(*(offset + rays[seen, :2] * depth[seen, None]).T)
        image.rgb[seen] = self._clothes[(150 * height[seen]).astype(int), (40 * around).astype(int)]
        image.depth[seen], image.incidence[seen] = depth[seen], 1
        return image

    def clearance(self, place: np.ndarray) -> float:
        person = np.inf if self.place is None else np.linalg.norm(place - self.place)
        return min(self._world.clearance(place), float(person) - _PERSON_RADIUS)


def _rays(camera: Camera, T_world_camera: np.ndarray) -> np.ndarray:
    """(H, W, 3) world directions, scaled to a depth of one."""
    to_world = (T_world_camera[:3, :3] @ np.linalg.inv(camera.matrix)).astype("f4")
    v, u = np.ogrid[: camera.height, : camera.width]
    return u.astype("f4")[..., None] * to_world[:, 0] + (
        v.astype("f4")[..., None] * to_world[:, 1] + to_world[:, 2]
    )


def _blurred(image: np.ndarray, level: int) -> np.ndarray:
    side = len(image)
    small = cv2.resize(image, (side >> level,) * 2, interpolation=cv2.INTER_AREA)
    return cv2.resize(small, (side, side))
