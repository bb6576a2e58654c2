"""The probabilities that a report judges: the model's, and a linear logit's."""

import dataclasses
import warnings
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from .._classifiers import methods
from .._classifiers.default.recipe import Options
from .._classifiers.train import train
from .._fitted.diagnostics import LeaveOneOut
from .._fitted.model import Model
from .._fitted.ranking import comparable
from .._scores.labelled import Labelled, labelled, repeats_of
from .._scores.scores import Scores, score
from .._tables.kinds import Wishes
from .._tables.targets import Observations


class Judged(NamedTuple):
    """The rows that a model is judged on, and its probabilities and a linear logit's for them.

    `ranked` holds both again, as they are to be ranked and binned.
    """

    rows: Labelled
    proba: Float[np.ndarray, "n L"]
    linear: Float[np.ndarray, "n L"]
    kind: str
    ranked: tuple[np.ndarray, np.ndarray]


def _linear(model: Model, rows: Observations) -> Model:
    """A ridge logit, which reads the rows as the model did."""
    table, facts = rows.table, model.facts
    own = {model.schema.columns[k].name: model.schema.columns[k].kind for k in model.varying or [0]}
    if not (model.schema.named and table.names):
        table = table._replace(names=tuple(model.column_names), numbered=not model.schema.named)
    kinds = dict.fromkeys(table.names or (), "ignore")
    kinds.update(zip(map(table.name, table.positions(own)), own.values(), strict=True))
    if subject := facts["repeats"]["column"]:
        del kinds[table.name(table.find(subject))]
    with warnings.catch_warnings(action="ignore"):
        return train(
            methods.gaussian(Options(structure="linear")),
            table,
            rows.labels,
            rows.weights,
            wishes=Wishes(kinds=kinds),
            groups=rows.groups,
            repeats=repeats_of(model),
        )


def flipped(model: Model) -> Model:
    """The same model with its classes in reverse. Of two, a report is about the rarer."""
    turned = {name: getattr(model, name)[::-1] for name in ("classes_", "places", "offsets")}
    return dataclasses.replace(
        model, **turned, facts=model.facts | {"totals": model.facts["totals"][::-1]}
    )


def judge(
    model: Model, rows: Observations, left_out: LeaveOneOut | None, test: tuple[Any, ...] | None
) -> Judged:
    linear = _linear(model, rows)
    linear = linear if linear.classes_[0] == model.classes_[0] else flipped(linear)
    own = labelled(model, *(test or rows))
    matrix = linear.schema.encode(own.table, linear.used)
    if left_out and not test:
        ours, theirs = left_out.proba, linear.leave_one_out(*rows).proba
        both = comparable(model, own.matrix, ours), comparable(linear, matrix, theirs)
        return Judged(own, ours, theirs, "left out", both)
    both = model.proba_of(own.matrix, own.table), linear.proba_of(matrix)
    return Judged(own, *both, "test" if test else "training", both)


def by_threshold(model: Model, judged: Judged, given: float | None) -> dict[float, Scores]:
    """Of two classes, the scores at even odds, at the base rate and between."""
    if len(totals := model.facts["totals"]) != 2:
        return {}
    rate = float(np.clip(totals[1] / sum(totals), 1e-9, 1 - 1e-9))
    usual = (
        (rate, 1 / (1 + (1 / rate - 1) ** 0.5), 0.5)
        if abs(rate - 0.5) > 0.15
        else (0.25, 0.5, 0.75)
    )
    chosen = {float(f"{own:.2g}") for own in usual} | ({given} if given is not None else set())
    return {own: score(model, judged.rows, judged.ranked[0], own) for own in sorted(chosen)}
