"""Publishes `slam/scan` and `slam/unseen`, and the frame that they are in."""

import array

import numpy as np
from builtin_interfaces.msg import Time
from rclpy.node import Node
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from cbknn_slam_core import Result, Slam
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.navigation.grid import Grid
from cbknn_slam_core.navigation.scan import ANGLE_STEP, Scanner
from cbknn_slam_core.navigation.unseen import blind_radius, highest_in_view, unseen_ranges
from cbknn_slam_ros.control.settings import NodeSettings
from cbknn_slam_ros.inputs.robot import Mount
from cbknn_slam_ros.messages import LATCHED, transform_message
from cbknn_slam_ros.runtime.problems import Problems

_NO_MOUNT = (
    "no slam/scan, because the camera's height over the floor is unknown: set base_frame to the "
    "robot's base, and publish the camera's mount on it"
)
_OVERHANGS = (
    "the camera sees nothing higher than {:.2f} m within grid.max_range, but grid.max_height is "
    "{:.2f} m, so the grid and the scan miss overhangs in between: tilt the camera up, or set "
    "grid.max_height to the robot's height if that is lower"
)
_UNSEEN_PERIOD = 0.1
_UNSEEN_RANGE = 10.0
"""Past any marking range: Nav2 takes +inf for an obstacle at a scan's greatest range."""


class ScanOutput:
    """For the tracking thread. A scan goes out before its frame is tracked, or lost."""

    def __init__(self, node: Node, settings: NodeSettings, slam: Slam, problems: Problems) -> None:
        self._slam, self._problems = slam, problems
        self._base, self._frame = settings.base_frame, f"{settings.base_frame}_scan"
        self._publisher = node.create_publisher(LaserScan, "slam/scan", 5)
        self._static = node.create_publisher(TFMessage, "/tf_static", LATCHED)
        self._unseen = node.create_publisher(LaserScan, "slam/unseen", 5)
        self._scanner: Scanner | None = None
        self._grid: Grid | None = None
        self._start: np.ndarray | None = None
        self._unseen_stamp = -np.inf

    def use(self, grid: Grid) -> None:
        """From any thread."""
        self._grid = grid

    def start_again(self) -> None:
        """The robot's next pose is where it starts."""
        self._start = None

    def publish(self, depth: np.ndarray, stamp: Time, mount: Mount) -> None:
        if not (self._publisher.get_subscription_count() or self._unseen.get_subscription_count()):
            return
        if not mount.on_robot:
            self._problems.report(_NO_MOUNT)
            return
        if self._scanner is None:
            self._scanner = Scanner(mount.T_base_camera)
            placement = transform_message(self._scanner.T_base_scan, stamp, self._base, self._frame)
            self._static.publish(TFMessage(transforms=[placement]))
        config = self._slam.config
        ranges = self._scanner.ranges(depth, self._slam.camera, mount.T_base_camera, config)
        self._publisher.publish(self._message(ranges, stamp, config.grid.max_range))
        floor = self._scanner.floor(mount.T_base_camera)
        highest = highest_in_view(self._slam.camera, floor, config.grid.max_range)
        if highest < config.grid.max_height:
            self._problems.report_once(_OVERHANGS.format(highest, config.grid.max_height))

    def publish_unseen(self, result: Result, stamp: Time, mount: Mount) -> None:
        if result.T_world_camera is None:
            return
        T_base_camera, scanner, grid = mount.T_base_camera, self._scanner, self._grid
        if self._start is None:
            self._start = (result.T_world_camera @ se3.inverse(T_base_camera))[:2, 3]
        due = abs(result.stamp - self._unseen_stamp) >= _UNSEEN_PERIOD
        if not (due and scanner and grid and self._unseen.get_subscription_count()):
            return
        self._unseen_stamp = result.stamp
        radius = blind_radius(self._slam.camera, T_base_camera, scanner.floor(T_base_camera))
        T_map_base = result.T_world_camera @ se3.inverse(T_base_camera)
        ranges = unseen_ranges(grid, T_map_base, scanner.T_base_scan[:2, 3], radius, self._start)
        self._unseen.publish(self._message(ranges, stamp, _UNSEEN_RANGE))

    def _message(self, ranges: np.ndarray, stamp: Time, range_max: float) -> LaserScan:
        return LaserScan(
            header=Header(stamp=stamp, frame_id=self._frame),
            angle_min=-np.pi,
            angle_max=np.pi - ANGLE_STEP,
            angle_increment=ANGLE_STEP,
            range_max=range_max,
            ranges=array.array("f", ranges.tobytes()),
        )
