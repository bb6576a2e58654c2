"""Backward elimination of a product-unit model's terms, by likelihood-ratio tests."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Bool

from ..trials import Trial

Refit = Callable[[Bool[np.ndarray, " m"], Trial], Trial]


def eliminate(
    trial: Trial, used: Bool[np.ndarray, " m"], refit: Refit, significance: float
) -> tuple[Trial, Bool[np.ndarray, " m"]]:
    """Drop the least significant of the `used` columns, but never the first, while the test allows."""
    from scipy.special import chdtrc

    while used[1:].any():
        fewer = used.copy()
        fewer[1 + np.where(used, _wald_statistics(trial), np.inf)[1:].argmin()] = False
        smaller = refit(fewer, trial)
        statistic = np.maximum(smaller.criteria.deviance - trial.criteria.deviance, 0)
        if not chdtrc(len(trial.weights), statistic) > significance:
            break
        trial, used = smaller, fewer
    return trial, used


def _wald_statistics(trial: Trial) -> np.ndarray:
    selection = trial.white.transform.blocks[0]
    covariances = trial.posterior().of_combinations(selection)
    weights = trial.weights.T[: len(selection), :, None]
    return (weights * np.linalg.solve(covariances, weights)).sum((1, 2))
