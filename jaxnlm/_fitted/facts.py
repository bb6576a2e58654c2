"""What a model records about its fit, as plain data. Nothing here concerns a single row."""

import math
from typing import Any, NotRequired, TypedDict

from .._terms.term import Term
from .._terms.white import parts_of


class ColumnFacts(TypedDict):
    name: str
    treatment: str
    importance: float


class TermFacts(TypedDict):
    description: str
    lam: float


class RepeatFacts(TypedDict):
    dispersion: float
    scale: float | None
    one_observation: float
    groups: int | None
    column: str | None


class Facts(TypedDict):
    model: str
    target: str | None
    classes: list[str]
    totals: list[float]
    weights: str
    repeats: RepeatFacts
    class_weighted: bool
    route: str
    status: str
    settings: dict[str, Any]
    terms: list[TermFacts]
    criteria: dict[str, float | None]
    error: float | None
    left_out_error: list[float] | None
    constant_error: float
    settings_pull: float
    left_out_sample: int | None
    columns: list[ColumnFacts]
    search: list[dict[str, Any]]
    # The columns that the command line took as the weights and the groups.
    roles: NotRequired[dict[str, str | None]]


def term_facts(term: Term, lam: float) -> list[TermFacts]:
    """Each term of a model whose fit had this λ."""
    return [
        {"description": str(own.describe()), "lam": float(lam * ratio)}
        for own, ratio in zip(*parts_of(term), strict=True)
    ]


def plain(value: Any) -> Any:
    """As JSON would give it back, with None for a number that is not finite."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value
