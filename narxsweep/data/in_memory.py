"""Signals from in-memory data: arrays, lists, Series and data frames."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from narxsweep.data.signals import Signals, join_records
from narxsweep.data.time_base import apply_time_base, is_descending
from narxsweep.errors import NarxsweepError, create_unknown_name_error
from narxsweep.utils.arrays import Floats

MAX_OUTPUTS = 100


def as_signals(u: Any, y: Any, input_names: Sequence[str] | None = None, output_names: Sequence[str] = ()) -> Signals:
    """Convert inputs `u` and an output `y` to signals. Lists of arrays are separate records.

    Parameters
    ----------
    u : array-like, list of array-like or None
        The inputs, with one row per sample and one column per signal. None means no inputs.
    y : array-like, list of array-like or Signals
        The output, in the same layout. If `u` and `y` are both pandas objects, their indexes must be equal. An index of
        dates or durations gives the sample time in seconds, and a new record starts after each gap in it.
    input_names : sequence of str or None, default None
        The columns to select from a data frame `u`, in order.
    output_names : sequence of str, default ()
        The columns to select from a data frame `y`, in order.

    Returns
    -------
    Signals
        The records, concatenated.
    """
    if isinstance(y, Signals):
        return y
    if not holds_records(y, len(output_names)):
        return _convert_record(u, y, input_names, output_names)
    inputs = [None] * len(y) if u is None else u
    if not isinstance(inputs, list | tuple) or len(inputs) != len(y):
        raise NarxsweepError(f"y is a list of {len(y)} records, so u must be a list of as many.")
    return join_records([_convert_record(a, b, input_names, output_names) for a, b in zip(inputs, y, strict=True)])


def holds_records(y: Any, n_outputs: int = 1) -> bool:
    """Return True if `y` is a list of records. If `n_outputs` > 1, a list of flat lists is one record's rows."""
    return isinstance(y, list | tuple) and len(y) > 0 and np.size(y[0]) > 1 and np.ndim(y[0]) >= min(n_outputs, 2)


@cache
def make_default_names(n_inputs: int, n_outputs: int = 1) -> tuple[str, ...]:
    return (*_make_numbered_names("y", n_outputs), *_make_numbered_names("u", n_inputs))


def _make_numbered_names(letter: str, count: int) -> tuple[str, ...]:
    return (letter,) if count == 1 else tuple(f"{letter}{i + 1}" for i in range(count))


def as_columns(signal: Any, label: str) -> Floats:
    """Return `signal` as a 2-D array with one column per signal and NaN for missing values."""
    if np.iscomplexobj(signal):
        raise NarxsweepError(f"{label} holds complex numbers; signals must be real.")
    try:
        if hasattr(signal, "to_numpy") and hasattr(signal, "index"):
            columns = signal.to_numpy(dtype=np.float64, na_value=np.nan)
        elif isinstance(signal, np.ma.MaskedArray):
            columns = np.ma.filled(signal.astype(np.float64), np.nan)
        else:
            columns = np.asarray(signal, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise NarxsweepError(f"{label} must hold only numbers: {error}.") from None
    if columns.ndim not in (1, 2):
        raise NarxsweepError(f"{label} must have one row for each sample, not the shape {columns.shape}.")
    if np.count_nonzero(np.isinf(columns)):
        raise NarxsweepError(f"{label} is infinite at sample {np.nonzero(np.isinf(columns))[0][0]}.")
    return columns[:, None] if columns.ndim == 1 else columns


def _convert_record(u: Any, y: Any, input_names: Sequence[str] | None, output_names: Sequence[str]) -> Signals:
    u, y = select_columns(u, input_names), select_columns(y, output_names if len(output_names) > 1 else None, "y")
    outputs = as_columns(y, "y")
    length, n_outputs = outputs.shape
    if outputs.size == 0:
        raise NarxsweepError("y is empty.")
    if n_outputs > MAX_OUTPUTS:
        raise NarxsweepError(
            f"y has {n_outputs:,} columns, but the limit is {MAX_OUTPUTS} outputs. Each sample is a row."
        )
    inputs = np.empty((length, 0)) if u is None else as_columns(u, "u")
    if len(inputs) != length:
        raise NarxsweepError(f"u has {len(inputs)} samples and y has {length}; they must be equally long.")
    fallback = make_default_names(inputs.shape[1], n_outputs)
    names = (*(_get_labels(y) or fallback[:n_outputs]), *(_get_labels(u) or fallback[n_outputs:]))
    if len(set(names)) < len(names):
        raise NarxsweepError(f"Two signals have the same name: {', '.join(names)}.")
    values = np.empty((len(names), length))
    values[:n_outputs], values[n_outputs:] = outputs.T, inputs.T
    return _apply_time_index(Signals(values, names, n_other_outputs=n_outputs - 1), require_shared_index(u, y))


def require_shared_index(u: Any, y: Any) -> Any:
    """Return the pandas index of `u` and `y`, if any. Raise if they differ, as rows are paired by position."""
    indexes = [signal.index for signal in (u, y) if hasattr(getattr(signal, "index", None), "equals")]
    if len(indexes) == 2 and not indexes[0].equals(indexes[1]) and list(indexes[0]) != list(indexes[1]):
        raise NarxsweepError(
            "u and y have different indexes, so their rows may not belong together. Align them with "
            "u.align(y, axis=0), or pass u.to_numpy() to pair the rows by position."
        )
    return indexes[-1] if indexes else None


def _apply_time_index(signals: Signals, index: Any) -> Signals:
    if hasattr(index, "to_timestamp"):  # periods
        index = index.to_timestamp()
    if index is None or index.dtype.kind not in "mM":
        return signals
    times = ((index - index.min()) / np.timedelta64(1, "s")).to_numpy(np.float64, na_value=np.nan)
    if is_descending(times):  # reversing the rows would put predictions in another order than the user's
        raise NarxsweepError("The index runs newest first. Put the rows in time order with sort_index().")
    if getattr(index, "freq", None) is not None:  # regular by its own calendar, as business days are
        times = np.linspace(times[0], times[-1], len(times))
    return apply_time_base(signals, times, "the index", "position {}".format)


def _get_labels(signal: Any) -> list[str]:
    labels = list(getattr(signal, "columns", [getattr(signal, "name", None)]))
    return [label.strip() for label in labels] if all(isinstance(label, str) for label in labels) else []


def select_columns(frame: Any, names: Sequence[str] | None, kind: str = "u") -> Any:
    """Return the columns `names` of a data frame. Any other object is used by position and returned unchanged."""
    if not (names and hasattr(frame, "columns") and _get_labels(frame)):
        return frame
    columns = {label.strip().casefold(): label for label in frame.columns}
    missing_names = [name for name in names if name.casefold() not in columns]
    if not missing_names:
        return frame[[columns[name.casefold()] for name in names]]
    if tuple(names) == _make_numbered_names(kind, len(names)):  # fitted on unnamed arrays, so match by position
        return frame
    raise create_unknown_name_error("input column" if kind == "u" else "output column", missing_names[0], frame.columns)
