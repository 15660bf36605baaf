"""Tables and Plotly figures. Dash escapes the text of HTML components; `escape_label` does so for Plotly."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import pandas as pd
from dash import dcc, html

from narxsweep.report.formatted_tables import format_table
from narxsweep.report.formatting import ColumnLabels

MAX_TABLE_ROWS = 100
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999"]  # Okabe and Ito
LABELS = ColumnLabels({})


def escape_label(text: object) -> str:
    """Plotly interprets some HTML tags in every label."""
    return escape(str(text), quote=False)


def get_colour(name: object, names: Sequence[object]) -> str:
    return COLOURS[names.index(name) % len(COLOURS)]


def create_graph(traces: Iterable[dict[str, Any]], x: dict[str, Any], y: dict[str, Any], **layout: Any) -> dcc.Graph:
    """Return a figure. `x` and `y` are Plotly's axis settings, in which `title` is plain text."""
    axes = {
        name: {"automargin": True, "zeroline": False} | axis | {"title": {"text": escape_label(axis.get("title", ""))}}
        for name, axis in (("xaxis", x), ("yaxis", y))
    }
    layout = {"margin": {"l": 60, "r": 20, "t": 30, "b": 50}, "height": 380, "showlegend": True} | axes | layout
    return dcc.Graph(
        figure={"data": list(traces), "layout": layout | {"uirevision": True}},
        config={"displaylogo": False},
        style={"height": layout["height"]},
    )


def create_error_bars(table: pd.DataFrame, column: str, scale: float = 1) -> dict[str, Any]:
    above, below = table[f"{column}_high"] - table[column], table[column] - table[f"{column}_low"]
    return {"array": (scale * above).tolist(), "arrayminus": (scale * below).tolist(), "thickness": 1, "width": 3}


def create_table(headings: Sequence[Any], rows: Iterable[Sequence[Any]], is_numeric: Sequence[bool]) -> html.Div:
    classes = ["number" if numeric else "" for numeric in is_numeric]
    head = html.Tr([html.Th(cell, className=name) for cell, name in zip(headings, classes, strict=True)])
    body = [html.Tr([html.Td(cell, className=name) for cell, name in zip(row, classes, strict=True)]) for row in rows]
    return html.Div(html.Table([html.Thead(head), html.Tbody(body)]), className="scroll")


def create_statistics_table(table: pd.DataFrame) -> html.Div:
    formatted = format_table(table, LABELS, MAX_TABLE_ROWS)
    note = [create_note(f"The first {MAX_TABLE_ROWS} of {len(table):,} rows.")] * (len(table) > MAX_TABLE_ROWS)
    return html.Div([create_table(formatted.headings, formatted.rows, formatted.numeric), *note])


def create_note(text: str) -> html.P:
    return html.P(text, className="note")


def create_choice(label: str, links: dict[str, str], selected: str) -> html.P:
    """Return a row of links, by their text, of which one is selected."""
    items = [dcc.Link(text, href, className="selected" * (text == selected)) for text, href in links.items()]
    return html.P([label, *items], className="choice")
