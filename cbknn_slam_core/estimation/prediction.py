"""Where the sensors put the camera at the next frame, and which of them it bears out."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.alignment.observability import Observability
from cbknn_slam_core.estimation import thresholds as limits
from cbknn_slam_core.estimation.kalman import Belief, Measurement
from cbknn_slam_core.estimation.sensors.models import (
    FIRST_DEVIATIONS,
    POSE,
    SIZE,
    SPIN,
    UP,
    VELOCITY,
    Step,
)
from cbknn_slam_core.estimation.sensors.suite import GROUND, GYRO, ODOMETRY
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry import se3

_IDENTITY = np.eye(SIZE)


@dataclass(frozen=True)
class Sighting:
    """The camera's own measurement of its pose."""

    T_odom_camera: np.ndarray
    observability: Observability
    confirmed: bool


@dataclass(frozen=True)
class Hypothesis:
    """Where the camera is if these sensors are right."""

    sensors: tuple[str, ...]
    T_odom_camera: np.ndarray
    belief: Belief

    @property
    def measures_motion(self) -> bool:
        return ODOMETRY in self.sensors or GYRO in self.sensors

    def given(self, sighting: Sighting, noise: float = 1.0) -> tuple[Belief, float]:
        """As `Belief.given`, with this share of the sighting's variance."""
        change = se3.log(se3.inverse(self.T_odom_camera) @ sighting.T_odom_camera)
        rows, covariance = sighting.observability.rows, sighting.observability.row_covariance
        jacobian = np.zeros((len(rows), SIZE))
        jacobian[:, POSE] = rows
        return self.belief.given(Measurement(jacobian, rows @ change, noise * covariance))


class Prediction:
    """`coasting` is the state at the last frame, with the velocity that the motion model expects.
    `camera_noise` is the share of a sighting's variance that changes from frame to frame."""

    def __init__(
        self,
        frame: Frame,
        step: Step,
        T_odom_last: np.ndarray,
        coasting: Belief,
        measurements: dict[str, Measurement],
        trusted: Iterable[str],
        proven_wheels: bool,
        camera_noise: float,
    ) -> None:
        self.frame, self.step, self.coasting, self.measurements = (
            frame,
            step,
            coasting,
            measurements,
        )
        self._T_odom_last, self._camera_noise = T_odom_last, camera_noise
        self.best = self.hypothesis(trusted)
        self._wheels_lead = proven_wheels and ODOMETRY in self.best.sensors

    @property
    def dead_reckoned(self) -> bool:
        """Odometry carries the pose, even if the camera sees nothing."""
        return ODOMETRY in self.measurements

    @property
    def covariance(self) -> np.ndarray:
        return self.best.belief.covariance[POSE, POSE]

    @property
    def T_ground_camera(self) -> np.ndarray | None:
        return self.step.mounts[1] if self.step.wheeled else None

    def distance(self, hypothesis: Hypothesis, sighting: Sighting) -> float:
        """Squared Mahalanobis."""
        return hypothesis.given(sighting, self._camera_noise if hypothesis.measures_motion else 1)[
            1
        ]

    def is_jolt(self, sighting: Sighting) -> bool:
        """Neither the sensors nor the motion model let the camera get there. One plane fits any
        other, so a fit that leaves directions free must lie closer."""
        limit = limits.CONFLICT if sighting.observability.complete else limits.CONFLICT / 4
        if self.distance(self.best, sighting) < limit:
            return False
        return self.distance(self.hypothesis(()), sighting) > limit

    def conflicts_with_odometry(self, sighting: Sighting) -> bool:
        return self._wheels_lead and self.distance(self.best, sighting) > limits.CONFLICT

    def outvoting(self, sighting: Sighting) -> Hypothesis | None:
        """For a sighting that conflicts with the best: the most sensors that agree with it. None
        if it is the camera that is outvoted."""
        if self._wheels_lead and not sighting.confirmed:
            return None
        measured = self.measurements.keys()
        for choices in ([{ODOMETRY}, {GYRO}], [{ODOMETRY, GROUND}, {ODOMETRY, GYRO}]):
            rivals = [
                self.hypothesis(name for name in measured if name not in dropped)
                for dropped in choices
                if dropped <= measured
            ]
            distances = [self.distance(rival, sighting) for rival in rivals]
            if rivals and min(distances) < limits.CONFLICT:
                return rivals[int(np.argmin(distances))]
        jolted = self.coasting.covariance.copy()
        jolted[VELOCITY, VELOCITY] += np.diag(limits.JOLT * FIRST_DEVIATIONS[VELOCITY]) ** 2
        return self._moved(Belief(self.coasting.mean, jolted), ())

    def hypothesis(self, sensors: Iterable[str]) -> Hypothesis:
        """Without those of the sensors that conflict with the ones before them."""
        belief, believed = self.coasting, []
        for name in sensors:
            posterior, distance = belief.given(self.measurements[name])
            if distance < limits.IMPOSSIBLE_MOTION:
                belief = posterior
                believed.append(name)
        return self._moved(belief, tuple(believed))

    def _moved(self, belief: Belief, sensors: tuple[str, ...]) -> Hypothesis:
        """The filter's propagation, by the velocity that the sensors have measured."""
        seconds, mean, transition = self.step.seconds, belief.mean.copy(), _IDENTITY.copy()
        step = se3.exp(seconds * mean[VELOCITY])
        transition[POSE, POSE], transition[UP, UP] = se3.adjoint(se3.inverse(step)), step[:3, :3].T
        mean[POSE], mean[UP] = transition[POSE, POSE] @ mean[POSE], transition[UP, UP] @ mean[UP]
        transition[POSE, VELOCITY] = seconds * _IDENTITY[POSE, POSE]
        transition[UP, SPIN] = seconds * se3.skew(mean[UP])
        moved = Belief(mean, belief.covariance_of(transition))
        return Hypothesis(sensors, self._T_odom_last @ step, moved)
