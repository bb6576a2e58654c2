"""Read CSV, TSV, Parquet and xlsx files."""

import csv
import datetime
import io
import os
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice, tee
from pathlib import Path
from typing import Any

import click
import numpy as np

from .layout import Row, Wanted, table_of
from .table import Table, as_table, as_text, typed

MAX_BYTES = 2**31
_SAMPLED_LINES = 200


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
    wanted = Wanted(tuple(verbatim), decimal)
    read = {b"PAR1": _parquet, b"PK\x03\x04": _workbook}.get(data[:4], _delimited)
    try:
        return as_table(read(data, wanted))
    except (ValueError, TypeError) as error:
        raise ValueError(f"cannot read {name}: {error}") from error


def _parquet(data: bytes, wanted: Wanted) -> Table:
    import duckdb

    with (
        tempfile.TemporaryDirectory() as folder,
        duckdb.connect(config={"autoinstall_known_extensions": False}) as database,
    ):
        # DuckDB reads a copy, so it never takes a user's path for a pattern or an address.
        copy = Path(folder) / "table"
        copy.write_bytes(data)
        try:
            columns = database.read_parquet(str(copy)).fetchnumpy()
        except duckdb.Error as error:
            raise ValueError("it is not a whole Parquet file") from error
    verbatim = wanted.positions(list(columns))

    def column(position: int, values: Any) -> np.ndarray:
        if position in verbatim:
            return np.array([None if v is None else as_text(v) for v in values.tolist()], object)
        if values.dtype.kind == "M":
            return np.ma.filled(values, np.datetime64("NaT"))
        masked = np.ma.is_masked(values)
        return typed(np.fromiter(values.tolist(), object) if masked else np.asarray(values))

    return Table(tuple(columns), [column(*item) for item in enumerate(columns.values())])


def _delimited(data: bytes, wanted: Wanted) -> Table:
    from bs4.dammit import UnicodeDammit

    text = (
        UnicodeDammit(data or b"\n", user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    )
    if "\0\0" in text[:512]:
        raise ValueError("it is not text, Parquet or xlsx: save it as one of those")
    csv.field_size_limit(MAX_BYTES - 1)
    lines = io.StringIO(text, newline=None)
    separator = _separator(list(islice(lines, _SAMPLED_LINES)))
    lines.seek(0)
    return table_of(_rows(lines, separator), wanted, comma_separated=separator == ",")


def _separator(lines: list[str]) -> str:
    """The one that splits the greatest share of rows alike. Sniffers trip on titles and decimal commas."""

    def agreeing(mark: str) -> float:
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=mark) if any(row))
        return sum(count for width, count in widths.most_common(1) if width > 1) / (
            widths.total() or 1
        )

    return max("\t;,|", key=agreeing)


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    parse = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    lines, behind = tee(lines)
    reader, line = parse(lines), 1
    for cells in reader:
        own = list(islice(behind, reader.line_num + 1 - line))
        if len(own) > 1:  # a stray quote must not swallow the rows after it
            try:
                next(parse(own, strict=True))
            except csv.Error as error:
                raise ValueError(f"line {line} has a quote that is not closed") from error
        yield line, cells
        line += len(own)


def _workbook(data: bytes, wanted: Wanted) -> Table:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError("it expands to over the limit of 2 GiB")
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError) as error:
        raise ValueError("it is not a whole xlsx workbook") from error
    visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
    sheets = {sheet.title: rows for sheet in visible if len(rows := _sheet_rows(sheet)) > 1}
    # A sheet of one column beside a wider one holds notes.
    titles = [title for title, rows in sheets.items() if len(rows[0][1]) > 1] or list(sheets)
    if len(titles) != 1:
        raise ValueError(
            f"it needs exactly one sheet with a table, but has {len(titles)}: {', '.join(titles)}"
        )
    return table_of(iter(sheets[titles[0]]), wanted, text_only=False)


def _sheet_rows(sheet: Any) -> list[Row]:
    """The rows that hold anything, padded to one length."""

    def cell(value: Any) -> Any:
        if isinstance(value, datetime.date):
            return value.isoformat()
        if isinstance(value, datetime.timedelta):
            return value / datetime.timedelta(days=1)
        return "" if value is None else value

    sheet.reset_dimensions()
    rows = [(line, list(map(cell, row))) for line, row in enumerate(sheet.values, 1)]
    rows = [(line, cells) for line, cells in rows if cells.count("") < len(cells)]
    width = max((len(cells) for _, cells in rows), default=0)
    return [(line, cells + [""] * (width - len(cells))) for line, cells in rows]
