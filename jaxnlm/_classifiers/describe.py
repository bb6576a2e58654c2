"""The facts of a finished model."""

import jax
import numpy as np
from jaxtyping import Array, Float

from .._fitted.diagnostics import collect, error_range, examine
from .._fitted.facts import ColumnFacts, Facts, plain, term_facts
from .._fitted.model import Model
from .._model.likelihood import normalise
from .._model.newton import Status
from .._runtime import plan
from .._runtime.compiling import program
from .._tables.targets import Targets
from .._terms.additive import CategoryTerm
from .._terms.product import product_parts
from .._terms.term import Sum, Term
from .._terms.white import design_of
from .training import Found, Training

_SLOPE_ROWS = 256


def describe(
    model: Model,
    name: str,
    target: str | None,
    found: Found,
    data: Training,
    targets: Targets,
    dropped: dict[str, str],
) -> Facts:
    """The facts behind `Model.summary`."""
    head = data.head(plan.head_rows(len(data.totals)))
    weights, error = head.counts @ (data.totals / head.totals), None
    if model.posterior is not None:
        term, own, offsets = model.parameters
        design = design_of(term, head.x, None, float if plan.is_small(head.size) else np.float32)
        rows = examine(
            design, own, offsets, model.posterior, head.counts, data.one_observation
        ).rows
        error = error_range(
            collect(rows.transpose(2, 0, 1), head.counts.argmax(1), weights).tally()
        )
    squares = _squared_effects(model, data.head(max(_SLOPE_ROWS, len(data.totals))))
    return plain(
        {
            "model": name,
            "target": target,
            "classes": [str(label) for label in targets.classes.tolist()],
            "totals": targets.totals.tolist(),
            "weights": targets.weights.reading,
            "class_weighted": bool(model.offsets.any()),
            "route": found.route,
            "status": Status(found.status).message,
            "settings": found.settings | {"lam": found.lam},
            "terms": term_facts(found.term, found.lam),
            "criteria": {key: float(value) for key, value in found.criteria._asdict().items()},
            "left_out_error": error,
            "left_out_sample": head.size if head.size < data.size else None,
            "columns": _columns(model, squares, dropped),
            "search": found.record,
        }
    )


@program()
def _slopes(
    term: Term, weights: Float[Array, "K m"], x: Float[Array, "n p"], counts: Float[Array, "n L"]
) -> tuple[Float[Array, " p"], Float[Array, "L n"]]:
    """The sum of squares of each input's slope of the own class's log probability; and the residuals."""
    eta, back = jax.vjp(lambda x: term.log_odds(x, weights), x)
    residuals = (counts.T > 0).astype(x.dtype) - normalise(eta)[0]
    return (counts.sum(1, keepdims=True) * back(residuals)[0] ** 2).sum(0), residuals


def _squared_effects(model: Model, data: Training) -> Float[np.ndarray, " p"]:
    """Those sums, per standard deviation. A code has no slope, so its level's effect stands in."""
    rows = plan.padded_rows((data.x, data.counts))
    slopes, residuals = jax.device_get(_slopes(model.term, model.weights, *rows))
    squares, last = slopes * data.x.var(0), Sum.of(model.term).terms[-1]
    if isinstance(last, CategoryTerm):
        coded = last.compact(data.x)
        effects = model.weights[:, -last.levels :][:, coded.codes] * coded.values
        own = (residuals[:-1, : data.size, None] * effects).sum(0)
        squares[last.inputs] += data.counts.sum(1) @ own**2
    return squares


def _columns(model: Model, squares: np.ndarray, dropped: dict[str, str]) -> list[ColumnFacts]:
    """What was done with each column, and its share of the importance."""
    scaler, columns = model.scaler, model.schema.columns
    importance = np.sqrt(np.bincount(scaler.owners, squares, len(columns)))
    importance = importance / (importance.sum() or 1)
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
