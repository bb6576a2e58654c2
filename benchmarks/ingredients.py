"""What each ingredient of the default adds, on held-out quarters of the training rows.

`ingredients.py K N` runs every Nth variant from the Kth, so that several processes can share them.
"""

import sys
import warnings

import numpy as np
import tables
from common import folds, geometric_mean, scores, splits, table

from jaxnlm._classifiers.default.recipe import RECIPE, Options
from jaxnlm._classifiers.methods import gaussian
from jaxnlm._classifiers.train import train

SETS = {
    "smooth": (splits, ["protein", "vehicle", "ionosphere", "srbct", "waveform"]),
    "noisy": (tables.splits, ["credit_data", "qsar_biodeg", "eucalyptus"]),
    "sharp": (tables.splits, ["wall_robot", "hpc_data", "steel_plates", "california"]),
}
VARIANTS = [
    {},
    {"structure": "linear"},
    {"structure": "additive"},
    {"n_basis": 256},
    {"min_cluster_size": 1},
    {"learn_scales": False},
    {"screening": 0.0},
    {"updates": 1},
    {"tie": 100.0},
    {"rounds": 1},
    {"most_cosines": 64},
    {"pair_frequencies": 0},
    {"head_start": 0.0},
    {"unseen": 0.3},
    {"rough_inputs": 0},
    {"warps": False},
    {"steps": 12},
    {"reach": 4.0},
    {"whitening": 0.0},
    {"damping": 1.0},
    {"region": 1e4},
    {"focus": 0.0},
    {"deviations": RECIPE.deviations._make([10.0] * 8)},
    {"scale_deviation": 3.0},
    {"scale_freedom": 1000.0},
    {"pool": 2},
    {"stride": 0.45},
    {"guard": 0.0},
    {"allowance": 0.0},
    {"calm": 0.0},
]


def inner_loss(x, y, variant):
    options, recipe = (
        usual._replace(**{name: value for name, value in variant.items() if name in usual._fields})
        for usual in (Options(), RECIPE)
    )
    parts = folds(x, y, 4)[: 2 if len(y) < 700 else 1]
    fits = [(train(gaussian(options, recipe), *part[:2], None), *part[2:]) for part in parts]
    return np.mean([scores(*fit)[1] for fit in fits]) + 0.01


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    first, step = map(int, sys.argv[1:] or (0, 1))
    data = [[read(name)[0][:2] for name in names] for read, names in SETS.values()]
    usual, rows = None, []
    for variant in [{}, *VARIANTS[1 + first :: step]]:
        losses = np.array(
            [geometric_mean([inner_loss(*own, variant) for own in kind]) for kind in data]
        )
        usual = losses if usual is None else usual
        name = (
            ", ".join(
                f"`{key}={np.max(value) if key == 'deviations' else value}`"
                for key, value in variant.items()
            )
            or "the default"
        )
        rows.append([name, *(f"{ratio:.3f}" for ratio in losses / usual)])
        print(*rows[-1], file=sys.stderr)
    table(["variant", *SETS], rows)
