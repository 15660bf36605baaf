"""The page's layout, and the callbacks that keep it in step with the URL and the results directory."""

from collections.abc import Callable
from typing import Any

from dash import ALL, Dash, Input, Output, State, ctx, dcc, html, no_update
from flask import Response, request

from narxsweep.dashboard import run_views, views
from narxsweep.dashboard.components import LABELS, create_note
from narxsweep.dashboard.query import FILTER_PREFIX, Query
from narxsweep.dashboard.source import Source
from narxsweep.errors import NarxsweepError
from narxsweep.utils.text import format_count

POLL_INTERVAL = 2000  # milliseconds
VIEWS: dict[str, tuple[str, views.View]] = {
    "success": ("Success", views.render_success),
    "convergence": ("Convergence", views.render_convergence),
    "run_lengths": ("Run lengths", views.render_run_lengths),
    "parallel": ("Parallel coordinates", views.render_parallel_coordinates),
    "importance": ("Importance", views.render_importance),
    "landscape": ("Landscape", views.render_landscape),
    "runs": ("Runs", run_views.render_runs),
}
_FILTERS = {"setting": ALL}


def create_app(source: Source) -> Dash:
    app = Dash(__name__, title="narxsweep", update_title="", suppress_callback_exceptions=True, eager_loading=False)
    app.layout = [
        dcc.Location(id="url", refresh=False),
        dcc.Interval(id="poll", interval=POLL_INTERVAL),
        dcc.Store(id="version"),
        dcc.Store(id="options"),
        html.Header([html.H1(source.directory.resolve().name), html.Div(id="progress")]),
        html.Aside(id="filters"),
        html.Main([html.Nav(id="tabs"), html.Div("Loading the runs…", id="view")]),
    ]

    def register(*dependencies: Any, **options: Any) -> Callable[[Callable[..., Any]], Any]:
        """Register a callback that takes `source` first, and holds its lock."""

        def decorate(function: Callable[..., Any]) -> Any:
            def call(*arguments: Any) -> Any:
                with source.lock:
                    return function(source, *arguments)

            return app.callback(*dependencies, **options)(call)

        return decorate

    stores = [("version", "data"), ("options", "data")]
    outputs = [Output("progress", "children"), *(Output(*store) for store in stores)]
    register(*outputs, Input("poll", "n_intervals"), *(State(*store) for store in stores))(_update_progress)
    register(Output("filters", "children"), Input("options", "data"), State("url", "search"))(_render_filters)
    outputs = [Output("tabs", "children"), Output("view", "children")]
    register(*outputs, Input("url", "search"), Input("version", "data"))(_render_view)
    linked: list[tuple[Any, str]] = [("url", "search"), (_FILTERS, "value")]
    app.callback(*(Output(*each) for each in linked), *(Input(*each) for each in linked), prevent_initial_call=True)(
        _synchronise_url
    )
    app.server.add_url_rule("/runs.csv", "csv", lambda: _create_csv_response(source))
    return app


def _update_progress(source: Source, _: int, version: int | None, options: Any) -> tuple[Any, Any, Any]:
    try:
        snapshot = source.get_snapshot(refresh=True)
    except (NarxsweepError, OSError) as error:
        return html.P(str(error), className="error"), 0 if version is None else no_update, no_update
    if (status := snapshot.status) is None:
        progress: list[Any] = [
            html.P(f"{source.directory} has no results yet. This page updates when a sweep stores some.")
        ]
    else:
        sentences = status._replace(seconds_since_last_row=None).format_sentences()
        progress = [html.Progress(value=str(status.planned - status.left), max=status.planned), " ".join(sentences)]
        if status.failed:
            has_filter = snapshot.runs and "status" in snapshot.runs.settings
            progress.append(dcc.Link("Show the failed runs", "?view=runs" + "&f.status=failed" * bool(has_filter)))
    if snapshot.version == version:
        return progress, no_update, no_update
    new_options = [list(pair) for pair in snapshot.runs.list_filter_options().items()] if snapshot.runs else []
    return progress, snapshot.version, no_update if new_options == options else new_options


def _render_filters(_: Source, options: list[tuple[str, list[str]]] | None, search: str) -> list[Any]:
    filters = Query.parse(search).filters
    children: list[Any] = [html.H2("Filters")] * bool(options)
    for name, values in options or []:
        selected = filters.get(name, [])
        choices = list(dict.fromkeys([*values, *selected]))
        dropdown = dcc.Dropdown(choices, selected, multi=True, placeholder="all", id={"setting": name})
        children.append(html.Div([html.Span(LABELS(name)), dropdown], className="filter"))
    return children


def _synchronise_url(search: str, values: list[list[str]]) -> tuple[Any, list[Any]]:
    """Copy a changed filter into the URL, or a changed URL into the filters."""
    query, names = Query.parse(search), [each["id"]["setting"] for each in ctx.inputs_list[1]]
    in_url = [query.filters.get(name, []) for name in names]
    if in_url == [selected or [] for selected in values]:
        return no_update, [no_update] * len(names)
    if ctx.triggered_id == "url":
        return no_update, in_url
    changes = {FILTER_PREFIX + name: selected for name, selected in zip(names, values, strict=True)}
    return query.format_search(**changes, page=None, run=None), [no_update] * len(names)


def _render_view(source: Source, search: str, version: int | None) -> tuple[Any, Any]:
    if version is None:
        return no_update, no_update
    query = Query.parse(search)
    selected = query.get_value("view") if query.get_value("view") in VIEWS else "success"
    tabs: list[Any] = [
        dcc.Link(title, query.format_search(view=name, run=None), className="selected" * (name == selected))
        for name, (title, _) in VIEWS.items()
    ]
    try:
        if (all_runs := source.get_snapshot().runs) is None:
            return [], []
        runs = all_runs.filter_runs(query.filters)
        download = f"Download {format_count(len(runs), 'run')} as CSV"
        tabs.append(html.A(download, href=f"/runs.csv{query.format_search()}", className="download"))
        if query.get_value("run"):
            return tabs, run_views.render_run(all_runs, query)
        return tabs, VIEWS[selected][1](runs, query) if len(runs) else create_note("No run matches these filters.")
    except (NarxsweepError, OSError) as error:
        return tabs, [create_note(str(error)), *[dcc.Link("Clear the filters", "?")] * bool(query.filters)]


def _create_csv_response(source: Source) -> Response:
    try:
        with source.lock:
            if (runs := source.get_snapshot().runs) is None:
                raise NarxsweepError(f"{source.directory} has no results yet.")
            table = run_views.select_run_columns(runs.filter_runs(Query(request.args.to_dict(flat=False)).filters))
    except NarxsweepError as error:
        return Response(str(error), 400, mimetype="text/plain")
    headers = {"Content-Disposition": "attachment; filename=runs.csv"}
    return Response(run_views.iterate_csv_chunks(table), headers=headers, mimetype="text/csv")
