"""The Laplace posterior of the weights, in a form small enough to save."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from .._runtime import plan
from .._runtime.arrays import AnyArray, dot, each, namespace, nan_unless, product
from .blocks import ClassBlocks, level_spreads, root_spread
from .criteria import assessed
from .curvature import Exact, joint_spread
from .design import Coded, Design, dense_part, in_full
from .fitting import Fit
from .leverage import Spread
from .likelihood import normalise
from .problem import Problem, checked, whitened


class JointPosterior(NamedTuple):
    """The covariance of all the weights, (nR)⁻¹."""

    covariance: Float[AnyArray, "q q"]

    def spread(self, design: Design) -> Spread:
        return joint_spread(self.covariance, in_full(design))

    def of_combinations(self, rows: Float[np.ndarray, "t m"]) -> Float[np.ndarray, "t K K"]:
        """The covariance over the classes of each of a few combinations of the weights."""
        m = rows.shape[1]
        blocks = np.reshape(self.covariance, (len(self.covariance) // m, m, -1, m))
        return np.einsum("ta,kalb,tb->tkl", rows, blocks, rows, optimize=True)

    def draws(self, rng: np.random.Generator, count: int) -> Float[np.ndarray, "d q"]:
        """Deviations from the raveled weights."""
        # Weights on a kernel vary by far more than their sums do, which defeats Cholesky.
        values, vectors = np.linalg.eigh(self.covariance)
        return rng.standard_normal((count, len(values))) * values.clip(0) ** 0.5 @ vectors.T


class ClassPosterior(NamedTuple):
    """Independent weights for each of the L classes, with covariance rootᵀroot.

    Where a root would be too large, its rows are draws from the posterior, scaled. `levels` holds
    the variances of the weights after those, which belong to the levels of large categories.
    """

    roots: Float[AnyArray, "L s m"]
    levels: Float[AnyArray, "L v"] | None = None

    def spread(self, design: Design) -> Spread:
        own = root_spread(self.roots, dense_part(design))
        return own + level_spreads(self.levels, design).sum(2) if isinstance(design, Coded) else own

    def of_combinations(self, rows: Float[np.ndarray, "t m"]) -> Float[np.ndarray, "t K K"]:
        """As for `JointPosterior`."""
        m = self.roots.shape[2]
        variances = ((np.asarray(self.roots, float) @ rows[:, :m].T) ** 2).sum(1).T
        if self.levels is not None and rows.shape[1] > m:
            variances += rows[:, m:] ** 2 @ self.levels.T
        return variances[:, :-1, None] * np.eye(len(self.roots) - 1) + variances[:, -1:, None]

    def draws(self, rng: np.random.Generator, count: int) -> Float[np.ndarray, "d q"]:
        """As for `JointPosterior`."""
        free = rng.standard_normal((len(self.roots), count, self.roots.shape[1])) @ self.roots
        if self.levels is not None:
            noise = rng.standard_normal((len(free), count, self.levels.shape[1]))
            free = np.concatenate([free, noise * np.sqrt(self.levels)[:, None]], axis=2)
        return (free[:-1] - free[-1]).swapaxes(0, 1).reshape(count, -1)


Posterior = JointPosterior | ClassPosterior


def posterior_of(curvature: Exact | ClassBlocks, transform: Any) -> Posterior:
    """The posterior of the whitened weights times `transform`, a matrix or what acts as one."""
    curvature, width = jax.device_get(curvature), transform.shape[0]
    if isinstance(curvature, ClassBlocks):
        roots = _compact_roots(curvature) @ transform
        own = (a if a is None else a.astype(np.float32) for a in (roots, curvature.levels))
        return ClassPosterior(*jax.tree.map(lambda a: a.repeat(1 + (len(a) == 1), 0), tuple(own)))
    size = len(curvature.inverse) // width
    half = curvature.inverse.reshape(size, width, size, width) @ transform
    covariance = half.transpose(2, 3, 0, 1) @ transform
    return JointPosterior(covariance.reshape(size * transform.shape[1], -1))


def _compact_roots(blocks: ClassBlocks) -> Float[np.ndarray, "b s m"]:
    roots, scales, m = blocks.roots, blocks.scales, blocks.roots.shape[2]
    count = plan.posterior_draws(len(roots), m)
    signs = np.random.default_rng(0).choice([-1, 1], (count, m)) / count**0.5 if count < m else None
    noise = (np.eye(m) if signs is None else signs).astype(roots.dtype)
    if scales is None:
        return roots if signs is None else each(partial(product, noise), roots)

    def drawn(root: Float[np.ndarray, "r m"]) -> np.ndarray:
        # (I − UᵀMU)² = I − UᵀU for M = (I + (I − UUᵀ)^½)⁻¹.
        values, vectors = np.linalg.eigh(root @ root.T)
        half = vectors.T @ root / np.sqrt(1 + np.sqrt(np.maximum(1 - values, 0)))[:, None]
        return (noise - (half if signs is None else half @ noise.T).T @ half) * scales

    return each(drawn, roots)


@partial(jax.jit, static_argnames="count")
def posterior_draws(key: Array, problem: Problem, fit: Fit, count: int) -> Float[Array, "d K m"]:
    """`count` draws of the weights from the Laplace posterior, N(ŵ, (nR)⁻¹); NaN if the fit failed."""
    found = assessed(problem, fit)
    factor = jnp.linalg.cholesky(nan_unless(fit.converged, found.curvature[0]))
    moves = dot(jax.random.normal(key, (count, len(factor)), factor.dtype), factor.T)
    moves = whitened(checked(problem)).raw(moves.reshape(-1, fit.weights.shape[1]))
    return fit.weights[None] + moves.reshape(count, *fit.weights.shape)


def odds_against_rest(
    eta: Float[AnyArray, "L n"], spread: Spread, own: Bool[AnyArray, "L r"]
) -> tuple[Float[AnyArray, " n"], Float[AnyArray, " n"]]:
    """The log odds of the class that `own` marks against all the others, and their variance."""
    xp = namespace(eta, spread, own)
    rest, log_rest = normalise(xp.where(own, -xp.inf, eta))
    slope = xp.where(own, 1, -rest)
    forms = (
        slope**2 * spread if spread.ndim == 2 else (slope[:, None] * spread * slope[None]).sum(0)
    )
    against = xp.where(own, -xp.inf, eta).max(0) - log_rest.max(0)
    return xp.where(own, eta, 0).sum(0) - against, xp.maximum(forms.sum(0), 0)


def intervals(
    eta: Float[AnyArray, "L n"],
    spread: Spread,
    added: Float[AnyArray, " n"],
    z: Any,
    inward: Any,
    relative: Any,
    skew: Any,
) -> Float[AnyArray, "2 L n"]:
    """Bounds on each probability: z standard errors about its log odds against all other classes.

    The data hold large log odds back from zero firmly, and from infinity hardly at all.

    Args:
        added: A further variance of those log odds.
        inward: A factor of the spread, for the bound that is toward even odds.
        relative: The other's variance grows by this share of the squared log odds.
        skew: Its distance grows by the square of this, times the log odds and their deviation.
    """

    def bounds(own: AnyArray) -> AnyArray:
        centre, variance = odds_against_rest(eta, spread, own[:, None])
        xp, lead = namespace(centre), centre + math.log(len(eta) - 1)
        near, far = (
            z * (own + added) ** 0.5 for own in (inward * variance, variance + relative * lead**2)
        )
        far = far * (1 + xp.minimum(abs(skew * lead * far / z), 100) ** 2)
        ends = xp.where(lead[None] > 0, xp.stack([-near, far]), xp.stack([-far, near]))
        return xp.exp(-xp.logaddexp(0, -centre[None] - ends))

    return each(bounds, namespace(eta).eye(len(eta), dtype=bool)).swapaxes(0, 1)
