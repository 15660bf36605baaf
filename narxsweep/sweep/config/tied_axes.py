"""Tied axes: those that `zip` names, and intervals, which share the points of a Sobol sample."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from narxsweep.errors import NarxsweepError, create_unknown_name_error
from narxsweep.sweep.config.catalog import GROUPS
from narxsweep.sweep.config.grids import Expansion
from narxsweep.sweep.config.overrides import Interval
from narxsweep.sweep.config.sweep_file import Entry

DIGITS = 6  # of an interval's width, which keeps drawn values short enough to quote


def draw_intervals(layers: list[list[Entry]], expansion: Expansion) -> tuple[list[list[Entry]], list[Entry]]:
    """Return `layers` with drawn values instead of intervals, and the entries that were replaced."""
    effective_entries = {entry.key: entry for layer in layers for entry in layer}
    intervals = {
        entry: entry.axis for _, entry in sorted(effective_entries.items()) if isinstance(entry.axis, Interval)
    }
    draws = expansion.resolve_single("draws")
    if draws and not any(isinstance(entry.axis, Interval) for layer in layers for entry in layer):
        raise NarxsweepError("draws needs an interval to draw from, such as algorithm.limit='int(interval(5,100))'.")
    if not intervals:
        return layers, []
    if not draws:
        raise NarxsweepError(f"{next(iter(intervals)).key} is an interval, which requires `draws`, e.g. draws=32.")
    sample = _draw_sobol_sample(list(intervals.values()), draws, expansion.resolve_single("draws_seed"))
    drawn = {entry: replace(entry, axis=values) for entry, values in zip(intervals, sample, strict=True)}
    return [[drawn.get(entry, entry) for entry in layer] for layer in layers], list(drawn.values())


def assign_zip_indices(layers: list[list[Entry]], expansion: Expansion, drawn: list[Entry]) -> dict[Entry, str]:
    """Return the shared index of each entry that `zip` names."""
    effective_entries = {entry.key: entry for layer in layers for entry in layer}
    effective_entries |= {group: expansion.keys[group].entries[0][0] for group in GROUPS}
    zip_groups = expansion.resolve_single("zip") or []
    indices: dict[Entry, str] = {}
    for group_index, keys in enumerate([zip_groups] if zip_groups and isinstance(zip_groups[0], str) else zip_groups):
        for key in keys:
            if key not in effective_entries:
                raise create_unknown_name_error("axis in zip:", key, effective_entries)
            if effective_entries[key] in (*indices, *drawn):
                raise NarxsweepError(f"{key} is already tied to other axes, so zip cannot name it again.")
            indices[effective_entries[key]] = f"zip {group_index}"
        lengths = {key: len(expansion.resolve_constant(effective_entries[key], resolved=False)) for key in keys}
        if len(set(lengths.values())) > 1:
            counts = ", ".join(f"{key} has {length}" for key, length in lengths.items())
            raise NarxsweepError(f"Zipped axes must have equal lengths, but {counts}.")
    return indices


def _draw_sobol_sample(intervals: Sequence[Interval], draws: int, seed: int) -> list[list[float]]:
    """Return each interval's values at the first `draws` points of a scrambled Sobol sequence; more extend it."""
    from scipy.stats import qmc  # slow to import

    points = qmc.Sobol(len(intervals), seed=seed).random_base2((draws - 1).bit_length())[:draws]
    return [
        _scale_to_interval(interval, unit_points) for interval, unit_points in zip(intervals, points.T, strict=True)
    ]


def _scale_to_interval(interval: Interval, unit_points: np.ndarray) -> list[float]:
    low, high, logarithmic = interval
    is_integer = isinstance(low, int)
    end = high + 1 if is_integer else high  # so that `high` is as likely as the other integers
    values = (low * (end / low) ** unit_points if logarithmic else low + (end - low) * unit_points).tolist()
    if is_integer:
        return [int(value // 1) for value in values]
    rounded = (
        round(value, DIGITS - int(np.log10(min(value, end - low) if logarithmic else end - low))) for value in values
    )
    return [min(max(value, low), high) for value in rounded]
