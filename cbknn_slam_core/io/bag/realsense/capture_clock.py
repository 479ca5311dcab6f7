"""When the images and IMU samples of a RealSense recording were captured."""

import numpy as np

from cbknn_slam_core.io.bag.realsense import sdk_topics
from cbknn_slam_core.io.bag.storage import Bag

_EARLIEST_UNIX_TIME = 1e9
_WRAP = 2**32 / 1e6
"""Seconds after which the camera's own counter of microseconds starts again."""


class CaptureClock:
    """The SDK stamps each message by the computer's clock or by the camera's own.

    The first stream that is asked for decides which counts. Stamps on the other are moved to it,
    as if their messages took as long to arrive.
    """

    def __init__(self, bag: Bag) -> None:
        self._bag = bag
        self._by_computer: bool | None = None
        self._lead = 0.0
        """Of the chosen clock over the times of arrival, which start at zero."""

    def stamps(self, topic: str, arrivals: list[int], headers: list[float]) -> np.ndarray:
        """From the messages' times in the bag and in their headers. Other bags keep the latter."""
        stamps = np.array(headers)
        if not sdk_topics.stream_of(topic):
            return stamps
        if captured := sdk_topics.capture_times(self._bag, topic):
            stamps = np.array([captured.get(time, np.nan) for time in arrivals])
        known, arrived = np.isfinite(stamps), np.array(arrivals) / 1e9
        if not known.any():
            return np.array(headers)
        by_computer = known & (np.nan_to_num(stamps) > _EARLIEST_UNIX_TIME)
        by_camera = known & ~by_computer
        stamps[by_camera] = np.unwrap(stamps[by_camera], period=_WRAP)
        if self._by_computer is None:
            self._by_computer = by_computer.sum() > by_camera.sum()
            self._lead = np.median(
                (stamps - arrived)[by_computer if self._by_computer else by_camera]
            )
        if (other := by_camera if self._by_computer else by_computer).any():
            stamps[other] += self._lead - np.median((stamps - arrived)[other])
        # Where a message's metadata is lost, its neighbours tell how long it took to arrive.
        leads = np.interp(arrived, arrived[known], (stamps - arrived)[known])
        return np.where(known, stamps, arrived + leads)
