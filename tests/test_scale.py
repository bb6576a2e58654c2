import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import python, smooth
from numpy.testing import assert_allclose

import jaxnlm


@pytest.mark.slow
def test_a_streamed_fit_uses_every_row_in_any_order(Classifier, tmp_path, monkeypatch):
    monkeypatch.setattr("jaxnlm._runtime.plan.SAMPLE_ROWS", 1000)
    x, y, truth = smooth(30_000)
    mapped = np.memmap(tmp_path / "x", np.float64, "w+", shape=x.shape)
    mapped[:] = x
    model = Classifier().fit(mapped, y)
    proba = model.predict_proba(mapped)
    assert model.route_ == "streamed"
    # The intercepts' score equations hold only over the rows that were fitted.
    assert_allclose(proba.sum(0), np.bincount(y), atol=2)
    assert abs(proba - truth).mean() < (0.015 if Classifier is jaxnlm.NLMClassifier else 0.08)
    assert_allclose(Classifier().fit(x[::-1], y[::-1]).predict_proba(x), proba, atol=1e-6)


def test_mixed_precision_agrees_with_float64():
    x, y, _ = smooth(3000, 4)
    mixed, double = (
        jaxnlm.NLMClassifier(precision=p).fit(x, y).predict_proba(x) for p in ("mixed", "float64")
    )
    assert 0 < abs(mixed - double).mean() < 1e-3


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
@pytest.mark.slow
def test_under_a_memory_cap_large_jobs_run_and_impossible_ones_are_refused():
    python("""
        import resource, time
        import numpy as np, jaxnlm
        resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30, 3 * 2**30))
        rng = np.random.default_rng(0)
        x = rng.normal(size=(20_000, 50))
        y = (3 * x[:, :10] + rng.gumbel(size=(20_000, 10))).argmax(1)
        try:
            jaxnlm.NLMClassifier(n_basis=16_000).fit(x, y)
        except MemoryError as error:
            assert "GiB" in str(error) and "lower n_basis" in str(error)
        else:
            raise AssertionError("not refused")
        assert jaxnlm.NLMClassifier().fit(x, y).score(x, y) > 0.6
    """)


def mixed():
    """Numbers, a word that only some classes have, and a large category."""
    x, y, _ = smooth(3000, 4)
    word = np.where((y == 3) & (x[:, 0] > 0), "rare", np.where(x[:, 1] > 0, "up", "Down"))
    shop = [f"s{k}" for k in (7 * np.arange(3000) + y) % 120]
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "word": word, "shop": shop}), y


WORKER = """
import os, sys, time
import jax, numpy as np
from test_scale import mixed
import jaxnlm, jaxnlm._runtime.plan, jaxnlm._classifiers.trials

rank, port, folder, mode = int(sys.argv[1]), sys.argv[2], sys.argv[3], sys.argv[4]
jax.distributed.initialize(
    f"127.0.0.1:{port}", 2, rank, coordinator_bind_address=f"127.0.0.1:{port}",
    cluster_detection_method="deactivate", heartbeat_timeout_seconds=10,
)
jaxnlm._runtime.plan.SAMPLE_ROWS = 900
x, y = mixed()
own = np.array_split(np.argsort(y), [1000])[rank]  # unequal shares, each lacking some class
if mode == "raise" and rank == 1:
    y = np.where(np.arange(3000) == own[0], np.nan, y)
if mode == "run" and rank == 1:
    time.sleep(3)
if mode == "die" and rank == 1:
    jaxnlm._classifiers.trials.Trials.fit = lambda *_: os._exit(9)
model = jaxnlm.NLMClassifier(distributed=True).fit(x.iloc[own], y[own])
np.save(f"{folder}/{rank}.npy", model.predict_proba(x))
"""


def launch(folder, mode):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = {
        "cwd": Path(__file__).parent,
        "stderr": subprocess.PIPE,
        "text": True,
        "env": os.environ | {"JAX_PLATFORMS": "cpu"},
    }
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", WORKER, str(k), str(port), str(folder), mode], **options
        )
        for k in range(2)
    ]
    try:
        return [(worker.communicate(timeout=240)[1], worker.returncode) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()


def test_two_processes_match_one(tmp_path, monkeypatch):
    for errors, status in launch(tmp_path, "run"):
        assert status == 0, errors[-3000:]
    monkeypatch.setattr("jaxnlm._runtime.plan.SAMPLE_ROWS", 900)
    x, y = mixed()
    first, second = (np.load(tmp_path / f"{k}.npy") for k in range(2))
    assert (first == second).all()
    assert_allclose(first, jaxnlm.NLMClassifier().fit(x, y).predict_proba(x), atol=2e-3)


def test_an_error_in_one_process_is_named_in_both(tmp_path):
    for errors, status in launch(tmp_path, "raise"):
        assert status != 0 and "is missing (NaN)" in errors, errors[-2000:]


@pytest.mark.slow
def test_a_dead_process_is_an_error_not_a_hang(tmp_path):
    (errors, status), (_, killed) = launch(tmp_path, "die")
    assert killed == 9 and status != 0 and not list(tmp_path.iterdir())
    assert re.search("gloo|heartbeat|coordination", errors, re.I), errors[-2000:]
