"""GIC, GBIC, approximate leave-one-out and the degrees of freedom, from one factorisation."""

import math
from functools import cached_property, partial
from typing import Literal, NamedTuple

import jax
from jaxtyping import Array, Float

from .._runtime.arrays import AnyArray, namespace, nan_unless
from .._runtime.plan import Route
from .blocks import block_sizes
from .fitting import Fit
from .leverage import score_norms
from .likelihood import penalized
from .problem import Problem, checked, whitened
from .rows import Rows, RowSums

Criterion = Literal["gic", "gbic", "alo"]

# Below this λ, GIC overfits: the scores of nearly separable classes vanish, and Q with them.
GIC_LEAST_LAMBDA = 1e-4


class Criteria(NamedTuple):
    """Every criterion of one fit, on the scale of −2ℓ: smaller is better."""

    gic: Float[AnyArray, ""]
    gbic: Float[AnyArray, ""]
    alo: Float[AnyArray, ""]
    edf: Float[AnyArray, ""]
    deviance: Float[AnyArray, ""]


def check_criterion(name: str) -> None:
    """Refuse a name that is not a criterion's."""
    if name not in ("gic", "gbic", "alo"):
        raise ValueError(f"criterion must be 'gic', 'gbic' or 'alo', not {name!r}")


class Assessment:
    """The criteria of a fit to whitened rows, each computed when it is asked for."""

    def __init__(self, rows: Rows, fit: Fit, route: Route) -> None:
        self.rows, self.fit, self.strength = rows, fit, rows.total * fit.lam
        self.point = rows.unpenalized(fit.weights)
        self.curvature = rows.curvature(self.strength, route, self.point)

    @cached_property
    def _sums(self) -> RowSums:
        return self.rows.sums(self.point, self.curvature)

    @cached_property
    def _pull(self) -> Float[AnyArray, "K m"]:
        return self.rows.penalty.times(self.fit.weights)

    @cached_property
    def deviance(self) -> Float[AnyArray, ""]:
        return nan_unless(self.fit.converged, 2 * self.point.value)

    @cached_property
    def inverse_pull(self) -> Float[AnyArray, "K m"]:
        """H⁻¹Pw."""
        return self.rows.precondition(self.curvature, self._pull)

    @cached_property
    def gic(self) -> Float[AnyArray, ""]:
        pulled = self.fit.lam * (self.point.gradient * self.inverse_pull).sum()  # Q's term in λ
        return self.deviance + 2 * (self._sums.trace + pulled)

    @cached_property
    def gbic(self) -> Float[AnyArray, ""]:
        """Equation 14 with K's rank and nullity put right, written in nλ and log|nR|."""
        penalty, weights, xp = self.rows.penalty, self.fit.weights, namespace(self.strength)
        objective = penalized(self.point, self.strength * self._pull).value
        rank = len(weights) * penalty.rank
        prior = penalty.total_log_det(len(weights) + 1)
        prior = prior + rank * xp.log(xp.where(rank > 0, self.strength, 1))
        flat = (weights.size - rank) * math.log(2 * math.pi)
        value = 2 * objective + self.rows.read(self.curvature.log_det) - prior - flat
        return nan_unless(self.fit.converged, value)

    @cached_property
    def alo(self) -> Float[AnyArray, ""]:
        return self.deviance + self._sums.optimism

    @cached_property
    def edf(self) -> Float[AnyArray, ""]:
        return nan_unless(self.fit.converged, self._sums.freedom)

    @property
    def criteria(self) -> Criteria:
        return Criteria(*(getattr(self, name) for name in Criteria._fields))


def _whitened(problem: Problem, fit: Fit) -> tuple[Problem, Fit]:
    white = whitened(checked(problem))
    weights, lam = (a.astype(white.problem.design.dtype) for a in fit[:2])
    return white.problem, fit._replace(weights=white.white(weights), lam=lam)


def assessed(problem: Problem, fit: Fit) -> Assessment:
    """The exact assessment of a user's fit."""
    problem, fit = _whitened(problem, fit)
    return Assessment(Rows(problem), fit, "exact")


@partial(jax.jit, static_argnames="route")
def criteria(problem: Problem, fit: Fit, *, route: Route = "exact") -> Criteria:
    """GIC, GBIC, ALO, the degrees of freedom and −2ℓ; all NaN if the fit did not converge.

    With `route="matrix-free"` they are computed as a classifier on that route computes them, from
    one block of the curvature per class. That is approximate for over two classes, and for a
    problem so large (L n m² over 10⁹) that each block takes a sample of the rows.
    """
    problem, fit = _whitened(problem, fit)
    rows = Rows(problem)

    def at(choice: int) -> Criteria:
        return Assessment(Rows(problem, choice=choice), fit, route).criteria

    if route == "exact" or len(sizes := rows.sketching.sizes) == 1:
        return at(0)
    active = block_sizes(problem.counts, rows.unpenalized(fit.weights).proba).active
    branches = [partial(at, choice) for choice in range(len(sizes))]
    return jax.lax.switch(rows.sketching.choice(active), branches)


@jax.jit
def gic(problem: Problem, fit: Fit) -> Float[Array, ""]:
    """GIC = −2ℓ + 2 tr(R⁻¹Q), equation 11. It overfits once the classes are nearly separable."""
    return assessed(problem, fit).gic


@jax.jit
def gbic(problem: Problem, fit: Fit) -> Float[Array, ""]:
    """GBIC = −2ℓ + nλwᵀPw + log|R| − log|P|₊ − r log λ − (q − r) log(2π/n), with r the rank of P.

    This is the Laplace approximation of −2 log evidence. The paper's equation 14 has r and
    q − r swapped.
    """
    return assessed(problem, fit).gbic


@jax.jit
def alo(problem: Problem, fit: Fit) -> Float[Array, ""]:
    """Leave-one-out deviance, by one Newton step for each observation left out."""
    return assessed(problem, fit).alo


@jax.jit
def edf(problem: Problem, fit: Fit) -> Float[Array, ""]:
    """The effective degrees of freedom, q − λ tr(R⁻¹P)."""
    return assessed(problem, fit).edf


@jax.jit
def leverage(problem: Problem, fit: Fit) -> Float[Array, " n"]:
    """tr(A_i V_i) for one observation at each row. ALO is trustworthy while these are small."""
    found = assessed(problem, fit)
    proba, spread = found.point.proba, found.curvature.spread(found.rows.problem.design)
    return (proba * score_norms(spread, proba)).sum(0)
