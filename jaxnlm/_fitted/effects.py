"""What one column, or a pair of them, does to the log odds on average over a table's rows."""

from collections.abc import Sequence
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from .._model.design import backward, forward
from .._runtime import process
from .._tables.sample import refuse_infinite
from .._tables.table import as_table
from .._tables.text import matcher, suggestion
from .contrasts import (
    Freedom,
    banded,
    class_scale,
    mean_designs,
    weight_moves,
)
from .estimates import Estimate, normal_quantile
from .predictor import Predictor

# The rows that say where a column's values lie, that effects average over, and that rank pairs.
_SEEN_ROWS, _AVERAGED_ROWS, _PAIRED_ROWS = 20_000, 64, 256
_POINTS, _LEVELS, _PAIR_POINTS, _PAIRED_COLUMNS = 40, 200, 9, 12
# The shares of what the terms miss that one pair may lack, and hold: the kernels flatten its effect.
_MISSED = np.array([0.03, 0.33])


class Effect(NamedTuple):
    """A column's partial dependence, in log odds, centred over the rows; see `Explanation` for the classes.

    Attributes:
        column: Its name.
        values: Numbers, days since 1970 or the codes of levels. Any missing value, NaN, comes last.
        labels: Those as text.
        shares: The share of the rows at or nearest to each.
        log_odds: The effect at each, for each class.
        lower, upper: Its band.
        edf: Its degrees of freedom, over all the classes.
    """

    column: str
    values: Float[np.ndarray, " g"]
    labels: list[str]
    shares: Float[np.ndarray, " g"]
    log_odds: Float[np.ndarray, "g L"]
    lower: Float[np.ndarray, "g L"]
    upper: Float[np.ndarray, "g L"]
    edf: float


class Interaction(NamedTuple):
    """What two columns do together beyond their own effects.

    Attributes:
        columns: Their names.
        strength: The standard deviation of the log odds that is due to both at once, with its interval.
        labels: Some values of each, as text.
        log_odds: The joint effect at each pair of those, less the effect of each column alone.
        lower, upper: Its band.
    """

    columns: tuple[str, str]
    strength: Estimate
    labels: tuple[list[str], list[str]]
    log_odds: Float[np.ndarray, "g h L"]
    lower: Float[np.ndarray, "g h L"]
    upper: Float[np.ndarray, "g h L"]


def ranked(model: Predictor, columns: list[int] | None = None) -> list[int]:
    """Some columns, by default those that are used, the most important first."""
    return sorted(columns or model.used, key=lambda k: -model.facts["columns"][k]["importance"])


def named(model: Predictor, names: Sequence[Any] | str) -> list[int]:
    """The places of some columns among those that the model reads."""
    own = [model.schema.columns[k].name for k in model.used]
    names, match = [names] if isinstance(names, str) else names, matcher(own)
    texts = [name if isinstance(name, str) else f"x{name}" for name in names]
    if absent := [name for name in texts if match(name) is None]:
        raise ValueError(f"the model uses no column {absent[0]!r}{suggestion(absent[0], own)}")
    return [model.used[match(name) or 0] for name in texts]


def some_rows(model: Predictor, x: Any) -> Float[np.ndarray, "n c"]:
    """A bounded number of encoded rows, shuffled."""
    matrix = model.schema.encode(table := as_table(x), model.used)
    rows = np.random.default_rng(0).permutation(len(matrix))[:_SEEN_ROWS]
    block = np.asarray(matrix[rows], float)
    refuse_infinite(block, 0, model.schema, table.rows(rows), model.marked)
    return block


def _grid(
    model: Predictor, k: int, cells: Float[np.ndarray, " n"], points: int, levels: int
) -> tuple[Float[np.ndarray, " g"], Float[np.ndarray, " g"]]:
    """The values to show of a column, and the share of the rows that each stands for."""
    column, known = model.schema.columns[k], cells[~np.isnan(cells)]
    if column.levels:
        sizes = np.bincount(known[known >= 0].astype(int), minlength=len(column.levels))
        common = np.argsort(-sizes, kind="stable")[:levels]
        values = np.array([code for code in column.order if code in common] or np.sort(common))
        sizes = sizes[values]
    else:
        values = np.unique(known if len(known) else model.extent.typical[k])
        if len(values) > points:
            # Half follow the rows and half the distinct values, so that a common value hides no others.
            ends = np.linspace(0.005, 0.995, points // 2 + 1)
            middles = (ends[1:] + ends[:-1]) / 2
            pairs = (known, ends), (values, middles)
            values = np.unique(np.hstack([np.quantile(a, at, method="nearest") for a, at in pairs]))
        nearest = np.searchsorted(values[1:] / 2 + values[:-1] / 2, known)
        sizes = np.bincount(nearest, minlength=len(values))
    if model.extent.gaps[k]:
        values, sizes = np.append(values, np.nan), np.append(sizes, len(cells) - len(known))
    return values.astype(float), (sizes + 1e-9) / (sizes + 1e-9).sum()


def effects(
    model: Predictor, x: Any, columns: Sequence[Any] | str | None, level: float
) -> dict[str, Effect]:
    """`Model.effects`."""
    rows, found = some_rows(model, x), {}
    with process.fitting():
        freedom = Freedom(model)
        for k in ranked(model) if columns is None else named(model, columns):
            column, (values, shares) = (
                model.schema.columns[k],
                _grid(model, k, rows[:, k], _POINTS, _LEVELS),
            )
            means = mean_designs(model, rows[:_AVERAGED_ROWS], np.array([k]), values[:, None])
            contrasts, labels = means - shares @ means, [*map(column.shown, values)]
            value, lower, upper = banded(model, contrasts, level)
            found[column.name] = Effect(
                column.name, values, labels, shares, value, lower, upper, freedom(contrasts)
            )
    return found


def interactions(
    model: Predictor, x: Any, most: int, columns: Sequence[Any] | None, level: float
) -> list[Interaction]:
    """`Model.interactions`."""
    rows, z = some_rows(model, x), normal_quantile(level)
    chosen = ranked(model)[:_PAIRED_COLUMNS] if columns is None else named(model, columns)
    first = rows[:_PAIRED_ROWS]
    second, scale = np.roll(first, 1, 0), class_scale(model)
    # So scaled, the squared differences of more than two classes compare with those of two.
    metric = scale.T @ scale * (1 if len(model.present) == 2 else 2 / len(model.weights))
    metric = metric / (4 * len(first))

    def swapped(*own: int) -> Any:
        return model.design_at(np.where(np.isin(np.arange(first.shape[1]), own), second, first))

    def twist(pair: tuple[int, int], plain: Any) -> Any:
        """The second difference of a linear map of the design, between two rows' values of a pair."""
        return plain(*pair) - plain(pair[0]) - plain(pair[1]) + plain()

    with process.fitting():
        eta = cache(lambda *own: forward(swapped(*own), model.weights))
        twists = {pair: twist(pair, eta) for pair in combinations(dict.fromkeys(chosen), 2)}
        strengths = {pair: np.sqrt((own * (metric @ own)).sum()) for pair, own in twists.items()}
        pairs = sorted((p for p in twists if strengths[p] > 1e-6), key=lambda p: -strengths[p])
        moves = weight_moves(model, 256) if model.posterior is not None and pairs else np.nan
        found = []
        for pair in pairs[:most]:
            pull = metric @ twists[pair] / (value := float(strengths[pair]))
            slope = twist(pair, lambda *own, pull=pull: backward(swapped(*own), pull))
            variance = (moves * slope[None]).sum((1, 2)).var() + _MISSED * model.widening.misfit
            below, above = (z * np.sqrt(variance)).tolist()
            strength = Estimate(value, max(value - below, 0.0), value + above)
            found.append(_surface(model, rows, pair, strength, level))
    return found


def _surface(
    model: Predictor,
    rows: Float[np.ndarray, "n c"],
    pair: tuple[int, int],
    strength: Estimate,
    level: float,
) -> Interaction:
    (down, left), (across, right) = (
        _grid(model, k, rows[:, k], _PAIR_POINTS, _PAIR_POINTS) for k in pair
    )
    values = np.stack(np.meshgrid(down, across, indexing="ij"), -1)
    means = mean_designs(model, rows[: _AVERAGED_ROWS // 4], np.array(pair), values.reshape(-1, 2))
    means = means.reshape(len(down), len(across), -1)
    means -= np.tensordot(left, means, 1)
    means -= (right @ means)[:, None]
    bands = banded(model, means.reshape(-1, means.shape[2]), level, model.widening.misfit)
    one, other = (model.schema.columns[k] for k in pair)
    labels = [*map(one.shown, down)], [*map(other.shown, across)]
    return Interaction(
        (one.name, other.name), strength, labels, *bands.reshape(3, len(down), len(across), -1)
    )
