"""Fit and assess one candidate of the default search, by the route that its size calls for."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..bases.kernel import KernelBasis
from ..model.compiled import program
from ..model.criteria import Criteria, assess
from ..model.curvature import Exact
from ..model.fitting import solve_white
from ..model.large import Held, LargeProblem, Stream
from ..model.likelihood import log_odds, normalise
from ..model.penalty import ridge_penalty
from ..model.posterior import ClassPosterior, JointPosterior
from ..model.problem import Problem
from ..model.sketch import Sketch
from .training import Found, Training

_BLOCK_CELLS = 2**20
_EXACT_WEIGHTS, _EXACT_CLASSES, _EXACT_WORK = 520, 32, 4e8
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
def _design(basis: Any, x: Array) -> Array:
    return basis.design(x)


@program()
def _exact(
    design: Array, counts: Array, ridge: Array, start: Array, unit: Array, tol: Array
) -> tuple[Any, ...]:
    problem = Problem(design, counts, ridge_penalty(design.shape[1] - 1))
    fit = solve_white(problem, ridge / counts.sum(), start, tol, 100, "exact")
    return fit.weights, fit.status, *assess(problem, fit, "exact", unit, grouped=False)


@program()
def _unexplained(
    basis: KernelBasis, x: Array, design: Array, counts: Array, weights: Array
) -> Array:
    proba = normalise(log_odds(design, weights.astype(design.dtype)))[0]
    return (
        counts.sum(1) * (1 - (proba**2).sum(0)) * jnp.maximum(basis.unexplained(x, design), 0)
    ).sum()


class Trials:
    """The sample on the device, and fits to it."""

    def __init__(self, data: Training, weights: int, dtype: Any) -> None:
        """`weights` is the most that a fit will have; `dtype` serves only the matrix-free route."""
        self.data = data
        few = weights <= _EXACT_WEIGHTS and len(data.totals) <= _EXACT_CLASSES
        self.exact = few and data.size * weights**2 <= _EXACT_WORK
        self.x, self.counts = data.group.rows(
            data.x, data.counts.astype(float if self.exact else dtype)
        )

    def whiten(self, basis: KernelBasis) -> White:
        design, transform = _whitened(basis, self.x, self.counts.dtype)
        return White(design, np.asarray(transform))

    def unexplained(self, trial: Trial) -> float:
        """A bound on the degrees of freedom that more centres could add."""
        return (
            float(_unexplained(trial.basis, self.x, trial.white.design, self.counts, trial.weights))
            / trial.ridge
        )

    def fit(
        self, basis: Any, white: White, ridge: float, start: np.ndarray, last: Trial | None = None
    ) -> Trial:
        """Fit to the sample. `last`, a similar trial, lends its curvature as a preconditioner."""
        if self.exact:
            *fitted, curvature = _exact(
                white.design, self.counts, ridge, start, self.data.one_observation, FINE
            )
            weights, status, criteria = jax.device_get(fitted)
            return Trial(basis, white, ridge, weights, int(status), criteria, curvature)
        problem = LargeProblem(self._held(white), ridge)
        fit, _ = problem.fit(
            start, ROUGH, last.curvature if last and isinstance(last.curvature, Sketch) else None
        )
        return Trial(
            basis, white, ridge, fit.weights, int(fit.status), *problem.assess(fit.weights)
        )

    def finish(self, trial: Trial) -> Trial:
        """The same candidate, fitted closely and to every row."""
        data = self.data
        if data.blocks is None:
            if not isinstance(trial.curvature, Sketch):
                return trial
            fit, _ = LargeProblem(self._held(trial.white), trial.ridge).fit(
                trial.weights, FINE, trial.curvature
            )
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

        # The sample holds the classes more evenly than the data, which moves only the intercepts.
        factors = data.totals / data.group.sum(data.counts.sum(0))
        start = trial.weights.copy()
        start[:, 0] += np.log(factors[:-1] / factors[-1])
        stream = Stream(blocks, trial.white.transform, data.group.sum, factors)
        problem = LargeProblem(self._held(trial.white), trial.ridge, stream)
        fit, _ = problem.fit(start, FINE)
        return Trial(
            trial.basis,
            trial.white,
            trial.ridge,
            fit.weights,
            int(fit.status),
            *problem.assess(fit.weights),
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
