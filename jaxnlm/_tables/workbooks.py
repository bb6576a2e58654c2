"""Sheets of xlsx, xls and ods files."""

import re
import zipfile
from functools import partial
from typing import Any, BinaryIO

import python_calamine as calamine

from .cells import spelled
from .layout import Block, Row, block_of, find_header
from .text import listed, matcher, suggestion

_MOST_BYTES, _MOST_CELLS = 2**31, 2**26
_VALUELESS = re.compile(rb'<c r="([A-Z]+\d+)"[^>]*><f[ >][^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def _parts(file: BinaryIO) -> dict[str, bytes]:
    """The XML of any zipped sheets, for what calamine does not tell."""
    if not zipfile.is_zipfile(file):
        return {}
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
            raise ValueError("it expands to over the limit of 2 GiB")
        names = filter(
            re.compile(r"content\.xml|xl/worksheets/[^/]*").fullmatch, archive.namelist()
        )
        parts = {name: archive.read(name) for name in names}
    # calamine makes room for every cell up to the last, however few are filled.
    for part in parts.values():
        for letters, rows in re.findall(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', part[:4096]):
            columns = sum((letter - 64) * 26**k for k, letter in enumerate(letters[::-1]))
            if int(rows) * columns > _MOST_CELLS:
                raise ValueError(
                    f"a sheet reaches to {(letters + rows).decode()}, over the limit of {_MOST_CELLS:,} cells"
                )
    if re.search(rb'number-rows-spanned="(?!1")', parts.get("content.xml", b"")):
        raise ValueError(
            "it has cells that are merged across rows: unmerge them, or save it as xlsx"
        )
    return parts


def _chosen(book: Any, name: str | None, merged: bool) -> Any:
    load = partial(book.get_sheet_by_name, load_merged_cells=merged)
    titles = [
        own.name for own in book.sheets_metadata if own.typ == calamine.SheetTypeEnum.WorkSheet
    ]
    if name is not None:
        if (place := matcher(titles)(name)) is None:
            raise ValueError(f"there is no sheet {name!r}{suggestion(name, titles, 'sheets')}")
        return load(titles[place])
    hidden = {
        own.name for own in book.sheets_metadata if own.visible != calamine.SheetVisibleEnum.Visible
    }
    sheets = [
        sheet for title in titles if title not in hidden and (sheet := load(title)).height > 1
    ]
    # A sheet of one column beside a wider one holds notes.
    sheets = [sheet for sheet in sheets if sheet.width > 1] or sheets
    if len(sheets) > 1:
        raise ValueError(
            f"it has the sheets {listed(sheet.name for sheet in sheets)}: choose one with --sheet"
        )
    if not sheets:
        raise ValueError("it needs a header and at least one row")
    return sheets[0]


def workbook(file: BinaryIO, name: str | None) -> tuple[list[str], Block]:
    """The titles and the rows of the sheet so named, or of the only one with a table."""
    try:
        parts = _parts(file)
        file.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(file)
        sheet = _chosen(book, name, "content.xml" not in parts)
        (top, left), cells = sheet.start or (0, 0), sheet.to_python()
    except BaseException as error:  # calamine panics on some damaged files, which is no Exception
        if isinstance(error, ValueError | KeyboardInterrupt | MemoryError):
            raise
        raise ValueError(f"it is not a whole workbook ({error})") from error
    if found := _VALUELESS.search(
        parts.get(f"xl/worksheets/sheet{book.sheet_names.index(sheet.name) + 1}.xml", b"")
    ):
        raise ValueError(
            f"the formula in {found[1].decode()} has no stored value: open the file in a spreadsheet, and save it"
        )
    rows: list[Row] = [
        (line, [spelled(own) or "" for own in row]) for line, row in enumerate(cells, top + 1)
    ]
    header, (start, _) = find_header(iter(rows))
    for (first, begin), (last, end) in [] if "content.xml" in parts else sheet.merged_cell_ranges:
        if start <= first + 1 <= rows[-1][0] and left <= begin < left + sheet.width:
            for _, row in rows[first - top : last - top + 1]:
                span = slice(begin - left, end - left + 1)
                row[span] = [rows[first - top][1][begin - left]] * len(row[span])
    return header[1], block_of(rows[start - top - 1 :], header)
