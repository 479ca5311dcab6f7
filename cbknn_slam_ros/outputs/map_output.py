"""Publishes the map as cloud, path, graph and render. Nothing is made while nobody listens."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np
from cv_bridge import CvBridge
from nav_msgs.msg import Path
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from cbknn_slam_core import Slam
from cbknn_slam_core.geometry import se3
from cbknn_slam_ros import messages
from cbknn_slam_ros.control.map_store import MapStore
from cbknn_slam_ros.control.settings import NodeSettings
from cbknn_slam_ros.outputs.graph_markers import graph_message
from cbknn_slam_ros.outputs.latched import LatchedTopic
from cbknn_slam_ros.outputs.pose_output import PoseOutput
from cbknn_slam_ros.pipeline import Pipeline, Step
from cbknn_slam_ros.runtime.clock import ImageClock

_MAX_LOAD = 0.2
"""The share of one core that a topic may take; a large map is published less often."""


@dataclass
class _Product:
    topic: LatchedTopic
    make: Callable[[Header], Any]
    due: float = 0.0


class MapOutput:
    """`refresh` is for one background thread."""

    def __init__(
        self,
        node: Node,
        settings: NodeSettings,
        slam: Slam,
        pipeline: Pipeline,
        store: MapStore,
        poses: PoseOutput,
        clock: ImageClock,
    ) -> None:
        self._settings, self._slam, self._pipeline = settings, slam, pipeline
        self._store, self._poses = store, poses
        self._products = [
            _Product(LatchedTopic(node, kind, topic, settings.map_frame, clock), make)
            for kind, topic, make in (
                (Path, "slam/path", self._path),
                (MarkerArray, "slam/graph", lambda header: graph_message(slam.snapshot(), header)),
                (PointCloud2, "slam/gaussians", self._cloud),
            )
        ]
        self._color, self._depth, self._camera = (
            node.create_publisher(Image, f"slam/render/{name}", 1)
            for name in ("color", "depth", "camera")
        )
        self._bridge = CvBridge()
        self._rendered: Step | None = None
        self._render_due = 0.0

    def refresh(self) -> None:
        if time.monotonic() >= self._render_due:
            self._render_due = _rested(self._publish_renders, 0)
        if self._slam.statistics().keyframes == 0 and self._store.generation == 0:
            return
        # The first pose in a loaded map brings the mount, which the path depends on.
        version = self._store.generation, self._pipeline.map_version(), self._pipeline.poses > 0
        for product in self._products:
            topic = product.topic
            if topic.version == version:
                continue
            if not topic.wanted:
                topic.withdraw()
            elif topic.version is None or time.monotonic() >= product.due:
                publish = partial(topic.publish, version, product.make)
                product.due = _rested(publish, self._settings.map_period)

    def _cloud(self, header: Header) -> PointCloud2:
        return messages.cloud_message(
            self._slam.blocks().gaussians(self._settings.max_cloud_points, guesses=False), header
        )

    def _path(self, header: Header) -> Path:
        step, keyframes = self._pipeline.last, self._slam.keyframe_trajectory()
        T_camera_base = np.eye(4) if step is None else se3.inverse(step.mount.T_base_camera)
        poses = [self._poses.as_published(T @ T_camera_base) for T in keyframes.poses]
        return messages.path_message(keyframes.stamps, poses, header)

    def _publish_renders(self) -> None:
        step = self._pipeline.last_located
        if step is None or step is self._rendered or step.result.T_world_camera is None:
            return
        camera = self._slam.working_camera
        if self._camera.get_subscription_count():
            small = cv2.resize(
                step.rgb, (camera.width, camera.height), interpolation=cv2.INTER_AREA
            )
            self._publish_image(self._camera, small, "rgb8", step)
        if self._color.get_subscription_count() or self._depth.get_subscription_count():
            rgb, depth = self._slam.draw(step.result.T_world_camera, camera).rgbd()
            depth[depth == 0] = np.nan  # REP 118's unknown
            self._publish_image(self._color, rgb, "rgb8", step)
            self._publish_image(self._depth, depth, "32FC1", step)

    def _publish_image(self, publisher: Any, image: np.ndarray, encoding: str, step: Step) -> None:
        message = self._bridge.cv2_to_imgmsg(image, encoding)
        message.header = step.header
        publisher.publish(message)
        self._rendered = step


def _rested(work: Callable[[], None], period: float) -> float:
    """Do the work, and say when it may be done again."""
    start, used = time.monotonic(), time.thread_time()
    work()
    return start + max(period, (time.thread_time() - used) / _MAX_LOAD)
