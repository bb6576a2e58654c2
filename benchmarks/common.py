"""Data, the scoring protocol and the rivals that the benchmarks share."""

import os
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from scipy.special import softmax
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

# Otherwise no fit would be cold.
os.environ.setdefault("JAXNLM_NO_CACHE", "1")

DATA = Path(os.environ.get("JAXNLM_DATA", Path(__file__).parents[2] / "shared" / "data"))

SMALL = [
    "ripley",
    "waveform",
    "protein",
    "vowel",
    "iris",
    "newthyroid",
    "balance",
    "glass",
    "heart",
    "australian",
    "ionosphere",
    "sonar",
    "vehicle",
    "pima_ripley",
    "srbct",
]
LARGE = ["dna", "satellite", "spam", "pendigits", "magic", "letter"]


def read(name):
    path = DATA / f"{name}.csv"
    if not path.exists():
        sys.exit(f"{path} is missing: set JAXNLM_DATA to the data folder (see docs/benchmarks.md)")
    cells = np.loadtxt(path, str, delimiter=",", skiprows=1, quotechar='"')
    return cells[:, :-1].astype(float), cells[:, -1]


def splits(name):
    """The standard split, or five folds by row number: (x, y, test x, test y) for each."""
    if (DATA / f"{name}_train.csv").exists():
        return [(*read(f"{name}_train"), *read(f"{name}_test"))]
    return folds(*read(name))


def folds(x, y, count=5):
    tests = [np.arange(len(y)) % count == k for k in range(count)]
    return [(x[~test], y[~test], x[test], y[test]) for test in tests]


def waveform(n, seed):
    """Breiman's waveform data, the paper's equation 21."""
    rng = np.random.default_rng(seed)
    waves = np.maximum(6 - np.abs(np.arange(1, 22) - np.array([[11], [15], [7]])), 0)
    y, u = rng.integers(3, size=n), rng.random((n, 1))
    first, second = np.array([[0, 0, 1], [1, 2, 2]])[:, y]
    return u * waves[first] + (1 - u) * waves[second] + rng.normal(size=(n, 21)), y


def timed(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def best_time(function, repeats):
    return min(timed(function)[1] for _ in range(repeats))


def scores(model, x, y):
    """Test error in % of the most probable class, and mean log loss."""
    proba = model.predict_proba(x)
    own = (proba * (np.asarray(model.classes_)[None] == y[:, None])).sum(1)
    return 100 * np.mean(model.classes_[proba.argmax(1)] != y), -np.log(
        np.maximum(own, 1e-15)
    ).mean()


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


class TunedSVC:
    """Standardise, search C and gamma by five-fold cross-validation, refit with probabilities."""

    def fit(self, x, y):
        grid = {"C": 10.0 ** np.arange(-1, 4), "gamma": 4.0 ** np.arange(-2.5, 2) / x.shape[1]}
        cv = StratifiedKFold(5, shuffle=True, random_state=0)
        with warnings.catch_warnings(action="ignore"):
            search = GridSearchCV(SVC(), grid, cv=cv, n_jobs=2, refit=False)
            search.fit(StandardScaler().fit_transform(x), y)
            final = SVC(**search.best_params_, probability=True, random_state=0)
            return make_pipeline(StandardScaler(), final).fit(x, y)


class Measured(NamedTuple):
    error: float
    loss: float
    warm: float
    cold: float
    models: list


def measure(make, parts):
    """Scores over the splits, and the first split's times: warm, and with nothing compiled."""
    compiles = hasattr(make(), "leave_one_out")
    if compiles:
        jax.clear_caches()
    first = partial(make().fit, *parts[0][:2])
    model, cold = timed(first)
    model, warm = timed(first) if compiles else (model, cold)
    models = [model, *(make().fit(x, y) for x, y, _, _ in parts[1:])]
    error, loss = np.mean(
        [scores(model, *part[2:]) for model, part in zip(models, parts, strict=True)], 0
    )
    return Measured(error, loss, warm, cold, models)


def table(header, rows):
    """Print a Markdown table."""
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def simulated(n, columns, classes, seed):
    """Inputs, labels and true probabilities, from random smooth functions of up to five columns."""
    rng = np.random.default_rng(seed)
    used = min(columns, 5)
    frequencies, phases = rng.normal(size=(used, 12)) / used**0.5, rng.uniform(0, 2 * np.pi, 12)
    weights = rng.normal(size=(12, classes)) * 0.8
    x = rng.normal(size=(n, columns))
    eta = np.cos(x[:, :used] @ frequencies + phases) @ weights
    return x, (eta + rng.gumbel(size=eta.shape)).argmax(1), softmax(eta, 1)
