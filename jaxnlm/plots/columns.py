"""The effects of columns and of pairs, as factors of the odds, which suit a rare class too."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from .._fitted.effects import Effect, Interaction, named, ranked
from .._fitted.model import Model
from .drawing import MOST_CLASSES, legend, name_axis, palette, panels, short, shown_classes, styled

_MOST_CURVES = 4


def _number(value: float) -> str:
    return f"{value:,.0f}" if 999 < abs(value) < 1e6 else f"{value:.3g}"


def _moved(model: Model, effect: Effect) -> dict[int, Any]:
    """The colour of each of the few classes that an effect moves most."""
    classes, sizes = shown_classes(model), effect.shares @ effect.log_odds**2
    colours = dict(zip(classes, palette(len(classes)), strict=True))
    return {k: colours[k] for k in sorted(classes, key=lambda k: -sizes[k])[:_MOST_CURVES]}


def _as_factors(axis: Any, low: float, high: float) -> None:
    """Mark an axis of log odds with round factors."""
    most = 5 if axis.axis_name == "x" else 7
    for steps in (np.arange(1, 10, 0.1), [1, 1.25, 1.5, 2, 3, 5, 8], [1, 2, 5], [1]):
        ticks = np.log(np.outer(10.0 ** np.arange(40), steps).ravel())
        ticks = np.union1d(-ticks, ticks)
        if len(ticks := ticks[(ticks >= low) & (ticks <= high)]) <= most:
            break
    ticks = ticks[
        (np.arange(len(ticks)) - abs(ticks).argmin()) % (1 + len(ticks) // (most + 1)) == 0
    ]
    axis.set_ticks(
        ticks, [f"{'÷' if own < 0 else '×'}{_number(np.exp(abs(own)))}" for own in ticks]
    )


def _limits(effect: Effect, rows: Any, classes: dict[int, Any]) -> tuple[float, float]:
    every = np.array(effect[4:7])[:, rows][..., [*classes]]
    low, high = min(np.nanmin(every), -0.2), max(np.nanmax(every), 0.2)
    return low - (high - low) / 20, high + (high - low) / 20


def _draw_levels(axes: Any, effect: Effect, classes: dict[int, Any]) -> None:
    """Of many levels, those that account for most of the effect."""
    sizes = effect.shares * (effect.log_odds**2).sum(1)
    rows = np.sort(np.argsort(-sizes, kind="stable")[:MOST_CLASSES])
    for j, (k, colour) in enumerate(classes.items()):
        at = np.arange(len(rows)) + 0.6 * ((j + 0.5) / len(classes) - 0.5)
        axes.hlines(at, effect.lower[rows, k], effect.upper[rows, k], color=colour, alpha=0.5)
        axes.plot(effect.log_odds[rows, k], at, "o", color=colour, markersize=4)
    axes.axvline(0, color="0.75", linewidth=0.8, zorder=0)
    axes.set_yticks(range(len(rows)), [short(effect.labels[k], 16) for k in rows])
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlim=(limits := _limits(effect, rows, classes)))
    _as_factors(axes.xaxis, *limits)
    if len(rows) < len(sizes):
        axes.set_xlabel(f"the {len(rows)} levels that matter most")


def draw_effect(axes: Any, model: Model, effect: Effect) -> None:
    (place,), classes, known = (
        named(model, effect.column),
        _moved(model, effect),
        ~np.isnan(effect.values),
    )
    if model.schema.columns[place].levels or known.sum() < 5:
        return _draw_levels(axes, effect, classes)
    at = effect.values[known]
    name_axis(axes.xaxis, model.schema.columns[place], "")
    if np.ptp(np.quantile(at, [0.15, 0.85])) < np.ptp(at) / 5:  # a long tail would hide the rest
        ticks = np.unique(np.linspace(0, len(at) - 1, 5).astype(int))
        axes.set_xticks(ticks, [*map(_number, at[ticks])])
        axes.set_xlabel("spaced by rank")
        at = np.arange(len(at))
    gap = np.full((~known).sum(), at[-1] + np.ptp(at) / 8)
    for k, colour in classes.items():
        value, lower, upper = (own[:, k] for own in effect[4:7])  # type: ignore[index]
        axes.plot(at, value[known], color=colour)
        axes.fill_between(at, lower[known], upper[known], color=colour, alpha=0.15, linewidth=0)
        axes.plot(gap, value[~known], "o", color=colour, markersize=4)
        axes.vlines(gap, lower[~known], upper[~known], color=colour, alpha=0.5)
    for own in gap:
        if at.dtype == float:
            axes.set_xticks([tick for tick in axes.get_xticks() if at[0] <= tick <= at[-1]])
        axes.text(own, 1, "missing", ha="center", transform=axes.get_xaxis_transform(), size=7)
    axes.axhline(0, color="0.75", linewidth=0.8, zorder=0)
    axes.set_ylim(limits := _limits(effect, slice(None), classes))
    _as_factors(axes.yaxis, *limits)


def draw_interaction(axes: Any, model: Model, pair: Interaction) -> Any:
    """Draw a pair's joint effect on the class that it moves most, and return that class."""
    k = int((pair.log_odds**2).sum((0, 1)).argmax())
    reach = max(abs(values := pair.log_odds[..., k]).max(), 0.1)
    image = axes.pcolormesh(values, cmap="RdBu_r", vmin=-reach, vmax=reach)
    clear = np.argwhere((pair.lower[..., k] > 0) | (pair.upper[..., k] < 0))
    axes.plot(*(clear.T[::-1] + 0.5), ".", color="0.15", markersize=3)
    for axis, name, labels in zip((axes.yaxis, axes.xaxis), pair.columns, pair.labels, strict=True):
        axis.set_ticks(np.arange(len(labels)) + 0.5, [short(own, 10) for own in labels], size=7)
        axis.set_label_text(short(name))
    mpl.artist.setp(axes.get_xticklabels(), rotation=45, ha="right", rotation_mode="anchor")
    _as_factors(axes.figure.colorbar(image, ax=axes).ax.yaxis, -reach, reach)
    return model.classes_.tolist()[k]


@styled
def effects(
    model: Model, X: Any, most: int = 6, level: float = 0.95, columns: Sequence[Any] | None = None
) -> Figure:
    """`Model.effects` of the named columns, or of the most important, with their bands."""
    important = [model.schema.columns[k].name for k in ranked(model)[:most]]
    if not (found := model.effects(X, important if columns is None else columns, level)):
        raise ValueError("no column varies")
    figure, every = panels(len(found), 2.6)
    for axes, effect in zip(every, found.values(), strict=True):
        draw_effect(axes, model, effect)
        axes.set_title(f"{short(effect.column)} ({effect.edf:.1f} df)".removesuffix(" (nan df)"))
    figure.suptitle(f"Effects on the odds, with {level:.0%} bands")
    labels = model.classes_[shown_classes(model)].tolist()
    legend(figure, [mpl.lines.Line2D([], [], color=own) for own in palette(len(labels))], labels)
    return figure


@styled
def interactions(
    model: Model, X: Any, most: int = 3, level: float = 0.95, columns: Sequence[Any] | None = None
) -> Figure:
    """`Model.interactions`. A dot marks each cell whose band leaves out zero."""
    if not (found := model.interactions(X, most, columns, level)):
        raise ValueError("no two of these columns interact in this model")
    figure, every = panels(len(found), 3.0)
    for axes, pair in zip(every, found, strict=True):
        label = draw_interaction(axes, model, pair)
        axes.set_title(f"{short(label, 16)}: strength {pair.strength.value:.2f}")
    figure.suptitle("What pairs do to the odds, beyond each column alone")
    return figure
