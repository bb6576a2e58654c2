"""What the fit says about single rows and columns, without refitting."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..model.compiled import program
from ..model.leverage import left_out_shifts, score_norms
from ..model.likelihood import log_odds, misfit, normalise
from ..search.group import Group
from ..search.padding import padded
from .predictor import Predictor
from .table import as_table, listed
from .targets import read_labels, read_weights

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


class Examined(NamedTuple):
    """The result of `examine`.

    Attributes:
        rows: Left-out probabilities, influence and leverage, by class.
        slopes: The sum of squares of each input's slope of the own class's log probability.
        deviance: −2ℓ.
    """

    rows: Float[Array, "3 L n"]
    slopes: Float[Array, " p"]
    deviance: Float[Array, ""]


@program()
def examine(
    basis: Any,
    weights: Float[Array, "L-1 m"],
    offsets: Float[Array, " L"],
    posterior: Any,
    x: Float[Array, "n p"],
    counts: Float[Array, "n L"],
    one_observation: Float[Array, ""],
) -> Examined:
    """What a fit says of some of its rows. Without a posterior, `rows` is NaN."""
    design, back = jax.vjp(basis.design, x)
    eta = log_odds(design, weights)
    proba, own = normalise(eta)[0], (counts.T > 0).astype(x.dtype)
    slopes = back((own - proba * own.sum(0, keepdims=True))[:-1].T @ weights)[0]
    squares = (counts.sum(1, keepdims=True) * slopes**2).sum(0)
    rows = jnp.full((3, *proba.shape), jnp.nan)
    if posterior is not None:
        spread, amounts = posterior.spread(design), jnp.minimum(counts.sum(1), one_observation)
        norms = score_norms(spread, proba) * amounts[None]
        shifts = left_out_shifts(spread, proba, amounts, own)
        left_out = normalise(eta - shifts + offsets[:, None])[0]
        rows = jnp.stack([left_out, own * norms * amounts[None], proba * norms])
    return Examined(rows, squares, 2 * misfit(eta, counts.T))


def collect(
    parts: Float[np.ndarray, "n 3 L"], codes: np.ndarray, weights: np.ndarray
) -> LeaveOneOut:
    """`Examined.rows`, with the rows first, as a `LeaveOneOut`."""
    influence, leverage = parts[:, 1].sum(1), parts[:, 2].sum(1)
    proba = np.where(leverage[:, None] <= MAX_LEVERAGE, parts[:, 0], np.nan)
    return LeaveOneOut(proba, influence, leverage, codes, weights)


def label_codes(classes: np.ndarray, labels: np.ndarray) -> Int[np.ndarray, " n"]:
    """Each label's place among the classes, or −1."""
    places = {label: k for k, label in enumerate(classes.tolist())}
    return np.array([places.get(label, -1) for label in labels.tolist()])


def leave_one_out(model: Predictor, x: Any, y: Any, sample_weight: Any) -> LeaveOneOut:
    """`Model.leave_one_out`."""
    table = as_table(x)
    labels = read_labels(y, table)
    given = read_weights(sample_weight, table, Group())
    weights = np.ones(len(labels)) if given.values is None else given.values
    codes = label_codes(model.classes_, labels)
    if (unknown := (codes < 0) & (weights > 0)).any():
        raise ValueError(
            f"the model was not fitted to the labels {listed(set(labels[unknown].tolist()))}"
        )
    posterior, classes, deviances = model.laplace, np.arange(len(model.classes_)), []

    def block(inputs: np.ndarray, span: slice) -> Array:
        counts = (model.places[codes[span], None] == classes) * weights[span, None]
        counts = padded(counts, len(inputs))
        found = examine(*model.parameters, posterior, inputs, counts, given.one_observation)
        deviances.append(found.deviance)
        return found.rows

    rows = model.by_blocks(block, model.schema.encode(table), table)
    totals, fitted = np.bincount(np.maximum(codes, 0), weights, len(classes)), model.facts
    # The recorded deviance is that of a fit that had not quite converged.
    slack = 1 + 0.02 * abs(fitted["criteria"]["gbic"] or np.inf)
    drift = abs(sum(map(float, deviances)) - (fitted["criteria"]["deviance"] or 0))
    if drift > slack or not np.allclose(totals, fitted["totals"]):
        raise ValueError("these are not the rows, labels and weights that the model was fitted to")
    return collect(rows, codes, weights)
