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
    logged: float


class Problems:
    """A problem lasts while it is reported again and again. For any thread."""

    def __init__(self, node: Node) -> None:
        self._logger = node.get_logger()
        self._known: dict[str, Problem] = {}
        self._lock = threading.Lock()

    def report(self, text: str, error: bool = False) -> None:
        """`error` is for what keeps a robot from navigating; the rest are warnings."""
        kind = re.sub(r"-?\d[\d.]*", "", text)  # other numbers do not make another problem
        now = time.monotonic()
        with self._lock:
            self._known = {k: p for k, p in self._known.items() if now - p.reported < _LOG_PERIOD}
            earlier = self._known.get(kind)
            logged = earlier.logged if earlier and now - earlier.logged < _LOG_PERIOD else now
            self._known[kind] = Problem(text, error, now, logged)
        if logged == now and error:
            self._logger.error(text)
        elif logged == now:
            self._logger.warning(text)

    def current(self) -> list[Problem]:
        """Errors first, then the most recent."""
        now = time.monotonic()
        with self._lock:
            shown = [p for p in self._known.values() if now - p.reported < _SHOWN_FOR]
        return sorted(shown, key=lambda p: (not p.error, -p.reported))
