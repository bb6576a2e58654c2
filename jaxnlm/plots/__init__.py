"""Plots of a fitted model. Each takes an estimator or a loaded model, and returns a `Figure`.

The figures belong to no window: a notebook displays one, and `figure.savefig(path)` writes it.
"""

from .boundaries import regions
from .choices import search, som
from .columns import effects, interactions
from .outcomes import calibration, confusion, roc

__all__ = ["calibration", "confusion", "effects", "interactions", "regions", "roc", "search", "som"]
