import dataclasses
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import loans
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

import jaxnlm
from jaxnlm import NLMClassifier, ProductUnitClassifier

pytestmark = pytest.mark.filterwarnings("ignore:column")


@pytest.fixture(scope="module")
def fitted():
    frame, y = loans()
    return NLMClassifier().fit(frame, y).model_, frame


def shapley(model, row, reference):
    """By brute force, for the second class."""
    masks = np.array([*itertools.product([False, True], repeat=len(row))])
    proba = model.proba_of(np.where(masks, row, reference))
    values, sizes = np.log(proba[:, 1] / proba[:, 0]), masks.sum(1)
    shares = np.array([1 / len(row) / math.comb(len(row) - 1, k) for k in range(len(row))])
    return [(values[own] - values[~own]) @ shares[sizes[~own]] for own in masks.T]


@pytest.mark.parametrize("classes", [2, 3])
def test_contributions_add_up(Classifier, classes):
    frame, y = loans(classes=classes)
    model = Classifier(class_weight="balanced").fit(frame, y)
    new = frame[:40].assign(grade=["unseen", None, "poor", "good"] * 10)
    parts = model.explain(new)
    assert parts.contributions.shape == (40, 6, classes) and parts.columns == [*frame]
    assert_allclose(
        softmax(parts.baseline + parts.contributions.sum(1), 1), model.predict_proba(new)
    )
    assert not parts.contributions[:, 0].any()
    assert_allclose(model.explain(new, new[5:6]).contributions[5], 0, atol=1e-12)


def test_additive_rough_and_product_terms_get_shapley_s_values(fitted):
    (model, frame), y = fitted, loans()[1]
    terms = [
        own._replace(share=np.ones(())) if hasattr(own, "share") else own
        for own in model.term.terms
    ]
    rough = dataclasses.replace(model, term=model.term._replace(terms=tuple(terms)))
    for own in (rough, ProductUnitClassifier().fit(frame, y).model_):
        rows = own.as_numbers(frame[:12])[:, 1:]
        expected = [shapley(own, row, own.extent.typical) for row in rows]
        assert_allclose(own.explain(frame[:12]).contributions[:, 1:, 1], expected, atol=1e-9)


def test_the_smooth_kernel_gets_integrated_gradients(fitted, x64):
    model, frame = fitted
    (term,) = (
        own._replace(share=np.zeros(())) for own in model.term.terms if hasattr(own, "share")
    )
    x = jnp.asarray(model.scaler.transform(model.as_numbers(frame[:9])[:, 1:]))
    weights = jnp.asarray(np.random.default_rng(0).normal(size=(2, len(term.mask))))
    given = jax.tree.map(jnp.asarray, (term, x, x[:1], model.scaler.owners, weights))
    ours, plain = (jax.jit(own.contributions)(*given) for own in (type(term), jaxnlm.Term))
    assert_allclose(ours, plain, atol=2e-3 * abs(plain).max())


def test_analytic_slopes_are_those_of_autodiff(fitted, x64):
    model, frame = fitted
    x, rng = model.scaler.transform(model.as_numbers(frame[:30])[:, 1:]), np.random.default_rng(0)
    x = 0.98 * x + rng.uniform(0.005, 0.015, x.shape)  # off the corners of the warps
    for term in model.term.terms[:3]:
        pull = rng.normal(size=term.columns(x).shape)
        assert_allclose(
            term.slopes(x, pull), jaxnlm.Term.slopes(term, x, pull), rtol=1e-4, atol=1e-5
        )


def test_a_reason_has_an_interval(fitted):
    model, frame = fitted
    row = frame[1:2].assign(grade="poor")
    parts = model.explain(row, row.assign(grade="good"), level=0.95)
    low, value, high = (own[0, 4, 1] for own in (parts.lower, parts.contributions, parts.upper))
    assert 0 < low < value < high < 2 * value and parts.reference["grade"] == "good"
    assert [name for name, _ in parts.reasons(0)] == ["grade"] * (model.predict(row)[0] == "unpaid")


def test_an_additive_effect_follows_the_truth_within_its_band():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.uniform(-2, 2, (3000, 3)), columns=["wave", "line", "noise"])
    y = rng.random(3000) < expit(np.sin(2.5 * x["wave"]) + 0.5 * x["line"])
    model = NLMClassifier(structure="additive").fit(x, y)
    wave, line, noise = model.effects(x, [*x]).values()
    truth = np.sin(2.5 * wave.values) - wave.shares @ np.sin(2.5 * wave.values)
    assert ((wave.lower[:, 1] < truth) & (truth < wave.upper[:, 1])).mean() > 0.85
    assert (wave.upper - wave.lower).max() < 0.9 and wave.edf > 2 * line.edf > 2 * noise.edf
    total = model.summary().facts["criteria"]["edf"]
    assert_allclose(1 + wave.edf + line.edf + noise.edf, total, rtol=0.03)
    assert not model.interactions(x)
    with pytest.raises(ValueError, match="did you mean 'wave'"):
        model.effects(x, "wav")


def test_the_true_pair_ranks_first(fitted):
    model, frame = fitted
    first, second = model.interactions(frame, 2)
    assert set(first.columns) == {"debt", "age"} and first.strength.low > 2 * second.strength.value
    assert 0.3 < first.strength.low < first.strength.high < 2.5
    assert first.log_odds[0, 0, 1] > 1 and "missing" in first.labels[first.columns.index("debt")]
    shop = model.effects(frame, "shop")["shop"]
    assert (
        np.corrcoef(shop.log_odds[:, 1], [np.cos(int(own[1:])) for own in shop.labels])[0, 1] > 0.3
    )


def test_odds_ratios_are_those_of_a_plain_logit():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(50, 10, 6000), rng.random(6000) < 0.3, np.ones(6000)])
    y = rng.random(6000) < expit(x @ [0.08, 1, -4])
    frame = pd.DataFrame({"age": x[:, 0], "smokes": np.where(x[:, 1], "yes", "no")})
    age, smokes = NLMClassifier(structure="linear").fit(frame, y).odds_ratios()
    assert (age[:2], smokes[:4]) == (("age", "+1"), ("smokes", "yes", "no", True))
    plain = LogisticRegression(C=1e9, solver="newton-cholesky").fit(x[:, :2], y)
    errors = np.linalg.inv((x.T * plain.predict_proba(x[:, :2]).prod(1)) @ x).diagonal() ** 0.5
    expected = plain.coef_.T + 1.96 * np.outer(errors[:2], [0, -1, 1])
    assert_allclose(np.log([age[4:], smokes[4:]]), expected, rtol=0.015)


def test_each_column_of_a_wide_table_gets_its_own_odds_ratio():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 600))
    model = NLMClassifier(structure="linear").fit(x, x.sum(1) > 0)
    logs = model.predict_log_proba(np.eye(601, 600) / 10) @ [-1, 1]
    ratios = model.odds_ratios()
    assert {own.level for own in ratios} == {"+1"}
    assert_allclose(np.log([own.value for own in ratios]), 10 * (logs[:-1] - logs[-1]), atol=1e-6)


def test_odds_ratios_of_a_large_category_are_those_of_the_predictions(fitted):
    model, _ = fitted
    ratio = next(own for own in model.odds_ratios() if own.column == "shop")
    rows = np.tile(model.extent.typical, (2, 1))
    rows[0, -1] = model.schema.columns[-1].levels.index(ratio.level)
    odds = np.divide(*model.proba_of(rows).T[::-1])
    assert ratio.value == pytest.approx(odds[0] / odds[1]) and ratio.low < ratio.value < ratio.high
