"""A radial function of scaled inputs, plus a linear part."""

from typing import Self

import numpy as np
from jaxtyping import ArrayLike, Bool, Float

from .._model.likelihood import with_reference
from .._model.penalty import Penalty, gram_penalty
from .._runtime.arrays import AnyArray, namespace, product
from .gaussian import squared_distances
from .term import Term

_JITTER = 1e-6


def radial(squared: Float[AnyArray, "n m"], roughness: AnyArray) -> Float[AnyArray, "n m"]:
    """g, from squared distances."""
    xp = namespace(squared, roughness)
    reach = roughness * xp.sqrt(3 * squared + 1e-12)  # a root has no derivative at zero
    return (1 + reach) * xp.exp(-reach - (1 - roughness**2) * squared)


def jittered_penalty(gram: Float[AnyArray, "m m"], mask: Bool[AnyArray, " m"]) -> Penalty:
    """A Gram matrix as a penalty, which stays positive definite where centres coincide."""
    return gram_penalty(gram + _JITTER * namespace(gram).diag(gram.diagonal()), mask)


class RadialTerm(Term):
    """φ_j(x) = g(‖s ⊙ (x − μ_j)‖) + c (s ⊙ x)ᵀ(s ⊙ μ_j), under its own Gram matrix as the penalty.

    That makes it a sparse Gaussian process. The second part is then a linear logit with a ridge of
    its own, at no cost in columns however wide the data.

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
        x, centres = x * self.scales[None], self.centres * self.scales[None]
        inner = product(x, centres.T)
        bumps = radial(squared_distances(x, centres, inner), self.roughness)
        return (bumps + self.linear * inner) * self.mask[None].astype(inner.dtype)

    def log_odds(
        self, x: Float[AnyArray, "n p"], weights: Float[AnyArray, "K m"]
    ) -> Float[AnyArray, "K+1 n"]:
        # A quarter faster: the linear part is summed over the centres first.
        x, centres = x * self.scales[None], self.centres * self.scales[None]
        intercepts, weights = weights[:, :1], weights[:, 1:] * self.mask[None].astype(x.dtype)
        bumps = product(weights, radial(squared_distances(x, centres), self.roughness).T)
        return with_reference(
            intercepts + bumps + product(self.linear * product(weights, centres), x.T)
        )

    def penalty(self) -> Penalty:
        return jittered_penalty(self.columns(self.centres), self.mask)

    def describe(self) -> str:
        linear = ", and linear" * bool(self.linear)
        return f"a radial function on {self.mask.sum()} centres{linear}"

    def widened(self, nu: ArrayLike) -> Self:
        return self._replace(scales=self.scales * nu**-0.5)

    def landmarks(self) -> Float[np.ndarray, "k p"]:
        return np.asarray(self.centres)[np.asarray(self.mask)]
