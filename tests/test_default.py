"""The stages of the default search."""

import numpy as np
import scipy.optimize
from helpers import smooth
from numpy.testing import assert_allclose

from jaxnlm import NLMClassifier


def test_the_scales_descend_the_true_gradient(monkeypatch):
    slopes = []

    def probe(objective, start, **_):
        objective(start + 0.3)  # the fits are rough, and the first starts from afar
        value, gradient = objective(start + 0.3)
        steps = 0.01 * np.eye(len(start))[:6]
        slopes.extend(
            [gradient[:6], [(objective(start + 0.3 + s)[0] - value) / 0.01 for s in steps]]
        )

    monkeypatch.setattr(scipy.optimize, "minimize", probe)
    NLMClassifier().fit(*smooth(150)[:2])
    assert abs(slopes[0]).min() > 0.1
    assert_allclose(*slopes, rtol=0.05, atol=0.05)


def test_centres_grow_for_fine_detail_and_not_for_a_plain_rule():
    x = np.random.default_rng(0).random((5000, 2))
    fine, plain = np.sin(22 * x).prod(1) > 0, x[:, 0] > x[::-1, 1]
    grown, kept = (NLMClassifier().fit(x[:3000], y[:3000]) for y in (fine, plain))
    assert grown.model_.facts["settings"]["m"] > 500 > kept.model_.facts["settings"]["m"]
    assert grown.score(x[3000:], fine[3000:]) > 0.8
