import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import problem
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import jaxnlm
from jaxnlm import Penalty, Problem, Status
from jaxnlm._runtime.cholesky import inverse_factor

pytestmark = pytest.mark.usefixtures("x64")


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("route", ["exact", "matrix-free"])
def test_fit_matches_scikit_learn(classes, route):
    p = problem(classes=classes)
    # For two classes, scikit-learn penalizes the one weight vector and we the two halves.
    strength = 60 * 0.01 / (2 if classes == 2 else 1)
    rival = LogisticRegression(C=1 / strength, solver="newton-cholesky", tol=1e-12)
    rival.fit(p.design[:, 1:], p.counts.argmax(1))
    ours = jaxnlm.probabilities(p.design, jaxnlm.fit(p, 0.01, route=route).weights)
    assert_allclose(ours, rival.predict_proba(p.design[:, 1:]), atol=1e-7)


def test_criteria_match_their_definitions():
    p, lam, n = problem(symmetric=False), 0.02, 60
    fit = jaxnlm.fit(p, lam)
    r, q = jaxnlm.r_matrix(p, fit.weights, lam), jaxnlm.q_matrix(p, fit.weights, lam)
    deviance = -2 * jaxnlm.log_likelihood(p, fit.weights)
    assert_allclose(jaxnlm.gic(p, fit), deviance + 2 * np.trace(np.linalg.solve(r, q)))
    laplace = np.linalg.slogdet(r)[1] - 8 * np.log(lam) - 2 * np.log(2 * np.pi / n)
    assert_allclose(
        jaxnlm.gbic(p, fit), deviance + n * lam * (fit.weights[:, 1:] ** 2).sum() + laplace
    )
    assert_allclose(jaxnlm.leverage(p, fit).sum(), jaxnlm.edf(p, fit))


@pytest.mark.parametrize(("classes", "tolerance"), [(2, 1e-8), (6, 0.05)])
def test_matrix_free_criteria_are_close_to_the_exact(classes, tolerance):
    p = problem(n=300, m=8, classes=classes)
    fit = jaxnlm.fit(p, 1e-2)
    exact, rough = jaxnlm.criteria(p, fit), jaxnlm.criteria(p, fit, route="matrix-free")
    assert_allclose(rough[:3], exact[:3], rtol=tolerance)


def test_counts_equal_repeated_rows_and_padding_is_nothing():
    p = problem()
    w = np.arange(60) % 3
    weighted = p._replace(counts=p.counts * w[:, None])
    repeated = Problem(p.design.repeat(w, 0), p.counts.repeat(w, 0), p.penalty)
    assert_allclose(*(jaxnlm.criteria(q, jaxnlm.fit(q, 0.01)) for q in (weighted, repeated)))


@pytest.mark.parametrize("symmetric", [True, False])
def test_only_the_symmetric_penalty_ignores_class_order(symmetric):
    p = problem(symmetric=symmetric)
    first, second = (
        jaxnlm.gbic(q, jaxnlm.fit(q, 0.1)) for q in (p, p._replace(counts=p.counts[:, ::-1]))
    )
    assert (abs(first - second) < 1e-8) == symmetric


def test_separable_data_converges_with_a_penalty_and_says_so_without():
    x = np.linspace(-1, 1, 40)
    p = Problem(np.column_stack([np.ones(40), x]), np.eye(2)[(x > 0) * 1], jaxnlm.ridge_penalty(1))
    fit = jaxnlm.fit(p, 1e-12)
    assert fit.converged and abs(jaxnlm.gradient(p, fit.weights, 1e-12)).max() < 1e-12
    assert jaxnlm.fit(p, 0.0, max_steps=20).status == Status.MAX_STEPS


def test_a_fit_that_stopped_short_has_no_derivative():
    p = problem()
    slopes = [
        jax.grad(lambda lam, k=k: jaxnlm.fit(p, lam, max_steps=k).weights.sum())(0.01)
        for k in (1, 50)
    ]
    assert np.isnan(slopes).tolist() == [True, False]


def test_bad_values_are_a_status_and_bad_shapes_an_error():
    p = problem()
    for broken, lam in [
        (p._replace(design=p.design * np.nan), 1.0),
        (p._replace(counts=-p.counts), 1.0),
        (p, -1.0),
        (p._replace(penalty=Penalty(np.diag([0, 1, 1, 1, -1.0]))), 1.0),
    ]:
        fit = jaxnlm.fit(broken, lam)
        assert fit.status == Status.INVALID and np.isnan(jaxnlm.gbic(broken, fit))
    with pytest.raises(ValueError, match="covers 3 columns"):
        jaxnlm.fit(p._replace(penalty=jaxnlm.ridge_penalty(2)), 1.0)
    with pytest.raises(ValueError, match="at least 2 classes"):
        jaxnlm.fit(p._replace(counts=p.counts[:, :1]), 1.0)


def test_float32_is_right_or_names_the_remedy():
    p = problem()
    expected = jaxnlm.criteria(p, jaxnlm.fit(p, 0.01))
    with jax.enable_x64(False):
        p = problem()
        fit = jaxnlm.fit(p, 0.01)
        assert fit.weights.dtype == jnp.float32
        assert_allclose(jaxnlm.criteria(p, fit), expected, rtol=1e-4)
        collinear = p._replace(design=1 + 1e-4 * p.design)
        assert "jax_enable_x64" in jaxnlm.fit(collinear, 1e-12).message


def test_transformations_compose():
    p, logs = problem(), jnp.array([-5.0, -3.0])

    def criterion(log_lam):
        return jaxnlm.gbic(p, jaxnlm.fit(p, jnp.exp(log_lam)))

    slope = jax.jit(jax.vmap(jax.grad(criterion)))
    value = jax.vmap(criterion)
    assert_allclose(slope(logs), (value(logs + 1e-5) - value(logs - 1e-5)) / 2e-5, rtol=1e-6)
    bend = jax.jit(jax.vmap(jax.grad(jax.grad(criterion))))(logs)
    assert_allclose(bend, (slope(logs + 1e-5) - slope(logs - 1e-5)) / 2e-5, rtol=1e-6)


@pytest.mark.parametrize("shape", [7, (4, 5)])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_penalty_carries_the_rank_and_determinant_of_its_matrix(shape, intercept):
    made = jaxnlm.difference_penalty(shape, intercept=intercept)
    values = np.linalg.eigvalsh(made.matrix)
    positive = values[values > 1e-9]
    for penalty in (made, Penalty(made.matrix)):
        assert_allclose([penalty.rank, penalty.log_det], [len(positive), np.log(positive).sum()])


@pytest.mark.parametrize("m", [5, 40, 101, 700])
def test_every_factorisation_is_cholesky(m):
    a = np.random.default_rng(0).normal(size=(m, m))
    a = a @ a.T + np.eye(m)
    assert_allclose(jax.jit(inverse_factor)(a), np.linalg.inv(np.linalg.cholesky(a)), atol=1e-10)
    assert np.isnan(jax.jit(inverse_factor)(-a)).any()


def test_no_finite_optimum_is_a_status():
    p = problem()
    for place in (0, 3):
        lost = p._replace(counts=np.insert(p.counts, place, 0, axis=1))
        fit = jaxnlm.fit(lost, 0.01, tol=1e-3)
        assert fit.status == Status.UNBOUNDED and np.isnan(jaxnlm.gbic(lost, fit))
    assert jaxnlm.fit(lost._replace(penalty=Penalty(np.ones(5))), 0.01).converged
    marks = np.column_stack([p.design[:, :4], p.counts[:, 0] * (np.arange(60) < 30)])
    fit = jaxnlm.fit(Problem(marks, p.counts, Penalty(np.array([0.0, 1, 1, 1, 0]))), 0.01)
    assert fit.status == Status.UNBOUNDED and "separate" in fit.message


@pytest.mark.parametrize("route", ["exact", "matrix-free"])
def test_offsets_are_a_column_of_known_weight(route):
    p = problem(classes=2)
    whole = jaxnlm.fit(p._replace(penalty=Penalty(np.array([0.0, 1, 1, 1, 0]))), 0.05).weights
    offsets = np.outer(p.design[:, 4], [whole[0, 4] + 2, 2])
    part = Problem(p.design[:, :4], p.counts, jaxnlm.ridge_penalty(3), offsets)
    assert_allclose(jaxnlm.fit(part, 0.05, route=route).weights, whole[:, :4])
    assert_allclose(
        jaxnlm.probabilities(part.design, whole[:, :4], offsets),
        jaxnlm.probabilities(p.design, whole),
    )


@pytest.mark.parametrize("route", ["exact", "matrix-free"])
def test_export_with_any_number_of_rows(route):
    def assess(x, counts):
        basis = jaxnlm.GaussianBasis(np.eye(4), np.ones(4))
        p = Problem(basis.design(x), counts, jaxnlm.kernel_penalty(basis, 1.0))
        return jnp.stack(jaxnlm.criteria(p, jaxnlm.fit(p, 0.01, route=route), route=route))

    (n,) = jax.export.symbolic_shape("n")
    exported = jax.export.export(jax.jit(assess))(
        *(jax.ShapeDtypeStruct((n, k), float) for k in (4, 3))
    )
    p = problem()
    assert_allclose(exported.call(p.design[:, 1:], p.counts), assess(p.design[:, 1:], p.counts))
