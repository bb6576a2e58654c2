"""Figures with intervals; above all an error rate that can be quoted, from left-out predictions."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from .._model.likelihood import normalise

# Left-out errors are correlated, so a binomial interval is too narrow (Bates, Hastie and Tibshirani
# 2024). The factor that widens it is our own choice.
_CORRELATION = 1.3


class Estimate(NamedTuple):
    """A figure, and the ends of its interval."""

    value: float
    low: float
    high: float


def normal_quantile(level: float) -> float:
    """The standard errors that an interval of this level reaches to."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}")
    return NormalDist().inv_cdf((1 + level) / 2)


def wilson(share: float, size: float, z: float) -> tuple[float, float]:
    """Wilson's interval for a share of so many trials."""
    centre, reach = (
        share + z * z / (2 * size),
        z * np.sqrt(share * (1 - share) / size + (z / size) ** 2 / 4),
    )
    low, high = np.clip((centre + np.array([-reach, reach])) / (1 + z * z / size), 0, 1)
    return float(low), float(high)


def error_estimate(
    eta: Float[np.ndarray, "L n"],
    codes: Int[np.ndarray, " n"],
    weights: Float[np.ndarray, " n"],
    groups: Int[np.ndarray, " n"] | None,
    size: float,
    pull: float,
    offsets: Float[np.ndarray, " L"],
) -> Estimate:
    """The error on new rows.

    Args:
        eta: Each row's log odds, had it or its group been left out of the weights' fit.
        codes: Its class.
        weights: Its weight.
        groups: Its group.
        size: How many independent observations the rows are worth.
        pull: How far a row's residual moved its own log odds through the choice of the settings.
            The interval allows for none of that, and for twice as much.
        offsets: The class weights' part of the log odds.
    """
    from scipy.special import stdtrit

    residuals = (codes == np.arange(len(eta))[:, None]) - normalise(eta)[0]
    eta, shares = eta + offsets[:, None], weights / weights.sum()
    chosen = [(eta - times * pull * residuals).argmax(0) for times in range(3)]
    wrong = [own != codes for own in chosen]
    # Leaving a row out tips a model that knows nothing against that row's class. Such a model
    # errs as often as its answers would in any other order.
    true, given = (np.bincount(own.clip(0), shares, len(eta)) for own in (codes, chosen[0]))
    low, value, high = np.clip(np.array(wrong) @ shares, 0, max(float(1 - true @ given), 0))
    freedom = size
    if groups is not None:
        freedom = min(size, 1 / (np.bincount(groups, shares) ** 2).sum())
        variance = (np.bincount(groups, shares * (wrong[1] - value)) ** 2).sum() / (
            1 - 1 / max(freedom, 2)
        )
        size = min(size, value * (1 - value) / variance) if variance else size
    z = _CORRELATION * stdtrit(max(freedom - 1, 1), 0.975)
    return Estimate(float(value), wilson(low, size, z)[0], wilson(high, size, z)[1])
