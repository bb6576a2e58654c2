"""Every choice that depends on a size: the route, the samples, the blocks and the memory.

The letters are those of the mathematics: n rows, p inputs, m columns of a design, L classes. Under
`jax.export` n may be a symbol, which counts as large.
"""

import os
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

Route = Literal["exact", "matrix-free"]

MAX_ROWS, MAX_CENTRES = 2**31 - 1, 16_384
# The default search sees so many rows. Gradients, product units and diagnostics see fewer.
SAMPLE_ROWS, _HEAD_ROWS = 32_768, 2048
# Loops over so few classes, and sums over twice as many, are written out.
# XLA then fuses them with their neighbours, where each reduction would be a kernel of its own.
FEW_CLASSES = 4
# OpenBLAS wakes its threads for a solve of 32 × 32 or more, and they then spin on the cores that
# XLA's products need. Up to the size where LAPACK pays for that, it sees only smaller panels.
PANEL, LARGEST_IN_HALVES, _LARGEST_BY_PANELS, LARGEST_BY_LAPACK = 31, 44, 400, 300
# The threads that share a fit's NumPy work, each with its own temporaries.
MOST_THREADS = 4
# Smaller jobs do not spend time asking how much memory is free.
TRIFLING_BYTES = 2**26

_LEAST_ROWS, _SMALL_ROWS = 160, 1024


def cores() -> int:
    """How many threads of our own are worth starting."""
    return min(os.cpu_count() or 1, MOST_THREADS)


def bucket(n: int) -> int:
    """The length that n rows are padded to, so that few programs compile: 160, 256, 384, 512 …"""
    if n <= _LEAST_ROWS:
        return _LEAST_ROWS
    power = 1 << (n - 1).bit_length()
    if n > 4096:
        return -(-n // (power // 16)) * (power // 16)
    return power * 3 // 4 if 256 < n <= power * 3 // 4 else power


def padded(array: np.ndarray, length: int) -> np.ndarray:
    """`array` followed by rows of zeros."""
    if length == len(array):
        return array
    return np.concatenate([array, np.zeros((length - len(array), *array.shape[1:]), array.dtype)])


def repeated(inputs: np.ndarray, length: int) -> np.ndarray:
    """Inputs padded with copies of their rows, since a term may be undefined at zero."""
    return inputs if length == len(inputs) else np.resize(inputs, (length, *inputs.shape[1:]))


def padded_rows(arrays: Sequence[np.ndarray], length: int | None = None) -> list[np.ndarray]:
    """Arrays of inputs, and lastly their counts, with more rows that count for nothing."""
    length = length or bucket(len(arrays[0]))
    return [*(repeated(inputs, length) for inputs in arrays[:-1]), padded(arrays[-1], length)]


def in_numpy(cells: int) -> bool:
    """Whether NumPy computes the columns of a design in less time than compiling would take."""
    return cells <= 2**20


def on_accelerator() -> bool:
    """Whether a sample's design belongs on a device, and not in NumPy."""
    return jax.default_backend() != "cpu"


def in_one_product(batch: int, cells: Any) -> bool:
    """Whether a temporary of `cells` for each item of a batch is small enough to make at once."""
    return batch == 1 or (isinstance(cells, int) and batch * cells <= 2**22)


def cholesky(m: int, crowded: bool) -> Literal["whole", "panels", "halves"]:
    """How XLA is to factorise an m × m matrix. `crowded` says that BLAS has threads of its own."""
    if jax.default_backend() != "cpu":
        return "whole"
    if crowded and LARGEST_IN_HALVES < m <= _LARGEST_BY_PANELS:
        return "panels"
    return "whole" if m <= LARGEST_BY_LAPACK else "halves"


# Routes and precision


def route(n: int, m: int, classes: int) -> Route:
    """The faster route for a fit and all its criteria."""
    q = (classes - 1) * m
    return "exact" if q <= 520 and classes <= 32 and n * q * q <= 4e8 else "matrix-free"


def sweep_threads(nus: int) -> int:
    """The threads that share a sweep's values of ν."""
    return 1 if on_accelerator() else min(nus, cores())


def swept_at_once(n: Any, m: int, classes: int, nus: int) -> int:
    """The values of ν in a batch: on an accelerator, as many as have their temporaries in 2 GiB."""
    if not (on_accelerator() and isinstance(n, int)):
        return 1
    return max(
        1, min(nus, 2**31 // (exact_bytes(n, m, classes) + 8 * min(n * m * classes**2, 2**23)))
    )


def is_small(n: int) -> bool:
    """Whether a table is small enough that compiling costs more than fitting."""
    return n <= _SMALL_ROWS


def single_precision(n: int, total: float) -> bool:
    """Whether float32 repays a design of n rows, and has the digits for their total count."""
    return not is_small(n) and total < 1e7


class Sketching(NamedTuple):
    """The rows that the matrix-free criteria are computed from. None is all of them.

    Attributes:
        sizes: How many each class's block may take, ascending; see `choice`.
        summed: How many the sums over rows take.
    """

    sizes: tuple[int | None, ...] = (None,)
    summed: int | None = None

    def choice(self, active: Any) -> Any:
        """The place of the first size that covers the rows with some curvature, or of the last."""
        return (active + 1 > np.array(self.sizes[:-1], active.dtype)).sum()


def sketching(n: Any, m: int, classes: int, diagonal: bool, rough: bool = False) -> Sketching:
    """Only under a `diagonal` penalty may a block take under m rows. `rough` serves a search."""
    blocks = 1 if classes == 2 else classes
    if not isinstance(n, int) or (not rough and blocks * bucket(n) * m * m <= 2**30):
        return Sketching()
    most = 1 << max(9, min(8 * m, 2048 + m if rough else 4096 + m).bit_length() - 1)
    most = most if diagonal else max(most, 1 << m.bit_length())
    while diagonal and blocks * min(most, m) * m > 2**28:
        most //= 2
    sizes = [1 << k for k in range(min(9, most.bit_length() - 1), most.bit_length())]
    usable = (size if size < n else None for size in sizes if diagonal or size >= m)
    summed = _HEAD_ROWS // 2 if rough else _HEAD_ROWS
    return Sketching(tuple(dict.fromkeys(usable)), summed if n > summed else None)


def posterior_draws(blocks: int, m: int) -> int:
    """How many draws stand for the roots of a posterior; m if those can be kept whole."""
    return min(m, max(64, 2**21 // (blocks * m)))


# Samples and blocks of rows


def sample_rows(p: int) -> int:
    """The most rows that a search sees."""
    return min(SAMPLE_ROWS, max(_HEAD_ROWS, 2**25 // p))


def head_rows(classes: int) -> int:
    """The rows for work that is repeated many times, or needs few."""
    return max(_HEAD_ROWS, 4 * classes)


def examined_rows(classes: int) -> tuple[int, int]:
    """How many of the first rows, and of the worst fitted, get a variance of their own."""
    return max(512, 2 * classes), 1024


def chunk_rows(p: int) -> int:
    """The rows of a block that NumPy reads."""
    return max(1, min(2 * SAMPLE_ROWS, 2**21 // max(p, 1)))


def varied_rows(p: int) -> int:
    """The made-up rows of p columns whose design an effect or an odds ratio takes at once."""
    return min(1024, chunk_rows(p))


def streamed_rows(n: int, m: int, p: int) -> int:
    """The rows of a block, out of n with p inputs, whose design stays in the processor's cache.

    An accelerator takes as many more as the data have, up to 512 MiB of inputs and design.
    """
    rows = 1 << max(8, (2**21 // max(m, p)).bit_length() - 1)
    if not on_accelerator():
        return rows
    return min(1 << max(8, (2**26 // (m + p)).bit_length() - 1), bucket(n))


def predicts_in_numpy(n: int) -> bool:
    """Whether NumPy predicts n rows in less time than compiling would take."""
    return n < 1000


def predicted_rows(n: int, m: int, compiled: bool) -> int:
    """The rows of a block to predict. There are two sizes, so only two programs ever compile."""
    most = 1 << max(8, (2**18 // m).bit_length())
    return most if n > most // 2 or not compiled else max(128, most // 8)


def explained_rows(n: int, m: int, classes: int) -> int:
    """The rows of a block to explain, where each holds m numbers for every class."""
    return min(32 if n <= 64 else 256, max(1, 2**23 // (m * classes)))


def searched_inputs(p: int) -> int:
    """What the inputs of a search for product units are padded to, so that few programs compile."""
    return -(-p // 8) * 8


def evolved_networks(n: int, units: int) -> int:
    """The networks whose units on n rows stay in the processor's cache."""
    return max(1, 2**18 // (n * units))


def centre_counts(n: int, n_basis: int | None) -> list[int]:
    """The numbers of centres that a search on n distinct rows may reach, in order."""
    if n_basis is not None:
        return [min(n_basis, n)]
    sizes = sorted({min(size, bucket(n)) for size in (256, 1024, 2048, 3072)})
    return [m for m in sizes if m <= max(1024, min(n // 3, 2048), n // 4)]


def rounded_columns(m: int) -> int:
    """At least m, and one of few numbers, so that similar models share compiled programs."""
    return 1 << max(3, (m - 1).bit_length()) if m <= 64 else -(-m // 64) * 64


def cached_spans(n: int, width: int, least: int = 16) -> list[slice]:
    """Spans of n rows whose temporaries of this width stay in the processor's cache."""
    rows = max(least, 2**16 // max(width, 1))
    return [slice(start, start + rows) for start in range(0, n, rows)]


def shared_spans(n: int, work: int) -> list[slice]:
    """Spans of n rows, of so many multiplications each, that are worth a thread."""
    parts = 1 if n * work < 2**24 else 2 if n * work < 2**27 else MOST_THREADS
    rows = max(-(-n // parts), 1)
    return [slice(start, start + rows) for start in range(0, max(n, 1), rows)]


def shared_block_rows(n: int, m: int) -> int | None:
    """The rows of the one block that MacKay's updates take; None for all."""
    most = max(64, min(2048, 2**25 // m))
    return most if most < n else None


def pair_features(n: int) -> int:
    """The most functions of the inputs whose products are all tested on n rows."""
    return min(2048, int((2**32 / n) ** 0.5))


def batch_rows(n: int) -> int:
    """The rows on which one step of the metric is taken."""
    return min(bucket(n), 256 if is_small(n) else 384 if n <= 4096 else 512)


def metric_effort(n: int) -> float:
    """A factor for the metric's steps: more rows take more batches to see."""
    return 1 if is_small(n) else 4 / 3 if n <= 4096 else 5 / 3


def whitened_axes(p: int) -> int:
    """The most numbers, among p inputs, that the smooth kernel decorrelates."""
    return min(p, 256)


def verified_shape(classes: int) -> tuple[int, int]:
    """The rows and columns of a problem that the dense Jacobians of `verify` get through quickly."""
    return max(300, 2 * classes), 130 // (classes - 1)


def can_verify_exactly(n: int, m: int, classes: int) -> bool:
    """Whether exact criteria take at most about a minute."""
    q = (classes - 1) * m
    return (n + q) * q * q <= 2e12


# Peak memory, in bytes


def sample_bytes(n: int, p: int) -> int:
    """Of choosing and scaling the sample."""
    return 56 * min(n, sample_rows(p)) * p


def fit_bytes(n: int, p: int, m: int, classes: int) -> int:
    """Of a matrix-free fit: designs, their factors, class blocks and row arrays."""
    blocks = min(classes * m * m, 2**28)
    return 20 * n * m + 48 * m * m + 12 * blocks + 24 * n * p + 80 * n * classes


def exact_bytes(n: int, m: int, classes: int) -> int:
    """Of a dense curvature, its inverse and each row's covariance."""
    return 64 * (classes * m) ** 2 + 64 * n * (classes**2 + m)
