"""The columns that a model reads, and any table as their matrix of numbers and category codes."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .._runtime import threads
from .categories import level_codes
from .cells import distinct
from .table import Spelling, Table
from .text import listed, matcher, suggestion
from .values import Kind, read_values


class Column(NamedTuple):
    """An input that the model reads.

    Attributes:
        name: Its name, or x0, x1 … in an array.
        position: Its position in the training table.
        kind: A date is read as days.
        levels: A category's known values, matched ignoring case and spacing. Others get −1.
        spelling: How numbers or dates were written, where that mattered.
        order: The codes of an ordered category, from its lowest level to its highest.
    """

    name: str
    position: int
    kind: Kind
    levels: tuple[str, ...] = ()
    spelling: Spelling = ""
    order: tuple[int, ...] = ()

    def shown(self, value: float) -> str:
        """A value of the matrix, as a user would write it."""
        if np.isnan(value) or self.levels:
            return (
                "missing"
                if np.isnan(value)
                else self.levels[int(value)]
                if value >= 0
                else "another value"
            )
        return str(np.datetime64(int(value // 1), "D")) if self.kind == "date" else f"{value:.6g}"

    def read(self, table: Table, position: int) -> np.ndarray:
        """The table's column at that position, as this one."""
        if pa.types.is_nested((cells := table.column(position)).type):
            raise TypeError(
                f"in column {self.name!r}, each cell argument must be a string, a date or a number"
            )
        if self.levels:
            return level_codes(distinct(cells), self.levels)
        return read_values(table, position, self.kind, self.spelling).values


class Schema(NamedTuple):
    """The columns that a model reads, out of a table of `width` columns."""

    columns: tuple[Column, ...]
    width: int
    named: bool

    def encode(self, table: Table, used: Sequence[int]) -> np.ndarray:
        """A matrix with a column for each of `columns`. Only those in `used` are looked for, or read."""
        own = [self.columns[k] for k in used]
        if self.named and table.names is not None:
            positions = _by_name([column.name for column in own], table.names)
        elif table.shape[1] == self.width:
            positions = [column.position for column in own]
        else:
            raise ValueError(
                f"X has {table.shape[1]} features, but Model is expecting {self.width} features as input"
            )
        plain = isinstance(table.data, np.ndarray) and not any(column.levels for column in own)
        if plain and table.shape[1] == len(self.columns) and positions == list(used):
            return np.asarray(table.data)
        matrix = np.full((table.shape[0], len(self.columns)), np.nan, order="F")

        def fill(k: int) -> None:
            data, place = table.data, positions[k]
            matrix[:, used[k]] = np.asarray(data)[:, place] if plain else own[k].read(table, place)

        threads.at_once(fill, range(len(own)))
        return matrix


def _by_name(own: list[str], names: tuple[str, ...]) -> list[int]:
    # A frame's column 3 is known as x3, and a file has it as "3".
    match = matcher(names)
    found = {
        name: match(name[1:])
        if match(name) is None and name[:1] == "x" and name[1:].isdigit()
        else match(name)
        for name in own
    }
    # If the model has both T and t, a table's t must not stand in for its T.
    claims, sizes = Counter(found.values()), Counter(names)
    places = {
        name: k
        for name, k in found.items()
        if k is not None and (claims[k] == 1 or names[k] == name)
    }
    if absent := [name for name in own if name not in places]:
        hint = suggestion(
            absent[0], (name for k, name in enumerate(names) if k not in claims), "other columns"
        )
        raise ValueError(
            f"the model needs these columns, which are missing: {listed(absent)}{hint}"
        )
    if repeated := [name for name in own if sizes[name] > 1]:
        raise ValueError(f"column names must differ, but these repeat: {listed(repeated)}")
    return list(places.values())
