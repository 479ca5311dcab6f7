"""What other image topics carry, which only a message from them can tell."""

import time
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile

from cbknn_slam_core.io.images.image_messages import encoding_of

_PATIENCE = 3.0
"""Seconds for which a topic is listened to. Subscribing makes lazy drivers do the work."""
_RETRY = 10.0


class Encodings:
    """For the executor's thread."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._known: dict[str, str] = {}
        self._asked: dict[str, float] = {}
        self._listening: dict[str, Any] = {}

    def of(self, topic: str, kind: Any) -> str:
        """Empty until a message has come."""
        due = time.monotonic() - self._asked.get(topic, -_RETRY) >= _RETRY
        if due and topic not in self._known and topic not in self._listening:
            for publisher in self._node.get_publishers_info_by_topic(topic)[:1]:
                qos = QoSProfile(depth=1, reliability=publisher.qos_profile.reliability)
                hear, self._asked[topic] = partial(self._hear, topic), time.monotonic()
                self._listening[topic] = self._node.create_subscription(kind, topic, hear, qos)
        return self._known.get(topic, "")

    def tidy(self) -> None:
        for topic in list(self._listening):
            if topic in self._known or time.monotonic() - self._asked[topic] > _PATIENCE:
                self._node.destroy_subscription(self._listening.pop(topic))

    def _hear(self, topic: str, message: Any) -> None:
        self._known[topic] = encoding_of(message)
