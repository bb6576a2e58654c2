"""The networks that the gradient search moves: their parameters, and where they start.

A unit is exp(a dᵀz) of the standardised logs z, for a direction d of length 1 and a power a.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..._runtime.arrays import dot

# |a| lies between the first of these and about the second.
_LEAST_POWER, _LARGEST_POWER = 0.02, 1.0
# Units are squared to standardise them, in float32, so they stop sooner than a fitted model's.
_LOG_CEILING = 20
# The two L1 strengths, at 200 observations; they grow with the root of that number.
_SPARSITIES = 2.0, 5.0
# So many pairs of variants drop weak units; the rest drop small exponents.
_UNIT_TURNS = 2


class Free(NamedTuple):
    """What descends. The weights are multiplied by exp(`gain`), so that they can grow together."""

    directions: Float[Array, "m p"]
    powers: Float[Array, " m"]
    weights: Float[Array, "K 1+k+m"]
    gain: Float[Array, ""]


class Start(NamedTuple):
    """A network: which exponents it has, whether it has linear terms, and its L1 strength."""

    free: Free
    links: Float[Array, "m p"]
    has_linear: Float[Array, ""]
    sparsity: Float[Array, ""]

    @property
    def weights(self) -> Float[Array, "K w"]:
        return self.free.weights * jnp.exp(self.free.gain)

    @property
    def directions(self) -> Float[Array, "m p"]:
        directions = self.free.directions * self.links
        return directions * jax.lax.rsqrt((directions**2).sum(1, keepdims=True) + 1e-12)

    @property
    def powers(self) -> Float[Array, "m 1"]:
        powers = _LARGEST_POWER * jnp.tanh(self.free.powers / _LARGEST_POWER)[:, None]
        return jnp.where(powers < 0, powers - _LEAST_POWER, powers + _LEAST_POWER)

    def units(self, logs: Float[Array, "p n"], shares: Float[Array, " n"]) -> Float[Array, "m n"]:
        """Standardised. Dividing by a keeps a unit's sign, and so its weights, as a passes zero."""
        values = jnp.exp(jnp.minimum(self.powers * dot(self.directions, logs), _LOG_CEILING))
        return standardised((values - 1) / self.powers, shares)[0]


def standardised(
    rows: Float[Array, "k n"], shares: Float[Array, " n"]
) -> tuple[Float[Array, "k n"], Float[Array, " k"]]:
    """Each row with mean 0 and variance 1 under `shares`, and the factor that it took."""
    centred = rows - dot(rows, shares)[:, None]
    gains = jax.lax.rsqrt(dot(centred**2, shares) + 1e-12)
    return centred * gains[:, None], gains


def random_starts(
    key: Array,
    starts: int,
    units: int,
    linear: Float[Array, "k n"],
    logs: Float[Array, "p n"],
    counts: Float[Array, "n L"],
) -> Start:
    """Start 0 has no unit. The others cycle through the numbers of units and the L1 strengths."""
    keys, index, single = jax.random.split(key, 3), jnp.arange(starts), jnp.float32
    sizes = jnp.where(index == 0, 0, 1 + (index - 1) % units)
    varies = abs(logs).max(1) > 0
    links = (jnp.arange(units)[None, :, None] < sizes[:, None, None]) & varies[None, None]
    unit_weights = 0.3 * jax.random.normal(keys[2], (starts, counts.shape[1] - 1, units), single)
    free = Free(
        directions=jax.random.normal(keys[0], (starts, units, len(logs)), single),
        powers=0.5 * jax.random.normal(keys[1], (starts, units), single),
        weights=jnp.pad(unit_weights, ((0, 0), (0, 0), (1 + len(linear), 0))),
        gain=jnp.zeros(starts, single),
    )
    sparsity = jnp.where((index - 1) // units % 2 == 0, *_SPARSITIES) * jnp.sqrt(counts.sum() / 200)
    # The later one-unit starts go without linear terms.
    has_linear = (sizes > 1) | (index <= 1 + units)
    return Start(free, links.astype(single), has_linear.astype(single), sparsity.astype(single))


def pruned(best: Start, starts: int) -> Start:
    """Variants of a start: with only its strongest units, or without ever more small exponents.

    Each comes with and without linear terms.
    """
    sizes = jnp.where(best.links > 0, abs(best.directions), jnp.inf)
    ranks = sizes.ravel().argsort().argsort().reshape(sizes.shape)
    strengths = (best.free.weights[:, -len(sizes) :] ** 2).sum(0) * best.links.max(1)
    index = jnp.arange(starts)[:, None, None]
    weak = (-strengths).argsort().argsort()[None, :, None] > index // 2
    turn = index // 2 - _UNIT_TURNS
    small = ranks[None] < jnp.maximum(turn, turn * best.links.sum(dtype=turn.dtype) // starts)
    many = jax.tree.map(lambda a: jnp.broadcast_to(a, (starts, *a.shape)), best)
    links = jnp.where(jnp.where(turn < 0, weak, small), 0, many.links)
    return many._replace(links=links, has_linear=(index.ravel() % 2).astype(links.dtype))
