"""Decide what each column is, and turn a table into one matrix of numbers and category codes."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from .._runtime.cluster import Group
from .categories import find_levels, level_codes, text_sizes
from .identifiers import is_identifier, names_identifier, repeating_role
from .parsing import MISSING, Reading, Spelling, Unreadable, read_cells
from .table import Table, as_text, fold, is_missing, listed, matcher, suggestion
from .targets import Targets, read_groups


class Column(NamedTuple):
    """An input that the model reads.

    Attributes:
        name: Its name, or x0, x1 … in an array.
        position: Its position in the training table.
        kind: "number", "date" (read as days) or "category".
        levels: A category's known values, matched ignoring case and spacing. Others get −1.
        spelling: How numbers or dates were written, where they came as text.
    """

    name: str
    position: int
    kind: str
    levels: tuple[str, ...] = ()
    spelling: Spelling = ""


class Schema(NamedTuple):
    """The columns that a model reads, out of a table of `width` columns."""

    columns: tuple[Column, ...]
    width: int
    named: bool

    def encode(self, table: Table) -> np.ndarray:
        """A matrix with a column for each of `columns`, found by name where both have names."""
        if self.named and table.names is not None:
            positions = self._by_name(table)
        elif table.shape[1] == self.width:
            positions = [column.position for column in self.columns]
        else:
            raise ValueError(
                f"X has {table.shape[1]} features, but Model is expecting {self.width} features as input"
            )
        if isinstance(table.data, np.ndarray) and not any(c.levels for c in self.columns):
            whole = positions == list(range(table.shape[1]))
            return table.data if whole else table.data[:, positions]
        matrix = np.empty((table.shape[0], len(positions)), order="F")
        for k, (column, position) in enumerate(zip(self.columns, positions, strict=True)):
            matrix[:, k] = (
                level_codes(table.column(position), column.levels)
                if column.levels
                else read_numbers(table, position, column.kind, column.spelling).values
            )
        return matrix

    def _by_name(self, table: Table) -> list[int]:
        names, own = table.names or (), [column.name for column in self.columns]
        found = dict(zip(own, map(matcher(names), own), strict=True))
        # If the model has both T and t, a table's t must not stand in for its T.
        claims = Counter(found.values())
        places = {
            name: k
            for name, k in found.items()
            if k is not None and (claims[k] == 1 or names[k] == name)
        }
        if absent := [name for name in own if name not in places]:
            spare = [name for k, name in enumerate(names) if k not in claims]
            hint = suggestion(absent[0], spare).replace("the columns are", "the other columns are")
            raise ValueError(
                f"the model needs these columns, which are missing: {listed(absent)}{hint}"
            )
        return list(places.values())


class Inferred(NamedTuple):
    """The schema, the encoded matrix, why each dropped column was, and any that identifies subjects."""

    schema: Schema
    matrix: np.ndarray
    dropped: dict[str, str]
    subject: int | None = None


def infer_schema(
    table: Table,
    targets: Targets,
    group: Group,
    keep: Collection[str] = (),
    all_numbers: bool = False,
) -> Inferred:
    """What each column of a training table is.

    The columns named in `keep` are never taken for identifiers; nor, with `all_numbers`, is any
    column of numbers.
    """
    kept = set(map(table.find, keep))
    if len(set(widths := group.everyone(table.shape[1]))) > 1:
        raise ValueError(f"the processes have different numbers of columns: {listed(widths)}")
    if all(group.everyone(isinstance(table.data, np.ndarray) and table.names is None)):
        numeric = tuple(Column(table.name(k), k, "number") for k in range(table.shape[1]))
        schema = Schema(numeric, len(numeric), table.names is not None)
        return Inferred(schema, schema.encode(table), {})
    weights = targets.weights.of(slice(None), table.shape[0])
    columns, encoded, dropped, subjects = [], [], {}, []
    for position in range(table.shape[1]):
        name, cells = table.name(position), table.column(position)
        kind, values, spelling = _agreed_reading(table, position, group)
        # One process's rows cannot show that a column counts them all.
        free = table.names and table.shape[1] > 1 and position not in kept and not all_numbers
        role = (
            repeating_role(name, cells, targets.codes, weights)
            if free and not group.sharded
            else None
        )
        kind, levels = "category" if role == "category" else kind, tuple[str, ...]()
        if kind == "category" and role != "subject":
            sizes = sum(map(Counter, group.everyone(text_sizes(cells, weights))), Counter[str]())
            levels = find_levels(name, sizes, position in kept)
        suspect = kind == "number" and free and not group.sharded
        if (
            free
            and targets.groups is not None
            and _is_grouping(table, position, kind, targets.groups, group)
        ):
            dropped[name] = "it gives the groups"
        elif role == "subject":
            dropped[name] = "identifier or row number"
            subjects.append(position)
        elif kind == "category" and not levels:
            dropped[name] = "identifier or free text"
        elif not (levels or all_numbers or group.max(~np.isnan(values).all())):
            dropped[name] = "empty"  # so that whatever it holds later is not read
        elif suspect and is_identifier(name, values[weights > 0], targets.codes[weights > 0]):
            dropped[name] = "identifier or row number"
        else:
            columns.append(Column(name, position, kind, levels, spelling))
            encoded.append(level_codes(cells, levels) if levels else values)
    if not columns:
        raise ValueError(
            f"no column can be used: {listed(dropped)} are empty, identifiers or free text"
        )
    schema = Schema(tuple(columns), table.shape[1], table.names is not None)
    untouched = isinstance(table.data, np.ndarray) and not dropped
    untouched = untouched and not any(column.levels for column in columns)
    subject = min(subjects, key=lambda k: len(set(table.column(k).tolist())), default=None)
    return Inferred(
        schema, np.asarray(table.data) if untouched else np.stack(encoded).T, dropped, subject
    )


def subject_groups(table: Table, position: int) -> np.ndarray:
    """The groups that a column of identifiers makes. A row without one is a group of its own."""
    cells = table.column(position).tolist()
    return read_groups(
        [f"row {k}" if is_missing(own) or own == "" else own for k, own in enumerate(cells)], table
    )


def _is_grouping(table: Table, position: int, kind: str, groups: np.ndarray, group: Group) -> bool:
    """Whether a column holds the groups' own labels, or is a category that only respells them."""
    cells, (_, first, places) = (
        table.column(position),
        np.unique(groups, return_index=True, return_inverse=True),
    )
    same = bool((cells == cells[first][places]).all()) and len(set(cells[first].tolist())) == len(
        first
    )
    same = same and (kind == "category" or bool((read_groups(cells, table) == groups).all()))
    return all(group.everyone(same))


def _agreed_reading(table: Table, position: int, group: Group) -> Reading:
    """A column is a category if it is one in any process, and else read as the first reads it."""
    own = _first_reading(table, position)
    if not group.sharded:
        return own
    empty = own.kind != "category" and bool(np.isnan(own.values).all())
    _, _, kind, spelling = min(
        group.everyone((empty, own.kind != "category", own.kind, own.spelling)), key=lambda a: a[:2]
    )
    if kind == "category":
        return Reading(kind, table.column(position))
    return read_numbers(table, position, kind, spelling)._replace(kind=kind, spelling=spelling)


def _first_reading(table: Table, position: int) -> Reading:
    try:
        if position not in table.categorical:
            return read_numbers(table, position)
    except ValueError:
        if not names_identifier(table.name(position)):  # those may mix numbers and letters
            raise
    return Reading("category", table.column(position))


def _distinct(cells: np.ndarray) -> tuple[list[str], np.ndarray]:
    """A column's distinct folded cells, sorted, and each row's place among them; −1 if missing."""
    raw = cells.tolist()
    folded = {cell: "" if cell is None else fold(as_text(cell)) for cell in set(raw)}
    words = sorted(set(folded.values()) - MISSING)
    places = {word: k for k, word in enumerate(words)}
    return words, np.array([places.get(folded[cell], -1) for cell in raw], int)


def read_numbers(
    table: Table, position: int, kind: str | None = None, fitted: Spelling = ""
) -> Reading:
    """A column's values as floats, or its cells if it is a category. See `read_cells`."""
    name, cells = table.name(position), table.column(position)
    if cells.dtype != object:
        own = Reading("number", cells)
        if cells.dtype.kind == "M":
            own = Reading("date", (cells - np.datetime64(0, "D")) / np.timedelta64(1, "D"))
        if kind not in (None, own.kind) and not np.isnan(own.values).all():
            raise ValueError(f"column {name!r} holds {own.kind}s, but was fitted on {kind}s")
        return own
    words, places = _distinct(cells)
    sizes = np.bincount(places + 1, minlength=len(words) + 1)[1:]
    try:
        reading = read_cells(words, sizes, kind, table.decimal, fitted)
    except Unreadable as error:
        row = int((places == words.index(error.cell)).argmax())
        raise ValueError(f"column {name!r}, {table.row(row)}: {cells[row]!r} {error}") from None
    if reading is None:
        return Reading("category", cells)
    return reading._replace(values=np.append(reading.values, np.nan)[places])
