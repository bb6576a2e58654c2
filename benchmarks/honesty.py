"""Probabilities, intervals and the error estimate on generated problems whose truth is known.

`honesty.py [SEEDS [KIND ...]]`, beside a ridge logit and LightGBM.
"""

import sys
import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax, xlogy

import jaxnlm

TESTED = 3000


class Case(NamedTuple):
    """Training rows, what else `fit` takes, and new rows with their true probabilities."""

    x: Any
    y: Any
    given: dict
    new: Any
    truth: Any


def smooth(x):
    return np.outer(1.2 * x[:, 0] + np.sin(2 * x[:, 1]) - 0.5 * x[:, 2] * x[:, 3], [0, 1])


def many(classes, strength=1.0):
    def odds(x):
        rng = np.random.default_rng(classes)
        waves = np.cos(x[:, :4] @ rng.normal(size=(4, 12)) / 2 + rng.uniform(0, 7, 12))
        return strength * waves @ rng.normal(size=(12, classes)) * 0.6

    return odds


def linear(*slopes, intercept=0.0):
    return lambda x: np.outer(x[:, : len(slopes)] @ np.array(slopes) + intercept, [0, 1])


def labels(rng, eta):
    return (eta + rng.gumbel(size=eta.shape)).argmax(1)


def plain(rng, n=500, p=8, odds=smooth, spread=1.0):
    x, new = rng.normal(size=(n, p)), spread * rng.normal(size=(TESTED, p))
    return Case(x, labels(rng, odds(x)), {}, new, softmax(odds(new), 1))


def weighted(rng, weights):
    case = plain(rng)
    return case._replace(given={"sample_weight": weights(rng, case.y)})


def oversampled(rng):
    case = weighted(rng, lambda _, y: np.where(y, 10, 1))
    # The weighted population has more rows where that class is likely.
    heavy = case.truth * [1, 10]
    rows = rng.choice(TESTED, TESTED, p=heavy.sum(1) / heavy.sum())
    return case._replace(new=case.new[rows], truth=softmax(np.log(heavy[rows]), 1))


def copied(rng, rows):
    case = plain(rng)
    own = rows(rng)
    return case._replace(x=case.x[own], y=case.y[own])


def coarse_survey(rng):
    x, new = (rng.integers(-1, 2, (n, 6)) * 1.0 for n in (800, TESTED))
    given = {"sample_weight": rng.integers(500, 3000, 800)}
    return Case(x, labels(rng, smooth(x)), given, new, softmax(smooth(new), 1))


def blobs(rng):
    means, y = 6 * np.eye(3, 4), np.arange(300) % 3
    new = rng.normal(size=(TESTED, 4)) + means[np.arange(TESTED) % 3]
    return Case(rng.normal(size=(300, 4)) + means[y], y, {}, new, softmax(new @ means.T, 1))


def doses(rng):
    dose = np.linspace(-2, 2, 15)[:, None]
    truth = softmax(np.outer(dose + np.sin(2 * dose) / 2, [0, 1]), 1)
    given = {"sample_weight": rng.multinomial(2000, truth).ravel()}
    return Case(dose.repeat(2, 0), np.arange(30) % 2, given, dose, truth)


def visits(rng, announced, jitter=0.05):
    case, subjects = plain(rng, 100), np.arange(100).repeat(5)
    x = case.x[subjects] + jitter * rng.normal(size=(500, 8))
    return case._replace(x=x, y=case.y[subjects], given={"groups": subjects} if announced else {})


def random_effects(rng):
    """Labels vary within a subject, and four columns do not."""
    subjects, case = np.arange(120).repeat(6), plain(rng, 720)
    case.x[:, ::2] = case.x[::6, ::2][subjects]
    y = labels(rng, smooth(case.x) + np.outer(1.5 * rng.normal(size=120)[subjects], [0, 1]))
    shifts = np.outer(1.5 * rng.normal(size=200), [0, 1])
    truth = softmax(smooth(case.new)[:, None] + shifts, 2).mean(1)
    return case._replace(y=y, given={"groups": subjects}, truth=truth)


KINDS = {
    "100 rows": partial(plain, n=100),
    "500 rows": plain,
    "3,000 rows": partial(plain, n=3000),
    "linear": partial(plain, odds=linear(1, -0.7, 0.5, 0.3)),
    "3 classes": partial(plain, odds=many(3)),
    "4 classes": partial(plain, odds=many(4)),
    "12 classes": partial(plain, n=1000, odds=many(12)),
    "nearly separable": partial(plain, odds=linear(8, -6)),
    "separable, 4 classes": partial(plain, p=4, odds=many(4, 10)),
    "well separated": blobs,
    "5% events": partial(plain, n=2000, odds=lambda x: smooth(x) - [0, 3.8]),
    "20 events in 20,000": partial(plain, n=20_000, odds=linear(0.8, -0.6, intercept=-7.4)),
    "60 columns": partial(plain, n=300, p=60),
    "300 columns": partial(plain, n=100, p=300, odds=linear(*[1.2] * 4)),
    "300 columns of noise": partial(plain, n=100, p=300, odds=linear(0)),
    "8 columns of noise": partial(plain, n=200, odds=linear(0)),
    "new rows twice as spread": partial(plain, spread=2.0),
    "survey weights": partial(weighted, weights=lambda rng, y: rng.integers(500, 3000, len(y))),
    "survey weights, coarse columns": coarse_survey,
    "weights 0 to 3": partial(weighted, weights=lambda rng, y: rng.integers(4, size=len(y))),
    "one class times 10": oversampled,
    "each row three times": partial(copied, rows=lambda _: np.arange(1500) % 500),
    "bootstrap": partial(copied, rows=lambda rng: rng.integers(500, size=500)),
    "15 doses, real counts": doses,
    "subjects, with groups": partial(visits, announced=True),
    "subjects, unannounced": partial(visits, announced=False),
    "subjects' random effects": random_effects,
}


def loss(case, proba):
    return -xlogy(case.truth, proba.clip(1e-15)).sum(1).mean()


def measures(case, model):
    """The excess log loss, the intervals' coverage and share over 0.5 wide, and the error's estimate."""
    model.fit(case.x, case.y, **case.given)
    with warnings.catch_warnings(action="ignore"):
        proba, (lower, upper) = model.predict_proba(case.new), model.predict_interval(case.new)
    facts, error = (
        model.summary().facts,
        1 - case.truth[np.arange(len(proba)), proba.argmax(1)].mean(),
    )
    covered = (lower - 1e-12 <= case.truth) & (case.truth <= upper + 1e-12)
    return {
        "excess": loss(case, proba) - loss(case, case.truth),
        "coverage": covered.mean(),
        "wide": (upper - lower > 0.5).mean(),
        "error": error,
        "estimate": facts["error"],
        "held": facts["left_out_error"][0] <= error <= facts["left_out_error"][1],
        "span": np.ptp(facts["left_out_error"]),
    }


def constant(case):
    shares = np.bincount(case.y, case.given.get("sample_weight"))
    return np.broadcast_to(shares / shares.sum(), case.truth.shape)


def ridge(case):
    from sklearn.linear_model import LogisticRegressionCV

    weights = case.given.get("sample_weight", np.ones(len(case.y)))
    model = LogisticRegressionCV(scoring="neg_log_loss").fit(
        case.x, case.y, weights / weights.mean()
    )
    return model.predict_proba(case.new)


def boosted(case):
    import pandas as pd
    from tables import LightGBM

    model = LightGBM().fit(pd.DataFrame(case.x), case.y, case.given.get("sample_weight"))
    return model.predict_proba(pd.DataFrame(case.new))


def mean_measures(kind, make, seeds):
    found = [measures(KINDS[kind](np.random.default_rng(seed)), make()) for seed in seeds]
    return {name: np.mean([own[name] for own in found]) for name in found[0]}


if __name__ == "__main__":
    from common import table

    warnings.simplefilter("ignore")
    seeds, rows = range(100, 100 + int(sys.argv[1] if sys.argv[1:] else 10)), []
    for kind in sys.argv[2:] or KINDS:
        ours, units = (
            mean_measures(kind, make, seeds)
            for make in (jaxnlm.NLMClassifier, jaxnlm.ProductUnitClassifier)
        )
        cases = [KINDS[kind](np.random.default_rng(seed)) for seed in seeds]
        rivals = [
            np.mean([loss(c, rival(c)) - loss(c, c.truth) for c in cases])
            for rival in (constant, ridge, boosted)
        ]
        rows.append(
            [
                kind,
                *(f"{excess:.4f}" for excess in (ours["excess"], units["excess"], *rivals)),
                f"{ours['coverage']:.1%} / {units['coverage']:.1%}",
                f"{ours['estimate']:.1%} / {ours['error']:.1%}",
                f"{ours['held']:.0%} / {units['held']:.0%}",
            ]
        )
        print(*rows[-1], file=sys.stderr)
    names = "default", "product units", "constant", "ridge logit", "LightGBM"
    table(["kind", *names, "coverage", "error, stated / true", "its interval holds"], rows)
