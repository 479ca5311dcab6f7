"""The sensors beside the camera: their steps from frame to frame, and which of them to believe."""

import math

import numpy as np

from cbknn_slam_core.estimation import inertial
from cbknn_slam_core.estimation import thresholds as limits
from cbknn_slam_core.estimation.kalman import Measurement
from cbknn_slam_core.estimation.sensors import models
from cbknn_slam_core.estimation.sensors.faults import SensorMonitor
from cbknn_slam_core.estimation.sensors.models import Step
from cbknn_slam_core.estimation.sensors.slip import SlipDetector
from cbknn_slam_core.frame import Frame, SensorReport
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.levelling import flattened

ODOMETRY, GYRO, GROUND, GRAVITY = "odometry", "gyro", "ground", "gravity"
_NO_MOUNT = np.eye(4)
_SLIP_SECONDS = 0.3
_GRAVITY_PATIENCE = 45
"""Frames in a row whose acceleration cannot be gravity."""


class Sensors:
    def __init__(self, planar: bool) -> None:
        self.monitors = {
            ODOMETRY: SensorMonitor(ODOMETRY, ("distances", "turns")),
            GYRO: SensorMonitor(GYRO, ("turns",)),
        }
        self.used = {"camera": None}
        self.assumed_mount: np.ndarray | None = None
        """For a `planar` camera whose frames bring none."""
        self.mount: np.ndarray | None = None
        self._planar = planar
        self._plane: float | None = None
        self._left_plane = False
        self._T_odom_base: np.ndarray | None = None
        self._R_gyro_camera: np.ndarray | None = None
        self._rates = {ODOMETRY: np.zeros(6), GYRO: np.zeros(6)}
        self._faults: dict[str, str] = {}
        self._not_gravity = 0
        self._slip, self._slipped_seconds = SlipDetector(), 0.0

    @property
    def wheeled(self) -> bool:
        in_plane = self._plane is not None and not self._left_plane
        return self.mount is not None and (self._planar or in_plane)

    def assume_mount(self, T_world_camera: np.ndarray) -> None:
        """A level base at the camera itself, in a levelled world."""
        self.assumed_mount = se3.compose(
            (se3.inverse(flattened(T_world_camera)) @ T_world_camera)[:3, :3], np.zeros(3)
        )

    def step_to(self, frame: Frame, seconds: float, mean: np.ndarray) -> Step:
        mount, T_odom_base = self._read(frame)
        after = _NO_MOUNT if mount is None else mount
        before = after if self.mount is None or mount is None else self.mount
        wheels = gyro = None
        same_base = (mount is None) == (self.mount is None)
        if T_odom_base is not None and self._T_odom_base is not None and same_base:
            wheels = se3.log(se3.inverse(self._T_odom_base) @ T_odom_base)
        if frame.R_gyro_camera is not None and self._R_gyro_camera is not None:
            turn = self._R_gyro_camera.T @ frame.R_gyro_camera
            gyro = se3.log(se3.compose(turn, np.zeros(3)))[3:]
        wheeled, slip = (
            self.wheeled and mount is not None,
            SlipDetector(agreement=self._slip.agreement),
        )
        felt = frame.acceleration is not None and mean[models.UP].any() and not self._not_gravity
        if (
            wheeled
            and felt
            and wheels is not None
            and abs(wheels[5]) < limits.SLIP_TURN_RATE * seconds
        ):
            own = (
                frame.acceleration
                - inertial.GRAVITY * mean[models.UP]
                - mean[models.ACCELEROMETER_BIAS]
            )
            slip = self._slip.advanced(wheels[0] / seconds, after[0, :3] @ own, seconds)
        return Step(seconds, (before, after), wheels, gyro, wheeled, slip)

    def measurements(self, mean: np.ndarray, step: Step) -> dict[str, Measurement]:
        found = {GROUND: models.contact(mean, step)} if step.wheeled else {}
        for name, twist in self._twists(step).items():
            monitor = self.monitors[name]
            if twist is not None and not monitor.broken:
                jitter = monitor.delay * (twist / step.seconds - self._rates[name]).clip(-1, 1)
                found[name] = (
                    models.gyro(step, jitter[3:])
                    if name == GYRO
                    else models.odometry(mean, step, jitter)
                )
        return found

    def move_to(self, frame: Frame) -> None:
        self.mount, self._T_odom_base = self._read(frame)
        gyro = frame.R_gyro_camera
        self._R_gyro_camera = None if gyro is None else np.array(gyro, dtype=float)
        if self.mount is not None and (T := self._T_odom_base) is not None:
            self._plane = T[2, 3] if self._plane is None else self._plane
            self._left_plane |= abs(T[2, 3] - self._plane) > limits.PLANE_HEIGHT
            self._left_plane |= T[2, 2] < math.cos(limits.PLANE_TILT)

    def record(self, step: Step, seen: np.ndarray | None) -> None:
        self._slip = step.slip
        if step.slip.excess and seen is not None and step.wheels is not None:
            surplus = step.wheels[0] - (se3.adjoint(step.mounts[1]) @ seen)[0]
            if surplus / (step.slip.excess * step.seconds) < 0.2:  # the camera says otherwise
                self._slip = step.slip.cleared()
        self._slipped_seconds += step.seconds * bool(self._slip.excess)
        for name, twist in self._twists(step).items():
            if twist is not None:
                self._rates[name] = twist / step.seconds
                if name == ODOMETRY:
                    before, after = step.mounts
                    twist = se3.log(se3.inverse(before) @ se3.exp(twist) @ after)
            comparable = seen
            if name == ODOMETRY and step.wheeled and seen is not None and twist is not None:
                # Wheels do not feel a ramp: only the turn about the base's own z is compared.
                up = step.mounts[1][2, :3]
                comparable = np.concatenate([seen[:3], twist[3:] + up * (up @ (seen - twist)[3:])])
            self.monitors[name].record(step.seconds, twist, comparable)

    def outvote(self, name: str, jumped: bool) -> None:
        if name in self.monitors:
            self.monitors[name].outvote()
        if name == ODOMETRY and jumped:
            self._faults.setdefault(
                "jump", "the odometry jumped, which was ignored: do not reset it while driving"
            )

    def judge_gravity(self, acceleration: np.ndarray, accepted: bool) -> None:
        self._not_gravity = 0 if accepted else self._not_gravity + 1
        if self._not_gravity == _GRAVITY_PATIENCE:
            size = float(np.linalg.norm(acceleration))
            self._faults.setdefault(
                GRAVITY,
                "the accelerometer's axes are not those of its frame: check its signs and mount"
                if is_gravity(acceleration)
                else f"the accelerometer reads {size:.3g}: give m/s², with gravity left in",
            )

    def report(self, mean: np.ndarray, deviations: np.ndarray) -> SensorReport:
        broken = [name for name, monitor in self.monitors.items() if monitor.broken]
        used = tuple(name for name in self.used if name not in broken)
        named = [fault for monitor in self.monitors.values() for fault in monitor.faults.values()]
        faults = {k: v for k, v in self._faults.items() if not (k == "jump" and ODOMETRY in broken)}
        wheels = self.monitors[ODOMETRY]
        slipped = max(wheels.slipped_seconds, self._slipped_seconds)
        if wheels.proven and slipped > _SLIP_SECONDS and not wheels.faults:
            faults["slip"] = (
                "the wheels slipped, which was ignored: lower the acceleration if it recurs"
            )
        errors, (distance, turn, heading) = {}, mean[models.WHEELS]
        if ODOMETRY in used:
            errors["odometry_scale_percent"] = 100 * (1 / (1 + distance) - 1)
            errors["odometry_turn_scale_percent"] = 100 * (1 / (1 + turn) - 1)
            errors["odometry_outvoted_s"] = max(wheels.benched_seconds, slipped)
        if ODOMETRY in used and self.wheeled:
            errors["odometry_heading_deg_per_m"] = -math.degrees(heading)
        if GYRO in used:
            errors["gyro_bias_deg_per_s"] = math.degrees(np.linalg.norm(mean[models.GYRO_BIAS]))
        if GROUND in used and self.mount is not None and self.mount is not self.assumed_mount:
            angle = float(np.linalg.norm(mean[models.MOUNT]))
            errors["mount_deg"] = math.degrees(angle)
            if angle > limits.MOUNT_FAULT > 4 * deviations[models.MOUNT].max():
                roll, pitch, yaw = np.degrees(self.mount[:3, :3] @ mean[models.MOUNT]).round(1) + 0
                faults["mount"] = self._faults.setdefault(
                    "mount",
                    f"the camera's mount is {math.degrees(angle):.1f}° off, which is corrected "
                    f"for: turn it by roll {roll:.1f}°, pitch {pitch:.1f}° and yaw {yaw:.1f}°",
                )
        return SensorReport(used, errors, (*named, *faults.values()))

    def _read(self, frame: Frame) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The mount, and T_odom_base."""
        mount, odometry = frame.T_base_camera, frame.T_odom_camera
        mount = self.assumed_mount if mount is None else np.array(mount, dtype=float)
        if odometry is None:
            return mount, None
        return mount, odometry @ (_NO_MOUNT if mount is None else se3.inverse(mount))

    def _twists(self, step: Step) -> dict[str, np.ndarray | None]:
        return {
            GYRO: None if step.gyro is None else se3.turn(step.gyro),
            ODOMETRY: step.wheels,
        }


def is_gravity(acceleration: np.ndarray) -> bool:
    return abs(math.hypot(*acceleration) - inertial.GRAVITY) < 3 * limits.OWN_ACCELERATION
