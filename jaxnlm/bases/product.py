"""Product units, Π x_i^(w_ji) = exp(w_jᵀ log x)."""

from jaxtyping import Array, Float

from ..model.linalg import namespace, product
from .gaussian import with_intercept

# Units stop growing here, far outside any data, so that log odds stay finite.
LOG_CEILING = 60.0


def product_units(logs: Float[Array, "n p"], exponents: Float[Array, "m p"]) -> Float[Array, "n m"]:
    """The value of each unit, from the logs of the inputs."""
    xp = namespace(logs, exponents)
    return xp.exp(xp.minimum(product(logs, exponents.T), LOG_CEILING))


def product_design(
    linear: Float[Array, "n k"], logs: Float[Array, "n p"], exponents: Float[Array, "m p"]
) -> Float[Array, "n 1+k+m"]:
    """An intercept, the linear terms, then the product units of exp(`logs`)."""
    units = product_units(logs, exponents)
    return with_intercept(namespace(linear, units).concatenate([linear, units], axis=1))
