"""The one door for users' tables: arrays, lists, dicts, records, and pandas, polars and Arrow frames."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from .cells import Cells, as_cells, is_nested
from .text import matcher, suggestion

MAX_COLUMNS = 100_000
# How numbers or dates are written: their decimal mark, or their order; "" if nothing shows it.
Spelling = Literal["", ".", ",", "unclear", "month first", "day first"]


class Table(NamedTuple):
    """Columns, none of which is looked at until it is asked for.

    Attributes:
        names: Those of the columns, or None if they have only positions.
        data: A numeric matrix, never copied; or for each column, a function that gives its cells.
        numbers: The number by which a user knows each row, which `unit` calls a row or a line.
        numbered: Whether the names are made from a frame's whole numbers.
        typed: Whether the source could have held numbers as such, which a CSV cannot.
        decimal, date_order: What is known of the spelling in every column.
        counted: Whether each row of a table of counts has become several.
    """

    names: tuple[str, ...] | None
    data: np.ndarray | list[Callable[[], Cells]]
    numbers: np.ndarray | range
    unit: str = "row"
    numbered: bool = False
    typed: bool = True
    decimal: Spelling = ""
    date_order: Spelling = ""
    counted: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.numbers), len(
            self.data.T if isinstance(self.data, np.ndarray) else self.data
        )

    @property
    def given_rows(self) -> int:
        """The user's rows. A table of counts has several here for each."""
        return len(set(self.numbers)) if self.counted else self.shape[0]

    def has(self, name: str | None) -> bool:
        return name is not None and matcher(self.names or ())(name) is not None

    def column(self, position: int) -> Cells:
        data = self.data
        return as_cells(data[:, position]) if isinstance(data, np.ndarray) else data[position]()

    def name(self, position: int) -> str:
        return f"x{position}" if self.names is None else self.names[position]

    def row(self, position: int) -> str:
        """A row, as its user would look for it."""
        return f"{self.unit} {self.numbers[position]}"

    def find(self, name: str | int) -> int:
        """The position of a column, by its name, or by the number that it has for one."""
        return self.positions([name])[0]

    def positions(self, wanted: Iterable[str | int]) -> list[int]:
        """`find` for many columns, in one pass over the names."""
        names = [*map(self.name, range(self.shape[1]))]
        match, uses, found = matcher(names), Counter(names), []
        for name in (own if isinstance(own, str) else f"x{own}" for own in wanted):
            if (position := match(name)) is None:
                raise ValueError(f"there is no column {name!r}{suggestion(name, names)}")
            if uses[names[position]] > 1:
                raise ValueError(f"column names must differ, but {name!r} repeats")
            found.append(position)
        return found

    def rows(self, rows: np.ndarray) -> "Table":
        lazy = [partial(lambda k: self.column(k).take(rows), k) for k in range(self.shape[1])]
        data: Any = self.data[rows] if isinstance(self.data, np.ndarray) else lazy
        return self._replace(data=data, numbers=np.asarray(self.numbers)[rows])

    def without(self, positions: Iterable[int]) -> "Table":
        kept = sorted(set(range(self.shape[1])) - set(positions))
        return self._replace(
            names=tuple(map(self.name, kept)), data=[partial(self.column, k) for k in kept]
        )


def of_columns(
    names: Iterable[Any] | None, column: Callable[[int], Any], shape: tuple[int, int]
) -> Table:
    """The table in which `column` gives the values at each position."""
    cells = cache(lambda k: as_cells(column(k)))
    table = Table(None, [partial(cells, k) for k in range(shape[1])], range(shape[0]))
    if names is None:
        return table
    numbered = all(isinstance(name, int | np.integer) for name in names)
    return table._replace(
        names=tuple("x" * numbered + str(name) for name in names), numbered=numbered
    )


def as_table(data: Any) -> Table:
    """Any supported input as a `Table`, or an error that says what is wrong with it."""
    table = data if isinstance(data, Table) else _convert(data)
    for size, what in zip(table.shape[::-1], ("feature", "sample"), strict=True):
        if not size:
            raise ValueError(
                f"X has 0 {what}(s) (shape={table.shape}) while a minimum of 1 is required."
            )
    if table.shape[1] > MAX_COLUMNS:
        raise ValueError(f"X has {table.shape[1]:,} columns, over the limit of {MAX_COLUMNS:,}")
    return table


def _convert(data: Any) -> Table:
    if hasattr(data, "toarray"):
        raise TypeError("sparse input is not supported: pass X.toarray()")
    if isinstance(data, Mapping) and not all(map(is_nested, data.values())):
        data = [data]
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        data = {name: [row.get(name) for row in data] for name in names}
    if isinstance(data, Mapping):
        columns = list(data.values())
        if len(lengths := set(map(len, columns))) > 1:
            raise ValueError("every column must be a vector of the same length")
        return of_columns(data, columns.__getitem__, (sum(lengths), len(columns)))
    if isinstance(data, pa.Table | pa.RecordBatch):
        return of_columns(data.column_names, lambda k: pa.chunked_array(data.column(k)), data.shape)
    if hasattr(data, "to_series") and hasattr(data, "columns"):
        return of_columns(data.columns, data.to_series, data.shape)
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        table = of_columns(data.columns, lambda k: data.iloc[:, k], data.shape)
        return (
            table._replace(data=data.to_numpy()) if set(data.dtypes) == {np.dtype(float)} else table
        )
    array = data if np.ma.isMaskedArray(data) else np.asarray(data)
    if array.ndim != 2:
        raise ValueError(
            f"X must have shape (rows, columns), not {array.shape}. Reshape your data: "
            "X.reshape(-1, 1) for one column, X.reshape(1, -1) or frame.iloc[[k]] for one row"
        )
    if np.ma.isMaskedArray(array) and array.dtype.kind in "fiub":
        array = np.ma.filled(array.astype(float), np.nan)
    exact = array.dtype.kind in "fb" or (array.dtype.kind in "iu" and array.max(initial=0) < 2**53)
    if exact:
        return Table(None, array, range(len(array)))
    # NumPy would turn the numbers in a mixed list into text.
    array = array if hasattr(data, "dtype") else np.asarray(data, object)
    return of_columns(None, lambda k: array[:, k], array.shape)  # type: ignore[arg-type]
