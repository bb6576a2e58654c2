"""What the fit says about single rows and columns, without refitting."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int

from .._model.design import Design, in_full
from .._model.fitting import Fit
from .._model.leverage import left_out_shifts, score_norms
from .._model.likelihood import log_odds, misfit, normalise, with_reference
from .._model.posterior import Posterior
from .._model.problem import Problem
from .._runtime import process
from .._runtime.arrays import AnyArray, namespace
from .._runtime.cluster import Group
from .._runtime.compiling import Program
from .._runtime.plan import padded
from .._tables.sample import refuse_infinite
from .._tables.table import Table, as_table, listed
from .._tables.targets import read_labels, read_weights
from .._terms.white import joined, parts_of, white_part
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
    """Left-out probabilities, influence and leverage, by class; and −2ℓ."""

    rows: Float[AnyArray, "3 L n"]
    deviance: Float[AnyArray, ""]


def examine(
    design: Design,
    weights: Float[AnyArray, "K m"],
    offsets: Float[AnyArray, " L"],
    posterior: Posterior,
    counts: Float[AnyArray, "n L"],
    one_observation: Any,
) -> Examined:
    """What a fit says of some of its rows."""
    xp, eta = namespace(counts), log_odds(design, weights)
    proba, own = normalise(eta)[0], (counts.T > 0).astype(eta.dtype)
    spread, amounts = posterior.spread(design), xp.minimum(counts.sum(1), one_observation)
    spread = spread.astype(eta.dtype)
    norms = score_norms(spread, proba) * amounts[None]
    left_out = normalise(eta - left_out_shifts(spread, proba, amounts, own) + offsets[:, None])[0]
    rows = xp.stack([left_out, own * norms * amounts[None], proba * norms])
    return Examined(rows, 2 * misfit(eta, counts.T))


examine_inputs = Program(lambda term, x, *others: examine(term.compact(x), *others))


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


def training_problem(model: Predictor, x: Any, y: Any, sample_weight: Any) -> tuple[Problem, Fit]:
    """`Model.problem`."""
    table, codes, weights, one_observation = _training_rows(model, x, y, sample_weight)
    matrix, _ = np.asarray(model.schema.encode(table), float), model.laplace
    refuse_infinite(matrix, 0, model.schema, table)
    counts = (codes[:, None] == np.arange(len(model.classes_))) * weights[:, None]
    free, (terms, lams) = with_reference(model.weights)[model.places], parts_of(model.term)
    with process.fitting():
        needed = 24 * len(matrix) * model.weights.shape[1]
        process.require_memory(needed, "a Problem holds its whole design, so fit to fewer rows")
        x = model.scaler.transform(matrix)
        problem, transform = joined([white_part(term, x, float) for term in terms], lams, counts)
    problem = problem._replace(design=in_full(problem.design))
    white = (free[:-1] - free[-1]) @ transform.inverse()
    _require_fitted_to(model, codes, weights, 2 * misfit(log_odds(problem.design, white), counts.T))
    most = None if one_observation == 1 else np.float64(one_observation)
    lam = np.float64(model.facts["settings"]["lam"])
    return problem._replace(one_observation=most), Fit(white, lam, np.int32(0), np.int32(0))


def leave_one_out(model: Predictor, x: Any, y: Any, sample_weight: Any) -> LeaveOneOut:
    """`Model.leave_one_out`."""
    table, codes, weights, one_observation = _training_rows(model, x, y, sample_weight)
    posterior, classes, deviances = model.laplace, np.arange(len(model.classes_)), []

    term, *others = model.parameters

    def block(inputs: np.ndarray, span: slice) -> Array:
        counts = (model.places[codes[span], None] == classes) * weights[span, None]
        counts = padded(counts, len(inputs))
        found = examine_inputs(term, inputs, *others, posterior, counts, one_observation)
        deviances.append(found.deviance)
        return found.rows

    rows = model.by_blocks(block, model.schema.encode(table), table)
    _require_fitted_to(model, codes, weights, sum(map(float, deviances)))
    return collect(rows, codes, weights)
