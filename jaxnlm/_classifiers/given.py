"""Models of the user's own terms: with each λ chosen here, or as `sweep` or `tune` left them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._fitted.model import Model
from .._model.criteria import GIC_LEAST_LAMBDA, Criterion
from .._model.design import in_full
from .._model.fitting import FINE
from .._model.likelihood import probabilities
from .._model.newton import Status
from .._model.problem import Problem
from .._runtime import memory, plan
from .._runtime.arrays import is_inexact
from .._runtime.compiling import program
from .._select.drivers import lbfgs
from .._select.objective import Objective
from .._tables.scaling import Style
from .._terms.term import Sum, Term
from .train import Method, train
from .training import Found, Training
from .trials import Trials, compiled_design

STYLE = Style(constants=True)
# A weak normal prior on each log λ, about the value at which its term has unit variance.
_DEVIATION, _REACH, _EVALUATIONS = 4.0, 14.0, 40


def _on_host(term: Term) -> Term:
    for path, leaf in jax.tree.leaves_with_path(term):
        if np.asarray(leaf).dtype.kind in "OUS":
            raise TypeError(
                f"term{jax.tree_util.keystr(path)} is no array: declare it jaxnlm.static()"
            )
    return jax.tree.map(lambda a: np.asarray(a, float if is_inexact(a) else None), term)


def _trials(data: Training, term: Term, exact: bool) -> Trials:
    few = term.design(data.x[:2])
    memory.require_memory(data.fit_bytes(few.shape[1]), "use terms with fewer columns")
    x = plan.repeated(data.x, plan.bucket(data.size))
    if not np.allclose(
        few, in_full(compiled_design(term, x)[: len(few)]), 1e-4, 1e-6, equal_nan=True
    ):
        raise ValueError(
            "a term's columns must depend only on its fields and on each row alone: make a field "
            "of any statistic of x, and of any variable that it reads"
        )
    return Trials(data, exact=exact)


def _usual_ridge(term: Term, trials: Trials) -> float:
    """The nλ at which a term's prior variance over the rows is about 1."""
    problem = trials.whiten(term).problem
    diagonal, shares = problem.penalty.diagonal, problem.counts.sum(1) / problem.counts.sum()
    design, penalized = np.asarray(in_full(problem.design)), np.asarray(diagonal > 0)
    variances = np.asarray(shares) @ (design - np.asarray(shares) @ design) ** 2
    return float((variances[penalized] / diagonal[penalized]).sum()) or 1.0


@program("criterion", "route")
def _value_and_slopes(
    logs: Float[Array, " t"],
    usual: Float[Array, " t"],
    terms: Sum,
    x: Float[Array, "n p"],
    counts: Float[Array, "n L"],
    start: Float[Array, "K m"],
    criterion: Criterion,
    route: plan.Route,
) -> Any:
    def value(logs: Array) -> tuple[Array, Any]:
        problem = Problem(terms.design(x), counts, terms._replace(lams=jnp.exp(logs)).penalty())
        objective = Objective(problem, criterion, route, tol=FINE)
        cell = objective(1 / counts.sum(), start)
        prior = (((logs - usual) / _DEVIATION) ** 2).sum()
        return cell.value + prior, (cell.value, cell.white.fit.weights)

    return jax.value_and_grad(value, has_aux=True)(logs)


def search(data: Training, given: Term, criterion: Criterion, exact: bool) -> Found:
    """The sum of the given terms, each at the λ that the criterion chooses."""
    terms = Sum.of(_on_host(given))
    trials, total, record = _trials(data, terms, exact), data.totals.sum(), []
    white, rows = trials.whiten(terms), plan.padded_rows((data.x, data.counts))
    if not np.isfinite(jax.device_get(white.problem.penalty.matrix)).all():
        raise ValueError(
            "each term needs a finite, positive semi-definite penalty that leaves the intercept free"
        )
    usual = np.log([_usual_ridge(term, trials) for term in terms.terms])

    def evaluate(logs: np.ndarray, start: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        (value, (plain, weights)), slopes = jax.device_get(
            _value_and_slopes(logs, usual, terms, *rows, start, criterion, trials.route(white))
        )
        record.append(
            {"stage": "gradient", "lams": (np.exp(logs) / total).tolist(), criterion: float(plain)}
        )
        data.notify(f"choosing λ: {criterion.upper()} {plain:.1f}")
        return float(value), slopes, weights

    floor = np.log(GIC_LEAST_LAMBDA * total) if criterion == "gic" else -np.inf
    low = np.maximum(usual - _REACH, floor)
    logs, weights = lbfgs(
        evaluate,
        usual,
        np.zeros((len(data.totals) - 1, len(terms.penalty().matrix))),
        units=np.ones_like(usual),
        bounds=(low, np.maximum(usual, low) + _REACH),
        evaluations=_EVALUATIONS,
        tol=1e-6,
    )
    # The first term's λ is that of the fit.
    ridge, terms = float(np.exp(logs[0])), terms._replace(lams=np.exp(logs - logs[0]))
    trial = trials.fit(terms, trials.whiten(terms), ridge, np.zeros_like(weights))
    return trials.finish(
        trial, {"criterion": criterion, "at_floor": bool((logs <= low).any())}, record
    )


def as_model(result: Any, X: Any, y: Any, sample_weight: Any = None) -> Model:
    """The result of `sweep` or `tune` as a `Model`, with intervals, a summary and a file.

    Args:
        result: A `Sweep`, its `best`, or a `Tuned` whose inputs came through `args`.
        X: The inputs that it was fitted to, as an array or a frame of numbers.
        y: The counts that it was fitted to; or the labels, which sort as the counts' columns do.
        sample_weight: The rows' weights, if labels are given.
    """
    result = getattr(result, "best", result)
    if not hasattr(result, "term"):
        raise TypeError(
            f"as_model takes the result of sweep or tune, not a {type(result).__name__}"
        )
    if result.term is None:
        raise ValueError(
            "a model must read new rows: call tune with design_of(params, x) and args=(x,)"
        )
    if np.ndim(result.fit.status) or not result.fit.converged:
        raise ValueError(f"a model needs one fit that converged: {result.fit.message}")
    term, lam = _on_host(result.term), float(result.fit.lam)
    given = np.asarray(result.fit.weights, float)

    def refit(data: Training) -> Found:
        mismatch = ValueError(
            "these are not the rows, labels and weights of that fit, or it had offsets, which a model cannot hold"
        )
        if len(data.totals) != len(given) + 1:
            raise mismatch
        trials = _trials(data, term, exact=True)
        white = trials.whiten(term)
        start = given @ white.transform.inverse()
        settings = {"nu": float(result.nu)} if hasattr(result, "nu") else {}
        found = trials.finish(trials.fit(term, white, lam * data.totals.sum(), start), settings, [])
        design = term.design(data.head(plan.head_rows(len(data.totals))).x)
        gap = abs(probabilities(design, found.weights) - probabilities(design, given)).max()
        if found.status == Status.CONVERGED and gap > 0.01:
            raise mismatch
        return found

    method = Method("Given-term", STYLE, refit, sorted_classes=True)
    return train(method, X, y, sample_weight, repeats="counts")
