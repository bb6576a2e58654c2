"""Product-unit networks of a fixed size, and their mutations, on a whole population at once."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

_START, _LIMIT = 5.0, 25.0
_HIDDEN_SHARE, _OUTPUT_SHARE = 0.3, 0.05


class Network(NamedTuple):
    """A population of b networks. A zero is an absent link, and a unit without inputs is absent."""

    exponents: Float[Array, "b m p"]
    coefficients: Float[Array, "b K m"]
    biases: Float[Array, "b K"]

    @property
    def alive(self) -> Bool[Array, "b m"]:
        """Which units exist."""
        return (self.exponents != 0).any(2)


def _draws(key: Array, shape: tuple[int, ...], dtype: Any) -> tuple[Array, Array]:
    """Uniform numbers on (0, 1), and starting weights. They share 32 random bits, the main cost."""
    bits = jax.random.bits(key, shape, jnp.uint32)
    first, second = ((half.astype(dtype) + 0.5) / 2**16 for half in (bits >> 16, bits & 0xFFFF))
    return first, _START * (2 * second - 1)


def _only(kept: Array, values: Array) -> Array:
    return jnp.where(kept, values, 0)


def _one_of(allowed: Array, chance: Array, axis: int | tuple[int, ...]) -> Array:
    """The allowed entry with the least `chance`, if there is one."""
    chance = jnp.where(allowed, chance, 2)
    return allowed & (chance == chance.min(axis, keepdims=True))


def _random_inputs(chance: Array, weights: Array, share: Array) -> Array:
    """Exponents on a random subset of the inputs, never an empty one."""
    return jnp.where((chance < share) | (chance == chance.min(-1, keepdims=True)), weights, 0)


def _tidy(network: Network) -> Network:
    network = network._replace(coefficients=_only(network.alive[:, None], network.coefficients))
    return jax.tree.map(lambda a: jnp.clip(a, -_LIMIT, _LIMIT), network)


def random_network(key: Array, shape: tuple[int, int, int, int], dtype: Any) -> Network:
    """Random networks, for a shape of (networks, most units, inputs, outputs)."""
    size, units, inputs, outputs = shape
    keys = jax.random.split(key, 4)
    least = max(1, units // 3)
    count = jax.random.randint(keys[0], (size, 1, 1), least, max(least, units // 2) + 1)
    share, _ = _draws(keys[1], (size, units, 1), dtype)
    exponents = _random_inputs(*_draws(keys[2], (size, units, inputs), dtype), share)
    weights = _draws(keys[3], (size, outputs, units + 1), dtype)[1]
    return _tidy(
        Network(
            _only(jnp.arange(units)[None, :, None] < count, exponents),
            weights[..., 1:],
            weights[..., 0],
        )
    )


def parametric(
    key: Array, network: Network, deviations: Float[Array, "b 2"], unit: Array
) -> Network:
    """Gaussian noise on one unit's links, or on the biases if `unit` is past the last.

    There is one deviation for exponents and one for output weights.
    """
    (size, outputs, units), inputs = network.coefficients.shape, network.exponents.shape[2]
    noise = jax.random.normal(key, (size, inputs + outputs), deviations.dtype)
    inner, outer = noise[:, :inputs] * deviations[:, :1], noise[:, inputs:] * deviations[:, 1:]
    own = jnp.arange(units)[None] == unit
    return _tidy(
        Network(
            network.exponents + _only(own[..., None] & (network.exponents != 0), inner[:, None]),
            network.coefficients + _only(own[:, None], outer[..., None]),
            network.biases + _only(unit == units, outer),
        )
    )


def add_unit(key: Array, network: Network, fire: Bool[Array, " b"]) -> Network:
    """A new random unit, where there is room."""
    (size, outputs, _), inputs = network.coefficients.shape, network.exponents.shape[2]
    chance, weights = _draws(key, (size, 1, 1 + outputs + inputs), network.biases.dtype)
    free = ~network.alive
    slot = free & (free.cumsum(1) == 1) & fire[:, None]
    unit = _random_inputs(chance[..., -inputs:], weights[..., -inputs:], chance[..., :1])
    return network._replace(
        exponents=jnp.where(slot[..., None], unit, network.exponents),
        coefficients=jnp.where(slot[:, None], weights[:, 0, :outputs, None], network.coefficients),
    )


def _spare(network: Network) -> Bool[Array, " b"]:
    return network.alive.sum(1) > max(1, network.alive.shape[1] // 3)


def _a_unit(key: Array, allowed: Bool[Array, "b m"]) -> Bool[Array, "b m"]:
    chosen = jnp.where(allowed, jax.random.uniform(key, allowed.shape, jnp.float32), 2).argmin(1)
    return allowed & (jnp.arange(allowed.shape[1])[None] == chosen[:, None])


def delete_unit(key: Array, network: Network, fire: Bool[Array, " b"]) -> Network:
    """One unit fewer, down to the minimum."""
    gone = _a_unit(key, network.alive & (fire & _spare(network))[:, None])
    return _tidy(network._replace(exponents=_only(~gone[..., None], network.exponents)))


def _relink(key: Array, network: Network, fire: Bool[Array, " b"], add: bool) -> Network:
    def changed(key: Array, values: Array, possible: Array, share: float, always: bool) -> Array:
        size = len(values)
        chance, weights = _draws(key, (size, values[0].size + 1), values.dtype)
        amount, chance, weights = (
            chance[:, :1, None],
            chance[:, 1:].reshape(values.shape),
            weights[:, 1:].reshape(values.shape),
        )
        allowed = possible & ((values == 0) == add) & fire[:, None, None]
        links, places = (
            (a.sum((1, 2), values.dtype, keepdims=True)) for a in (values != 0, allowed)
        )
        chosen = allowed & (chance * places < amount * share * links)
        chosen = chosen | _one_of(allowed, chance, (1, 2)) if always else chosen
        return jnp.where(chosen, weights if add else 0, values)

    keys, alive = jax.random.split(key), network.alive
    exponents = changed(keys[0], network.exponents, alive[..., None], _HIDDEN_SHARE, True)
    # Only `delete_unit` may take a unit's last input.
    exponents = jnp.where((exponents != 0).any(2, keepdims=True), exponents, network.exponents)
    return Network(
        exponents,
        changed(keys[1], network.coefficients, alive[:, None], _OUTPUT_SHARE, False),
        network.biases,
    )


def add_links(key: Array, network: Network, fire: Bool[Array, " b"]) -> Network:
    """New links: in expectation a random share, up to 30%, of the hidden and 5% of the output ones."""
    return _relink(key, network, fire, add=True)


def delete_links(key: Array, network: Network, fire: Bool[Array, " b"]) -> Network:
    """Fewer links, in the same shares."""
    return _relink(key, network, fire, add=False)


def fuse_units(key: Array, network: Network, fire: Bool[Array, " b"]) -> Network:
    """Two units become one: shared exponents averaged, others kept by a coin, coefficients added."""
    keys = jax.random.split(key, 3)
    allowed = network.alive & (fire & _spare(network))[:, None]
    first = _a_unit(keys[0], allowed)
    second = _a_unit(keys[1], allowed & ~first)
    a, b = (
        _only(unit[..., None], network.exponents).sum(1, keepdims=True) for unit in (first, second)
    )
    fused = jnp.where(
        (a != 0) & (b != 0),
        (a + b) / 2,
        _only(jax.random.bernoulli(keys[2], jnp.float32(0.5), a.shape), a + b),
    )
    fused = jnp.where((fused != 0).any(2, keepdims=True), fused, a)
    added = _only(
        first[:, None], _only(second[:, None], network.coefficients).sum(2, keepdims=True)
    )
    exponents = _only(~second[..., None], jnp.where(first[..., None], fused, network.exponents))
    return _tidy(Network(exponents, network.coefficients + added, network.biases))


_STRUCTURAL = (add_unit, delete_unit, add_links, delete_links, fuse_units)


def structural(key: Array, network: Network, temperature: Float[Array, " b"]) -> Network:
    """Each of the five mutations fires with probability T, and at least one does."""
    first, *keys = jax.random.split(key, 1 + len(_STRUCTURAL))
    chance = jax.random.uniform(first, (len(_STRUCTURAL), len(temperature)), temperature.dtype)
    fires = (chance < temperature[None]) | (chance == chance.min(0, keepdims=True))
    for mutate, own, fire in zip(_STRUCTURAL, keys, fires, strict=True):
        network = mutate(own, network, fire)
    return network
