"""The published search for product units: evolutionary programming, in one compiled loop."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from ..._model.likelihood import misfit, with_intercept, with_reference
from ..._runtime import plan
from ..._runtime.arrays import choose, dot, floating
from ..._terms.product import product_units, unit_values
from .mutation import Network, parametric, random_network, structural

_PATIENCE, _RULE_PERIOD = 20, 5


class Evolved(NamedTuple):
    """The best network that `evolve` found.

    Attributes:
        exponents: A row for each unit; zero where a link or the unit is absent.
        weights: Its own output weights, on an intercept and the units.
        fitness: 1 / (1 + mean cross-entropy).
        generations: How many were run.
    """

    exponents: Float[Array, "m p"]
    weights: Float[Array, "K m+1"]
    fitness: Float[Array, ""]
    generations: Int[Array, ""]

    def design(self, logs: Float[ArrayLike, "n p"]) -> Float[Array, "n m"]:
        """The design that `weights` apply to."""
        return with_intercept(product_units(logs, self.exponents))


def fitness(
    networks: Network, logs: Float[Array, "n p"], counts: Float[Array, "n L"]
) -> Float[Array, " networks"]:
    """A = 1 / (1 + mean cross-entropy) of each network, a cache-sized batch at a time."""
    size, units, inputs = networks.exponents.shape
    wanted = plan.evolved_networks(len(logs), units)
    batch = max(k for k in range(1, min(wanted, size) + 1) if size % k == 0)

    def of(some: Network) -> Array:
        # The units are written out, so that XLA fuses them with the log odds in one pass.
        exponents = some.exponents.swapaxes(0, 1).reshape(-1, inputs)
        values = unit_values(dot(exponents, logs.T)).reshape(units, batch, -1)
        weights = jnp.pad(some.coefficients, ((0, 0), (0, 1), (0, 0))).transpose(2, 1, 0)[..., None]
        eta = with_reference(some.biases.T)[..., None]
        eta = eta + sum(weights[j] * values[j][None] for j in range(units))
        loss = misfit(eta, counts.T[:, None]) / counts.sum()
        return 1 / (1 + loss)

    batches = jax.tree.map(lambda a: a.reshape(-1, batch, *a.shape[1:]), networks)
    return jnp.nan_to_num(jax.lax.map(of, batches).ravel())


def _polish(
    key: Array,
    networks: Network,
    scores: Float[Array, " b"],
    strengths: Float[Array, " 2"],
    logs: Float[Array, "n p"],
    counts: Float[Array, "n L"],
) -> tuple[tuple[Network, Float[Array, " b"]], Int[Array, " 2"]]:
    """Parametric mutation of each unit in turn, then of the biases; how many moves helped, of how many."""

    def move(state: tuple[Network, Array], unit: Array) -> tuple[tuple[Network, Array], Array]:
        networks, scores = state
        keys = jax.random.split(jax.random.fold_in(key, unit))
        moved = parametric(keys[0], networks, strengths[None] * (1 - scores)[:, None], unit)
        new = fitness(moved, logs, counts)
        # The authors' program undoes a worse move with probability exp(ΔA / T). Kept with that
        # probability, nearly all would be, and the best networks would only wander.
        chance = -jnp.expm1((new - scores) / (1 - scores)).at[0].set(0)  # the very best survives
        accept = (new > scores) | (jax.random.uniform(keys[1], new.shape, new.dtype) < chance)
        return jax.vmap(choose)(accept, (moved, new), state), (new > scores).sum()

    polished, helped = jax.lax.scan(
        move, (networks, scores), jnp.arange(networks.alive.shape[1] + 1)
    )
    return polished, jnp.stack([helped.sum(), networks.alive.sum() + len(scores)])


class _State(NamedTuple):
    networks: Network
    fitness: Array
    strengths: Array
    moves: Array
    record: Array
    idle: Array
    generation: Array


@partial(jax.jit, static_argnames=("max_units", "population"))
def evolve(
    key: Array,
    logs: Float[Array, "n p"],
    counts: Float[Array, "n L"],
    max_units: int = 4,
    population: int = 1000,
    generations: int = 200,
) -> Evolved:
    """Evolve product-unit networks without linear terms, as Gutiérrez et al. do.

    Args:
        key: A `jax.random` key.
        logs: The logs of the inputs, which the authors first scale to [1, 2].
        counts: As for `Problem`.
        max_units: The most units in a network.
        population: The networks kept, the best of ten times as many random ones.
        generations: The most generations. Twenty in which neither the best fitness nor the mean
            of the best tenth has moved end the search sooner.
    """
    if population < 10:
        raise ValueError(f"the population must be at least 10, not {population}")
    logs = floating(logs)
    counts, elite = counts.astype(logs.dtype), population // 10
    start_key, key = jax.random.split(key)

    def ranked(networks: Network, scores: Array) -> tuple[Network, Array]:
        order = jnp.argsort(-scores)[:population]
        return jax.tree.map(lambda a: a[order], (networks, scores))

    def generation(state: _State) -> _State:
        keys = jax.random.split(jax.random.fold_in(key, state.generation))
        best = jax.tree.map(lambda a: a[:elite], state[:2])
        rest, scores = jax.tree.map(
            lambda a: jnp.concatenate([a[elite:-elite], a[:elite]]), state[:2]
        )
        rest = structural(keys[0], rest, 1 - scores)
        best, moves = _polish(keys[1], best[0], best[1], state.strengths, logs, counts)
        others = rest, fitness(rest, logs, counts)
        networks, new = ranked(*jax.tree.map(lambda *a: jnp.concatenate(a), best, others))
        moves = state.moves + moves
        due = (state.generation + 1) % _RULE_PERIOD == 0
        factor = 1 + 0.1 * jnp.sign(5 * moves[0] - moves[1]).astype(logs.dtype)
        record = jnp.stack([new[0], new[:elite].mean()])
        return _State(
            networks=networks,
            fitness=new,
            strengths=state.strengths * jnp.where(due, factor, 1),
            moves=jnp.where(due, 0, moves),
            record=record,
            idle=jnp.where((record != state.record).any(), 0, state.idle + 1),
            generation=state.generation + 1,
        )

    shape = (10 * population, max_units, logs.shape[1], counts.shape[1] - 1)
    first = random_network(start_key, shape, logs.dtype)
    zero: Any = jnp.asarray(0)
    state = _State(
        *ranked(first, fitness(first, logs, counts)),
        strengths=jnp.asarray([0.5, 1], logs.dtype),
        moves=jnp.zeros(2, int),
        record=jnp.zeros(2, logs.dtype),
        idle=zero,
        generation=zero,
    )
    state = jax.lax.while_loop(
        lambda s: (s.generation < generations) & (s.idle < _PATIENCE), generation, state
    )
    best = jax.tree.map(lambda a: a[0], state.networks)
    return Evolved(
        best.exponents,
        jnp.column_stack([best.biases, best.coefficients]),
        state.fitness[0],
        state.generation,
    )
