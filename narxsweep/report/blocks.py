"""The building blocks of a report: sections of findings, figures, tables and text."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pandas as pd
from matplotlib.figure import Figure

from narxsweep.report.figures.panels import Canvas
from narxsweep.report.formatted_tables import FormattedTable


@dataclass(frozen=True)
class Chart:
    """A figure that can be drawn at any width. `name` is the exported file's stem, so it must not be user text."""

    name: str
    caption: str
    draw: Callable[[Canvas], Figure]


@dataclass(frozen=True)
class Table:
    """A table. `rows` is exported as CSV. HTML and LaTeX show `formatted`, or by default `rows` rounded."""

    name: str
    caption: str
    rows: pd.DataFrame
    formatted: FormattedTable | None = None


@dataclass(frozen=True)
class Text:
    text: str
    verbatim: bool = False


Block = Chart | Table | Text


@dataclass
class Section:
    """A report section. `findings` appear at the top of the report, and `blocks`, if any, under `title`."""

    title: str
    findings: list[str] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
