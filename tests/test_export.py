import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers import loans, python
from numpy.testing import assert_allclose

import jaxnlm
from jaxnlm import NLMClassifier, ProductUnitClassifier

pytestmark = pytest.mark.filterwarnings("ignore:column")
MODELS = {
    "default": lambda: NLMClassifier(class_weight={"late": 3}),
    "product units": ProductUnitClassifier,
    "paper": lambda: NLMClassifier.paper(6),
    "own terms": lambda: NLMClassifier(terms=lambda x: jaxnlm.spline_basis(x[:, :2], 4).on(0, 1)),
}


@pytest.mark.parametrize("kind", MODELS)
def test_the_graph_predicts_from_raw_columns(kind, tmp_path):
    frame, y = loans(classes=3)
    model = MODELS[kind]().fit(frame, y)
    jaxnlm.export_onnx(model, tmp_path / "m.onnx")
    grades = ["", "unseen", " POOR ", "ZÜRICH FAIR", "N/A", "Zürich fair", "good"]
    new = loans(7, seed=1)[0].assign(grade=grades, age=[20, 1e9, np.nan, -5, 40, 50, 60])
    raw = new.assign(opened=new["opened"].to_numpy("M8[D]").astype(float))
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    for rows in (slice(None), slice(1)):
        feed = {own.name: raw[own.name].to_numpy()[rows] for own in session.get_inputs()}
        assert_allclose(
            session.run(["probabilities"], feed)[0], model.predict_proba(new[rows]), atol=1e-5
        )
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == sorted(set(y))


def test_a_first_format_model_runs_without_jax(tmp_path):
    model = jaxnlm.load(Path(__file__).parent / "formats" / "v1-kernel.npz")
    jaxnlm.export_onnx(model, tmp_path / "m.onnx")
    found = python(
        """
        import sys
        sys.modules["jax"] = sys.modules["jaxnlm"] = None
        import numpy as np, onnxruntime
        session = onnxruntime.InferenceSession(sys.argv[1])
        gaps = {"tensor(string)": [""], "tensor(double)": [np.nan]}
        print(session.run(None, {a.name: np.array(gaps[a.type]) for a in session.get_inputs()})[0].tolist())
        """,
        tmp_path / "m.onnx",
    )
    gaps = np.full((1, len(model.schema.columns)), np.nan)
    assert_allclose(json.loads(found), model.proba_of(gaps), atol=1e-5)
