"""Odometry, IMU and mount over time, and their values at each frame's stamp."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cbknn_slam_core.estimation import inertial
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.geometry.levelling import is_robot_mount
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.images.image_messages import stamp_seconds

MAX_ODOMETRY_GAP = 0.55
"""Seconds between two poses that are still interpolated: a little over the period at 2 Hz."""
_RAGGED_ENDS = 1.0
"""Seconds by which streams that were recorded together may start and end apart."""
_STAMP_UNITS = {"milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
_MAX_READING = 1e6
"""In rad/s or m/s². More is damage, and counts as not measured."""
Reading = tuple[float, ...]
"""x, y, z and the variance of x, which in an Imu message is -1 if the sensor is absent."""


def fixed(pose: np.ndarray) -> Trajectory:
    """A mount that never moves."""
    return Trajectory(np.zeros(1), pose[None])


def in_time_order(rows: np.ndarray) -> np.ndarray:
    """Rows that begin with a stamp, with the first of each stamp kept."""
    return rows[np.unique(rows[:, 0], return_index=True)[1]]


def without_absurd_readings(imu: np.ndarray) -> np.ndarray:
    readings = imu[:, 1:]
    return np.c_[imu[:, 0], np.where(abs(readings) < _MAX_READING, readings, np.nan)]


def imu_row(message: Any) -> tuple[float, ...]:
    w, a = message.angular_velocity, message.linear_acceleration
    return imu_sample(
        stamp_seconds(message.header.stamp),
        (w.x, w.y, w.z, message.angular_velocity_covariance[0]),
        (a.x, a.y, a.z, message.linear_acceleration_covariance[0]),
    )


def imu_sample(stamp: float, gyro: Reading, accelerometer: Reading) -> tuple[float, ...]:
    absent = (np.nan,) * 3
    return (
        stamp,
        *(absent if gyro[3] == -1 else gyro[:3]),
        *(absent if accelerometer[3] == -1 else accelerometer[:3]),
    )


@dataclass
class Sensors:
    """Each stream is optional, in time order, and on the images' clock."""

    odometry: Trajectory | None = None
    """T_odom_base; without a mount, T_odom_camera."""
    mount: Trajectory | None = None
    """T_base_camera."""
    imu: np.ndarray | None = None
    """(N, 7) seconds, rad/s and m/s², in the IMU's frame."""
    imu_mount: Trajectory = field(default_factory=lambda: fixed(np.eye(4)))
    """T_imu_camera."""
    odometry_up: np.ndarray | None = None
    """Against gravity in the odometry's frame, where a phone's own tracking gives it."""
    odometry_source: str = "the odometry"
    imu_source: str = "the IMU"
    """Their names in messages."""
    faults: list[str] = field(default_factory=list)
    """One line each, with its fix."""

    def __post_init__(self) -> None:
        self._integrator, self._last_stamp = inertial.ImuIntegrator(), -np.inf

    def attach(self, frame: Frame) -> Frame:
        """The IMU is integrated from the frame attached before; going back starts it afresh."""
        stamp = frame.stamp
        if stamp < self._last_stamp:
            self._integrator = inertial.ImuIntegrator()
        self._last_stamp = stamp
        reading = inertial.ImuReading()
        if self.imu is not None:
            reading = self._integrator.advance(self.imu, stamp).turned(self._R_imu_camera(stamp))
        odometry = self.odometry.at(stamp, MAX_ODOMETRY_GAP) if self.odometry else None
        mount = self.mount.near(stamp) if self.mount else None
        return replace(
            frame,
            T_odom_camera=odometry if odometry is None or mount is None else odometry @ mount,
            R_gyro_camera=reading.attitude,
            acceleration=reading.acceleration,
            T_base_camera=mount if self.mount and is_robot_mount(self.mount.poses[0]) else None,
        )

    def up(self, stamp: float) -> np.ndarray | None:
        """Against gravity, in the camera frame."""
        up = None if self.imu is None else inertial.up_direction(self.imu, stamp)
        if self.odometry and self.odometry_up is not None:
            return self.odometry_up @ self.odometry.near(stamp)[:3, :3]
        return None if up is None else up @ self._R_imu_camera(stamp)

    def check_against(self, first: float, last: float) -> None:
        """Drop what is on another clock than these stamps, or absurd, and name all gaps."""
        if self.odometry and not self._covers(
            self.odometry_source, self.odometry.stamps, MAX_ODOMETRY_GAP, first, last
        ):
            self.odometry = None
        if self.imu is not None and not self._covers(
            self.imu_source, self.imu[:, 0], inertial.MAX_GAP, first, last
        ):
            self.imu = None
        if self.imu is not None:
            self.imu = without_absurd_readings(self.imu)

    def _covers(
        self, source: str, stamps: np.ndarray, max_gap: float, first: float, last: float
    ) -> bool:
        early, late = stamps[0] - first, stamps[-1] - last
        shifted = abs(early) > _RAGGED_ENDS and abs(early - late) < min(0.1 * abs(early), 2)
        if shifted or stamps[0] > last + max_gap or stamps[-1] < first - max_gap:
            fault = f"{abs(early):.4g} s {'ahead of' if early > 0 else 'behind'} the images'"
            for unit, count in _STAMP_UNITS.items():
                if stamps[0] / count <= last and first <= stamps[-1] / count:
                    fault = f"in {unit}"
            self.faults.append(
                f"{source} is not used: its stamps are {fault}; stamp both in seconds on one clock"
            )
            return False
        edges = np.r_[-np.inf, stamps, np.inf]
        starts, lengths = np.maximum(edges[:-1], first), np.diff(np.clip(edges, first, last))
        gaps = lengths > np.r_[_RAGGED_ENDS, np.full(len(stamps) - 1, max_gap), _RAGGED_ENDS]
        if gaps.any():
            self.faults.append(
                f"{source} is missing for {lengths[gaps].sum():.1f} s in all, first "
                f"{starts[gaps][0] - first:.1f} s into the recording; "
                f"record it throughout, with samples under {max_gap:g} s apart"
            )
        return True

    def _R_imu_camera(self, stamp: float) -> np.ndarray:
        return self.imu_mount.near(stamp)[:3, :3]
