"""Class blocks of the curvature from a few rows each, for a ridge problem with many weights.

A row where class k is certain, or certainly absent, adds nothing to block k. So each block
keeps its weightiest rows and a random share of the rest, scaled up to stand for them.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from .cholesky import inverse_factor
from .compiled import program
from .curvature import from_reference, to_reference
from .leverage import Spread
from .linalg import dot

_ROOT_ELEMENTS = 2**22
_DRAWS = 64


def priority_sample(
    sizes: Float[np.ndarray, "b n"], count: int
) -> tuple[Int[np.ndarray, "b r"], Float[np.ndarray, "b r"]]:
    """`count` entries of each row, and sizes for them under which any sum is unbiased.

    This is priority sampling, with an even sequence in place of random numbers.
    """
    priorities = sizes / ((np.arange(1, sizes.shape[1] + 1) * 0.6180339887498949) % 1)[None]
    order = np.argpartition(-priorities, count, axis=1)
    threshold = np.take_along_axis(priorities, order[:, count : count + 1], 1)
    chosen = np.sort(order[:, :count], axis=1)
    return chosen, np.maximum(np.take_along_axis(sizes, chosen, 1), threshold)


class Sketch(NamedTuple):
    """The inverse of each class's block B = GᵀG + aI, where G holds its scaled rows.

    With at least m rows, B⁻¹ = UᵀU. With fewer, B⁻¹ = (I − UᵀU) / a by Woodbury's identity. Two
    classes have equal blocks, and hold one.

    Attributes:
        roots: U for each class.
        ridge: a.
        log_dets: log|B / a| for each class.
    """

    roots: Float[Array, "L r m"]
    ridge: Float[Array, ""]
    log_dets: Float[Array, " L"]

    @property
    def low_rank(self) -> bool:
        return self.roots.shape[1] < self.roots.shape[2]

    def solve(self, vector: Float[Array, "L-1 m"]) -> Float[Array, "L-1 m"]:
        free = vector if len(vector) == 1 else from_reference(vector)
        inner = jnp.einsum("krm,km->kr", self.roots, free, precision="highest")
        image = jnp.einsum("krm,kr->km", self.roots, inner, precision="highest")
        image = (free - image) / self.ridge if self.low_rank else image
        return 2 * image if len(vector) == 1 else to_reference(image)

    def spread(self, design: Float[Array, "n m"]) -> Spread:
        forms = jax.lax.map(lambda root: (dot(design, root.T) ** 2).sum(1), self.roots)
        if self.low_rank:
            forms = jnp.maximum((design**2).sum(1)[None] - forms, 0) / self.ridge
        return jnp.broadcast_to(forms, (max(len(forms), 2), len(design)))

    def posterior_roots(self, transform: Float[Array, "m m"]) -> Float[Array, "L s m"]:
        """Roots of the covariance of the weights times `transform`, or draws if those are too large."""
        classes, rank, m = self.roots.shape
        roots = self.roots
        if self.low_rank or roots.size > _ROOT_ELEMENTS:
            draws = min(m, max(_DRAWS, _ROOT_ELEMENTS // (classes * m)))
            noise = jax.random.rademacher(jax.random.key(0), (draws, m), roots.dtype) / draws**0.5

            def low_rank(root: Float[Array, "r m"]) -> Array:
                # (I − UᵀMU)² = I − UᵀU for M = (I + (I − UUᵀ)^½)⁻¹.
                values, vectors = jnp.linalg.eigh(dot(root, root.T))
                middle = dot(vectors / (1 + jnp.sqrt(jnp.maximum(1 - values, 0)))[None], vectors.T)
                return (noise - dot(dot(dot(noise, root.T), middle), root)) / jnp.sqrt(self.ridge)

            roots = jax.lax.map(low_rank if rank < m else partial(dot, noise), roots)
        roots = dot(roots, transform.astype(roots.dtype)).astype(jnp.float32)
        return jnp.broadcast_to(roots, (max(classes, 2), *roots.shape[1:]))


@program()
def sketch(
    design: Float[Array, "n m"],
    rows: Int[Array, "L r"] | None,
    sizes: Float[Array, "L r"],
    ridge: Float[Array, ""],
) -> Sketch:
    """Factorise Φ[rows]ᵀ diag(sizes) Φ[rows] + ridge I for each class; every row if `rows` is None."""

    def block(given: tuple[Array | None, Array]) -> tuple[Array, Array]:
        chosen, size = given
        scaled = (design if chosen is None else design[chosen]) * jnp.sqrt(size)[:, None]
        low_rank = chosen is not None and len(scaled) < scaled.shape[1]
        # In float32 the Gram matrix's rounding errors would exceed a small ridge. The barrier
        # keeps the transpose out of the product, where XLA is slow with it.
        double = scaled.astype(float)
        left = double if low_rank else jax.lax.optimization_barrier(double.T)
        gram = dot(left, double.T if low_rank else double)
        root = inverse_factor(gram + ridge * jnp.eye(len(gram)))
        log_det = -2 * jnp.log(root.diagonal() * jnp.sqrt(ridge)).sum()
        # Rounding must not take I − UᵀU below zero.
        shrink = 1 - 2 * jnp.finfo(design.dtype).eps
        root = dot(root, double) * shrink if low_rank else root
        return root.astype(design.dtype), log_det

    roots, log_dets = jax.lax.map(block, (rows, sizes))
    return Sketch(roots, ridge, log_dets)
