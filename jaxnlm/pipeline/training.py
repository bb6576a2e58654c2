"""The one path from a user's table to a fitted model, whichever search finds it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..model.scoring import Status
from ..search.group import Cluster, Group, padded
from ..search.training import Found, Training, on_grid
from . import runtime
from .fitted import Model
from .sample import chunks, column_ranges, select
from .scaling import Style, fit_scaler
from .schema import infer_schema
from .facts import describe
from .table import as_table, listed
from .targets import class_offsets, read_targets

MAX_ROWS = 2**31 - 1


class Method(NamedTuple):
    """A kind of model: its name, the inputs that it takes, and its search."""

    name: str
    style: Style
    search: Callable[[Training], Found]
    distributed: bool = False


def train(
    method: Method, x: Any, y: Any, sample_weight: Any, class_weight: Any, *, verbose: bool
) -> Model:
    """Fit a model to a table and its labels."""
    table = as_table(x)
    if table.shape[0] > MAX_ROWS:
        raise ValueError(f"X has {table.shape[0]:,} rows, over the limit of {MAX_ROWS:,} a process")
    with runtime.fitting(), _progress(verbose) as notify:
        group = Cluster() if method.distributed else Group()
        targets = read_targets(y, sample_weight, table, group)
        offsets = class_offsets(class_weight, targets)
        schema, matrix, dropped = infer_schema(table, targets.weights, group)
        if (group.gather(matrix.shape[1]) != matrix.shape[1]).any():
            raise ValueError(f"the processes have different numbers of columns: {listed(group.gather(matrix.shape[1]).tolist())}")
        low, high = column_ranges(matrix, targets, group, schema, table)
        chosen = select(matrix, targets, low, high, group)
        sample = np.asarray(matrix[chosen.rows], float)
        scaler = fit_scaler(sample, schema, method.style, group)
        places = np.argsort(chosen.order)

        def prepared(block: np.ndarray, codes: np.ndarray, weights: Any) -> tuple[np.ndarray, np.ndarray]:
            counts = np.zeros((len(block), len(places)))
            counts[np.arange(len(block)), places[codes]] = weights
            return scaler.transform(block), counts

        def blocks(rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for span, block in chunks(matrix, rows):
                inputs, counts = prepared(block, targets.codes[span], 1 if targets.weights is None else targets.weights[span])
                yield padded(inputs, rows), padded(counts, rows)

        inputs, counts = prepared(sample, targets.codes[chosen.rows], chosen.weights)
        inputs = on_grid(inputs) if method.style == "warped" else inputs
        unit = np.inf if targets.reading == "importance" else 1.0
        data = Training(inputs, counts, chosen.positions, chosen.size, targets.totals[chosen.order], unit, None if chosen.complete else blocks, group, notify)
        found = method.search(data)
        if found.status != Status.CONVERGED or not np.isfinite(found.weights).all():
            raise RuntimeError(f"no candidate model could be fitted: {Status(found.status).message}")
        model = Model(targets.classes, places, offsets, schema, scaler, found.basis, found.weights, found.posterior, {})
        model.facts.update(describe(model, method.name, found, data, targets, dropped))
        return model


@contextlib.contextmanager
def _progress(verbose: bool) -> Iterator[Callable[[str], None]]:
    """A line on standard error that tells of each step."""
    if not verbose:
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(bar_format="{elapsed} {desc}", desc="preparing", leave=False) as line:
        yield line.set_description_str
