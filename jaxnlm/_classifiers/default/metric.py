"""Learn the interactions' metric: a scale for each input in each kernel, the warps and the amplitudes.

A rough kernel needs about a centre a row, so few centres cannot judge it. Here a small batch of
rows gets an exact Gaussian process, and Adam descends −2 log evidence from batch to batch. A
batch is the doubtful rows of one region, so it shows the detail that the whole table can support.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from ..._model.design import Design, gram
from ..._runtime import plan
from ..._terms.interaction import InteractionTerm, warped
from ..training import Training
from . import evidence
from .additive import input_groups
from .evidence import Axes, Batch, Geometry, Inputs, Parameters, Shared, Sites, doubt, sigmoid
from .recipe import Options, Recipe


class Metric(NamedTuple):
    """A term without centres, its prior deviation, and a factor for that of the additive terms."""

    term: InteractionTerm
    amplitude: float
    additive: float


def _prior_slopes(given: Parameters, recipe: Recipe) -> Parameters:
    """Student's t on the log scales ties them together, but lets a few stand well apart."""
    shared = 2 * (given.shared - recipe.means) / np.square(recipe.deviations)
    width = recipe.scale_freedom * recipe.scale_deviation**2
    scales = (2 * (recipe.scale_freedom + 1) * a / (width + a**2) for a in given[1:3])
    return Parameters(shared, *scales, 2 * given.stretch)  # type: ignore[call-arg]


def drawn(rng: np.random.Generator, chances: Float[np.ndarray, " n"], count: int) -> np.ndarray:
    """Up to `count` different places, each in proportion to its chance."""
    return np.argsort(rng.exponential(size=len(chances)) / chances, kind="stable")[:count]


def shaken(rng: np.random.Generator, places: Float[np.ndarray, "n q"]) -> Float[np.ndarray, "n q"]:
    """Places centred and moved a little, so that rounding does not choose among rows that are equally near."""
    noise = rng.random(places.shape, np.float32) * (0.05 * places[:256].std(0))
    return (places - places.mean(0) + noise).astype(np.float32)


def _region(rng: np.random.Generator, places: Float[np.ndarray, "n q"], most: int) -> np.ndarray:
    """At most so many rows that lie together, by halving along lines between random rows."""
    rows = np.arange(len(places))
    while len(rows) > most:
        along = (places @ np.subtract(*places[rng.choice(rows, 2)]))[rows]
        kept = max(len(rows) // 2, most)
        rows = rows[np.sort(np.argpartition(along, kept)[:kept])]
    return rows


def _axes(numbers: Float[np.ndarray, "n r"], rows: int, p: int) -> Axes:
    """Those of the first r of p inputs, from some of so many rows."""
    r, k = numbers.shape[1], plan.whitened_axes(p)
    centred = (numbers - numbers.mean(0))[:, : r * (r <= k)]
    variances, vectors = np.linalg.eigh(centred.T @ centred / len(centred))
    logs = -np.log(variances + 0.01 + r / rows) / 2  # few rows understate the least variances
    vectors = plan.padded(plan.padded(vectors.T, k).T, p)
    return Axes(vectors, plan.padded(variances, k), plan.padded(logs, k))


def _offered(
    data: Training, curves: np.ndarray, first: np.ndarray, recipe: Recipe
) -> tuple[InteractionTerm, Geometry, Batch]:
    """A term whose warps are the arcs, the geometry, and every row; all padded."""
    scaler, groups = data.scaler, input_groups(data)
    numbers, plain, even = len(scaler.sources), scaler.plain, np.linspace(0, 1, curves.shape[1])
    x = data.x[:, :plain]
    # Only a clear lead counts. Choosing by chance differences would pick out what fits the noise.
    leads = first / np.median(first)
    order = np.argsort(
        -np.where(leads > recipe.clear_lead, leads, 1) * x.std(0).round(1), kind="stable"
    )
    chosen = np.sort(order[: max(recipe.rough_inputs, 1)])
    q, p = plan.rounded_columns(len(chosen)), plan.rounded_columns(plain)
    present, chosen = np.arange(q) < len(chosen), np.resize(chosen, q)
    lengths = np.linalg.norm(np.diff(curves, axis=1, prepend=curves[:, :1]), axis=2).cumsum(1)
    arcs = (lengths * recipe.warps + 1e-9 * even) / (lengths[:, -1:] * recipe.warps + 1e-9)
    # Two categories differ in two flags, and then by as much as the ends of a column.
    warps = np.concatenate([arcs, np.outer(np.ones(plain - numbers), even / 2)])[chosen]
    origins = np.append(np.zeros(numbers), scaler.flag_offsets)[chosen]
    inputs, none = np.where(chosen < numbers, chosen + plain, chosen), np.zeros(0, bool)
    blank = np.zeros((0, q)), np.zeros(plain), np.zeros((0, plain)), none, np.ones(()), np.ones(())
    term = InteractionTerm(inputs, origins, warps, *blank)
    along = (data.x[:, inputs] - origins).clip(0, 1)
    ranks, x = along * warps[:, -1], np.pad(x, ((0, 0), (0, p - plain)))
    own = np.unique(groups[chosen], return_inverse=True)[1]
    rough = Inputs(own, first[chosen] * present, abs(ranks - np.roll(ranks, 1, 0)).mean(0))
    smooth = Inputs(plan.padded(groups, p), plan.padded(first, p), x.std(0))
    axes = _axes(x[: plan.head_rows(2), :numbers], data.size, p)
    return term, Geometry(rough, smooth, axes), Batch(ranks, warped(along, warps), x, data.counts)


def _single(tree: Any) -> Any:
    return jax.tree.map(lambda a: a.astype("f4" if a.dtype.kind == "f" else "i4"), tree)


def learn_metric(
    data: Training,
    additive: Design,
    proba: Float[np.ndarray, "L n"],
    curves: Float[np.ndarray, "k knots L"],
    first: Float[np.ndarray, " p"],
    options: Options,
    recipe: Recipe,
) -> Metric:
    """The metric, from the additive model's design, probabilities and curves, and the first scales."""
    term, geometry, rows = _offered(data, curves, first, recipe)
    geometry, rows, size = _single(geometry), _single(rows), plan.batch_rows(data.size)
    vector, unravel, free = _start(geometry, options, recipe)
    rng, chances = np.random.default_rng(0), doubt(proba) ** recipe.focus
    eta = np.log(proba.clip(1e-9))
    sites = evidence.sites_of(eta - eta.mean(0), np.ones(data.size), data.counts)
    # A batch is only part of the evidence, so it bears only its share of the priors.
    burden, mean, square = min(1, max(size / data.size, 0.1)), 0 * vector, 0 * vector
    steps = round(recipe.steps * plan.metric_effort(data.size))

    # Where few rows are in doubt, a batch needs a wider region to find them in.
    places, most = None, int(recipe.region * size * np.mean(chances**2) / chances.mean() ** 2)

    def draw() -> tuple[np.ndarray, np.ndarray, Batch, np.ndarray]:
        among = np.arange(data.size) if places is None else _region(rng, places, most)
        padded = np.resize(own := among[drawn(rng, chances[among], size)], size)
        batch = Batch(*(a[padded] for a in rows))._replace(
            counts=plan.padded(rows.counts[own], size)
        )
        return own, padded, batch, _single(np.asarray(gram(additive[padded])))

    following = draw()
    for step in range(steps):
        data.notify(f"learning the metric: step {step + 1} of {steps}")
        given, (own, padded, batch, covariance) = unravel(vector), following
        old = Sites(*(a[..., padded] for a in sites))
        started = evidence.slopes_of(
            _single(given), geometry, batch, covariance, _single(old), effort="full"
        )
        # Regions wait for a metric to be measured in, which is renewed each quarter of the way.
        if data.size > most and step and not step % max(steps // 4, 1):
            places = shaken(rng, evidence.rough_places(_single(given), geometry, rows))
        following = draw()  # while XLA works
        found, new = jax.device_get(started)
        if not np.isfinite(slopes := np.concatenate(found, dtype=float)).all():
            continue
        precisions = (1 - recipe.damping) / old.variances, recipe.damping / new.variances
        means = (precisions[0] * old.means + precisions[1] * new.means) / sum(precisions)
        sites.variances[own] = 1 / np.add(*precisions)[: len(own)]
        sites.means[:, own] = means[:, : len(own)]
        slopes += burden * np.concatenate(_prior_slopes(given, recipe))
        mean, square = 0.7 * mean + 0.3 * slopes, 0.9 * square + 0.1 * slopes**2
        length = np.sqrt(square / (1 - 0.9 ** (step + 1))) + 0.1 * burden
        rate = recipe.reach / steps * min(1, 2 * (1 - step / steps))
        vector = vector - rate * free * mean / (1 - 0.7 ** (step + 1)) / length
    return _metric(term, unravel(vector), geometry, len(data.scaler.sources))


def _start(
    geometry: Geometry, options: Options, recipe: Recipe
) -> tuple[np.ndarray, Any, np.ndarray]:
    """The first parameters as a vector, the way back, and how freely each may move."""
    start, free = recipe.means, Shared(*np.ones(8))._replace(whitening=recipe.whitening)
    if options.radial != "learned":
        start = start._replace(roughness=40 if options.radial == "matern" else -40)
        free = free._replace(roughness=0)
    if not recipe.rough_inputs:
        start, free = start._replace(rough=-20), free._replace(rough=0)
    if not options.learn_scales:
        free = free._replace(whitening=0)
    own = [
        np.zeros(len(inputs.first)) for inputs in (geometry.rough, geometry.smooth, geometry.rough)
    ]
    vector, unravel = _raveled(Parameters(np.array(start), *own))
    return vector, unravel, np.append(free, np.concatenate(own) + options.learn_scales)


def _raveled(given: Parameters) -> tuple[np.ndarray, Any]:
    ends = np.cumsum([len(part) for part in given])[:-1]
    return np.concatenate(given, dtype=float), lambda vector: Parameters(*np.split(vector, ends))


def _metric(term: InteractionTerm, given: Parameters, geometry: Geometry, numbers: int) -> Metric:
    shared, (ranks, arcs, scales) = Shared(*given.shared), evidence.scales_of(given, geometry)
    even = np.linspace(0, term.warps[:, -1], term.warps.shape[1], axis=1)
    r = numbers * geometry.axes.vectors.any()
    term = term._replace(
        warps=ranks[:, None] * even + arcs[:, None] * term.warps,
        scales=scales[: len(term.scales)],
        share=np.asarray(sigmoid(2 * (shared.rough - shared.smooth))),
        roughness=np.asarray(sigmoid(shared.roughness)),
        mixing=geometry.axes.mixed(np.eye(r, len(scales)), shared.whitening)[:, :r],
    )
    amplitude = np.hypot(np.exp(shared.rough), np.exp(shared.smooth))
    return Metric(term, float(amplitude), float(np.exp(shared.additive)))
