"""The first stage of the default search: every smoothing parameter at once, by GBIC's gradient."""

import contextlib
import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..bases.kernel import KernelBasis
from ..model.compiled import program
from ..model.criteria import evidence
from ..model.curvature import Route
from ..model.fitting import solve_white
from ..model.penalty import ridge_penalty
from ..model.problem import Problem, checked
from .training import Training

# Normal priors on the logs of the amplitude, the width and the linear amplitude. They keep
# separable data from running away.
_MEANS, _DEVIATIONS = np.array([1.0, 0.0, 0.0]), np.array([2.0, 1.0, 1.5])
# A Student's t on each log scale ties the scales together, but lets a few stand well apart.
_SCALE_DEVIATION, _SCALE_FREEDOM = 0.65, 8.0
# Rough posterior deviations: in these units, L-BFGS's first step is about the right length.
_UNITS = 0.5, 0.3, 0.7, 0.5
_LARGEST_LOG = 7.0


class Smoothing(NamedTuple):
    """The default model's smoothing parameters, as logs.

    Attributes:
        amplitude: The prior deviation of the radial part of the log odds: (nλ)^(−1/2).
        width: The radial function's width, where rows are about √2 apart.
        linear: The prior deviation of the linear part.
        scales: Each input's scale, up to a common constant.
    """

    amplitude: float
    width: float
    linear: float
    scales: Float[np.ndarray, " p"]

    @staticmethod
    def of(logs: Float[np.ndarray, " 3+p"]) -> "Smoothing":
        return Smoothing(logs[0], logs[1], logs[2], logs[3:])

    @property
    def ridge(self) -> float:
        """nλ."""
        return float(np.exp(-2 * self.amplitude))

    def relevance(self) -> Float[np.ndarray, " p"]:
        """Each input's share of the squared distance."""
        squares = np.exp(2 * self.scales)
        return squares / squares.sum()

    def apply(self, basis: KernelBasis) -> KernelBasis:
        """The basis with these parameters. Inputs that are padding get no scale."""
        scales = np.zeros(basis.scales.shape)
        scales[: len(self.scales)] = np.sqrt(self.relevance()) * np.exp(-self.width)
        linear = np.exp(2 * (self.linear + self.width - self.amplitude)) * (basis.linear > 0)
        return dataclasses.replace(basis, scales=scales, linear=np.asarray(linear))

    def prior(self) -> tuple[float, np.ndarray]:
        """−2 log prior density, and its gradient."""
        z, t = (np.array(self[:3]) - _MEANS) / _DEVIATIONS, self.scales / _SCALE_DEVIATION
        value = z @ z + (_SCALE_FREEDOM + 1) * np.log1p(t * t / _SCALE_FREEDOM).sum()
        slopes = 2 * (_SCALE_FREEDOM + 1) * t / (_SCALE_FREEDOM + t * t) / _SCALE_DEVIATION
        return float(value), np.concatenate([2 * z / _DEVIATIONS, slopes])

    def entry(self, total: float) -> dict[str, float]:
        """For the record of a search, on counts that sum to `total`."""
        return {
            "lam": float(self.ridge / total),
            "width": float(np.exp(self.width)),
            "linear": float(np.exp(self.linear)),
        }


def least_ridge(total: float, dtype: Any) -> float:
    """The floor on nλ, for counts that sum to `total`: below it the curvature loses its digits."""
    return max(1e-6 if dtype == np.float64 else 1.6e-5, 1e-10 * total)


@program("route")
def _gbic_and_slopes(
    basis: KernelBasis, ridge: Array, x: Array, counts: Array, start: Array, route: Route
) -> tuple[Any, Any]:
    def gbic(logs: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        moved = dataclasses.replace(
            basis, scales=basis.scales * jnp.exp(logs[0]), linear=basis.linear * jnp.exp(logs[1])
        )
        problem = checked(
            Problem(moved.whitened(x, counts.dtype)[0], counts, ridge_penalty(len(basis.centres)))
        )
        strength = (ridge * jnp.exp(logs[2])).astype(counts.dtype)
        fit = solve_white(
            problem, strength / counts.sum(), start.astype(counts.dtype), 1e-4, 30, route
        )
        return evidence(problem, fit, route)[0], fit.weights

    return jax.value_and_grad(gbic, has_aux=True)((jnp.zeros_like(basis.scales), 0.0, 0.0))


class _Spent(Exception):
    """The search has used its evaluations."""


def learn_smoothing(
    data: Training,
    basis: KernelBasis,
    dtype: Any,
    inputs: int,
    learn_scales: bool,
    evaluations: int,
    record: list[dict[str, Any]],
) -> tuple[Smoothing, Float[np.ndarray, "L-1 m"]]:
    """Minimise GBIC plus the priors by L-BFGS. Returns the best parameters and whitened weights."""
    from scipy.optimize import minimize

    x, counts = data.group.rows(data.x, data.counts.astype(dtype))
    n_classes = len(data.totals)
    route: Route = "exact" if n_classes <= 3 else "matrix-free"
    top = -np.log(least_ridge(data.totals.sum(), dtype)) / 2
    origin = np.concatenate([np.minimum(_MEANS, top), np.zeros(inputs)])
    units = np.concatenate([_UNITS[:3], np.full(inputs, _UNITS[3] * learn_scales)])
    weights = np.zeros((n_classes - 1, len(basis.centres) + 1))
    weights[:, 0] = np.log(data.totals[:-1] / data.totals[-1])
    best, left = (np.inf, Smoothing.of(origin), weights), evaluations

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best, left
        if not left:
            raise _Spent
        left -= 1
        free = origin + units * point
        logs = np.clip(free, -_LARGEST_LOG - max(0, -top), _LARGEST_LOG)
        logs[[0, 2]] = np.minimum(logs[[0, 2]], top)
        tried = Smoothing.of(logs)
        # Whitened weights scale with the amplitude only in part, so they are reused as they are.
        (value, weights), slopes = jax.device_get(
            _gbic_and_slopes(tried.apply(basis), tried.ridge, x, counts, best[2], route)
        )
        record.append(
            {
                "stage": "gradient",
                "m": int(basis.mask.sum()),
                **tried.entry(data.totals.sum()),
                "gbic": float(value),
            }
        )
        data.notify(f"learning scales: GBIC {value:.1f}")
        by_scale, by_linear, by_ridge = slopes[0][:inputs], slopes[1], slopes[2]
        shared = by_scale.sum()
        gradient = np.concatenate(
            [
                [-2 * (by_ridge + by_linear), 2 * by_linear - shared, 2 * by_linear],
                by_scale - shared * tried.relevance(),
            ]
        )
        prior, pull = tried.prior()
        if not np.isfinite(value + gradient.sum()):
            return 2 * best[0] + 1, np.zeros_like(point)
        if value + prior < best[0]:
            best = value + prior, tried, weights
        return value + prior, (gradient + pull) * units * (logs == free)

    with contextlib.suppress(_Spent):
        minimize(
            objective,
            np.zeros_like(origin),
            jac=True,
            method="L-BFGS-B",
            options={"ftol": 1e-3 / max(1, data.size / 100)},
        )
    return best[1], best[2]
