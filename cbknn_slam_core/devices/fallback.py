"""Going on without a card that has failed or filled up."""

import threading
from collections.abc import Callable
from typing import TypeVar

from cbknn_slam_core.backend.kernels import is_card_failure
from cbknn_slam_core.devices.choice import choose, first_line, without_card

T = TypeVar("T")


class Fallback:
    """Any thread may meet the failure. The first to do so calls `leave_card`, between frames."""

    def __init__(self, name: str, leave_card: Callable[[], None]) -> None:
        self.choice, self._leave_card, self._insists = choose(name), leave_card, name == "cuda"
        self.driving = threading.RLock()
        """Held by whatever must not have the device changed under it."""
        self._failure: Exception | None = None

    def read(self, work: Callable[[], T], instead: Callable[[], T] | None = None) -> T:
        """If the card fails in `work`, it is done again on the CPU, or `instead` is."""
        on_card = self.choice.device.type == "cuda"
        try:
            return work()
        except Exception as error:
            if not (on_card and is_card_failure(error)):
                raise
            with self.driving:
                if self.choice.device.type == "cuda":
                    self._leave_card()
                    reason = first_line(error)
                    self.choice = without_card(f"the card failed, so the CPU took over: {reason}")
                    self._failure = error if self._insists else None
        return (instead or work)()

    def drive(self, work: Callable[[], T], instead: Callable[[], T] | None = None) -> T:
        """For the tracking thread. Whoever asked for `cuda` by name gets the failure, and a map
        that can still be read and saved."""
        with self.driving:
            result = self.read(work, instead)
            if failure := self._failure:
                self._failure = None
                raise failure
            return result
