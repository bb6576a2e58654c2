"""Find the table in a file's rows: under any title and units, without empty rows or totals."""

import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .parsing import MISSING, as_number
from .table import Spelling
from .text import fold

# The line that a row starts on, and its cells.
Row = tuple[int, list[str]]
# Rows of text, and the line of each.
Block = tuple[pa.Table, np.ndarray]

_TOP_ROWS = 30
# A title fills less than this share of the cells that the fullest row does.
_TITLE_SHARE = 0.6
_AXIS_STEPS, _EVIDENT_CELLS = 8, 5000
_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum|summe|gesamt|mean|average|合計|合计|итого):?")


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _extent(cells: list[str]) -> int:
    return max((k + 1 for k, cell in enumerate(cells) if cell.strip()), default=0)


def _number(cell: str) -> float:
    return np.fmax.reduce(as_number(fold(cell)))


def _is_number(cell: str) -> bool:
    return not np.isnan(_number(cell))


def find_header(rows: Iterator[Row]) -> tuple[Row, Row]:
    """The header, and the first row of data."""
    top = list(islice((row for row in rows if _filled(row[1])), _TOP_ROWS))
    later = [cells for _, cells in top[len(top) // 2 :]]
    most, reach = max(map(_filled, later), default=0), min(map(_extent, later), default=0)
    # It is about as full as the later rows, or lacks only an index's name.
    full = [
        place
        for place, (_, cells) in enumerate(top)
        if _filled(cells) > _TITLE_SHARE * most or (_filled(cells) == most - 1 and not cells[0])
    ]
    # A title with a comma in it has too few fields. So may a header, but numbers follow that.
    place = next((place for place in full if len(top[place][1]) >= reach), 0)
    place = full[0] if full and any(map(_is_number, top[place][1])) else place
    if len(top) < place + 2:
        raise ValueError("it needs a header and at least one row")
    header, *body = top[place:]
    _refuse_data(header, [cells for _, cells in body if cells != header[1]])
    if len(body) > 2 and _holds_units(body[0][1], [cells for _, cells in body[1:]]):
        warnings.warn(
            f"line {body.pop(0)[0]} is skipped: it holds units, or more of the header", stacklevel=1
        )
    return header, body[0]


def _refuse_data(header: Row, body: list[list[str]]) -> None:
    """Numbers are names only if they count the columns, or run along an axis as wavelengths do."""
    line, cells = header
    numbers = [value for value in map(_number, cells) if value == value]
    steps = np.diff(numbers)
    if (len(steps) > _AXIS_STEPS and abs(np.sign(steps).sum()) == len(steps)) or (
        numbers and numbers == [*range(len(numbers))] and len(set(cells)) == len(cells)
    ):
        return
    below = zip(cells, zip(*body, strict=False), strict=False)
    recurring = sum(cell in own for cell, own in below if not _is_number(cell))
    fractions = any(re.search(r"\d[.,]\d", cell) for cell in cells)
    if len(numbers) + recurring == len(cells) or (
        fractions and len(numbers) + recurring > len(cells) / 2
    ):
        raise ValueError(f"line {line} holds data: add a header that names the columns")


def _holds_units(cells: list[str], later: list[list[str]]) -> bool:
    """Whether a row has words above the columns of numbers, and nothing that any column repeats."""
    above = []
    for cell, own in zip(cells, zip(*later, strict=False), strict=False):
        if fold(cell) in MISSING:
            continue
        if cell in own or _is_number(cell):
            return False
        if (filled := [text for text in own if fold(text) not in MISSING]) and all(
            map(_is_number, filled)
        ):
            above.append(cell)
    return any(not re.match(r"\s*[-+.,]?\d", cell) for cell in above) and (
        len(above) > 1 or _filled(cells) < len(cells)
    )


def block_of(rows: Iterable[Row], header: Row) -> Block:
    """Rows of cells as a block, if they have as many as the header."""
    width, named = len(header[1]), _extent(header[1])
    lines, padded = [], []
    for line, cells in rows:
        if _filled(cells) and (len(cells) < named or _filled(cells[width:])):
            raise ValueError(
                f"line {line} has {len(cells)} fields, but the header on line {header[0]} has {named}"
            )
        lines.append(line)
        # In a file of one column, "" is how a missing value is written.
        padded.append(
            cells
            if (width, cells) == (1, [""])
            else [own or None for own in cells[:width]] + [None] * (width - len(cells))
        )
    columns = [pa.array(own, pa.string()) for own in zip(*padded, strict=True)]
    return pa.table(columns, [*map(str, range(width))]), np.array(lines)


def blank_rows(cells: pa.Table) -> np.ndarray:
    """Which rows hold nothing."""
    blank = np.ones(len(cells), bool) if cells.num_columns > 1 else cells[0].is_null().to_numpy()
    for column in cells.itercolumns():
        if blank.any():
            blank = (
                blank & pc.equal(pc.ascii_trim_whitespace(column), "").fill_null(True).to_numpy()
            )
    return blank


def without_totals(cells: pa.Table, lines: np.ndarray) -> Block:
    """The end of a table, without last rows that hold only numbers and a word such as "Total"."""
    while len(cells) > 2:
        last = [(own[-1].as_py() or "", own) for own in cells.itercolumns()]
        words = [
            (text, own) for text, own in last if fold(text) not in MISSING and not _is_number(text)
        ]
        if (
            len(words) != 1
            or not _TOTAL.fullmatch(fold(words[0][0]))
            or pc.index(words[0][1], words[0][0]).as_py() < len(cells) - 1
        ):
            break
        warnings.warn(
            f"line {lines[-1]} is skipped: it holds totals ({words[0][0]!r})", stacklevel=1
        )
        cells, lines = cells[:-1], lines[:-1]
    return cells, lines


def decimal_mark(cells: pa.Table, comma_separated: bool) -> Spelling:
    """The mark that a file's first numbers show."""
    every: Any = pa.concat_arrays([chunk for own in cells.itercolumns() for chunk in own.chunks])
    holding = [
        pc.unique(every.filter(pc.match_substring_regex(every, rf"\d\{mark}\d"))) for mark in ".,"
    ]

    def shows(way: int) -> bool:
        readings = (
            np.isnan(as_number(fold(cell.as_py()))) for cell in islice(holding[way], _EVIDENT_CELLS)
        )
        return any(unread[1 - way] and not unread[way] for unread in readings)

    point, comma = shows(0), shows(1)
    if comma:  # among commas, a quoted "1,2" is as likely to be a list as a number
        return "" if point else "unclear" if comma_separated else ","
    return "." if point or (comma_separated and not len(holding[1])) else ""
