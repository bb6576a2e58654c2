"""Read a column of text as numbers or dates, if that is what it holds."""

import datetime
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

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
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


class Unreadable(ValueError):
    """A cell that does not fit its column. `cell` lets the caller say where it is."""

    def __init__(self, cell: str, reason: str) -> None:
        super().__init__(reason)
        self.cell = cell


class Reading(NamedTuple):
    """The values of a column's distinct cells, and whether they are numbers or dates."""

    kind: str
    values: np.ndarray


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
        return float(bare.translate(plain)) if pattern.fullmatch(bare) else _TRUTH.get(cell)

    return read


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
        return (
            moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH
        ).total_seconds() / 86400

    return read


NUMBER_READERS = {".": _number_reader(".", ","), ",": _number_reader(",", ".")}
_DATE_READERS = [_date_reader(False), _date_reader(True)]
_AMBIGUOUS = {
    "number": "may have a decimal comma or a thousands separator: write 1234.5, or give --decimal",
    "date": "may be day first or month first: write dates as YYYY-MM-DD",
}
_QUANTITY = re.compile(r"[<>~≈≤≥]? ?[-+]?[\d.,]+ ?[^\d\s]{0,6}")


def read_cells(
    cells: list[str], sizes: np.ndarray, kind: str | None = None, decimal: str | None = None
) -> Reading | None:
    """Read a column's distinct cells, folded and not missing; None if they are plain text.

    Args:
        cells: The distinct cells.
        sizes: How many rows hold each.
        kind: "number" or "date" if the column must be that.
        decimal: The decimal mark, if it is known.

    Raises:
        Unreadable: Most cells are numbers or dates and one is not, or two readings differ.
    """
    numbers = [NUMBER_READERS[decimal]] if decimal else list(NUMBER_READERS.values())
    for name, readers in (("number", numbers), ("date", _DATE_READERS)):
        if kind not in (None, name):
            continue
        readings = [np.array([read(cell) for cell in cells], float) for read in readers]
        whole = [values for values in readings if not np.isnan(values).any()]
        if len(whole) == 2:
            # 1.234 is a decimal unless the file says otherwise; 1,234 could be either.
            differing = [c for c, a, b in zip(cells, *whole, strict=True) if a != b]
            if doubtful := [c for c in differing if name == "date" or "," in c]:
                raise Unreadable(doubtful[0], _AMBIGUOUS[name])
        if whole:
            return Reading(name, whole[0])
        unread = min(map(np.isnan, readings), key=lambda bad: sizes[bad].sum())
        # A few codes such as 2, 4 and "more" are categories. Many numbers are a measurement.
        measured = (~unread).sum() > 6 or any(
            re.search(r"\d[.,]\d", c) for c in np.array(cells)[~unread]
        )
        # Many different codes among the numbers, as in ticket numbers, make an identifier.
        codes = np.array([not _QUANTITY.fullmatch(cell) for cell in cells], bool) & unread
        identifiers = codes.sum() > 10 and sizes[codes].sum() > 0.1 * sizes.sum()
        if kind or (measured and not identifiers and sizes[unread].sum() < 0.5 * sizes.sum()):
            raise Unreadable(
                cells[unread.argmax()],
                f"is not a {name} like the rest of the column: correct or empty it",
            )
    if (
        len(cells) > 20
        and all(map(_QUANTITY.fullmatch, cells))
        and any(re.search(r"\d[.,]\d| ", c) for c in cells)
    ):
        raise Unreadable(cells[0], "is a number with a unit: move the unit to the column's name")
    return None
