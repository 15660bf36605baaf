"""Distributions of a measure over runs, problems or resamples."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cbook import boxplot_stats
from matplotlib.figure import Figure

from narxsweep.report.figures.panels import (
    SMALL_SIZE,
    Canvas,
    annotate_rows,
    format_compact_number,
    label_rows,
    set_axis_scale,
)
from narxsweep.utils.plot_style import COLOURS

MAX_OUTLIERS = 100


def plot_boxes(canvas: Canvas, runs: pd.DataFrame, name: str, label: str) -> Figure:
    """Plot one panel per `family`, with a box of `value` per competitor and a count of its infinite values."""
    families, competitors = runs.groupby("family", sort=False, observed=True), canvas.sort_names(runs[name].unique())
    labels, height = canvas.wrap_row_labels(competitors, 0.3)
    short_names = max(map(len, labels)) <= 10 and max(map(len, families.groups)) <= 30
    columns = canvas.count_columns(families.ngroups, 1.4 if short_names else 2.0)
    figure, grid = canvas.create_panels(families.ngroups, 0.5 + height * len(competitors), columns, sharey=True)
    for axes, (family, rows) in zip(grid, families, strict=True):
        infinite_counts = []
        for position, competitor in enumerate(competitors):
            values = rows.loc[rows[name] == competitor, "value"].to_numpy()
            infinite_counts.append(int(np.isinf(values).sum()))
            if len(values) > 2 * infinite_counts[-1]:
                _draw_box(axes, np.sort(values), position, canvas.get_colour(competitor))
        if any(infinite_counts):
            annotate_rows(axes, [f"{count} ∞" if count else "" for count in infinite_counts])
        _scale_boxes(axes, rows["value"][np.isfinite(rows["value"])])
        canvas.set_title(axes, family, columns + 1 if columns > 1 else 1)
    label_rows(grid[0], labels)
    canvas.set_labels(figure, label)
    return figure


def _scale_boxes(axes: Axes, values: pd.Series) -> None:
    """Set the x scale. Values that include zero and span over two decades, as gaps often do, get a symlog scale."""
    positive = values[values > 0]
    if not axes.lines:
        axes.set_xticks([])
    elif values.min() == 0 and positive.max() > 100 * positive.min():
        powers = np.arange(np.floor(np.log10(positive.min())), np.ceil(np.log10(positive.max())) + 1)
        axes.set_xscale("symlog", linthresh=10 ** powers[0], linscale=len(powers) / 5)
        ticks = [0, *10 ** powers[: 0 : -len(powers) // 2]]
        axes.set_xticks(ticks, list(map(format_compact_number, ticks)))
        axes.set_xticks([], minor=True)
        axes.set_xlim(-0.3 * 10 ** powers[0], 1.5 * 10 ** powers[-1])
    else:
        set_axis_scale(axes.xaxis, values, 4)


def _draw_box(axes: Axes, sorted_values: np.ndarray, position: int, colour: str) -> None:
    """Draw a Tukey box. Infinite values count towards the quartiles, and are clipped to the finite range."""
    finite = sorted_values[np.isfinite(sorted_values)]
    (box,) = boxplot_stats(np.clip(sorted_values, finite[0], finite[-1]))
    outliers = np.unique(box["fliers"])
    box["fliers"] = outliers[np.linspace(0, len(outliers) - 1, min(len(outliers), MAX_OUTLIERS)).astype(int)]
    low, high = box["q1"], box["q3"]
    axes.hlines(position, box["whislo"], box["whishi"], color="#222222", linewidth=0.7, zorder=1)
    axes.fill_betweenx(
        [position - 0.32, position + 0.32], low, high, facecolor=colour, edgecolor="#222222", linewidth=0.6
    )
    axes.vlines(box["med"], position - 0.32, position + 0.32, color="black", linewidth=1.4)
    axes.plot(box["fliers"], [position] * len(box["fliers"]), "o", color=colour, markersize=1.8)


def plot_ratios(canvas: Canvas, ratios: pd.DataFrame, label: str) -> Figure:
    """Plot one row per family, with a marker per competitor. An infinite ratio is a cross at the right edge."""
    labels, height = canvas.wrap_row_labels(ratios.index)
    figure, (axes,) = canvas.create_panels(1, 0.5 + height * len(ratios))
    finite = ratios.where(np.isfinite(ratios))
    edge = 1.5 * np.fmax(finite.max(axis=None), 1.2)
    for index, name in enumerate(ratios):
        positions = np.arange(len(ratios)) + 0.4 * ((index + 0.5) / ratios.shape[1] - 0.5)
        axes.plot(finite[name], positions, canvas.styles[name]["marker"], color=canvas.get_colour(name), markersize=3.5)
        infinite_positions = positions[np.isinf(ratios[name])]
        axes.plot(
            [edge] * len(infinite_positions), infinite_positions, "x", color=canvas.get_colour(name), markersize=4.5
        )
    label_rows(axes, labels)
    axes.grid(axis="y", color="#EEEEEE")
    set_axis_scale(axes.xaxis, pd.Series([1, edge]))
    canvas.set_labels(figure, label)
    canvas.add_legend(figure, ratios.columns, markers=True)
    return figure


def plot_term_intervals(canvas: Canvas, terms: pd.DataFrame) -> Figure:
    """Plot each term's inclusion frequency, and its coefficient's interval divided by its larger absolute bound."""
    labels, height = canvas.wrap_row_labels(terms["term"], 0.3)
    figure, (left, right) = canvas.create_panels(2, 0.5 + height * len(terms), 2, sharey=True)
    positions, scale = np.arange(len(terms)), terms[["coefficient_low", "coefficient_high"]].abs().max(axis=1)
    left.barh(positions, 100 * terms["frequency"], 0.7, color=COLOURS[0], alpha=0.7)
    left.hlines(positions, 100 * terms["frequency_low"], 100 * terms["frequency_high"], color="#222222", linewidth=0.8)
    label_rows(left, labels)
    left.set(xlim=(0, 101), xticks=[0, 50, 100])
    left.set_xlabel("resamples with\nthe term (%)", fontsize=SMALL_SIZE)
    right.axvline(0, color="#999999", linewidth=0.8)
    right.hlines(positions, terms["coefficient_low"] / scale, terms["coefficient_high"] / scale, color=COLOURS[0])
    right.plot(terms["coefficient"] / scale, positions, "o", color=COLOURS[0], markersize=3)
    right.set(xlim=(-1.05, 1.05), xticks=[-1, 0, 1])
    right.set_xlabel("coefficient over\nits larger bound", fontsize=SMALL_SIZE)
    annotate_rows(right, [f"{median:.3g}" for median in terms["coefficient"]])
    return figure


def plot_test_errors(canvas: Canvas, errors: pd.DataFrame) -> Figure:
    """Plot one panel per data set, in that data set's units. A hollow marker denotes an interleaved test set."""
    data_sets, height = errors.groupby("data_set", sort=False), canvas.wrap_row_labels(errors["family"])[1]
    figure, grid = canvas.create_panels(data_sets.ngroups, 0.5 + height * data_sets.size().max())
    for axes, (name, rows) in zip(grid, data_sets, strict=True):
        faces, rmse = np.where(rows["interleaved"], "white", COLOURS[0]), np.sqrt(rows["mse_test"])
        axes.scatter(rmse, range(len(rows)), 14, faces, edgecolors=COLOURS[0], zorder=2)
        label_rows(axes, canvas.wrap_row_labels(rows["family"])[0])
        axes.grid(axis="y", color="#EEEEEE")
        set_axis_scale(axes.xaxis, rmse, 4)
        canvas.set_title(axes, name, 2)
    canvas.set_labels(figure, canvas.column_labels("rmse_test"))
    return figure
