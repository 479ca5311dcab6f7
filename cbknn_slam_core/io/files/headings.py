"""What the names and units in a table's heading mean."""

import math
import re
from typing import NamedTuple

from cbknn_slam_core.errors import InputError

_TIME = "timestamp"
_TIME_NAMES = r"t|ts|secs?|seconds|(unix|ros)?time|(time)?stamps?|.*headerstamp"
_VECTOR_NAMES = {
    "t": "t|p|pos|trans|prsr|.*(position|translation)",
    "q": "q|quat|rot|qrs|.*(quaternion|orientation|rotation)",
    "w": "w|g|gyro?|gyroscope|omega|alpha|angvel|wrss|.*angular(velocity|rate)",
    "a": "a|acc|accel|accelerometer|linacc|arss|.*acceleration",
}
"""By the letter that our own columns begin with. Those with `rs` are EuRoC's."""
_UNITS_PER_SI: dict[str, dict[str, float]] = {
    _TIME: {"s|secs?|seconds": 1, "ms|msec": 1e3, "[uµμ]s|usec": 1e6, "ns|nsec": 1e9},
    "t": {"m|met(re|er)s?": 1, "cm": 100, "mm": 1000},
    "q": {"": 1},
    "w": {"rad(s|sec|s1|ps)": 1, "(deg|°)(s|sec|s1)|dps": 180 / math.pi},
    "a": {"m(s|ps|sec)[2²]|mss": 1, "g": 1 / 9.80665},
}
_BRACKETS = r"\s*[(\[]([^()\[\]]*)[)\]]"


class Columns(NamedTuple):
    indices: list[int]
    units_per_si: list[float]
    width: int
    """How many cells a row has."""


def split_cells(row: str) -> list[str]:
    """A comma separates only where nothing else does, so that decimal commas show as faults."""
    separator = next((each for each in ";\t," if each in row), None)
    return [cell.strip(' "\xa0') for cell in (row.split(separator) if separator else _words(row))]


def columns_by_name(heading: str, wanted: list[str], width: int) -> Columns | None:
    """None unless the heading names each of them once. The first row has `width` cells."""
    words = _words(heading)
    for cells in split_cells(heading) if re.search("[,;\t]", heading) else words, words:
        found = [_column(cell, wanted) for cell in cells]
        if cells is words and width == len(wanted):
            found = [each for each in found if each[0]]  # the rest is a remark, such as "columns:"
        names = [name for name, _ in found]
        if all(names.count(name) == 1 for name in wanted):
            indices = [names.index(name) for name in wanted]
            return Columns(indices, [_units_per_si(*found[n]) for n in indices], len(found))
    return None


def contradicts(heading: str, wanted: list[str], width: int) -> bool:
    """Whether a heading that is only partly understood speaks against the usual order or units."""
    cells = next((x for x in (split_cells(heading), _words(heading)) if len(x) == width), None)
    if cells is None:
        # It may name whole vectors, as in "time accel gyro".
        words = _words(heading)
        named = [
            _column(word, wanted)[0] or _column(f"{_parts(word)[0]}x", wanted)[0] for word in words
        ]
        ranks = [wanted.index(name) for name in named if name]
        distinct = len(set(ranks)) == len(ranks)
        return distinct and 3 * len(ranks) > 2 * len(words) and ranks != sorted(ranks)
    signs = faults = 0
    for cell, usual in zip(cells, wanted, strict=False):
        (name, unit), word = _column(cell, wanted), _parts(cell)[0]
        if axis := re.search(r"(?i)(?:^|[\W_])([xyzw])$|^\w?([xyzw])$", word):
            signs += 1
            faults += (axis[1] or axis[2]).lower() != usual[-1]
        if re.fullmatch(r"q(uat)?\d", _plain(word)):  # the scalar may be the first or the last
            return True
        if name and len(_plain(word)) > 1:
            signs += 1
            faults += name != usual
        faults += bool(unit) and _known_unit(usual, unit) not in (None, 1)
    return signs > 2 and faults > 0  # a remark may happen to have as many words


def _words(heading: str) -> list[str]:
    """A unit in brackets stays with the word before it."""
    return [word[0] for word in re.finditer(rf'[^\s,;"(\[]+(?:{_BRACKETS})?', heading)]


def _plain(text: str) -> str:
    return re.sub(r"[^\w°]|_", "", text.lower())


def _parts(cell: str) -> tuple[str, str]:
    """The name, and what stands in brackets."""
    unit = re.search(_BRACKETS, cell := cell[:200])
    return re.sub(_BRACKETS, "", cell), unit[1] if unit else ""


def _column(cell: str, wanted: list[str]) -> tuple[str, str]:
    """Which of the wanted columns a cell names, if any, and its unit, as in `t [ms]` or `t_ms`."""
    text, unit = _parts(cell)
    if name := _name(_plain(text), wanted):
        return name, unit
    for gap in re.finditer(r"[_\s/]", text):
        name, suffix = _name(_plain(text[: gap.start()]), wanted), text[gap.end() :]
        if name and _known_unit(name, suffix):
            return name, suffix
    return "", unit


def _name(word: str, wanted: list[str]) -> str:
    names = [word, _TIME if re.fullmatch(_TIME_NAMES, word) else ""]
    if re.fullmatch("[xyz]", word):
        names.append(f"t{word}")
    for letter, vector in _VECTOR_NAMES.items():
        for stem, axis in (word[:-1], word[-1:]), (word[1:], word[:1]):  # gyro_x, or x_gyro
            if re.fullmatch(vector, stem) and axis in ("x", "y", "z", "w"):
                names.append(letter + axis)
    return next((name for name in names if name in wanted), "")


def _units(name: str) -> dict[str, float]:
    vector = re.fullmatch("([tqwa])[xyzw]", name)
    return _UNITS_PER_SI.get(vector[1] if vector else name, {})


def _known_unit(name: str, unit: str) -> float | None:
    units = _units(name).items()
    return next((count for names, count in units if re.fullmatch(names, _plain(unit))), None)


def _units_per_si(name: str, unit: str) -> float:
    """A remark in brackets, such as a frame's name, is no unit."""
    if count := _known_unit(name, unit):
        return count
    if _units(name) and re.fullmatch("ft|feet|in|inch(es)?|km|min|h|rpm|mg|deg|°", _plain(unit)):
        raise InputError(f"{name} is in {unit!r}; write it in seconds, metres and radians")
    return 1
