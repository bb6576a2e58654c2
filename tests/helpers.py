import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd

import jaxnlm


def problem(n=60, m=4, classes=3, symmetric=True, seed=0):
    rng = np.random.default_rng(seed)
    design = np.column_stack([np.ones(n), rng.normal(size=(n, m))])
    y = (design @ rng.normal(size=(m + 1, classes)) + rng.gumbel(size=(n, classes))).argmax(1)
    y[:classes] = np.arange(classes)
    return jaxnlm.Problem(design, np.eye(classes)[y], jaxnlm.ridge_penalty(m, symmetric))


def smooth(n, classes=3, columns=2, seed=0):
    """Inputs, labels and the true probabilities of a smooth model."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, columns))
    eta = 2 * np.sin(x[:, :1] * 1.2 + np.arange(classes) * 2) + x[:, 1:2] * np.cos(
        np.arange(classes) * 1.3
    )
    return (
        x,
        (eta + rng.gumbel(size=eta.shape)).argmax(1),
        np.exp(eta) / np.exp(eta).sum(1, keepdims=True),
    )


def python(code, *arguments, **options):
    """The standard output of a script in a new process."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def loans(n=500, classes=2, seed=0):
    """A frame with a gap, a date, a small and a large category and an identifier; and its labels."""
    rng = np.random.default_rng(seed)
    x, grade, shop = rng.normal(size=(n, 3)), rng.integers(3, size=n), rng.integers(110, size=n)
    frame = pd.DataFrame(
        {
            "loan_id": [f"L{seed}-{k}" for k in range(n)],
            "debt": np.where(np.arange(n) % 9, x[:, 0], np.nan),
            "age": 45 + 12 * x[:, 1],
            "opened": pd.to_datetime((18_000 + 300 * x[:, 2]).round(), unit="D"),
            "grade": np.array(["good", "Zürich fair", "poor"])[grade],
            "shop": [f"s{k}" for k in shop],
        }
    )
    eta = 2 * x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + grade - 1 + np.cos(shop)
    eta = np.outer(eta, np.arange(classes)) + rng.gumbel(size=(n, classes))
    return frame, np.array(["repaid", "unpaid", "late"])[eta.argmax(1)]
