"""The unit of stored depth, and whether one that is only assumed can be right."""

from dataclasses import dataclass

import numpy as np

from cbknn_slam_core.errors import InputError

MILLIMETRES = 1000.0
TUM_UNITS = 5000.0
_USUAL = (MILLIMETRES, TUM_UNITS, 10000.0)
_POSSIBLE = (0.02, 50)
"""Metres, for the median distance."""


class UnlikelyUnit(InputError):
    """The distances that an assumed unit gives are not what depth cameras measure."""


@dataclass(frozen=True)
class DepthUnit:
    per_metre: float
    assumed: bool = False
    """Neither the user nor the recording says so."""
    file: str = ""
    """The intrinsics file that says so, which may have been written for depth stored otherwise."""

    def __str__(self) -> str:
        names = {1.0: "metres", MILLIMETRES: "millimetres"}
        return names.get(self.per_metre, f"{self.per_metre:g} units per metre")

    def vouch_for(self, metres: np.ndarray) -> str:
        """A line on the unit and these distances, unless they speak against it."""
        metres = metres[metres > 0]
        if len(metres) == 0:
            return f"depth taken as {self}; the sampled depth images are empty"
        spread = np.percentile(metres.astype(float), [2, 50, 98])
        line = f"depth taken as {self}; the median distance is {_rounded(spread[1])} m"
        impossible = self.file and not _POSSIBLE[0] < spread[1] < _POSSIBLE[1]
        if not (impossible or (self.assumed and not _likely(spread, self.per_metre))):
            return line
        stored = spread * self.per_metre
        other, source = self._likelier(stored), f"{self.file}: " if self.file else ""
        raise UnlikelyUnit(
            f"{source}{line}, which is unlikely; give --depth-scale {other:g} if it is "
            f"{_rounded(stored[1] / other)} m, or --depth-scale {self.per_metre:g} if it is right"
        )

    def _likelier(self, stored: np.ndarray) -> float:
        if stored[1] < _POSSIBLE[1]:
            return 1.0
        if self.per_metre == 1 and stored[1] < 500:  # game engines count in centimetres
            return 100.0
        fitting = (unit for unit in _USUAL if _likely(stored / unit, unit))
        return next(fitting, TUM_UNITS if self.per_metre == MILLIMETRES else MILLIMETRES)


def _likely(spread: np.ndarray, per_metre: float) -> bool:
    """A wrong unit is off by five times or more, which moves the whole range of distances.

    A view nearly always holds something within 2 m, if only the floor. Few cameras but the D405
    measure under 25 cm, and it counts in millimetres or their tenths.
    """
    near, median, far = spread
    if per_metre == 1:
        return bool(median < _POSSIBLE[1])
    too_far = near > 2 and median > 3.5 and far > 6
    too_near = median < 0.5 or (near < 0.25 and far < 1.6)
    return not (too_far if per_metre == MILLIMETRES else too_near)


def _rounded(metres: float) -> str:
    # NumPy 1.21 leaves the point after a number that it rounded to a whole one.
    return np.format_float_positional(metres, 3, fractional=False, trim="-").rstrip(".")
