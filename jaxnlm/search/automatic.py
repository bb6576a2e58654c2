"""The default classifier's search: scales by GBIC, then λ, the width and m by the chosen criterion."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..bases.kernel import KernelBasis, Radial
from ..model.compiled import rehearsing
from ..model.criteria import GIC_LEAST_LAMBDA, Criterion
from ..model.scoring import Status
from .centres import Centres, Placement, place
from .group import bucket
from .scales import Smoothing, learn_smoothing, least_ridge
from .training import Found, Training
from .trials import Trial, Trials

MAX_CENTRES = 16_384
_MOST_CHOSEN = 4096
_SMALL_ROWS, _GRADIENT_ROWS = 1024, 2048
# More centres are tried while they could add this many degrees of freedom, and while the last
# doubling cut the criterion by this share.
_ROOM, _GAIN = 3.0, 0.04
_AMPLITUDE_STEP, _WIDTH_STEP = 0.6, 0.4


class Options(NamedTuple):
    """The choices of `NLMClassifier` that the search reads."""

    n_basis: int | None = None
    centres: Placement = "kmeans"
    criterion: Criterion = "alo"
    radial: Radial = "matern"
    learn_scales: bool = True
    linear: bool = True
    min_cluster_size: int = 1
    precision: str = "mixed"
    distributed: bool = False


class _Candidate(NamedTuple):
    value: float
    smoothing: Smoothing
    centres: Centres
    trial: Trial


def centre_counts(rows: int, n_basis: int | None) -> list[int]:
    """The numbers of centres that a search on `rows` distinct rows may reach, in order."""
    if n_basis is not None:
        return [min(n_basis, bucket(rows))]
    sizes = [64 if rows <= _SMALL_ROWS else 256]
    most = min(_MOST_CHOSEN, max(256, rows // 4))
    while sizes[-1] < rows and 2 * sizes[-1] <= most:
        sizes.append(min(2 * sizes[-1], bucket(rows)))
    if sizes[-1] == 2048 and most >= 3072:  # half a step, where a whole one is out of reach
        sizes.append(3072)
    return sizes


def search(data: Training, options: Options, affordable: Callable[[int], bool]) -> Found:
    """Choose and fit the default model. `affordable` says whether m centres fit in memory."""
    inputs = data.x.shape[1]
    # Padding the inputs lets tables with a few more or fewer columns share compiled programs.
    padding = ((0, 0), (0, -inputs % 8 if inputs else 8))
    source = data.blocks

    def blocks(rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        assert source is not None
        return ((np.pad(x, padding), counts) for x, counts in source(rows))

    data = data._replace(x=np.pad(data.x, padding), blocks=blocks if source else None)
    state = _Search(data, options, inputs)
    best = state.start()
    sizes = [m for m in state.sizes[1:] if affordable(m)]
    # The width is settled with few centres, where fits are cheap, but not the very fewest.
    if sizes and data.size <= _SMALL_ROWS and state.has_room(best):
        best = state.grow(best, sizes.pop(0))
    best = state.along(state.along(best, "amplitude"), "width")
    for m in sizes:
        if not state.has_room(best):
            break
        last, best = best, state.grow(best, m)
        if best.value > (1 + _GAIN) * last.value:  # the new centres call for another λ
            best = state.along(best, "amplitude")
        if best.value > (1 - _GAIN) * last.value:
            break
    return state.found(best)


class _Search:
    def __init__(self, data: Training, options: Options, inputs: int) -> None:
        self.data, self.options, self.inputs = data, options, inputs
        self.sizes = centre_counts(data.size, options.n_basis)
        weights = (len(data.totals) - 1) * self.sizes[-1]
        total = float(data.group.sum(data.counts.sum()))
        mixed = options.precision == "mixed" and data.size > _SMALL_ROWS and total < 1e7
        self.trials = Trials(data, weights, np.float32 if mixed else np.float64)
        floor = max(
            least_ridge(total, self.trials.counts.dtype),
            GIC_LEAST_LAMBDA * total * (options.criterion == "gic"),
        )
        self.top = float(-np.log(floor) / 2)
        self.record: list[dict[str, Any]] = []

    def basis(self, data: Training, m: int, smoothing: Smoothing) -> tuple[Centres, KernelBasis]:
        options, width = self.options, data.x.shape[1]
        blank = KernelBasis(
            np.zeros((m, width)),
            np.zeros(width),
            np.asarray(float(options.linear)),
            np.ones(m, bool),
            options.radial,
        )
        basis = smoothing.apply(blank)
        centres = place(data, m, basis.scales, options.centres, options.min_cluster_size)
        return centres, dataclasses.replace(basis, centres=centres.places, mask=centres.mask)

    def start(self) -> _Candidate:
        head, small = (
            self.data.head(max(_GRADIENT_ROWS, 4 * len(self.data.totals))),
            self.data.size <= _SMALL_ROWS,
        )
        m = min(64 if small else 128, self.sizes[0])
        centres, basis = self.basis(head, m, Smoothing(0, 0, 0, np.zeros(self.inputs)))
        first = m == self.sizes[0] and head.size == self.data.size

        def rehearsal() -> None:
            # Only one thread may run collectives, and a large fit is not held up by compiling.
            if first and not self.data.group.sharded:
                start = np.zeros((len(self.data.totals) - 1, m + 1))
                self.trials.unexplained(
                    self.trials.fit(basis, self.trials.whiten(basis), 1.0, start)
                )

        counts, evaluations = self.trials.counts, 10 if small else 20
        with rehearsing((counts.shape, basis.centres.shape, first, self.trials.exact), rehearsal):
            smoothing, weights = learn_smoothing(
                head,
                basis,
                counts.dtype,
                self.inputs,
                self.options.learn_scales,
                evaluations,
                self.record,
            )
        smoothing = self.moved(smoothing, "amplitude", 0)
        basis = smoothing.apply(basis)
        if first:
            white = self.trials.whiten(basis)
            return self.judge(
                smoothing, centres, self.trials.fit(basis, white, smoothing.ridge, weights)
            )
        weights = weights @ self.trials.whiten(basis).transform
        factors = self.data.group.sum(self.data.counts.sum(0)) / head.totals
        weights[:, 0] += np.log(factors[:-1] / factors[-1])
        return self.with_centres(self.sizes[0], smoothing, basis, weights)

    def with_centres(
        self, m: int, smoothing: Smoothing, old: KernelBasis, weights: np.ndarray
    ) -> _Candidate:
        """A fit on `m` new centres, started from the function that `weights` give on `old`."""
        centres, basis = self.basis(self.data, m, smoothing)
        white = self.trials.whiten(basis)
        values = weights[:, 1:] @ old.columns(basis.centres).T * basis.mask
        start = np.column_stack([weights[:, 0], values]) @ white.transform.T
        return self.judge(smoothing, centres, self.trials.fit(basis, white, smoothing.ridge, start))

    def judge(self, smoothing: Smoothing, centres: Centres, trial: Trial) -> _Candidate:
        criteria = {name: float(value) for name, value in trial.criteria._asdict().items()}
        m, name = int(centres.mask.sum()), self.options.criterion
        self.record.append(
            {"stage": "refine", "m": m, **smoothing.entry(self.data.totals.sum()), **criteria}
        )
        self.data.notify(f"{m} centres: {name.upper()} {criteria[name]:.1f}")
        value = (
            criteria[name]
            + smoothing.prior()[0]
            - smoothing._replace(amplitude=1, width=0, linear=0).prior()[0]
        )
        usable = trial.status == Status.CONVERGED and np.isfinite(value)
        return _Candidate(value if usable else np.inf, smoothing, centres, trial)

    def has_room(self, best: _Candidate) -> bool:
        return self.trials.unexplained(best.trial) > _ROOM

    def grow(self, best: _Candidate, m: int) -> _Candidate:
        grown = self.with_centres(m, best.smoothing, best.trial.basis, best.trial.raw_weights())
        return grown if np.isfinite(grown.value) else best

    def moved(self, smoothing: Smoothing, name: str, step: float) -> Smoothing:
        if name == "width":
            return smoothing._replace(width=smoothing.width + step)
        step = min(step, self.top - smoothing.amplitude)
        return smoothing._replace(
            amplitude=smoothing.amplitude + step, linear=smoothing.linear + step
        )

    def along(self, origin: _Candidate, name: str) -> _Candidate:
        """Step while the criterion falls, so that no range limits the search, then interpolate."""
        step = _AMPLITUDE_STEP if name == "amplitude" else -_WIDTH_STEP
        values, best, at = {0.0: origin.value}, origin, 0.0

        def attempt(position: float) -> bool:
            nonlocal best, at
            smoothing = self.moved(origin.smoothing, name, position * step)
            if smoothing[:2] == best.smoothing[:2]:
                return False
            last = best.trial
            basis = smoothing.apply(last.basis)
            white = last.white if name == "amplitude" else self.trials.whiten(basis)
            tried = self.judge(
                smoothing,
                best.centres,
                self.trials.fit(basis, white, smoothing.ridge, last.weights, last),
            )
            values[position] = tried.value
            if tried.value >= best.value:
                return False
            gain, best, at = best.value - tried.value, tried, position
            return gain > 0.3

        for sign in (1, -1):
            while abs(at) < 16 and attempt(at + sign):
                pass
            if at:
                break
        below, above = values.get(at - 1, np.inf), values.get(at + 1, np.inf)
        if np.isfinite(bend := below + above - 2 * best.value) and (
            below - above
        ) ** 2 > 8 * bend * max(0.3, 0.005 * best.value):
            attempt(at + (below - above) / (2 * bend))
        return best

    def found(self, best: _Candidate) -> Found:
        trial, smoothing = self.trials.finish(best.trial), best.smoothing
        basis = dataclasses.replace(
            trial.basis,
            centres=trial.basis.centres[:, : self.inputs],
            scales=trial.basis.scales[: self.inputs],
        )
        settings = {
            "m": int(basis.mask.sum()),
            "width": float(np.exp(smoothing.width)),
            "linear_share": float(basis.linear / (basis.linear + np.exp(2 * smoothing.width))),
            "criterion": self.options.criterion,
            "at_floor": bool(smoothing.amplitude >= self.top),
            "centres_on_rows": int(best.centres.on_rows.sum()),
        }
        return self.trials.found(trial._replace(basis=basis), settings, self.record)
