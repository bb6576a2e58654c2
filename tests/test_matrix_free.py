"""The matrix-free route, under `jit` and from Python, against the exact one."""

import jax
import numpy as np
import pytest
from helpers import smooth
from numpy.testing import assert_allclose

import jaxnlm
from jaxnlm._model.blocks import block_sizes, class_blocks, draw_lots, priority_sample
from jaxnlm._model.criteria import Assessment
from jaxnlm._model.fitting import solve
from jaxnlm._model.posterior import posterior_of
from jaxnlm._model.problem import checked
from jaxnlm._model.rows import HostRows

pytestmark = pytest.mark.usefixtures("x64")


def bumps(n, m, classes):
    x, y, _ = smooth(n, classes)
    design = jaxnlm.GaussianBasis(x[:m], np.ones(m)).design(x)
    return jaxnlm.Problem(design, np.eye(classes)[y], jaxnlm.ridge_penalty(m))


@pytest.mark.parametrize(("classes", "m", "dtype"), [(2, 40, "f8"), (5, 40, "f4"), (3, 600, "f4")])
def test_a_search_s_rough_fit_agrees_with_the_exact(classes, m, dtype):
    problem = bumps(3000, m, classes)
    exact = jaxnlm.fit(problem, 1 / 3000)
    rows = HostRows(jax.tree.map(lambda a: np.asarray(a, dtype), problem), 3000, rough=True)
    fit = solve(rows, 1 / rows.total, np.zeros(exact.weights.shape), "matrix-free", 1e-8)
    assert fit.converged
    proba = (jaxnlm.probabilities(problem.design, f.weights) for f in (fit, exact))
    assert_allclose(*proba, atol=2e-4)
    rough = Assessment(rows, fit, "matrix-free").criteria
    assert_allclose(rough[:3], jaxnlm.criteria(problem, exact)[:3], rtol=0.01)


@pytest.mark.slow
def test_sampled_criteria_are_one_computation_in_any_order_of_the_rows():
    problem = bumps(3000, 400, 3)
    fit = jaxnlm.fit(problem, 1e-4)
    compiled = jaxnlm.criteria(problem, fit, route="matrix-free")
    rows = HostRows(checked(problem), 3000, rough=False)
    assert rows.sketching.summed and len(rows.sketching.sizes) > 1
    driven = Assessment(rows, jax.device_get(fit), "matrix-free").criteria
    backward = problem._replace(design=problem.design[::-1], counts=problem.counts[::-1])
    assert_allclose(compiled, driven, rtol=1e-9)
    assert_allclose(compiled, jaxnlm.criteria(backward, fit, route="matrix-free"), rtol=1e-9)
    assert_allclose(compiled[:3], jaxnlm.criteria(problem, fit)[:3], rtol=0.01)


def test_a_low_rank_posterior_has_the_variances_of_its_blocks():
    design = jax.numpy.asarray(np.random.default_rng(0).normal(size=(50, 400)))
    counts = jax.numpy.zeros((50, 2)).at[:40, 0].set(2)
    sizes, ridges = block_sizes(counts, 0.5 + 0 * counts.T), np.linspace(0.5, 2, 400)
    strength, lots = jax.numpy.asarray(0.2), draw_lots(np.arange(50))
    blocks = class_blocks(design, sizes, jaxnlm.Penalty(ridges), strength, lots, 45)
    covariance = np.linalg.inv(design[:40].T @ design[:40] + 0.2 * np.diag(ridges))
    variances = np.diag(design @ covariance @ design.T)
    assert blocks.roots.shape == (1, 45, 400)
    assert_allclose(blocks.spread(design)[0], variances, rtol=1e-6)
    assert_allclose(posterior_of(blocks, np.eye(400)).spread(design)[0], variances, rtol=0.3)


def test_priority_sampling_keeps_the_large_and_the_total():
    sizes = jax.numpy.asarray(np.random.default_rng(0).lognormal(0, 2, 5000))
    rows, counted = priority_sample(sizes, draw_lots(np.arange(5000)), 500)
    assert set(np.argsort(-sizes)[:50].tolist()) <= set(rows.tolist())
    assert_allclose(counted.sum(), sizes.sum(), rtol=0.05)
