"""From the header and arrays of each older format to those of the next."""

from typing import Any

import numpy as np

from .codec import decode, encode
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


def _with_fields(node: dict[str, Any], name: str, arrays: Arrays, **fields: Any) -> dict[str, Any]:
    return node | {"fields": node.get("fields", {}) | encode(fields, name, arrays)["dict"]}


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
    zeros = np.zeros(count)
    extent = {"low": low, "high": high, "gaps": gaps, "unknown": zeros + 0.5, "means": zeros}
    widening = {"scale": 1.0, "inward": 1.0, "misfit": 0.0, "relative": 0.0, "skew": 0.0}
    parts = header["parts"] | {
        "extent": _with_fields(
            {"kind": "extent"}, "extent", arrays, **extent, deviations=zeros, rows=1000.0
        ),
        "widening": _with_fields(
            {"kind": "widening"}, "widening", arrays, **widening, effects=zeros
        ),
    }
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


def _from_3(header: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    """Format 3 kept no typical row or order of levels, and called any decimal point a spelling."""
    parts, typical = header["parts"], np.zeros(len(header["columns"]))
    scaler = decode(parts["scaler"], arrays, {})
    # Where flags were centred, the commonest level has the lowest offset.
    levels = np.flatnonzero(~scaler.flag_above & ~np.isnan(scaler.flag_codes))[::-1]
    levels = levels[np.argsort(-scaler.flag_offsets[levels], kind="stable")]
    typical[scaler.flag_sources[levels]] = scaler.flag_codes[levels]
    typical[scaler.sources] = scaler.medians
    parts["extent"] = _with_fields(parts["extent"], "extent", arrays, typical=typical)
    parts["widening"] = _with_fields(parts["widening"], "widening", arrays, tails=0.0)
    columns = [
        own | {"order": [], "spelling": own.get("spelling", "").strip(".")}
        for own in header["columns"]
    ]
    return header | {"version": 4, "columns": columns}


MIGRATIONS = {1: _from_1, 2: _from_2, 3: _from_3}
