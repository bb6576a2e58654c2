"""From what a search found to a model, with its facts."""

import jax
import numpy as np
from jaxtyping import Array, Float

from .._fitted.facts import ColumnFacts, plain, term_facts
from .._fitted.model import Model
from .._model.likelihood import normalise
from .._model.newton import Status
from .._runtime import plan
from .._runtime.compiling import program
from .._terms.additive import CategoryTerm
from .._terms.product import product_parts
from .._terms.term import Sum, Term
from .honesty import error_facts, widening_of
from .training import Found, Prepared, Training

_SLOPE_ROWS = 160


def described(
    prepared: Prepared,
    found: Found,
    offsets: Float[np.ndarray, " L"],
    name: str,
    target: str | None,
) -> Model:
    """The model, with what its intervals and its summary need."""
    data, places, schema, extent, dropped, targets, evidence, subject = prepared
    counts = data.counts * (data.totals / data.counts.sum(0))
    squares = _squared_effects(found, data.head(max(_SLOPE_ROWS, len(data.totals))))
    effects = np.bincount(data.scaler.owners, squares, len(schema.columns)).astype(float)
    errors = error_facts(data, found, counts, offsets[np.argsort(places)])
    widening = widening_of(data, found, counts, effects, errors["settings_pull"])
    fitted = found.term, found.weights, found.posterior, extent, widening
    model = Model(targets.classes, places, offsets, schema, data.scaler, *fitted, {})  # type: ignore[typeddict-item]
    model.facts = plain(
        {
            "model": name,
            "target": target,
            "classes": [str(label) for label in targets.classes.tolist()],
            "totals": (targets.totals * evidence.dispersion).tolist(),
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
    used = varying = set(scaler.owners.tolist())
    gaps = set(scaler.flag_sources[np.isnan(scaler.flag_codes)].tolist())
    if parts := product_parts(model.term):
        in_formula = (parts[0].gains != 0) | parts[1].exponents.any(0)
        used = {*scaler.owners[in_formula].tolist(), *scaler.code_sources.tolist()}

    def treatment(k: int) -> str:
        if k not in used:
            return "not in the formula" if k in varying else "ignored: constant"
        count = len(columns[k].levels)
        kind = f"category, {count} level{'s' * (count > 1)}" if count else columns[k].kind
        kind += ", in separate ranges" * (k in scaler.flag_sources[scaler.flag_above])
        return kind + (", missing values flagged" if k in gaps else "")

    kept: list[ColumnFacts] = [
        {"name": c.name, "treatment": treatment(k), "importance": float(importance[k])}
        for k, c in enumerate(columns)
    ]
    return kept + [
        {"name": name, "treatment": f"ignored: {why}", "importance": 0.0}
        for name, why in dropped.items()
    ]
