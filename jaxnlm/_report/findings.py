"""What a report says in plain words: how good a model is, what drives it, and what to beware of."""

from collections.abc import Iterator

import numpy as np

from .._fitted.effects import Effect
from .._fitted.estimates import Estimate
from .._fitted.model import Model
from .._scores.measures import mean
from .._scores.scores import Scores, losses
from .._tables.text import listed
from .judging import Judged

_FEW_ROWS, _FEW_VALUES, _FAR_OFF = 30, 12, 0.03


def _gain(judged: Judged, rival: np.ndarray) -> Estimate:
    """The share of a rival's log loss that the model removes, compared row by row."""
    _, _, codes, _, sampling = judged.rows
    ours, theirs = (losses(own, codes)[0] for own in (judged.proba, rival))
    known = codes < rival.shape[1]
    whole = mean(theirs, sampling, known).value or 1
    return sampling.signed(mean((theirs - ours) / whole, sampling, known))


def _against(gain: Estimate, rival: str) -> tuple[str, str]:
    value, low, high = gain if gain.value > 0 else (-gain.value, -gain.high, -gain.low)
    if not low > 0.0005:
        return f"It is not clearly better or worse than {rival}.", "The difference may be chance."
    word, way = ("better", "lower") if gain.value > 0 else ("worse", "higher")
    high = min(high, 1) if gain.value > 0 else high
    return (
        f"It is {word} than {rival}.",
        f"Its log loss is {value:.1%} {way} ({low:.1%} to {high:.1%}).",
    )


def verdict(model: Model, judged: Judged, scores: Scores) -> list[tuple[str, str]]:
    """Claims, each with its evidence."""
    shares = np.divide(model.facts["totals"], sum(model.facts["totals"]))
    lines = [
        _against(
            _gain(judged, np.broadcast_to(shares, judged.proba.shape)),
            "always quoting the base rates",
        ),
        _against(_gain(judged, judged.linear), "a linear logit"),
    ]
    if not np.isnan((auc := scores.auc).value):
        whose = repr(scores.labels[1]) if len(shares) == 2 else "a class"
        claim = f"It ranks a row of {whose} above another row {auc.value:.1%} of the time."
        lines.append(
            (claim, f"Guessing gets 50%. This is the AUC ({auc.low:.1%} to {auc.high:.1%}).")
        )
    return lines


def driver(effect: Effect, labels: list[str], totals: list[float]) -> str:
    """A clear effect in a sentence, for the class that it moves most; else nothing.

    The rarest values and the ends of a column's range are left aside.
    """
    k, shares = int((effect.shares @ effect.log_odds**2).argmax()), effect.shares
    middle = abs(shares.cumsum() - shares / 2 - 0.5) < 0.45 + shares / 2
    common = np.flatnonzero((shares > 0.002) & (middle | (len(shares) <= _FEW_VALUES)))
    if len(common) < 2:
        return ""
    odds = np.exp(effect.log_odds[common].clip(-300, 300)) * totals
    odds = odds[:, k] / np.delete(odds, k, 1).sum(1)
    low, high = common[[odds.argmin(), odds.argmax()]]
    if effect.lower[high, k] <= effect.upper[low, k] or (factor := odds.max() / odds.min()) < 1.05:
        return ""
    times = f"{factor:.1f}" if factor < 10 else f"{factor:.0f}" if factor < 1000 else "over 1,000"
    ends = f"at {effect.labels[high]} as at {effect.labels[low]}"
    return f"the odds of {labels[k]!r} are {times} times as high {ends}"


def cautions(model: Model, judged: Judged, scores: Scores, sizes: np.ndarray) -> Iterator[str]:
    """`scores` are those of the likeliest class, and `sizes` the training rows of each."""
    facts, by_name = model.facts, dict(zip(scores.labels, scores.classes.values(), strict=False))
    yield from (
        f"In the test rows, {own}."
        for own in model.drift(judged.rows.matrix)
        if judged.kind == "test"
    )
    if missed := [name for name, own in by_name.items() if own.sensitivity.value < 0.2]:
        yield (
            f"Taking the likeliest class finds under a fifth of the rows of {listed(missed, 4)}, so the "
            "error rate says little. Use the probabilities, and weigh the cost of each kind of mistake."
        )
    top = max(facts["columns"], key=lambda own: own["importance"])
    if scores.auc.value > 0.995 and top["importance"] > 0.5:
        yield f"Column {top['name']!r} nearly decides the class. Check that it is known before the outcome."
    if facts["class_weighted"]:
        yield "Class weights shift its predictions. This page shows the real chances, before that shift."
    if facts["repeats"]["dispersion"] > 1.5:
        worth = sum(facts["totals"]) / facts["repeats"]["dispersion"]
        yield f"The training rows repeat or resemble one another, and count as {worth:,.0f} independent ones."
    if off := [
        name
        for name, own in by_name.items()
        if any(
            not a.low - _FAR_OFF < a.predicted < a.high + _FAR_OFF
            for a in own.calibration
            if a.high - a.low < 0.4
        )
    ]:
        yield f"Some probabilities of {listed(off, 4)} are clearly too high or too low: see the calibration."
    if few := [name for name, size in zip(by_name, sizes, strict=True) if size < _FEW_ROWS]:
        yield f"There were under {_FEW_ROWS} training rows of {listed(few, 4)}."
    if unknown := scores.labels[len(by_name) :]:
        yield f"The test rows have labels that the model lacks: {listed(unknown, 4)}."
    if judged.kind == "left out":
        yield "No test rows were given. The settings were tuned to these rows, so expect a little less."
    if judged.kind == "training":
        yield "These figures are from the training rows themselves, so they flatter the model."
    if ignored := [
        own["name"] for own in facts["columns"] if own["treatment"].startswith("ignored")
    ]:
        yield f"The model does not use {listed(ignored, 4)}. The last section says why."
    yield "Effects are associations in these data, and need not be causes."
