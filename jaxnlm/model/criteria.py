"""GIC, GBIC, approximate leave-one-out and the degrees of freedom, from one factorisation."""

import math
from functools import partial
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from .curvature import ClassBlocks, Exact, Route, curvature
from .fitting import Fit
from .leverage import Spread, left_out_shifts, score_norms
from .likelihood import Point, log_odds, normalise, penalized, unpenalized
from .linalg import AnyArray, class_sum
from .problem import Problem, checked, to_white, whitened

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


@partial(jax.jit, static_argnames="route")
def criteria(problem: Problem, fit: Fit, *, route: Route = "exact") -> Criteria:
    """GIC, GBIC, ALO, the degrees of freedom and −2ℓ; all NaN if the fit did not converge.

    With `route="matrix-free"` they come from one block of the curvature per class: exact for
    two classes, approximate for more.
    """
    problem = checked(problem)
    white = fit._replace(weights=to_white(problem.penalty, fit.weights))
    return assess(whitened(problem), white, route)[0]


def gbic_and_curvature(
    problem: Problem, fit: Fit, route: Route
) -> tuple[Array, Point, Exact | ClassBlocks]:
    """GBIC of a checked and whitened problem, with −ℓ and the curvature that it came from.

    This is equation 14 with K's rank and nullity put right, written in nλ and log|nR|.
    """
    design, counts, penalty = problem
    point, strength = unpenalized(design, counts, fit.weights), counts.sum() * fit.lam
    inverted = curvature(problem, fit.lam, point.proba, route)
    objective = penalized(point, strength * penalty.times(fit.weights)).value
    rank = len(fit.weights) * penalty.rank
    prior = penalty.total_log_det(counts.shape[1]) + rank * jnp.log(
        jnp.where(rank > 0, strength, 1)
    )
    value = (
        2 * objective + inverted.log_det - prior - (fit.weights.size - rank) * math.log(2 * math.pi)
    )
    return _if_converged(fit, value), point, inverted


def _if_converged(fit: Fit, value: Array) -> Array:
    return value * jnp.where(fit.converged, 1, jnp.nan).astype(value.dtype)


def assess(
    problem: Problem,
    fit: Fit,
    route: Route,
    *,
    one_observation: ArrayLike = 1,
    grouped: bool = True,
) -> tuple[Criteria, Exact | ClassBlocks]:
    """`criteria` for a checked and whitened problem, with the curvature that it inverted.

    See `row_sums` for the keywords.
    """
    design, counts, penalty = problem
    bayes, point, inverted = gbic_and_curvature(problem, fit, route)
    spread = inverted.spread(design)
    sums = row_sums(design, counts, fit.weights, spread, one_observation, grouped=grouped)
    # Q's term in λ, equation 12.
    pull = fit.lam * (point.gradient * inverted.solve(penalty.times(fit.weights))).sum()
    sums = sums._replace(trace=sums.trace + pull, freedom=_if_converged(fit, sums.freedom))
    return sums.criteria(_if_converged(fit, 2 * point.value), bayes), inverted


class RowSums(NamedTuple):
    """What the criteria sum over rows: Σ c sᵀH⁻¹s, the degrees of freedom, and ALO + 2ℓ."""

    trace: Float[AnyArray, ""]
    freedom: Float[AnyArray, ""]
    optimism: Float[AnyArray, ""]

    def criteria(self, deviance: Float[AnyArray, ""], gbic: Float[AnyArray, ""]) -> Criteria:
        return Criteria(
            deviance + 2 * self.trace, gbic, deviance + self.optimism, self.freedom, deviance
        )


def row_sums(
    design: Float[Array, "n m"],
    counts: Float[Array, "n L"],
    weights: Float[Array, "L-1 m"],
    spread: Spread,
    one_observation: ArrayLike,
    *,
    worth: ArrayLike = 1,
    grouped: bool = False,
) -> RowSums:
    """The sums, with each observation's term multiplied by `worth`.

    ALO leaves out at most `one_observation` of a count. Only if `grouped` may a row have counts
    in several classes.
    """
    proba, log_proba = normalise(log_odds(design, weights))
    norms = score_norms(spread, proba)
    cells, present = counts.T * worth, counts.T > 0

    def optimism(own: Array) -> Array:
        """That of one class in each row, which `own` marks."""
        amount = jnp.minimum(class_sum(own * counts.T)[0], one_observation)
        left_out = normalise(log_proba - left_out_shifts(spread, proba, amount, own))[1]
        return 2 * (own * cells * (log_proba - left_out)).sum()

    def by_class() -> Array:
        classes = jnp.eye(len(proba), dtype=design.dtype)[..., None]
        return jax.lax.map(lambda own: optimism(own * present), classes).sum()

    # Unless counts are grouped, a row has one class and one Newton step serves it.
    at_once = partial(optimism, present.astype(design.dtype))
    total = (
        jax.lax.cond(class_sum(present * 1).max() > 1, by_class, at_once) if grouped else at_once()
    )
    return RowSums((cells * norms).sum(), (class_sum(cells) * proba * norms).sum(), total)


@jax.jit
def gic(problem: Problem, fit: Fit) -> Float[Array, ""]:
    """GIC = −2ℓ + 2 tr(R⁻¹Q), equation 11. It overfits once the classes are nearly separable."""
    return criteria(problem, fit).gic


@jax.jit
def gbic(problem: Problem, fit: Fit) -> Float[Array, ""]:
    """GBIC = −2ℓ + nλwᵀPw + log|R| − log|P|₊ − r log λ − (q − r) log(2π/n), with r the rank of P.

    This is the Laplace approximation of −2 log evidence. The paper's equation 14 has r and
    q − r swapped.
    """
    return criteria(problem, fit).gbic


@jax.jit
def alo(problem: Problem, fit: Fit) -> Float[Array, ""]:
    """Leave-one-out deviance, by one Newton step for each observation left out."""
    return criteria(problem, fit).alo


@jax.jit
def edf(problem: Problem, fit: Fit) -> Float[Array, ""]:
    """The effective degrees of freedom, q − λ tr(R⁻¹P)."""
    return criteria(problem, fit).edf


@jax.jit
def leverage(problem: Problem, fit: Fit) -> Float[Array, " n"]:
    """tr(A_i V_i) for one observation at each row. ALO is trustworthy while these are small."""
    problem = checked(problem)
    white = whitened(problem)
    proba = normalise(log_odds(problem.design, fit.weights))[0]
    spread = curvature(white, fit.lam, proba, "exact").spread(white.design)
    return (proba * score_norms(spread, proba)).sum(0)
