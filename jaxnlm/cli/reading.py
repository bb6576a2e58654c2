"""Read CSV, TSV, Parquet and xlsx files as people save them."""

import contextlib
import datetime
import io
import os
import re
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import click
import duckdb
import numpy as np
from charset_normalizer import from_bytes

from ..pipeline.table import Table, as_table, as_text, fold, typed

MAX_BYTES = 2**31
_TOP_ROWS = 30
_BLANK = re.compile(r'[\s,;|"]*')
# Numbers that only one decimal mark explains.
_MARKED = {
    mark: re.compile(
        rf"[-+]?([\d{other}]*\{mark}(\d\d?|\d{{4,}})|(0|\d{{4,}})\{mark}\d+)([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


def read_table(source: str, verbatim: Iterable[str] = (), decimal: str | None = None) -> Table:
    """The table in a file, or on standard input for "-".

    Args:
        source: The path.
        verbatim: Columns to keep as they are written, such as labels.
        decimal: The decimal mark; by default, the one that the file's numbers show.
    """
    name = "standard input" if source == "-" else source
    with click.open_file(source, "rb") as file:
        if os.fstat(file.fileno()).st_size > MAX_BYTES or len(data := file.read()) > MAX_BYTES:
            raise ValueError(
                f"{name} is over the limit of 2 GiB: in Python, pass a memory-mapped array"
            )
    keep = set(map(fold, verbatim))
    with (
        tempfile.TemporaryDirectory() as folder,
        duckdb.connect(config={"autoinstall_known_extensions": False}) as database,
    ):
        # DuckDB reads a copy, so it never takes a user's path for a pattern or an address.
        scratch = Path(folder) / "table"
        try:
            if data.startswith(b"PAR1"):
                scratch.write_bytes(data)
                return _parquet(database.read_parquet(str(scratch)), keep)
            grid = (
                _sheet(data)
                if data.startswith(b"PK\x03\x04")
                else _delimited(data, scratch, database)
            )
            return _from_grid(*grid, keep, decimal)
        except (duckdb.Error, ValueError) as error:
            reason = " ".join(str(error).replace(str(scratch), name).split("Possible")[0].split())
            raise ValueError(f"cannot read {name}: {reason[:300]}") from error


def _objects(column: np.ndarray) -> np.ndarray:
    return np.where(
        np.ma.getmaskarray(column), np.array(None), np.ma.getdata(column).astype(object)
    )


def _parquet(relation: Any, keep: set[str]) -> Table:
    def column(name: str, values: np.ndarray) -> np.ndarray:
        if fold(name) in keep:
            return np.array(
                [cell if cell is None else as_text(cell) for cell in _objects(values)], object
            )
        if values.dtype.kind == "M":
            return np.ma.filled(values, np.datetime64("NaT"))
        return typed(_objects(values) if np.ma.is_masked(values) else np.asarray(values))

    columns = relation.fetchnumpy()
    return as_table(Table(tuple(columns), [column(*item) for item in columns.items()]))


Grid = tuple[list[tuple[Any, ...]], Callable[[], Iterator[np.ndarray]], np.ndarray | None]


def _delimited(data: bytes, scratch: Path, database: Any) -> Grid:
    """The first rows, the columns, and each row's line."""
    # No language's letters are implausible in a table, so the first encoding that decodes wins.
    decoded = from_bytes(
        data,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        threshold=1e9,
        preemptive_behaviour=False,
        enable_fallback=False,
    )
    if not decoded:
        raise ValueError("it is not text in UTF-8, UTF-16 or Windows-1252, Parquet or xlsx")
    text = str(
        min(
            decoded,
            key=lambda match: (
                not match.bom,
                match.encoding != "utf_8",
                match.encoding != "cp1252",
            ),
        )
    )
    lines = {
        number: line
        for number, line in enumerate(io.StringIO(text, newline=None), 1)
        if not _BLANK.fullmatch(line) or line == '""\n'
    }
    if len(lines) < 2:
        raise ValueError("it needs a header and at least one row")
    scratch.write_text("".join(lines.values()), encoding="utf-8")
    options = "header = false, all_varchar = true, comment = '', compression = 'none', max_line_size = 33554432"
    database.execute(f"create table grid as from read_csv(?, {options})", [str(scratch)])
    grid = database.table("grid")
    numbers = np.array(list(lines))
    skipped = database.execute(
        f"select SkipRows from sniff_csv(?, {options})", [str(scratch)]
    ).fetchall()[0][0]
    top = grid.limit(_TOP_ROWS).fetchall()
    # A row of another length makes the sniffer take all above it for a title, or see one column.
    if len(grid.columns) == 1 and sum(
        bool(re.search(r"[;\t|]|,.*,|\D,|,\D", line)) for line in lines.values()
    ) > 0.9 * len(lines):
        raise ValueError("its rows have different numbers of fields")
    if skipped and all(map(_is_number, top[_header_row(top)][:-1])):
        raise ValueError(
            f"lines {numbers[skipped - 1]} and {numbers[skipped]} have different numbers of fields"
        )
    whole = len(grid) + skipped == len(numbers)

    def columns() -> Iterator[np.ndarray]:
        step = max(1, 2**22 // len(grid))
        for start in range(0, len(grid.columns), step):
            yield from map(
                _objects, grid.select(*grid.columns[start : start + step]).fetchnumpy().values()
            )

    return top, columns, numbers[skipped:] if whole else None


def _sheet(data: bytes) -> Grid:
    import openpyxl

    def cell(value: Any) -> Any:
        return value.isoformat() if isinstance(value, datetime.date) else value

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError("it expands to over the limit of 2 GiB")
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError) as error:
        raise ValueError("it is not a whole xlsx workbook") from error
    sheets = {}
    for sheet in book.worksheets:
        sheet.reset_dimensions()
        rows = {
            k: row
            for k, row in enumerate(sheet.values, 1)
            if any(str(v).strip() for v in row if v is not None)
        }
        if len(rows) > 1 and sheet.sheet_state == "visible":
            sheets[sheet.title] = rows
    wide = [title for title, rows in sheets.items() if max(map(len, rows.values())) > 1] or list(
        sheets
    )
    if len(wide) != 1:
        raise ValueError(
            f"it needs exactly one sheet with a table, but has {len(wide)}: {', '.join(wide)}"
        )
    rows = sheets[wide[0]]
    grid = np.full((len(rows), max(map(len, rows.values()))), None)
    for k, row in enumerate(rows.values()):
        grid[k, : len(row)] = [cell(value) for value in row]
    return list(map(tuple, grid[:_TOP_ROWS])), lambda: iter(grid.T), np.array(list(rows))


def _is_number(cell: Any) -> bool:
    return cell is not None and bool(re.fullmatch(r"\s*[-+]?\d*[.,]?\d+\s*", str(cell)))


def _is_axis(row: tuple[Any, ...]) -> bool:
    """Whether a row's numbers only rise or only fall, as the wavelengths in a header do."""
    steps = np.diff([float(str(cell).replace(",", ".")) for cell in row if _is_number(cell)])
    return len(steps) > 8 and bool((steps > 0).all() or (steps < 0).all())


def _header_row(top: list[tuple[Any, ...]]) -> int:
    """The first row that is about as full as any: a title fills only a cell or two."""
    filled = [sum(cell is not None and bool(str(cell).strip()) for cell in row) for row in top]
    return next(k for k, count in enumerate(filled) if count > 0.6 * max(filled))


def _from_grid(
    top: list[tuple[Any, ...]],
    columns: Callable[[], Iterator[np.ndarray]],
    lines: np.ndarray | None,
    keep: set[str],
    decimal: str | None,
) -> Table:
    header = _header_row(top)
    if (
        any(_is_number(cell) and "." in str(cell) for cell in top[header])
        and sum(map(_is_number, top[header])) > len(top[header]) / 2
        and not _is_axis(top[header])
    ):
        raise ValueError("its first row holds numbers: add a header that names the columns")
    if decimal is None:
        texts = [cell.strip() for row in top[header + 1 :] for cell in row if isinstance(cell, str)]
        marks = [mark for mark, pattern in _MARKED.items() if any(map(pattern.fullmatch, texts))]
        decimal = marks[0] if len(marks) == 1 else None
    names, values = [], []
    for position, column in enumerate(columns()):
        name, cells = (
            "" if column[header] is None else as_text(column[header]).strip(),
            column[header + 1 :],
        )
        if not name and all(cell is None for cell in cells):
            continue
        names.append(name or f"Unnamed: {position}")
        values.append(_cells(cells, fold(name) in keep, decimal))
    return as_table(
        Table(
            tuple(names),
            values,
            lines=None if lines is None else lines[header + 1 :],
            decimal=decimal,
        )
    )


def _cells(cells: np.ndarray, keep: bool, decimal: str | None) -> np.ndarray:
    """Plain numbers at once. The schema reads whatever else there is."""
    if not keep and (decimal != "," or not any(isinstance(cell, str) for cell in cells)):
        with contextlib.suppress(ValueError, TypeError):
            return cells.astype(float)
    return np.array([cell if cell is None else as_text(cell).strip() for cell in cells], object)
