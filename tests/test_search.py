import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxnlm
from jaxnlm.search.lines import walk

pytestmark = pytest.mark.usefixtures("x64")

NUS, LAMS = np.array([1.0, 8.0]), np.array([1e-5, 1e-1, 1e-3, 2e-3])


@pytest.mark.parametrize(
    "penalty_of",
    [lambda b, nu: jaxnlm.ridge_penalty(len(b.centres)), jaxnlm.kernel_penalty],
    ids=["ridge", "kernel"],
)
def test_each_cell_of_a_sweep_over_m_equals_a_cold_fit(blobs, penalty_of):
    x, counts = blobs[0], np.eye(3)[blobs[1]]
    bases = [jaxnlm.GaussianBasis(x[:m], np.ones(m)) for m in (3, 7)]
    given = penalty_of if penalty_of is jaxnlm.kernel_penalty else penalty_of(bases[1], 1)
    table = jaxnlm.sweep(jaxnlm.stack_bases(bases), x, counts, NUS, LAMS, given, "alo")
    for k, i, j in np.ndindex(table.gic.shape):
        p = jaxnlm.Problem(bases[k].design(x, NUS[i]), counts, penalty_of(bases[k], NUS[i]))
        assert_allclose(
            [column[k, i, j] for column in table[:5]],
            jaxnlm.criteria(p, jaxnlm.fit(p, LAMS[j])),
            rtol=1e-7,
        )
    k, i, j = np.unravel_index(table.alo.argmin(), table.alo.shape)
    assert (table.best.nu, table.best.fit.lam, table.best.basis.mask.sum()) == (
        NUS[i],
        LAMS[j],
        (3, 7)[k],
    )
    assert_allclose(
        -2 * (counts * np.log(table.best.predict_proba(x))).sum(), table.deviance[k, i, j]
    )


def test_a_fixed_kernel_penalty_keeps_its_rank_in_float32(blobs):
    with jax.enable_x64(False):
        x, counts = jnp.asarray(blobs[0]), jnp.eye(3)[blobs[1]]
        basis = jaxnlm.som_basis(x, 25).with_common_width()
        penalty = jaxnlm.kernel_penalty(basis, 60.0)
        p = jaxnlm.Problem(basis.design(x, 60.0), counts, penalty)
        table = jaxnlm.sweep(basis, x, counts, [60.0], [1e-3], penalty)
        assert_allclose(table.gbic[0, 0], jaxnlm.gbic(p, jaxnlm.fit(p, 1e-3)), rtol=1e-3)


@pytest.mark.parametrize("least", [-7.4, 0.4, 3.0])
def test_a_walk_finds_a_minimum_on_either_side(least):
    assert_allclose(walk(lambda at: 9 * (at - least) ** 2, 9 * least**2), least)


def test_a_failed_cell_never_wins_and_memory_ignores_the_grid(blobs):
    x, counts = blobs[0], np.eye(3)[blobs[1]]
    basis = jaxnlm.GaussianBasis(x[:7], np.ones(7))
    table = jaxnlm.sweep(basis, x, counts, [np.nan, 2.0], [1e-2, -1.0])
    assert table.converged.tolist() == [[False, False], [True, False]]
    assert table.best.value == table.gbic[1, 0]
    x, counts = np.zeros((20_000, 50)), np.zeros((20_000, 10))
    basis = jaxnlm.GaussianBasis(x[:30], np.ones(30))
    small, large = (
        jax.jit(jaxnlm.sweep)
        .lower(basis, x, counts, np.ones(k), np.ones(k))
        .compile()
        .memory_analysis()
        .temp_size_in_bytes
        for k in (3, 100)
    )
    assert large < 1.05 * small < 20_000 * 30 * 50 * 8


def test_tune_reaches_the_optimum_of_a_fine_grid(blobs):
    x, counts = jnp.asarray(blobs[0]), np.eye(3)[blobs[1]]
    basis = jaxnlm.som_basis(x, 7)
    table = jaxnlm.sweep(basis, x, counts, np.geomspace(0.5, 100, 30), np.geomspace(1e-6, 1, 30))
    tuned = jaxnlm.tune(
        lambda log_nu: basis.design(x, jnp.exp(log_nu)), jnp.zeros(()), counts, steps=200
    )
    assert tuned.fit.converged and table.best.value - 0.2 < tuned.value < table.best.value + 0.02
    assert tuned.value < tuned.history[0] - 1
