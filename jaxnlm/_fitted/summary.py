"""A model's facts, laid out for a terminal or a notebook."""

import dataclasses
from itertools import pairwise
from typing import Any

from .facts import Facts

_MOST_COLUMNS = 60
_WEIGHTS = {
    "none": "none",
    "frequency": "counts, read as repeated rows",
    "importance": "not whole numbers, read as importance weights",
}
_ROUTES = {
    "exact": "exact: dense curvature and exact criteria",
    "matrix-free": "matrix-free: criteria and posterior are approximate",
    "streamed": "streamed: searched on a sample, fitted to every row; criteria and posterior are approximate",
    "evolved": "the evolved network's own weights, without a final fit",
}
_SETTINGS = {
    "m": "centres",
    "centres": "placed by",
    "units": "product units",
    "search": "search",
    "generations": "generations",
    "fitness": "fitness",
    "width": "width",
    "roughness": "roughness, from Gaussian (0) to Matérn (1)",
    "nu": "ν",
    "linear_share": "linear share of the prior",
    "criterion": "chosen by",
    "centres_on_rows": "centres equal to a training row",
}
_CRITERIA = {
    "gic": "GIC",
    "gbic": "GBIC",
    "alo": "ALO",
    "deviance": "deviance",
    "edf": "degrees of freedom",
}
_HTML = """{% for title, rows in sections.items() if rows %}<section><h3>{{ title }}</h3><table>
{% for row in rows %}<tr>{% for cell in row %}<td style="text-align:left">{{ shown(cell) }}</td>{% endfor %}</tr>
{% endfor %}</table></section>
{% endfor %}{% if formula %}<section><h3>Formula</h3><pre>{{ formula }}</pre></section>{% endif %}"""


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    # Control characters in a label or a name must not act on the terminal.
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def _stages(losses: dict[str, float | None]) -> list[tuple[Any, ...]]:
    known = [(name, loss) for name, loss in losses.items() if loss is not None]
    gains = ["", *(f"{after - before:+.4f}" for (_, before), (_, after) in pairwise(known))]
    return [(*stage, gain) for stage, gain in zip(known, gains, strict=False)]


def aligned(rows: list[Any]) -> list[str]:
    """Indented lines, in which the rows' cells form columns."""
    cells = [[_shown(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


@dataclasses.dataclass(frozen=True, repr=False)
class Summary:
    """Print it, display it in a notebook, or read `facts`, which is plain data."""

    facts: Facts
    formula: str | None = None

    def sections(self, most_columns: int | None = None) -> dict[str, list[tuple[Any, ...]]]:
        """Titled tables."""
        facts, settings = self.facts, self.facts["settings"]
        columns = sorted(facts["columns"], key=lambda column: -column["importance"])
        rows = [
            (c["name"], f"{c['importance']:.1%}", c["treatment"]) for c in columns[:most_columns]
        ]
        if len(rows) < len(columns):
            rows.append(
                (f"and {len(columns) - len(rows)} more", "", "listed in the summary's facts")
            )
        floor = [("note", "λ is at its floor")] if settings.get("at_floor") else []
        return {
            f"{facts['model']} classifier": [
                ("observations", float(sum(facts["totals"]))),
                ("sample weights", _WEIGHTS[facts["weights"]]),
                *(
                    [("class weights", "added to the intercepts after the fit")]
                    * facts["class_weighted"]
                ),
                ("route", _ROUTES[facts["route"]]),
                ("fit", facts["status"]),
                ("leave-one-out error", self._error()),
            ],
            "Classes": list(zip(facts["classes"], facts["totals"], strict=True)),
            "Leave-one-out log loss after each stage": _stages(settings.get("stages", {})),
            "Terms, and the λ of each": [(t["description"], t["lam"]) for t in facts["terms"]],
            "Settings": [
                (label, settings[key]) for key, label in _SETTINGS.items() if key in settings
            ]
            + floor,
            "Criteria": [
                (label, facts["criteria"][key])
                for key, label in _CRITERIA.items()
                if facts["criteria"][key] is not None
            ],
            "Columns, by importance": rows,
        }

    def _error(self) -> str:
        if self.facts["left_out_error"] is None:
            return "no estimate: too many rows have a high leverage, so use held-out rows"
        low, high = (f"{bound:.1%}" for bound in self.facts["left_out_error"])
        span = low if low == high else f"{low} to {high}"
        if rows := self.facts.get("left_out_sample"):
            span += f" in a sample of {rows:,} rows"
        return f"{span} (somewhat optimistic: the settings were chosen on these rows)"

    def __repr__(self) -> str:
        lines = []
        for title, rows in self.sections(_MOST_COLUMNS).items():
            lines += [title, *aligned(rows), ""] if rows else []
        return "\n".join(lines + (["Formula", self.formula] if self.formula else [])).rstrip()

    def _repr_html_(self) -> str:
        import jinja2

        return jinja2.Template(_HTML, autoescape=True).render(
            sections=self.sections(10 * _MOST_COLUMNS), formula=self.formula, shown=_shown
        )
