"""The curvature of the matrix-free route: one block for each class, from a few rows each.

Class k's block is B = Φᵀ diag(d_k) Φ + nλK. The blocks precondition conjugate gradients, and give
approximate criteria. A row where class k is certain, or certainly absent, adds nothing to its
block, so a large problem keeps the weightiest rows and a share of the rest, scaled up. Of the
levels of large categories, a block keeps only the diagonal.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Real

from .._runtime.arrays import (
    AnyArray,
    class_max,
    class_sum,
    each,
    fixed,
    largest,
    namespace,
    product,
    segment_sums,
)
from .design import Coded, Design, dense_part
from .linalg import factorise, weighted_grams
from .penalty import Penalty

# A row whose curvature is below this is worth only a share of a place in a block.
_ACTIVE = 0.04
# Woodbury's identity needs a ridge on every column, so there a free one is given this.
_FREE_RIDGE = 0.01


class ClassBlocks(NamedTuple):
    """The inverse of each class's block, or of one that the classes share, as two always do.

    Attributes:
        roots: U for each class. From many rows, B⁻¹ = UᵀU. From few, Woodbury's identity gives
            B⁻¹ = S(I − UᵀU)S.
        scales: S = (nλK)^−½, for a diagonal K; None for blocks of the first kind.
        excess: By how much each block overcounts each row; None if they hold every row.
        log_det: log|H|.
        levels: For a `Coded` design, the reciprocal of each level's curvature.
        single: With `levels`, one observation's curvature at each row.
    """

    roots: Float[AnyArray, "b r m"]
    scales: Float[AnyArray, " m"] | None
    excess: Float[AnyArray, "b n"] | None
    log_det: Float[AnyArray, ""]
    levels: Float[AnyArray, "b v"] | None = None
    single: Float[AnyArray, "b n"] | None = None

    def solve(self, vector: Float[AnyArray, "K m"]) -> Float[AnyArray, "K m"]:
        xp, (blocks, _, m) = namespace(vector, self.roots), self.roots.shape
        whole = vector if len(vector) == 1 else xp.concatenate([vector, -class_sum(vector)])
        free = whole[:, :m] if self.scales is None else whole[:, :m] * self.scales[None]
        if blocks == 1:
            image = product(product(free, self.roots[0].T), self.roots[0])
        else:
            image = product(product(free[:, None], self.roots.swapaxes(1, 2)), self.roots)[:, 0]
        image = image if self.scales is None else (free - image) * self.scales[None]
        if self.levels is not None:
            image = xp.concatenate([image, whole[:, m:] * self.levels], axis=1)
        return 2 * image if len(vector) == 1 else image[:-1] - image[-1:]

    def times_inverse(self, block: int, rows: Float[AnyArray, "n m"]) -> Float[AnyArray, "n m"]:
        """ΦB⁻¹ for one block."""
        scales, root = 1 if self.scales is None else self.scales[None], self.roots[block]
        image = product(product(rows * scales, root.T), root)
        return image if self.scales is None else (rows * scales - image) * scales

    def variances(self) -> Float[AnyArray, "b m"]:
        """The diagonal of each B⁻¹."""
        own = (self.roots**2).sum(1)
        own = own if self.scales is None else (1 - own) * self.scales[None] ** 2
        return own if self.levels is None else namespace(own).concatenate([own, self.levels], 1)

    def spread(self, design: Design) -> Float[AnyArray, "L n"]:
        xp, dense = namespace(self.roots), dense_part(design)
        dense = dense if self.scales is None else dense * self.scales[None]
        forms = root_spread(self.roots, dense)
        if self.scales is not None:
            forms = xp.maximum((dense**2).sum(1)[None] - forms, 0)
        if self.excess is not None:
            # A row's own variance must count that row exactly once.
            forms = forms / xp.maximum(1 - self.excess * forms, 1e-3)
        if isinstance(design, Coded):
            # Each part has counted the row for itself. Without the row, their variances add.
            parts, own = level_spreads(self.levels, design), self.single[..., None]  # type: ignore[index]
            parts = xp.concatenate([forms[..., None], parts], axis=2)
            without = (parts / xp.maximum(1 - own * parts, 0.05)).sum(2)
            forms = without / (1 + own[..., 0] * without)
        return xp.broadcast_to(forms, (max(len(forms), 2), design.shape[0]))

    def of_rows(self, rows: Int[AnyArray, " r"]) -> "ClassBlocks":
        """For `spread` at these rows of the design."""
        excess, single = (a if a is None else a[:, rows] for a in (self.excess, self.single))
        return self._replace(excess=excess, single=single)


def root_spread(
    roots: Float[AnyArray, "b r m"], design: Float[AnyArray, "n m"]
) -> Float[AnyArray, "b n"]:
    """‖Uφ‖² for each root U and each row of the design."""
    roots = namespace(roots, design).asarray(roots)

    def norms(root: AnyArray) -> AnyArray:
        images = product(design, root.T.astype(design.dtype, copy=False))
        return namespace(images).vecdot(images, images)

    return each(norms, roots)


def level_spreads(variances: AnyArray, design: Coded) -> Float[AnyArray, "b n c"]:
    """The variance of each row's effect of each category."""
    own = namespace(variances, design.codes).asarray(variances)[:, design.codes]
    return own.astype(design.dtype) * design.values[None] ** 2


def _sum_of_others(values: Float[AnyArray, "L n"]) -> Float[AnyArray, "L n"]:
    """Σ_{j≠k} values_j, without the cancellation of subtracting from the total."""
    xp, top = namespace(values), values == class_max(values)
    rest = class_sum(xp.where(top, 0, values))
    alone = top & (class_sum(top.astype(xp.int32)) == 1)
    return xp.where(alone, rest, class_sum(values) - values)


def class_curvatures(
    proba: Float[AnyArray, "L n"],
) -> tuple[Float[AnyArray, "L n"], Float[AnyArray, "L n"]]:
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
        single: The weight of one observation at each row.
    """

    rows: Float[AnyArray, "b n"]
    shares: Float[AnyArray, " L"]
    active: Float[AnyArray, ""]
    single: Float[AnyArray, "b n"]


def block_sizes(counts: Float[AnyArray, "n L"], proba: Float[AnyArray, "L n"]) -> Sizes:
    xp, totals, blocks = namespace(proba), class_sum(counts.T), 1 if len(proba) == 2 else None
    diagonal, stand_in = (totals * d for d in class_curvatures(proba))
    rows, shares = stand_in[:blocks], diagonal.sum(1) / (stand_in.sum(1) + 1e-30)
    active = xp.minimum(rows / _ACTIVE, 1).sum(1).mean()
    return Sizes(rows, shares, active, rows / xp.maximum(totals, 1))


def draw_lots(ranks: Real[AnyArray, " n"]) -> Float[AnyArray, " n"]:
    """An even sequence on (0, 1], in place of a random number for each row."""
    xp = namespace(ranks)
    golden = (ranks + 1).astype(xp.uint32) * xp.uint32(0x9E3779B9)
    return (golden.astype(xp.float32) + 1) / 2.0**32


def content_ranks(design: Design, counts: Float[AnyArray, "n L"]) -> Int[AnyArray, " n"]:
    """Each row's place in an order that depends only on the rows themselves, with padding last."""
    xp, dense = namespace(counts), dense_part(design)
    keys = product(dense, xp.cos(xp.arange(dense.shape[1], dtype=dense.dtype)))
    return xp.where(counts.sum(1) > 0, fixed(keys), xp.inf).argsort(stable=True).argsort()


def priority_sample(
    sizes: Float[AnyArray, " n"], lots: Float[AnyArray, " n"], count: int
) -> tuple[Int[AnyArray, " r"], Float[AnyArray, " r"]]:
    """`count` entries, and sizes for them under which any sum is unbiased."""
    priorities = sizes / lots.astype(sizes.dtype)
    order = largest(priorities, count + 1)
    return order[:-1], namespace(sizes).maximum(sizes[order[:-1]], priorities[order[-1]])


def _has_digits(rows: np.ndarray, weights: np.ndarray, ridges: np.ndarray) -> bool:
    """Whether rounding the Gram matrix of these rows in their own dtype would leave the ridge whole."""
    load = np.einsum("n,nm,nm->m", weights, rows, rows) / ridges
    return bool(load[1:].sum() * np.finfo(rows.dtype).eps < 0.1)


def class_blocks(
    design: Design,
    sizes: Sizes,
    penalty: Penalty,
    strength: Float[AnyArray, ""],
    lots: Float[AnyArray, " n"] | None,
    count: int | None,
    level_sums: Float[AnyArray, "b v"] | None = None,
) -> ClassBlocks:
    """The blocks from `count` rows each, or from all. They are factorised in the dtype of nλ
    wherever that of the design might not do.
    """
    if not penalty.symmetric:
        raise ValueError("the matrix-free route needs a symmetric penalty")
    dense = dense_part(design)
    xp, (n, m), wide = namespace(dense), dense.shape, strength.dtype
    penalty, diagonal = penalty.astype(wide), penalty.matrix.ndim == 1
    few = diagonal and isinstance(count or n, int) and 2 * (count or n) < m
    ridges = xp.where(penalty.diagonal > 0, strength * penalty.diagonal, _FREE_RIDGE)
    prior = strength * (xp.diag(penalty.matrix[:m]) if diagonal and not few else penalty.matrix)

    narrow = xp is np and diagonal and dense.dtype != wide

    def from_rows(chosen: AnyArray, weights: AnyArray) -> tuple[AnyArray, AnyArray]:
        if not few:
            own = dense.dtype if narrow and _has_digits(chosen, weights, ridges[:m]) else wide
            gram = weighted_grams(chosen.astype(own, copy=False), weights.astype(own)[None])[0]
            root, log_det = factorise(gram + prior.astype(own))
            return root.astype(dense.dtype, copy=False), log_det.astype(wide)
        chosen, weights = chosen.astype(wide), weights.astype(wide)
        chosen = chosen * xp.sqrt(weights + 1e-30)[:, None] * ridges[None, :m] ** -0.5
        root, log_det = factorise(product(chosen, chosen.T) + xp.eye(len(chosen), dtype=wide))
        # Rounding must not take I − UᵀU below zero.
        root = product(root, chosen) * (1 - 2 * float(xp.finfo(dense.dtype).eps))
        return root.astype(dense.dtype), log_det + xp.log(ridges[:m]).sum()

    def block(own: AnyArray) -> tuple[AnyArray, AnyArray, AnyArray | None]:
        if count is None:
            return *from_rows(dense, own), None
        rows, counted = priority_sample(own, lots, count)
        return *from_rows(dense[rows], counted), segment_sums(counted[None], rows, n)[0] - own

    # One class at a time: a batched Cholesky can deadlock on several CPU devices.
    (roots, log_dets, excess), n_classes = each(block, sizes.rows), len(sizes.shares)
    levels: tuple[AnyArray, ...] = ()
    if isinstance(design, Coded):
        level_sums = design.level_sums(sizes.rows, 2) if level_sums is None else level_sums
        curvatures = level_sums.astype(wide) + ridges[None, m:]
        log_dets = log_dets + xp.log(curvatures).sum(1)
        levels = (1 / curvatures).astype(dense.dtype), sizes.single
    alone = penalty.log_det + penalty.rank * xp.log(xp.where(strength > 0, strength, 1))
    log_det = (sizes.shares.astype(wide) * (log_dets - alone)).sum() + (n_classes - 1) * alone
    scales = (ridges[:m] ** -0.5).astype(dense.dtype) if few else None
    return ClassBlocks(
        roots, scales, excess, log_det - design.shape[1] * math.log(n_classes), *levels
    )
