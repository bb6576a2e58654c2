"""Time and peak memory as the rows, columns, classes and centres grow. It needs no outside data."""

import json
import resource
import subprocess
import sys

import pandas as pd
from common import simulated, table, timed

from jaxnlm import NLMClassifier

BASE = {"rows": 100_000, "columns": 20, "classes": 3, "centres": 200, "levels": 0}


def one(rows, columns, classes, centres, levels=0):
    x, y, truth = simulated(rows, columns, classes, seed=0)
    if levels:
        x = pd.DataFrame(x).add_prefix("x").assign(shop=[f"s{k % levels}" for k in range(rows)])
    model, seconds = timed(lambda: NLMClassifier(centres).fit(x, y))
    gap = abs(model.predict_proba(x[:20_000]) - truth[:20_000]).mean()
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, gap


def growth():
    rows, base = [], None
    sizes = [BASE, *(BASE | {name: 10 * value} for name, value in BASE.items() if value)]
    for size in [*sizes, BASE | {"rows": 1_000_000, "levels": 100_000}]:
        # A process each, so that each has its own peak.
        done = subprocess.run(
            [sys.executable, __file__, json.dumps(size)], capture_output=True, check=True
        )
        seconds, memory, gap = json.loads(done.stdout)
        base = base or seconds
        rows.append(
            [
                *(f"{v:,}" for v in size.values()),
                f"{seconds:.1f}",
                f"{seconds / base:.1f}×",
                f"{memory:.2f}",
                f"{gap:.4f}",
            ]
        )
    table(
        [*BASE, "seconds, cold", "against the first", "peak GiB", "mean error in probability"],
        rows,
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(one(**json.loads(sys.argv[1]))))
    else:
        growth()
