"""A warm float64 sweep with every criterion, beside scikit-learn's Newton path, on a spread of shapes."""

import sys
import warnings

import jax
import numpy as np
from common import best_time, geometric_mean, simulated, table, timed
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression

import jaxnlm

jax.config.update("jax_enable_x64", True)

# Rows, centres, classes, and the lengths of the two grids.
SHAPES = {
    "small": [
        (120, 9, 2, 12, 20),
        (230, 22, 2, 10, 24),
        (300, 15, 3, 16, 25),
        (340, 17, 3, 12, 20),
        (450, 12, 5, 8, 16),
        (200, 10, 4, 10, 18),
    ],
    "large": [
        (5000, 50, 3, 4, 12),
        (3100, 37, 2, 5, 14),
        (12_000, 28, 2, 3, 10),
        (2400, 30, 6, 3, 12),
    ],
}
TARGETS = {"small": 20, "large": 6}


def newton_path(designs, y, lams):
    """The weights at each cell. C = 1 / (nλ) gives our symmetric ridge, and of two classes twice that."""
    fits, two = [], y.max() == 1
    for design in designs:
        model = LogisticRegression(solver="newton-cholesky", warm_start=True, tol=1e-8)
        for lam in lams:
            model.set_params(C=(1 + two) / (len(y) * lam)).fit(design[:, 1:], y)
            own = np.column_stack([model.intercept_, model.coef_])
            fits.append(-own if two else own[:-1] - own[-1])
    return np.reshape(fits, (len(designs), len(lams), *fits[0].shape))


def case(n, m, classes, n_nus, n_lams):
    x, y, _ = simulated(n, 6, classes, seed=n)
    clusters = KMeans(m, n_init=1, random_state=0).fit(x)
    basis = jaxnlm.GaussianBasis(clusters.cluster_centers_, np.full(m, clusters.inertia_ / n))
    nus, lams = np.geomspace(0.5, 16, n_nus), np.geomspace(1e-1, 1e-6, n_lams)
    counts = np.eye(classes)[y]

    def ours():
        return jax.block_until_ready(jaxnlm.sweep(basis, x, counts, nus, lams))

    found, cold = timed(ours)
    warm = best_time(ours, 7)
    designs = [np.asarray(basis.design(x, nu)) for nu in nus]
    with warnings.catch_warnings(action="ignore"):
        rivals = newton_path(designs, y, lams)
        rival = best_time(lambda: newton_path(designs, y, lams), 2)
    gap = 0.0
    for design, row in zip(designs, rivals, strict=True):
        problem = jaxnlm.Problem(design, counts, jaxnlm.ridge_penalty(m))
        for lam, theirs in zip(lams[::3], row[::3], strict=True):
            both = jaxnlm.fit(problem, lam).weights, theirs
            a, b = (float(jaxnlm.log_likelihood(problem, w, lam)) for w in both)
            gap = max(gap, abs(a / b - 1))
    times = f"{warm:.3f} / {cold:.1f}", f"{rival:.2f}", f"{rival / warm:.1f}×"
    row = [
        f"{n:,}",
        m,
        classes,
        f"{n_nus} × {n_lams}",
        *times,
        f"{found.converged.mean():.0%}",
        f"{gap:.0e}",
    ]
    return rival / warm, row


if __name__ == "__main__":
    rows = []
    for size in sys.argv[1:] or SHAPES:
        ratios, own = zip(*(case(*shape) for shape in SHAPES[size]), strict=True)
        mean = f"**{geometric_mean(ratios):.1f}×**"
        rows += [*own, [f"**{size}**, target {TARGETS[size]}×", *[""] * 5, mean, "", ""]]
    header = "rows", "m", "classes", "grid", "s, warm / cold", "Newton path s", "faster by"
    table([*header, "converged", "objective gap"], rows)
