"""A product-unit model as text that a person can read and Python can run."""

import keyword
import re

import numpy as np

from .._terms.additive import CategoryTerm
from .._terms.linear import LinearTerm
from .._terms.product import ProductTerm, product_parts
from .._terms.term import Sum
from .predictor import Predictor

_OTHER = "  # any other value"


def _variable(name: str) -> str:
    taken = keyword.iskeyword(name) or re.fullmatch(r"u\d+|X|log_odds|isnan", name)
    return name if name.isascii() and name.isidentifier() and not taken else f"X[{name!r}]"


def _inputs(model: Predictor) -> list[str]:
    columns, scaler = model.schema.columns, model.scaler
    names = []
    for k, low, high, median in zip(scaler.sources, *scaler.ranges, scaler.medians, strict=True):
        name = _variable(columns[k].name)
        tests = [
            f"({name} {sign} {end:.15g})"
            for sign, end in ((">", low), ("<=", high))
            if np.isfinite(end)
        ]
        names.append(
            f"({' * '.join(tests)} * {_minus(name, median)} + {median:.15g})" if tests else name
        )
    for k, code, above in zip(
        scaler.flag_sources, scaler.flag_codes, scaler.flag_above, strict=True
    ):
        name = _variable(columns[k].name)
        if above or np.isnan(code):
            names.append(f"({name} > {code:.15g})" if above else f"isnan({name})")
        else:
            names.append(f"({name} == {columns[k].levels[int(code)]!r})")
    return names


def _level_effects(
    model: Predictor, contrasts: np.ndarray
) -> list[tuple[str, list[dict[str, float]]]]:
    """For each large category, its name and, for each class, the effect of each level."""
    last, found = Sum.of(model.term).terms[-1], []
    if isinstance(last, CategoryTerm):
        parts = np.split(contrasts @ model.weights[:, -last.levels :], last.sizes.cumsum()[:-1], 1)
        for k, gain, part in zip(model.scaler.code_sources, last.gains, parts, strict=True):
            name, _, _, levels, *_ = model.schema.columns[k]
            effects = [
                dict(zip(levels, (gain * row).round(7).tolist(), strict=True)) for row in part
            ]
            found.append((_variable(name), effects))
    return found


def _minus(name: str, value: float) -> str:
    return f"({name} {'-' if value > 0 else '+'} {abs(value):.15g})" if value else name


def _rounded(value: float, deviation: float) -> float:
    """`value` to about a tenth of `deviation`."""
    return round(float(value), 1 - int(np.floor(np.log10(deviation))))


def _against_references(
    model: Predictor, used: np.ndarray, terms: list[str], combinations: np.ndarray, names: list[str]
) -> tuple[list[str], np.ndarray]:
    """Where every level of a category has a coefficient, the first joins the intercept.

    The others become contrasts with it, and its own line serves any value that is no level.
    """
    scaler, terms, combinations = model.scaler, list(terms), combinations.copy()
    marks = ~scaler.flag_above & ~np.isnan(scaler.flag_codes)
    for k in np.setdiff1d(scaler.flag_sources[marks], scaler.code_sources):
        inputs = len(scaler.sources) + np.flatnonzero(marks & (scaler.flag_sources == k))
        if np.isin(inputs, used).all():
            order = list(model.schema.columns[k].order) or slice(None)
            first, *others = 1 + np.searchsorted(used, inputs[order])
            combinations[0] += combinations[first]
            combinations[others] -= combinations[first]
            combinations[first] *= -1
            terms[first] = f" * (1 - {' - '.join(names[j] for j in inputs)}){_OTHER}"
    return terms, combinations


def formula(model: Predictor) -> str:
    """The log odds against the last class, or of two the first, with each coefficient's standard error."""
    if not (parts := product_parts(model.term)):
        raise ValueError("only a product-unit model has a formula")
    linear, units = parts
    names, p = _inputs(model), len(linear.gains)
    means, gains = np.append(linear.means, units.means), np.append(linear.gains, units.gains)
    scales = np.where(
        units.shifts == 0, [float(f"{scale:.2g}") for scale in units.scales], units.scales
    )
    # Each printed term is a design column, rescaled and shifted. `combinations` maps the
    # weights to the printed coefficients.
    used = np.flatnonzero(gains)
    combinations = np.zeros((1 + len(used), 1 + len(gains)))
    combinations[0] = np.append(1, -means * gains)
    lines: list[str] = []
    terms = [""]
    for row, k in enumerate(used.tolist(), 1):
        combinations[row, 1 + k] = gains[k]
        if k < p:
            centre = _rounded(means[k], 1 / gains[k]) if k < len(model.scaler.sources) else 0
            combinations[0, 1 + k] = (centre - means[k]) * gains[k]
            terms.append(f" * {_minus(names[k], centre)}")
            continue
        exponents = units.exponents[k - p]
        combinations[row, 1 + k] *= np.exp(exponents @ np.log(scales / units.scales))
        factors = [
            f"({_minus(names[j], units.shifts[j])} / {scales[j]:.15g})**{exponents[j]:g}"
            for j in np.flatnonzero(exponents)
        ]
        terms.append(f" * u{len(lines) + 1}")
        lines.append(f"u{len(lines) + 1} = " + " * ".join(factors))

    terms, combinations = _against_references(model, used, terms, combinations, names)
    shown = model.present[:: -1 if len(model.present) == 2 else 1]
    free, offsets = np.eye(len(shown))[model.places[shown]], model.offsets[shown]
    contrasts = (free[:-1] - free[-1])[:, :-1]
    coefficients = contrasts @ model.weights[:, : 1 + len(gains)] @ combinations.T
    coefficients[:, 0] += offsets[:-1] - offsets[-1]
    errors = None
    if model.posterior is not None:
        errors = np.sqrt(
            np.einsum(
                "ka,tab,kb->kt", contrasts, model.posterior.of_combinations(combinations), contrasts
            )
        )
    *labels, last = model.classes_[shown].tolist()
    categories = _level_effects(model, contrasts)
    lines.append("log_odds = {")
    for k, label in enumerate(labels):
        lines.append(f"    {label!r}: (")
        for t, term in enumerate(terms):
            error = (
                ""
                if errors is None or term.endswith(_OTHER)
                else f"  # standard error {errors[k, t]:.2g}"
            )
            lines.append(f"        {coefficients[k, t]:+.9g}{term}{error}")
        lines += [f"        + {effects[k]!r}.get({name}, 0)" for name, effects in categories]
        lines.append("    ),")
    lines += [f"    {last!r}: 0,", "}"]
    return "\n".join(lines + _notes(model, linear, units, names))


def _notes(model: Predictor, linear: LinearTerm, units: ProductTerm, names: list[str]) -> list[str]:
    """How the columns are read, and the bounds within which the formula holds as it is written."""
    notes, columns = [], model.schema.columns
    if any(column.levels for column in columns):
        notes.append("# Categories are compared as text, ignoring case and spacing.")
    notes += [f"# {_variable(c.name)} is in days since 1970." for c in columns if c.kind == "date"]
    for j, median in enumerate(model.scaler.medians):
        in_unit = units.exponents[:, j].any()
        if in_unit or linear.gains[j]:
            floor = units.shifts[j] + units.floors[j] * units.scales[j]
            raised = in_unit and floor > units.low[j]
            unit = f", and in a unit to at least {floor:.10g}" if raised else ""
            notes.append(
                f"# {names[j]} is clipped to [{units.low[j]:.10g}, {units.high[j]:.10g}]"
                f"{unit}; if missing, it is {median:.10g}."
            )
    return notes
