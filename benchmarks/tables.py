"""The default classifier beside CatBoost and LightGBM: `tables.py`, or `tables.py NAME ...`.

Set OTHER_PYTHON to the interpreter of another environment to time our fits there too.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial

import numpy as np
import pandas as pd
from common import DATA, best_time, geometric_mean, measure, scores, table

from jaxnlm import NLMClassifier

FOLDER = DATA / "tables"


def splits(name):
    """Every third row is tested; a table of under 2,000 rows takes each remainder in turn."""
    frame = pd.read_csv(FOLDER / f"{name}.csv", keep_default_na=False, na_values=[""])
    x, y = frame.iloc[:, :-1], frame.iloc[:, -1].astype(str).to_numpy()
    tests = [np.arange(len(y)) % 3 == k for k in range(3 if len(y) < 2000 else 1)]
    return [(x[~test], y[~test], x[test], y[test]) for test in tests]


def text_columns(x):
    return [name for name in x if not pd.api.types.is_numeric_dtype(x[name])]


class CatBoost:
    """Its defaults, on two threads, with text columns as categories."""

    def fit(self, x, y):
        from catboost import CatBoostClassifier

        self.text = text_columns(x)
        self.model = CatBoostClassifier(
            thread_count=2, cat_features=self.text, verbose=False, allow_writing_files=False
        )
        self.classes_ = self.model.fit(self.encoded(x), y).classes_
        return self

    def encoded(self, x):
        return x.assign(**{name: x[name].fillna("").astype(str) for name in self.text})

    def predict_proba(self, x):
        return self.model.predict_proba(self.encoded(x))


class LightGBM:
    """The mean of five models, stopped early by stratified cross-validation."""

    def fit(self, x, y, weights=None):
        import lightgbm

        self.levels = {name: x[name].dropna().unique() for name in text_columns(x)}
        self.classes_, codes = np.unique(y, return_inverse=True)
        many = {"objective": "multiclass", "num_class": len(self.classes_)}
        settings = many if len(self.classes_) > 2 else {"objective": "binary"}
        self.models = lightgbm.cv(
            settings | {"learning_rate": 0.05, "num_threads": 2, "verbose": -1},
            lightgbm.Dataset(self.encoded(x), codes, weight=weights),
            num_boost_round=2000,
            callbacks=[lightgbm.early_stopping(30, verbose=False)],
            return_cvbooster=True,
        )["cvbooster"]
        return self

    def encoded(self, x):
        x = x.assign(**{name: pd.Categorical(x[name], own) for name, own in self.levels.items()})
        return x.set_axis([f"x{k}" for k in range(x.shape[1])], axis=1)

    def predict_proba(self, x):
        found = self.models.predict(self.encoded(x), num_iteration=self.models.best_iteration)
        proba = np.mean(found, 0)
        return proba if proba.ndim == 2 else np.column_stack([1 - proba, proba])


MODELS = {"jaxnlm": NLMClassifier, "CatBoost": CatBoost, "LightGBM": LightGBM}

TWO_FITS = """
import sys, warnings, common, tables
warnings.simplefilter("ignore")
x, y, _, _ = tables.splits(sys.argv[1])[0]
print(*(common.timed(lambda: tables.NLMClassifier().fit(x, y))[1] for _ in range(int(sys.argv[2]))))
"""


def fresh_times(name, python):
    """A fit in a new process with an empty cache; one in a later process; and a second one there."""
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"XDG_CACHE_HOME": cache, "JAXNLM_NO_CACHE": "0"}
        run = partial(
            subprocess.check_output, env=env, cwd=os.path.dirname(os.path.abspath(__file__))
        )
        return [
            float(own)
            for count in "12"
            for own in run([python, "-c", TWO_FITS, name, count]).split()
        ]


def compared(name, pythons):
    """The rivals' results; our times in each environment; the times to predict; and the error's coverage."""
    parts = splits(name)
    results = [measure(make, parts) for make in MODELS.values()]
    predictions = [
        best_time(partial(own.models[0].predict_proba, parts[0][2]), 3) for own in results
    ]
    held = [
        low <= scores(model, *part[2:])[0] / 100 <= high
        for model, part in zip(results[0].models, parts, strict=True)
        for low, high in [model.summary().facts["left_out_error"]]
    ]
    return results, [fresh_times(name, own) for own in pythons], predictions, held


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    names = sys.argv[1:] or sorted(path.stem for path in FOLDER.glob("*.csv"))
    if not names:
        sys.exit(f"{FOLDER} has no tables: set JAXNLM_DATA (see docs/benchmarks.md)")
    pythons, rows, found, ratios = (
        [sys.executable, *filter(None, [os.getenv("OTHER_PYTHON")])],
        [],
        [],
        [],
    )
    for name in names:
        found.append(compared(name, pythons))
        (ours, cat, light), (times, *_), *_ = found[-1]
        ratios.append((ours.loss + 0.01) / (min(cat.loss, light.loss) + 0.01))
        cells = [f"{own.error:.1f} / {own.loss:.3f}" for own in (ours, cat, light)]
        seconds = "{:.1f} / {:.1f} / {:.2f}".format(*times), f"{cat.warm:.1f}", f"{light.warm:.1f}"
        rows.append([name, *cells, f"{ratios[-1]:.2f}", *seconds])
        print(*rows[-1], file=sys.stderr)
    results, times, predictions, held = zip(*found, strict=True)
    errors = [f"**{np.mean([own[k].error for own in results]):.2f}**" for k in range(len(MODELS))]
    rows.append(["**mean**", *errors, f"**{geometric_mean(ratios):.3f}**", "", "", ""])
    table(
        ["table", *MODELS, "loss ratio", "s, first / later / warm", "CatBoost s", "LightGBM s"],
        rows,
    )
    rivals, rows = np.array([[own.warm for own in each[1:]] for each in results]).T, []
    for python, own in zip(pythons, np.transpose(times, (1, 2, 0)), strict=True):
        version = subprocess.check_output(
            [python, "-c", "import jax; print(jax.__version__)"], text=True
        )
        rows += [
            [
                f"{kind} fit, JAX {version.strip()}",
                *(f"{geometric_mean(rival / ours):.2f}×" for rival in rivals),
            ]
            for kind, ours in zip(("first", "later", "warm"), own, strict=True)
        ]
    ours, *theirs = np.transpose(predictions)
    rows.append(
        [
            "`predict_proba` of the test rows",
            *(f"{geometric_mean(own / ours):.2f}×" for own in theirs),
        ]
    )
    table(["faster than", "CatBoost", "LightGBM"], rows)
    held = np.concatenate(held)
    print(f"The error's interval holds the test error in {held.sum()} of {len(held)} splits.")
