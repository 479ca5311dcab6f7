"""Shows the map in a browser, if the parameter `viewer` asks for it."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from rclpy.node import Node

from cbknn_slam_core import Slam
from cbknn_slam_core.viewer.server import address, serving
from cbknn_slam_core.viewer.viewer import Viewer
from cbknn_slam_ros.control.settings import NodeSettings
from cbknn_slam_ros.pipeline import Pipeline


@contextmanager
def browser_output(
    node: Node, settings: NodeSettings, slam: Slam, pipeline: Pipeline
) -> Iterator[None]:
    def pose() -> np.ndarray | None:
        step = pipeline.last_located
        return None if step is None else step.result.T_world_camera

    if not settings.viewer:
        yield
        return
    with (
        serving(settings.viewer_host, settings.viewer_port) as server,
        Viewer(server, slam.changes, pose, node.get_logger().error),
    ):
        node.get_logger().info(f"watch the map at {address(server)}")
        yield
