"""The default classifier beside its rivals: `suite.py small`, `suite.py large`, or named sets."""

import sys
import warnings

import numpy as np
from common import LARGE, SMALL, TunedSVC, geometric_mean, measure, splits, table
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from jaxnlm import NLMClassifier

MODELS = {
    "jaxnlm": NLMClassifier,
    "tuned SVC": TunedSVC,
    "boosting": lambda: HistGradientBoostingClassifier(random_state=0),
    "Nystroem": lambda: make_pipeline(
        StandardScaler(),
        Nystroem(n_components=200, random_state=0),
        LogisticRegressionCV(scoring="neg_log_loss", max_iter=300),
    ),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    asked = sys.argv[1:] or ["small"]
    names = {"small": SMALL, "large": LARGE}.get(asked[0], asked)
    if asked == ["large"]:
        del MODELS["Nystroem"]
    TunedSVC().fit(*splits("iris")[0][:2])  # its workers start outside the timings
    rows, results = [], []
    for name in names:
        results.append([measure(make, splits(name)) for make in MODELS.values()])
        ours, svc, *_ = results[-1]
        rows.append(
            [
                name,
                *(f"{r.error:.1f} / {r.loss:.3f}" for r in results[-1]),
                f"{ours.loss / svc.loss:.2f}",
                ours.models[0].summary().facts["settings"]["m"],
                f"{ours.warm:.2f} / {ours.cold:.1f}",
                f"{svc.warm:.2f}",
                f"{svc.warm / ours.warm:.1f}×",
            ]
        )
        print(*rows[-1], file=sys.stderr)
    means = [
        f"**{np.mean([r[k].error for r in results]):.2f} / "
        f"{geometric_mean([r[k].loss / r[1].loss for r in results]):.2f}**"
        for k in range(len(MODELS))
    ]
    speed = geometric_mean([r[1].warm / r[0].warm for r in results])
    rows.append(["**mean error / loss ratio**", *means, "", "", "", "", f"**{speed:.1f}×**"])
    table(["set", *MODELS, "loss ratio", "m", "s, warm / cold", "SVC s", "faster by"], rows)
