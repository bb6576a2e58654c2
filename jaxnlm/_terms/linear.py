"""Linear terms."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from .._model.penalty import Penalty, ridge_penalty
from .._runtime.arrays import AnyArray, namespace, segment_sums, taken
from .attribution import of_sum
from .term import Term


def by_column(values: Any) -> Any:
    """A number, or one for each column, in a shape that meets rows."""
    return values[None] if getattr(values, "ndim", 0) else values


def bounded(x: Float[AnyArray, "n p"], low: Any, high: Any) -> Float[AnyArray, "n p"]:
    """The inputs within their bounds, if they have any."""
    return x if low is None else namespace(x, low).clip(x, by_column(low), by_column(high))


class LinearTerm(Term):
    """φ_j(x) = (x_j − mean_j) gain_j, under a ridge.

    Attributes:
        means: One for each input.
        gains: As a rule the reciprocal of each input's deviation; zero leaves an input out.
        low: With `high`, bounds that the inputs are first held within; None for none.
        inputs: The columns of x that it reads; None for all.
    """

    means: Float[AnyArray, " p"]
    gains: Float[AnyArray, " p"]
    low: Float[AnyArray, " p"] | None = None
    high: Float[AnyArray, " p"] | None = None
    inputs: Int[AnyArray, " p"] | None = None

    def columns(self, x: Float[AnyArray, "n c"]) -> Float[AnyArray, "n p"]:
        x = x if self.inputs is None else taken(x, self.inputs)
        return (bounded(x, self.low, self.high) - self.means[None]) * self.gains[None]

    def contributions(
        self,
        x: Float[Array, "n p"],
        reference: Float[Array, "1 p"],
        owners: Int[Array, " p"],
        weights: Float[Array, "K m"],
    ) -> Float[Array, "n p K"]:
        inputs = jnp.arange(x.shape[1]) if self.inputs is None else self.inputs
        return of_sum(self.columns(x) - self.columns(reference), inputs, weights, x.shape[1])

    def slopes(
        self, x: Float[np.ndarray, "n p"], pull: Float[np.ndarray, "n m"]
    ) -> Float[np.ndarray, "n p"]:
        inputs = np.arange(x.shape[1]) if self.inputs is None else self.inputs
        inside = bounded(own := x[:, inputs], self.low, self.high) == own
        return segment_sums(pull * self.gains * inside, inputs, x.shape[1])

    def penalty(self) -> Penalty:
        return ridge_penalty(len(self.gains))

    def describe(self) -> str:
        return f"linear in {(self.gains != 0).sum()} of {len(self.gains)} inputs"
