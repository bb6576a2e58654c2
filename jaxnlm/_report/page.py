"""One self-contained HTML page about a model, for a colleague to read."""

import base64
import dataclasses
import io
import os
import warnings
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
import numpy as np

from .._fitted.decisions import decide
from .._fitted.diagnostics import LeaveOneOut
from .._fitted.effects import ranked
from .._fitted.model import Model, model_of
from .._fitted.summary import shown
from .._runtime.files import replacing, require_writable
from .._scores.scores import score
from .._tables.identifiers import names_identifier
from .._tables.table import Table
from .._tables.targets import Observations, label_codes, observations, read_labels
from .._tables.text import as_text
from ..plots import regions
from ..plots.columns import draw_effect, draw_interaction
from ..plots.drawing import MOST_CLASSES, STYLE, canvas, palette, shown_classes
from ..plots.outcomes import draw_calibration, draw_roc
from .findings import cautions, driver, verdict
from .judging import by_threshold, flipped, judge

_EFFECTS, _DRIVERS, _PAIRS, _SUSPECTS, _LISTED = 9, 5, 3, 15, 25
_DRAWN = 5000
_NOTABLE = 0.1  # in log odds


def _suspects(
    model: Model, rows: Observations, left_out: LeaveOneOut, name: str | None
) -> list[tuple[Any, ...]]:
    """A heading, then each suspect by the column so named, or else by any unused identifier."""
    table, used = rows.table, {model.schema.columns[k].name for k in model.used}
    names = (own for own in table.names or () if own not in used and names_identifier(own))
    place = None if (name := name or next(names, None)) is None else table.find(name)
    found = [
        (
            table.row(k) if place is None else as_text(table.column(place)[int(k)].as_py()),
            model.classes_[left_out.codes[k]],
            f"{left_out.proba[k, left_out.codes[k]]:.2%}",
            model.classes_[left_out.proba[k].argmax()],
        )
        for k in left_out.suspects()
    ]
    return (
        [(name or "where", "label", "its probability", "likeliest class"), *found] if found else []
    )


def _as_weighted(rows: Observations) -> Table:
    """The rows, drawn in proportion to any weights."""
    if np.ndim(rows.weights) == 0:
        return rows.table
    ends = np.cumsum(np.asarray(rows.weights, float))
    return rows.table.rows(np.searchsorted(ends, (np.arange(_DRAWN) + 0.5) / _DRAWN * ends[-1]))


def _image(figure: Any) -> str:
    """As SVG that keeps its text, so that the browser's fonts show any script."""
    figure.savefig(data := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(data.getvalue()).decode()


def _drawn(draw: Callable[..., Any], height: float, *what: Any) -> tuple[str, Any]:
    figure, (axes,) = canvas(size=(3.9, height))
    result = draw(axes, *what)
    return _image(figure), result


def write_report(
    model: Any,
    X: Any,
    y: Any,
    path: str | os.PathLike[str],
    sample_weight: Any = None,
    groups: Any = None,
    *,
    test: tuple[Any, ...] | None = None,
    threshold: float | None = None,
    id_column: str | None = None,
    show_rows: bool = False,
) -> None:
    """Write one offline HTML page: how good the model is, what drives it, and what to beware of.

    Args:
        X, y, sample_weight, groups: What the model was fitted to.
        test: Rows to judge it on: (X, y), then any weights and groups. Without them each training
            row is left out in turn.
        threshold: One more to show the scores at, for two classes.
        id_column: The column that names suspect rows. By default any unused one that is named like
            an identifier, or else the frame's index or the row's number.
        show_rows: Also plot the training rows among the decision regions.
    """
    model, rows = (
        model_of(model),
        observations(X, y, sample_weight, groups, model_of(model).classes_),
    )
    decide(np.zeros((0, len(model.classes_))), threshold)
    require_writable(Path(path))
    if test is not None and not (isinstance(test, tuple | list) and 2 <= len(test) <= 4):
        raise ValueError("test must be (X, y), followed by any weights and groups")
    if hasattr(X, "iloc"):
        rows = rows._replace(
            table=rows.table._replace(numbers=np.asarray(X.index)[rows.table.numbers])
        )
    test = test and observations(*(*test, None, None)[:4], model.classes_)  # type: ignore[call-arg]
    codes, summary, totals = (
        label_codes(model.classes_, read_labels(rows.labels, rows.table))[0],
        model.summary(),
        model.facts["totals"],
    )
    rows = rows._replace(labels=model.classes_[codes.clip(max=len(totals) - 1)])
    model = dataclasses.replace(model, offsets=0 * model.offsets)
    if len(totals) == 2 and totals[0] < totals[1]:
        model, threshold = flipped(model), None if threshold is None else round(1 - threshold, 12)
    left_out = None if model.posterior is None else model.leave_one_out(*rows)
    judged = judge(model, rows, left_out, test)
    scores, linear = (
        score(model, judged.rows, own, stated=stated)
        for own, stated in zip(judged.ranked, judged[1:3], strict=True)
    )
    weighted, labels = _as_weighted(rows), judged.rows.labels
    sizes = model.facts["totals"]
    if model.facts["weights"] == "importance":
        sizes = [(rows.labels == own).sum() for own in model.classes_]
    names = [model.schema.columns[k].name for k in ranked(model)[:_EFFECTS]]
    effects, classes = [*model.effects(weighted, names).values()], shown_classes(model)
    effects.sort(key=lambda own: -(own.shares @ own.log_odds**2).sum())
    pairs = model.interactions(weighted, _PAIRS)
    with (
        mpl.rc_context(STYLE | {"svg.fonttype": "none", "svg.hashsalt": ""}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text
        mapped = show_rows and len(set(model.scaler.sources) & set(model.used)) > 1
        pictures = {
            "roc": _drawn(draw_roc, 3.4, model, judged.rows, judged.ranked[0])[0],
            "calibration": _drawn(draw_calibration, 3.4, model, judged.rows, judged.ranked[0])[0],
            "effects": [(own, _drawn(draw_effect, 2.5, model, own)[0]) for own in effects],
            "pairs": [
                (own, *_drawn(draw_interaction, 3.2, model, own))
                for own in pairs
                if own.strength.low > 0 or own.strength.value > _NOTABLE
            ],
            "regions": mapped and _image(regions(model, *rows[:2])),
        }
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True, trim_blocks=True).render(
        **pictures,
        model=model,
        summary=summary,
        kind=judged.kind,
        strongest=pairs[:1],
        scores=scores,
        linear=linear.figures(),
        verdict=verdict(model, judged, scores),
        drivers=[
            (own.column, words)
            for own in effects
            if (words := driver(own, labels, model.facts["totals"]))
        ][:_DRIVERS],
        cautions=cautions(model, judged, scores, np.array(sizes)),
        thresholds=by_threshold(model, judged, threshold),
        key=zip(
            [labels[k] for k in classes], map(mpl.colors.to_hex, palette(len(classes))), strict=True
        ),
        suspects=left_out and _suspects(model, rows, left_out, id_column),
        most={"suspects": _SUSPECTS, "listed": _LISTED, "classes": MOST_CLASSES},
        shown=shown,
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
