"""Product units on seven sets, beside a linear logit, a perceptron and the tuned SVC."""

import warnings

import numpy as np
from common import TunedSVC, geometric_mean, measure, splits, table, timed
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from jaxnlm import ProductUnitClassifier

SETS = ["newthyroid", "iris", "glass", "heart", "balance", "ionosphere", "vehicle"]
MODELS = {
    "default": ProductUnitClassifier,
    "evolution": lambda: ProductUnitClassifier("evolution"),
    "linear": lambda: make_pipeline(StandardScaler(), LogisticRegression(C=100, max_iter=2000)),
    "MLP": lambda: make_pipeline(StandardScaler(), MLPClassifier(random_state=0)),
    "SVC": TunedSVC,
}


def numpy_fitness_seconds(x, y, generations, timed_calls=2000):
    """The search's fitness evaluations alone, one four-unit network at a time in NumPy.

    It counts 10,000 at the start and 1,000 a generation, though the best tenth are evaluated up
    to five times each. A few are timed and scaled up.
    """
    x = x[:, np.ptp(x, axis=0) > 0]
    logs, codes = np.log1p((x - x.min(0)) / np.ptp(x, axis=0)), np.unique(y, return_inverse=True)[1]
    rng, rows = np.random.default_rng(0), np.arange(len(y))
    exponents, weights = rng.normal(size=(x.shape[1], 4)), rng.normal(size=(5, codes.max() + 1))

    def run():
        for _ in range(timed_calls):
            eta = np.exp(logs @ exponents) @ weights[1:] + weights[0]
            eta -= eta.max(1, keepdims=True)
            loss = np.log(np.exp(eta).sum(1)) - eta[rows, codes]
        return 1 / (1 + loss.mean())

    return timed(run)[1] / timed_calls * (10_000 + 1_000 * generations)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    results = {
        name: {key: measure(make, splits(name)) for key, make in MODELS.items()} for name in SETS
    }
    rows, ratios = [], []
    for name, result in results.items():
        ours, evolved = result["default"], result["evolution"]
        generations = np.mean(
            [model.summary().facts["settings"]["generations"] for model in evolved.models]
        )
        baseline = numpy_fitness_seconds(*splits(name)[0][:2], generations)
        ratios.append([result["SVC"].warm / ours.warm, baseline / evolved.warm])
        rows.append(
            [
                name,
                *(f"{100 - r.error:.1f}" for r in result.values()),
                f"{ours.warm:.2f} / {ours.cold:.1f}",
                f"{ratios[-1][0]:.1f}×",
                f"{evolved.warm:.2f} / {evolved.cold:.1f}",
                f"{generations:.0f}",
                f"{ratios[-1][1]:.1f}×",
            ]
        )
    means = [f"{100 - np.mean([r[key].error for r in results.values()]):.1f}" for key in MODELS]
    speed = [f"{geometric_mean(column):.1f}×" for column in zip(*ratios, strict=True)]
    rows.append(["**mean**", *means, "", speed[0], "", "", speed[1]])
    table(
        [
            "set",
            *MODELS,
            "default s, warm / cold",
            "against SVC",
            "evolution s, warm / cold",
            "generations",
            "against NumPy",
        ],
        rows,
    )
