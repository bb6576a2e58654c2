"""The fit and its criteria where a dense curvature is too dear: ridge problems, driven from Python.

The scoring loop is the usual one. Its steps come from conjugate gradients, whose products are
sums over blocks of rows, and whose preconditioner is a `Sketch` of the rows held in memory.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .compiled import program
from .criteria import Criteria, row_sums
from .curvature import class_curvatures
from .fitting import FORCING, Fit
from .likelihood import Point, information_times, log_odds, normalise, penalized, unpenalized
from .scoring import PYTHON, conjugate_gradients, minimise
from .sketch import Sketch, priority_sample, sketch

_SKETCH_ELEMENTS = 2**28
_ASSESSED_ROWS = 2048
# A row whose curvature is below this is worth only a share of a place in a sketch.
_ACTIVE = 0.04


class Held(NamedTuple):
    """The rows in memory: a whitened design and its counts, on the device.

    Attributes:
        design: With its intercept first.
        counts: As for `Problem`.
        sharded: Whether the rows lie on several devices, where none can be picked out.
        unit: The most of a count that ALO leaves out.
    """

    design: Float[Array, "n m"]
    counts: Float[Array, "n L"]
    sharded: bool
    unit: float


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
def _value_and_gradient(design: Array, counts: Array, weights: Array) -> tuple[Array, Array]:
    return unpenalized(design, counts, weights.astype(design.dtype))[1:3]


@program()
def _proba(design: Array, weights: Array) -> Array:
    return normalise(log_odds(design, weights.astype(design.dtype)))[0]


@program()
def _times_held(design: Array, counts: Array, factors: Array, proba: Array, vector: Array) -> Array:
    counts = counts * factors[None].astype(counts.dtype)
    return information_times(design, counts, proba, vector.astype(design.dtype))


@program()
def _times_block(design: Array, counts: Array, weights: Array, vector: Array) -> Array:
    return information_times(design, counts, normalise(log_odds(design, weights))[0], vector)


@program()
def _solve(blocks: Sketch, vector: Array) -> Array:
    return blocks.solve(vector.astype(blocks.roots.dtype))


@program()
def _sizes(counts: Array, factors: Array, proba: Array) -> tuple[Array, Array, Array]:
    totals = (counts * factors[None].astype(counts.dtype)).sum(1)[None]
    diagonal, stand_in = (totals * d for d in class_curvatures(proba))
    hardness = totals[0] - (counts.T * factors[:, None].astype(counts.dtype) * proba).sum(0)
    return (
        stand_in[: 1 if len(proba) == 2 else None],
        diagonal.sum(1) / (stand_in.sum(1) + 1e-30),
        hardness,
    )


@program()
def _row_sums(
    held: tuple[Array, Array],
    weights: Array,
    blocks: Sketch,
    rows: Array | None,
    excess: Array,
    worth: Array,
    unit: Array,
) -> tuple[Array, Array, Array]:
    design, counts = held if rows is None else (held[0][rows], held[1][rows])
    weights, worth, unit = (a.astype(design.dtype) for a in (weights, worth, unit))
    spread = blocks.spread(design)
    # A sketch counts a row too much or not at all. Its own variance must count it exactly once.
    spread = spread / jnp.maximum(1 - excess * spread, 1e-3)
    return row_sums(design, counts, weights, spread, unit, worth)


def _host(array: Any) -> np.ndarray:
    return np.asarray(array, float)


class LargeProblem:
    """−ℓ + (a/2) wᵀPw for the symmetric ridge P, with a = nλ."""

    def __init__(self, held: Held, ridge: float, stream: Stream | None = None) -> None:
        self.held, self.ridge, self.stream = held, ridge, stream
        self.factors = np.ones(held.counts.shape[1]) if stream is None else stream.factors

    def pull(self, weights: np.ndarray) -> np.ndarray:
        """aPw."""
        pull = self.ridge * (weights - weights.sum(0, keepdims=True) / (len(weights) + 1))
        pull[:, 0] = 0
        return pull

    def evaluate(self, weights: np.ndarray) -> Point:
        design, counts, *_ = self.held
        if self.stream is None:
            value, gradient = map(_host, _value_and_gradient(design, counts, weights))
        else:
            blocks, transform, total, _ = self.stream
            raw, value, gradient = (
                weights @ transform,
                np.zeros(()),
                np.zeros((len(weights), transform.shape[1])),
            )
            for block in blocks():
                part = _value_and_gradient(*block, raw)
                value, gradient = value + _host(part[0]), gradient + _host(part[1])
            value, gradient = total(value), total(gradient) @ transform.T
        return penalized(
            Point(weights, value, gradient, _proba(design, weights)), self.pull(weights)
        )

    def times_held(self, point: Point, vector: np.ndarray) -> np.ndarray:
        """The curvature at a point, as the rows held estimate it, times a vector."""
        design, counts, *_ = self.held
        return _host(_times_held(design, counts, self.factors, point.proba, vector)) + self.pull(
            vector
        )

    def times_streamed(self, point: Point, vector: np.ndarray) -> np.ndarray:
        """The curvature at a point times a vector, by a pass over every row."""
        assert self.stream is not None
        blocks, transform, total, _ = self.stream
        raw, along = point.weights @ transform, vector @ transform
        parts = (_host(_times_block(design, counts, raw, along)) for design, counts in blocks())
        return total(sum(parts, np.zeros_like(along))) @ transform.T + self.pull(vector)

    def factorise(self, point: Point) -> tuple[Sketch, Float[np.ndarray, "L n"] | None]:
        """The sketch at a point, and by how much it overcounts each row, if it samples them."""
        design, counts, sharded, _ = self.held
        n, m = design.shape
        sizes = _sizes(counts, self.factors, point.proba)[0]
        ridge = np.asarray(self.ridge, design.dtype)
        count = n
        if not sharded and n > 512:
            sizes = np.asarray(sizes)
            active = np.minimum(sizes / _ACTIVE, 1).sum(1).mean()
            count = 1 << int(np.clip(np.ceil(np.log2(active + 1)), 9, np.log2(8 * m)))
            while len(sizes) * min(count, m) * m > _SKETCH_ELEMENTS:
                count //= 2
        if count >= n:
            return sketch(design, None, sizes, ridge), None
        rows, counted = priority_sample(sizes, count)
        excess = -sizes
        excess[np.arange(len(rows))[:, None], rows] += counted
        return sketch(design, rows, counted.astype(design.dtype), ridge), excess

    def fit(
        self, start: np.ndarray, tol: float, blocks: Sketch | None = None
    ) -> tuple[Fit, Sketch]:
        """The fit, and the sketch that preconditioned it: `blocks`, for as long as that serves."""
        products = 0

        def factorise(point: Point) -> Sketch:
            nonlocal blocks
            if blocks is None or products > 15:
                blocks = self.factorise(point)[0]
            return blocks

        def direction(inverted: Sketch, point: Point) -> np.ndarray:
            def times(vector: np.ndarray) -> np.ndarray:
                nonlocal products
                products += 1
                return self.times_held(point, vector)

            def solve_held(vector: np.ndarray, tol: float) -> np.ndarray:
                nonlocal products
                products = 0
                return conjugate_gradients(
                    times, lambda v: _host(_solve(inverted, v)), vector, tol, PYTHON, 40
                )

            if self.stream is None:
                return solve_held(point.gradient, FORCING)
            # Passes are dear, so the whole curvature of the rows held is their preconditioner.
            streamed, held = (
                partial(self.times_streamed, point),
                partial(solve_held, tol=FORCING / 10),
            )
            return conjugate_gradients(streamed, held, point.gradient, 3 * FORCING, PYTHON, 40)

        eps = float(np.finfo(self.held.design.dtype).eps)
        weights, status, steps = minimise(
            self.evaluate,
            factorise,
            direction,
            start,
            tol=tol,
            max_steps=100,
            eps=eps,
            control=PYTHON,
        )
        assert blocks is not None
        return Fit(weights, np.asarray(np.nan), status, steps), blocks

    def assess(self, weights: np.ndarray) -> tuple[Criteria, Sketch]:
        """Approximate criteria at the optimum, and the sketch that they came from.

        What the criteria add to −2ℓ is summed over a sample of the worst-fitted rows.
        """
        design, counts, sharded, unit = self.held
        point = self.evaluate(weights)
        blocks, excess = self.factorise(point)
        _, shares, hardness = _sizes(counts, self.factors, point.proba)
        rows, worth = None, self.factors[:, None]
        if not sharded and len(design) > _ASSESSED_ROWS:
            hardness = np.sqrt(np.maximum(_host(hardness), 0) + 1e-30)[None]
            chosen, sizes = priority_sample(hardness, _ASSESSED_ROWS)
            rows, worth = chosen[0], worth * sizes / hardness[:, chosen[0]]
        own = (
            np.zeros((1, 1), design.dtype)
            if excess is None
            else excess
            if rows is None
            else excess[:, rows]
        )
        trace, freedom, optimism = map(
            float, _row_sums((design, counts), weights, blocks, rows, own, worth, np.asarray(unit))
        )
        deviance = 2 * point.value - (self.pull(weights) * weights).sum()
        evidence = 2 * point.value + (_host(shares) * _host(blocks.log_dets)).sum()
        return Criteria(
            deviance + 2 * trace, evidence, deviance + optimism, np.asarray(freedom), deviance
        ), blocks
