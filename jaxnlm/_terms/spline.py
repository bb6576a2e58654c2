"""Spline-based Gaussian bases, for one or two inputs."""

from typing import Any, Self

import jax.numpy as jnp
from jaxtyping import ArrayLike, Bool, Float

from .._runtime.arrays import AnyArray, floating
from .gaussian import Bumps, GaussianBasis


class SplineBasis(Bumps):
    """Gaussians on an even grid that is measured in its own steps, the last axis fastest.

    It serves wherever a `GaussianBasis` does. The functions sum to nearly a
    constant, which `difference_penalty` allows for.

    Attributes:
        grid: The basis in grid units: centres at whole numbers, and h = 2/3.
        origin: The first centre, in the inputs' units.
        steps: The spacing along each input.
    """

    grid: GaussianBasis
    origin: Float[AnyArray, " p"]
    steps: Float[AnyArray, " p"]

    @property
    def centres(self) -> Float[AnyArray, "*b m p"]:
        """The centres, in the inputs' units."""
        return self.origin[..., None, :] + self.grid.centres * self.steps[..., None, :]

    @property
    def squared_widths(self) -> Float[AnyArray, "*b m"]:
        return self.grid.squared_widths

    @property
    def mask(self) -> Bool[AnyArray, "*b m"] | None:
        return self.grid.mask

    def to_grid(self, x: Float[AnyArray, "n p"]) -> Float[AnyArray, "n p"]:
        """Inputs in grid units."""
        return (x - self.origin[None]) / self.steps[None]

    def exponents(self, x: Any) -> Float[AnyArray, "n m"]:
        if x.shape[1:] != self.steps.shape:
            raise ValueError(f"x must have shape (n, {len(self.steps)}), not {x.shape}")
        return self.grid.exponents(self.to_grid(x))

    def describe(self) -> str:
        return f"{super().describe()} on a grid"

    def _changed(self, change: Any) -> Self:
        return self._replace(grid=change(self.grid))


def spline_basis(x: Float[ArrayLike, "*shape"], size: int | tuple[int, ...]) -> SplineBasis:
    """`size` centres along each input: over its range, and one step beyond each end."""
    x = floating(x)
    if x.ndim != 2 or x.shape[1] > 2:
        raise ValueError(f"spline-based bases take x of shape (n, 1) or (n, 2), not {x.shape}")
    sizes = (size,) * x.shape[1] if isinstance(size, int) else tuple(size)
    if len(sizes) != x.shape[1] or min(sizes) < 4:
        raise ValueError(f"give at least 4 centres for each of {x.shape[1]} inputs, not {size}")
    ranges = jnp.ptp(x, axis=0)
    steps = jnp.where(ranges == 0, 1, ranges) / (jnp.asarray(sizes, x.dtype) - 3)
    centres = jnp.indices(sizes).reshape(len(sizes), -1).T.astype(x.dtype)
    grid = GaussianBasis(centres, jnp.full(len(centres), (2 / 3) ** 2, x.dtype))
    return SplineBasis(grid, x.min(0) - steps, steps)
