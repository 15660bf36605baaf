"""The samples on which a prediction error is minimised."""

from typing import NamedTuple

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.utils.arrays import Bools, Floats, Ints
from narxsweep.utils.method_constants import MAX_RESTARTS, ROWS_PER_LAG, TRANSIENT_FRACTION


class Segments(NamedTuple):
    """Contiguous runs of samples, each predicted from the measured samples before it."""

    signals: Signals
    predicted: Bools
    weights: Floats  # the square root of the number of times that each sample's error counts
    start: int
    stop: int

    @classmethod
    def from_rows(cls, signals: Signals, rows: Ints, max_lag: int, excluded: Bools | None = None) -> Segments:
        """Cover the first to the last of `rows`, except `excluded` samples and each record's first `max_lag`."""
        start, stop = int(rows[0]), int(rows[-1]) + 1
        signals = signals if stop == len(signals) else signals.between(0, stop)
        predicted = signals.positions() >= max_lag
        predicted[:start] = False
        if excluded is not None:
            predicted &= ~excluded[:stop]
        return cls(signals, predicted, np.sqrt(np.bincount(rows)) * predicted, start, stop)

    def skip_transients(self) -> Segments:
        """Give zero weight to the first `TRANSIENT_FRACTION` of each segment."""
        edges, weights = np.flatnonzero(np.diff(self.predicted, prepend=False, append=False)), self.weights.copy()
        for start, stop in edges.reshape(-1, 2).tolist():
            weights[start : start + int(TRANSIENT_FRACTION * (stop - start))] = 0.0
        return self._replace(weights=weights)

    def add_restarts(self, order: int) -> Segments:
        """Split the segments, so that a fit does not depend on one set of initial samples."""
        samples, predicted = np.flatnonzero(self.predicted), self.predicted.copy()
        count = min(MAX_RESTARTS, len(samples) // (ROWS_PER_LAG * max(order, 1)))
        for cut in samples[np.arange(1, count) * len(samples) // max(count, 1)].tolist():
            predicted[cut : cut + order] = False
        return self._replace(predicted=predicted, weights=self.weights * predicted)

    @property
    def n_rows(self) -> int:
        return round(float(self.weights @ self.weights))
