"""Every feature through each interface, cold and warm, on generated data. It needs no outside data."""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from common import TunedSVC, best_time, simulated, table, timed

import jaxnlm

SHAPES = {
    "small": (300, 6, 3),
    "wide": (100, 2000, 2),
    "many classes": (800, 10, 12),
    "large": (20_000, 15, 4),
}

OUR_SCRIPT = """
from sklearn.datasets import load_iris
import jaxnlm
jaxnlm.NLMClassifier().fit(*load_iris(return_X_y=True))
"""
SVC_SCRIPT = """
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.preprocessing import scale
from sklearn.svm import SVC
x, y = load_iris(return_X_y=True)
grid = {"C": [0.1, 1, 10, 100, 1000], "gamma": [g / 4 for g in (1 / 32, 1 / 8, 1 / 2, 2, 8)]}
cv = StratifiedKFold(5, shuffle=True, random_state=0)
search = GridSearchCV(SVC(), grid, cv=cv, n_jobs=2, refit=False).fit(scale(x), y)
SVC(**search.best_params_, probability=True, random_state=0).fit(scale(x), y)
"""


def process(*arguments, repeats=3):
    command, env = [sys.executable, *map(str, arguments)], os.environ | {"JAXNLM_NO_CACHE": "0"}
    return best_time(
        lambda: subprocess.run(command, check=True, capture_output=True, env=env), repeats
    )


def write_csv(path, x, y):
    header = ",".join([f"x{k}" for k in range(x.shape[1])] + ["label"])
    np.savetxt(path, np.column_stack([x, y]), "%.6g", ",", header=header, comments="")


def targets(folder):
    rows = []

    def compare(what, ours, theirs):
        rows.append([what, f"{ours:.3g} s", f"{theirs:.3g} s", f"{ours / theirs:.2f}"])

    compare(
        "a script that fits 150 rows, run before",
        process("-c", OUR_SCRIPT),
        process("-c", SVC_SCRIPT),
    )
    for n, columns, classes in [(150, 4, 3), (600, 12, 3), (2000, 20, 2)]:
        x, y, _ = simulated(n + 4000, columns, classes, 1)
        models = jaxnlm.NLMClassifier().fit(x[:n], y[:n]), TunedSVC().fit(x[:n], y[:n])
        for new, repeats in ((x[n:], 50), (x[:1], 300)):
            times = (best_time(partial(model.predict_proba, new), repeats) for model in models)
            compare(f"predict_proba on {len(new):,}, fitted to {n:,} × {columns}", *times)
    x, y, _ = simulated(400, 6, 3, 2)
    write_csv(folder / "t.csv", x, y)
    process("-m", "jaxnlm", "fit", folder / "t.csv", "-o", folder / "m.npz", repeats=1)
    imports = process("-c", "import pandas; from sklearn.svm import SVC")
    compare(
        "`jaxnlm predict`, against importing SVC and pandas",
        process("-m", "jaxnlm", "predict", folder / "m.npz", folder / "t.csv"),
        imports,
    )
    compare("`jaxnlm --help`, against the same", process("-m", "jaxnlm", "--help"), imports)
    compare("`import jaxnlm`, against the same", process("-c", "import jaxnlm"), imports)
    table(["task", "jaxnlm", "tuned SVC", "ratio"], rows)


def features(folder, n, columns, classes):
    """Cold and warm seconds of each feature on one shape."""
    x, y, _ = simulated(n, columns, classes, 3)
    counts, times = np.eye(classes)[y], {}
    jax.clear_caches()

    def clock(name, function):
        result, cold = timed(lambda: jax.block_until_ready(function()))
        times[name] = f"{timed(lambda: jax.block_until_ready(function()))[1]:.3f} / {cold:.2f}"
        return result

    with jax.enable_x64(True):
        basis = clock("`som_basis`, m = 16", lambda: jaxnlm.som_basis(x, 16))
        clock("`kmeans_basis`", lambda: jaxnlm.kmeans_basis(jax.random.key(0), x, 16))
        problem = jaxnlm.Problem(basis.design(x), counts, jaxnlm.ridge_penalty(16))
        clock("`fit` and `criteria`", lambda: jaxnlm.criteria(problem, jaxnlm.fit(problem, 1e-3)))
        clock(
            "`sweep`, 4 × 8",
            lambda: jaxnlm.sweep(
                basis, x, counts, np.geomspace(1, 8, 4), np.geomspace(1e-2, 1e-5, 8)
            ),
        )
        exponents = basis.exponents(x)
        tune = partial(
            jaxnlm.tune, lambda log_nu: basis.from_exponents(exponents, jnp.exp(log_nu)), steps=20
        )
        clock("`tune`, 20 steps", lambda: tune(jnp.zeros(()), counts))
    clock("`ProductUnitClassifier.fit`", lambda: jaxnlm.ProductUnitClassifier().fit(x, y))
    model = clock("`NLMClassifier.fit`", lambda: jaxnlm.NLMClassifier().fit(x, y))
    clock("`predict_proba`", lambda: model.predict_proba(x))
    clock("`predict_interval`", lambda: model.predict_interval(x))
    clock("`leave_one_out`", lambda: model.leave_one_out(x, y))
    clock("`evaluate`", lambda: jaxnlm.evaluate(model, x, y))
    clock("`explain`, 100 rows", lambda: model.explain(x[:100]))
    clock("`effects`, 3 columns", lambda: model.effects(x, range(3)))
    clock("`interactions`", lambda: model.interactions(x))
    clock("`odds_ratios`", model.odds_ratios)
    clock("`export_onnx`", lambda: jaxnlm.export_onnx(model, folder / "m.onnx"))
    clock("`summary`", lambda: str(model.summary()))
    clock("`write_report`", lambda: jaxnlm.write_report(model, x, y, folder / "r.html"))
    clock("`save`", lambda: jaxnlm.save(model, folder / "m.npz"))
    clock("`load`", lambda: jaxnlm.load(folder / "m.npz"))
    write_csv(folder / "t.csv", x, y)
    for name, *arguments in (
        ["fit", folder / "t.csv", "-o", folder / "m.npz"],
        ["predict", folder / "m.npz", folder / "t.csv"],
        ["evaluate", folder / "m.npz", folder / "t.csv"],
    ):
        cold, warm = (process("-m", "jaxnlm", name, *arguments, repeats=1) for _ in range(2))
        times[f"`jaxnlm {name}`"] = f"{warm:.2f} / {cold:.2f}"
    return times


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        targets(Path(scratch))
        if sys.argv[1:] != ["targets"]:
            found = [features(Path(scratch), *shape) for shape in SHAPES.values()]
            header = [
                f"{name}: {n:,} × {p:,}, {classes} classes"
                for name, (n, p, classes) in SHAPES.items()
            ]
            table(
                ["seconds, warm / cold", *header],
                [[name, *(times[name] for times in found)] for name in found[0]],
            )
