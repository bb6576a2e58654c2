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


def head_start(data: Training, inputs: int) -> Float[np.ndarray, " p"]:
    """A factor for the prior deviation of each of the first `inputs` inputs."""
    rows, classes = data.size, len(data.totals)
    strength = np.interp(np.log(max(inputs, 1) / rows), _WIDE, [0, 1])
    if not strength or rows < 2 * classes:
        return np.ones(inputs)
    members, x = (data.counts > 0) * 1.0, data.x[:, :inputs] - data.x[:, :inputs].mean(0)
    between = ((members.T @ x) ** 2 / members.sum(0)[:, None]).sum(0)
    within = np.maximum((x * x).sum(0) - between, 0) + 1e-9
    densities = -(classes - 1) * np.log(_INFLATIONS)
    densities = densities - (rows - 1) * np.log1p(between / within / _INFLATIONS)
    likelihood = np.exp((densities - densities.max(0)) / 2)
    shares = np.ones_like(_INFLATIONS)
    for _ in range(_EM_STEPS):
        posterior = shares * likelihood
        posterior /= posterior.sum(0)
        shares = posterior.sum(1, keepdims=True) + _NULL_INPUTS * (_INFLATIONS == 1) + 1e-12
    relevance = ((_INFLATIONS - 1) * posterior).sum(0) + _LEAST_RELEVANCE
    return (relevance / relevance.mean()) ** (strength / 2)
