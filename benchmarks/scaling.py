"""Time and peak memory as the rows, columns, classes and centres grow. It needs no outside data.

`scaling.py accelerator` instead times 10 million rows and a problem of letter's shape on the
default device, and compares mixed precision there with float64 on the CPU.
"""

import json
import resource
import subprocess
import sys

import jax
import numpy as np
from common import simulated, table, timed

from jaxnlm import NLMClassifier

BASE = {"rows": 100_000, "columns": 20, "classes": 3, "centres": 200}


def one(rows, columns, classes, centres):
    x, y, truth = simulated(rows, columns, classes, seed=0)
    _, cold = timed(lambda: NLMClassifier(centres).fit(x, y))
    model, warm = timed(lambda: NLMClassifier(centres).fit(x, y))
    gap = abs(model.predict_proba(x[:20_000]) - truth[:20_000]).mean()
    return warm, cold, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, gap


def growth():
    rows, base = [], None
    for size in [BASE, *(BASE | {name: 10 * value} for name, value in BASE.items())]:
        # A process each, so that each has its own peak.
        done = subprocess.run(
            [sys.executable, __file__, json.dumps(size)], capture_output=True, check=True
        )
        warm, cold, memory, gap = json.loads(done.stdout)
        base = base or warm
        rows.append(
            [
                *(f"{v:,}" for v in size.values()),
                f"{warm:.1f} / {cold:.1f}",
                f"{warm / base:.1f}×",
                f"{memory:.2f}",
                f"{gap:.4f}",
            ]
        )
    table(
        [*BASE, "s, warm / cold", "against the first", "peak GiB", "mean error in probability"],
        rows,
    )


def accelerator():
    x, y, _ = simulated(16_000, 16, 6, seed=0)
    mixed = NLMClassifier().fit(x, y).predict_proba(x)
    with jax.default_device(jax.devices("cpu")[0]):
        gaps = abs(mixed - NLMClassifier(precision="float64").fit(x, y).predict_proba(x))
    print(
        f"{jax.devices()[0].device_kind}: mixed against the CPU's float64, "
        f"mean {gaps.mean():.0e}, largest {np.max(gaps):.0e}",
        flush=True,
    )
    for size in [(16_000, 16, 26, 2048), (10_000_000, 20, 3, 200)]:
        print(
            "rows, columns, classes, centres",
            size,
            "warm {:.1f} s, cold {:.1f} s".format(*one(*size)),
            flush=True,
        )


if __name__ == "__main__":
    if sys.argv[1:] == ["accelerator"]:
        accelerator()
    elif sys.argv[1:]:
        print(json.dumps(one(**json.loads(sys.argv[1]))))
    else:
        growth()
