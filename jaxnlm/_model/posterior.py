"""The Laplace posterior of the weights, in a form small enough to save."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from .._runtime import plan
from .._runtime.arrays import AnyArray, dot, nan_unless
from .._runtime.compiling import program
from .blocks import ClassBlocks, root_spread
from .criteria import assessed
from .curvature import Exact, joint_spread
from .fitting import Fit
from .leverage import Spread
from .problem import Problem, checked, whitened


class JointPosterior(NamedTuple):
    """The covariance of all the weights, (nR)⁻¹."""

    covariance: Float[AnyArray, "q q"]

    def spread(self, design: Float[AnyArray, "n m"]) -> Spread:
        return joint_spread(self.covariance, design)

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

    Where a root would be too large, its rows are draws from the posterior, scaled.
    """

    roots: Float[AnyArray, "L s m"]

    def spread(self, design: Float[AnyArray, "n m"]) -> Spread:
        return root_spread(self.roots, design)

    def of_combinations(self, rows: Float[np.ndarray, "t m"]) -> Float[np.ndarray, "t K K"]:
        """As for `JointPosterior`."""
        variances = ((np.asarray(self.roots, float) @ rows.T) ** 2).sum(1).T
        return variances[:, :-1, None] * np.eye(len(self.roots) - 1) + variances[:, -1:, None]

    def draws(self, rng: np.random.Generator, count: int) -> Float[np.ndarray, "d q"]:
        """As for `JointPosterior`."""
        free = rng.standard_normal((len(self.roots), count, self.roots.shape[1])) @ self.roots
        return (free[:-1] - free[-1]).swapaxes(0, 1).reshape(count, -1)


Posterior = JointPosterior | ClassPosterior


def posterior_of(curvature: Exact | ClassBlocks, transform: Float[np.ndarray, "w m"]) -> Posterior:
    """The posterior of the whitened weights times `transform`."""
    if isinstance(curvature, ClassBlocks):
        return ClassPosterior(np.asarray(_class_roots(curvature._replace(excess=None), transform)))
    size = len(curvature.inverse) // len(transform)
    blocks = np.reshape(np.asarray(curvature.inverse), (size, len(transform), size, -1)).swapaxes(
        1, 2
    )
    covariance = (transform.T @ blocks @ transform).swapaxes(1, 2)
    return JointPosterior(covariance.reshape(size * transform.shape[1], -1))


@program()
def _class_roots(blocks: ClassBlocks, transform: Float[Array, "w m"]) -> Float[Array, "L s m"]:
    roots, scales = blocks.roots, blocks.scales
    if count := plan.posterior_draws(*roots.shape):
        shape = count, roots.shape[2]
        noise = jax.random.rademacher(jax.random.key(0), shape, roots.dtype) / count**0.5

        def drawn(root: Float[Array, "r w"]) -> Array:
            if scales is None:
                return dot(noise, root)
            # (I − UᵀMU)² = I − UᵀU for M = (I + (I − UUᵀ)^½)⁻¹.
            values, vectors = jnp.linalg.eigh(dot(root, root.T))
            middle = dot(vectors / (1 + jnp.sqrt(jnp.maximum(1 - values, 0)))[None], vectors.T)
            return (noise - dot(dot(dot(noise, root.T), middle), root)) * scales[None]

        roots = jax.lax.map(drawn, roots)
    roots = dot(roots, transform.astype(roots.dtype)).astype(jnp.float32)
    return jnp.broadcast_to(roots, (max(len(roots), 2), *roots.shape[1:]))


@partial(jax.jit, static_argnames="count")
def posterior_draws(key: Array, problem: Problem, fit: Fit, count: int) -> Float[Array, "d K m"]:
    """`count` draws of the weights from the Laplace posterior, N(ŵ, (nR)⁻¹); NaN if the fit failed."""
    found = assessed(problem, fit)
    factor = jnp.linalg.cholesky(nan_unless(fit.converged, found.curvature[0]))
    moves = dot(jax.random.normal(key, (count, len(factor)), factor.dtype), factor.T)
    moves = whitened(checked(problem)).raw(moves.reshape(-1, fit.weights.shape[1]))
    return fit.weights[None] + moves.reshape(count, *fit.weights.shape)


def intervals(
    eta: Float[AnyArray, "L n"], spread: Spread, z: ArrayLike
) -> Float[AnyArray, "2 L n"]:
    """Bounds on each probability: z standard errors about its log odds against all other classes."""

    def bounds(own: Array) -> Array:
        others = jnp.where(own[:, None], -jnp.inf, eta)
        slope = jnp.where(own[:, None], 1, -jax.nn.softmax(others, 0))
        if spread.ndim == 2:
            variance = (slope**2 * spread).sum(0)
        else:
            variance = (slope[:, None] * spread * slope[None]).sum((0, 1))
        centre = eta[own.argmax()] - jax.nn.logsumexp(others, 0)
        margin = z * jnp.sqrt(jnp.maximum(variance, 0))
        return jax.nn.sigmoid(jnp.stack([centre - margin, centre + margin]))

    return jax.lax.map(bounds, jnp.eye(len(eta), dtype=bool)).swapaxes(0, 1)
