"""A subscription that follows its publisher: in QoS, and to whichever of several names it has.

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


def checked_topic(parameter: str, topic: str) -> str:
    """The name of a topic that the user chose."""
    try:
        validate_topic_name(topic)
    except InvalidTopicNameException as error:
        reason = str(error).splitlines()[0].rstrip(":")
        raise InputError(f"bad setting {parameter}={topic!r}: {reason}") from None
    return topic


def topic_choices(node: Node, parameter: str) -> list[str]:
    """The names that a parameter lists, between commas."""
    names = node.get_parameter(parameter).value.split(",")
    return [checked_topic(parameter, name.strip()) for name in names]


class MatchedSubscription:
    def __init__(
        self,
        node: Node,
        parameter: str,
        kind: Any,
        reliability: str,
        latched: bool = False,
        names: list[str] | None = None,
        callback: Callable[[Any], None] = lambda _: None,
    ) -> None:
        """With `latched`, also fetch the last message from a publisher that keeps it.

        The executor takes no message: `receive` gives them to `callback`, or else `poll` them.
        `names` are for a topic that follows from the parameter, and is not named by it.
        """
        self.parameter, self.kind = parameter, kind
        self.latest: Any = None
        self.arrival = self.unpublished_at = -float("inf")
        """By the steady clock: the latest message, and the last time without a publisher."""
        self._node, self._callback = node, callback
        self._content = b""
        names = names or topic_choices(node, parameter)
        self.choices = {node.resolve_topic_name(name): name for name in names}
        """The full names to choose from, in order of preference, and each as it was given."""
        self._reliability, self._latched = reliability, latched
        self._subscribe(next(iter(self.choices)), reliability != "best_effort", durable=False)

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
        topic = next(filter(self._node.count_publishers, self.choices), self.topic)
        offers = [each.qos_profile for each in self._node.get_publishers_info_by_topic(topic)]
        if not offers:
            self.unpublished_at = time.monotonic()
            return
        reliable = self.reliable
        if self._reliability == "auto":
            reliable = all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in offers)
        kept = all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in offers)
        durable = self._latched and kept
        if (topic, reliable, durable) != (self.topic, self.reliable, self._durable):
            self._node.destroy_subscription(self.subscription)
            self._subscribe(topic, reliable, durable)
            manner = "reliable" if reliable else "best effort"
            self._node.get_logger().info(f"{self.topic}: now {manner}, as its publisher is")

    def _subscribe(self, topic: str, reliable: bool, durable: bool) -> None:
        self.topic, self.reliable, self._durable = topic, reliable, durable
        qos = QoSProfile(
            depth=_DEPTH,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if durable else DurabilityPolicy.VOLATILE,
        )
        self.subscription = self._node.create_subscription(
            self.kind, self.choices[topic], lambda _: None, qos, callback_group=NeverExecuted()
        )
