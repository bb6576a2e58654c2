"""A design is a matrix, or a `Coded` one whose last columns mark the levels of large categories."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
from jaxtyping import Float, Int

from .._runtime.arrays import AnyArray, namespace, product, segment_sums


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Coded:
    """Dense columns, then one for each of `levels` levels, of which a row has only a few.

    Attributes:
        codes: Which of those columns each row has, one for each category.
        values: The entries there.
    """

    dense: Float[AnyArray, "n m"]
    codes: Int[AnyArray, "n c"]
    values: Float[AnyArray, "n c"]
    levels: int = dataclasses.field(metadata={"static": True})

    @property
    def shape(self) -> tuple[int, int]:
        return self.dense.shape[0], self.dense.shape[1] + self.levels

    @property
    def dtype(self) -> Any:
        return self.dense.dtype

    def __getitem__(self, rows: Any) -> "Coded":
        return Coded(self.dense[rows], self.codes[rows], self.values[rows], self.levels)

    def level_sums(self, rows: Float[AnyArray, "b n"], power: int = 1) -> Float[AnyArray, "b v"]:
        """`rows` times the levels' columns, raised to a power."""
        cells = rows[:, :, None] * self.values[None] ** power
        return segment_sums(cells.reshape(len(rows), -1), self.codes.ravel(), self.levels)


Design: TypeAlias = AnyArray | Coded


def dense_part(design: Design) -> Float[AnyArray, "n m"]:
    """The columns that are not levels."""
    return design.dense if isinstance(design, Coded) else design


def in_full(design: Design) -> Float[AnyArray, "n m"]:
    """Every column, as a matrix."""
    if not isinstance(design, Coded):
        return design
    xp = namespace(design.codes)
    marks = sum(
        xp.where(code[:, None] == xp.arange(design.levels, dtype=code.dtype)[None], own[:, None], 0)
        for code, own in zip(design.codes.T, design.values.T, strict=True)
    )
    return xp.concatenate([design.dense, marks], axis=1)


def forward(design: Design, weights: Float[AnyArray, "K m"]) -> Float[AnyArray, "K n"]:
    """wΦᵀ."""
    if not isinstance(design, Coded):
        return product(weights, design.T)
    m = design.dense.shape[1]
    levels = namespace(weights, design.codes).asarray(weights[:, m:])[:, design.codes]
    return product(weights[:, :m], design.dense.T) + (levels * design.values[None]).sum(2)


def backward(design: Design, rows: Float[AnyArray, "K n"]) -> Float[AnyArray, "K m"]:
    """rΦ."""
    dense = product(rows, dense_part(design))
    if not isinstance(design, Coded):
        return dense
    return namespace(dense).concatenate([dense, design.level_sums(rows)], axis=1)


def beside(designs: Sequence[Design]) -> Design:
    """Designs side by side, after the intercept that they share. Only the last stays `Coded`."""
    *others, last = designs
    first, *rest = *map(in_full, others), dense_part(last)
    dense = namespace(first, *rest).concatenate([first, *(own[:, 1:] for own in rest)], axis=1)
    return dataclasses.replace(last, dense=dense) if isinstance(last, Coded) else dense


def difference(design: Design, base: Design) -> Design:
    """The rows of a design less those of another, or less its one row."""
    if not isinstance(design, Coded):
        return design - base
    xp, moved = (
        namespace(design.codes),
        (design.codes != base.codes) | (design.values != base.values),
    )
    codes = xp.hstack([design.codes, base.codes + 0 * design.codes])
    values = xp.hstack([design.values * moved, -base.values * moved])
    return Coded(design.dense - base.dense, codes, values, design.levels)


def gram(design: Design) -> Float[AnyArray, "n n"]:
    """ΦΦᵀ, without the intercept."""
    dense = dense_part(design)[:, 1:]
    total = product(dense, dense.T)
    if isinstance(design, Coded):
        for code, own in zip(design.codes.T, design.values.T, strict=True):
            total = (
                total + (code[:, None] == code[None]).astype(own.dtype) * own[:, None] * own[None]
            )
    return total
