"""Tell columns that name the rows, or their subjects, from those that measure them.

In a table that was sorted by class, an identifier would leak the class.
"""

import re
from collections.abc import Callable
from typing import Literal

import numpy as np
import pyarrow.compute as pc
from jaxtyping import Bool, Float, Int

from .cells import Cells, distinct
from .targets import hashed
from .text import fold
from .values import Reading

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
    name: str,
    cells: Cells,
    reading: Reading,
    codes: Int[np.ndarray, " n"],
    weights: Float[np.ndarray, " n"],
) -> Literal["subject", "category"] | None:
    """What a column is, if it is named as an identifier.

    One of subjects groups the rows. One of shops, whose rows differ in label, is a category.
    """
    words = _words(name)
    personal = _SUBJECT.fullmatch(words)
    if not (personal or names_identifier(name) or _SERIAL.search(words)):
        return None
    if reading.kind == "date" or (reading.values % 1 > 0).any():
        return None
    texts, places = distinct(cells)
    known = (weights > 0) & np.array([*map(bool, texts)])[places]
    values, places, sizes = np.unique(places[known], return_inverse=True, return_counts=True)
    if len(values) < _LEAST_SUBJECTS or known.sum() < _LEAST_ROWS:
        return None
    # Under "subject" or "child_num", a few values or a common one suggest school subjects, or a count.
    certain = personal and (personal[1] is None or personal[2] in ("id", "code", "name"))
    if certain or (personal and len(values) >= _LEAST_ROWS and sizes.max() < 0.15 * sizes.sum()):
        return "subject"
    codes, weights = codes[known], weights[known] / weights[known].sum()
    cell_weights = np.bincount(
        pairs := np.unique(places * (codes.max() + 1) + codes, return_inverse=True)[1], weights
    )
    within = 1 - weights @ (cell_weights[pairs] / np.bincount(places, weights)[places])
    if not names_identifier(name):  # a serial number is one only if it is as pure as a row's
        dense = reading.kind == "category" or len(values) > 0.3 * np.ptp(
            np.nan_to_num(reading.values[known])
        )
        return "subject" if within < 1e-9 and len(values) > _LEAST_ROWS and dense else None
    pure = within < _PURITY * (1 - (np.bincount(codes, weights) ** 2).sum())
    return "subject" if pure and len(values) >= _LEAST_ROWS else "category"


def is_grouping(groups: np.ndarray) -> Callable[[Cells, bool], bool]:
    """Tells whether a column holds the groups' own labels, or is a category that only respells them."""
    _, first, members = np.unique(groups, return_index=True, return_inverse=True)

    def test(cells: Cells, category: bool) -> bool:
        if len(pc.unique(cells)) != len(first):
            return False
        texts, places = distinct(cells)
        return bool(
            (
                places == places[first][members] if category else hashed(texts)[places] == groups
            ).all()
        )

    return test


def is_identifier(
    name: str,
    values: Float[np.ndarray, " n"],
    real: Bool[np.ndarray, " n"],
    codes: Int[np.ndarray, " n"],
) -> bool:
    """Whether a numeric column only identifies or counts the rows, whose classes are `codes`.

    Raises:
        ValueError: It might, and it would decide the class.
    """
    named = names_identifier(name) or _SERIAL.search(_words(name))
    first = values[:256][real[:256] & np.isfinite(values[:256])]
    if (first % 1).any() or (
        not named and len(np.unique(first)) < len(first)
    ):  # as most columns show at once
        return False
    known = real & np.isfinite(values)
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
