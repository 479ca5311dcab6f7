"""Listens to the node as RViz would, and keeps what the scores need."""

import time
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import OccupancyGrid, Path
from rclpy.node import Node
from sensor_msgs.msg import Image, LaserScan, PointCloud2

from cbknn_slam_core.io.images.image_messages import stamp_seconds
from cbknn_slam_core.io.synthetic.robot import Robot
from cbknn_slam_core.navigation.grid import UNKNOWN, Grid
from cbknn_slam_ros.messages import LATCHED, matrix_of

_LEAST_NEWS = 10
"""Beams that end on unknown cells, for a keyframe to count as showing something new."""
_RANGE = 3.5


class Observer:
    def __init__(self, node: Node) -> None:
        self.poses: dict[int, np.ndarray] = {}
        """T_map_base, by the millisecond of its stamp."""
        self.sent: dict[int, float] = {}
        """When each image left the robot, by the steady clock."""
        self.grids: list[tuple[float, Grid]] = []
        self.status: dict[str, str] = {}
        self.heard = {"slam/gaussians": 0, "slam/render/color": 0}
        self._scans: dict[int, LaserScan] = {}
        self._keyframes: list[int] = []
        node.create_subscription(PoseWithCovarianceStamped, "slam/pose", self._on_pose, 10)
        node.create_subscription(LaserScan, "slam/scan", self._on_scan, 10)
        node.create_subscription(OccupancyGrid, "map", self._on_grid, LATCHED)
        node.create_subscription(Path, "slam/path", self._on_path, LATCHED)
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        for topic, kind in zip(self.heard, (PointCloud2, Image), strict=True):
            node.create_subscription(kind, topic, self._counter(topic), 1, raw=True)

    def grid_delays(self) -> list[float]:
        """For each keyframe that shows something new: seconds from its image to the first grid
        that knows most of the new cells just before the ends of its scan."""
        delays, arrivals = [], [arrival for arrival, _ in self.grids]
        for key in self.poses.keys() & self._scans.keys() & set(self._keyframes):
            first = np.searchsorted(arrivals, self.sent[key])
            if not 0 < first < len(arrivals):
                continue
            points = _ends(self._scans[key], self.poses[key])
            points = points[~_known(self.grids[first - 1][1], points)]
            points = points[_known(self.grids[-1][1], points)]
            if len(points) >= _LEAST_NEWS:
                arrival = next(t for t, g in self.grids[first:] if _known(g, points).mean() > 0.5)
                delays.append(arrival - self.sent[key])
        return delays

    def _counter(self, topic: str) -> Any:
        def count(_: bytes) -> None:
            self.heard[topic] += 1

        return count

    def _on_pose(self, message: PoseWithCovarianceStamped) -> None:
        self.poses[_key(message)] = matrix_of(message.pose.pose)

    def _on_scan(self, message: LaserScan) -> None:
        self._scans[_key(message)] = message

    def _on_path(self, message: Path) -> None:
        self._keyframes = [_key(pose) for pose in message.poses]

    def _on_grid(self, message: OccupancyGrid) -> None:
        self.grids.append((time.monotonic(), grid_of(message)))

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            if status.name.endswith(": SLAM"):
                self.status = {each.key: each.value for each in status.values}


def grid_of(message: OccupancyGrid) -> Grid:
    info = message.info
    cells = np.frombuffer(message.data, np.int8).reshape(info.height, info.width)
    return Grid(cells, matrix_of(info.origin)[:3, 3], info.resolution)


def milliseconds(stamp: float) -> int:
    return round(1000 * stamp)


def _key(message: Any) -> int:
    return milliseconds(stamp_seconds(message.header.stamp))


def _ends(scan: LaserScan, T_map_base: np.ndarray) -> np.ndarray:
    ranges = np.minimum(np.array(scan.ranges) - 0.15, _RANGE)
    angles = scan.angle_min + scan.angle_increment * np.arange(len(ranges))
    ends = (ranges * np.array([np.cos(angles), np.sin(angles)])).T[np.isfinite(ranges)]
    return (ends + Robot().camera_position[:2]) @ T_map_base[:2, :2].T + T_map_base[:2, 3]


def _known(grid: Grid, points: np.ndarray) -> np.ndarray:
    x, y = np.floor((points - grid.origin[:2]) / grid.resolution).astype(int).T
    height, width = grid.cells.shape
    return grid.cells[y.clip(0, height - 1), x.clip(0, width - 1)] != UNKNOWN
