"""The views of the filtered runs' statistics."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from dash import html

from narxsweep.analysis.accuracy import model_errors
from narxsweep.analysis.consistency import consistency, list_optimisers, success
from narxsweep.analysis.convergence import convergence
from narxsweep.analysis.effort import run_lengths
from narxsweep.analysis.filtering import MAX_LISTED_VALUES, FilteredRuns
from narxsweep.analysis.importance import compute_importance
from narxsweep.analysis.labels import is_task_only
from narxsweep.analysis.landscapes import compute_landscapes
from narxsweep.dashboard.components import (
    LABELS,
    create_choice,
    create_error_bars,
    create_graph,
    create_note,
    create_statistics_table,
    escape_label,
    get_colour,
)
from narxsweep.dashboard.query import Query
from narxsweep.errors import NarxsweepError
from narxsweep.report.formatting import format_selection_note, format_setting
from narxsweep.report.study import select_evenly

type View = Callable[[FilteredRuns, Query], list[Any]]

MAX_CONVERGENCE_PANELS = 4
MAX_LANDSCAPES = 12
MAX_LINES = 2000
JITTER = 0.04  # of an axis, so that lines through the same value do not hide each other
MAX_CURVE_POINTS = 1000
MAX_IMPORTANCE_BARS = 12
_PERCENT_AXIS = {"title": "success (%)", "range": [-3, 103]}


def render_success(runs: FilteredRuns, query: Query) -> list[Any]:
    if not list_optimisers(runs):
        note = "None of these methods minimises a criterion, so success is not defined. These are their median errors."
        return [create_note(note), create_statistics_table(model_errors(runs))]
    options = {"problem": "family"} | {
        LABELS(name): name
        for name, (_, values) in runs.settings.items()
        if name not in ("algorithm", "status") and values.nunique() <= MAX_LISTED_VALUES
    }
    by = query.get_value("by") if query.get_value("by") in options.values() else "family"
    overall, rates = (_select_searches(runs, success(runs, keys)) for keys in ((), by))
    rates = rates.sort_values(by, kind="stable") if pd.api.types.is_numeric_dtype(rates[by]) else rates
    traces = [
        _create_trace(runs, name, own[by].map(format_setting).map(escape_label), 100 * own["rate"], mode="markers")
        | {"error_y": create_error_bars(own, "rate", 100), "offsetgroup": escape_label(name)}
        for name, own in rates.groupby("algorithm", sort=False)
    ]
    links = {text: query.format_search(by=name) for text, name in options.items()}
    return [
        create_note("A run succeeds when it finds its problem's best known model. Intervals are 95 %."),
        create_statistics_table(overall),
        create_choice("Success by", links, LABELS(by)),
        create_graph(traces, {"type": "category"}, _PERCENT_AXIS, scattermode="group", scattergap=0.6),
    ]


def render_convergence(runs: FilteredRuns, _: Query) -> list[Any]:
    problems = _require_searches(runs)
    families = select_evenly(problems["family"], MAX_CONVERGENCE_PANELS)
    shown = runs.restrict_problems(problems["problem_id"][problems["family"].isin(families)])
    note = "How far the best cost so far is above the best known: the median of the runs, in a band of their quartiles."
    children: list[Any] = [create_note(note + format_selection_note(len(families), problems["family"].nunique()))]
    for family, curves in _select_searches(runs, convergence(shown)).groupby("family", sort=False):
        traces = []
        for name, own in curves.groupby("algorithm", sort=False):
            median, low, high = (
                _create_trace(runs, name, own["evaluations"], 100 * own[key]) for key in ("gap", "gap_low", "gap_high")
            )
            band = {"line": {"width": 0}, "showlegend": False, "hoverinfo": "skip"}
            traces += [
                low | band,
                high | band | {"fill": "tonexty", "fillcolor": median["line"]["color"] + "30"},
                median,
            ]
        x, y = {"title": "evaluations", "type": "log"}, {"title": "gap (%)", "type": "log"}
        graph = create_graph(traces, x, y, title={"text": escape_label(family), "font": {"size": 13}}, height=300)
        children.append(html.Div(graph, className="half"))
    return [*children, create_note("A curve ends where its gap reaches 0, which a logarithmic axis cannot show.")]


def render_run_lengths(runs: FilteredRuns, _: Query) -> list[Any]:
    _require_searches(runs)
    if (steps := _select_searches(runs, run_lengths(runs))).empty:
        raise NarxsweepError("None of these runs succeeded, so there are no run lengths.")
    traces = []
    for name, own in steps.groupby("algorithm", sort=False):
        own = own.iloc[np.unique(np.geomspace(1, len(own), MAX_CURVE_POINTS).round().astype(int)) - 1]
        trace = _create_trace(runs, name, own["evaluations"], 100 * own["share"])
        traces.append(trace | {"line": trace["line"] | {"shape": "hv"}, "mode": "lines" if len(own) > 1 else "markers"})
    note = create_note("The share of runs that have succeeded within each number of evaluations.")
    return [note, create_graph(traces, {"title": "evaluations", "type": "log"}, _PERCENT_AXIS, height=460)]


def render_parallel_coordinates(runs: FilteredRuns, _: Query) -> list[Any]:
    _require_searches(runs)
    settings = [name for name in runs.settings if name not in ("algorithm", "status")]
    rates = _select_searches(runs, success(runs, settings))
    shown = rates.iloc[np.unique(np.linspace(0, len(rates) - 1, MAX_LINES).round().astype(int))].sort_values("rate")
    dimensions = [_create_dimension(name, shown[name]) for name in ("algorithm", *settings)]
    percent = (100 * shown["rate"]).tolist()
    dimensions.append({"label": "success (%)", "values": percent, "range": [0, 100]})
    line = {"color": percent, "colorscale": "Viridis", "cmin": 0, "cmax": 100}
    note = "Each line is one combination of settings. Drag along an axis to highlight a range."
    trace = {"type": "parcoords", "dimensions": dimensions, "line": line}
    return [
        create_note(note + format_selection_note(len(shown), len(rates))),
        create_graph([trace], {}, {}, margin={"l": 70, "r": 50, "t": 60, "b": 30}, height=460),
    ]


def render_importance(runs: FilteredRuns, _: Query) -> list[Any]:
    _require_searches(runs)
    if (table := _select_searches(runs, compute_importance(runs)).dropna(subset="importance")).empty:
        raise NarxsweepError("Success does not vary with any setting among these runs.")
    order = table.groupby("setting")["importance"].max().nlargest(MAX_IMPORTANCE_BARS).index
    traces = [
        _create_trace(runs, name, own["setting"].map(escape_label), 100 * own["importance"])
        | {"type": "bar", "error_y": create_error_bars(own, "importance", 100)}
        for name, own in table[table["setting"].isin(order)].groupby("algorithm", sort=False)
    ]
    x = {"type": "category", "categoryarray": list(map(escape_label, order))}
    return [
        create_note("Each setting's share of the variance of the success rate. A colon joins a pair that interacts."),
        create_graph(traces, x, {"title": "share of the variance (%)"}),
        create_statistics_table(table),
    ]


def render_landscape(runs: FilteredRuns, _: Query) -> list[Any]:
    problems = _require_searches(runs)
    shown = runs.restrict_problems(select_evenly(problems["problem_id"], MAX_LANDSCAPES))
    landscapes = compute_landscapes(shown)
    points = _select_searches(runs, consistency(shown))[["problem_id", "algorithm", "rate"]].merge(landscapes)
    traces = [
        _create_trace(runs, name, 100 * own["global_basin_share"], 100 * own["rate"], mode="markers")
        | {"text": own["problem"].map(escape_label).tolist()}
        for name, own in points.groupby("algorithm", sort=False)
    ]
    note = "Each problem's success against the share of all subsets from which steepest descent finds the optimum."
    return [
        create_note(note + format_selection_note(len(landscapes), len(problems))),
        create_graph(traces, {"title": "basin of the optimum (%)", "range": [-3, 103]}, _PERCENT_AXIS),
        create_statistics_table(landscapes.drop(columns=["basin_low", "basin_high", "r_hat"])),
    ]


def _require_searches(runs: FilteredRuns) -> pd.DataFrame:
    """Return the problems of searches. Raise NarxsweepError if there are none."""
    if not list_optimisers(runs):
        raise NarxsweepError("This view is of searches that minimise a criterion, and these runs have none.")
    return runs.current_problems[~is_task_only(runs.current_problems)]


def _select_searches(runs: FilteredRuns, table: pd.DataFrame) -> pd.DataFrame:
    table = table[table["algorithm"].isin(list_optimisers(runs))]
    return table[table["runs"] > 0] if "runs" in table else table


def _create_trace(runs: FilteredRuns, name: object, x: pd.Series, y: pd.Series, mode: str = "lines") -> dict[str, Any]:
    """Return an algorithm's trace. Its colour does not depend on the filters."""
    planned = (variant for sweep in runs.sweeps for variant in sweep.variants.values())
    colour, label = get_colour(name, list(dict.fromkeys(planned))), escape_label(name)
    style = {"mode": mode, "line": {"color": colour}, "marker": {"color": colour, "size": 8}}
    return {"name": label, "legendgroup": label, "x": x.tolist(), "y": y.tolist()} | style


def _create_dimension(name: str, values: pd.Series) -> dict[str, Any]:
    label = {"label": escape_label(LABELS(name))}
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > MAX_LISTED_VALUES:
        return label | {"values": values.astype(float).tolist()}
    codes, distinct = pd.factorize(values, sort=True, use_na_sentinel=False)
    texts = [escape_label("-" if pd.isna(value) else format_setting(value)) for value in distinct]
    jittered = codes + np.random.default_rng(0).uniform(-JITTER, JITTER, len(codes)) * max(len(texts) - 1, 1)
    return label | {"values": jittered.tolist(), "tickvals": list(range(len(texts))), "ticktext": texts}
