"""Measured signals, and the data set that holds them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from narxsweep.errors import NarxsweepError
from narxsweep.utils.arrays import Floats, Ints

SAMPLE_TIME_TOLERANCE = 0.02  # relative; allows for logger jitter


@dataclass(frozen=True, eq=False)
class Signals:
    """One output and any number of inputs, in one or more concatenated records.

    Attributes
    ----------
    values : ndarray of shape (1 + n_inputs, n_samples)
        C-ordered: the output, then each input. NaN marks a gap.
    names : tuple of str
        The output's name, then each input's.
    starts : ndarray of int, default [0]
        The first sample of each record. No lag crosses a record boundary.
    notes : tuple of str, default ()
        Messages for the user about how the signals were read.
    sample_time : float or None, default None
        The interval between these samples, if known. It is in seconds if the time column has dates or clock times, and
        otherwise in that column's unit.
    decimation : int, default 1
        Number of original samples per sample of these signals.
    n_other_outputs : int, default 0
        Number of leading inputs that are other outputs of the same plant. A model may use only their past samples.
    closed_loop : bool, default False
        Whether the inputs respond to the output, and so are correlated with earlier noise.
    """

    values: Floats
    names: tuple[str, ...]
    starts: Ints = field(default_factory=lambda: np.zeros(1, dtype=np.int64))
    notes: tuple[str, ...] = ()
    sample_time: float | None = None
    decimation: int = 1
    n_other_outputs: int = 0
    closed_loop: bool = False

    def __len__(self) -> int:
        return self.values.shape[1]

    @property
    def y(self) -> Floats:
        return self.values[0]

    @property
    def u(self) -> Floats:
        """The inputs, one column each."""
        return self.values[1:].T

    @property
    def n_inputs(self) -> int:
        return len(self.values) - 1

    @property
    def n_outputs(self) -> int:
        return 1 + self.n_other_outputs

    @property
    def outputs(self) -> Floats:
        """The output and any others, one row each."""
        return self.values[: self.n_outputs]

    def for_output(self, output: int) -> Signals:
        """Return the signals with `output` first, in the order that its equation uses."""
        if output == 0:
            return self
        order = get_equation_order(output, len(self.names))
        return replace(self, values=self.values[order], names=tuple(self.names[signal] for signal in order))

    def positions(self) -> Ints:
        """Return each sample's offset from the start of its record."""
        if len(self.starts) == 1:
            return np.arange(len(self))
        return np.arange(len(self)) - np.repeat(self.starts, np.diff(self.starts, append=len(self)))

    def between(self, start: int, stop: int) -> Signals:
        """Return the samples from `start` up to, but excluding, `stop`."""
        inside = self.starts[(self.starts > start) & (self.starts < stop)] - start
        return replace(self, values=self.values[:, start:stop].copy(), starts=np.append(0, inside))

    def with_output(self, y: Floats) -> Signals:
        return replace(self, values=np.vstack([y, self.values[1:]]))

    def without(self, samples: Ints) -> Signals:
        """Return a copy with the output set to NaN at `samples`."""
        y = self.y.copy()
        y[samples] = np.nan
        return self.with_output(y)

    def decimate(self, step: int) -> Signals:
        """Return every `step`-th sample of each record, without filtering."""
        if step == 1:
            return self
        positions = self.positions()
        kept = positions % step == 0
        values = np.ascontiguousarray(self.values[:, kept])
        notes = (*self.notes, f"Decimated: one step of the model is {step} samples of the data.")
        return replace(
            self,
            values=values,
            starts=np.flatnonzero(positions[kept] == 0),
            notes=notes,
            sample_time=self.sample_time and self.sample_time * step,
            decimation=self.decimation * step,
        )

    def require_variation(self) -> None:
        """Raise if a signal is constant or entirely missing."""
        for name, signal in zip(self.names, self.values, strict=True):
            low, high = np.fmin.reduce(signal), np.fmax.reduce(signal)
            if np.isnan(low):
                raise NarxsweepError(f"Signal '{name}' has no values: every sample is missing.")
            if low == high:
                raise NarxsweepError(f"Signal '{name}' is constant (always {low:g}), so it cannot be modelled.")


def get_equation_order(output: int, n_signals: int) -> list[int]:
    """Return the signal order of one output's equation: `output`, then the other signals."""
    return [output, *(signal for signal in range(n_signals) if signal != output)]


def join_records(records: Sequence[Signals]) -> Signals:
    """Concatenate records of the same signals."""
    if len(records) == 1:
        return records[0]
    if len({(record.n_inputs, record.n_outputs) for record in records}) > 1:
        raise NarxsweepError("The records do not all have the same number of inputs and of outputs.")
    times = sorted({record.sample_time for record in records if record.sample_time})
    if times and times[-1] > times[0] * (1 + SAMPLE_TIME_TOLERANCE):
        raise NarxsweepError(f"The records have different sample times, from {times[0]:g} to {times[-1]:g}.")
    offsets = np.cumsum([0, *map(len, records[:-1])])
    return Signals(
        values=np.concatenate([record.values for record in records], axis=1),
        names=records[0].names,
        starts=np.concatenate([r.starts + offset for r, offset in zip(records, offsets, strict=True)]),
        notes=tuple(note for record in records for note in record.notes),
        sample_time=next((record.sample_time for record in records if record.sample_time), None),
        decimation=records[0].decimation,
        n_other_outputs=records[0].n_other_outputs,
    )


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Signals to identify, with their metadata.

    Parameters
    ----------
    signals : Signals
        The measured or simulated signals.
    test : Signals or None, default None
        A separate test record.
    usually_halved : bool, default False
        Whether the usual split trains on the first half of `signals` and tests on the second.
    true_terms : tuple of str or None, default None
        The names of the terms that generated the data, if known.
    unperturbed : Signals or None, default None
        `signals` before noise or spikes were added. Test rows are read from these.
    training_length : int or None, default None
        If given, only rows among this many first samples train.
    """

    signals: Signals
    test: Signals | None = None
    usually_halved: bool = False
    true_terms: tuple[str, ...] | None = None
    unperturbed: Signals | None = None
    training_length: int | None = None

    def __repr__(self) -> str:
        test = f", and a test record of {len(self.test):,}" if self.test else ""
        return f"<Dataset of {', '.join(self.signals.names)}: {len(self.signals):,} samples{test}>"

    @cached_property
    def fingerprint(self) -> str:
        """A hash of every value, so that changed data never reuses old results."""
        digest = hashlib.sha256(repr((self.signals.names, self.usually_halved, self.true_terms)).encode())
        for signals in filter(None, (self.signals, self.test)):
            digest.update(repr((signals.values.shape, signals.starts.tolist())).encode())
            digest.update(signals.values.tobytes())
            digest.update(bytes(signals.n_other_outputs))
        digest.update(str(self.training_length or "").encode())
        return digest.hexdigest()[:16]

    def usual_split(self) -> tuple[Signals, Signals | None]:
        """Return the training and test signals that the literature uses."""
        stop = (len(self.signals) + 1) // 2 if self.usually_halved else len(self.signals)
        test = (self.unperturbed or self.signals).between(stop, len(self.signals)) if self.usually_halved else self.test
        stop = min(stop, self.training_length or stop)
        return self.signals if stop == len(self.signals) else self.signals.between(0, stop), test
