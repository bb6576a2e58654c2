"""`explain` beside SHAP's model-agnostic explainer; and additive effects beside mgcv's.

The second needs `Rscript` with mgcv on the path. Neither needs outside data.
"""

import shutil
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import shap
from common import best_time, simulated, table, timed
from scipy.special import expit

import jaxnlm

CURVES = {
    "wave": lambda x: np.sin(2.5 * x),
    "line": lambda x: 0.5 * x,
    "step": lambda x: 1.0 * (x > 0.5),
    "nothing": lambda x: 0 * x,
}
MGCV = """
library(mgcv); rows <- read.csv("rows.csv"); grid <- read.csv("grid.csv")
fit <- gam(y ~ s(x0, k=20) + s(x1, k=20) + s(x2, k=20) + s(x3, k=20), binomial, rows, method="REML")
found <- predict(fit, grid, type="terms", se.fit=TRUE)
write.table(cbind(found$fit, found$se.fit), "found.txt", row.names=FALSE, col.names=FALSE)
cat(summary(fit)$edf)
"""


def against_shap(n, columns, classes):
    """SHAP gets the same one reference row, which is its quickest setting."""
    x, y, _ = simulated(n + 256, columns, classes, seed=4)
    model, new = jaxnlm.NLMClassifier().fit(x[:n], y[:n]), x[n:]

    def log_odds(rows):
        logs = model.predict_log_proba(rows)
        return logs - (logs[:, :1] if classes == 2 else logs.mean(1, keepdims=True))

    reference = np.median(x[:n], 0)[None]
    ours = partial(model.explain, new, reference)
    (parts, cold), warm = timed(ours), best_time(ours, 3)
    explainer = partial(shap.Explainer(log_odds, reference), silent=True)
    explainer(new[:4])
    theirs, seconds = timed(lambda: explainer(new))
    gap = abs(theirs.values - parts.contributions).sum() / abs(theirs.values).sum()
    times = f"{warm:.3f} / {cold:.1f}", f"{seconds:.1f}", f"{seconds / warm:.0f}×"
    return [f"{n:,} × {columns}", classes, *times, f"{gap:.1%}"]


def against_mgcv(n, seed, folder):
    """For each curve: the gap between the fits, then each one's error, coverage, width and freedom."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (n, 4))
    y = rng.random(n) < expit(
        sum(curve(own) for curve, own in zip(CURVES.values(), x.T, strict=True))
    )
    effects = jaxnlm.NLMClassifier(structure="additive").fit(x, y).effects(x, range(4)).values()
    grid = np.column_stack([np.resize(own.values, 41) for own in effects])
    np.savetxt(
        folder / "rows.csv",
        np.column_stack([x, y]),
        delimiter=",",
        header="x0,x1,x2,x3,y",
        comments="",
    )
    np.savetxt(folder / "grid.csv", grid, delimiter=",", header="x0,x1,x2,x3", comments="")
    edf = subprocess.run(
        ["Rscript", "-e", MGCV], cwd=folder, capture_output=True, check=True
    ).stdout.split()
    found, rows = np.loadtxt(folder / "found.txt").T, []
    for k, (curve, own) in enumerate(zip(CURVES.values(), effects, strict=True)):
        truth, size = curve(own.values) - curve(x[:, k]).mean(), len(own.values)
        values = np.array([own.log_odds[:, 1], found[k, :size]])
        reach = np.array([own.upper[:, 1] - own.log_odds[:, 1], 1.96 * found[4 + k, :size]])
        errors, gap = abs(values - truth), np.sqrt(np.mean(np.diff(values, axis=0) ** 2))
        both = np.sqrt((errors**2).mean(1)), (errors <= reach).mean(1), 2 * reach.mean(1)
        rows.append([gap, *np.ravel(both), own.edf, float(edf[k])])
    return rows


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rows = [against_shap(*shape) for shape in [(700, 7, 2), (3000, 18, 2), (1500, 45, 4)]]
    table(
        [
            "fitted to",
            "classes",
            "256 rows, s, warm / cold",
            "SHAP s",
            "faster by",
            "values differ by",
        ],
        rows,
    )
    if shutil.which("Rscript"):
        with tempfile.TemporaryDirectory() as scratch:
            means = np.mean([against_mgcv(2000, seed, Path(scratch)) for seed in range(12)], 0)
        forms = "{:.3f} / {:.3f}", "{:.0%} / {:.0%}", "{:.2f} / {:.2f}", "{:.1f} / {:.1f}"
        rows = [
            [
                name,
                f"{own[0]:.3f}",
                *(
                    form.format(*pair)
                    for form, pair in zip(forms, own[1:].reshape(4, 2), strict=True)
                ),
            ]
            for name, own in zip(CURVES, means, strict=True)
        ]
        table(
            ["curve", "gap between the fits", "error", "coverage", "width", "degrees of freedom"],
            rows,
        )
