"""A latched topic whose message is made only while somebody listens."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from std_msgs.msg import Header

from cbknn_slam_ros import messages
from cbknn_slam_ros.runtime.clock import ImageClock


class LatchedTopic:
    """For one thread."""

    def __init__(self, node: Node, kind: Any, topic: str, frame: str, clock: ImageClock) -> None:
        self._node, self._kind, self._topic = node, kind, topic
        self._frame, self._clock = frame, clock
        self._publisher = node.create_publisher(kind, topic, messages.LATCHED)
        self.version: object = None
        """Of the message that the publisher keeps, if it keeps one."""

    @property
    def wanted(self) -> bool:
        return bool(self._publisher.get_subscription_count())

    def publish(self, version: object, make: Callable[[Header], Any]) -> None:
        header = Header(stamp=messages.time_message(self._clock.now()), frame_id=self._frame)
        self._publisher.publish(make(header))
        self.version = version

    def withdraw(self) -> None:
        """A new publisher keeps no message. Nav2's map saver would take an outdated one."""
        if self.version is None:
            return
        if executor := self._node.executor:
            # On the executor's own thread: it must not lose an entity while it waits on it.
            executor.create_task(self._node.destroy_publisher, self._publisher)
        self._publisher = self._node.create_publisher(self._kind, self._topic, messages.LATCHED)
        self.version = None
