"""Reading a 150 MB CSV beside pandas, and the memory of `jaxnlm predict` as a file grows."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import table

READERS = {
    "pandas.read_csv": ("import pandas as pd", "pd.read_csv(path)"),
    "jaxnlm, to a typed matrix": (
        """from jaxnlm._tables import delimited, kinds, reading, targets
from jaxnlm._runtime import cluster, threads
import numpy as np, pyarrow as pa; pa.array([1])""",
        """with threads.shared_work():
    rows, group = reading.read_table(reading.Source(path)), cluster.Group()
    labels = targets.read_targets(targets.observations(rows, np.arange(rows.shape[0]) % 2), group, "y")
    kinds.infer_schema(rows, labels, group, kinds.Wishes(), False)""",
    ),
}
PREDICT = (
    "from jaxnlm._cli.main import cli",
    "cli.main(['predict', sys.argv[2], path, '-o', path + '.out'], standalone_mode=False)",
)
SCRIPT = """
import sys, time
def peak(): return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 2**10
{}
path, before, start = sys.argv[1], peak(), time.perf_counter()
{}
print(time.perf_counter() - start, peak() - before, peak())
"""


def measured(parts, *paths):
    """The least seconds of three runs, and the MiB above those of the imports, and in all."""
    command = [sys.executable, "-c", SCRIPT.format(*parts), *paths]
    seconds, own, whole = min(
        [*map(float, subprocess.check_output(command).split())] for _ in range(3)
    )
    return f"{seconds:.2f}", f"{own:.0f}", f"{whole:.0f}"


def frame(n):
    rng = np.random.default_rng(0)
    own = pd.DataFrame(rng.normal(size=(n, 14)).round(5)).add_prefix("x")
    return own.assign(
        count=rng.integers(1000, size=n),
        shop=rng.choice([f"shop {k}" for k in range(50)], n),
        day=pd.to_datetime(rng.integers(18_000, 20_000, n), unit="D"),
        label=np.where(own["x0"] * own["x1"] + rng.logistic(size=n) > 0, "yes", "no"),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        path, model, rows = Path(scratch, "t.csv"), Path(scratch, "m.npz"), []
        frame(2000).to_csv(path, index=False)
        subprocess.run(
            [sys.executable, "-m", "jaxnlm", "fit", path, "-o", model],
            check=True,
            capture_output=True,
        )
        for n in (260_000, 1_040_000):
            frame(n).to_csv(path, index=False)
            size = f"{path.stat().st_size / 1e6:.0f} MB"
            rows.append(["`jaxnlm predict`", size, *measured(PREDICT, path, model)])
        rows += [[name, size, *measured(parts, path)] for name, parts in READERS.items()]
    table(["task", "file", "seconds", "peak MiB, above imports", "in all"], rows)
