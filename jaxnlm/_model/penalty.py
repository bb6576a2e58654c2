"""The penalty (nλ/2) wᵀPw, with P = C ⊗ K."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Bool, Float

from .._runtime.arrays import AnyArray, choose, class_sum, floating, namespace, nan_unless, product
from .linalg import factorise
from .spectrum import filled_factor, null_space, positive_log_det, rank_of, sum_spectrum


@jax.tree_util.register_pytree_node_class
class Penalty:
    """A positive semi-definite matrix K over the basis, and how it couples the classes.

    It is a pytree. Its rank and log determinant follow its leaf `matrix`, under `grad` too.

    Args:
        matrix: K, of shape (m, m), or its diagonal, of shape (m,).
        symmetric: True for C = I − 11ᵀ/L, under which renaming the classes changes nothing;
            False for the paper's C = I.
        rank: The rank of K. By default it is found from K's eigenvalues; if rounding leaves it
            unclear, fits say so. For a weighted sum of matrices use `penalty_sum`.
        log_det: log|K|₊, the log of the product of K's positive eigenvalues. Given with `rank`,
            it is taken on trust, and follows only the scale of `matrix`.
        factor: K's Cholesky factor, or True, if K is positive definite but for rows of zeros.
            Fits then run in coordinates where an ill-conditioned K is a plain ridge.
    """

    matrix: Any
    symmetric: bool
    # With neither of these, K's rows of zeros span its null space.
    _null: Any = None
    _stated: Any = None

    def __init__(
        self,
        matrix: Any,
        symmetric: bool = True,
        *,
        rank: ArrayLike | None = None,
        log_det: ArrayLike | None = None,
        factor: Any = None,
    ) -> None:
        # What needs no decomposing stays in NumPy, where nothing compiles.
        plain = (
            type(matrix) is np.ndarray
            and matrix.dtype == float
            and (matrix.ndim == 1 or factor is True)
        )
        self.matrix, self.symmetric = matrix if plain else floating(matrix), symmetric
        shape, dtype = self.matrix.shape, self.matrix.dtype
        if len(shape) not in (1, 2) or shape[0] != shape[-1]:
            raise ValueError(f"a penalty needs a square matrix or its diagonal, not shape {shape}")
        if len(shape) == 1:
            self.matrix = namespace(self.matrix).where(self.matrix < 0, np.nan, self.matrix)
            return
        if factor is not None and factor is not False:
            return
        if rank is None or log_det is None:
            own = (
                matrix if isinstance(matrix, np.ndarray) and matrix.dtype == float else self.matrix
            )
            own, null = null_space((own + own.T) / 2, rank)
            self.matrix = jnp.asarray(own, dtype)
            # NumPy's float64 may have digits that the rank needs and JAX's float32 loses.
            if own.dtype == dtype or rank_of(null_space(own.astype(dtype))[1]) == rank_of(null):
                self._null = jnp.asarray(null, dtype)
                return
            rank, log_det = rank_of(null), positive_log_det(filled_factor(own, null), null)
        rank, log_det = jnp.asarray(rank, dtype), jnp.asarray(log_det, dtype)
        self._stated = rank, log_det - rank * self._log_scale

    def tree_flatten(self) -> tuple[tuple[Any, ...], bool]:
        return (self.matrix, self._null, self._stated), self.symmetric

    @classmethod
    def tree_unflatten(cls, symmetric: bool, leaves: Sequence[Any]) -> "Penalty":
        penalty = object.__new__(cls)
        (penalty.matrix, penalty._null, penalty._stated), penalty.symmetric = leaves, symmetric
        return penalty

    def astype(self, dtype: Any) -> "Penalty":
        # With every leaf in that dtype.
        return jax.tree.map(lambda a: a.astype(dtype), self)

    @property
    def _log_scale(self) -> Float[AnyArray, ""]:
        trace = self.matrix.trace()
        return namespace(trace).log(trace + (trace == 0).astype(trace.dtype))

    @property
    def diagonal(self) -> Float[AnyArray, " m"]:
        """K's diagonal."""
        return self.matrix if self.matrix.ndim == 1 else self.matrix.diagonal()

    @property
    def dense(self) -> Float[AnyArray, "m m"]:
        """K as a square matrix."""
        return namespace(self.matrix).diag(self.matrix) if self.matrix.ndim == 1 else self.matrix

    @property
    def definite(self) -> bool:
        """Whether K is known to be positive definite but for rows of zeros."""
        return self._null is None and self._stated is None

    @property
    def rank(self) -> Float[AnyArray, ""]:
        """The rank of K; NaN if it is unclear."""
        if self.definite:
            return (self.diagonal > 0).sum(dtype=self.matrix.dtype)
        return rank_of(self._null) if self._stated is None else self._stated[0]

    @property
    def log_det(self) -> Float[AnyArray, ""]:
        """log|K|₊."""
        if self._stated is not None:
            return self._stated[1] + self.rank * self._log_scale
        if self._null is not None:
            return positive_log_det(filled_factor(self.matrix, self._null), self._null)
        if self.matrix.ndim == 2:
            return self.inverse_root()[1]
        xp = namespace(self.matrix)
        return xp.log(xp.where(self.matrix > 0, self.matrix, 1)).sum()

    def inverse_root(self) -> tuple[Float[AnyArray, "m m"], Float[AnyArray, ""]]:
        # For a definite K, the T for which TKTᵀ is diagonal with ones and zeros; and log|K|₊.
        free = (self.diagonal == 0).astype(self.matrix.dtype)
        return factorise(self.dense + namespace(free).diag(free))

    def coupling(self, n_classes: int) -> Float[AnyArray, "K K"]:
        """C."""
        coupling = np.eye(n_classes - 1) - self.symmetric / n_classes
        return namespace(self.matrix).asarray(coupling, self.matrix.dtype)

    def times(self, weights: Float[AnyArray, "K m"]) -> Float[AnyArray, "K m"]:
        """Pw."""
        weights = weights - class_sum(weights) / (len(weights) + 1) if self.symmetric else weights
        if self.matrix.ndim == 1:
            return weights * self.matrix[None]
        return product(weights, self.matrix)

    def restricted(self, present: Bool[AnyArray, " m"]) -> "Penalty":
        """The penalty on a design whose other columns are zero: the identity on those."""
        if self.matrix.ndim == 1:
            return Penalty(jnp.where(present, floating(self.matrix), 1), self.symmetric)
        matrix = masked_identity(self.matrix, present)
        if self.definite:
            return Penalty(matrix, self.symmetric, factor=True)
        found, same = Penalty(matrix), (matrix == self.matrix).all()
        rank, log_det = choose(same, (self.rank, self.log_det), (found.rank, found.log_det))
        return Penalty(found.matrix, self.symmetric, rank=rank, log_det=log_det)

    def total_log_det(self, n_classes: int) -> Float[AnyArray, ""]:
        """log|P|₊. The symmetric C has determinant 1/L."""
        return (n_classes - 1) * self.log_det - self.rank * (self.symmetric * math.log(n_classes))


def masked_identity(
    matrix: Float[AnyArray, "m m"], present: Bool[AnyArray, " m"]
) -> Float[AnyArray, "m m"]:
    """`matrix`, but the identity in the rows and columns of absent functions.

    A zero column of the design under a unit penalty changes neither the fit nor any criterion.
    """
    xp = namespace(matrix, present)
    return xp.where(
        present[:, None] & present[None], matrix, xp.eye(len(matrix), dtype=matrix.dtype)
    )


def gram_penalty(
    gram: Float[AnyArray, "m m"], present: Bool[AnyArray, " m"], symmetric: bool = True
) -> Penalty:
    """A positive-definite Gram matrix of the functions present, with a free intercept before them."""
    gram = masked_identity(gram, present)
    return Penalty(namespace(gram).pad(gram, (1, 0)), symmetric, factor=True)


def ridge_penalty(m: int, symmetric: bool = True) -> Penalty:
    """K = diag(0, I): a ridge on `m` basis functions, with a free intercept before them."""
    return Penalty(np.append(0.0, np.ones(m)), symmetric)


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
    matrix = np.zeros((1, 1))
    for size in sizes:
        steps = np.diff(np.eye(size), 2, axis=0)
        matrix = np.kron(matrix, np.eye(size)) + np.kron(np.eye(len(matrix)), steps.T @ steps)
    rank = len(matrix) - 2 ** len(sizes) + intercept
    matrix = np.pad(matrix + 1 / len(matrix), (1, 0)) if intercept else matrix
    return Penalty(matrix, symmetric, rank=rank)


def penalty_sum(parts: Sequence[Any], weights: Any, symmetric: bool = True) -> Penalty:
    """K = Σ weights_i K_i for penalties that overlap, differentiable in the weights and the parts.

    The rank and the log determinant come from the parts, so they stay right where one weight
    drowns another. Differentiate in those, not in the result's `matrix`.

    Args:
        parts: Positive semi-definite matrices of one shape, or `Penalty` objects.
        weights: One for each part, none negative.
        symmetric: As for `Penalty`.
    """
    matrices = [floating(part.dense if isinstance(part, Penalty) else part) for part in parts]
    shapes, weights = {matrix.shape for matrix in matrices}, floating(weights)
    if len(shapes) != 1 or matrices[0].ndim != 2 or weights.shape != (len(matrices),):
        raise ValueError(
            f"penalty_sum needs square matrices of one shape and a weight for each; got shapes "
            f"{[matrix.shape for matrix in matrices]} and weights of shape {weights.shape}"
        )
    stacked = jnp.stack(matrices)
    matrix, rank, log_det = sum_spectrum(stacked, weights.astype(stacked.dtype))
    return Penalty(nan_unless((weights >= 0).all(), matrix), symmetric, rank=rank, log_det=log_det)


def side_by_side(parts: Sequence[Penalty], lams: Float[AnyArray, " t"]) -> Penalty:
    """The penalty on designs that share their free intercept, each part times its own λ."""
    if len({part.symmetric for part in parts}) > 1:
        raise ValueError("the terms of a sum must all have symmetric penalties, or all not")
    xp, diagonal = (
        namespace(lams, *(p.matrix for p in parts)),
        all(p.matrix.ndim == 1 for p in parts),
    )
    blocks = [
        nan_unless((lam > 0) & (part.diagonal[0] == 0), lam * own.astype(lams.dtype))
        for lam, part in zip(lams, parts, strict=True)
        for own in [part.matrix[1:] if diagonal else part.dense[1:, 1:]]
    ]
    joined = xp.concatenate(blocks) if diagonal else jax.scipy.linalg.block_diag(*blocks)
    matrix, symmetric = namespace(joined).pad(joined, (1, 0)), parts[0].symmetric
    if all(part.definite for part in parts):
        return Penalty(matrix, symmetric, factor=True)
    ranks, log_dets = jnp.array([(part.rank, part.log_det) for part in parts], lams.dtype).T
    log_det = (log_dets + ranks * jnp.log(lams)).sum()
    return Penalty(matrix, symmetric, rank=ranks.sum(), log_det=log_det)
