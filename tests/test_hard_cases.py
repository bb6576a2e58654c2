"""Inputs that have broken other classifiers. "Same" is the plain fit's probabilities, to 1e-6."""

import numpy as np
import pandas as pd
import pytest
from helpers import python
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

import jaxnlm

W = np.random.default_rng(1).integers(0, 4, 90)


@pytest.fixture
def same(Classifier, blobs):
    plain = Classifier().fit(*blobs).predict_proba(blobs[0])
    assert (plain.argmax(1) == blobs[1]).mean() > 0.8
    return lambda proba: assert_allclose(proba, plain, atol=1e-6)


def test_separable(Classifier, blobs):
    x, y = blobs
    x = x + 50 * np.eye(3)[y, :2]
    model = Classifier().fit(x, y)
    assert np.isfinite(model.summary().facts["criteria"]["gbic"])
    assert model.predict_proba(x)[np.arange(90), y].min() > 0.95


def test_a_class_of_one(Classifier, blobs):
    x, y = blobs
    y[0] = 3
    model = Classifier().fit(x, y)
    assert model.predict_proba(x).shape == (90, 4) and model.score(x, y) > 0.8


def test_an_unused_category(Classifier, blobs, same):
    x, y = blobs
    model = Classifier().fit(x, pd.Categorical.from_codes(y, list("abcd")))
    assert model.classes_.tolist() == list("abc")
    same(model.predict_proba(x))


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series(["007", "NA", "None"]),
        pd.Series([1, 2, 30], dtype="Int64"),
        pd.Series([2, 0, 1]),
        pd.Series([0.0, 1.0, 2.0]),
    ],
)
def test_labels_come_back(Classifier, blobs, same, labels, tmp_path):
    x, y = blobs
    jaxnlm.save(Classifier().fit(x, labels[y]), tmp_path / "m")
    model = jaxnlm.load(tmp_path / "m")
    proba = model.predict_proba(x)[:, [model.classes_.tolist().index(label) for label in labels]]
    same(proba)
    assert model.predict(x).tolist() == labels[proba.argmax(1)].tolist()


def test_boolean_labels(Classifier, blobs):
    x, y = blobs
    assert Classifier().fit(x, y == 0).predict(x).dtype == bool


def test_row_order(Classifier, blobs, same):
    x, y = blobs
    for order in (np.random.default_rng(0).permutation(90), np.argsort(y)):
        same(Classifier().fit(x[order], y[order]).predict_proba(x))


def test_a_constant_column(Classifier, blobs, same):
    x, y = blobs
    model = Classifier().fit(np.column_stack([x, np.full(90, 0.1)]), y)
    same(model.predict_proba(np.column_stack([x, np.full(90, 0.1 + 1e-9)])))


def test_odd_units(Classifier, blobs, same):
    x = blobs[0] * [1e3, 1e-12] + [1.7e9, 0]
    same(Classifier().fit(x, blobs[1]).predict_proba(x))


@pytest.mark.parametrize(
    "model",
    [
        jaxnlm.NLMClassifier(n_basis=10),
        jaxnlm.NLMClassifier.paper(10),
        jaxnlm.ProductUnitClassifier(),
    ],
)
def test_three_distinct_rows(model, blobs):
    y = blobs[1]
    assert model.fit(np.eye(3)[y], y).score(np.eye(3)[y], y) == 1
    assert model.summary().facts["settings"].get("m", 0) <= 3


@pytest.mark.parametrize("wild", [999999, -999999])
def test_one_wild_value(Classifier, blobs, wild):
    x, y = blobs
    before = log_loss(y[1:], Classifier().fit(x, y).predict_proba(x[1:]))
    x[0, 1] = wild
    assert log_loss(y[1:], Classifier().fit(x, y).predict_proba(x[1:])) < before + 0.08


def test_every_column_constant(Classifier):
    model = Classifier().fit(np.ones((90, 2)), np.repeat([0, 1, 2], [45, 30, 15]))
    assert_allclose(model.predict_proba([[1, 1], [5, 0]]), [[1 / 2, 1 / 3, 1 / 6]] * 2, atol=1e-4)


def test_the_smallest_shapes(Classifier, blobs):
    x, y = blobs
    assert Classifier().fit(x[:, :1], y).predict_proba(x[:1, :1]).shape == (1, 3)
    assert Classifier().fit(x[:2], y[:2]).predict_proba(x).shape == (90, 2)


@pytest.mark.filterwarnings("ignore:column")
@pytest.mark.parametrize("positive", [False, True])
def test_far_away_inputs(Classifier, blobs, positive):
    x, y = blobs
    model = Classifier().fit(np.exp(x) if positive else x, y)
    far = np.array([[1e6, 1e6], [1e200, -1e200], [0, 0], [-5, 1e308]])
    for rows in (far, np.tile(far, (300, 1))):
        assert_allclose(model.predict_proba(rows).sum(1), 1)
    assert np.isfinite(model.predict_interval(far)).all()


def test_frequency_weights(Classifier, blobs):
    x, y = blobs
    weighted = Classifier().fit(x, y, W).predict_proba(x)
    assert_allclose(
        weighted, Classifier().fit(x.repeat(W, 0), y.repeat(W)).predict_proba(x), atol=1e-9
    )
    assert Classifier().fit(x, y, W * 1e12).score(x, y) > 0.7


def test_importance_weights(Classifier, blobs, same):
    x, y = blobs
    same(Classifier().fit(x, y, np.full(90, 0.1)).predict_proba(x))
    model = Classifier().fit(x, y, W / W.sum())
    assert "importance" in str(model.summary())
    labels = np.arange(3000) % 3
    new = np.random.default_rng(1).normal(size=(3000, 2)) + 2.5 * np.eye(3)[labels, :2]
    ours, counted = (
        log_loss(labels, m.predict_proba(new)) for m in (model, Classifier().fit(x, y, W))
    )
    assert ours < min(counted + 0.05, 0.6)


def test_importance_weights_on_equal_rows():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(1000, 2))
    y = x[:, 0] ^ x[:, 1] ^ (rng.random(1000) < 0.15)
    for weights in (np.full(1000, 0.1), rng.uniform(0.5, 1.5, 1000)):
        model = jaxnlm.NLMClassifier().fit(x, y, weights)
        assert_allclose(model.predict_proba([[0, 0], [0, 1]])[:, 1], [0.15, 0.85], atol=0.06)


def test_balanced_class_weights(Classifier):
    rng = np.random.default_rng(0)
    y, test_y = np.repeat([0, 1], [380, 20]), np.arange(4000) % 2
    x, test_x = (rng.normal(size=(len(a), 2)) + a[:, None] for a in (y, test_y))
    best = log_loss(test_y, 1 / (1 + np.exp(1 - test_x.sum(1))))
    assert (
        log_loss(test_y, Classifier(class_weight="balanced").fit(x, y).predict_proba(test_x))
        < best + 0.08
    )


def test_bad_cells_are_named(Classifier, blobs):
    frame, y = pd.DataFrame(blobs[0], columns=["a", "b"]), pd.Series(blobs[1], name="kind")
    with pytest.raises(ValueError, match=r"'kind'.*row 7"):
        Classifier().fit(frame, y.where(y.index != 7))
    model = Classifier().fit(frame, y)
    frame.loc[5, "b"] = np.inf
    for call in (lambda: Classifier().fit(frame, y), lambda: model.predict(frame)):
        with pytest.raises(ValueError, match="'b', row 5"):
            call()


def test_columns_are_matched_by_name(Classifier, blobs, same):
    frame = pd.DataFrame(blobs[0], columns=["length", "width"])
    model = Classifier().fit(frame, blobs[1])
    same(model.predict_proba(frame[["width", "length"]].assign(extra=1)))
    with pytest.raises(ValueError, match=r"'width'.*'widht'"):
        model.predict(frame.rename(columns={"width": "widht"}))


def test_ties(Classifier):
    model = Classifier().fit(np.ones((4, 1)), list("baab"))
    assert model.predict_proba([[1]]).tolist() == [[0.5, 0.5]] and model.predict([[1]])[0] == "a"


@pytest.mark.slow
def test_processes_forks_and_compilations(Classifier, blobs):
    script = f"""
        import multiprocessing, warnings
        import jax, numpy as np, psutil, jaxnlm
        compiled = []
        jax.monitoring.register_event_duration_secs_listener(
            lambda event, *_, **__: compiled.append(event) if "backend_compile" in event else None)
        x, y = np.array({blobs[0].tolist()}), np.array({blobs[1].tolist()})
        state = np.random.get_state()[1].copy()
        model = jaxnlm.{Classifier.__name__}().fit(x, y)
        print(model.predict_proba(x).tobytes().hex())
        assert (np.random.get_state()[1] == state).all() and not jax.config.jax_enable_x64
        before, memory = len(compiled), psutil.Process().memory_info().rss
        for n in range(60, 90):
            jaxnlm.{Classifier.__name__}().fit(x[:n], y[:n])
        for n in range(1, 91):
            model.predict_proba(x[:n])
        assert len(compiled) - before <= 6, len(compiled) - before
        assert psutil.Process().memory_info().rss - memory < 2**27

        def child():
            assert (model.predict(np.tile(x, (50, 1)))[:90] == model.predict(x)).all()
            try:
                jaxnlm.{Classifier.__name__}().fit(x, y)
            except RuntimeError as error:
                assert "spawn" in str(error)

        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
        process.join(60)
        assert process.exitcode == 0
    """
    assert (
        python(script).strip() == Classifier().fit(*blobs).predict_proba(blobs[0]).tobytes().hex()
    )
