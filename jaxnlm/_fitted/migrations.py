"""From the header and arrays of each older format to those of the next."""

from typing import Any

import numpy as np

from .codec import decode
from .facts import term_facts

Arrays = dict[str, np.ndarray]


def _from_1(header: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    """Format 1 had one basis, and named each part's arrays after the part."""

    def node(kind: str, prefix: str, *names: str) -> dict[str, Any]:
        own = [key.partition(".")[2] for key in arrays if key.startswith(f"{prefix}.")]
        return {
            "kind": kind,
            "fields": {name: {"array": f"{prefix}.{name}"} for name in names or own},
        }

    kinds = header["kinds"]
    term = node({"kernel": "radial"}.get(kinds["basis"], kinds["basis"]), "basis")
    if kinds["basis"] == "product":
        for name in ("means", "gains"):
            both = np.split(arrays[f"basis.{name}"], [len(arrays["basis.low"])])
            arrays[f"linear.{name}"], arrays[f"basis.{name}"] = both
        linear = node("linear", "linear")
        linear["fields"] |= node("linear", "basis", "low", "high")["fields"]
        term = {"kind": "sum", "fields": {"terms": {"tuple": [linear, term]}}}
    numbers = len(arrays["scaler.sources"])
    arrays["scaler.ranges"] = np.outer([-np.inf, np.inf], np.ones(numbers))
    arrays["scaler.knots"], arrays["scaler.code_sources"] = np.zeros((0, 2)), np.zeros(0, int)
    arrays["scaler.flag_above"] = np.zeros(len(arrays["scaler.flag_codes"]), bool)
    scaler = node("scaler", "scaler")
    scaler["fields"]["warped"] = bool(arrays["scaler.warped"])
    posterior = node(kinds["posterior"], "posterior") if "posterior" in kinds else None
    terms = term_facts(decode(term, arrays, {}), header["facts"]["settings"]["lam"])
    parts = {"scaler": scaler, "term": term, "posterior": posterior}
    return header | {"version": 2, "parts": parts, "facts": header["facts"] | {"terms": terms}}


MIGRATIONS = {1: _from_1}
