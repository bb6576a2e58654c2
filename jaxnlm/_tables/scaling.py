"""From the encoded matrix to the inputs that a basis sees."""

import dataclasses
from typing import Any, Literal

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from .._runtime.arrays import AnyArray, namespace
from .._runtime.cluster import Group
from .schema import Schema

# Inputs are standardised; or in their own units; or so, and with constant ones left in their place.
Style = Literal["warped", "raw", "given"]

# Values within about _KNEE robust deviations of the median are kept; beyond, they grow as a log,
# up to _REACH. Skew and wild values then cannot take over the distances.
_KNEE, _REACH, _WINSOR = 3.0, 5.0, 2.5
# Up to twice, a column that is still this skewed has its knee lowered by this factor.
_SKEWED, _LOWERING = 1.5, 3.0
_FLAG_HEIGHT = 1.5
_HUGE = 1e100


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Scaler:
    """Input j is `warp((value − median) / spread) * gain + offset`; then come the flags.

    A missing value takes the median. A flag marks one category of a column, or that it is
    missing. Constant columns have no input.

    Attributes:
        sources: The matrix column of each numeric input.
        flag_sources: The matrix column of each flag.
        flag_codes: The category that each flag marks; NaN for a missing value.
        warped: Whether `warp` is asinh, clipped, or the identity.
    """

    sources: Int[AnyArray, " k"]
    medians: Float[AnyArray, " k"]
    spreads: Float[AnyArray, " k"]
    gains: Float[AnyArray, " k"]
    offsets: Float[AnyArray, " k"]
    flag_sources: Int[AnyArray, " f"]
    flag_codes: Float[AnyArray, " f"]
    flag_offsets: Float[AnyArray, " f"]
    flag_height: Float[AnyArray, ""]
    warped: bool = dataclasses.field(metadata={"static": True})

    @property
    def owners(self) -> Int[np.ndarray, " p"]:
        """The matrix column behind each input."""
        return np.concatenate([self.sources, self.flag_sources])

    def transform(self, block: Float[AnyArray, "n c"]) -> Float[AnyArray, "n p"]:
        """The inputs of a block of the matrix."""
        xp, huge = namespace(block), _HUGE if block.dtype == float else _HUGE**0.3
        values = block if len(self.sources) == block.shape[1] else block[:, self.sources]
        values = xp.where(xp.isnan(values), self.medians[None], values.clip(-huge, huge))
        values = (values - self.medians[None]) / self.spreads[None]
        values = xp.arcsinh(values).clip(-_REACH, _REACH) if self.warped else values
        values = values * self.gains[None] + self.offsets[None]
        if not len(self.flag_sources):
            return values
        cells, codes = block[:, self.flag_sources], self.flag_codes[None]
        flags = ((cells == codes) | (xp.isnan(cells) & xp.isnan(codes))).astype(block.dtype)
        return xp.concatenate([values, flags * self.flag_height + self.flag_offsets[None]], axis=1)

    def beyond_float32(self) -> Bool[np.ndarray, " k"]:
        """Which numeric inputs float32 would round by over a hundredth of their spread."""
        return self.warped & (abs(self.medians) * 2.0**-24 > self.spreads / _KNEE / 100)

    def inverse(self, inputs: Float[np.ndarray, "n p"]) -> Float[np.ndarray, "n k"]:
        """The numeric inputs, back in their columns' units."""
        values = (inputs[:, : len(self.sources)] - self.offsets) / self.gains
        return (np.sinh(values) if self.warped else values) * self.spreads + self.medians


def fit_scaler(
    sample: Float[np.ndarray, "n c"], schema: Schema, style: Style, group: Group
) -> Scaler:
    """The scaler for the distinct rows of a sample."""
    ordered = np.sort(np.ascontiguousarray(sample.T))
    low, medians, high = (group.quantiles(ordered, share) for share in (0, 0.5, 1))
    rows, gaps = group.sum(len(sample)), group.sum(np.isnan(ordered).sum(1))
    coded = np.array([bool(column.levels) for column in schema.columns])
    # Values that differ only by rounding are constant.
    varies = high / 2 - low / 2 > 4e-16 * np.maximum(abs(low), abs(high))
    sources = np.flatnonzero((varies | (style == "given")) & ~coded)
    medians = np.nan_to_num(medians)
    flags: list[tuple[Any, float]] = [
        (k, code)
        for k in np.flatnonzero(coded & varies)
        for code in range(len(schema.columns[k].levels))
    ]
    flags += [(k, np.nan) for k in np.flatnonzero((gaps > 0) & (gaps < rows))]
    flag_sources, flag_codes = np.array(flags, float).reshape(-1, 2).T
    scaler = Scaler(
        sources=sources,
        medians=medians[sources],
        spreads=np.ones(len(sources)),
        gains=np.ones(len(sources)),
        offsets=medians[sources],
        flag_sources=flag_sources.astype(int),
        flag_codes=flag_codes,
        flag_offsets=np.zeros(len(flags)),
        flag_height=np.asarray(1.0),
        warped=False,
    )
    return _warped(scaler, sample, ordered[sources], group) if style == "warped" else scaler


def _warped(
    raw: Scaler, sample: Float[np.ndarray, "n c"], ordered: Float[np.ndarray, "k n"], group: Group
) -> Scaler:
    """The scaler that warps and standardises, given each numeric input's sorted values."""
    rows, count = group.sum(len(sample)), len(raw.sources)

    def mean(values: Float[np.ndarray, "n p"]) -> Float[np.ndarray, " p"]:
        return group.sum(values.sum(0)) / rows

    # Deviations of zero are left out, or a mostly constant column would have no spread.
    deviations = np.abs(ordered - raw.medians[:, None])
    typical = group.quantiles(np.sort(np.where(deviations > 0, deviations, np.nan)), 0.5)
    scaler = dataclasses.replace(
        raw,
        spreads=_KNEE * 1.4826 * typical,
        offsets=np.zeros(count),
        flag_height=np.asarray(_FLAG_HEIGHT),
        warped=True,
    )
    for lowerings_left in (2, 1, 0):
        inputs = scaler.transform(sample).clip(-_WINSOR, _WINSOR)
        means = mean(inputs)
        centred = inputs[:, :count] - means[:count]
        variances = mean(squares := centred * centred)
        skewed = abs(mean(squares * centred)) > _SKEWED * variances**1.5
        if not (lowerings_left and skewed.any()):
            break
        scaler = dataclasses.replace(
            scaler, spreads=scaler.spreads / np.where(skewed, _LOWERING, 1)
        )
    gains = variances**-0.5
    return dataclasses.replace(
        scaler, gains=gains, offsets=-means[:count] * gains, flag_offsets=-means[count:]
    )
