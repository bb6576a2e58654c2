"""A model's facts, laid out for a terminal or a notebook."""

import dataclasses
from itertools import pairwise
from typing import Any

from .facts import Facts

_MOST_COLUMNS = 60
_WEIGHTS = {
    "none": "independent, and not weighted",
    "frequency": "repeated rows and whole weights are real counts",
    "importance": "importance weights, whose scale does not matter",
    "copies": "repeated rows and whole weights are copies, since they do not differ in label",
    "overdispersed": "repeated rows and whole weights are counts, but of observations that weigh more than 1",
    "groups": "in {groups:,} groups{by}, each left out whole",
    "clumps": "in {groups:,} clumps of near copies that share a label, each left out whole",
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


def shown(value: Any) -> str:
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
    cells = [[shown(cell) for cell in row] for row in rows]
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
                ("rows", self._reading()),
                *(
                    [("class weights", "added to the intercepts after the fit")]
                    * facts["class_weighted"]
                ),
                ("route", _ROUTES[facts["route"]]),
                ("fit", facts["status"]),
                ("leave-one-out error", self._error()),
                ("error of a constant", f"{facts['constant_error']:.1%}"),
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

    def _reading(self) -> str:
        repeats = self.facts["repeats"]
        by = f" by column {repeats['column']!r}" if repeats["column"] else ""
        words = _WEIGHTS[self.facts["weights"]].format(groups=repeats["groups"], by=by)
        worth = sum(self.facts["totals"]) / repeats["dispersion"]
        return words + f"; worth {worth:,.0f} independent ones" * (repeats["dispersion"] != 1)

    def _error(self) -> str:
        error, bounds = self.facts["error"], self.facts["left_out_error"]
        span = " to ".join(f"{bound:.1%}" for bound in bounds or ())
        if error is None:  # an earlier format
            return f"{span}, which is optimistic" if span else "not recorded"
        rows = self.facts.get("left_out_sample")
        return f"{error:.1%} (95% interval {span})" + (
            f", from a sample of {rows:,} rows" if rows else ""
        )

    def __repr__(self) -> str:
        lines = []
        for title, rows in self.sections(_MOST_COLUMNS).items():
            lines += [title, *aligned(rows), ""] if rows else []
        return "\n".join(lines + (["Formula", self.formula] if self.formula else [])).rstrip()

    def _repr_html_(self) -> str:
        import jinja2

        return jinja2.Template(_HTML, autoescape=True).render(
            sections=self.sections(10 * _MOST_COLUMNS), formula=self.formula, shown=shown
        )
