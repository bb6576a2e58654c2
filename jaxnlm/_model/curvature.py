"""The penalized curvature H = nR, inverted.

It has two forms, `Exact` here and `ClassBlocks` in `blocks.py`. Both give the same three things:
H⁻¹ times a vector, log|H|, and the covariance of each row's log odds.
"""

from typing import NamedTuple

from jaxtyping import Float

from .._runtime.arrays import AnyArray, namespace, nan_unless, product
from .likelihood import class_pairs
from .linalg import invert, quadratic_forms
from .penalty import Penalty

# H_jj (H⁻¹)_jj ε above this means that rounding has taken the leading digits of log|H|.
_LOST_DIGITS = 0.02


class Exact(NamedTuple):
    """H⁻¹ and log|H|."""

    inverse: Float[AnyArray, "q q"]
    log_det: Float[AnyArray, ""]

    def solve(self, vector: Float[AnyArray, "K m"]) -> Float[AnyArray, "K m"]:
        return product(self.inverse, vector.ravel()).reshape(vector.shape)

    def spread(self, design: Float[AnyArray, "n m"]) -> Float[AnyArray, "L L n"]:
        return joint_spread(self.inverse, design)


def joint_spread(
    covariance: Float[AnyArray, "q q"], design: Float[AnyArray, "n m"]
) -> Float[AnyArray, "L L n"]:
    """The covariance of each row's log odds, from that of all the weights."""
    m = design.shape[1]
    size = len(covariance) // m
    first, second, position = class_pairs(size)
    blocks = covariance.reshape(size, m, size, m).transpose(0, 2, 1, 3)[first, second]
    forms = quadratic_forms(design, blocks)[position]
    return namespace(forms).pad(forms, ((0, 1), (0, 1), (0, 0)))


def penalty_matrix(penalty: Penalty, n_classes: int) -> Float[AnyArray, "q q"]:
    """P = C ⊗ K."""
    return namespace(penalty.matrix).kron(penalty.coupling(n_classes), penalty.dense)


def exact(
    information: Float[AnyArray, "q q"], penalty: Penalty, strength: Float[AnyArray, ""]
) -> Exact:
    """H = information + nλP, inverted; NaN where it is singular. `strength` is nλ."""
    n_classes = len(information) // len(penalty.matrix) + 1
    matrix = information + strength * penalty_matrix(penalty, n_classes).astype(strength.dtype)
    inverse, log_det = invert(matrix)
    loss = (matrix.diagonal() * inverse.diagonal()).max() * float(
        namespace(matrix).finfo(matrix.dtype).eps
    )
    return Exact(*(nan_unless(loss < _LOST_DIGITS, a) for a in (inverse, log_det)))
