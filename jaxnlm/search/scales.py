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
from ..model.criteria import gbic_and_curvature
from ..model.curvature import Route
from ..model.fitting import solve_white
from ..model.linalg import AnyArray
from ..model.problem import ridge_problem
from .padding import effort_for
from .smoothing import Smoothing, least_ridge
from .training import Training
from .trials import ROUGH

# Rough posterior deviations: in these units, L-BFGS's first step is about the right length.
_UNITS, _SCALE_UNIT = (0.5, 0.3, 0.7, 1.0), 0.5
_LARGEST_LOG = 7.0
# The gradient needs a curvature at every step, so its exact route ends sooner than a trial's.
_EXACT_CLASSES = 3


class _Moves(NamedTuple):
    """Changes in the logs of a basis's parameters and of nλ, or GBIC's slopes in them."""

    scales: Float[AnyArray, " p"]
    linear: Float[AnyArray, ""]
    roughness: Float[AnyArray, ""]
    ridge: Float[AnyArray, ""]


@program("route")
def _gbic_and_slopes(
    basis: KernelBasis,
    ridge: Float[Array, ""],
    x: Float[Array, "n p"],
    counts: Float[Array, "n L"],
    start: Float[Array, "L-1 m"],
    route: Route,
) -> tuple[tuple[Float[Array, ""], Float[Array, "L-1 m"]], _Moves]:
    def gbic(moves: _Moves) -> tuple[Array, Array]:
        moved = dataclasses.replace(
            basis,
            scales=basis.scales * jnp.exp(moves.scales),
            linear=basis.linear * jnp.exp(moves.linear),
            roughness=basis.roughness * jnp.exp(moves.roughness),
        )
        problem = ridge_problem(moved.whitened(x, counts.dtype)[0], counts)
        lam = (ridge * jnp.exp(moves.ridge)).astype(counts.dtype) / counts.sum()
        fit = solve_white(problem, lam, start.astype(counts.dtype), ROUGH, 30, route)
        return gbic_and_curvature(problem, fit, route)[0], fit.weights

    still = _Moves(jnp.zeros_like(basis.scales), 0.0, 0.0, 0.0)
    return jax.value_and_grad(gbic, has_aux=True)(still)


def _gradient(at: Smoothing, basis: KernelBasis, slopes: _Moves) -> Float[np.ndarray, " 4+p"]:
    """The chain rule through `Smoothing.ridge` and `Smoothing.apply`."""
    by_scale = slopes.scales[: len(at.scales)]
    by_amplitude = -2 * (slopes.ridge + slopes.linear)
    by_width = 2 * slopes.linear - by_scale.sum()
    shared = [by_amplitude, by_width, 2 * slopes.linear, slopes.roughness * (1 - basis.roughness)]
    return np.concatenate([shared, by_scale - by_scale.sum() * at.relevance()])


class _Spent(Exception):
    """The search has used its evaluations."""


def learn_smoothing(
    data: Training,
    basis: KernelBasis,
    dtype: Any,
    first: Smoothing,
    learn_scales: bool,
    evaluations: int,
    record: list[dict[str, Any]],
) -> tuple[Smoothing, Float[np.ndarray, "L-1 m"]]:
    """Minimise GBIC plus the priors by L-BFGS. Returns the best parameters and whitened weights."""
    from scipy.optimize import minimize

    x, counts = data.group.rows(data.x, data.counts.astype(dtype))
    n_classes, inputs, total = len(data.totals), len(first.scales), data.totals.sum()
    route: Route = "exact" if n_classes <= _EXACT_CLASSES else "matrix-free"
    top = -np.log(least_ridge(total, dtype)) / 2
    highest = np.minimum([top, np.inf, top, *[np.inf] * (1 + inputs)], _LARGEST_LOG)
    origin = np.minimum(first.vector, highest)
    units = np.concatenate([_UNITS, np.full(inputs, _SCALE_UNIT * learn_scales)])
    least, best, left = np.inf, first.at(origin), evaluations
    # Whitened weights scale with the amplitude only in part, so they are reused as they are.
    start = np.zeros((n_classes - 1, len(basis.centres) + 1))
    start[:, 0] = np.log(data.totals[:-1] / data.totals[-1])

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal least, best, start, left
        if not left:
            raise _Spent
        left -= 1
        free = origin + units * point
        bounded = np.clip(free, min(top, 0) - _LARGEST_LOG, highest)
        tried = first.at(bounded)
        moved = tried.apply(basis)
        (gbic, weights), slopes = jax.device_get(
            _gbic_and_slopes(moved, tried.ridge, x, counts, start, route, effort=effort_for(x))
        )
        m = int(basis.mask.sum())
        record.append({"stage": "gradient", "m": m, **tried.entry(total), "gbic": float(gbic)})
        data.notify(f"learning scales: GBIC {gbic:.1f}")
        prior, pull = tried.prior()
        value, gradient = gbic + prior, _gradient(tried, moved, slopes) + pull
        if not np.isfinite(value + gradient.sum()):
            return 2 * least + 1, np.zeros_like(point)
        if value < least:
            least, best, start = value, tried, np.asarray(weights, float)
        return value, gradient * units * (bounded == free)

    # SciPy's own limit on evaluations is checked only between line searches.
    with contextlib.suppress(_Spent):
        options = {"ftol": 1e-3 / max(1, data.size / 100)}
        minimize(objective, np.zeros_like(origin), jac=True, method="L-BFGS-B", options=options)
    return best, start
