"""A thread for what happens many times a second: taking images, and sending TF.

rclpy's executor goes through all of the node's entities twice for each callback, which costs more
than these callbacks do. It keeps the services, the parameters and the slow timers.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any, Protocol

from rclpy.exceptions import InvalidHandle
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.subscription import Subscription

from cbknn_slam_ros.runtime.worker import Worker

_LONGEST_WAIT = 0.1


class Source(Protocol):
    subscription: Subscription
    """One that the executor leaves alone. Another thread may replace it."""

    def receive(self) -> None:
        """Take one message, if there is one."""


@dataclass
class _Timer:
    period: float
    job: Callable[[], object]
    due: float = 0.0


class Receiver(Worker):
    def __init__(self, node: Node) -> None:
        super().__init__("receiver")
        self.sources: list[Source] = []
        self._context: Any = node.context
        self._timers: list[_Timer] = []

    def every(self, seconds: float, job: Callable[[], object]) -> None:
        self._timers.append(_Timer(seconds, job))

    def start(self) -> None:
        self.offer(self._turn)

    def _turn(self) -> None:
        due = min([time.monotonic() + _LONGEST_WAIT, *(timer.due for timer in self._timers)])
        with suppress(InvalidHandle):  # a subscription that has just been replaced
            self._wait(due - time.monotonic())
        for source in self.sources:
            source.receive()
        now = time.monotonic()
        for timer in self._timers:
            if now >= timer.due:
                timer.due = now + timer.period - now % timer.period
                timer.job()
        self.offer(self._turn)

    def _wait(self, seconds: float) -> None:
        handles = [source.subscription.handle for source in self.sources]
        with ExitStack() as stack:
            for handle in self._context.handle, *handles:
                stack.enter_context(handle)
            wait_set = rclpy_implementation.WaitSet(len(handles), *[0] * 5, self._context.handle)
            for handle in handles:
                wait_set.add_subscription(handle)
            wait_set.wait(max(0, round(seconds * 1e9)))
