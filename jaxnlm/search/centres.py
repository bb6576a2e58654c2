"""Centres for the default classifier, placed in the metric that it has learned."""

from typing import Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float

from ..bases.clusters import lloyd_step
from ..bases.gaussian import squared_distances
from ..bases.som import som_basis
from ..model.compiled import program
from ..model.linalg import AnyArray
from .padding import padded
from .training import Training

Placement = Literal["kmeans", "som", "random"]

_STEPS = 4
_ROWS_A_CENTRE = 16
_NUMPY_CELLS = 2**18


class Centres(NamedTuple):
    """Centres, which of them exist, and which equal a training row."""

    places: Float[np.ndarray, "m p"]
    mask: Bool[np.ndarray, " m"]
    on_rows: Bool[np.ndarray, " m"]


def touching(
    x: Float[Array, "n p"], weights: Float[Array, " n"], nodes: Float[Array, "m p"]
) -> Bool[Array, " m"]:
    """Which nodes equal a row of positive weight."""
    near = squared_distances(x, nodes) <= 1e-12 * ((nodes * nodes).sum(1)[None] + 1e-3)
    return (near & (weights[:, None] > 0)).any(0)


_compiled_step, _compiled_touching = program()(lloyd_step), program()(touching)


def place(
    data: Training, slots: int, scales: np.ndarray, placement: Placement, least: int
) -> Centres:
    """`slots` centres, some perhaps masked, each the mean of at least `least` distinct rows."""
    m = min(slots, data.size if least == 1 else max(1, data.size // (2 * least)))
    data = data.head(max(2048, _ROWS_A_CENTRE * m))
    scales = np.where(scales > 0, scales, 1)
    nodes: AnyArray = np.zeros((m, data.x.shape[1]))
    first = data.positions < m
    nodes[data.positions[first]] = data.x[first] * scales
    nodes, sizes = data.group.sum(nodes), np.ones(m)
    on_rows = np.ones(m, bool)
    if least > 1 or (m < data.size and placement != "random"):
        x: AnyArray = data.x * scales
        ones: AnyArray = np.ones(len(x))
        step, touch = lloyd_step, touching
        if placement == "som" or data.group.sharded or data.size * m > _NUMPY_CELLS:
            (x, ones), step, touch = data.group.rows(x, ones), _compiled_step, _compiled_touching
        if placement == "som":
            nodes = np.asarray(som_basis(x, m, ones).centres)
        for _ in range(_STEPS if placement == "kmeans" else 1):
            nodes, sizes = jax.device_get(step(x, ones, nodes))
        on_rows = np.asarray(touch(x, ones, nodes))
    mask = (sizes >= least) & ~(on_rows & (least > 1))
    return Centres(
        padded(nodes / scales * mask[:, None], slots),
        padded(mask, slots),
        padded(on_rows & mask, slots),
    )
