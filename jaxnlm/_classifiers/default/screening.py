"""A head start for the slopes of a wide table, where a few of MacKay's updates cannot sort the inputs.

Each input's F statistic for the class means is taken to be τ times a null one. The distribution of
τ is fitted to all the inputs at once, so one stands out only as far as the others make it credible.
"""

import numpy as np
from jaxtyping import Float

from ..training import Training

_INFLATIONS = 2.0 ** np.arange(8)[:, None]
_EM_STEPS = 50
# So many more inputs are supposed to be noise, or chance alone would favour some.
_NULL_INPUTS = 10
# An input that tells nothing alone may still matter with others.
_LEAST_RELEVANCE = 0.2
# The head start begins at the first of these numbers of inputs a row, and is whole at the second.
_WIDE = np.log([0.5, 4])


def inflations(
    x: Float[np.ndarray, "n p"], counts: Float[np.ndarray, "n L"]
) -> Float[np.ndarray, "t p"]:
    """Each input's posterior over τ, whose first value is that of noise."""
    classes = counts.shape[1]
    # Rows that count for less than one, as those of a group do, are worth only their total.
    members, size = np.minimum(counts, 1), np.minimum(counts, 1).sum()
    x = x - members.sum(1) @ x / size
    between = ((members.T @ x) ** 2 / members.sum(0)[:, None]).sum(0)
    within = np.maximum(members.sum(1) @ (x * x) - between, 0) + 1e-9
    densities = -(classes - 1) * np.log(_INFLATIONS)
    densities = densities - (size - 1) * np.log1p(between / within / _INFLATIONS)
    likelihood = np.exp((densities - densities.max(0)) / 2)
    shares = np.ones_like(_INFLATIONS)
    for _ in range(_EM_STEPS):
        posterior = shares * likelihood
        posterior /= posterior.sum(0)
        shares = posterior.sum(1, keepdims=True) + _NULL_INPUTS * (_INFLATIONS == 1) + 1e-12
    return posterior


def head_start(data: Training, power: float) -> Float[np.ndarray, " p"]:
    """A factor for the prior deviation of each number and flag."""
    rows, inputs = min(data.size, data.counts.sum()), data.scaler.plain
    strength = np.interp(np.log(max(inputs, 1) / rows), _WIDE, [0, 1])
    if not strength or rows < 2 * len(data.totals):
        return np.ones(inputs)
    posterior = inflations(data.x[:, :inputs], data.counts)
    relevance = ((_INFLATIONS - 1) * posterior).sum(0) + _LEAST_RELEVANCE
    return (relevance / relevance.mean()) ** (strength * power)
