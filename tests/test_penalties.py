import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import problem, smooth
from numpy.testing import assert_allclose

import jaxnlm
from jaxnlm import Penalty, Problem, Status

pytestmark = pytest.mark.usefixtures("x64")

STEPS = np.diff(np.eye(6), 2, axis=0)
ACROSS, DOWN = np.kron(STEPS.T @ STEPS, np.eye(6)), np.kron(np.eye(6), STEPS.T @ STEPS)


def on_a_grid(penalty):
    x, y, _ = smooth(300, 2)
    p = Problem(jaxnlm.spline_basis(x, 6).design(jnp.asarray(x))[:, 1:], np.eye(2)[y], penalty)
    fit = jaxnlm.fit(p, 1e-3)
    return fit, jaxnlm.gbic(p, fit)


def log_det(across, down):
    values = np.append([0, 0], np.linalg.eigvalsh(STEPS @ STEPS.T))
    sums = np.add.outer(across * values, down * values)
    return np.log(sums[sums > 0]).sum()


def test_unequal_weights_in_float32_give_the_right_rank_or_a_status():
    matrix = 200 * ACROSS + 0.01 * DOWN
    expected = on_a_grid(Penalty(matrix))[1]
    with jax.enable_x64(False):
        summed = jaxnlm.penalty_sum([ACROSS, DOWN], [200, 0.01])
        for penalty in (summed, Penalty(matrix)):
            assert penalty.rank == 32
            assert_allclose(on_a_grid(penalty)[1], expected, atol=0.05)
        fit, gbic = on_a_grid(Penalty(jnp.asarray(matrix)))
        assert fit.status == Status.UNCLEAR_RANK and "penalty_sum" in fit.message and np.isnan(gbic)


@pytest.mark.parametrize("weights", [(1, 1), (1e9, 1e-9), (1e-7, 3), (2, 0)])
def test_a_sum_takes_its_rank_and_determinant_from_its_parts(weights):
    penalty = jaxnlm.penalty_sum([ACROSS, Penalty(DOWN)], weights)
    assert penalty.rank == (32 if weights[1] else 24)
    assert_allclose(penalty.log_det, log_det(*weights), atol=1e-5)
    assert_allclose(penalty.matrix, weights[0] * ACROSS + weights[1] * DOWN)


def test_a_sum_is_differentiable_in_its_weights():
    def gbic(logs):
        return on_a_grid(jaxnlm.penalty_sum([ACROSS, DOWN], jnp.exp(logs)))[1]

    both, at = jax.jit(jax.value_and_grad(gbic)), np.array([3.0, -2.0])
    differences = [(both(at + s)[0] - both(at - s)[0]) / 2e-4 for s in 1e-4 * np.eye(2)]
    assert_allclose(both(at)[1], differences, rtol=1e-5)
    assert on_a_grid(jaxnlm.penalty_sum([ACROSS, DOWN], [1, -1e-3]))[0].status == Status.INVALID
    with pytest.raises(ValueError, match="a weight for each"):
        jaxnlm.penalty_sum([ACROSS, DOWN], [1])


MADE = {
    "kernel": lambda: jaxnlm.kernel_penalty(jaxnlm.GaussianBasis(np.eye(4), np.ones(4)), 2.0),
    "ridge": lambda: jaxnlm.ridge_penalty(4),
    "matrix": lambda: Penalty(np.pad(np.eye(4) + 0.5, (1, 0))),
    "difference": lambda: jaxnlm.difference_penalty(4),
}


@pytest.mark.parametrize("name", MADE)
def test_the_leaf_that_holds_the_matrix_is_the_penalty(name):
    penalty, p = MADE[name](), problem()

    def gbic(penalty, lam=0.01):
        own = p._replace(penalty=penalty)
        return jaxnlm.gbic(own, jaxnlm.fit(own, lam))

    doubled = jax.tree.map(lambda a: 2 * a if a is penalty.matrix else a, penalty)
    assert_allclose(gbic(doubled), gbic(penalty, 0.02))
    in_matrix, in_lam = jax.grad(gbic, (0, 1))(penalty, 0.01)
    assert_allclose((in_matrix.matrix * penalty.matrix).sum(), 0.01 * in_lam)


@pytest.mark.parametrize("name", ["matrix", "difference"])
def test_the_determinant_has_its_true_gradient_in_float32(name):
    with jax.enable_x64(False):
        penalty = MADE[name]()
        slopes = jax.grad(lambda own: own.log_det)(penalty).matrix
    # Along changes that keep the rank, the gradient is a generalised inverse.
    assert_allclose(penalty.matrix @ slopes @ penalty.matrix, penalty.matrix, atol=1e-3)
