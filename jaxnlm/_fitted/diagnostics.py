"""What the fit says about single rows and columns, without refitting."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from .._model.fitting import Fit
from .._model.leverage import left_out_shifts, score_norms
from .._model.likelihood import log_odds, misfit, normalise, with_reference
from .._model.problem import Problem, checked, whitened
from .._runtime import process
from .._runtime.cluster import Group
from .._runtime.compiling import program
from .._runtime.plan import padded
from .._tables.sample import refuse_infinite
from .._tables.table import Table, as_table, listed
from .._tables.targets import read_labels, read_weights
from .._terms.term import Term
from .predictor import Predictor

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
    term: Term,
    weights: Float[Array, "K m"],
    offsets: Float[Array, " L"],
    posterior: Any,
    x: Float[Array, "n p"],
    counts: Float[Array, "n L"],
    one_observation: Float[Array, ""],
) -> Examined:
    """What a fit says of some of its rows. Without a posterior, `rows` is NaN."""
    design, back = jax.vjp(term.design, x)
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


def _training_rows(
    model: Predictor, x: Any, y: Any, sample_weight: Any
) -> tuple[Table, Int[np.ndarray, " n"], Float[np.ndarray, " n"], float]:
    """The table, each label's place among the classes, each row's count, and one observation's."""
    table = as_table(x)
    labels = read_labels(y, table)
    given = read_weights(sample_weight, table, Group(), model.facts["weights"] == "frequency")
    weights, codes = given.of(slice(None), len(labels)), label_codes(model.classes_, labels)
    if (unknown := (codes < 0) & (weights > 0)).any():
        raise ValueError(
            f"the model was not fitted to the labels {listed(set(labels[unknown].tolist()))}"
        )
    return table, codes, weights, given.one_observation


def _require_fitted_to(
    model: Predictor, codes: np.ndarray, weights: np.ndarray, deviance: float
) -> None:
    totals = np.bincount(np.maximum(codes, 0), weights, len(model.classes_))
    criteria, same = model.facts["criteria"], np.allclose(totals, model.facts["totals"])
    # Files of format 1 hold the deviance of a fit that had not quite converged.
    slack = 1 + 0.02 * abs(criteria["gbic"] or np.inf)
    if abs(deviance - (criteria["deviance"] or 0)) > slack or not same:
        raise ValueError("these are not the rows, labels and weights that the model was fitted to")


@program()
def _white_problem(
    term: Term, weights: Float[Array, "K m"], x: Float[Array, "n p"], counts: Float[Array, "n L"]
) -> tuple[Problem, Array, Array]:
    problem = checked(Problem(term.design(x), counts, term.penalty()))
    white, deviance = whitened(problem), 2 * misfit(log_odds(problem.design, weights), counts.T)
    return white.problem, white.white(weights), deviance


def training_problem(model: Predictor, x: Any, y: Any, sample_weight: Any) -> tuple[Problem, Fit]:
    """`Model.problem`."""
    table, codes, weights, one_observation = _training_rows(model, x, y, sample_weight)
    matrix, _ = np.asarray(model.schema.encode(table), float), model.laplace
    refuse_infinite(matrix, 0, model.schema, table)
    counts = (codes[:, None] == np.arange(len(model.classes_))) * weights[:, None]
    free = with_reference(model.weights)[model.places]
    with process.fitting():
        needed = 24 * len(matrix) * model.weights.shape[1]
        process.require_memory(needed, "a Problem holds its whole design, so fit to fewer rows")
        given = model.term, free[:-1] - free[-1], model.scaler.transform(matrix), counts
        problem, white, deviance = jax.tree.map(np.array, _white_problem(*given))
    _require_fitted_to(model, codes, weights, float(deviance))
    most = None if one_observation == 1 else np.float64(one_observation)
    lam = np.float64(model.facts["settings"]["lam"])
    return problem._replace(one_observation=most), Fit(white, lam, np.int32(0), np.int32(0))


def leave_one_out(model: Predictor, x: Any, y: Any, sample_weight: Any) -> LeaveOneOut:
    """`Model.leave_one_out`."""
    table, codes, weights, one_observation = _training_rows(model, x, y, sample_weight)
    posterior, classes, deviances = model.laplace, np.arange(len(model.classes_)), []

    def block(inputs: np.ndarray, span: slice) -> Array:
        counts = (model.places[codes[span], None] == classes) * weights[span, None]
        counts = padded(counts, len(inputs))
        found = examine(*model.parameters, posterior, inputs, counts, one_observation)
        deviances.append(found.deviance)
        return found.rows

    rows = model.by_blocks(block, model.schema.encode(table), table)
    _require_fitted_to(model, codes, weights, sum(map(float, deviances)))
    return collect(rows, codes, weights)
