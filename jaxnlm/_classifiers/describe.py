"""From what a search found to a model, with its facts."""

import warnings

import jax
import numpy as np
from jaxtyping import Array, Float

from .._fitted.facts import ColumnFacts, plain, term_facts
from .._fitted.model import Model
from .._model.likelihood import normalise
from .._model.newton import Status
from .._runtime import plan
from .._runtime.compiling import program
from .._tables.kinds import DECLARED, GROUPS, example
from .._tables.table import Table
from .._terms.additive import CategoryTerm
from .._terms.term import Sum, Term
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


@program()
def _slopes(
    term: Term, weights: Float[Array, "K m"], x: Float[Array, "n p"], counts: Float[Array, "n L"]
) -> tuple[Float[Array, " p"], Float[Array, "L n"]]:
    """The sum of squares of each input's slope of the own class's log probability; and the residuals."""
    eta, back = jax.vjp(lambda x: term.log_odds(x, weights), x)
    residuals = (counts.T > 0).astype(x.dtype) - normalise(eta)[0]
    return (counts.sum(1, keepdims=True) * back(residuals)[0] ** 2).sum(0), residuals


def _squared_effects(model: Found, data: Training) -> Float[np.ndarray, " p"]:
    """Each input's mean square slope of a class's log odds, per standard deviation, weighted by the
    residuals. A code has no slope, so its level's effect stands in.
    """
    rows = plan.padded_rows((data.x, data.counts))
    slopes, residuals = jax.device_get(_slopes(model.term, model.weights, *rows))
    squares, last = slopes * data.x.var(0), Sum.of(model.term).terms[-1]
    if isinstance(last, CategoryTerm):
        coded = last.compact(data.x)
        effects = model.weights[:, -last.levels :][:, coded.codes] * coded.values
        own = (residuals[:-1, : data.size, None] * effects).sum(0)
        squares[last.inputs] += data.counts.sum(1) @ own**2
    return squares / (data.counts.sum(1) @ (residuals[:, : data.size] ** 2).sum(0) + 1e-300)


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
