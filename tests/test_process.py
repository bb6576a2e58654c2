"""What a fit does to its process, its cache and its files, and what those may do to it."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
import threadpoolctl
from helpers import python
from numpy.testing import assert_allclose
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression

import jaxnlm
from jaxnlm._runtime import memory, store
from jaxnlm._tables.writing import write_table

linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and folders")


@pytest.mark.filterwarnings("ignore:column")
def test_a_class_without_weight_keeps_its_column(Classifier, blobs, tmp_path):
    (x, y), weights = blobs, 1.0 * (blobs[1] != 0)
    model = Classifier().fit(x, y, weights)
    jaxnlm.save(model, tmp_path / "m")
    proba = jaxnlm.load(tmp_path / "m").predict_proba(x)
    assert model.classes_.tolist() == [0, 1, 2] and not proba[:, 0].any()
    assert_allclose(proba[:, 1:], Classifier().fit(x[y > 0], y[y > 0]).predict_proba(x), atol=1e-6)
    voters = [("ours", Classifier()), ("theirs", LogisticRegression())]
    vote = VotingClassifier(voters, voting="soft").fit(x, y, sample_weight=weights)
    assert vote.score(x, y, weights) > 0.8


def test_a_random_state_object_is_a_seed(Classifier, blobs):
    assert Classifier(random_state=np.random.RandomState(3)).fit(*blobs).score(*blobs) > 0.8


@pytest.mark.slow
def test_fits_in_threads_give_blas_its_threads_back(blobs):
    def limits():
        return [own["num_threads"] for own in threadpoolctl.threadpool_info()]

    def fit(delay):
        def terms(x):
            entered[delay].set()
            assert delay or min(limits()) == 1
            assert (entered[1] if delay == 0 else left).wait(60)
            return jaxnlm.LinearTerm(np.zeros(2), np.ones(2))

        assert delay == 0 or entered[0].wait(60)
        jaxnlm.NLMClassifier(terms=terms).fit(*blobs)
        left.set()

    jaxnlm.NLMClassifier(structure="linear").fit(*blobs)
    *entered, left = (threading.Event() for _ in range(3))
    before = limits()
    with ThreadPoolExecutor(2) as pool:
        [*pool.map(fit, [0, 1])]  # the first to start ends first
    assert limits() == before


@linux
def test_a_fit_after_a_fork_is_an_error_not_a_hang():
    assert "spawn" in python("""
        import os, jaxnlm, jax
        jax.numpy.ones(3).sum()
        if not os.fork():
            try:
                jaxnlm.NLMClassifier().fit([[0], [1], [2], [3]], [0, 0, 1, 1])
            except RuntimeError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """)


@linux
@pytest.mark.parametrize(
    ("membership", "file"),
    [
        ("0::/slurm/job/step", "slurm/job/memory.max"),
        ("4:memory:/a", "memory/a/memory.limit_in_bytes"),
    ],
)
def test_the_limits_of_control_groups_are_respected(membership, file, tmp_path, monkeypatch):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("1000\n")
    (tmp_path / "own").write_text(membership)
    monkeypatch.setattr(memory, "_MEMBERSHIPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    assert memory.free_memory() == 0


FIT = """
import jax, sys
from jaxnlm._cli.main import cli
events = []
jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))
cli.main(["fit", "-", "-o", sys.argv[1]], standalone_mode=False)
print(sum("backend_compile" in name for name in events))
"""


@linux
def test_a_later_process_compiles_only_what_was_damaged(blobs, tmp_path):
    text = "a,b,label\n" + "".join(f"{a},{b},{y}\n" for (a, b), y in zip(*blobs, strict=True))

    def fit():
        env = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        summary, _, count = (
            python(FIT, tmp_path / "m", input=text, env=env).strip().rpartition("\n")
        )
        return summary, int(count)

    summary, count = fit()
    entry = min((tmp_path / "jaxnlm").iterdir(), key=lambda path: path.stat().st_size)
    entry.write_bytes(entry.read_bytes()[:-50])
    again, fewer = fit()
    assert again == summary and 0 < fewer <= count
    assert fit() == (summary, 0) and (tmp_path / "jaxnlm").stat().st_mode & 0o077 == 0


@linux
def test_the_cache_is_capped_private_and_optional(blobs, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    folder, built = tmp_path / "jaxnlm", jax.jit(abs).lower(1.0).compile
    store.kept("first", built)
    (first,) = folder.iterdir()
    monkeypatch.setattr(store, "_MOST_BYTES", 1.5 * first.stat().st_size)
    store.kept("second", built)
    assert len([*folder.iterdir()]) == 1 and not first.exists()
    assert store.kept("second", lambda: None)(-2.0) == 2
    folder.chmod(0o777)
    assert store.kept("second", lambda: None) is None
    monkeypatch.setenv("JAXNLM_NO_CACHE", "1")
    assert not store.is_on()


@linux
def test_a_signal_while_writing_leaves_nothing(tmp_path):
    script = """
import os, signal
from jaxnlm._runtime.files import replacing
with replacing("out") as path:
    path.write_text("half")
    os.kill(os.getpid(), signal.SIGTERM)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, timeout=60)
    assert done.returncode == -signal.SIGTERM and not [*tmp_path.iterdir()]


@linux
def test_a_full_disk_is_one_error(tmp_path):
    (tmp_path / "out.xlsx").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space"):
        write_table([[("a", [1.0])]], str(tmp_path / "out.xlsx"), False)
