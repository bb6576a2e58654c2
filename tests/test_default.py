"""The default classifier's stages, and the columns that one smooth term would miss."""

import numpy as np
import pandas as pd
import pytest
from helpers import smooth
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import jaxnlm
from jaxnlm import NLMClassifier
from jaxnlm._classifiers.default import evidence, metric
from jaxnlm._classifiers.default.recipe import RECIPE, Options
from jaxnlm._classifiers.methods import gaussian
from jaxnlm._classifiers.train import train
from jaxnlm._classifiers.trials import Trials
from jaxnlm._tables.ranks import cuts_of, knots_of, ranks


def interactions(model):
    return model.model_.term.terms[2]


def test_the_metric_descends_the_gradient_of_the_evidence():
    rng, n = np.random.default_rng(0), 48
    rows = evidence.Batch(*rng.random((3, n, 8)), np.eye(3)[np.arange(n) % 3])
    inputs = (evidence.Inputs(np.arange(8), np.ones(8), np.ones(8)),) * 2
    geometry = evidence.Geometry(*inputs, metric._axes(rows.numbers[:, :5], n, 8))
    sites = evidence.Sites(np.full(n, 2.0), 3 * rng.normal(size=(3, n)))
    vector, unravel = metric._raveled(evidence.Parameters(rng.normal(size=8), *rng.random((3, 8))))

    def value(vector):
        given = unravel(vector)
        own, rough, smooth = np.exp(2 * given.shared[:3])
        places = evidence.places_of(given, geometry, rows)
        r, t = cdist(places.smooth, places.smooth), expit(given.shared[5])
        prior = 4 + own * np.eye(n) + rough * np.exp(-cdist(*[places.rough] * 2, "cityblock"))
        prior += smooth * (1 + 3**0.5 * t * r) * np.exp(-(3**0.5) * t * r - (1 - t * t) * r * r)
        total = prior + 2 * np.eye(n)
        fit = np.trace(sites.means @ np.linalg.solve(total, sites.means.T))
        return 2 * np.linalg.slogdet(total)[1] + fit

    given = metric._single((unravel(vector), geometry, rows, np.eye(n), sites))
    differences = [(value(vector + s) - value(vector - s)) / 2e-5 for s in 1e-5 * np.eye(32)]
    assert_allclose(
        np.concatenate(evidence.slopes_of(*given)[0]), differences, rtol=0.01, atol=0.01
    )


def test_the_smooth_kernel_sees_past_a_factor_that_the_columns_share():
    z = np.random.default_rng(0).normal(size=(3000, 5))
    x, y = z[:, :4] + 4 * z[:, 4:], (z[:, 0] - z[:, 1]) * (z[:, 2] - z[:, 3]) > 0
    mixing = interactions(NLMClassifier().fit(x[:800], y[:800])).mixing
    assert np.linalg.norm(mixing @ [1, -1, 1, -1]) > 2 * np.linalg.norm(mixing @ np.ones(4))


def test_a_failed_fit_on_more_centres_falls_back(monkeypatch):
    finish, x = Trials.finish, np.random.default_rng(0).random((600, 2))

    def failing(self, trial, *others):
        return finish(self, trial, *others)._replace(status=int(trial.curvature is None))

    monkeypatch.setattr(Trials, "finish", failing)
    model = NLMClassifier().fit(x, np.sin(12 * x).prod(1) > 0)
    assert len(interactions(model).mask) == 256


def test_centres_grow_for_fine_detail_and_not_for_a_plain_rule():
    x = np.random.default_rng(0).random((5000, 2))
    fine, plain = np.sin(22 * x).prod(1) > 0, x[:, 0] > x[::-1, 1]
    grown, kept = (NLMClassifier().fit(x[:3000], y[:3000]) for y in (fine, plain))
    assert grown.model_.facts["settings"]["m"] > 500 > kept.model_.facts["settings"]["m"]
    assert grown.score(x[3000:], fine[3000:]) > 0.8


def test_each_structure_stops_at_its_stage_and_the_summary_tells_the_gains():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(900, 3))
    y = x[:, 0] + 2 * np.cos(2 * x[:, 1]) + 2 * x[:, 0] * x[:, 2] + rng.logistic(size=900) > 0
    corners = np.array([[-1.0, 0, -1], [-1, 0, 1], [1, 0, -1], [1, 0, 1]])
    line = np.outer([-2.0, 0, 2], [1, 1, 0])
    for count, structure in enumerate(["linear", "additive", "full"], 2):
        model = NLMClassifier(structure=structure).fit(x, y)
        odds = np.diff(model.predict_log_proba(np.vstack([corners, line])))[:, 0]
        assert (abs(odds[:4] @ [1, -1, -1, 1]) > 1e-8) == (structure == "full")
        assert (abs(odds[4:] @ [1, -2, 1]) > 1e-8) == (structure != "linear")
        losses = list(model.summary().facts["settings"]["stages"].values())
        assert len(losses) == count and (np.diff(losses) < -0.01).all()
    assert "after each stage" in str(model.summary())


def test_each_column_has_a_lambda_of_its_own():
    rng = np.random.default_rng(0)
    x = rng.random((2000, 3))
    y = 4 * (np.sin(25 * x[:, 0]) > 0) - 2 + rng.logistic(size=2000) > 0
    curves = NLMClassifier(structure="additive").fit(x, y).model_.term.terms[1]
    wavy, *idle = (curves.gains[curves.inputs == 3 + k].max(initial=0) for k in range(3))
    assert wavy > 2 * max(idle)


def coded_column(kind, rng, n):
    """A column, and where each row's real value lies between 0 and 1; NaN for a code."""
    place, coded = rng.random(n), rng.random(n) < (0.6 if kind == "zero" else 0.3)
    real, other = {
        "zero": (np.round(1950 + 70 * place), 0),
        "low": (30 * place, -9999),
        "both": (30 * place, rng.choice([-9999, 999], n)),
        "scales": (place, 1e6 * (1 + rng.random(n))),
    }[kind]
    return np.where(coded, other, real), np.where(coded, np.nan, place)


@pytest.mark.parametrize("kind", ["zero", "low", "both", "scales"])
def test_codes_and_far_apart_scales_do_not_hide_a_column(Classifier, kind):
    rng = np.random.default_rng(0)
    column, place = coded_column(kind, rng, 6000)
    x = np.column_stack([column, rng.normal(size=(6000, 7))])
    truth = expit(np.nan_to_num(10 * place - 5))
    y = rng.random(6000) < truth
    proba = Classifier().fit(x[:2000], y[:2000]).predict_proba(x[2000:])
    assert log_loss(y[2000:], proba) < log_loss(y[2000:], truth[2000:]) + 0.03


def test_ordinary_columns_are_not_cut_and_ranks_leave_room_beside_a_common_value():
    rng = np.random.default_rng(0)
    for values in (rng.normal(size=50), rng.lognormal(0, 3, 2000), rng.poisson(2, 500) * 10.0):
        assert not cuts_of(values)
    values = rng.lognormal(0, 3, 2000) * (rng.random(2000) < 0.1)
    ranked = ranks(np.sort(values)[:, None], knots_of(values)[None])[:, 0]
    assert ranked[0] == 0 and ranked[-1] == 1 and np.ptp(ranked[np.sort(values) > 0]) > 0.6


def shops(levels, rows, rng):
    codes, effects, z = (
        rng.integers(levels, size=rows),
        2 * rng.normal(size=levels),
        rng.normal(size=rows),
    )
    truth = expit(effects[codes] + z)
    return pd.DataFrame({"shop": [f"s{k}" for k in codes], "z": z}), rng.random(rows) < truth, truth


def test_every_level_of_a_large_category_is_used(Classifier, tmp_path):
    x, y, truth = shops(250, 20_000, np.random.default_rng(0))
    model = Classifier().fit(x[:10_000], y[:10_000])
    assert model.score(x[10_000:], y[10_000:]) > ((truth > 0.5) == y)[10_000:].mean() - 0.015
    assert model.feature_importances_[0] > 0.4
    lower, upper = model.predict_interval(x[:2000])
    assert ((lower[:, 1] < truth[:2000]) & (truth[:2000] < upper[:, 1])).mean() > 0.88
    jaxnlm.save(model, tmp_path / "m")
    assert np.array_equal(jaxnlm.load(tmp_path / "m").predict_interval(x[:2000]), (lower, upper))


def test_levels_as_codes_give_the_fit_of_their_full_design(monkeypatch, x64):
    x, y, _ = shops(120, 1000, np.random.default_rng(0))
    model = NLMClassifier(structure="linear").fit(x, y)
    problem, fit = model.problem(x, y)
    assert_allclose(jaxnlm.fit(problem, fit.lam).weights, fit.weights, atol=2e-3)
    stated = model.summary().facts["criteria"]
    assert_allclose(stated["alo"], jaxnlm.alo(problem, fit), rtol=0.02)
    assert_allclose(model.as_function()(model.as_numbers(x)), model.predict_proba(x))
    exact = NLMClassifier(structure="linear", exact=True).fit(x, y)
    assert_allclose(exact.summary().facts["criteria"]["gbic"], jaxnlm.gbic(*exact.problem(x, y)))
    monkeypatch.setattr("jaxnlm._runtime.plan.SAMPLE_ROWS", 400)
    streamed = NLMClassifier(structure="linear").fit(x, y)
    problem, fit = streamed.problem(x, y)
    assert streamed.route_ == "streamed"
    assert_allclose(jaxnlm.fit(problem, fit.lam).weights, fit.weights, atol=5e-3)


@pytest.mark.slow
def test_a_pair_is_found_among_a_hundred_columns_of_noise():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(25_000, 102))
    y = (x[:, 100] * x[:, 101] > 0) ^ (rng.random(25_000) < 0.05)
    assert NLMClassifier().fit(x[:20_000], y[:20_000]).score(x[20_000:], y[20_000:]) > 0.93


def test_thresholds_are_learned_by_the_rough_kernel():
    x = np.random.default_rng(0).lognormal(size=(5000, 8))
    y = np.where(x[:, 0] < 0.7, 0, np.where(x[:, 1] > 2, 1, 2 * (x[:, 2] > 1)))
    model = NLMClassifier().fit(x[:2000], y[:2000])
    assert log_loss(y[2000:], model.predict_proba(x[2000:])) < 0.03
    assert interactions(model).share > 0.8


TABLES = {
    "wide": lambda rng: rng.normal(size=(250, 130)),
    "flat": lambda rng: rng.normal(size=(300, 2)),
    "grid": lambda rng: rng.integers(4, size=(300, 4)) * 1.0,
    "visits": lambda rng: (
        rng.normal(size=(50, 12)).repeat(5, 0) + 0.01 * rng.normal(size=(250, 12))
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_no_saved_centre_can_be_matched_to_a_row(name, tmp_path):
    x = TABLES[name](rng := np.random.default_rng(0))
    y, distinct = x[:, 0] * x[:, 1] + rng.logistic(size=len(x)) > 0, np.unique(x, axis=0)
    distinct = distinct[::5] if name == "visits" else distinct
    spacing = np.median(np.sort(cdist(distinct, distinct))[:, 1])
    for options in ({}, {"min_cluster_size": 1}):
        jaxnlm.save(NLMClassifier(**options).fit(x, y), tmp_path / "m")
        model = jaxnlm.load(tmp_path / "m")
        gaps = cdist(model.scaler.inverse(model.term.landmarks()), x).min(1) / spacing
        assert len(gaps) > 100 and (gaps.max() < 1e-3 if options else gaps.min() > 0.2)
        assert model.facts["settings"]["centres_on_rows"] == len(gaps) * bool(options)


def test_the_linear_structure_is_as_good_as_a_ridge_logit():
    x, y, _ = smooth(3000, 3, 6)
    ours, ridge = (
        log_loss(y[600:], model.fit(x[:600], y[:600]).predict_proba(x[600:]))
        for model in (NLMClassifier(structure="linear"), LogisticRegression())
    )
    assert ours < ridge + 0.003


def test_a_sample_on_a_device_gives_the_fit_that_numpy_does(monkeypatch):
    x, y, _ = shops(120, 1000, np.random.default_rng(0))
    usual = NLMClassifier(20).fit(x, y).predict_proba(x)
    monkeypatch.setattr("jaxnlm._runtime.plan.on_accelerator", lambda: True)
    assert_allclose(NLMClassifier(20).fit(x, y).predict_proba(x), usual, atol=1e-3)


@pytest.mark.slow
def test_batches_from_a_region_see_detail_that_scattered_ones_miss():
    x = np.random.default_rng(0).random((9000, 2))
    y = np.sin(9 * np.pi * x).prod(1) > 0
    methods = (gaussian(Options(), own) for own in (RECIPE, RECIPE._replace(region=1e4)))
    near, scattered = (
        log_loss(y[6000:], train(own, x[:6000], y[:6000], None).predict_proba(x[6000:]))
        for own in methods
    )
    assert near < 0.9 * scattered
