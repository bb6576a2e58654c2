"""The user's options, and the constants that steer the default search.

`benchmarks/ingredients.py` measures what each constant is worth.
"""

from typing import Literal, NamedTuple

from ..._model.criteria import Criterion
from .evidence import Shared

Structure = Literal["linear", "additive", "full"]
Placement = Literal["neighbours", "kmeans", "som", "random"]


class Recipe(NamedTuple):
    """The constants, by stage.

    Attributes:
        screening: The power of a wide table's head start (`screening.py`).
        updates: MacKay's updates of the additive variances, for each set of columns.
        tie: The degrees of freedom with which each variance is drawn to those of its kind.
        rounds: How often the cosines are shared out among the inputs, by their variances so far.
        least_information: A cosine is used if the data may take up this many degrees of freedom in it,
        most_cosines: and it is among so many of the best.
        pair_frequencies: The cosines of each input whose products are tested for an interaction.
        head_start: A scale starts at this power of its input's effect.
        unseen: An effect counts as at least this many standard errors.
        rough_inputs: The most inputs that the rough kernel reads; 0 for no rough kernel.
        clear_lead: It prefers those whose first scale is so many times the median.
        warps: Whether ranks are stretched where the additive effect changes fast.
        steps: Adam's steps on the metric of a small table.
        reach: Their length, in log scales, times their number.
        whitening: The share of that length that decorrelating takes.
        damping: How far a row's site moves at a visit.
        region: A batch comes from a region with this many times its number of doubtful rows.
        focus: Rows join a batch, or seed a centre, in proportion to this power of their doubt.
        means, deviations: Of the normal priors that keep separable data from running away.
        scale_deviation, scale_freedom: Of Student's t prior on each input's log scale.
        pool: A centre's rows are sought among this many for each centre.
        stride: A step of the search over λ changes every prior deviation by this, in logs.
        guard: ALO turns optimistic as a fit nears interpolation, so it is multiplied by this
            power of ALO / (2 deviance), where that is above 1.
        allowance: The share of the optimism of the earlier stages that the search over λ counts.
        promise: What 1,024 centres must promise: the degrees of freedom that more could add, times
            the share of the criterion that the first ones gained. It grows as m⁴.
        calm: More centres need less amplitude, so λ grows as this power of their number.
    """

    screening: float = 0.5
    updates: int = 3
    tie: float = 2.0
    rounds: int = 2
    least_information: float = 0.3
    most_cosines: int = 256
    pair_frequencies: int = 3
    head_start: float = 0.5
    unseen: float = 3.0
    rough_inputs: int = 64
    clear_lead: float = 2.0
    warps: bool = True
    steps: int = 24
    reach: float = 7.5
    whitening: float = 0.5
    damping: float = 0.6
    region: float = 2.0
    focus: float = 1.0
    means: Shared = Shared(0.0, 0.1, 0.6, 0.0, 0.0, 0.0, 0.0, 0.0)
    deviations: Shared = Shared(1.0, 2.0, 2.0, 1.5, 1.0, 2.0, 2.0, 0.3)
    scale_deviation: float = 0.7
    scale_freedom: float = 8.0
    pool: int = 6
    stride: float = 0.9
    guard: float = 0.14
    allowance: float = 1.0
    promise: float = 20.0
    calm: float = 0.5


RECIPE = Recipe()


class Options(NamedTuple):
    """The choices of `NLMClassifier` that the search reads."""

    n_basis: int | None = None
    structure: Structure = "full"
    centres: Placement = "neighbours"
    criterion: Criterion = "alo"
    radial: Literal["learned", "gaussian", "matern"] = "learned"
    learn_scales: bool = True
    linear: bool = True
    min_cluster_size: int = 3
    precision: str = "mixed"
    distributed: bool = False
    exact: bool = False
