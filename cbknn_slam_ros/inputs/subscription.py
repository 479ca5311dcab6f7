"""A subscription whose QoS follows the publisher's.

A reliable subscriber hears nothing from a best-effort publisher, and a best-effort one loses most
large images.
"""

import time
from collections.abc import Callable
from typing import Any

from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from rclpy.validate_topic_name import validate_topic_name

from cbknn_slam_core.errors import InputError
from cbknn_slam_ros.inputs.batches import NeverExecuted, waiting

_DEPTH = 5
_STAMP_END = 12
"""Bytes into a serialised message that begins with a header."""


def checked_topic(node: Node, parameter: str) -> str:
    """The name of a topic that the user chose."""
    topic: str = node.get_parameter(parameter).value
    try:
        validate_topic_name(topic)
    except InvalidTopicNameException as error:
        reason = str(error).splitlines()[0].rstrip(":")
        raise InputError(f"bad setting {parameter}={topic!r}: {reason}") from None
    return topic


class MatchedSubscription:
    def __init__(
        self,
        node: Node,
        parameter: str,
        kind: Any,
        reliability: str,
        latched: bool = False,
        topic: str | None = None,
        callback: Callable[[Any], None] = lambda _: None,
    ) -> None:
        """With `latched`, also fetch the last message from a publisher that keeps it.

        The executor takes no message: `receive` gives them to `callback`, or else `poll` them.
        `topic` is for one that follows from the parameter, and is not named by it.
        """
        self.parameter, self.kind = parameter, kind
        self.latest: Any = None
        self.arrival = self.unpublished_at = -float("inf")
        """By the steady clock: the latest message, and the last time without a publisher."""
        self._node, self._callback = node, callback
        self._content = b""
        self._name = topic or checked_topic(node, parameter)
        self._reliability, self._latched = reliability, latched
        self._subscribe(reliable=reliability != "best_effort", durable=False)
        self.topic: str = self.subscription.topic_name

    def publishers(self) -> list[Any]:
        return list(self._node.get_publishers_info_by_topic(self.topic))

    def receive(self) -> None:
        for message in waiting(self.subscription, raw=False, most=1):
            self.arrival = time.monotonic()
            self._callback(message)

    def poll(self) -> Any:
        """The latest message. It stays the same object while only its stamp changes."""
        if serialised := waiting(self.subscription, raw=True):
            self.arrival = time.monotonic()
            if (content := serialised[-1][_STAMP_END:]) != self._content:
                self._content, self.latest = content, deserialize_message(serialised[-1], self.kind)
        return self.latest

    def follow_publisher(self) -> None:
        offers = [publisher.qos_profile for publisher in self.publishers()]
        if not offers:
            self.unpublished_at = time.monotonic()
            return
        reliable = self.reliable
        if self._reliability == "auto":
            reliable = all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in offers)
        kept = all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in offers)
        durable = self._latched and kept
        if (reliable, durable) != (self.reliable, self._durable):
            self._node.destroy_subscription(self.subscription)
            self._subscribe(reliable, durable)
            manner = "reliable" if reliable else "best effort"
            self._node.get_logger().info(f"{self.topic}: now {manner}, as its publisher is")

    def _subscribe(self, reliable: bool, durable: bool) -> None:
        self.reliable, self._durable = reliable, durable
        qos = QoSProfile(
            depth=_DEPTH,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if durable else DurabilityPolicy.VOLATILE,
        )
        self.subscription = self._node.create_subscription(
            self.kind, self._name, lambda _: None, qos, callback_group=NeverExecuted()
        )
