"""Text files that list images by their times, as TUM's benchmark brought them in."""

import re
from os.path import exists, isfile  # unlike Path's, they take any text for a name
from pathlib import Path

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.datasets.image_files import FilePair
from cbknn_slam_core.io.datasets.image_folder import ASSUMED_RATE
from cbknn_slam_core.io.files.text_file import SEPARATORS, ErrorCell, list_folder, read_rows
from cbknn_slam_core.io.pairing import pair_by_stamp

_SECONDS = r"\d{1,11}(?:\.\d*)?(?:[eE][+-]?0?\d)?(?!,\d+[\s;])"  # no decimal comma
_HEADING = re.compile(r"[^\d.]+")
_ROW = re.compile(f"({_SECONDS}){SEPARATORS}(.+)")
_PAIR_ROW = re.compile(
    rf'({_SECONDS}){SEPARATORS}([^\s,;].{{0,4095}}?\.[a-zA-Z]{{3,4}}"?){SEPARATORS}{_ROW.pattern}'
)


class StrayIndex(InputError):
    """The file is missing, is no index at all, or lists none of the images that are there."""


def indexed_pairs(color: Path, depth: Path, every_depth: bool) -> tuple[list[FilePair], int, float]:
    """The pairs from one index of each kind, the number of colour images, and the unit of time."""
    colors, depths = (_rows(path, _ROW, "seconds filename") for path in (color, depth))
    tick = _tick(colors + depths)
    stamps = [tick * np.array([float(row[0]) for row in rows]) for rows in (colors, depths)]
    try:
        paired = pair_by_stamp(stamps[0], stamps[1], every_depth)
    except InputError as error:
        real = _lists_an_image(color, colors) and _lists_an_image(depth, depths)
        raise (InputError if real else StrayIndex)(f"{color} and {depth.name}: {error}") from None
    pairs = [
        FilePair(
            float(stamps[0][i]),
            _image(color, colors[i][1]),
            _image(depth, depths[j][1]),
            float(stamps[1][j]),
        )
        for i, j in paired
    ]
    return _present(pairs, color), len(set(stamps[0])), tick


def find_associations(folder: Path) -> Path | None:
    names = (path for path in list_folder(folder) if path.suffix.lower() == ".txt")
    return next((path for path in names if "associat" in path.name.lower()), None)


def associated_pairs(path: Path) -> tuple[list[FilePair], float]:
    """The pairs that TUM's associate.py lists, in either order, and their unit of time."""
    rows = _rows(path, _PAIR_ROW, "seconds filename seconds filename")
    first, second = (name.lower().count("depth") for name in rows[0][1::2])
    if first > second or (first == second and re.search("(?i)rgb|colou?r|jpe?g", rows[0][3])):
        rows = [(*row[2:], *row[:2]) for row in rows]
    tick = _tick(rows)
    pairs = {
        float(t): FilePair(float(t) * tick, _image(path, a), _image(path, b), float(u) * tick)
        for t, a, u, b in reversed(rows)
    }
    return _present([pairs[stamp] for stamp in sorted(pairs)], path), tick


def _tick(rows: list[tuple[str, ...]]) -> float:
    """A second, or a frame where the rows only count frames."""
    counted = all(float(row[0]).is_integer() and float(row[0]) < 1e9 for row in rows)
    return 1 / ASSUMED_RATE if counted else 1.0


def _rows(path: Path, form: re.Pattern[str], meaning: str) -> list[tuple[str, ...]]:
    if not path.exists():
        raise StrayIndex(f"{path} is missing")
    try:
        lines = list(read_rows(path))
    except ErrorCell:
        raise
    except InputError as error:
        raise StrayIndex(str(error)) from None
    if len(lines) > 1 and _HEADING.fullmatch(lines[0][1]):
        del lines[0]
    rows, fault = [], ""
    for place, row in lines:
        if match := form.fullmatch(row):
            rows.append(match.groups())
        else:
            fault = fault or f"{place}: expected '{meaning}', found {row[:80]!r}"
    if not rows:
        raise StrayIndex(fault or f"{path} lists no images")
    if fault:
        raise (InputError if _lists_an_image(path, rows) else StrayIndex)(fault)
    return rows


def _lists_an_image(index: Path, rows: list[tuple[str, ...]]) -> bool:
    return any(isfile(_image(index, row[1])) for row in rows)  # noqa: PTH113


def _image(index: Path, name: str) -> Path:
    return index.parent / name.strip('"').replace("\\", "/")


def _present(pairs: list[FilePair], index: Path) -> list[FilePair]:
    if not any(exists(pair.color) and exists(pair.depth) for pair in pairs):  # noqa: PTH110
        names = " and ".join(repr(path.name[:80]) for path in (pairs[0].color, pairs[0].depth))
        raise StrayIndex(f"the images listed in {index.parent}, such as {names}, are missing")
    return pairs
