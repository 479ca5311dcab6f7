"""The sensors beside the camera: their steps from frame to frame, and which of them to believe."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from cbknn_slam_core.config import Config
from cbknn_slam_core.estimation import inertial
from cbknn_slam_core.estimation import thresholds as limits
from cbknn_slam_core.estimation.consensus import NoiseScale
from cbknn_slam_core.estimation.kalman import Belief, Measurement
from cbknn_slam_core.estimation.sensors import models
from cbknn_slam_core.estimation.sensors.faults import SensorMonitor
from cbknn_slam_core.estimation.sensors.models import UP, Step
from cbknn_slam_core.frame import Frame, SensorReport
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.levelling import flattened

ODOMETRY, GYRO, GROUND, CAMERA, SURFACES = "odometry", "gyro", "ground", "camera", "surfaces"
INERTIAL = ACROSS, VERTICAL = "gravity", "vertical"
"""The accelerometer, across gravity and along it."""
COSTS = {GYRO: 12.0, ACROSS: 12.0, ODOMETRY: 9.0, GROUND: 5.0, VERTICAL: 4.0, CAMERA: 2.0}
"""Of dismissing each. The camera's whole image counts for little, since its surfaces count too."""
_NO_MOUNT = np.eye(4)
_SLIP_SECONDS = 0.3
_UNKNOWN_UP = 0.2
"""Radians, until a measurement says more."""


class Sensors:
    def __init__(self, config: Config) -> None:
        self.monitors = {
            ODOMETRY: SensorMonitor(ODOMETRY, ("distances", "turns")),
            GYRO: SensorMonitor(GYRO, ("turns",)),
        }
        self.noise = {name: NoiseScale() for name in (*COSTS, SURFACES)}
        self.noise[CAMERA] = NoiseScale(least=0.02)
        self.noise[GROUND] = NoiseScale(most=limits.GAIT**2)
        self.noise[SURFACES] = NoiseScale(least=0.3)
        self._followed = {GYRO: 0.0, ACROSS: 0.0}
        self.used = {CAMERA: None}
        self.assumed_mount: np.ndarray | None = None
        """For a `planar` camera whose frames bring none."""
        self.mount: np.ndarray | None = None
        self._planar, self._config = config.planar, config.sensors
        self._plane: float | None = None
        self._in_plane = 1.0
        """The share of the last second for which the odometry has kept to its plane."""
        self._T_odom_base: np.ndarray | None = None
        self._R_gyro_camera: np.ndarray | None = None
        self._acceleration: np.ndarray | None = None
        self._stamp, self._stepped = 0.0, False
        self._rates = {ODOMETRY: np.zeros(6), GYRO: np.zeros(6)}
        self._faults: dict[str, str] = {}
        self._stood = 0.0
        """Seconds since the wheels last turned."""
        self._knock = 0.0
        """The hardest recent level acceleration, in m/s²."""
        self._not_gravity = 0.0
        """Seconds in a row for which the acceleration has been far from gravity."""
        self._dismissed_seconds = self._longest_slip = 0.0

    @property
    def wheeled(self) -> bool:
        in_plane = self._plane is not None and self._in_plane > 0.5
        return self.mount is not None and (self._planar or in_plane)

    @property
    def knocked(self) -> bool:
        return self._knock > limits.NOT_GRAVITY

    def proof(self, name: str, step: Step) -> float:
        """From 0 to 1: how far this reading can be relied on. An IMU may have wrong axes or units
        until it has followed some motion. That the robot does not turn is right in any axes, so a
        gyro is believed in that unless the wheels say otherwise: it may be late."""
        if name == ODOMETRY:  # wheels are likely to spin after the robot has run into something
            return 1 / (1 + (self._knock / limits.NOT_GRAVITY) ** 2)
        proof = self._followed.get(name, math.inf) / limits.PROOF
        if name == GYRO and step.gyro is not None:
            wheels = 0.0 if step.wheels is None else math.hypot(*step.wheels[3:])
            turn = max(math.hypot(*step.gyro), wheels)
            proof = max(proof, 1 - turn / (limits.PROOF * step.seconds))
        return min(proof, 1)

    def cost(self, name: str, step: Step) -> float:
        """Of dismissing this sensor."""
        return COSTS[name] * max(self.proof(name, step), limits.UNPROVEN)

    def wheel_change(self, step: Step) -> float:
        """Of their speed since the last step, in m/s."""
        if step.wheels is None:
            return 0.0
        return math.dist(step.wheels[:3] / step.seconds, self._rates[ODOMETRY][:3])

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
        step = Step(seconds, (before, after), wheels, gyro, self.wheeled and mount is not None)
        self._stood = 0.0 if wheels is None or step.rolling else self._stood + seconds
        step = replace(step, parked=True) if self._stood > limits.PARKED[0] else step
        # The mean acceleration is of the time since the last frame, which may have had no pose.
        skipped, self._stepped = self._stepped, True
        self._knock *= math.exp(-seconds / limits.KNOCK_SECONDS)
        if skipped or not self._judge_accelerometer(frame.acceleration, mean[UP], seconds):
            return step
        assert frame.acceleration is not None
        own = models.own_acceleration(mean, frame.acceleration)
        self._knock = max(self._knock, math.hypot(*(own - mean[UP] * (mean[UP] @ own))))
        noise = self._velocity_noise(step, frame.acceleration, mean[UP])
        return replace(step, acceleration=frame.acceleration, velocity_noise=noise)

    def measurements(self, mean: np.ndarray, step: Step) -> dict[str, Measurement]:
        found = {GROUND: models.contact(mean, step)} if step.wheeled else {}
        for name, twist in self._twists(step).items():
            monitor = self.monitors[name]
            if twist is not None and not monitor.broken:
                jitter = monitor.delay * (twist / step.seconds - self._rates[name]).clip(-1, 1)
                found[name] = (
                    models.gyro(step, jitter[3:], self._config)
                    if name == GYRO
                    else models.odometry(mean, step, jitter, self._config)
                )
        for name, each in found.items():
            each.covariance[:] *= self.noise[name].value
        if step.acceleration is not None and mean[UP].any():
            found[ACROSS], found[VERTICAL] = models.inertia(mean, step)
        return found

    def oriented(
        self, belief: Belief, frame: Frame, seconds: float, grounded: bool
    ) -> tuple[Belief, bool]:
        """With a first guess of up, and what a level floor says of it; and whether there is one."""
        mount = self.mount if frame.T_base_camera is None else frame.T_base_camera
        mount = mount if self.wheeled else None
        belief, felt = Belief(belief.mean.copy(), belief.covariance.copy()), frame.acceleration
        usable = felt is not None and _is_gravity(felt) and not self.monitors[GYRO].broken
        if (mount is not None or usable) and not belief.mean[UP].any():
            up = np.array(felt if mount is None else mount[2, :3], dtype=float)
            belief.mean[UP] = up = up / np.linalg.norm(up)
            belief.covariance[UP, UP] = _UNKNOWN_UP**2 * (np.eye(3) - np.outer(up, up))
        floor = None
        if mount is not None and grounded:
            floor = models.level_floor(belief, mount, seconds, self.noise[GROUND].value)
        if floor is not None:
            belief = belief.given(floor)[0]
        belief.mean[UP] /= math.hypot(*belief.mean[UP].tolist()) or 1
        return belief, floor is not None and self.noise[GROUND].value < limits.GAIT

    def move_to(self, frame: Frame) -> None:
        self.mount, self._T_odom_base = self._read(frame)
        gyro = frame.R_gyro_camera
        self._R_gyro_camera = None if gyro is None else np.array(gyro, dtype=float)
        seconds, self._stamp, self._stepped = abs(frame.stamp - self._stamp), frame.stamp, False
        self._acceleration = None if frame.acceleration is None else np.array(frame.acceleration)
        if self.mount is not None and (T := self._T_odom_base) is not None:
            self._plane = T[2, 3] if self._plane is None else self._plane
            flat = abs(T[2, 3] - self._plane) <= limits.PLANE_HEIGHT
            flat &= T[2, 2] >= math.cos(limits.PLANE_TILT)
            self._in_plane += (flat - self._in_plane) * -math.expm1(-seconds)

    def learn_noise(
        self, unusual: Mapping[str, float], dismissed: Collection[str], seconds: float
    ) -> None:
        """A sensor that was `dismissed` already is wrong, not noisy."""
        for name, share in unusual.items():
            if name not in dismissed:
                self.noise[name].learn(share, seconds)

    def note(
        self,
        believed: Collection[str],
        dismissed: Mapping[str, float],
        impossible: Collection[str],
        seconds: float,
    ) -> None:
        """For the report."""
        self.used |= {name: None for name in believed if name != VERTICAL}
        if ODOMETRY in dismissed:
            self._dismissed_seconds += seconds
            self._longest_slip = max(self._longest_slip, dismissed[ODOMETRY])
        if ODOMETRY in impossible:
            self._faults.setdefault(
                "jump", "the odometry jumped, which was ignored: do not reset it while driving"
            )

    def record(
        self, step: Step, seen: np.ndarray | None, mean: np.ndarray, believed: Collection[str]
    ) -> list[str]:
        """Compare the sensors with the camera's twist. Returns those newly found broken."""
        sound = [name for name, monitor in self.monitors.items() if not monitor.broken]
        if seen is not None or ODOMETRY in believed:
            self._credit(step, mean, believed)
        for name, twist in self._twists(step).items():
            comparable, fits = seen, False
            if twist is not None:
                self._rates[name] = twist / step.seconds
            if twist is not None and name == ODOMETRY:
                # Skid steering overstates turns, but no base gives them threefold or mirrored.
                turns = 1 + mean[models.WHEELS][1]
                twist[3:] *= turns if (fits := turns > 1 / 3 and ODOMETRY in believed) else 1
                twist = se3.log(step.camera_motion(twist))
                if step.wheeled and seen is not None:
                    # Wheels do not feel a ramp: only the turn about the base's own z is compared.
                    up = step.mounts[1][2, :3]
                    turn = twist[3:] + up * (up @ (seen - twist)[3:])
                    comparable = np.concatenate([seen[:3], turn])
            self.monitors[name].record(step.seconds, twist, comparable, fits)
        return [name for name in sound if self.monitors[name].broken]

    def report(self, mean: np.ndarray, deviations: np.ndarray) -> SensorReport:
        broken = [name for name, monitor in self.monitors.items() if monitor.broken]
        broken += [ACROSS] * (GYRO in broken)
        used = tuple(name for name in self.used if name not in broken)
        named = [fault for monitor in self.monitors.values() for fault in monitor.faults.values()]
        faults = {k: v for k, v in self._faults.items() if not (k == "jump" and ODOMETRY in broken)}
        wheels = self.monitors[ODOMETRY]
        if wheels.proven and self._longest_slip > _SLIP_SECONDS and not wheels.faults:
            faults["slip"] = (
                "the wheels slipped or the robot was moved, which was corrected for: "
                "lower the acceleration if it recurs"
            )
        errors, (distance, turn, heading) = {}, mean[models.WHEELS]
        if ODOMETRY in used:
            errors["odometry_scale_percent"] = 100 * (1 / (1 + distance) - 1)
            errors["odometry_turn_scale_percent"] = 100 * (1 / (1 + turn) - 1)
            errors["odometry_outvoted_s"] = self._dismissed_seconds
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

    def _credit(self, step: Step, mean: np.ndarray, believed: Collection[str]) -> None:
        """Only readings well over the noise prove anything."""
        sizes = {GYRO: math.hypot(*mean[models.SPIN]), ACROSS: 0.0}
        if step.acceleration is not None:
            sizes[ACROSS] = math.hypot(*models.own_acceleration(mean, step.acceleration))
        for name, size in sizes.items():
            self._followed[name] += step.seconds * size * (name in believed and size > limits.PROOF)

    def _judge_accelerometer(
        self, acceleration: np.ndarray | None, up: np.ndarray, seconds: float
    ) -> bool:
        """Whether it may be used. One reading far from gravity is a knock; more are a fault."""
        if acceleration is None or self.monitors[GYRO].broken:
            return False
        near = math.dist(acceleration, inertial.GRAVITY * up) < limits.NOT_GRAVITY
        before, self._not_gravity = self._not_gravity, 0 if near else self._not_gravity + seconds
        if self._not_gravity > 6 * limits.KNOCK_SECONDS:
            size = float(np.linalg.norm(acceleration))
            self._faults.setdefault(
                ACROSS,
                "the accelerometer's axes are not those of its frame: check its signs and mount"
                if _is_gravity(acceleration)
                else f"the accelerometer reads {size:.3g}: give m/s², with gravity left in",
            )
        return near or (ACROSS in self.used and before < limits.KNOCK_SECONDS / 2)

    def _velocity_noise(
        self, step: Step, acceleration: np.ndarray, up: np.ndarray
    ) -> tuple[float, float]:
        """As in `Step`. The rougher the motion, the less the mean acceleration tells."""
        last = acceleration if self._acceleration is None else self._acceleration
        jerk, rocking = math.dist(acceleration, last) * step.seconds, 0.0
        if step.gyro is not None:
            change = step.gyro / step.seconds - self._rates[GYRO][3:]
            rocking = limits.ROCKING_NOISE * (change @ change - (up @ change) ** 2)
            rocking /= self.noise[GROUND].value  # the usual sway of a gait is no knock
        scale = max(self.noise[name].value for name in INERTIAL)
        white = self._config.accelerometer_noise * math.sqrt(scale * step.seconds)
        late = limits.SENSOR_DELAY * math.dist(acceleration, inertial.GRAVITY * up)
        gained, mean = (share * jerk for share in limits.JERK_NOISE)
        return math.hypot(white, gained, rocking), math.hypot(white, mean, rocking, late)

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
            ODOMETRY: None if step.wheels is None else step.wheels.copy(),
        }


def _is_gravity(acceleration: np.ndarray) -> bool:
    return abs(math.hypot(*acceleration) - inertial.GRAVITY) < limits.NOT_GRAVITY
