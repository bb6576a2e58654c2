"""The kinds of model that the estimators and the command line offer, with their options checked."""

import numbers
from collections.abc import Iterable
from typing import Any

from ..model.criteria import check_criterion
from ..search import automatic, paper as paper_search, product
from ..search.training import Found, Training
from . import runtime
from .training import Method

PAPER_OPTIONS = automatic.Options(centres="som", criterion="gbic")


def one_of(name: str, value: Any, *allowed: str) -> None:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")


def _whole(name: str, value: Any, low: int, high: int) -> None:
    if not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")


def _switches(options: Any) -> None:
    for name, default in options._field_defaults.items():
        if isinstance(default, bool) and (value := getattr(options, name)) not in (True, False):
            raise ValueError(f"{name} must be True or False, not {value!r}")


def _seed(random_state: Any) -> int:
    """None is 0: a fit never draws on NumPy's global generator."""
    _whole("random_state", seed := 0 if random_state is None else random_state, 0, 2**32 - 1)
    return int(seed)


def _bytes_needed(data: Training, m: int) -> float:
    """The peak of a fit with m centres: designs, their factors, class blocks and row arrays."""
    (rows, inputs), classes = data.x.shape, len(data.totals)
    blocks = classes * m * m if data.group.sharded else min(classes * m * m, 2**28)
    return 20 * rows * m + 48 * m * m + 12 * blocks + 24 * rows * inputs + 80 * rows * classes


def gaussian(options: automatic.Options) -> Method:
    """The default classifier."""
    if options.n_basis is not None:
        _whole("n_basis", options.n_basis, 1, automatic.MAX_CENTRES)
    one_of("centres", options.centres, "kmeans", "som", "random")
    one_of("radial", options.radial, "learned", "gaussian", "matern")
    one_of("precision", options.precision, "mixed", "float64")
    _whole("min_cluster_size", options.min_cluster_size, 1, 10**6)
    check_criterion(options.criterion)
    _switches(options)

    def search(data: Training) -> Found:
        least = options.min_cluster_size
        if least > 1 and data.size < 2 * least * len(data.totals):
            raise ValueError(
                f"min_cluster_size={least} leaves fewer centres than classes: with {data.size:,} "
                f"distinct rows it can be at most {max(1, data.size // (2 * len(data.totals)))}"
            )
        m = automatic.centre_counts(data.size, options.n_basis)[0]
        remedy = "lower n_basis" if options.n_basis else "use fewer columns or classes"
        runtime.require_memory(_bytes_needed(data, m), f"{remedy}, or free some memory")

        def affordable(m: int) -> bool:
            return not data.group.max(not runtime.has_memory(_bytes_needed(data, m)))

        return automatic.search(data, options, affordable)

    return Method("Gaussian-basis", "warped", search, options.distributed)


def paper(options: automatic.Options, random_state: Any) -> Method:
    """Kawano and Konishi's procedure."""
    given: Any = paper_search.SIZES if options.n_basis is None else options.n_basis
    sizes = list(given) if isinstance(given, Iterable) else [given]
    for m in sizes or [None]:
        _whole("n_basis", m, 1, 1000)
    one_of("centres", options.centres, "som", "online-som", "kmeans")
    check_criterion(options.criterion)
    for name, default in PAPER_OPTIONS._asdict().items():
        if name not in ("n_basis", "centres", "criterion") and getattr(options, name) != default:
            raise ValueError(f"{name} does not apply to the paper preset")
    clustering: Any = options.centres
    seed = _seed(random_state)

    def search(data: Training) -> Found:
        classes = len(data.totals)
        needed = 64 * (classes * max(sizes)) ** 2 + 64 * len(data.x) * (classes**2 + max(sizes))
        runtime.require_memory(needed, "lower n_basis, or use the default method")
        return paper_search.search(data, sizes, clustering, options.criterion, seed)

    return Method("Kawano–Konishi", "raw", search)


def product_units(options: product.Options) -> Method:
    """Linear terms and product units."""
    one_of("search", options.search, "gradient", "evolution", "network")
    _whole("max_units", options.max_units, 1, 32)
    _whole("population", options.population, 10, 100_000)
    _whole("generations", options.generations, 0, 10**6)
    _switches(options)
    if (
        not isinstance(options.significance, numbers.Real)
        or not 0 < float(options.significance) <= 1
    ):
        raise ValueError(f"significance must lie between 0 and 1, not {options.significance!r}")
    options = options._replace(random_state=_seed(options.random_state))

    def search(data: Training) -> Found:
        terms = min(data.x.shape[1], product.MAX_INPUTS) + options.max_units
        networks = (
            160 * options.population * options.max_units * terms * (options.search != "gradient")
        )
        runtime.require_memory(
            _bytes_needed(data, terms) + networks,
            "use fewer columns or classes, or a smaller population",
        )
        return product.search(data, options)

    return Method("Product-unit", "raw", search)
