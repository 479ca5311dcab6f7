"""Each frame's pose from all sensors: an error-state Kalman filter in the odometry frame.

It also estimates the sensors' own errors. Where they conflict, the largest set of them that agrees
with the camera is believed.
"""

import math

import numpy as np

from cbknn_slam_core.estimation import thresholds as limits
from cbknn_slam_core.estimation.attitude import Attitude
from cbknn_slam_core.estimation.kalman import Belief
from cbknn_slam_core.estimation.prediction import Hypothesis, Prediction, Sighting
from cbknn_slam_core.estimation.sensors import models
from cbknn_slam_core.estimation.sensors.models import POSE, SIZE, UP, VELOCITY, Step
from cbknn_slam_core.estimation.sensors.suite import (
    GRAVITY,
    GYRO,
    ODOMETRY,
    Sensors,
    is_gravity,
)
from cbknn_slam_core.frame import Frame, SensorReport
from cbknn_slam_core.geometry import se3

_UNKNOWN_UP = 0.2
"""Radians, until a measurement says more."""
_WANDER = np.zeros((SIZE, 3))
"""The variance that the state gains with a new velocity, a metre of travel, and a second."""
_WANDER[VELOCITY, 0] = models.FIRST_DEVIATIONS[VELOCITY] ** 2
_WANDER[models.WHEELS, 1] = (limits.WHEEL_WANDER * models.FIRST_DEVIATIONS[models.WHEELS]) ** 2
_WANDER[UP, 1] = limits.DRIFT_ANGLE**2
_WANDER[models.GYRO_BIAS, 2] = limits.GYRO_BIAS_WANDER**2


class Estimator:
    def __init__(self, planar: bool) -> None:
        self.sensors = Sensors(planar)
        self.T_odom_camera = self._last_seen = np.eye(4)
        self.drift = np.zeros((6, 6))
        """The sum of the covariances from each keyframe to the next, as twists in the odometry
        frame. The difference of two is the covariance of the motion between them."""
        self.level, self.ramps = False, 0
        """`ramps` counts the frames on which the base was off the level."""
        self._belief = Belief(np.zeros(SIZE), np.diag(models.FIRST_DEVIATIONS**2))
        self._seen_fully, self._blind_seconds = False, 0.0
        self._camera_noise = limits.CAMERA_NOISE[1]

    @property
    def velocity_covariance(self) -> np.ndarray:
        return self._belief.covariance[VELOCITY, VELOCITY].copy()

    @property
    def covariance(self) -> np.ndarray:
        """Of the pose relative to the keyframe, in the camera frame."""
        return self._belief.covariance[POSE, POSE].copy()

    @property
    def T_ground_camera(self) -> np.ndarray | None:
        """The corrected mount of a wheeled base."""
        mount = self.sensors.mount
        if mount is None or not self.sensors.wheeled:
            return None
        return models.corrected_mount(self._belief.mean, mount)

    def attitude(self) -> Attitude | None:
        if not self._belief.mean[UP].any():
            return None
        mount = self.T_ground_camera
        foot = se3.inverse(mount)[:3, 3] if mount is not None and self.level else None
        return Attitude(self._belief.mean[UP].copy(), self._belief.covariance[UP, UP].copy(), foot)

    def report(self) -> SensorReport:
        belief = self._belief
        return self.sensors.report(belief.mean, np.sqrt(np.abs(np.diag(belief.covariance))))

    def restart(self, frame: Frame, T_odom_camera: np.ndarray) -> None:
        """After a motion that nothing measured. The sensors' errors stay known."""
        self._forget(slice(POSE.start, UP.stop))
        self.T_odom_camera = self._last_seen = T_odom_camera
        self._seen_fully, self._blind_seconds = False, 0.0
        self.sensors.move_to(frame)
        self._belief = self._oriented(self._belief, frame)

    def start_keyframe(self) -> None:
        """Later poses are relative to this one."""
        self.drift = self.drift + se3.moved_covariance(self.T_odom_camera, self.covariance)
        self._last_seen = self.T_odom_camera
        self._forget(POSE)

    def predict(self, frame: Frame, seconds: float) -> Prediction:
        step = self.sensors.step_to(frame, seconds, self._belief.mean)
        coasting = self._coasting(seconds)
        measurements = self.sensors.measurements(coasting.mean, step)
        monitors = self.sensors.monitors
        trusted = [n for n in measurements if n not in monitors or not monitors[n].benched]
        wheels, pose = monitors[ODOMETRY].proven, self.T_odom_camera
        return Prediction(
            frame, step, pose, coasting, measurements, trusted, wheels, self._camera_noise
        )

    def fuse(self, prediction: Prediction, sighting: Sighting | None) -> bool:
        """Move to the frame. Returns whether the sighting was believed."""
        chosen, seen = self._vote(prediction, sighting)
        self._blame(prediction, chosen)
        belief = self._oriented(chosen.given(seen)[0] if seen else chosen.belief, prediction.frame)
        self.T_odom_camera = se3.orthonormalized(chosen.T_odom_camera @ se3.exp(belief.mean[POSE]))
        belief.mean[POSE] = 0
        self._belief = belief
        self._record(prediction.step, sighting)
        self._add_blind_drift(prediction, seen, chosen)
        self.sensors.move_to(prediction.frame)
        return seen is not None

    def _vote(
        self, prediction: Prediction, sighting: Sighting | None
    ) -> tuple[Hypothesis, Sighting | None]:
        if sighting is None:  # a sensor that was outvoted is still better than none
            return prediction.hypothesis(prediction.measurements), None
        distance = prediction.distance(prediction.best, sighting)
        if prediction.best.measures_motion:
            self._learn_camera_noise(distance, len(sighting.observability.rows))
        agreeing = prediction.best if distance < limits.CONFLICT else prediction.outvoting(sighting)
        return (agreeing, sighting) if agreeing else (prediction.best, None)

    def _learn_camera_noise(self, distance: float, rows: int) -> None:
        """Follows the upper quartile of the innovations, which rare conflicts hardly move."""
        least, _, most = limits.CAMERA_NOISE
        change = 1.06 if distance > 0.6 * rows else 0.98
        self._camera_noise = min(max(self._camera_noise * change, least), most)

    def _coasting(self, seconds: float) -> Belief:
        mean, covariance = self._belief.mean.copy(), self._belief.covariance.copy()
        kept = math.exp(-seconds / limits.VELOCITY_SECONDS) * min(1, limits.COAST_SECONDS / seconds)
        mean[VELOCITY] *= kept
        covariance[VELOCITY] *= kept
        covariance[:, VELOCITY] *= kept
        travel = seconds * math.hypot(*mean[VELOCITY].tolist())
        # The camera's errors are mostly its keyframe's, so smoothing its poses would only add lag.
        renewed = 1.0 if self._seen_fully else 1 - kept**2
        covariance.ravel()[:: SIZE + 1] += _WANDER.dot((renewed, travel, seconds))
        return Belief(mean, covariance)

    def _blame(self, prediction: Prediction, chosen: Hypothesis) -> None:
        for name, measurement in prediction.measurements.items():
            monitor = self.sensors.monitors.get(name)
            if name in chosen.sensors:
                self.sensors.used[name] = None
            elif monitor:
                jumped = prediction.coasting.given(measurement)[1] > limits.IMPOSSIBLE_MOTION
                if jumped or not monitor.benched:
                    self.sensors.outvote(name, jumped)

    def _oriented(self, belief: Belief, frame: Frame) -> Belief:
        """With what gravity and a level floor say about up."""
        sensors, acceleration = self.sensors, frame.acceleration
        mount = sensors.mount if frame.T_base_camera is None else frame.T_base_camera
        mount = mount if sensors.wheeled else None
        if sensors.monitors[GYRO].broken:
            acceleration = None
        usable = acceleration is not None and is_gravity(acceleration)
        belief = Belief(belief.mean.copy(), belief.covariance.copy())
        if (mount is not None or usable) and not belief.mean[UP].any():
            up = np.array(acceleration if mount is None else mount[2, :3], dtype=float)
            belief.mean[UP] = up = up / np.linalg.norm(up)
            belief.covariance[UP, UP] = _UNKNOWN_UP**2 * (np.eye(3) - np.outer(up, up))
        floor = None if mount is None else models.level_floor(belief, mount)
        if floor is not None:
            belief = belief.given(floor)[0]
        self.level = floor is not None
        self.ramps += mount is not None and floor is None
        if acceleration is not None:
            posterior, distance = belief.given(models.gravity(belief.mean, acceleration))
            if usable := usable and distance < limits.CONFLICT / 4:
                belief, sensors.used[GRAVITY] = posterior, None
            sensors.judge_gravity(acceleration, usable)
        belief.mean[UP] /= math.hypot(*belief.mean[UP].tolist()) or 1
        return belief

    def _record(self, step: Step, sighting: Sighting | None) -> None:
        full = sighting is not None and sighting.confirmed and sighting.observability.complete
        seen = None
        if sighting and full and self._seen_fully:
            seen = se3.log(se3.inverse(self._last_seen) @ sighting.T_odom_camera)
        self._seen_fully = full
        self._last_seen = sighting.T_odom_camera if sighting else self.T_odom_camera
        monitors = self.sensors.monitors
        sound = [name for name, monitor in monitors.items() if not monitor.broken]
        self.sensors.record(step, seen)
        for name in sound:
            if monitors[name].broken:  # what was learnt with its help is wrong too
                self._forget(slice((UP if name == GYRO else models.WHEELS).start, SIZE))

    def _add_blind_drift(
        self, prediction: Prediction, seen: Sighting | None, chosen: Hypothesis
    ) -> None:
        """A guessed velocity stays wrong from one keyframe to the next, which the sum of their
        covariances would miss."""
        if seen is None or seen.observability.complete or ODOMETRY in chosen.sensors:
            self._blind_seconds = 0.0
            return
        seconds = prediction.step.seconds
        self._blind_seconds = min(self._blind_seconds + seconds, limits.VELOCITY_SECONDS)
        unseen = np.eye(6) - seen.observability.keep
        guessed = unseen @ self._belief.covariance[VELOCITY, VELOCITY] @ unseen.T
        growth = self._blind_seconds * seconds * guessed
        self.drift = self.drift + se3.moved_covariance(self.T_odom_camera, growth)

    def _forget(self, part: slice) -> None:
        mean, covariance = self._belief.mean.copy(), self._belief.covariance.copy()
        mean[part] = covariance[part] = covariance[:, part] = 0
        covariance[part, part] = np.diag(models.FIRST_DEVIATIONS[part] ** 2)
        self._belief = Belief(mean, covariance)
