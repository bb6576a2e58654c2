"""From the encoded matrix to the inputs that terms see."""

import dataclasses
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from .._runtime.arrays import AnyArray, namespace
from .ranks import KNOTS, cuts_of, knots_of, ranks
from .schema import Schema

# Values within about _KNEE robust deviations of the median are kept; beyond, they grow as a log,
# up to _REACH. Skew and wild values then cannot take over the distances.
_KNEE, _REACH, _WINSOR = 3.0, 5.0, 2.5
# Up to twice, a column that is still this skewed has its knee lowered by this factor.
_SKEWED, _LOWERING = 1.5, 3.0
_FLAG_HEIGHT = 1.5
_HUGE = 1e100
# A category with more levels than this is large.
MOST_FLAGS = 100


class Style(NamedTuple):
    """What a kind of model wants of its inputs. By default, numbers in their own units and flags.

    Attributes:
        standardised: Whether numbers get mean 0 and variance 1, and flags mean 0.
        warped: Whether they are compressed in their tails first, and also given as ranks.
        split: Whether a column with far-apart ranges gets an input for each, and flags.
        coded: Whether a large category is given as its codes.
        commonest: How many levels of a large category get flags.
        constants: Whether constant columns keep their place.
    """

    standardised: bool = False
    warped: bool = False
    split: bool = False
    coded: bool = False
    commonest: int = MOST_FLAGS
    constants: bool = False


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Scaler:
    """The inputs are numbers, flags, ranks and codes, in that order.

    Number j is `warp((value − median) / spread) * gain + offset`. A value that is missing, or
    outside the input's range, takes the median. Constant columns have no input.

    Attributes:
        sources: The matrix column of each number.
        ranges: The bounds of the values that each takes from its column.
        knots: Those of each number's rank; none if there are no ranks.
        flag_sources: The matrix column of each flag.
        flag_codes: The category that each flag marks; NaN for a missing value.
        flag_above: Whether it marks the values above that code instead.
        code_sources: The matrix column of each large category. An unknown level's code is −1.
        warped: Whether `warp` is asinh, clipped, or the identity.
    """

    sources: Int[AnyArray, " k"]
    ranges: Float[AnyArray, "2 k"]
    medians: Float[AnyArray, " k"]
    spreads: Float[AnyArray, " k"]
    gains: Float[AnyArray, " k"]
    offsets: Float[AnyArray, " k"]
    knots: Float[AnyArray, "r knots"]
    flag_sources: Int[AnyArray, " f"]
    flag_codes: Float[AnyArray, " f"]
    flag_above: Bool[AnyArray, " f"]
    flag_offsets: Float[AnyArray, " f"]
    flag_height: Float[AnyArray, ""]
    code_sources: Int[AnyArray, " c"]
    warped: bool = dataclasses.field(metadata={"static": True})

    @property
    def owners(self) -> Int[np.ndarray, " p"]:
        """The matrix column behind each input."""
        ranked = self.sources[: len(self.knots)]
        return np.concatenate([self.sources, self.flag_sources, ranked, self.code_sources])

    @property
    def plain(self) -> int:
        """How many inputs are numbers or flags."""
        return len(self.sources) + len(self.flag_sources)

    def _values(self, block: Float[AnyArray, "n c"]) -> Float[AnyArray, "n k"]:
        values, huge = block[:, self.sources], _HUGE if block.dtype == float else _HUGE**0.3
        inside = (values > self.ranges[:1]) & (values <= self.ranges[1:])
        return namespace(block).where(inside, values.clip(-huge, huge), self.medians[None])

    def numbers(self, values: Float[AnyArray, "n k"]) -> Float[AnyArray, "n k"]:
        """The numbers, from values within their ranges."""
        values = (values - self.medians[None]) / self.spreads[None]
        values = namespace(values).arcsinh(values).clip(-_REACH, _REACH) if self.warped else values
        return values * self.gains[None] + self.offsets[None]

    def _flags(self, block: Float[AnyArray, "n c"]) -> Float[AnyArray, "n f"]:
        xp, cells, codes = namespace(block), block[:, self.flag_sources], self.flag_codes[None]
        marked = (cells == codes) | (xp.isnan(cells) & xp.isnan(codes))
        above = self.flag_above[None]
        marked = (above & (cells > codes)) | (
            ~above & marked
        )  # onnxruntime has no `where` for booleans
        return marked.astype(block.dtype) * self.flag_height + self.flag_offsets[None]

    def transform(self, block: Float[AnyArray, "n c"]) -> Float[AnyArray, "n p"]:
        """The inputs of a block of the matrix."""
        xp, values = namespace(block), self._values(block)
        parts = [self.numbers(values)]
        if len(self.flag_sources):
            parts.append(self._flags(block))
        if len(self.knots):
            parts.append(ranks(values, self.knots))
        if len(self.code_sources):
            parts.append(xp.nan_to_num(block[:, self.code_sources], nan=-1))
        return xp.concatenate(parts, axis=1)

    def beyond_float32(self) -> Bool[np.ndarray, " k"]:
        """Which numbers float32 would round by over a hundredth of their spread."""
        return abs(self.medians) * 2.0**-24 > self.spreads / _KNEE / 100

    def inverse(self, inputs: Float[np.ndarray, "n p"]) -> Float[np.ndarray, "n k"]:
        """The numbers, back in their columns' units."""
        values = (inputs[:, : len(self.sources)] - self.offsets) / self.gains
        return (np.sinh(values) if self.warped else values) * self.spreads + self.medians


def _varies(values: Float[np.ndarray, " n"]) -> bool:
    """Values that differ only by rounding are constant."""
    low, high = (values.min(), values.max()) if len(values) else (0, 0)
    return high / 2 - low / 2 > 4e-16 * max(abs(low), abs(high))


def _median(values: Float[np.ndarray, " n"]) -> float:
    return np.partition(values, middle := (len(values) - 1) // 2)[middle] if len(values) else 0.0


def fit_scaler(sample: Float[np.ndarray, "n c"], schema: Schema, style: Style) -> Scaler:
    """The scaler for the distinct rows of a sample."""
    numbers: list[tuple[Any, ...]] = []
    flags: list[tuple[int, float, bool]] = []
    gaps, pieces, coded = [], [], []
    for k, (column, cells) in enumerate(zip(schema.columns, sample.T.copy(), strict=True)):
        known = cells[~np.isnan(cells)].clip(-_HUGE, _HUGE)
        gaps += [(k, np.nan, False)] * (0 < len(known) < len(cells))
        if column.levels and _varies(known):
            sizes = np.bincount(known[known >= 0].astype(int), minlength=len(column.levels))
            large = len(sizes) > MOST_FLAGS
            levels = np.argsort(-sizes, kind="stable")[: style.commonest if large else None]
            flags += [(k, code, False) for code in np.sort(levels)]
            coded += [k] * (large and style.coded)
        elif not column.levels:
            cuts = cuts_of(known) if style.split else []
            flags += [(k, cut, True) for cut in cuts]
            for low, high in pairwise([-np.inf, *cuts, np.inf]):
                own = known[(known > low) & (known <= high)] if cuts else known
                if style.constants or _varies(own):
                    numbers.append((k, low, high, _median(own)))
                    pieces.append(own)
    sources, *ranges, medians = np.array(numbers, float).reshape(-1, 4).T
    flag_sources, flag_codes, above = np.array(flags + gaps, float).reshape(-1, 3).T
    scaler = Scaler(
        sources=sources.astype(int),
        ranges=np.array(ranges),
        medians=medians,
        spreads=(spreads := np.array([*map(_spread, pieces, medians)])),
        gains=spreads,
        offsets=medians,
        knots=np.reshape([knots_of(own) for own in pieces if style.warped], (-1, KNOTS)),
        flag_sources=flag_sources.astype(int),
        flag_codes=flag_codes,
        flag_above=above > 0,
        flag_offsets=np.zeros(len(above)),
        flag_height=np.asarray(_FLAG_HEIGHT if style.standardised else 1.0),
        code_sources=np.array(coded, int),
        warped=style.warped,
    )
    return _standardised(scaler, sample) if style.standardised else scaler


def _spread(values: Float[np.ndarray, " n"], median: float) -> float:
    # Deviations of zero are left out, or a mostly constant column would have no spread.
    return _KNEE * 1.4826 * _median(abs(values - median)[values != median]) or 1.0


def _standardised(scaler: Scaler, sample: Float[np.ndarray, "n c"]) -> Scaler:
    values, zeros = scaler._values(sample), np.zeros(len(scaler.sources))
    scaler = dataclasses.replace(scaler, gains=1 + zeros, offsets=zeros)
    for lowerings_left in (2, 1, 0):
        numbers = scaler.numbers(values).clip(-_WINSOR, _WINSOR)
        centred = numbers - (means := numbers.mean(0))
        variances = (squares := centred * centred).mean(0)
        skewed = abs((squares * centred).mean(0)) > _SKEWED * variances**1.5
        if not (scaler.warped and lowerings_left and skewed.any()):
            break
        lowered = scaler.spreads / np.where(skewed, _LOWERING, 1)
        scaler = dataclasses.replace(scaler, spreads=lowered)
    gains, flags = variances**-0.5, scaler._flags(sample).mean(0)
    return dataclasses.replace(scaler, gains=gains, offsets=-means * gains, flag_offsets=-flags)
