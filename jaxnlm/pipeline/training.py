"""The one path from a user's table to a fitted model, whichever search finds it."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..model.scoring import Status
from ..search.group import Cluster, Group
from ..search.padding import padded
from ..search.training import Found, Training, on_grid
from . import runtime
from .facts import describe
from .fitted import Model
from .sample import bytes_to_sample, chunks, column_ranges, select
from .scaling import Scaler, Style, fit_scaler
from .schema import Schema, infer_schema
from .table import Table, as_table, listed
from .targets import Targets, class_offsets, read_targets

MAX_ROWS = 2**31 - 1
_QUIET_SECONDS = 1.0


class Method(NamedTuple):
    """A kind of model: its name, the inputs that it takes, and its search."""

    name: str
    style: Style
    search: Callable[[Training], Found]
    distributed: bool = False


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
    style: Style,
    group: Group,
    notify: Callable[[str], None],
    keep: Collection[str] = (),
) -> Prepared:
    """Encode, sample and scale a table."""
    schema, matrix, dropped = infer_schema(table, targets, group, keep)
    if len(set(widths := group.gather(matrix.shape[1]).tolist())) > 1:
        raise ValueError(f"the processes have different numbers of columns: {listed(widths)}")
    runtime.require_memory(bytes_to_sample(*matrix.shape), "use fewer columns")
    chosen = select(matrix, targets, *column_ranges(matrix, targets, group, schema, table), group)
    sample = np.asarray(matrix[chosen.rows], float)
    scaler, places = fit_scaler(sample, schema, style, group), np.argsort(chosen.order)
    runtime.require_memory(
        32 * len(sample) * (len(scaler.owners) + len(places)),
        "use fewer columns, categories or classes",
    )

    def rows_of(
        block: np.ndarray, codes: np.ndarray, weights: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        counts = np.zeros((len(block), len(places)))
        counts[np.arange(len(block)), places[codes]] = weights
        return scaler.transform(block), counts

    def blocks(rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for span, block in chunks(matrix, rows):
            inputs, counts = rows_of(block, targets.codes[span], targets.weights.of(span))
            yield padded(inputs, rows), padded(counts, rows)

    inputs, counts = rows_of(sample, targets.codes[chosen.rows], chosen.weights)
    data = Training(
        x=on_grid(inputs) if style == "warped" else inputs,
        counts=counts,
        positions=chosen.positions,
        size=chosen.size,
        totals=targets.totals[chosen.order],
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
    class_weight: Any,
    *,
    verbose: bool,
    target: str | None = None,
    keep: Collection[str] = (),
) -> Model:
    """Fit a model to a table and its labels, whose column is named `target`.

    The columns named in `keep` are used even if they look like identifiers.
    """
    table = as_table(x)
    if table.shape[0] > MAX_ROWS:
        raise ValueError(f"X has {table.shape[0]:,} rows, over the limit of {MAX_ROWS:,} a process")
    with runtime.fitting(), _progress(verbose) as notify:
        group = Cluster() if method.distributed else Group()
        targets = read_targets(y, sample_weight, table, group, target or "y")
        offsets = class_offsets(class_weight, targets)
        prepared = prepare(table, targets, method.style, group, notify, keep)
        data, places, schema, scaler, dropped = prepared
        found = method.search(data)
        if found.status != Status.CONVERGED or not np.isfinite(found.weights).all():
            raise RuntimeError(
                f"no candidate model could be fitted: {Status(found.status).message}"
            )
        model = Model(
            targets.classes,
            places,
            offsets,
            schema,
            scaler,
            found.basis,
            found.weights,
            found.posterior,
            {"target": target},
        )
        model.facts.update(describe(model, method.name, found, data, targets, dropped))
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
