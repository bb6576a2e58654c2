"""Tell columns that name the rows, or their subjects, from those that measure them.

In a table that was sorted by class, an identifier would leak the class.
"""

import re
from typing import Literal

import numpy as np
from jaxtyping import Float, Int

from .table import fold, is_missing

_IDENTIFIER = re.compile(r"(^|[\W_])(id|uuid|key)$|^id[\W_]")
# What pandas and R call an index that was saved with its table.
_INDEX = re.compile(r"index|level_0|unnamed: 0(\.\d)?|__index_level_\d+__|row[ ._]?(id|names)")
_SERIAL = re.compile(r"(^|[\W_])(number|num|no|nr|row|#)\.?$")
_COUNTED = re.compile(
    r"(obs|observation|case|sample|specimen|subject|patient|participant|respondent|record|entry"
    r"|item|serial|seq|line|idx|n|sn|sr|\.\.\.1)\.?"
)
_SUBJECT = re.compile(
    r"(patient|subject|subj|participant|respondent|person|individual|animal|mouse|rat|child|speaker|donor)"
    r"[\W_]?(id|no|nr|num|number|code|name)?\.?|id|pid|ptid|mrn|usubjid"
)
_LEAST_ROWS, _LEAST_SUBJECTS = 20, 5
# A subject's labels differ at under this share of the rate at which all the rows' do.
_PURITY = 0.25


def names_identifier(name: str) -> bool:
    """Whether a column's name says that it identifies the rows."""
    return bool(_IDENTIFIER.search(_words(name)) or _INDEX.fullmatch(fold(name)))


def repeating_role(
    name: str, cells: np.ndarray, codes: Int[np.ndarray, " n"], weights: Float[np.ndarray, " n"]
) -> Literal["subject", "category"] | None:
    """What a column is, if it is named as an identifier.

    One of subjects groups the rows. One of shops, whose rows differ in label, is a category.
    """
    words = _words(name)
    personal = _SUBJECT.fullmatch(words)
    if not (personal or names_identifier(name) or _SERIAL.search(words)):
        return None
    known = (weights > 0) & ~np.fromiter(map(is_missing, cells.tolist()), bool)
    if cells.dtype != object and (cells.dtype.kind == "M" or (cells[known] % 1).any()):
        return None
    values, places = np.unique(cells[known], return_inverse=True)
    if len(values) < _LEAST_SUBJECTS or known.sum() < _LEAST_ROWS:
        return None
    # A few values under "subject" or "child_num" are more likely school subjects, or a count.
    certain = personal and (personal[1] is None or personal[2] in ("id", "code", "name"))
    if certain or (personal and len(values) >= _LEAST_ROWS):
        return "subject"
    codes, weights = codes[known], weights[known] / weights[known].sum()
    cell_weights = np.bincount(
        pairs := np.unique(places * (codes.max() + 1) + codes, return_inverse=True)[1], weights
    )
    within = 1 - weights @ (cell_weights[pairs] / np.bincount(places, weights)[places])
    if not names_identifier(name):  # a serial number is one only if it is as pure as a row's
        dense = cells.dtype == object or len(values) > 0.3 * np.ptp(values)
        return "subject" if within < 1e-9 and len(values) > _LEAST_ROWS and dense else None
    pure = within < _PURITY * (1 - (np.bincount(codes, weights) ** 2).sum())
    return "subject" if pure and len(values) >= _LEAST_ROWS else "category"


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
