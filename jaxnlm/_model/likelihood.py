"""The multinomial log-likelihood (equation 6), its penalized form (7) and their derivatives.

Arrays over classes and rows are held as (L, n), so that the long axis is the one vectorised.
The last class is the reference: its log odds are zero, and only K = L − 1 classes have weights.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from .._runtime.arrays import AnyArray, class_max, class_sum, namespace
from .design import Design, backward, forward
from .linalg import weighted_grams


def with_intercept(columns: Float[AnyArray, "n m"]) -> Float[AnyArray, "n m+1"]:
    """The columns, after a column of ones."""
    xp = namespace(columns)
    return xp.concatenate([xp.ones((columns.shape[0], 1), columns.dtype), columns], axis=1)


def log_odds(
    design: Design,
    weights: Float[AnyArray, "K m"],
    offsets: Float[AnyArray, "n L"] | None = None,
) -> Float[AnyArray, "K+1 n"]:
    """η, equation 1."""
    eta = with_reference(forward(design, weights))
    return eta if offsets is None else eta + offsets.T


def with_reference(eta: Float[AnyArray, "K *b n"]) -> Float[AnyArray, "K+1 *b n"]:
    """Log odds, followed by the reference class's zeros."""
    xp = namespace(eta)
    return xp.concatenate([eta, xp.zeros_like(eta[:1])])


def normalise(
    eta: Float[AnyArray, "L *b n"],
) -> tuple[Float[AnyArray, "L *b n"], Float[AnyArray, "L *b n"]]:
    """π and log π from log odds, equations 3 and 4."""
    xp = namespace(eta)
    centred = eta - class_max(eta)
    odds = xp.exp(centred)
    total = class_sum(odds)
    return odds / total, centred - xp.log(total)


def misfit(
    eta: Float[AnyArray, "L *b n"], cells: Float[AnyArray, "L *#b n"]
) -> Float[AnyArray, "*b"]:
    """−ℓ, equation 6, from log odds and the transposed counts."""
    return -class_sum(cells * normalise(eta)[1])[0].sum(-1)


def probabilities(
    design: Float[AnyArray, "n m"],
    weights: Float[AnyArray, "K m"],
    offsets: Float[AnyArray, "n L"] | None = None,
) -> Float[AnyArray, "n K+1"]:
    """Class probabilities at each row of a design, equations 8 and 9. See `Problem` for `offsets`."""
    return normalise(log_odds(design, weights, offsets))[0].T


class Point(NamedTuple):
    """The objective −ℓ_λ at some weights."""

    weights: Float[AnyArray, "K m"]
    value: Float[AnyArray, ""]
    gradient: Float[AnyArray, "K m"]
    proba: Float[AnyArray, "L n"]


def unpenalized(
    design: Design,
    counts: Float[AnyArray, "n L"],
    offsets: Float[AnyArray, "n L"] | None,
    weights: Float[AnyArray, "K m"],
) -> Point:
    """−ℓ and its gradient. Both are sums over rows, so blocks of rows add up."""
    eta = log_odds(design, weights.astype(design.dtype), offsets)
    proba = normalise(eta)[0]
    excess = class_sum(counts.T) * proba - counts.T
    return Point(weights, misfit(eta, counts.T), backward(design, excess[:-1]), proba)


def penalized(point: Point, pull: Float[AnyArray, "K m"]) -> Point:
    """Add the penalty to a point, given its gradient nλPw."""
    value = point.value + (pull * point.weights).sum() / 2
    return point._replace(value=value, gradient=point.gradient + pull)


def information_times(
    design: Design,
    counts: Float[AnyArray, "n L"],
    proba: Float[AnyArray, "L n"],
    vector: Float[AnyArray, "K m"],
) -> Float[AnyArray, "K m"]:
    """−∂²ℓ/∂w∂wᵀ times a vector, without forming the matrix."""
    moved = proba[:-1] * forward(design, vector.astype(design.dtype))
    return backward(design, class_sum(counts.T) * (moved - proba[:-1] * class_sum(moved)))


def class_pairs(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs k ≤ l of a symmetric matrix, and for each of its cells the pair's position."""
    first, second = np.triu_indices(size)
    position = np.zeros((size, size), int)
    position[first, second] = position[second, first] = np.arange(len(first))
    return first, second, position


def information(
    design: Float[AnyArray, "n m"], counts: Float[AnyArray, "n L"], proba: Float[AnyArray, "L n"]
) -> Float[AnyArray, "q q"]:
    """−∂²ℓ/∂w∂wᵀ, computing only the upper class blocks."""
    first, second, position = class_pairs(len(proba) - 1)
    same = (first == second).astype(proba.dtype)[:, None]
    blocks = weighted_grams(design, class_sum(counts.T) * proba[first] * (same - proba[second]))
    q = len(position) * design.shape[1]
    return blocks[position].transpose(0, 2, 1, 3).reshape(q, q)
