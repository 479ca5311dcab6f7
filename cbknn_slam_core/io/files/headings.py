"""What the names and units in a table's heading mean."""

import math
import re
from typing import NamedTuple

from cbknn_slam_core.errors import InputError

_TIME = "timestamp"
_TIME_NAMES = r"t|ts|secs?|seconds|(unix|ros)?time|(time)?stamps?|.*headerstamp|(tv|.*stamp)secs?"
_FRACTIONS = rf"(?:{_TIME_NAMES}|tv)?((?:[mnuµμ]|milli|micro|nano)s(?:ec(?:ond)?s?)?)"
"""What follows the whole seconds, as in `sec, nanosec`."""
_VECTOR_NAMES = {
    "t": "t|p|pos|trans|prsr|.*(position|translation)",
    "q": "q|quat|rot|qrs|.*(quaternion|orientation|rotation)",
    "w": "(imu)?(w|g|gyro?|gyroscope|omega|alpha|ang|angvel|rotationrate)|wrss"
    "|.*angular(velocity|rate)",
    "a": "(imu)?(a|acc|accel|accelerometer|lin|linacc)|arss|.*acceleration",
}
"""By the letter that our own columns begin with. Those with `rs` are EuRoC's."""
_VECTOR_HINTS = {
    "t": "pos(?!e)|trans",
    "q": "quat|orient",
    "w": r"gyr|^ang|angular|rate|omega|^[wg]\d$",
    "a": r"acc|^lin|linear|force|^a\d$",
}
"""Parts of names that we do not know, which still tell the vector."""
_SECOND, _METRE = "(s|sec(ond)?s?)", "(m|met(re|er)s?)"
_DEGREE, _PER_SECOND = "(deg(ree)?s?|[°º])", f"((p|per)?{_SECOND}1?)?"
_GRAVITY = 9.80665
_UNITS_PER_SI: dict[str, dict[str, float]] = {
    _TIME: {
        _SECOND: 1,
        f"(m|milli){_SECOND}": 1e3,
        f"([uµμ]|micro){_SECOND}": 1e6,
        f"(n|nano){_SECOND}": 1e9,
    },
    "t": {_METRE: 1, f"(c|centi){_METRE}": 100, f"(m|milli){_METRE}": 1000},
    "q": {"|1|quat(ernion)?|unit(less)?": 1},
    "w": {
        f"rad(ian)?s?{_PER_SECOND}|1s": 1,
        f"(m|milli)rad(ian)?s?{_PER_SECOND}": 1e3,
        f"{_DEGREE}{_PER_SECOND}|dps": 180 / math.pi,
        f"(m|milli)({_DEGREE}{_PER_SECOND}|dps)": 180e3 / math.pi,
    },
    "a": {
        f"{_METRE}(p|per)?{_SECOND}([2²]|squared|{_SECOND})": 1,
        "gs?": 1 / _GRAVITY,
        "(m|milli)g": 1e3 / _GRAVITY,
    },
}
_OTHER_UNITS = "ft|feet|in|inch(es)?|km|min(ute)?s?|h|hours?|rpm|rps|lsb|counts?|ticks?|gal"
_REMARKS = (
    "world|global|local|map|odom(etry)?|body|base(link)?|cam(era)?|imu|sensor|robot|[a-z]*frame"
    "|enu|ned|flu|frd|east|north|up|down|left|right|forward|roll|pitch|yaw|scalar|real"
    "|utc|gps|unix(time)?|epoch|posix|ros|float(32|64)?|double|si|the|link|time"
)
"""What may stand in brackets and is no unit."""
_BRACKETS = r"\s*[(\[]([^()\[\]]*)[)\]]"


class Columns(NamedTuple):
    indices: list[int]
    units_per_si: list[float]
    width: int
    """How many cells a row has."""
    fraction: tuple[int, float] | None = None
    """The index and the units per second of a column that may follow the whole seconds."""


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
        fraction = _fraction(cells, found) if len(found) == len(cells) else None
        names = ["" if fraction and n == fraction[0] else x for n, (x, _) in enumerate(found)]
        if all(names.count(name) == 1 for name in wanted):
            indices = [names.index(name) for name in wanted]
            units = [_units_per_si(*found[n]) for n in indices]
            return Columns(indices, units, len(found), fraction)
    return None


def _fraction(cells: list[str], found: list[tuple[str, str]]) -> tuple[int, float] | None:
    seconds = [
        n for n, (x, unit) in enumerate(found) if x == _TIME and _known_unit(x, unit or "s") == 1
    ]
    for index, cell in enumerate(cells):
        if set(seconds) - {index} and (match := re.fullmatch(_FRACTIONS, _plain(cell[:200]))):
            return index, _units_per_si(_TIME, match.groups()[-1])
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
        elif hints := _hinted_vectors(word, wanted):
            signs += 1
            faults += usual == _TIME or usual[0] not in hints
        suffix = re.split(r"[_\s/]", word)[1:]
        for each in unit, *("".join(suffix[n:]) for n in range(len(suffix))):
            if _known_unit(usual, each) not in (None, 1):
                return True
            faults += bool(re.fullmatch(_OTHER_UNITS, _plain(each)))
        if unit:
            signs += 1
            faults += not _known_unit(usual, unit)
    return signs > 2 and faults > 0  # a remark may happen to have as many words


def _hinted_vectors(word: str, wanted: list[str]) -> list[str]:
    hints = _VECTOR_HINTS.items()
    return [x for x, hint in hints if f"{x}x" in wanted and re.search(hint, _plain(word))]


def _words(heading: str) -> list[str]:
    """A unit in brackets stays with the word before it."""
    return [word[0] for word in re.finditer(rf'[^\s,;"(\[]+(?:{_BRACKETS})?', heading)]


def _plain(text: str) -> str:
    return re.sub(r"[^\w°]|_", "", text.lower())


def _parts(cell: str) -> tuple[str, str]:
    """The name, and what stands in brackets, unless that is a remark such as a frame's name."""
    units = filter(None, map(_without_remarks, re.findall(_BRACKETS, cell := cell[:200])))
    return re.sub(_BRACKETS, "", cell), next(units, "")


def _without_remarks(text: str) -> str:
    """The unit in `in m`, `m, world` or `s since the start`. A lone digit is a vector's length."""
    text = re.sub(r"(?i)^in\s|\bsince\b.*", "", text)
    rest = " ".join(word for word in text.split() if not re.fullmatch(_REMARKS, _plain(word)))
    return "" if re.fullmatch(r"\d?", _plain(rest)) else rest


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
    if count := _known_unit(name, unit):
        return count
    if unit and _units(name):
        raise InputError(
            f"{name} is in {unit!r}, which is not a known unit; "
            "write it in seconds, metres and radians"
        )
    return 1
