"""ALO by leverage, and the matrix-free route's error."""

import jax
import numpy as np
from common import simulated, table

import jaxnlm

jax.config.update("jax_enable_x64", True)


def kernel_problem(n, m, classes, seed=0):
    x, y, _ = simulated(n, 3, classes, seed)
    basis = jaxnlm.GaussianBasis(x[:m], np.ones(m))
    return jaxnlm.Problem(basis.design(x), np.eye(classes)[y], jaxnlm.ridge_penalty(m))


def alo_by_leverage():
    problem, rows = kernel_problem(150, 40, 3), []

    @jax.jit
    def refitted(lam):
        def one(i):
            rest = problem._replace(counts=jax.numpy.asarray(problem.counts).at[i].set(0))
            proba = jaxnlm.probabilities(problem.design, jaxnlm.fit(rest, lam * 150 / 149).weights)
            return -2 * ((problem.counts - rest.counts) * jax.numpy.log(proba)).sum()

        return jax.lax.map(one, np.arange(150)).sum()

    for lam in 10.0 ** np.arange(-2, -7, -1):
        fit = jaxnlm.fit(problem, lam)
        leverage = jaxnlm.leverage(problem, fit)
        rows.append(
            [
                f"{lam:.0e}",
                f"{np.median(leverage):.2f}",
                f"{leverage.max():.2f}",
                f"{jaxnlm.alo(problem, fit):.1f}",
                f"{refitted(lam):.1f}",
            ]
        )
    table(["λ", "median leverage", "largest", "ALO", "real refits"], rows)


def routes():
    rows = []
    for classes in (2, 4, 10):
        x, y, _ = simulated(4000, 3, classes, 0)
        model = jaxnlm.NLMClassifier(256).fit(x, y)
        problem, fit = model.problem(x, y)
        exact = jaxnlm.fit(problem, fit.lam, start=fit.weights)
        gap = abs(
            model.predict_proba(x) - jaxnlm.probabilities(problem.design, exact.weights)
        ).max()
        stated = list(model.summary().facts["criteria"].values())
        ratios = np.divide(stated, jaxnlm.criteria(problem, exact))[:4]
        rows.append([classes, f"{gap:.0e}", *(f"{ratio - 1:+.1%}" for ratio in ratios)])
    table(
        ["classes", "largest gap in probability", "GIC", "GBIC", "ALO", "degrees of freedom"], rows
    )


if __name__ == "__main__":
    alo_by_leverage()
    routes()
