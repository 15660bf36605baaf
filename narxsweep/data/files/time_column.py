"""Find the time column, and read it as numbers."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import filterfalse, islice

import numpy as np
import pyarrow as pa

from narxsweep.data.files.dates import SECONDS_PER_DAY, is_date, to_seconds
from narxsweep.data.files.numbers import is_missing, is_number, to_numbers, trim_cells
from narxsweep.data.files.table import PREVIEW_ROWS, Table, normalise_name
from narxsweep.data.time_base import count_step_directions
from narxsweep.errors import NarxsweepError
from narxsweep.utils.arrays import Floats

_UNIT = r"(?:[_/-]?(?:[mnuμ]?s|sec|secs|seconds|min|minutes|h|hours|days|utc)|_?[(\[].*[)\]])?"
TIME_NAME = re.compile(
    r"(?:.*\.)?(?:(?:elapsed|sample|sampling|relative|unix|log|test|local|date)[_/-]?)?"
    rf"(?:time|time_?stamp|date|elapsed|epoch|seconds|millis|tout|zeit|datum|temps|tiempo|tempo){_UNIT}"
)
AMBIGUOUS_NAME = re.compile(rf"(?:.*\.)?t{_UNIT}")
# Any other name with one of these words, such as t_now or logTime.
TIME_WORD = re.compile(r"(?:^|[^A-Za-z]|(?<=[a-z])(?=T))(?i:t|ts|time|timestamp|stamp|millis|micros)(?![a-z])")
NANOSECOND_NAMES = ("rosbagTimestamp", "field.header.stamp")  # of ROS
SERIAL_DATES = (25_569, 73_051)  # a spreadsheet's day numbers from 1970 to 2100
COMPACT_DATE = re.compile(r"((?:19|20)\d\d[01]\d[0-3]\d)(?:(\d\d)(\d\d)(\d\d)?)?\.0")  # such as 202402011030


def could_be_time(table: Table, column: int, signals: Sequence[int]) -> bool:
    """Return True if `column` should be loaded as a candidate for `select_time_column`."""
    name = normalise_name(table.names[column])
    is_ambiguous = AMBIGUOUS_NAME.fullmatch(name) or TIME_WORD.search(table.names[column]) or table.may_be_time(column)
    return bool(is_ambiguous and column not in signals) or _is_explicit_time(table, column)


def select_time_column(table: Table, columns: Sequence[int]) -> tuple[int, Floats] | None:
    """Return the mostly monotonic column with the finest resolution and its times, joined with any date column."""
    times, advances = {}, {}
    for column in columns:
        with suppress(NarxsweepError):
            times[column] = to_times(table, column, strict=False)
            n_reversals, n_advances = sorted(count_step_directions(times[column]))
            # T may be a temperature, and an unnamed first column anything, so their steps must be even.
            if n_advances >= max(3 * n_reversals, 1) and (
                _is_explicit_time(table, column) or _is_evenly_spaced(times[column][:PREVIEW_ROWS])
            ):
                advances[column] = n_advances
    if not advances:
        return None
    best = max(advances, key=advances.__getitem__)
    dated = [column for column in times if holds_dates(table, column)]
    days = [
        times[column] for column in dated if column != best and not (np.diff(times[column]) % SECONDS_PER_DAY > 0).any()
    ]
    if days and best in dated and not isinstance(table.cells[best], np.ndarray):
        return best, days[0] + times[best] % SECONDS_PER_DAY
    return best, times[best]


def to_times(table: Table, column: int, *, strict: bool = True) -> Floats:
    """Return a loaded column as times, with NaN where unknown. Unless `strict`, invalid text counts as unknown."""
    cells = table.cells[column]
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "mM":
        cells = cells.astype("datetime64[D]") if cells.dtype.name.endswith(("[M]", "[Y]")) else cells
        return (cells - np.fmin.reduce(cells)) / np.timedelta64(1, "s")
    if not isinstance(cells, np.ndarray) and holds_dates(table, column):
        times = to_seconds(texts := trim_cells(cells))
        table.reject_invalid_cells(
            column, np.isnan(times) & texts.is_valid().to_numpy() & strict, "is not a date or a time"
        )
        return times
    times = to_numbers(table, column, strict=strict)
    if table.names[column] in NANOSECOND_NAMES:
        return (times - np.nanmin(times)) / 1e9
    if all(COMPACT_DATE.fullmatch(str(time)) for time in times):
        formatted = [COMPACT_DATE.sub(lambda m: "{} {}:{}:{}".format(*m.groups("00")), str(time)) for time in times]
        return to_seconds(pa.chunked_array([formatted]))
    return times


def _is_explicit_time(table: Table, column: int) -> bool:
    name = table.names[column]
    return bool(TIME_NAME.fullmatch(normalise_name(name))) or name in NANOSECOND_NAMES or holds_dates(table, column)


def describe_time_unit(table: Table, column: int, times: Floats, sample_time: float | None) -> list[str]:
    """Return a note on the sample time's unit, if the time column's name and format do not show it."""
    if sample_time is None:
        return []
    if table.names[column] in NANOSECOND_NAMES:
        return [f"Time in {table.describe_column(column)} is in nanoseconds; the sample time is {sample_time:.4g} s."]
    is_in_range = SERIAL_DATES[0] < np.nanmin(times) and np.nanmax(times) < SERIAL_DATES[1]
    has_date_name = re.search(r"(?i)dat[eu]", table.names[column])
    if is_in_range and (sample_time < 1 or has_date_name) and not holds_dates(table, column):
        return [
            f"Time in {table.describe_column(column)} looks like a spreadsheet's serial dates. If so, the sample time "
            f"{sample_time:.6g} is in days ({sample_time * SECONDS_PER_DAY:.4g} s)."
        ]
    return []


def holds_dates(table: Table, column: int) -> bool:
    """Return True if most of the first cells of `column` are dates or times of day."""
    if isinstance(cells := table.preview(column), np.ndarray) and cells.dtype.kind not in "OU":
        return cells.dtype.kind in "mM"
    present = list(islice(filterfalse(is_missing, map(str, cells)), 50))
    return 2 * sum(not is_number(cell) and is_date(cell) for cell in present) > len(present)


def _is_evenly_spaced(times: Floats) -> bool:
    steps = np.diff(times[~np.isnan(times)])
    return len(steps) > 2 and bool(np.mean(abs(steps - np.median(steps)) < 0.1 * abs(np.median(steps))) > 0.8)
