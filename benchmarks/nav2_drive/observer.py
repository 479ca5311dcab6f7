"""Listens to the node as RViz would, and keeps what the scores need."""

import time
from typing import Any

import numpy as np
from nav_msgs.msg import OccupancyGrid, Path
from rclpy.node import Node
from ros_harness import Listener
from sensor_msgs.msg import Image, PointCloud2

from cbknn_slam_core.io.images.image_messages import stamp_seconds
from cbknn_slam_core.navigation.grid import Grid
from cbknn_slam_ros.messages import LATCHED, matrix_of


class Observer(Listener):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.sent: dict[int, float] = {}
        """When each image left the robot, by the steady clock."""
        self.grids: list[Grid] = []
        self.heard = {"slam/gaussians": 0, "slam/render/color": 0}
        self._arrivals: list[tuple[float, int]] = []
        """When each grid came, and its newest keyframe."""
        self._keyframes: list[int] = []
        node.create_subscription(OccupancyGrid, "map", self._on_grid, LATCHED)
        node.create_subscription(Path, "slam/path", self._on_path, LATCHED)

    def watch_the_gaussians(self) -> None:
        """The node makes the cloud and the render only for a subscriber."""
        for topic, kind in zip(self.heard, (PointCloud2, Image), strict=True):
            self.node.create_subscription(kind, topic, self._counter(topic), 1, raw=True)

    def grid_delays(self) -> list[float]:
        """For each keyframe: seconds from its image to the first grid that holds it, or to now."""
        now = time.monotonic()
        return [
            next((at for at, newest in self._arrivals if newest >= key), now) - self.sent[key]
            for key in self._keyframes
            if key in self.sent
        ]

    def _counter(self, topic: str) -> Any:
        def count(_: bytes) -> None:
            self.heard[topic] += 1

        return count

    def _on_path(self, message: Path) -> None:
        self._keyframes = [_key(pose) for pose in message.poses]

    def _on_grid(self, message: OccupancyGrid) -> None:
        newest = milliseconds(stamp_seconds(message.info.map_load_time))
        self._arrivals.append((time.monotonic(), newest))
        self.grids.append(grid_of(message))


def grid_of(message: OccupancyGrid) -> Grid:
    info = message.info
    cells = np.frombuffer(message.data, np.int8).reshape(info.height, info.width)
    return Grid(cells, matrix_of(info.origin)[:3, 3], info.resolution)


def milliseconds(stamp: float) -> int:
    return round(1000 * stamp)


def _key(message: Any) -> int:
    return milliseconds(stamp_seconds(message.header.stamp))
