"""The Laplace posterior of the weights, in a form small enough to save."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from .curvature import joint_spread
from .leverage import Spread
from .linalg import AnyArray, dot


class JointPosterior(NamedTuple):
    """The covariance of all the weights, (nR)⁻¹."""

    covariance: Float[AnyArray, "q q"]

    def spread(self, design: Float[AnyArray, "n m"]) -> Spread:
        return joint_spread(self.covariance, design)

    def of_combinations(self, rows: Float[np.ndarray, "t m"]) -> Float[np.ndarray, "t L-1 L-1"]:
        """The covariance over the classes of each of a few combinations of the weights."""
        m = rows.shape[1]
        blocks = np.reshape(self.covariance, (len(self.covariance) // m, m, -1, m))
        return np.einsum("ta,kalb,tb->tkl", rows, blocks, rows, optimize=True)


class ClassPosterior(NamedTuple):
    """Independent weights for each of the L classes, with covariance rootᵀroot.

    Where a root would be too large, its rows are draws from the posterior, scaled.
    """

    roots: Float[AnyArray, "L s m"]

    def spread(self, design: Float[AnyArray, "n m"]) -> Spread:
        return jax.lax.map(
            lambda root: (dot(design, root.T.astype(design.dtype)) ** 2).sum(1), self.roots
        )

    def of_combinations(self, rows: Float[np.ndarray, "t m"]) -> Float[np.ndarray, "t L-1 L-1"]:
        """As for `JointPosterior`."""
        variances = ((np.asarray(self.roots, float) @ rows.T) ** 2).sum(1).T
        return variances[:, :-1, None] * np.eye(len(self.roots) - 1) + variances[:, -1:, None]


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
