import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxnlm
from jaxnlm._terms.som import lattice

pytestmark = pytest.mark.usefixtures("x64")

CLUSTERINGS = {
    "batch": jaxnlm.som_basis,
    "online": lambda x, m: jaxnlm.online_som_basis(jax.random.key(0), x, m),
    "kmeans": lambda x, m: jaxnlm.kmeans_basis(jax.random.key(0), x, m),
}


def test_the_design_is_equation_2_far_from_the_origin(blobs):
    x = blobs[0] + 1e8
    basis = jaxnlm.GaussianBasis(x[:4], np.array([1.0, 2, 3, 4]))
    expected = np.exp(-((x[:, None] - x[None, :4]) ** 2).sum(2) / (2 * 1.5 * basis.squared_widths))
    assert_allclose(basis.design(x, 1.5), np.column_stack([np.ones(90), expected]), atol=1e-12)


@pytest.mark.parametrize("name", CLUSTERINGS)
def test_clusterings_cover_the_data_and_mask_empty_nodes(name, blobs):
    x = blobs[0]
    basis = CLUSTERINGS[name](x, 7)
    nearest = ((x[:, None] - np.asarray(basis.centres)[None]) ** 2).sum(2).min(1)
    assert basis.mask.all() and nearest.mean() < 0.25 * x.var(0).sum()
    few = CLUSTERINGS[name](np.eye(3)[blobs[1], :2], 7)
    assert few.mask.sum() <= 3 and (few.squared_widths > 0).all()


@pytest.mark.parametrize("name", ["batch", "online"])
def test_lattice_neighbours_are_near(name):
    centres = np.asarray(CLUSTERINGS[name](np.random.default_rng(0).random((400, 2)), 16).centres)
    apart = [np.linalg.norm(a[:, None] - a[None], axis=2).ravel() for a in (centres, lattice(16))]
    assert np.corrcoef(*apart)[0, 1] > 0.9


def test_the_batch_som_respects_weights_and_ignores_order(blobs):
    x, w = blobs[0], np.arange(90) % 3
    assert_allclose(
        jaxnlm.som_basis(x, 7, w).centres, jaxnlm.som_basis(x.repeat(w, 0)[::-1], 7).centres
    )


def test_a_cluster_of_one_borrows_the_pooled_width():
    x = np.array([[-1.0], [1], [10]])
    assert_allclose(
        jaxnlm.basis_from_centres(x, np.array([[0.0], [10]])).squared_widths,
        [(2 + 2 / 3) / 3, 1 / 3],
    )


def test_spline_bases_reach_one_step_beyond_and_sweep(blobs):
    x, y = blobs
    basis = jaxnlm.spline_basis(x, (5, 6))
    steps = np.ptp(x, axis=0) / [2, 3]
    assert_allclose(np.asarray(basis.centres)[[0, -1]], [x.min(0) - steps, x.max(0) + steps])
    totals = basis.design(x)[:, 1:].sum(1)
    assert np.ptp(totals) < 0.01 * totals.mean()
    best = jaxnlm.sweep(
        basis, x, np.eye(3)[y], [1.0], [1e-2, 1e-3], jaxnlm.difference_penalty((5, 6))
    ).best
    assert (best.predict_proba(x).argmax(1) == y).mean() > 0.8


def test_the_kernel_penalty_is_its_matrix_and_needs_one_width(blobs):
    x, y = blobs
    basis = jaxnlm.som_basis(x, 7)
    common = basis.with_common_width()
    kernel = jaxnlm.kernel_penalty(common, 2.0)
    results = []
    for penalty in (kernel, jaxnlm.Penalty(kernel.matrix), jaxnlm.kernel_penalty(basis, 2.0)):
        p = jaxnlm.Problem(common.design(x, 2.0), np.eye(3)[y], penalty)
        results.append(jaxnlm.criteria(p, jaxnlm.fit(p, 1e-3)))
    assert_allclose(results[0], results[1], rtol=1e-8)
    assert np.isnan(results[2]).all()
