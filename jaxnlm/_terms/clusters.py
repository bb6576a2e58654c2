"""k-means, and the step from any clustering to a Gaussian basis (equations 15 and 20)."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real

from .._runtime.arrays import AnyArray, dot, floating, namespace, product
from .gaussian import GaussianBasis, squared_distances


def centred(
    x: Real[Array, "n p"], weights: Real[Array, " n"] | None, m: int
) -> tuple[Array, Array, Array]:
    """The rows about their weighted mean, their weights, and that mean."""
    x = floating(x)
    if x.ndim != 2 or m < 1:
        raise ValueError(f"clustering needs x of shape (n, p) and m ≥ 1; got {x.shape} and {m}")
    weights = jnp.ones(len(x), x.dtype) if weights is None else weights.astype(x.dtype)
    if weights.shape != (len(x),):
        raise ValueError(f"the weights must have shape {(len(x),)}, not {weights.shape}")
    mean = dot(weights, x)[None] / weights.sum()
    return x - mean, weights, mean


def memberships(
    x: Float[AnyArray, "n p"], weights: Float[AnyArray, " n"], nodes: Float[AnyArray, "m p"]
) -> Float[AnyArray, "n m"]:
    """Each row's weight, in the column of its nearest node (equation 17)."""
    xp = namespace(x, nodes)
    nearest = ((nodes * nodes).sum(1)[None] / 2 - product(x, nodes.T)).argmin(1)
    return xp.where(nearest[:, None] == xp.arange(len(nodes))[None], weights[:, None], 0)


def means(
    sums: Float[AnyArray, "m p"], sizes: Float[AnyArray, " m"], nodes: Float[AnyArray, "m p"]
) -> Float[AnyArray, "m p"]:
    """The clusters' means. An empty cluster keeps its node."""
    xp, filled = namespace(sums), sizes[:, None] > 0
    return xp.where(filled, sums / xp.where(filled, sizes[:, None], 1), nodes)


def lloyd_step(
    x: Float[AnyArray, "n p"], weights: Float[AnyArray, " n"], nodes: Float[AnyArray, "m p"]
) -> tuple[Float[AnyArray, "m p"], Float[AnyArray, " m"]]:
    """The means of the rows nearest to each node, and the clusters' total weights."""
    members = memberships(x, weights, nodes)
    sizes = members.sum(0)
    return means(product(x.T, members).T, sizes, nodes), sizes


@partial(jax.jit, static_argnames="shrink")
def basis_from_centres(
    x: Real[Array, "n p"],
    centres: Float[Array, "m p"],
    weights: Real[Array, " n"] | None = None,
    shrink: bool = True,
) -> GaussianBasis:
    """A basis at the given centres, with widths from the rows nearest to each.

    h² is the mean squared distance to the centre, shrunk toward the pooled value by one row's
    worth, so that a cluster of one has a width. If every row is a centre, the pooled value is
    the total variance over m. Without `shrink`, h² is the paper's, and a cluster that has no
    spread gets no function.
    """
    x, weights, mean = centred(x, weights, len(centres))
    nodes = centres - mean
    members = memberships(x, weights, nodes)
    scatter, sizes = (members * squared_distances(x, nodes)).sum(0), members.sum(0)
    variance = dot(weights, x * x).sum() / weights.sum()
    if not shrink:
        spread = scatter > 1e-12 * variance * sizes
        return GaussianBasis(floating(centres), jnp.where(spread, scatter / sizes, 1), spread)
    pooled = scatter.sum() / weights.sum()
    pooled = jnp.where(pooled > 1e-5 * variance, pooled, variance / len(nodes))
    pooled = jnp.where(pooled == 0, 1, pooled)
    unit = jnp.minimum(1, weights.max())
    return GaussianBasis(floating(centres), (scatter + unit * pooled) / (sizes + unit))


def basis_from_nodes(x: Array, weights: Array, mean: Array, nodes: Array) -> GaussianBasis:
    """The basis at the means of the nodes' clusters. An empty node gets no function."""
    centres, sizes = lloyd_step(x, weights, nodes)
    basis = basis_from_centres(x, centres, weights)
    return GaussianBasis(centres + mean, basis.squared_widths, sizes > 0)


@partial(jax.jit, static_argnames="m")
def kmeans_basis(
    key: Array,
    x: Real[Array, "n p"],
    m: int,
    weights: Real[Array, " n"] | None = None,
    max_steps: int = 100,
) -> GaussianBasis:
    """A basis from Lloyd's k-means, started at `m` random rows.

    Args:
        key: A `jax.random` key.
        x: The inputs.
        m: The number of clusters. Those that end empty are masked.
        weights: Frequency weights of the rows.
        max_steps: The most iterations; it stops sooner when no centre moves.
    """
    x, weights, mean = centred(x, weights, m)
    order = jnp.argsort(jax.random.exponential(key, weights.shape, x.dtype) / weights)
    start = x[order[jnp.arange(m) % len(x)]]

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        nodes = lloyd_step(x, weights, state[0])[0]
        return nodes, (nodes != state[0]).any(), state[2] + 1

    first = (start, jnp.asarray(True), jnp.asarray(0))
    nodes = jax.lax.while_loop(lambda state: state[1] & (state[2] < max_steps), step, first)[0]
    return basis_from_nodes(x, weights, mean, nodes)
