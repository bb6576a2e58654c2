"""Gaussian basis functions (equation 2), and the penalty that their Gram matrix gives."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import ArrayLike, Bool, Float

from ..model.linalg import AnyArray, floating, namespace, product, with_intercept
from ..model.penalty import Penalty, factored_penalty, masked_identity


def squared_distances(
    x: Float[AnyArray, "n p"],
    centres: Float[AnyArray, "m p"],
    inner: Float[AnyArray, "n m"] | None = None,
) -> Float[AnyArray, "n m"]:
    """‖x − μ‖² from the `inner` products. Both should lie about the origin, or digits are lost."""
    inner = product(x, centres.T) if inner is None else inner
    lengths = (x * x).sum(1)[:, None] + (centres * centres).sum(1)[None]
    return namespace(x, centres).maximum(lengths - 2 * inner, 0)


class GaussianBasis(NamedTuple):
    """φ_j(x) = exp(−‖x − μ_j‖² / (2ν h_j²)), after an intercept.

    Attributes:
        centres: μ, of shape (m, p).
        squared_widths: h², of shape (m,).
        mask: Which of the m functions exist; the others are padding and give a zero column.
            None for all.
    """

    centres: Float[AnyArray, "m p"]
    squared_widths: Float[AnyArray, " m"]
    mask: Bool[AnyArray, " m"] | None = None

    def exponents(self, x: Float[AnyArray, "n p"]) -> Float[AnyArray, "n m"]:
        """‖x − μ_j‖² / (2h_j²): the part of the design that does not change with ν."""
        xp = namespace(x, *self[:2])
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

    def from_exponents(
        self, exponents: Float[AnyArray, "n m"], nu: ArrayLike
    ) -> Float[AnyArray, "n m+1"]:
        """The design at ν, from `exponents`."""
        xp = namespace(exponents)
        values = xp.exp(-exponents / nu)
        return with_intercept(values if self.mask is None else xp.where(self.mask[None], values, 0))

    def design(self, x: Float[AnyArray, "n p"], nu: ArrayLike = 1.0) -> Float[AnyArray, "n m+1"]:
        """Φ: a column of ones, then one column for each centre."""
        return self.from_exponents(self.exponents(x), nu)

    def present(self) -> Bool[AnyArray, " m"]:
        """The mask, as an array even where it is None."""
        return jnp.ones(self.squared_widths.shape, bool) if self.mask is None else self.mask

    def with_common_width(self) -> "GaussianBasis":
        """The same centres, each with the mean of the squared widths."""
        mean = jnp.mean(self.squared_widths, where=self.present())
        return self._replace(squared_widths=jnp.full_like(self.squared_widths, mean))


def stack_bases(bases: list[GaussianBasis]) -> GaussianBasis:
    """Pad bases to one size, with a mask, and stack them so that `sweep` covers m as well."""
    size = max(len(basis.centres) for basis in bases)

    def padded(basis: GaussianBasis) -> GaussianBasis:
        extra = (0, size - len(basis.centres))
        centres = jnp.pad(basis.centres, (extra, (0, 0)), mode="edge")
        widths = jnp.pad(basis.squared_widths, extra, mode="edge")
        return GaussianBasis(centres, widths, jnp.pad(basis.present(), extra))

    return jax.tree.map(lambda *parts: jnp.stack(parts), *map(padded, bases))


def kernel_penalty(
    basis: GaussianBasis, nu: ArrayLike, symmetric: bool = True, jitter: float = 1e-5
) -> Penalty:
    """K = the Gram matrix of the centres plus `jitter` I, with a free intercept.

    The model is then a sparse Gaussian process. The basis needs one common width (see
    `GaussianBasis.with_common_width`); with unequal widths K is NaN and the fit says so.
    """
    basis = basis._replace(centres=floating(basis.centres))
    gram = basis.design(basis.centres, nu)[:, 1:]
    identity = jnp.eye(len(gram), dtype=gram.dtype)
    gram = masked_identity((gram + gram.T) / 2 + jitter * identity, basis.present())
    ratio = basis.squared_widths / basis.with_common_width().squared_widths
    common = jnp.all(jnp.abs(ratio - 1) < 1e-3, where=basis.present())
    gram = gram * jnp.where(common, 1, jnp.nan).astype(gram.dtype)
    return factored_penalty(jnp.pad(gram, (1, 0)), symmetric)
