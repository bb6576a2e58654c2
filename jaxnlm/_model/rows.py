"""The rows of a whitened problem, and the sums over them that a fit and its criteria need.

Everything above this module is written once, against `Rows`. Under `jit` its work is part of the
caller's program. `HostRows` runs the same pieces from Python, in NumPy or as small programs, and
`StreamedRows` adds them up over blocks.
"""

from collections.abc import Callable, Iterable
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from .._runtime import plan
from .._runtime.arrays import AnyArray, class_sum, each, namespace
from .._runtime.compiling import Program, program
from .blocks import (
    ClassBlocks,
    block_sizes,
    class_blocks,
    content_ranks,
    draw_lots,
    priority_sample,
)
from .curvature import Exact, exact
from .design import Coded, Design, dense_part
from .leverage import left_out_shifts, score_norms
from .likelihood import (
    Point,
    information,
    information_times,
    log_odds,
    normalise,
    penalized,
    unpenalized,
)
from .newton import COMPILED, PYTHON, Direction, conjugate_gradients
from .problem import Problem

Curvature = Exact | ClassBlocks
Vector = Float[AnyArray, "K m"]

# A Newton step by conjugate gradients stops when its squared residual has fallen this far.
_FORCING = 1e-2
# Blocks are made afresh once a step needs more products than the first of these.
_STALE_PRODUCTS, _MOST_PRODUCTS = 15, 40


class RowSums(NamedTuple):
    """What the criteria sum over rows: Σ c sᵀH⁻¹s, the degrees of freedom, and ALO + 2ℓ."""

    trace: Float[AnyArray, ""]
    freedom: Float[AnyArray, ""]
    optimism: Float[AnyArray, ""]


@program("count", "grouped")
def _row_sums(
    problem: Problem,
    weights: Vector,
    curvature: Curvature,
    lots: Float[AnyArray, " n"] | None,
    count: int | None,
    grouped: bool,
) -> RowSums:
    """Over all the rows, or `count` that stand for them. Only if `grouped` may one have several classes."""
    design, counts, _, offsets, one_observation = problem
    proba, log_proba = normalise(log_odds(design, weights.astype(design.dtype), offsets))
    xp = namespace(proba)
    counts = cells = counts.T
    if count is not None:
        assert lots is not None and isinstance(curvature, ClassBlocks)
        # The worst-fitted rows carry most of each sum.
        hardness = xp.sqrt(xp.maximum(class_sum(counts * (1 - proba))[0], 0) + 1e-30)
        rows, sizes = priority_sample(hardness, lots, count)
        proba, log_proba, counts = (a[:, rows] for a in (proba, log_proba, counts))
        design, curvature = design[rows], curvature.of_rows(rows)
        cells = counts * (sizes / hardness[rows])[None]
    spread, present = curvature.spread(design), (counts > 0).astype(design.dtype)
    norms, most = score_norms(spread, proba), 1 if one_observation is None else one_observation

    def optimism(own: AnyArray) -> AnyArray:
        """That of one class in each row, which `own` marks."""
        amount = xp.minimum(class_sum(own * counts)[0], most)
        left_out = normalise(log_proba - left_out_shifts(spread, proba, amount, own))[1]
        return 2 * (own * cells * (log_proba - left_out)).sum()

    def by_class() -> AnyArray:
        classes = xp.eye(len(proba), dtype=design.dtype)[..., None]
        return each(lambda own: optimism(own * present), classes).sum()

    # Unless counts are grouped, a row has one class and one Newton step serves it.
    at_once = partial(optimism, present)
    total = jax.lax.cond(class_sum(present).max() > 1, by_class, at_once) if grouped else at_once()
    return RowSums((cells * norms).sum(), (class_sum(cells) * proba * norms).sum(), total)


@program()
def _solve(curvature: Curvature, vector: Vector) -> Vector:
    return curvature.solve(vector.astype(curvature[0].dtype))


_unpenalized, _times = Program(unpenalized), Program(information_times)
_information, _exact = Program(information), Program(exact)
_sizes, _ranks = Program(block_sizes), Program(content_ranks)
compiled_blocks = Program(class_blocks, ("count",))


class Rows:
    """Rows in memory, under `jit`.

    Args:
        problem: Checked and whitened.
        grouped: Whether a row may have counts in several classes.
        choice: Which of the plan's sizes of block the matrix-free route takes.
    """

    control = COMPILED

    def __init__(self, problem: Problem, grouped: bool = True, choice: int = -1) -> None:
        self.problem, self.grouped, self.choice = problem, grouped, choice
        self.penalty, self.total = problem.penalty, problem.counts.sum()

    @cached_property
    def sketching(self) -> plan.Sketching:
        return plan.sketching(*self._shape)

    @property
    def _shape(self) -> tuple[Any, int, int, bool]:
        design, counts, *_ = self.problem
        return *dense_part(design).shape, counts.shape[1], self.penalty.matrix.ndim == 1

    def run(self, piece: Program, *args: Any) -> Any:
        return piece.function(*args)

    def read(self, result: Any) -> Any:
        """A small result, where the control needs it."""
        return result

    def lots(self) -> Float[AnyArray, " n"] | None:
        if self.sketching == plan.Sketching():
            return None
        return draw_lots(self.read(self.run(_ranks, *self.problem[:2])))

    def unpenalized(self, weights: Vector) -> Point:
        """−ℓ and its gradient."""
        design, counts, _, offsets, _ = self.problem
        point = self.run(_unpenalized, design, counts, offsets, weights)
        return Point(weights, self.read(point.value), self.read(point.gradient), point.proba)

    def evaluate(self, strength: Any, weights: Vector) -> Point:
        """−ℓ_λ and its gradient, where `strength` is nλ."""
        return penalized(self.unpenalized(weights), strength * self.penalty.times(weights))

    def times(self, strength: Any, point: Point, vector: Vector) -> Vector:
        """H times a vector."""
        image = self.read(self.run(_times, *self.problem[:2], point.proba, vector))
        return image + strength * self.penalty.times(vector)

    def information(self, point: Point) -> Float[AnyArray, "q q"]:
        return self.run(_information, *self.problem[:2], point.proba)

    def block_size(self, active: Float[AnyArray, ""]) -> int | None:
        return self.sketching.sizes[self.choice]

    def curvature(self, strength: Any, route: plan.Route, point: Point) -> Curvature:
        """H, inverted; NaN where it is singular."""
        design, counts, penalty, *_ = self.problem
        if route == "exact":
            return self.run(_exact, self.information(point), penalty, strength)
        if route != "matrix-free":
            raise ValueError(f"route must be 'exact' or 'matrix-free', not {route!r}")
        sizes = self.run(_sizes, counts, point.proba)
        count, levels = self.block_size(sizes.active), self.level_sums(point)
        return self.run(
            compiled_blocks, design, sizes, penalty, strength, count and self.lots(), count, levels
        )

    def level_sums(self, point: Point) -> Float[AnyArray, "b v"] | None:
        """The curvature of a `Coded` design's levels, if these rows do not give all of it."""
        return None

    def precondition(self, curvature: Curvature, vector: Vector) -> Vector:
        """H⁻¹ times a vector, as far as `curvature` knows it."""
        return self.read(self.run(_solve, curvature, vector))

    def solve(
        self,
        strength: Any,
        curvature: Curvature,
        point: Point,
        vector: Vector,
        tol: Any = _FORCING,
        products: int = _MOST_PRODUCTS,
    ) -> Direction:
        """H⁻¹ times a vector: directly, or by conjugate gradients."""
        precondition = partial(self.precondition, curvature)
        if isinstance(curvature, Exact):
            return Direction(precondition(vector))
        times = partial(Rows.times, self, strength, point)
        step, taken = conjugate_gradients(times, precondition, vector, tol, products, self.control)
        return Direction(step, np.True_ & (taken <= _STALE_PRODUCTS))

    def sums(self, point: Point, curvature: Curvature) -> RowSums:
        count = None if isinstance(curvature, Exact) else self.sketching.summed
        given = self.problem, point.weights, curvature, count and self.lots()
        return RowSums(*map(self.read, self.run(_row_sums, *given, count, self.grouped)))


class HostRows(Rows):
    """Rows worked from Python: progress shows, and blocks take only the rows they need.

    The weights stay in NumPy's float64. So do factorisations, wherever the rounding errors of a
    float32 Gram matrix could exceed the ridge.

    Args:
        problem: Checked and whitened, with one class a row.
        total: The sum of its counts.
        rough: Whether the criteria only compare the candidates of a search. Those are sampled
            sooner, and by the same lots, so that their errors cancel.
        whole: Whether the blocks must hold every row, as leaving out groups needs.
    """

    control = PYTHON

    def __init__(self, problem: Problem, total: float, rough: bool, whole: bool = False) -> None:
        self.problem, self.grouped, self.rough = problem, False, rough
        self.penalty, self.total = jax.tree.map(self.read, problem.penalty), np.float64(total)
        self.sketching = plan.Sketching() if whole else plan.sketching(*self._shape, rough)

    def run(self, piece: Program, *args: Any) -> Any:
        # NumPy multiplies as fast as XLA does on a CPU, and compiles nothing.
        return (piece.function if isinstance(self.problem.counts, np.ndarray) else piece)(*args)

    def read(self, result: Any) -> Any:
        return np.asarray(result, float)

    def lots(self) -> Float[AnyArray, " n"] | None:
        return draw_lots(np.arange(len(self.problem.counts))) if self.rough else super().lots()

    def block_size(self, active: Float[AnyArray, ""]) -> int | None:
        sizes = self.sketching.sizes
        return sizes[self.sketching.choice(self.read(active)) if len(sizes) > 1 else 0]


class StreamedRows(HostRows):
    """Rows that pass in blocks. Only a sample is held, which preconditions the passes.

    Args:
        sample: With its counts scaled up to stand for all the rows.
        blocks: Gives this process's blocks of design and counts, afresh for each pass.
        transform: The sample's design is such a design times its transpose.
        add: Adds an array over the processes.
    """

    def __init__(
        self,
        sample: HostRows,
        blocks: Callable[[], Iterable[tuple[Design, AnyArray]]],
        transform: Any,
        add: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        vars(self).update(vars(sample))
        self.blocks, self.transform, self.add = blocks, transform, add

    def _pass(self, piece: Callable[[Design, AnyArray], Iterable[Any]]) -> list[np.ndarray]:
        """The sum of each of a piece's results over every block."""
        parts = (list(map(self.read, piece(*block))) for block in self.blocks())
        return [*map(self.add, reduce(lambda a, b: list(map(np.add, a, b)), parts))]

    def unpenalized(self, weights: Vector) -> Point:
        raw = weights @ self.transform
        value, gradient, *self._levels = self._pass(lambda *block: _block_sums(*block, raw))
        point = super().unpenalized(weights)
        return point._replace(value=value, gradient=gradient @ self.transform.T)

    def times(self, strength: Any, point: Point, vector: Vector) -> Vector:
        raw, along = point.weights @ self.transform, vector @ self.transform
        (image,) = self._pass(lambda *block: [_times(*block, _proba(block[0], raw), along)])
        return image @ self.transform.T + strength * self.penalty.times(vector)

    def information(self, point: Point) -> Float[AnyArray, "q q"]:
        def piece(design: Design, counts: AnyArray) -> list[AnyArray]:
            white = self.read(design) @ self.transform.T
            return [information(white, self.read(counts), _proba.function(white, point.weights))]

        return self._pass(piece)[0]

    def level_sums(self, point: Point) -> Float[AnyArray, "b v"] | None:
        # Curvature is always asked for at the last point evaluated.
        return self._levels[0] if self._levels else None

    def solve(
        self,
        strength: Any,
        curvature: Curvature,
        point: Point,
        vector: Vector,
        tol: Any = 3 * _FORCING,
        products: int = _MOST_PRODUCTS,
    ) -> Direction:
        held, found = partial(super().solve, strength, curvature, point), []
        if isinstance(curvature, Exact):
            return held(vector)

        # Passes are dear, so the sample's whole curvature is their preconditioner, unless there
        # are levels, of which it has seen too little.
        def precondition(residual: Vector) -> Vector:
            if curvature.levels is not None:
                return self.precondition(curvature, residual)
            found.append(held(residual, _FORCING / 10))
            return found[-1].step

        times = partial(self.times, strength, point)
        step, _ = conjugate_gradients(times, precondition, vector, tol, products, PYTHON)
        return Direction(step, found[-1].serves if found else np.False_)

    def sums(self, point: Point, curvature: Curvature) -> RowSums:
        if not isinstance(curvature, Exact):
            return super().sums(point, curvature)

        def piece(design: Design, counts: AnyArray) -> RowSums:
            white = self.read(design) @ self.transform.T
            block = self.problem._replace(design=white, counts=self.read(counts))
            return self.run(_row_sums, block, point.weights, curvature, None, None, False)

        return RowSums(*self._pass(piece))


@program()
def _proba(design: Design, weights: Vector) -> Float[AnyArray, "L n"]:
    return normalise(log_odds(design, weights))[0]


@program()
def _block_sums(design: Design, counts: AnyArray, weights: Vector) -> list[AnyArray]:
    """−ℓ, its gradient, and the curvature of any levels."""
    _, value, gradient, proba = unpenalized(design, counts, None, weights)
    coded = isinstance(design, Coded)
    return [
        value,
        gradient,
        *([design.level_sums(block_sizes(counts, proba).rows, 2)] if coded else []),
    ]
