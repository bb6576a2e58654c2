"""The penalty (nλ/2) wᵀPw, with P = C ⊗ K."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from .linalg import AnyArray, class_sum, dot, floating
from .trees import choose


@jax.tree_util.register_pytree_node_class
class Penalty:
    """A positive semi-definite matrix K over the basis, and how it couples the classes.

    Args:
        matrix: K, of shape (m, m), or its diagonal, of shape (m,).
        symmetric: True for C = I − 11ᵀ/L, under which renaming the classes changes nothing;
            False for the paper's C = I.
        rank: The rank of K. It and `log_det` are found from K unless both are given.
        log_det: log|K|₊, the log of the product of K's positive eigenvalues.
        factor: A lower-triangular F with K = F D Fᵀ, where D marks K's non-zero rows and F is
            the identity on the others. Fits then run in the coordinates Fᵀw, where an
            ill-conditioned K is a plain ridge.
    """

    def __init__(
        self,
        matrix: Float[ArrayLike, "m m"] | Float[ArrayLike, " m"],
        symmetric: bool = True,
        *,
        rank: ArrayLike | None = None,
        log_det: ArrayLike | None = None,
        factor: Float[Array, "m m"] | None = None,
    ) -> None:
        self.matrix = floating(matrix)
        shape = self.matrix.shape
        if len(shape) not in (1, 2) or shape[0] != shape[-1]:
            raise ValueError(f"a penalty needs a square matrix or its diagonal, not shape {shape}")
        if rank is None or log_det is None:
            self.matrix, rank, log_det = _analyse(self.matrix)
        self.rank = jnp.asarray(rank, self.matrix.dtype)
        self.log_det = jnp.asarray(log_det, self.matrix.dtype)
        self.symmetric = symmetric
        self.factor = factor

    def tree_flatten(self) -> tuple[tuple[Any, ...], bool]:
        return (self.matrix, self.rank, self.log_det, self.factor), self.symmetric

    @classmethod
    def tree_unflatten(cls, symmetric: bool, leaves: tuple[Any, ...]) -> "Penalty":
        penalty = object.__new__(cls)
        penalty.matrix, penalty.rank, penalty.log_det, penalty.factor = leaves
        penalty.symmetric = symmetric
        return penalty

    @property
    def dense(self) -> Float[Array, "m m"]:
        """K as a square matrix."""
        return jnp.diag(self.matrix) if self.matrix.ndim == 1 else self.matrix

    def coupling(self, n_classes: int) -> Float[Array, "L-1 L-1"]:
        """C."""
        return jnp.asarray(np.eye(n_classes - 1) - self.symmetric / n_classes, self.matrix.dtype)

    def times(self, weights: Float[Array, "L-1 m"]) -> Float[Array, "L-1 m"]:
        """Pw."""
        weights = coupled(weights) if self.symmetric else weights
        return weights * self.matrix[None] if self.matrix.ndim == 1 else dot(weights, self.matrix)

    def restricted(self, present: Bool[Array, " m"]) -> "Penalty":
        """The penalty on a design whose other columns are zero. See `masked_identity`."""
        matrix = masked_identity(self.dense, present)
        if self.factor is not None:
            return factored_penalty(matrix, self.symmetric)
        found, same = Penalty(matrix), (matrix == self.dense).all()
        rank, log_det = choose(same, (self.rank, self.log_det), (found.rank, found.log_det))
        return Penalty(found.matrix, self.symmetric, rank=rank, log_det=log_det)

    def total_log_det(self, n_classes: int) -> Float[Array, ""]:
        """log|P|₊. The symmetric C has determinant 1/L."""
        return (n_classes - 1) * self.log_det - self.symmetric * self.rank * math.log(n_classes)


def coupled(weights: Float[AnyArray, "L-1 m"]) -> Float[AnyArray, "L-1 m"]:
    """Cw for the symmetric C."""
    return weights - class_sum(weights) / (len(weights) + 1)


def factored_penalty(matrix: Float[Array, "m m"], symmetric: bool) -> Penalty:
    """A penalty with its Cholesky factor, for a K that is positive definite but for rows of zeros."""
    free = (matrix.diagonal() == 0).astype(matrix.dtype)
    factor = jnp.linalg.cholesky(matrix + jnp.diag(free))
    log_det = 2 * jnp.log(factor.diagonal()).sum()
    return Penalty(matrix, symmetric, rank=(1 - free).sum(), log_det=log_det, factor=factor)


def masked_identity(matrix: Float[Array, "m m"], present: Bool[Array, " m"]) -> Float[Array, "m m"]:
    """`matrix`, but the identity in the rows and columns of absent functions.

    A zero column of the design under a unit penalty changes neither the fit nor any criterion.
    """
    identity = jnp.eye(len(matrix), dtype=matrix.dtype)
    return jnp.where(present[:, None] & present[None], matrix, identity)


@jax.jit
def _analyse(matrix: Array) -> tuple[Array, Array, Array]:
    """K made symmetric, its rank and log|K|₊; NaN in K's place if it is indefinite."""
    if matrix.ndim == 1:
        positive = matrix > 0
        log_det = jnp.log(jnp.where(positive, matrix, 1)).sum()
        return jnp.where(matrix < 0, jnp.nan, matrix), positive.sum(), log_det
    matrix = (matrix + matrix.T) / 2
    # The null space is found at unit diagonal, so the columns' units cannot change the rank.
    fixed = jax.lax.stop_gradient(matrix)
    scale = jnp.sqrt(jnp.where(fixed.diagonal() > 0, fixed.diagonal(), 1))
    values, vectors = jnp.linalg.eigh(fixed / jnp.outer(scale, scale))
    eps = float(jnp.finfo(matrix.dtype).eps)
    null = (values <= 4 * math.sqrt(len(matrix)) * eps * values[-1]).astype(matrix.dtype)
    filler = scale[:, None] * vectors * null[None]
    # |K|₊ = |K + UUᵀ| |MᵀM| with M = (K + UUᵀ)⁻¹U. Unlike eigenvalues, which repeat, this has
    # derivatives of every order.
    filled = matrix + dot(filler, filler.T)
    spanning = jnp.linalg.solve(filled, filler)
    gram = dot(spanning.T, spanning) + jnp.diag(1 - null)
    log_det = jnp.linalg.slogdet(filled)[1] + jnp.linalg.slogdet(gram)[1]
    indefinite = values[0] < -math.sqrt(eps) * values[-1]
    return matrix * jnp.where(indefinite, jnp.nan, 1), len(matrix) - null.sum(), log_det


def ridge_penalty(m: int, symmetric: bool = True) -> Penalty:
    """K = diag(0, I): a ridge on `m` basis functions, with a free intercept before them."""
    return Penalty(np.append(0.0, np.ones(m)), symmetric, rank=m, log_det=0.0)


def difference_penalty(
    shape: int | tuple[int, ...], symmetric: bool = True, *, intercept: bool = True
) -> Penalty:
    """Second differences along a line of centres, or their Kronecker sum on a grid.

    Args:
        shape: The number of centres along each axis, the last axis varying fastest.
        symmetric: As for `Penalty`.
        intercept: Whether the design starts with an intercept. Ordered bases sum to nearly a
            constant, so the mean of their weights is then penalized too.
    """
    sizes = (shape,) if isinstance(shape, int) else tuple(shape)
    if min(sizes) < 3:
        raise ValueError(f"second differences need at least 3 centres an axis, not {sizes}")
    matrix, values = np.zeros((1, 1)), np.zeros(1)
    for size in sizes:
        steps = np.diff(np.eye(size), 2, axis=0)
        matrix = np.kron(matrix, np.eye(size)) + np.kron(np.eye(len(matrix)), steps.T @ steps)
        values = np.add.outer(values, np.append([0, 0], np.linalg.eigvalsh(steps @ steps.T)))
    positive = values[values > 0]
    if intercept:
        matrix = np.pad(matrix + 1 / len(matrix), (1, 0))
    return Penalty(
        matrix, symmetric, rank=len(positive) + intercept, log_det=np.log(positive).sum()
    )
