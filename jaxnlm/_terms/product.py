"""Product units, Π x_i^(w_ji) = exp(w_jᵀ log x)."""

from typing import Any

from jaxtyping import Array, Float, Int

from .._model.likelihood import with_intercept
from .._model.penalty import Penalty, ridge_penalty
from .._runtime.arrays import AnyArray, namespace, product
from .attribution import balanced, of_products
from .linear import LinearTerm, bounded, by_column
from .term import Sum, Term

# Units stop growing here, far outside any data, so that log odds stay finite.
_LOG_CEILING = 60.0


def unit_values(powers: Float[AnyArray, " *b"]) -> Float[AnyArray, " *b"]:
    """Units, from wᵀ log x."""
    xp = namespace(powers)
    return xp.exp(xp.minimum(powers, _LOG_CEILING))


def product_units(
    logs: Float[AnyArray, "n p"], exponents: Float[AnyArray, "m p"]
) -> Float[AnyArray, "n m"]:
    """The value of each unit, from the logs of the inputs."""
    return unit_values(product(logs, exponents.T))


def product_design(
    linear: Float[AnyArray, "n k"], logs: Float[AnyArray, "n p"], exponents: Float[AnyArray, "m p"]
) -> Float[AnyArray, "n 1+k+m"]:
    """An intercept, the linear terms, then the product units of exp(`logs`)."""
    units = product_units(logs, exponents)
    return with_intercept(namespace(linear, units).concatenate([linear, units], axis=1))


class ProductTerm(Term):
    """φ_j(x) = (Π_i ((x_i − shift_i) / scale_i)^w_ji − mean_j) gain_j, under a ridge.

    Every field but the first may be a number. By default the units are those of x as it is.

    Attributes:
        exponents: w, with a row for each unit.
        floors: The least that each ratio can be, so that no input gives an undefined value.
        gains: Zero leaves a unit out.
        low: With `high`, bounds that the inputs are first held within; None for none.
    """

    exponents: Float[AnyArray, "m p"]
    shifts: Any = 0.0
    scales: Any = 1.0
    floors: Any = 1e-30
    means: Any = 0.0
    gains: Any = 1.0
    low: Any = None
    high: Any = None

    def logs(self, x: Float[AnyArray, "n p"]) -> Float[AnyArray, "n p"]:
        ratios = (bounded(x, self.low, self.high) - by_column(self.shifts)) / by_column(self.scales)
        xp = namespace(ratios, self.floors)
        return xp.log(xp.maximum(ratios, by_column(self.floors)))

    def columns(self, x: Float[AnyArray, "n p"]) -> Float[AnyArray, "n m"]:
        units = product_units(self.logs(x), self.exponents)
        return (units - by_column(self.means)) * by_column(self.gains)

    def contributions(
        self,
        x: Float[Array, "n p"],
        reference: Float[Array, "1 p"],
        owners: Int[Array, " p"],
        weights: Float[Array, "K m"],
    ) -> Float[Array, "n p K"]:
        scaled, logs = weights * by_column(self.gains), map(self.logs, (x, reference))
        parts = of_products(lambda row: row[:, None] * self.exponents.T, *logs, owners, scaled)  # type: ignore[call-arg]
        change = product(self.columns(x) - self.columns(reference), weights.T)
        return balanced(parts, change, x - reference)

    def penalty(self) -> Penalty:
        return ridge_penalty(len(self.exponents))

    def describe(self) -> str:
        count = self.exponents.any(1).sum()
        return f"{count} product unit{'s' * int(count != 1)}"


def product_parts(term: Term) -> tuple[LinearTerm, ProductTerm] | None:
    """The two terms of a product-unit classifier's model; None for any other model."""
    match term:
        case Sum([LinearTerm() as linear, ProductTerm() as units, *_]) if units.low is not None:
            return linear, units
    return None
