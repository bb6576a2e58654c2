"""The one Fisher-scoring loop, and conjugate gradients for its matrix-free steps.

Both are written against a `Control`, so that the same code is a compiled loop under `jit` and a
Python loop where rows stream.
"""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from .._runtime.arrays import AnyArray
from .likelihood import Point


class Status(enum.IntEnum):
    """How a fit ended."""

    CONVERGED = 0
    MAX_STEPS = 1
    ILL_CONDITIONED = 2
    INVALID = 3
    UNBOUNDED = 4
    UNCLEAR_RANK = 5

    @property
    def message(self) -> str:
        """What happened, and the remedy."""
        return (
            "converged",
            "no convergence within max_steps: raise it, or raise λ if the classes are separable",
            "the curvature is singular at this precision: raise λ, penalize collinear columns, "
            "or use float64 (jax.config.update('jax_enable_x64', True))",
            "invalid input: the design, counts, penalty or λ is not finite, the counts are "
            "negative or all zero, λ is negative, or K is indefinite (in float32 a valid kernel "
            "can be: set jax_enable_x64)",
            "there is no finite optimum: a class has no counts (drop its column), or unpenalized "
            "columns separate the classes (penalize them)",
            "K's rank is unclear at this precision: build it with penalty_sum, state its rank, "
            "or use float64 (jax_enable_x64)",
        )[self]


class Control(NamedTuple):
    """How to loop, and how to choose between two arrays."""

    loop: Callable[[Callable, Callable, Any], Any]
    where: Callable[[Any, Any, Any], Any]


def _python_loop(condition: Callable, body: Callable, state: Any) -> Any:
    while condition(state):
        state = body(state)
    return state


COMPILED = Control(jax.lax.while_loop, jnp.where)
PYTHON = Control(_python_loop, np.where)

_RUNNING = -1
_HALVINGS = 40
# A stale curvature serves while steps stay under this many nats and each cuts the decrement so much.
_NEAR, _CONTRACTION = 2.0, 0.02


class _State(NamedTuple):
    point: Point
    step: Any
    decrement: Any
    steps: Any
    status: Any
    reuse: Any


class Direction(NamedTuple):
    """A Newton step, to be subtracted.

    Attributes:
        step: The step.
        serves: None if it took a factor for the present curvature. If the factor only
            preconditioned that curvature, whether it did so well enough to go on.
    """

    step: Any
    serves: Any = None


class Minimum(NamedTuple):
    """The weights, a `Status` code, the number of steps, and the last step with its decrement."""

    weights: Float[AnyArray, "K m"]
    status: Any
    steps: Any
    step: Float[AnyArray, "K m"]
    decrement: Any


class _Attempt(NamedTuple):
    point: Point
    size: Any
    accepted: Any


class _Iterate(NamedTuple):
    solution: Any
    residual: Any
    along: Any
    norm: Any
    steps: Any


def minimise(
    evaluate: Callable[[Any], Point],
    factorise: Callable[[Point], Any],
    direction: Callable[[Any, Point], Direction],
    start: Float[AnyArray, "K m"],
    *,
    tol: Any,
    max_steps: Any,
    eps: float,
    control: Control,
    lent: Any = None,
) -> Minimum:
    """Minimise a convex objective by Newton steps, halved until they descend.

    Args:
        evaluate: The objective and its gradient at some weights.
        factorise: The curvature at a point, in whatever form `direction` takes.
        direction: The Newton step, from a curvature that may be stale.
        start: The first weights.
        tol: Stop when the Newton decrement gᵀH⁻¹g is below `tol` times the objective.
        max_steps: The most steps to take.
        eps: The rounding error of `evaluate`'s dtype.
        control: `COMPILED` or `PYTHON`.
        lent: The curvature of a similar problem, to start with.
    """
    loop, where = control
    noise = eps**0.5

    def line_search(point: Point, step: Any, decrement: Any, skip: Any) -> _Attempt:
        def attempt(last: _Attempt) -> _Attempt:
            size = last.size / 2
            trial = evaluate(point.weights - size * step)
            gain = point.value - trial.value
            # Near the optimum the gain drowns in rounding, but the slope still tells.
            level = (gain >= -noise * point.value) & (
                (trial.gradient * step).sum() >= -decrement / 2
            )
            return _Attempt(trial, size, (gain >= 1e-4 * size * decrement) | level)

        first = _Attempt(point, np.asarray(2, step.dtype), skip)
        return loop(lambda last: ~last.accepted & (last.size > 0.5**_HALVINGS), attempt, first)

    def advance(curvature: Any, state: _State, fresh: Any) -> _State:
        point = state.point
        step, serves = direction(curvature, point)
        fresh = fresh if serves is None else np.True_
        decrement = (step * point.gradient).sum()
        stalled = (
            fresh & (decrement >= state.decrement / 2) & (decrement <= 1e-2 * noise * point.value)
        )
        done = (abs(decrement) <= tol * point.value) | stalled
        broken = ~done & ~(decrement > 0)
        trial, size, accepted = line_search(point, step, decrement, done | broken)
        status = where(state.steps + 1 >= max_steps, Status.MAX_STEPS.value, _RUNNING)
        status = where(broken | ~accepted, Status.ILL_CONDITIONED.value, status)
        status = where(done, Status.CONVERGED.value, status).astype(np.int32)
        quick = fresh | (decrement < _CONTRACTION * state.decrement)
        reuse = quick & (size == 1) & (decrement < _NEAR) if serves is None else serves
        return _State(trial, step, decrement, state.steps + 1, status, reuse)

    def descend(state: _State, curvature: Any) -> _State:
        return loop(
            lambda inner: (inner.status == _RUNNING) & inner.reuse,
            lambda inner: advance(curvature, inner, inner.steps == state.steps),
            state._replace(reuse=np.True_),
        )

    infinity = np.asarray(np.inf, start.dtype)
    first = _State(evaluate(start), start, infinity, np.int32(0), np.int32(_RUNNING), np.True_)
    last = loop(
        lambda state: state.status == _RUNNING,
        lambda state: descend(state, factorise(state.point)),
        first if lent is None else descend(first, lent),
    )
    # The step that proved convergence is free accuracy.
    weights = last.point.weights - where(last.status == Status.CONVERGED.value, last.step, 0)
    return Minimum(weights, last.status, last.steps, last.step, last.decrement)


def conjugate_gradients(
    times: Callable[[Any], Any],
    precondition: Callable[[Any], Any],
    target: Float[AnyArray, "K m"],
    tol: Any,
    max_steps: int,
    control: Control,
) -> tuple[Float[AnyArray, "K m"], Any]:
    """x with Hx = target, once the squared preconditioned residual falls by `tol`; and the steps."""

    def iterate(state: _Iterate) -> _Iterate:
        x, residual, along, norm, count = state
        image = times(along)
        size = norm / (along * image).sum()
        residual = residual - size * image
        scaled = precondition(residual)
        new_norm = (residual * scaled).sum()
        new_along = scaled + new_norm / norm * along
        return _Iterate(x + size * along, residual, new_along, new_norm, count + 1)

    scaled = precondition(target)
    first_norm = (target * scaled).sum()
    # Starting from 0 × scaled passes on the NaN of a failed preconditioner.
    first = _Iterate(0 * scaled, target, scaled, first_norm, 0)
    last = control.loop(
        lambda s: (s.norm > tol * first_norm) & (s.steps < max_steps), iterate, first
    )
    return last.solution, last.steps
