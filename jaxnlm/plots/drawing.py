"""What the plots share: their style, canvas, colours and legend."""

import io
import unicodedata
from collections.abc import Callable
from functools import wraps
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from .._fitted.model import Model, model_of
from .._tables.schema import Column

# Users' text is never mathtext: a label such as "$5 to $10" is drawn as it is written.
STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}
MOST_CLASSES = 12


def png(figure: Figure) -> bytes:
    """A figure as the bytes of an image."""
    figure.savefig(image := io.BytesIO(), format="png", dpi=110)
    return image.getvalue()


class _Figure(Figure):
    _repr_png_ = png  # for notebooks that have not loaded pyplot


def styled(plot: Callable[..., Figure]) -> Callable[..., Figure]:
    """Draw in our style, from an estimator or its model."""

    @wraps(plot)
    def wrapped(model: Any, *args: Any, **kwargs: Any) -> Figure:
        with mpl.rc_context(STYLE):
            return plot(model_of(model), *args, **kwargs)

    return wrapped


def canvas(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (5.6, 4.4), **options: Any
) -> tuple[Figure, Any]:
    figure = _Figure(size, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options).ravel()


def panels(count: int, height: float) -> tuple[Figure, Any]:
    """A figure with so many axes, three to a row."""
    across, down = min(count, 3), -(-count // 3)
    figure, every = canvas(down, across, (max(5.6, 3.7 * across), height * down + 0.9))
    for axes in every[count:]:
        axes.remove()
    return figure, every[:count]


def short(text: Any, most: int = 28) -> str:
    """Text that is at most so many narrow letters wide."""
    text = "".join(c if c.isprintable() else " " for c in str(text))
    widths = np.cumsum([1 + (unicodedata.east_asian_width(c) in "WF") for c in text])
    return text if (widths <= most).all() else text[: (widths < most).sum()] + "…"


def name_axis(axis: Any, column: Column, name: str | None = None) -> None:
    axis.set_label_text(short(column.name if name is None else name, 40))
    axis.set_major_locator(mpl.ticker.MaxNLocator(5 if column.kind == "number" else 3))
    if column.kind == "date":
        axis.set_major_formatter(lambda day, _: column.shown(day))


def shown_classes(model: Model) -> list[int]:
    """The second of two classes; of more, the commonest."""
    if len(model.present) == 2:
        return model.present[1:].tolist()
    order = np.argsort(-np.take(model.facts["totals"], model.present), kind="stable")
    return sorted(model.present[order[:MOST_CLASSES]].tolist())


def palette(count: int) -> np.ndarray:
    colours = mpl.colormaps["tab10" if count <= 10 else "turbo"]
    return colours(np.arange(count) if count <= 10 else np.linspace(0, 1, count))[:, :3]


def legend(figure: Figure, handles: list[Any], labels: Any) -> None:
    if len(labels) <= MOST_CLASSES + 1:
        figure.legend(
            handles,
            [short(label) for label in labels],
            loc="outside lower center",
            ncols=min(len(labels), 2 if max(map(len, map(str, labels))) > 12 else 5),
            frameon=False,
        )
