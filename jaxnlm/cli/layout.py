"""Find the table in a file's rows: under any title, without empty rows, and with its decimal mark."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from ..pipeline.parsing import NUMBER_READERS, Spelling, decimal_marks
from ..pipeline.table import Table, as_text, matcher

# The line that a row starts on, and its cells. An empty cell is "".
Row = tuple[int, list[Any]]

_TOP_ROWS = 30
_BLOCK_CELLS = 2**18
# A title fills less than this share of the cells that the fullest row does.
_TITLE_SHARE = 0.6
_AXIS_STEPS = 8


class Wanted(NamedTuple):
    """The columns to keep as they are written, and the decimal mark if the user gave it."""

    verbatim: tuple[str, ...]
    decimal: str | None

    def positions(self, names: Sequence[str]) -> set[int | None]:
        return set(map(matcher(names), self.verbatim))


def table_of(
    rows: Iterator[Row], wanted: Wanted, *, text_only: bool = True, comma_separated: bool = False
) -> Table:
    """The table in `rows`, whose cells may also be numbers unless `text_only`."""
    top: list[Row] = []
    for row in rows:
        top += [row] if top or _filled(row[1]) else []
        if len(top) > _TOP_ROWS and _filled(row[1]):
            break
    header, *top = top[_header_place(top) :] or [(0, [])]
    dtype = np.dtypes.StringDType() if text_only else object
    blocks, lines, empty = _body(header, chain(top, rows), dtype)
    if not lines:
        raise ValueError("it needs a header and at least one row")
    _refuse_numbers(header)
    decimal: Any = wanted.decimal or _decimal_mark(top, comma_separated)
    titles = [as_text(cell).strip() for cell in header[1]]
    verbatim = wanted.positions(titles)
    names, columns = [], []
    for position, title in enumerate(titles):
        cells = np.concatenate([block[:, position] for block in blocks])
        if title or (cells != "").any():
            names.append(title or f"Unnamed: {position}")
            plain = decimal in ("", ".") or not (text_only or str in map(type, cells))
            columns.append(_column(cells, plain and position not in verbatim))
    among = tuple(line for line in empty if line < lines[-1])
    return Table(tuple(names), columns, lines=np.array(lines), empty_lines=among, decimal=decimal)


def _filled(cells: list[Any]) -> int:
    return sum(bool(str(cell).strip()) for cell in cells)


def _header_place(top: list[Row]) -> int:
    """The first row that is about as full as any, or that lacks only an index's name."""
    counts = [_filled(cells) for _, cells in top]
    most = max(counts, default=0)
    for place, count in enumerate(counts):
        if count > _TITLE_SHARE * most or (0 < count == most - 1 and top[place][1][0] == ""):
            return place
    return 0


def _body(
    header: Row, rows: Iterator[Row], dtype: Any
) -> tuple[list[np.ndarray], list[int], list[int]]:
    """The rows that hold anything, as matrices; their lines; and those of rows of empty fields."""
    width = len(header[1])
    named = max((k + 1 for k, cell in enumerate(header[1]) if cell != ""), default=0)
    lines: list[int] = []
    empty: list[int] = []

    def whole_rows() -> Iterator[list[Any]]:
        for line, cells in rows:
            # In a file of one column, "" is how a missing value is written.
            if not any(str(cell).strip() for cell in cells) and (width, cells) != (1, [""]):
                empty.extend([line] * (len(cells) > 1))
                continue
            if len(cells) < named or (len(cells) > width and _filled(cells[width:])):
                raise ValueError(
                    f"line {line} has {len(cells)} fields, but the header on line {header[0]} has {named}"
                )
            lines.append(line)
            yield cells if len(cells) == width else (cells + [""] * width)[:width]

    source, blocks = whole_rows(), []
    while block := list(islice(source, 1 + _BLOCK_CELLS // max(width, 1))):
        blocks.append(np.array(block, dtype))
    return blocks, lines, empty


def _refuse_numbers(header: Row) -> None:
    """Numbers are names only if they count the columns, or run along an axis as wavelengths do."""
    texts = [as_text(cell).strip().replace(",", ".") for cell in header[1]]
    numbers = [n for n in map(NUMBER_READERS["."], texts) if n is not None]
    steps = np.diff(numbers)
    axis = len(steps) > _AXIS_STEPS and ((steps > 0).all() or (steps < 0).all())
    if axis or numbers == list(range(len(numbers))):
        return
    fractions = any(re.search(r"\d\.\d", text) for text in texts)
    if len(numbers) == len(texts) or (fractions and len(numbers) > len(texts) / 2):
        raise ValueError(f"line {header[0]} holds numbers: add a header that names the columns")


def _decimal_mark(top: list[Row], comma_separated: bool) -> Spelling:
    marks = decimal_marks(c.strip() for _, cells in top for c in cells if isinstance(c, str))
    if "," not in marks:
        return "." if marks else ""
    if "." in marks:
        return ""
    # Among commas, a quoted "1,2" is as likely to be a list as a number.
    return "perhaps ," if comma_separated else ","


def _column(cells: np.ndarray, plain: bool) -> np.ndarray:
    """Floats, if the column is `plain` and all numbers. Otherwise text, for the schema to read."""
    if plain:
        with contextlib.suppress(ValueError, TypeError):
            gaps = cells == ""
            return (np.where(gaps, "nan", cells) if gaps.any() else cells).astype(float)
    return np.array([as_text(cell).strip() or None for cell in cells.tolist()], object)
