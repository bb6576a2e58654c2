"""How much independent evidence the rows hold: whether repeats are real counts, copies or groups.

The answer is one divisor of every count, the dispersion. The rows keep their relative weights, so
the probabilities still describe the weighted population.
"""

from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from .clumps import find_clumps, nearest, standardised
from .sample import Selection
from .targets import Targets

Repeats = Literal["auto", "counts", "copies", "importance"]

# A row with over this many times the usual count of its class is a common value, and no copy.
_MOST_COPIES = 10
# Equal inputs that differ in label at under these shares of the rate at which their neighbours
# say they should are all copies, or partly. The second needs so many inputs to be short.
_ALL_COPIES, _SOME_COPIES, _LEAST_SHORTFALL = 0.2, 0.8, 5
_FEW_INPUTS, _COARSE = 64, 10
_LEAST_COUNTS, _PROBES, _NEIGHBOURS, _PILOT_INPUTS = 10, 512, 5, 32


class Evidence(NamedTuple):
    """What the sample shows.

    Attributes:
        reading: A key of the summary's words for it.
        dispersion: What every count is to be divided by.
        one_observation: The most that one observation counts, before that.
        usual: What an ordinary observation counts, before that.
        groups: The group of each row of the sample, from 0; None if they are independent.
    """

    reading: str
    dispersion: float = 1.0
    one_observation: float = 1.0
    usual: float = 1.0
    groups: Int[np.ndarray, " n"] | None = None


def evidence_in(
    sample: Selection, x: Float[np.ndarray, "n p"], targets: Targets, repeats: Repeats
) -> Evidence:
    """What a sample holds. x is its rows' numbers and flags."""
    given = Evidence(targets.weights.reading, 1.0, targets.weights.one_observation)
    groups = np.unique(sample.groups, return_inverse=True)[1]
    x = standardised(x)
    if 0 < groups.max() < len(groups) - 1:
        return _grouped(given._replace(reading="groups", groups=groups), sample, x, targets)
    if repeats in ("counts", "importance"):
        return given
    if repeats == "auto" and (clumps := find_clumps(x, sample.codes)) is not None:
        return _grouped(given._replace(reading="clumps", groups=clumps), sample, x, targets)
    if sample.weights.max() <= given.one_observation * (1 + 1e-9):
        return given
    copies = _as_copies(sample, targets.totals)
    copies = copies._replace(one_observation=max(copies.one_observation, given.one_observation))
    if repeats == "copies":
        return copies
    counts = sample.weights
    whole = len(counts) >= _LEAST_COUNTS and counts.max() < 2**53 and (counts % 1 == 0).all()
    unit = float(np.gcd.reduce(counts.astype(np.int64))) if whole else 1.0
    minorities, expected = _disagreement(sample, x, unit)
    if len(minorities) <= _ALL_COPIES * expected and not _must_repeat(sample.rows):
        return copies
    # The few that differ show the size of one observation, or rather of the lighter of two.
    short = len(minorities) < min(_SOME_COPIES * expected, expected - _LEAST_SHORTFALL)
    if (
        short
        and len(minorities)
        and (light := float(np.median(minorities))) >= 2 * max(unit, given.one_observation)
    ):
        dispersion = min(1.4 * light, copies.dispersion)
        return Evidence("overdispersed", dispersion, 2 * dispersion, light)
    if unit > given.one_observation:
        return Evidence("overdispersed", unit, unit, unit)
    return given._replace(reading="frequency") if given.reading == "none" else given


def _must_repeat(rows: Float[np.ndarray, "n c"]) -> bool:
    """Whether a few coarse columns allow so few inputs that independent rows would repeat them too.

    Labels that never differ then follow a rule, where otherwise they would show copies.
    """
    if len(rows) > _FEW_INPUTS:
        return False
    sizes = np.array([len(np.unique(own)) for own in rows.T], float)
    return bool(sizes.max() <= _COARSE and np.log(sizes).sum() <= np.log(3 * len(rows)))


def _as_copies(sample: Selection, totals: Float[np.ndarray, " L"]) -> Evidence:
    """Each distinct row as one observation, scaled to Kish's effective sample size."""
    counts, codes = sample.weights, sample.codes
    usual = np.array([np.median(counts[codes == k]) for k in range(len(totals))])
    capped = np.minimum(counts, _MOST_COPIES * usual[codes])
    kish = np.bincount(codes, capped**2) / np.bincount(codes, capped) @ totals / totals.sum()
    return Evidence("copies", float(kish), float(capped.max()), float(usual.min()))


def _disagreement(
    sample: Selection, x: Float[np.ndarray, "n p"], unit: float
) -> tuple[Float[np.ndarray, " d"], float]:
    """Among some repeated inputs, the minority's count at those with several labels; and how many
    would have several if the repeats were independent, with their neighbours' labels.
    """
    rows = np.flatnonzero(sample.whole)
    _, first, inputs = np.unique(sample.inputs[rows], return_index=True, return_inverse=True)
    cells = np.zeros((len(first), sample.codes.max() + 1))
    np.add.at(cells, (inputs, sample.codes[rows]), sample.weights[rows])
    totals, ordered = cells.sum(1), np.argsort(first)
    probes = ordered[totals[ordered] >= 2 * unit][:_PROBES]
    minorities = (totals - cells.max(1))[probes]
    if len(cells) <= _NEIGHBOURS or not minorities.any():
        return minorities[minorities > 0], 0.0
    places = x[rows[first]]
    around = (cells / totals[:, None])[nearest(places[probes], places, _NEIGHBOURS + 1)[0]].mean(1)
    pure = (around ** (totals[probes, None] / unit)).sum(1)
    return minorities[minorities > 0], float((1 - pure).sum())


def _grouped(
    found: Evidence, sample: Selection, x: Float[np.ndarray, "n p"], targets: Targets
) -> Evidence:
    """With the design effect as the dispersion: the variance of a linear model's scores when they
    are summed by group, over that when they are not.
    """
    assert found.groups is not None
    own, count, classes = sample.weights, found.groups.max() + 1, len(targets.totals)
    weights = own * (targets.totals / np.bincount(sample.codes, own))[sample.codes]
    shares, labels = (
        weights / weights.sum(),
        np.eye(classes)[sample.codes][:, np.argsort(-targets.totals)[:16]],
    )
    labels, x = labels - shares @ labels, x - shares @ x
    best = np.argsort(-(((labels.T * shares) @ x) ** 2).sum(0), kind="stable")[:_PILOT_INPUTS]
    x = np.column_stack([np.ones(len(x)), x[:, best]])
    ridge = np.eye(x.shape[1]) * x.shape[1] / count
    residuals = labels - x @ np.linalg.solve((x.T * shares) @ x + ridge, (x.T * shares) @ labels)
    effects = []
    for feature in x.T:
        scores = residuals * feature[:, None]
        scores -= shares @ scores
        sums = sum((np.bincount(found.groups, weights * a) ** 2).sum() for a in scores.T)
        if (squares := (scores**2).sum(1)).any():
            # A sampled row stands for others, but they are no copies of it.
            effects.append((sums - (weights * (weights - own)) @ squares) / (weights @ squares))
    effect = np.mean(effects or 0) * count / (count - 1)
    dispersion = float(np.clip(effect, 1, max(1, 2 * weights.sum() / count)))
    return found._replace(dispersion=dispersion, one_observation=float(own.max()))
