"""Predictions that only a deliberate change may move. `python tests/test_pinned.py` renews them."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import smooth
from sklearn import datasets

from jaxnlm import NLMClassifier, ProductUnitClassifier

PINNED = Path(__file__).with_name("pinned.json")


def mixed_table():
    x, y, _ = smooth(600, 2, 3)
    shade = np.array(["pale", "dark", None], object)[(y + (x[:, 2] > 0.5)) % 3]
    return np.column_stack([np.where(x[:, 2] > 1, np.nan, x[:, 0]), x[:, 1], shade]), y


CASES = {
    "wine": (NLMClassifier(), lambda: datasets.load_wine(return_X_y=True)),
    "breast cancer": (NLMClassifier(), lambda: datasets.load_breast_cancer(return_X_y=True)),
    "text and gaps": (NLMClassifier(), mixed_table),
    "five classes": (NLMClassifier(), lambda: smooth(750, 5, 3)[:2]),
    "many rows": (NLMClassifier(), lambda: smooth(4500, 4, 2)[:2]),
    "paper": (NLMClassifier.paper(6), lambda: datasets.load_iris(return_X_y=True)),
    "product units": (ProductUnitClassifier(), lambda: datasets.load_iris(return_X_y=True)),
}


def predictions(name):
    """The probabilities and upper bounds of the true class, on 30 held-out rows."""
    model, make = CASES[name]
    x, y = make()
    held_out = np.arange(len(y)) % 3 == 0
    model.fit(x[~held_out], y[~held_out])
    rows = np.flatnonzero(held_out)[np.linspace(0, held_out.sum() - 1, 30).astype(int)]
    both = np.stack([model.predict_proba(x[rows]), model.predict_interval(x[rows])[1]])
    return both[:, np.arange(30), y[rows]]


@pytest.mark.parametrize("name", CASES)
def test_predictions_are_as_pinned(name):
    # Another processor's rounding may take the search one short step elsewhere.
    gaps = abs(predictions(name) - json.loads(PINNED.read_text())[name])
    assert gaps.mean() < 0.003 and gaps.max() < 0.03


if __name__ == "__main__":
    lines = (f'"{name}": {predictions(name).round(4).tolist()}' for name in CASES)
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
