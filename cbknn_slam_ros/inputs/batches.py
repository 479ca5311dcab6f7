"""A fast topic, read in batches by whoever needs it.

The executor takes one message each time it wakes, which costs far more than the message. On a busy
machine it then falls behind, and serves the newest image beside odometry that is seconds old.
"""

from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

_QUEUE = 400
"""Messages that may wait: 1.6 kHz at 5 frames/s. It is Fast DDS's default limit."""


class _NeverExecuted(ReentrantCallbackGroup):
    def can_execute(self, entity: object) -> bool:
        return False


class Batches:
    def __init__(self, node: Node, kind: type, topic: str, reliability: ReliabilityPolicy) -> None:
        qos = QoSProfile(depth=_QUEUE, reliability=reliability)
        self._subscription = node.create_subscription(
            kind, topic, lambda _: None, qos, callback_group=_NeverExecuted()
        )
        self._kind, self.topic = kind, self._subscription.topic_name

    def take(self) -> list[Any]:
        """What has arrived since the last call, oldest first."""
        messages: list[Any] = []
        handle = self._subscription.handle
        with handle:
            while len(messages) < _QUEUE and (taken := handle.take_message(self._kind, False)):
                messages.append(taken[0])
        return messages
