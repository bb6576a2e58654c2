"""Data for `jaxnlm demo`."""

import numpy as np
from sklearn.datasets import load_wine


def wine() -> list[tuple[dict[str, np.ndarray], np.ndarray]]:
    """Forina's wine data, as scikit-learn bundles it: training rows, then every third row."""
    data = load_wine()
    held_out = np.arange(len(data.target)) % 3 == 0
    return [
        (
            dict(zip(data.feature_names, data.data[rows].T, strict=True)),
            data.target_names[data.target[rows]],
        )
        for rows in (~held_out, held_out)
    ]
