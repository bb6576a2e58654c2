"""The evidence for a metric on a batch of rows, under an exact Gaussian process.

It is that of expectation propagation: each row's likelihood is replaced by a Gaussian site. A site
has one variance for all the classes, so the gradient costs one factorisation.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ..._model.likelihood import normalise
from ..._model.linalg import invert
from ..._runtime.arrays import AnyArray, dot, namespace, product
from ..._runtime.compiling import program
from ..._terms.interaction import Places, blend, city_block

# The intercepts' prior variance.
_INTERCEPT = 4.0
# This bounds the pull of a row that is badly wrong, and keeps sure rows in some batches.
_LEAST_DOUBT = 0.003


class Shared(NamedTuple):
    """The parameters that all inputs share.

    Attributes:
        additive, rough, smooth: The log of each part's prior deviation.
        rough_scale, smooth_scale: The log of a typical distance in each kernel.
        roughness, stretch: The logits of the smooth kernel's roughness, and of the warps' strength.
        whitening: How far the smooth kernel's numbers are decorrelated: not at 0, wholly at 1.
    """

    additive: Any
    rough: Any
    smooth: Any
    rough_scale: Any
    smooth_scale: Any
    roughness: Any
    stretch: Any
    whitening: Any


class Parameters(NamedTuple):
    """`Shared`; then each input's own log scale in each kernel, and its own stretch."""

    shared: Float[AnyArray, " 8"]
    rough: Float[AnyArray, " q"]
    smooth: Float[AnyArray, " p"]
    stretch: Float[AnyArray, " q"]


class Inputs(NamedTuple):
    """One kernel's inputs: whose parameter each follows, its first scale, and its spread."""

    groups: Int[AnyArray, " p"]
    first: Float[AnyArray, " p"]
    spreads: Float[AnyArray, " p"]


class Axes(NamedTuple):
    """The numbers' principal axes, their variances, and the log factors that would equalise those."""

    vectors: Float[AnyArray, "p k"]
    variances: Float[AnyArray, " k"]
    logs: Float[AnyArray, " k"]

    def mixed(self, x: Float[AnyArray, "n p"], whitening: AnyArray) -> Float[AnyArray, "n p"]:
        """The inputs, partly decorrelated, with their total variance kept."""
        factors = namespace(whitening, self.logs).exp(whitening * self.logs)
        before, after = ((self.variances * own).sum() + 1e-9 for own in (1, factors**2))
        changes = factors * (before / after) ** 0.5 - 1
        return x + product(product(x, self.vectors) * changes[None], self.vectors.T)


class Geometry(NamedTuple):
    """What is fixed about the inputs while their metric is learned."""

    rough: Inputs
    smooth: Inputs
    axes: Axes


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


def sigmoid(logit: AnyArray) -> AnyArray:
    return (1 + namespace(logit).tanh(logit / 2)) / 2


def doubt(proba: Float[AnyArray, "L n"]) -> Float[AnyArray, " n"]:
    """The chance that two labels drawn at a row differ."""
    return 1 + _LEAST_DOUBT - (proba**2).sum(0)


def scales_of(given: Parameters, geometry: Geometry) -> tuple[AnyArray, ...]:
    """The factors of the ranks, of the arcs and of the numbers."""
    xp, shared, (rough, smooth, _) = namespace(given.shared), Shared(*given.shared), geometry
    blocks = xp.exp(given.rough[rough.groups]) * rough.first
    blocks = blocks * xp.exp(shared.rough_scale) / ((blocks * rough.spreads).sum() + 1e-20)
    radial = xp.exp(given.smooth[smooth.groups]) * smooth.first
    radial = radial * xp.exp(shared.smooth_scale) / xp.sqrt(((radial * smooth.spreads) ** 2).sum())
    stretch = sigmoid(shared.stretch + given.stretch)
    return blocks * (1 - stretch), blocks * stretch, radial


def rough_places(given: Parameters, geometry: Geometry, rows: Batch) -> Float[AnyArray, "n q"]:
    """The rows as the rough kernel sees them."""
    ranks, arcs, _ = scales_of(given, geometry)
    return rows.ranks * ranks[None] + rows.arcs * arcs[None]


def places_of(given: Parameters, geometry: Geometry, rows: Batch) -> Places:
    """The rows as each kernel sees them."""
    mixed = geometry.axes.mixed(rows.numbers, Shared(*given.shared).whitening)
    return Places(rough_places(given, geometry, rows), mixed * scales_of(given, geometry)[2][None])


@jax.custom_vjp
def _distances(places: Float[Array, "n q"]) -> Float[Array, "n n"]:
    return jax.lax.optimization_barrier(city_block(places, places))


def _distances_back(places: Float[Array, "n q"], pull: Float[Array, "n n"]) -> tuple[Array]:
    # Autodiff would reduce once for each column, which takes dozens of times as long. With 8 rows
    # a step in place of 16, this takes six times as long.
    columns = jax.lax.optimization_barrier(places.T)

    def add(total: Array, rows: tuple[Array, ...]) -> tuple[Array, None]:
        pairs = zip(*jax.lax.optimization_barrier(rows), strict=True)
        return total + sum(jnp.sign(columns - at[:, None]) * own[None] for at, own in pairs), None

    rows = tuple(a.reshape(-1, 16, a.shape[1]) for a in (places, pull))  # the pull is symmetric
    return (2 * jax.lax.scan(add, jnp.zeros_like(columns), rows)[0].T,)


_distances.defvjp(lambda places: (_distances(places), places), _distances_back)


def sites_of(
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
def slopes_of(
    given: Parameters, geometry: Geometry, rows: Batch, additive: Float[Array, "n n"], sites: Sites
) -> tuple[Parameters, Sites]:
    """The gradient of −2 log evidence, and the rows' new sites. `additive` is those terms' covariance."""
    live = (rows.counts.sum(1) > 0).astype(additive.dtype)

    def covariance(given: Parameters) -> Array:
        shared, places = Shared(*given.shared), places_of(given, geometry, rows)
        own, rough, smooth = jnp.exp(2 * given.shared[:3])
        share, roughness = rough / (rough + smooth), sigmoid(shared.roughness)
        kernel = blend(_distances(places.rough), places, places, share, roughness)
        return (_INTERCEPT + own * additive + (rough + smooth) * kernel) * jnp.outer(live, live)

    prior, back = jax.vjp(covariance, given)
    prior = jax.lax.optimization_barrier(prior)
    noise = sites.variances + 1e-4 * prior.diagonal()
    inverse = invert(prior + jnp.diag(jnp.where(live > 0, noise, 1)))[0]
    pulls = dot(sites.means * live[None], inverse)
    (slopes,) = back((len(pulls) - 1) * inverse - dot(pulls.T, pulls))
    without = 1 / inverse.diagonal()
    eta = sites.means - pulls * without[None]
    return slopes, sites_of(eta, jnp.maximum(without - noise, 1e-4), rows.counts)
