"""Whether a sensor may be used, and if not, why: its steps are compared with the camera's."""

import math
from collections import deque

import numpy as np

from cbknn_slam_core.backend.kernels import native
from cbknn_slam_core.estimation import thresholds as limits

_WINDOW = 20.0
"""Seconds that are compared."""
_CHECK_SECONDS = 1.0
_MOVING = 0.1
"""m/s or rad/s. Slower steps are mostly the camera's noise."""
_EVIDENCE_SECONDS = 0.7, 2.5
"""Of turning, and of driving, which must outlast a slip."""
_PROOF_SECONDS = 1.0
_DELAYS = np.arange(-1.5, 1.51, 0.02).tolist()
_UNSEEN = np.full(6, np.nan)


class SensorMonitor:
    """For a sensor that gives twists in the camera frame, or the `parts` of them."""

    def __init__(self, name: str, parts: tuple[str, ...]) -> None:
        self.name, self._parts = name, parts
        self.broken, self._agreed = False, 0.0
        self.delay = limits.SENSOR_DELAY
        self.faults: dict[str, str] = {}
        self._rows: deque[np.ndarray] = deque()
        self._time = self._checked = 0.0

    @property
    def proven(self) -> bool:
        """It has followed the camera through some motion."""
        return self._agreed > _PROOF_SECONDS

    def record(
        self, seconds: float, sensed: np.ndarray | None, seen: np.ndarray | None, believed: bool
    ) -> None:
        """`seen` is the camera's own twist, where the scene fixed all of it."""
        self._time += seconds
        if sensed is None:
            return
        if seen is not None and (size := math.hypot(*seen)) > _MOVING * seconds:
            self._agreed += seconds * (math.dist(sensed, seen) < 0.3 * size)
        rates = sensed / seconds, _UNSEEN if seen is None else seen / seconds
        self._rows.append(np.concatenate([(self._time, seconds), *rates, (believed,)]))
        while self._rows[0][0] < self._time - _WINDOW:
            self._rows.popleft()
        if self._time - self._checked > _CHECK_SECONDS:
            self._checked = self._time
            self._diagnose(np.array(self._rows))

    def _diagnose(self, rows: np.ndarray) -> None:
        times, seconds = rows[:, 0], rows[:, 1]
        verdicts = []
        for part in self._parts:
            first, needed = (
                (5, _EVIDENCE_SECONDS[0]) if part == "turns" else (2, _EVIDENCE_SECONDS[1])
            )
            sensed, seen = rows[:, first : first + 3], rows[:, first + 6 : first + 9]
            speed = np.fmax(np.linalg.norm(seen, axis=1), 0)
            # Wheels that stand still while the robot is carried are sound.
            speed *= np.abs(rows[:, 2:8]).max(axis=1) > 1e-4
            if seconds[speed > _MOVING].sum() <= needed:
                continue
            moving = speed > max(_MOVING, 0.3 * np.percentile(speed, 98))
            if seconds[moving].sum() > needed and not self._may_be_carried(rows[moving]):
                believed = rows[moving, -1].mean() > 0.5
                verdicts.append(self._is_sound(part, times, sensed, seen, moving, believed))
        if verdicts and (len(verdicts) == len(self._parts) or not all(verdicts)):
            self.broken = not all(verdicts)

    def _may_be_carried(self, rows: np.ndarray) -> bool:
        """The odometry has missed most of the way, and only for a short time."""
        sensed, seen = (np.linalg.norm(rows[:, k : k + 3], axis=1).sum() for k in (2, 8))
        brief = np.ptp(rows[:, 0]) < limits.LONGEST_MISHAP
        return "distances" in self._parts and bool(brief and sensed < seen / 2)

    def _is_sound(
        self,
        part: str,
        times: np.ndarray,
        sensed: np.ndarray,
        seen: np.ndarray,
        moving: np.ndarray,
        believed: bool,
    ) -> bool:
        if abs(delay := _delay(times, sensed, seen)) > 3 * limits.SENSOR_DELAY:
            self.delay = abs(delay)
            self._name(
                f"stamps are {abs(delay):.2f} s {'late' if delay > 0 else 'early'} beside the "
                "images': synchronise the clocks, and stamp each reading when it is taken",
                kind="clock",
            )
            return self.delay < limits.MAX_USABLE_DELAY
        sizes, true_sizes = (np.linalg.norm(x[moving], axis=1) for x in (sensed, seen))
        errors = np.linalg.norm((sensed - seen)[moving], axis=1)
        if believed or np.median(errors / true_sizes) < 0.4:
            return True
        if not 0.7 < (ratio := float(np.median(sizes / true_sizes))) < 1.4:
            unit = "radians" if part == "turns" else "metres"
            rough = float(f"{ratio:.2g}")
            self._name(f"{part} are about {rough:g} times the camera's: give them in {unit}")
        else:
            self._name(
                f"{part} are about other axes than the camera sees: check its signs, and its "
                "frame or the mount (REP 103: x ahead, y left, z up)"
            )
        return False

    def _name(self, fault: str, kind: str = "reading") -> None:
        self.faults.setdefault(kind, f"the {self.name}'s {fault}")


def _delay(times: np.ndarray, sensed: np.ndarray, seen: np.ndarray) -> float:
    """The shift in time that explains most of the misfit, or zero if none does."""
    known = np.isfinite(seen[:, 0])
    ours, theirs = (np.column_stack([times, x]) for x in (sensed, seen))
    misfits = native.delay_misfits(ours, theirs[known], _DELAYS)
    unshifted, motion = np.square(sensed - seen)[known].sum(), np.square(seen[known]).sum()
    explained = misfits.min() < min(0.3 * unshifted, 0.1 * motion)
    return _DELAYS[misfits.argmin()] if explained else 0.0
