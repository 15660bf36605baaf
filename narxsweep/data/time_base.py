"""Infer the sample order, the sample time and the record starts from timestamps."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.utils.arrays import Bools, Floats, Ints
from narxsweep.utils.text import format_count

JITTER = 0.1  # as a fraction of the typical step


def count_step_directions(times: Floats) -> tuple[int, int]:
    """Return the numbers of decreases and of increases between consecutive known times."""
    known = times[~np.isnan(times)] if np.isnan(times).any() else times
    return int(np.count_nonzero(known[1:] < known[:-1])), int(np.count_nonzero(known[1:] > known[:-1]))


def is_descending(times: Floats) -> bool:
    n_decreases, n_increases = count_step_directions(times)
    return n_decreases > n_increases


def apply_time_base(signals: Signals, times: Floats, label: str, describe_location: Callable[[int], str]) -> Signals:
    """Return the signals in ascending time order, with their sample time, record starts and notes.

    The notes name the time source as `label`, and locate a sample with `describe_location`.
    """
    steps = np.diff(times)
    if not len(steps) or steps.max() < (1 + JITTER) * steps.min():
        return replace(signals, sample_time=_compute_mean_step(times[-1] - times[0], len(steps)))
    notes, values = list(signals.notes), signals.values
    if newest_first := is_descending(times):
        notes.append(f"Time in {label} runs newest first, so the rows were reversed.")
        values, times = np.ascontiguousarray(values[:, ::-1]), times[::-1]
    known = np.flatnonzero(~np.isnan(times))
    steps = np.diff(times[known])

    def add_note(samples: Ints, finding: str, outcome: str, *nouns: str) -> None:
        if len(samples):
            first = describe_location(int(len(times) - 1 - samples[-1] if newest_first else samples[0]))
            notes.append(
                f"Time in {label} {finding} {format_count(len(samples), *nouns)}, first at {first}; {outcome}."
            )

    changes = known[1:][steps != 0]  # the samples whose stamp differs from the one before
    rows, spans = np.diff(changes, prepend=known[:1]), steps[steps != 0]
    forward = spans > 0
    skips, uneven = np.zeros((2, len(changes)), dtype=bool)
    if forward.any():
        skips[forward], uneven[forward] = _classify_steps(spans[forward], rows[forward])
    even_spacing_note = "the samples are taken as evenly spaced"
    add_note(changes[skips], "skips", "no lag crosses them", "stretch", "stretches")
    add_note(changes[~forward], "goes back", "a new record starts each time", "time")
    add_note(changes[uneven], "has", even_spacing_note, "uneven step")
    add_note(known[1:][steps == 0], "repeats in", even_spacing_note, "row")
    add_note(np.flatnonzero(np.isnan(times)), "is unknown in", even_spacing_note, "row")
    is_contiguous = forward & ~skips
    sample_time = _compute_mean_step(spans[is_contiguous].sum(), rows[is_contiguous].sum())
    starts = np.append(0, changes[~is_contiguous])
    return replace(signals, values=values, starts=starts, notes=tuple(notes), sample_time=sample_time)


def _compute_mean_step(elapsed: float, count: int) -> float | None:
    """Return the mean step, rounded so that timestamps 0.1 apart give exactly 0.1."""
    return float(f"{elapsed / count:.9g}") if count else None


def _classify_steps(steps: Floats, rows: Ints) -> tuple[Bools, Bools]:
    """Return masks of the forward `steps` that are gaps and of those that are uneven. Each spans `rows` rows."""
    # A coarse clock is regular from one change of stamp to the next, and a clock with missing stamps from row to
    # row. A step counts as too long only if it is so by both measures.
    by_stamp = steps / _compute_lower_quantile(steps, 0.5) - 1
    by_row = steps / _compute_lower_quantile(steps / rows, 0.5) - rows if rows.max() > 1 else by_stamp
    excess = np.minimum(by_stamp, by_row)
    tolerance = max(0.5, 8 * _compute_lower_quantile(excess, 0.75))
    # A late timestamp is compensated by an adjacent short step.
    shortfall = np.pad(np.minimum(by_stamp, 0), 1)
    missing = excess + np.minimum(shortfall[:-2], shortfall[2:]) > tolerance + 1e-6
    # Timestamps rounded to nearly the sampling period skip one value at regular intervals.
    doubled = np.flatnonzero(missing & (np.abs(by_stamp - 1) < 0.01))
    if len(doubled) > 3 and np.mean(np.abs(np.diff(doubled) - np.median(np.diff(doubled))) <= 1) > 0.9:
        missing[doubled] = False
    return missing, ~missing & (np.abs(by_stamp) > JITTER) & (np.abs(by_row) > JITTER)


def _compute_lower_quantile(values: Floats, fraction: float) -> float:
    return float(np.quantile(values, fraction, method="lower"))
