"""Standardised training samples as separate runs, each of which is simulated from its own initial state."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.models.state_functions import find_gapless_spans
from narxsweep.utils.arrays import Floats, Ints

MAX_RUNS = 64  # each adds its initial state to the parameters


class Run(NamedTuple):
    """Consecutive samples from index `start`, one row each. Only outputs may be NaN."""

    inputs: Floats
    outputs: Floats
    start: int

    @property
    def stop(self) -> int:
        return self.start + len(self.inputs)

    def take_samples(self, start: int, stop: int) -> Run:
        """Return the part of the run between two sample indices."""
        rows = slice(max(start - self.start, 0), max(stop - self.start, 0))
        return Run(self.inputs[rows], self.outputs[rows], max(start, self.start))


def split_into_runs(signals: Signals, delays: Ints) -> list[Run]:
    """Return a run for each span without a missing input. An input is held at its first value before the span."""
    runs = []
    for start, stop in find_gapless_spans(signals, signals.n_outputs):
        outputs, inputs = np.split(signals.values[:, start:stop], [signals.n_outputs])
        samples = np.maximum(np.arange(stop - start)[:, None] - delays, 0)
        runs.append(Run(np.ascontiguousarray(np.take_along_axis(inputs.T, samples, axis=0)), outputs.T.copy(), start))
    return runs


def take_runs(runs: Sequence[Run], spans: Sequence[tuple[int, int]], min_length: int) -> list[Run]:
    """Return the parts of `runs` inside `spans`: the `MAX_RUNS` longest of those with `min_length` samples."""
    parts = [part for span in spans for run in runs if len((part := run.take_samples(*span)).inputs) >= min_length]
    return sorted(parts, key=lambda run: -len(run.inputs))[:MAX_RUNS]


def count_rows(runs: Sequence[Run]) -> int:
    return sum(int((~np.isnan(run.outputs)).any(axis=1).sum()) for run in runs)
