import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxnlm
from jaxnlm._select.drivers import walk
from jaxnlm._select.sweep import _sweep
from jaxnlm._select.tune import _tune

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
    tried = []
    walk(lambda at: tried.append(at) or 9 * (at - least) ** 2, 9 * least**2)
    assert abs(np.array(tried) - least).min() < 1e-9 and len(tried) < abs(least) + 5


def test_threads_and_an_accelerator_s_batches_give_the_serial_sweep(blobs, x64, monkeypatch):
    x, counts = blobs[0], np.eye(3)[blobs[1]]
    basis = jaxnlm.GaussianBasis(x[:4], np.ones(4))

    def swept(nus=(1.0, 9, 3)):
        return jaxnlm.sweep(basis, x, counts, nus, np.array([1e-3, 0.1]))

    monkeypatch.setattr("jaxnlm._runtime.plan.cores", lambda: 2)
    serial, shared = jax.jit(swept)(np.array([1.0, 9, 3])), swept()
    monkeypatch.setattr("jaxnlm._runtime.plan.on_accelerator", lambda: True)
    monkeypatch.setattr("jaxnlm._runtime.plan.exact_bytes", lambda *_: 2**30 - 2**20)  # two at once
    _sweep.clear_cache()
    assert "f64[2,90,5]" in str(jax.make_jaxpr(swept)())
    batched = swept()
    _sweep.clear_cache()
    for other in (shared, batched):
        assert_allclose([other.gbic, other.alo], [serial.gbic, serial.alo], rtol=1e-8)
        assert_allclose(other.best.fit.weights, serial.best.fit.weights, rtol=1e-6)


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


def test_tune_reads_its_variables_afresh_and_compiles_once(blobs):
    x, counts, given = jnp.asarray(blobs[0]), np.eye(3)[blobs[1]], {}

    def design_of(bend):
        return jnp.column_stack([jnp.ones(90), jax.nn.relu(given["x"] * given["gain"] + bend)])

    compiled = []
    for given["x"], given["gain"] in ((x, 1.0), (x[::-1], 1.0), (x, -1.0)):
        tuned = jaxnlm.tune(design_of, jnp.zeros(()), counts, steps=3)
        p = jaxnlm.Problem(design_of(tuned.params), counts, jaxnlm.ridge_penalty(2))
        assert_allclose(tuned.value, jaxnlm.gbic(p, jaxnlm.fit(p, tuned.fit.lam)))
        compiled.append(_tune._cache_size())
    assert np.diff(compiled).tolist() == [0, 1]


def test_an_equinox_module_is_tuned(blobs):
    eqx = pytest.importorskip("equinox")
    x, y = blobs
    network = eqx.nn.MLP(2, 3, 4, 1, activation=jnp.tanh, key=jax.random.key(0))

    def design_of(network, x):
        return jnp.column_stack([jnp.ones(len(x)), jax.vmap(network)(x)])

    tuned = jaxnlm.tune(design_of, network, np.eye(3)[y], args=(x,), steps=20)
    assert tuned.params.activation is jnp.tanh and tuned.value < tuned.history[0] - 5
    assert (jaxnlm.as_model(tuned, x, y).predict(np.tile(x, (12, 1)))[:90] == y).mean() > 0.85


def test_a_criterion_and_a_measure_of_ones_own_with_offsets(blobs):
    x, counts = blobs[0], np.eye(3)[blobs[1]]
    basis, offsets = jaxnlm.GaussianBasis(x[:5], np.ones(5)), np.sin(x[:, :1] * [1, 2, 3])

    def aic(problem, fit):
        return -2 * jaxnlm.log_likelihood(problem, fit.weights) + charge * jaxnlm.edf(problem, fit)

    def at_new_rows(problem, fit, term, new):
        return {"proba": jaxnlm.probabilities(term.design(new), fit.weights)}

    for charge in (np.array(2.0), np.array(9.0)):
        options = {"offsets": offsets, "measure": at_new_rows, "args": (x[:2] + 1,)}
        table = jaxnlm.sweep(basis, x, counts, NUS, LAMS, criterion=aic, **options)
        assert_allclose(table.value, table.deviance + charge * table.edf)
        assert table.best.value == table.value.min()
    p = jaxnlm.Problem(basis.design(x, NUS[1]), counts, basis.penalty(), offsets)
    expected = jaxnlm.probabilities(basis.design(x[:2] + 1, NUS[1]), jaxnlm.fit(p, LAMS[2]).weights)
    assert_allclose(table.measured["proba"][1, 2], expected)
    tuned = jaxnlm.tune(
        lambda log_nu, x: basis.design(x, jnp.exp(log_nu)),
        0.0,
        counts,
        args=(x,),
        criterion=aic,
        offsets=offsets,
        measure=lambda problem, fit, log_nu, x: aic(problem, fit),
    )
    assert tuned.value < table.best.value + 0.5
    assert_allclose(tuned.measured, tuned.history)
