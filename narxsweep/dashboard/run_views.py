"""The table of runs, the page of one run, and the CSV file of a selection."""

from base64 import b64encode
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from dash import dcc, html

from narxsweep.analysis.filtering import FilteredRuns
from narxsweep.dashboard.components import LABELS, create_graph, create_note, create_statistics_table, create_table
from narxsweep.dashboard.query import Query
from narxsweep.errors import NarxsweepError
from narxsweep.report.formatted_tables import is_numeric
from narxsweep.report.formatting import format_cell
from narxsweep.report.output import format_csv, render_image
from narxsweep.sweep.storage.schema import OK

PAGE_SIZE = 25
CSV_CHUNK_ROWS = 20_000
_MEASURES = ["status", "success", "gap", "n_terms", "evaluations", "mse_free_run_test"]


def select_run_columns(runs: FilteredRuns) -> pd.DataFrame:
    settings = [name for name in runs.settings if name in runs.algorithm_settings]
    table = runs.select(["run_id", "problem_id", "algorithm", *settings, "seed", *_MEASURES])
    labels = runs.problems.set_index("problem_id")["problem"].astype("category")
    table.insert(1, "problem", labels.reindex(table.pop("problem_id")).array)
    return table


def iterate_csv_chunks(table: pd.DataFrame) -> Iterator[str]:
    yield format_csv(table.iloc[:0])
    for start in range(0, len(table), CSV_CHUNK_ROWS):
        yield format_csv(table.iloc[start : start + CSV_CHUNK_ROWS], has_header=False)


def render_runs(runs: FilteredRuns, query: Query) -> list[Any]:
    table, sort = select_run_columns(runs).dropna(axis=1, how="all"), query.get_value("sort")
    order, n_pages = table.index, -(-len(table) // PAGE_SIZE)
    if (column := sort.removeprefix("-")) in table:
        order = table[column].sort_values(ascending=column == sort, kind="stable").index
    page = min(max(int(text) if (text := query.get_value("page")).isdecimal() else 1, 1), n_pages)
    shown = table.loc[order[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]].astype(object)
    headings = [
        dcc.Link(
            LABELS(name) + {name: " ▲", f"-{name}": " ▼"}.get(sort, ""),
            query.format_search(sort=f"-{name}" if sort == name else name, page=None),
        )
        for name in table
    ]
    rows = [
        [dcc.Link(run_id[:8], query.format_search(run=run_id)), *map(format_cell, values)]
        for run_id, *values in shown.itertuples(index=False)
    ]
    pages = {"Previous": page - 1, "Next": page + 1}
    links = [dcc.Link(text, query.format_search(page=str(n))) for text, n in pages.items() if 1 <= n <= n_pages]
    return [
        html.P([f"Page {page:,} of {n_pages:,}. A heading sorts; an id opens the run.", *links], className="choice"),
        create_table(headings, rows, [is_numeric(table[name]) for name in table]),
    ]


def render_run(runs: FilteredRuns, query: Query) -> list[Any]:
    run = runs.run(query.get_value("run"))
    labels = runs.problems.set_index("problem_id")["problem"]
    settings = {name: run[name] for name in ("seed", *runs.algorithm_settings) if run[name] is not None}
    children: list[Any] = [
        html.P(dcc.Link("Back to the runs", query.format_search(run=None))),
        html.H2(f"{run['algorithm']} on {labels.get(run['problem_id'], run['problem_id'])}"),
        create_note(f"Run {run['run_id']}: {LABELS.format_settings(settings)}."),
    ]
    if run["status"] != OK:
        return [*children, html.Pre(f"Status: {run['status']}\n{run['error']}", className="error")]
    try:
        children.extend(_iterate_model_components(runs, run))
    except NarxsweepError as error:
        children.append(create_note(str(error)))
    if run["trace_score"]:
        x, y = [*run["trace_evaluations"], run["evaluations"]], [*run["trace_score"], run["trace_score"][-1]]
        trace = {"x": x, "y": y, "line": {"shape": "hv"}, "mode": "lines+markers"}
        axes = {"title": "evaluations", "type": "log"}, {"title": f"best {run['criterion']} so far"}
        children += [html.H3("Trace"), create_graph([trace], *axes, showlegend=False, height=280)]
    return children


def _iterate_model_components(runs: FilteredRuns, run: Mapping[str, Any]) -> Iterator[Any]:
    """Yield the equation, and then the validation, which needs the data and never runs stored code."""
    from narxsweep.analysis.best_models import load_run_model
    from narxsweep.analysis.stored_validation import validate_on_problem  # loads Numba, which no other view needs

    model = load_run_model(runs, run["run_id"])
    yield html.Pre(model.equation() if run["terms"] else str(model))
    validation, rows, _ = validate_on_problem(runs, model, run["problem_id"])
    image = b64encode(render_image(validation.figure(), "svg")).decode()
    yield html.H3(f"Validation on the {rows} rows")
    yield create_note(validation.format_verdict())
    yield html.Img(src=f"data:image/svg+xml;base64,{image}", alt="Predictions, residuals and correlation tests")
    yield create_statistics_table(validation.to_pandas().reset_index())
