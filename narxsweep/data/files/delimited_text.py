"""Delimited text. The layout is inferred from the first rows; Arrow parses the data, with irregular rows normalised."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import BytesIO
from itertools import accumulate, chain, islice, pairwise

import numpy as np
import pyarrow as pa
from charset_normalizer import from_bytes
from pyarrow import csv

from narxsweep.data.files.header import PLAIN_UNIT, Row, could_be_footer, find_header
from narxsweep.data.files.numbers import MISSING, PADDING, detect_decimal_marks
from narxsweep.data.files.separators import COMMENT_SIGN, SPACES, find_separator, split_rows
from narxsweep.data.files.serial_log import rewrite_serial_log
from narxsweep.data.files.table import PREVIEW_ROWS, Cells, DecimalMark, Table
from narxsweep.data.files.time_column import holds_dates
from narxsweep.errors import NarxsweepError
from narxsweep.utils.text import format_count

ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
COMMENT_LINE = re.compile(rf"\n(?=[ \t#%/]){COMMENT_SIGN.pattern}".encode())
PREVIEW_CELLS = 100_000  # limits the preview of a very wide file to fewer rows
NEWLINE, SPACE = b"\n "


def open_text(data: bytes, requested: Sequence[str | int], decimal: DecimalMark | None) -> Table:
    # Numeric columns mislead the detector's natural-language scoring, so it is given a minimal sample.
    data = str(from_bytes(data, cp_isolation=ENCODINGS, steps=1, chunk_size=1, threshold=1.0).best() or "").encode()
    if not data or data.count(0, 0, 100) > 20:
        raise NarxsweepError("The file is binary, damaged or in an encoding that is not supported.")
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
    text = rewrite_serial_log(data)
    table = TextTable(
        text, find_separator(islice(_enumerate_lines(text), PREVIEW_ROWS), decimal), requested, decimal, "line"
    )
    if text is not data:
        table.notes.append("Read as a log of a serial monitor or plotter; a time stamp before '->' is column 0.")
    return table


class TextTable(Table):
    """A table in UTF-8 text with LF newlines. `row_noun` is the word for a row in messages."""

    def __init__(
        self, data: bytes, separator: str, requested: Sequence[str | int], decimal: DecimalMark | None, row_noun: str
    ) -> None:
        self.data, self.separator, self.row_noun, self.index_offset = data, separator, row_noun, 0
        preview_rows, n_cells = [], 0
        for row in islice(split_rows(_enumerate_lines(data), separator), PREVIEW_ROWS):
            preview_rows.append(row)
            if (n_cells := n_cells + min(len(row.cells) - row.cells.count(""), PREVIEW_CELLS // 4)) > PREVIEW_CELLS:
                break
        self.header, start, last_filled, has_pandas_labels = find_header(preview_rows, requested)
        self.first_rows = [row for row in preview_rows[start:] if not row.is_comment]
        cells = self.header.cells if self.header else [""] * len(self.first_rows[0].cells)
        super().__init__([" ".join(cell.split()) for cell in cells], decimal)
        while not self.names[-1] and not any(self.preview(len(self.names) - 1)):
            self.set_names(self.aliases[:-1])
        if has_pandas_labels:
            self._name_by_pandas_labels(preview_rows[start - 1], requested)
        self.decimal_marks = detect_decimal_marks([cell for row in self.first_rows for cell in row.cells])
        self.min_cells, self.max_cells = last_filled + 1, len(cells)
        subheader_rows = [
            row for row in preview_rows[:start] if self.header and row.line > self.header.line and not row.is_comment
        ]
        units = [row.line for row in subheader_rows if not all(map(PLAIN_UNIT.fullmatch, row.cells))]
        self._report_skipped_lines(units, "headings or units")
        if separator == SPACES:
            self._check_spaced_header()
            self.min_cells = self.max_cells  # with spaces, a short row's missing cell is unknown
        elif separator == "," and decimal is None:
            self._check_commas_separate()

    def preview(self, column: int) -> list[str]:
        return [row.cell(column) for row in self.first_rows]

    def load(self, columns: Sequence[int]) -> None:
        first = self.first_rows[0]
        start = sum(map(len, islice(BytesIO(self.data), first.line - 1)))
        end, footer = self._find_footer(start)
        body = _collapse_spaces(self.data[start:end]) if self.separator == SPACES else memoryview(self.data)[start:end]
        self.width = max(len(first.cells), self.min_cells, max(columns) + 1)
        self.row_lines: Sequence[int] = range(first.line, first.line + len(body))
        table = self._parse_numbers(body, columns)
        if table is None or not self._is_regular(table, start, end):
            body, self.row_lines = self._normalise_rows(bytes(body) + b"\n")
            as_text = dict.fromkeys(columns, pa.string())
            table = self._parse_numbers(body, columns) or self._parse(body, columns, as_text)
        self._report_skipped_lines(footer, "a footer")
        self.cells = {column: _to_cells(table[str(column)]) for column in columns}

    def describe_location(self, sample: int) -> str:
        return f"{self.row_noun} {self.row_lines[sample]}"

    def _name_by_pandas_labels(self, row: Row, requested: Sequence[str | int]) -> None:
        """Requested numbers are column indices, unless one is 0, which would be the row index, and all are labels."""
        is_by_label = row.cells[0] == "" and "0" in map(str, requested) and set(map(str, requested)) <= set(row.cells)
        self.index_offset = int(is_by_label)
        rule = "by these labels" if is_by_label else "by their 0-based index"
        self.notes.append(
            f"Took {self.row_noun} {row.line} for the column labels of pandas. Columns are chosen {rule}."
        )

    def find_column(self, requested: str | int) -> int | None:
        return super().find_column(
            int(requested) + 1 if self.index_offset and str(requested).isdecimal() else requested
        )

    def _find_footer(self, start: int) -> tuple[int, list[int]]:
        """Return the offset at which the data ends, and the footer's line numbers."""
        end, newlines = len(self.data), []
        while (newline := self.data.rfind(b"\n", start, end)) >= 0:
            if rows := list(split_rows(_enumerate_lines(line := self.data[newline + 1 : end]), self.separator)):
                closes_quote = line.count(b'"') % 2 and rows[0].cells[0].endswith('"')
                can_be_gap = self.row_noun == "line" and len(rows[0].cells) == self.max_cells
                if closes_quote or not could_be_footer(rows[0], self.first_rows[0], self.min_cells, can_be_gap):
                    break
                newlines.append(newline)
            end = newline
        counts = (self.data.count(b"\n", *span) for span in pairwise([0, *reversed(newlines)]))
        return end, list(accumulate(counts, initial=2))[1:]

    def _is_regular(self, table: pa.Table, start: int, end: int) -> bool:
        """Return True if no row that Arrow parsed is blank, is a comment or has ambiguous quoting."""

        def contains(text: str) -> bool:
            return self.data.find(text.encode(), start, end) >= 0

        has_comments = any(map(contains, "#%/")) and COMMENT_LINE.search(self.data, start, end)
        has_irregular_quotes = contains('"') and (
            contains(f'{self.separator} "') or len(table) <= self.data.count(b"\n", start, end)
        )
        return not (has_comments or has_irregular_quotes or all(column.null_count for column in table.columns))

    def _normalise_rows(self, body: bytes) -> tuple[bytes, list[int]]:
        """Return the data rows, each with `width` cells, and their line numbers. Regular runs are copied unsplit."""
        separator, filled = re.escape(self.separator), min(self.width, self.max_cells)
        cell, trailing = rf'[^"\n{separator}]*+', separator * (self.width - filled)
        regular_rows = re.compile(rf"(?: *-?\d{cell}(?:{separator}{cell}){{{filled - 1}}}{trailing}\n)*+".encode())
        stream, normalised, line_number = BytesIO(body), BytesIO(), self.first_rows[0].line
        line_numbers: list[int] = []
        comments: list[int] = []
        content_end = len(body.rstrip(b' \t\n"' + self.separator.encode()))
        while (start := stream.tell()) < len(body):
            if (regular_run := regular_rows.match(body, start)) and normalised.write(
                stream.read(regular_run.end() - start)
            ):
                line_numbers += range(line_number, line_number + body.count(b"\n", start, regular_run.end()))
            elif (line := stream.readline().decode()).strip(PADDING + self.separator + '"'):
                # A quoted cell can span lines.
                lines = enumerate(chain([line], map(bytes.decode, stream)), line_number)
                for row in islice(split_rows(lines, self.separator), 1):
                    (comments if row.is_comment else line_numbers).append(row.line)
                    normalised.write(b"" if row.is_comment else self._format_row(row).encode())
            elif self._could_be_gap(line) and stream.tell() <= content_end:
                self.empty_rows.append(len(line_numbers))
                line_numbers.append(line_number)
                normalised.write(f'""{self.separator * (self.width - 1)}\n'.encode())
            line_number += body.count(b"\n", start, stream.tell())
        self._report_skipped_lines(comments, "comments")
        return normalised.getvalue(), line_numbers

    def _could_be_gap(self, line: str) -> bool:
        """Return True if a line without values has a cell for each column, as a row of missing values does."""
        if self.separator == SPACES:
            return self.max_cells == 1
        return line.count(self.separator) + 1 >= max(self.min_cells, min(self.max_cells, 2))

    def _format_row(self, row: Row) -> str:
        """Return `row` with `width` quoted cells. Raise if its cell count suggests misaligned columns."""
        if len(row.cells) < self.min_cells or any(row.cells[self.max_cells :]):
            raise NarxsweepError(
                f"{self.row_noun.capitalize()} {row.line} has {format_count(len(row.cells), 'cell')}, but the table "
                f"has {format_count(len(self.names), 'column')}: {' | '.join(row.cells)[:60]!r}."
            )
        cells = (row.cell(column).replace('"', '""').replace("\n", " ") for column in range(self.width))
        return self.separator.join(f'"{cell}"' for cell in cells) + "\n"

    def _parse_numbers(self, body: bytes | memoryview, columns: Sequence[int]) -> pa.Table | None:
        """Parse `columns` as numbers with Arrow, or return None. Dates stay text unless they are in ISO format."""
        numeric = [column for column in columns if not holds_dates(self, column)]
        with suppress(pa.ArrowInvalid):
            if self.decimal or len(self.decimal_marks) < 2:
                return self._parse(body, columns, dict.fromkeys(numeric, pa.float64()))
        return None

    def _parse(self, body: bytes | memoryview, columns: Sequence[int], types: dict[int, pa.DataType]) -> pa.Table:
        """Parse `columns`, and the columns created by trailing separators, which must be empty."""
        trailing = dict.fromkeys(range(self.max_cells, self.width), pa.null())
        conversion = csv.ConvertOptions(
            include_columns=[str(column) for column in (*columns, *trailing)],
            column_types={str(column): kind for column, kind in (types | trailing).items()},
            null_values=[*MISSING, *map(str.upper, MISSING)],
            strings_can_be_null=True,
            decimal_point=self.decimal or max(self.decimal_marks, default="."),
        )
        names = csv.ReadOptions(column_names=list(map(str, range(self.width))))
        # Arrow gets a copy: if one of its threads releases Python's memory during exit, the process aborts.
        pa.FixedSizeBufferWriter(copy := pa.allocate_buffer(len(body))).write(body)
        return csv.read_csv(
            copy, names, csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False), conversion
        )

    def _report_skipped_lines(self, lines: Sequence[int], reason: str) -> None:
        if lines:
            self.notes.append(
                f"Left out {format_count(len(lines), self.row_noun)} as {reason}, first {self.row_noun} {lines[0]}."
            )

    def _check_spaced_header(self) -> None:
        """Re-split or discard a header of the wrong width: spaces also split titles and two-word names."""
        width = len(self.first_rows[0].cells)
        if self.header and len(self.header.cells) != width >= self.min_cells:
            line = next(islice(_enumerate_lines(self.data), self.header.line - 1, None))[1]
            names = re.split(r"\s{2,}|\t|[,;]\s*", line.strip().lstrip("#%/ "))
            self.set_names(names if len(names) == width else [""] * width)
            self.max_cells = width

    def _check_commas_separate(self) -> None:
        """Raise if the data could be either one column with decimal commas or two integer columns."""
        rows, line = [",".join(row.cells) for row in self.first_rows], self.first_rows[0].line
        could_be_one = all(re.fullmatch(r"-?\d+(,\d+)?", row) for row in rows) and self.min_cells > 1
        looks_like_one = line > 1 or any(re.search(r",0\d|^-0,", row) for row in rows)
        if could_be_one and looks_like_one and not (self.header and len(self.header.cells) > 1):
            raise NarxsweepError(f"Line {line}: '{rows[0]}' may be one number or two; pass decimal=',' or decimal='.'.")


def _enumerate_lines(data: bytes) -> Iterator[tuple[int, str]]:
    return enumerate(map(bytes.decode, BytesIO(data)), 1)


def _to_cells(column: pa.ChunkedArray) -> Cells:
    if column.type == pa.float64():  # via tensors, since `to_numpy` imports pandas, which is slow
        batches = pa.table([column], ["x"]).to_batches()
        return np.concatenate([batch.to_tensor(null_to_nan=True).to_numpy()[:, 0] for batch in batches if len(batch)])
    return column.to_numpy() if pa.types.is_timestamp(column.type) else column.cast(pa.string())


def _collapse_spaces(data: bytes) -> bytes:
    characters = np.frombuffer(data.replace(b"\t", b" ") + b"\n", dtype=np.uint8)
    is_redundant = (characters[:-1] == SPACE) & ((characters[1:] == SPACE) | (characters[1:] == NEWLINE))
    return characters[:-1][~is_redundant].tobytes().replace(b"\n ", b"\n").lstrip(b" ")
