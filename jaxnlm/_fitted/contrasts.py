"""Linear contrasts of a model's log odds, with their posterior errors and degrees of freedom."""

import numpy as np
from jaxtyping import Float, Int

from .._model.design import backward
from .._runtime import plan
from .._terms.white import parts_of
from .estimates import normal_quantile
from .predictor import Predictor


def class_scale(model: Predictor) -> Float[np.ndarray, "L K"]:
    """From the fitted log odds to those shown: of two classes, against the first; of more, their mean."""
    rows = np.eye(len(model.weights) + 2)[model.places, : len(model.weights)]
    base = rows[model.present].mean(0) if len(model.present) > 2 else rows[model.present[0]]
    return (rows - base) * (model.places <= len(model.weights))[:, None]


def weight_moves(model: Predictor, count: int) -> Float[np.ndarray, "d K m"]:
    """Deviations of the weights, from the posterior that intervals start from."""
    moves = model.laplace.draws(np.random.default_rng(0), count)
    return np.sqrt(model.widening.scale) * moves.reshape(count, *model.weights.shape)


def mean_designs(
    model: Predictor,
    rows: Float[np.ndarray, "b c"],
    columns: Int[np.ndarray, " k"],
    values: Float[np.ndarray, "g k"],
) -> Float[np.ndarray, "g m"]:
    """The design, averaged over the rows, with some columns set to each of the values in turn."""
    means, step = [], max(1, plan.varied_rows(rows.shape[1]) // len(rows))
    for start in range(0, len(values), step):
        own = values[start : start + step]
        block = np.tile(rows, (len(own), 1))
        block[:, columns] = own.repeat(len(rows), 0)
        means.append(backward(model.design_at(block), np.eye(len(own)).repeat(len(rows), 1)))
    return np.concatenate(means) / len(rows)


def banded(
    model: Predictor, contrasts: Float[np.ndarray, "g m"], level: float, added: float = 0
) -> Float[np.ndarray, "3 g L"]:
    """Contrasts of the shown log odds, with their bounds. Those are NaN if there is no posterior."""
    scale, z = class_scale(model), normal_quantile(level)
    values, reach = contrasts @ model.weights.T @ scale.T, np.nan
    if model.posterior is not None:
        spread = model.widening.scale * model.posterior.of_combinations(contrasts)
        reach = z * np.sqrt(((spread @ scale.T) * scale.T).sum(1).clip(0) + added * scale.any(1))
    return np.stack([values, values - reach, values + reach])


class Freedom:
    """The degrees of freedom of contrasts: tr(I − posterior covariance × prior precision).

    For an additive term this is the trace of its block of the influence matrix.
    """

    def __init__(self, model: Predictor) -> None:
        from scipy.linalg import cholesky

        facts, (terms, ratios) = model.facts, parts_of(model.term)
        ridge = facts["settings"]["lam"] * sum(facts["totals"]) / facts["repeats"]["dispersion"]
        self.posterior, self.roots = model.posterior, []
        for term, ratio in zip(terms, ratios, strict=True):
            penalty = term.penalty()
            # Whatever is not penalized gets a prior that is wide, and finite.
            own, least = np.asarray(penalty.matrix), 1e-7 * np.mean(penalty.diagonal) + 1e-12
            own = own[1:] + least if own.ndim == 1 else own[1:, 1:] + least * np.eye(len(own) - 1)
            own = own * (ridge * ratio + 1e-12)
            self.roots.append(np.sqrt(own) if own.ndim == 1 else cholesky(own, lower=True))
        self.coupling = np.asarray(penalty.coupling(len(model.weights) + 1))

    def __call__(self, contrasts: Float[np.ndarray, "g m"]) -> float:
        from scipy.linalg import solve_triangular

        if self.posterior is None:
            return np.nan
        parts = np.split(contrasts, np.cumsum([1, *map(len, self.roots[:-1])]), 1)[1:]
        white = np.hstack(
            [
                part / root if root.ndim == 1 else solve_triangular(root, part.T, lower=True).T
                for part, root in zip(parts, self.roots, strict=True)
            ]
        )
        variances, axes = np.linalg.eigh(white @ white.T)
        kept = variances > max(1e-10 * variances[-1], 1e-20)
        spread = self.posterior.of_combinations(
            (axes[:, kept] / variances[kept] ** 0.5).T @ contrasts
        )
        return max(float(len(spread) * len(self.coupling) - (spread * self.coupling).sum()), 0.0)
