"""Check a fitted classifier: its predictions, its weights, its criteria and its posterior."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .._fitted.diagnostics import examine_inputs
from .._fitted.model import Model, model_of
from .._model.criteria import Assessment, Criteria, criteria
from .._model.fitting import Fit, fit
from .._model.leverage import score_norms
from .._model.penalty import Penalty
from .._model.problem import Problem, checked
from .._model.rows import Rows
from .._runtime import memory, plan, process
from .._runtime.compiling import program
from .._tables.table import as_table
from .._tables.targets import observations
from . import checks
from .report import Check, Report, compare
from .suite import formula_checks

_NAMES = {"gic": "GIC", "gbic": "GBIC", "alo": "ALO", "edf": "degrees of freedom"}


def check_model(model: Any, X: Any, y: Any, sample_weight: Any = None) -> Report:
    """Check a fitted classifier, or a loaded model, on the data that it was fitted to.

    Its predictions, its weights, the matrix-free products and the criteria in its summary are
    checked on the whole problem. Lines marked `info` state how far its criteria and posterior are
    from the exact ones, where memory allows those. The formulas that need dense Jacobians are
    checked on a part of the problem.
    """
    model = model_of(model)
    X, y, sample_weight, _ = observations(X, y, sample_weight, None, model_of(model).classes_)
    with process.fitting():
        problem, fitted = jax.tree.map(jnp.asarray, model.problem(X, y, sample_weight))
        problem = checked(problem)
        found = [
            _predictions(model, X, problem, fitted),
            *_weights(problem, fitted),
            *_criteria(model, X, problem, fitted),
            *_on_a_part(problem, fitted),
        ]
    return Report(tuple(found))


def _predictions(model: Model, X: Any, problem: Problem, fitted: Fit) -> Check:
    logs = checks.log_proba(problem, fitted.weights.ravel()) + model.offsets[None, model.present]
    name = "predict_proba against the design and weights"
    return compare(name, model.predict_proba(X)[:, model.present], jax.nn.softmax(logs), 1e-6)


@program()
def _by_autodiff(problem: Problem, fitted: Fit) -> tuple[Array, ...]:
    """The share of the objective that a Newton step promises; and Hv, analytic and by autodiff."""
    weights, rows = fitted.weights, Rows(problem)
    objective = partial(checks.objective, problem, fitted.lam)
    vector = jnp.cos(jnp.arange(weights.size, dtype=weights.dtype))
    slope, bend = jax.jvp(jax.grad(objective), (weights.ravel(),), (vector,))
    strength, point = rows.total * fitted.lam, rows.unpenalized(weights)
    curvature = rows.curvature(strength, _solver(problem), point)
    step = rows.solve(strength, curvature, point, slope.reshape(weights.shape), 1e-4, 250).step
    image = rows.times(strength, point, vector.reshape(weights.shape))
    return slope @ step.ravel() / (1 - objective(weights.ravel())), image.ravel(), -bend


def _solver(problem: Problem) -> plan.Route:
    return "matrix-free" if problem.penalty.symmetric else "exact"


def _weights(problem: Problem, fitted: Fit) -> list[Check]:
    promised, image, reference = _by_autodiff(problem, fitted)
    return [
        Check("the weights are the optimum, by jax.grad", abs(float(promised)), 1e-5),
        compare("matrix-free products against jax.jvp", image, reference, 1e-9),
    ]


@program()
def _exact(problem: Problem, fitted: Fit, rows: Array) -> tuple[Criteria, Array]:
    """The exact criteria, and the leverage of some rows."""
    found = Assessment(Rows(problem), fitted, "exact")
    proba = found.point.proba[:, rows]
    norms = score_norms(found.curvature.spread(problem.design[rows]), proba)
    return found.criteria, (proba * norms).sum(0)


def _criteria(model: Model, X: Any, problem: Problem, fitted: Fit) -> list[Check]:
    (n, m), classes = problem.design.shape, problem.counts.shape[1]
    facts, is_exact = model.facts["criteria"], model.facts["route"] == "exact"
    stated = Criteria(*(np.array(facts[name], float) for name in Criteria._fields))
    again = criteria(problem, fitted, route="exact" if is_exact else "matrix-free")
    if model.facts["repeats"]["groups"]:  # the summary's ALO leaves out groups
        stated = stated._replace(alo=again.alo)
    # A sample of the rows is another one once copies are merged, or rows are streamed.
    whole = is_exact or (
        model.facts["route"] != "streamed" and Rows(problem).sketching == plan.Sketching()
    )
    note = "" if whole else "each is computed from a sample of the rows"
    name = "the summary's criteria against jaxnlm.criteria"
    tolerance = 1e-3 if whole else 0.05
    if getattr(model.posterior, "levels", None) is not None:
        tolerance, note = np.inf, "the summary's take the levels of large categories as independent"
    found = [compare(name, stated[:3], again[:3], tolerance)._replace(note=note)]
    if not plan.can_verify_exactly(n, m, classes) or not memory.has_memory(
        plan.exact_bytes(n, m, classes)
    ):
        why = (
            f"{(classes - 1) * m:,} weights are too many for a dense curvature; see the part below"
        )
        return [*found, Check("criteria against the exact ones", None, 0, why)]
    rows = np.unique(np.linspace(0, n - 1, plan.verified_shape(classes)[0]).astype(int))
    exact, leverage = _exact(problem, fitted, rows)
    inputs = model.scaler.transform(
        np.asarray(model.schema.encode(as_table(X), model.used)[rows], float)
    )
    ones = np.ones((len(rows), classes))
    examined = examine_inputs(model.term, inputs, model.weights, model.laplace, ones, ones[:, 0])
    own = examined.rows[2].sum(0)
    tolerance = 1e-3 if is_exact else np.inf
    return [
        *found,
        *_gaps("", stated, exact, tolerance),
        _gap(
            "the posterior's mean leverage against the exact",
            own.mean(),
            leverage.mean(),
            tolerance,
        ),
    ]


def _gap(name: str, ours: Any, exact: Any, tolerance: float) -> Check:
    note = f"{float(ours):.6g} against {float(exact):.6g}"
    return compare(name, ours, exact, tolerance)._replace(note=note)


def _gaps(prefix: str, ours: Criteria, exact: Criteria, tolerance: float) -> list[Check]:
    return [
        _gap(
            f"{prefix}{name} against the exact", getattr(ours, key), getattr(exact, key), tolerance
        )
        for key, name in _NAMES.items()
    ]


def _on_a_part(problem: Problem, fitted: Fit) -> list[Check]:
    """Every formula, on the leading columns and some rows of each class."""
    counts = np.asarray(problem.counts)
    n, m = plan.verified_shape(counts.shape[1])
    if m < 2:
        return [Check("the formulas, on a part", None, 0, "the classes are too many")]
    turns = np.where(counts > 0, (counts > 0).cumsum(0), np.inf).min(1)
    rows = np.sort(np.argsort(turns, kind="stable")[:n])
    penalty, whole = problem.penalty, m >= problem.design.shape[1]
    matrix = penalty.matrix[(slice(m),) * penalty.matrix.ndim]
    part = problem._replace(
        design=problem.design[rows, :m],
        counts=problem.counts[rows],
        penalty=penalty if whole else Penalty(matrix, penalty.symmetric),
    )
    # Within the range where ALO's one step stands for a refit, and Laplace's method for the integral.
    lam = max(float(fitted.lam * counts.sum()), 0.1 * float(part.counts.max())) / part.counts.sum()
    own, found = fit(part, lam), formula_checks(part, lam)
    if penalty.symmetric:
        free = fit(part, lam, route="matrix-free")
        found += [
            compare("the matrix-free fit against the exact", free.weights, own.weights, 1e-6),
            *_gaps(
                "matrix-free ",
                criteria(part, own, route="matrix-free"),
                criteria(part, own),
                np.inf,
            ),
        ]
    shape = "{} × {}".format(*part.design.shape)
    return [check._replace(name=f"on {shape}: {check.name}") for check in found]
