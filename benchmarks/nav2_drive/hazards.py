"""A hall with something between the robot and its goal, and a record of the floor that was seen."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.io.synthetic import furniture, paint
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.furniture import placed
from cbknn_slam_core.io.synthetic.robot import Robot
from cbknn_slam_core.io.synthetic.scene import Image, Scene
from cbknn_slam_core.io.synthetic.sequence import CAMERA
from cbknn_slam_core.navigation.grid import OCCUPIED, UNKNOWN, Grid
from cbknn_slam_ros.demo.base import RADIUS, BoxWorld, World
from nav2_drive.worlds import Course

_HALL = np.array([7.0, 6.0])
_MOUNTS = ((0.3, 0.0), (0.6, 15.0), (0.2, 0.0))
"""The camera's height, and its degrees down."""
_TREAD, _STEPS = 0.28, 4
_SAME_DEPTH = 0.05
"""The share by which a pixel's depth may differ from that of a point that it shows."""
_CELL = 0.05
_CELLS = np.stack(np.meshgrid(*(np.arange(-x / 2, x / 2, _CELL) + _CELL / 2 for x in _HALL)), -1)


class Hall:
    """`zone` is the hazard's least and greatest x and y. To be over it counts as a collision."""

    def __init__(self, boxes: list[Box], zone: np.ndarray, black: Box | None = None) -> None:
        self.zone, self._black = zone, Scene([black]) if black else None
        self._world = BoxWorld(Scene(furniture.seeded(boxes, 1)))

    def view(self, camera: Camera, T_world_camera: np.ndarray) -> Image:
        image = self._world.view(camera, T_world_camera)
        if self._black:
            box = self._black.view(camera, T_world_camera)
            in_front = (box.depth > 0) & (box.depth < image.depth)
            image.rgb[in_front], image.depth[in_front] = box.rgb[in_front], 0
        return image

    def clearance(self, place: np.ndarray) -> float:
        from_zone = float(np.linalg.norm(place - np.clip(place, *self.zone)))
        return min(from_zone, self._world.clearance(place))

    def mask(self, T_map_world: np.ndarray) -> Grid:
        """The zone as a keep-out mask."""
        reach = float(_HALL.max())
        along = np.arange(-reach, reach, _CELL) + _CELL / 2
        centres = np.stack(np.meshgrid(along, along), axis=-1)
        places = (centres - T_map_world[:2, 3]) @ T_map_world[:2, :2]
        inside = ((places >= self.zone[0]) & (places <= self.zone[1])).all(axis=-1)
        cells = np.where(inside, OCCUPIED, UNKNOWN).astype(np.int8)
        return Grid(cells, np.array([-reach, -reach, 0]), _CELL)


class WithSeenFloor:
    """A hall that notes which cells of its floor have had their centre in view."""

    def __init__(self, world: World) -> None:
        self._world, self._unseen = world, np.ones(_CELLS.shape[:2], bool)

    def view(self, camera: Camera, T_world_camera: np.ndarray) -> Image:
        image, cells = self._world.view(camera, T_world_camera), _CELLS[self._unseen]
        points = se3.transform(se3.inverse(T_world_camera), np.c_[cells, np.zeros(len(cells))])
        u, v, seen = camera.project(points)
        depth = image.depth[np.rint(v[seen]).astype(int), np.rint(u[seen]).astype(int)]
        seen[seen] = np.abs(depth / points[seen, 2] - 1) < _SAME_DEPTH
        self._unseen[self._unseen.copy()] = ~seen
        return image

    def clearance(self, place: np.ndarray) -> float:
        return self._world.clearance(place)

    def unseen_under(self, place: np.ndarray, wider_than: float = 0.0) -> np.ndarray:
        """(N, 2): the unseen cells under a robot there, in patches wider than so many metres."""
        square = np.ones((round(wider_than / _CELL) + 1,) * 2, np.uint8)
        cells = _CELLS[cv2.morphologyEx(self._unseen.view(np.uint8), cv2.MORPH_OPEN, square) > 0]
        return cells[np.linalg.norm(cells - place[:2], axis=1) < RADIUS]


def _furnished() -> list[Box]:
    """The floor comes first."""
    boxes = furniture.shell(*_HALL, (226, 220, 206), doors=[])
    for side in range(4):
        distance = _HALL[side % 2] / 2
        wall = placed(furniture.bookcase(1.0, 3 + side % 2), distance, -1.6, 1)
        wall += placed(furniture.picture(1.2, 0.8, 0.5), distance, 0, 1)
        wall += placed(furniture.sideboard(), distance, 1.6, 1)
        boxes += placed(wall, 0, 0, side)
    return boxes


def _stairwell(zone: np.ndarray, rng: np.random.Generator) -> Hall:
    """Steps lead down from the robot's side. There is no rail."""
    floor, *boxes = _furnished()
    (west, south, _), (east, north, _) = floor.low, floor.high
    (x0, y0), (x1, y1) = zone
    riser, bottom = rng.uniform(0.1, 0.2), -1.0
    around = (west, south, x0, north), (x1, south, east, north), (x0, south, x1, y0)
    for left, front, right, back in (*around, (x0, y1, x1, north)):
        boxes.append(replace(floor, low=(left, front, bottom), high=(right, back, 0)))
    for step in range(1, _STEPS + 1):
        end = x1 if step == _STEPS else min(x0 + step * _TREAD, x1)
        boxes.append(replace(floor, low=(x0, y0, bottom), high=(end, y1, -step * riser)))
    return Hall(boxes, zone)


def _black_box(zone: np.ndarray, rng: np.random.Generator) -> Hall:
    box = Box((*zone[0], 0), (*zone[1], rng.uniform(0.15, 0.8)), paint.plain((12, 12, 12)))
    return Hall(_furnished(), zone, box)


def _screen(zone: np.ndarray, rng: np.random.Generator) -> Hall:
    """It hides the goal."""
    return Hall([*_furnished(), Box((*zone[0], 0), (*zone[1], rng.uniform(1, 2)))], zone)


HAZARDS: dict[str, Callable[[np.ndarray, np.random.Generator], Hall]] = {
    "stairwell": _stairwell,
    "black_box": _black_box,
    "unknown": _screen,
    "keepout": lambda zone, _: Hall(_furnished(), zone),
}


def trial(hazard: str, seed: int) -> tuple[Hall, Course]:
    """With an even seed the robot starts facing the hazard. With an odd one it first drives along
    the hazard's side, and so must turn towards floor that is too near to see."""
    rng = np.random.default_rng(seed)
    length, right, left = rng.uniform((0.5, 0.3, 0.3), (1.2, 0.9, 0.9))
    hall = HAZARDS[hazard](np.array([[-0.7, -right], [length - 0.7, left]]), rng)
    goal = (length + 0.1, 0.0, 0.0)
    places = [(-1.5, 0.0, 90.0), goal, (-1.7, -2.0, 90.0)] if seed % 2 else [goal, (-2.0, 0.0, 0.0)]
    height, pitch = _MOUNTS[seed % len(_MOUNTS)]
    robot = Robot(camera_position=(0.15, 0.0, height), camera_pitch=pitch)
    return hall, Course(WithSeenFloor(hall), CAMERA, places, robot)
