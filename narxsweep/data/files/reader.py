"""Read signals from the named columns of a file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from narxsweep.data.files.array_files import ArrayTable, ParquetTable, load_numpy, load_tdms
from narxsweep.data.files.delimited_text import open_text
from narxsweep.data.files.long_format import pivot_long_table
from narxsweep.data.files.matlab import open_matlab
from narxsweep.data.files.numbers import to_numbers
from narxsweep.data.files.table import Cells, DecimalMark, Table
from narxsweep.data.files.time_column import (
    could_be_time,
    describe_time_unit,
    holds_dates,
    select_time_column,
    to_times,
)
from narxsweep.data.in_memory import make_default_names
from narxsweep.data.signals import Signals
from narxsweep.data.time_base import apply_time_base, is_descending
from narxsweep.errors import NarxsweepError
from narxsweep.utils.arrays import Ints
from narxsweep.utils.text import format_count

ZIP, OLD_EXCEL, NUMPY, PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x93NUMPY", b"PAR1\x15"
TDMS = b"TDSm"
MIN_SPACED_ROWS = 4  # with at least this many rows, an empty row after every row is double spacing
# A MAT-file's header is free text up to byte 124. Then come the version and a byte-order mark.
MATLAB_5, MATLAB_73 = (b"\x00\x01IM", b"\x01\x00MI"), (b"\x00\x02IM", b"\x02\x00MI")


def read_signals(
    path: str | Path,
    inputs: Sequence[str | int],
    output: str | int,
    *,
    sheet: str | int | None = None,
    time: str | int | bool | None = None,
    decimal: DecimalMark | None = None,
    output_optional: bool = False,
) -> Signals:
    """Read an output and its inputs from delimited text, a workbook, Parquet, NumPy, MATLAB or TDMS.

    Parameters
    ----------
    path : str or Path
        The data file.
    inputs : sequence of str or int
        The input columns, each a name or a 0-based index.
    output : str or int
        The output column, as a name or a 0-based index.
    sheet : str, int or None, default None
        A workbook's sheet, by name or 0-based index.
    time : str, int, bool or None, default None
        The time column. None detects it, True detects and requires it, and False ignores time.
    decimal : {".", ","} or None, default None
        The decimal mark, for files in which it is ambiguous.
    output_optional : bool, default False
        If True, an output column that the file lacks is read as all missing.

    Returns
    -------
    Signals
        The signals, with the sample time and records derived from the time column, and notes on skipped rows.
    """
    return read_with_timestamps(path, inputs, output, sheet, time, decimal, output_optional)[0]


def read_with_timestamps(
    path: str | Path,
    inputs: Sequence[str | int],
    output: str | int,
    sheet: str | int | None,
    time: str | int | bool | None,
    decimal: DecimalMark | None,
    output_optional: bool,
) -> tuple[Signals, dict[str, Cells]]:
    """Return the result of `read_signals`, and any time column by name, unparsed and in sample order."""
    if decimal not in (None, ".", ","):
        raise NarxsweepError(f"decimal must be '.' or ',', not {decimal!r}.")
    try:
        table = _open_table(Path(path).expanduser(), [output, *inputs], sheet, decimal)
        if all(table.find_column(name) is None for name in [output, *inputs]):
            table = pivot_long_table(table, [output, *inputs], time) or table
        return _read_table(table, inputs, output, time, output_optional)
    except NarxsweepError as error:
        raise NarxsweepError(f"{path}: {error}") from None
    except Exception as error:  # the libraries raise errors of every kind on damaged files
        reason = getattr(error, "strerror", None) or f"damaged or unsupported ({error})"
        raise NarxsweepError(f"{path}: The file cannot be read: {' '.join(reason.split())}.") from error


def _read_table(
    table: Table, inputs: Sequence[str | int], output: str | int, time: str | int | bool | None, output_optional: bool
) -> tuple[Signals, dict[str, Cells]]:
    is_absent = output_optional and table.find_column(output) is None
    columns = [table.require_column(name) for name in [output, *inputs][is_absent:]]
    if duplicates := [column for column in columns if columns.count(column) > 1]:
        raise NarxsweepError(f"The {table.describe_column(duplicates[0])} is given twice.")
    named_time = [] if isinstance(time, bool | None) else [table.require_column(time)]
    searched = range(len(table.names) if time is None or time is True else 0)
    time_candidates = [column for column in searched if could_be_time(table, column, columns)]
    length = _load_columns(table, columns + named_time, time_candidates)

    values = [np.full(length, np.nan)] * is_absent + [to_numbers(table, column) for column in columns]
    absent_name = "" if str(output).isdecimal() else str(output).strip()
    found_names = [absent_name] * is_absent + [table.names[column] for column in columns]
    names = tuple(name or default for name, default in zip(found_names, make_default_names(len(inputs)), strict=True))
    sample_time, starts = table.get_stored_timing(columns)
    signals = Signals(
        np.array(values), names, np.array(starts), tuple(table.notes), None if time is False else sample_time
    )
    if named_time:
        column, times = named_time[0], to_times(table, named_time[0])
    elif found := select_time_column(table, [index for index in time_candidates if len(table.cells[index]) == length]):
        column, times = found
    elif time is True and not sample_time:
        raise NarxsweepError("No time column was found; give its name or index.")
    else:
        return _resolve_empty_rows(table, signals, None)[0], {}

    signals, rows, times = _resolve_empty_rows(table, signals, times)
    timed = apply_time_base(
        signals, times, table.describe_column(column), lambda sample: table.describe_location(rows[sample])
    )
    is_unnamed_number = not named_time and table.may_be_time(column) and not holds_dates(table, column)
    is_row_counter = is_unnamed_number and timed.sample_time == 1
    notes = (*timed.notes, *describe_time_unit(table, column, times, timed.sample_time))
    timed = replace(timed, starts=np.union1d(timed.starts, signals.starts), notes=notes)
    timestamps = table.cells[column].take(rows) if len(rows) < length else table.cells[column]
    timestamps = timestamps[::-1] if is_descending(times) else timestamps
    return replace(timed, sample_time=sample_time) if is_row_counter else timed, {
        table.names[column] or "time": timestamps
    }


def _resolve_empty_rows(table: Table, signals: Signals, times: Any) -> tuple[Signals, Ints, Any]:
    """Keep rows of empty cells as gaps, unless time or a regular spacing shows that they are layout.

    Return the signals, the table's rows that remain, and their times.
    """
    rows, empty = np.arange(len(signals)), np.array(table.empty_rows, dtype=np.int64)
    if not len(empty):
        return signals, rows, times
    filled = np.delete(rows, empty)
    is_gap = np.full(len(empty), len(filled) < MIN_SPACED_ROWS or np.any(np.diff(filled) == 1))
    if times is not None:
        steps, after = np.diff(times[filled]), np.searchsorted(filled, empty) - 1
        with np.errstate(invalid="ignore", divide="ignore"):
            is_gap = np.round(steps / np.nanmedian(steps))[after] == np.diff(filled)[after]
        times = times.copy()
        times[empty[is_gap]] = np.interp(empty[is_gap], filled, times[filled])
    rows, notes = np.delete(rows, empty[~is_gap]), signals.notes
    if is_gap.any():
        first = table.describe_location(int(empty[is_gap][0]))
        notes += (
            f"Read {format_count(is_gap.sum(), 'row')} without values as gaps, first at {first}; no lag crosses them.",
        )
    signals = replace(signals, values=np.ascontiguousarray(signals.values[:, rows]), notes=notes)
    return signals, rows, times if times is None else times[rows]


def _load_columns(table: Table, required: list[int], optional: list[int]) -> int:
    """Load the columns, and return the length that the required ones must share."""
    table.load(needed := list(dict.fromkeys(required + optional)) or [0])
    length = len(table.cells[needed[0]])
    if mismatched := [column for column in required if len(table.cells[column]) != length]:
        raise NarxsweepError(
            f"The columns differ in length: {table.describe_column(needed[0])} has {length} samples "
            f"and {table.describe_column(mismatched[0])} has {len(table.cells[mismatched[0]])}."
        )
    return length


def _open_table(
    path: Path, requested: Sequence[str | int], sheet: str | int | None, decimal: DecimalMark | None
) -> Table:
    """Open the table in `path`, detecting the format from its first bytes."""
    with path.open("rb") as file:
        if not (start := file.read(128)):
            raise NarxsweepError("The file is empty.")
    suffix = path.suffix.lower()
    if start.startswith((ZIP, OLD_EXCEL)) and suffix != ".npz":
        from narxsweep.data.files.workbook import open_workbook

        return open_workbook(path, requested, sheet, decimal)
    if sheet is not None:
        raise NarxsweepError(f"The sheet '{sheet}' was requested, but the file is not a workbook.")
    if start.startswith((ZIP, NUMPY)):
        return ArrayTable(load_numpy(path), decimal)
    if start.startswith(PARQUET):
        return ParquetTable(path, decimal)
    if start.startswith(TDMS):
        return ArrayTable(load_tdms(path), decimal)
    if start[124:] in MATLAB_5 + MATLAB_73 or (suffix == ".mat" and 0 in start[:4]):  # version 4 has no header
        return open_matlab(path, start[124:] in MATLAB_73, decimal)
    return open_text(path.read_bytes(), requested, decimal)
