"""The one parser of numbers and dates. Each cell is read both ways: by either decimal mark, or
with either the month or the day first. A way that does not fit gives NaN.
"""

import datetime
import re
from math import nan

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "nil", "missing", "<na>", "\\n"}
    | {"?", ".", "..", "-", "--", "–", "—", "#n/a", "#na", "#div/0!", "#value!", "#num!"}
)
BOUNDS = {"<": -1, "≤": -1, ">": 1, "≥": 1}
_TRUTH = {"true": 1.0, "false": 0.0}
_ORNAMENTS = str.maketrans({"−": "-"} | dict.fromkeys("$€£¥%"))
_NUMBERS = [
    (
        re.compile(
            rf"[-+]?(?:(?=\{mark}?\d)(?:[1-9]\d{{0,2}}(?:(?:[{group} '’]\d{{3}})+|{lakhs})"
            rf"|\d*)(?:\{mark}\d*)?(?:e[-+]?\d+)?|inf(?:inity)?)"
        ),
        str.maketrans({mark: "."} | dict.fromkeys(group + " '’")),
    )
    for mark, group, lakhs in ((".", ",", r"(?:,\d\d)+,\d{3}"), (",", ".", "(?!)"))
]
_CLOCK = r"(?P<h>\d+):(?P<min>[0-5]\d)(?::(?P<s>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
_DURATION = re.compile(rf"(?=.)(?:(?P<days>-?\d+) days?,? ?\+?)?(?:{_CLOCK})?")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH, _YEAR = rf"(?P<m>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?", r"(?P<y>\d\d|\d{4})"
# Names that mean one offset the world over.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3}
_ZONES |= {"edt": -4, "est": -5, "cdt": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8, "jst": 9}
_DATES = [
    re.compile(
        rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?{day}"
        rf"(?:,?[ t]{_CLOCK} ?(?P<zone>[a-z]{{1,4}})? ?(?:(?P<east>[-+]\d\d??):?(?P<more>\d\d)?)?)?"
    )
    for day in (
        r"(?P<y>\d{4})[-/.年](?P<m>\d\d?)[-/.月](?P<d>\d\d?)日?",
        rf"(?P<m>\d\d?)(?P<either>[-/.])(?P<d>\d\d?)(?P=either){_YEAR}",
        rf"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}[-/ ,]*{_YEAR}",
        rf"{_MONTH}[- ](?P<d>\d\d?)(?:st|nd|rd|th)?[-, ]+{_YEAR}",
    )
]


class Unreadable(ValueError):
    """A cell that does not fit its column. `cell` lets the caller say where it is."""

    def __init__(self, cell: str, reason: str) -> None:
        super().__init__(reason)
        self.cell = cell


def _days(clock: re.Match[str]) -> float:
    hours = int(clock["h"] or 0)
    hours = hours % 12 + 12 * (clock["half"] == "pm") if clock["half"] else hours
    return (3600 * hours + 60 * int(clock["min"] or 0) + float(clock["s"] or 0)) / 86400


def as_number(cell: str) -> list[float]:
    """A folded cell, with a decimal point and with a decimal comma. Times are in days."""
    side = BOUNDS.get(cell[:1], 0)
    bare = (cell[1:].lstrip("=") if side else cell).translate(_ORNAMENTS).strip()
    if bare[:1] + bare[-1:] == "()":  # an accountant's negative
        bare = "-" + bare[1:-1]
    # A spreadsheet holds 5% as 0.05, whether or not it is saved as text.
    unit = 100 if "%" in cell else 1
    both = [
        float(bare.translate(own)) / unit if way.fullmatch(bare) else nan for way, own in _NUMBERS
    ]
    if side:  # just beyond the limit, and so beyond every value that was measured
        return [value + side * (abs(value) or 1) / 100 for value in both]
    if len(cell) < 40 and (time := _DURATION.fullmatch(cell)):
        return [int(time["days"] or 0) + _days(time)] * 2
    return [_TRUTH.get(cell, value) for value in both]


def as_date(cell: str) -> list[float]:
    """A folded cell in days since 1970 in UTC, with the month first and with the day first."""
    if len(cell) > 80 or not (
        found := next(filter(None, (way.fullmatch(cell) for way in _DATES)), None)
    ):
        return [nan, nan]
    year, day, zone = int(found["y"]), int(found["d"]), found["zone"] or "z"
    month = int(found["m"]) if found["m"].isdigit() else _MONTHS.index(found["m"]) + 1
    # Spreadsheets and POSIX agree on the century of the others.
    if 30 <= year < 69:
        raise Unreadable(cell, f"may be in 19{year} or 20{year}: write the century")
    if not found["east"] and zone not in _ZONES:
        raise Unreadable(cell, "has a time zone that may mean several: write its offset, as +05:30")
    year += 2000 * (year < 30) + 1900 * (69 <= year < 100)
    minutes = int((found["east"] or "+")[0] + (found["more"] or "0"))
    hours = int(found["east"]) + minutes / 60 if found["east"] else _ZONES[zone]

    def days(month: int, day: int) -> float:
        try:
            since = datetime.date(year, month, day) - datetime.date(1970, 1, 1)
        except ValueError:
            return nan
        return since.days + _days(found) - hours / 24

    return [
        days(month, day),
        days(day, month) if "either" in found.groupdict() else days(month, day),
    ]
