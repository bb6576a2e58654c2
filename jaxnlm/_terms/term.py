"""The interface of a term, and the ways of combining terms.

A model is a sum of terms: η(x) = w₀ + Σ_t Φ_t(x) w_t, under the penalty Σ_t λ_t w_tᵀ(C ⊗ K_t)w_t.
A term owns its columns, its penalty and its description. It is a pytree, so `jit`, `grad` and the
model file need nothing written for it.
"""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, Self, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from .._model.design import Design, beside
from .._model.likelihood import log_odds, with_intercept
from .._model.penalty import Penalty, side_by_side
from .._runtime.arrays import AnyArray, dot, floating
from .._runtime.compiling import Program
from .attribution import along_line

_STATIC_TYPES = (int, str, bool, "int", "str", "bool")


def static(**options: Any) -> Any:
    """Declares a field of a `Term` that holds no arrays, such as a tuple of positions or a function."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
class Term:
    """A map from inputs to columns of a design, with a penalty on their weights.

    To write your own, subclass it, annotate its fields, and define `columns` and `penalty`. The
    class becomes a frozen dataclass and a pytree. Fields annotated `int`, `str` or `bool` are
    static, as is one declared `= static()`; the others hold arrays or terms. `a + b` is a `Sum`,
    and `_replace` changes fields.
    """

    def __init_subclass__(cls) -> None:
        # A parent's shortcuts know nothing of the columns that a subclass makes.
        own = set(vars(cls))
        if "columns" in own and "design" not in own:
            cls.design = Term.design  # type: ignore[method-assign]
        for name in ("log_odds", "compact", "contributions", "slopes"):
            if own & {"columns", "design"} and name not in own:
                setattr(cls, name, getattr(Term, name))
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True, eq=False)(cls))  # type: ignore[arg-type]
        fixed = [f.name for f in fields if f.type in _STATIC_TYPES or f.metadata.get("static")]
        leaves = [f.name for f in fields if f.name not in fixed]

        def flatten(term: Term) -> tuple[list[tuple[Any, Any]], tuple[Any, ...]]:
            keyed = [(jax.tree_util.GetAttrKey(name), getattr(term, name)) for name in leaves]
            return keyed, tuple(getattr(term, name) for name in fixed)

        def unflatten(statics: tuple[Any, ...], values: Any) -> Term:
            term = object.__new__(cls)
            vars(term).update(zip(fixed + leaves, (*statics, *values), strict=True))
            return term

        jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)

    def columns(self, x: Float[AnyArray, "n p"]) -> Float[AnyArray, "n m"]:
        """The term's m functions at each row, without an intercept."""
        if type(self).design is Term.design:
            raise NotImplementedError(f"{type(self).__name__} must define columns(self, x)")
        return self.design(x)[:, 1:]

    def penalty(self) -> Penalty:
        """The penalty on `design`: on a free intercept, then on the m columns."""
        raise NotImplementedError(f"{type(self).__name__} must define penalty(self)")

    def describe(self) -> str:
        """A few words for a summary."""
        return type(self).__name__

    def widened(self, nu: ArrayLike) -> Self:
        """The term with its squared widths times ν, which `sweep` varies. By default it has none."""
        return self

    def design(self, x: Float[AnyArray, "n p"], nu: ArrayLike = 1.0) -> Float[AnyArray, "n m"]:
        """Φ: a column of ones, then the term's columns at ν."""
        return with_intercept(self.widened(nu).columns(x))

    def log_odds(
        self, x: Float[AnyArray, "n p"], weights: Float[AnyArray, "K m"]
    ) -> Float[AnyArray, "K+1 n"]:
        # η for weights on `design`. A term may know a quicker way.
        return log_odds(self.compact(x), weights)

    def compact(self, x: Float[AnyArray, "n p"]) -> Design:
        # `design`, but with the levels of large categories as codes.
        return self.design(x)

    def contributions(
        self,
        x: Float[Array, "n p"],
        reference: Float[Array, "1 p"],
        owners: Int[Array, " p"],
        weights: Float[Array, "K m"],
    ) -> Float[Array, "n p K"]:
        # Each input's part in the change of `columns` @ `weights`ᵀ from the reference to each row.
        # Inputs with one owner come from one column of the table.
        return along_line(lambda rows: dot(self.columns(rows), weights.T), x, reference)

    def slopes(
        self, x: Float[np.ndarray, "n p"], pull: Float[np.ndarray, "n m"]
    ) -> Float[np.ndarray, "n p"]:
        # The gradient of Σ pull × `columns` at each row. A term that knows it spares a fit some compiling.
        return np.array(_pulled_back(self, x, pull))

    def landmarks(self) -> Float[np.ndarray, "k p"] | None:
        # The places to mark on a plot of the inputs.
        return None

    @property
    def stacked(self) -> bool:
        # Whether the leaves have a leading axis over several terms, as from `stack_bases`.
        return False

    def on(self, *inputs: int) -> "Term":
        """The term as a function of only these columns of x."""
        return Selected(self, inputs)

    def with_penalty(self, penalty: Penalty) -> "Term":
        """The same design under another penalty."""
        return Penalized(self, penalty)

    def __add__(self, other: "Term") -> "Sum":
        if not isinstance(other, Term):
            return NotImplemented
        left, right = Sum.of(self), Sum.of(other)
        if left.lams is None and right.lams is None:
            return Sum((*left.terms, *right.terms))
        return Sum((*left.terms, *right.terms), jnp.concatenate([left.ratios, right.ratios]))

    def _replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]


_pulled_back = Program(lambda term, x, pull: jax.vjp(term.columns, x)[1](pull)[0])


class Sum(Term):
    """Terms side by side, after one intercept.

    Attributes:
        terms: Each with a design that starts with a free intercept.
        lams: Each term's λ, as a multiple of the λ of the fit; ones by default.
    """

    terms: Sequence[Term]
    lams: Float[AnyArray, " t"] | None = None

    @staticmethod
    def of(term: Term) -> "Sum":
        return term if isinstance(term, Sum) else Sum((term,))

    @property
    def ratios(self) -> Float[AnyArray, " t"]:
        ratios = floating(np.ones(len(self.terms)) if self.lams is None else self.lams)
        if ratios.shape != (len(self.terms),):
            raise ValueError(f"{len(self.terms)} terms need as many lams, not shape {ratios.shape}")
        return ratios

    def design(self, x: Float[AnyArray, "n p"], nu: ArrayLike = 1.0) -> Float[AnyArray, "n m"]:
        return beside([term.design(x, nu) for term in self.terms])

    def compact(self, x: Float[AnyArray, "n p"]) -> Design:
        return beside([term.compact(x) for term in self.terms])

    def contributions(
        self,
        x: Float[Array, "n p"],
        reference: Float[Array, "1 p"],
        owners: Int[Array, " p"],
        weights: Float[Array, "K m"],
    ) -> Float[Array, "n p K"]:
        total, start = jnp.zeros((*x.shape, len(weights)), x.dtype), 0
        for term in self.terms:
            width = jax.eval_shape(term.compact, reference).shape[1] - 1
            total += term.contributions(
                x, reference, owners, weights[:, start : (start := start + width)]
            )
        return total

    def penalty(self) -> Penalty:
        parts = [term.penalty() for term in self.terms]
        return side_by_side(parts, self.ratios.astype(floating(parts[0].matrix).dtype))

    def describe(self) -> str:
        return " + ".join(term.describe() for term in self.terms)

    def widened(self, nu: ArrayLike) -> Self:
        return self._replace(terms=tuple(term.widened(nu) for term in self.terms))

    def landmarks(self) -> Float[np.ndarray, "k p"] | None:
        found = [places for term in self.terms if (places := term.landmarks()) is not None]
        return np.concatenate(found) if found else None


class Selected(Term):
    """A term of some of the inputs."""

    term: Term
    inputs: tuple[int, ...] = static()

    def design(self, x: Float[AnyArray, "n p"], nu: ArrayLike = 1.0) -> Float[AnyArray, "n m"]:
        if not all(0 <= k < x.shape[1] for k in self.inputs):  # JAX would clip the index
            raise ValueError(f"a term reads columns {self.inputs}, but x has {x.shape[1]}")
        return self.term.design(x[:, np.array(self.inputs)], nu)

    def penalty(self) -> Penalty:
        return self.term.penalty()

    def describe(self) -> str:
        return f"{self.term.describe()}, of input {', '.join(map(str, self.inputs))}"

    def widened(self, nu: ArrayLike) -> Self:
        return self._replace(term=self.term.widened(nu))


class Penalized(Term):
    """A term at some ν, under a given penalty."""

    term: Term
    given: Penalty
    nu: ArrayLike = 1.0

    def design(self, x: Float[AnyArray, "n p"], nu: ArrayLike = 1.0) -> Float[AnyArray, "n m"]:
        return self.term.design(x, self.nu * nu)

    def penalty(self) -> Penalty:
        return self.given

    def describe(self) -> str:
        return self.term.describe()

    def widened(self, nu: ArrayLike) -> Self:
        return self._replace(nu=self.nu * nu)

    def landmarks(self) -> Float[np.ndarray, "k p"] | None:
        return self.term.landmarks()


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Constant:
    """What cannot be a leaf under `jit`, such as a network's activation function."""

    value: Any


class Computed(Term):
    """The design that a user's function makes: `function(params, x, *rest)`."""

    function: Callable[..., Any] = static()
    params: Any
    rest: tuple[Any, ...]

    @staticmethod
    def of(function: Callable[..., Any], params: Any, rest: tuple[Any, ...] = ()) -> "Computed":
        held = jax.tree.map(lambda a: a if hasattr(a, "dtype") else Constant(a), (params, rest))
        # A new identity, or a program compiled for an earlier closure would serve.
        return Computed(wraps(function)(partial(function)), *held)

    def design(self, x: Float[AnyArray, "n p"], nu: ArrayLike = 1.0) -> Float[AnyArray, "n m"]:
        params, rest = jax.tree.map(
            lambda a: a.value if isinstance(a, Constant) else a,
            (self.params, self.rest),
            is_leaf=lambda a: isinstance(a, Constant),
        )
        made = self.function(params, x, *rest)
        return made[0] if isinstance(made, tuple) else made

    def describe(self) -> str:
        return f"the design of {getattr(self.function, '__name__', 'a function')}"
