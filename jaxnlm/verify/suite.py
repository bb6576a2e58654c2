"""Run every check on a problem, a basis or any differentiable design."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from .._model.fitting import fit
from .._model.penalty import Penalty, ridge_penalty
from .._model.problem import Problem, checked
from .._runtime import process
from .._runtime.arrays import cast, inexact_leaves
from .._select.sweep import PenaltyOf, problem_at
from .._terms.clusters import kmeans_basis
from .._terms.gaussian import kernel_penalty
from .._terms.product import product_design
from .._terms.term import Term
from . import checks
from .checks import Formulas
from .report import Check, Report

_OURS = Formulas()


def formula_checks(problem: Problem, lam: Any, formulas: Formulas = _OURS) -> list[Check]:
    """Every check at the fit to a checked problem, in float64."""
    fitted = fit(problem, lam)
    if not fitted.converged:
        return [Check("the fit converges", np.nan, 0, fitted.message)]
    return [
        *checks.matrices(formulas, problem, fitted),
        checks.gic_trace(formulas, problem, fitted),
        checks.gbic_integral(formulas, problem, fitted),
        *checks.alo_refits(formulas, problem, fitted),
    ]


def _check(
    make: Callable[[dict[str, Any], Array], Problem],
    params: dict[str, Any],
    counts: Any,
    lam: float,
    formulas: Formulas,
) -> Report:
    """Every check on the problem made from some parameters and counts, with derivatives in each."""

    def problem_of(given: dict[str, Any]) -> tuple[Problem, Array]:
        own = {name: given[name] for name in params}
        return checked(make(own, given["the counts"])), given["λ"]

    with process.fitting():
        given = params | {"λ": lam, "the counts": np.asarray(counts)}
        given = jax.tree.map(lambda leaf: jnp.asarray(leaf).astype(float), given)
        found = formula_checks(*problem_of(given), formulas)
        if len(found) == 1:
            return Report(tuple(found))
        # ALO has a kink at a count of exactly 1, so the derivatives are taken beside it.
        spread = 1.25 + 0.1 * np.cos(np.arange(given["the counts"].size)) ** 2
        given["the counts"] = given["the counts"] * spread.reshape(given["the counts"].shape)
        return Report((*found, *checks.implicit_derivatives(problem_of, given)))


def check_design(
    design_of: Callable[[dict[str, Any]], tuple[Float[Array, "n m"], Penalty]],
    params: dict[str, Any],
    counts: Float[ArrayLike, "n L"],
    lam: float,
    formulas: Formulas = _OURS,
) -> Report:
    """Check a design of your own, and the derivatives in each of its named parameters.

    Args:
        design_of: A map from `params` to a design and its penalty.
        params: A dict of arrays or pytrees.
        counts: As for `Problem`.
        lam: λ.
        formulas: The formulas under test.
    """

    def make(params: dict[str, Any], counts: Array) -> Problem:
        design, penalty = design_of(params)
        return Problem(design, counts, penalty)

    return _check(make, params, counts, lam, formulas)


def check_problem(problem: Problem, lam: float, formulas: Formulas = _OURS) -> Report:
    """Check every formula on one `Problem`, at λ = `lam`."""

    def make(params: dict[str, Any], counts: Array) -> Problem:
        return problem._replace(
            design=params["the design"], offsets=params.get("the offsets"), counts=counts
        )

    offsets = {} if problem.offsets is None else {"the offsets": problem.offsets}
    return _check(make, {"the design": problem.design} | offsets, problem.counts, lam, formulas)


def check_basis(
    basis: Term,
    x: Float[ArrayLike, "n p"],
    counts: Float[ArrayLike, "n L"],
    nu: float,
    lam: float,
    penalty: Penalty | PenaltyOf | None = None,
) -> Report:
    """Check any `Term`, with derivatives in ν, in each of its fields and in the inputs."""
    fields = {name: inexact_leaves(value, Penalty) for name, value in vars(basis).items()}
    names = {
        name: f"the {name.replace('_', ' ')}" for name, (leaves, _) in fields.items() if leaves
    }

    def make(params: dict[str, Any], counts: Array) -> Problem:
        moved = {name: fields[name][1](params[key]) for name, key in names.items()}
        own, term = cast((penalty, basis._replace(**moved)), float)
        return problem_at(params["x"], counts, None, own, term, params["ν"])

    params = {"ν": nu, **{key: fields[name][0] for name, key in names.items()}, "x": x}
    return _check(make, params, counts, lam, _OURS)


def check_product_units(
    exponents: Float[ArrayLike, "m p"],
    x: Float[ArrayLike, "n p"],
    counts: Float[ArrayLike, "n L"],
    lam: float,
) -> Report:
    """Check linear terms and product units of positive inputs, with derivatives in the exponents."""

    def design_of(p: dict[str, Any]) -> tuple[Array, Penalty]:
        design = product_design(p["the inputs"], jnp.log(p["the inputs"]), p["the exponents"])
        return design, ridge_penalty(design.shape[1] - 1)

    return check_design(design_of, {"the exponents": exponents, "the inputs": x}, counts, lam)


def check_examples(seed: int = 0) -> Report:
    """Check a Gaussian basis under the kernel penalty, and product units, on generated data."""
    rng = np.random.default_rng(seed)
    y = np.arange(90) % 3
    x = rng.normal(size=(90, 2)) + 1.5 * np.eye(3)[y, :2]
    counts = np.eye(3)[y] * rng.integers(1, 3, (90, 1))
    with jax.enable_x64(True):
        basis = kmeans_basis(jax.random.key(seed), x, 5).with_common_width()
    reports = {
        "Gaussian": check_basis(basis, x, counts, 3.0, 1e-2, kernel_penalty),
        "product": check_product_units(rng.normal(size=(2, 2)), np.exp(x / 3), counts, 1e-2),
    }
    named = (c._replace(name=f"{kind}: {c.name}") for kind, r in reports.items() for c in r.checks)
    return Report(tuple(named))
