"""Write a table of predictions a part at a time, so that users' text stays text."""

import contextlib
import io
import json
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from .._runtime.files import replacing
from .cells import as_cells

Columns = list[tuple[str, Any]]

_SHEET_ROWS = 2**20 - 1


def _frame(columns: Columns) -> pa.Table:
    """A class that shares its name with another column gets a trailing underscore."""
    named: dict[str, Any] = {}
    for name, values in columns:
        while name in named:
            name += "_"
        cells = as_cells(values)
        named[name] = (
            cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells
        )
    return pa.table(named)


def _fields(cells: Any, separator: str) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = cells.cast(pa.string()).fill_null("")
    if pa.types.is_primitive(cells.type):
        return text
    number = pc.match_substring_regex(text, r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
    text = pc.if_else(
        number,
        text,
        pc.replace_substring_regex(text, r"^([\s\pZ]*[-=+@]|[\t\r])", r"'\1", max_replacements=1),
    )
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, f'["\r\n{separator}]'), quoted, text)


def _text(first: pa.Table, rest: Iterator[pa.Table], file: BinaryIO, separator: str) -> None:
    file.write(
        separator.join(_fields(pa.array(first.column_names), separator).to_pylist()).encode()
        + b"\n"
    )
    for part in chain([first], rest):
        fields = (_fields(cells, separator) for cells in part.columns)
        file.write(
            "\n".join([*pc.binary_join_element_wise(*fields, separator).to_pylist(), ""]).encode()
        )


def _json(parts: Iterator[pa.Table], file: BinaryIO) -> None:
    for k, part in enumerate(parts):
        finite = (
            pc.if_else(pc.is_finite(a), a, None) if pa.types.is_floating(a.type) else a
            for a in part.columns
        )
        rows = pa.table([*finite], part.column_names).to_pylist()
        file.write(
            (", " if k else "[").encode()
            + json.dumps(rows, default=str, allow_nan=False)[1:-1].encode()
        )
    file.write(b"]\n")


def _sheet(first: pa.Table, rest: Iterator[pa.Table], path: Path) -> None:
    import xlsxwriter

    # Its own archive would print a traceback if the disk were full.
    book = xlsxwriter.Workbook(
        packed := io.BytesIO(), {"constant_memory": True, "tmpdir": path.parent}
    )
    sheet = book.add_worksheet("predictions")
    rows = (
        row for part in chain([first], rest) for row in zip(*part.to_pydict().values(), strict=True)
    )
    try:
        for line, row in enumerate(chain([first.column_names], rows)):
            if line > _SHEET_ROWS:
                raise ValueError(
                    f"a sheet holds {_SHEET_ROWS:,} rows: write CSV or Parquet instead"
                )
            for k, cell in enumerate(row):
                # A spreadsheet keeps 15 digits of a number.
                if isinstance(cell, int | float) and abs(cell) < 1e15:
                    sheet.write(line, k, cell)
                elif cell is not None and cell == cell:
                    sheet.write_string(line, k, str(cell))
        book.close()
        path.write_bytes(packed.getbuffer())
    finally:
        with contextlib.suppress(OSError):
            sheet.row_data_fh.close()


def _parquet(first: pa.Table, rest: Iterator[pa.Table], file: BinaryIO) -> None:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for part in chain([first], rest):
            writer.write_table(part)


def write_table(parts: Iterable[Columns], target: str, as_json: bool) -> None:
    """Write in the format that the path's ending names, or CSV; "-" is standard output."""
    first, suffix = (
        next(rest := map(_frame, parts)),
        ".json" if as_json else Path(target).suffix.lower(),
    )
    with contextlib.ExitStack() as stack:
        path = None if target == "-" else stack.enter_context(replacing(target))
        if path and suffix == ".xlsx":
            return _sheet(first, rest, path)
        file = stack.enter_context(path.open("wb")) if path else sys.stdout.buffer
        if suffix == ".parquet":
            return _parquet(first, rest, file)
        if suffix == ".json":
            return _json(chain([first], rest), file)
        return _text(first, rest, file, "\t" if suffix == ".tsv" else ",")
