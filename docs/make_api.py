"""Print docs/api.md from the docstrings: `python docs/make_api.py > docs/api.md`."""

import inspect
import sys

import jaxnlm


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    shown = [
        p.replace(
            annotation=p.empty,
            default=... if isinstance(p.default, tuple) and p.default else p.default,
        )
        for p in parameters
        if p.name not in ("self", "cls")
    ]
    return str(inspect.Signature(shown)).replace("Ellipsis", "...")


def entry(name, thing, level):
    called = (
        inspect.isroutine(thing)
        or type(thing).__name__ == "PjitFunction"
        or name.endswith(("Classifier", "Penalty"))
    )
    print(f"{'#' * level} `{name}{signature(thing) if called else ''}`\n")
    first, _, rest = inspect.getdoc(thing).partition("\n\n")
    print(f"{first}\n" + (f"\n```text\n{rest}\n```\n" if rest else ""))


def members(cls):
    """Documented methods and properties, but those that a public parent's entry gives."""
    seen = set()
    for owner in cls.__mro__:
        if owner is not cls and owner.__name__ in jaxnlm.__all__:
            return
        for name, member in vars(owner).items():
            function = getattr(member, "fget", getattr(member, "__func__", member))
            own = (
                inspect.isfunction(function) and function.__qualname__ == f"{owner.__name__}.{name}"
            )
            ours = own and owner.__module__.startswith("jaxnlm") and function.__doc__
            if ours and not name.startswith("_") and name not in seen:
                seen.add(name)
                yield name, member if isinstance(member, property) else function


def module(prefix, things):
    print(f"## {prefix}\n")
    for name, thing in things:
        entry(name, thing, 3)
        for member, function in members(thing) if inspect.isclass(thing) else ():
            entry(f"{name}.{member}", function, 4)


sys.stdout.reconfigure(encoding="utf-8")
print("# API reference\n\nMade from the docstrings by `python docs/make_api.py > docs/api.md`.\n")
public = [(name, getattr(jaxnlm, name)) for name in sorted(jaxnlm.__all__, key=str.lower)]
module("jaxnlm", [item for item in public if not inspect.ismodule(item[1])])
module("jaxnlm.verify", [(name, getattr(jaxnlm.verify, name)) for name in jaxnlm.verify.__all__])
module("jaxnlm.plots", [(name, getattr(jaxnlm.plots, name)) for name in jaxnlm.plots.__all__])
