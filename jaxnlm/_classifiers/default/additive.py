"""The first stages: linear terms, curves and categories, with a variance for each column's effect.

The variances follow MacKay's update, which is a fixed point of GBIC. One block of the curvature
stands for every class, so an update costs one factorisation however many there are.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from ..._model.blocks import ClassBlocks, Sizes, class_blocks, draw_lots
from ..._model.design import dense_part
from ..._model.fitting import ROUGH, solve
from ..._model.likelihood import with_reference
from ..._model.penalty import Penalty
from ..._model.problem import Problem
from ..._model.rows import HostRows
from ..._runtime import plan
from ..._runtime.arrays import AnyArray
from ..._runtime.compiling import Program
from ..._terms.additive import CategoryTerm, CurveTerm
from ..._terms.linear import LinearTerm
from ..._terms.term import Sum, Term
from ..training import Training
from ..trials import Trials
from .recipe import Recipe
from .screening import head_start

_blocks = Program(class_blocks, ("count",))
_SLOPE, _FLAGS, _CURVE, _LEVELS = range(4)


class Effects(NamedTuple):
    """Terms whose gains hold each effect's prior deviation, so that nλ = 1; and weights on them."""

    terms: Sum
    weights: Float[np.ndarray, "K m"]


def input_groups(data: Training) -> Int[np.ndarray, " p"]:
    """For each number and flag, the first input that is of its kind and from its column."""
    numbers, sources = len(data.scaler.sources), data.scaler.flag_sources
    _, first, owners = np.unique(sources, return_index=True, return_inverse=True)
    return np.append(np.arange(numbers), numbers + first[owners])


def offered(data: Training, linear: bool, curves: bool) -> Sum:
    """Every additive term that the table allows."""
    numbers, plain = len(data.scaler.sources), data.scaler.plain
    inputs = np.arange(0 if linear else numbers, plain)
    terms: list[Term] = [LinearTerm(0.0 * inputs, head_start(data, plain)[inputs], inputs=inputs)]
    most = plan.curve_frequencies(data.size, numbers) if curves else 0
    distinct = [
        len(np.unique(column)) for column in data.x[:, plain : plain + numbers * bool(most)].T
    ]
    # A slope says all that there is to say of two values.
    counts = [min(most, size - 1) * (size > 2) for size in distinct]
    if any(counts):
        frequencies = np.concatenate([np.arange(1.0, count + 1) for count in counts])
        terms.append(
            CurveTerm(plain + np.repeat(np.arange(numbers), counts), frequencies, 1 / frequencies)
        )
    return Sum((*terms, *data.categories()))


def _columns(data: Training, term: Term) -> tuple[Int[np.ndarray, " m"], Int[np.ndarray, " m"]]:
    """For each of a term's columns, the input whose variance it shares, and its kind."""
    match term:
        case LinearTerm(inputs=np.ndarray() as inputs):
            return input_groups(data)[inputs], np.where(
                inputs < len(data.scaler.sources), _SLOPE, _FLAGS
            )
        case CurveTerm(inputs):
            return inputs, np.full(len(inputs), _CURVE)
        case CategoryTerm(inputs, sizes, levels=levels):
            return inputs.repeat(sizes), np.full(levels, _LEVELS)
    raise TypeError(term)


def _shared_block(rows: HostRows, proba: Float[AnyArray, "L n"]) -> ClassBlocks:
    design, counts, penalty, *_ = rows.problem
    single = (1 - (proba**2).sum(0, keepdims=True)).clip(1e-9) / (len(proba) - 1)
    sizes = Sizes(single * counts.sum(1)[None], 0 * proba[:, 0], single.sum(), single)
    count = plan.shared_block_rows(*dense_part(design).shape)
    lots = count and draw_lots(np.arange(len(counts)))
    return rows.run(_blocks, design, sizes, penalty, np.float64(1), lots, count)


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


def fit_effects(trials: Trials, terms: Sum, recipe: Recipe, least_ridge: float) -> Effects:
    """The terms with their variances learned, and without the cosines that the data cannot see."""
    data, totals = trials.data, trials.totals
    owners, kinds = map(
        np.concatenate, zip(*(_columns(data, own) for own in terms.terms), strict=True)
    )
    _, first, groups = np.unique(owners, return_index=True, return_inverse=True)
    problem: Problem = trials.whiten(terms).problem
    variances = np.full(len(groups), min(0.3, 4 / max(len(set(data.scaler.owners)), 1)))
    weights = np.zeros((len(totals) - 1, 1 + len(groups)))
    weights[:, 0], seen = np.log(totals[:-1] / totals[-1]), np.zeros(len(groups))
    for update in range(recipe.updates + 2 if len(groups) else 0):
        data.notify(f"fitting each column's effect: step {update + 1}")
        penalty = Penalty(np.append(0, 1 / variances))
        rows = HostRows(problem._replace(penalty=penalty), totals.sum(), rough=True)
        block = _shared_block(rows, rows.unpenalized(weights).proba)
        weights = solve(rows, 1 / rows.total, weights, "matrix-free", ROUGH, 1, block).weights
        seen = (1 - rows.read(block.variances())[0, 1:] / variances).clip(0)
        if 0 < update <= recipe.updates:
            free = with_reference(weights[:, 1:])
            squares = np.bincount(groups, len(free) * free.var(0))
            freedoms = np.bincount(groups, len(weights) * seen)
            variances = _updated(squares, freedoms, kinds[first], recipe.tie)
            variances = variances.clip(1e-6, 1e-3 / least_ridge)[groups]
    gains, kept, start = np.sqrt(variances), np.ones(len(groups), bool), 0
    scaled: list[Term] = []
    term: Any
    for term in terms.terms:
        own = slice(start, start := start + len(_columns(data, term)[0]))
        if isinstance(term, CurveTerm):
            kept[own] = _informative(seen[own], recipe)
            fields = term.inputs, term.frequencies, term.gains * gains[own]
            scaled.append(CurveTerm(*(field[kept[own]] for field in fields)))
        else:
            ends = term.sizes.cumsum() - 1 if isinstance(term, CategoryTerm) else slice(None)
            scaled.append(term._replace(gains=term.gains * gains[own][ends]))
    return Effects(Sum(tuple(scaled)), (weights / np.append(1, gains))[:, np.append(True, kept)])


def _informative(seen: Float[np.ndarray, " m"], recipe: Recipe) -> np.ndarray:
    count = plan.rounded_columns(
        min(int((seen > recipe.least_information).sum()), recipe.most_cosines)
    )
    return np.argsort(-seen, kind="stable").argsort() < count


def shapes(data: Training, effects: Effects, knots: int) -> tuple[np.ndarray, np.ndarray]:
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
