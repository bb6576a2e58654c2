"""Terms for one column at a time: a curve for a number, and a shift for each level of a category."""

import numpy as np
from jaxtyping import Array, Float, Int

from .._model.design import Coded, in_full
from .._model.penalty import Penalty, ridge_penalty
from .._runtime.arrays import AnyArray, cos_pi, namespace, segment_sums, taken
from .attribution import of_sum, placed
from .term import Term


class CurveTerm(Term):
    """φ_j(x) = gain_j cos(π f_j x_i) for an input i between 0 and 1, such as a rank, under a ridge.

    Cosines are the eigenvectors of a first-difference penalty. So with f = 1, 2, 3 … and gains
    λ^−½ / f, an input has that spline at its own λ, and the last columns can be left out.

    Attributes:
        inputs: The column of x that each function reads.
    """

    inputs: Int[AnyArray, " m"]
    frequencies: Float[AnyArray, " m"]
    gains: Float[AnyArray, " m"]

    def columns(self, x: Float[AnyArray, "n p"]) -> Float[AnyArray, "n m"]:
        return cos_pi(taken(x, self.inputs) * self.frequencies[None]) * self.gains[None]

    def contributions(
        self,
        x: Float[Array, "n p"],
        reference: Float[Array, "1 p"],
        owners: Int[Array, " p"],
        weights: Float[Array, "K m"],
    ) -> Float[Array, "n p K"]:
        return of_sum(self.columns(x) - self.columns(reference), self.inputs, weights, x.shape[1])

    def slopes(
        self, x: Float[np.ndarray, "n p"], pull: Float[np.ndarray, "n m"]
    ) -> Float[np.ndarray, "n p"]:
        rates = np.pi * self.frequencies
        own = -np.sin(x[:, self.inputs] * rates) * rates * self.gains
        return segment_sums(pull * own, self.inputs, x.shape[1])

    def penalty(self) -> Penalty:
        return ridge_penalty(len(self.gains))

    def describe(self) -> str:
        return f"curves in {len(np.unique(self.inputs))} inputs, of {len(self.gains)} cosines"


class CategoryTerm(Term):
    """A column for each level of some inputs that hold codes 0, 1, 2 …, under a ridge.

    As the last term of a classifier's sum it is never written out, so levels cost almost nothing.

    Attributes:
        inputs: The columns of x. Any other value there, such as −1, has no effect.
        sizes: The number of levels of each.
        gains: The height of each one's columns.
        levels: The sum of the sizes.
    """

    inputs: Int[AnyArray, " c"]
    sizes: Int[AnyArray, " c"]
    gains: Float[AnyArray, " c"]
    levels: int

    def compact(self, x: Float[AnyArray, "n p"]) -> Coded:
        xp, sizes = namespace(x, self.gains), self.sizes.astype(np.int32)[None]
        codes = taken(x, self.inputs).astype(np.int32)
        known = (codes >= 0) & (codes < sizes)
        places = xp.where(known, codes + sizes.cumsum(1, dtype=np.int32) - sizes, 0)
        values = xp.where(known, self.gains[None], 0).astype(x.dtype)
        return Coded(xp.ones((x.shape[0], 1), x.dtype), places, values, self.levels)

    def columns(self, x: Float[AnyArray, "n p"]) -> Float[AnyArray, "n m"]:
        return in_full(self.compact(x))[:, 1:]

    def contributions(
        self,
        x: Float[Array, "n p"],
        reference: Float[Array, "1 p"],
        owners: Int[Array, " p"],
        weights: Float[Array, "K m"],
    ) -> Float[Array, "n p K"]:
        rows, start = (
            weights.T[own.codes] * own.values[..., None]
            for own in map(self.compact, (x, reference))
        )
        return placed(rows - start, self.inputs, x.shape[1])

    def penalty(self) -> Penalty:
        return ridge_penalty(self.levels)

    def describe(self) -> str:
        return f"{self.levels:,} levels of {len(self.sizes)} large categories"
