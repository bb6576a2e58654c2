"""The categories of a column, and each row's code."""

import re
from collections import Counter
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from jaxtyping import Float

from .cells import Distinct
from .parsing import MISSING
from .text import fold, matcher

MAX_LEVELS = 1_000_000
# A rarer category cannot be learned, and might be somebody's name.
MIN_LEVEL_COUNT = 3
# Beside real gaps, these are answers.
_ANSWERS = frozenset({"none", "nil", "-"})


def text_sizes(cells: Distinct, weights: Float[np.ndarray, " n"]) -> Counter[str]:
    """The total weight of each text."""
    sizes: Counter[str] = Counter()
    for text, size in zip(cells.texts, np.bincount(cells.places, weights).tolist(), strict=False):
        sizes[text] += size
    return sizes


def find_levels(name: str, texts: Counter[str], wanted: bool) -> tuple[str, ...]:
    """The categories that can be learned, in their commonest spelling.

    Identifiers and free text, in which most values are rare, have none unless they are `wanted`.
    """
    missing = MISSING - _ANSWERS if texts[""] else MISSING
    spellings: dict[str, list[str]] = {}
    for _, text in sorted((-size, text) for text, size in texts.items() if size):
        if (word := fold(text)) not in missing:
            spellings.setdefault(word, []).append(text)
    sizes = {word: sum(map(texts.__getitem__, own)) for word, own in spellings.items()}
    total, top = sum(sizes.values()), max(sizes, key=sizes.__getitem__, default="")
    # Case is kept where nearly all the rows would fold into one code, as AA, Aa and aa would.
    if sizes.get(top, 0) > 0.8 * total and (len(top) <= 2 or len(spellings[top]) > 3):
        spellings = {text: [text] for own in spellings.values() for text in own}
        sizes = {text: texts[text] for text in spellings}
    common = sorted(word for word in sizes if sizes[word] >= min(MIN_LEVEL_COUNT, total / 10))
    many = len(sizes) > max(10, total / MIN_LEVEL_COUNT)
    if many and sum(sizes[word] for word in common) < total / 2 and not wanted:
        return ()
    if len(common) > MAX_LEVELS:
        raise ValueError(
            f"column {name!r} has {len(common):,} categories, over the limit of {MAX_LEVELS:,}"
        )
    return tuple(spellings[word][0] for word in common)


def _unpadded(text: str) -> str:
    """A code without the zeros that a spreadsheet adds or drops: 007 is 7.0, and midnight is its day."""
    number = re.fullmatch(r"0*(-?\d+)(?:\.(\d*?)0*)?", word := fold(text))
    return f"{number[1]}.{number[2] or ''}" if number else word.removesuffix(" 00:00:00")


@lru_cache(256)
def level_finder(levels: tuple[str, ...]) -> Callable[[str], float]:
    """Gives a text's place among the levels: −1 for another value, and NaN for a missing one."""
    folded, unpadded = matcher(levels, fold), matcher(levels, _unpadded)

    def code(text: str) -> float:
        place = place if (place := folded(text)) is not None else unpadded(text)
        return place if place is not None else np.nan if fold(text) in MISSING else -1

    return code


def level_codes(cells: Distinct, levels: tuple[str, ...]) -> Float[np.ndarray, " n"]:
    return np.array([*map(level_finder(levels), cells.texts)], float)[cells.places]
