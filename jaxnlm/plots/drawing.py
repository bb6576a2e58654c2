"""What the plots share: their style, canvas, colours and legend."""

import io
from collections.abc import Callable
from functools import wraps
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from .._fitted.model import model_of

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


def short(text: Any, most: int = 28) -> str:
    text = "".join(c if c.isprintable() else " " for c in str(text))
    return text if len(text) <= most else text[: most - 1] + "…"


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
