"""The default classifier's basis: a radial function of scaled inputs, plus a linear term."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float

from ..model.cholesky import inverse_factor
from ..model.likelihood import with_reference
from ..model.linalg import AnyArray, dot, namespace, product, with_intercept
from ..model.penalty import masked_identity
from .gaussian import squared_distances

_JITTER = 1e-6


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class KernelBasis:
    """φ_j(x) = g(‖s ⊙ (x − μ_j)‖) + c (s ⊙ x)ᵀ(s ⊙ μ_j), after an intercept.

    Under the kernel penalty the second part is a linear logit with a ridge of its own, at no
    cost in columns however wide the data.

    Attributes:
        centres: μ.
        scales: s, a reciprocal width for each input.
        linear: c.
        mask: Which centres exist.
        roughness: t in g(r) = (1 + √3 tr) exp(−√3 tr − (1 − t²) r²). At 0 this is a Gaussian,
            and at 1 the Matérn function, a mixture of Gaussians of every width.
    """

    centres: Float[AnyArray, "m p"]
    scales: Float[AnyArray, " p"]
    linear: Float[AnyArray, ""]
    mask: Bool[AnyArray, " m"]
    roughness: Float[AnyArray, ""]

    def columns(self, x: Float[AnyArray, "n p"]) -> Float[AnyArray, "n m"]:
        """φ_j at each row."""
        x, centres = x * self.scales[None], self.centres * self.scales[None]
        inner = product(x, centres.T)
        bumps = self._radial(squared_distances(x, centres, inner))
        return (bumps + self.linear * inner) * self.mask[None].astype(inner.dtype)

    def log_odds(
        self, x: Float[AnyArray, "n p"], weights: Float[AnyArray, "L-1 m+1"]
    ) -> Float[AnyArray, "L n"]:
        """η on `design`, a quarter faster: the linear part is summed over the centres first."""
        x, centres = x * self.scales[None], self.centres * self.scales[None]
        intercepts, weights = weights[:, :1], weights[:, 1:] * self.mask[None]
        radial = product(weights, self._radial(squared_distances(x, centres)).T)
        return with_reference(
            intercepts + radial + product(self.linear * product(weights, centres), x.T)
        )

    def _radial(self, squared: Float[AnyArray, "n m"]) -> Float[AnyArray, "n m"]:
        xp = namespace(squared, self.roughness)
        reach = self.roughness * xp.sqrt(3 * squared + 1e-12)  # a root has no derivative at zero
        return (1 + reach) * xp.exp(-reach - (1 - self.roughness**2) * squared)

    def design(self, x: Float[AnyArray, "n p"]) -> Float[AnyArray, "n m+1"]:
        """Φ: a column of ones, then one column for each centre."""
        return with_intercept(self.columns(x))

    def whitened(
        self, x: Float[AnyArray, "n p"], dtype: Any
    ) -> tuple[Float[AnyArray, "n m+1"], Float[AnyArray, "m+1 m+1"]]:
        """ΦTᵀ, rounded to `dtype`, on which the kernel penalty is a ridge; and T.

        Weights w on it are wT on Φ. The product itself needs float64: in float32 its rounding
        errors are large enough for a fit to learn them as features.
        """
        gram = self.columns(self.centres)
        root = inverse_factor(
            masked_identity(gram + _JITTER * jnp.diag(gram.diagonal()), self.mask)
        )
        design = with_intercept(dot(self.columns(x), root.T).astype(dtype))
        return design, jnp.pad(root, (1, 0)).at[0, 0].set(1)

    def unexplained(
        self, x: Float[AnyArray, "n p"], white: Float[AnyArray, "n m+1"]
    ) -> Float[AnyArray, " n"]:
        """The prior variance at each row that only more centres could express."""
        return 2 + self.linear * ((x * self.scales[None]) ** 2).sum(1) - (white * white).sum(1)
