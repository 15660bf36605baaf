"""Panels, colours and axes that the figures share. Font sizes are fixed; the panel layout depends on the width."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from textwrap import wrap
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from narxsweep.report.formatting import ColumnLabels
from narxsweep.utils.plot_style import COLOURS, create_empty_figure, format_label

Styles = Mapping[str, dict[str, Any]]

DASHES = ("-", "--", "-.", ":")
MARKERS = "osD^v<>P"
LABEL_SIZE, SMALL_SIZE = 8, 7  # points
CHARACTERS_PER_INCH = 16  # at SMALL_SIZE
LINE_HEIGHT = 0.125  # inches
ROW_HEIGHT = 0.19
AXIS_WIDTH = 0.55  # inches, for a y axis's tick labels and label
MIN_LEGEND_FIGURE_WIDTH = 5.0


def assign_line_styles(names: Iterable[str]) -> Styles:
    """Return a colour, line style and marker for each name, so that lines also differ in greyscale."""
    return {
        name: {
            "color": COLOURS[i % len(COLOURS)],
            "linestyle": DASHES[(i + i // len(COLOURS)) % len(DASHES)],
            "marker": MARKERS[(i + i // len(COLOURS)) % len(MARKERS)],
        }
        for i, name in enumerate(dict.fromkeys(names))
    }


@dataclass(frozen=True)
class Canvas:
    """The drawing context of a figure: its width in inches, each competitor's style, and the column labels."""

    width: float
    styles: Styles
    column_labels: ColumnLabels = field(default_factory=lambda: ColumnLabels({}))

    def get_line_style(self, name: object, **overrides: Any) -> dict[str, Any]:
        return self.styles[str(name)] | {"marker": ""} | overrides

    def get_colour(self, name: object) -> str:
        return self.styles[str(name)]["color"]

    def sort_names(self, names: Iterable[str]) -> list[str]:
        """Return the distinct `names` in the order that every figure and table uses."""
        present = set(names)
        return [name for name in self.styles if name in present]

    def count_columns(self, count: int, min_width: float) -> int:
        """Return the number of columns that distributes `count` panels most evenly over the rows."""
        rows = -(-count // max(int((self.width - AXIS_WIDTH) / min_width), 1))
        return -(-count // rows)

    def create_panels(
        self, count: int, height: float, columns: int = 1, **subplot_options: Any
    ) -> tuple[Figure, list[Axes]]:
        """Create a figure with `count` panels, each `height` inches tall including its labels."""
        rows = -(-count // columns)
        figure = create_empty_figure(rows * height + 0.2, self.width, padding=0.03)
        grid = list(figure.subplots(rows, columns, squeeze=False, **subplot_options).flat)
        for axes in grid[count:]:
            axes.remove()
        for axes in grid[:count]:
            axes.tick_params(labelsize=SMALL_SIZE, length=2.5, pad=2)
            axes.spines[["top", "right"]].set_visible(False)
        for axes in grid[max(count - columns, 0) : count]:
            axes.tick_params(labelbottom=True)
        return figure, grid[:count]

    def set_title(self, axes: Axes, text: object, columns: int = 1, max_lines: int = 3) -> None:
        lines = wrap_label(text, (self.width - AXIS_WIDTH) / columns - 0.1, max_lines)
        axes.set_title(lines, fontsize=SMALL_SIZE, pad=3, y=1)  # an explicit y skips slow title positioning

    def set_labels(self, figure: Figure, x: str = "", y: str = "") -> None:
        """Label the axes once for all panels."""
        scale = SMALL_SIZE / LABEL_SIZE
        x, y = wrap_label(x, scale * (self.width - 0.4)), wrap_label(y, scale * (figure.get_figheight() - 0.3))
        if len(figure.axes) == 1:
            figure.axes[0].set_xlabel(x, fontsize=LABEL_SIZE)
            figure.axes[0].set_ylabel(y, fontsize=LABEL_SIZE)
            return
        for text, set_label in ((x, figure.supxlabel), (y, figure.supylabel)):
            if text:
                set_label(text, fontsize=LABEL_SIZE)

    def add_legend(self, figure: Figure, names: Iterable[str], markers: bool = False) -> None:
        """Add a legend above the panels, and increase the figure's height to fit it."""
        ordered_names = self.sort_names(names)
        labels = [format_label(name, 40) for name in ordered_names]
        columns = max(1, int(self.width * CHARACTERS_PER_INCH) // (max(map(len, labels)) + 7))
        handles = [
            Line2D([], [], markersize=3, lw=1, **(self.styles[n] if markers else self.get_line_style(n)))
            for n in ordered_names
        ]
        options: dict[str, Any] = {"ncols": columns, "frameon": False, "fontsize": SMALL_SIZE, "columnspacing": 1.2}
        legend = figure.legend(handles, ["-"] * len(ordered_names), loc="outside upper center", **options)
        for text, label in zip(legend.get_texts(), labels, strict=True):  # matplotlib hides a label that starts with _
            text.set_text(label)
        figure.set_figheight(figure.get_figheight() + 0.16 * -(-len(ordered_names) // columns))

    def wrap_row_labels(self, names: Iterable[object], width_fraction: float = 0.4) -> tuple[list[str], float]:
        """Return `names` wrapped to `width_fraction` of the width, and the row height that they need."""
        labels = [wrap_label(name, width_fraction * self.width) for name in names]
        return labels, ROW_HEIGHT + LINE_HEIGHT * max(label.count("\n") for label in labels)


def wrap_label(text: object, inches: float, max_lines: int = 2) -> str:
    """Wrap `text` to a width of `inches`. Text beyond `max_lines` is cut from the middle of the last line."""
    width = max(int(inches * CHARACTERS_PER_INCH), 8)
    clauses = re.split("(?<=,) ", str(text))
    break_at_clauses = len(str(text)) > width and len(clauses) <= max_lines and max(map(len, clauses)) <= width
    lines = clauses if break_at_clauses else wrap(str(text), width, break_long_words=max_lines < 3)
    lines = [*lines[: max_lines - 1], " ".join(lines[max_lines - 1 :])]
    return "\n".join(format_label(line, width) for line in lines if line)


def label_rows(axes: Axes, labels: list[str]) -> None:
    """Label rows 0, 1, 2 and so on, from the top down."""
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)


def annotate_rows(axes: Axes, texts: list[str]) -> None:
    """Add a text label to the right of each row."""
    side = axes.secondary_yaxis("right")
    side.set_yticks(range(len(texts)), texts)
    side.tick_params(length=0, labelsize=SMALL_SIZE)
    side.spines["right"].set_visible(False)


def set_log_ticks(axis: Axis, max_ticks: int = 5) -> None:
    """Set plain-text ticks on a logarithmic axis; matplotlib's mathtext labels are slow to typeset."""
    low, high = sorted(axis.get_view_interval())
    steps = (1,) if high > 100 * low else (1, 3) if high > 4 * max_ticks * low else (1, 2, 5)
    axis.set_major_locator(LogLocator(numticks=max_ticks, subs=steps))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: format_compact_number(value)))


def set_axis_scale(axis: Axis, values: pd.Series, max_ticks: int = 5) -> None:
    """Make the axis logarithmic if the values are positive and span about a decade or more."""
    if 0 < 8 * values.min() < values.max():
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
        set_log_ticks(axis, max_ticks)
    else:
        axis.set_major_locator(MaxNLocator(max_ticks - 1, integer=bool((values % 1 == 0).all()), min_n_ticks=1))
        axis.set_major_formatter("{x:.6g}")


def format_compact_number(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= value < 1000 * size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}".replace("e-0", "e-")


def compute_error_bars(rows: pd.DataFrame, column: str) -> list[pd.Series]:
    """Return the distances from `column` to its bounds in per cent, or NaN where there is only one trial."""
    below, above = rows[column] - rows[f"{column}_low"], rows[f"{column}_high"] - rows[column]
    return [100 * side.clip(lower=0).where(rows["trials"] > 1) for side in (below, above)]


def rearrange_panels(figure: Figure, canvas: Canvas) -> Figure:
    """Rearrange a figure that was laid out for a screen to fit `canvas`. Full-width panels remain full-width."""
    columns, positions, cell_count = canvas.count_columns(len(figure.axes), 1.4), {}, 0
    for axes in figure.axes:
        if (spec := axes.get_subplotspec()) is not None:
            span = columns if len(spec.colspan) == spec.get_gridspec().ncols else 1
            cell_count = -(-cell_count // span) * span
            positions[axes], cell_count = (cell_count, span), cell_count + span
    rows = -(-cell_count // columns)
    grid = figure.add_gridspec(rows, columns)
    figure.set_size_inches(canvas.width, 1.25 * rows)
    for axes, (index, span) in positions.items():
        axes.set_subplotspec(grid[index : index + span])
        axes.tick_params(labelsize=SMALL_SIZE)
        axes.set_title(wrap_label(axes.get_title().replace(r"\$", "$"), canvas.width * span / columns - 0.4), y=1)
        legend = axes.get_legend()
        for text in (axes.title, axes.xaxis.label, axes.yaxis.label, *(legend.get_texts() if legend else ())):
            text.set_fontsize(SMALL_SIZE)
        # The legend would overlap the title, and the caption identifies the lines.
        if legend and canvas.width < MIN_LEGEND_FIGURE_WIDTH:
            legend.remove()
    return figure
