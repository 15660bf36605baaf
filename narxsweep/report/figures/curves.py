"""Progress against evaluations, generations and model size."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from narxsweep.report.figures.panels import SMALL_SIZE, Canvas, format_compact_number, set_axis_scale, set_log_ticks
from narxsweep.utils.plot_style import COLOURS

MIN_GAP = 1e-6
MAX_MARKED_GENERATIONS = 30
MAX_LINEAR_GENERATIONS = 300


def plot_run_lengths(canvas: Canvas, steps: pd.DataFrame, max_evaluations: pd.Series) -> Figure:
    """Plot each algorithm's run-length distribution, up to its entry in `max_evaluations`."""
    figure, (axes,) = canvas.create_panels(1, 2.1)
    for name, end in max_evaluations.items():
        rows = steps[steps["algorithm"] == name]
        percentages = [0, *(100 * rows["share"])]
        axes.step(
            [1, *rows["evaluations"], end],
            [*percentages, percentages[-1]],
            where="post",
            lw=1.1,
            **canvas.get_line_style(name),
        )
    axes.set(xscale="log", xlim=(max(steps["evaluations"].min() / 2, 1), 1.5 * max_evaluations.max()), ylim=(-2, 102))
    set_log_ticks(axes.xaxis, 7)
    canvas.set_labels(figure, "evaluations", "runs that succeeded (%)")
    canvas.add_legend(figure, max_evaluations.index)
    return figure


def plot_rate_profiles(canvas: Canvas, table: pd.DataFrame) -> Figure:
    """Plot each algorithm's success rates in descending order, for studies with too many families to label."""
    figure, (axes,) = canvas.create_panels(1, 2.1)
    for name, rates in table.groupby("algorithm", sort=False)["rate"]:
        axes.step(
            np.arange(len(rates)) + 1, 100 * np.sort(rates)[::-1], where="mid", lw=1.1, **canvas.get_line_style(name)
        )
    axes.set_ylim(-2, 102)
    canvas.set_labels(figure, "problems, from the easiest to the hardest", "success rate (%)")
    canvas.add_legend(figure, table["algorithm"])
    return figure


def plot_convergence(canvas: Canvas, curves: pd.DataFrame, label: str) -> Figure:
    """Plot one panel per family. A zero gap is drawn at a floor below the smallest positive gap."""
    families = curves.groupby("family", sort=False)
    columns = canvas.count_columns(families.ngroups, 1.45 if canvas.width < 5 else 2.0)
    extra_height = 0.4 if max(map(len, families.groups)) > 44 else 0  # for titles of several lines
    figure, grid = canvas.create_panels(
        families.ngroups, (1.55 if families.ngroups > 2 else 2.1) + extra_height, columns
    )
    for axes, (family, rows) in zip(grid, families, strict=True):
        gaps = rows[["gap_low", "gap", "gap_high"]].replace(np.inf, np.nan)
        min_gap = np.fmax(gaps[gaps > 0].min(axis=None), MIN_GAP)
        floor = 10 ** (np.floor(np.log10(min_gap)) - 1)
        for name, curve in gaps.clip(lower=floor).groupby(rows["algorithm"], sort=False):
            style, evaluations = canvas.get_line_style(name), rows["evaluations"][curve.index]
            axes.plot(evaluations, curve["gap"], linewidth=1, **style)
            axes.fill_between(evaluations, curve["gap_low"], curve["gap_high"], color=style["color"], alpha=0.18, lw=0)
        powers = np.arange(round(np.log10(floor)), np.log10(np.fmax(gaps.max(axis=None), min_gap)) + 1)
        ticks = 10.0 ** powers[:: -(-len(powers) // 5)]
        axes.set(xscale="log", yscale="log", ylim=(floor / 2, 1.5 * 10 ** powers[-1]))
        axes.set_yticks(ticks, ["0", *map(format_compact_number, ticks[1:])])
        axes.set_yticks([], minor=True)
        set_log_ticks(axes.xaxis, 4)
        canvas.set_title(axes, family, columns, 5)
    canvas.set_labels(figure, "evaluations", label)
    canvas.add_legend(figure, curves["algorithm"])
    return figure


def plot_history(canvas: Canvas, history: pd.DataFrame) -> Figure:
    """Plot one row of panels per problem: the objective and the error index."""
    problems = history.groupby("problem", sort=False)
    figure, grid = canvas.create_panels(2 * problems.ngroups, 1.6, 2)
    for row, (problem, rows) in enumerate(problems):
        measures = {"score": "objective", "error_index": "error index"}
        for axes, (column, label) in zip(grid[2 * row :], measures.items(), strict=False):
            for name, curve in rows.groupby("algorithm", sort=False):
                marker = "." if len(curve) <= MAX_MARKED_GENERATIONS else ""
                axes.plot(curve["generation"], curve[column], lw=1, ms=3, **canvas.get_line_style(name, marker=marker))
            set_axis_scale(axes.yaxis, rows[column])
            if rows["generation"].max() > MAX_LINEAR_GENERATIONS:
                axes.set_xscale("log")
                set_log_ticks(axes.xaxis, 4)
            else:
                axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
            axes.set_ylabel(label, fontsize=SMALL_SIZE)
            canvas.set_title(axes, problem, 2)
    canvas.set_labels(figure, "generation")
    canvas.add_legend(figure, history["algorithm"])
    return figure


def plot_fronts(canvas: Canvas, front: pd.DataFrame) -> Figure:
    problems = front.groupby("problem", sort=False)
    columns = canvas.count_columns(problems.ngroups, 1.45)
    figure, grid = canvas.create_panels(problems.ngroups, 1.7, columns)
    for axes, (problem, rows) in zip(grid, problems, strict=True):
        axes.step(rows["n_terms"], rows["error_index"], "o-", where="post", color=COLOURS[0], markersize=3, lw=1)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
        set_axis_scale(axes.yaxis, rows["error_index"])
        canvas.set_title(axes, problem, columns)
    canvas.set_labels(figure, canvas.column_labels("n_terms"), canvas.column_labels("error_index"))
    return figure


def plot_median_fronts(canvas: Canvas, curves: pd.DataFrame) -> Figure:
    """Plot each algorithm's `error` by model size, over a band that marks the reference front (column `least`)."""
    problems = curves.replace(np.inf, np.nan).groupby("problem", sort=False)
    columns = canvas.count_columns(problems.ngroups, 1.45)
    figure, grid = canvas.create_panels(problems.ngroups, 1.8, columns)
    for axes, (problem, rows) in zip(grid, problems, strict=True):
        reference = rows.drop_duplicates("n_terms")
        axes.step(reference["n_terms"], reference["least"], where="post", color="0.82", lw=4)
        for name, curve in rows.groupby("algorithm", sort=False):
            axes.step(curve["n_terms"], curve["error"], where="post", lw=1, **canvas.get_line_style(name))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
        set_axis_scale(axes.yaxis, pd.concat([rows["error"], rows["least"]]).dropna())
        canvas.set_title(axes, problem, columns)
    canvas.set_labels(figure, canvas.column_labels("n_terms"), "error")
    canvas.add_legend(figure, curves["algorithm"])
    return figure
