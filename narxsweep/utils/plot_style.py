"""The style that all figures share."""

import sys
from io import BytesIO
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from narxsweep.utils.arrays import Floats
from narxsweep.utils.text import replace_control_characters

# Okabe and Ito's colours with Tol's indigo for black, which hides error bars. They stay
# distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#999999")
WIDTH = 10.0
MAX_POINTS = 3000
MAX_LABEL_LENGTH = 52


class NotebookFigure(Figure):
    """A figure that displays in a notebook without pyplot."""

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()

    def _ipython_display_(self) -> None:
        """Display the figure as a cell's result, and close it so that an inline backend does not display it again."""
        sys.modules["IPython.display"].display({"image/png": self._repr_png_(), "text/plain": repr(self)}, raw=True)
        if self.canvas.manager and "inline" in (pyplot := sys.modules["matplotlib.pyplot"]).get_backend():
            pyplot.close(self)


def register_with_pyplot(figure: Figure) -> Figure:
    """Register `figure` with pyplot, so that `plt.show()` displays it."""
    from matplotlib import pyplot

    def get_figure(**_: object) -> Figure:
        return figure

    return pyplot.figure(FigureClass=cast(type[Figure], get_figure))


def create_empty_figure(height: float, width: float = WIDTH, padding: float = 0.08) -> Figure:
    return NotebookFigure(figsize=(width, height), layout=ConstrainedLayoutEngine(h_pad=padding, w_pad=padding))


def format_label(text: object, max_length: int = MAX_LABEL_LENGTH) -> str:
    """Return `text` with mathtext escaped, truncated in the middle to `max_length` characters."""
    label = replace_control_characters(str(text))
    if len(label) > max_length:
        label = f"{label[: max_length // 2]}…{label[-((max_length - 1) // 2) :]}"
    return label.replace("$", r"\$")


def label_axes(axes: Axes, x: str = "", y: str = "", title: str = "") -> None:
    axes.set_xlabel(format_label(x), fontsize=9)
    axes.set_ylabel(format_label(y, 28), fontsize=9)
    axes.set_title(title, fontsize=9.5, y=1)  # an explicit y skips matplotlib's slow title positioning
    axes.tick_params(labelsize=8.5)
    axes.spines[["top", "right"]].set_visible(False)


def downsample_min_max(samples: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Downsample a long series to the minimum and maximum of each bin, which preserves spikes and long gaps."""
    if len(values) <= MAX_POINTS:
        return samples, values
    starts = np.linspace(0, len(values), MAX_POINTS // 2, endpoint=False).astype(int)
    extremes = np.column_stack([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)])
    return np.repeat(samples[starts], 2), extremes.ravel()
