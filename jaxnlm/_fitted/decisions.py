"""From probabilities to a class: the likeliest, by a threshold, or at the least expected cost."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int


def decide(
    proba: Float[np.ndarray, "n L"], threshold: float | None = None, costs: Any = None
) -> Int[np.ndarray, " n"]:
    """Each row's class. `costs[i][j]` is that of predicting class j where i is true."""
    count = proba.shape[1]
    if threshold is not None and costs is not None:
        raise ValueError("give a threshold or costs, not both")
    if threshold is not None:
        if count != 2:
            raise ValueError(f"a threshold needs two classes, and there are {count}: give costs")
        if not 0 <= threshold <= 1:
            raise ValueError(f"threshold must be a probability, from 0 to 1, not {threshold}")
        return (proba[:, 1] >= threshold).astype(int)
    if costs is None:
        return proba.argmax(1)
    rows = np.asarray(costs, object)
    if rows.shape != (count, count) or not np.isfinite(matrix := rows.astype(float)).all():
        raise ValueError(
            f"costs must be {count} × {count} finite numbers, with a row for each true class and "
            "a column for each predicted one"
        )
    return (proba @ matrix).argmin(1)
