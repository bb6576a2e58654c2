"""Product units, Π x_i^(w_ji) = exp(w_jᵀ log x)."""

from typing import NamedTuple

from jaxtyping import Float

from ..model.linalg import AnyArray, namespace, product, with_intercept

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


class ProductBasis(NamedTuple):
    """Standardised linear terms and product units of inputs in their own units.

    An input is first held within [low, high]. Its unit factor is ((x − shift) / scale)^w, with
    that ratio at least `floor`, so that no input can give an infinite or undefined value.

    Attributes:
        exponents: w, with a row for each unit.
        means: Subtracted from each column of the design but the intercept.
        gains: Then multiply it; zero for a term that is not in the model.
    """

    low: Float[AnyArray, " p"]
    high: Float[AnyArray, " p"]
    shifts: Float[AnyArray, " p"]
    scales: Float[AnyArray, " p"]
    floors: Float[AnyArray, " p"]
    exponents: Float[AnyArray, "m p"]
    means: Float[AnyArray, " p+m"]
    gains: Float[AnyArray, " p+m"]

    def inputs(
        self, x: Float[AnyArray, "n p"]
    ) -> tuple[Float[AnyArray, "n p"], Float[AnyArray, "n p"]]:
        """The inputs within their bounds, and the logs that the units take."""
        xp = namespace(x, self.low)
        x = xp.clip(x, self.low[None], self.high[None])
        return x, xp.log(xp.maximum((x - self.shifts[None]) / self.scales[None], self.floors[None]))

    def design(self, x: Float[AnyArray, "n p"]) -> Float[AnyArray, "n 1+p+m"]:
        """Φ: a column of ones, the linear terms, then the units."""
        terms = product_design(*self.inputs(x), self.exponents)[:, 1:]
        return with_intercept((terms - self.means[None]) * self.gains[None])
