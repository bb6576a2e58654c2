"""What the fit says about single rows and columns, without refitting."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..model.compiled import program
from ..model.leverage import left_out_shifts, score_norms
from ..model.likelihood import log_odds, normalise
from ..search.group import Group, padded
from .table import as_table, listed
from .targets import read_labels, read_weights

if TYPE_CHECKING:
    from .fitted import Model

# Above this leverage one Newton step no longer stands for a refit.
MAX_LEVERAGE = 0.6
# With more than this share of such rows, the others say too little about the error.
_MAX_UNKNOWN = 0.15


class LeaveOneOut(NamedTuple):
    """Each training row, as the model would have seen it without that row.

    Attributes:
        proba: Its probabilities, by one Newton step. NaN where its leverage is above
            `MAX_LEVERAGE`, since no estimate can be given there.
        influence: sᵀ(nR)⁻¹s, the squared distance that it moves the weights, in posterior
            standard deviations.
        leverage: The degrees of freedom that it takes up.
        codes: The column of `proba` that holds its label.
        weights: Its weight.
    """

    proba: Float[np.ndarray, "n L"]
    influence: Float[np.ndarray, " n"]
    leverage: Float[np.ndarray, " n"]
    codes: Int[np.ndarray, " n"]
    weights: Float[np.ndarray, " n"]

    @property
    def reliable(self) -> np.ndarray:
        """The rows that have an estimate."""
        return ~np.isnan(self.proba[:, 0])

    def tally(self) -> Float[np.ndarray, " 3"]:
        """The weight of the rows that are wrong, of those without an estimate, and of all."""
        wrong = self.reliable & (self.proba.argmax(1) != self.codes)
        return np.array([self.weights @ wrong, self.weights @ ~self.reliable, self.weights.sum()])

    @property
    def error(self) -> tuple[float, float] | None:
        """The error rate if every row without an estimate is right, and if every one is wrong.

        None if there are too many of those.
        """
        return error_range(self.tally())

    def suspects(self, below: float = 0.1) -> Int[np.ndarray, " k"]:
        """The rows whose own label gets a probability under `below`, the least likely first."""
        own = self.proba[np.arange(len(self.codes)), self.codes]
        rows = np.flatnonzero((own < below) & (self.weights > 0))
        return rows[np.argsort(own[rows], kind="stable")]


def error_range(tally: Float[np.ndarray, " 3"]) -> tuple[float, float] | None:
    """`LeaveOneOut.error` from a `tally`."""
    wrong, unknown = tally[:2] / tally[2]
    return None if unknown > _MAX_UNKNOWN else (float(wrong), float(wrong + unknown))


@program()
def examine(
    basis: Any, weights: Array, offsets: Array, posterior: Any, x: Array, counts: Array, unit: Array
) -> tuple[Float[Array, "3 L n"], Float[Array, " p"]]:
    """Left-out probabilities, influence and leverage by class; and each input's squared slope.

    The slope is that of the log probability of the row's own class, summed over the rows.
    """
    design, back = jax.vjp(basis.design, x)
    eta = log_odds(design, weights)
    proba, own = normalise(eta)[0], (counts.T > 0).astype(x.dtype)
    slopes = back((own - proba * own.sum(0, keepdims=True))[:-1].T @ weights)[0]
    squares = (counts.sum(1, keepdims=True) * slopes**2).sum(0)
    if posterior is None:
        return jnp.full((3, *proba.shape), jnp.nan), squares
    spread, amounts = posterior.spread(design), jnp.minimum(counts.sum(1), unit)
    norms = score_norms(spread, proba)
    shifts = left_out_shifts(spread, proba, amounts, own)
    left_out = normalise(eta - shifts + offsets[:, None])[0]
    return jnp.stack(
        [left_out, own * norms * amounts[None] ** 2, proba * norms * amounts[None]]
    ), squares


def collect(
    parts: Float[np.ndarray, "n 3 L"], codes: np.ndarray, weights: np.ndarray
) -> LeaveOneOut:
    """The first result of `examine`, with the rows first, as a `LeaveOneOut`."""
    influence, leverage = parts[:, 1].sum(1), parts[:, 2].sum(1)
    proba = np.where(leverage[:, None] <= MAX_LEVERAGE, parts[:, 0], np.nan)
    return LeaveOneOut(proba, influence, leverage, codes, weights)


def label_codes(classes: np.ndarray, labels: np.ndarray) -> Int[np.ndarray, " n"]:
    """Each label's place among the classes, or −1."""
    places = {label: k for k, label in enumerate(classes.tolist())}
    return np.array([places.get(label, -1) for label in labels.tolist()])


def leave_one_out(model: "Model", x: Any, y: Any, sample_weight: Any) -> LeaveOneOut:
    """`Model.leave_one_out`."""
    table = as_table(x)
    labels = read_labels(y, table)
    given, reading = read_weights(sample_weight, table, Group())
    weights, codes = (
        np.ones(len(labels)) if given is None else given,
        label_codes(model.classes_, labels),
    )
    if (unknown := (codes < 0) & (weights > 0)).any():
        raise ValueError(
            f"the model was not fitted to the labels {listed(set(labels[unknown].tolist()))}"
        )
    totals = np.bincount(np.maximum(codes, 0), weights, len(model.classes_))
    if not np.allclose(totals, model.facts["totals"]):
        raise ValueError(
            "leave_one_out needs the rows, labels and weights that the model was fitted to"
        )
    posterior, unit = model.laplace, np.inf if reading == "importance" else 1.0

    def block(inputs: np.ndarray, span: slice) -> Array:
        counts = (model.places[codes[span], None] == np.arange(len(totals))) * weights[span, None]
        return examine(*model.parameters, posterior, inputs, padded(counts, len(inputs)), unit)[0]

    return collect(model.by_blocks(block, model.schema.encode(table), table), codes, weights)
