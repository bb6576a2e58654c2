"""Row order, class names and units change no prediction, whatever the table."""

import numpy as np
import pandas as pd
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.lognormal(0, 1.5, n),
    "whole": lambda rng, n: rng.poisson(3, n) * 1.0,
    "gaps": lambda rng, n: np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
    "mostly zero": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.4),
    "word": lambda rng, n: rng.choice(np.array(["ash", "elm", "oak", None]), n),
}


@st.composite
def tables(draw):
    """A frame, and labels that depend on it."""
    rng, n = np.random.default_rng(draw(st.integers(0, 999))), draw(st.integers(40, 160))
    # Few shapes, so that few programs compile.
    kinds, classes = draw(st.permutations(sorted(COLUMNS)))[:3], draw(st.sampled_from([3, 2]))
    frame = pd.DataFrame({kind: COLUMNS[kind](rng, n) for kind in kinds})
    scores = np.sin(4 * frame.rank(pct=True).fillna(0).to_numpy()) @ rng.normal(size=(3, classes))
    y = (2 * (scores - scores.mean(0)) + rng.gumbel(size=scores.shape)).argmax(1)
    return frame, np.append(np.arange(classes), y[classes:])


@settings(max_examples=6)
@given(tables(), st.permutations("abc"), st.floats(1e-9, 1e9), st.integers(0, 99))
def test_order_names_and_units(Classifier, table, names, unit, seed):
    frame, y = table
    proba = Classifier().fit(frame, y).predict_proba(frame)
    order, names = np.random.default_rng(seed).permutation(len(y)), np.array(names)[: y.max() + 1]
    scaled = frame.apply(lambda column: column if column.name == "word" else column * unit)
    model = Classifier().fit(scaled.iloc[order], names[y[order]])
    assert_allclose(model.predict_proba(scaled)[:, names.argsort().argsort()], proba, atol=1e-6)
