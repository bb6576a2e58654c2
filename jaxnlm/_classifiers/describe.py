"""From what a search found to a model, with its facts."""

import warnings

import jax
import numpy as np
from jaxtyping import Float

from .._fitted.facts import ColumnFacts, plain, term_facts
from .._fitted.model import Model
from .._model.design import beside
from .._model.likelihood import log_odds, normalise
from .._model.newton import Status
from .._runtime import plan
from .._tables.kinds import DECLARED, GROUPS, example
from .._tables.table import Table
from .._terms.additive import CategoryTerm
from .._terms.term import Sum
from .honesty import error_facts, widening_of
from .training import Found, Prepared, Training

_SLOPE_ROWS, _MOST_LEVELS, _MOST_CHANGES = 160, 12, 50


def described(
    prepared: Prepared,
    found: Found,
    offsets: Float[np.ndarray, " L"],
    name: str,
    target: str | None,
) -> Model:
    """The model, with what its intervals and its summary need."""
    data, places, (schema, _, dropped, *_), extent, targets, evidence, subject = prepared
    counts = data.counts * (data.totals / data.counts.sum(0))
    squares = _squared_effects(found, data.head(max(_SLOPE_ROWS, len(data.totals))))
    effects = np.bincount(data.scaler.owners, squares, len(schema.columns)).astype(float)
    errors = error_facts(data, found, counts, offsets[np.argsort(places)])
    widening = widening_of(data, found, counts, effects, errors["settings_pull"])
    fitted = found.term, found.weights, found.posterior, extent, widening
    present = np.searchsorted(targets.labels, targets.classes)

    def by_label(values: np.ndarray, absent: float) -> np.ndarray:
        every = np.full(len(targets.labels), absent, values.dtype)
        every[present] = values
        return every

    model = Model(
        targets.labels,
        by_label(places, len(places)),
        by_label(offsets, 0),
        schema,
        data.scaler,
        *fitted,
        {},  # type: ignore[typeddict-item]
    )
    model.facts = plain(
        {
            "model": name,
            "target": target,
            "classes": [str(label) for label in targets.labels.tolist()],
            "totals": by_label(targets.totals * evidence.dispersion, 0).tolist(),
            "weights": evidence.reading,
            "repeats": {
                "dispersion": evidence.dispersion,
                "scale": targets.weights.scale,
                "one_observation": data.one_observation,
                "groups": None if data.groups is None else int(data.groups.max() + 1),
                "column": subject,
            },
            "class_weighted": bool(offsets.any()),
            "route": found.route,
            "status": Status(found.status).message,
            "settings": found.settings | {"lam": found.lam},
            "terms": term_facts(found.term, found.lam),
            "criteria": {key: float(value) for key, value in found.criteria._asdict().items()},
            **errors,
            "columns": _columns(model, effects, dropped),
            "search": found.record,
        }
    )
    return model


def _squared_effects(model: Found, data: Training) -> Float[np.ndarray, " p"]:
    """Each input's mean square slope of a class's log odds, per standard deviation, weighted by the
    residuals. A code has no slope, so its level's effect stands in.
    """
    (x, counts), squares = plan.padded_rows((data.x, data.counts)), np.zeros(data.x.shape[1])
    terms, totals = Sum.of(model.term).terms, counts.sum(1)
    designs = [jax.device_get(term.compact(x)) for term in terms]
    residuals = (counts.T > 0) - normalise(log_odds(beside(designs), model.weights))[0]
    ends, slopes = np.cumsum([1, *(own.shape[1] - 1 for own in designs)]), np.zeros_like(x)
    for term, design, weights in zip(
        terms, designs, np.split(model.weights, ends, 1)[1:], strict=False
    ):
        if isinstance(term, CategoryTerm):
            own = (residuals[:-1, :, None] * weights[:, design.codes] * design.values).sum(0)
            squares[term.inputs] += totals @ own**2
        elif weights.size:
            slopes += term.slopes(x, residuals[:-1].T @ weights)
    squares += totals @ slopes**2 * data.x.var(0)
    return squares / (totals @ (residuals**2).sum(0) + 1e-300)


def _columns(model: Model, effects: np.ndarray, dropped: dict[str, str]) -> list[ColumnFacts]:
    """What was done with each column, and its share of the importance."""
    scaler, columns = model.scaler, model.schema.columns
    importance = np.sqrt(effects) / (np.sqrt(effects).sum() or 1)
    used, varying, extent = set(model.used), set(model.varying), model.extent

    def treatment(k: int) -> str:
        if k not in used:
            return "not in the formula" if k in varying else "ignored: constant"
        _, _, kind, levels, _, order = columns[k]
        words = [kind, *[f"{len(levels)} level{'s' * (len(levels) > 1)}"] * bool(levels)]
        if order:
            words.append(
                " < ".join(
                    [levels[code] for code in order[:_MOST_LEVELS]]
                    + ["…"] * (len(order) > _MOST_LEVELS)
                )
            )
        words += [f"about {extent.unknown[k]:.1%} of rows in rarer ones"] * bool(extent.unknown[k])
        words += ["in separate ranges"] * (k in scaler.flag_sources[scaler.flag_above])
        if extent.gaps[k]:
            filled = (
                "" if levels else f", read as the median, {columns[k].shown(extent.typical[k])}"
            )
            words.append(f"missing values flagged ({extent.gaps[k]:.1%}{filled})")
        return ", ".join(words)

    kept: list[ColumnFacts] = [
        {"name": c.name, "treatment": treatment(k), "importance": float(importance[k])}
        for k, c in enumerate(columns)
    ]
    return kept + [
        {"name": name, "treatment": f"ignored: {why}", "importance": 0.0}
        for name, why in dropped.items()
    ]


def warn_of_changes(model: Model, prepared: Prepared, table: Table) -> None:
    """Name each column that was dropped or retyped. The examples are for the user, and not for the file."""
    schema, _, dropped, changes, _ = prepared.columns
    varying, places = set(model.varying), {table.name(k): k for k in range(table.shape[1])}
    constant = [own.name for k, own in enumerate(schema.columns) if k not in varying]
    named = table.names and not table.numbered
    lines = [
        f"{name!r} is no input ({why}{example(table.column(places[name]))})"
        for name, why in (dropped | dict.fromkeys(constant if named else (), "constant")).items()
        if why not in (DECLARED, GROUPS) or name == prepared.subject
    ]
    lines += [f"{name!r} {change}" for name, change in changes.items() if change]
    if lines:
        more = [f"and {len(lines) - _MOST_CHANGES} more, in the summary"] * (
            len(lines) > _MOST_CHANGES
        )
        warnings.warn(
            f"how the columns were read: {'; '.join(lines[:_MOST_CHANGES] + more)}. "
            "To decide otherwise, declare a column's kind (kinds=, --kind)",
            stacklevel=4,
        )
