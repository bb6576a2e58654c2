"""One self-contained HTML page about a model and its training data."""

import base64
import os
import warnings
from functools import partial
from typing import Any

import jinja2

from .. import plots
from .._fitted.model import model_of
from .._runtime.files import replacing
from .._tables.targets import observations
from ..plots.choices import candidates
from ..plots.drawing import png

_MOST_SUSPECTS = 20
_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{{ title }}</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; max-width: 1260px; margin: 2em auto; padding: 0 1em }
main { columns: 2 30em; column-gap: 3em } section { break-inside: avoid; overflow-x: auto }
h3 { margin: 1em 0 .3em } table { border-collapse: collapse }
td, th { padding: .15em 1.2em .15em 0; border-bottom: 1px solid #eee; text-align: left; vertical-align: top }
img { max-width: 100%; margin-top: 1.5em } pre { font-size: 12px }
</style></head><body>
<h1>{{ title }}</h1>
<main>{{ summary | safe }}
{% if suspects %}<section><h3>Suspect labels</h3><table>
<tr><th>where</th><th>label</th><th>its probability, left out</th><th>likeliest class</th></tr>
{% for row in suspects %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>{% endfor %}
</table></section>{% endif %}</main>
{% for name, image in images.items() %}<img alt="{{ name }}" src="data:image/png;base64,{{ image }}">
{% endfor %}</body></html>
"""


def write_report(
    model: Any,
    X: Any,
    y: Any,
    path: str | os.PathLike[str],
    sample_weight: Any = None,
    groups: Any = None,
) -> None:
    """Write the summary, the suspect labels and the plots of a model and the data that it was fitted to."""
    model, (table, y, sample_weight, groups) = (
        model_of(model),
        observations(X, y, sample_weight, groups),
    )
    left_out, suspects = model.posterior is not None, []
    if left_out:
        rows, classes = model.leave_one_out(table, y, sample_weight, groups), model.classes_
        suspects = [
            (
                table.row(k),
                classes[rows.codes[k]],
                f"{rows.proba[k, rows.codes[k]]:.1%}",
                classes[rows.proba[k].argmax()],
            )
            for k in rows.suspects()[:_MOST_SUSPECTS]
        ]
    wanted = [
        (partial(plots.regions, model, table, y), len(model.scaler.sources) > 1),
        (partial(plots.search, model), candidates(model)[1]),
        (partial(plots.effects, model, table), len(model.scaler.owners)),
        (partial(plots.calibration, model, table, y, left_out, sample_weight, groups), True),
        (partial(plots.confusion, model, table, y, left_out, sample_weight, groups), True),
    ]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the page's own text shows what the font lacks
        images = {
            plot.func.__name__: base64.b64encode(png(plot())).decode()
            for plot, applies in wanted
            if applies
        }
    title = "jaxnlm model" + (f" of {model.facts['target']}" if model.facts["target"] else "")
    page = jinja2.Template(_PAGE, autoescape=True).render(
        title=title, summary=model.summary()._repr_html_(), suspects=suspects, images=images
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
