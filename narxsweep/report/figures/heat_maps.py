"""Heat maps of rates."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure

from narxsweep.report.figures.panels import CHARACTERS_PER_INCH, LABEL_SIZE, SMALL_SIZE, Canvas, wrap_label
from narxsweep.report.formatted_tables import is_numeric
from narxsweep.report.formatting import format_setting
from narxsweep.utils.plot_style import format_label

MAX_LABELS = 30
MAX_BINS = 6
CELL_WIDTH = 0.21  # inches; fits three digits
MAX_COLUMN_LABEL_LENGTH = 20


def pivot_rates(table: pd.DataFrame, rows: str, columns: str, values: str = "rate") -> pd.DataFrame:
    """Return a long table as a grid with text labels. Numeric settings are sorted; others keep their order."""
    labels = {key: table[key].astype(object).map(format_setting) for key in (rows, columns)}
    orders = [(table[key].sort_values() if is_numeric(table[key]) else table[key]).index for key in (rows, columns)]
    grid = table.assign(**labels).pivot_table(values, rows, columns, dropna=False)
    grid = grid.reindex(index=labels[rows][orders[0]].unique(), columns=labels[columns][orders[1]].unique())
    return grid.rename_axis(index=rows, columns=columns)


def bin_rates(rates: pd.DataFrame, rows: str, columns: str) -> pd.DataFrame:
    """Return a grid of success rates by two settings. Where they do not fill a grid, numbers are binned by quantile."""
    bin_count = int(np.clip(len(rates) ** 0.5 // 1.5, 2, MAX_BINS))
    is_sparse = 2 * len(rates) <= rates[rows].nunique(dropna=False) * rates[columns].nunique(dropna=False)
    bin_labels = {}
    for key in (rows, columns):
        if is_numeric(rates[key]) and rates[key].nunique() > (bin_count if is_sparse else 2 * MAX_BINS):
            bins = rates[key].groupby(pd.qcut(rates[key].rank(method="dense"), bin_count, duplicates="drop"))
            bin_labels[key] = {
                format_setting(low): f"{low:.3g}–{high:.3g}"
                for low, high in zip(bins.min().dropna(), bins.max().dropna(), strict=True)
            }
            rates = rates.assign(**{key: bins.transform("min")})
    totals = rates.groupby([rows, columns], sort=False, dropna=False, as_index=False)[["successes", "runs"]].sum()
    grid = pivot_rates(totals.assign(rate=totals["successes"] / totals["runs"]), rows, columns)
    return grid.rename(index=bin_labels.get(rows, {}), columns=bin_labels.get(columns, {}))


def plot_heat_maps(canvas: Canvas, grids: Mapping[str, pd.DataFrame], label: str) -> Figure:
    """Plot one panel per grid of rates, with a common colour scale."""
    names, row_height = canvas.wrap_row_labels(name for rates in grids.values() for name in rates.index)
    margin = 0.3 + max(len(line) for name in names for line in name.split("\n")) / CHARACTERS_PER_INCH
    max_columns = max(rates.shape[1] for rates in grids.values())
    columns = canvas.count_columns(len(grids), max(margin + CELL_WIDTH * max_columns - 0.2, 1.4))
    available_width = canvas.width / columns - margin - 0.1
    max_label_length = min(
        max(len(name) for rates in grids.values() for name in rates.columns), MAX_COLUMN_LABEL_LENGTH
    )
    rotate_labels = max_columns * (max_label_length + 1) > available_width * CHARACTERS_PER_INCH
    height = 0.6 + 0.85 * row_height * min(max(map(len, grids.values())), MAX_LABELS)
    figure, grid = canvas.create_panels(
        len(grids), max(height, 1.2) + rotate_labels * max_label_length / CHARACTERS_PER_INCH, columns
    )
    for axes, (name, rates) in zip(grid, grids.items(), strict=True):
        mesh = _draw_heat_map(canvas, axes, rates, available_width, rotate_labels)
        axes.set_xlabel(
            wrap_label(canvas.column_labels(str(rates.columns.name)), available_width + 0.3), fontsize=SMALL_SIZE
        )
        axes.set_ylabel(wrap_label(canvas.column_labels(str(rates.index.name)), height), fontsize=SMALL_SIZE)
        axes.set_title(wrap_label(name, available_width + 0.2, 3), fontsize=SMALL_SIZE, pad=3, y=1)
    figure.set_figheight(figure.get_figheight() + 0.45)
    pad = 0.05 / figure.get_figheight()
    bar = figure.colorbar(mesh, ax=grid, location="bottom", aspect=30, shrink=min(1, 3 / canvas.width), pad=pad)
    bar.set_label(format_label(label), fontsize=LABEL_SIZE)
    bar.ax.tick_params(labelsize=SMALL_SIZE)
    return figure


def _draw_heat_map(
    canvas: Canvas, axes: Axes, rates: pd.DataFrame, available_width: float, rotate_labels: bool
) -> QuadMesh:
    values = 100 * rates.to_numpy(dtype=float)
    mesh = axes.pcolormesh(values, cmap="cividis", vmin=0, vmax=100, edgecolors="white", linewidth=0.5)
    if len(rates) <= MAX_LABELS and rates.shape[1] * CELL_WIDTH <= available_width:
        for row, column in np.argwhere(np.isfinite(values)):
            value = values[row, column]
            style: dict[str, Any] = {
                "size": SMALL_SIZE,
                "color": "black" if value > 50 else "white",
                "in_layout": False,
            }
            axes.text(column + 0.5, row + 0.5, f"{value:.0f}", ha="center", va="center", **style)
    row_stride, column_stride = -(-len(rates) // MAX_LABELS), -(-rates.shape[1] // max(int(available_width / 0.125), 1))
    labels = [format_label(name, MAX_COLUMN_LABEL_LENGTH) for name in rates.columns[::column_stride]]
    axes.set_xticks(np.arange(rates.shape[1])[::column_stride] + 0.5, labels, rotation=90 if rotate_labels else 0)
    axes.set_yticks(np.arange(len(rates))[::row_stride] + 0.5, canvas.wrap_row_labels(rates.index[::row_stride])[0])
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return mesh
