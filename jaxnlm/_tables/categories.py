"""The categories of a column of text, and each row's code."""

from collections import Counter
from typing import Any

import numpy as np
from jaxtyping import Float

from .parsing import MISSING
from .table import as_text, fold, is_missing

MAX_LEVELS = 1_000_000
# A rarer category cannot be learned, and might be somebody's name.
_MIN_LEVEL_COUNT = 3
# Beside real gaps, these are answers.
_ANSWERS = frozenset({"none", "nil", "-"})


def _text(cell: Any) -> str:
    return "" if is_missing(cell) else as_text(cell).strip()


def text_sizes(cells: np.ndarray, weights: Float[np.ndarray, " n"]) -> Counter[str]:
    """The total weight of each text."""
    by_cell: Counter[Any] = Counter()
    for cell, weight in zip(cells.tolist(), weights.tolist(), strict=True):
        by_cell[cell] += weight
    sizes: Counter[str] = Counter()
    for cell, size in by_cell.items():
        sizes[_text(cell)] += size
    return sizes


def find_levels(name: str, texts: Counter[str], wanted: bool) -> tuple[str, ...]:
    """The categories that can be learned, in their commonest spelling.

    Identifiers and free text, in which most values are rare, have none unless they are `wanted`.
    """
    spelled = sorted((-size, text) for text, size in texts.items() if size)
    words = {text: fold(text) for _, text in spelled}
    missing = MISSING - _ANSWERS if "" in words else MISSING
    words = {text: word for text, word in words.items() if word not in missing}
    if _differ_only_in_case(spelled, words):
        words = {text: text for text in words}
    sizes: dict[str, float] = {}
    usual: dict[str, str] = {}
    for size, text in spelled:
        if text in words:
            sizes[words[text]] = sizes.get(words[text], 0) - size
            usual.setdefault(words[text], text)
    total = sum(sizes.values())
    common = [word for word in sorted(sizes) if sizes[word] >= min(_MIN_LEVEL_COUNT, total / 10)]
    many = len(sizes) > max(10, total / _MIN_LEVEL_COUNT)
    if many and sum(sizes[word] for word in common) < total / 2 and not wanted:
        return ()
    if len(common) > MAX_LEVELS:
        raise ValueError(
            f"column {name!r} has {len(common):,} categories, over the limit of {MAX_LEVELS:,}"
        )
    return tuple(usual[word] for word in common)


def _differ_only_in_case(spelled: list[tuple[Any, str]], words: dict[str, str]) -> bool:
    """Whether nearly all the rows would fold into one code, as AA, Aa and aa would."""
    sizes: Counter[str] = Counter()
    for size, text in spelled:
        if text in words:
            sizes.update({words[text]: -size})
    return any(
        size > 0.8 * sizes.total() and (len(word) <= 2 or list(words.values()).count(word) > 3)
        for word, size in sizes.most_common(1)
    )


def level_codes(cells: np.ndarray, levels: tuple[str, ...]) -> Float[np.ndarray, " n"]:
    """Each cell's place among the levels: −1 for another value, and NaN for a missing one."""
    exact = {level: k for k, level in enumerate(levels)}
    loose = dict.fromkeys(MISSING, np.nan) | {fold(level): k for level, k in exact.items()}
    raw = cells.tolist()
    texts = {cell: _text(cell) for cell in set(raw)}
    codes = {cell: exact.get(text, loose.get(fold(text), -1)) for cell, text in texts.items()}
    return np.array([codes[cell] for cell in raw], float)
