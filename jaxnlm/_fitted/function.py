"""A fitted model as a pure function."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from .._model.likelihood import normalise
from .._runtime.arrays import AnyArray, cast, floating, namespace
from .._tables.scaling import Scaler
from .._tables.text import listed
from .._terms.term import Term, static


def proba_of_inputs(
    term: Term,
    weights: Float[AnyArray, "K m"],
    offsets: Float[AnyArray, " L"],
    x: Float[AnyArray, "n p"],
) -> Float[AnyArray, "L n"]:
    """Every prediction ends here, whether in NumPy, compiled or under a user's transformation."""
    return normalise(term.log_odds(x, weights) + offsets[:, None])[0]


def by_label(
    rows: Float[AnyArray, "*b l n"], places: Int[AnyArray, " L"]
) -> Float[AnyArray, "*b L n"]:
    """A result for each row of the log odds, in the labels' order; zeros for a label that has none."""
    if len(places) > rows.shape[-2]:
        xp = namespace(rows, places)
        rows = xp.concatenate([rows, xp.zeros_like(rows[..., :1, :])], axis=-2)
    return rows[..., places, :]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Function:
    """`f(x)` is `predict_proba`, under `jit`, `vmap`, `grad` and `jax.export`. It is a pytree.

    x has shape (n, columns) or (columns,). It holds every column of the training table, in order
    and in its own units, with NaN for a gap; `Model.as_numbers` encodes text and dates. The
    result is computed in x's dtype.

    Attributes:
        term: The model's `Term`, of the scaled inputs.
        weights: On its design. With a leading axis of draws, the result has that axis too.
        fine: The columns that float32 cannot hold.
    """

    term: Term
    weights: Float[AnyArray, "*draws K m"]
    offsets: Float[AnyArray, " l"]
    places: Int[AnyArray, " L"]
    scaler: Scaler
    positions: Int[AnyArray, " c"]
    width: int = static()
    fine: tuple[str, ...] = static()

    def __call__(self, x: Any) -> Float[Array, "*rows L"]:
        x = floating(x)
        if x.ndim not in (1, 2) or x.shape[-1] != self.width:
            raise ValueError(
                f"x must have shape (n, {self.width}) or ({self.width},), not {x.shape}"
            )
        if self.fine and x.dtype != np.float64:
            raise ValueError(
                f"{x.dtype} has too few digits for column {listed(self.fine)}, whose values lie "
                "close together and far from zero: set jax_enable_x64, and pass float64"
            )
        own = jax.tree.map(jnp.asarray, cast(self, x.dtype))
        inputs = own.scaler.transform(jnp.atleast_2d(x)[:, own.positions])

        def proba(weights: ArrayLike) -> Array:
            rows = by_label(proba_of_inputs(own.term, weights, own.offsets, inputs), own.places).T
            return rows if x.ndim == 2 else rows[0]

        return (proba if own.weights.ndim == 2 else jax.vmap(proba))(own.weights)
