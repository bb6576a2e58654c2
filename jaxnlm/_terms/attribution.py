"""Ways to share out a change in the log odds, from a reference row to another, among the inputs.

Each gives an array of shape (n, p, K), whose sum over the p inputs is that change.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from .._runtime.arrays import dot

# So many nodes integrate a product of twice as many linear factors exactly.
NODES = 16


def quadrature(count: int, like: Array) -> tuple[Float[Array, " t"], Float[Array, " t"]]:
    """Gauss and Legendre's nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return jnp.asarray((nodes + 1) / 2, like.dtype), jnp.asarray(weights / 2, like.dtype)


def placed(parts: Float[Array, "n q K"], inputs: Int[Array, " q"], p: int) -> Float[Array, "n p K"]:
    """Parts that belong to some of p inputs, summed for each input."""
    return jnp.zeros((len(parts), p, parts.shape[2]), parts.dtype).at[:, inputs].add(parts)


def of_sum(
    changes: Float[Array, "n m"], inputs: Int[Array, " m"], weights: Float[Array, "K m"], p: int
) -> Float[Array, "n p K"]:
    """Where each column of a design reads one input, that input has the whole of its change."""
    return placed(changes[..., None] * weights.T[None], inputs, p)


def balanced(
    parts: Float[Array, "n p K"], total: Float[Array, "n K"], moves: Float[Array, "n p"]
) -> Float[Array, "n p K"]:
    """The parts, with what quadrature left of the total shared in proportion to their sizes.

    Where all are zero, as across a step, the inputs that moved share it evenly.
    """
    sizes = abs(parts) + 1e-100 * (moves != 0).astype(parts.dtype)[..., None]
    shares = sizes / (sizes.sum(1, keepdims=True) + 1e-300)
    return parts + shares * (total - parts.sum(1))[:, None]


def along_line(
    function: Callable[[Float[Array, "n p"]], Float[Array, "n K"]],
    x: Float[Array, "n p"],
    reference: Float[Array, "1 p"],
) -> Float[Array, "n p K"]:
    """Integrated gradients (Aumann and Shapley's values), for any function of each row."""
    moves = x - reference

    def add(total: Array, node: tuple[Array, Array]) -> tuple[Array, None]:
        slopes = jax.jacrev(lambda rows: function(rows).sum(0))(reference + node[0] * moves)
        return total + node[1] * slopes.transpose(1, 2, 0), None

    change = function(x) - function(reference)
    start = jnp.zeros((*x.shape, change.shape[1]), x.dtype)
    slopes = jax.lax.scan(add, start, quadrature(2 * NODES, x))[0]
    return balanced(jnp.nan_to_num(slopes * moves[..., None]), change, moves)


def of_products(
    logs: Callable[[Float[Array, " q"]], Float[Array, "q m"]],
    x: Float[Array, "n q"],
    reference: Float[Array, "1 q"],
    owners: Int[Array, " q"],
    weights: Float[Array, "K m"],
) -> Float[Array, "n q K"]:
    """Shapley's values of Σ_j w_j Π_i exp(logs(x)_ij), where inputs with one owner are one player.

    With factors a at the reference and b at the row, player i gets
    (b_i − a_i) ∫ Π_{l≠i} (a_l + t (b_l − a_l)) dt, by Owen's multilinear extension.
    """
    same = owners[:, None] == owners[None]
    leads = same & (same.argmax(1) == jnp.arange(len(owners)))[:, None]

    def factors(row: Array) -> Array:
        return jnp.exp(dot(leads.astype(x.dtype), logs(row)).clip(-600, 600))

    start, nodes = factors(reference[0]), quadrature(min(NODES, (len(owners) + 1) // 2), x)

    def of_row(row: Array) -> Array:
        moves = factors(row) - start

        def add(total: Array, node: tuple[Array, Array]) -> tuple[Array, None]:
            between = start + node[0] * moves
            return total + node[1] * between.prod(0, keepdims=True) / between, None

        return dot(moves * jax.lax.scan(add, 0 * moves, nodes)[0], weights.T)

    return jax.lax.map(of_row, x)
