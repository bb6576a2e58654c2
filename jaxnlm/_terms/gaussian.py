"""Gaussian basis functions (equation 2), and the penalty that their Gram matrix gives."""

from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Bool, Float

from .._model.likelihood import with_intercept
from .._model.penalty import Penalty, gram_penalty, ridge_penalty
from .._runtime.arrays import AnyArray, floating, namespace, nan_unless, product
from .term import Term


def squared_distances(
    x: Float[AnyArray, "n p"],
    centres: Float[AnyArray, "m p"],
    inner: Float[AnyArray, "n m"] | None = None,
) -> Float[AnyArray, "n m"]:
    """‖x − μ‖² from the `inner` products. Both should lie about the origin, or digits are lost."""
    inner = product(x, centres.T) if inner is None else inner
    lengths = (x * x).sum(1)[:, None] + (centres * centres).sum(1)[None]
    return namespace(x, centres).maximum(lengths - 2 * inner, 0)


class Bumps(Term):
    """What bases of Gaussians share. Each has `centres`, `squared_widths` and a `mask`."""

    def exponents(self, x: Any) -> Float[AnyArray, "n m"]:
        raise NotImplementedError

    def _changed(self, change: Any) -> Self:
        """The basis, with a change made to the `GaussianBasis` that it is or holds."""
        return change(self)

    def from_exponents(
        self: Any, exponents: Float[AnyArray, "n m"], nu: ArrayLike
    ) -> Float[AnyArray, "n m+1"]:
        """The design at ν, from `exponents`."""
        xp = namespace(exponents, nu, self.mask)
        values = xp.exp(-exponents / nu)
        return with_intercept(values if self.mask is None else xp.where(self.mask[None], values, 0))

    def columns(self, x: Any) -> Float[AnyArray, "n m"]:
        return self.from_exponents(self.exponents(x), 1.0)[:, 1:]

    def design(self, x: Any, nu: ArrayLike = 1.0) -> Float[AnyArray, "n m"]:
        """Φ: a column of ones, then one column for each centre."""
        return self.from_exponents(self.exponents(x), nu)

    def penalty(self: Any) -> Penalty:
        return ridge_penalty(len(self.squared_widths))

    def describe(self) -> str:
        return f"{len(self.landmarks())} Gaussians"

    def widened(self, nu: ArrayLike) -> Self:
        return self._changed(lambda own: own._replace(squared_widths=own.squared_widths * nu))

    def landmarks(self: Any) -> Float[np.ndarray, "k p"]:
        return np.asarray(self.centres)[slice(None) if self.mask is None else np.asarray(self.mask)]

    @property
    def stacked(self: Any) -> bool:
        return self.squared_widths.ndim == 2

    def present(self: Any) -> Bool[AnyArray, " m"]:
        """The mask, as an array even where it is None."""
        return jnp.ones(self.squared_widths.shape, bool) if self.mask is None else self.mask

    def with_common_width(self: Any) -> Any:
        """The same centres, each with the mean of the squared widths."""
        widths = self.squared_widths
        common = jnp.full_like(widths, jnp.mean(widths, where=self.present()))
        return self._changed(lambda own: own._replace(squared_widths=common))


class GaussianBasis(Bumps):
    """φ_j(x) = exp(−‖x − μ_j‖² / (2ν h_j²)): a `Term`, under a ridge.

    Attributes:
        centres: μ, of shape (m, p).
        squared_widths: h², of shape (m,).
        mask: Which of the m functions exist; the others are padding and give a zero column.
            None for all.
    """

    centres: Float[AnyArray, "m p"]
    squared_widths: Float[AnyArray, " m"]
    mask: Bool[AnyArray, " m"] | None = None

    def exponents(self, x: Any) -> Float[AnyArray, "n m"]:
        """‖x − μ_j‖² / (2h_j²): the part of the design that does not change with ν."""
        xp = namespace(x, self.centres, self.squared_widths)
        if x.ndim != 2 or self.centres.shape != (len(self.squared_widths), x.shape[1]):
            raise ValueError(
                f"x must have shape (n, p), the centres (m, p) and the squared widths (m,); got "
                f"{x.shape}, {self.centres.shape} and {self.squared_widths.shape}"
            )
        origin = self.centres[:1]
        widths = (
            self.squared_widths
            if self.mask is None
            else xp.where(self.mask, self.squared_widths, 1)
        )
        widths = xp.where(widths > 0, widths, xp.nan)
        return squared_distances(x - origin, self.centres - origin) / (2 * widths[None])


def stack_bases(bases: Sequence[Bumps]) -> Any:
    """Pad Gaussian or spline-based bases to one size, and stack them so that `sweep` covers m too."""
    if len(kinds := set(map(type, bases))) != 1 or not issubclass(*kinds, Bumps):  # type: ignore[call-arg]
        names = ", ".join(sorted(kind.__name__ for kind in kinds))
        raise TypeError(
            f"stack_bases takes Gaussian or spline-based bases of one class, not {names}"
        )
    size = max(len(basis.present()) for basis in bases)

    def padded(basis: GaussianBasis) -> GaussianBasis:
        extra = (0, size - len(basis.centres))
        return basis._replace(
            centres=jnp.pad(basis.centres, (extra, (0, 0)), mode="edge"),
            squared_widths=jnp.pad(basis.squared_widths, extra, mode="edge"),
            mask=jnp.pad(basis.present(), extra),
        )

    return jax.tree.map(lambda *parts: jnp.stack(parts), *(b._changed(padded) for b in bases))


def kernel_penalty(
    basis: Any, nu: ArrayLike, symmetric: bool = True, jitter: float = 1e-5
) -> Penalty:
    """K = the Gram matrix of the centres plus `jitter` I, with a free intercept.

    The model is then a sparse Gaussian process. The basis needs one common width (see
    `GaussianBasis.with_common_width`); with unequal widths K is NaN and the fit says so.
    """
    if not isinstance(basis, Bumps):
        raise TypeError(
            f"kernel_penalty takes a Gaussian or spline-based basis, not a {type(basis).__name__}"
        )
    own: Any = basis
    gram = own.design(floating(own.centres), nu)[:, 1:]
    gram = (gram + gram.T) / 2 + jitter * jnp.eye(len(gram), dtype=gram.dtype)
    ratio = own.squared_widths / own.with_common_width().squared_widths
    common = jnp.all(jnp.abs(ratio - 1) < 1e-3, where=basis.present())
    return gram_penalty(nan_unless(common, gram), basis.present(), symmetric)
