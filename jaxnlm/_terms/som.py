"""Gaussian bases from Kohonen's self-organizing map, online (equations 17–19) and batch.

The neighbourhood is measured on the lattice. Equation 19 read literally measures it between
reference vectors, and from a wide start collapses the map to one cluster.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Real

from .._runtime.arrays import dot
from .clusters import basis_from_nodes, centred, means, memberships
from .gaussian import GaussianBasis, squared_distances

_FINAL_RADIUS = 0.1


def lattice(m: int) -> Float[np.ndarray, "m 2"]:
    """The (column, row) of each node on a near-square lattice, whose last row may be short."""
    rows, columns = np.divmod(np.arange(m), math.isqrt(m - 1) + 1)
    return np.column_stack([columns, rows]).astype(float)


def _neighbourhood(m: int, progress: Array) -> Float[Array, "m m"]:
    """Equation 19's Gaussian, whose radius falls linearly from half the lattice."""
    radius = _FINAL_RADIUS + (1 - progress) * math.sqrt(m) / 2
    gaps = jnp.asarray(squared_distances(lattice(m), lattice(m)), progress.dtype)
    return jnp.exp(-gaps / (2 * radius**2))


def _principal_plane(x: Array, weights: Array, m: int) -> Float[Array, "m p"]:
    """The lattice, laid over the first two principal components."""
    _, lengths, axes = jnp.linalg.svd(x * jnp.sqrt(weights / weights.sum())[:, None], False)
    axes = (lengths[:, None] * axes)[:2]
    # The sign of a singular vector is arbitrary, and may change with the order of the rows.
    tilt = dot(axes, jnp.sqrt(jnp.arange(2, x.shape[1] + 2, dtype=x.dtype)))
    axes = jnp.where(tilt[:, None] < 0, -axes, axes)
    places = lattice(m) if len(axes) == 2 else np.arange(m, dtype=float)[:, None]
    places = (places - places.mean(0)) / np.maximum(places.std(0), 0.5)
    return dot(jnp.asarray(places, x.dtype), axes)


@partial(jax.jit, static_argnames=("m", "epochs"))
def som_basis(
    x: Real[Array, "n p"], m: int, weights: Real[Array, " n"] | None = None, epochs: int = 30
) -> GaussianBasis:
    """A basis from the batch SOM, started on the principal components.

    It is deterministic, ignores the order of the rows, and treats weights as repeated rows.
    Function j belongs to node `lattice(m)[j]`; empty nodes are masked.
    """
    x, weights, mean = centred(x, weights, m)

    def epoch(nodes: Array, progress: Array) -> tuple[Array, None]:
        members, near = memberships(x, weights, nodes), _neighbourhood(m, progress)
        return means(dot(near, dot(members.T, x)), dot(near, members.sum(0)), nodes), None

    schedule = jnp.linspace(0, 1, epochs, dtype=x.dtype)
    nodes = jax.lax.scan(epoch, _principal_plane(x, weights, m), schedule)[0]
    return basis_from_nodes(x, weights, mean, nodes)


@partial(jax.jit, static_argnames=("m", "epochs"))
def online_som_basis(
    key: Array,
    x: Real[Array, "n p"],
    m: int,
    weights: Real[Array, " n"] | None = None,
    epochs: int = 50,
) -> GaussianBasis:
    """A basis from the paper's online SOM, started at random rows.

    Each epoch shows the rows in a new random order. The learning rate falls linearly from 0.5,
    and a row's weight, relative to the largest, scales it.
    """
    x, weights, mean = centred(x, weights, m)
    start_key, order_key = jax.random.split(key)

    def epoch(nodes: Array, given: tuple[Array, Array]) -> tuple[Array, None]:
        progress, key = given
        pull = (0.5 * (1 - progress) + 0.005) * _neighbourhood(m, progress)

        def show(nodes: Array, row: Array) -> tuple[Array, None]:
            gaps = x[row][None] - nodes
            winner = (gaps * gaps).sum(1).argmin()
            return nodes + weights[row] / weights.max() * pull[winner][:, None] * gaps, None

        return jax.lax.scan(show, nodes, jax.random.permutation(key, len(x)))

    start = jax.random.choice(start_key, x, (m,), p=weights / weights.sum())
    schedule = jnp.linspace(0, 1, epochs, dtype=x.dtype), jax.random.split(order_key, epochs)
    return basis_from_nodes(x, weights, mean, jax.lax.scan(epoch, start, schedule)[0])
