"""Agreement and speed on a GPU, beside the same machine's CPU and CatBoost's GPU mode.

It needs no outside data.
"""

import os
import pickle
import subprocess
import sys
from functools import partial

import jax
import numpy as np
from common import best_time, simulated, table, timed

import jaxnlm

# Rows, columns and classes.
FITS = [(2000, 12, 2), (12_000, 30, 4), (16_000, 16, 26), (1_000_000, 20, 3)]
# Rows, centres and classes, on a grid of 16 × 20.
SWEEPS = [(300, 15, 3), (5000, 50, 3), (40_000, 100, 3)]
TESTED = 20_000


def split(rows, columns, classes):
    x, y, _ = simulated(rows + TESTED, columns, classes, seed=rows)
    return x[:rows], y[:rows], x[rows:], y[rows:]


def fitted(make, shape):
    """The test rows' probabilities, and the seconds of a warm and a cold fit."""
    x, y, test, _ = split(*shape)
    cold = timed(lambda: make().fit(x, y))[1]
    model, warm = timed(lambda: make().fit(x, y))
    print(shape, f"{warm:.2f} / {cold:.1f}", file=sys.stderr)
    return model.predict_proba(test), warm, cold


def swept(n, m, classes):
    """ALO at each cell, and the seconds of a warm and a cold sweep."""
    x, y, _ = simulated(n, 6, classes, seed=n)
    grid = np.geomspace(0.5, 16, 16), np.geomspace(1e-1, 1e-6, 20)
    with jax.enable_x64(True):
        basis = jaxnlm.GaussianBasis(x[:m], np.full(m, 3.0))

        def run():
            return np.asarray(jaxnlm.sweep(basis, x, np.eye(classes)[y], *grid).alo)

        alo, cold = timed(run)
        return alo, best_time(run, 2), cold


def on(platform):
    """Every result, from a process that sees one platform."""
    command, env = [sys.executable, __file__, "own"], os.environ | {"JAX_PLATFORMS": platform}
    return pickle.loads(subprocess.check_output(command, env=env))


def catboost():
    from catboost import CatBoostClassifier

    return CatBoostClassifier(task_type="GPU", verbose=False, allow_writing_files=False)


def seconds(result):
    return "{:.2f} / {:.1f}".format(*result[1:])


if __name__ == "__main__" and sys.argv[1:]:
    fits = [fitted(jaxnlm.NLMClassifier, shape) for shape in FITS]
    pickle.dump((fits, [swept(*shape) for shape in SWEEPS]), sys.stdout.buffer)
elif __name__ == "__main__":
    (fits, sweeps), rows = zip(on("cuda"), on("cpu"), strict=True), []
    rivals = map(partial(fitted, catboost), FITS)
    for shape, gpu, cpu, rival in zip(FITS, *fits, rivals, strict=True):
        own = np.arange(TESTED), split(*shape)[3]
        losses = " / ".join(f"{-np.log(each[0][own]).mean():.4f}" for each in (gpu, cpu, rival))
        gap = f"{abs(gpu[0] - cpu[0]).mean():.0e}"
        rows.append([*shape, seconds(gpu), seconds(cpu), f"{rival[1]:.2f}", losses, gap])
    header = "GPU s, warm / cold", "CPU s, warm / cold"
    losses = "log loss: GPU / CPU / CatBoost", "mean gap in probability"
    table(["rows", "columns", "classes", *header, "CatBoost GPU s", *losses], rows)
    rows = [
        [*shape, seconds(gpu), seconds(cpu), f"{abs(gpu[0] / cpu[0] - 1).max():.0e}"]
        for shape, gpu, cpu in zip(SWEEPS, *sweeps, strict=True)
    ]
    table(["rows", "m", "classes", *header, "largest relative gap in ALO"], rows)
