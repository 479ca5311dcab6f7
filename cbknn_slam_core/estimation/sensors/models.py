"""The state that is estimated for each frame, and what each sensor says about it."""

import math
from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.estimation import thresholds as limits
from cbknn_slam_core.estimation.inertial import GRAVITY
from cbknn_slam_core.estimation.kalman import Belief, Measurement
from cbknn_slam_core.estimation.sensors.slip import SlipDetector
from cbknn_slam_core.geometry import se3

POSE = slice(0, 6)
"""A correction of the pose, as a twist in the camera frame. Its covariance is relative to the
tracker's keyframe."""
VELOCITY = slice(6, 12)
"""The mean twist a second since the last frame, in the camera frame."""
SPIN = slice(9, 12)
UP = slice(12, 15)
"""Against gravity, in the camera frame."""
WHEELS = slice(15, 18)
"""Corrections of the odometry: of distance and of turns as shares, and of heading a metre."""
MOUNT = slice(18, 21)
"""A correction of the mount, as a rotation vector in the camera frame."""
GYRO_BIAS, ACCELEROMETER_BIAS = slice(21, 24), slice(24, 27)
SIZE = 27

FIRST_DEVIATIONS = np.r_[
    [0.0] * 6,
    [limits.SPEED] * 3 + [limits.TURN_RATE] * 3,
    [0.0] * 3,
    [limits.WHEEL_SCALE, limits.WHEEL_TURN_SCALE, limits.WHEEL_HEADING_BIAS],
    [limits.MOUNT_ANGLE] * 3 + [limits.GYRO_BIAS] * 3 + [limits.ACCELEROMETER_BIAS] * 3,
]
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
    slip: SlipDetector


def corrected_mount(mean: np.ndarray, T_base_camera: np.ndarray) -> np.ndarray:
    return T_base_camera @ se3.exp(se3.turn(mean[MOUNT]))


def odometry(mean: np.ndarray, step: Step, jitter: np.ndarray) -> Measurement:
    """`jitter` is the twist by which wrong stamps may have changed the step."""
    assert step.wheels is not None
    raw = step.wheels.copy()
    raw[0] -= step.slip.excess * step.seconds
    by_errors = np.zeros((6, 3))
    by_errors[:3, 0], by_errors[3:, 1], by_errors[5, 2] = raw[:3], raw[3:], raw[0] * step.wheeled
    distance, turn = math.hypot(*raw[:3]), math.hypot(*raw[3:])
    position = limits.WHEEL_NOISE**2 * distance + (limits.LEVER_ARM * turn) ** 2
    angle = limits.WHEEL_HEADING_NOISE**2 * distance + limits.WHEEL_TURN_NOISE**2 * turn
    variances = np.array([position] * 3 + [angle] * 3) + jitter**2 + _LEAST_STEP**2
    variances[0] += bool(step.slip.excess) * limits.SLIP_NOISE**2 * step.seconds
    rows = _IN_PLANE if step.wheeled else _ALL
    return _base_motion(mean, step, raw + by_errors @ mean[WHEELS], by_errors, variances, rows)


def contact(mean: np.ndarray, step: Step) -> Measurement:
    """A wheeled base moves along the surface that it stands on, level or not."""
    rates = np.array([0, 0, limits.BOUNCE, limits.ROCKING, limits.ROCKING, 0])
    variances = (rates * step.seconds) ** 2
    return _base_motion(mean, step, None, np.zeros((6, 3)), variances, _OUT_OF_PLANE)


def gyro(step: Step, jitter: np.ndarray) -> Measurement:
    assert step.gyro is not None
    jacobian = np.zeros((3, SIZE))
    jacobian[:, SPIN] = jacobian[:, GYRO_BIAS] = step.seconds * _IDENTITY
    variance = limits.GYRO_NOISE**2 * step.seconds + limits.GYRO_SCALE**2 * (step.gyro @ step.gyro)
    return Measurement(jacobian, step.gyro, np.diag(variance + jitter**2))


def gravity(mean: np.ndarray, acceleration: np.ndarray) -> Measurement:
    jacobian = np.zeros((3, SIZE))
    jacobian[:, UP], jacobian[:, ACCELEROMETER_BIAS] = GRAVITY * _IDENTITY, _IDENTITY
    centripetal = se3.skew(mean[SPIN]) @ mean[VELOCITY][:3]
    return Measurement(jacobian, acceleration - centripetal, limits.OWN_ACCELERATION**2 * _IDENTITY)


def level_floor(belief: Belief, T_base_camera: np.ndarray) -> Measurement | None:
    """The base's z is up, unless it has tilted onto a ramp."""
    mean = belief.mean
    axes = corrected_mount(mean, T_base_camera)[:2, :3]
    jacobian = np.zeros((2, SIZE))
    jacobian[:, UP], jacobian[:, MOUNT] = axes, -axes @ se3.skew(mean[UP])
    tilt = axes @ mean[UP]
    deviations = np.sqrt(np.abs(belief.covariance_of(jacobian).diagonal()))
    beyond = np.maximum(np.abs(tilt) - 2 * deviations, 0)
    if max(beyond) > limits.RAMP_TILT:
        return None
    # The more it tilts, the likelier it is at the foot of a ramp.
    noise = limits.LEVEL_NOISE**2 + (5 * beyond) ** 2
    return Measurement(jacobian, jacobian @ mean - tilt, np.diag(noise))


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
