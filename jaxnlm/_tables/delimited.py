"""Text that is separated by commas, semicolons, tabs or bars."""

import codecs
import contextlib
import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice, tee
from typing import BinaryIO, TextIO

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.csv

from .layout import Block, Row, block_of, find_header

# With more to choose from, a few accented words in Windows-1252 are often taken for another.
_ENCODINGS = [
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-32",
    "cp1252",
    "cp1251",
    "cp932",
    "gb18030",
]
_BLOCK_CHARACTERS, _BLOCK_ROWS, _SAMPLED_LINES = 2**22, 512, 200


def _encoding(file: BinaryIO) -> str:
    """chardet's guess, from the first lines that are not plain ASCII."""
    blocks = iter(lambda: file.read(2**20) + file.readline(), b"")
    lines = next((own for own in blocks if not own.isascii()), b"")
    sample = b"".join(line for line in io.BytesIO(lines) if not line.isascii())
    file.seek(0)
    guess = chardet.detect(sample or file.read(2**10), include_encodings=_ENCODINGS)["encoding"]
    if guess is None:
        raise ValueError("it is not text, Parquet or a workbook: save it as one of those")
    # For one stray byte, every detector would garble all the accents of UTF-8. It is refused instead.
    strays = (as_utf8 := sample.decode(errors="replace")).count("\ufffd")
    mostly_utf8 = 0 < 2 * strays <= len(as_utf8) - len(as_utf8.encode("ascii", "ignore"))
    return "utf-8" if mostly_utf8 and not guess.lower().startswith("utf") else guess


def _separator(lines: list[str]) -> str:
    """The one that splits the greatest share of rows alike. Sniffers trip on titles and decimal commas."""

    def agreeing(mark: str) -> float:
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=mark) if any(row))
        return sum(count for width, count in widths.most_common(1) if width > 1) / (
            widths.total() or 1
        )

    return max("\t;,|", key=agreeing)


def _rows(
    lines: Iterable[str], separator: str, line: int = 1, count: float = np.inf
) -> Iterator[Row]:
    """The rows that start in the next `count` lines, of which the first has this number."""
    parse = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    lines, behind = tee(lines)
    reader, used = parse(lines), 0
    while used < count and (cells := next(reader, None)) is not None:
        own = list(islice(behind, reader.line_num - used))
        plain = [text.rstrip("\n").split(separator) for text in own] if '"' in own[0] else [[]]
        # A quote that fills a cell of rows that are whole without it is a ditto mark.
        if (
            '"' in plain[0]
            and len({len(row) for row in plain if row != [""]}) == 1
            and (len(own) > 1 or (plain[0].count('"') == own[0].count('"') and separator == "\t"))
        ):
            yield from enumerate(plain, line + used)
        else:
            try:  # a stray quote must not swallow the rows after it
                next(parse(own, strict=len(own) > 1))
            except csv.Error as error:
                raise ValueError(f"line {line + used} has a quote that is not closed") from error
            yield line + used, cells
        used += len(own)
    yield line + used, []


def _blocks(text: TextIO, separator: str, header: Row, first: Row) -> Iterator[Block]:
    """Arrow parses each block. One that it cannot split line for line is taken a row at a time."""
    (line, cells), width = first, len(header[1])
    names = [*map(str, range(len(cells)))]
    options = {
        "parse_options": pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
        "convert_options": pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    }
    size = max(_BLOCK_CHARACTERS, _BLOCK_ROWS * len(separator.join(cells)))
    while block := text.read(size) + text.readline():
        # A last empty line shows a quote that is still open.
        data = (block.removesuffix("\n") + "\n\n").encode()
        count, table = int(np.count_nonzero(np.frombuffer(data, np.uint8) == 10)) - 1, None
        with contextlib.suppress(pa.ArrowInvalid):
            if '"' not in block or f'{separator} "' not in block:
                reading = pyarrow.csv.ReadOptions(block_size=size // 4, column_names=names)
                table = pyarrow.csv.read_csv(pa.py_buffer(data), reading, **options)
        if (
            table
            and len(table) == count + 1
            and all(own.null_count > count for own in table.columns[width:])
        ):
            yield table.select(range(width))[:count], np.arange(line, line := line + count)
        else:
            *rows, (line, _) = _rows(
                chain(io.StringIO(block), iter(text.readline, "")), separator, line, count
            )
            yield block_of(rows, header)


@contextlib.contextmanager
def delimited(
    file: BinaryIO, encoding: str | None
) -> Iterator[tuple[list[str], Iterator[Block], bool]]:
    """The titles, the blocks of rows, and whether commas separate them."""
    encoding = encoding or _encoding(file)
    file.seek(0)
    csv.field_size_limit(2**31 - 1)
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        with io.TextIOWrapper(file, codec) as text:
            separator = _separator(text.readlines(2**20)[:_SAMPLED_LINES])
            text.seek(0)
            header, first = find_header(_rows(iter(text.readline, ""), separator))
            block_of([first], header)
            header = header[0], header[1][: len(first[1])]
            text.seek(0)
            for _ in range(first[0] - 1):
                text.readline()
            yield header[1], _blocks(text, separator, header, first), separator == ","
    except (UnicodeError, LookupError, csv.Error) as error:
        raise ValueError(
            f"it is not text in {encoding} ({error}): correct it, or give --encoding"
        ) from error
