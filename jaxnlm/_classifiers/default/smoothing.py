"""The default model's smoothing parameters, and their priors."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from ..._runtime.arrays import AnyArray, namespace
from ..._terms.radial import RadialTerm

# Normal priors on the four shared parameters. They keep separable data from running away.
_MEANS, _DEVIATIONS = np.array([1.0, 0.0, 0.0, 1.0]), np.array([2.0, 1.0, 1.5, 2.0])
# A Student's t on each log scale ties the scales together, but lets a few stand well apart.
_SCALE_DEVIATION, _SCALE_FREEDOM = 0.65, 8.0
# Log scales keep at least this share of themselves, and all of it if their range is decisive.
_KEPT, _DECISIVE = 0.55, 4.0


class Smoothing(NamedTuple):
    """The parameters, each on a scale without bounds.

    Attributes:
        amplitude: The log prior deviation of the radial part of the log odds: −log(nλ)/2.
        width: The log of the radial function's width, where rows are about √2 apart.
        linear: The log prior deviation of the linear part.
        roughness: The logit of the radial function's roughness.
        scales: The log of each input's scale, up to a common constant and its head start.
        head_start: Added to `scales`, and neither searched nor shrunk; −∞ for padding.
    """

    amplitude: Any
    width: Any
    linear: Any
    roughness: Any
    scales: Float[AnyArray, " p"]
    head_start: Float[AnyArray, " p"]

    @staticmethod
    def usual(head_start: Float[np.ndarray, " p"]) -> "Smoothing":
        """The parameters at the priors' modes."""
        return Smoothing.of(np.append(_MEANS, np.zeros_like(head_start)), head_start)

    @staticmethod
    def of(vector: Float[AnyArray, " k"], head_start: Float[AnyArray, " p"]) -> "Smoothing":
        return Smoothing(vector[0], vector[1], vector[2], vector[3], vector[4:], head_start)

    @property
    def vector(self) -> Float[np.ndarray, " k"]:
        return np.append(self[:4], self.scales)

    @property
    def ridge(self) -> Any:
        """nλ."""
        return namespace(self.scales).exp(-2 * self.amplitude)

    def tempered(self) -> "Smoothing":
        """With the scales drawn together, unless some stand far apart.

        On few centres GBIC overstates them, since dropping an input makes the centres go further.
        """
        used = self.scales[self.head_start > -np.inf]
        spread = np.ptp(used) if len(used) else 0
        return self._replace(scales=self.scales * np.interp(spread, [0, _DECISIVE], [_KEPT, 1]))

    def apply(self, term: RadialTerm) -> RadialTerm:
        """The term with these parameters. No linear part, or a roughness of 0 or 1, stays so."""
        xp = namespace(self.scales)
        scales = xp.exp(self.scales + self.head_start)
        linear = xp.exp(2 * (self.linear + self.width - self.amplitude))
        free = (term.roughness > 0) & (term.roughness < 1)
        return term._replace(
            scales=scales * xp.exp(-self.width) * ((scales**2).sum() + 1e-100) ** -0.5,
            linear=xp.where(term.linear > 0, linear, 0),
            roughness=xp.where(free, 1 / (1 + xp.exp(-self.roughness)), term.roughness),
        )

    def shared_prior(self) -> Any:
        """−2 log prior density of all but the scales."""
        return (((namespace(self.scales).stack(self[:4]) - _MEANS) / _DEVIATIONS) ** 2).sum()

    def prior(self) -> Any:
        """−2 log prior density."""
        squares = (self.scales / _SCALE_DEVIATION) ** 2 / _SCALE_FREEDOM
        return self.shared_prior() + (_SCALE_FREEDOM + 1) * namespace(squares).log1p(squares).sum()

    def entry(self, total: float) -> dict[str, float]:
        """For the record of a search, on counts that sum to `total`."""
        return {
            "lam": float(self.ridge / total),
            "width": float(np.exp(self.width)),
            "linear": float(np.exp(self.linear)),
        }


def least_ridge(total: float, dtype: Any) -> float:
    """The floor on nλ, for counts that sum to `total`: below it the curvature loses its digits."""
    return max(1e-6 if dtype == np.float64 else 1.6e-5, 1e-10 * total)
