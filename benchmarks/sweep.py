"""A warm float64 sweep with every criterion, beside scikit-learn's Newton path."""

import warnings

import jax
import numpy as np
from common import best_time, timed, waveform
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression

import jaxnlm

jax.config.update("jax_enable_x64", True)


def newton_path(designs, y, lams):
    """The penalized objective at each cell. C = 1 / (nλ) gives our symmetric ridge."""
    fits = []
    for design in designs:
        model = LogisticRegression(solver="newton-cholesky", warm_start=True, tol=1e-8)
        for lam in lams:
            model.set_params(C=1 / (len(y) * lam)).fit(design[:, 1:], y)
            fits.append(np.column_stack([model.intercept_, model.coef_]))
    return np.reshape(fits, (len(designs), len(lams), *fits[0].shape))


def peak_flops():
    a = jax.numpy.ones((2000, 2000))
    return 2 * 2000**3 / best_time(lambda: (a @ a).block_until_ready(), 5)


def case(n, m, n_nus, n_lams, target):
    x, y = waveform(n, seed=0)
    clusters = KMeans(m, n_init=1, random_state=0).fit(x)
    basis = jaxnlm.GaussianBasis(clusters.cluster_centers_, np.full(m, clusters.inertia_ / n))
    nus, lams = np.geomspace(0.5, 16, n_nus), np.geomspace(1e-1, 1e-6, n_lams)
    counts = np.eye(3)[y]

    def ours():
        return jax.block_until_ready(jaxnlm.sweep(basis, x, counts, nus, lams))

    table, cold = timed(ours)
    warm = best_time(ours, 7)
    designs = [basis.design(x, nu) for nu in nus]
    with warnings.catch_warnings(action="ignore"):
        rivals = newton_path(designs, y, lams)
        rival = best_time(lambda: newton_path(designs, y, lams), 3)

    gap = 0.0
    for design, row in zip(designs, rivals, strict=True):
        problem = jaxnlm.Problem(design, counts, jaxnlm.ridge_penalty(m))
        for lam, theirs in zip(lams, row, strict=True):
            both = jaxnlm.fit(problem, lam).weights, theirs[:-1] - theirs[-1]
            a, b = (float(jaxnlm.log_likelihood(problem, w, lam)) for w in both)
            gap = max(gap, abs(a / b - 1))

    # The least that a cell needs: one Hessian to fit, one for the criteria, the covariances of
    # the log odds (three class pairs each), and two products a step.
    flops = table.steps.size * 9 * 2 * n * (m + 1) ** 2 + int(table.steps.sum()) * 8 * n * (m + 1)
    print(
        f"| {n} | {m} | {n_nus} × {n_lams} | {warm:.3f} | {cold - warm:.2f} | {rival:.2f} "
        f"| {rival / warm:.1f}× | {target}× | {flops / warm / peak_flops():.0%} "
        f"| {table.steps.mean():.1f} | {table.converged.mean():.0%} | {gap:.0e} |"
    )


if __name__ == "__main__":
    print(
        "| rows | m | grid | sweep s | compile s | Newton path s | ratio | target "
        "| share of peak | steps a cell | converged | objective gap |"
    )
    print("|---" * 12 + "|")
    case(300, 15, 16, 25, 15)
    case(5000, 50, 8, 12, 4)
