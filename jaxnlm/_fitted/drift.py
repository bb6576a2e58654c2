"""Warn when a whole column is unlike the one that a model was fitted to."""

import warnings

import numpy as np
from jaxtyping import Real

from .._tables.scaling import Scaler
from .._tables.schema import Schema
from .._tables.table import listed

# Fewer rows may all be unusual by chance.
_LEAST_ROWS, _SAMPLED_ROWS = 20, 64
# In the standard deviations of a warped input.
_FAR = 5.0


def warn_of_drift(matrix: Real[np.ndarray, "n c"], schema: Schema, scaler: Scaler) -> None:
    """Look at rows spread over an encoded matrix."""
    if len(matrix) < _LEAST_ROWS:
        return
    rows = np.asarray(matrix[:: -(-len(matrix) // _SAMPLED_ROWS)], float)
    varying = set(scaler.owners.tolist())
    coded = np.array([k for k in varying if schema.columns[k].levels], int)
    had_gaps = scaler.flag_sources[np.isnan(scaler.flag_codes)]
    # Product units take raw inputs, and are meant to extrapolate.
    far = (abs(scaler.transform(rows)[:, : len(scaler.sources)]) > _FAR).all(0) & scaler.warped
    findings = {
        "has only categories that the fit did not see": coded[(rows[:, coded] < 0).all(0)],
        "lies far outside the training values; check its units": scaler.sources[far],
        "is empty": scaler.owners[np.isnan(rows[:, scaler.owners]).all(0)],
    }
    for finding, columns in findings.items():
        usual = had_gaps if finding == "is empty" else ()
        if names := [schema.columns[k].name for k in sorted(set(columns) - set(usual))]:
            warnings.warn(f"column {listed(names)} {finding}", stacklevel=4)
