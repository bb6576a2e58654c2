import re

import numpy as np
import pandas as pd

import jaxnlm
from jaxnlm import plots

LABELS = np.array(["<script>alert(1)</script>", r"$\bad{$", "_hidden"])


def test_the_page_is_self_contained_and_text_stays_text(Classifier, blobs, tmp_path):
    frame, y = pd.DataFrame(blobs[0], columns=["<b>a</b>", r"$\worse$"]), LABELS[blobs[1]]
    jaxnlm.write_report(Classifier().fit(frame, y), frame, y, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page and "<b>" not in page and "&lt;script&gt;" in page
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * 5


def test_plots_show_the_model(blobs):
    x, y = blobs[0], LABELS[blobs[1]]
    model = jaxnlm.NLMClassifier().fit(x, y)
    cells = plots.confusion(model, x, y).axes[0].images[0].get_array()
    assert cells.trace() == (model.predict(x) == y).sum() and cells.sum() == 90
    (legend,) = plots.regions(model, x, y).legends
    assert [text.get_text() for text in legend.get_texts()] == [*sorted(LABELS), "centres"]
    basis = jaxnlm.som_basis(x, 7)
    assert len(plots.som(basis, x, y).axes[0].patches) == 3 * basis.mask.sum()
