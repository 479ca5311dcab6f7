"""Each frame's pose from all sensors: an error-state Kalman filter in the odometry frame.

It also estimates the sensors' own errors. While the witnesses allow two explanations of the motion,
it runs a second filter for the rival one, and its covariance covers both.
"""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from cbknn_slam_core.alignment.observability import wobble
from cbknn_slam_core.alignment.surfaces import Surfaces
from cbknn_slam_core.config import Config
from cbknn_slam_core.estimation import thresholds as limits
from cbknn_slam_core.estimation.attitude import Attitude
from cbknn_slam_core.estimation.kalman import Belief, diagonal
from cbknn_slam_core.estimation.prediction import (
    Explanation,
    Forecast,
    Hypothesis,
    Prediction,
    Verdict,
)
from cbknn_slam_core.estimation.sensors import models
from cbknn_slam_core.estimation.sensors.models import POSE, SIZE, UP, VELOCITY
from cbknn_slam_core.estimation.sensors.suite import (
    ACROSS,
    CAMERA,
    GROUND,
    GYRO,
    INERTIAL,
    ODOMETRY,
    SURFACES,
    VERTICAL,
    Sensors,
)
from cbknn_slam_core.frame import Frame, SensorReport
from cbknn_slam_core.geometry import se3


class Estimator:
    def __init__(self, config: Config) -> None:
        self.sensors = Sensors(config)
        self.drift = np.zeros((6, 6))
        """The sum of the covariances from each keyframe to the next, as twists in the odometry
        frame. The difference of two is the covariance of the motion between them."""
        self.T_revised_odom = np.eye(4)
        """The odometry frame never jumps. When a rival hypothesis wins, this changes instead."""
        self.level, self.ramps = False, 0
        """`ramps` counts the frames on which the base was off the level."""
        self.felt = False
        """The IMU bears out the last step, so the robot was not carried off unnoticed."""
        self.camera_outvoted = False
        """The last image fitted, but not where the sensors are. Something in it must have moved."""
        self.storey_change: np.ndarray | None = None
        """On the frame at which the robot reaches another storey: the part of its motion that the
        camera could not see, as a translation in the camera frame."""
        first = Belief(np.zeros(SIZE), np.diag(models.FIRST_DEVIATIONS**2))
        self._best = Hypothesis(np.eye(4), first)
        self._rival: Hypothesis | None = None
        self._last_seen: np.ndarray | None = None
        """The last frame's sighting, if it was believed and fixed all six directions."""
        self._blind_seconds = 0.0
        self._slipped = self._close = False
        """Since the camera last saw, the wheels have slipped; and what it saw was close."""
        self._recent: deque[tuple[float, np.ndarray]] = deque()
        """Stamps and twists, in the odometry frame, of recent motion that no wheels bore out."""

    @property
    def T_odom_camera(self) -> np.ndarray:
        return self._best.T_odom_camera

    @property
    def velocity_covariance(self) -> np.ndarray:
        return self._best.belief.covariance[VELOCITY, VELOCITY].copy()

    @property
    def covariance(self) -> np.ndarray:
        """Of the pose relative to the keyframe, in the camera frame. It covers the doubt."""
        return self._best.belief.covariance[POSE, POSE] + self._doubt()

    @property
    def doubtful(self) -> bool:
        """The camera may well be elsewhere."""
        return bool(self._doubt().trace() > limits.DOUBT_DEVIATION**2)

    @property
    def movable_share(self) -> float:
        """The share of the image that shows things which were lately seen to move."""
        return self._best.scenery.movable_share if self._best.scenery else 0.0

    @property
    def T_ground_camera(self) -> np.ndarray | None:
        """The corrected mount of a wheeled base."""
        mount = self.sensors.mount
        if mount is None or not self.sensors.wheeled:
            return None
        return models.corrected_mount(self._best.belief.mean, mount)

    @property
    def mount_yaw(self) -> float:
        """Radians by which the mount has been corrected about the vertical."""
        mean = self._best.belief.mean
        return float(mean[models.MOUNT] @ mean[UP])

    @property
    def tilt_covariance(self) -> np.ndarray:
        """(3, 3) of a rotation of the map that would change the camera's height. On a level floor
        none does. The map is no less level than a mount, even while up is found afresh."""
        belief = self._best.belief
        turn, covariance = se3.skew(belief.mean[UP]), belief.covariance[UP, UP]
        excess = max(covariance.trace() / (2 * limits.MOUNT_ANGLE**2), 1)
        return (not self.level) / excess * turn @ covariance @ turn.T

    def attitude(self) -> Attitude | None:
        belief, mount = self._best.belief, self.T_ground_camera
        if not belief.mean[UP].any():
            return None
        foot = se3.inverse(mount)[:3, 3] if mount is not None and self.level else None
        return Attitude(belief.mean[UP].copy(), belief.covariance[UP, UP].copy(), foot)

    def report(self) -> SensorReport:
        belief = self._best.belief
        return self.sensors.report(belief.mean, np.sqrt(np.abs(np.diag(belief.covariance))))

    def restart(self, frame: Frame, T_odom_camera: np.ndarray) -> None:
        """After a motion that nothing measured. The sensors' errors stay known."""
        self.sensors.move_to(frame)
        belief = models.forgotten(self._best.belief, models.MOTION)
        belief, self.level = self.sensors.oriented(belief, frame, 0.0, grounded=True)
        self._best, self._rival = Hypothesis(T_odom_camera, belief), None
        self._last_seen, self._blind_seconds = None, 0.0
        self._recent.clear()

    def start_keyframe(self) -> None:
        """Later poses are relative to this one."""
        best, rival, pose = self._best, self._rival, self.T_odom_camera
        self._add_drift(best.belief.covariance[POSE, POSE])
        self._last_seen = None if self._last_seen is None else pose
        self._best = replace(best, belief=models.forgotten(best.belief, POSE))
        self._rival = rival and replace(
            rival,
            T_odom_camera=pose,
            T_disputed=rival.T_disputed @ rival.T_odom_camera @ se3.inverse(pose),
            belief=models.forgotten(rival.belief, POSE),
        )

    def predict(self, frame: Frame, seconds: float, surfaces: Surfaces) -> Prediction:
        step, forecasts = self.sensors.step_to(frame, seconds, self._best.belief.mean), []
        measured = (self._last_seen, step.wheels, step.acceleration)
        for last in filter(None, (self._best, self._rival)):
            belief = models.coasting(last.belief, step, any(x is not None for x in measured))
            forecasts.append(Forecast(replace(last, belief=belief), self.sensors, step, surfaces))
        return Prediction(frame, forecasts)

    def fuse(self, prediction: Prediction, verdict: Verdict) -> None:
        """Move to the frame."""
        best, *others = verdict.explanations
        frame, last = prediction.frame, best.forecast.last
        regained = ODOMETRY in self._best.dismissed and ODOMETRY in best.sensors
        self._best, self.level = self._updated(best, verdict, frame, verdict.believes_sighting)
        self._best = replace(self._best, scenery=verdict.scenery, cost=0.0, T_disputed=np.eye(4))
        self.ramps += self.sensors.wheeled and not self.level
        self.T_revised_odom = self.T_revised_odom @ last.T_disputed
        self.felt, self.storey_change = {GYRO, ACROSS, ODOMETRY} <= {*best.sensors}, None
        self.camera_outvoted = verdict.sighting is not None and not verdict.believes_sighting
        if abs(last.ridden + last.lifted) > limits.STOREY and not self._best.lifted:
            self.storey_change, others = last.ridden * self._best.belief.mean[UP], []
        self._rival = self._keep_rival(best, others, verdict, frame)
        self._record(best, verdict)
        self._add_blind_drift(best, verdict)
        self._doubt_recent_motion(best, frame.stamp, regained)
        self.sensors.move_to(frame)

    def _updated(
        self, explanation: Explanation, verdict: Verdict, frame: Frame, by_sighting: bool
    ) -> tuple[Hypothesis, bool]:
        """The hypothesis at this frame, and whether it has the base on a level floor."""
        forecast, sighting, fits = explanation.forecast, verdict.sighting, verdict.fits
        moved, seconds = forecast.moved(explanation.sensors), forecast.step.seconds
        if by_sighting and sighting:
            seen = sighting.measurement(moved)
        else:
            standing = ~explanation.moved
            if len(standing) and ODOMETRY in explanation.sensors:
                standing &= ~forecast.scenery.moving  # a mover may agree by chance
            kept = np.repeat(standing, fits.counts)
            weight = self.sensors.noise[SURFACES].value ** -0.5
            seen = moved.given(
                weight * fits.rows[kept], weight * fits.values[kept], fits.T_odom_camera
            )
        belief, distance = moved.belief.given(seen)
        if distance > limits.CONFLICT and ODOMETRY not in explanation.sensors:
            belief = models.jolted(moved.belief, seconds).given(seen)[0]
        if by_sighting and sighting and not {ODOMETRY, ACROSS} & {*explanation.sensors}:
            free = sighting.observability.free
            belief = models.unmoved_along(free, moved.belief, belief, forecast.step)
        judged = {*forecast.measurements, *[CAMERA] * (sighting is not None)}
        dismissed = {
            name: moved.dismissed.get(name, -seconds) + seconds
            for name in judged - {*explanation.sensors, *forecast.impossible}
        }
        for name in INERTIAL:
            if dismissed.get(name) == 0:
                belief = models.knocked(belief, vertically=name == VERTICAL)
        belief, level = self.sensors.oriented(belief, frame, seconds, GROUND not in dismissed)
        pose = se3.orthonormalized(moved.T_odom_camera @ se3.exp(belief.mean[POSE]))
        belief.mean[POSE] = 0
        ridden = lifted = 0.0
        if VERTICAL in dismissed or GROUND in dismissed:
            rise, unseen = seconds * belief.mean[UP], models.unseen_velocity(belief.mean)
            ridden = moved.ridden + (VERTICAL in dismissed) * rise @ unseen
            lifted = moved.lifted + rise @ belief.mean[VELOCITY][:3]
        slip = None
        if ODOMETRY in dismissed:
            slip = moved.slip if forecast.still_slipping else forecast.slip(belief.mean)
        now = Hypothesis(pose, belief, dismissed, ridden=ridden, lifted=lifted, slip=slip)
        return replace(now, suspicion=explanation.suspicion), level

    def _keep_rival(
        self, best: Explanation, others: list[Explanation], verdict: Verdict, frame: Frame
    ) -> Hypothesis | None:
        """The cheapest of those that end farthest from the best. One that believes the same
        witnesses can no longer be told from it here, so the map is left to settle the gap."""
        T_best_odom = se3.inverse(best.forecast.last.T_disputed)
        rival: Explanation | None = None
        farthest, unsettled = 0.0, np.zeros(6)
        for other in others:
            pose = T_best_odom @ other.forecast.last.T_disputed @ other.T_odom_camera
            gap = se3.log(se3.inverse(best.T_odom_camera) @ pose)
            if not other.believes_the_same(best):
                if (distance := float(np.linalg.norm(gap))) > farthest + limits.LEAST_RIVALRY:
                    rival, farthest = other, distance
            elif other.forecast is not best.forecast:
                unsettled = max(unsettled, gap, key=np.linalg.norm)
        if unsettled.any() and farthest < np.linalg.norm(unsettled):
            rival = None
        if unsettled.any() and rival is None:
            self._add_drift(_covering(unsettled))
        if rival is None:
            return None
        return replace(
            self._updated(rival, verdict, frame, by_sighting=False)[0],
            scenery=rival.scenery(verdict.fits),
            cost=rival.cost - best.cost,
            T_disputed=T_best_odom @ rival.forecast.last.T_disputed,
        )

    def _doubt(self) -> np.ndarray:
        best, rival, doubt = self._best, self._rival, np.zeros((6, 6))
        if best.ridden:
            doubt += _covering(np.r_[best.ridden * best.belief.mean[UP], 0, 0, 0])
        if rival:
            theirs = rival.T_disputed @ rival.T_odom_camera
            doubt += _covering(se3.log(se3.inverse(best.T_odom_camera) @ theirs))
        return doubt

    def _record(self, best: Explanation, verdict: Verdict) -> None:
        """The sensors are compared with the camera only where it is beyond doubt."""
        sighting, before, seen = verdict.sighting, self._last_seen, None
        self._last_seen = None
        if sighting and verdict.believes_sighting and sighting.confirmed:
            self._last_seen = sighting.T_odom_camera if sighting.observability.complete else None
        if before is not None and self._last_seen is not None and not self.doubtful:
            seen = se3.log(se3.inverse(before) @ self._last_seen)
        forecast, sensors, belief = best.forecast, self.sensors, self._best.belief
        unusual = dict(best.unusual)
        if GROUND in unusual:
            # Movers keep to the floor. So a camera that shows a sway counts, even if outvoted.
            ours = (x for x in verdict.explanations if x.forecast is forecast)
            by_camera = (x.unusual[GROUND] for x in ours if CAMERA in x.sensors)
            unusual[GROUND] = max([unusual[GROUND], *by_camera])
        sensors.learn_noise(unusual, forecast.last.dismissed, forecast.step.seconds)
        sensors.note(best.sensors, self._best.dismissed, forecast.impossible, forecast.step.seconds)
        for name in sensors.record(forecast.step, seen, belief.mean, best.sensors):
            # What was learnt with the help of a broken sensor is wrong too.
            part = slice((UP if name == GYRO else models.WHEELS).start, SIZE)
            self._best, self._rival = (
                replace(self._best, belief=models.forgotten(belief, part)),
                None,
            )

    def _add_blind_drift(self, best: Explanation, verdict: Verdict) -> None:
        """Where the camera sees no motion, an error of the velocity lasts from one keyframe to the
        next, which the sum of their covariances would miss. Wheels may slip there, unless the
        accelerometer bears them out. It cannot after a slip, whose knock it may have misread."""
        sighting = verdict.sighting if verdict.believes_sighting else None
        rolling, step, belief = ODOMETRY in best.sensors, best.forecast.step, self._best.belief
        self._slipped = ODOMETRY in self._best.dismissed or (self._slipped and sighting is None)
        if sighting and (close := best.forecast.surfaces.close) is not None:
            self._close = close
        borne_out = rolling and ACROSS in best.sensors and not self._slipped
        if borne_out or (sighting and sighting.observability.complete):
            self._blind_seconds = 0.0
            return
        # The motion model forgets a velocity's error. The accelerometer keeps it.
        inertial = ACROSS in best.sensors and not rolling
        longest = math.inf if inertial else limits.VELOCITY_SECONDS
        self._blind_seconds = min(self._blind_seconds + step.seconds, longest)
        error = belief.covariance[VELOCITY, VELOCITY]
        if rolling:
            share = limits.UNSEEN_SLIP[0 if sighting else 1 + (self._slipped or self._close)]
            slip = share * np.r_[belief.mean[VELOCITY][:3], 0, 0, 0]
            error = np.outer(slip, slip)
        elif self._slipped and step.wheels is not None:
            speed = float(np.linalg.norm(step.wheels[:3])) / step.seconds
            error = error + diagonal(limits.UNSEEN_SLIP[2] / 2 * speed, 0)
        unseen = np.eye(6) - (sighting.observability.keep if sighting else 0)
        if (up := belief.mean[UP]).any():
            # Noise tilts the free directions, so gravity or the floor would seem to fix them.
            vertical = np.outer(up, up)
            unseen[3:] = vertical @ unseen[3:]
            unseen[:3] -= (GROUND in best.sensors) * vertical @ unseen[:3]
        self._add_drift(self._blind_seconds * step.seconds * unseen @ error @ unseen.T)

    def _doubt_recent_motion(self, best: Explanation, stamp: float, regained: bool) -> None:
        """A mover that has just been found out may have dragged the pose before. The more of the
        view it fills, the less could contradict it. So may any mover that is in view when the
        wheels have `regained` belief."""
        recent, scenery, step = self._recent, self._best.scenery, best.forecast.step
        if ODOMETRY not in best.sensors:
            otherwise = best.forecast.last.T_odom_camera
            if ODOMETRY in self._best.dismissed and step.wheels is not None:
                otherwise = otherwise @ step.camera_motion(step.wheels)
            recent.append((stamp, se3.log(self.T_odom_camera @ se3.inverse(otherwise))))
        while recent and recent[0][0] < stamp - limits.DRAG_SECONDS:
            recent.popleft()
        within = math.inf if regained else step.seconds
        if recent and scenery and (share := scenery.exposed_share(within)):
            motion = np.sum([twist for _, twist in recent], axis=0)
            self.drift = self.drift + _covering(2 * share**2 * motion)

    def _add_drift(self, covariance: np.ndarray) -> None:
        covariance = covariance + wobble(covariance)
        self.drift = self.drift + se3.moved_covariance(self.T_odom_camera, covariance)


def _covering(twist: np.ndarray) -> np.ndarray:
    """The covariance that puts it two deviations away."""
    return np.outer(twist, twist) / 4
