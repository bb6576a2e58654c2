"""The one path from a user's table to a fitted model, whichever search finds it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, get_args

import numpy as np

from .._fitted.extent import extent_of
from .._fitted.model import Model
from .._model.newton import Status
from .._runtime import memory, plan, process
from .._runtime.cluster import Group, joined
from .._runtime.plan import MAX_ROWS, padded_rows
from .._tables.kinds import GROUPS, Wishes, infer_schema
from .._tables.repeats import Repeats, evidence_in
from .._tables.sample import chunks, column_ranges, select
from .._tables.scaling import Style, fit_scaler
from .._tables.table import Table
from .._tables.targets import Targets, class_offsets, observations, read_groups, read_targets
from .._tables.text import listed
from .describe import described, warn_of_changes
from .training import Found, Prepared, Training, on_grid

_QUIET_SECONDS, _NO_WISHES = 1.0, Wishes()


class Method(NamedTuple):
    """A kind of model: its name, the inputs that it takes, and its search.

    With `sorted_classes` the last label is the reference, as C = I needs. Otherwise the classes
    take an order that does not depend on their names.
    """

    name: str
    style: Style
    search: Callable[[Training], Found]
    distributed: bool = False
    sorted_classes: bool = False


def prepare(
    table: Table,
    targets: Targets,
    method: Method,
    group: Group,
    notify: Callable[[str], None],
    wishes: Wishes = _NO_WISHES,
    repeats: Repeats = "auto",
    usual: float = 1.0,
) -> Prepared:
    """Encode, sample and scale a table. `usual` is what an ordinary row counts, once that is known."""
    style, given = method.style, targets
    columns = infer_schema(table, targets.divided(usual, 1), group, wishes, style.constants)
    schema, matrix, dropped, _, subject = columns
    if subject is not None and targets.groups is None:
        targets = targets._replace(groups=read_groups(table.column(subject), table, False))
    memory.require_memory(plan.sample_bytes(*matrix.shape), "use fewer columns")
    bounds = column_ranges(matrix, targets, group, schema, table)
    chosen = select(matrix, targets, *bounds, group)
    order = np.sort(chosen.order) if method.sorted_classes else chosen.order
    scaler, places = fit_scaler(chosen.rows, schema, style), np.argsort(order)
    memory.require_memory(
        32 * len(chosen.rows) * (len(scaler.owners) + len(places)),
        "use fewer columns, categories or classes",
    )

    def rows_of(
        block: np.ndarray, codes: np.ndarray, weights: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        counts = np.zeros((len(block), len(places)))
        counts[np.arange(len(block)), places[codes]] = weights
        return scaler.transform(block), counts

    def blocks(rows: int) -> Iterator[list[np.ndarray]]:
        for span, block in chunks(matrix, rows):
            weights = targets.weights.of(span, len(block))
            yield padded_rows(rows_of(block, targets.codes[span], weights), rows)

    inputs, counts = rows_of(*chosen[:3])
    evidence = evidence_in(chosen, inputs[:, : scaler.plain], targets, repeats)
    if usual == 1 and evidence.usual >= 2 and any(column.levels for column in schema.columns):
        # Copies must not make a rare category, or an identifier, look common.
        return prepare(table, given, method, group, notify, wishes, repeats, evidence.usual)
    targets = targets.divided(evidence.dispersion, evidence.one_observation)
    name = (
        table.name(subject)
        if subject is not None and given.groups is None and evidence.reading == "groups"
        else None
    )
    dropped |= {name: GROUPS} if name else {}
    data = Training(
        x=on_grid(inputs) if style.standardised else inputs,
        counts=counts / evidence.dispersion,
        scaler=scaler,
        levels=np.array([len(schema.columns[k].levels) for k in scaler.code_sources], int),
        totals=targets.totals[order],
        one_observation=targets.weights.one_observation,
        blocks=None if chosen.complete else blocks,
        group=group,
        notify=notify,
        groups=evidence.groups,
        held=len(matrix),
    )
    return Prepared(
        data,
        places,
        columns,
        extent_of(chosen.rows, chosen.weights / evidence.dispersion, bounds, schema),
        targets,
        evidence,
        name,
    )


def train(
    method: Method,
    x: Any,
    y: Any,
    sample_weight: Any,
    class_weight: Any = None,
    *,
    verbose: bool = False,
    target: str | None = None,
    wishes: Wishes = _NO_WISHES,
    groups: Any = None,
    repeats: Repeats = "auto",
) -> Model:
    """Fit a model to a table and its labels, whose column is named `target`."""
    if repeats not in get_args(Repeats):
        raise ValueError(f"repeats must be one of {listed(get_args(Repeats))}, not {repeats!r}")
    with process.fitting(), joined(method.distributed) as group, _progress(verbose) as notify:
        table = (rows := observations(x, y, sample_weight, groups)).table
        if table.shape[0] > MAX_ROWS:
            raise ValueError(
                f"X has {table.shape[0]:,} rows, over the limit of {MAX_ROWS:,} a process"
            )
        targets = read_targets(rows, group, target or "y", repeats)
        offsets = class_offsets(class_weight, targets)
        prepared = prepare(table, targets, method, group, notify, wishes, repeats)
        found = method.search(prepared.data)
        if found.status != Status.CONVERGED or not np.isfinite(found.weights).all():
            raise RuntimeError(
                f"no candidate model could be fitted: {Status(found.status).message}"
            )
        model = described(prepared, found, offsets, method.name, target)
    warn_of_changes(model, prepared, table)
    return model


@contextlib.contextmanager
def _progress(verbose: bool) -> Iterator[Callable[[str], None]]:
    """A line on standard error that tells of each step."""
    if not verbose:
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(bar_format="{elapsed} {desc}", leave=False, delay=_QUIET_SECONDS, miniters=0) as line:

        def notify(step: str) -> None:
            line.set_description_str(step, refresh=False)
            line.update()

        yield notify
