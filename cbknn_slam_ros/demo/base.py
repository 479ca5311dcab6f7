"""A round, wheeled base that obeys a velocity, and the world that it drives in."""

from typing import NamedTuple, Protocol

import numpy as np

from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.io.synthetic.drive import DRIVE_RATE
from cbknn_slam_core.io.synthetic.robot import Imu, Robot, Wheels, base_poses, driven
from cbknn_slam_core.io.synthetic.scene import Image, Scene

RADIUS = 0.18
BODY = (0.03, 0.6)
"""Metres over the floor: it rolls over a rug, and under a table."""
STEPS = 6
"""Of the physics and the IMU, to a frame."""
_TOP_SPEED = np.array([1.0, 2.0])
"""In m/s and rad/s."""
_ACCELERATION = np.array([1.5, 4.0])


class World(Protocol):
    def view(self, camera: Camera, T_world_camera: np.ndarray) -> Image: ...

    def clearance(self, place: np.ndarray) -> float:
        """Metres from an x and y to the nearest thing at the height of the body."""


class BoxWorld:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        solid = [box for box in scene.boxes if box.high[2] > BODY[0] and box.low[2] < BODY[1]]
        self._low = np.array([box.low[:2] for box in solid])
        self._high = np.array([box.high[:2] for box in solid])

    def view(self, camera: Camera, T_world_camera: np.ndarray) -> Image:
        return self._scene.view(camera, T_world_camera)

    def clearance(self, place: np.ndarray) -> float:
        return float(np.linalg.norm(place - np.clip(place, self._low, self._high), axis=1).min())


class Motion(NamedTuple):
    """One frame's time, at the ends of its steps."""

    times: np.ndarray
    T_world_camera: np.ndarray
    T_odom_base: np.ndarray
    imu: np.ndarray


class Base:
    def __init__(
        self,
        world: World,
        place: tuple[float, ...] = (0, 0, 0),
        seed: int = 0,
        robot: Robot | None = None,
    ) -> None:
        self.world, self.robot = world, robot or Robot()
        self.place = np.array(place, float)
        """The true x, y and yaw."""
        self.velocity = np.zeros(2)
        """Ahead, and to the left, in m/s and rad/s."""
        self.time, self.bumps = 0.0, 0
        self.gap = world.clearance(self.place[:2]) - RADIUS
        self._blocked, rng = False, np.random.default_rng(seed)
        self._wheels = Wheels(self.robot, rng)
        self._imu = Imu(self.robot, base_poses(self.place) @ self.robot.T_base_camera, rng)

    def advance(self, command: tuple[float, float]) -> Motion:
        """By one frame. A base that would touch something stalls."""
        period = 1 / (DRIVE_RATE * STEPS)
        elapsed = period * np.arange(1, STEPS + 1)
        wanted = np.clip(np.nan_to_num(command), -_TOP_SPEED, _TOP_SPEED)
        reach = np.outer(elapsed, _ACCELERATION)
        velocities = self.velocity + np.clip(wanted - self.velocity, -reach, reach)
        gap = self.world.clearance(driven(self.place, *(period * velocities.T))[-1, :2]) - RADIUS
        blocked = gap < min(self.gap, 0)
        if blocked:
            velocities[:, 0] = 0
        else:
            self.gap = gap
        self.bumps += blocked and not self._blocked
        times, steps = self.time + elapsed, period * velocities.T
        places = driven(self.place, *steps)
        self.time, self.place, self.velocity = times[-1], places[-1], velocities[-1]
        self._blocked = blocked
        cameras = base_poses(places) @ self.robot.T_base_camera
        odometry = self._wheels.roll(times, *steps)
        return Motion(times, cameras, odometry, self._imu.feel(times, cameras))
