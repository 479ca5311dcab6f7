"""The state that is estimated for each frame, and what each sensor says about it."""

import math
from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.config import SensorConfig
from cbknn_slam_core.estimation import thresholds as limits
from cbknn_slam_core.estimation.inertial import GRAVITY
from cbknn_slam_core.estimation.kalman import Belief, Measurement
from cbknn_slam_core.geometry import se3

POSE = slice(0, 6)
"""A correction of the pose, as a twist in the camera frame. Its covariance is relative to the
tracker's keyframe."""
VELOCITY = slice(6, 12)
"""The mean twist a second since the last frame, in the camera frame."""
SPIN = slice(9, 12)
UP = slice(12, 15)
"""Against gravity, in the camera frame."""
IMU_VELOCITY = slice(15, 18)
"""The IMU's own at the frame's stamp, by its accelerometer, in the camera frame."""
MOTION = slice(0, 18)
"""All of the above. The rest are the sensors' errors."""
WHEELS = slice(18, 21)
"""Corrections of the odometry: of distance and of turns as shares, and of heading a metre."""
MOUNT = slice(21, 24)
"""A correction of the mount, as a rotation vector in the camera frame."""
GYRO_BIAS, ACCELEROMETER_BIAS = slice(24, 27), slice(27, 30)
IMU_POSITION, GYRO_AXES = slice(30, 33), slice(33, 36)
"""In the camera frame. The second is the rotation vector by which the gyro's axes are off."""
ACCELEROMETER_GAIN, ACCELEROMETER_DELAY = 36, 37
"""Corrections of the robot's own acceleration as a share, and of its stamps in seconds."""
SIZE = 38
_LINEAR = slice(6, 9)

FIRST_DEVIATIONS = np.r_[
    [0.0] * 6,
    [limits.SPEED] * 3 + [limits.TURN_RATE] * 3,
    [0.0] * 3 + [limits.JOLT * limits.SPEED] * 3,
    limits.WHEEL_ERRORS,
    [limits.MOUNT_ANGLE] * 3 + [limits.GYRO_BIAS] * 3 + [limits.ACCELEROMETER_BIAS] * 3,
    np.repeat(limits.IMU_MOUNT, 3),
    limits.ACCELEROMETER_RESPONSE,
]
_NEW_VELOCITY = np.diag(FIRST_DEVIATIONS[VELOCITY] ** 2)
_WANDER = np.zeros((SIZE, 2))
"""The variance that the state gains with a metre of travel, and with a second."""
_WANDER[WHEELS, 0] = (limits.WHEEL_WANDER * FIRST_DEVIATIONS[WHEELS]) ** 2
_WANDER[UP, 0] = limits.DRIFT_ANGLE**2
_WANDER[GYRO_BIAS, 1], _WANDER[ACCELEROMETER_BIAS, 1] = np.square(limits.BIAS_WANDER)
_IN_PLANE, _OUT_OF_PLANE, _ALL = np.array([0, 1, 5]), np.array([2, 3, 4]), np.arange(6)
_IDENTITY = np.eye(3)
_LEAST_STEP = 1e-4
"""Metres and radians: the encoders' resolution."""


@dataclass(frozen=True)
class Step:
    """What the sensors read between two frames."""

    seconds: float
    mounts: tuple[np.ndarray, np.ndarray]
    """T_base_camera before and after; identities where there is no base."""
    wheels: np.ndarray | None
    """The base's twist."""
    gyro: np.ndarray | None
    """The camera's rotation vector."""
    wheeled: bool
    acceleration: np.ndarray | None = None
    """The accelerometer's mean."""
    velocity_noise: tuple[float, float] = (0.0, 0.0)
    """In m/s: of the change of velocity that the accelerometer gives, and of its mean velocity."""
    parked: bool = False
    """The wheels have stood still for long enough that the base has stopped rocking."""

    @property
    def rolling(self) -> bool:
        return self.wheels is not None and math.hypot(*self.wheels) > _LEAST_STEP

    @property
    def T_body_camera(self) -> np.ndarray:
        """The body is what turns about its own origin: a wheeled base, or else the camera."""
        return self.mounts[1] if self.wheeled else np.eye(4)

    def camera_motion(self, base_twist: np.ndarray) -> np.ndarray:
        """(4, 4), if the base has moved by this twist."""
        return se3.inverse(self.mounts[0]) @ se3.exp(base_twist) @ self.mounts[1]


def forgotten(belief: Belief, part: slice) -> Belief:
    mean, covariance = belief.mean.copy(), belief.covariance.copy()
    mean[part] = covariance[part] = covariance[:, part] = 0
    covariance[part, part] = np.diag(FIRST_DEVIATIONS[part] ** 2)
    return Belief(mean, covariance)


def coasting(belief: Belief, step: Step, renewed: bool) -> Belief:
    """With the velocity that the motion model expects for the next step. One that is measured is
    `renewed`: smoothing it would only add lag, and deny a sudden stop. It is the base
    whose velocity changes, so a camera ahead of the axle swings aside when a turn begins."""
    seconds, mean, covariance = step.seconds, belief.mean.copy(), belief.covariance.copy()
    kept = math.exp(-seconds / limits.VELOCITY_SECONDS) * min(1, limits.COAST_SECONDS / seconds)
    mean[VELOCITY] *= kept
    covariance[VELOCITY] *= kept
    covariance[:, VELOCITY] *= kept
    travel = seconds * math.hypot(*mean[VELOCITY].tolist())
    covariance.ravel()[:: SIZE + 1] += _WANDER.dot((travel, seconds))
    change = se3.moved_covariance(se3.inverse(step.T_body_camera), _NEW_VELOCITY)
    covariance[VELOCITY, VELOCITY] += (renewed or 1 - kept**2) * change
    return Belief(mean, covariance)


def propagated(belief: Belief, step: Step) -> tuple[np.ndarray, Belief]:
    """The camera's motion over the step, and the state in its new frame."""
    seconds, old, mean, transition = step.seconds, belief.mean, belief.mean.copy(), np.eye(SIZE)
    motion = se3.exp(seconds * old[VELOCITY])
    transition[POSE, POSE] = se3.adjoint(se3.inverse(motion))
    transition[UP, UP] = motion[:3, :3].T
    mean[POSE], mean[UP] = transition[POSE, POSE] @ old[POSE], transition[UP, UP] @ old[UP]
    transition[POSE, VELOCITY] = seconds * np.eye(6)
    transition[UP, SPIN] = seconds * se3.skew(mean[UP])
    if step.acceleration is not None:
        mean[IMU_VELOCITY], transition[IMU_VELOCITY] = _imu_velocity(
            old, step.acceleration, seconds
        )
    moved = Belief(mean, belief.covariance_of(transition))
    if step.acceleration is None:
        return motion, forgotten(moved, IMU_VELOCITY) if old[IMU_VELOCITY].any() else moved
    moved.covariance[IMU_VELOCITY, IMU_VELOCITY] += step.velocity_noise[0] ** 2 * _IDENTITY
    return motion, moved


def jolted(belief: Belief, seconds: float) -> Belief:
    """After a step that the motion model cannot explain."""
    change = np.zeros((SIZE, 6))
    change[VELOCITY] = np.diag(limits.JOLT * FIRST_DEVIATIONS[VELOCITY])
    change[POSE] = seconds * change[VELOCITY]
    change[UP, 3:] = se3.skew(belief.mean[UP]) @ change[3:6, 3:]
    return Belief(belief.mean, belief.covariance + change @ change.T)


def unmoved_along(free: np.ndarray, before: Belief, after: Belief, step: Step) -> Belief:
    """An update, less what it has changed of the base's motion along these (6, k) directions.
    Nothing measures those, so any misfit would be cheapest to explain by sliding along them."""
    if not free.size:
        return after
    to_base = se3.adjoint(step.T_body_camera)
    along, mean = free @ np.linalg.pinv(to_base @ free) @ to_base, after.mean.copy()
    for part in POSE, VELOCITY:
        mean[part] -= along @ (mean - before.mean)[part]
    return Belief(mean, after.covariance)


def unseen_velocity(mean: np.ndarray) -> np.ndarray:
    """What the accelerometer gives beyond the camera's motion through its surroundings."""
    return mean[IMU_VELOCITY] - mean[_LINEAR] - se3.skew(mean[SPIN]) @ mean[IMU_POSITION]


def is_accelerating_vertically(mean: np.ndarray, step: Step) -> bool:
    if step.acceleration is None:
        return False
    return abs(own_acceleration(mean, step.acceleration) @ mean[UP]) > limits.LIFT_ACCELERATION


def stuck(belief: Belief, step: Step, slip: np.ndarray) -> Belief:
    """If most of the wheels' speed is `slip`, the robot is held up, and moves slower than they
    turn. Nothing else would bound its speed along a blank wall."""
    if step.wheels is None or not step.rolling:
        return belief
    wheels, slip = step.wheels[:2] / step.seconds, slip[:2]
    if 2 * slip @ wheels <= wheels @ wheels:
        return belief
    variance = max(wheels @ wheels, slip @ slip) / 4
    return belief.given(Measurement(np.eye(SIZE)[_LINEAR], np.zeros(3), variance * _IDENTITY))[0]


def knocked(belief: Belief, vertically: bool) -> Belief:
    """The accelerometer may have missed a knock, which leaves its velocity off by this much."""
    up, excess, covariance = belief.mean[UP], unseen_velocity(belief.mean), belief.covariance.copy()
    excess = up * (up @ excess) if vertically else excess - up * (up @ excess)
    share = limits.HARDEST_KNOCK[vertically] ** 2 / max(excess @ excess, 1e-12)
    covariance[IMU_VELOCITY, IMU_VELOCITY] += np.outer(excess, excess) * min(share, 1)
    return Belief(belief.mean, covariance)


def corrected_mount(mean: np.ndarray, T_base_camera: np.ndarray) -> np.ndarray:
    return T_base_camera @ se3.exp(se3.turn(mean[MOUNT]))


def odometry(mean: np.ndarray, step: Step, jitter: np.ndarray, noise: SensorConfig) -> Measurement:
    """`jitter` is the twist by which wrong stamps may have changed the step."""
    assert step.wheels is not None
    raw, by_errors = step.wheels, np.zeros((6, 3))
    by_errors[:3, 0], by_errors[3:, 1], by_errors[5, 2] = raw[:3], raw[3:], raw[0] * step.wheeled
    distance, turn = math.hypot(*raw[:3]), math.hypot(*raw[3:])
    position = noise.wheel_noise**2 * distance + (limits.LEVER_ARM * turn) ** 2
    angle = noise.wheel_noise**2 * distance + noise.wheel_turn_noise**2 * turn
    variances = np.array([position] * 3 + [angle] * 3) + jitter**2 + _LEAST_STEP**2
    rows = _IN_PLANE if step.wheeled else _ALL
    corrected = raw + by_errors @ mean[WHEELS]
    # On a straight way the turns are noise. No sensor follows it, so their scale would collapse.
    by_errors[3:, 1] *= turn**2 > limits.DEVIATIONS[2] ** 2 * variances[5]
    return _base_motion(mean, step, corrected, by_errors, variances, rows)


def contact(mean: np.ndarray, step: Step) -> Measurement:
    """A wheeled base moves along the surface that it stands on, level or not."""
    rates = np.array([0, 0, limits.BOUNCE, limits.ROCKING, limits.ROCKING, 0])
    variances = (rates * step.seconds * (limits.PARKED[1] if step.parked else 1)) ** 2
    return _base_motion(mean, step, None, np.zeros((6, 3)), variances, _OUT_OF_PLANE)


def gyro(step: Step, jitter: np.ndarray, noise: SensorConfig) -> Measurement:
    assert step.gyro is not None
    jacobian = np.zeros((3, SIZE))
    jacobian[:, SPIN] = jacobian[:, GYRO_BIAS] = step.seconds * _IDENTITY
    jacobian[:, GYRO_AXES] = se3.skew(step.gyro)
    variance = noise.gyro_noise**2 * step.seconds + limits.GYRO_SCALE**2 * (step.gyro @ step.gyro)
    return Measurement(jacobian, step.gyro, np.diag(variance + jitter**2))


def inertia(mean: np.ndarray, step: Step) -> tuple[Measurement, Measurement]:
    """Halfway through the step, the IMU moves as its accelerometer says: across gravity, and along
    it. The second fails alone in a lift."""
    assert step.acceleration is not None
    velocity, jacobian = _imu_velocity(mean, step.acceleration, step.seconds / 2)
    spin = se3.skew(mean[SPIN])
    own = jacobian[:, ACCELEROMETER_DELAY] = own_acceleration(mean, step.acceleration)
    excess = velocity + mean[ACCELEROMETER_DELAY] * own - mean[_LINEAR] - spin @ mean[IMU_POSITION]
    jacobian[:, _LINEAR], jacobian[:, IMU_POSITION] = -_IDENTITY, -spin
    jacobian[:, SPIN] += se3.skew(mean[IMU_POSITION])
    crossed = se3.skew(mean[UP])
    across = crossed[np.abs(mean[UP]).argmin()]
    across = across / math.hypot(*across)
    axes = np.array([across, crossed @ across, mean[UP]])
    jacobian, variance = axes @ jacobian, step.velocity_noise[1] ** 2
    value = jacobian @ mean - axes @ excess
    return (
        Measurement(jacobian[:2], value[:2], variance * _IDENTITY[:2, :2]),
        Measurement(jacobian[2:], value[2:], variance * _IDENTITY[:1, :1]),
    )


def level_floor(
    belief: Belief, T_base_camera: np.ndarray, seconds: float, sway: float
) -> Measurement | None:
    """The base's z is up, unless it has tilted onto a ramp. `sway` is a factor on the variance,
    for a base that rocks more than wheels do."""
    mean = belief.mean
    axes = corrected_mount(mean, T_base_camera)[:2, :3]
    jacobian = np.zeros((2, SIZE))
    jacobian[:, UP], jacobian[:, MOUNT] = axes, -axes @ se3.skew(mean[UP])
    tilt = axes @ mean[UP]
    deviations = np.sqrt(np.abs(belief.covariance_of(jacobian).diagonal()))
    beyond = np.maximum(np.abs(tilt) - 2 * deviations, 0)
    if max(beyond) > limits.RAMP_TILT:
        return None
    # Once the tilt is known, only another stretch of floor says more of it.
    travel = seconds * math.hypot(*mean[VELOCITY].tolist()) + _LEAST_STEP
    repeats = np.where(deviations < limits.LEVEL_NOISE, max(limits.TILT_TRAVEL / travel, 1), 1)
    # The more it tilts, the likelier it is at the foot of a ramp.
    noise = repeats * sway * limits.LEVEL_NOISE**2 + (5 * beyond) ** 2
    return Measurement(jacobian, jacobian @ mean - tilt, np.diag(noise))


def _imu_velocity(
    mean: np.ndarray, acceleration: np.ndarray, seconds: float
) -> tuple[np.ndarray, np.ndarray]:
    """So long after the last frame, along the camera's axes then; and its (3, SIZE) Jacobian."""
    half = se3.exp(se3.turn(mean[SPIN] * (seconds / 2)))[:3, :3].T
    whole, jacobian = half @ half, np.zeros((3, SIZE))
    falling = whole @ (mean[IMU_VELOCITY] - seconds * GRAVITY * mean[UP])
    pushed = seconds * half @ (acceleration - mean[ACCELEROMETER_BIAS])
    jacobian[:, IMU_VELOCITY], jacobian[:, UP] = whole, -seconds * GRAVITY * whole
    jacobian[:, ACCELEROMETER_BIAS] = -seconds * half
    jacobian[:, SPIN] = seconds * se3.skew(falling + pushed / 2)
    own = jacobian[:, ACCELEROMETER_GAIN] = seconds * own_acceleration(mean, acceleration)
    return falling + pushed + mean[ACCELEROMETER_GAIN] * own, jacobian


def own_acceleration(mean: np.ndarray, acceleration: np.ndarray) -> np.ndarray:
    return acceleration - mean[ACCELEROMETER_BIAS] - GRAVITY * mean[UP]


def _base_motion(
    mean: np.ndarray,
    step: Step,
    twist: np.ndarray | None,
    by_errors: np.ndarray,
    variances: np.ndarray,
    rows: np.ndarray,
) -> Measurement:
    """These `rows` of the base's twist are `twist`'s, or zero. Linearised about `mean`."""
    before = corrected_mount(mean, step.mounts[0])
    to_base, measured = se3.adjoint(before), np.zeros(6) if twist is None else twist
    value = measured
    if step.mounts[0].tolist() != step.mounts[1].tolist():
        after = corrected_mount(mean, step.mounts[1])
        value = se3.log(se3.exp(measured) @ after @ se3.inverse(before))
        variances = variances + (limits.JOINT_NOISE * np.linalg.norm(value - measured)) ** 2
    moved = (
        step.seconds * mean[VELOCITY] if twist is None else se3.adjoint(se3.inverse(before)) @ value
    )
    jacobian = np.zeros((6, SIZE))
    jacobian[:, WHEELS] = -by_errors
    jacobian[:, MOUNT] = -to_base @ se3.skew(moved.reshape(2, 3)).reshape(6, 3)
    value = value + jacobian @ mean
    jacobian[:, VELOCITY] = step.seconds * to_base
    return Measurement(jacobian[rows], value[rows], np.diag(variances[rows]))
