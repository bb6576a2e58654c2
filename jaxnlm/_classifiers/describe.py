"""The facts of a finished model."""

import numpy as np

from .._fitted.diagnostics import collect, error_range, examine
from .._fitted.facts import ColumnFacts, Facts, plain, term_facts
from .._fitted.model import Model
from .._model.newton import Status
from .._runtime import plan
from .._tables.targets import Targets
from .._terms.product import product_parts
from .training import Found, Training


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
    given = data.group.blocks(*plan.padded_rows((head.x, head.counts), plan.bucket(len(head.x))))
    effort = plan.effort(*given[0].shape)
    examined = examine(
        *model.parameters, model.posterior, *given, data.one_observation, effort=effort
    )
    weights = head.counts @ (data.totals / head.totals)
    rows = np.asarray(examined.rows).transpose(2, 0, 1)[: len(weights)]
    tally = data.group.sum(collect(rows, head.counts.argmax(1), weights).tally())
    squares = data.group.sum(np.asarray(examined.slopes)) * _variances(head)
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
            "left_out_error": error_range(tally),
            "left_out_sample": head.size if head.size < data.size else None,
            "columns": _columns(model, squares, dropped),
            "search": found.record,
        }
    )


def _variances(data: Training) -> np.ndarray:
    means = data.group.sum(data.x.sum(0)) / data.size
    return data.group.sum(((data.x - means) ** 2).sum(0)) / data.size


def _columns(model: Model, squares: np.ndarray, dropped: dict[str, str]) -> list[ColumnFacts]:
    """What was done with each column, and its share of the importance."""
    scaler, columns = model.scaler, model.schema.columns
    importance = np.sqrt(np.bincount(scaler.owners, squares, len(columns)))
    importance = importance / (importance.sum() or 1)
    used = varying = set(scaler.owners.tolist())
    gaps = set(scaler.flag_sources[np.isnan(scaler.flag_codes)].tolist())
    if parts := product_parts(model.term):
        in_formula = (parts[0].gains != 0) | parts[1].exponents.any(0)
        used = set(scaler.owners[in_formula].tolist())

    def treatment(k: int) -> str:
        if k not in used:
            return "not in the formula" if k in varying else "ignored: constant"
        count = len(columns[k].levels)
        kind = f"category, {count} level{'s' * (count > 1)}" if count else columns[k].kind
        return kind + (", missing values flagged" if k in gaps else "")

    kept: list[ColumnFacts] = [
        {"name": c.name, "treatment": treatment(k), "importance": float(importance[k])}
        for k, c in enumerate(columns)
    ]
    return kept + [
        {"name": name, "treatment": f"ignored: {why}", "importance": 0.0}
        for name, why in dropped.items()
    ]
