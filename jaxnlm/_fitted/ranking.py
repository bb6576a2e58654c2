"""Left-out probabilities that can be ranked against one another.

Leaving a row out moves its probability against its own label, so rows that the model cannot tell
apart would rank backward. Had both of a pair been left out, the part that they share would cancel.
"""

import numpy as np
from jaxtyping import Float

from .._model.design import Design, difference
from .._runtime import process
from .predictor import Predictor


def comparable(
    model: Predictor, matrix: np.ndarray, left_out: Float[np.ndarray, "n L"]
) -> Float[np.ndarray, "n L"]:
    """`left_out`, less the part of each row's move that it shares with the row that ranks next to it."""
    fitted = model.proba_of(matrix)
    order, shared = np.lexsort(fitted.round(9).T), np.empty((len(fitted), 1))

    def variances(design: Design) -> Float[np.ndarray, " n"]:
        spread = np.asarray(model.laplace.spread(design))
        return spread.sum(0) if spread.ndim == 2 else spread.trace()

    with process.fitting():
        for rows in np.array_split(order, -(-len(order) // 1024)):
            design, before = (
                model.design_at(np.asarray(matrix[rows], float)),
                abs(np.arange(len(rows)) - 1),
            )
            own = variances(design)
            shared[rows, 0] = 1 - variances(difference(design, design[before])) / (
                own + own[before]
            )
    odds = fitted.round(12) ** (shared := shared.clip(0, 1).round(6)) * left_out ** (1 - shared)
    return odds / odds.sum(1, keepdims=True)
