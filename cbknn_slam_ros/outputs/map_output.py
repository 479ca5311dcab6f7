"""Publishes the map as cloud, path, grid and render. Nothing is made while nobody listens."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from cv_bridge import CvBridge
from nav_msgs.msg import OccupancyGrid, Path
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Header

from cbknn_slam_core import Slam
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.navigation.occupancy import OccupancyMapper
from cbknn_slam_ros import messages
from cbknn_slam_ros.control.map_store import MapStore
from cbknn_slam_ros.control.settings import NodeSettings
from cbknn_slam_ros.outputs.pose_output import PoseOutput
from cbknn_slam_ros.pipeline import Pipeline, Step
from cbknn_slam_ros.runtime.clock import ImageClock

_MAX_LOAD = 0.2
"""The share of one core that a topic may take; a large map is published less often."""


@dataclass
class _Product:
    kind: Any
    topic: str
    make: Callable[[Header], Any]
    publisher: Any = None
    version: Hashable = None
    """Of the message that the publisher keeps, if it keeps one."""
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
        self._node, self._settings, self._slam, self._pipeline = node, settings, slam, pipeline
        self._store, self._poses, self._clock = store, poses, clock
        self._products = [
            _Product(OccupancyGrid, "map", self._grid),
            _Product(Path, "slam/path", self._path),
            _Product(PointCloud2, "slam/gaussians", self._cloud),
        ]
        for product in self._products:
            self._advertise(product)
        self._color, self._depth, self._camera = (
            node.create_publisher(Image, f"slam/render/{name}", 1)
            for name in ("color", "depth", "camera")
        )
        self._bridge = CvBridge()
        self._rendered: Step | None = None
        self._generation: int | None = None

    def refresh(self) -> None:
        self._publish_renders()
        if self._slam.statistics().keyframes == 0 and self._store.generation == 0:
            return
        # The first pose in a loaded map brings the mount, which the path and the floor depend on.
        version = self._store.generation, self._pipeline.map_version(), self._pipeline.poses > 0
        for product in self._products:
            start = time.monotonic()
            wanted = product.publisher.get_subscription_count() > 0
            if wanted and product.version != version and start >= product.due:
                stamp = messages.time_message(self._clock.now())
                header = Header(stamp=stamp, frame_id=self._settings.map_frame)
                product.publisher.publish(product.make(header))
                rest = max(self._settings.map_period, (time.monotonic() - start) / _MAX_LOAD)
                product.version, product.due = version, start + rest
            elif not wanted and product.version not in (None, version):
                self._advertise(product)

    def _advertise(self, product: _Product) -> None:
        """A new publisher keeps no message. Nav2's map saver would take an outdated one."""
        if product.publisher is not None and (executor := self._node.executor):
            # On the executor's own thread: it must not lose an entity while it waits on it.
            executor.create_task(self._node.destroy_publisher, product.publisher)
        product.publisher = self._node.create_publisher(
            product.kind, product.topic, messages.LATCHED
        )
        product.version, product.due = None, 0.0

    def _cloud(self, header: Header) -> PointCloud2:
        return messages.cloud_message(self._slam.gaussians(self._settings.max_cloud_points), header)

    def _path(self, header: Header) -> Path:
        step, keyframes = self._pipeline.last, self._slam.keyframe_trajectory()
        T_camera_base = np.eye(4) if step is None else se3.inverse(step.mount.T_base_camera)
        poses = [self._poses.as_published(T @ T_camera_base) for T in keyframes.poses]
        return messages.path_message(keyframes.stamps, poses, header)

    def _grid(self, header: Header) -> OccupancyGrid:
        if self._generation != self._store.generation:
            self._generation = self._store.generation
            self._occupancy = OccupancyMapper(self._slam.config.grid)
        grid = self._occupancy.update(self._slam.snapshot())
        message = messages.grid_message(grid, header)
        if self._slam.config.planar:
            message.info.origin.position.z = 0.0
        return message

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
            rgb, depth = self._slam.render(step.result.T_world_camera, camera).rgbd()
            depth[depth == 0] = np.nan  # REP 118's unknown
            self._publish_image(self._color, rgb, "rgb8", step)
            self._publish_image(self._depth, depth, "32FC1", step)

    def _publish_image(self, publisher: Any, image: np.ndarray, encoding: str, step: Step) -> None:
        message = self._bridge.cv2_to_imgmsg(image, encoding)
        message.header = step.header
        publisher.publish(message)
        self._rendered = step
