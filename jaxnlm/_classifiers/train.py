"""The one path from a user's table to a fitted model, whichever search finds it."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._fitted.model import Model
from .._model.newton import Status
from .._runtime import plan, process
from .._runtime.cluster import Cluster, Group
from .._runtime.plan import MAX_ROWS, padded_rows
from .._tables.sample import chunks, column_ranges, select
from .._tables.scaling import Scaler, Style, fit_scaler
from .._tables.schema import Schema, infer_schema
from .._tables.table import Table, as_table
from .._tables.targets import Targets, class_offsets, read_targets
from .describe import describe
from .training import Found, Training, on_grid

_QUIET_SECONDS = 1.0


class Method(NamedTuple):
    """A kind of model: its name, the inputs that it takes, and its search.

    With `sorted_classes` the last label is the reference, as C = I needs. Otherwise the classes
    take an order that does not depend on their names. With `counted`, any sample weights are counts.
    """

    name: str
    style: Style
    search: Callable[[Training], Found]
    distributed: bool = False
    sorted_classes: bool = False
    counted: bool = False


class Prepared(NamedTuple):
    """A table and its labels, ready for a search. `places` are the labels' columns in the counts."""

    data: Training
    places: np.ndarray
    schema: Schema
    scaler: Scaler
    dropped: dict[str, str]


def prepare(
    table: Table,
    targets: Targets,
    method: Method,
    group: Group,
    notify: Callable[[str], None],
    keep: Collection[str] = (),
) -> Prepared:
    """Encode, sample and scale a table."""
    style = method.style
    schema, matrix, dropped = infer_schema(table, targets, group, keep, style.constants)
    process.require_memory(plan.sample_bytes(*matrix.shape), "use fewer columns")
    chosen = select(matrix, targets, *column_ranges(matrix, targets, group, schema, table), group)
    order = np.sort(chosen.order) if method.sorted_classes else chosen.order
    scaler, places = fit_scaler(chosen.rows, schema, style), np.argsort(order)
    process.require_memory(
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
    data = Training(
        x=on_grid(inputs) if style.standardised else inputs,
        counts=counts,
        scaler=scaler,
        levels=np.array([len(schema.columns[k].levels) for k in scaler.code_sources], int),
        totals=targets.totals[order],
        one_observation=targets.weights.one_observation,
        blocks=None if chosen.complete else blocks,
        group=group,
        notify=notify,
    )
    return Prepared(data, places, schema, scaler, dropped)


def train(
    method: Method,
    x: Any,
    y: Any,
    sample_weight: Any,
    class_weight: Any = None,
    *,
    verbose: bool = False,
    target: str | None = None,
    keep: Collection[str] = (),
) -> Model:
    """Fit a model to a table and its labels, whose column is named `target`.

    The columns named in `keep` are used even if they look like identifiers.
    """
    table = as_table(x)
    if table.shape[0] > MAX_ROWS:
        raise ValueError(f"X has {table.shape[0]:,} rows, over the limit of {MAX_ROWS:,} a process")
    with process.fitting(), _progress(verbose) as notify:
        group = Cluster() if method.distributed else Group()
        targets = read_targets(y, sample_weight, table, group, target or "y", method.counted)
        offsets = class_offsets(class_weight, targets)
        prepared = prepare(table, targets, method, group, notify, keep)
        data, places, schema, scaler, dropped = prepared
        found = method.search(data)
        if found.status != Status.CONVERGED or not np.isfinite(found.weights).all():
            raise RuntimeError(
                f"no candidate model could be fitted: {Status(found.status).message}"
            )
        fitted = found.term, found.weights, found.posterior
        model = Model(targets.classes, places, offsets, schema, scaler, *fitted, {})  # type: ignore[typeddict-item]
        model.facts = describe(model, method.name, target, found, data, targets, dropped)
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
