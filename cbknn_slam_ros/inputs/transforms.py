"""The TF tree: what others publish, kept apart from what we do."""

import math
import threading
import time
from collections import deque

import numpy as np
from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.time import Time
from tf2_msgs.msg import TFMessage
from tf2_ros import Buffer, TransformBroadcaster, TransformException

from cbknn_slam_core.geometry.frame_ids import tf_frame
from cbknn_slam_core.io.images.image_messages import stamp_seconds
from cbknn_slam_ros.inputs.batches import Batches
from cbknn_slam_ros.messages import frame_of, matrix_of, time_message
from cbknn_slam_ros.runtime.clock import SAME_CLOCK
from cbknn_slam_ros.runtime.receiver import Receiver

_SILENT_AFTER = 2.0
"""Seconds after which a moving frame's publisher is taken to be gone."""
_POLL = 0.002
_READ_PERIOD = 0.1
"""Seconds between readings of /tf while no image asks for it."""
_PATIENCE = 0.15
"""Seconds to wait for a transform to reach an image's stamp: a period and a half at 10 Hz."""
_SAME_STAMP = 1e-3
"""Seconds. A stamp that has been a float no longer has its nanoseconds."""


class _OthersBuffer(Buffer):
    """Leaves out our own transforms, notes every parent, and survives a jump back in time."""

    def __init__(self) -> None:
        super().__init__()
        self.parents: dict[str, tuple[str, float]] = {}
        """For each child: its parent, and until when that holds by the steady clock."""
        self.frames: set[str] = set()
        self.mounted: set[str] = set()
        """The children of static transforms."""
        self.ours: deque[tuple] = deque(maxlen=256)
        self.fixed: dict[tuple[str, str], np.ndarray] = {}
        """Answers that only static transforms went into. A new dict when they may be outdated."""
        self._stamps: dict[str, float] = {}

    def set_transform(self, transform: TransformStamped, authority: str) -> None:
        if _signature(transform) in self.ours:
            return
        child, stamp = transform.child_frame_id.lstrip("/"), stamp_seconds(transform.header.stamp)
        if stamp < self._stamps.get(child, stamp) - SAME_CLOCK:
            self.clear()  # or tf2 would refuse all that follows as too old; static ones stay
            self._stamps.clear()
        was_fixed = child not in self._stamps
        self._stamps[child] = stamp
        self._note_parent(child, frame_of(transform), time.monotonic() + _SILENT_AFTER)
        super().set_transform(transform, authority)
        if was_fixed:
            self.fixed = {}

    def set_transform_static(self, transform: TransformStamped, authority: str) -> None:
        child = transform.child_frame_id.lstrip("/")
        self._note_parent(child, frame_of(transform), math.inf)
        self.mounted.add(child)
        super().set_transform_static(transform, authority)
        self._stamps.pop(child, None)
        self.fixed = {}

    def _note_parent(self, child: str, parent: str, until: float) -> None:
        self.parents[child] = parent, until
        self.frames.update((child, parent))


class Transforms:
    """For any thread."""

    def __init__(self, node: Node, receiver: Receiver) -> None:
        self._buffer = _OthersBuffer()
        self._moving = Batches(node, TFMessage, "/tf", ReliabilityPolicy.RELIABLE)
        self._reading = threading.Lock()
        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_subscription(TFMessage, "/tf_static", self._add_static, latched)
        receiver.every(_READ_PERIOD, self._catch_up)
        self._broadcaster = TransformBroadcaster(node)

    def send(self, transform: TransformStamped) -> None:
        self._buffer.ours.appendleft(_signature(transform))
        self._broadcaster.sendTransform(transform)

    def latest(self, target: str, source: str) -> tuple[np.ndarray, float] | None:
        """T_target_source and its stamp, which is zero if it is static."""
        fixed = self._buffer.fixed
        if (known := fixed.get((target, source))) is not None:
            return known.copy(), 0.0
        self._catch_up()
        found = self._look_up(target, source, Time())
        if found and found[1] == 0:
            fixed[target, source] = found[0].copy()
        return found

    def at(self, target: str, source: str, stamp: float) -> np.ndarray | None:
        """T_target_source at the stamp, after a short wait if it is about to arrive."""
        when, deadline = Time.from_msg(time_message(stamp)), time.monotonic() + _PATIENCE
        while latest := self.latest(target, source):
            behind = stamp - latest[1]
            if latest[1] == 0 or abs(behind) < _SAME_STAMP:
                return latest[0]
            if behind < 0:
                found = self._look_up(target, source, when)
                return found[0] if found else None
            if behind > SAME_CLOCK or time.monotonic() > deadline:
                break
            time.sleep(_POLL)  # tf2's own timeout sleeps in steps of 20 ms, most of a frame
        return None

    def near(self, target: str, source: str, stamp: float) -> np.ndarray | None:
        """The same, or else the latest. A joint that stands still is not waited for."""
        latest = self.latest(target, source) if target and source else None
        if latest is None or latest[1] == 0:
            return latest[0] if latest else None
        before = self.at(target, source, max(latest[1] - _PATIENCE, _SAME_STAMP))
        if stamp > latest[1] and before is not None and np.allclose(before, latest[0], atol=1e-4):
            return latest[0]
        found = self.at(target, source, stamp)
        return latest[0] if found is None else found

    def parent_of(self, frame: str) -> str | None:
        parent, until = self._buffer.parents.get(frame, (None, math.inf))
        return parent if time.monotonic() < until else None

    def root_of(self, frame: str) -> str:
        for _ in range(len(self._buffer.parents)):  # bounded, since a broken tree can hold a loop
            frame = self.parent_of(frame) or frame
        return frame

    def has_children(self, frame: str) -> bool:
        return any(self.parent_of(child) == frame for child in self._buffer.parents.copy())

    def _catch_up(self) -> None:
        with self._reading:
            for message in self._moving.take():
                for transform in message.transforms:
                    self._buffer.set_transform(transform, "/tf")

    def _add_static(self, message: TFMessage) -> None:
        for transform in message.transforms:
            self._buffer.set_transform_static(transform, "/tf_static")

    def _look_up(self, target: str, source: str, when: Time) -> tuple[np.ndarray, float] | None:
        known = self._buffer.frames, self._buffer.mounted
        target, source = tf_frame(target, *known), tf_frame(source, *known)
        if target == source:
            return np.eye(4), 0.0
        try:
            found = self._buffer.lookup_transform(target, source, when)
        except TransformException:
            return None
        return matrix_of(found.transform), stamp_seconds(found.header.stamp)


def _signature(message: TransformStamped) -> tuple:
    stamp, shift = message.header.stamp, message.transform.translation
    return stamp.nanosec, stamp.sec, message.header.frame_id, message.child_frame_id, shift.x
