"""Where the robot drives: the synthetic building or a house of triangles, and a person in it."""

from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.paint import terrazzo
from cbknn_slam_core.io.synthetic.robot import Robot
from cbknn_slam_core.io.synthetic.rooms import building
from cbknn_slam_core.io.synthetic.scene import Image, Scene
from cbknn_slam_core.io.synthetic.sequence import CAMERA
from cbknn_slam_ros.demo.base import BoxWorld, World

Place = tuple[float, float, float]
"""x, y and degrees of yaw."""

_PERSON_WIDTH, _PERSON_HEIGHT = 0.44, 1.7
_CLOTHES = terrazzo((110, 110, 110), chips_per_m2=200, contrast=1)
_BASELINE = 0.05
"""Metres to a stereo camera's second imager, on the right."""


@dataclass(frozen=True)
class Course:
    world: World
    camera: Camera
    goals: list[Place]
    """The robot starts at the last."""
    robot: Robot = field(default_factory=Robot)


def synthetic_building() -> Course:
    goals = [(2, 0, 0), (5.5, 0, 45), (6, 4, 135), (4, 5, 180), (0.5, 5, -135), (0, 3.2, -90)]
    return Course(BoxWorld(building()), CAMERA, [*goals, (0, 0, 0)])


def house(path: Path) -> Course:
    """Out of the kitchen, down the bare corridor, into the bare room, and back by the bedroom."""
    from nav2_drive.mesh_world import MeshWorld  # only the house needs Open3D

    out = [(6, -4.4, -90), (5.2, -6.5, 180), (1.2, -6.5, 180), (-2.8, -6.5, 180)]
    back = [(-6.3, -6.5, -150), (-7, -8.5, 90), (-4.5, -4.3, 70), (-2, -2.3, -30), (0.8, -3.9, 0)]
    realsense = Camera(307.6, 307.6, 159.5, 119.5, 320, 240)
    return Course(MeshWorld(path), realsense, [*out, *back, (4.2, -3.2, 0)])


class WithPerson:
    """A world that somebody can step into: a gaudy box, who then stands still."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._person: BoxWorld | None = None

    def step_in(self, place: np.ndarray) -> None:
        low, high = place - _PERSON_WIDTH / 2, place + _PERSON_WIDTH / 2
        self._person = BoxWorld(Scene([Box((*low, 0), (*high, _PERSON_HEIGHT), _CLOTHES)]))

    def view(self, camera: Camera, T_world_camera: np.ndarray) -> Image:
        image = self._world.view(camera, T_world_camera)
        if self._person:
            person = self._person.view(camera, T_world_camera)
            in_front = (person.depth > 0) & ((person.depth < image.depth) | (image.depth == 0))
            for theirs, ours in zip(person, image, strict=True):
                cv2.copyTo(theirs, in_front.view(np.uint8), ours)
        return image

    def clearance(self, place: np.ndarray) -> float:
        return min(each.clearance(place) for each in (self._world, self._person) if each)


class WithStereoShadows:
    """A world without depth where something nearer hides it from the second imager."""

    def __init__(self, world: World) -> None:
        self._world = world

    def view(self, camera: Camera, T_world_camera: np.ndarray) -> Image:
        image = self._world.view(camera, T_world_camera)
        disparity = camera.fx * _BASELINE / np.where(image.depth > 0, image.depth, np.inf)
        column_there = np.arange(camera.width, dtype=np.float32) - disparity
        least_from_here_on = np.minimum.accumulate(column_there[:, ::-1], axis=1)[:, ::-1]
        image.depth[least_from_here_on < column_there] = 0
        return image

    def clearance(self, place: np.ndarray) -> float:
        return self._world.clearance(place)
