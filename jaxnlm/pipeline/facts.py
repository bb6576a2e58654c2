"""What a model records about its fit, as plain data. Nothing here concerns a single row."""

import math
from typing import Any

import numpy as np

from ..bases.product import ProductBasis
from ..model.scoring import Status
from ..search.padding import bucket, effort_for, padded
from ..search.training import Found, Training
from .diagnostics import collect, error_range, examine
from .fitted import Model
from .targets import Targets

_EXAMINED_ROWS = 2048


def describe(
    model: Model, name: str, found: Found, data: Training, targets: Targets, dropped: dict[str, str]
) -> dict[str, Any]:
    """The facts behind `Model.summary`."""
    head = data.head(max(_EXAMINED_ROWS, 2 * len(data.totals)))
    x, counts = data.group.blocks(*(padded(a, bucket(len(a))) for a in (head.x, head.counts)))
    examined = examine(
        *model.parameters, model.posterior, x, counts, data.one_observation, effort=effort_for(x)
    )
    weights = head.counts @ (data.totals / head.totals)
    rows = np.asarray(examined.rows).transpose(2, 0, 1)[: len(weights)]
    tally = data.group.sum(collect(rows, head.counts.argmax(1), weights).tally())
    squares = data.group.sum(np.asarray(examined.slopes)) * _variances(head)
    return _plain(
        {
            "model": name,
            "classes": [str(label) for label in targets.classes.tolist()],
            "totals": targets.totals.tolist(),
            "weights": targets.weights.reading,
            "class_weighted": bool(model.offsets.any()),
            "route": found.route,
            "status": Status(found.status).message,
            "settings": found.settings | {"lam": found.lam},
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


def _columns(model: Model, squares: np.ndarray, dropped: dict[str, str]) -> list[dict[str, Any]]:
    """What was done with each column, and its share of the importance."""
    scaler, columns, basis = model.scaler, model.schema.columns, model.basis
    importance = np.sqrt(np.bincount(scaler.owners, squares, len(columns)))
    importance = importance / (importance.sum() or 1)
    used = varying = set(scaler.owners.tolist())
    gaps = set(scaler.flag_sources[np.isnan(scaler.flag_codes)].tolist())
    if isinstance(basis, ProductBasis):
        in_formula = (basis.gains[: len(basis.low)] != 0) | basis.exponents.any(0)
        used = set(scaler.owners[in_formula].tolist())

    def treatment(k: int) -> str:
        if k not in used:
            return "not in the formula" if k in varying else "ignored: constant"
        count = len(columns[k].levels)
        kind = f"category, {count} level{'s' * (count > 1)}" if count else columns[k].kind
        return kind + (", missing values flagged" if k in gaps else "")

    kept = [
        {"name": c.name, "treatment": treatment(k), "importance": float(importance[k])}
        for k, c in enumerate(columns)
    ]
    return kept + [
        {"name": name, "treatment": f"ignored: {why}", "importance": 0.0}
        for name, why in dropped.items()
    ]


def _plain(value: Any) -> Any:
    """As JSON would give it back, with None for a number that is not finite."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value
