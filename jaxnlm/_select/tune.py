"""Tune any differentiable design by the gradient of a criterion."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float

from .._model.criteria import GIC_LEAST_LAMBDA, Criterion
from .._model.fitting import Fit
from .._model.penalty import Penalty, ridge_penalty
from .._model.problem import Problem, checked
from .._runtime.arrays import choose, inexact_leaves
from .._runtime.tracing import traced
from .._terms.term import Computed, Term
from .objective import Judge, Objective, as_argument, failed_fit


class Tuned(NamedTuple):
    """The result of `tune`.

    Attributes:
        params: The best parameters found.
        fit: The fit there; `fit.lam` is the tuned λ. It has not converged if no step did.
        value: The criterion there, plus any prior.
        history: That sum at each step; NaN where the fit failed.
        measured: What `measure` returned, with a leading axis over the steps.
        term: The tuned design as a `Term` of the first of `args`; None if there were none.
    """

    params: Any
    fit: Fit
    value: Float[Array, ""]
    history: Float[Array, " steps"]
    measured: Any
    term: Term | None


class _Made(NamedTuple):
    """What some parameters give. `term` is there only if the user's function returned one."""

    problem: Problem
    prior: Array
    term: Term | None


def tune(
    design_of: Callable[..., Any],
    params: Any,
    counts: Any,
    penalty: Penalty | None = None,
    *,
    args: tuple[Any, ...] = (),
    lam: ArrayLike = 1e-3,
    lam_range: tuple[float, float] | None = None,
    criterion: Criterion | Judge = "gbic",
    prior: Callable[[Any], Array] | None = None,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = 100,
    offsets: Any = None,
    measure: Callable[..., Any] | None = None,
) -> Tuned:
    """Minimise a criterion over λ and the parameters of a design, differentiating the fit.

    The criterion does not know that the parameters were learned. Where there are many, give a
    `prior` that holds them back.

    Args:
        design_of: `design_of(params, *args)` gives a design matrix, a design and a `Penalty`, or a
            `Term`, which is applied to the first of `args`. It must be differentiable.
        params: The starting parameters, as any pytree. Its floating-point leaves are tuned,
            but for those of a `Penalty`.
        counts: As for `Problem`.
        penalty: A fixed `Penalty`; one that varies must come from `design_of`. By default the
            term's own, or a symmetric ridge on every column but the first, the intercept.
        args: Data for `design_of` and `measure`, the inputs first.
        lam: The starting λ.
        lam_range: Bounds on λ; equal bounds fix it. By default up to 1e3, and down to 1e-8, or
            to 1e-4 for GIC, which overfits below that.
        criterion: "gbic", "alo", "gic", or a differentiable `criterion(problem, fit)`.
        prior: A function of the parameters to add to the criterion: −2 log of a prior density.
        optimizer: An optax optimizer; by default Adam with a step of 0.1 that decays to 0.005.
        steps: How many steps to take.
        offsets: As for `Problem`.
        measure: `measure(problem, fit, params, *args)` is computed at each step.
    """
    if steps < 1:
        raise ValueError(f"steps must be at least 1, not {steps}")
    if not isinstance(args, tuple | list):
        raise TypeError("args must be a tuple, such as (x,)")
    start, rebuilt = inexact_leaves(params, Penalty)

    def make(leaves: list[Array]) -> _Made:
        made, own = design_of(moved := rebuilt(leaves), *args), penalty
        if term := made if isinstance(made, Term) else None:
            if not args:
                raise ValueError("design_of returned a term: give its inputs as args=(x,)")
            term = term if penalty is None else term.with_penalty(penalty)
            made, own = term.design(args[0]), term.penalty()
        elif isinstance(made, tuple):
            if penalty is not None:
                raise ValueError("give the penalty either to tune or from design_of, not both")
            made, own = made
        problem = checked(Problem(made, counts, own or ridge_penalty(made.shape[-1] - 1), offsets))
        return _Made(problem, jnp.asarray(prior(moved) if prior else 0, problem.design.dtype), term)

    def measured(problem: Problem, fit: Fit, leaves: list[Array]) -> Any:
        return measure and measure(problem, fit, rebuilt(leaves), *args)

    maker = traced(make, start)
    shapes = cache(lambda: jax.eval_shape(maker, start).problem)
    at_step = measure and traced(measured, shapes(), failed_fit(shapes()), start)
    bounds = lam_range or (GIC_LEAST_LAMBDA if criterion == "gic" else 1e-8, 1e3)
    judge = as_argument(criterion, shapes)
    tuned, own = _tune(maker, start, lam, bounds, judge, at_step, optimizer, steps)
    tuned = tuned._replace(params=rebuilt(tuned.params))
    if tuned.term or not args:
        return tuned
    term = Computed.of(design_of, tuned.params, tuple(args[1:]))
    return tuned._replace(term=term.with_penalty(own))


@partial(jax.jit, static_argnames=("optimizer", "steps"))
def _tune(
    make: Callable[[list[Array]], _Made],
    params: list[Array],
    lam: Array,
    bounds: tuple[Array, Array],
    criterion: Any,
    measure: Any,
    optimizer: optax.GradientTransformation | None,
    steps: int,
) -> tuple[Tuned, Penalty]:
    solver = optax.with_extra_args_support(
        optimizer or optax.adam(optax.cosine_decay_schedule(0.1, steps, 0.05), b2=0.9)
    )

    def objective(point: tuple[Any, Array], start: Array) -> tuple[Array, tuple[Fit, Array, Any]]:
        problem, prior, _ = make(point[0])
        value, fit, white = Objective(problem, criterion)(jnp.exp(point[1]), start)
        seen = measure and measure(*jax.lax.stop_gradient((problem, fit, point[0])))
        return value + prior, (fit, white.fit.weights, seen)

    def bounded(point: tuple[Any, Array]) -> tuple[Any, Array]:
        return point[0], jnp.clip(point[1], *jnp.log(jnp.asarray(bounds, point[1].dtype)))

    def step(state: tuple[Any, ...], _: None) -> tuple[tuple[Any, ...], tuple[Array, Any]]:
        point, memory, start, best = state
        (value, (fit, white, seen)), slope = jax.value_and_grad(objective, has_aux=True)(
            point, start
        )
        best = choose(value < best[0], (value, point, fit), best)
        with jax.numpy_dtype_promotion("standard"):  # optax mixes its step count with floats
            updates, moved = solver.update(
                slope,
                memory,
                point,
                value=value,
                grad=slope,
                value_fn=lambda p: objective(p, start)[0],
            )
        ahead = bounded(optax.apply_updates(point, updates)), moved, white
        # After a failed fit, go half way back to the best point.
        back = jax.tree.map(lambda a, b: (a + b) / 2, point, best[1]), memory, start
        finite = [jnp.isfinite(leaf).all() for leaf in jax.tree.leaves((value, slope))]
        # Until a fit succeeds, the last failure says why none has.
        best = *best[:2], choose(best[0] < jnp.inf, best[2], fit)
        return (*choose(jnp.stack(finite).all(), ahead, back), best), (value, seen)

    blank = failed_fit(jax.eval_shape(make, params).problem)
    first = bounded((params, jnp.log(jnp.asarray(lam, blank.lam.dtype))))
    nothing = jnp.asarray(jnp.inf, blank.lam.dtype), first, blank
    state = first, solver.init(first), jnp.zeros_like(blank.weights), nothing
    (*_, (value, point, fit)), (history, measured) = jax.lax.scan(step, state, length=steps)
    made = make(point[0])
    return Tuned(point[0], fit, value, history, measured, made.term), made.problem.penalty
