"""Nonlinear multi-class logistic classification on JAX.

The public names are listed in `__init__.pyi`. Each is imported on first use.
"""

import lazy_loader

from ._runtime import lifetime as _lifetime  # noqa: F401

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
