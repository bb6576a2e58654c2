"""Find inputs that matter only together, by a score test of every pair on the whole sample.

Their scales then start large, and the rough kernel prefers them.
"""

import numpy as np
from jaxtyping import Float

from ..._runtime import plan
from ..training import Training


def pair_effects(
    data: Training, proba: Float[np.ndarray, "L n"], frequencies: int
) -> Float[np.ndarray, " p"]:
    """For each number and flag, the deviation in log odds of its strongest interaction.

    It is zero unless that stands above what chance gives among so many pairs.
    """
    numbers, plain = len(data.scaler.sources), data.scaler.plain
    effects, waves = np.zeros(plain), min(frequencies, plan.pair_features(data.size) // plain)
    if not waves:
        return effects
    x, totals = data.x.astype(np.float32), data.counts.sum(1)
    features = np.zeros((data.size, waves, plain), np.float32)
    angles = np.pi * np.arange(1, waves + 1, dtype=np.float32)[:, None]
    features[..., :numbers] = np.cos(angles * x[:, None, plain : plain + numbers])
    features[:, 0, numbers:] = x[:, numbers:plain]
    features = (features - features.mean(0)).reshape(data.size, -1)
    residuals, squares = data.counts.T - totals * proba, features**2
    # The classes that the additive model leaves most in doubt.
    residuals = residuals[
        np.argsort(-(residuals**2).sum(1), kind="stable")[: min(len(proba) - 1, 3)]
    ]
    pooled = (residuals**2).mean(0)
    variances = (squares * pooled.astype(np.float32)[:, None]).T @ squares
    scores = sum(((features * r.astype(np.float32)[:, None]).T @ features) ** 2 for r in residuals)
    statistics = (scores / (variances + 1e-9)).reshape(waves, plain, waves, plain).sum((0, 2))
    owners = data.scaler.owners[:plain]
    freedoms = len(residuals) * np.outer(*[np.where(np.arange(plain) < numbers, waves, 1)] * 2)
    # Laurent and Massart's bound on the largest of so many χ² variables.
    tail = 2 * np.log(plain)
    excess = (statistics - freedoms - 2 * np.sqrt(freedoms * tail) - 2 * tail) * (
        owners[:, None] != owners
    )
    return np.sqrt(excess.max(1).clip(0) / pooled.sum())
