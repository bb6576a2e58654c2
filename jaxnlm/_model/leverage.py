"""What the covariance of a row's log odds says about that row.

A `spread` is that covariance, V_i, with rows last: (L, L, n) in full, or (L, n) where the
classes' log odds are taken as independent.
"""

import jax
import numpy as np
from jaxtyping import Float

from .._runtime.arrays import AnyArray, class_sum, namespace
from .._runtime.plan import FEW_CLASSES
from .blocks import class_curvatures

Spread = Float[AnyArray, "L L n"] | Float[AnyArray, "L n"]

# Keeps a row that alone determines a weight from dividing by zero.
_FLOOR = 1e-6


def _score_products(
    spread: Float[AnyArray, "L L n"], proba: Float[AnyArray, "L n"]
) -> Float[AnyArray, "L L n"]:
    """(e_k − π)ᵀ V (e_l − π)."""
    mean = class_sum(spread * proba[:, None])
    return spread - mean - mean.swapaxes(0, 1) + class_sum(mean[0] * proba)[None]


def score_norms(spread: Spread, proba: Float[AnyArray, "L n"]) -> Float[AnyArray, "L n"]:
    """s_ikᵀ H⁻¹ s_ik: how far one observation of class k at row i moves the weights.

    Its mean under π is the row's leverage, tr(A_i V_i).
    """
    if spread.ndim == 2:
        return spread * (1 - 2 * proba) + class_sum(spread * proba**2)
    products = _score_products(spread, proba)
    return namespace(products).stack([products[k, k] for k in range(len(proba))])


def left_out_shifts(
    spread: Spread,
    proba: Float[AnyArray, "L n"],
    amount: Float[AnyArray, " n"],
    own: Float[AnyArray, "L n"],
) -> Float[AnyArray, "L n"]:
    """The fall in each row's log odds when `amount` of an observation leaves it.

    `own` is one-hot in that observation's class k. This is one Newton step,
    a V (I − a A V)⁻¹ (e_k − π), up to a constant over the classes.
    """
    xp, n_classes = namespace(spread, proba), len(proba)
    if spread.ndim == 2:
        remaining = xp.maximum(1 - amount[None] * class_curvatures(proba)[1] * spread, _FLOOR)
        return (own - proba) * amount[None] * spread / remaining

    # A = Σ π_k (e_k − π)(e_k − π)ᵀ, so the inverse is L Sherman–Morrison updates. They run
    # along the rows at once, where a batch of small solves would call LAPACK once a row.
    def update(k: int, products: AnyArray) -> AnyArray:
        gain = proba[k] / xp.maximum(1 - proba[k] * products[k, k], _FLOOR)
        return products + products[k][:, None] * (gain[None] * products[k])[None]

    products = amount[None, None] * _score_products(spread, proba)
    if n_classes > FEW_CLASSES and xp is not np:
        products = jax.lax.fori_loop(0, n_classes, update, products)
    else:
        for k in range(n_classes):
            products = update(k, products)
    return class_sum(products * own[:, None])[0]
