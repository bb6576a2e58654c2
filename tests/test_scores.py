import numpy as np
import pytest
from helpers import smooth
from numpy.testing import assert_allclose
from sklearn import metrics

import jaxnlm
from jaxnlm._scores.measures import Ranking, Sampling

FIGURES = "error", "log_loss", "brier", "auc", "average_precision", "sensitivity", "precision"


@pytest.fixture(scope="module", params=[2, 3])
def model(request):
    return jaxnlm.NLMClassifier(structure="linear").fit(*smooth(300, request.param)[:2])


def new_rows(model, n, seed=1):
    return smooth(n, len(model.classes_), seed=seed)[:2]


def test_the_figures_are_scikit_learn_s(model):
    x, y = new_rows(model, 400)
    x, weights = x.round(1), np.random.default_rng(0).uniform(0.1, 3, 400)
    scores, proba = jaxnlm.evaluate(model, x, y, weights), model.predict_proba(x)
    two, given = proba.shape[1] == 2, {"sample_weight": weights}
    ranked = (y, proba[:, 1]) if two else (np.eye(3)[y], proba)
    called = {"y_true": y, "y_pred": proba.argmax(1), "average": "binary" if two else "macro"}
    expected = [
        metrics.zero_one_loss(y, proba.argmax(1), **given),
        metrics.log_loss(y, proba, **given),
        np.average(((proba - np.eye(3 - two)[y]) ** 2).sum(1), weights=weights) / (1 + two),
        metrics.roc_auc_score(*ranked, **given),
        metrics.average_precision_score(*ranked, **given),
        metrics.recall_score(**called, **given),
        metrics.precision_score(**called, **given),
    ]
    assert_allclose([getattr(scores, name).value for name in FIGURES], expected)
    shares = np.tile(np.divide(model.summary().facts["totals"], 300), (400, 1))
    assert_allclose(scores.log_loss.constant, metrics.log_loss(y, shares, **given))
    assert_allclose([scores.auc.constant, scores.confusion.sum()], [0.5, weights.sum()])
    bins = np.array(scores.classes[1].calibration)
    assert_allclose(bins[:, 0] @ bins[:, 1:3], [weights @ proba[:, 1], weights @ (y == 1)])


@pytest.mark.parametrize("name", ["auc", "average_precision"])
def test_a_row_s_pull_is_the_derivative_in_its_weight(name):
    rng = np.random.default_rng(0)
    scores, events, weights = rng.random(30).round(1), rng.random(30) < 0.4, 1 + rng.random(30)
    first, *moved = (
        getattr(Ranking(scores, events, Sampling(weights + 1e-7 * step, None, 1, 0.95)), name)()
        for step in np.eye(31, 30, -1)
    )
    assert_allclose(first.pulls, [(own.value - first.value) / 1e-7 for own in moved], atol=1e-6)


def test_the_intervals_hold_the_population_s_figures(model):
    truth = jaxnlm.evaluate(model, *new_rows(model, 100_000))
    found = [jaxnlm.evaluate(model, *new_rows(model, 250, seed)) for seed in range(2, 202)]
    for name in FIGURES:
        _, low, high, _ = np.transpose([getattr(own, name) for own in found])
        assert 0.88 < ((low < (value := getattr(truth, name).value)) & (value < high)).mean() < 1, (
            name
        )


def test_copies_and_groups_are_no_evidence_but_counts_are(model):
    x, y = new_rows(model, 300)
    rows, plain = np.arange(1500) % 300, np.array(jaxnlm.evaluate(model, x, y)[:8])
    shaken = x[rows] + 1e-6 * np.random.default_rng(0).normal(size=(1500, 2))
    for same in ((x[rows], y[rows]), (x, y, np.full(300, 900)), (shaken, y[rows], None, rows)):
        assert_allclose(jaxnlm.evaluate(model, *same)[:8], plain, atol=5e-3)
    counts = np.random.default_rng(0).multinomial(500, model.predict_proba(x[:20]))
    assert np.ptp(jaxnlm.evaluate(model, x[:20], counts).error[1:3]) < 0.025


def test_counts_and_text_name_the_model_s_own_classes(blobs):
    x, y = blobs[0], blobs[1] + 1
    model = jaxnlm.NLMClassifier(structure="linear").fit(x, y)
    for same in (np.eye(3)[blobs[1]], y.astype(str)):
        assert jaxnlm.evaluate(model, x, same).error == jaxnlm.evaluate(model, x, y).error
        assert model.leave_one_out(x, same).error == model.leave_one_out(x, y).error


def test_thresholds_and_costs(blobs):
    x, y = blobs[0], np.where(blobs[1] == 1, "yes", "no")
    model = jaxnlm.NLMClassifier(structure="linear").fit(x, y)
    called = model.predict_proba(x)[:, 1] >= 0.2
    for rule in ({"threshold": 0.2}, {"costs": [[0, 1], [4, 0]]}):
        assert ((model.predict(x, **rule) == "yes") == called).all()
        scores = jaxnlm.evaluate(model, x, y, **rule)
        assert_allclose(scores.specificity.value, 1 - called[y == "no"].mean())
        assert scores.sensitivity.constant == 1
    for rule, message in (({"threshold": 20}, "from 0 to 1"), ({"costs": [1, 4]}, "2 × 2")):
        with pytest.raises(ValueError, match=message):
            model.predict(x, **rule)


def test_one_class_and_unknown_labels(model):
    x, y = new_rows(model, 60)
    scores = jaxnlm.evaluate(model, x[y == 0], y[y == 0])
    assert np.isnan(scores.auc.value) and scores.as_json()["auc"] is None and "–" in str(scores)
    scores = jaxnlm.evaluate(model, x, np.where(np.arange(60) < 30, 9, model.predict(x)))
    assert (
        scores.error.value == pytest.approx(0.5)
        and scores.log_loss.value < 1
        and "'9'" in str(scores)
    )
