"""The first stages: linear terms, curves and categories, with a variance for each column's effect.

The variances follow MacKay's update, which is a fixed point of GBIC. One block of the curvature
stands for every class, so an update costs one factorisation however many there are.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from ..._model.blocks import ClassBlocks, Sizes, draw_lots
from ..._model.design import dense_part
from ..._model.fitting import ROUGH, solve
from ..._model.likelihood import with_reference
from ..._model.penalty import Penalty
from ..._model.rows import HostRows, compiled_blocks
from ..._runtime import plan
from ..._runtime.arrays import AnyArray
from ..._tables.ranks import KNOTS
from ..._terms.additive import CurveTerm
from ..._terms.linear import LinearTerm
from ..._terms.term import Sum, Term
from ..training import Training
from ..trials import Trials
from .recipe import Recipe

_SLOPE, _FLAGS, _CURVE, _LEVELS = range(4)


class AdditiveFit(NamedTuple):
    """Terms whose gains hold each effect's prior deviation, so that nλ = 1; and weights on them."""

    terms: Sum
    weights: Float[np.ndarray, "K m"]


def input_groups(data: Training) -> Int[np.ndarray, " p"]:
    """For each number and flag, the first input that is of its kind and from its column."""
    numbers, sources = len(data.scaler.sources), data.scaler.flag_sources
    _, first, owners = np.unique(sources, return_index=True, return_inverse=True)
    return np.append(np.arange(numbers), numbers + first[owners])


class Columns(NamedTuple):
    """Every column that the additive terms may have, and what is known of each.

    Attributes:
        kinds: Slopes and flags come first, then cosines, then the levels of large categories.
        inputs: The input that it reads.
        frequencies: A cosine's; otherwise 1.
        groups: The columns of a group share a variance.
        variances: That variance.
        heights: A fixed factor of its prior deviation.
        weights: After the intercept, the weights at those heights.
        used: Whether it is in the model.
    """

    kinds: Int[np.ndarray, " m"]
    inputs: Int[np.ndarray, " m"]
    frequencies: Float[np.ndarray, " m"]
    groups: Int[np.ndarray, " m"]
    variances: Float[np.ndarray, " m"]
    heights: Float[np.ndarray, " m"]
    weights: Float[np.ndarray, "K m+1"]
    used: Bool[np.ndarray, " m"]

    @property
    def curved(self) -> bool:
        return bool((self.kinds == _CURVE).any())

    def terms(self, data: Training, gains: Float[np.ndarray, " m"]) -> Sum:
        linear, curves = (self.used & own for own in (self.kinds < _CURVE, self.kinds == _CURVE))
        terms: list[Term] = [
            LinearTerm(0 * gains[linear], gains[linear], inputs=self.inputs[linear])
        ]
        if curves.any():
            terms.append(CurveTerm(self.inputs[curves], self.frequencies[curves], gains[curves]))
        ends = gains[self.kinds == _LEVELS][data.levels.cumsum() - 1]
        return Sum((*terms, *(own._replace(gains=ends) for own in data.categories())))

    def effects(self, data: Training) -> AdditiveFit:
        deviations = np.sqrt(self.variances)
        weights = (self.weights / np.append(1, deviations))[:, np.append(True, self.used)]
        return AdditiveFit(self.terms(data, self.heights * deviations), weights)


def offered(data: Training, linear: bool, leads: Float[np.ndarray, " p"]) -> Columns:
    """The columns that the table allows, with all but the cosines in use. `leads` are the slopes' heights."""
    numbers, plain, totals = len(data.scaler.sources), data.scaler.plain, data.counts.sum(0)
    slopes, ranks = (
        np.arange(0 if linear else numbers, plain),
        plain + np.arange(len(data.scaler.knots)),
    )
    distinct = np.array([len(np.unique(data.x[:, k])) for k in ranks], int)
    # A slope says all that there is to say of two values.
    counts = np.minimum(KNOTS - 1, distinct - 1) * (distinct > 2)
    codes = np.arange(data.x.shape[1] - len(data.levels), data.x.shape[1])
    inputs = np.concatenate([slopes, ranks.repeat(counts), codes.repeat(data.levels)])
    kinds = np.searchsorted([numbers, plain, plain + len(ranks)], inputs, "right")
    frequencies = (
        np.where(kinds == _CURVE, np.arange(len(inputs)) - np.searchsorted(inputs, inputs), 0) + 1.0
    )
    groups = np.append(input_groups(data)[slopes], inputs[len(slopes) :])
    variances = np.full(len(inputs), min(0.3, 4 / max(len(set(data.scaler.owners)), 1)))
    heights = np.append(leads[slopes], 1 / frequencies[len(slopes) :])
    weights = np.zeros((len(totals) - 1, 1 + len(inputs)))
    weights[:, 0] = np.log(totals[:-1] / totals[-1])
    return Columns(kinds, inputs, frequencies, groups, variances, heights, weights, kinds != _CURVE)


def _shared_block(rows: HostRows, proba: Float[AnyArray, "L n"]) -> ClassBlocks:
    design, counts, penalty, *_ = rows.problem
    single = (1 - (proba**2).sum(0, keepdims=True)).clip(1e-9) / (len(proba) - 1)
    sizes = Sizes(single * counts.sum(1)[None], 0 * proba[:, 0], single.sum(), single)
    count = plan.shared_block_rows(*dense_part(design).shape)
    lots = count and draw_lots(np.arange(len(counts)))
    return rows.run(compiled_blocks, design, sizes, penalty, np.float64(1), lots, count)


def _updated(
    squares: Float[np.ndarray, " g"],
    freedoms: Float[np.ndarray, " g"],
    kinds: Int[np.ndarray, " g"],
    tie: float,
) -> Float[np.ndarray, " g"]:
    """Each variance: its weights' sum of squares over their degrees of freedom, drawn to its kind's."""
    pooled = (np.bincount(kinds, squares) + 0.02) / (np.bincount(kinds, freedoms) + 0.5)
    # A few large effects must not raise the variance of all the rest.
    logs, trust = (
        np.log((squares + pooled[kinds] / 2) / (freedoms + 0.5)),
        freedoms / (freedoms + 2),
    )
    typical = np.exp(np.bincount(kinds, trust * logs) / (np.bincount(kinds, trust) + 1e-12))
    return (squares + tie * np.sqrt(pooled * typical)[kinds]) / (freedoms + tie)


def fit_variances(trials: Trials, columns: Columns, recipe: Recipe, least_ridge: float) -> Columns:
    """The columns in use, with their weights and variances learned."""
    data, total, used = trials.data, trials.totals.sum(), columns.used
    if not used.any():
        return columns
    names, first, groups = np.unique(columns.groups[used], return_index=True, return_inverse=True)
    problem = trials.whiten(columns.terms(data, columns.heights)).problem
    variances, weights = columns.variances[used], columns.weights[:, np.append(True, used)]
    # From zeros, the first step is too short to judge the variances by.
    for update in range(-(not weights[:, 1:].any()), recipe.updates):
        data.notify(f"fitting each column's effect: step {update + 2}")
        rows = HostRows(problem._replace(penalty=Penalty(np.append(0, 1 / variances))), total, True)
        block = _shared_block(rows, rows.unpenalized(weights).proba)
        weights = solve(rows, 1 / rows.total, weights, "matrix-free", ROUGH, 1, block).weights
        seen = (1 - rows.read(block.variances())[0, 1:] / variances).clip(0)
        if update >= 0:
            free = with_reference(weights[:, 1:])
            squares = np.bincount(groups, len(free) * free.var(0))
            freedoms = np.bincount(groups, len(weights) * seen)
            learned = _updated(squares, freedoms, columns.kinds[used][first], recipe.tie)
            variances = (learned := learned.clip(1e-6, 1e-3 / least_ridge))[groups]
    places = np.searchsorted(names, columns.groups).clip(max=len(names) - 1)
    variances = np.where(names[places] == columns.groups, learned[places], columns.variances)
    everything = np.zeros_like(columns.weights)
    everything[:, np.append(True, used)] = weights
    return columns._replace(variances=variances, weights=everything)


def with_cosines(columns: Columns, information: float, recipe: Recipe) -> Columns:
    """The columns, using the cosines of which rows with so much curvature can say the most."""
    curves = columns.kinds == _CURVE
    seen = information / 2 * columns.variances * columns.heights**2 * curves
    count = plan.rounded_columns(
        min(int((seen > recipe.least_information).sum()), recipe.most_cosines)
    )
    return columns._replace(used=~curves | (np.argsort(-seen, kind="stable").argsort() < count))


def shapes(data: Training, effects: AdditiveFit, knots: int) -> tuple[np.ndarray, np.ndarray]:
    """Each number's effect on the classes at even ranks, and the deviation of each input's effect."""
    scaler, free = data.scaler, with_reference(effects.weights)
    numbers, plain, free = len(scaler.sources), scaler.plain, (free - free.mean(0)).T[1:]
    linear, *others = effects.terms.terms
    slopes = np.zeros((plain, free.shape[1]))
    slopes[linear.inputs] = linear.gains[:, None] * free[: len(linear.gains)]  # type: ignore[attr-defined]
    curves = scaler.numbers(scaler.knots.T).T[..., None] * slopes[:numbers, None]
    for term in others:
        if isinstance(term, CurveTerm):
            grid = np.broadcast_to(np.linspace(0, 1, knots)[:, None], (knots, data.x.shape[1]))
            own = free[len(linear.gains) :][: len(term.gains)]  # type: ignore[attr-defined]
            np.add.at(curves, term.inputs - plain, term.columns(grid).T[..., None] * own[:, None])
    groups = input_groups(data)
    variances = data.x[:, :plain].var(0) * (slopes**2).sum(1)
    variances[:numbers] = curves.var(1).sum(1)
    return curves, np.sqrt(np.bincount(groups, variances, plain))[groups]
