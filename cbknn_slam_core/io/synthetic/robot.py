"""A wheeled robot and its faulty sensors. Each model takes one step at a time, or many."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cbknn_slam_core.estimation.inertial import GRAVITY
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic.box import Vector
from cbknn_slam_core.io.synthetic.path import pose

Spans = tuple[tuple[float, float], ...]
"""Each from and until, in the scene's seconds."""

_SLIP_SPEED = 0.3
_GYRO_NOISE = 2.5e-4
"""In rad/√s, as in a consumer IMU."""
_ACCELEROMETER_NOISE = 2.5e-3
"""In m/s/√s."""


@dataclass(frozen=True)
class Robot:
    """Its base is on the floor, with x ahead and z up."""

    camera_position: Vector = (0.15, 0.0, 0.3)
    camera_pitch: float = 0.0
    """Degrees down."""
    speed: float = 0.4
    """In m/s."""
    turn_rate: float = 60.0
    """In degrees a second."""
    wheel_scale: float = 1.02
    """Metres reported for each one driven."""
    wheel_turn_scale: float = 1.01
    wheel_degrees_per_metre: float = 0.3
    """The turn to the left that is reported on a straight line."""
    slip: Spans = ()
    """When the wheels spin, and report 0.3 m/s too much."""
    gyro_bias: Vector = (0.002, -0.003, 0.001)
    """In rad/s, along the optical axes."""
    accelerometer_bias: Vector = (0.03, -0.02, 0.04)

    @property
    def T_base_camera(self) -> np.ndarray:
        return pose(self.camera_position, pitch=self.camera_pitch)


class Wheels:
    """Odometry that starts at the identity, at time zero."""

    def __init__(self, robot: Robot, rng: np.random.Generator) -> None:
        self._robot, self._rng = robot, rng
        self._time, self._place = 0.0, np.zeros(3)

    def roll(self, times: ArrayLike, distances: ArrayLike, turns: ArrayLike) -> np.ndarray:
        """T_odom_base (N, 4, 4) at the ends of steps with these true metres and radians."""
        robot, (ends, metres, radians) = self._robot, np.atleast_1d(times, distances, turns)
        slipping = during(robot.slip, ends) * np.diff(ends, prepend=self._time)
        metres = metres + _SLIP_SPEED * slipping
        radians = self._rng.normal(
            robot.wheel_turn_scale * radians + np.radians(robot.wheel_degrees_per_metre) * metres,
            0.003 * np.sqrt(np.abs(metres)) + 0.005 * np.sqrt(np.abs(radians)),
        )
        metres = self._rng.normal(robot.wheel_scale * metres, 0.002 * np.sqrt(np.abs(metres)))
        places = driven(self._place, metres, radians)
        self._time, self._place = ends[-1], places[-1]
        return base_poses(places)


class Imu:
    """In the optical frame. It starts at rest at the given pose, at time zero."""

    def __init__(self, robot: Robot, T_world_camera: np.ndarray, rng: np.random.Generator) -> None:
        self._robot, self._rng = robot, rng
        self._time, self._pose, self._velocity = 0.0, T_world_camera, np.zeros(3)

    def feel(self, times: ArrayLike, T_world_camera: np.ndarray) -> np.ndarray:
        """Samples (N, 7) of time, rate and acceleration, midway through the steps to the poses."""
        ends = np.atleast_1d(times)
        poses = np.concatenate([self._pose[None], T_world_camera.reshape(-1, 4, 4)])
        spans = np.diff(ends, prepend=self._time)[:, None]
        rates = se3.log(se3.inverse(poses[:-1]) @ poses[1:])[:, 3:] / spans
        velocities = np.diff(poses[:, :3, 3], axis=0) / spans
        force = np.diff(velocities, axis=0, prepend=self._velocity[None]) / spans + (0, 0, GRAVITY)
        felt = np.einsum("nji,nj->ni", poses[:-1, :3, :3], force)
        self._time, self._pose, self._velocity = ends[-1], poses[-1], velocities[-1]
        readings = with_imu_errors(np.c_[rates, felt], spans, self._robot, self._rng)
        return np.c_[ends - spans[:, 0] / 2, readings]


def with_imu_errors(
    readings: np.ndarray, seconds: ArrayLike, robot: Robot, rng: np.random.Generator
) -> np.ndarray:
    """Bias and noise for (N, 6) rates and accelerations, each of which is a mean over `seconds`."""
    noise = np.repeat([_GYRO_NOISE, _ACCELEROMETER_NOISE], 3) / np.sqrt(seconds)
    return rng.normal(readings + np.r_[robot.gyro_bias, robot.accelerometer_bias], noise)


def driven(place: np.ndarray, distances: ArrayLike, turns: ArrayLike) -> np.ndarray:
    """Rows (N, 3) of x, y and yaw after each short step of metres and radians from such a row."""
    yaw = place[2] + np.cumsum(turns)
    moved = np.cumsum(np.multiply(distances, np.exp(1j * (yaw - np.divide(turns, 2)))))
    return np.c_[place[0] + moved.real, place[1] + moved.imag, yaw]


def base_poses(places: np.ndarray) -> np.ndarray:
    """T_world_base (..., 4, 4) from rows of x, y and yaw in radians."""
    poses = se3.exp(places[..., 2:] * np.eye(6)[5])
    poses[..., :2, 3] = places[..., :2]
    return poses


def during(spans: Spans, times: ArrayLike) -> np.ndarray:
    starts, ends = np.reshape(spans, (-1, 2)).T
    column = np.asarray(times)[..., None]
    return ((starts <= column) & (column < ends)).any(axis=-1)
