"""Centres for the interactions: each a mean of a few neighbouring rows, so that none is a row."""

import numpy as np
from jaxtyping import Bool, Float, Int

from ..._runtime import plan, threads
from ..._terms.clusters import lloyd_step
from ..._terms.gaussian import squared_distances
from ..._terms.interaction import InteractionTerm
from ..._terms.som import som_basis
from ..training import Training
from .metric import drawn, shaken
from .recipe import Options, Recipe

# A row within this share of the typical distance between rows is a copy, and no neighbour.
_COPY = 0.1
# A centre nearer to a row than this share of the typical distance to a row's nearest is left out.
_TOO_NEAR = 0.25
_LLOYD_STEPS = 4


def _distances(few: np.ndarray, many: np.ndarray, lengths: np.ndarray) -> Float[np.ndarray, "m n"]:
    """Squared distances, in place, given the squared lengths of the many."""
    distances = (-2 * few) @ many.T
    distances += lengths
    distances += (few * few).sum(1, keepdims=True)
    return distances


def _nodes(places: Float[np.ndarray, "n p"], m: int, placement: str) -> Float[np.ndarray, "m p"]:
    """Where to look for each centre's rows: at the first rows, or where a clustering moves them."""
    nodes, ones = np.resize(places, (m, places.shape[1])), np.ones(len(places), places.dtype)
    if placement == "som":
        rows, weights = plan.padded_rows((places, ones))
        return np.asarray(som_basis(rows, m, weights).centres)
    for _ in range(_LLOYD_STEPS * (placement == "kmeans")):
        nodes = lloyd_step(places, ones, nodes)[0]
    return nodes


def _members(
    nodes: Float[np.ndarray, "m q"],
    places: Float[np.ndarray, "n q"],
    x: Float[np.ndarray, "n p"],
    count: int,
) -> Int[np.ndarray, "m k"]:
    """The row nearest to each node, and the next nearest that are no copies of those."""
    copy = _COPY**2 * 2 * x.var(0).sum()

    def of(span: slice) -> np.ndarray:
        distances = _distances(nodes[span], places, lengths[0])
        found, far = [distances.argmin(1)], 1 + distances.max()
        while len(found) < count:
            distances += far * (_distances(x[found[-1]], x, lengths[1]) < copy)
            found.append(distances.argmin(1))
        return np.column_stack(found)

    lengths = [(own * own).sum(1) for own in (places, x)]
    return threads.by_rows(of, len(nodes), len(x) // 4)


def _near_rows(
    centres: Float[np.ndarray, "m p"], x: Float[np.ndarray, "n p"]
) -> Bool[np.ndarray, " m"]:
    """Which centres are a row, or nearly."""
    centres, x = centres.astype(np.float32), x.astype(np.float32)
    noise, between = 1e-5 * (x * x).sum(1).mean(), squared_distances(x[:128], x)
    typical = np.median(np.where(between > noise, between, np.inf).min(1))
    lengths = (x * x).sum(1)
    nearest = threads.by_rows(
        lambda span: _distances(centres[span], x, lengths).min(1), len(centres), len(x) // 4
    )
    return nearest < max(_TOO_NEAR**2 * typical, noise)


def with_centres(
    data: Training,
    term: InteractionTerm,
    m: int,
    doubts: Float[np.ndarray, " n"],
    options: Options,
    recipe: Recipe,
) -> InteractionTerm:
    """The term on m centres, some perhaps masked, which gather among the rows that are in doubt."""
    rng, count, free = (
        np.random.default_rng(1),
        options.min_cluster_size,
        options.centres == "neighbours",
    )
    pool = data.x[drawn(rng, doubts ** (recipe.focus * free), recipe.pool * max(count // 3, 1) * m)]
    (rough, smooth), x = term.places(pool), pool[:, : len(term.scales)]
    # City-block distances are longer than Euclidean ones by about the root of their dimension.
    spreads = rough.std(0) + 1e-30
    stretch = np.sqrt(term.share) * spreads.sum() / np.linalg.norm(spreads)
    places = np.column_stack([stretch * rough, np.sqrt(1 - term.share) * smooth])
    places = shaken(rng, places)
    nodes = _nodes(places, m + m // 4 * free, options.centres)  # spares, for those too near a row
    members = _members(nodes, places, x.astype(np.float32), count)
    # Unequal shares keep apart the centres that have the same rows, and keep them off a grid.
    shares = rng.dirichlet(np.full(members.shape[1], 20.0), len(nodes))[:, None]
    corners, centres = ((shares @ own[members])[:, 0] for own in (rough, x))
    if count > 1:
        mask = ~_near_rows(centres, data.x[:, : x.shape[1]])
    else:
        mask = np.isin(np.arange(len(nodes)), np.unique(members, return_index=True)[1])
    kept = np.argsort(~mask, kind="stable")[:m]
    corners, centres = ((own * mask[:, None])[kept] for own in (corners, centres))
    return term._replace(corners=corners, centres=centres, mask=mask[kept])
