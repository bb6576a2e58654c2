"""The kinds of model that the estimators and the command line offer, with their options checked."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._model.criteria import check_criterion
from .._runtime import memory, plan
from .._tables.scaling import Style
from .._terms.term import Term
from . import given, paper as paper_search
from .default import recipe as default, search as default_search
from .product import search as product
from .train import Method
from .training import Found, Training


def one_of(name: str, value: Any, *allowed: str) -> None:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")


def _whole(name: str, value: Any, low: int, high: int) -> None:
    if not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")


def _switches(options: Any) -> None:
    for name, usual in options._field_defaults.items():
        if isinstance(usual, bool) and (value := getattr(options, name)) not in (True, False):
            raise ValueError(f"{name} must be True or False, not {value!r}")


def _seed(random_state: Any) -> int:
    """None is 0: a fit never draws on NumPy's global generator."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    _whole("random_state", seed := 0 if random_state is None else random_state, 0, 2**32 - 1)
    return int(seed)


def gaussian(options: default.Options, recipe: default.Recipe = default.RECIPE) -> Method:
    """The default classifier."""
    if options.n_basis is not None:
        _whole("n_basis", options.n_basis, 1, plan.MAX_CENTRES)
    one_of("structure", options.structure, "linear", "additive", "full")
    one_of("centres", options.centres, "neighbours", "kmeans", "som", "random")
    one_of("radial", options.radial, "learned", "gaussian", "matern")
    one_of("precision", options.precision, "mixed", "float64")
    _whole("min_cluster_size", options.min_cluster_size, 1, 10**6)
    check_criterion(options.criterion)
    _switches(options)
    for name in ("n_basis", "centres", "radial", "learn_scales", "min_cluster_size"):
        if options.structure != "full" and getattr(options, name) != options._field_defaults[name]:
            raise ValueError(f"{name} does not apply to structure={options.structure!r}")

    def search(data: Training) -> Found:
        least = options.min_cluster_size
        if least > default.Options().min_cluster_size and data.size < 2 * least * len(data.totals):
            raise ValueError(
                f"min_cluster_size={least} leaves fewer centres than classes: with {data.size:,} "
                f"distinct rows it can be at most {max(3, data.size // (2 * len(data.totals)))}"
            )
        m = min(data.scaler.plain, data.size) + plan.centre_counts(data.size, options.n_basis)[0]
        remedy = "lower n_basis" if options.n_basis else "use fewer columns or classes"
        memory.require_memory(data.fit_bytes(m), f"{remedy}, or free some memory")

        def affordable(m: int) -> bool:
            return not data.group.max(not memory.has_memory(data.fit_bytes(m)))

        return default_search.search(data, options, affordable, recipe)

    style = Style(True, options.structure != "linear", split=True, coded=True, commonest=16)
    return Method(
        {"full": "Gaussian-basis"}.get(options.structure, options.structure.title()),
        style,
        search,
        options.distributed,
    )


def own_terms(terms: Any, options: default.Options) -> Method:
    """The user's terms, or a function from the inputs to those."""
    check_criterion(options.criterion)
    _switches(options)

    def search(data: Training) -> Found:
        made = terms(data.x) if callable(terms) else terms
        if not isinstance(made, Term):
            raise TypeError(
                f"terms must be a jaxnlm.Term, or a function of x that returns one, not {type(made).__name__}"
            )
        return given.search(data, made, options.criterion, options.exact)

    return Method("Given-term", given.STYLE, search, sorted_classes=True)


def paper(options: paper_search.Options) -> Method:
    """Kawano and Konishi's procedure."""
    asked: Any = paper_search.SIZES if options.n_basis is None else options.n_basis
    sizes = list(asked) if isinstance(asked, Iterable) else [asked]
    for m in sizes or [None]:
        _whole("n_basis", m, 1, 1000)
    one_of("centres", options.centres, "som", "online-som", "kmeans")
    check_criterion(options.criterion)
    _switches(options)
    for name in ("nus", "lams"):
        grid = np.asarray([1] if getattr(options, name) is None else getattr(options, name), float)
        usable = (grid >= 0 if name == "lams" else grid > 0) & (grid < np.inf)
        if grid.ndim != 1 or not grid.size or not usable.all():
            raise ValueError(
                f"{name} must be a list of positive numbers, not {getattr(options, name)!r}"
            )
    options = options._replace(random_state=_seed(options.random_state))

    def search(data: Training) -> Found:
        needed = plan.exact_bytes(len(data.x), max(sizes), len(data.totals))
        memory.require_memory(needed, "lower n_basis, or use the default method")
        return paper_search.search(data, sizes, options)

    return Method("Kawano–Konishi", Style(), search, sorted_classes=options.as_printed)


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
        memory.require_memory(
            data.fit_bytes(terms) + networks,
            "use fewer columns or classes, or a smaller population",
        )
        return product.search(data, options)

    return Method("Product-unit", Style(split=True, coded=True, commonest=0), search)
