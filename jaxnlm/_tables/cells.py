"""Any column as an Arrow array, which keeps its type, its gaps and all its digits."""

import contextlib
import re
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from jaxtyping import Int

from .text import as_text, is_missing

Cells: TypeAlias = pa.ChunkedArray


class Distinct(NamedTuple):
    """A column's different cells as text, with "" for a gap; and each row's place among them."""

    texts: list[str]
    places: Int[np.ndarray, " n"]


def distinct(cells: Cells) -> Distinct:
    cells = cells.cast(pa.large_string()) if cells.type in (pa.null(), pa.string()) else cells
    coded = cells.dictionary_encode().combine_chunks()
    values = [*coded.dictionary.to_pylist(), None]
    texts = ["" if is_missing(own) else as_text(own).strip() for own in values]
    return Distinct(texts, coded.indices.cast("int32").fill_null(len(texts) - 1).to_numpy())


def spelled(value: Any) -> str | None:
    """A cell among others of any type. A true 1.234 gets a fourth decimal, or it could mean 1234."""
    if is_missing(value):
        return None
    doubtful = isinstance(value, float) and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", str(value))
    return as_text(value) + "0" * bool(doubtful)


def is_nested(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def as_cells(values: Any) -> Cells:
    """From a list, a vector, or a pandas, polars or Arrow column."""
    if hasattr(values, "cat") and hasattr(values, "iloc"):
        codes, levels = values.cat.codes.to_numpy(), [*map(spelled, values.cat.categories)]
        parts = pa.array(codes, mask=codes < 0), pa.array(levels, pa.string())
        return pa.chunked_array(
            [pa.DictionaryArray.from_arrays(*parts, ordered=values.cat.ordered)]
        )
    kind = getattr(getattr(values, "dtype", None), "kind", "")
    if kind == "c":
        raise ValueError("Complex data not supported")
    with contextlib.suppress(pa.ArrowException):
        if kind != "O" or str(values.dtype).startswith("str"):
            if hasattr(values, "__arrow_c_stream__") and not hasattr(values, "iloc"):
                return _plain(pa.chunked_array(values))
            if kind:
                return _plain(pa.array(values, from_pandas=True))
    cells = values.tolist() if hasattr(values, "tolist") else values
    cells = [None if not is_nested(own) and is_missing(own) else own for own in cells]
    if any(map(is_nested, cells)):
        return pa.chunked_array([pa.array([own if own is None else [] for own in cells])])
    # Left to itself, Arrow would cut the times from a list that starts with a date.
    with contextlib.suppress(pa.ArrowException, OverflowError):
        if len(set(map(type, cells)) - {type(None)}) == 1:
            return _plain(pa.array(cells))
    with contextlib.suppress(pa.ArrowException, OverflowError):
        if all(own is None or isinstance(own, int | float | np.number) for own in cells):
            return _plain(pa.array(cells, pa.float64()))
    return pa.chunked_array([pa.array(map(spelled, cells), pa.string())])


def _plain(cells: Any) -> Cells:
    """In one of the types that every kernel takes."""
    cells = cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
    if isinstance(kind := cells.type, pa.BaseExtensionType):
        return as_cells([*map(spelled, cells.to_pandas())])
    if pa.types.is_dictionary(kind) and kind.value_type == pa.string_view():
        return cells.cast(pa.dictionary(kind.index_type, pa.large_string(), kind.ordered))
    if pa.types.is_decimal(kind):
        return cells.cast(pa.string()).cast(pa.float64() if kind.scale else pa.string())
    if "binary" in str(kind).partition("<")[0] or kind == pa.string_view():
        with contextlib.suppress(pa.ArrowException):
            return cells.cast(pa.large_string())
    return cells.cast(pa.float32()) if kind == pa.float16() else cells
