"""`initialpose`: as in AMCL, it sets map→odom at once."""

from dataclasses import dataclass

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry import se3
from cbknn_slam_ros.inputs.robot import Mount
from cbknn_slam_ros.messages import frame_of, matrix_of

# For variances left at zero, as RViz leaves height and tilt, and Nav2's commander leaves all.
# Along the floor these are RViz's own.
_ROBOT_DEVIATIONS = np.r_[0.5, 0.5, 0.03, np.radians([2, 2, 15])]
_HAND_HELD_DEVIATIONS = np.r_[0.5, 0.5, 0.5, np.radians([20, 20, 15])]
_MAX_VARIANCE = 1e4


@dataclass(frozen=True)
class InitialPose:
    T_map_base: np.ndarray
    covariance: np.ndarray
    """(6, 6) along the map's axes."""
    T_odom_base: np.ndarray | None = None
    """The robot's own odometry when the message came."""

    @classmethod
    def of(cls, message: PoseWithCovarianceStamped, map_frame: str) -> "InitialPose":
        p, q = message.pose.pose.position, message.pose.pose.orientation
        numbers = np.array([p.x, p.y, p.z, q.x, q.y, q.z, q.w])
        if frame_of(message) not in (map_frame, ""):
            raise InputError(f"it is in {frame_of(message)!r}, not {map_frame}")
        if not ((np.abs(numbers) < 1e6).all() and 0.5 < np.linalg.norm(numbers[3:]) < 2):
            raise InputError("it needs a finite position and a unit quaternion")
        covariance = np.reshape(message.pose.covariance, (6, 6))
        if not np.isfinite(covariance).all() or (covariance.diagonal() < 0).any():
            raise InputError("its covariance must be finite, with no negative variance")
        return cls(matrix_of(message.pose.pose), covariance)

    def for_camera(
        self, mount: Mount, T_odom_base: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The arguments of `Slam.hint`, once odometry has moved on to the given pose."""
        T_base_camera = mount.T_base_camera
        if self.T_odom_base is not None and T_odom_base is not None:
            T_base_camera = se3.inverse(self.T_odom_base) @ T_odom_base @ T_base_camera
        deviations = _ROBOT_DEVIATIONS if mount.on_robot else _HAND_HELD_DEVIATIONS
        unset = np.diag(deviations**2 * (self.covariance.diagonal() == 0))
        variances, axes = np.linalg.eigh((self.covariance + self.covariance.T) / 2 + unset)
        to_base = np.kron(np.eye(2), self.T_map_base[:3, :3].T)
        axes = se3.adjoint(se3.inverse(T_base_camera)) @ to_base @ axes
        covariance = axes * np.clip(variances, 1 / _MAX_VARIANCE**2, _MAX_VARIANCE) @ axes.T
        return self.T_map_base @ T_base_camera, covariance
