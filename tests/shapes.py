"""The type checker that jaxtyping's import hook applies: it checks the annotated arrays alone."""

import functools
import inspect
import typing

from jaxtyping import AbstractArray


def options(hint):
    """The array types that a hint allows; none if it allows something else but None."""
    union = typing.get_origin(hint) in (typing.Union, type(int | None))
    kinds = [
        kind for kind in (typing.get_args(hint) if union else [hint]) if kind is not type(None)
    ]
    arrays = all(isinstance(kind, type) and issubclass(kind, AbstractArray) for kind in kinds)
    return tuple(kinds) if arrays else ()


def check(name, value, hint):
    if typing.get_origin(hint) is tuple and ... not in (parts := typing.get_args(hint)):
        for item, part in zip(value, parts, strict=True):
            check(name, item, part)
    # Python's own numbers stand for arrays without axes.
    elif options(hint) and hasattr(value, "shape") and not isinstance(value, options(hint)):
        raise TypeError(f"{name} is {type(value).__name__} {value.dtype}{value.shape}, not {hint}")


def checked(function):
    signature = inspect.signature(function)

    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            check(name, value, signature.parameters[name].annotation)
        result = function(*args, **kwargs)
        check("the result", result, signature.return_annotation)
        return result

    return wrapper
