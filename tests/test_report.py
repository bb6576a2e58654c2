import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import loans

import jaxnlm
from jaxnlm import plots

LABELS = np.array(["<script>alert(1)</script>", r"$\bad{$", "_hidden"])


def written(folder, model, *rows, **options):
    jaxnlm.write_report(model, *rows, folder / "report.html", **options)
    return (folder / "report.html").read_text("utf-8")


def test_the_page_is_self_contained_and_text_stays_text(Classifier, blobs, tmp_path):
    frame, y = pd.DataFrame(blobs[0], columns=["<b>a</b>", r"$\worse$"]), LABELS[blobs[1]]
    model = Classifier().fit(frame, y)
    page = written(tmp_path, model, frame, y)
    assert "<script" not in page and "<b>" not in page and "&lt;script&gt;" in page
    assert set(re.findall(r'(?:src|href)="(.{10})', page)) == {"data:image"}
    assert "Decision regions" not in page
    assert "Decision regions" in written(tmp_path, model, frame, y, show_rows=True)


def test_the_page_tells_the_truth_about_a_rare_outcome_that_it_cannot_predict(tmp_path):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(800, 3)), np.where(rng.random(800) < 0.05, "bad", "good")
    model = jaxnlm.NLMClassifier().fit(x[:500], y[:500])
    first = written(tmp_path, model, x[:500], y[:500], test=(x[500:], y[500:])).split("</header>")[
        0
    ]
    assert "not clearly better or worse than always quoting" in first and "300\ntest rows" in first
    assert "the error rate says little" in first and "λ" not in first and ">bad<" in first


def test_left_out_rows_that_tie_do_not_rank_backward(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(600, 1))
    y = rng.random(600) < np.where(x[:, 0], 0.4, 0.15)
    model = jaxnlm.NLMClassifier(structure="linear", class_weight="balanced").fit(x, y)
    page, auc = written(tmp_path, model, x, y), jaxnlm.evaluate(model, x, y).auc.value
    assert float(re.search(r"another row ([\d.]+)%", page)[1]) == pytest.approx(100 * auc, abs=1)
    assert "better than always" in page and "worse than a linear logit.</strong> The diff" in page
    assert "too high or too low" not in page


def test_suspects_go_by_their_own_id(blobs, tmp_path):
    frame, y = pd.DataFrame(blobs[0], index=np.arange(90) + 700).add_prefix("x"), blobs[0][:, 0] > 1
    y[row := blobs[0][:, 0].argmax()] = False
    named = frame.assign(case_id=[f"C-{k}" for k in range(90)])
    for table, name in ((frame, f"row {700 + row}"), (named, f"C-{row}")):
        model = jaxnlm.NLMClassifier(structure="linear").fit(table, y)
        assert f">{name}</td>" in written(tmp_path, model, table, y)


def test_in_a_browser_the_page_is_short_and_fits_any_screen(tmp_path):
    browser = (
        os.environ.get("JAXNLM_BROWSER")
        or shutil.which("chromium")
        or shutil.which("google-chrome")
    )
    if not browser:
        pytest.skip("there is no browser: install Chromium, or set JAXNLM_BROWSER")
    from playwright.sync_api import sync_playwright

    frame, y = loans()
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 125))).add_prefix("n" * 60)
    frame = frame.rename(columns={"grade": "等級 درجة"}).join(noise)
    written(tmp_path, jaxnlm.NLMClassifier().fit(frame, y), frame, y)
    with sync_playwright() as tools, tools.chromium.launch(executable_path=browser) as window:
        page, events = window.new_page(offline=True), []
        page.on("request", lambda request: events.append(request.url[:5]))
        page.on("console", lambda message: events.append(message.text))
        for width, tallest in ((1280, 3600), (375, 8500)):
            page.set_viewport_size({"width": width, "height": 800})
            page.goto((tmp_path / "report.html").as_uri())
            size = page.evaluate(
                "[document.documentElement.scrollWidth, document.body.scrollHeight]"
            )
            assert size[0] <= width and size[1] < tallest
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            assert width < 1000 or page.locator("header").bounding_box()["height"] < 760
        assert set(events) <= {"file:", "data:"} and "等級 درجة" in page.inner_text("header")
        assert page.locator("h2").all_inner_texts()[-1] == "Technical details"


def test_plots_show_the_model(blobs):
    x, y = blobs[0], LABELS[blobs[1]]
    model = jaxnlm.NLMClassifier().fit(x, y)
    cells = plots.confusion(model, x, y).axes[0].images[0].get_array()
    assert cells.trace() == (model.predict(x) == y).sum() and cells.sum() == 90
    (legend,) = plots.regions(model, x, y).legends
    assert [text.get_text() for text in legend.get_texts()] == [*sorted(LABELS), "centres"]
    false, true = plots.roc(model, x, y).axes[0].lines[1].get_data()
    area = jaxnlm.evaluate(model, x, y).classes[min(LABELS)].auc.value
    assert np.trapezoid(true, false) == pytest.approx(area)
    mesh = plots.interactions(model, x).axes[0].collections[0].get_array()
    assert (mesh[..., None] == model.interactions(x)[0].log_odds).all((0, 1)).any()
    basis = jaxnlm.som_basis(x, 7)
    assert len(plots.som(basis, x, y).axes[0].patches) == 3 * basis.mask.sum()
