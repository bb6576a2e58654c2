"""Names and cells as text: matching them, and quoting them in messages."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from functools import cache
from typing import Any

import numpy as np


def fold(text: str) -> str:
    """Text without regard to letter case, stray spaces or Unicode spelling."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def _letters(name: str) -> str:
    """A name in which `Study Name`, `study_name` and `studyName` read alike."""
    return re.sub("[ _]", "", fold(name))


def matcher(
    names: Sequence[str], key: Callable[[str], str] = _letters
) -> Callable[[str], int | None]:
    """Finds a name's place: exactly, or else where it alone has the same key."""
    exact = {name: k for k, name in enumerate(names)}

    @cache
    def loose() -> dict[str, int | None]:
        places: dict[str, int | None] = {}
        for k, own in enumerate(map(key, names)):
            places[own] = None if own in places else k
        return places

    return lambda name: exact[name] if name in exact else loose().get(key(name))


def suggestion(name: str, names: Iterable[str], what: str = "columns") -> str:
    """The end of a message about a name that is not among `names`."""
    known = {fold(own): own for own in names}
    if nearest := get_close_matches(fold(name), known, 1):
        return f"; did you mean {known[nearest[0]]!r}?"
    return f"; the {what} are {listed(known.values())}" if known else ""


def listed(names: Iterable[Any], most: int = 8) -> str:
    """The first few names, quoted."""
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def is_missing(value: Any) -> bool:
    """None, NaN, NaT or pandas' NA, which is neither equal nor unequal to itself."""
    return value is None or not isinstance(same := value == value, bool | np.bool_) or not same


def as_text(value: Any) -> str:
    """A cell as text, in which the number 3.0 and the number 3 read alike."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
