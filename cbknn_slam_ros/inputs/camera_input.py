"""Subscribes to the camera, and pairs colour with depth."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from statistics import median_low
from typing import Any

from message_filters import ApproximateTimeSynchronizer, SimpleFilter
from rclpy.duration import Duration
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from cbknn_slam_core.io.images.image_messages import stamp_seconds
from cbknn_slam_core.io.images.transports import without_transport
from cbknn_slam_core.io.pairing import MAX_GAP_S
from cbknn_slam_ros.control.settings import NodeSettings
from cbknn_slam_ros.inputs.encodings import Encodings
from cbknn_slam_ros.inputs.subscription import MatchedSubscription
from cbknn_slam_ros.runtime.clock import JUMP, ImageClock, every
from cbknn_slam_ros.runtime.problems import Problems

_COLOR, _DEPTH = 0, 1
_QUEUE = 15
_SLOP_SHARE = 0.6
"""Of the frame period: room for unsynchronised streams, but not for the next frame."""
_FIRST_SLOP = 0.015
"""Seconds, until the period is known: under that of 60 Hz."""


@dataclass(frozen=True)
class Pair:
    color: Any
    depth: Any
    info: CameraInfo
    arrival: float
    """By the steady clock."""
    depth_info: CameraInfo | None = None


class CameraInput:
    """Pairs on the thread that has `color` and `depth` receive."""

    def __init__(
        self,
        node: Node,
        settings: NodeSettings,
        clock: ImageClock,
        problems: Problems,
        on_pair: Callable[[Pair], None],
    ) -> None:
        self.pairs = 0
        self.pair_arrival = -float("inf")
        self.stamps: tuple[deque[float], ...] = deque(maxlen=_QUEUE), deque(maxlen=_QUEUE)
        """The latest of colour, and of depth."""
        self.offsets: deque[tuple[float, float]] = deque(maxlen=_QUEUE)
        """Between each recent image and the other stream's last: seconds by arrival, by stamp."""
        self._arrivals = [0.0, 0.0]
        self._slop, self._clock = settings.sync_slop, clock
        self._problems, self._on_pair = problems, on_pair
        self._restart_pairing()

        def images(parameter: str, compressed: bool, stream: int) -> MatchedSubscription:
            kind = CompressedImage if compressed else Image
            return MatchedSubscription(
                node, parameter, kind, qos, callback=partial(self._add, stream)
            )

        qos = settings.qos
        self.color = images("rgb_topic", settings.rgb_compressed, _COLOR)
        self.depth = images("depth_topic", settings.depth_compressed, _DEPTH)
        self.info = MatchedSubscription(node, "camera_info_topic", CameraInfo, qos, latched=True)
        folders = (without_transport(topic).rpartition("/")[0] for topic in self.depth.choices)
        beside = [f"{folder}/camera_info" for folder in folders]
        self._depth_info = self.info
        if beside != list(self.info.choices):
            self._depth_info = MatchedSubscription(
                node, "depth_topic", CameraInfo, "auto", latched=True, names=beside
            )
        self.encodings = Encodings(node)
        every(node, 0.25, self._follow_publishers)

    def _follow_publishers(self) -> None:
        self.info.poll()
        for subscription in self.color, self.depth, self.info, self._depth_info:
            subscription.follow_publisher()
        self.encodings.tidy()

    def _restart_pairing(self) -> None:
        """A full queue drops its oldest stamp: after a jump back, every new message."""
        for stamps in self.stamps:
            stamps.clear()
        self._paired_stamp = -float("inf")
        self._inlets = [SimpleFilter(), SimpleFilter()]
        self._pairing = ApproximateTimeSynchronizer(
            self._inlets, queue_size=_QUEUE, slop=self._slop or _FIRST_SLOP
        )
        self._pairing.registerCallback(self._paired)

    def _add(self, stream: int, message: Any) -> None:
        stamp, earlier = stamp_seconds(message.header.stamp), self.stamps[stream]
        if stamp <= 0:
            self._problems.report("dropped an image without a stamp: the driver must set it")
            return
        if earlier and stamp < earlier[-1] - JUMP:
            jump = f"time jumped back by {earlier[-1] - stamp:.1f} s; carrying on"
            self._problems.report(jump, log_period=JUMP)
            self._restart_pairing()
        earlier.append(stamp)
        self._arrivals[stream] = time.monotonic()
        if other := self.stamps[1 - stream]:
            apart = self._arrivals[stream] - self._arrivals[1 - stream]
            self.offsets.append((apart, abs(stamp - other[-1])))
        if stream == _COLOR:
            self._clock.note_image(stamp)
        if not self._slop and (period := self._frame_period()):
            self._pairing.slop = Duration(seconds=min(_SLOP_SHARE * period, MAX_GAP_S))
        self._inlets[stream].signalMessage(message)

    def _frame_period(self) -> float | None:
        """The faster stream's."""
        steps = ([b - a for a, b in pairwise(stamps) if b > a] for stamps in self.stamps)
        return min((median_low(each) for each in steps if each), default=None)

    def _paired(self, color: Any, depth: Any) -> None:
        stamp, self.pair_arrival = stamp_seconds(color.header.stamp), time.monotonic()
        if stamp <= self._paired_stamp:
            fault = "repeated" if stamp == self._paired_stamp else "backward"
            self._problems.report(
                f"dropped a frame with a {fault} stamp, {stamp:.3f}: "
                f"is more than one source publishing {self.color.topic}?"
            )
        elif (info := self.info.poll()) is not None:
            self._paired_stamp = stamp
            self.pairs += 1
            self._on_pair(Pair(color, depth, info, self.pair_arrival, self._depth_info.poll()))
