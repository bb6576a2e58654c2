"""Terms as JSON and named arrays. A file can name only our classes, and those that its reader offers."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._model.penalty import Penalty
from .._model.posterior import ClassPosterior, JointPosterior
from .._tables.scaling import Scaler
from .._terms.additive import CategoryTerm, CurveTerm
from .._terms.gaussian import GaussianBasis
from .._terms.interaction import InteractionTerm
from .._terms.linear import LinearTerm
from .._terms.product import ProductTerm
from .._terms.radial import RadialTerm
from .._terms.spline import SplineBasis
from .._terms.term import Computed, Constant, Penalized, Selected, Sum, Term
from .extent import Extent, Widening

# The names are part of the format.
KINDS: dict[str, Any] = {
    "scaler": Scaler,
    "extent": Extent,
    "widening": Widening,
    "joint": JointPosterior,
    "classes": ClassPosterior,
    "penalty": Penalty,
    "sum": Sum,
    "selected": Selected,
    "penalized": Penalized,
    "computed": Computed,
    "constant": Constant,
    "gaussian": GaussianBasis,
    "spline": SplineBasis,
    "radial": RadialTerm,
    "linear": LinearTerm,
    "product": ProductTerm,
    "curve": CurveTerm,
    "category": CategoryTerm,
    "interaction": InteractionTerm,
}
_NAMES = {cls: name for name, cls in KINDS.items()}


class NotOffered(LookupError):
    """The file holds a user's own term or function, which the reader did not pass."""


def encode(value: Any, path: str, arrays: dict[str, np.ndarray]) -> Any:
    """`value` as JSON. Its arrays go into `arrays`, under names that start with `path`."""

    def each(items: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
        return {str(key): encode(item, f"{path}.{key}", arrays) for key, item in items}

    if value is None or type(value) in (bool, int, float, str):
        return value
    if hasattr(value, "dtype"):
        name = path if path not in arrays else f"{path}.{len(arrays)}"
        arrays[name] = np.asarray(value)
        return {"array": name}
    if type(value) in (tuple, list):
        return {type(value).__name__: list(each(enumerate(value)).values())}
    if type(value) is dict and all(isinstance(key, str) for key in value):
        return {"dict": each(value.items())}
    if type(value) in _NAMES or isinstance(value, Term):
        fields = each(_fields(value).items())
        known = type(value) in _NAMES
        kind = {"kind": _NAMES[type(value)]} if known else {"own": type(value).__name__}
        return kind | {"fields": fields}
    if callable(value) and getattr(value, "__name__", "").isidentifier():
        return {"own": value.__name__}
    what = "a function without a name" if callable(value) else f"a {type(value).__name__}"
    raise TypeError(
        f"a model file cannot hold {what} (in {path}), since it holds no code: write the design "
        "as a jaxnlm.Term or a named function, with arrays for its parameters"
    )


def _fields(value: Any) -> dict[str, Any]:
    if hasattr(value, "_asdict"):
        return value._asdict()
    if isinstance(value, Penalty):
        leaves, symmetric = value.tree_flatten()
        return {"symmetric": bool(symmetric), "leaves": leaves}
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def decode(node: Any, arrays: dict[str, np.ndarray], offered: dict[str, Any]) -> Any:
    """The inverse of `encode`. `offered` holds the user's own terms and functions, by name."""

    def each(nodes: dict[str, Any]) -> dict[str, Any]:
        return {key: decode(item, arrays, offered) for key, item in nodes.items()}

    match node:
        case {"array": name}:
            return arrays[name]
        case {"tuple": items} | {"list": items}:
            return (tuple if "tuple" in node else list)(decode(i, arrays, offered) for i in items)
        case {"dict": items}:
            return each(items)
        case {"own": name} if name not in offered:
            raise NotOffered(name)
        case {"own": name, "fields": fields} if issubclass(offered[name], Term):
            return offered[name](**each(fields))
        case {"own": name}:
            return offered[name]
        case {"kind": kind, "fields": fields}:
            return (Penalty.tree_unflatten if kind == "penalty" else KINDS[kind])(**each(fields))
        case dict() | list():
            raise ValueError("its header holds something unknown")
    return node
