"""Scores on labelled rows, each with its interval and beside a constant's."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from .._fitted.decisions import decide
from .._fitted.drift import warn_of
from .._fitted.estimates import normal_quantile
from .._fitted.facts import plain
from .._fitted.model import model_of
from .._fitted.predictor import Predictor
from .._fitted.summary import aligned
from .._tables.text import listed
from .labelled import Labelled, labelled
from .measures import Mean, Measure, Ranking, Sampling, mean

# The bins are finer at the ends, where the probabilities of a rare class lie.
_EDGES = [0.003, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 0.99]
_MOST_CLASSES = 30
NAMES = {
    "error": "error",
    "log_loss": "log loss",
    "brier": "Brier score",
    "auc": "AUC",
    "average_precision": "average precision",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "precision": "precision",
}


class Score(NamedTuple):
    """A figure, the ends of its interval, and what the training shares would score. NaN if undefined."""

    value: float
    low: float
    high: float
    constant: float


class Bin(NamedTuple):
    """Rows of similar probability: their weight, mean probability, and observed share with its interval."""

    rows: float
    predicted: float
    observed: float
    low: float
    high: float


class ClassScores(NamedTuple):
    """One class against the rest. `overall` is the `Bin` of all the rows."""

    auc: Score
    average_precision: Score
    sensitivity: Score
    specificity: Score
    precision: Score
    overall: Bin
    calibration: list[Bin]


class Scores(NamedTuple):
    """What `evaluate` returns. Each figure is a `Score`.

    AUC and the four after it are those of the second of two classes, or else the mean over the
    classes. A label that the model lacks counts as an error, and is left out of the log loss.

    Attributes:
        rows: How many were scored.
        classes: Each class's `ClassScores`.
        labels: The classes as text, then any other labels.
        confusion: The weight of each of `labels`, by predicted class.
    """

    error: Score
    log_loss: Score
    brier: Score
    auc: Score
    average_precision: Score
    sensitivity: Score
    specificity: Score
    precision: Score
    rows: int
    level: float
    classes: dict[Any, ClassScores]
    labels: list[str]
    confusion: Float[np.ndarray, "labels L"]

    def figures(self) -> list[tuple[str, ...]]:
        # A heading, then each figure as text.
        rows: list[tuple[str, ...]] = [("", "value", f"{self.level:.0%} interval", "a constant")]
        for key, name in NAMES.items():
            form = (
                "{:.4g}"
                if key in ("log_loss", "brier")
                else "{:.3f}"
                if key[0] == "a"
                else "{:.2%}"
            )
            value, low, high, constant = (_written(own, form) for own in getattr(self, key))
            rows.append((name, value, f"{low} to {high}" if low != "–" else low, constant))
        return rows

    def as_json(self) -> dict[str, Any]:
        """Plain data: each figure's value under its name, then "intervals", "constant" and the rest."""
        scores = {key: getattr(self, key) for key in NAMES}
        classes = {
            name: {key: _keyed(part) for key, part in own._asdict().items()}
            for name, own in zip(self.labels, self.classes.values(), strict=False)
        }
        whole = (self.confusion % 1 == 0).all() and self.confusion.max() < 2**53
        return plain(
            {"rows": self.rows, "accuracy": 1 - self.error.value}
            | {key: own.value for key, own in scores.items()}
            | {"intervals": {key: own[1:3] for key, own in scores.items()}, "level": self.level}
            | {"constant": {key: own.constant for key, own in scores.items()}, "classes": classes}
            | {
                "labels": self.labels,
                "confusion": self.confusion.astype(int if whole else float).tolist(),
            }
        )

    def __repr__(self) -> str:
        names, lines = self.labels[: len(self.classes)], aligned(self.figures())
        whose = f"for class {names[1]!r}" if len(names) == 2 else "means over the classes"
        lines += aligned([(f"{self.rows:,} rows. AUC and the figures after it are {whose}.",)])
        if unknown := self.labels[len(names) :]:
            lines += [
                f"  Unknown labels {listed(unknown)}: counted as errors, left out of the log loss."
            ]
        classes = [("class", "AUC", "sensitivity", "precision", "predicted share", "observed")]
        for name, own in zip(names[:_MOST_CLASSES], self.classes.values(), strict=False):
            _, stated, seen, low, high = own.overall
            shares = (
                _written(a, "{:.1%}") for a in (own.sensitivity.value, own.precision.value, stated)
            )
            observed = f"{seen:.1%} ({low:.1%} to {high:.1%})"
            classes.append((name, _written(own.auc.value, "{:.3f}"), *shares, observed))  # type: ignore[arg-type]
        rows = zip(self.labels, self.confusion.tolist(), strict=True)
        matrix = [("true \\ predicted", *names), *((label, *row) for label, row in rows)]
        tables = [classes, matrix] if len(names) <= _MOST_CLASSES else [classes]
        return "\n\n".join("\n".join(own) for own in (lines, *map(aligned, tables)))  # type: ignore[arg-type]


def _written(value: float, form: str) -> str:
    return "–" if np.isnan(value) else form.format(value)


def _keyed(part: Any) -> Any:
    return [*map(_keyed, part)] if isinstance(part, list) else part._asdict()


def losses(proba: Float[np.ndarray, "n L"], codes: Int[np.ndarray, " n"]) -> np.ndarray:
    """Each row's log loss and Brier score. As in scikit-learn, that of two classes is halved."""
    known = codes < proba.shape[1]
    own = proba[np.arange(len(codes)), codes * known] * known
    squares = np.einsum("nl,nl->n", proba, proba) - 2 * own + 1
    return np.array([-np.log(own.clip(1e-15)), squares.clip(0) / (1 + (proba.shape[1] == 2))])


def _of_class(
    scores: Float[np.ndarray, " n"], called: np.ndarray, events: np.ndarray, sampling: Sampling
) -> list[Measure]:
    ranking, right = Ranking(scores, events, sampling), 1.0 * (called == events)
    shares = (mean(right, sampling, among) for among in (events, ~events, called))
    return [ranking.auc(), ranking.average_precision(), *shares]


def _bin(scores: np.ndarray, events: np.ndarray, sampling: Sampling) -> Bin:
    observed = sampling.share(mean(1.0 * events, sampling))
    return Bin(float(sampling.weights.sum()), mean(scores, sampling).value, *observed)


def calibration_bins(scores: np.ndarray, events: np.ndarray, sampling: Sampling) -> list[Bin]:
    bins = np.searchsorted(_EDGES, scores)
    rows = (np.flatnonzero(bins == k) for k in np.unique(bins[sampling.weights > 0]))
    return [_bin(scores[own], events[own], sampling.among(own)) for own in rows]


def score(
    model: Predictor,
    rows: Labelled,
    proba: Float[np.ndarray, "n L"],
    threshold: float | None = None,
    costs: Any = None,
    stated: Float[np.ndarray, "n L"] | None = None,
) -> Scores:
    """Score any probabilities of the model's classes. The losses are those of `stated`, if given."""
    (codes, labels, sampling), count = rows[2:], proba.shape[1]
    shares = np.array([model.facts["totals"]]) / sum(model.facts["totals"])
    constant = np.broadcast_to(shares, proba.shape)
    called, (always,) = decide(proba, threshold, costs), decide(shares, threshold, costs)
    wrong = [mean(1.0 * (own != codes), sampling) for own in (called, always)]
    scores: list[Any] = [Score(*sampling.share(wrong[0]), wrong[1].value)]
    for ours, theirs, among in zip(
        losses(proba if stated is None else stated, codes),
        losses(constant, codes),
        (codes < count, True),
        strict=True,
    ):
        scores.append(
            Score(
                *sampling.positive(mean(ours, sampling, among)), mean(theirs, sampling, among).value
            )
        )
    classes, means = {}, [Mean() for _ in range(10)]
    for k, label in enumerate(model.classes_.tolist()):
        events = codes == k
        ours = _of_class(proba[:, k], called == k, events, sampling)
        theirs = _of_class(constant[:, k], np.full(len(codes), always == k), events, sampling)
        own: list[Any] = [
            Score(*sampling.share(a), b.value) for a, b in zip(ours, theirs, strict=True)
        ]
        bins = calibration_bins(proba[:, k], events, sampling)
        classes[label] = ClassScores(*own, _bin(proba[:, k], events, sampling), bins)  # type: ignore[call-arg]
        if k or count > 2:
            for total, measure in zip(means, ours + theirs, strict=True):
                total.add(measure)
    scores += [
        Score(*sampling.share(a.result), b.result.value)
        for a, b in zip(means, means[5:], strict=False)
    ]
    return Scores(
        *scores,
        rows.table.given_rows,
        sampling.level,
        classes,
        labels,
        rows.confusion(called, count),
    )  # type: ignore[call-arg]


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    *,
    threshold: float | None = None,
    costs: Any = None,
    level: float = 0.95,
) -> Scores:
    """Score a fitted estimator, or a loaded model, on rows that it was not fitted to.

    Args:
        y: The labels, or a matrix of counts.
        sample_weight: Read as in the fit: real counts narrow the intervals, and copies do not.
        groups: The intervals treat each group as one unit. By default they come from any column
            that gave the fit its groups.
        threshold, costs: As for `predict`.
        level: Of the intervals.
    """
    normal_quantile(level)
    rows = labelled(model := model_of(model), X, y, sample_weight, groups, level)
    warn_of(model.drift(rows.matrix))
    return score(model, rows, model.proba_of(rows.matrix, rows.table), threshold, costs)
