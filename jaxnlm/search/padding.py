"""Rows are padded to a few lengths, so that few programs compile."""

import numpy as np
from jaxtyping import Float

from ..model.compiled import Effort
from ..model.linalg import AnyArray

_LEAST_ROWS, _FEW_INPUTS = 160, 32


def effort_for(x: Float[AnyArray, "n p"]) -> Effort:
    """On the smallest inputs a whole fit takes milliseconds, which optimising would not repay."""
    return "none" if len(x) <= _LEAST_ROWS and x.shape[1] <= _FEW_INPUTS else "some"


def bucket(size: int) -> int:
    """The padded length for `size` rows: 160, 256, 384, 512, 768 …"""
    if size <= _LEAST_ROWS:
        return _LEAST_ROWS
    power = 1 << (size - 1).bit_length()
    if size > 4096:
        return -(-size // (power // 16)) * (power // 16)
    return power * 3 // 4 if 256 < size <= power * 3 // 4 else power


def padded(array: np.ndarray, length: int) -> np.ndarray:
    """`array` followed by rows of zeros."""
    if length == len(array):
        return array
    return np.concatenate([array, np.zeros((length - len(array), *array.shape[1:]), array.dtype)])
