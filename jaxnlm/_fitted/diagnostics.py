"""What the fit says about single rows and columns, without refitting."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int

from .._model.criteria import Assessment
from .._model.design import Design, in_full
from .._model.fitting import Fit
from .._model.groups import group_shifts
from .._model.leverage import left_out_shifts, score_norms
from .._model.likelihood import log_odds, misfit, normalise, with_reference
from .._model.posterior import Posterior
from .._model.problem import Problem
from .._model.rows import HostRows
from .._runtime import memory, process
from .._runtime.arrays import AnyArray, namespace
from .._runtime.cluster import Group
from .._runtime.compiling import Program
from .._runtime.plan import padded
from .._tables.clumps import clumps_of, standardised
from .._tables.sample import copy_keys, refuse_infinite
from .._tables.table import Table
from .._tables.targets import group_codes, label_codes, observations, read_labels, read_weights
from .._tables.text import listed
from .._terms.white import parts_of, white_part, whole_problem
from .estimates import Estimate, error_estimate
from .predictor import Predictor

# Above this leverage one Newton step no longer stands for a refit.
MAX_LEVERAGE = 0.6
# Chance may explain this share of the suspects.
_FALSE_SHARE = 0.2


class LeaveOneOut(NamedTuple):
    """Each training row, as the model would have seen it without that row, its copies or its group.

    Attributes:
        proba: Its probabilities, by one Newton step.
        influence: sᵀ(nR)⁻¹s, the squared distance that it moves the weights, in posterior
            standard deviations.
        leverage: The degrees of freedom that it takes up.
        codes: The column of `proba` that holds its label.
        weights: Its weight.
        estimate: The error on new rows, as `.value`, and its 95% interval, as `.low` and `.high`.
    """

    proba: Float[np.ndarray, "n L"]
    influence: Float[np.ndarray, " n"]
    leverage: Float[np.ndarray, " n"]
    codes: Int[np.ndarray, " n"]
    weights: Float[np.ndarray, " n"]
    estimate: Estimate

    @property
    def reliable(self) -> np.ndarray:
        """The rows whose leverage is low enough for one Newton step to stand closely for a refit."""
        return self.leverage <= MAX_LEVERAGE

    @property
    def error(self) -> tuple[float, float]:
        """The 95% interval of the error on new rows."""
        return self.estimate.low, self.estimate.high

    def suspects(self, below: float | None = None) -> Int[np.ndarray, " k"]:
        """The rows whose labels are too improbable for chance to explain, the least likely first.

        With `below`, every row whose own label gets a probability under that.
        """
        own = np.where(self.weights > 0, self.proba[np.arange(len(self.codes)), self.codes], 1)
        rows = np.flatnonzero(own < (0.1 if below is None else below))
        rows = rows[np.argsort(own[rows], kind="stable")]
        if below is not None:
            return rows
        # Benjamini and Hochberg's rule, with the number of labels as improbable that the model expects.
        cells = self.proba[self.weights > 0]
        cells = np.sort(cells[cells < 0.1])
        expected = np.append(0, cells.cumsum())[np.searchsorted(cells, own[rows], "right")]
        credible = np.flatnonzero(expected <= _FALSE_SHARE * np.arange(1, len(rows) + 1))
        return rows[: credible.max(initial=-1) + 1]


class Examined(NamedTuple):
    """Left-out log odds, influence and leverage, by class; and −2ℓ."""

    rows: Float[AnyArray, "3 L n"]
    deviance: Float[AnyArray, ""]


def examine(
    design: Design,
    weights: Float[AnyArray, "K m"],
    posterior: Posterior,
    counts: Float[AnyArray, "n L"],
    amounts: Float[AnyArray, " n"],
) -> Examined:
    """What a fit says of some of its rows, when `amounts` of each are left out."""
    xp, eta = namespace(counts), log_odds(design, weights)
    proba, own = normalise(eta)[0], (counts.T > 0).astype(eta.dtype)
    spread = posterior.spread(design).astype(eta.dtype)
    norms = score_norms(spread, proba) * amounts[None]
    left_out = eta - left_out_shifts(spread, proba, amounts, own)
    rows = xp.stack([left_out, own * norms * amounts[None], proba * norms])
    return Examined(rows, 2 * misfit(eta, counts.T))


examine_inputs = Program(lambda term, x, *others: examine(term.compact(x), *others))


class _Rows(NamedTuple):
    """Training rows. `amounts` leave with each, and `groups` are those that leave together."""

    table: Table
    matrix: np.ndarray
    codes: Int[np.ndarray, " n"]
    weights: Float[np.ndarray, " n"]
    amounts: Float[np.ndarray, " n"]
    copies: Int[np.ndarray, " n"]
    groups: Any


def _training_rows(
    model: Predictor, x: Any, y: Any, sample_weight: Any, groups: Any = None
) -> _Rows:
    table, y, sample_weight, groups = observations(x, y, sample_weight, groups, model.classes_)
    labels, repeats, reading = read_labels(y, table), model.facts["repeats"], model.facts["weights"]
    given = read_weights(
        sample_weight, table, Group(), "importance" if reading == "importance" else "counts"
    )
    if repeats["scale"] is not None:
        given = given._replace(scale=repeats["scale"], one_observation=repeats["one_observation"])
    weights, codes = given.of(slice(None), len(labels)), label_codes(model.classes_, labels)[0]
    codes[codes >= len(model.classes_)] = -1
    if (unknown := (codes < 0) & (weights > 0)).any():
        raise ValueError(
            f"the model was not fitted to the labels {listed(set(labels[unknown].tolist()))}"
        )
    matrix = model.schema.encode(table, model.varying)
    keys = copy_keys(matrix, model.varying, codes)
    _, first, copies = np.unique(keys, return_index=True, return_inverse=True)
    amounts = np.minimum(np.bincount(copies, weights)[copies], given.one_observation)
    return _Rows(table, matrix, codes, weights, amounts, first[copies], groups)


def _require_fitted_to(
    model: Predictor, codes: np.ndarray, weights: np.ndarray, deviance: float
) -> None:
    totals = np.bincount(np.maximum(codes, 0), weights, len(model.classes_))
    criteria, same = (
        model.facts["criteria"],
        np.allclose(totals, np.divide(model.facts["totals"], model.facts["repeats"]["dispersion"])),
    )
    # Files of format 1 hold the deviance of a fit that had not quite converged.
    slack = 1 + 0.02 * abs(criteria["gbic"] or np.inf)
    if abs(deviance - (criteria["deviance"] or 0)) > slack or not same:
        raise ValueError("these are not the rows, labels and weights that the model was fitted to")


def _problem(
    model: Predictor, rows: _Rows, weights: Float[np.ndarray, " n"], width: int
) -> tuple[Problem, Fit]:
    matrix, _ = np.asarray(rows.matrix, float), model.laplace
    refuse_infinite(matrix, 0, model.schema, rows.table)
    counts = (rows.codes[:, None] == model.present) * weights[:, None]
    free, (terms, lams) = (
        with_reference(model.weights)[model.places[model.present]],
        parts_of(model.term),
    )
    memory.require_memory(
        24 * len(matrix) * width, "the whole design must be held, so fit to fewer rows"
    )
    x = model.scaler.transform(matrix)
    problem, transform = whole_problem([white_part(term, x, float) for term in terms], lams, counts)
    white = (free[:-1] - free[-1]) @ transform.inverse()
    _require_fitted_to(
        model, rows.codes, weights, 2 * misfit(log_odds(problem.design, white), counts.T)
    )
    lam = np.float64(model.facts["settings"]["lam"])
    return problem, Fit(white, lam, np.int32(0), np.int32(0))


def training_problem(model: Predictor, x: Any, y: Any, sample_weight: Any) -> tuple[Problem, Fit]:
    """`Model.problem`."""
    rows = _training_rows(model, x, y, sample_weight)
    real = model.facts["weights"] in ("none", "frequency")
    # Copies leave together if the first of them holds all their counts.
    apart = real or model.facts["repeats"]["groups"]
    weights = rows.weights if apart else np.bincount(rows.copies, rows.weights, len(rows.codes))
    with process.fitting():
        problem, fit = _problem(model, rows, weights, model.weights.shape[1])
    most = None if real else np.float64(rows.amounts.max())
    return problem._replace(design=in_full(problem.design), one_observation=most), fit


def _groups(model: Predictor, rows: _Rows) -> Int[np.ndarray, " n"] | None:
    """The groups that the fit left out."""
    if (
        found := group_codes(rows.groups, model.facts["repeats"]["column"], rows.table)
    ) is not None:
        return found
    if model.facts["weights"] == "groups":
        raise ValueError("the model was fitted with groups: pass the same ones (groups=, --group)")
    if model.facts["weights"] != "clumps":
        return None
    first, places = np.unique(rows.copies, return_inverse=True)
    x = model.scaler.transform(np.asarray(rows.matrix[first], float))[:, : model.scaler.plain]
    return clumps_of(standardised(x), rows.codes[first].clip(0))[places]


def _without_groups(
    model: Predictor, rows: _Rows, groups: Int[np.ndarray, " n"]
) -> Float[np.ndarray, "L n"]:
    """Each row's log odds without its group. A saved posterior is too coarse to give those."""
    problem, fit = _problem(model, rows, rows.weights, model.dense_width)
    route: Any = "exact" if model.facts["route"] == "exact" else "matrix-free"
    problem = problem._replace(design=in_full(problem.design)) if route == "exact" else problem
    found = Assessment(HostRows(problem, rows.weights.sum(), False, True), fit, route)
    shifts = group_shifts(
        found.curvature, problem.design, problem.counts, found.point.proba, groups
    )
    return log_odds(problem.design, fit.weights) - shifts


def leave_one_out(model: Predictor, x: Any, y: Any, sample_weight: Any, groups: Any) -> LeaveOneOut:
    """`Model.leave_one_out`."""
    rows = _training_rows(model, x, y, sample_weight, groups)
    (_, _, codes, weights, amounts, *_), (term, own, _) = rows, model.parameters
    posterior, classes, deviances = model.laplace, np.arange(len(model.present)), []

    def block(inputs: np.ndarray, span: slice) -> Array:
        counts = (model.places[codes[span], None] == classes) * weights[span, None]
        found = examine_inputs(
            term, inputs, own, posterior, *(padded(a, len(inputs)) for a in (counts, amounts[span]))
        )
        deviances.append(found.deviance)
        return found.rows

    eta, influence, leverage = model.by_blocks(block, rows.matrix, rows.table).transpose(1, 2, 0)
    _require_fitted_to(model, codes, weights, sum(map(float, deviances)))
    if (groups := _groups(model, rows)) is not None:
        with process.fitting():
            eta[model.present] = _without_groups(model, rows, groups)
    pull = model.facts["settings_pull"]
    eta[model.places > len(model.weights)] = -np.inf
    estimate = error_estimate(eta, codes, weights, groups, weights.sum(), pull, model.offsets)
    proba = normalise(eta + model.offsets[:, None])[0].T
    return LeaveOneOut(proba, influence.sum(0), leverage.sum(0), codes, weights, estimate)
