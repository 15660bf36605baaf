"""Rates and ranks, with their uncertainty."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from narxsweep.report.figures.panels import (
    CHARACTERS_PER_INCH,
    LABEL_SIZE,
    LINE_HEIGHT,
    SMALL_SIZE,
    Canvas,
    annotate_rows,
    compute_error_bars,
    label_rows,
    set_axis_scale,
    wrap_label,
)
from narxsweep.report.formatted_tables import is_numeric
from narxsweep.report.formatting import format_percent, format_setting
from narxsweep.utils.plot_style import format_label

MAX_LABELLED_LEVELS = 6
_BAR_STYLE: dict[str, Any] = {
    "height": 0.7,
    "alpha": 0.7,
    "error_kw": {"ecolor": "black", "elinewidth": 0.8, "capsize": 2},
}
_POINT_STYLE: dict[str, Any] = {"markersize": 3, "linewidth": 1, "elinewidth": 0.7, "capsize": 1.5}


def plot_rate_bars(canvas: Canvas, table: pd.DataFrame, name: str, label: str) -> Figure:
    """Plot one bar per competitor. `name` is the column that identifies the competitors."""
    table = table.set_index(name).loc[canvas.sort_names(table[name])]
    labels, height = canvas.wrap_row_labels(table.index)
    figure, (axes,) = canvas.create_panels(1, 0.4 + (height + 0.04) * len(table))
    colours = list(map(canvas.get_colour, table.index))
    axes.barh(
        range(len(table)), 100 * table["rate"], xerr=compute_error_bars(table, "rate"), color=colours, **_BAR_STYLE
    )
    label_rows(axes, labels)
    axes.set_xlim(0, 101)
    annotate_rows(axes, list(map(format_percent, table["rate"])))
    canvas.set_labels(figure, label)
    return figure


def plot_consistency_bars(canvas: Canvas, table: pd.DataFrame, label: str = "success rate (%)") -> Figure:
    """Plot one panel per algorithm, side by side, with one bar per family."""
    families, algorithms = pd.Index(table["family"].unique()), canvas.sort_names(table["algorithm"])
    labels, height = canvas.wrap_row_labels(families)
    figure, grid = canvas.create_panels(len(algorithms), 0.5 + height * len(families), len(algorithms), sharey=True)
    for axes, name in zip(grid, algorithms, strict=True):
        rows = table[table["algorithm"] == name]
        positions = families.get_indexer(rows["family"])
        axes.barh(
            positions,
            100 * rows["rate"],
            xerr=compute_error_bars(rows, "rate"),
            color=canvas.get_colour(name),
            **_BAR_STYLE,
        )
        for position in positions[(rows["rate"] == 0) & (rows["trials"] <= 1)]:
            axes.text(2, position, "0", va="center", fontsize=SMALL_SIZE)
        axes.set(xlim=(0, 102), xticks=[0, 50, 100])
        canvas.set_title(axes, name, 2 * len(grid))
    label_rows(grid[0], labels)
    canvas.set_labels(figure, label)
    return figure


def plot_rate_curves(canvas: Canvas, panels: Mapping[tuple[str, str], pd.DataFrame], level: str, label: str) -> Figure:
    """Plot each method's rate against the setting `level`, with one panel per (row name, column name) key.

    If the keys form a full grid that fits the width, only its edges are labelled. Otherwise each panel's title has both
    names.
    """
    row_count, column_count = (len(set(names)) for names in zip(*panels, strict=True))
    is_grid = (
        min(row_count, column_count) > 1
        and row_count * column_count == len(panels)
        and canvas.count_columns(column_count, 0.95) == column_count
    )
    columns = column_count if is_grid else canvas.count_columns(len(panels), 1.4)
    titles = [", ".join(filter(None, names)) for names in panels]
    if is_grid:
        titles = [column if index < columns else "" for index, (_, column) in enumerate(panels)]
    lines = max(wrap_label(title, canvas.width / columns - 0.3, 4).count("\n") + 1 for title in titles)
    height = (2.1 if len(panels) == 1 else 1.15) + LINE_HEIGHT * lines
    figure, grid = canvas.create_panels(len(panels), height, columns, sharex=True, sharey=True)
    all_rows = pd.concat(panels.values())
    methods = canvas.sort_names(all_rows["method"])
    for axes, title, ((row_name, _), rows) in zip(grid, titles, panels.items(), strict=True):
        if is_grid and grid.index(axes) % columns == 0:
            axes.set_ylabel(wrap_label(row_name, height, 3), fontsize=SMALL_SIZE)
        get_position = _configure_level_axis(axes, all_rows[level], canvas.width / columns)
        for method_index, name in enumerate(methods):
            method_rows = rows[rows["method"] == name]
            method_rows = method_rows.assign(position=method_rows[level].map(get_position)).sort_values("position")
            # Methods are offset horizontally, so that equal rates and their intervals do not overlap.
            shift = min(2.0, 9 / len(methods)) * (method_index - (len(methods) - 1) / 2) / 72
            transform = axes.transData + ScaledTranslation(shift, 0, figure.dpi_scale_trans)
            axes.errorbar(
                method_rows["position"],
                100 * method_rows["rate"],
                compute_error_bars(method_rows, "rate"),
                transform=transform,
                **_POINT_STYLE,
                **canvas.styles[name],
            )
        axes.set(ylim=(-4, 104), yticks=[0, 50, 100])
        axes.grid(axis="y", color="#EEEEEE")
        canvas.set_title(axes, title, columns, 4)
    canvas.set_labels(figure, canvas.column_labels(level), label)
    canvas.add_legend(figure, methods, markers=True)
    return figure


def plot_setting_effects(canvas: Canvas, effects: pd.DataFrame) -> Figure:
    """Plot success rates with intervals, in one panel per algorithm and setting."""
    settings = effects.groupby(["algorithm", "setting"], sort=False)
    columns = canvas.count_columns(settings.ngroups, 1.4)
    figure, grid = canvas.create_panels(settings.ngroups, 1.6, columns, sharey=True)
    for axes, ((name, setting), rows) in zip(grid, settings, strict=True):
        values = rows["value"].infer_objects()
        positions = values.map(_configure_level_axis(axes, values, canvas.width / columns))
        axes.errorbar(
            positions,
            100 * rows["rate"],
            compute_error_bars(rows, "rate"),
            fmt="o",
            color=canvas.get_colour(name),
            **_POINT_STYLE,
        )
        axes.set_ylim(-4, 104)
        axes.set_xlabel(wrap_label(canvas.column_labels(setting), canvas.width / columns - 0.4), fontsize=SMALL_SIZE)
        canvas.set_title(axes, name, columns)
    figure.supylabel("success rate (%)", fontsize=LABEL_SIZE)
    return figure


def _configure_level_axis(axes: Axes, values: pd.Series, inches: float) -> Callable[[Any], float]:
    """Set up the x axis for a setting's `values`, and return a function that maps a value to its position.

    Two or more distinct numbers get a numeric scale; other values get a categorical one.
    """
    is_numeric_axis = is_numeric(values) and values.notna().all()
    levels = (values.sort_values() if is_numeric_axis else values).drop_duplicates()
    if is_numeric_axis and len(levels) > 1:
        axes.update_datalim([(levels.min(), 0), (levels.max(), 100)])
        axes.margins(x=0.12)
        axes.autoscale_view()
        set_axis_scale(axes.xaxis, levels, 4)
        axis_fractions = axes.transLimits.transform(axes.transScale.transform(np.column_stack([levels, levels])))[:, 0]
        max_characters = np.diff(axis_fractions).min() * (inches - 0.4) * CHARACTERS_PER_INCH
        if len(levels) <= MAX_LABELLED_LEVELS and max_characters > levels.map(format_setting).str.len().max():
            axes.set_xticks(levels, list(map(format_setting, levels)))
        axes.set_xlim(axes.get_xlim())
        return float
    texts = [format_label(format_setting(level), 14) for level in levels]
    step = -(-len(texts) // int(inches * 6))
    rotate_labels = len(texts) * (max(map(len, texts)) + 1) > (inches - 0.4) * CHARACTERS_PER_INCH
    axes.set_xticks(range(0, len(texts), step), texts[::step], rotation=90 if rotate_labels else 0)
    axes.set_xlim(-0.5, len(texts) - 0.5)
    positions = {format_setting(level): position for position, level in enumerate(levels)}
    return lambda value: positions[format_setting(value)]


def plot_critical_difference(canvas: Canvas, ranks: pd.DataFrame, name: str) -> Figure:
    """Plot Demšar's diagram: a thick line joins competitors whose mean ranks do not differ significantly."""
    means, difference = ranks["mean_rank"].to_numpy(), ranks["critical_difference"].iloc[0]
    count, cliques = len(means), find_rank_cliques(means, difference)
    half, top = (count + 1) // 2, 0.5 * len(cliques) + 1
    labels, height = canvas.wrap_row_labels(
        (f"{competitor} ({mean:.2f})" for competitor, mean in zip(ranks[name], means, strict=True)), 0.3
    )
    figure, (axes,) = canvas.create_panels(1, 0.4 + height * (top + half))
    margin = 0.05 * count
    for position, (label, mean) in enumerate(zip(labels, means, strict=True)):
        left = position < half
        depth, edge = top + (position if left else count - 1 - position), 1 - margin if left else count + margin
        axes.plot([mean, mean, edge], [0, depth, depth], color="#555555", linewidth=0.8, clip_on=False)
        offset, side = (-2, "right") if left else (2, "left")
        axes.annotate(
            label, (edge, depth), (offset, 0), textcoords="offset points", ha=side, va="center", size=SMALL_SIZE
        )
    for row, (first, last) in enumerate(cliques):
        axes.plot(means[[first, last]], [0.5 * (row + 1)] * 2, color="black", linewidth=2.5, solid_capstyle="round")
    ticks = range(1, count + 1, -(-count // 9))
    axes.set(xlim=(1 - margin, count + margin), ylim=(top + half - 0.5, 0), xticks=ticks, yticks=[])
    axes.xaxis.set(ticks_position="top", label_position="top")
    axes.tick_params(labelbottom=False)
    canvas.set_labels(figure, f"mean rank (critical difference {difference:.2f})")
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)
    return figure


def find_rank_cliques(means: np.ndarray, difference: float) -> list[tuple[int, int]]:
    """Return the first and last index of each maximal range of ascending `means` that spans less than `difference`."""
    last_indices = (np.searchsorted(means, means + difference) - 1).tolist()
    return [(first, last) for first, last in enumerate(last_indices) if last > max([first, *last_indices[:first]])]
