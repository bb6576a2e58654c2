"""The default classifier beside CatBoost and LightGBM: `tables.py`, or `tables.py NAME ...`."""

import sys
import warnings

import numpy as np
import pandas as pd
from common import DATA, geometric_mean, measure, table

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

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    names = sys.argv[1:] or sorted(path.stem for path in FOLDER.glob("*.csv"))
    if not names:
        sys.exit(f"{FOLDER} has no tables: set JAXNLM_DATA (see docs/benchmarks.md)")
    rows, results, ratios = [], [], []
    for name in names:
        results.append([measure(make, splits(name)) for make in MODELS.values()])
        ours, cat, light = results[-1]
        ratios.append((ours.loss + 0.01) / (min(cat.loss, light.loss) + 0.01))
        scores = [f"{r.error:.1f} / {r.loss:.3f}" for r in results[-1]]
        times = f"{ours.warm:.2f} / {ours.cold:.1f}", f"{cat.warm:.1f}", f"{light.warm:.1f}"
        rows.append([name, *scores, f"{ratios[-1]:.2f}", *times, f"{cat.warm / ours.warm:.1f}×"])
        print(*rows[-1], file=sys.stderr)
    errors = [f"**{np.mean([r[k].error for r in results]):.2f}**" for k in range(len(MODELS))]
    speed = geometric_mean([r[1].warm / r[0].warm for r in results])
    ratio = f"**{geometric_mean(ratios):.3f}**"
    rows.append(["**mean**", *errors, ratio, "", "", "", f"**{speed:.1f}×**"])
    times = "s, warm / cold", "CatBoost s", "LightGBM s"
    table(["table", *MODELS, "loss ratio", *times, "faster than CatBoost"], rows)
