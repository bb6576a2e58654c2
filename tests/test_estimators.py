import pickle

import numpy as np
import pytest
from helpers import smooth
from numpy.testing import assert_allclose
from sklearn.datasets import make_circles
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import jaxnlm
from jaxnlm import NLMClassifier


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_scikit_learn_checks(Classifier):
    results = check_estimator(Classifier(), on_fail=None)
    assert len(results) > 50
    assert not [
        (r["check_name"], r["exception"])
        for r in results
        if r["status"] not in ("passed", "skipped")
    ]


@pytest.mark.filterwarnings("ignore:A worker stopped")  # joblib renews one that has grown
@pytest.mark.slow
def test_grid_search_with_several_jobs_and_pickle(Classifier, blobs):
    grid = {f"{Classifier.__name__.lower()}__linear": [True, False]}
    search = GridSearchCV(make_pipeline(StandardScaler(), Classifier()), grid, cv=2, n_jobs=2).fit(
        *blobs
    )
    assert search.best_score_ > 0.75
    assert (
        pickle.loads(pickle.dumps(search)).predict_proba(blobs[0]) == search.predict_proba(blobs[0])
    ).all()


def test_noise_columns_cost_little():
    x, y = make_circles(2300, noise=0.15, factor=0.5, random_state=0)
    noisy = np.column_stack([x, np.random.default_rng(0).normal(size=(2300, 20))])
    clean, model = (NLMClassifier().fit(a[:300], y[:300]) for a in (x, noisy))
    assert model.score(noisy[300:], y[300:]) > clean.score(x[300:], y[300:]) - 0.02
    assert model.feature_importances_[:2].sum() > 0.7


def test_wide_data(Classifier):
    y = np.arange(260) % 2
    x = (
        np.random.default_rng(0).normal(size=(260, 2000))
        + y[:, None] * (np.arange(2000) < 60) * 1.2
    )
    assert Classifier().fit(x[:60], y[:60]).score(x[60:], y[60:]) > 0.93


def test_a_few_columns_are_found_among_thousands_and_none_in_noise():
    rng, y = np.random.default_rng(0), np.arange(560) % 2
    noise = rng.normal(size=(560, 2000))
    x = noise + y[:, None] * (np.arange(2000) < 10) * 1.3
    assert NLMClassifier().fit(x[:60], y[:60]).score(x[60:], y[60:]) > 0.9
    assert (
        log_loss(y[60:], NLMClassifier().fit(noise[:60], y[:60]).predict_proba(noise[60:])) < 0.75
    )


def test_roughness_follows_the_data():
    x = np.random.default_rng(0).uniform(-1, 1, (500, 4))
    smooth_rule, box = x[:, 0] * x[:, 1] > x[:, 2] * x[:, 3], (abs(x[:, :2]) < 0.7).all(1)
    low, high = (NLMClassifier().fit(x, y).model_.term.terms[2].share for y in (smooth_rule, box))
    assert low < 0.2 and high > 0.5


def test_each_option_takes_effect(blobs):
    usual = NLMClassifier(10).fit(*blobs).model_.term.terms
    options = {"centres": "random", "radial": "gaussian", "learn_scales": False, "linear": False}
    plain = NLMClassifier(10, **options).fit(*blobs).model_.term.terms
    assert 0 < usual[2].roughness < 1 and np.ptp(usual[2].scales) > 0 and len(usual[0].gains) == 2
    assert plain[2].roughness == len(plain[0].gains) == np.ptp(plain[2].scales) == 0
    assert len(plain[2].mask) == 10


@pytest.mark.parametrize(
    "model",
    [
        NLMClassifier(centres="som", criterion="gbic"),
        NLMClassifier(centres="random", radial="gaussian", criterion="gic", learn_scales=False),
        NLMClassifier.paper([4, 6], "kmeans", "gic"),
        NLMClassifier.paper(6, "online-som"),
    ],
    ids=repr,
)
def test_options(model, blobs):
    settings = model.fit(*blobs).summary().facts["settings"]
    assert model.score(*blobs) > 0.8 and settings["criterion"] == model.criterion
    assert model.criterion != "gic" or settings["lam"] > 0.99e-4


def test_the_paper_preset_on_ripley(shared):
    train, test = (
        np.loadtxt(shared / f"ripley_{part}.csv", delimiter=",", skiprows=1)
        for part in ("train", "test")
    )
    assert (
        NLMClassifier.paper(25).fit(train[:, :2], train[:, 2]).score(test[:, :2], test[:, 2])
        > 0.895
    )


@pytest.mark.parametrize("classes", [2, 5])
def test_intervals_cover_the_truth(classes):
    x, y, truth = smooth(1500, classes)
    model = NLMClassifier().fit(x[:500], y[:500])
    assert model.route_ == ("exact" if classes == 2 else "matrix-free")
    (lower, upper), proba = model.predict_interval(x[500:]), model.predict_proba(x[500:])
    assert ((lower <= proba) & (proba <= upper)).all() and (upper - lower).mean() < 0.35
    assert ((lower < truth[500:]) & (truth[500:] < upper)).mean() > 0.88
    assert ((narrow := model.predict_interval(x[500:], 0.5))[0] > lower).all() and (
        narrow[1] < upper
    ).all()


def test_leave_one_out_finds_a_flipped_label_and_agrees_with_the_criterion(Classifier, blobs):
    x, y = blobs
    flipped = np.argmax(x[:, 0])
    y[flipped] = 1
    model = Classifier().fit(x, y)
    rows = model.leave_one_out(x, y)
    assert rows.suspects()[0] == flipped == rows.influence.argmax()
    facts = model.summary().facts
    assert_allclose(
        -2 * np.log(rows.proba[np.arange(90), y]).sum(), facts["criteria"]["alo"], rtol=1e-3
    )
    assert_allclose(rows.error, facts["left_out_error"])
    with pytest.raises(ValueError, match="fitted to"):
        model.leave_one_out(x[:50], y[:50])
    with pytest.raises(ValueError, match="fitted to"):
        model.leave_one_out(x[::-1], y)


def test_high_leverage_still_gives_an_estimate():
    y = np.arange(30) % 2
    x = np.random.default_rng(0).normal(size=(30, 500))
    rows = NLMClassifier.paper(30, "kmeans", "gic").fit(x, y).leave_one_out(x, y)
    assert np.isfinite(rows.proba).all() and not rows.reliable.all()
    assert rows.error[0] < 0.5 < rows.error[1]


def test_progress_goes_to_standard_error(blobs, capsys, monkeypatch):
    monkeypatch.setattr("jaxnlm._classifiers.train._QUIET_SECONDS", 0)
    NLMClassifier(verbose=True).fit(*blobs)
    out, err = capsys.readouterr()
    assert not out and "00:00" in err


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({}, np.zeros(90), "only one class"),
        ({}, np.zeros(89), "90 rows, but y has 89"),
        ({}, np.linspace(0, 1, 90), "looks continuous"),
        ({}, [f"id{k}" for k in range(90)], "looks like an identifier"),
        ({"n_basis": 10**6}, None, "n_basis.*16,384"),
        ({"linear": "no"}, None, "linear must be True or False"),
        ({"min_cluster_size": 30}, None, "at most 15"),
        ({"method": "paper", "radial": "gaussian"}, None, "radial does not apply"),
        ({"structure": "additive", "n_basis": 5}, None, "n_basis does not apply"),
        ({"criterion": "aic"}, None, "criterion"),
        ({"class_weight": {7: 2}}, None, "class_weight names 7"),
    ],
)
def test_refusals(blobs, options, labels, message):
    with pytest.raises(ValueError, match=message):
        NLMClassifier(**options).fit(blobs[0], blobs[1] if labels is None else labels)


def test_the_procedure_as_printed(blobs, x64):
    x, y = np.vstack([blobs[0], [[30.0, 30]]]), np.append(blobs[1], 0)
    nus, lams = [2.0, 5.0], [1e-6, 1e-7]
    model = NLMClassifier.paper(6, criterion="gic", as_printed=True, nus=nus, lams=lams).fit(x, y)
    centres = np.asarray(jaxnlm.som_basis(x, 6).centres)
    squares = ((x[:, None] - centres[None]) ** 2).sum(2)
    members = [squares[squares.argmin(1) == j, j] for j in range(6)]
    kept = [j for j in range(6) if len(members[j]) > 1]
    basis = jaxnlm.GaussianBasis(centres[kept], np.array([members[j].mean() for j in kept]))
    plain = jaxnlm.ridge_penalty(len(kept), symmetric=False)
    best = jaxnlm.sweep(basis, x, np.eye(3)[y], nus, lams, plain, "gic").best
    assert len(kept) < 6 and model.summary().facts["settings"]["lam"] == pytest.approx(best.fit.lam)
    assert_allclose(model.predict_proba(x), best.predict_proba(x), atol=1e-6)
    assert_allclose(jaxnlm.gic(*model.problem(x, y)), best.value)
