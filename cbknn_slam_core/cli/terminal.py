"""What the commands show, and how they are asked to stop."""

import signal
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from types import FrameType
from typing import TypeVar

Item = TypeVar("Item")
# `make`, `timeout` and `ros2 run` pass on a signal that the whole group has already had.
_REPEAT_SECONDS = 5.0
_LONGEST_LINE = 2000


class Failure(Exception):
    """A command broke off through no fault of its input. The message is one line."""


def printable(text: str) -> str:
    """One line, in which nothing from a file or its name can steer the terminal."""
    if len(text) > _LONGEST_LINE:
        text = f"{text[: _LONGEST_LINE // 2]} ... {text[-_LONGEST_LINE // 2 :]}"
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def show(lines: Iterable[str]) -> None:
    print("\n".join(map(printable, lines)), flush=True)


class Progress:
    """A progress bar whose loop Ctrl-C or SIGTERM ends cleanly, so that results can be written."""

    def __init__(self) -> None:
        self.signal = 0
        self._signal_time = 0.0
        self._cleanup = ExitStack()

    def __enter__(self) -> "Progress":
        if threading.current_thread() is threading.main_thread():
            numbers = [signal.SIGINT, signal.SIGTERM]
            if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as `nohup` leaves it
                numbers.append(signal.SIGHUP)
            for number in numbers:
                previous = signal.signal(number, self._on_signal)
                self._cleanup.callback(signal.signal, number, previous)
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def status(self) -> int:
        """The exit status, by the shell's convention."""
        return 128 + self.signal if self.signal else 0

    def over(self, items: Iterable[Item], total: int, unit: str = "frame") -> Iterator[Item]:
        from tqdm import tqdm

        # With `disable=None`, tqdm draws only on a terminal.
        bar = tqdm(items, total=total, unit=unit, mininterval=0.5, dynamic_ncols=True, disable=None)
        self._cleanup.callback(bar.close)  # or it would be drawn again below an error's line
        for item in bar:
            if self.signal:
                return
            yield item

    def _on_signal(self, number: int, _: FrameType | None) -> None:
        if not self.signal:
            self.signal, self._signal_time = number, time.monotonic()
        elif time.monotonic() - self._signal_time > _REPEAT_SECONDS:
            raise KeyboardInterrupt
