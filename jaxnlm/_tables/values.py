"""A column as numbers or dates."""

import contextlib
import re
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float

from .cells import Cells, distinct
from .parsing import BOUNDS, MISSING, Unreadable, as_date, as_number
from .table import Spelling, Table
from .text import fold

Kind = Literal["number", "date", "category"]

_PARSERS = {"number": as_number, "date": as_date}
_WAYS: dict[str, tuple[Spelling, Spelling]] = {
    "number": (".", ","),
    "date": ("month first", "day first"),
}
_DOUBTS = {
    "number": "may hold a decimal mark or a thousands separator: write 1234.5, or give --decimal",
    "date": "may be day first or month first: write dates as YYYY-MM-DD, or give --date-order",
}
_TYPES = {"number": [pa.float64()], "date": [pa.timestamp("us"), pa.timestamp("us", "UTC")]}
_GAPS = sorted(
    {case(word) for word in MISSING for case in (str.lower, str.upper, str.title)} | {"NaN"}
)
_A_DAY = {"s": 86400, "ms": 86400e3, "us": 86400e6, "ns": 86400e9}
_QUANTITY = re.compile(r"[<>~≈≤≥]? ?[-+]?[\d.,]+ ?[^\d\s]{0,6}")
_FRACTION = re.compile(r"\d[.,]\d")
_PROBES = 128


class Reading(NamedTuple):
    """A column's kind; its values, unless it is a category; their spelling; and any cell such as <5."""

    kind: Kind
    values: Float[np.ndarray, " n"]
    spelling: Spelling = ""
    bound: str = ""


def is_text(cells: Cells) -> bool:
    return cells.type in (pa.string(), pa.large_string())


def _of_type(cells: Cells) -> Reading:
    kind = cells.type
    if pa.types.is_temporal(kind):
        cells = (
            cells.cast(kind := pa.timestamp("s"), safe=False) if pa.types.is_date(kind) else cells
        )
        ticks = _of_type(cells.cast(f"int{kind.bit_width}")).values
        return Reading(
            "date" if pa.types.is_timestamp(kind) else "number", ticks / _A_DAY[kind.unit]
        )
    return Reading("number", cells.cast(pa.float64(), safe=False).to_numpy())


def _plain(cells: Cells, kind: Kind, way: Spelling, tidy: bool) -> Reading | None:
    """Arrow's reading, if every cell is in the form that programs write. It agrees with the parser's."""
    if tidy:
        cells = pc.ascii_trim_whitespace(cells)
        cells = pc.if_else(pc.is_in(cells, pa.array(_GAPS, cells.type)), None, cells)
    commas = False
    if way in (",", "unclear"):
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        if commas := way == "," and pc.any(pc.match_substring(cells, ",")).as_py():
            cells = pc.replace_substring(cells, ",", ".")
    for target in _TYPES[kind]:
        with contextlib.suppress(pa.ArrowInvalid):
            cells[:_PROBES].cast(target)  # a cast does not stop at its first failure
            return _of_type(cells.cast(target))._replace(spelling="," if commas else "")
    return None


def _chosen(
    words: list[str], both: Float[np.ndarray, "2 d"], kind: Kind, way: Spelling, training: bool
) -> tuple[Float[np.ndarray, " d"], Spelling]:
    """Each word's value. At prediction, other rows may settle a doubt or raise one, but change no value."""
    ways, unread = _WAYS[kind], np.isnan(both)
    shown = [own for own, alone in zip(ways, unread[::-1] & ~unread, strict=True) if alone.any()]
    doubtful = [words[k] for k in np.flatnonzero((both[0] != both[1]) & ~unread.any(0))]
    # 1.234 is a decimal unless something says otherwise, while 1,234 could be either.
    dotted = [word for word in doubtful if kind == "number" and "," not in word]
    if not way and dotted and (not training or (not shown and dotted == doubtful)):
        way = "." if shown or dotted == doubtful else way
    way = way if way in ways else shown[0] if shown else ""
    if doubtful and (not way or set(shown) - {way}):
        raise Unreadable(doubtful[0], _DOUBTS[kind])
    first = both[int(way == ways[1])]
    telling = doubtful or (shown and (kind == "date" or "," in "".join(words)))
    return np.where(np.isnan(first), np.fmax(*both), first), way if telling else ""


def _is_flawed_measurement(words: np.ndarray, sizes: np.ndarray, unread: np.ndarray) -> bool:
    """Whether the `unread` words are slips, and not a sign of categories or identifiers."""
    # A few codes such as 2, 4 and "more" are categories. Many numbers are a measurement.
    measured = (~unread).sum() > 6 or any(map(_FRACTION.search, words[~unread]))
    # Many different codes among the numbers, as in ticket numbers, make an identifier.
    codes = sizes[unread][[not _QUANTITY.fullmatch(word) for word in words[unread]]]
    identifiers = len(codes) > 10 and codes.sum() > 0.1 * sizes.sum()
    return measured and not identifiers and sizes[unread].sum() < 0.5 * sizes.sum()


def _parsed(cells: Cells, kind: Kind, way: Spelling, required: bool) -> Reading | None:
    texts, places = distinct(cells)
    known = np.array([fold(text) not in MISSING for text in texts])
    words, sizes = (
        [fold(texts[k]) for k in np.flatnonzero(known)],
        np.bincount(places, None, len(texts)),
    )
    both = np.reshape([*map(_PARSERS[kind], words)], (-1, 2)).T
    unread, bounds = np.isnan(both).all(0), [word for word in words if word[0] in BOUNDS]
    if unread.any() and (
        required or _is_flawed_measurement(np.array(words, object), sizes[known], unread)
    ):
        reason = (
            f"is not a {kind} like the rest of the column: correct it, or declare the column's kind"
        )
        raise Unreadable(words[unread.argmax()], reason)
    if not required and (unread.any() or (bounds and bounds == words)):
        return None
    if kind == "number" and not required and {1, 2} <= {word.count(":") for word in words}:
        short = next(word for word in words if word.count(":") == 1)
        raise Unreadable(short, "may be hours or minutes first: write every time as h:mm:ss")
    values = np.full(len(texts), np.nan)
    values[known], way = _chosen(words, both, kind, way, not required)
    return Reading(kind, values[places], way, "".join(bounds[:1]))


def _likely_kinds(cells: Cells) -> list[Kind]:
    """Those that a fifth of a few cells fit, so that no time goes on parsing free text."""
    some = cells.take(np.linspace(0, len(cells) - 1, _PROBES).astype(int)).to_pylist()
    words = [word for own in some if (word := fold(own or "")) not in MISSING]
    fits: dict[str, Any] = {
        kind: ~np.isnan(np.array([*map(parse, words), [0, 0]])).all(1)
        for kind, parse in _PARSERS.items()
    }
    known = fits["number"] | fits["date"]
    units = [word for word, read in zip(words, known, strict=False) if not read]
    many = len(set(units)) > 20 and all(map(_QUANTITY.fullmatch, words))
    if many and any(_FRACTION.search(word) or " " in word for word in words):
        raise Unreadable(units[0], "is a number with a unit: move the unit to the column's name")
    return [kind for kind in ("number", "date") if fits[kind].mean() > 0.2]  # type: ignore[misc]


def _of_text(cells: Cells, table: Table, kind: Kind | None, fitted: Spelling) -> Reading:
    ways: dict[str, Spelling] = {
        "number": table.decimal or fitted,
        "date": table.date_order or fitted,
    }
    if found := _plain(cells, kind or "number", ways[kind or "number"], False):
        return found
    for own in [kind] if kind else _likely_kinds(cells):
        if found := _plain(cells, own, ways[own], True) or _parsed(
            cells, own, ways[own], bool(kind)
        ):
            return found
    return Reading("category", np.empty(0))


def read_values(
    table: Table, position: int, kind: Kind | None = None, fitted: Spelling = ""
) -> Reading:
    """A column as the kind given, in the spelling that it was `fitted` to; or else as what it holds.

    Raises:
        ValueError: A cell is not of that kind, or of most of the others'; or it could mean two things.
    """
    name, cells = table.name(position), table.column(position)
    cells = cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells
    if not is_text(cells):
        found = _of_type(cells)
        if kind not in (None, found.kind) and not np.isnan(found.values).all():
            raise ValueError(f"column {name!r} holds {found.kind}s, where {kind}s are expected")
        return found._replace(kind=kind or found.kind)
    try:
        return _of_text(cells, table, kind, fitted)
    except Unreadable as error:
        texts, places = distinct(cells)
        place = next(k for k, text in enumerate(texts) if fold(text) == error.cell)
        where = table.row(int((places == place).argmax()))
        raise ValueError(f"column {name!r}, {where}: {texts[place]!r} {error}") from None
