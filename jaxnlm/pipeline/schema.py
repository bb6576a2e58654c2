"""Decide what each column is, and turn a table into one matrix of numbers and category codes."""

import re
from typing import NamedTuple

import numpy as np

from ..search.group import Group
from .parsing import MISSING, Unreadable, read_cells
from .table import Table, as_text, fold, listed, suggestion

MAX_LEVELS = 100
# A rarer category cannot be learned, and might be somebody's name.
_MIN_LEVEL_COUNT = 3
_ID_NAME = re.compile(r"(^|[\W_])(id|uuid|key)$|^id[\W_]|^(index|unnamed: 0)$")
_SERIAL_NAME = re.compile(r"(^|[\W_])(number|num|no|nr|row|#)\.?$")


class Column(NamedTuple):
    """An input that the model reads.

    Attributes:
        name: Its name, or x0, x1 … in an array.
        position: Its position in the training table.
        kind: "number", "date" (read as days) or "category".
        levels: A category's known values, folded. Others get the code −1.
    """

    name: str
    position: int
    kind: str
    levels: tuple[str, ...] = ()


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
                _codes(table.column(position), column.levels)
                if column.levels
                else read_numbers(table, position, column.kind)[1]
            )
        return matrix

    def _by_name(self, table: Table) -> list[int]:
        names = table.names or ()
        known = {fold(name): k for k, name in enumerate(names)} | {
            name: k for k, name in enumerate(names)
        }
        found = [
            known.get(column.name, known.get(fold(column.name), -1)) for column in self.columns
        ]
        if absent := [c.name for c, k in zip(self.columns, found, strict=True) if k < 0]:
            spare = [name for k, name in enumerate(names) if k not in set(found)]
            hint = suggestion(absent[0], spare).replace("the columns are", "the other columns are")
            raise ValueError(
                f"the model needs these columns, which are missing: {listed(absent)}{hint}"
            )
        return found


def infer_schema(
    table: Table, weights: np.ndarray | None, group: Group
) -> tuple[Schema, np.ndarray, dict[str, str]]:
    """The schema, the encoded matrix, and why each dropped column was dropped."""
    if group.sharded and any(table.column(k).dtype.kind in "OM" for k in range(table.shape[1])):
        raise ValueError(
            "a distributed fit takes numeric columns only: encode text and dates first"
        )
    if group.sharded or (isinstance(table.data, np.ndarray) and table.names is None):
        numeric = tuple(Column(table.name(k), k, "number") for k in range(table.shape[1]))
        schema = Schema(numeric, len(numeric), table.names is not None)
        return schema, schema.encode(table), {}
    weights = np.ones(table.shape[0]) if weights is None else weights
    columns, encoded, dropped = [], [], {}
    for position in range(table.shape[1]):
        name, cells = table.name(position), table.column(position)
        try:
            coded = position in table.categorical
            kind, values = ("category", cells) if coded else read_numbers(table, position, None)
        except ValueError:
            if not _ID_NAME.search(_words(name)):
                raise
            kind, values = "category", cells  # identifiers may mix numbers and letters
        levels = _levels(cells, weights) if kind == "category" else ()
        if levels:
            values = _codes(cells, levels)
        elif kind == "category" or (
            kind == "number"
            and table.names
            and table.shape[1] > 1
            and _is_serial(name, values[weights > 0])
        ):
            dropped[name] = "identifier or free text"
            continue
        columns.append(Column(name, position, kind, levels))
        encoded.append(values)
    if not columns:
        raise ValueError(f"no column can be used: {listed(dropped)} hold identifiers or free text")
    schema = Schema(tuple(columns), table.shape[1], table.names is not None)
    untouched = isinstance(table.data, np.ndarray) and not dropped
    return schema, np.asarray(table.data) if untouched else np.stack(encoded).T, dropped


def distinct(cells: np.ndarray) -> tuple[list[str], np.ndarray]:
    """A column's distinct folded cells, sorted, and each row's place among them; −1 if missing."""
    raw = cells.tolist()
    folded = {cell: "" if cell is None else fold(as_text(cell)) for cell in set(raw)}
    words = sorted(set(folded.values()) - MISSING)
    places = {word: k for k, word in enumerate(words)}
    return words, np.array([places.get(folded[cell], -1) for cell in raw], int)


def read_numbers(table: Table, position: int, kind: str | None) -> tuple[str, np.ndarray]:
    """A column's kind and its values as floats, unless it is a category."""
    cells = table.column(position)
    if cells.dtype != object:
        own = "date" if cells.dtype.kind == "M" else "number"
        values = (
            (cells - np.datetime64(0, "D")) / np.timedelta64(1, "D") if own == "date" else cells
        )
        if kind not in (None, own) and not np.isnan(values).all():
            raise ValueError(
                f"column {table.name(position)!r} holds {own}s, but was fitted on {kind}s"
            )
        return own, values
    words, places = distinct(cells)
    try:
        reading = read_cells(
            words, np.bincount(places + 1, minlength=len(words) + 1)[1:], kind, table.decimal
        )
    except Unreadable as error:
        row = int((places == words.index(error.cell)).argmax())
        raise ValueError(
            f"column {table.name(position)!r}, {table.row(row)}: {cells[row]!r} {error}"
        ) from None
    if reading is None:
        return "category", cells
    return reading.kind, np.append(reading.values, np.nan)[places]


def _levels(cells: np.ndarray, weights: np.ndarray) -> tuple[str, ...]:
    """The categories worth a column each; none for identifiers and free text."""
    words, places = distinct(cells)
    sizes = np.bincount(places + 1, weights, len(words) + 1)[1:]
    seen = (sizes > 0).sum()
    if seen > 10 and seen > sizes.sum() / _MIN_LEVEL_COUNT:
        return ()
    least = min(_MIN_LEVEL_COUNT, sizes.sum() / 10)
    commonest = np.argsort(-sizes, kind="stable")[:MAX_LEVELS]
    return tuple(words[k] for k in sorted(commonest) if sizes[k] >= least and sizes[k] > 0)


def _codes(cells: np.ndarray, levels: tuple[str, ...]) -> np.ndarray:
    words, places = distinct(cells)
    known = {level: k for k, level in enumerate(levels)}
    return np.array([known.get(word, -1) for word in words] + [np.nan])[places]


def _is_serial(name: str, values: np.ndarray) -> bool:
    """Whether numbers only count the rows. In a table sorted by class they would leak it."""
    values = values[np.isfinite(values)]
    if len(values) < 20 or (values != np.round(values)).any():
        return False
    different = np.unique(values)
    filled, varied = len(different) / (np.ptp(different) + 1), len(different) > len(values) / 3
    if _ID_NAME.search(_words(name)):
        return varied
    if _SERIAL_NAME.search(_words(name)):
        return varied and len(different) > 20 and filled > 0.3
    return len(different) == len(values) and filled > 0.75 and different[0] in (0, 1)


def _words(name: str) -> str:
    """A name, folded, with a space before each capital that starts a word."""
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
