"""The fit and its criteria where a dense curvature is too dear: ridge problems, driven from Python.

The scoring loop is the usual one. Its steps come from conjugate gradients, whose products are
sums over blocks of rows, and whose preconditioner is a `Sketch` of the rows held in memory.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from .compiled import program
from .criteria import Criteria, RowSums, row_sums
from .curvature import block_sizes
from .fitting import FORCING
from .likelihood import Point, information_times, log_odds, normalise, penalized, unpenalized
from .penalty import coupled
from .scoring import PYTHON, conjugate_gradients, minimise
from .sketch import Sketch, priority_sample, sketch

_SKETCH_ELEMENTS = 2**28
_ASSESSED_ROWS = 2048
# A row whose curvature is below this is worth only a share of a place in a sketch.
_ACTIVE = 0.04
# A sketch takes at least so many rows for each class, and at most so many for each column.
_LEAST_SKETCHED, _SKETCHED_A_COLUMN = 512, 8
# A sketch is made afresh once a step needs more products than the first of these.
_STALE_PRODUCTS, _MOST_PRODUCTS = 15, 40

Design: TypeAlias = Float[Array, "n m"]
Counts: TypeAlias = Float[Array, "n L"]
Proba: TypeAlias = Float[Array, "L n"]
Factors: TypeAlias = Float[Array, " L"]
Weights: TypeAlias = Float[Array, "L-1 m"]
HostWeights: TypeAlias = Float[np.ndarray, "L-1 m"]


class Held(NamedTuple):
    """The rows in memory: a whitened design and its counts, on the device.

    Attributes:
        design: With its intercept first.
        counts: As for `Problem`.
        sharded: Whether the rows lie on several devices, where none can be picked out.
        one_observation: The most of a count that ALO leaves out.
    """

    design: Float[Array, "n m"]
    counts: Float[Array, "n L"]
    sharded: bool
    one_observation: float


class Fitted(NamedTuple):
    """The weights, and a `Status` code."""

    weights: HostWeights
    status: int


class Stream(NamedTuple):
    """All the rows, where those held are only a sample.

    Attributes:
        blocks: Gives this process's blocks of design and counts, afresh for each pass.
        transform: Weights on the held design, times this, are weights on the blocks' design.
        total: Adds an array over the processes.
        factors: How many rows of each class a held one stands for.
    """

    blocks: Callable[[], Iterable[tuple[Array, Array]]]
    transform: Float[np.ndarray, "m m"]
    total: Callable[[np.ndarray], np.ndarray]
    factors: Float[np.ndarray, " L"]


@program()
def _value_and_gradient(design: Design, counts: Counts, weights: Weights) -> tuple[Array, Weights]:
    point = unpenalized(design, counts, weights.astype(design.dtype))
    return point.value, point.gradient


@program()
def _proba(design: Design, weights: Weights) -> Proba:
    return normalise(log_odds(design, weights.astype(design.dtype)))[0]


@program()
def _times_held(
    design: Design, counts: Counts, factors: Factors, proba: Proba, vector: Weights
) -> Weights:
    counts = counts * factors[None].astype(counts.dtype)
    return information_times(design, counts, proba, vector.astype(design.dtype))


@program()
def _times_block(design: Design, counts: Counts, weights: Weights, vector: Weights) -> Weights:
    return information_times(design, counts, normalise(log_odds(design, weights))[0], vector)


@program()
def _solve(blocks: Sketch, vector: Weights) -> Weights:
    return blocks.solve(vector.astype(blocks.roots.dtype))


@program()
def _sizes(
    counts: Counts, factors: Factors, proba: Proba
) -> tuple[Float[Array, "b n"], Float[Array, " L"], Float[Array, " n"]]:
    """`block_sizes`, of one block if the classes are two; and each row's weight in other classes."""
    counts = counts * factors[None].astype(counts.dtype)
    sizes, shares = block_sizes(counts.sum(1), proba)
    return sizes[:1] if len(proba) == 2 else sizes, shares, (counts.T * (1 - proba)).sum(0)


@program()
def _row_sums(
    design: Design,
    counts: Counts,
    rows: Int[Array, " r"] | None,
    weights: Weights,
    blocks: Sketch,
    excess: Float[Array, "#L #r"],
    worth: Float[Array, " L #r"],
    one_observation: Float[Array, ""],
) -> RowSums:
    design, counts = (design, counts) if rows is None else (design[rows], counts[rows])
    weights, worth, most = (a.astype(design.dtype) for a in (weights, worth, one_observation))
    spread = blocks.spread(design)
    # A sketch counts a row too much or not at all. Its own variance must count it exactly once.
    spread = spread / jnp.maximum(1 - excess * spread, 1e-3)
    return row_sums(design, counts, weights, spread, most, worth=worth)


def _host(array: Any) -> np.ndarray:
    return np.asarray(array, float)


def _sketched_rows(sizes: Float[np.ndarray, "b n"], m: int) -> int:
    """A power of two that covers the rows with some curvature, within bounds."""
    active = np.minimum(sizes / _ACTIVE, 1).sum(1).mean()
    bounds = np.log2([_LEAST_SKETCHED, _SKETCHED_A_COLUMN * m])
    count = 1 << int(np.clip(np.ceil(np.log2(active + 1)), *bounds))
    while len(sizes) * min(count, m) * m > _SKETCH_ELEMENTS:
        count //= 2
    return count


class LargeProblem:
    """−ℓ + (a/2) wᵀPw for the symmetric ridge P, with a = nλ."""

    def __init__(self, held: Held, ridge: float, stream: Stream | None = None) -> None:
        self.held, self.ridge, self.stream = held, ridge, stream
        self.factors = np.ones(held.counts.shape[1]) if stream is None else stream.factors

    def pull(self, weights: HostWeights) -> HostWeights:
        """aPw."""
        return self.ridge * coupled(weights) * (np.arange(weights.shape[1]) > 0)

    def evaluate(self, weights: HostWeights) -> Point:
        design, counts, *_ = self.held
        if self.stream is None:
            value, gradient = map(_host, _value_and_gradient(design, counts, weights))
        else:
            blocks, transform, total, _ = self.stream
            raw = weights @ transform
            value, gradient = np.zeros(()), np.zeros_like(raw)
            for block in blocks():
                part = _value_and_gradient(*block, raw)
                value, gradient = value + _host(part[0]), gradient + _host(part[1])
            value, gradient = total(value), total(gradient) @ transform.T
        point = Point(weights, value, gradient, _proba(design, weights))
        return penalized(point, self.pull(weights))

    def times_held(self, point: Point, vector: HostWeights) -> HostWeights:
        """The curvature at a point, as the rows held estimate it, times a vector."""
        design, counts, *_ = self.held
        image = _times_held(design, counts, self.factors, point.proba, vector)
        return _host(image) + self.pull(vector)

    def times_streamed(self, point: Point, vector: HostWeights) -> HostWeights:
        """The curvature at a point times a vector, by a pass over every row."""
        assert self.stream is not None
        blocks, transform, total, _ = self.stream
        raw, along = point.weights @ transform, vector @ transform
        parts = (_host(_times_block(design, counts, raw, along)) for design, counts in blocks())
        return total(sum(parts, np.zeros_like(along))) @ transform.T + self.pull(vector)

    def factorise(self, point: Point) -> tuple[Sketch, Float[np.ndarray, "L n"] | None]:
        """The sketch at a point, and by how much it overcounts each row, if it samples them."""
        design, counts, sharded, _ = self.held
        sizes, ridge = _sizes(counts, self.factors, point.proba)[0], design.dtype.type(self.ridge)
        count = len(design)
        if not sharded and count > _LEAST_SKETCHED:
            sizes = np.asarray(sizes)
            count = _sketched_rows(sizes, design.shape[1])
        if count >= len(design):
            return sketch(design, None, sizes, ridge), None
        rows, counted = priority_sample(sizes, count)
        excess = -sizes
        excess[np.arange(len(rows))[:, None], rows] += counted
        return sketch(design, rows, counted.astype(design.dtype), ridge), excess

    def fit(self, start: HostWeights, tol: float, blocks: Sketch | None = None) -> Fitted:
        """The fit, preconditioned by `blocks` for as long as they serve."""
        products = 0
        solve = partial(conjugate_gradients, control=PYTHON, max_steps=_MOST_PRODUCTS)

        def factorise(point: Point) -> Sketch:
            nonlocal blocks
            if blocks is None or products > _STALE_PRODUCTS:
                blocks = self.factorise(point)[0]
            return blocks

        def direction(inverted: Sketch, point: Point) -> HostWeights:
            def times(vector: HostWeights) -> HostWeights:
                nonlocal products
                products += 1
                return self.times_held(point, vector)

            def solve_held(vector: HostWeights, tol: float) -> HostWeights:
                nonlocal products
                products = 0
                return solve(times, lambda v: _host(_solve(inverted, v)), vector, tol)

            if self.stream is None:
                return solve_held(point.gradient, FORCING)
            # Passes are dear, so the whole curvature of the rows held is their preconditioner.
            held = partial(solve_held, tol=FORCING / 10)
            return solve(partial(self.times_streamed, point), held, point.gradient, 3 * FORCING)

        eps = float(np.finfo(self.held.design.dtype).eps)
        weights, status, _ = minimise(
            self.evaluate,
            factorise,
            direction,
            start,
            tol=tol,
            max_steps=100,
            eps=eps,
            control=PYTHON,
        )
        return Fitted(weights, int(status))

    def assess(self, weights: HostWeights) -> tuple[Criteria, Sketch]:
        """Approximate criteria at the optimum, and the sketch that they came from.

        What the criteria add to −2ℓ is summed over a sample of the worst-fitted rows. Terms that
        do not grow with the rows are left out: GIC's in λ, and GBIC's constants.
        """
        design, counts, sharded, one_observation = self.held
        point = self.evaluate(weights)
        blocks, excess = self.factorise(point)
        _, shares, hardness = _sizes(counts, self.factors, point.proba)
        rows, worth = None, self.factors[:, None]
        if not sharded and len(design) > _ASSESSED_ROWS:
            hardness = np.sqrt(np.maximum(_host(hardness), 0) + 1e-30)[None]
            (rows,), sizes = priority_sample(hardness, _ASSESSED_ROWS)
            worth = worth * sizes / hardness[:, rows]
            excess = None if excess is None else excess[:, rows]
        if excess is None:
            excess = np.zeros((1, 1), design.dtype)
        most = np.asarray(one_observation)
        sums = _row_sums(design, counts, rows, weights, blocks, excess, worth, most)
        deviance = 2 * point.value - (self.pull(weights) * weights).sum()
        gbic = 2 * point.value + (_host(shares) * _host(blocks.log_dets)).sum()
        return RowSums(*map(float, sums)).criteria(deviance, gbic), blocks
