"""Arrays to ROS messages and back."""

import array
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Pose, PoseStamped, Transform, TransformStamped
from nav_msgs.msg import OccupancyGrid, Path
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Imu, PointCloud2, PointField
from std_msgs.msg import Header

from cbknn_slam_core import Gaussians
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.navigation.grid import Grid

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_CLOUD_FIELDS = ("x", "y", "z", "rgb", "opacity", "radius")


def time_message(seconds: float) -> Time:
    whole = int(seconds)
    return Time(sec=whole, nanosec=min(round((seconds - whole) * 1e9), 999_999_999))


def frame_of(message: Any) -> str:
    """tf2 strips a leading slash when it stores a frame, but refuses one in a lookup."""
    return str(message.header.frame_id).lstrip("/")


def matrix_of(message: Pose | Transform) -> np.ndarray:
    """ValueError if the quaternion is zero."""
    is_pose = isinstance(message, Pose)
    p = message.position if is_pose else message.translation
    q = message.orientation if is_pose else message.rotation
    sine = math.hypot(q.x, q.y, q.z)
    if not (sine or q.w) or not math.isfinite(sine + q.w):
        raise ValueError("the quaternion is no rotation")
    scale = 2 * math.atan2(sine, q.w) / (sine or 1)
    T = se3.exp(np.array([0, 0, 0, scale * q.x, scale * q.y, scale * q.z]))
    T[:3, 3] = p.x, p.y, p.z
    return T


def pose_message(T: np.ndarray) -> Pose:
    pose = Pose()
    _fill(pose.position, pose.orientation, T)
    return pose


def transform_message(T: np.ndarray, stamp: Time, parent: str, child: str) -> TransformStamped:
    message = TransformStamped(header=Header(stamp=stamp, frame_id=parent), child_frame_id=child)
    _fill(message.transform.translation, message.transform.rotation, T)
    return message


def imu_message(sample: Sequence[float], frame: str) -> Imu:
    """From seconds, rad/s and m/s²."""
    message = Imu(header=Header(stamp=time_message(sample[0]), frame_id=frame))
    w, a = message.angular_velocity, message.linear_acceleration
    w.x, w.y, w.z, a.x, a.y, a.z = map(float, sample[1:])
    message.orientation_covariance[0] = -1
    return message


def path_message(stamps: np.ndarray, poses: list[np.ndarray], header: Header) -> Path:
    headers = (Header(stamp=time_message(stamp), frame_id=header.frame_id) for stamp in stamps)
    pairs = zip(headers, poses, strict=True)
    return Path(
        header=header, poses=[PoseStamped(header=h, pose=pose_message(T)) for h, T in pairs]
    )


def cloud_message(gaussians: Gaussians, header: Header) -> PointCloud2:
    rgb = np.rint(gaussians.colors.clip(0, 1) * 255).astype("<u4")
    points = np.empty((len(rgb), len(_CLOUD_FIELDS)), "<f4")
    points[:, :3] = gaussians.means
    points.view("<u4")[:, 3] = rgb[:, 0] << 16 | rgb[:, 1] << 8 | rgb[:, 2]
    points[:, 4] = gaussians.opacities.ravel()
    points[:, 5] = gaussians.scales.max(axis=1)
    return PointCloud2(
        header=header,
        height=1,
        width=len(points),
        fields=[
            PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
            for index, name in enumerate(_CLOUD_FIELDS)
        ],
        point_step=4 * len(_CLOUD_FIELDS),
        row_step=points.nbytes,
        data=array.array("B", points.tobytes()),  # an ndarray would be copied item by item
        is_dense=True,
    )


def grid_message(grid: Grid, header: Header) -> OccupancyGrid:
    message = OccupancyGrid(header=header, data=array.array("b", grid.cells.tobytes()))
    message.info.map_load_time, message.info.resolution = header.stamp, grid.resolution
    message.info.height, message.info.width = grid.cells.shape
    message.info.origin = pose_message(se3.compose(np.eye(3), grid.origin))
    return message


def _fill(position: Any, rotation: Any, T: np.ndarray) -> None:
    position.x, position.y, position.z = T[:3, 3].tolist()
    turn = se3.log(T)[3:].tolist()  # scipy's Rotation is too slow for several calls a frame
    angle = math.hypot(*turn)
    scale = math.sin(angle / 2) / (angle or 1)
    rotation.x, rotation.y, rotation.z = (scale * part for part in turn)
    rotation.w = math.cos(angle / 2)
