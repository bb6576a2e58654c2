"""The commands and their options. Nothing heavy is imported until one runs."""

import os
import signal
import sys
import warnings
from functools import reduce
from typing import Any

import click

_INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True)
_MODEL = click.Path(exists=True, dir_okay=False)
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_SPELLING = [
    click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="The decimal mark, where the file leaves it unclear.",
    ),
    click.option(
        "--date-order",
        type=click.Choice(["dmy", "mdy"]),
        callback=lambda _, __, order: {"dmy": "day first", "mdy": "month first"}.get(order),
        help="The order of dates such as 01/02/2024.",
    ),
    click.option(
        "--encoding",
        metavar="NAME",
        help="The encoding of a text file, such as cp1250.  [default: guessed]",
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook that has several."),
]


def _costs(_: Any, __: Any, text: str | None) -> list[list[float]] | None:
    try:
        return [[*map(float, row.split(","))] for row in text.split(";")] if text else None
    except ValueError:
        raise click.BadParameter("write each true class's row as in 0,1;5,0") from None


_threshold = click.option(
    "--threshold", type=float, help="Of two classes, predict the second from this probability up."
)
_DECISION = [
    _threshold,
    click.option(
        "--costs",
        metavar="ROWS",
        callback=_costs,
        help="Predict at the least expected cost. A row for each true class, as in '0,1;5,0'.",
    ),
]
_ROWS = [
    click.option("--weight", metavar="COLUMN", help="A column of sample weights."),
    click.option(
        "--group", metavar="COLUMN", help="A column of groups, such as patients, that count as one."
    ),
]
_REPORT = [
    click.option("--test", type=_INPUT, help="Labelled rows for the report to judge the model on."),
    _threshold,
    click.option("--id", "id_column", metavar="COLUMN", help="Names the report's suspect rows."),
    click.option("--show-rows", is_flag=True, help="Plot the training rows in the report."),
]
_target = click.option(
    "--target", "-t", metavar="COLUMN", help="The column of labels.  [default: as in the fit]"
)


def _with(options: list[Any]) -> Any:
    return lambda command: reduce(lambda own, option: option(own), options[::-1], command)


_spelling = _with(_SPELLING)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="jaxnlm")
@click.option(
    "--no-cache",
    is_flag=True,
    help="Keep no compiled programs on disk (or set JAXNLM_NO_CACHE=1).",
)
def cli(no_cache: bool) -> None:
    """Nonlinear logistic classification: a table in, probabilities out.

    \b
      jaxnlm fit train.csv --target species --out model.npz
      jaxnlm predict model.npz new.csv
      jaxnlm evaluate model.npz test.csv

    Tables are CSV, TSV, Parquet, xlsx, xls or ods files, or - for standard input.
    """


def _run(name: str, options: dict[str, Any]) -> None:
    from .._tables.reading import Source
    from . import commands

    if click.get_current_context().find_root().params["no_cache"]:
        os.environ["JAXNLM_NO_CACHE"] = "1"
    written = [options.pop(name, None) for name in Source._fields[1:]]
    if options.get("data"):
        options["data"] = Source(options["data"], *written)
    with warnings.catch_warnings():
        warnings.showwarning = lambda text, *_, **__: click.echo(
            f"jaxnlm: warning: {text}", err=True
        )
        getattr(commands, name)(**options)


@cli.command()
@click.argument("data", type=_INPUT)
@click.option(
    "--target",
    "-t",
    metavar="COLUMN",
    help="The column of labels, or with commas a column of counts for each class.  [default: label]",
    default="label",
)
@click.option(
    "--out", "-o", required=True, type=click.Path(dir_okay=False), help="The model file to write."
)
@click.option(
    "--model",
    "kind",
    type=click.Choice(["gaussian", "product-units", "paper"]),
    default="gaussian",
    show_default=True,
)
@click.option(
    "--drop",
    multiple=True,
    metavar="COLUMN",
    help="Leave a column out. Repeat it, or list several with commas.",
)
@click.option(
    "--keep", multiple=True, metavar="COLUMN", help="Use a column that looks like an identifier."
)
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    metavar="COLUMN=KIND",
    help="Declare a column a number, a date or a category. May be repeated.",
)
@_with(_ROWS)
@click.option(
    "--repeats",
    type=click.Choice(["auto", "counts", "copies", "importance"]),
    default="auto",
    help="What repeated rows and whole weights are.  [default: the data decide]",
)
@click.option(
    "--class-weight",
    type=click.Choice(["balanced"]),
    help="Predict as if the classes were equally common.",
)
@click.option(
    "--report", type=click.Path(dir_okay=False), help="Also write one self-contained HTML page."
)
@_with(_REPORT)
@click.option(
    "--structure",
    type=click.Choice(["linear", "additive", "full"]),
    help="Where to stop.  [default: full]",
)
@click.option("--n-basis", type=int, help="The number of centres.  [default: chosen]")
@click.option(
    "--centres",
    type=click.Choice(["neighbours", "kmeans", "som", "online-som", "random"]),
    help="How to place them.",
)
@click.option(
    "--criterion",
    type=click.Choice(["alo", "gbic", "gic"]),
    help="What chooses λ.",
)
@click.option(
    "--min-cluster-size",
    type=int,
    help="The rows behind each centre; 1 keeps training rows.  [default: 3]",
)
@click.option("--exact", is_flag=True, default=None, help="Exact criteria, whatever they cost.")
@click.option(
    "--search", type=click.Choice(["gradient", "evolution", "network"]), help="For product units."
)
@click.option("--max-units", type=int, help="For product units.")
@click.option("--seed", type=int, default=0, help="For product units and the paper's clusterings.")
@click.option("--quiet", "-q", is_flag=True, help="Show no progress.")
@_spelling
@_json
def fit(**options: Any) -> None:
    """Fit a model to DATA, save it and print its summary."""
    _run("fit", options)


@cli.command()
@click.argument("model", type=_MODEL)
@click.argument("data", type=_INPUT)
@click.option(
    "--out",
    "-o",
    default="-",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="A .csv, .tsv, .parquet, .xlsx or .json file.  [default: CSV on standard output]",
)
@click.option(
    "--id",
    "carry",
    multiple=True,
    metavar="COLUMN",
    help="Copy a column into the predictions. May be repeated.",
)
@click.option(
    "--interval", type=float, metavar="LEVEL", help="Add bounds on each probability, such as 0.95."
)
@click.option("--explain", is_flag=True, help="Add each column's contribution to the log odds.")
@_with(_DECISION)
@_spelling
@_json
def predict(**options: Any) -> None:
    """Predict the rows of DATA: a label, then a probability for each class."""
    _run("predict", options)


@cli.command()
@click.argument("model", type=_MODEL)
@click.argument("data", type=_INPUT)
@_target
@_with(_ROWS + _DECISION)
@_spelling
@_json
def evaluate(**options: Any) -> None:
    """Score a model on labelled DATA, with intervals and beside a constant."""
    _run("evaluate", options)


@cli.command()
@click.argument("model", type=_MODEL)
@click.argument("data", type=_INPUT)
@click.option(
    "--out", "-o", required=True, type=click.Path(dir_okay=False), help="The page to write."
)
@_target
@_with(_ROWS + _REPORT)
@_spelling
def report(**options: Any) -> None:
    """Write one HTML page about a model that was fitted to DATA."""
    _run("report", options)


@cli.command()
@click.argument("model", type=_MODEL)
@click.option(
    "--out", "-o", required=True, type=click.Path(dir_okay=False), help="The file to write."
)
def export(**options: Any) -> None:
    """Write a model as ONNX, which runs without JAX. It needs the onnx extra."""
    _run("export", options)


@cli.command()
@click.argument("model", type=_MODEL)
@_json
def summary(**options: Any) -> None:
    """Print a saved model's summary."""
    _run("summary", options)


@cli.command()
@click.argument("data", type=_INPUT, required=False)
@click.option(
    "--target", "-t", metavar="COLUMN", default="label", help="The column of labels in DATA."
)
@_spelling
@_json
def verify(**options: Any) -> None:
    """Check the formulas against autodiff, integration and refits.

    It uses generated data, or a Gaussian basis on up to 300 rows of DATA. The exit status is 0
    only if every check holds.
    """
    _run("verify", options)


@cli.command()
def demo() -> None:
    """Fit and score scikit-learn's bundled wine data. Nothing is written."""
    _run("demo", {})


def main() -> None:
    """Run a command. A mistake gets one line and a non-zero exit."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        sys.exit(cli.main(standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        message, status = error.format_message(), error.exit_code
    except (click.Abort, KeyboardInterrupt):
        message, status = "interrupted", 128 + signal.SIGINT
    except OSError as error:
        message, status = f"{error.strerror}: {error.filename}" if error.filename else str(error), 1
    except Exception as error:
        if os.environ.get("JAXNLM_TRACEBACK"):
            raise
        message, status = str(error) or type(error).__name__, 1
    click.echo(f"jaxnlm: {' '.join(message.split())}", err=True)
    sys.exit(status)
