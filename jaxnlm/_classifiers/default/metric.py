"""Learn the interactions' metric: a scale for each input in each kernel, the warps and the amplitudes.

A rough kernel needs about a centre a row, so few centres cannot judge it. Here a small batch of
rows gets an exact Gaussian process, and Adam descends −2 log evidence from batch to batch. Each
batch is the doubtful rows of one region, so it shows the detail that the whole table can support.

The evidence is that of expectation propagation: each row's likelihood is replaced by a Gaussian
site, which is updated whenever the row is in a batch. A site has one variance for all the classes,
so a step costs one factorisation.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..._model.design import Design, gram
from ..._model.likelihood import normalise
from ..._model.linalg import invert
from ..._runtime import plan
from ..._runtime.arrays import AnyArray, dot, namespace
from ..._runtime.compiling import program
from ..._terms.interaction import InteractionTerm, Places, blend, city_block, warped
from ..training import Training
from .additive import input_groups
from .recipe import Options, Recipe


class Shared(NamedTuple):
    """Logs of each part's prior deviation and of each kernel's inverse width; then two logits."""

    additive: Any
    rough: Any
    smooth: Any
    rough_scale: Any
    smooth_scale: Any
    roughness: Any
    stretch: Any


# Normal priors, which keep separable data from running away.
_MEANS = Shared(0.0, 0.1, 0.6, 0.0, 0.0, 0.0, 0.0)
_DEVIATIONS = Shared(1.0, 2.0, 2.0, 1.5, 1.0, 2.0, 2.0)
# Student's degrees of freedom; the intercepts' prior variance; how far a site moves at a visit.
_FREEDOM, _INTERCEPT, _DAMPING = 8.0, 4.0, 0.6
# This bounds the pull of a row that is badly wrong, and keeps sure rows in some batches.
_LEAST_DOUBT = 0.003
# An input is preferred for the rough kernel if its first scale is so many times the median.
_CLEAR_LEAD = 2.0


class Parameters(NamedTuple):
    """`Shared`; then each input's own log scale in each kernel, and its own stretch."""

    shared: Float[AnyArray, " 7"]
    rough: Float[AnyArray, " q"]
    smooth: Float[AnyArray, " p"]
    stretch: Float[AnyArray, " q"]


class Inputs(NamedTuple):
    """One kernel's inputs: whose parameter each follows, its first scale, and its spread."""

    groups: Int[AnyArray, " p"]
    first: Float[AnyArray, " p"]
    spreads: Float[AnyArray, " p"]


class Sites(NamedTuple):
    """Each row's Gaussian: a variance, and a mean for each class."""

    variances: Float[AnyArray, " n"]
    means: Float[AnyArray, "L n"]


class Batch(NamedTuple):
    """Rows. `ranks` and `arcs` are the rough inputs unstretched and fully stretched."""

    ranks: Float[AnyArray, "n q"]
    arcs: Float[AnyArray, "n q"]
    numbers: Float[AnyArray, "n p"]
    counts: Float[AnyArray, "n L"]


class Metric(NamedTuple):
    """A term without centres, its prior deviation, and a factor for that of the additive terms."""

    term: InteractionTerm
    amplitude: float
    additive: float


def _sigmoid(logit: AnyArray) -> AnyArray:
    return (1 + namespace(logit).tanh(logit / 2)) / 2


def _scales(given: Parameters, rough: Inputs, smooth: Inputs) -> tuple[AnyArray, ...]:
    """The factors of the ranks, of the arcs and of the numbers. A typical distance is each kernel's scale."""
    xp, shared = namespace(given.shared), Shared(*given.shared)
    blocks = xp.exp(given.rough[rough.groups]) * rough.first
    blocks = blocks * xp.exp(shared.rough_scale) / ((blocks * rough.spreads).sum() + 1e-20)
    radial = xp.exp(given.smooth[smooth.groups]) * smooth.first
    radial = radial * xp.exp(shared.smooth_scale) / xp.sqrt(((radial * smooth.spreads) ** 2).sum())
    stretch = _sigmoid(shared.stretch + given.stretch)
    return blocks * (1 - stretch), blocks * stretch, radial


def _places(scales: tuple[AnyArray, ...], rows: Batch) -> Places:
    rough = rows.ranks * scales[0][None] + rows.arcs * scales[1][None]
    return Places(rough, rows.numbers * scales[2][None])


@jax.custom_vjp
def _distances(places: Float[Array, "n q"]) -> Float[Array, "n n"]:
    return city_block(places, places)


def _distances_back(places: Float[Array, "n q"], pull: Float[Array, "n n"]) -> tuple[Array]:
    # Autodiff would reduce once for each column, which takes thirty times as long.
    def add(total: Array, rows: tuple[Array, ...]) -> tuple[Array, None]:
        parts = (
            jnp.sign(places.T - at[:, None]) * own[None] for at, own in zip(*rows, strict=True)
        )
        return total + sum(parts), None

    rows = tuple(a.reshape(-1, 8, a.shape[1]) for a in (places, pull + pull.T))
    return (jax.lax.scan(add, jnp.zeros_like(places.T), rows)[0].T,)


_distances.defvjp(lambda places: (_distances(places), places), _distances_back)


def _sites(
    eta: Float[AnyArray, "L n"], variances: Float[AnyArray, " n"], counts: Float[AnyArray, "n L"]
) -> Sites:
    """The sites that match rows whose log odds, without them, have these means and variances."""
    totals = counts.sum(1).clip(1e-9)
    flattening = (1 + 0.7 * variances) ** -0.5  # MacKay's, for the mean of a softmax
    proba = normalise(eta * flattening[None])[0]
    curvature = flattening**2 * doubt(proba) / (len(eta) - 1)
    means = eta + (counts.T / totals[None] - proba) * (flattening / curvature)[None]
    return Sites((1 / curvature - variances) / totals, means)


@program()
def _slopes(
    given: Parameters,
    inputs: tuple[Inputs, Inputs],
    rows: Batch,
    additive: Float[Array, "n n"],
    sites: Sites,
) -> tuple[Parameters, Sites]:
    """The gradient of −2 log evidence, and the rows' new sites."""
    live = (rows.counts.sum(1) > 0).astype(additive.dtype)

    def covariance(given: Parameters) -> Array:
        shared, places = Shared(*given.shared), _places(_scales(given, *inputs), rows)
        own, rough, smooth = jnp.exp(2 * given.shared[:3])
        share, roughness = rough / (rough + smooth), _sigmoid(shared.roughness)
        kernel = blend(_distances(places.rough), places, places, share, roughness)
        return (_INTERCEPT + own * additive + (rough + smooth) * kernel) * jnp.outer(live, live)

    prior, back = jax.vjp(covariance, given)
    noise = sites.variances + 1e-4 * prior.diagonal()
    inverse = invert(prior + jnp.diag(jnp.where(live > 0, noise, 1)))[0]
    pulls = dot(sites.means * live[None], inverse)
    (slopes,) = back((len(pulls) - 1) * inverse - dot(pulls.T, pulls))
    without = 1 / inverse.diagonal()
    eta = sites.means - pulls * without[None]
    return slopes, _sites(eta, jnp.maximum(without - noise, 1e-4), rows.counts)


def _prior_slopes(given: Parameters, deviation: float) -> Parameters:
    """Student's t on the log scales ties them together, but lets a few stand well apart."""
    shared = 2 * (given.shared - _MEANS) / np.square(_DEVIATIONS)
    scales = (2 * (_FREEDOM + 1) * a / (_FREEDOM * deviation**2 + a**2) for a in given[1:3])
    return Parameters(shared, *scales, 2 * given.stretch)  # type: ignore[call-arg]


def drawn(rng: np.random.Generator, chances: Float[np.ndarray, " n"], count: int) -> np.ndarray:
    """Up to `count` different places, each in proportion to its chance."""
    return np.argsort(rng.exponential(size=len(chances)) / chances, kind="stable")[:count]


def untied(rng: np.random.Generator, places: Float[np.ndarray, "n q"]) -> Float[np.ndarray, "n q"]:
    """Places shaken a little, so that rounding does not choose among rows that are equally near."""
    noise = rng.random(places.shape, np.float32) * (0.05 * places[:256].std(0))
    return (places + noise).astype(np.float32)


def doubt(proba: Float[AnyArray, "L n"]) -> Float[AnyArray, " n"]:
    """The chance that two labels drawn at a row differ."""
    return 1 + _LEAST_DOUBT - (proba**2).sum(0)


def _region(rng: np.random.Generator, places: Float[np.ndarray, "n q"], most: int) -> np.ndarray:
    """At most so many rows that lie together, by halving along lines between random rows."""
    rows = np.arange(len(places))
    while len(rows) > most:
        along = (places @ np.subtract(*places[rng.choice(rows, 2)]))[rows]
        kept = max(len(rows) // 2, most)
        rows = rows[np.sort(np.argpartition(along, kept)[:kept])]
    return rows


def _offered(
    data: Training, curves: np.ndarray, first: np.ndarray, recipe: Recipe
) -> tuple[InteractionTerm, tuple[Inputs, Inputs], Batch]:
    """A term whose warps are the arcs, each kernel's inputs, and every row; all padded."""
    scaler, groups = data.scaler, input_groups(data)
    numbers, plain, even = len(scaler.sources), scaler.plain, np.linspace(0, 1, curves.shape[1])
    x = data.x[:, :plain]
    # Only a clear lead counts. Choosing by chance differences would pick out what fits the noise.
    leads = first / np.median(first)
    order = np.argsort(-np.where(leads > _CLEAR_LEAD, leads, 1) * x.std(0).round(1), kind="stable")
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
    return term, (rough, smooth), Batch(ranks, warped(along, warps), x, data.counts)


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
    term, inputs, rows = _offered(data, curves, first, recipe)
    inputs, rows, size = _single(inputs), _single(rows), plan.batch_rows(data.size)
    zeros = [np.zeros(len(inputs[k].first)) for k in (0, 1, 0)]
    roughness = {"learned": _MEANS.roughness, "gaussian": -40, "matern": 40}[options.radial]
    start = _MEANS._replace(roughness=roughness, rough=_MEANS.rough if recipe.rough_inputs else -20)
    vector, unravel = _raveled(Parameters(np.array(start), *zeros))
    free = np.append(np.equal(start, _MEANS), np.concatenate(zeros) + options.learn_scales)
    rng, chances = np.random.default_rng(0), doubt(proba) ** recipe.focus
    eta = np.log(proba.clip(1e-9))
    sites = _sites(eta - eta.mean(0), np.ones(data.size), data.counts)
    # A batch is only part of the evidence, so it bears only its share of the priors.
    burden, mean, square = min(1, max(size / data.size, 0.1)), 0 * vector, 0 * vector
    places = None
    for step in range(recipe.steps):
        data.notify(f"learning the metric: step {step + 1} of {recipe.steps}")
        given, among = unravel(vector), np.arange(data.size)
        # Regions wait for a metric to be measured in, which is renewed a few times.
        if step and not step % (recipe.steps // 4) and data.size > recipe.region * size:
            places = untied(rng, _places(_single(_scales(given, *inputs)), rows).rough)
        if places is not None:
            among = _region(rng, places, int(recipe.region * size))
        own = among[drawn(rng, chances[among], size)]
        padded = np.resize(own, size)
        batch = Batch(*(a[padded] for a in rows))._replace(
            counts=plan.padded(rows.counts[own], size)
        )
        old = Sites(*(a[..., padded] for a in sites))
        arguments = _single((given, inputs, batch, np.asarray(gram(additive[padded])), old))
        found, new = jax.device_get(_slopes(*arguments, effort="full"))
        if not np.isfinite(slopes := np.concatenate(found, dtype=float)).all():
            continue
        precisions = (1 - _DAMPING) / old.variances, _DAMPING / new.variances
        means = (precisions[0] * old.means + precisions[1] * new.means) / sum(precisions)
        sites.variances[own] = 1 / np.add(*precisions)[: len(own)]
        sites.means[:, own] = means[:, : len(own)]
        slopes += burden * np.concatenate(_prior_slopes(given, recipe.scale_deviation))
        mean, square = 0.7 * mean + 0.3 * slopes, 0.9 * square + 0.1 * slopes**2
        length = np.sqrt(square / (1 - 0.9 ** (step + 1))) + 0.1 * burden
        rate = recipe.rate * min(1, 2 * (1 - step / recipe.steps))
        vector = vector - rate * free * mean / (1 - 0.7 ** (step + 1)) / length
    return _metric(term, unravel(vector), inputs, data.scaler.plain)


def _raveled(given: Parameters) -> tuple[np.ndarray, Any]:
    ends = np.cumsum([len(part) for part in given])[:-1]
    return np.concatenate(given, dtype=float), lambda vector: Parameters(*np.split(vector, ends))


def _metric(
    term: InteractionTerm, given: Parameters, inputs: tuple[Inputs, Inputs], p: int
) -> Metric:
    shared, (ranks, arcs, scales) = Shared(*given.shared), _scales(given, *inputs)
    even = np.linspace(0, term.warps[:, -1], term.warps.shape[1], axis=1)
    amplitude = np.hypot(np.exp(shared.rough), np.exp(shared.smooth))
    term = term._replace(
        warps=ranks[:, None] * even + arcs[:, None] * term.warps,
        scales=scales[:p],
        share=np.asarray(_sigmoid(2 * (shared.rough - shared.smooth))),
        roughness=np.asarray(_sigmoid(shared.roughness)),
    )
    return Metric(term, float(amplitude), float(np.exp(shared.additive)))
