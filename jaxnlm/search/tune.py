"""Tune any differentiable design by the gradient of a criterion."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float

from ..model.criteria import GIC_LEAST_LAMBDA, Criterion, check_criterion, criteria
from ..model.fitting import Fit, fit
from ..model.penalty import Penalty, ridge_penalty
from ..model.problem import Problem
from ..model.trees import choose


class Tuned(NamedTuple):
    """The result of `tune`.

    Attributes:
        params: The best parameters found.
        fit: The fit there; `fit.lam` is the tuned λ. It has not converged if no step did.
        value: The criterion there, plus any prior.
        history: That sum at each step; NaN where the fit failed.
    """

    params: Any
    fit: Fit
    value: Float[Array, ""]
    history: Float[Array, " steps"]


@partial(jax.jit, static_argnames=("design_of", "criterion", "prior", "optimizer", "steps"))
def tune(
    design_of: Callable[[Any], Float[Array, "n m"] | tuple[Float[Array, "n m"], Penalty]],
    params: Any,
    counts: Float[Array, "n L"],
    penalty: Penalty | None = None,
    *,
    lam: ArrayLike = 1e-3,
    lam_range: tuple[float, float] | None = None,
    criterion: Criterion = "gbic",
    prior: Callable[[Any], Array] | None = None,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = 100,
) -> Tuned:
    """Minimise a criterion over λ and the parameters of a design, differentiating the fit.

    The criterion does not know that the parameters were learned. Where there are many, give a
    `prior` that holds them back.

    Args:
        design_of: A differentiable map from the parameters to a design matrix, or to a design
            and a `Penalty`.
        params: The starting parameters, as any pytree of floating-point arrays.
        counts: As for `Problem`.
        penalty: A fixed `Penalty`; one that varies must come from `design_of`. By default a
            symmetric ridge on every column but the first, which should be the intercept.
        lam: The starting λ.
        lam_range: Bounds on λ; equal bounds fix it. By default up to 1e3, and down to 1e-8, or
            to 1e-4 for GIC, which overfits below that.
        criterion: "gbic", "alo" or "gic".
        prior: A function of the parameters to add to the criterion: −2 log of a prior density.
        optimizer: An optax optimizer; by default Adam with a step of 0.1 that decays to 0.005.
        steps: How many steps to take.
    """
    check_criterion(criterion)
    if steps < 1:
        raise ValueError(f"steps must be at least 1, not {steps}")
    low, high = lam_range or (GIC_LEAST_LAMBDA if criterion == "gic" else 1e-8, 1e3)
    solver = optax.with_extra_args_support(
        optimizer or optax.adam(optax.cosine_decay_schedule(0.1, steps, 0.05), b2=0.9)
    )

    def problem_of(params: Any) -> Problem:
        made = design_of(params)
        if isinstance(made, tuple):
            if penalty is not None:
                raise ValueError("give the penalty either to tune or from design_of, not both")
            return Problem(made[0], counts, made[1])
        return Problem(made, counts, penalty or ridge_penalty(made.shape[-1] - 1))

    def objective(point: tuple[Any, Array], start: Array | None) -> tuple[Array, Fit]:
        problem = problem_of(point[0])
        fitted = fit(problem, jnp.exp(point[1]), start=start)
        value = getattr(criteria(problem, fitted), criterion)
        return value + (0 if prior is None else prior(point[0])), fitted

    def bounded(point: tuple[Any, Array]) -> tuple[Any, Array]:
        return point[0], jnp.clip(point[1], jnp.log(low), jnp.log(high)).astype(point[1].dtype)

    def step(state: tuple[Any, ...], _: None) -> tuple[tuple[Any, ...], Array]:
        point, memory, start, best = state
        (value, fitted), slope = jax.value_and_grad(objective, has_aux=True)(point, start)
        best = choose(value < best[0], (value, point, fitted), best)
        updates, moved = solver.update(
            slope, memory, point, value=value, grad=slope, value_fn=lambda p: objective(p, start)[0]
        )
        ahead = bounded(optax.apply_updates(point, updates)), moved, fitted.weights
        # After a failed fit, go half way back to the best point.
        back = jax.tree.map(lambda a, b: (a + b) / 2, point, best[1]), memory, start
        usable = jnp.isfinite(value + optax.tree.norm(slope))
        return (*choose(usable, ahead, back), best), value

    design = jax.eval_shape(problem_of, params).design
    first = bounded((params, jnp.log(jnp.asarray(lam, design.dtype))))
    blank = Fit.failed((counts.shape[1] - 1, design.shape[1]), design.dtype)
    nothing = jnp.asarray(jnp.inf, design.dtype), first, blank
    state = first, solver.init(first), jnp.zeros_like(blank.weights), nothing
    (*_, (value, point, fitted)), history = jax.lax.scan(step, state, length=steps)
    return Tuned(point[0], fitted, value, history)
