"""Decide, once, what each column of a training table is."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._runtime import threads
from .._runtime.cluster import Group
from .categories import find_levels, level_codes, level_finder, text_sizes
from .cells import Cells, distinct
from .identifiers import is_grouping, is_identifier, names_identifier, repeating_role
from .parsing import MISSING
from .schema import Column, Schema
from .table import Table
from .targets import Targets
from .text import fold, listed
from .values import Reading, is_text, read_values

KINDS = ("number", "date", "category", "ignore")
GROUPS, IDENTIFIER, DECLARED = "it gives the groups", "identifier or row number", "as declared"
_CATEGORY = Reading("category", np.empty(0))


class Wishes(NamedTuple):
    """What the user says of the columns: those that are no identifiers, and the kinds of some."""

    keep: Collection[Any] = ()
    kinds: Mapping[Any, str] | None = None


class Inferred(NamedTuple):
    """What was decided.

    Attributes:
        matrix: The table, encoded.
        dropped: Why each column that is not read was dropped.
        changes: What else a user might not expect, for each column. These quote cells.
        subject: The position of any column that identifies subjects.
    """

    schema: Schema
    matrix: np.ndarray
    dropped: dict[str, str]
    changes: dict[str, str]
    subject: int | None = None


def example(cells: Cells) -> str:
    """The words that quote a column's first cell."""
    filled = (own for own in pc.drop_null(cells) if str(own).strip() not in ("", "nan"))
    return next((f", such as {str(own)[:40]!r}" for own in filled), "")


def _declared(table: Table, kinds: Any) -> dict[int, Any]:
    if not isinstance(kinds, Mapping) or not all(kind in KINDS for kind in kinds.values()):
        raise ValueError(f"kinds must give each column one of {listed(KINDS)}, not {kinds!r}")
    return dict(zip(table.positions(kinds), kinds.values(), strict=True))


def _reading(table: Table, position: int, kind: Any) -> Reading:
    cells, name = table.column(position), table.name(position)
    if pa.types.is_nested(cells.type) and (kind or not table.names):
        Column(name, position, kind).read(table, position)
    if kind == "category" or (
        not kind and (pa.types.is_dictionary(cells.type) or pa.types.is_nested(cells.type))
    ):
        return _CATEGORY
    try:
        return read_values(table, position, kind)
    except ValueError:
        if kind or not names_identifier(name):  # those may mix numbers and letters
            raise
        return _CATEGORY


def _agreed(own: Reading, table: Table, position: int, group: Group) -> Reading:
    """A column is a category if it is one in any process, and else read as the first reads it."""
    empty = own.kind != "category" and bool(np.isnan(own.values).all())
    everyone = group.everyone((empty, own.kind != "category", own.kind, own.spelling))
    *_, kind, spelling = min(everyone, key=lambda found: found[:2])
    if not group.sharded or kind == "category":
        return own if kind != "category" else _CATEGORY
    return read_values(table, position, kind, spelling)._replace(spelling=spelling)


def _code_sign(cells: Cells, values: np.ndarray, typed: bool) -> str:
    """What shows that whole numbers are codes, if anything does."""
    if not (is_text(cells) or pa.types.is_integer(cells.type)) or (np.floor(values) < values).any():
        return ""
    texts = pc.drop_null(pc.unique(cells)).cast(pa.string())
    digits = pc.match_substring_regex(texts, r"^\s*-?\d+\s*$")
    if np.fmax.reduce(abs(values)) >= 2**53 and pc.any(digits).as_py():
        return "too many digits for a number" * (
            pc.max(pc.utf8_length(texts.filter(digits))).as_py() > 15
        )
    if pc.any(pc.match_substring_regex(texts, r"^\s*0\d+\s*$")).as_py():
        return "leading zeros"
    return "digits written as text" * bool(typed and is_text(cells) and pc.all(digits).as_py())


def _order(cells: Cells, levels: tuple[str, ...]) -> tuple[int, ...]:
    if not getattr(cells.type, "ordered", False):
        return ()
    codes = [*map(level_finder(levels), distinct(cells).texts), *range(len(levels))]
    return tuple(dict.fromkeys(int(code) for code in codes if code >= 0))


def _change(cells: Cells, reading: Reading, values: np.ndarray, typed: bool) -> str:
    """How the cells of a column that is used became something else."""
    changes = [f"has limits, such as {reading.bound!r}, read as 1% beyond them"] * bool(
        reading.bound
    )
    if typed and is_text(cells) and reading.kind != "category":
        changes.append(f"holds text{example(cells)}, read as {reading.kind}s")
    if is_text(cells) and (gaps := np.isnan(values)).sum() > cells.null_count:
        words = [
            text for text in distinct(cells.filter(gaps)).texts if fold(text) in MISSING - {""}
        ]
        changes += [f"has {listed(words, 3)}, read as missing"] * bool(words)
    return ", and ".join(changes)


def infer_schema(
    table: Table, targets: Targets, group: Group, wishes: Wishes, all_numbers: bool
) -> Inferred:
    """With `all_numbers`, no column of numbers is dropped or becomes a category."""
    (n, width), declared = table.shape, _declared(table, wishes.kinds or {})
    kept, named = (
        {*map(table.find, wishes.keep), *declared},
        bool(table.names and not table.numbered),
    )
    if repeated := [name for name, count in Counter(table.names or ()).items() if count > 1]:
        raise ValueError(f"column names must differ, but these repeat: {listed(repeated)}")
    if len(set(widths := group.everyone(width))) > 1:
        raise ValueError(f"the processes have different numbers of columns: {listed(widths)}")
    numeric = isinstance(table.data, np.ndarray) and not declared
    if all(group.everyone(numeric and not named)):
        plain = tuple(Column(table.name(k), k, "number") for k in range(width))
        return Inferred(Schema(plain, width, table.numbered), np.asarray(table.data), {}, {})
    matrix = np.empty((n, width), order="F")

    def read(k: int) -> Reading:
        found = _CATEGORY if declared.get(k) == "ignore" else _reading(table, k, declared.get(k))
        if found.kind != "category":
            matrix[:, k] = found.values
        return found._replace(values=matrix[: len(found.values), k])

    readings, weights = threads.at_once(read, range(width)), targets.weights.of(slice(None), n)
    # Where even fractions are text, as in a frame that was read as text, text is no sign of codes.
    numbers = [k for k, own in enumerate(readings) if own.kind == "number"]
    typed = table.typed and not (
        all(is_text(table.column(k)) for k in numbers)
        and any((matrix[:, k] % 1 > 0).any() for k in numbers)
    )
    columns: list[Column] = []
    dropped, changes, subjects, real = {}, {}, [], weights > 0
    rows = table.given_rows
    grouping = is_grouping(targets.groups) if targets.groups is not None else None
    for k, reading in enumerate(readings):
        name = table.name(k)
        if declared.get(k) == "ignore" or pa.types.is_nested(table.column(k).type):
            dropped[name] = DECLARED if k in declared else "lists or other nested values"
            continue
        cells, (kind, values, spelling, _) = (
            table.column(k),
            (reading := _agreed(reading, table, k, group)),
        )
        free = named and width > 1 and k not in kept and not all_numbers
        # One process's rows cannot show that a column counts them all.
        role = (
            repeating_role(name, cells, reading, targets.codes, weights)
            if free and not group.sharded
            else None
        )
        if free and rows < n and names_identifier(name) and len(pc.unique(cells)) == rows:
            dropped[name] = IDENTIFIER  # of the rows of a table of counts
            continue
        open_to = kind == "number" and k not in declared and not all_numbers
        sign = max(group.everyone(_code_sign(cells, values, typed) if open_to else ""))
        sign = "a name like an identifier's" if role == "category" and kind != "category" else sign
        levels: tuple[str, ...] = ()
        if (kind == "category" or sign) and role != "subject":
            texts = distinct(cells)
            sizes = sum(map(Counter, group.everyone(text_sizes(texts, weights))), Counter[str]())
            levels = find_levels(name, sizes, k in kept)
        if (
            free
            and grouping
            and all(group.everyone(grouping(cells, bool(levels) or kind == "category")))
        ):
            dropped[name] = GROUPS
        elif role == "subject":
            dropped[name] = IDENTIFIER
            subjects.append(k)
        elif not levels and (kind == "category" or sign.startswith(("too many", "a name"))):
            dropped[name] = "identifier or free text"
        elif not (levels or all_numbers or group.max(~np.isnan(values).all())):
            dropped[name] = "empty"
        elif (
            free
            and kind == "number"
            and not group.sharded
            and not levels
            and is_identifier(name, values, real, targets.codes)
        ):
            dropped[name] = IDENTIFIER
        else:
            matrix[:, len(columns)] = values = level_codes(texts, levels) if levels else values
            change = _change(cells, _CATEGORY if levels else reading, values, table.typed)
            changes[name] = (
                f"has {sign}{example(cells)}, so it is a category" if sign and levels else change
            )
            kind, spelling = ("category", "") if levels else (kind, spelling)
            columns.append(
                Column(name, k, kind, levels, spelling, _order(cells, levels) if levels else ())
            )
    if not columns:
        raise ValueError(
            f"no column can be used: {listed(dropped)} are empty, identifiers or free text"
        )
    subject = min(subjects, key=lambda k: len(distinct(table.column(k)).texts), default=None)
    untouched = numeric and not dropped and not any(column.levels for column in columns)
    encoded = np.asarray(table.data) if untouched else matrix[:, : len(columns)]
    return Inferred(
        Schema(tuple(columns), width, table.names is not None), encoded, dropped, changes, subject
    )
