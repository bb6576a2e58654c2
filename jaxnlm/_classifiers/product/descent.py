"""Product units by gradient descent from many starts, chosen by GBIC plus a charge for the exponents."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from ..._model.fitting import ROUGH
from ..._model.likelihood import misfit, with_intercept, with_reference
from ..._model.problem import ridge_problem
from ..._runtime import plan
from ..._runtime.arrays import dot, floating
from ..._select.objective import Objective
from .starts import Free, Start, pruned, random_starts, standardised

_STEPS, _RATE = 120, 0.15
# At this step, entries of a direction below _CUT become zero and the L1 penalty ends.
_CUT_STEP, _CUT = 80, 0.06
# Each exponent costs this times log n, and more where the weights are large.
_CHARGE = 0.4


class Units(NamedTuple):
    """The result of `descend`.

    Attributes:
        exponents: A row for each unit; zero for an input that it lacks or a unit not chosen.
        has_linear: Whether the linear terms were kept.
        lam: λ, for a ridge on the standardised terms.
        value: GBIC plus the charge for the exponents.
        values: That of every candidate.
        sizes: The number of units of every candidate.
    """

    exponents: Float[Array, "m p"]
    has_linear: Bool[Array, ""]
    lam: Float[Array, ""]
    value: Float[Array, ""]
    values: Float[Array, " candidates"]
    sizes: Int[Array, " candidates"]


class _Rows(NamedTuple):
    """The standardised linear terms and logs, and the counts."""

    linear: Float[Array, "k n"]
    logs: Float[Array, "p n"]
    counts: Float[Array, "n L"]

    @property
    def shares(self) -> Float[Array, " n"]:
        return self.counts.sum(1) / self.counts.sum()


def _improve(first: Start, rows: _Rows) -> Start:
    """Adam on one start."""
    k, shares = len(rows.linear), rows.shares
    terms = first.has_linear * rows.linear.any(1).sum(dtype=shares.dtype) + first.links.any(1).sum(
        dtype=shares.dtype
    )
    freedom = len(first.weights) * terms + 1

    def loss(free: Free, start: Start) -> Float[Array, ""]:
        start = start._replace(free=free)
        intercepts, slopes, heights = jnp.split(start.weights, [1, 1 + k], axis=1)
        eta = intercepts + dot(slopes * start.has_linear, rows.linear)
        eta = with_reference(eta + dot(heights, start.units(rows.logs, shares)))
        # A ridge whose λ has been integrated out, so that separable classes can take large weights.
        ridge = freedom / 2 * jnp.log1p((start.weights[:, 1:] ** 2).sum() / freedom)
        lasso = start.sparsity * jnp.sqrt(start.directions**2 + 1e-4).sum()
        return (misfit(eta, rows.counts.T) + ridge + lasso) / rows.counts.sum()

    solver = optax.adam(optax.cosine_decay_schedule(_RATE, _STEPS, 0.05), b2=0.95)

    def step(state: tuple[Start, Any], count: Array) -> tuple[tuple[Start, Any], None]:
        start, memory = state
        free = start.free._replace(directions=start.directions)
        links = jnp.where((count == _CUT_STEP) & (abs(free.directions) < _CUT), 0, start.links)
        start = start._replace(
            links=links, sparsity=jnp.where(count < _CUT_STEP, first.sparsity, 0)
        )
        slope = jax.grad(loss)(free, start)
        with jax.numpy_dtype_promotion("standard"):  # optax mixes its step count with floats
            updates, memory = solver.update(slope, memory)
        # Directions and the gain move whole units at once, so they take shorter steps.
        updates = updates._replace(directions=updates.directions / 2, gain=updates.gain / 3)
        return (start._replace(free=optax.apply_updates(free, updates)), memory), None

    last = jax.lax.scan(step, (first, solver.init(first.free)), jnp.arange(_STEPS))[0][0]
    return last._replace(sparsity=first.sparsity)


def _charge(links: Float[Array, "m p"], inputs: Array, total: Array, ridge: Array) -> Array:
    """For the exponents' values, for which inputs have them, and for a weak prior on log nλ."""
    # The larger the weights, the more sharply the data fix an exponent.
    each = _CHARGE * jnp.log(total + 2) + jnp.log1p(1 / ridge) / 2 + jnp.log(jnp.maximum(inputs, 1))
    return each * links.sum() + (jnp.log(ridge) + 1) ** 2 / 4


def _judge(start: Start, rows: _Rows) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """The charged GBIC of a start's terms, and its nλ, after MacKay's updates."""
    start = jax.tree.map(lambda a: a.astype(rows.logs.dtype), start)
    total = rows.counts.sum()
    terms = jnp.concatenate([rows.linear * start.has_linear, start.units(rows.logs, rows.shares)])
    problem = ridge_problem(with_intercept(terms.T), rows.counts)
    route = plan.route(0, problem.design.shape[1], problem.counts.shape[1])
    objective = Objective(problem, "gbic", route, tol=ROUGH, max_steps=30)

    def strength(weights: Array, freedom: Array) -> Array:
        ridge = (freedom + 0.1) / ((weights * problem.penalty.times(weights)).sum() + 0.1)
        return jnp.clip(ridge, jnp.maximum(1e-5, 1e-9 * total), 1e3)

    def refit(state: tuple[Array, Array], _: None) -> tuple[Any, tuple[Array, Array]]:
        weights, ridge = state
        gbic, fit, white = objective(ridge / total, weights)
        ahead = fit.weights, strength(fit.weights, jnp.maximum(white.edf - len(weights), 0))
        return ahead, (
            gbic + _charge(start.links, rows.logs.any(1).sum(dtype=total.dtype), total, ridge),
            ridge,
        )

    weights = start.weights * jnp.append(True, abs(terms).max(1) > 0)[None].astype(total.dtype)
    guess = strength(weights, (weights[:, 1:] != 0).sum(dtype=total.dtype) / 2)
    values, ridges = jax.lax.scan(refit, (weights, guess), length=2)[1]
    values = jnp.where(jnp.isfinite(values), values, jnp.inf)
    return values.min(), ridges[values.argmin()]


@partial(jax.jit, static_argnames=("max_units", "starts"))
def descend(
    key: Array,
    linear: Float[Array, "n k"],
    logs: Float[Array, "n p"],
    counts: Float[Array, "n L"],
    max_units: int = 4,
    starts: int = 16,
) -> Units:
    """Find sparse product units, and how many to use, none included.

    Every start descends at once, in float32. The best is then pruned in as many ways, and these
    descend again.

    Args:
        key: A `jax.random` key.
        linear: The linear terms on offer; k may be 0.
        logs: The logs of the inputs.
        counts: As for `Problem`.
        max_units: The most units.
        starts: How many starts.
    """
    logs = floating(logs)
    counts = counts.astype(logs.dtype)
    shares = counts.sum(1) / counts.sum()
    linear = standardised(linear.T.astype(logs.dtype), shares)[0]
    logs, gains = standardised(logs.T, shares)
    present, varies = (a.astype(logs.dtype) for a in ((shares > 0)[None], (gains < 1e5)[:, None]))
    rows = _Rows(linear * present, logs * present * varies, counts)
    single = jax.tree.map(lambda a: a.astype(jnp.float32), rows)

    def round_(candidates: Start, _: None) -> tuple[Start, tuple[Start, Array, Array]]:
        improved = jax.vmap(lambda start: _improve(start, single))(candidates)
        values, ridges = jax.lax.map(lambda start: _judge(start, rows), improved)
        best = jax.tree.map(lambda a: a[values.argmin()], improved)
        return pruned(best, starts), (improved, values, ridges)

    tried = jax.lax.scan(round_, random_starts(key, starts, max_units, *rows), length=2)[1]
    candidates, values, ridges = jax.tree.map(lambda a: a.reshape(2 * starts, *a.shape[2:]), tried)
    best = jax.tree.map(lambda a: a[values.argmin()].astype(logs.dtype), candidates)
    return Units(
        exponents=best.powers * best.directions * gains[None],
        has_linear=best.has_linear > 0,
        lam=ridges[values.argmin()] / counts.sum(),
        value=values.min(),
        values=values,
        sizes=candidates.links.any(2).sum(1),
    )
