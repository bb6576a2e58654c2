"""The type checker that jaxtyping's import hook applies: it checks the annotated arrays alone."""

import collections
import functools
import inspect
import typing

from jaxtyping import AbstractArray, jaxtyped

# Checking every call of a solver's inner loop would double the tests' time.
CALLS, MOST_CALLS = collections.Counter(), 6


def first_calls(typechecker):
    """`jaxtyped`, for each function's first calls in a test."""

    def decorate(function):
        slow = functools.cache(lambda: jaxtyped(function, typechecker=typechecker))
        if not inspect.isfunction(function):
            return slow()

        @functools.wraps(function)
        def either(*args, **kwargs):
            CALLS[function.__code__] += 1
            return (slow() if CALLS[function.__code__] <= MOST_CALLS else function)(*args, **kwargs)

        return either

    return decorate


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
