"""The default classifier's interactions: a rough and a smooth kernel on the same centres."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from .._model.penalty import Penalty
from .._runtime import threads
from .._runtime.arrays import AnyArray, namespace, product, segment_sums, taken
from .attribution import NODES, balanced, of_products, placed, quadrature
from .gaussian import squared_distances
from .radial import jittered_penalty, radial
from .term import Term


class Places(NamedTuple):
    """Points as each kernel sees them, in units of its width."""

    rough: Float[AnyArray, "n q"]
    smooth: Float[AnyArray, "n p"]


def city_block(
    left: Float[AnyArray, "n q"], right: Float[AnyArray, "m q"]
) -> Float[AnyArray, "n m"]:
    """Σ_j |a_j − b_j| for each pair of rows."""
    if namespace(left, right) is np:
        from scipy.spatial.distance import cdist

        return cdist(left, right, "cityblock").astype(left.dtype, copy=False)
    # Written out, the sum fuses into one loop, where a reduction would hold every difference.
    # It is four times as fast if the columns are apart, at a stride that is no power of two.
    columns = jax.lax.optimization_barrier(jnp.pad(right.T, ((0, 0), (0, 16))))
    return sum(abs(a[:, None] - b[None, :-16]) for a, b in zip(left.T, columns, strict=True))


def blend(
    blocks: Float[AnyArray, "n m"],
    left: Places,
    right: Places,
    share: AnyArray,
    roughness: AnyArray,
) -> Float[AnyArray, "n m"]:
    """The kernel between two sets of places, given their city-block distances."""
    smooth = radial(squared_distances(left.smooth, right.smooth), roughness)
    return share * namespace(blocks).exp(-blocks) + (1 - share) * smooth


def _mean_slopes(
    x: Float[Array, "n p"],
    start: Float[Array, "1 p"],
    centres: Float[Array, "m p"],
    roughness: Float[Array, ""],
    weights: Float[Array, "K m"],
) -> Float[Array, "K n p"]:
    """The gradient of Σ_j w_j g(‖x − μ_j‖), averaged along the line from `start` to each row.

    The squared distances are quadratics along it, so the nodes serve every class at once.
    """
    moves, offsets = x - start, start - centres
    constant, linear = (offsets**2).sum(1)[None], 2 * product(moves, offsets.T)
    square, slope = (moves**2).sum(1)[:, None], jax.grad(lambda own: radial(own, roughness).sum())

    def add(totals: Any, node: tuple[Array, Array]) -> tuple[Any, None]:
        t, share = node
        own = 2 * share * slope(jnp.maximum(constant + t * (linear + t * square), 0))
        return (totals[0] + own, totals[1] + t * own), None

    plain, late = jax.lax.scan(add, (0 * linear, 0 * linear), quadrature(NODES, x))[0]
    toward = jax.vmap(lambda own: product(plain, own[:, None] * offsets))(weights)
    return toward + product(weights, late.T)[..., None] * moves[None]


def warped(x: Float[AnyArray, "n q"], warps: Float[AnyArray, "q knots"]) -> Float[AnyArray, "n q"]:
    """Each column through its own function, which is linear between even knots from 0 to 1."""
    xp, steps = namespace(x, warps), warps.shape[1] - 1
    along = x.clip(0, 1) * steps
    cells = xp.minimum(xp.floor(along), steps - 1)
    at = cells.astype(np.int32) + (steps + 1) * np.arange(len(warps), dtype=np.int32)[None]
    low, high = xp.ravel(warps)[at], xp.ravel(warps)[at + 1]
    return low + (along - cells) * (high - low)


class InteractionTerm(Term):
    """φ_j(x) = a exp(−Σ_i |u_i(x_i) − v_ji|) + (1 − a) g(‖s ⊙ M(x − μ_j)‖), under its Gram matrix.

    The first kernel is the limit of averaging random trees that split along the axes, and suits
    thresholds. The second is `RadialTerm`'s, and reads the leading columns of x.

    Attributes:
        inputs: The columns of x that the rough kernel reads.
        origins: What is subtracted from each, to bring it between 0 and 1.
        warps: u, at even steps of those.
        corners: v.
        scales: s.
        centres: μ.
        mask: Which centres exist.
        share: a.
        roughness: As for `RadialTerm`.
        mixing: M, on the leading columns; the others are left as they are.
    """

    inputs: Int[AnyArray, " q"]
    origins: Float[AnyArray, " q"]
    warps: Float[AnyArray, "q knots"]
    corners: Float[AnyArray, "m q"]
    scales: Float[AnyArray, " p"]
    centres: Float[AnyArray, "m p"]
    mask: Bool[AnyArray, " m"]
    share: Float[AnyArray, ""]
    roughness: Float[AnyArray, ""]
    mixing: Float[AnyArray, "r r"] | None = None

    def places(self, x: Float[AnyArray, "n c"]) -> Places:
        rough = warped(taken(x, self.inputs) - self.origins[None], self.warps)
        return Places(rough, self._stretched(x))

    def _stretched(self, x: Float[AnyArray, "n c"]) -> Float[AnyArray, "n p"]:
        x, r = x[:, : len(self.scales)], 0 if self.mixing is None else len(self.mixing)
        if r:
            x = namespace(x, self.mixing).concatenate([product(x[:, :r], self.mixing), x[:, r:]], 1)
        return x * self.scales[None]

    @property
    def own(self) -> Places:
        # The centres' places.
        return Places(self.corners, self._stretched(self.centres))

    def at(self, places: Places) -> Float[AnyArray, "n m"]:
        # The columns at some places.
        own = self.own

        def of(rows: slice) -> AnyArray:
            some = Places(*(part[rows] for part in places))
            kernel = blend(city_block(some.rough, own.rough), some, own, self.share, self.roughness)
            return kernel * self.mask[None].astype(kernel.dtype)

        if namespace(*places, *own, self.share, self.roughness, self.mask) is np:
            return threads.by_rows(of, len(places.rough), len(self.mask))
        return of(slice(None))

    def columns(self, x: Float[AnyArray, "n c"]) -> Float[AnyArray, "n m"]:
        return self.at(self.places(x))

    def contributions(
        self,
        x: Float[Array, "n p"],
        reference: Float[Array, "1 p"],
        owners: Int[Array, " p"],
        weights: Float[Array, "K m"],
    ) -> Float[Array, "n p K"]:
        weights = weights * self.mask[None].astype(x.dtype)
        rows, start, own, moves = self.places(x), self.places(reference), self.own, x - reference
        rough = of_products(
            lambda row: -abs(row[:, None] - own.rough.T),
            rows.rough,
            start.rough,
            owners[self.inputs],
            self.share * weights,
        )
        slopes = _mean_slopes(rows.smooth, start.smooth, own.smooth, self.roughness, weights)
        back = jax.vmap(lambda own: jax.vjp(self._stretched, x)[1](own)[0], 0, 2)
        parts = (1 - self.share) * back(slopes) * moves[..., None]
        change = product(self.at(rows) - self.at(start), weights.T)
        return balanced(parts + placed(rough, self.inputs, x.shape[1]), change, moves)

    def slopes(
        self, x: Float[np.ndarray, "n p"], pull: Float[np.ndarray, "n m"]
    ) -> Float[np.ndarray, "n p"]:
        rows, own, pull, step = self.places(x), self.own, pull * self.mask, 1e-7
        rough = self.share * pull * np.exp(-city_block(rows.rough, own.rough))
        signs = [
            np.sign(own.rough - row).T @ part for row, part in zip(rows.rough, rough, strict=True)
        ]
        rises = np.subtract(*(self.places(x + side).rough for side in (step, -step))) / (2 * step)
        total = segment_sums(rises * signs, self.inputs, x.shape[1])
        squares = squared_distances(rows.smooth, own.smooth)
        smooth = (
            (1 - self.share)
            * pull
            * (radial(squares + step, self.roughness) - radial(squares, self.roughness))
        )
        smooth = (
            (smooth.sum(1)[:, None] * rows.smooth - smooth @ own.smooth) * self.scales * 2 / step
        )
        if self.mixing is not None:
            smooth[:, : len(self.mixing)] = smooth[:, : len(self.mixing)] @ self.mixing.T
        total[:, : len(self.scales)] += smooth
        return total

    def penalty(self) -> Penalty:
        return jittered_penalty(self.at(self.own), self.mask)

    def describe(self) -> str:
        return f"interactions on {self.mask.sum()} centres, {self.share:.0%} rough"

    def widened(self, nu: ArrayLike) -> Self:
        shrunk = {name: getattr(self, name) * nu**-0.5 for name in ("warps", "corners", "scales")}
        return self._replace(**shrunk)

    def landmarks(self) -> Float[np.ndarray, "k p"]:
        return np.asarray(self.centres)[np.asarray(self.mask)]
