"""The threads that share a fit's NumPy work.

BLAS's own threads spin while idle, on the cores that XLA needs, so a fit turns them off and splits
its work itself. The parts depend only on sizes, so the results do not depend on the cores.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

import numpy as np

from . import plan

# A worker does not inherit this, so the work that it starts stays with it.
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


@contextlib.contextmanager
def shared_work() -> Iterator[None]:
    """Within this, `at_once` uses several threads."""
    with ThreadPoolExecutor(plan.cores()) as pool:
        token = _pool.set(pool)
        try:
            yield
        finally:
            _pool.reset(token)


def at_once(function: Callable[[Any], Any], items: Sequence[Any] | np.ndarray) -> list[Any]:
    """The function of each item."""
    pool = _pool.get()
    return [*(pool.map if pool and len(items) > 1 else map)(function, items)]


def matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right`."""
    if type(right) is not np.ndarray or not 1 < left.ndim == right.ndim or not _pool.get():
        return left @ right
    if left.shape[:-2] != right.shape[:-2]:
        return left @ right
    if left.ndim > 2:
        spans = plan.shared_spans(len(left), right[0].size * (left.shape[-2] + 16))
        return np.concatenate(at_once(lambda own: left[own] @ right[own], spans))
    (n, inner), m = left.shape, right.shape[1]
    spans = plan.shared_spans(max(n, m), inner * (min(n, m) + 16))
    result = np.empty((n, m), np.result_type(left, right))
    if n > m:
        at_once(lambda own: np.matmul(left[own], right, result[own]), spans)
    else:
        at_once(lambda own: np.matmul(left, right[:, own], result[:, own]), spans)
    return result


def by_rows(function: Callable[[slice], np.ndarray], n: int, width: int) -> np.ndarray:
    """An array of n rows, made in spans whose temporaries stay in the processor's cache."""
    spans = plan.cached_spans(n, width)
    if len(spans) < 2:
        return function(slice(None))
    few = function(slice(1))
    result = np.empty((n, *few.shape[1:]), few.dtype)
    at_once(lambda own: np.copyto(result[own], function(own)), spans)
    return result
