"""What is wrong at present, for the log and for diagnostics."""

import re
import threading
import time
from dataclasses import dataclass

from rclpy.node import Node

_SHOWN_FOR = 2.0
_LOG_PERIOD = 10.0


@dataclass(frozen=True)
class Problem:
    text: str
    error: bool
    reported: float
    quiet_until: float
    """When it may be logged again."""


class Problems:
    """A problem lasts while it is reported again and again. For any thread."""

    def __init__(self, node: Node) -> None:
        self._logger = node.get_logger()
        self._known: dict[str, Problem] = {}
        self._told: set[str] = set()
        self._lock = threading.Lock()

    def report(self, text: str, error: bool = False, log_period: float = _LOG_PERIOD) -> None:
        """`error` is for what keeps a robot from navigating; the rest are warnings."""
        kind = _kind_of(text)
        now = time.monotonic()
        with self._lock:
            self._known = {
                k: p
                for k, p in self._known.items()
                if now < max(p.quiet_until, p.reported + _SHOWN_FOR)
            }
            quiet_until = self._known[kind].quiet_until if kind in self._known else now
            due = now >= quiet_until
            self._known[kind] = Problem(text, error, now, now + log_period if due else quiet_until)
        if due and error:
            self._logger.error(text)
        elif due:
            self._logger.warning(text)

    def report_once(self, text: str) -> None:
        """For a fault that has been dealt with, and stays on record."""
        if _kind_of(text) not in self._told:
            self._told.add(_kind_of(text))
            self.report(text)

    def current(self) -> list[Problem]:
        """Errors first, then the most recent."""
        now = time.monotonic()
        with self._lock:
            shown = [p for p in self._known.values() if now - p.reported < _SHOWN_FOR]
        return sorted(shown, key=lambda p: (not p.error, -p.reported))


def _kind_of(text: str) -> str:
    """Other numbers do not make another problem."""
    return re.sub(r"[-+]?\d[\d.]*", "", text)
