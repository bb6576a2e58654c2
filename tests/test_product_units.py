import jax
import numpy as np
import pandas as pd
import pytest
from helpers import smooth
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss

import jaxnlm
from jaxnlm import ProductUnitClassifier
from jaxnlm._classifiers.product import mutation


def power_law(seed=0):
    x = np.random.default_rng(seed).uniform(0.5, 3, (500, 5)) * [1, 1000, 0.01, 1, 1]
    t = x[:, 0] ** 2 * x[:, 1] / x[:, 2]
    return x, np.digitize(t, np.quantile(t, [1 / 3, 2 / 3]))


@pytest.mark.parametrize("seed", range(3))
def test_a_power_law_is_recovered(seed):
    (exponents,) = ProductUnitClassifier().fit(*power_law(seed)).exponents_
    assert_allclose(exponents[:3] / exponents[1], [2, 1, -1], atol=0.1)
    assert not exponents[3:].any()


def test_a_linear_truth_gets_no_unit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 5))
    y = x @ [1, -1, 0.5, 1, -0.5] + rng.logistic(size=500) > 0
    assert ProductUnitClassifier().fit(x, y).exponents_.shape == (0, 5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"linear": False, "class_weight": "balanced"},
        {"search": "evolution"},
        {"search": "network"},
    ],
    ids=str,
)
def test_the_printed_formula_is_the_model(options):
    x, y = power_law()
    frame = pd.DataFrame(x - [0, 0, 0, 2, 0], columns=["a", "mass (g)", "class", "d", "e"])
    frame["e"] = np.where(frame["e"] + y > 2.5, "High", "Low")
    model = ProductUnitClassifier(population=200, generations=60, **options).fit(
        frame, np.array(list("cab"))[y]
    )
    scope = {"X": frame, **frame}
    exec(model.formula(), scope)
    log_odds = np.column_stack(
        np.broadcast_arrays(*(scope["log_odds"][label] for label in model.classes_))
    )
    assert_allclose(softmax(log_odds, 1), model.predict_proba(frame), atol=1e-5)
    assert model.score(frame, np.array(list("cab"))[y]) > 0.8
    assert ("standard error" in model.formula()) == (options.get("search") != "network")
    if options.get("search") == "evolution":
        assert np.count_nonzero(model.model_.term.terms[0].gains) < 6


@pytest.mark.slow
def test_evolution_builds_several_units_where_one_cannot_do():
    x, y = make_classification(
        300, 8, n_informative=4, n_classes=4, n_clusters_per_class=1, random_state=0
    )
    model = ProductUnitClassifier("network").fit(x, y)
    assert len(model.exponents_) >= 3 and model.score(x, y) > 0.7


def test_evolution_reports_its_fitness_and_never_loses_the_best():
    x, y, _ = smooth(160)
    logs = np.log1p((x - x.min(0)) / np.ptp(x, axis=0))
    runs = [jaxnlm.evolve(jax.random.key(0), logs, np.eye(3)[y], 4, 100, g) for g in (0, 1, 2, 50)]
    assert (
        np.diff([run.fitness for run in runs]).min() >= 0
        and runs[-1].fitness > runs[0].fitness + 0.01
    )
    proba = jaxnlm.probabilities(runs[-1].design(logs), runs[-1].weights)
    assert_allclose(runs[-1].fitness, 1 / (1 + log_loss(y, np.asarray(proba))), rtol=1e-4)


@pytest.mark.parametrize(
    ("mutate", "units", "links"),
    [
        (mutation.add_unit, 1, 1),
        (mutation.delete_unit, -1, -1),
        (mutation.fuse_units, -1, -1),
        (mutation.add_links, 0, 1),
        (mutation.delete_links, 0, -1),
    ],
)
def test_each_structural_mutation(mutate, units, links):
    before = mutation.random_network(jax.random.key(0), (200, 4, 8, 2), np.float32)
    fire = np.arange(200) % 2 == 0
    after = jax.jit(mutate)(jax.random.key(1), before, fire)
    assert (after.exponents[~fire] == before.exponents[~fire]).all()
    sizes = np.asarray(before.alive.sum(1))
    assert (after.alive.sum(1) == np.maximum(sizes + units * fire, 1)).all()
    change = links * np.asarray(
        (after.exponents != 0).sum((1, 2)) - (before.exponents != 0).sum((1, 2))
    )
    assert change.min() >= 0 and (change[fire & (sizes == 2)] > 0).mean() > 0.7
