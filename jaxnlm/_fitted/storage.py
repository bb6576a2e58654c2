"""The model file: one .npz of plain arrays and a JSON header. See docs/model-file.md."""

import json
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._model.posterior import JointPosterior
from .._runtime.files import replacing
from .._tables.schema import Column, Schema
from .._tables.table import MAX_COLUMNS
from .codec import NotOffered, decode, encode
from .migrations import MIGRATIONS
from .model import Model, model_of

FORMAT_VERSION = 4
MAX_BYTES = 2**31
# A file that expands further than this was made to exhaust memory.
_MAX_EXPANSION, _ALWAYS_ALLOWED = 100, 2**26


class ModelFileError(ValueError):
    """A file that is not a whole jaxnlm model of a known format."""


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, or a loaded model, to exactly `path`. A failure leaves it as it was."""
    model = model_of(model)
    text = model.classes_.dtype == object
    if text and not isinstance(model.classes_[0], str):
        raise TypeError(
            f"a model file cannot hold labels of type {type(model.classes_[0]).__name__}: "
            "fit to text, numbers or datetime64, or use pickle"
        )
    arrays = {
        "classes": model.classes_.astype(str) if text else model.classes_,
        "places": model.places,
        "offsets": model.offsets,
        "weights": model.weights,
    }
    parts = {
        name: encode(getattr(model, name), name, arrays)
        for name in ("scaler", "term", "posterior", "extent", "widening")
    }
    _require_finite(arrays)
    header = {
        "format": "jaxnlm",
        "version": FORMAT_VERSION,
        "parts": parts,
        "object_labels": bool(text),
        "columns": [column._asdict() for column in model.schema.columns],
        "width": model.schema.width,
        "named": model.schema.named,
        "facts": model.facts,
    }
    arrays["header"] = np.frombuffer(json.dumps(header, allow_nan=False).encode(), np.uint8)
    if (size := sum(array.nbytes for array in arrays.values())) > MAX_BYTES - 2**16:
        raise ValueError(
            f"the model takes {size / 2**30:.1f} GiB, over the file's limit of 2 GiB: lower n_basis"
        )
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def load(path: str | os.PathLike[str], terms: Iterable[Any] = ()) -> Model:
    """Read a model. No code from the file is run, and scikit-learn is not imported.

    Args:
        path: The file.
        terms: The classes of any terms of your own in it, and any function that was tuned. The
            file holds only their names and their arrays.
    """
    offered = {term.__name__: term for term in terms}
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                size = sum(member.file_size for member in archive.infolist())
            if size > min(
                MAX_BYTES, max(_ALWAYS_ALLOWED, _MAX_EXPANSION * os.fstat(file.fileno()).st_size)
            ):
                raise ModelFileError(
                    f"{path} is too large for a jaxnlm model: it expands to {size / 2**20:,.0f} MiB"
                )
            file.seek(0)
            with np.load(file, allow_pickle=False) as arrays:
                header = json.loads(arrays["header"].tobytes())
                if header["format"] == "jaxnlm" and header["version"] > FORMAT_VERSION:
                    raise ModelFileError(
                        f"{path} has format version {header['version']}, "
                        f"newer than this jaxnlm's {FORMAT_VERSION}: upgrade jaxnlm"
                    )
                return _checked(_assemble(header, dict(arrays), offered))
        except ModelFileError:
            raise
        except NotOffered as error:
            raise ModelFileError(
                f"{path} uses {error}, which is not part of jaxnlm, and a file holds no code: "
                "in Python, pass that class or function as jaxnlm.load(path, terms=[...])"
            ) from None
        except (
            zipfile.BadZipFile,
            zlib.error,
            OSError,
            EOFError,
            MemoryError,
            RuntimeError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            SyntaxError,
            ArithmeticError,
            tokenize.TokenError,
        ) as error:
            raise ModelFileError(
                f"{path} is not a jaxnlm model, or is truncated or corrupt ({error})"
            ) from error


def _require_finite(arrays: dict[str, np.ndarray]) -> None:
    for key, array in arrays.items():
        if array.dtype.kind != "f" or key == "scaler.flag_codes":
            continue
        # Bounds may be infinite.
        if (
            np.isnan(array) if key.startswith(("term", "scaler.ranges")) else ~np.isfinite(array)
        ).any():
            raise ValueError(f"{key} is not finite, as the arrays of a model file must be")


def _assemble(
    header: dict[str, Any], arrays: dict[str, np.ndarray], offered: dict[str, Any]
) -> Model:
    while header["format"] == "jaxnlm" and header["version"] in MIGRATIONS:
        header = MIGRATIONS[header["version"]](header, arrays)
    if (header["format"], header["version"]) != ("jaxnlm", FORMAT_VERSION):
        raise ValueError("its header names another format")
    _require_finite(arrays)
    parts = {name: decode(node, arrays, offered) for name, node in header["parts"].items()}
    columns = tuple(
        Column(**column | {name: tuple(column[name]) for name in ("levels", "order")})
        for column in header["columns"]
    )
    classes = arrays["classes"].astype(object) if header["object_labels"] else arrays["classes"]
    schema = Schema(columns, header["width"], header["named"])
    return Model(
        classes,
        arrays["places"],
        arrays["offsets"],
        schema,
        weights=arrays["weights"],
        facts=header["facts"],
        **parts,
    )


def _checked(model: Model) -> Model:
    """The model, if its parts fit one another."""
    (size, m), places = model.weights.shape, np.sort(model.places).tolist()
    count = size + 1
    shapes = places == [*range(count)] + [count] * (
        len(model.classes_) - count
    ) and model.offsets.shape == model.classes_.shape == (len(places),)
    if isinstance(model.posterior, JointPosterior):
        shapes &= model.posterior.covariance.shape == (size * m, size * m)
    elif model.posterior is not None:
        roots, levels = model.posterior
        levels = np.zeros((count, 0)) if levels is None else levels
        shapes &= roots.shape[::2] == (count, m - levels.shape[1]) and len(levels) == count
    shapes &= all(
        np.shape(own) == (len(model.schema.columns),)
        for own in (*model.extent[:-1], model.widening.effects)
    )
    shapes &= model.schema.width <= MAX_COLUMNS and all(
        0 <= column.position < model.schema.width
        and set(column.order) <= set(range(len(column.levels)))
        for column in model.schema.columns
    )
    if (
        not shapes
        or not np.isfinite(model.proba_of(np.full((1, len(model.schema.columns)), np.nan))).all()
    ):
        raise ValueError("its arrays do not fit one another")
    str(model.summary())
    return model
