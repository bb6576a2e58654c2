"""A line search for a criterion that is dear to evaluate and need not be minimised exactly."""

from collections.abc import Callable

import numpy as np

# A gain in a deviance below this, or below this share of it, is not worth another fit.
_LEAST_GAIN, _LEAST_SHARE = 0.3, 0.005
_MOST_STEPS = 16


def walk(value_at: Callable[[float], float], first: float) -> float:
    """The best position found by unit steps from 0, where the value is `first`, then a parabola.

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
    return best
