"""The sections on why problems are hard, and on which settings matter."""

from functools import partial
from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure

from narxsweep.analysis.consistency import consistency
from narxsweep.analysis.importance import compute_importance
from narxsweep.analysis.landscapes import compute_landscapes, list_failure_models
from narxsweep.errors import NarxsweepError
from narxsweep.report.blocks import Chart, Section, Table
from narxsweep.report.figures.panels import Canvas
from narxsweep.report.study import Study

# Beyond these a report would be slow; `compute_landscapes` has no such limit.
MAX_PROBLEMS, MAX_CANDIDATES = 24, 20
MIN_RUNS = 100


def build_landscape_section(study: Study) -> Section:
    section, searches, problems = Section("Why problems are hard"), study.searches, study.problems
    if searches is None or len(problems) > MAX_PROBLEMS or problems["n_candidates"].max() > MAX_CANDIDATES:
        return section
    rates = consistency(searches)
    if rates["runs"].sum() < MIN_RUNS or not (rates["rate"] < 1).any():
        return section
    try:
        landscapes, failures = compute_landscapes(searches), list_failure_models(searches)
    except NarxsweepError:  # the data is gone, or the data or the criterion is the user's code
        return section
    points = rates[["problem_id", "algorithm", "rate"]].merge(landscapes)
    caption = (
        "Each problem's success rate against the share of all subsets from which steepest descent finds the optimum."
    )
    section.blocks += [
        Chart("landscapes", caption, partial(_plot_success_by_basin, points=points)),
        Table("landscapes", "Each problem's landscape.", landscapes.drop(columns=["basin_low", "basin_high", "r_hat"])),
        Table("failure_models", "The models in which unsuccessful runs ended.", failures),
    ]
    return section


def _plot_success_by_basin(canvas: Canvas, points: pd.DataFrame) -> Figure:
    figure = Figure((canvas.width, 0.6 * canvas.width), layout="constrained")
    axes = figure.subplots()
    for marker, (algorithm, own) in zip(cycle("osD^v<>"), points.groupby("algorithm", sort=False)):
        axes.plot(
            100 * own["global_basin_share"],
            100 * own["rate"],
            marker,
            label=str(algorithm).replace("$", r"\$"),
            alpha=0.7,
        )
    axes.set(xlabel="basin of the optimum (%)", ylabel="success (%)", xlim=(-3, 103), ylim=(-3, 103))
    axes.legend(frameon=False)
    return figure


def build_importance_section(study: Study) -> Section:
    section = Section("Which settings matter")
    if study.searches is None or not any(study.swept.values()):
        return section
    if not (table := compute_importance(study.searches).dropna(subset="importance")).empty:
        caption = (
            "Each setting's and each pair's share of the variance of the success rate, without the noise between seeds."
        )
        section.blocks.append(Table("importance", caption, table))
    return section
