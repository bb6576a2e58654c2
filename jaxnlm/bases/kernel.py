"""The default classifier's basis: a radial function of scaled inputs, plus a linear term."""

import dataclasses
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float

from ..model.linalg import AnyArray, dot, inverse_factor, namespace, product
from .gaussian import masked_identity, with_intercept

Radial = Literal["matern", "gaussian"]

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
        radial: g. "gaussian" is exp(−r²/2). "matern" is (1 + √3 r) exp(−√3 r), a mixture of
            Gaussians of every width.
    """

    centres: Float[AnyArray, "m p"]
    scales: Float[AnyArray, " p"]
    linear: Float[AnyArray, ""]
    mask: Bool[AnyArray, " m"]
    radial: Radial = dataclasses.field(metadata={"static": True})

    def columns(self, x: Float[AnyArray, "n p"]) -> Float[AnyArray, "n m"]:
        """φ_j at each row."""
        xp = namespace(x, self.centres, self.scales)
        x, centres = x * self.scales[None], self.centres * self.scales[None]
        inner = product(x, centres.T)
        squared = xp.maximum(
            (x * x).sum(1)[:, None] + (centres * centres).sum(1)[None] - 2 * inner, 0
        )
        if self.radial == "gaussian":
            bumps = xp.exp(-squared / 2)
        else:
            reach = xp.sqrt(3 * squared + 1e-12)  # the root has no derivative at zero
            bumps = (1 + reach) * xp.exp(-reach)
        return (bumps + self.linear * inner) * self.mask[None].astype(inner.dtype)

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
