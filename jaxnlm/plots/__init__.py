"""Plots of a fitted model. Each takes an estimator or a loaded model, and returns a `Figure`.

The figures belong to no window: a notebook displays one, and `figure.savefig(path)` writes it.
"""

from .choices import search, som
from .inputs import effects, regions
from .outcomes import calibration, confusion

__all__ = ["calibration", "confusion", "effects", "regions", "search", "som"]
