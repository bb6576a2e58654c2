"""The default model's smoothing parameters, and their priors."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from ..bases.kernel import KernelBasis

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
        head_start: Added to `scales`, and neither searched nor shrunk.
    """

    amplitude: float
    width: float
    linear: float
    roughness: float
    scales: Float[np.ndarray, " p"]
    head_start: Float[np.ndarray, " p"]

    @staticmethod
    def usual(head_start: Float[np.ndarray, " p"]) -> "Smoothing":
        """The parameters at the priors' modes."""
        amplitude, width, linear, roughness = _MEANS
        return Smoothing(amplitude, width, linear, roughness, 0 * head_start, head_start)

    @property
    def vector(self) -> Float[np.ndarray, " 4+p"]:
        return np.append(self[:4], self.scales)

    def at(self, vector: Float[np.ndarray, " 4+p"]) -> "Smoothing":
        return Smoothing(vector[0], vector[1], vector[2], vector[3], vector[4:], self.head_start)

    @property
    def ridge(self) -> float:
        """nλ."""
        return float(np.exp(-2 * self.amplitude))

    def relevance(self) -> Float[np.ndarray, " p"]:
        """Each input's share of the squared distance."""
        squares = np.exp(2 * (self.scales + self.head_start))
        return squares / squares.sum()

    def tempered(self) -> "Smoothing":
        """With the scales drawn together, unless some stand far apart.

        On few centres GBIC overstates them, since dropping an input makes the centres go further.
        """
        spread = np.ptp(self.scales) if len(self.scales) else 0
        return self._replace(scales=self.scales * np.interp(spread, [0, _DECISIVE], [_KEPT, 1]))

    def apply(self, basis: KernelBasis) -> KernelBasis:
        """The basis with these parameters.

        Inputs that are padding get no scale. A basis without a linear part, or with a roughness
        of exactly 0 or 1, stays so.
        """
        scales = np.zeros(basis.scales.shape)
        scales[: len(self.scales)] = np.sqrt(self.relevance()) * np.exp(-self.width)
        linear = np.exp(2 * (self.linear + self.width - self.amplitude)) * (basis.linear > 0)
        free = 0 < basis.roughness < 1
        roughness = 1 / (1 + np.exp(-self.roughness)) if free else basis.roughness
        return dataclasses.replace(
            basis, scales=scales, linear=np.asarray(linear), roughness=np.asarray(roughness)
        )

    def shared_prior(self) -> tuple[float, Float[np.ndarray, " 4"]]:
        """−2 log prior density of all but the scales, and its gradient."""
        z = (np.array(self[:4]) - _MEANS) / _DEVIATIONS
        return float(z @ z), 2 * z / _DEVIATIONS

    def prior(self) -> tuple[float, Float[np.ndarray, " 4+p"]]:
        """−2 log prior density, and its gradient."""
        shared, pull = self.shared_prior()
        t = self.scales / _SCALE_DEVIATION
        value = (_SCALE_FREEDOM + 1) * np.log1p(t * t / _SCALE_FREEDOM).sum()
        slopes = 2 * (_SCALE_FREEDOM + 1) * t / (_SCALE_FREEDOM + t * t) / _SCALE_DEVIATION
        return shared + float(value), np.concatenate([pull, slopes])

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
