"""Intervals, the error estimate and warnings: a quick part of benchmarks/honesty.py, and more."""

import re

import numpy as np
import pandas as pd
import pytest
from honesty import KINDS, constant, loss, mean_measures, measures
from numpy.testing import assert_allclose

from jaxnlm import NLMClassifier, ProductUnitClassifier, plots


@pytest.mark.parametrize(
    ("Model", "kind"),
    [
        (NLMClassifier, "4 classes"),
        (NLMClassifier, "100 rows"),
        (NLMClassifier, "subjects, with groups"),
        (ProductUnitClassifier, "500 rows"),
    ],
)
def test_intervals_mean_what_they_say(Model, kind):
    found = mean_measures(kind, Model, range(100, 105))
    assert 0.89 < found["coverage"] < 0.99 and found["held"] >= 0.8


def test_intervals_between_separate_classes_are_narrow(Classifier):
    assert mean_measures("well separated", Classifier, [100])["wide"] < 0.1


def test_noise_is_not_mistaken_for_signal(Classifier):
    found = mean_measures("300 columns of noise", Classifier, range(100, 104))
    assert found["excess"] < 0.03 and found["held"] == 1


def test_twenty_events_beat_a_constant(Classifier):
    case = KINDS["20 events in 20,000"](np.random.default_rng(100))
    excess = measures(case, model := Classifier())["excess"]
    assert excess < 0.8 * (loss(case, constant(case)) - loss(case, case.truth))
    top = np.argsort((risks := model.predict_proba(case.new))[:, 1])[-30:]
    assert risks[top, 1].mean() < 2.5 * case.truth[top, 1].mean()


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.uniform(20, 80, 500), "size": rng.normal(size=500)})
    frame["shade"] = rng.choice(["pale", "dark"], 500)
    frame.loc[::20, "size"] = np.nan
    y = (frame["age"] - 50) / 15 + (frame["shade"] == "dark") + rng.logistic(size=500) > 0
    return NLMClassifier().fit(frame, y), frame


@pytest.mark.parametrize(("name", "value"), [("age", np.nan), ("shade", "grey"), ("age", 400.0)])
def test_an_unmet_value_widens_one_rows_interval_and_is_named(fitted, name, value):
    model, row = fitted[0], {"age": 50.0, "size": 0.0, "shade": "pale"}
    with pytest.warns(UserWarning, match=f"'{name}'.* 1 of 1 rows"):
        unusual = np.ptp(model.predict_interval([row | {name: value}]), axis=0)
    assert (unusual > 1.25 * np.ptp(model.predict_interval([row]), axis=0)).all()


def test_a_changed_column_is_named_and_its_rows_counted(fitted):
    model, frame = fitted
    model.predict(frame)
    for changed, message in (
        (frame.assign(age=frame["age"] / 100), "'age' lies outside.* 500 of 500"),
        (
            frame.assign(size=np.where(np.arange(500) < 450, np.nan, 0)),
            "'size' is missing in 450 of",
        ),
        (frame.assign(shade=["grey"] * 7 + ["pale"] * 493), "'shade' has categories.* 7 of 500"),
    ):
        with pytest.warns(UserWarning, match=message):
            model.predict(changed)


def test_a_long_tail_of_categories_is_no_drift():
    rng = np.random.default_rng(0)
    codes = np.where(
        rng.random(6000) < 0.4, rng.integers(9, size=6000), rng.integers(900, size=6000)
    )
    frame = pd.DataFrame({"shop": codes.astype(str)}).radd("s")
    model = NLMClassifier(structure="linear").fit(frame[:3000], rng.random(3000) < 0.5)
    assert len(model.predict(frame[3000:])) == 3000  # a warning would be an error


def test_calibration_does_not_pool_the_classes():
    x, model = np.ones((100, 1)), NLMClassifier().fit(np.ones((4, 1)), [0, 1, 0, 1])
    (points,) = plots.calibration(model, x, 1 * (np.arange(100) < 6)).axes[0].containers
    assert_allclose(points[0].get_xydata(), [[0.5, 0.06]])


def test_rare_events_are_no_suspects():
    case = KINDS["5% events"](np.random.default_rng(100))
    rows = NLMClassifier(structure="additive").fit(case.x, case.y).leave_one_out(case.x, case.y)
    assert len(rows.suspects()) < 3 < 30 < len(rows.suspects(0.1))


def test_a_category_in_a_formula_is_a_contrast_and_never_a_power():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"z": rng.normal(size=1500), "sex": rng.choice(["F", "M"], 1500)})
    y = frame["z"] + 0.4 * (frame["sex"] == "M") + rng.logistic(size=1500) > 0
    design = np.column_stack([np.ones(1500), frame["z"], frame["sex"] == "M"])
    weights = np.zeros(3)
    for _ in range(8):
        chances = 1 / (1 + np.exp(-design @ weights))
        covariance = np.linalg.inv(design.T * (chances * (1 - chances)) @ design)
        weights += covariance @ design.T @ (y - chances)
    line = re.search(
        r"(\S+) \* \(sex == 'M'\) .*error (\S+)", ProductUnitClassifier().fit(frame, y).formula()
    )
    assert_allclose(
        abs(np.array(line.groups(), float)), [weights[2], covariance[2, 2] ** 0.5], rtol=0.06
    )
    frame["rare"] = np.where(np.arange(1500) < 25, "yes", "no")
    y = np.where(frame["rare"] == "yes", frame["z"] < 0, frame["z"] ** 2 > 1)
    units = ProductUnitClassifier().fit(frame, y).model_.term.terms[1]
    assert units.exponents[:, 0].any() and not units.exponents[:, 1:].any()
