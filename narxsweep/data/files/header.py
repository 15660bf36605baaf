"""Distinguish titles, the header, units and a footer from the data."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from narxsweep.data.files.dates import is_date
from narxsweep.data.files.numbers import is_missing, is_number
from narxsweep.data.files.table import normalise_name
from narxsweep.errors import NarxsweepError

PLAIN_UNIT = re.compile(r"[(\[].*[)\]]|[-–—=: ]*")
UNIT = re.compile(
    rf"{PLAIN_UNIT.pattern}|[nuµμmckM]?(?:[smgVAWNKJlL]|Pa|Hz|bar|Nm|[Oo]hm|rad)|\S*[/°%]\S*"
    r"|(?i:sec(?:ond)?s?|min|h|volts?|amps?|rpm|deg ?[CF]?|psi|ppm|C|units?)"
)
SUMMARY = re.compile(r"(?i)(grand )?(totals?|sum|mean|average|avg|median|(min|max)(imum)?|std\.? ?(dev)?|count|rows):?")


class Row(NamedTuple):
    """A row that is not blank. A comment's cells come without the comment sign."""

    line: int
    is_comment: bool
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def is_text(cell: str) -> bool:
    return not (is_value(cell) or is_missing(cell))


def find_header(rows: Sequence[Row], requested: Sequence[str | int]) -> tuple[Row | None, int, int, bool]:
    """Return the header, the index of the first data row, the last column that usually holds a value, and whether
    the row above the data has pandas' default column labels.
    """
    names = {normalise_name(name) for name in requested if not str(name).isdecimal()}
    named_row = next((row for row in rows if names and names <= set(map(normalise_name, row.cells))), None)
    header_line = named_row.line if named_row and not named_row.is_comment else 0
    values = {
        index: {column for column, cell in enumerate(row.cells) if is_value(cell)}
        for index, row in enumerate(rows)
        if not row.is_comment and row.line > header_line
    }
    if not (filled := [columns for columns in values.values() if columns]):
        raise NarxsweepError("No rows of numbers were found.")
    # The later rows are the least likely to be metadata above the table.
    counts = Counter(column for columns in filled[len(filled) // 2 if len(filled) > 8 else 0 :] for column in columns)
    max_count = max(counts.values())
    value_columns = {column for column, count in counts.items() if 2 * count > max_count}
    first = max(values, key=lambda index: len(values[index] & value_columns))
    for index in reversed([index for index in values if index < first]):
        if not _is_incomplete_data(rows[index], value_columns):
            break
        first = index
    if _has_pandas_labels(rows[first:]):
        return None, first + 1, max(value_columns), True
    if first and _has_pandas_labels(rows[first - 1 :]):
        return None, first, max(value_columns), True
    return _select_header(rows[:first], value_columns, names), first, max(value_columns), False


def could_be_footer(row: Row, first: Row, min_cells: int, can_be_gap: bool) -> bool:
    """Return True if `row` is a footer when no data follows it. `first` is the table's first data row."""
    label = next(filter(None, row.cells))
    if SUMMARY.fullmatch(label) and not row.is_comment:
        return not SUMMARY.fullmatch(first.cells[0])
    if row.is_comment or not is_text(label) or label.endswith(":"):
        return row.is_comment or is_text(label)
    is_full = 1 < min_cells <= sum(map(bool, row.cells))
    is_gap = can_be_gap and is_text(first.cell(row.cells.index(label)))
    return not (is_full or is_gap or any(map(is_value, row.cells)))


def _has_pandas_labels(rows: Sequence[Row]) -> bool:
    """Return True if the first row is the labels 0, 1, 2 that pandas writes for unnamed columns.

    It is if it starts with an index's empty label, or if pandas' float format distinguishes it from the data.
    """
    cells, data = rows[0].cells, [row for row in rows[1:] if not row.is_comment]
    labels = cells[cells[0] == "" :]
    if not data or labels != [str(index) for index in range(len(labels))]:
        return False
    if cells[0] == "":
        return all(row.cells[0] for row in data)
    is_float = [all(re.search(r"[.,eE]|^$|nan|inf", row.cell(column)) for row in data) for column in range(len(labels))]
    return all(is_float) and len(data) > 2 - len(labels) // 2


def _is_incomplete_data(row: Row, value_columns: set[int]) -> bool:
    """Return True if `row`, just above the first complete row, is data with gaps or invalid text."""
    cells = [row.cell(column) for column in value_columns]
    label = row.cells[0]
    is_metadata = len(row.cells) <= max(value_columns) or label.endswith((":", "="))
    is_heading = 2 * sum(map(is_text, cells)) > len(cells) or normalise_name(label) == "time"
    if is_text(label) and (is_metadata or is_heading):
        return False
    if any(map(is_value, cells)):
        return True
    return all(map(is_missing, cells)) and not all(map(PLAIN_UNIT.fullmatch, row.cells))


def _select_header(rows: Sequence[Row], value_columns: set[int], requested: set[str]) -> Row | None:
    def count_matching_names(row: Row) -> int:
        return len(requested & set(map(normalise_name, row.cells)))

    def score_row(row: Row) -> tuple[int, ...]:
        names = [row.cell(column) for column in value_columns]
        is_units = 3 * sum(bool(UNIT.fullmatch(name)) for name in names) > 2 * len(names)
        proximity = -row.line if is_units else row.line
        return count_matching_names(row), not is_units, not row.is_comment, len(set(names) - {""}), proximity

    def could_be_header(row: Row) -> bool:
        n_named = sum(row.cell(column) != "" for column in value_columns)
        is_metadata = any(cell.endswith((":", "=")) for cell in row.cells) or "sep=" in row.cells
        return count_matching_names(row) > 0 or (2 * n_named > len(value_columns) and not is_metadata)

    return max(filter(could_be_header, rows), key=score_row, default=None)
