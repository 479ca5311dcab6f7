"""Publishes the robot's pose, its odometry, and the TF that follows from them."""

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseWithCovariance, PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from std_msgs.msg import Header

from cbknn_slam_core.frame import Result
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.levelling import flattened
from cbknn_slam_ros.control.settings import NodeSettings
from cbknn_slam_ros.inputs.robot import Mount, Robot
from cbknn_slam_ros.messages import pose_message, time_message
from cbknn_slam_ros.outputs.tf_output import TfOutput

# robot_localization takes a tiny variance as certainty, and an alignment over thousands of pixels
# claims micrometres.
_LEAST_COVARIANCE = np.diag([0.002**2] * 3 + [0.001**2] * 3)
_LEAST_TWIST_COVARIANCE = np.diag([0.005**2] * 3 + [0.003**2] * 3)
_PERIODS = (0.01, 0.2)
_LONGEST_STEP = 1.0
"""Seconds between frames beyond which the camera's motion would be a jump."""


class PoseOutput:
    def __init__(
        self, node: Node, settings: NodeSettings, tf: TfOutput, robot: Robot, planar: bool
    ) -> None:
        self._settings, self._tf, self._robot, self._planar = settings, tf, robot, planar
        self._pose = node.create_publisher(PoseWithCovarianceStamped, "slam/pose", 10)
        self._odom = node.create_publisher(Odometry, "slam/odom", 10)
        self.T_first_camera = np.eye(4)
        """Where visual odometry begins: level, also in a loaded map."""
        self._T_odom_visual = np.eye(4)
        """From the core's odometry frame to the one that we publish."""
        self._mount: Mount | None = None
        self._stamp = 0.0
        self._T_visual_camera = np.eye(4)
        self._lost = False
        self._sent_odometry: tuple[np.ndarray, float] | None = None

    def publish(
        self, result: Result, stamp: Time, mount: Mount, T_wheel: np.ndarray | None
    ) -> None:
        """`T_wheel` is the external odom→base at this stamp, if there is one."""
        if result.T_odom_camera is None or result.covariance is None:
            self._lost = True
            return
        T_camera_base = se3.inverse(mount.T_base_camera)
        to_base = se3.adjoint(mount.T_base_camera)
        covariance = to_base @ result.covariance @ to_base.T + _LEAST_COVARIANCE
        mount_before = self._mount
        self._anchor_odometry(result.T_odom_camera, result.stamp, mount, T_wheel)
        T_odom_base = self.as_published(self._T_odom_visual @ result.T_odom_camera @ T_camera_base)
        visual = not self._robot.has_odometry
        if visual:
            self._tf.send_odometry(T_odom_base, stamp)
            self._sent_odometry = T_odom_base, result.stamp
        if result.T_world_camera is not None:
            T_map_base = self.as_published(result.T_world_camera @ T_camera_base)
            T_tf_odom_base = T_odom_base if visual else T_wheel
            if T_tf_odom_base is not None:
                self._tf.correct(T_map_base @ se3.inverse(T_tf_odom_base), stamp)
            header = Header(stamp=stamp, frame_id=self._settings.map_frame)
            pose = _uncertain_pose(T_map_base, covariance)
            self._pose.publish(PoseWithCovarianceStamped(header=header, pose=pose))
        if self._odom.get_subscription_count():
            self._odom.publish(self._odometry(T_odom_base, result, stamp, mount_before, mount))
        self._stamp, self._lost = result.stamp, False

    def set_pose(self, T_map_base: np.ndarray, wheels: tuple[np.ndarray, float] | None) -> None:
        """Correct map→odom without a frame. `wheels` is the external odom→base, and its stamp."""
        if odometry := wheels or self._sent_odometry:
            T_map_odom = self.as_published(T_map_base) @ se3.inverse(odometry[0])
            self._tf.correct(T_map_odom, time_message(odometry[1]))

    def withdraw(self) -> None:
        self._tf.withdraw()

    def as_published(self, T_world_base: np.ndarray) -> np.ndarray:
        return flattened(T_world_base) if self._planar else T_world_base

    def _anchor_odometry(
        self, T: np.ndarray, stamp: float, mount: Mount, T_wheel: np.ndarray | None
    ) -> None:
        """Start where external odometry is. Motion that nobody watched, and a late mount that
        replaces a guess, would be jumps: they go into map→odom."""
        if self._mount is None:
            first = self.T_first_camera if T_wheel is None else T_wheel @ mount.T_base_camera
            self._T_odom_visual = first @ se3.inverse(T)
        elif self._lost or not 0 < stamp - self._stamp < _LONGEST_STEP:
            self._T_odom_visual = self._T_odom_visual @ self._T_visual_camera @ se3.inverse(T)
        if self._mount is not None and self._mount.assumed != mount.assumed:
            change = se3.inverse(self._mount.T_base_camera) @ mount.T_base_camera
            self._T_odom_visual = self._T_odom_visual @ T @ change @ se3.inverse(T)
        self._mount, self._T_visual_camera = mount, T

    def _odometry(
        self, T: np.ndarray, result: Result, stamp: Time, before: Mount | None, mount: Mount
    ) -> Odometry:
        """Its covariances are those of one frame's motion."""
        seconds, to_base = result.stamp - self._stamp, se3.adjoint(mount.T_base_camera)
        period = float(np.clip(seconds, *_PERIODS))
        velocity = np.zeros(6) if result.velocity is None else result.velocity
        twist = to_base @ velocity
        steady = before is not None and before.assumed == mount.assumed and not self._lost
        if before is not None and steady and 0 < seconds < _LONGEST_STEP:
            # What a moving head adds to the camera's motion is not the base's.
            step = before.T_base_camera @ se3.exp(velocity * seconds)
            twist = se3.log(step @ se3.inverse(mount.T_base_camera)) / seconds
        spread = result.velocity_covariance
        if spread is None:  # as at the first frame, when the speed is unknown
            spread = np.eye(6)
        covariance = to_base @ spread @ to_base.T + _LEAST_TWIST_COVARIANCE
        message = Odometry(
            header=Header(stamp=stamp, frame_id=self._settings.odom_frame),
            child_frame_id=self._settings.base_frame,
            pose=_uncertain_pose(T, covariance * period**2 + _LEAST_COVARIANCE),
        )
        v, w = message.twist.twist.linear, message.twist.twist.angular
        v.x, v.y, v.z, w.x, w.y, w.z = twist.tolist()
        message.twist.covariance = covariance.ravel()
        return message


def _uncertain_pose(T_world_base: np.ndarray, covariance_in_base: np.ndarray) -> PoseWithCovariance:
    """ROS gives a pose's covariance along the axes of the header's frame."""
    turn = np.kron(np.eye(2), T_world_base[:3, :3])
    covariance = turn @ covariance_in_base @ turn.T
    return PoseWithCovariance(pose=pose_message(T_world_base), covariance=covariance.ravel())
