"""The one objective of every search: fit at some λ, and judge the fit by a criterion.

`sweep` evaluates it on a grid, and `tune` and the search over a user's terms differentiate it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from .._model.criteria import Assessment, check_criterion
from .._model.fitting import Fit, solve
from .._model.newton import Status
from .._model.problem import Problem, checked, flaws, whitened
from .._model.rows import Rows
from .._runtime.plan import Route
from .._runtime.tracing import traced

Judge = Callable[[Problem, Fit], Any]


@jax.tree_util.register_static
class Named(str):
    """One of our criteria, as an argument of a compiled program."""


def failed_fit(problem: Problem) -> Fit:
    """The placeholder for a problem, or for its shapes."""
    shape = problem.counts.shape[1] - 1, problem.design.shape[1]
    return Fit.failed(shape, problem.design.dtype)


def as_argument(criterion: str | Judge, shapes: Callable[[], Problem]) -> Named | Judge:
    """A criterion's name, or a user's function as it is now, for problems of these shapes."""
    if not callable(criterion):
        check_criterion(criterion)
        return Named(criterion)

    def scalar(problem: Problem, fit: Fit) -> Array:
        value = jnp.asarray(criterion(problem, fit))
        if value.shape:
            raise ValueError(f"the criterion must return a scalar, not shape {value.shape}")
        return value.astype(problem.design.dtype)

    return traced(scalar, problem := shapes(), failed_fit(problem))


class Cell(NamedTuple):
    """The criterion, NaN if the fit failed; that fit; and its whitened form with every criterion."""

    value: Float[Array, ""]
    fit: Fit
    white: Assessment


class Objective:
    """A criterion as a function of λ, for one problem, which is whitened once.

    Args:
        problem: Whatever it was computed from can be differentiated in.
        criterion: A name, or a function of the problem and the fit.
    """

    def __init__(
        self,
        problem: Problem,
        criterion: str | Judge,
        route: Route = "exact",
        *,
        tol: float | None = None,
        max_steps: int = 200,
    ) -> None:
        self.problem, self.criterion = checked(problem), criterion
        self.route, self.stop = route, (tol, max_steps)
        self.white, self.flaw = whitened(self.problem), flaws(self.problem)
        self.rows = Rows(self.white.problem)

    def __call__(self, lam: ArrayLike, start: Float[Array, "K m"]) -> Cell:
        """The cell at λ, from weights on the whitened design."""
        lam, start = (jnp.asarray(a).astype(self.rows.total.dtype) for a in (lam, start))
        fit = solve(self.rows, lam, start, self.route, *self.stop).unless(self.flaw(lam))
        found = Assessment(self.rows, fit, self.route)
        singular = fit.converged & ~jnp.isfinite(found.curvature.log_det)
        fit = fit.unless(singular.astype(jnp.int32) * Status.ILL_CONDITIONED.value)
        fit = fit._replace(weights=self.white.raw(fit.weights))
        named = isinstance(self.criterion, str)
        value = getattr(found, self.criterion) if named else self.criterion(self.problem, fit)  # type: ignore[arg-type, operator]
        return Cell(jnp.where(fit.converged, value, jnp.nan), fit, found)
