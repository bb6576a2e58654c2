"""Searches from Python, for an objective that is dear and need not be minimised exactly."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float

# A gain in a deviance below this, or below this share of it, is not worth another fit.
_LEAST_GAIN, _LEAST_SHARE = 0.3, 0.005
_MOST_STEPS = 16


def walk(value_at: Callable[[float], float], first: float) -> None:
    """Try unit steps from 0, where the value is `first`, then the least of a parabola.

    It steps forward while the value falls, or else backward.
    """
    values, best = {0.0: first}, 0.0

    def gains(position: float) -> bool:
        nonlocal best
        values[position] = value_at(position)
        gain = values[best] - values[position]
        best = position if gain > 0 else best
        return gain > max(_LEAST_GAIN, _LEAST_SHARE * values[best])

    for step in (1, -1):
        while abs(best) < _MOST_STEPS and gains(best + step):
            pass
        if best:
            break
    below, above = values.get(best - 1, np.inf), values.get(best + 1, np.inf)
    bend = below + above - 2 * values[best]
    if 0 < bend < np.inf:
        promised = (below - above) ** 2 / (8 * bend)
        if promised > max(_LEAST_GAIN, _LEAST_SHARE * values[best]):
            gains(best + (below - above) / (2 * bend))


class _Spent(Exception):
    """The search has used its evaluations."""


Vector = Float[np.ndarray, " k"]


def lbfgs(
    evaluate: Callable[[Vector, Any], tuple[float, Vector, Any]],
    first: Vector,
    state: Any,
    *,
    units: Vector,
    bounds: tuple[Any, Any],
    evaluations: int,
    tol: float,
) -> tuple[Vector, Any]:
    """The best point in so many evaluations, and its state.

    SciPy drives it, since compiling a line search would take longer than a small fit.

    Args:
        evaluate: The value, the gradient and a state at a point, given the best state so far.
        units: For each coordinate, about the right length of a first step.
        tol: The relative gain that is worth another step.
    """
    from scipy.optimize import minimize

    origin = np.clip(first, *bounds)
    least, best, left = np.inf, origin, evaluations

    def objective(point: Vector) -> tuple[float, Vector]:
        nonlocal least, best, state, left
        if not left:
            raise _Spent
        left -= 1
        free = origin + units * point
        value, gradient, reached = evaluate(held := np.clip(free, *bounds), state)
        if not np.isfinite(value + gradient.sum()):
            return 2 * least + 1, np.zeros_like(point)
        if value < least:
            least, best, state = value, held, reached
        return value, gradient * units * (held == free)

    # SciPy's own limit on evaluations is checked only between line searches.
    with contextlib.suppress(_Spent):
        minimize(objective, 0 * origin, jac=True, method="L-BFGS-B", options={"ftol": tol})
    return best, state
