"""From the header and arrays of each older format to those of the next."""

from typing import Any

import numpy as np

from .codec import decode, encode
from .drift import Extent, Widening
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


def _from_2(header: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    """Format 2 had plain Laplace intervals, took every count as real, and knew only each number's spread."""
    scaler, facts, count = (
        decode(header["parts"]["scaler"], arrays, {}),
        header["facts"],
        len(header["columns"]),
    )
    low, high, gaps = np.zeros((3, count))
    if scaler.warped:
        low[scaler.sources], high[scaler.sources] = scaler.medians + np.outer(
            [-10, 10], scaler.spreads
        )
    gaps[scaler.flag_sources[np.isnan(scaler.flag_codes)]] = 0.5
    added = {
        "extent": Extent(
            low, high, gaps, np.full(count, 0.5), np.zeros(count), np.zeros(count), 1000.0
        ),
        "widening": Widening(1.0, 1.0, 0.0, 0.0, np.zeros(count), 0.0),
    }
    parts = header["parts"] | {name: encode(part, name, arrays) for name, part in added.items()}
    facts |= {
        "repeats": {
            "dispersion": 1.0,
            "scale": None,
            "one_observation": 1.0,
            "groups": None,
            "column": None,
        },
        "error": None,
        "constant_error": 1 - max(facts["totals"]) / sum(facts["totals"]),
        "settings_pull": 0.0,
    }
    return header | {"version": 3, "parts": parts, "facts": facts}


MIGRATIONS = {1: _from_1, 2: _from_2}
