"""Tell numbers that name the rows from those that measure them.

In a table that was sorted by class, an identifier would leak the class.
"""

import re

import numpy as np
from jaxtyping import Float, Int

from .table import fold

_IDENTIFIER = re.compile(r"(^|[\W_])(id|uuid|key)$|^id[\W_]")
# What pandas and R call an index that was saved with its table.
_INDEX = re.compile(r"index|level_0|unnamed: 0(\.\d)?|__index_level_\d+__|row[ ._]?(id|names)")
_SERIAL = re.compile(r"(^|[\W_])(number|num|no|nr|row|#)\.?$")
_COUNTED = re.compile(
    r"(obs|observation|case|sample|specimen|subject|patient|participant|respondent|record|entry"
    r"|item|serial|seq|line|idx|n|sn|sr|\.\.\.1)\.?"
)
_LEAST_ROWS = 20


def names_identifier(name: str) -> bool:
    """Whether a column's name says that it identifies the rows."""
    return bool(_IDENTIFIER.search(_words(name)) or _INDEX.fullmatch(fold(name)))


def is_identifier(name: str, values: Float[np.ndarray, " n"], codes: Int[np.ndarray, " n"]) -> bool:
    """Whether a numeric column only identifies or counts the rows, whose classes are `codes`.

    Raises:
        ValueError: It might, and it would decide the class.
    """
    known = np.isfinite(values)
    values, codes = values[known], codes[known]
    if len(values) < _LEAST_ROWS or (values != np.round(values)).any():
        return False
    different = np.unique(values)
    filled = len(different) / (np.ptp(different) + 1)
    varied = len(different) > len(values) / 3
    if names_identifier(name):
        return varied
    if _SERIAL.search(_words(name)):
        return varied and len(different) > _LEAST_ROWS and filled > 0.3
    if not (len(different) == len(values) and filled > 0.75 and different[0] in (0, 1)):
        return False
    if name == "X" or _COUNTED.fullmatch(fold(name)):
        return True
    # Along the column, the class changes far less often than it would by chance.
    by_chance = 1 - ((np.bincount(codes) / len(codes)) ** 2).sum()
    if (np.diff(codes[values.argsort()]) != 0).mean() < by_chance / 4:
        raise ValueError(
            f"column {name!r} counts the rows and nearly decides the class: drop it if it is a "
            "row number, or keep it (keep=, --keep) if it is a measurement"
        )
    return False


def _words(name: str) -> str:
    """A name, folded, with a space before each capital that starts a word."""
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
