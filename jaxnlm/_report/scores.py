"""Scores on labelled rows."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from .._fitted.summary import aligned
from .._tables.text import as_text, listed, matcher


class Scores(NamedTuple):
    """Error, log loss and counts. A label that the model lacks counts as an error.

    `confusion` has a row for each of `labels` and a column for each predicted class.
    """

    rows: int
    error: float
    accuracy: float
    log_loss: float
    brier: float
    labels: list[str]
    confusion: list[list[int]]

    def __repr__(self) -> str:
        known = len(self.confusion[0])
        figures = [
            ("rows", str(self.rows)),
            ("error", f"{self.error:.2%}"),
            ("log loss", self.log_loss),
            ("Brier score", self.brier),
        ]
        if unknown := self.labels[known:]:
            figures.append(
                (
                    "unknown labels",
                    f"{listed(unknown)}: counted as errors, left out of the log loss",
                )
            )
        matrix = [
            ("true \\ predicted", *self.labels[:known]),
            *((label, *row) for label, row in zip(self.labels, self.confusion, strict=True)),
        ]
        return "\n".join([*aligned(figures), "", *aligned(matrix)])


def score(classes: np.ndarray, proba: Float[np.ndarray, "n L"], labels: np.ndarray) -> Scores:
    """Score probabilities against labels, which may be the classes written as text."""
    names = [as_text(label) for label in classes.tolist()]
    texts, match = [as_text(label) for label in labels.tolist()], matcher(names)
    found: dict[str, Any] = {text: match(text) for text in set(texts)}
    found = {text: match(text.removesuffix(".0")) if k is None else k for text, k in found.items()}
    unknown = sorted(text for text, place in found.items() if place is None)
    if len(unknown) == len(found) or len(unknown) > 1000:
        raise ValueError(
            f"the labels {listed(unknown)} are not the model's classes, {listed(names)}"
        )
    found |= {text: len(names) + k for k, text in enumerate(unknown)}
    codes = np.array([found[text] for text in texts])
    confusion = np.zeros((len(names) + len(unknown), len(names)), int)
    np.add.at(confusion, (codes, proba.argmax(1)), 1)
    known = np.flatnonzero(codes < len(names))
    own, accuracy = proba[known, codes[known]], float(confusion.trace() / len(codes))
    log_loss = float(-np.log(np.maximum(own, 1e-15)).mean())
    brier = float(((proba**2).sum() - 2 * own.sum()) / len(codes) + 1)
    return Scores(
        len(codes), 1 - accuracy, accuracy, log_loss, brier, names + unknown, confusion.tolist()
    )
