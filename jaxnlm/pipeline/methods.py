"""The kinds of model that the estimators and the command line offer, with their options checked."""

import numbers
from typing import Any

from ..model.criteria import check_criterion
from ..search import automatic
from ..search.training import Found, Training
from . import runtime
from .scaling import Scaler
from .training import Method


def _one_of(name: str, value: Any, *allowed: str) -> None:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")


def _whole(name: str, value: Any, low: int, high: int) -> None:
    if not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")


def _bytes_needed(data: Training, m: int) -> float:
    """The peak of a fit with m centres: designs, their factors, class blocks and row arrays."""
    (rows, inputs), classes = data.x.shape, len(data.totals)
    blocks = classes * m * m if data.group.sharded else min(classes * m * m, 2**28)
    return 20 * rows * m + 48 * m * m + 12 * blocks + 24 * rows * inputs + 80 * rows * classes


def gaussian(options: automatic.Options) -> Method:
    """The default classifier."""
    if options.n_basis is not None:
        _whole("n_basis", options.n_basis, 1, automatic.MAX_CENTRES)
    _one_of("centres", options.centres, "kmeans", "som", "random")
    _one_of("radial", options.radial, "matern", "gaussian")
    _one_of("precision", options.precision, "mixed", "float64")
    _whole("min_cluster_size", options.min_cluster_size, 1, 10**6)
    check_criterion(options.criterion)

    def search(data: Training, _: Scaler) -> Found:
        m = automatic.centre_counts(data.size, options.n_basis)[0]
        remedy = "lower n_basis" if options.n_basis else "use fewer columns or classes"
        runtime.require_memory(_bytes_needed(data, m), f"{remedy}, or free some memory")

        def affordable(m: int) -> bool:
            return not data.group.max(not runtime.has_memory(_bytes_needed(data, m)))

        return automatic.search(data, options, affordable)

    return Method("Gaussian-basis", "warped", search)
