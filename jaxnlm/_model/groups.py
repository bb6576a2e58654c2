"""Leave out a whole group of rows by one Newton step: Wood's neighbourhood cross-validation.

The group's log odds fall by V (I − AV)⁻¹ r, where V is their covariance, A their curvature and r
their residuals. That is solved among the group's rows or among the weights, whichever are fewer.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from .._runtime import plan
from .._runtime.arrays import AnyArray, each, namespace, product, segment_sums
from .blocks import ClassBlocks, block_sizes
from .criteria import assessed
from .curvature import Exact
from .design import Coded, Design, dense_part
from .fitting import Fit
from .likelihood import log_odds, misfit, normalise, with_reference
from .problem import Problem

# Keeps a group that alone determines a weight from dividing by zero.
_SLACK = 1e-6


def _batches(groups: Int[np.ndarray, " n"], width: int) -> Iterator[Int[np.ndarray, "g s"]]:
    """The rows of groups of similar size, padded with −1."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    starts, lengths = sizes.cumsum() - sizes, 2 ** np.ceil(np.log2(sizes.clip(1))).astype(int)
    for length in np.unique(lengths[sizes > 0]):
        own = np.flatnonzero((lengths == length) & (sizes > 0))
        steps = np.arange(sizes[own].max())
        for span in plan.cached_spans(len(own), len(steps) * width, 1):
            some = own[span, None]
            yield np.where(steps < sizes[some], order.take(starts[some] + steps, mode="clip"), -1)


def _step(
    left: Float[AnyArray, "g a b"],
    right: Float[AnyArray, "g a b"],
    bent: Float[AnyArray, "g a b"],
    residuals: Float[AnyArray, "g a 1"],
) -> Float[AnyArray, "g a 1"]:
    """The fall in log odds, given Φ, ΦH⁻¹, AΦ and r."""
    xp, (_, a, b) = namespace(left, right), left.shape
    score, identity = (
        product(left.mT, residuals),
        (1 + _SLACK) * xp.eye(min(a, b), dtype=left.dtype),
    )
    if a < b:
        return xp.linalg.solve(identity[None] - product(right, bent.mT), product(right, score))
    return product(right, xp.linalg.solve(identity[None] - product(bent.mT, right), score))


def _by_groups(groups: Int[np.ndarray, " n"], width: int, shifts_of: Any) -> Float[AnyArray, "n k"]:
    batches = list(_batches(groups, width))
    parts = [shifts_of(rows).reshape(rows.size, -1) for rows in batches]
    places = np.concatenate([rows.ravel() for rows in batches])
    return namespace(*parts).concatenate(parts)[np.argsort(places, kind="stable")[-len(groups) :]]


def _exact_shifts(
    curvature: Exact, design: AnyArray, counts: AnyArray, proba: AnyArray, groups: np.ndarray
) -> Float[AnyArray, "L n"]:
    xp, size, m = namespace(design, proba), len(proba) - 1, design.shape[1]
    identity, inverse = xp.eye(size, dtype=design.dtype), curvature.inverse.reshape(size, m, -1)

    def of(rows: Int[np.ndarray, "g s"]) -> AnyArray:
        own, chances = (
            counts[rows] * (rows >= 0).astype(design.dtype)[..., None],
            proba.T[rows, :-1],
        )
        totals, shape = own.sum(2, keepdims=True), (len(rows), -1, size * m)
        bends = (totals * chances)[..., None] * (identity[None, None] - chances[:, :, None])
        left, bent = (
            a[..., None] * design[rows][:, :, None, None] for a in (identity[None, None], bends)
        )
        right = product(design[rows.ravel()][None], inverse).swapaxes(0, 1)
        residuals = (own[..., :-1] - totals * chances).reshape(len(rows), -1, 1)
        return _step(left.reshape(shape), right.reshape(shape), bent.reshape(shape), residuals)

    return with_reference(_by_groups(groups, size * size * m, of).T)


def _class_shifts(
    blocks: ClassBlocks, design: Design, counts: np.ndarray, proba: np.ndarray, groups: np.ndarray
) -> Float[np.ndarray, "L n"]:
    dense, bends = dense_part(design), block_sizes(counts, proba).rows
    residuals = (counts.T - counts.sum(1) * proba)[: len(bends)]

    def of_class(k: int) -> np.ndarray:
        images = blocks.times_inverse(k, dense)

        def of(rows: Int[np.ndarray, "g s"]) -> np.ndarray:
            left, bend, own = (
                dense[rows],
                *((a[k, rows] * (rows >= 0))[..., None] for a in (bends, residuals)),
            )
            return _step(*(a.astype(float) for a in (left, images[rows], bend * left, own)))

        return _by_groups(groups, dense.shape[1], of)[:, 0]

    shifts = each(of_class, np.arange(len(bends)))
    if isinstance(design, Coded):
        assert blocks.levels is not None
        for codes, values in zip(design.codes.T, design.values.T, strict=True):
            pairs = np.unique(groups * design.levels + codes, return_inverse=True)[1]
            score, own = (
                segment_sums(a, pairs, len(pairs))[:, pairs]
                for a in (residuals * values, bends * values**2)
            )
            variances = blocks.levels[:, codes]
            shifts = shifts + values * score * variances / np.maximum(1 - own * variances, 0.05)
    return shifts if len(shifts) > 1 else np.concatenate([shifts, -shifts])


def group_shifts(
    curvature: Exact | ClassBlocks,
    design: Design,
    counts: Float[AnyArray, "n L"],
    proba: Float[AnyArray, "L n"],
    groups: Int[np.ndarray, " n"],
) -> Float[AnyArray, "L n"]:
    """The fall in each row's log odds when its group leaves. Class blocks must hold every row."""
    shifts_of: Any = _exact_shifts if isinstance(curvature, Exact) else _class_shifts
    return shifts_of(curvature, design, counts, proba, groups)


def leave_group_out(
    problem: Problem, fit: Fit, groups: Any
) -> tuple[Float[AnyArray, ""], Float[AnyArray, "n L"]]:
    """The deviance and each row's probabilities, had its whole group been left out of the fit.

    It takes one Newton step for each group, and with a row in each it is `alo`. It is NaN if the fit
    failed, and works under `jit`, `vmap` and `grad`.

    Args:
        problem: What was fitted.
        fit: Its fit.
        groups: A label for each row. They set the program's shapes, so they cannot be traced.
    """
    found, labels = assessed(problem, fit), np.asarray(groups)
    design, counts, _, offsets, _ = found.rows.problem
    if labels.shape != design.shape[:1]:
        raise ValueError(f"groups must have shape {design.shape[:1]}, not {labels.shape}")
    codes = np.unique(labels, return_inverse=True)[1]
    shifts = group_shifts(found.curvature, design, counts, found.point.proba, codes)
    eta = log_odds(design, found.fit.weights, offsets) - shifts + 0 * found.deviance
    return 2 * misfit(eta, counts.T), normalise(eta)[0].T
