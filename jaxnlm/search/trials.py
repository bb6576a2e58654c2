"""Fit and assess one candidate of the default search, by the route that its size calls for."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from ..bases.kernel import KernelBasis
from ..model.compiled import program
from ..model.criteria import Criteria, assess
from ..model.curvature import Exact
from ..model.fitting import Fit, solve_white
from ..model.large import Held, LargeProblem, Stream
from ..model.likelihood import log_odds, normalise
from ..model.linalg import AnyArray
from ..model.posterior import ClassPosterior, JointPosterior
from ..model.problem import ridge_problem
from ..model.sketch import Sketch
from .training import Found, Training

_BLOCK_CELLS = 2**20
# NumPy sums a smaller design in less time than compiling would take.
_NUMPY_CELLS = 2**18
EXACT_WEIGHTS, _EXACT_CLASSES, _EXACT_WORK = 520, 32, 4e8
# Newton decrements, relative to the objective, at which a candidate and a final fit stop.
ROUGH, FINE = 1e-4, 1e-6


class White(NamedTuple):
    """A design on the sample, on which the penalty is a ridge, and the map of its weights to the basis's."""

    design: Float[Array, "n m"]
    transform: Float[np.ndarray, "m m"]


class Trial(NamedTuple):
    """A fitted candidate. Its weights are on the whitened design."""

    basis: Any
    white: White
    ridge: float
    weights: Float[np.ndarray, "L-1 m"]
    status: int
    criteria: Criteria
    curvature: Exact | Sketch

    def raw_weights(self) -> Float[np.ndarray, "L-1 m"]:
        return self.weights @ self.white.transform

    def posterior(self) -> JointPosterior | ClassPosterior:
        """The posterior of `raw_weights`."""
        transform = self.white.transform
        if isinstance(self.curvature, Sketch):
            return ClassPosterior(np.asarray(_posterior_roots(self.curvature, transform)))
        size, m = self.weights.shape
        blocks = np.asarray(self.curvature.inverse).reshape(size, m, size, m).swapaxes(1, 2)
        return JointPosterior(
            (transform.T @ blocks @ transform).swapaxes(1, 2).reshape(size * transform.shape[1], -1)
        )


_posterior_roots = program()(Sketch.posterior_roots)
_whitened = program("dtype")(KernelBasis.whitened)


@program()
def _design(basis: Any, x: Float[Array, "n p"]) -> Float[Array, "n m"]:
    return basis.design(x)


@program()
def _exact(
    design: Float[Array, "n m"],
    counts: Float[Array, "n L"],
    ridge: Float[Array, ""],
    start: Float[Array, "L-1 m"],
    one_observation: Float[Array, ""],
) -> tuple[Fit, Criteria, Any]:
    problem = ridge_problem(design, counts)
    fit = solve_white(problem, ridge / counts.sum(), start, FINE, 100, "exact")
    return fit, *assess(problem, fit, "exact", one_observation=one_observation, grouped=False)


def _unexplained(
    basis: KernelBasis,
    x: Float[AnyArray, "n p"],
    design: Float[AnyArray, "n m"],
    counts: Float[AnyArray, "n L"],
    weights: Float[AnyArray, "L-1 m"],
) -> Float[AnyArray, ""]:
    proba = normalise(log_odds(design, weights.astype(design.dtype)))[0]
    curvature = counts.sum(1) * (1 - (proba**2).sum(0))
    return (curvature * basis.unexplained(x, design).clip(0)).sum()


_compiled_unexplained = program()(_unexplained)


def reweighted(
    weights: Float[np.ndarray, "L-1 m"], factors: Float[np.ndarray, " L"]
) -> Float[np.ndarray, "L-1 m"]:
    """The weights for data with `factors` times the rows of each class: only the intercepts move."""
    return np.column_stack([weights[:, 0] + np.log(factors[:-1] / factors[-1]), weights[:, 1:]])


class Trials:
    """The sample on the device, and fits to it."""

    def __init__(self, data: Training, weights: int, dtype: Any) -> None:
        """`weights` is the most that a fit will have; `dtype` serves only the matrix-free route."""
        self.data = data
        few = weights <= EXACT_WEIGHTS and len(data.totals) <= _EXACT_CLASSES
        self.exact = few and data.size * weights**2 <= _EXACT_WORK
        self.x, self.counts = data.group.rows(
            data.x, data.counts.astype(float if self.exact else dtype)
        )

    def whiten(self, basis: KernelBasis) -> White:
        design, transform = _whitened(basis, self.x, self.counts.dtype)
        return White(design, np.asarray(transform))

    def unexplained(self, trial: Trial) -> float:
        """A bound on the degrees of freedom that more centres could add."""
        arrays = trial.basis, self.x, trial.white.design, self.counts, trial.weights
        if trial.white.design.size > _NUMPY_CELLS or self.data.group.sharded:
            return float(_compiled_unexplained(*arrays)) / trial.ridge
        return float(_unexplained(*jax.tree.map(np.asarray, arrays))) / trial.ridge

    def fit(
        self,
        basis: Any,
        white: White,
        ridge: float,
        start: Float[np.ndarray, "L-1 m"],
        last: Trial | None = None,
    ) -> Trial:
        """Fit to the sample. `last`, a similar trial, lends its curvature as a preconditioner."""
        if self.exact:
            found = _exact(white.design, self.counts, ridge, start, self.data.one_observation)
            (fit, criteria), curvature = jax.device_get(found[:2]), found[2]
        else:
            problem = LargeProblem(self._held(white), ridge)
            lent = last.curvature if last and isinstance(last.curvature, Sketch) else None
            fit = problem.fit(start, ROUGH, lent)
            criteria, curvature = problem.assess(fit.weights)
        return Trial(basis, white, ridge, fit.weights, int(fit.status), criteria, curvature)

    def finish(self, trial: Trial) -> Trial:
        """The same candidate, fitted closely and to every row."""
        data = self.data
        if data.blocks is None:
            if not isinstance(trial.curvature, Sketch):
                return trial
            problem = LargeProblem(self._held(trial.white), trial.ridge)
            fit = problem.fit(trial.weights, FINE, trial.curvature)
            return trial._replace(weights=fit.weights, status=int(fit.status))
        source, passes = data.blocks, 0
        rows = 1 << max(8, (_BLOCK_CELLS // trial.white.transform.shape[1]).bit_length() - 1)
        rows *= 1 if jax.default_backend() == "cpu" else 64
        basis = jax.device_put(trial.basis) if not data.group.sharded else trial.basis

        def blocks() -> Iterator[tuple[Array, Array]]:
            nonlocal passes
            passes += 1
            data.notify(f"fitting every row: pass {passes}")
            for block in source(rows):
                x, counts = data.group.blocks(*block)
                yield _design(basis, x), counts

        # The sample holds the classes more evenly than the data.
        factors = data.totals / data.group.sum(data.counts.sum(0))
        stream = Stream(blocks, trial.white.transform, data.group.sum, factors)
        problem = LargeProblem(self._held(trial.white), trial.ridge, stream)
        fit = problem.fit(reweighted(trial.weights, factors), FINE)
        criteria, curvature = problem.assess(fit.weights)
        return trial._replace(
            weights=fit.weights, status=int(fit.status), criteria=criteria, curvature=curvature
        )

    def found(self, trial: Trial, settings: dict[str, Any], record: list[dict[str, Any]]) -> Found:
        """A finished trial as the result of a search."""
        route = "streamed" if self.data.blocks else "exact" if self.exact else "matrix-free"
        lam = trial.ridge / self.data.totals.sum()
        return Found(
            trial.basis,
            trial.raw_weights(),
            trial.posterior(),
            trial.criteria,
            lam,
            trial.status,
            route,
            settings,
            record,
        )

    def _held(self, white: White) -> Held:
        return Held(white.design, self.counts, self.data.group.sharded, self.data.one_observation)
