"""Scores, plots and the HTML report. Matplotlib loads only when a plot is asked for."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["plots"])
