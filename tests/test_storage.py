import datetime
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import python, smooth
from numpy.testing import assert_allclose

import jaxnlm

FORMATS = Path(__file__).parent / "formats"


@pytest.fixture
def saved(blobs, tmp_path):
    jaxnlm.save(jaxnlm.NLMClassifier().fit(*blobs), tmp_path / "m.npz")
    return tmp_path / "m.npz"


def test_a_loaded_model_is_whole(Classifier, blobs, tmp_path):
    x = blobs[0]
    model = Classifier(class_weight={0: 3}).fit(*blobs)
    jaxnlm.save(model, tmp_path / "no-suffix")
    loaded = jaxnlm.load(tmp_path / "no-suffix")
    assert (loaded.predict_proba(x) == model.predict_proba(x)).all()
    assert np.array_equal(loaded.predict_interval(x), model.predict_interval(x))
    assert str(loaded.summary()) == str(model.summary())


def test_the_file_does_not_grow_with_the_rows(tmp_path):
    for rows in (90, 3000):
        jaxnlm.save(jaxnlm.NLMClassifier(10).fit(*smooth(rows)[:2]), tmp_path / "m.npz")
        arrays = dict(np.load(tmp_path / "m.npz"))
        assert not any(rows in array.shape for array in arrays.values())
        assert arrays["weights"].shape[1] <= 1 + 2 + 2 * 64 + 10


def test_labels_that_would_not_come_back_are_refused(blobs, tmp_path):
    days = [datetime.date(2020, 1, 1 + k) for k in blobs[1]]
    with pytest.raises(TypeError, match="labels of type date"):
        jaxnlm.save(jaxnlm.NLMClassifier().fit(blobs[0], days), tmp_path / "m.npz")


@pytest.mark.filterwarnings("ignore:column")
@pytest.mark.parametrize("path", sorted(FORMATS.glob("*.npz")), ids=lambda path: path.stem)
def test_files_of_every_version_open(path):
    version, _, name = path.stem.partition("-")
    expected, model = json.loads((FORMATS / f"{version}.json").read_text()), jaxnlm.load(path)
    assert_allclose(model.predict_proba(expected["X"]), expected[name]["proba"], atol=1e-9)
    assert_allclose(model.predict_interval(expected["X"]), expected[name]["interval"], atol=1e-6)
    assert "degrees of freedom" in str(model.summary())


def test_imports_are_light(saved):
    python(
        """
        import sys
        import jaxnlm, jaxnlm._cli.main
        assert not {"jax", "numpy"} & set(sys.modules)
        jaxnlm.sweep, jaxnlm.verify, jaxnlm.load(sys.argv[1]).predict([[0, 0]])
        assert not {"sklearn", "pandas", "matplotlib", "duckdb"} & set(sys.modules)
        from jax._src.xla_bridge import backends_are_initialized
        assert not backends_are_initialized()
        """,
        saved,
    )


def rewrite(path, **changes):
    np.savez(path, **dict(np.load(path)) | changes)


def newer(path):
    header = json.loads(np.load(path)["header"].tobytes()) | {"version": 99}
    rewrite(path, header=np.frombuffer(json.dumps(header).encode(), np.uint8))


def flipped(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def bomb(path):
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("extra.npy", bytes(2**27))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "truncated"),
        (lambda path: path.write_text("a,b"), "not a jaxnlm model"),
        (lambda path: rewrite(path, weights=np.array([print], object)), "allow_pickle"),
        (lambda path: rewrite(path, weights=np.ones((2, 3))), "do not fit"),
        (flipped, "corrupt"),
        (newer, "version 99.*upgrade"),
        (bomb, "too large"),
    ],
)
def test_damaged_files_are_refused(saved, damage, message):
    damage(saved)
    with pytest.raises(jaxnlm.ModelFileError, match=message):
        jaxnlm.load(saved)


def test_a_formula_that_cannot_be_written_is_refused_on_loading(tmp_path):
    arrays = dict(np.load(FORMATS / "v2-product.npz"))
    header = json.loads(arrays["header"].tobytes())
    header["columns"][0]["name"] = []
    np.savez(
        tmp_path / "m.npz", **arrays | {"header": np.frombuffer(json.dumps(header).encode(), "u1")}
    )
    with pytest.raises(jaxnlm.ModelFileError):
        jaxnlm.load(tmp_path / "m.npz")


def test_an_interrupted_save_leaves_the_old_file(saved, monkeypatch):
    before, model = saved.read_bytes(), jaxnlm.load(saved)

    def interrupted(file, **_):
        file.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(np, "savez", interrupted)
    with pytest.raises(KeyboardInterrupt):
        jaxnlm.save(model, saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]
