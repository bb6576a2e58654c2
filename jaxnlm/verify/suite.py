"""Run every check on a problem, a basis or any differentiable design."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from ..bases.clusters import kmeans_basis
from ..bases.gaussian import GaussianBasis, kernel_penalty
from ..bases.product import product_design
from ..model.fitting import fit
from ..model.penalty import Penalty, ridge_penalty
from ..model.problem import Problem, checked
from ..search.sweep import PenaltyOf
from . import checks
from .checks import Formulas
from .report import Check, Report

_OURS = Formulas()


def _double(tree: Any) -> Any:
    def cast(leaf: Any) -> Array:
        array = jnp.asarray(leaf)
        return array if array.dtype == bool else array.astype(jnp.float64)

    return jax.tree.map(cast, tree)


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

    def problem_of(given: dict[str, Any]) -> tuple[Problem, Array]:
        design, penalty = design_of({name: given[name] for name in params})
        return checked(Problem(design, given["the counts"], penalty)), given["λ"]

    with jax.enable_x64(True):
        given = _double(params | {"λ": lam, "the counts": np.asarray(counts)})
        problem, rate = problem_of(given)
        fitted = fit(problem, rate)
        if not fitted.converged:
            return Report((Check("the fit converges", np.nan, 0, fitted.message),))
        found = [
            *checks.matrices(formulas, problem, fitted),
            checks.gic_trace(formulas, problem, fitted),
            checks.gbic_integral(formulas, problem, fitted),
            *checks.alo_refits(formulas, problem, fitted),
        ]
        # ALO has a kink at a count of exactly 1, so the derivatives are taken beside it.
        given["the counts"] = 1.25 * given["the counts"] + 1e-3 * (1.25 * given["the counts"] == 1)
        return Report((*found, *checks.implicit_derivatives(problem_of, given)))


def check_problem(problem: Problem, lam: float, formulas: Formulas = _OURS) -> Report:
    """Check every formula on one `Problem`, at λ = `lam`."""
    params = {"the design": problem.design}
    return check_design(
        lambda p: (p["the design"], _double(problem.penalty)), params, problem.counts, lam, formulas
    )


def check_basis(
    basis: GaussianBasis,
    x: Float[ArrayLike, "n p"],
    counts: Float[ArrayLike, "n L"],
    nu: float,
    lam: float,
    penalty: Penalty | PenaltyOf | None = None,
) -> Report:
    """Check a Gaussian basis, with derivatives in ν, its centres, its widths and the inputs."""

    def design_of(p: dict[str, Any]) -> tuple[Array, Penalty]:
        moved = GaussianBasis(p["the centres"], p["the widths"], basis.mask)
        if callable(penalty):
            moved = moved.with_common_width() if np.ptp(basis.squared_widths) == 0 else moved
            return moved.design(p["the inputs"], p["ν"]), penalty(moved, p["ν"])
        return moved.design(p["the inputs"], p["ν"]), penalty or ridge_penalty(len(basis.centres))

    params = {
        "ν": nu,
        "the centres": basis.centres,
        "the widths": basis.squared_widths,
        "the inputs": x,
    }
    basis = jax.tree.map(np.asarray, basis)
    return check_design(design_of, params, counts, lam)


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
