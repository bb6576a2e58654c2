"""Write a table of predictions, in which users' text stays text."""

import csv
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from .files import replacing

Columns = list[tuple[str, np.ndarray]]

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_SHEET_ROWS = 2**20 - 1


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    active = isinstance(cell, str) and (
        cell.lstrip().startswith(tuple("=+-@")) or cell.startswith(("\t", "\r"))
    )
    return f"'{cell}" if active and not _NUMBER.fullmatch(cell) else cell


def _rows(columns: Columns) -> Iterator[tuple[Any, ...]]:
    for start in range(0, len(columns[0][1]), 4096):
        yield from zip(
            *(values[start : start + 4096].tolist() for _, values in columns), strict=True
        )


def _distinct(columns: Columns) -> Columns:
    """A class that shares its name with another column gets a trailing underscore."""
    named: dict[str, tuple[str, np.ndarray]] = {}
    for name, values in columns:
        while name in named:
            name += "_"
        named[name] = name, values
    return list(named.values())


def _text(columns: Columns, file: TextIO, delimiter: str, as_json: bool) -> None:
    names = [name for name, _ in columns]
    if as_json:
        json.dump([dict(zip(names, row, strict=True)) for row in _rows(columns)], file, default=str)
        file.write("\n")
        return
    safe = [
        (
            name,
            values
            if values.dtype.kind == "f"
            else np.array([_inert(v) for v in values.tolist()], object),
        )
        for name, values in columns
    ]
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    writer.writerow(map(_inert, names))
    writer.writerows(_rows(safe))


def _sheet(columns: Columns, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(columns[0][1]) > _SHEET_ROWS:
        raise ValueError(f"a sheet holds {_SHEET_ROWS:,} rows: write CSV or Parquet instead")
    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        text.data_type = "s"
        return text

    sheet.append([cell(name) for name, _ in columns])
    for row in _rows(columns):
        sheet.append(list(map(cell, row)))
    book.save(path)


def _parquet(columns: Columns, path: Path) -> None:
    import duckdb

    with duckdb.connect() as database:
        arrays = {
            f"c{k}": values.astype(object)
            if values.dtype.kind == "U"
            else np.ascontiguousarray(values)
            for k, (_, values) in enumerate(columns)
        }
        database.register("predictions", arrays)
        named = (
            duckdb.ColumnExpression(f"c{k}").alias(name) for k, (name, _) in enumerate(columns)
        )
        database.table("predictions").select(*named).write_parquet(str(path))


def write_table(columns: Columns, target: str, as_json: bool) -> None:
    """Write in the format that the path's ending names, or CSV; "-" is standard output."""
    columns = _distinct(columns)
    if target == "-":
        return _text(columns, sys.stdout, ",", as_json)
    suffix = Path(target).suffix.lower()
    with replacing(target) as scratch:
        if suffix in (".xlsx", ".parquet") and not as_json:
            return (_sheet if suffix == ".xlsx" else _parquet)(columns, scratch)
        with scratch.open("w", encoding="utf-8", newline="") as file:
            return _text(
                columns, file, "\t" if suffix == ".tsv" else ",", as_json or suffix == ".json"
            )
