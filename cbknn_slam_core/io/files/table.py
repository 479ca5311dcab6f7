"""Tables of numbers. A heading says which column is which, even if it is a comment."""

import math
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.files.headings import Columns, columns_by_name, contradicts, split_cells
from cbknn_slam_core.io.files.text_file import (
    MAX_TABLE_BYTES,
    SEPARATORS,
    Line,
    located,
    not_numbers,
    read_lines,
)


class Table(NamedTuple):
    places: list[str]
    """Each row's file and line."""
    rows: np.ndarray
    """(rows, names) finite numbers, in seconds, metres and radians."""


def read_table(
    path: Path, names: str, limit: int = MAX_TABLE_BYTES, headed: bool = False, unused: int = 0
) -> Table:
    """The columns with these `names`, which are separated by spaces.

    Unless it must be `headed`, a table may also have them in that order, and then `unused` more.
    """
    wanted, lines = names.split(), read_lines(path, limit)
    above, first = _up_to_numbers(lines)
    if first is None:
        if texts := [line for line in above if line.row][1:]:
            raise not_numbers(texts[-1].place, texts[-1].row, f"'{names}'")
        raise InputError(f"{path} has no rows; write '{names}' on each line")
    width = len(_cells(first.row))
    heading, columns = _named_columns(above, wanted, width)
    if columns is None:
        if headed:
            raise InputError(f"{path} has no heading with the columns {', '.join(wanted)}")
        columns = Columns(list(range(len(wanted))), [1.0] * len(wanted), len(wanted) + unused)
        _check_usual_order(above, wanted, columns.width)
    elif width == columns.width + unused:
        columns = columns._replace(width=width)
    body = [line for line in chain([first], lines) if line.row and line.row != heading]
    rows = np.array([_numbers(line, columns, names, bool(heading)) for line in body])
    rows = rows / columns.units_per_si
    if "timestamp" in wanted and columns.width > len(wanted) + unused:
        time = wanted.index("timestamp")
        rows[:, time] += _fractions(body, columns, rows[:, time], names)
    return Table([line.place for line in body], rows)


def _fractions(body: list[Line], columns: Columns, stamps: np.ndarray, names: str) -> np.ndarray:
    """What another column adds to stamps that are whole seconds."""
    whole = not (stamps % 1).any()
    if whole and columns.fraction:
        index, per_second = columns.fraction
        column = columns._replace(indices=[index])
        parts = np.array([_numbers(line, column, names, True)[0] for line in body]) / per_second
        if (np.abs(parts - stamps) < 1).all():  # it is the whole time again, in a finer unit
            return parts - stamps
        if (wrong := (parts < 0) | (parts >= 1)).any():
            raise InputError(f"{body[wrong.argmax()].place}: the part of a second is not below 1 s")
        return parts
    if whole and len({line.row for line in body}) > 2 * len(set(stamps)):
        raise InputError(
            f"{body[0].place}: the stamps are whole seconds, and repeat; "
            "give them decimals, or call their two columns sec and nanosec"
        )
    return np.zeros(len(body))


def _up_to_numbers(lines: Iterator[Line]) -> tuple[list[Line], Line | None]:
    """The lines above the first row that is mostly numbers, and that row."""
    above: list[Line] = []
    for line in lines:
        cells = _cells(line.row)
        if 2 * sum(map(_is_number, cells)) > len(cells):
            return above, line
        above.append(line)
    return above, None


def _named_columns(above: list[Line], wanted: list[str], width: int) -> tuple[str, Columns | None]:
    """The last line that names all the columns. Only titles stand above it."""
    for rank, line in reversed(list(enumerate(above))):
        with located(line.place):
            columns = columns_by_name(line.row or line.comment, wanted, width)
        if columns:
            if below := [each for each in above[rank + 1 :] if each.row not in ("", line.row)]:
                raise not_numbers(below[0].place, below[0].row, f"'{' '.join(wanted)}'")
            return line.row or line.comment, columns
    return "", None


def _check_usual_order(above: list[Line], wanted: list[str], width: int) -> None:
    """One line of names that we do not know may stand above the numbers."""
    names = " ".join(wanted)
    for line in above:
        if contradicts(line.row or line.comment, wanted, width):
            raise InputError(
                f"{line.place}: the heading {(line.row or line.comment)[:80]!r} is not understood, "
                "and speaks against the usual order or units; "
                f"call the columns {names}, in any order"
            )
    for rank, line in enumerate(line for line in above if line.row):
        if rank or any(map(_is_number, _cells(line.row))):
            raise not_numbers(line.place, line.row, f"'{names}'")


def _numbers(line: Line, columns: Columns, names: str, headed: bool) -> list[float]:
    cells = _under_heading(line, columns.width) if headed else _cells(line.row)
    try:
        numbers = [float(cells[n]) for n in columns.indices] if len(cells) == columns.width else []
    except ValueError:
        numbers = []
    if not numbers or not all(map(math.isfinite, numbers)):
        raise not_numbers(line.place, line.row, f"'{names}'")
    return numbers


def _under_heading(line: Line, width: int) -> list[str]:
    """Columns that we do not use may be empty, or hold text with spaces."""
    cells, words = split_cells(line.row), _cells(line.row)
    if len(cells) != width == len(words) and all(cells[1:]):
        return words  # its separators are mixed
    if len(cells) > width:
        raise InputError(
            f"{line.place}: {len(cells)} cells stand under {width} headings; "
            "write numbers with a decimal point and no comma"
        )
    separated = re.search("[,;\t]", line.row)
    return cells + [""] * (width - len(cells)) if separated else cells


def _cells(row: str) -> list[str]:
    """Split at every separator. A decimal comma then shows as a cell too many."""
    return re.split(SEPARATORS, row.replace('"', "").strip(" \t,;"))


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
