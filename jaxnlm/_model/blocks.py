"""The curvature of the matrix-free route: one block for each class, from a few rows each.

Class k's block is B = Φᵀ diag(d_k) Φ + nλK. The blocks precondition conjugate gradients, and give
approximate criteria. A row where class k is certain, or certainly absent, adds nothing to its
block, so a large problem keeps the weightiest rows and a share of the rest, scaled up.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Real

from .._runtime.arrays import AnyArray, class_max, class_sum, dot, namespace
from .linalg import factorise, weighted_grams
from .penalty import Penalty

# A row whose curvature is below this is worth only a share of a place in a block.
_ACTIVE = 0.04


class ClassBlocks(NamedTuple):
    """The inverse of each class's block. Two classes have equal blocks, and hold one.

    Attributes:
        roots: U for each class. From at least m rows, B⁻¹ = UᵀU. From fewer, Woodbury's identity
            gives B⁻¹ = S(I − UᵀU)S.
        scales: S = (nλK)^−½, for a diagonal K; None for blocks of the first kind.
        excess: By how much each block overcounts each row; None if they hold every row.
        log_det: log|H|.
    """

    roots: Float[Array, "b r m"]
    scales: Float[Array, " m"] | None
    excess: Float[Array, "b n"] | None
    log_det: Float[Array, ""]

    def solve(self, vector: Float[Array, "K m"]) -> Float[Array, "K m"]:
        free = vector if len(vector) == 1 else jnp.concatenate([vector, -class_sum(vector)])
        free = free if self.scales is None else free * self.scales[None]
        inner = jnp.einsum("krm,km->kr", self.roots, free, precision="highest")
        image = jnp.einsum("krm,kr->km", self.roots, inner, precision="highest")
        image = image if self.scales is None else (free - image) * self.scales[None]
        return 2 * image if len(vector) == 1 else image[:-1] - image[-1:]

    def spread(self, design: Float[Array, "n m"]) -> Float[Array, "L n"]:
        design = design if self.scales is None else design * self.scales[None]
        forms = root_spread(self.roots, design)
        if self.scales is not None:
            forms = jnp.maximum((design**2).sum(1)[None] - forms, 0)
        if self.excess is not None:
            # A row's own variance must count that row exactly once.
            forms = forms / jnp.maximum(1 - self.excess * forms, 1e-3)
        return jnp.broadcast_to(forms, (max(len(forms), 2), design.shape[0]))


def root_spread(
    roots: Float[AnyArray, "b r m"], design: Float[AnyArray, "n m"]
) -> Float[Array, "b n"]:
    """‖Uφ‖² for each root U and each row of the design."""
    return jax.lax.map(lambda root: (dot(design, root.T.astype(design.dtype)) ** 2).sum(1), roots)


def _sum_of_others(values: Float[Array, "L n"]) -> Float[Array, "L n"]:
    """Σ_{j≠k} values_j, without the cancellation of subtracting from the total."""
    top = values == class_max(values)
    rest = class_sum(jnp.where(top, 0, values))
    alone = top & (class_sum(top.astype(jnp.int32)) == 1)
    return jnp.where(alone, rest, class_sum(values) - values)


def class_curvatures(proba: Float[Array, "L n"]) -> tuple[Float[Array, "L n"], Float[Array, "L n"]]:
    """The diagonal of A = diag(π) − ππᵀ, and a diagonal d that stands for all of A.

    d_k = Σ_j A_kj² / A_kk acts as A does on differences of log odds, both where two classes
    compete and where all are equally likely.
    """
    others = _sum_of_others(proba) + 1e-15
    return proba * others, proba * (others + _sum_of_others(proba**2) / others)


class Sizes(NamedTuple):
    """How much the rows weigh in the blocks.

    Attributes:
        rows: Each row's weight in each block.
        shares: Σ A_kk / Σ d_k. A contrast between classes appears in the block of each, so a
            block's log determinant counts only for this share. That is exact for two classes.
        active: How many rows a block needs.
    """

    rows: Float[Array, "b n"]
    shares: Float[Array, " L"]
    active: Float[Array, ""]


def block_sizes(counts: Float[Array, "n L"], proba: Float[Array, "L n"]) -> Sizes:
    diagonal, stand_in = (class_sum(counts.T) * d for d in class_curvatures(proba))
    rows = stand_in[:1] if len(proba) == 2 else stand_in
    active = jnp.minimum(rows / _ACTIVE, 1).sum(1).mean()
    return Sizes(rows, diagonal.sum(1) / (stand_in.sum(1) + 1e-30), active)


def draw_lots(ranks: Real[AnyArray, " n"]) -> Float[AnyArray, " n"]:
    """An even sequence on (0, 1], in place of a random number for each row."""
    xp = namespace(ranks)
    golden = (ranks + 1).astype(xp.uint32) * xp.uint32(0x9E3779B9)
    return (golden.astype(xp.float32) + 1) / 2.0**32


def content_ranks(design: Float[Array, "n m"], counts: Float[Array, "n L"]) -> Int[Array, " n"]:
    """Each row's place in an order that depends only on the rows themselves, with padding last."""
    keys = dot(design, jnp.cos(jnp.arange(design.shape[1], dtype=design.dtype)))
    order = jnp.where(counts.sum(1) > 0, jax.lax.stop_gradient(keys), jnp.inf).argsort()
    return jnp.zeros_like(order).at[order].set(jnp.arange(len(order), dtype=order.dtype))


def priority_sample(
    sizes: Float[Array, " n"], lots: Float[AnyArray, " n"], count: int
) -> tuple[Int[Array, " r"], Float[Array, " r"]]:
    """`count` entries, and sizes for them under which any sum is unbiased."""
    priorities = sizes / lots.astype(sizes.dtype)
    # XLA selects quickly only in float32.
    order = jax.lax.top_k(jax.lax.stop_gradient(priorities).astype(jnp.float32), count + 1)[1]
    return order[:-1], jnp.maximum(sizes[order[:-1]], priorities[order[-1]])


def class_blocks(
    design: Float[Array, "n m"],
    sizes: Sizes,
    penalty: Penalty,
    strength: Float[Array, ""],
    lots: Float[AnyArray, " n"] | None,
    count: int | None,
) -> ClassBlocks:
    """The blocks from `count` rows each, or from all. They are factorised in the dtype of nλ."""
    if not penalty.symmetric:
        raise ValueError("the matrix-free route needs a symmetric penalty")
    m, n_classes, wide = design.shape[1], len(sizes.shares), strength.dtype
    penalty = jax.tree.map(lambda a: a.astype(wide), penalty)
    low_rank = count is not None and count < m
    # Woodbury's identity needs a ridge on every column, so there a free one is given nλ.
    ridges = strength * jnp.where(penalty.diagonal > 0, penalty.diagonal, 1)

    def whole(gram: Array) -> tuple[Array, Array]:
        root, log_det = factorise(gram + strength * penalty.dense)
        return root.astype(design.dtype), log_det

    def sampled(own: Array) -> tuple[Array, Array, Array]:
        assert lots is not None and count is not None
        rows, counted = priority_sample(own, lots, count)
        excess, chosen = (-own).at[rows].add(counted), design[rows].astype(wide)
        if not low_rank:
            return *whole(weighted_grams(chosen, counted.astype(wide)[None])[0]), excess
        chosen = chosen * jnp.sqrt(counted.astype(wide) + 1e-30)[:, None] * ridges[None] ** -0.5
        root, log_det = factorise(dot(chosen, chosen.T) + jnp.eye(count, dtype=wide))
        # Rounding must not take I − UᵀU below zero.
        root = dot(root, chosen) * (1 - 2 * float(jnp.finfo(design.dtype).eps))
        return root.astype(design.dtype), log_det + jnp.log(ridges).sum(), excess

    # One class at a time: a batched Cholesky can deadlock on several CPU devices.
    if count is None:
        grams = weighted_grams(design.astype(wide), sizes.rows.astype(wide))
        (roots, log_dets), excess = jax.lax.map(whole, grams), None
    else:
        roots, log_dets, excess = jax.lax.map(sampled, sizes.rows)
    prior = penalty.log_det + penalty.rank * jnp.log(jnp.where(strength > 0, strength, 1))
    log_det = (sizes.shares.astype(wide) * (log_dets - prior)).sum() + (n_classes - 1) * prior
    scales = (ridges**-0.5).astype(design.dtype) if low_rank else None
    return ClassBlocks(roots, scales, excess, log_det - m * math.log(n_classes))
