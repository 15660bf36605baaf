"""Statistics formatted for display: rounded, with intervals beside their values, and with readable headings."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from narxsweep.report.formatting import ColumnLabels, format_cell, format_percent_number, format_setting

_PERCENT_COLUMNS = ("rate", "frequency", "share", "share_passing", "commonest_share", "front_share", "effect")
_FAILURE_COLUMNS = ("failed", "diverged", "missing")
_CSV_ONLY_COLUMNS = ("problem_id", "run_id", "scale", "rival_trials")
# The columns before the first of these are the key columns, which identify a row.
_FIRST_VALUE_COLUMNS = ("reference", "runs", "models", "true", "mean_rank", "n_terms", "rival_value")


@dataclass
class FormattedTable:
    """A table of text.

    Attributes
    ----------
    n_keys
        Number of leading columns that identify a row. They are repeated if the table has to be split.
    bold
        The row and column of each cell in bold.
    has_totals
        Whether the last row contains totals.
    """

    headings: list[str]
    rows: list[list[str]]
    numeric: list[bool]
    n_keys: int = 1
    bold: set[tuple[int, int]] = field(default_factory=set)
    has_totals: bool = False


def is_numeric(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)


def format_table(table: pd.DataFrame, column_labels: ColumnLabels, max_rows: int | None = None) -> FormattedTable:
    """Format any statistic's data frame. Uninformative columns are omitted, and appear only in the CSV file."""
    percent_columns = [*_PERCENT_COLUMNS]
    if "scale" in table and (table["scale"] == "rate").all():
        percent_columns += ["value", "rival_value", "difference"]
    omitted_columns = [name for name in _FAILURE_COLUMNS if name in table and not table[name].any()]
    omitted_columns += ["reference"] if "reference" in table and table["reference"].nunique() == 1 else []
    omitted_columns += ["p", "trials", *(["effect"] if "value" in percent_columns else [])] if "p_holm" in table else []
    table = (
        table.drop(columns=[*_CSV_ONLY_COLUMNS, *omitted_columns], errors="ignore")
        .dropna(axis=1, how="all")
        .iloc[:max_rows]
    )
    headings, columns, numeric = [], [], []
    for name in table.columns:
        if name.endswith(("_low", "_high")) and name.rpartition("_")[0] in table:
            continue
        heading, cells = (
            column_labels(name) + (" (%)" if name in percent_columns else ""),
            _format_column(table[name], name in percent_columns),
        )
        if f"{name}_low" in table and f"{name}_high" in table:
            heading += " [95 % interval]"
            bounds = (_format_column(table[f"{name}_{bound}"], name in percent_columns, 3) for bound in ("low", "high"))
            cells = [text if a == "-" else f"{text} [{a}, {b}]" for text, a, b in zip(cells, *bounds, strict=True)]
        headings.append(heading)
        columns.append(_format_column(table[name].round(), False) if name == "trials" else cells)
        numeric.append(is_numeric(table[name]))
    n_keys = next((index for index, name in enumerate(table.columns) if name in _FIRST_VALUE_COLUMNS), 1)
    n_keys -= "rival_value" in table  # whose own `value` comes before it
    return FormattedTable(headings, list(map(list, zip(*columns, strict=True))), numeric, n_keys)


def _format_column(column: pd.Series, as_percent: bool, digits: int = 4) -> list[str]:
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    texts = [format_percent_number(value) if as_percent else format_cell(value, digits) for value in distinct]
    return np.array(texts, dtype=object)[codes].tolist()


def format_standings(
    table: pd.DataFrame, keys: list[str], competitor: str, order: list[str], statistic: str, column_labels: ColumnLabels
) -> FormattedTable:
    """Format a problem-by-competitor table, with the best in bold and a last row of wins, ties and losses.

    `statistic` is "rate", "mean" (shown with the standard deviation) or "median".
    """
    if statistic == "rate":
        texts = _format_column(table["mean"], True)
    else:
        texts = _format_column(table[statistic], False, 3)
    if statistic == "mean":
        deviations = _format_column(table["sd"], False, 2)
        texts = [text if sd == "-" else f"{text} ± {sd}" for text, sd in zip(texts, deviations, strict=True)]
    marks = table["outcome"].where(table["tested"].fillna(False)).map({"win": " +", "tie": " =", "loss": " −"})
    groups = table.groupby(keys, sort=False, dropna=False)
    rows = [[*map(format_setting, key), *["-"] * len(order)] for key in groups.head(1)[keys].to_numpy(object)]
    cell_indices = list(zip(groups.ngroup(), len(keys) + pd.Index(order).get_indexer(table[competitor]), strict=True))
    for (row, column), text, mark in zip(cell_indices, texts, marks.fillna(""), strict=True):
        rows[row][column] = text + mark
    if has_totals := bool(table["outcome"].notna().any()):
        outcomes = [table.loc[table[competitor] == name, "outcome"].dropna() for name in order]
        totals = [
            [str((competitor_outcomes == kind).sum()) for kind in ("win", "tie", "loss") if len(competitor_outcomes)]
            for competitor_outcomes in outcomes
        ]
        rows.append(["W/T/L", *[""] * (len(keys) - 1), *("/".join(total) or "-" for total in totals)])
    bold = {cell_index for cell_index, best in zip(cell_indices, table["best"], strict=True) if best}
    numeric = [False] * len(keys) + [True] * len(order)
    return FormattedTable([*map(column_labels, keys), *order], rows, numeric, len(keys), bold, has_totals)
