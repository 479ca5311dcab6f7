"""A bag's image pairs, by index."""

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.frame import Frame
from cbknn_slam_core.io.bag.realsense.capture_clock import CaptureClock
from cbknn_slam_core.io.bag.storage import Bag, Record
from cbknn_slam_core.io.bag.topics import Stream
from cbknn_slam_core.io.files.text_file import located
from cbknn_slam_core.io.images.depth_unit import DepthUnit
from cbknn_slam_core.io.images.image_messages import (
    decode_color,
    decode_depth,
    stamp_seconds,
)
from cbknn_slam_core.io.pairing import pair_by_stamp

_RECENT_MESSAGES = 12
_READ_ON_NS = 500_000_000


class _Entry(NamedTuple):
    time: int
    topic: str
    stamp: float


class BagFrames:
    """One pass lists the stamps. After it, reading in order goes through the bag once more."""

    def __init__(
        self, bag: Bag, color: Stream, depth: Stream, unit: DepthUnit, clock: CaptureClock
    ) -> None:
        self._bag, self._unit = bag, unit
        self._depth_scale = unit.per_metre if unit.file or not unit.assumed else None
        self._topics = (color.topic, depth.topic)
        self.notes: list[str] = []
        entries = self._list_entries()
        colors, depths = ([e for e in entries if e.topic == topic] for topic in self._topics)
        taken, measured = (
            clock.stamps(topic, [entry.time for entry in each], [entry.stamp for entry in each])
            for topic, each in zip(self._topics, (colors, depths), strict=True)
        )
        self._pairs = [
            (colors[i], depths[j], float(taken[i]), float(measured[j]))
            for i, j in pair_by_stamp(taken, measured)
        ]
        self.color_images = len(colors)
        self._cursor: Iterator[Record] = iter(())
        self._recent: deque[tuple[_Entry, Any]] = deque(maxlen=_RECENT_MESSAGES)

    def __len__(self) -> int:
        return len(self._pairs)

    def read(self, index: int) -> Frame:
        color, depth, stamp, depth_stamp = self._pairs[index]
        messages = {entry: self._fetch(entry) for entry in sorted((color, depth))}
        with located(f"{depth.topic} at {depth.stamp:.6f}"):
            metres = decode_depth(messages[depth], self._depth_scale)
        with located(f"{color.topic} at {color.stamp:.6f}"):
            return Frame(stamp, decode_color(messages[color]), metres, depth_stamp)

    def rewind(self) -> None:
        """Forget the place in the bag, after something else has read from it."""
        self._recent.clear()

    def sample(self, index: int) -> Frame:
        return self.read(index)

    def depth_unit(self) -> DepthUnit:
        return self._unit

    def _list_entries(self) -> list[_Entry]:
        entries, damaged = [], 0
        for record in self._bag.records(*self._topics):
            if record.message is None:
                damaged += 1
            else:
                entries.append(_entry(record))
        if damaged:
            self.notes.append(f"{damaged} damaged image messages were left out")
        return entries

    def _fetch(self, wanted: _Entry) -> Any:
        for entry, message in self._recent:
            if entry == wanted:
                return message
        if not (self._recent and 0 < wanted.time - self._recent[-1][0].time < _READ_ON_NS):
            self._cursor = self._bag.records(*self._topics, start=wanted.time)
        for record in self._cursor:
            if record.message is not None:
                self._recent.append((_entry(record), record.message))
                if self._recent[-1][0] == wanted:
                    return record.message
        self.rewind()
        raise InputError(f"{wanted.topic} at {wanted.stamp:.6f}: the message cannot be read")


def _entry(record: Record) -> _Entry:
    """A publisher that leaves its stamps at zero gets the recorder's."""
    stamp = stamp_seconds(record.message.header.stamp) or record.time / 10**9
    return _Entry(record.time, record.topic, stamp)
