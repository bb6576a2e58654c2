"""A fitted model as a function, as a problem, and under verification."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import smooth
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

import jaxnlm
from jaxnlm import NLMClassifier
from jaxnlm._fitted.extent import Widening
from jaxnlm.verify import check_model


def test_the_function_is_predict_proba_under_every_transformation(Classifier, blobs, x64):
    x, y = (
        np.column_stack([np.ones(90), blobs[0] * [1e3, 1] + [5e4, 0]]),
        np.array(list("cab"))[blobs[1]],
    )
    x[::9, 2] = np.nan
    model = Classifier(class_weight={"a": 3}).fit(x, y)
    f, proba = model.as_function(), model.predict_proba(x)
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 3"), float)
    exported = jax.export.export(jax.jit(f))(rows)
    for result in (f(x), jax.jit(lambda g, x: g(x))(f, x), jax.vmap(f)(x), exported.call(x)):
        assert_allclose(result, proba, atol=1e-9)
    slopes, step = jax.jit(jax.vmap(jax.grad(lambda row: f(row)[0])))(x), np.array([0, 1e-4, 0])
    differences = (model.predict_proba(x + step) - model.predict_proba(x - step))[:, 0] / 2e-4
    # Ranks have a corner at each knot, and some rows lie on one.
    assert np.isclose(slopes[:, 1], differences, atol=1e-8).mean() > 0.95
    assert not slopes[::9, 2].any() and abs(differences).max() > 1e-4
    with jax.enable_x64(False):
        assert_allclose(jax.jit(f)(x), proba, atol=1e-4)
    with pytest.raises(ValueError, match=r"shape \(n, 3\)"):
        f(x[:, 1:])


def test_the_function_refuses_a_dtype_that_would_round_a_column_away(blobs):
    x = blobs[0] + [0, 1.7e9]
    with pytest.raises(ValueError, match=r"'x1'.*jax_enable_x64"):
        NLMClassifier().fit(x, blobs[1]).as_function()(x)


def test_the_function_reads_encoded_text(blobs, x64):
    table = {
        "note": [f"n{k}" for k in range(90)],
        "a": blobs[0][:, 0],
        "b": np.array(list("xyy"))[blobs[1]],
    }
    model = NLMClassifier().fit(table, blobs[1])
    assert_allclose(model.as_function()(model.as_numbers(table)), model.predict_proba(table))


@pytest.mark.parametrize("classes", [3, 5])
def test_draws_have_the_spread_of_plain_laplace_intervals(classes, x64):
    x, y, _ = smooth(500, classes)
    model = NLMClassifier().fit(x, y)
    model.model_.widening = Widening(1.0, 1.0, 0.0, 0.0, np.zeros(2), 0.0, 0.0)
    drawn = jax.jit(model.draws(4000))(x[:40])
    assert drawn.shape == (4000, 40, classes)
    gaps = np.quantile(drawn, [0.16, 0.84], axis=0) - model.predict_interval(x[:40], 0.68)
    assert abs(gaps).mean() < 0.006


def test_draws_of_the_weights_have_the_inverse_curvature(blobs, x64):
    basis = jaxnlm.GaussianBasis(blobs[0][:3], np.ones(3))
    p = jaxnlm.Problem(
        basis.design(blobs[0]), np.eye(3)[blobs[1]], jaxnlm.kernel_penalty(basis, 4.0)
    )
    fit = jaxnlm.fit(p, 0.01)
    moves = (jaxnlm.posterior_draws(jax.random.key(0), p, fit, 20_000) - fit.weights[None]).reshape(
        -1, 8
    )
    whitened = moves.T @ moves / 20_000 @ -jaxnlm.hessian(p, fit.weights, 0.01)
    assert_allclose(np.linalg.eigvals(whitened), 1, atol=0.06)


@pytest.mark.parametrize(
    ("rows", "options"), [(200, {}), (200, {"exact": True}), (2600, {"n_basis": 300})]
)
def test_the_summary_s_criteria_are_those_of_the_problem(rows, options, x64):
    x, y, _ = smooth(rows, 6, 3)
    model = NLMClassifier(**options).fit(x, np.array(list("dcfaeb"))[y])
    problem, fit = model.problem(x, np.array(list("dcfaeb"))[y])
    assert model.route_ == ("exact" if "exact" in options else "matrix-free")
    assert_allclose(
        jaxnlm.probabilities(problem.design, fit.weights), model.predict_proba(x), atol=1e-9
    )
    again = jaxnlm.criteria(problem, fit, route=model.route_)._asdict()
    stated = model.summary().facts["criteria"]
    assert_allclose(
        [stated[name] for name in again], list(again.values()), rtol=1e-5 if rows < 999 else 5e-3
    )
    with pytest.raises(ValueError, match="fitted to"):
        model.problem(x[::-1], np.array(list("dcfaeb"))[y])


def test_exact_criteria_of_streamed_rows_and_their_refusal(monkeypatch, x64):
    monkeypatch.setattr("jaxnlm._runtime.plan.SAMPLE_ROWS", 1000)
    x, y, _ = smooth(5000)
    model = NLMClassifier(20, exact=True).fit(x, y)
    stated = list(model.summary().facts["criteria"].values())
    assert_allclose(stated, jaxnlm.criteria(*model.problem(x, y)), rtol=1e-7)
    monkeypatch.setattr("jaxnlm._runtime.memory.free_memory", lambda: 2**27)
    with pytest.raises(MemoryError, match="exact criteria"):
        NLMClassifier(300, exact=True).fit(*smooth(900, 8)[:2])


@pytest.mark.slow
def test_the_default_on_iris_verifies_and_a_damaged_one_does_not():
    x, y = load_iris(return_X_y=True)
    model = NLMClassifier().fit(x, y).model_
    problem, fit = model.problem(x, y)
    for report in (check_model(model, x, y), jaxnlm.verify.check_problem(problem, fit.lam)):
        assert report.passed, report
    model.facts["criteria"]["gbic"] *= 1.01
    model.weights[0, 0] += 0.05
    model.posterior.covariance[:] *= 1.1
    failed = str([check.name for check in check_model(model, x, y).failures])
    assert all(word in failed for word in ("optimum", "summary's criteria", "posterior"))


def test_the_matrix_free_route_states_how_far_it_is_from_the_exact(x64):
    x, y, _ = smooth(400, 6)
    weights = np.random.default_rng(0).uniform(0.2, 2, 400)
    model = NLMClassifier().fit(x, y, weights)
    report = check_model(model, x, y, weights)
    exact = jaxnlm.gbic(*model.problem(x, y, weights))
    (gap,) = (check.error for check in report.checks if check.name == "GBIC against the exact")
    assert report.passed and model.route_ == "matrix-free", report
    assert_allclose(gap, abs(model.summary().facts["criteria"]["gbic"] / exact - 1))


def widths(log_nu, x):
    return jaxnlm.GaussianBasis(np.eye(3, 2) * 2.5, np.ones(3)).design(x, jnp.exp(log_nu))


def test_a_tuned_function_becomes_a_model_and_a_file(blobs, tmp_path, x64):
    x, counts = blobs[0], np.eye(3)[blobs[1]]
    tuned = jaxnlm.tune(widths, 0.0, counts, args=(x,), steps=10)
    jaxnlm.save(jaxnlm.as_model(tuned, x, np.array(list("abc"))[blobs[1]]), tmp_path / "m")
    model = jaxnlm.load(tmp_path / "m", terms=[widths])
    expected = jaxnlm.probabilities(widths(tuned.params, x), tuned.fit.weights)
    assert_allclose(model.predict_proba(x), expected, atol=1e-8)
    assert (np.diff(model.predict_interval(x), axis=0) > 0).all() and "widths" in str(
        model.summary()
    )
    with pytest.raises(ValueError, match="not the rows"):
        jaxnlm.as_model(tuned, x[::-1], blobs[1])
    nameless = jaxnlm.tune(lambda p, x: widths(p, x), 0.0, counts, args=(x,), steps=10)
    with pytest.raises(TypeError, match="without a name"):
        jaxnlm.save(jaxnlm.as_model(nameless, x, counts), tmp_path / "m")
    with pytest.raises(ValueError, match=r"args=\(x,\)"):
        jaxnlm.as_model(jaxnlm.tune(lambda p: widths(p, x), 0.0, counts, steps=10), x, counts)
