"""Product units by gradient descent from many starts, chosen by GBIC plus a charge for each exponent."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from ..model.criteria import assess
from ..model.curvature import Route
from ..model.fitting import solve_white
from ..model.likelihood import normalise
from ..model.linalg import dot, floating, with_intercept
from ..model.penalty import ridge_penalty
from ..model.problem import Problem, checked

_STEPS, _RATE = 120, 0.15
# A unit is exp(a dᵀz) of the standardised logs z, for a direction d of length 1 and |a| below this.
_LARGEST_POWER = 1.0
# Two thirds of the way through, entries of d below this become zero and the L1 penalty ends.
_CUT = 0.06
_EXACT_WEIGHTS = 600
_CHARGE = 0.4


class Units(NamedTuple):
    """The result of `descend`.

    Attributes:
        exponents: A row for each unit; zero for an input that it lacks or a unit not chosen.
        linear: Whether the linear terms were kept.
        lam: λ, for a ridge on the standardised terms.
        value: GBIC plus the charge for the exponents.
        values: That of every candidate.
        sizes: The number of units of every candidate.
    """

    exponents: Float[Array, "m p"]
    linear: Array
    lam: Float[Array, ""]
    value: Float[Array, ""]
    values: Float[Array, " candidates"]
    sizes: Array


class _Free(NamedTuple):
    directions: Float[Array, "m p"]
    powers: Float[Array, " m"]
    weights: Float[Array, "L-1 1+k+m"]
    gain: Float[Array, ""]


class _Start(NamedTuple):
    free: _Free
    links: Float[Array, "m p"]
    linear: Float[Array, ""]
    sparsity: Float[Array, ""]


def _standardised(rows: Float[Array, "k n"], shares: Float[Array, " n"]) -> tuple[Array, Array]:
    centred = rows - dot(rows, shares)[:, None]
    gains = jax.lax.rsqrt(dot(centred**2, shares) + 1e-12)
    return centred * gains[:, None], gains


def _directions(free: _Free, links: Array) -> Float[Array, "m p"]:
    directions = free.directions * links
    return directions * jax.lax.rsqrt((directions**2).sum(1, keepdims=True) + 1e-12)


def _powers(free: _Free) -> Float[Array, " m"]:
    powers = _LARGEST_POWER * jnp.tanh(free.powers / _LARGEST_POWER)
    return jnp.where(powers < 0, powers - 0.02, powers + 0.02)


def _units(
    free: _Free, links: Array, logs: Float[Array, "p n"], shares: Array
) -> Float[Array, "m n"]:
    # Dividing by a keeps a unit's sign, and so its weights, as a passes through zero.
    powers = _powers(free)[:, None]
    return _standardised(
        (jnp.exp(jnp.minimum(powers * dot(_directions(free, links), logs), 20)) - 1) / powers,
        shares,
    )[0]


def _improve(
    start: _Start, linear: Float[Array, "k n"], logs: Float[Array, "p n"], counts: Array
) -> _Start:
    """Adam on one start."""
    total = counts.sum()
    shares, k = counts.sum(1) / total, len(linear)
    freedom = (
        len(start.free.weights) * (start.linear * k + start.links.any(1).sum(dtype=logs.dtype)) + 1
    )

    def loss(free: _Free, links: Array, sparsity: Array) -> Array:
        weights = free.weights * jnp.exp(free.gain)
        eta = (
            weights[:, :1]
            + dot(weights[:, 1 : 1 + k] * start.linear, linear)
            + dot(weights[:, 1 + k :], _units(free, links, logs, shares))
        )
        misfit = -(counts.T * normalise(jnp.pad(eta, ((0, 1), (0, 0))))[1]).sum()
        # A ridge whose λ has been integrated out, so that separable classes can take large weights.
        ridge = freedom / 2 * jnp.log1p((weights[:, 1:] ** 2).sum() / freedom)
        spread = jnp.sqrt(_directions(free, links) ** 2 + 1e-4).sum()
        return (misfit + ridge + sparsity * spread) / total

    solver = optax.adam(optax.cosine_decay_schedule(_RATE, _STEPS, 0.05), b2=0.95)

    def step(
        state: tuple[_Free, Array, Any], count: Array
    ) -> tuple[tuple[_Free, Array, Any], None]:
        free, links, memory = state
        cut = 2 * _STEPS // 3
        directions = _directions(free, links)
        links = jnp.where((count == cut) & (abs(directions) < _CUT), 0, links)
        free = free._replace(directions=directions)
        updates, memory = solver.update(
            jax.grad(loss)(free, links, start.sparsity * (count < cut)), memory
        )
        updates = updates._replace(directions=updates.directions / 2, gain=updates.gain / 3)
        return (optax.apply_updates(free, updates), links, memory), None

    free, links, _ = jax.lax.scan(
        step, (start.free, start.links, solver.init(start.free)), jnp.arange(_STEPS)
    )[0]
    return start._replace(free=free, links=links)


def _judge(start: _Start, linear: Array, logs: Array, counts: Array) -> tuple[Array, Array]:
    """The charged GBIC of a start's terms, and its nλ, after MacKay's updates."""
    start = jax.tree.map(lambda a: a.astype(logs.dtype), start)
    total = counts.sum()
    terms = jnp.concatenate(
        [linear * start.linear, _units(start.free, start.links, logs, counts.sum(1) / total)]
    )
    problem = checked(Problem(with_intercept(terms.T), counts, ridge_penalty(len(terms))))
    route: Route = "exact" if start.free.weights.size <= _EXACT_WEIGHTS else "matrix-free"

    def strength(weights: Array, freedom: Array) -> Array:
        ridge = (freedom + 0.1) / ((weights * problem.penalty.times(weights)).sum() + 0.1)
        return jnp.clip(ridge, jnp.maximum(1e-5, 1e-9 * total), 1e3)

    def refit(
        state: tuple[Array, Array], _: None
    ) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        weights, ridge = state
        fit = solve_white(problem, ridge / total, weights, 1e-4, 30, route)
        values = assess(problem, fit, route)[0]
        return (fit.weights, strength(fit.weights, jnp.maximum(values.edf - len(weights), 0))), (
            values.gbic,
            ridge,
        )

    weights = (
        start.free.weights * jnp.exp(start.free.gain) * jnp.append(1, abs(terms).max(1) > 0)[None]
    )
    values, ridges = jax.lax.scan(
        refit,
        (weights, strength(weights, (weights[:, 1:] != 0).sum(dtype=logs.dtype) / 2)),
        length=2,
    )[1]
    # The larger the weights, the more sharply the data fix an exponent, and the more it costs.
    # It was also picked from among all the inputs.
    each = _CHARGE * jnp.log(total + 2) + jnp.log1p(1 / ridges) / 2 + math.log(len(logs))
    charge = each * start.links.sum()
    values = values + charge + (jnp.log(ridges) + 1) ** 2 / 4  # and a weak prior on log λ
    values = jnp.where(jnp.isfinite(values), values, jnp.inf)
    return values.min(), ridges[values.argmin()]


def _random_starts(
    key: Array, starts: int, units: int, linear: Array, logs: Array, counts: Array
) -> _Start:
    """Start 0 has no unit. The others cycle through the numbers of units and the L1 strengths."""
    keys, index, (inputs, _) = jax.random.split(key, 3), jnp.arange(starts), logs.shape
    single = jnp.float32
    sizes = jnp.where(index == 0, 0, 1 + (index - 1) % units)
    links = (jnp.arange(units)[None, :, None] < sizes[:, None, None]) & (abs(logs).max(1) > 0)[
        None, None
    ]
    weights = jnp.zeros((starts, counts.shape[1] - 1, 1 + len(linear) + units), single)
    weights = weights.at[..., -units:].set(
        0.3 * jax.random.normal(keys[2], weights[..., -units:].shape, single)
    )
    free = _Free(
        jax.random.normal(keys[0], (starts, units, inputs), single),
        0.5 * jax.random.normal(keys[1], (starts, units), single),
        weights,
        jnp.zeros(starts, single),
    )
    sparsity = jnp.where((index - 1) // units % 2 == 0, 2.0, 5.0) * jnp.sqrt(counts.sum() / 200)
    offered = (sizes > 1) | (
        index <= 1 + units
    )  # the later one-unit starts go without linear terms
    return _Start(free, links.astype(single), offered.astype(single), sparsity.astype(single))


def _variants(best: _Start, starts: int) -> _Start:
    """The best start, pruned: of ever more small exponents, or of ever more weak units.

    Each way comes with and without linear terms.
    """
    sizes = jnp.where(best.links > 0, abs(_directions(best.free, best.links)), jnp.inf)
    ranks = sizes.ravel().argsort().argsort().reshape(sizes.shape)
    strengths = (best.free.weights[:, -len(sizes) :] ** 2).sum(0) * best.links.any(1)
    index = jnp.arange(starts)[:, None, None]
    turn = index // 2 - 2
    small = ranks[None] < jnp.maximum(turn, turn * best.links.sum() // starts)
    weak = (-strengths).argsort().argsort()[None, :, None] > index // 2
    many = jax.tree.map(lambda a: jnp.broadcast_to(a, (starts, *a.shape)), best)
    links = many.links * ~jnp.where(turn < 0, weak, small)
    return many._replace(links=links, linear=(index.ravel() % 2).astype(links.dtype))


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
    present = (shares > 0)[None]
    (linear, _), (logs, gains) = (
        _standardised(a.T.astype(logs.dtype), shares) for a in (linear, logs)
    )
    data = linear * present, logs * present * (gains < 1e5)[:, None], counts
    single = jax.tree.map(lambda a: a.astype(jnp.float32), data)

    def round_(candidates: _Start, _: None) -> tuple[_Start, tuple[_Start, Array, Array]]:
        improved = jax.vmap(lambda start: _improve(start, *single))(candidates)
        values, ridges = jax.lax.map(lambda start: _judge(start, *data), improved)
        return _variants(jax.tree.map(lambda a: a[values.argmin()], improved), starts), (
            improved,
            values,
            ridges,
        )

    tried = jax.lax.scan(round_, _random_starts(key, starts, max_units, *data), length=2)[1]
    candidates, values, ridges = jax.tree.map(lambda a: a.reshape(2 * starts, *a.shape[2:]), tried)
    best = jax.tree.map(lambda a: a[values.argmin()].astype(logs.dtype), candidates)
    exponents = _powers(best.free)[:, None] * _directions(best.free, best.links) * gains[None]
    return Units(
        exponents,
        best.linear > 0,
        ridges[values.argmin()] / counts.sum(),
        values.min(),
        values,
        candidates.links.any(2).sum(1),
    )
