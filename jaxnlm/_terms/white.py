"""A sum's whitened design on many rows, made one term and one block of rows at a time."""

import dataclasses
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from .._model.design import Design, beside
from .._model.penalty import Penalty, side_by_side
from .._model.problem import Problem, White, white_penalty
from .._runtime import plan
from .._runtime.arrays import AnyArray, is_inexact, namespace, product
from .._runtime.compiling import program
from .term import Sum, Term

# The degrees of freedom that a fit could spend on rounding errors are a small share of this.
_MOST_NOISE = 400


@dataclasses.dataclass(frozen=True, eq=False)
class Blockwise:
    """A block-diagonal matrix, for `array @ matrix`. A number stands for an identity of that size."""

    blocks: Sequence[Any]
    __array_ufunc__ = None

    @property
    def shape(self) -> tuple[int, int]:
        return tuple(np.sum([np.shape(own) or (own, own) for own in self.blocks], 0).tolist())

    @property
    def T(self) -> "Blockwise":
        return Blockwise([np.transpose(own) for own in self.blocks])

    def inverse(self) -> "Blockwise":
        return Blockwise([np.linalg.inv(own) if np.ndim(own) else own for own in self.blocks])

    def __rmatmul__(self, array: np.ndarray) -> np.ndarray:
        ends = np.cumsum([len(own) if np.ndim(own) else own for own in self.blocks])
        parts = zip(
            np.split(array.reshape(-1, array.shape[-1]), ends[:-1], 1), self.blocks, strict=True
        )
        images = [product(part, own) if np.ndim(own) else part for part, own in parts]
        return np.concatenate(images, 1).reshape(*array.shape[:-1], -1)


class Part(NamedTuple):
    """One term's design ΦTᵀ, the penalty on that, and T; None for the identity."""

    design: Design
    penalty: Penalty
    transform: Float[np.ndarray, "m m"] | None


def rounded(tree: Any, dtype: Any) -> Any:
    """A pytree with its floating-point arrays in `dtype`, each in its own namespace."""
    return jax.tree.map(
        lambda a: a.astype(dtype) if hasattr(a, "dtype") and is_inexact(a) else a, tree
    )


@program("dtype")
def _design(term: Term, x: Float[AnyArray, "n p"], transform: Any, dtype: Any) -> Design:
    design = term.compact(x)
    if transform is not None:
        # T is lower triangular, so its first rows need only the first columns. The intercept is
        # kept apart, since XLA does not vectorise a kernel that it fuses with a concatenation.
        first, rest, m = design[:, :1], design[:, 1:], len(transform)
        spans = pairwise(np.linspace(0, m, 5).astype(int).tolist())
        parts = [product(rest[:, : b - 1], transform[a:b, 1:b].T) for a, b in spans if b > a]
        design = namespace(*parts).concatenate(parts, axis=1) + first * transform[None, :, 0]
    return rounded(design, dtype)


def working_dtype(dtype: Any, transforms: Sequence[Any], lam: float = 3e-10) -> Any:
    """What to compute Φ in. A large T magnifies its rounding into features that a small λ would learn."""
    size = sum(np.vdot(own, own) for own in transforms if np.ndim(own))
    return dtype if size * float(np.finfo(dtype).eps) ** 2 < _MOST_NOISE * lam else float


def design_of(term: Term, x: Float[np.ndarray, "n p"], transform: Any, dtype: Any) -> Design:
    """ΦTᵀ in `dtype`."""
    if working_dtype(dtype, [transform]) == np.float32:
        term, x, transform = rounded((term, x, transform), dtype)
    few = term.compact(x[:2])
    if transform is None or plan.in_numpy(len(x) * few.shape[1]):
        return jax.device_get(_design.function(term, x, transform, dtype))
    rows = plan.streamed_rows(len(x), few.shape[1], x.shape[1])
    given = jax.device_put((term, transform))
    blocks = (plan.repeated(x[start : start + rows], rows) for start in range(0, len(x), rows))
    parts = [_design(given[0], block, given[1], np.dtype(dtype)) for block in blocks]
    return np.concatenate(jax.device_get(parts))[: len(x)]


def white_part(term: Term, x: Float[np.ndarray, "n p"], dtype: Any) -> Part:
    """A term whitened on some rows."""
    penalty, transform = jax.device_get(white_penalty(term.penalty()))
    return Part(design_of(term, x, transform, dtype), penalty, transform)


def parts_of(term: Term) -> tuple[Sequence[Term], Float[np.ndarray, " t"]]:
    """The terms that can be whitened one by one, and the λ of each."""
    if not isinstance(term, Sum):
        return [term], np.ones(1)
    return term.terms, np.ones(len(term.terms)) if term.lams is None else np.asarray(term.lams)


def whole_problem(
    parts: Sequence[Part], lams: Float[np.ndarray, " t"], counts: np.ndarray
) -> White:
    """The problem of a sum, from those of its terms."""
    first, *rest = parts
    penalty = first.penalty
    if rest or lams[0] != 1:
        penalty = jax.device_get(side_by_side([part.penalty for part in parts], lams))
    blocks = [first.design.shape[1] if first.transform is None else first.transform]
    blocks += [t[1:, 1:] if t is not None else own.shape[1] - 1 for own, _, t in rest]
    design = beside([part.design for part in parts]) if rest else first.design
    return White(Problem(design, counts, penalty), Blockwise(blocks))
