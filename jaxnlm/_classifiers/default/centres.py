"""Centres for the default classifier, placed in the metric that it has learned."""

from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from ..._runtime import plan
from ..._runtime.arrays import AnyArray
from ..._runtime.compiling import Program
from ..._runtime.plan import padded
from ..._terms.clusters import lloyd_step
from ..._terms.gaussian import squared_distances
from ..._terms.som import som_basis
from ..training import Training

Placement = Literal["kmeans", "som", "random"]

_STEPS = 4


class Centres(NamedTuple):
    """Centres, which of them exist, and which equal a training row."""

    places: Float[np.ndarray, "m p"]
    mask: Bool[np.ndarray, " m"]
    on_rows: Bool[np.ndarray, " m"]


def touching(
    x: Float[AnyArray, "n p"], weights: Float[AnyArray, " n"], nodes: Float[AnyArray, "m p"]
) -> Bool[AnyArray, " m"]:
    """Which nodes equal a row of positive weight."""
    near = squared_distances(x, nodes) <= 1e-12 * ((nodes * nodes).sum(1)[None] + 1e-3)
    return (near & (weights[:, None] > 0)).any(0)


_compiled_step, _compiled_touching = Program(lloyd_step), Program(touching)


def place(
    data: Training, slots: int, scales: np.ndarray, placement: Placement, least: int
) -> Centres:
    """`slots` centres, some perhaps masked, each the mean of at least `least` distinct rows."""
    m = min(slots, data.size if least == 1 else max(1, data.size // (2 * least)))
    data = data.head(plan.clustered_rows(m))
    scales = np.where(scales > 0, scales, 1)
    nodes: AnyArray = np.zeros((m, data.x.shape[1]))
    first = data.positions < m
    nodes[data.positions[first]] = data.x[first] * scales
    nodes, sizes = data.group.sum(nodes), np.ones(m)
    on_rows = np.ones(m, bool)
    if least > 1 or (m < data.size and placement != "random"):
        x: AnyArray = data.x * scales
        ones: AnyArray = np.ones(len(x))
        step: Any = lloyd_step
        touch: Any = touching
        if placement == "som" or data.group.sharded or not plan.in_numpy(data.size * m):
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
