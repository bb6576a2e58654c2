"""Copies, counts, groups and clumps: how much evidence the rows hold."""

import jax
import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import problem
from honesty import KINDS, measures
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, cross_validate

import jaxnlm
from jaxnlm import NLMClassifier
from jaxnlm._model.criteria import Assessment
from jaxnlm._model.groups import group_shifts
from jaxnlm._model.rows import HostRows


def case(kind, seed=100):
    return KINDS[kind](np.random.default_rng(seed))


@pytest.mark.parametrize(
    ("kind", "reading", "most"),
    [
        ("survey weights", "copies", 0.1),
        ("survey weights, coarse columns", "overdispersed", 0.04),
        ("one class times 10", "copies", 0.05),
        ("bootstrap", "copies", 0.1),
        ("15 doses, real counts", "frequency", 0.004),
        ("subjects, with groups", "groups", 0.2),
        ("subjects, unannounced", "clumps", 0.2),
    ],
)
def test_repeats_are_read_rightly(Classifier, kind, reading, most):
    own, model = case(kind), Classifier()
    found, facts = measures(own, model), model.summary().facts
    assert facts["weights"] == reading and found["excess"] < most and found["held"]
    assert_allclose(
        model.leave_one_out(own.x, own.y, **own.given).error, facts["left_out_error"], atol=0.015
    )
    if reading == "frequency":
        assert np.ptp(model.predict_interval(own.x), axis=0).max() < 0.2
    else:
        assert "independent ones" in str(model.summary())


def test_copies_add_nothing_unless_the_user_says_so(Classifier, blobs):
    x, y = blobs
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "note": [f"n{k}" for k in range(90)]})
    plain, thrice = (
        Classifier().fit(frame, y),
        Classifier().fit(pd.concat([frame] * 3), np.tile(y, 3)),
    )
    assert_allclose(thrice.predict_interval(frame), plain.predict_interval(frame), atol=1e-6)
    counted = Classifier(repeats="counts").fit(x, y, np.full(90, 3))
    assert counted.summary().facts["repeats"]["dispersion"] == 1
    with pytest.raises(ValueError, match="repeats must be"):
        Classifier(repeats="no").fit(x, y)


def test_one_very_common_row_does_not_drown_the_rest():
    own = case("500 rows")
    model = NLMClassifier(structure="linear").fit(own.x, own.y, np.append(5000, np.ones(499)))
    assert model.summary().facts["repeats"]["dispersion"] < 1.5


def test_a_matrix_of_counts_is_a_target():
    own = case("15 doses, real counts")
    counts = pd.DataFrame(own.given["sample_weight"].reshape(15, 2), columns=["alive", "dead"])
    model = NLMClassifier().fit(own.new, counts)
    assert model.classes_.tolist() == ["alive", "dead"] and 0.7 < model.score(own.new, counts) < 0.8
    assert_allclose(
        model.predict_proba(own.new),
        NLMClassifier().fit(*own[:2], **own.given).predict_proba(own.new),
    )
    with pytest.raises(ValueError, match="row 0 has -"):
        model.fit(own.new, -counts)


@pytest.mark.parametrize("spell", [int, "P{:03}".format])
def test_an_identifier_of_subjects_groups_the_rows(Classifier, spell, tmp_path):
    own = case("subjects, with groups")
    frame = pd.DataFrame(own.x).add_prefix("x").assign(id=[*map(spell, own.given["groups"])])
    model = Classifier().fit(frame, own.y)
    assert (
        "100 groups by column 'id'" in str(model.summary()) and not model.feature_importances_[-1]
    )
    given = Classifier().fit(frame.rename(columns={"id": "who"}), own.y, groups=frame["id"])
    assert_allclose(given.predict_proba(frame.iloc[:, :-1]), model.predict_proba(frame))
    assert model.leave_one_out(frame, own.y).error[0] > 0.1
    with pytest.raises(ValueError, match="fitted with groups"):
        given.leave_one_out(frame, own.y)
    jaxnlm.save(model, tmp_path / "m")
    assert b"P042" not in (tmp_path / "m").read_bytes()


def test_an_identifier_of_shops_is_a_category():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop_id": rng.integers(30, size=900), "z": rng.normal(size=900)})
    y = 1.5 * rng.normal(size=30)[frame["shop_id"]] + rng.logistic(size=900) > 0
    facts = NLMClassifier(structure="linear").fit(frame, y).summary().facts
    assert facts["columns"][0]["treatment"] == "category, 30 levels" and facts["weights"] == "none"


def test_groups_are_routed_and_checked():
    own = case("subjects, with groups")
    with sklearn.config_context(enable_metadata_routing=True):
        model = NLMClassifier(structure="linear", repeats="counts").set_fit_request(groups=True)
        found = cross_validate(
            model, *own[:2], cv=GroupKFold(2), params=own.given, return_estimator=True
        )
    assert found["estimator"][0].summary().facts["repeats"]["groups"] == 50
    for groups, message in (([1] * 500, "same group"), ([None] * 500, "row 0"), ([1, 2], "shape")):
        with pytest.raises(ValueError, match=message):
            model.fit(*own[:2], groups=groups)


def test_groups_serve_streamed_rows_and_large_categories(monkeypatch):
    own = case("subjects, with groups")
    frame = pd.DataFrame(own.x).add_prefix("x").assign(town=[f"t{k // 3}" for k in range(500)])
    for rows in (2**15, 300):
        monkeypatch.setattr("jaxnlm._runtime.plan.SAMPLE_ROWS", rows)
        facts = NLMClassifier(structure="linear").fit(frame, own.y, **own.given).summary().facts
        assert facts["error"] > 0.2 and 3 < facts["repeats"]["dispersion"] < 6.5
    assert facts["route"] == "streamed"


@pytest.mark.parametrize("classes", [2, 3])
def test_leaving_out_groups_agrees_with_real_refits(classes, x64):
    whole = problem(240, 4, classes)
    groups = np.append(np.zeros(12, int), np.random.default_rng(0).integers(1, 70, 228))
    fit = jaxnlm.fit(whole, 0.02)

    def refitted(own):
        rest = whole._replace(counts=whole.counts * (1.0 - own[:, None]))
        weights = jaxnlm.fit(rest, 0.02 * 240 / rest.counts.sum()).weights
        return own[:, None] * jaxnlm.probabilities(whole.design, weights)

    real = jax.lax.map(refitted, 1.0 * (groups == np.arange(70)[:, None])).sum(0)
    deviance, proba = jax.jit(lambda fit: jaxnlm.leave_group_out(whole, fit, groups))(fit)
    fitted = jaxnlm.probabilities(whole.design, fit.weights)
    assert abs(proba - real).max() < 0.1 * abs(fitted - real).max()
    assert_allclose(deviance, -2 * (whole.counts * np.log(real)).sum(), rtol=3e-3)
    assert_allclose(jaxnlm.leave_group_out(whole, fit, np.arange(240))[0], jaxnlm.alo(whole, fit))
    # The classifiers' blocks are exact for two classes, and near for more.
    found = Assessment(
        HostRows(jax.device_get(whole), 240, False, True), jax.device_get(fit), "matrix-free"
    )
    shifts = group_shifts(found.curvature, whole.design, whole.counts, found.point.proba, groups)
    by_blocks = jax.nn.softmax(np.log(fitted) - shifts.T)
    assert (
        abs(by_blocks - proba).mean()
        < (1e-4 if classes == 2 else 0.25) * abs(fitted - proba).mean()
    )


def test_a_count_of_people_is_no_identifier():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"child_num": rng.integers(7, size=400), "z": rng.normal(size=400)})
    y = frame["child_num"] + rng.logistic(size=400) > 3
    assert NLMClassifier(structure="linear").fit(frame, y).feature_importances_[0] > 0.7
