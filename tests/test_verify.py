import jax
import numpy as np
import pytest
from helpers import problem
from hypothesis import given, settings, strategies as st

import jaxnlm
from jaxnlm.verify import Formulas, check_problem, checks

PENALTIES = {
    "ridge": jaxnlm.ridge_penalty,
    "difference": jaxnlm.difference_penalty,
    "user": lambda m, symmetric: jaxnlm.Penalty(np.pad(np.eye(m) + 0.5, (1, 0)), symmetric),
}


@st.composite
def problems(draw):
    m, classes = draw(st.integers(3, 5)), draw(st.integers(2, 5))
    base = problem(draw(st.integers(80, 120)), m, classes, seed=draw(st.integers(0, 99)))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    counts = {
        "plain": base.counts,
        "frequencies": base.counts * rng.integers(0, 4, (len(base.counts), 1)),
        "grouped": base.counts + rng.poisson(0.5, base.counts.shape),
        "fractional": 0.8 * base.counts + 0.1 * rng.random(base.counts.shape),
    }[draw(st.sampled_from(["grouped", "fractional", "frequencies", "plain"]))]
    with jax.enable_x64(True):
        penalty = PENALTIES[draw(st.sampled_from(sorted(PENALTIES)))](m, draw(st.booleans()))
    return jaxnlm.Problem(base.design, counts, penalty)


@settings(max_examples=3)
@given(problems(), st.sampled_from([1e-1, 1e-2, 1e-3]))
def test_every_check_holds(p, lam):
    report = check_problem(p, lam)
    assert report.passed and sum(check.error is not None for check in report.checks) >= 14, report


def printed_gbic(p, fit):
    """Equation 14 as the paper prints it, with K's rank and nullity swapped."""
    excess = (p.counts.shape[1] - 1) * (2 * p.penalty.rank - p.design.shape[1])
    return jaxnlm.gbic(p, fit) + excess * (np.log(fit.lam) - np.log(2 * np.pi / p.counts.sum()))


WRONG = {
    "gradient": (lambda p, w, lam: jaxnlm.gradient(p, w, 2 * lam), checks.matrices),
    "hessian": (lambda p, w, lam: jaxnlm.hessian(p, w), checks.matrices),
    "q_matrix": (lambda p, w, lam: jaxnlm.q_matrix(p, w, 0.0), checks.matrices),
    "gic": (
        lambda p, fit: jaxnlm.criteria(p, fit).deviance + 2 * jaxnlm.edf(p, fit),
        checks.gic_trace,
    ),
    "gbic": (printed_gbic, checks.gbic_integral),
    "alo": (jaxnlm.gic, checks.alo_refits),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_formula_fails(name, x64):
    formula, check = WRONG[name]
    p = jax.tree.map(jax.numpy.asarray, problem())
    found = check(Formulas(**{name: formula}), p, jaxnlm.fit(p, 1e-2))
    assert sum(not c.passed for c in (found if isinstance(found, list) else [found])) == 1


def test_a_wrong_implicit_derivative_fails(x64):
    p = problem()
    found = checks.implicit_derivatives(
        lambda given: (p, given["a"] + jax.lax.stop_gradient(given["a"])),
        {"a": jax.numpy.asarray(0.01)},
    )
    assert not any(check.passed for check in found)


@pytest.mark.slow
def test_correct_derivatives_pass_under_an_ill_conditioned_kernel(blobs, x64):
    x, y = blobs
    basis = jaxnlm.som_basis(x, 25).with_common_width()
    offsets = np.sin(x[:, :1] * [1, 2, 3])
    p = jaxnlm.Problem(
        basis.design(x, 30.0), np.eye(3)[y], jaxnlm.kernel_penalty(basis, 30.0), offsets
    )
    report = check_problem(p, 1e-4)
    assert report.passed and "derivatives in the offsets" in str(report), report
