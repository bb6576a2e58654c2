"""The user's options, and the constants that steer the default search.

`benchmarks/ingredients.py` measures what each constant is worth.
"""

from typing import Literal, NamedTuple

from ..._model.criteria import Criterion

Structure = Literal["linear", "additive", "full"]
Placement = Literal["neighbours", "kmeans", "som", "random"]


class Recipe(NamedTuple):
    """The constants, by stage.

    Attributes:
        updates: MacKay's updates of the additive variances.
        tie: The degrees of freedom with which each variance is drawn to those of its kind.
        least_information: A cosine stays if the data take up this many degrees of freedom in it,
        most_cosines: and it is among so many of the best.
        pair_frequencies: The cosines of each input whose products are tested for an interaction.
        head_start: A scale starts at this power of its input's effect.
        unseen: An effect counts as at least this many standard errors.
        steps: Adam's steps on the metric.
        rate: Their length, in log scales.
        region: A batch comes from a region of at most this many times its rows.
        focus: Rows join a batch, or seed a centre, in proportion to this power of their doubt.
        scale_deviation: Of Student's t prior on each log scale.
        rough_inputs: The most inputs that the rough kernel reads; 0 for no rough kernel.
        warps: Whether ranks are stretched where the additive effect changes fast.
        guard: ALO turns optimistic as a fit nears interpolation, so it is multiplied by this
            power of ALO / (2 deviance), where that is above 1.
        pull: The prior on the steps that λ takes from where the earlier stages put it.
        promise: What 1,024 centres must promise: the degrees of freedom that more could add, times
            the share of the criterion that the first ones gained. It grows as m⁵.
        calm: More centres need less amplitude, so λ grows as this power of their number.
    """

    updates: int = 5
    tie: float = 2.0
    least_information: float = 0.1
    pair_frequencies: int = 3
    head_start: float = 0.5
    steps: int = 40
    rate: float = 0.2
    region: float = 3.0
    focus: float = 1.0
    scale_deviation: float = 0.7
    rough_inputs: int = 64
    warps: bool = True
    guard: float = 0.14
    most_cosines: int = 256
    unseen: float = 3.0
    pull: float = 0.1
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
