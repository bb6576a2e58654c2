"""Terms, their sums, and a user's own: the manual's recipe, through every door of the library."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import smooth
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose

import jaxnlm
from jaxnlm import NLMClassifier, Problem, Sum

pytestmark = pytest.mark.usefixtures("x64")

MANUAL = (Path(__file__).parents[1] / "docs" / "terms.md").read_text("utf-8")
exec(re.search(r"^class Waves.*?(?=^```)", MANUAL, re.S | re.M)[0], scope := globals())
Waves = scope["Waves"]

X, Y, TRUTH = smooth(300)
COUNTS = np.eye(3)[Y]


@pytest.mark.slow
def test_a_term_of_ones_own_sweeps_tunes_and_verifies():
    waves = Waves(np.array([0.6]), column=0)
    table = jaxnlm.sweep(waves, X, COUNTS, [0.25, 1, 4], [1e-2, 1e-3])
    p = Problem(waves.design(X, 0.25), COUNTS, waves.penalty())
    assert_allclose(table.gbic[0, 1], jaxnlm.gbic(p, jaxnlm.fit(p, 1e-3)))
    tuned = jaxnlm.tune(lambda term, x: term, waves, COUNTS, args=(X,))
    assert_allclose(tuned.params.frequencies, 1.2, atol=0.15)
    report = jaxnlm.verify.check_basis(waves, X[:100], COUNTS[:100], 1.0, 1e-2)
    assert report.passed and "derivatives in the frequencies" in str(report), report


def test_a_term_of_ones_own_makes_a_whole_model(tmp_path):
    terms = Waves(np.array([1.2]), 0) + jaxnlm.LinearTerm(np.zeros(1), np.ones(1)).on(1)
    model = NLMClassifier(terms=terms + Waves(np.array([7.0, 9.0]), 1)).fit(X, Y)
    lower, upper = model.predict_interval(X)
    assert ((lower < TRUTH) & (upper > TRUTH)).mean() > 0.9 and (upper - lower).mean() < 0.4
    useful, _, idle = model.summary().facts["terms"]
    assert idle["lam"] > 20 * useful["lam"] and "2 waves" in idle["description"]
    assert jaxnlm.verify.check_model(model, X, Y).passed
    jaxnlm.write_report(model, X, Y, tmp_path / "report.html")
    assert "2 waves" in (tmp_path / "report.html").read_text()
    jaxnlm.save(model, tmp_path / "m.npz")
    with pytest.raises(jaxnlm.ModelFileError, match=r"uses Waves.*terms=\["):
        jaxnlm.load(tmp_path / "m.npz")
    loaded = jaxnlm.load(tmp_path / "m.npz", terms=[Waves])
    assert_allclose(loaded.predict_proba(np.tile(X, (4, 1)))[:300], model.predict_proba(X))


def test_a_term_sees_the_numeric_columns_in_their_places():
    table = {"id": np.arange(300), "same": np.ones(300), "word": ["a", "b"] * 150, "t": X[:, 0]}
    seen = []
    model = NLMClassifier(terms=lambda x: seen.append(x) or Waves(np.array([1.2]), 2))
    assert model.fit(table, Y).score(table, Y) > 0.6 and seen[0].shape == (300, 5)
    with pytest.raises(ValueError, match="n_basis does not apply"):
        NLMClassifier(5, terms=Waves(np.ones(1), 0)).fit(X, Y)


class Squared(jaxnlm.GaussianBasis):
    def design(self, x, nu=1.0):
        return super().design(x, nu) ** 2


class Halved(jaxnlm.GaussianBasis):
    def columns(self, x):
        return super().columns(x) / 2


class Plain:
    power = 2

    def design(self, x, nu):
        return jnp.column_stack([jnp.ones(len(x)), x / nu, x**self.power])


@pytest.mark.slow
def test_a_sweep_uses_the_basis_given_as_it_is_now():
    plain, gaussian = Plain(), jaxnlm.GaussianBasis(X[:4], np.ones(4)).design(X, 3.0)
    cases = [
        (Squared(X[:4], np.ones(4)), gaussian**2, 2),
        (Halved(X[:4], np.ones(4)), gaussian / [1, 2, 2, 2, 2], 2),
        *((plain, np.column_stack([np.ones(300), X / 3, X**k]), k) for k in (2, 3)),
    ]
    for basis, design, plain.power in cases:
        best = jaxnlm.sweep(basis, X, COUNTS, [3.0], [1e-3]).best
        fit = jaxnlm.fit(Problem(design, COUNTS, jaxnlm.ridge_penalty(4)), 1e-3)
        assert type(best.basis) is type(basis)
        for model in (best, jaxnlm.as_model(best, X, Y)):
            assert_allclose(
                model.predict_proba(X), jaxnlm.probabilities(design, fit.weights), atol=1e-7
            )


@pytest.mark.slow
def test_a_spline_basis_serves_wherever_a_gaussian_one_does(tmp_path):
    bases = [jaxnlm.spline_basis(X, size) for size in (4, (4, 5))]
    table = jaxnlm.sweep(jaxnlm.stack_bases(bases), X, COUNTS, [2.0], [1e-3], jaxnlm.kernel_penalty)
    for basis, gbic in zip(bases, table.gbic.ravel(), strict=True):
        p = Problem(basis.design(X, 2.0), COUNTS, jaxnlm.kernel_penalty(basis, 2.0))
        assert_allclose(gbic, jaxnlm.gbic(p, jaxnlm.fit(p, 1e-3)))
    line = jaxnlm.spline_basis(X[:, :1], 5)
    report = jaxnlm.verify.check_basis(
        line, X[:90, :1], COUNTS[:90], 1.0, 1e-2, jaxnlm.kernel_penalty
    )
    assert report.passed, report
    jaxnlm.save(jaxnlm.as_model(table, X, COUNTS), tmp_path / "m.npz")
    model = jaxnlm.load(tmp_path / "m.npz")
    assert_allclose(model.predict_proba(X), table.best.predict_proba(X), atol=1e-7)
    assert_allclose(model.facts["criteria"]["gbic"], table.best.value)
    jaxnlm.write_report(model, X, Y, tmp_path / "report.html")


MAKERS = {
    "linear": lambda: jaxnlm.LinearTerm(np.zeros(2), np.ones(2)),
    "gaussian": lambda: jaxnlm.GaussianBasis(X[:3], np.ones(3)),
    "radial": lambda: jaxnlm.RadialTerm(
        X[3:7], np.ones(2), np.array(0.1), np.arange(4) < 3, np.array(0.5)
    ),
    "spline": lambda: (
        jaxnlm.spline_basis(X[:, 1:], 5).with_penalty(jaxnlm.difference_penalty(5)).on(1)
    ),
    "product": lambda: jaxnlm.ProductTerm(np.array([[1.0, -0.5]]), shifts=-5.0),
    "own": lambda: Waves(np.array([1.0, 2.0]), 0),
}


def laplace(design, counts, offsets, blocks, weights):
    """GBIC, the degrees of freedom and the largest slope, from the definitions and each term's λK."""
    classes = counts.shape[1]
    coupling = np.eye(classes - 1) - 1 / classes
    precision = counts.sum() * np.kron(coupling, jax.scipy.linalg.block_diag(0.0, *blocks))

    def misfit(flat):
        eta = jnp.pad(design @ flat.reshape(classes - 1, -1).T, ((0, 0), (0, 1))) + offsets
        return flat @ precision @ flat / 2 - (counts * jax.nn.log_softmax(eta)).sum()

    flat, values = weights.ravel(), np.linalg.eigvalsh(precision)
    (value, slope), hessian = jax.jit(
        lambda w: (jax.value_and_grad(misfit)(w), jax.hessian(misfit)(w))
    )(flat)
    positive = values[values > 1e-11 * values.max()]
    flat_prior = (len(flat) - len(positive)) * np.log(2 * np.pi)
    gbic = 2 * value + np.linalg.slogdet(hessian)[1] - np.log(positive).sum() - flat_prior
    return gbic, len(flat) - np.trace(np.linalg.solve(hessian, precision)), abs(slope).max()


@settings(max_examples=6)
@given(
    st.dictionaries(st.sampled_from(sorted(MAKERS)), st.floats(-3, 3), min_size=2, max_size=4),
    st.integers(2, 4),
    st.integers(0, 99),
)
def test_the_criteria_of_any_sum_match_their_definitions(chosen, classes, seed):
    x, y, _ = smooth(120, classes, seed=seed)
    rng = np.random.default_rng(seed)
    counts, offsets = (
        np.eye(classes)[y] * rng.integers(1, 3, (120, 1)),
        rng.normal(size=(120, classes)),
    )
    terms, lams = [MAKERS[name]() for name in chosen], np.exp(list(chosen.values()))

    @jax.jit
    def assess(total):
        p = Problem(total.design(x), counts, total.penalty(), offsets)
        fit = jaxnlm.fit(p, 0.01)
        return fit.weights, jaxnlm.criteria(p, fit)

    weights, criteria = assess(Sum(terms, lams))
    design = np.column_stack([np.ones(120), *(term.design(x)[:, 1:] for term in terms)])
    blocks = [0.01 * lam * t.penalty().dense[1:, 1:] for t, lam in zip(terms, lams, strict=True)]
    gbic, edf, slope = laplace(design, counts, offsets, blocks, weights)
    assert_allclose([criteria.gbic, criteria.edf], [gbic, edf], rtol=1e-7)
    assert slope < 1e-6
    assert_allclose(assess(Sum(terms[::-1], lams[::-1]))[1], criteria, rtol=1e-7)


def test_adding_keeps_each_lambda_and_a_penalized_intercept_is_refused():
    linear, waves = MAKERS["linear"](), MAKERS["own"]()
    total = Sum([linear], [4.0]) + waves + linear
    assert_allclose(total.penalty().matrix, [0, 4, 4, *waves.penalty().matrix[1:], 1, 1])
    held = linear.with_penalty(jaxnlm.Penalty(np.ones(3))) + waves
    assert not jaxnlm.sweep(held, X, COUNTS, [1], [0.1]).converged.any()
    with pytest.raises(ValueError, match="intercept free"):
        NLMClassifier(terms=held).fit(X, Y)


class Logs(jaxnlm.Term):
    def columns(self, x):
        return jnp.log(x)

    def penalty(self):
        return jaxnlm.ridge_penalty(2)


class Centred(Logs):
    def columns(self, x):
        return x - x.mean(0, keepdims=True)


def test_a_term_need_not_be_defined_at_zero_but_must_treat_each_row_alone():
    model = NLMClassifier(terms=Logs()).fit(np.exp(X[:200]), Y[:200])
    assert_allclose(model.feature_importances_.sum(), 1)
    assert np.isfinite(model.predict_interval(np.exp(X))).all()
    with pytest.raises(ValueError, match="each row alone"):
        NLMClassifier(terms=Centred()).fit(X, Y)


def test_tuning_a_term_leaves_its_penalty_alone():
    waves = Waves(np.array([0.6]), 0).with_penalty(jaxnlm.Penalty(np.arange(3.0)))
    tuned = jaxnlm.tune(lambda term, x: term, waves, COUNTS, args=(X,), steps=5)
    assert tuned.params.term.frequencies != 0.6
    assert_allclose(tuned.params.given.matrix, [0, 1, 2])


def test_a_model_keeps_fractional_counts_and_infinite_bounds(tmp_path):
    bounds = np.array([[-np.inf, -1], [np.inf, 1]])
    best = jaxnlm.sweep(
        jaxnlm.LinearTerm(np.zeros(2), np.ones(2), *bounds), X, 2.5 * COUNTS, [1], [0.01]
    ).best
    jaxnlm.save(jaxnlm.as_model(best, X, 2.5 * COUNTS), tmp_path / "m")
    model = jaxnlm.load(tmp_path / "m")
    assert_allclose(model.facts["criteria"]["gbic"], best.value)
    assert_allclose(jaxnlm.gbic(*model.problem(X, Y, np.full(300, 2.5))), best.value)
