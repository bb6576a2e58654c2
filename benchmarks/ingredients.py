"""What each ingredient of the default adds, by cross-validation inside the training rows."""

import numpy as np
from common import SMALL, folds, geometric_mean, scores, splits, table
from sklearn.datasets import make_circles

from jaxnlm import NLMClassifier

VARIANTS = {
    "the default": {},
    "no learned scales": {"learn_scales": False},
    "no linear terms": {"linear": False},
    "always Gaussian": {"radial": "gaussian"},
    "always Matérn": {"radial": "matern"},
    "64 centres, not grown": {"n_basis": 64},
    "SOM centres, not k-means": {"centres": "som"},
    "random centres": {"centres": "random"},
    "GBIC, not ALO": {"criterion": "gbic"},
    "GIC, not ALO": {"criterion": "gic"},
}


def inner_folds(name):
    x, y, _, _ = splits(name)[0]
    order = np.random.default_rng(0).permutation(len(y))
    return folds(x[order], y[order], 4)


def noisy_circles():
    x, y = make_circles(2300, noise=0.15, factor=0.5, random_state=0)
    x = np.column_stack([x, np.random.default_rng(0).normal(size=(len(y), 20))])
    return [(x[:300], y[:300], x[300:], y[300:])]


if __name__ == "__main__":
    import jax

    results = []
    for parts in [*map(inner_folds, SMALL), noisy_circles()]:
        results.append(
            [
                np.mean(
                    [scores(NLMClassifier(**options).fit(x, y), *test) for x, y, *test in parts], 0
                )
                for options in VARIANTS.values()
            ]
        )
        jax.clear_caches()
    errors, losses = np.transpose(results)
    wide = SMALL.index("srbct")
    table(
        [
            "variant",
            "mean error %",
            "log loss against the default",
            "srbct, log loss",
            "circles with 20 noise columns, error %",
        ],
        [
            [
                name,
                f"{e[:-1].mean():.2f}",
                f"{geometric_mean((loss / losses[0])[:-1]):.2f}",
                f"{loss[wide]:.3f}",
                f"{e[-1]:.1f}",
            ]
            for name, e, loss in zip(VARIANTS, errors, losses, strict=True)
        ],
    )
