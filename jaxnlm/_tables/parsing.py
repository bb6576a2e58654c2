"""Read a column of text as numbers or dates, if that is what it holds."""

import datetime
import re
from collections.abc import Callable
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

# How numbers or dates are written: their decimal mark, or their order; "" if it is not known.
Spelling = Literal["", ".", ",", "perhaps ,", "month first", "day first"]

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "nil", "missing", "<na>", "\\n"}
    | {"?", ".", "..", "-", "--", "–", "—", "#n/a", "#na", "#div/0!", "#value!", "#num!"}
)
_TRUTH = {"true": 1.0, "false": 0.0}
_ORNAMENTS = str.maketrans({"−": "-"} | dict.fromkeys("$€£¥%"))
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?([-/.])\d\d?\2(\d\d){{1,2}}"
    rf"|\d\d?[- ]({_MONTHS})\w*\.?[- ,]+(\d\d){{1,2}}|({_MONTHS})\w*\.? \d\d?,? \d{{4}})"
    r"(,?[ t]\d\d?:\d\d[\d:.+\- apmzutc]*)?"
)
_QUANTITY = re.compile(r"[<>~≈≤≥]? ?[-+]?[\d.,]+ ?[^\d\s]{0,6}")
_CLOCK = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?")
_FRACTION = re.compile(r"\d[.,]\d")
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


class Unreadable(ValueError):
    """A cell that does not fit its column. `cell` lets the caller say where it is."""

    def __init__(self, cell: str, reason: str) -> None:
        super().__init__(reason)
        self.cell = cell


class Reading(NamedTuple):
    """The values of a column's distinct cells, whether they are numbers or dates, and their spelling."""

    kind: str
    values: np.ndarray
    spelling: Spelling = ""


def _number_reader(decimal: str, groups: str) -> Callable[[str], float | None]:
    digits = rf"(?:[1-9]\d{{0,2}}(?:[{groups} '’]\d{{3}})+|\d*)"
    pattern = re.compile(
        rf"[-+]?(?:(?=\{decimal}?\d){digits}(?:\{decimal}\d*)?(?:e[-+]?\d+)?|inf(?:inity)?)"
    )
    plain = str.maketrans({decimal: "."} | dict.fromkeys(groups + " '’"))

    def read(cell: str) -> float | None:
        bare = cell.translate(_ORNAMENTS).strip()
        if bare.startswith("(") and bare.endswith(")"):  # an accountant's negative
            bare = "-" + bare[1:-1]
        if not pattern.fullmatch(bare):
            return _TRUTH.get(cell, _time_of_day(cell))
        # A spreadsheet holds 5% as 0.05, whether or not it is saved as text.
        return float(bare.translate(plain)) / (100 if "%" in cell else 1)

    return read


def _time_of_day(cell: str) -> float | None:
    """In days, as a spreadsheet holds it."""
    if not (clock := _CLOCK.fullmatch(cell)):
        return None
    hours = int(clock[1]) if clock[4] is None else int(clock[1]) % 12 + 12 * (clock[4] == "pm")
    return (3600 * hours + 60 * int(clock[2]) + float(clock[3] or 0)) / 86400


def _date_reader(day_first: bool) -> Callable[[str], float | None]:
    def read(cell: str) -> float | None:
        if not _DATE.fullmatch(cell):
            return None
        from dateutil import parser

        numeric = re.match(r"(\d\d?)[-/.](\d\d?)[-/.]", cell)
        if numeric and int(numeric[2 if day_first else 1]) > 12:
            return None
        try:
            moment = parser.parse(cell.upper(), dayfirst=day_first and bool(numeric))
        except ValueError:
            return None
        moment = moment.replace(tzinfo=moment.tzinfo or datetime.UTC)
        return (moment - _EPOCH) / datetime.timedelta(days=1)

    return read


Readers = dict[Spelling, Callable[[str], float | None]]
NUMBER_READERS: Readers = {".": _number_reader(".", ","), ",": _number_reader(",", ".")}
_DATE_READERS: Readers = {"month first": _date_reader(False), "day first": _date_reader(True)}


def decimal_mark(cell: str) -> Spelling:
    """The decimal mark with which alone a cell is a number, if there is one."""
    marks = [mark for mark, read in NUMBER_READERS.items() if read(cell) is not None]
    return marks[0] if len(marks) == 1 else ""


def read_cells(
    cells: list[str],
    sizes: np.ndarray,
    kind: str | None = None,
    decimal: Spelling = "",
    fitted: Spelling = "",
) -> Reading | None:
    """Read a column's distinct cells, folded and not missing; None if they are plain text.

    Args:
        cells: The distinct cells.
        sizes: How many rows hold each.
        kind: "number" or "date" if the column must be that.
        decimal: What the rest of the file shows of the decimal mark.
        fitted: How the column was spelled in training.

    Raises:
        Unreadable: Most cells are numbers or dates and one is not, or two readings differ.
    """
    numbers = {decimal: NUMBER_READERS[decimal]} if decimal in NUMBER_READERS else NUMBER_READERS
    for name, readers in (("number", numbers), ("date", _DATE_READERS)):
        if kind not in (None, name):
            continue
        readings = [
            Reading(name, np.array([read(cell) for cell in cells], float), spelling)
            for spelling, read in readers.items()
        ]
        whole = [reading for reading in readings if not np.isnan(reading.values).any()]
        if whole and name == "number" and {1, 2} <= {cell.count(":") for cell in cells}:
            short = next(cell for cell in cells if cell.count(":") == 1)
            raise Unreadable(short, "may be hours or minutes first: write every time as h:mm:ss")
        if whole:
            return whole[0] if len(whole) == 1 else _either(cells, whole, decimal, fitted)
        unread = min((np.isnan(r.values) for r in readings), key=lambda bad: sizes[bad].sum())
        if kind or _is_flawed_measurement(cells, sizes, unread):
            reason = f"is not a {name} like the rest of the column: correct or empty it"
            raise Unreadable(cells[unread.argmax()], reason)
    quantities = len(cells) > 20 and all(map(_QUANTITY.fullmatch, cells))
    if quantities and any(_FRACTION.search(cell) or " " in cell for cell in cells):
        raise Unreadable(cells[0], "is a number with a unit: move the unit to the column's name")
    return None


def _either(cells: list[str], both: list[Reading], decimal: Spelling, fitted: Spelling) -> Reading:
    """The right one of two readings that each explain every cell."""
    first, second = both
    doubtful = [cells[k] for k in np.flatnonzero(first.values != second.values)]
    if first.kind == "date":
        if fitted in _DATE_READERS:
            return first if first.spelling == fitted else second
        reason = "may be day first or month first: write dates as YYYY-MM-DD"
    else:
        # 1,234 could be either. 1.234 is a decimal, unless decimal commas have been seen.
        doubtful = [cell for cell in doubtful if "," in cell + decimal + fitted]
        reason = "may hold a decimal mark or a thousands separator: write 1234.5, or give --decimal"
    if doubtful:
        raise Unreadable(doubtful[0], reason)
    return first._replace(spelling="")


def _is_flawed_measurement(cells: list[str], sizes: np.ndarray, unread: np.ndarray) -> bool:
    """Whether the `unread` cells are slips, and not a sign of categories or identifiers."""
    # A few codes such as 2, 4 and "more" are categories. Many numbers are a measurement.
    measured = (~unread).sum() > 6 or any(map(_FRACTION.search, compress(cells, ~unread)))
    # Many different codes among the numbers, as in ticket numbers, make an identifier.
    codes = np.array([not _QUANTITY.fullmatch(cell) for cell in cells], bool) & unread
    identifiers = codes.sum() > 10 and sizes[codes].sum() > 0.1 * sizes.sum()
    return measured and not identifiers and sizes[unread].sum() < 0.5 * sizes.sum()
