"""A table in long format, as a plant historian exports it: one row for each time and tag."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from narxsweep.data.files.array_files import ArrayTable, Vector
from narxsweep.data.files.header import is_text
from narxsweep.data.files.numbers import to_numbers, trim_cells
from narxsweep.data.files.table import Table, find_column, normalise_name
from narxsweep.data.files.time_column import could_be_time, to_times
from narxsweep.errors import NarxsweepError

_VALUE_NAMES = ("value", "values", "val", "reading", "measurement", "_value")
_QUALITY_NAMES = ("quality", "status")
MIN_COMPLETE_FRACTION = 0.5  # minimum fraction of timestamps at which every requested tag has a value


def pivot_long_table(table: Table, requested: Sequence[str | int], time: str | int | bool | None) -> Table | None:
    """Return a column for each requested tag, or None if `requested` are not the values of a column of `table`."""
    columns = range(len(table.names))
    named_time = None if isinstance(time, bool | None) else table.find_column(time)
    time_columns = (
        [column for column in columns if could_be_time(table, column, ())] if named_time is None else [named_time]
    )
    others = [column for column in columns if column not in time_columns]
    text_columns = [column for column in others if any(is_text(str(cell)) for cell in table.preview(column)[:5])]
    numeric = [column for column in others if column not in text_columns]
    value_columns = [column for column in others if normalise_name(table.names[column]) in _VALUE_NAMES] or numeric
    if not (time_columns and text_columns and len(value_columns) == 1):
        return None
    table.load(list(dict.fromkeys([time_columns[0], *value_columns, *text_columns])))
    texts = {
        column: trim_cells(cells)
        for column in text_columns
        if isinstance(cells := table.cells[column], pa.ChunkedArray)
    }
    for column, cells in texts.items():
        tags = cells.drop_null().unique().to_pylist()
        requested_tags = [
            tags[index] for name in requested if (index := find_column(tags, name, "tag", by_index=False)) is not None
        ]
        if requested_tags and column not in value_columns:
            quality = next(
                (
                    texts[text_column]
                    for text_column in texts
                    if normalise_name(table.names[text_column]) in _QUALITY_NAMES
                ),
                None,
            )
            return _pivot(table, time_columns[0], cells, value_columns[0], quality, requested_tags, tags)
    return None


def _pivot(
    table: Table,
    time: int,
    tags: pa.ChunkedArray,
    value: int,
    quality: pa.ChunkedArray | None,
    requested_tags: list[str],
    all_tags: list[str],
) -> Table:
    import pandas as pd

    rows = pd.DataFrame(
        {"time": to_times(table, time), "tag": tags.to_pandas(), "stamp": np.asarray(table.cells[time])}
    )
    rows["value"], is_requested = to_numbers(table, value, strict=False), rows["tag"].isin(requested_tags)
    notes = [
        *table.notes,
        f"The file has one row for each time and tag, and was pivoted on {table.describe_column(value)}.",
    ]
    if quality is not None:
        rows.loc[quality.to_pandas().str.match(r"(?i)bad", na=False), "value"] = np.nan
    rows = rows[is_requested].drop_duplicates(["time", "tag", "value"])
    if gap_count := int(rows["value"].isna().sum()):
        notes.append(f"Values that are non-numeric or have bad quality are gaps: {gap_count:,}.")
    if (is_repeated := rows.duplicated(["time", "tag"])).any():
        index = is_repeated.idxmax()
        raise NarxsweepError(
            f"At {table.describe_location(index)}, the tag '{rows['tag'][index]}' has a second value for one time."
        )
    if (is_complete := rows.groupby("time").size() == len(set(requested_tags))).mean() < MIN_COMPLETE_FRACTION:
        raise NarxsweepError(
            f"The tags share only {is_complete.sum():,} of {len(is_complete):,} time stamps. "
            "Export them interpolated at a fixed interval."
        )
    wide = rows.pivot(index="time", columns="tag", values="value")
    stamps = rows.drop_duplicates("time").set_index("time")["stamp"].reindex(wide.index).to_numpy()
    vectors = [Vector(tag, wide[tag].to_numpy() if tag in wide else np.empty(0)) for tag in all_tags]
    return ArrayTable([Vector(table.names[time] or "time", stamps), *vectors], table.decimal, notes)
