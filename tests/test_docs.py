"""The manual's Python examples run, each page in one namespace, and its reference is current."""

import re
import sys
from pathlib import Path

import jax
import pytest
from helpers import python

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.S | re.M)
PAGES = [
    pytest.param(page, marks=[pytest.mark.slow] * (page.stem in ("research", "terms")))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if EXAMPLE.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {}
    try:
        for example in EXAMPLE.findall(page.read_text("utf-8")):
            exec(compile(example, page.name, "exec"), scope)
    finally:
        jax.config.update("jax_enable_x64", False)


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="signatures print differently")
def test_the_reference_matches_the_docstrings():
    assert python((ROOT / "docs" / "make_api.py").read_text("utf-8")) == (
        ROOT / "docs" / "api.md"
    ).read_text("utf-8")
