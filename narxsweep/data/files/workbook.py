"""Spreadsheets. A sheet is converted to delimited text and parsed as such."""

from collections.abc import Sequence
from datetime import timedelta
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

from python_calamine import CalamineWorkbook, CellError

from narxsweep.data.files.delimited_text import TextTable
from narxsweep.data.files.numbers import AMBIGUOUS_MARK_MESSAGE, NUMBER_PATTERNS, detect_decimal_marks, is_number
from narxsweep.data.files.table import PREVIEW_ROWS, DecimalMark, Table, normalise_name, require_column
from narxsweep.errors import NarxsweepError


def open_workbook(
    path: Path, requested: Sequence[str | int], sheet: str | int | None, decimal: DecimalMark | None
) -> Table:
    """Open the table on `sheet`; by default the first sheet with numbers and the most requested names."""
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    titles, get_sheet = book.sheet_names, cache(partial(book.get_sheet_by_name, load_merged_cells=False))

    def read_rows(title: str, limit: int | None = None) -> list[list[Any]]:
        return get_sheet(title).to_python(skip_empty_area=False, nrows=limit, preserve_errors=True)

    def score_sheet(title: str) -> tuple[bool, int]:
        cells = {str(cell) for row in read_rows(title, PREVIEW_ROWS) for cell in row}
        return any(map(is_number, cells)), len(set(map(normalise_name, requested)) & set(map(normalise_name, cells)))

    is_auto_selected = sheet is None and len(titles) > 1
    title = (
        max(titles, key=score_sheet) if is_auto_selected else titles[require_column(titles, sheet or 0, kind="sheet")]
    )
    values = read_rows(title)
    width = len(values[0]) if values else 0
    texts = {divmod(k, width): cell.strip() for k, cell in enumerate(chain(*values)) if type(cell) is str}
    marks = {decimal} if decimal else detect_decimal_marks(list(texts.values()))
    cells = (repr(cell) if type(cell) is float else _format_cell(cell, marks == {","}) for cell in chain(*values))
    lines = map(";".join, zip(*[cells] * width, strict=True))
    table = TextTable("\n".join(lines).encode(), ";", requested, ".", "row")
    requested_columns = {table.find_column(name) for name in requested} if len(marks) != 1 else set()
    for (row, column), text in texts.items():
        if (
            column in requested_columns
            and row + 1 >= table.first_rows[0].line
            and "," in text
            and _matches_both_marks(text)
        ):
            raise NarxsweepError(
                f"At row {row + 1}, {table.describe_column(column)}: {text!r} {AMBIGUOUS_MARK_MESSAGE}."
            )
    if is_auto_selected:
        table.notes.append(f"Read the sheet '{title}', one of {len(titles)}; pass sheet to choose another.")
    return table


def _format_cell(value: object, has_decimal_commas: bool) -> str:
    """Return a cell as text. Numbers get a decimal point, including those stored as text with a decimal comma."""
    if isinstance(value, int | timedelta):
        return str(value.total_seconds() if isinstance(value, timedelta) else int(value))
    text = "#N/A" if isinstance(value, CellError) else " ".join(str(value).strip().splitlines())
    if NUMBER_PATTERNS[","].fullmatch(text) and (has_decimal_commas or not _matches_both_marks(text)):
        return text.replace(".", "").replace(",", ".")
    return '"' + text.replace('"', '""') + '"' if ";" in text or '"' in text else text


def _matches_both_marks(text: str) -> bool:
    return all(number.fullmatch(text) for number in NUMBER_PATTERNS.values())
