"""The present time as the images tell it, so that a bag works with or without `--clock`."""

import time
from collections.abc import Callable

from rclpy.clock import Clock, ClockType
from rclpy.node import Node

JUMP = 0.5
"""A stamp this many seconds before the last one means that time started again."""
SAME_CLOCK = 1.0
"""Stamps further apart than this many seconds come from different clocks."""
# Listeners keep 10 s of transforms. Running further ahead of a paused bag would make them
# refuse everything once it resumes.
_MAX_EXTRAPOLATION = 3.0


def every(node: Node, seconds: float, callback: Callable[[], object]) -> None:
    """A timer that also runs while simulated time stands still or is missing."""
    node.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


class ImageClock:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._stamp = self._arrival = 0.0
        self._before_clock = False
        """The latest image came before the first /clock, so its lag says nothing."""
        self.lag = 0.0
        """The node's time less the latest image's stamp, when that image arrived."""

    def note_image(self, stamp: float) -> None:
        self._stamp, self._arrival = stamp, time.monotonic()
        now = self._node_time()
        self.lag, self._before_clock = now - stamp, now == 0

    def now(self) -> float:
        by_images = self._stamp + min(time.monotonic() - self._arrival, _MAX_EXTRAPOLATION)
        if abs(self.lag) > SAME_CLOCK:
            return by_images
        return self._node_time() if self._simulated() else max(self._node_time(), by_images)

    def disagreement(self) -> str | None:
        """Stamps far from the wall clock are just a bag; far from /clock they are a fault."""
        if not self._simulated():
            return None
        if self._node_time() == 0:
            return (
                "use_sim_time is on, but nothing publishes /clock: play the bag with --clock, "
                "or set use_sim_time:=false"
            )
        if abs(self.lag) > SAME_CLOCK and not self._before_clock:
            return (
                f"clocks disagree: images are stamped {abs(self.lag):.1f} s from /clock; "
                "set use_sim_time alike on the camera driver and on this node"
            )
        return None

    def _simulated(self) -> bool:
        return bool(self._node.get_parameter("use_sim_time").value)

    def _node_time(self) -> float:
        return float(self._node.get_clock().now().nanoseconds / 1e9)
