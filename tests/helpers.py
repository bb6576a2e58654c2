import subprocess
import sys
import textwrap

import numpy as np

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
