"""A fast topic, read in batches by whoever needs it.

The executor takes one message each time it wakes, which costs far more than the message. On a busy
machine it then falls behind, and serves the newest image beside odometry that is seconds old.
"""

from contextlib import suppress
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.exceptions import InvalidHandle
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription

_QUEUE = 400
"""Messages that may wait: 1.6 kHz at 5 frames/s. It is Fast DDS's default limit."""


class NeverExecuted(ReentrantCallbackGroup):
    def can_execute(self, entity: object) -> bool:
        return False


class Batches:
    def __init__(self, node: Node, kind: type, topic: str, reliability: ReliabilityPolicy) -> None:
        qos = QoSProfile(depth=_QUEUE, reliability=reliability)
        self._subscription = node.create_subscription(
            kind, topic, lambda _: None, qos, callback_group=NeverExecuted()
        )
        self.topic = self._subscription.topic_name

    def take(self, raw: bool = False) -> list[Any]:
        return waiting(self._subscription, raw)


def waiting(subscription: Subscription, raw: bool, most: int = _QUEUE) -> list[Any]:
    """What has arrived since the last call, oldest first. `raw` leaves it serialised."""
    messages: list[Any] = []
    with suppress(InvalidHandle), (handle := subscription.handle):
        while len(messages) < most and (taken := handle.take_message(subscription.msg_type, raw)):
            messages.append(taken[0])
    return messages
