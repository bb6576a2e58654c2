"""Each analytic result beside a reference that shares none of its algebra."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from .._model import criteria, derivatives
from .._model.fitting import Fit, fit
from .._model.problem import Problem
from .._runtime.compiling import program
from .report import Check, compare

# ALO is checked, row by row, where one observation's leverage and the fall in its log probability
# are below these. A badly fitted row has little leverage, yet takes a long step.
ALO_LEVERAGE, _ALO_STEP = 0.3, 1.0
_REFITS = 200
_DRAWS = 4096
_STEPS, _TOLERANCE = 10.0 ** -np.array([5, 4, 6, 3, 7, 2, 8, 9]), 1e-4


class Formulas(NamedTuple):
    """The formulas under test. Replace one to check a derivation of your own."""

    gradient: Callable[..., Array] = derivatives.gradient
    hessian: Callable[..., Array] = derivatives.hessian
    q_matrix: Callable[..., Array] = derivatives.q_matrix
    r_matrix: Callable[..., Array] = derivatives.r_matrix
    gic: Callable[..., Array] = criteria.gic
    gbic: Callable[..., Array] = criteria.gbic
    alo: Callable[..., Array] = criteria.alo
    edf: Callable[..., Array] = criteria.edf


def _offsets(problem: Problem) -> Array:
    return jnp.zeros_like(problem.counts) if problem.offsets is None else problem.offsets


def log_proba(problem: Problem, flat: Array) -> Array:
    """The reference for log π, at raveled weights."""
    eta = problem.design @ flat.reshape(-1, problem.design.shape[1]).T
    return jax.nn.log_softmax(jnp.pad(eta, ((0, 0), (0, 1))) + _offsets(problem))


def _likelihood(problem: Problem, flat: Array) -> Array:
    return (problem.counts * log_proba(problem, flat)).sum()


def _coupling(problem: Problem) -> Array:
    n_classes = problem.counts.shape[1]
    return jnp.eye(n_classes - 1) - (1 / n_classes if problem.penalty.symmetric else 0)


def _full_penalty(problem: Problem) -> Array:
    return jnp.kron(_coupling(problem), problem.penalty.dense)


def objective(problem: Problem, lam: Array, flat: Array) -> Array:
    """The reference for ℓ − (nλ/2) wᵀPw, at raveled weights."""
    weights = flat.reshape(-1, problem.design.shape[1])
    roughness = (_coupling(problem) * (weights @ problem.penalty.dense @ weights.T)).sum()
    return _likelihood(problem, flat) - problem.counts.sum() * lam / 2 * roughness


@program()
def _matrices(problem: Problem, fitted: Fit) -> tuple[Array, ...]:
    # At the optimum the gradient is zero, and so would be a wrong multiple of it.
    weights = (
        0.7 * fitted.weights
        + 0.1
        * jnp.cos(jnp.arange(fitted.weights.size * 1.0)).reshape(fitted.weights.shape)
        / jnp.maximum(abs(problem.design).max(0), 1)[None]
    )
    lam, flat, n = fitted.lam, weights.ravel(), problem.counts.sum()
    value = partial(objective, problem, lam)
    second = jax.hessian(value)
    scores = jax.jacfwd(partial(log_proba, problem))(flat).reshape(-1, len(flat))
    pulled = scores - (lam * _full_penalty(problem) @ flat)[None]
    q = pulled.T @ (problem.counts.reshape(-1, 1) * scores) / n
    shrunk = jnp.linalg.solve(-second(fitted.weights.ravel()), n * lam * _full_penalty(problem))
    return weights, jax.grad(value)(flat), second(flat), q, len(flat) - shrunk.trace()


def matrices(formulas: Formulas, problem: Problem, fitted: Fit) -> list[Check]:
    """The gradient, Hessian, R, Q and degrees of freedom against autodiff."""
    weights, first, second, q, freedom = _matrices(problem, fitted)
    given, n = (problem, weights, fitted.lam), problem.counts.sum()
    return [
        compare("gradient against jax.grad", formulas.gradient(*given).ravel(), first, 1e-10),
        compare("Hessian against jax.hessian", formulas.hessian(*given), second, 1e-10),
        compare("R against autodiff", formulas.r_matrix(*given), -second / n, 1e-10),
        compare("Q against autodiff", formulas.q_matrix(*given), q, 1e-10),
        compare(
            "degrees of freedom against autodiff", formulas.edf(problem, fitted), freedom, 1e-6
        ),
    ]


@program()
def _influence_trace(problem: Problem, fitted: Fit) -> tuple[Array, Array]:
    def refit(counts: Array) -> Array:
        # n is the sum of the counts, so it moves with the perturbed weight, as it must.
        return fit(
            problem._replace(counts=counts), fitted.lam, start=fitted.weights
        ).weights.ravel()

    flat = fitted.weights.ravel()
    influence = jax.jacrev(refit)(problem.counts)
    scores = jax.jacfwd(partial(log_proba, problem))(flat)
    return jnp.einsum("qik,ikq,ik->", influence, scores, problem.counts), _likelihood(problem, flat)


def gic_trace(formulas: Formulas, problem: Problem, fitted: Fit) -> Check:
    """tr(R⁻¹Q) against the influence function, from differentiating the fit in the counts."""
    trace, likelihood = _influence_trace(problem, fitted)
    analytic = formulas.gic(problem, fitted) / 2 + likelihood
    return compare("GIC's trace against the influence function", analytic, trace, 1e-6, 1e-3)


@program()
def _log_ratios(problem: Problem, fitted: Fit) -> Array:
    """log(joint density / proposal) at antithetic draws from a widened Laplace posterior."""
    flat, joint = fitted.weights.ravel(), partial(objective, problem, fitted.lam)
    q = len(flat)
    factor = jnp.linalg.cholesky(-jax.hessian(joint)(flat) / (1 + 0.5 / math.sqrt(q)))
    normal = jax.random.normal(jax.random.key(0), (_DRAWS // 2, q))
    normal = jnp.concatenate([normal, -normal])
    draws = flat[None] + jnp.linalg.solve(factor.T, normal.T).T
    proposal = (
        jnp.log(factor.diagonal()).sum() - (normal**2).sum(1) / 2 - q / 2 * math.log(2 * math.pi)
    )
    return jax.lax.map(joint, draws, batch_size=64) - proposal


def _integral(problem: Problem, fitted: Fit) -> tuple[float, float]:
    """−2 log evidence by importance sampling, and its standard error."""
    values = np.linalg.eigvalsh(_full_penalty(problem))[::-1]
    positive = values[: (problem.counts.shape[1] - 1) * int(problem.penalty.rank)]
    prior = np.log(float(problem.counts.sum() * fitted.lam) * positive / (2 * np.pi)).sum() / 2
    ratios = np.asarray(_log_ratios(problem, fitted))
    relative = np.exp(ratios - ratios.max())
    error = 2 * relative.std() / relative.mean() / math.sqrt(_DRAWS / 2)
    return -2 * (ratios.max() + np.log(relative.mean()) + prior), error


def gbic_integral(formulas: Formulas, problem: Problem, fitted: Fit) -> Check:
    """GBIC against −2 log evidence by numerical integration.

    Laplace's method errs by O(1/n), which would hide a wrong constant. So the comparison is on
    the same rows counted 10,000 times, at a λ for which the weights stay the same.
    """
    many = problem._replace(counts=1e4 * problem.counts)
    integral, error = _integral(many, fitted)
    gap = abs(float(formulas.gbic(many, fitted)) - integral)
    own = float(formulas.gbic(problem, fitted)) - _integral(problem, fitted)[0]
    note = f"at the data's own n, Laplace's method is off by {own:+.2f}"
    return Check("GBIC against numerical integration", gap, 0.05 + 4 * error, note)


@program()
def _left_out(problem: Problem, fitted: Fit, rows: Array, classes: Array) -> tuple[Array, ...]:
    design, counts, *_ = problem
    n, most = counts.sum(), 1 if problem.one_observation is None else problem.one_observation

    def refit(cell: tuple[Array, Array]) -> Array:
        amount = jnp.minimum(counts[cell], most)
        rest = problem._replace(counts=counts.at[cell].add(-amount))
        weights = fit(rest, fitted.lam * n / (n - amount), start=fitted.weights).weights
        return log_proba(problem, weights.ravel())[cell]

    # The design's formula for each cell, so that rows of high leverage can be set aside.
    flat = fitted.weights.ravel()
    covariance = jnp.linalg.inv(-jax.hessian(partial(objective, problem, fitted.lam))(flat))
    size, m = fitted.weights.shape

    def one_step(row: Array, offset: Array, own: Array, count: Array) -> Array:
        spread = jnp.einsum("a,kalb,b->kl", row, covariance.reshape(size, m, size, m), row)
        eta, amount = fitted.weights @ row, jnp.minimum(count, most)

        def log_own(eta: Array) -> Array:
            return jax.nn.log_softmax(jnp.append(eta, 0.0) + offset)[own]

        kept = jnp.eye(size) + amount * jax.hessian(log_own)(eta) @ spread
        return log_own(eta - amount * spread @ jnp.linalg.solve(kept, jax.grad(log_own)(eta)))

    each_class = jax.vmap(one_step, (None, None, 0, 0))
    stepped = jax.vmap(each_class, (0, 0, None, 0))(
        design, _offsets(problem), jnp.arange(size + 1), counts
    )
    cells = rows, classes
    total = -2 * jnp.where(counts > 0, counts * stepped, 0).sum()
    return total, stepped[cells], jax.lax.map(refit, cells), log_proba(problem, flat)[cells]


def alo_refits(formulas: Formulas, problem: Problem, fitted: Fit) -> list[Check]:
    """ALO against one Newton step by autodiff, and that step against real refits."""
    counts, leverage = np.asarray(problem.counts), np.asarray(criteria.leverage(problem, fitted))
    cells = np.argwhere((counts > 0) & (leverage < ALO_LEVERAGE)[:, None])
    used = min(len(cells), _REFITS)
    chosen = np.zeros((min(_REFITS, counts.size), 2), int)
    chosen[:used] = cells[np.linspace(0, len(cells) - 1, used).astype(int)]
    reference, *parts = _left_out(problem, fitted, *chosen.T)
    analytic = formulas.alo(problem, fitted)
    checks = [compare("ALO against a Newton step by autodiff", analytic, reference, 1e-6)]
    name = "ALO against real refits"
    stepped, refitted, fitted_in = (np.asarray(part)[:used] for part in parts)
    near = fitted_in - stepped < _ALO_STEP
    if not (used := near.sum()):
        return [*checks, Check(name, None, 0, f"every leverage is above {ALO_LEVERAGE}")]
    stepped, refitted, fitted_in = (part[near].sum() for part in (stepped, refitted, fitted_in))
    # The error is a share of the optimism that ALO is there to remove.
    error = abs(stepped - refitted) / max(fitted_in - refitted, 1e-3 * abs(refitted))
    note = (
        f"{used} observations of leverage below {ALO_LEVERAGE}; the largest is {leverage.max():.2f}"
    )
    return [*checks, Check(name, float(error), 0.3, note)]


def implicit_derivatives(
    problem_of: Callable[[Any], tuple[Problem, Array]], params: dict[str, Any]
) -> list[Check]:
    """First and second derivatives of the fit and the criteria, against finite differences.

    Each entry of `params` moves along a direction of its own, in proportion to its size. No one
    step suits every problem: a long one bends, and a short one drowns in rounding. So each
    derivative is held against the step that serves it best, which a wrong one matches at none.
    """
    flat, unravel = ravel_pytree(params)

    def outputs(flat: Array) -> Array:
        problem, lam = problem_of(unravel(flat))
        fitted = fit(problem, lam)
        mixed = (fitted.weights * jnp.cos(jnp.arange(problem.design.shape[1] * 1.0))[None]).sum()
        return jnp.stack([mixed, *criteria.criteria(problem, fitted)[:3]])

    @program()
    def along(flat: Array, direction: Array) -> tuple[Array, Array, Array]:
        def slope(flat: Array) -> tuple[Array, Array]:
            return jax.jvp(outputs, (flat,), (direction,))

        (value, first), (_, second) = jax.jvp(slope, (flat,), (direction,))
        return value, first, second

    checks = []
    for name in params:
        own = ravel_pytree(
            {
                key: jax.tree.map(partial(_direction, key == name), part)
                for key, part in params.items()
            }
        )[0]
        at, errors = np.asarray(along(flat, own, effort="least")), np.full((2, 1), np.inf)
        for step in _STEPS:
            ahead, behind, far_ahead, far_behind = (
                np.asarray(along(flat + k * step * own, own, effort="least"))[:2]
                for k in (1, -1, 2, -2)
            )
            differences = (8 * (ahead - behind) - (far_ahead - far_behind)) / (12 * step)
            scale = np.maximum(np.abs(differences), 1e-2 * np.maximum(np.abs(at[:2]), 1))
            errors = np.fmin(errors, np.abs(at[1:] - differences) / scale)
            if (errors < 1e-2 * _TOLERANCE).all():
                break
        checks += [
            Check(f"{order} derivatives in {name}", float(error), _TOLERANCE)
            for order, error in zip(("first", "second"), errors.max(1), strict=True)
        ]
    return checks


def _direction(moves: bool, values: Array) -> Array:
    """Erratic multiples of the values. Equal ones move alike, so a common width stays common."""
    wave = jnp.cos(1e3 * jnp.log(abs(values) + 1e-300) + 1)
    return values * (wave + jnp.sign(wave) / 2) / 1.5 * float(moves)
