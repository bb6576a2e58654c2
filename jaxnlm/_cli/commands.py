"""What each command does."""

import contextlib
import json
import os
import signal
import sys
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import click
import jax
import numpy as np

from .._classifiers import methods, paper
from .._classifiers.default import recipe as default
from .._classifiers.product import search as product
from .._classifiers.train import Method, prepare, train
from .._fitted.decisions import decide
from .._fitted.drift import drift_of, oddities, warn_of
from .._fitted.explanation import explain as explained
from .._fitted.export import export_onnx
from .._fitted.facts import plain
from .._fitted.model import Model
from .._fitted.storage import load, save
from .._runtime import threads
from .._runtime.cluster import Group
from .._runtime.files import require_writable
from .._scores import scores
from .._tables.cells import distinct
from .._tables.kinds import Wishes
from .._tables.reading import Source, blank_columns, read_parts, read_table
from .._tables.table import Table
from .._tables.targets import Counts, Observations, observations, read_targets
from .._tables.text import as_text, fold, listed, matcher
from .._tables.values import read_values
from .._tables.writing import Columns, write_table

_TABLE_ENDINGS = {".csv", ".tsv", ".parquet", ".xlsx", ".xls", ".ods"}


@contextlib.contextmanager
def _stoppable() -> Iterator[None]:
    """Let Ctrl-C end the process at once. Python would wait for a compiled program to return."""
    previous = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _check_outputs(inputs: list[str | None], outputs: list[str | None]) -> None:
    """Refuse, before any work, an output that would replace an input or cannot be written."""
    paths = [Path(output) for output in outputs if output and output != "-"]
    sources = [
        os.fstat(sys.stdin.fileno()) if name == "-" else os.stat(name) for name in inputs if name
    ]
    for path in paths:
        if path.is_file() and any(os.path.samestat(path.stat(), source) for source in sources):
            raise ValueError(
                f"{path} is an input, and will not be overwritten: choose another name"
            )
        require_writable(path)
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError("--out and --report name the same file")


def _refuse_ending(path: str, endings: set[str], what: str) -> None:
    """A slip in a file's name must not replace a file of another kind."""
    if (ending := Path(path).suffix.lower()) in endings:
        raise ValueError(f"{what} cannot be written as {ending}: choose another name than {path}")


def _labels(table: Table, position: int) -> np.ndarray:
    """A column of labels, in which only an empty cell is missing: a class may be named NA."""
    texts, places = distinct(table.column(position))
    return np.array([unicodedata.normalize("NFC", text) or None for text in texts], object)[places]


def _listed_columns(table: Table, given: tuple[str, ...]) -> list[int]:
    """The positions of the columns that an option names, one at a time or with commas between."""
    match = matcher(table.names or ())
    lists = (text.split(",") if match(text) is None else [text] for text in given)
    return table.positions(name for names in lists for name in names)


def _refuse_respellings(labels: np.ndarray) -> None:
    """Yes and yes may be one class or two. Short codes, such as Aa and AA, are taken as two."""
    seen: dict[str, str] = {}
    for label in sorted(label for label in set(labels) if label and len(label) > 2):
        if (first := seen.setdefault(fold(label), label)) != label:
            raise ValueError(
                f"the labels {first!r} and {label!r} differ only in case or spacing: respell one"
            )


class _Roles(NamedTuple):
    """The columns that are no inputs."""

    target: str
    weight: str | None
    group: str | None


def _split(table: Table, roles: _Roles, drop: Iterable[int] = ()) -> Observations:
    """The inputs; a column of labels or a table of counts; and any weights and groups."""
    targets = _listed_columns(table, (roles.target,))
    weight, group = ([] if name is None else [table.find(name)] for name in roles[1:])
    labels: Any = _labels(table, targets[0])
    if len(targets) > 1:
        counts = [read_values(table, k, "number").values for k in targets]
        labels = Counts(np.column_stack(counts), [*map(table.name, targets)])
    return Observations(
        table.without([*targets, *weight, *group, *drop]),
        labels,
        read_values(table, weight[0], "number").values if weight else None,
        table.column(group[0]) if group else None,
    )


def _method(kind: str, seed: int, options: dict[str, Any]) -> Method:
    given = {name: value for name, value in options.items() if value is not None}
    allowed = {"product-units": product, "paper": paper}.get(kind, default).Options._fields
    if stray := [name for name in given if name not in allowed]:
        raise ValueError(f"--{stray[0].replace('_', '-')} does not apply to --model {kind}")
    if kind == "product-units":
        return methods.product_units(product.Options(**given, random_state=seed))
    if kind == "paper":
        return methods.paper(paper.Options(**given, random_state=seed))
    return methods.gaussian(default.Options(**given))


def _show(result: Any, data: Any, as_json: bool) -> None:
    click.echo(json.dumps(data, indent=2) if as_json else result)


def fit(
    data: Source,
    target: str,
    out: str,
    kind: str,
    drop: tuple[str, ...],
    keep: tuple[str, ...],
    kinds: tuple[str, ...],
    weight: str | None,
    group: str | None,
    repeats: Any,
    class_weight: str | None,
    report: str | None,
    seed: int,
    quiet: bool,
    as_json: bool,
    **options: Any,
) -> None:
    page = {name: options.pop(name) for name in ("test", "threshold", "id_column", "show_rows")}
    if report is None and any(own is not None and own is not False for own in page.values()):
        raise ValueError(
            "--test, --threshold, --id and --show-rows are for the report: give --report"
        )
    method = _method(kind, seed, options)
    if "-" in (out, report):
        raise ValueError("the model and the report need file names, not -")
    _check_outputs([data.path, page["test"]], [out, report])
    _refuse_ending(out, _TABLE_ENDINGS, "a model")
    _refuse_ending(report or "", _TABLE_ENDINGS | {".npz"}, "a report")
    table = read_table(data)
    roles = _Roles(",".join(map(table.name, _listed_columns(table, (target,)))), weight, group)
    unused = _listed_columns(table, drop)
    inputs, labels, weights, groups = _split(table, roles, unused)
    if not isinstance(labels, Counts):
        _refuse_respellings(labels)
    pairs = (own.rpartition("=")[::2] for own in kinds)
    declared = {
        table.name(k): own for names, own in pairs for k in _listed_columns(table, (names,))
    }
    write = None if report is None else _report(data, table, roles, report, **page)
    with _stoppable():
        model = train(
            method,
            inputs,
            labels,
            weights,
            class_weight,
            verbose=not quiet,
            target=roles.target,
            wishes=Wishes([table.name(k) for k in _listed_columns(table, keep)], declared),
            groups=groups,
            repeats=repeats,
        )
    model.facts["roles"] = {"weight": weight, "group": group}
    save(model, out)
    _summarise(model, as_json)
    if write:
        write(model)


def _roles(model: Model, table: Table, given: _Roles) -> _Roles:
    """Those that are not given are the fit's, if the table has them."""
    fitted = [
        own if table.has(own) else None
        for own in map(model.facts.get("roles", {}).get, _Roles._fields[1:])
    ]
    target = given.target or model.facts["target"] or "label"
    return _Roles(target, given.weight or fitted[0], given.group or fitted[1])


def _report(
    data: Source, table: Table, roles: _Roles, out: str, test: str | None, **options: Any
) -> Callable[[Model], None]:
    """What writes the report. Its inputs are read at once, so that a mistake costs no fit."""
    from .._report.page import write_report

    (inputs, labels, weights, groups), tested = _split(table, roles), None
    decide(np.zeros((0, 2)), options["threshold"])
    if options["id_column"]:
        inputs.find(options["id_column"])
    if test is not None:
        own = read_table(data._replace(path=test))
        tested = _split(
            own, _Roles(roles.target, *(name if own.has(name) else None for name in roles[1:]))
        )
    return lambda model: write_report(
        model, inputs, labels, out, weights, groups, test=tested, **options
    )


def report(
    model: str, data: Source, out: str, target: Any, weight: Any, group: Any, **page: Any
) -> None:
    _check_outputs([model, data.path, page["test"]], [out])
    _refuse_ending(out, _TABLE_ENDINGS | {".npz"}, "a report")
    fitted, table = load(model), read_table(data)
    _report(data, table, _roles(fitted, table, _Roles(target, weight, group)), out, **page)(fitted)


def export(model: str, out: str) -> None:
    _check_outputs([model], [out])
    _refuse_ending(out, _TABLE_ENDINGS | {".npz"}, "an ONNX model")
    export_onnx(load(model), out)


def _summarise(model: Model, as_json: bool) -> None:
    result = model.summary()
    _show(result, result.facts | {"formula": result.formula}, as_json)


def summary(model: str, as_json: bool) -> None:
    _summarise(load(model), as_json)


def _inputs(model: Model, table: Table, others: list[int]) -> Table:
    """A model fitted to an array finds its columns by position, so other columns must go."""
    as_it_is = model.schema.named or table.shape[1] == model.schema.width
    return table if as_it_is else table.without([*others, *blank_columns(table)])


def predict(
    model: str,
    data: Source,
    out: str,
    carry: tuple[str, ...],
    interval: float | None,
    explain: bool,
    threshold: float | None,
    costs: Any,
    as_json: bool,
) -> None:
    _check_outputs([model, data.path], [out])
    _refuse_ending(out, {".xls", ".ods", ".npz"}, "predictions")
    _refuse_ending(out, _TABLE_ENDINGS if as_json else set(), "JSON")
    fitted, rows, odd, empty = load(model), 0, np.zeros((), int), list[int]()
    names = [as_text(label) for label in fitted.classes_.tolist()]

    def predictions(table: Table) -> Columns:
        nonlocal rows, odd
        carried = table.positions(carry)
        matrix = fitted.schema.encode(inputs := _inputs(fitted, table, carried), fitted.used)
        rows, odd = rows + len(matrix), odd + oddities(matrix, fitted.schema, fitted.extent)
        proba = fitted.proba_of(matrix, inputs)
        columns: Columns = [(table.name(k), table.column(k)) for k in carried]
        columns += [
            ("prediction", fitted.classes_[decide(proba, threshold, costs)]),
            *zip(names, proba.T, strict=True),
        ]
        if interval is not None:
            lower, upper = fitted.interval_of(matrix, interval, inputs)
            titles = [f"{name} {side}" for side in ("lower", "upper") for name in names]
            columns += zip(titles, [*lower.T, *upper.T], strict=True)
        if explain:
            parts, used = (
                explained(fitted, matrix, inputs, None, None),
                [fitted.schema.columns[k] for k in fitted.used],
            )
            for k in fitted.present[len(fitted.present) == 2 :]:
                columns.append((f"{names[k]}: baseline", np.full(len(matrix), parts.baseline[k])))
                columns += [
                    (f"{names[k]}: {own.name}", parts.contributions[:, own.position, k])
                    for own in used
                ]
        return columns

    with threads.shared_work():
        write_table(map(predictions, read_parts(data, empty)), out, as_json)
    warn_of(drift_of(odd, rows, fitted.schema, fitted.extent, fitted.used))
    if empty and not carry:
        warnings.warn(
            f"the empty rows on line {listed(empty)} get no prediction: "
            "use --id to match the others to their rows",
            stacklevel=1,
        )


def evaluate(
    model: str,
    data: Source,
    target: str | None,
    weight: Any,
    group: Any,
    as_json: bool,
    **rule: Any,
) -> None:
    fitted, table = load(model), read_table(data)
    roles = _roles(fitted, table, _Roles(target or "", weight, group))
    result = scores.evaluate(fitted, *_split(table, roles), **rule)
    _show(result, result.as_json(), as_json)


def _check_table(data: Source, target: str) -> Any:
    from .._terms.som import som_basis
    from ..verify import check_basis

    table = read_table(data)
    position, group = table.find(target), Group()
    inputs = table.without([position])
    targets = read_targets(observations(inputs, _labels(table, position)), group, target)
    rows = prepare(inputs, targets, methods.gaussian(default.Options()), group, print).data.head(
        300
    )
    with jax.enable_x64(True):
        basis = som_basis(rows.x, max(2, 16 // len(targets.classes)))
    return check_basis(basis, rows.x, rows.counts, 4.0, 1e-2)


def verify(data: Source | None, target: str, as_json: bool) -> None:
    from ..verify import check_examples

    with _stoppable():
        report = check_examples() if data is None else _check_table(data, target)
    found = [plain(check._asdict() | {"passed": check.passed}) for check in report.checks]
    _show(report, {"passed": report.passed, "checks": found}, as_json)
    sys.exit(not report.passed)


def demo() -> None:
    from .._estimators.examples import wine

    (inputs, labels), (test_inputs, test_labels) = wine()
    model = train(methods.gaussian(default.Options()), inputs, labels, None)
    click.echo(f"{model.summary()}\n\nHeld-out rows")
    click.echo(scores.evaluate(model, test_inputs, test_labels))
