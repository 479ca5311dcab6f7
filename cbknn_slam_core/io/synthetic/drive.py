"""A wheeled robot's route through a scene, as a sequence."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from cbknn_slam_core.estimation.inertial import ImuIntegrator
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.camera import Camera
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.sensors.streams import Sensors, fixed
from cbknn_slam_core.io.synthetic.robot import Imu, Robot, Spans, Wheels, base_poses, driven, during
from cbknn_slam_core.io.synthetic.scene import Image, Scene
from cbknn_slam_core.io.synthetic.sequence import (
    CAMERA,
    FIRST_STAMP,
    SyntheticSequence,
    as_stereo_camera,
)

Route = Iterable[tuple[float, float] | float]
"""It starts at the first (x, y), facing the second. Each further place is reached by a turn on the
spot and a straight leg. A lone number is a turn on the spot, in degrees to the left."""

DRIVE_RATE = 15.0
_IMU_STEPS = 10
_RISE_TIME = 0.4
"""Seconds from rest to full speed."""
_REST = 0.3
"""Seconds, at both ends."""
_SHAKE = np.radians(0.1)


class Drive(SyntheticSequence):
    """Frames with odometry, IMU and mount. `ground_truth` is in the scene's frame, as ever."""

    def __init__(
        self,
        scene: Scene,
        route: Route,
        robot: Robot | None = None,
        *,
        dark: Spans = (),
        camera: Camera = CAMERA,
        rate: float = DRIVE_RATE,
        noise: bool = True,
        seed: int = 0,
        name: str = "drive",
    ) -> None:
        """In `dark` spans the images are nearly black, and have no depth."""
        self.robot, self._dark = robot or Robot(), dark
        start, steps = _steps(route, self.robot, rate * _IMU_STEPS)
        times = np.arange(len(steps) + 1) / (rate * _IMU_STEPS)
        bases = base_poses(np.vstack([start, driven(start, *steps.T)]))
        cameras = bases @ _shaken(steps) @ self.robot.T_base_camera
        seen = cameras[::_IMU_STEPS]
        super().__init__(
            scene, lambda _: seen, len(seen), camera=camera, rate=rate, noise=noise, seed=seed
        )
        self.name = name
        self.T_world_start = bases[0]
        """The first pose of the base, at which a map of this drive has its origin."""
        rng = np.random.default_rng(seed)
        wheels = np.concatenate(
            [np.eye(4)[None], Wheels(self.robot, rng).roll(times[1:], *steps.T)]
        )
        self.odometry = Trajectory(self.ground_truth.stamps, wheels[::_IMU_STEPS])
        """T_odom_base at each frame."""
        self.imu = Imu(self.robot, cameras[0], rng).feel(times[1:], cameras[1:])
        self.imu[:, 0] += FIRST_STAMP
        self.sensors = Sensors(self.odometry, fixed(self.robot.T_base_camera), self.imu)
        integrator = ImuIntegrator()
        self._readings = [integrator.advance(self.imu, stamp) for stamp in self.odometry.stamps]

    def read(self, index: int) -> Frame:
        mount = self.robot.T_base_camera
        return replace(
            super().read(index),
            T_odom_camera=self.odometry.poses[index] @ mount,
            R_gyro_camera=self._readings[index].attitude,
            acceleration=self._readings[index].acceleration,
            T_base_camera=mount,
        )

    def _captured(self, image: Image, index: int, rng: np.random.Generator) -> Image:
        if during(self._dark, self._times[index]):
            return Image(image.rgb // 50, 0 * image.depth, image.incidence)
        return as_stereo_camera(image, rng) if self._noise else image


def _steps(route: Route, robot: Robot, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """The first x, y and yaw, and (N, 2) the metres and radians of each step after it."""
    first, *goals = route
    place = complex(*np.asarray(first))
    ahead = (complex(*np.asarray(goal)) - place for goal in goals if np.ndim(goal))
    yaw = float(np.angle(next(ahead, 1)))
    start, rest = np.array([place.real, place.imag, yaw]), np.zeros((round(_REST * rate), 2))
    parts = [rest]
    for goal in goals:
        leg = complex(*np.asarray(goal)) - place if np.ndim(goal) else 0j
        turn = np.angle(leg * np.exp(-1j * yaw)) if np.ndim(goal) else np.radians(goal)
        parts.append(np.outer(_ramp(float(turn), np.radians(robot.turn_rate), rate), (0, 1)))
        parts.append(np.outer(_ramp(abs(leg), robot.speed, rate), (1, 0)))
        place, yaw = place + leg, yaw + float(turn)
    return start, np.vstack([*parts, rest])


def _ramp(amount: float, speed: float, rate: float) -> np.ndarray:
    """Steps that add up to `amount`, from rest to rest."""
    if abs(amount) < 1e-9:
        return np.empty(0)
    rise = round(_RISE_TIME * rate)
    steps = np.convolve(np.ones(math.ceil(abs(amount) / speed * rate)), np.ones(rise))
    return amount * steps / steps.sum()


def _shaken(steps: np.ndarray) -> np.ndarray:
    """(N + 1, 4, 4): the body rolls and pitches a little as its wheels turn."""
    rolled = np.r_[0, np.cumsum(np.abs(steps) @ (1, 0.2))]
    return se3.exp(_SHAKE * np.sin(np.outer(rolled, (0, 0, 0, 17, 23, 0))))
