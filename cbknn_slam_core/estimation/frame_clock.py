"""When each frame was really taken. Some drivers give two frames the same stamp."""

import statistics
from collections import deque
from dataclasses import replace

from cbknn_slam_core.frame import Frame

_FIRST_PERIOD = 1 / 30
_TOO_SOON = 0.25
"""Share of the usual period."""


class FrameClock:
    def __init__(self) -> None:
        self._periods: deque[float] = deque(maxlen=15)
        self._stamp: float | None = None
        self._time = 0.0

    def timed(self, frame: Frame) -> Frame:
        """A stamp that repeats, or nearly, becomes one period after the last."""
        last, self._stamp = self._stamp, frame.stamp
        period = statistics.median(self._periods or [_FIRST_PERIOD])
        before, self._time = self._time, frame.stamp
        if last is None or frame.stamp < last:
            return frame
        if frame.stamp > last:
            self._periods.append(frame.stamp - last)
        # Skipped frames lengthen the period that is seen, and must not make later ones repeats.
        too_soon = _TOO_SOON * min(period, _FIRST_PERIOD)
        if frame.stamp - before > too_soon:
            return frame
        # After a frame that was sent twice, shorter steps let the stamps catch up.
        step = period if frame.stamp - last < too_soon else 0.6 * period
        self._time = max(min(before + step, frame.stamp + 2 * period), before + 0.01 * period)
        lag = min(frame.depth_lag, frame.depth_lag - (self._time - frame.stamp), key=abs)
        return replace(frame, stamp=self._time, depth_stamp=self._time + lag)
