"""The first stage of the default search: every smoothing parameter at once, by GBIC's gradient."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from ..._model.fitting import ROUGH
from ..._model.problem import Problem
from ..._runtime import plan
from ..._runtime.compiling import program
from ..._select.drivers import lbfgs
from ..._select.objective import Objective
from ..._terms.radial import RadialTerm
from ..training import Training
from .smoothing import Smoothing, least_ridge

# Rough posterior deviations: in these units, L-BFGS's first step is about the right length.
_UNITS, _SCALE_UNIT = (0.5, 0.3, 0.7, 1.0), 0.5
_LARGEST_LOG = 7.0


@program()
def _value_and_slopes(
    vector: Float[Array, " k"],
    head_start: Float[Array, " p"],
    blank: RadialTerm,
    x: Float[Array, "n p"],
    counts: Float[Array, "n L"],
    start: Float[Array, "K m"],
) -> Any:
    def value(vector: Array) -> tuple[Array, tuple[Array, Array]]:
        smoothing = Smoothing.of(vector, head_start)
        term, route = smoothing.apply(blank), plan.gradient_route(counts.shape[1])
        problem = Problem(term.design(x), counts, term.penalty())
        objective = Objective(problem, "gbic", route, tol=ROUGH, max_steps=30, dtype=counts.dtype)
        cell = objective(smoothing.ridge / objective.problem.counts.sum(), start)
        gbic = cell.value.astype(vector.dtype)
        return gbic + smoothing.prior(), (gbic, cell.white.fit.weights)

    return jax.value_and_grad(value, has_aux=True)(vector)


def learn_smoothing(
    data: Training,
    term: RadialTerm,
    dtype: Any,
    first: Smoothing,
    learn_scales: bool,
    evaluations: int,
    record: list[dict[str, Any]],
) -> tuple[Smoothing, Float[np.ndarray, "K m"]]:
    """Minimise GBIC plus the priors. Returns the best parameters and their whitened weights."""
    x, counts = data.group.rows(data.x, data.counts.astype(dtype))
    inputs, total = len(first.scales), data.totals.sum()
    top = -np.log(least_ridge(total, dtype)) / 2
    highest = np.minimum([top, np.inf, top, *[np.inf] * (1 + inputs)], _LARGEST_LOG)
    # Whitened weights scale with the amplitude only in part, so they are reused as they are.
    start = np.zeros((len(data.totals) - 1, len(term.centres) + 1))
    start[:, 0] = np.log(data.totals[:-1] / data.totals[-1])

    def evaluate(vector: np.ndarray, start: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        given = vector, first.head_start, term, x, counts, start
        (value, (gbic, weights)), slopes = jax.device_get(
            _value_and_slopes(*given, effort=plan.effort(*x.shape))
        )
        entry = Smoothing.of(vector, first.head_start).entry(total)
        record.append(
            {"stage": "gradient", "m": int(term.mask.sum()), **entry, "gbic": float(gbic)}
        )
        data.notify(f"learning scales: GBIC {gbic:.1f}")
        return float(value), slopes, np.asarray(weights, float)

    best, weights = lbfgs(
        evaluate,
        first.vector,
        start,
        units=np.append(_UNITS, np.full(inputs, _SCALE_UNIT * learn_scales)),
        bounds=(min(top, 0) - _LARGEST_LOG, highest),
        evaluations=evaluations,
        tol=1e-3 / max(1, data.size / 100),
    )
    return Smoothing.of(best, first.head_start), weights
