"""Find the table in a file's rows: under any title, without empty rows, and with its decimal mark."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from .parsing import NUMBER_READERS, Spelling, decimal_mark
from .table import Table, as_text, matcher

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
    every = [np.concatenate([block[:, k] for block in blocks]) for k in range(len(header[1]))]
    blocks.clear()
    decimal: Any = wanted.decimal or _decimal_mark(top, every, comma_separated)
    titles = [as_text(cell).strip() for cell in header[1]]
    verbatim = wanted.positions(titles)
    names, columns = [], []
    for position, (title, cells) in enumerate(zip(titles, every, strict=True)):
        if title or (cells != "").any():
            names.append(title or f"Unnamed: {position}")
            columns.append(_column(cells, decimal, position in verbatim))
    among = tuple(line for line in empty if line < lines[-1])
    return Table(tuple(names), columns, lines=np.array(lines), empty_lines=among, decimal=decimal)


def _filled(cells: list[Any]) -> int:
    return sum(bool(str(cell).strip()) for cell in cells)


def _extent(cells: list[Any]) -> int:
    return max((k + 1 for k, cell in enumerate(cells) if cell != ""), default=0)


def _header_place(top: list[Row]) -> int:
    """The first row that is about as full as the later ones, or that lacks only an index's name."""
    rows = [cells for _, cells in top]
    later = list(filter(_filled, rows[len(rows) // 2 :]))
    most, reach = max(map(_filled, later), default=0), min(map(_extent, later), default=0)
    full = [
        place
        for place, count in enumerate(map(_filled, rows))
        if count > _TITLE_SHARE * most or (0 < count == most - 1 and rows[place][0] == "")
    ]
    # A title with a comma in it has too few fields. So may a header, but numbers follow that.
    whole = next((place for place in full if len(rows[place]) >= reach), 0)
    return full[0] if full and _numbers(rows[whole]) else whole


def _numbers(cells: list[Any]) -> list[float]:
    read = (NUMBER_READERS["."](as_text(cell).strip().replace(",", ".")) for cell in cells)
    return [number for number in read if number is not None]


def _body(
    header: Row, rows: Iterator[Row], dtype: Any
) -> tuple[list[np.ndarray], list[int], list[int]]:
    """The rows that hold anything, as matrices; their lines; and those of rows of empty fields."""
    width, named = len(header[1]), _extent(header[1])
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
    texts, numbers = list(map(as_text, header[1])), _numbers(header[1])
    steps = np.diff(numbers)
    axis = len(steps) > _AXIS_STEPS and ((steps > 0).all() or (steps < 0).all())
    if axis or numbers == list(range(len(numbers))):
        return
    fractions = any(re.search(r"\d[.,]\d", text) for text in texts)
    if len(numbers) == len(texts) or (fractions and len(numbers) > len(texts) / 2):
        raise ValueError(f"line {header[0]} holds numbers: add a header that names the columns")


def _holding(mark: str, columns: list[np.ndarray]) -> Iterator[str]:
    """The distinct cells of text that hold a mark."""
    for cells in columns:
        cells = cells if cells.dtype == object else cells[np.strings.find(cells, mark) >= 0]
        yield from {
            cell.strip() for cell in cells.tolist() if isinstance(cell, str) and mark in cell
        }


def _decimal_mark(top: list[Row], columns: list[np.ndarray], comma_separated: bool) -> Spelling:
    """What the file's numbers show. Only where a comma is at stake are all the rows searched."""
    if not any(decimal_mark(cell) == "," for cell in _holding(",", columns)):
        first = (cell.strip() for _, cells in top for cell in cells if isinstance(cell, str))
        return "." if "." in map(decimal_mark, first) else ""
    if "." in map(decimal_mark, _holding(".", columns)):
        return ""
    # Among commas, a quoted "1,2" is as likely to be a list as a number.
    return "perhaps ," if comma_separated else ","


def _column(cells: np.ndarray, decimal: Spelling, verbatim: bool) -> np.ndarray:
    """Floats, if the column plainly holds numbers. Otherwise text, for the schema to read."""
    from_sheet = cells.dtype == object
    in_doubt = "," in decimal and (not from_sheet or str in map(type, cells))
    if not verbatim and not in_doubt:
        with contextlib.suppress(ValueError, TypeError):
            gaps = cells == ""
            return (np.where(gaps, "nan", cells) if gaps.any() else cells).astype(float)
    # A sheet's true numbers are spelled as the text among them is.
    commas = from_sheet and (in_doubt or "," in map(decimal_mark, _holding(",", [cells])))

    def text(cell: Any) -> str | None:
        plain = as_text(cell).strip()
        return plain.replace(".", ",") if commas and isinstance(cell, float) else plain or None

    return np.array([text(cell) for cell in cells.tolist()], object)
