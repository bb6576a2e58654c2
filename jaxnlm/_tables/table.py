"""The one door for users' tables: arrays, lists, dicts, records, pandas and polars frames."""

import datetime
import numbers
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .parsing import Spelling

MAX_COLUMNS = 100_000


class Table(NamedTuple):
    """Columns in NumPy.

    Attributes:
        names: The columns' names, or None if they have only positions.
        data: A numeric matrix, never copied, or a list of columns. A column holds floats,
            datetime64 or objects, with NaN, NaT or None for a missing value.
        categorical: The positions of columns that their frame declares categorical.
        lines: Each row's line in the file that it came from, if any.
        empty_lines: The lines of that file's empty rows, where they lay among the others.
        decimal: What is known of the decimal mark of numbers written as text.
    """

    names: tuple[str, ...] | None
    data: np.ndarray | list[np.ndarray]
    categorical: frozenset[int] = frozenset()
    lines: np.ndarray | None = None
    empty_lines: tuple[int, ...] = ()
    decimal: Spelling = ""

    @property
    def shape(self) -> tuple[int, int]:
        if isinstance(self.data, np.ndarray):
            return len(self.data), self.data.shape[1]
        return len(self.data[0]) if self.data else 0, len(self.data)

    def column(self, position: int) -> np.ndarray:
        return self.data[:, position] if isinstance(self.data, np.ndarray) else self.data[position]

    def name(self, position: int) -> str:
        return f"x{position}" if self.names is None else self.names[position]

    def row(self, position: int) -> str:
        """A row, as its user would look for it."""
        return f"row {position}" if self.lines is None else f"line {self.lines[position]}"

    def find(self, name: str) -> int:
        """The position of a column, by its name."""
        names = self.names or ()
        if (position := matcher(names)(name)) is None:
            raise ValueError(f"there is no column {name!r}{suggestion(name, names)}")
        return position

    def rows(self, rows: np.ndarray) -> "Table":
        data = (
            self.data[rows]
            if isinstance(self.data, np.ndarray)
            else [own[rows] for own in self.data]
        )
        return self._replace(data=data, lines=None if self.lines is None else self.lines[rows])

    def without(self, positions: Iterable[int]) -> "Table":
        kept = sorted(set(range(self.shape[1])) - set(positions))
        categorical = frozenset(k for k, old in enumerate(kept) if old in self.categorical)
        names = tuple(map(self.name, kept))
        columns = [self.column(k) for k in kept]
        return self._replace(names=names, data=columns, categorical=categorical)


def fold(text: str) -> str:
    """Text without regard to letter case, stray spaces or Unicode spelling."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def matcher(names: Sequence[str]) -> Callable[[str], int | None]:
    """Finds a name's place: exactly, or else where it alone matches but for case and spacing."""
    exact = {name: k for k, name in enumerate(names)}

    @cache
    def loose() -> dict[str, int | None]:
        places: dict[str, int | None] = {}
        for k, key in enumerate(map(_letters, names)):
            places[key] = None if key in places else k
        return places

    return lambda name: exact[name] if name in exact else loose().get(_letters(name))


def _letters(name: str) -> str:
    """A name in which `Study Name`, `study_name` and `studyName` read alike."""
    return re.sub("[ _]", "", fold(name))


def suggestion(name: str, names: Iterable[str]) -> str:
    """The end of a message about a name that is not among `names`."""
    known = {fold(own): own for own in names}
    if nearest := get_close_matches(fold(name), known, 1):
        return f"; did you mean {known[nearest[0]]!r}?"
    return f"; the columns are {listed(known.values())}" if known else ""


def listed(names: Iterable[Any], most: int = 8) -> str:
    """The first few names, quoted."""
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def is_missing(value: Any) -> bool:
    """None, NaN, NaT or pandas' NA, which is neither equal nor unequal to itself."""
    return value is None or not isinstance(same := value == value, bool | np.bool_) or not same


def as_table(data: Any) -> Table:
    """Any supported input as a `Table`, or an error that says what is wrong with it."""
    table = data if isinstance(data, Table) else _convert(data)
    rows, columns = table.shape
    for size, what in ((columns, "feature"), (rows, "sample")):
        if not size:
            raise ValueError(
                f"X has 0 {what}(s) (shape={table.shape}) while a minimum of 1 is required."
            )
    if columns > MAX_COLUMNS:
        raise ValueError(f"X has {columns:,} columns, over the limit of {MAX_COLUMNS:,}")
    if table.names and len(set(table.names)) < columns:
        repeated = [name for name, count in Counter(table.names).items() if count > 1]
        raise ValueError(f"column names must differ, but these repeat: {listed(repeated)}")
    return table


def _convert(data: Any) -> Table:
    if hasattr(data, "toarray"):
        raise TypeError("sparse input is not supported: pass X.toarray()")
    if isinstance(data, Mapping) and all(map(_is_cell, data.values())):
        data = [data]
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        data = {name: [row.get(name) for row in data] for name in names}
    if isinstance(data, Mapping):
        columns = [
            typed(np.asarray(values, None if hasattr(values, "dtype") else object))
            for values in data.values()
        ]
        if len({column.shape for column in columns}) > 1 or any(c.ndim != 1 for c in columns):
            raise ValueError("every column must be a vector of the same length")
        return Table(tuple(map(str, data)), columns)
    if hasattr(data, "columns"):
        return _from_frame(data)
    array = np.asarray(data)
    if array.ndim != 2:
        raise ValueError(
            f"X must have shape (rows, columns), not {array.shape}. Reshape your data: "
            "X.reshape(-1, 1) for one column, X.reshape(1, -1) or frame.iloc[[k]] for one row"
        )
    if array.dtype.kind in "fiub":
        return Table(None, array)
    # NumPy would turn the numbers in a mixed list into text.
    array = array if hasattr(data, "dtype") else np.asarray(data, object)
    return Table(None, [typed(column) for column in array.T])


def _is_cell(value: Any) -> bool:
    return isinstance(value, str) or not isinstance(value, Iterable)


def _from_frame(data: Any) -> Table:
    import narwhals as nw

    frame = nw.from_native(data, eager_only=True)
    named = any(isinstance(name, str) for name in frame.columns)
    names = tuple(map(str, frame.columns)) if named else None
    if set(getattr(data, "dtypes", ())) == {np.dtype(float)}:
        return Table(names, frame.to_numpy())
    columns, categorical = [], set()
    for position, series in enumerate(frame.iter_columns()):
        if series.dtype.is_numeric():
            columns.append(series.cast(nw.Float64).to_numpy().astype(float, copy=False))
        else:
            columns.append(typed(np.fromiter(series.to_list(), object)))
        if series.dtype in (nw.Categorical, nw.Enum):
            categorical.add(position)
    return Table(names, columns, frozenset(categorical))


def typed(values: np.ndarray) -> np.ndarray:
    """A column as floats, as dates or as text."""
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if values.dtype.kind in "fiub":
        return values.astype(float, copy=False)
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "D")
    if values.dtype.kind == "M":
        return values
    cells = values.tolist()
    if any(
        issubclass(kind, dict | list | set | complex | np.ndarray) for kind in set(map(type, cells))
    ):
        raise TypeError("each cell argument must be a string, a date or a real number")
    cells = [None if is_missing(cell) else cell for cell in cells]
    kinds = set(map(type, cells)) - {type(None)}
    if all(issubclass(kind, numbers.Number | np.bool_) for kind in kinds):
        return np.array(cells, float)
    if all(issubclass(kind, datetime.timedelta) for kind in kinds):
        return np.array(
            [cell if cell is None else cell.total_seconds() / 86400 for cell in cells], float
        )
    if all(issubclass(kind, datetime.date) for kind in kinds):
        return np.array([_utc(cell) for cell in cells], "datetime64[us]")
    return np.array([cell if cell is None else as_text(cell) for cell in cells], object)


def _utc(moment: Any) -> Any:
    if getattr(moment, "tzinfo", None):
        return moment.astimezone(datetime.UTC).replace(tzinfo=None)
    return moment


def as_text(value: Any) -> str:
    """A cell as text, in which the number 3.0 and the number 3 read alike."""
    return re.sub(r"\.0$", "", str(value)) if isinstance(value, float) else str(value)
