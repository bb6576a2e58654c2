"""A file as a table, whole or a part at a time. From there on it is a frame like any other."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from .layout import Block, blank_rows, decimal_mark, without_totals
from .table import Spelling, Table, as_table

MAX_BYTES = 2**31
_PARQUET_CELLS = 2**20


class Source(NamedTuple):
    """A path, or "-" for standard input; and whatever the user says of how it is written."""

    path: str
    decimal: Spelling | None = None
    date_order: Spelling | None = None
    encoding: str | None = None
    sheet: str | None = None


@contextlib.contextmanager
def _opened(path: str) -> Iterator[BinaryIO]:
    """The file, or a copy of a pipe, since its start is read more than once."""
    with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
        if file.seekable():
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            yield copy


def _parquet(file: BinaryIO, whole: bool) -> Iterator[Table]:
    import pyarrow.parquet

    source, start = pyarrow.parquet.ParquetFile(file, buffer_size=2**16, pre_buffer=False), 0
    width, count = len(source.schema_arrow), source.metadata.num_rows
    if whole and width * count > MAX_BYTES:
        raise ValueError(f"it holds {width * count:,} cells, over the limit of {MAX_BYTES:,}")
    # Parquet itself knows only categories of text.
    stored = (source.schema_arrow.pandas_metadata or {}).get("columns", ())
    coded = {own["field_name"] for own in stored if own["pandas_type"] == "categorical"}
    batches = source.iter_batches(max(64, _PARQUET_CELLS // max(width, 1)))
    for part in [source.read()] if whole or not count else (pa.table(own) for own in batches):
        for k, field in enumerate(part.schema):
            if field.name in coded and pa.types.is_primitive(field.type):
                part = part.set_column(k, field.name, part[k].dictionary_encode())
        yield as_table(part)._replace(numbers=range(start, start := start + len(part)))


def _of_text(
    titles: list[str], blocks: Iterator[Block], commas: bool, whole: bool, empty: list[int]
) -> Iterator[Table]:
    def filled() -> Iterator[Block]:
        for cells, lines in blocks:
            blank = blank_rows(cells)
            empty.extend(lines[blank][: 100 - len(empty)].tolist())
            if not blank.all():
                yield (cells.filter(~blank), lines[~blank]) if blank.any() else (cells, lines)

    parts, names = filled(), [title.strip() or f"Unnamed: {k}" for k, title in enumerate(titles)]
    decimal = decimal_mark((first := next(parts))[0], commas)
    every: Any = chain([first], parts)
    if whole:
        tables, numbers = zip(*every, strict=True)
        every = [(pa.concat_tables(tables), np.concatenate(numbers))]
    cells: Any
    for (cells, lines), (following, _) in pairwise(chain(every, [(None, np.empty(0))])):
        cells, lines = without_totals(cells, lines) if following is None else (cells, lines)
        yield as_table(cells.rename_columns(names))._replace(
            numbers=lines, unit="line", typed=False, decimal=decimal
        )
    empty[:] = [line for line in empty if line < lines[-1]]


def _tables(file: BinaryIO, source: Source, whole: bool, empty: list[int]) -> Iterator[Table]:
    if whole and os.fstat(file.fileno()).st_size > MAX_BYTES:
        raise ValueError("it is over the limit of 2 GiB: in Python, pass a memory-mapped array")
    start = file.read(4)
    file.seek(0)
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        from .workbooks import workbook

        titles, block = workbook(file, source.sheet)
        yield from _of_text(titles, iter([block]), False, whole, empty)
    elif source.sheet is not None:
        raise ValueError("it is no workbook, so --sheet does not apply")
    elif start == b"PAR1":
        yield from _parquet(file, whole)
    else:
        from .delimited import delimited

        with delimited(file, source.encoding) as found:
            yield from _of_text(*found, whole, empty)


def read_parts(source: Source, empty: list[int], whole: bool = False) -> Iterator[Table]:
    """The table, in parts of a bounded size. `empty` gains the first lines of empty rows among the others."""
    with _opened(source.path) as file:
        try:
            for table in _tables(file, source, whole, empty):
                yield table._replace(
                    decimal=source.decimal or table.decimal, date_order=source.date_order or ""
                )
        except (ValueError, OSError, pa.ArrowException) as error:
            name = "standard input" if source.path == "-" else source.path
            raise ValueError(f"cannot read {name}: {error}") from error


def blank_columns(table: Table) -> list[int]:
    """Those with neither a name nor a cell."""
    unnamed = (k for k in range(table.shape[1]) if table.name(k) == f"Unnamed: {k}")
    return [k for k in unnamed if table.column(k).null_count == table.shape[0]]


def read_table(source: Source) -> Table:
    """The whole table."""
    (table,) = read_parts(source, [], whole=True)
    return table.without(blank_columns(table))
