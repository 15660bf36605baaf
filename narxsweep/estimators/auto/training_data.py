"""The default method's training samples, with decimation and subsampling."""

from dataclasses import dataclass, replace

import numpy as np

from narxsweep.data.signals import Dataset, Signals
from narxsweep.models.polynomial.equation import DIVERGENCE_FACTOR
from narxsweep.preprocessing.scaling import Scaler
from narxsweep.search.design import Design
from narxsweep.terms.candidates import Candidates
from narxsweep.terms.regressors import filter_usable_rows
from narxsweep.terms.term import OUTPUT
from narxsweep.utils.arrays import Ints
from narxsweep.utils.method_constants import N_FOLDS

MAX_SELECTION_ROWS = 12_000  # for structure selection; the selected terms are then fitted to all rows


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Signals, each sample's multiplicity as a training row, and each sample's index in the original data."""

    signals: Signals
    counts: Ints
    times: Ints

    @classmethod
    def from_design(cls, design: Design) -> TrainingData:
        """Return the design's training rows and the samples before them."""
        signals = design.segments.signals
        return cls(signals, np.bincount(design.train), np.arange(len(signals)))

    @property
    def n_rows(self) -> int:
        return int(self.counts.sum())

    @property
    def record_length(self) -> int:
        """The median length of a record."""
        return int(np.median(np.diff(self.signals.starts, append=len(self.signals))))

    def create_design(self, candidates: Candidates, scaler: Scaler | None) -> Design:
        rows = filter_usable_rows(self.signals, candidates.arrays, np.repeat(np.arange(len(self.counts)), self.counts))
        output = (scaler.apply(self.signals.values) if scaler else self.signals.values)[OUTPUT]
        limit, unused_rows = DIVERGENCE_FACTOR * float(np.nanmax(np.abs(output))), np.flatnonzero(self.counts == 0)
        return Design(
            Dataset(self.signals), candidates, rows, unused_rows[unused_rows > rows[:1].sum()], scaler, limit, 0
        )

    def split_phases(self, step: int, max_rows: int | None = None) -> TrainingData:
        """Return the polyphase components for decimation by `step` as separate records, up to about `max_rows` rows.

        A model fitted to them can predict from any sample, so its predictions keep the original rate.
        """
        signals, positions = self.signals, self.signals.positions()
        n_phases = min(max(step * (max_rows or len(signals)) // len(signals), 1), step)
        records = np.searchsorted(signals.starts, np.arange(len(signals)), side="right")
        samples = np.lexsort((positions, positions % step, records))
        samples = samples[np.isin(positions[samples] % step, (np.arange(n_phases) * 2 + 1) * step // (2 * n_phases))]
        part = self._select_samples(samples, positions[samples] < step)
        rate = {
            "sample_time": signals.sample_time and signals.sample_time * step,
            "decimation": signals.decimation * step,
        }
        return replace(part, signals=replace(part.signals, **rate))  # type: ignore[arg-type]

    def take_excerpt(self) -> TrainingData:
        """Return at most `MAX_SELECTION_ROWS` samples, in `N_FOLDS` evenly spaced segments."""
        if len(self.signals) <= MAX_SELECTION_ROWS:
            return self
        length = MAX_SELECTION_ROWS // N_FOLDS
        starts = np.linspace(0, len(self.signals) - length, N_FOLDS).astype(np.int64)
        samples = (starts[:, None] + np.arange(length)).ravel()
        return self._select_samples(samples, np.isin(samples, [*starts, *self.signals.starts]))

    def _select_samples(self, samples: Ints, starts_record: np.ndarray) -> TrainingData:
        values = np.ascontiguousarray(self.signals.values[:, samples])
        signals = replace(self.signals, values=values, starts=np.flatnonzero(starts_record))
        return TrainingData(signals, self.counts[samples], self.times[samples])
