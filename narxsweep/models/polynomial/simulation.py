"""Compiled simulation of one or more polynomial equations. All values here are in each equation's scaled units."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from narxsweep.data.signals import get_equation_order
from narxsweep.models.protocols import Prediction
from narxsweep.preprocessing.scaling import Scaler
from narxsweep.terms.functions import evaluate_function
from narxsweep.terms.regressors import TermArrays
from narxsweep.terms.term import DISTURBANCE, INNOVATION
from narxsweep.utils.arrays import Bools, Floats, Ints
from narxsweep.utils.jit import inlined, kernel, poll_signals, subroutine

TARGET, SOURCE, SPAN, CODE = range(4)  # the columns of `Recursion.transforms`
FIRST_TERM, FIRST_NOISE_TERM, STOP_TERM, FIRST_SAMPLE, STOP_SAMPLE, IS_SIMULATED = range(6)  # of `Recursion.equations`
GAIN, OFFSET = range(2)  # the last axis of `Recursion.copy_maps`

_OWN_ROW, _IDENTITY_MAP = np.zeros((1, 1), dtype=np.int64), np.array([[[1.0, 0.0]]])


class Recursion(NamedTuple):
    """Equations over a flat copy of the signals, in which every factor is at a fixed offset from the time index.

    Each equation has a block of rows: its own output, the other signals, one row per factor with a function or a
    difference, and, if it has noise terms, the disturbance v and the innovation e. A run overwrites `samples`.
    """

    samples: Floats
    length: int  # of a row
    offsets: Ints  # of each factor of each term
    bounds: Ints  # term i has the factors `bounds[i]` to `bounds[i + 1]`
    coefficients: Floats
    transforms: Ints  # one row per factor with a function or a difference
    parameters: Floats  # of each transform's function
    equations: Ints
    limits: Floats  # the magnitude at which each output has diverged
    copy_rows: Ints  # [i, j] is the first sample of equation j's copy of output i
    copy_maps: Floats  # [i, j] converts output i to the scaling of that copy

    @classmethod
    def from_terms(
        cls,
        values: Floats,
        terms: TermArrays,
        coefficients: Floats,
        n_process_terms: int,
        limit: float,
        is_simulated: bool = False,
    ) -> Recursion:
        """Lay out one equation. If `is_simulated`, its predictor reads its own noise-free output."""
        (n_signals, length), rows = values.shape, terms.signals
        derived = (terms.spans | terms.codes).nonzero()[0]
        n_rows = n_signals + len(derived)
        if len(rows) and rows[-1] >= DISTURBANCE:
            rows = np.where(rows < DISTURBANCE, rows, n_rows + (rows == INNOVATION))
            n_rows += 2
        offsets, transforms = rows * length - terms.lags, np.empty((len(derived), 4), dtype=np.int64)
        if len(derived):
            targets = (n_signals + np.arange(len(derived))) * length
            transforms[:] = np.column_stack([targets, offsets[derived], terms.spans[derived], terms.codes[derived]])
            offsets[derived] = targets
        samples = np.zeros(n_rows * length)
        samples[: values.size] = values.ravel()
        return cls(
            samples=samples,
            length=length,
            offsets=offsets[terms.factors],
            bounds=terms.bounds,
            coefficients=coefficients,
            transforms=transforms,
            parameters=terms.parameters[derived],
            equations=np.array([[0, n_process_terms, len(coefficients), 0, len(samples), is_simulated]], np.int64),
            limits=np.array([limit], dtype=np.float64),
            copy_rows=_OWN_ROW,
            copy_maps=_IDENTITY_MAP,
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Recursion], scalers: Sequence[Scaler]) -> Recursion:
        """Join one recursion per output, so that each reads the others' results. `parts` are modified."""
        n_outputs, first_sample, first_term = len(parts), 0, 0
        copy_rows, copy_maps = np.empty((n_outputs, n_outputs), dtype=np.int64), np.empty((n_outputs, n_outputs, 2))
        own_scales = np.array([scaler.scale[0] for scaler in scalers])
        own_offsets = np.array([scaler.offset[0] for scaler in scalers])
        for reader, (part, scaler) in enumerate(zip(parts, scalers, strict=True)):
            part.offsets[:] += first_sample
            part.transforms[:, [TARGET, SOURCE]] += first_sample
            part.equations[:, [FIRST_SAMPLE, STOP_SAMPLE]] += first_sample
            part.equations[:, [FIRST_TERM, FIRST_NOISE_TERM, STOP_TERM]] += first_term
            rows = np.argsort(get_equation_order(reader, n_outputs))
            copy_rows[:, reader] = first_sample + rows * part.length
            copy_maps[:, reader, GAIN] = own_scales / scaler.scale[rows]
            copy_maps[:, reader, OFFSET] = (own_offsets - scaler.offset[rows]) / scaler.scale[rows]
            first_sample, first_term = first_sample + len(part.samples), first_term + len(part.coefficients)
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("samples", "offsets", "coefficients", "transforms", "parameters", "equations", "limits")
        }
        bounds = np.cumsum(np.concatenate([[0], *(np.diff(part.bounds) for part in parts)]))
        return parts[0]._replace(bounds=bounds, copy_rows=copy_rows, copy_maps=copy_maps, **joined)

    def copy_with(self, coefficients: Floats) -> Recursion:
        """Return a recursion with its own samples and the given coefficients."""
        return self._replace(samples=self.samples.copy(), coefficients=coefficients)

    def get_rows(self, equation: int) -> Floats:
        """Return a view of one equation's block, with one row per signal."""
        start, stop = self.equations[equation, FIRST_SAMPLE : STOP_SAMPLE + 1].tolist()
        return self.samples[start:stop].reshape(-1, self.length)

    def copy_outputs(self) -> Floats:
        """Return each equation's own output row."""
        if len(self.equations) == 1:  # a slice is several times faster
            return self.samples[None, : self.length].copy()
        return self.samples.reshape(-1, self.length).take(self.equations[:, FIRST_SAMPLE] // self.length, axis=0)


def run_process(recursion: Recursion, mask: Bools, is_free: bool, noise: Floats | None = None) -> Prediction:
    """Evaluate the process terms on the samples in `mask`, adding any `noise` to each result.

    Results are fed back for every equation if `is_free`, and otherwise for the simulated ones. A sample whose terms
    read a gap is not predicted, so the run restarts from measurements. After a divergence the outputs are NaN.
    """
    outputs = recursion.copy_outputs()
    predicted = mask[None].repeat(len(outputs), axis=0)
    stop = _run_process(recursion, is_free, np.empty(0) if noise is None else noise, predicted, outputs)
    if stop == len(mask):
        return Prediction(outputs, predicted, None)
    outputs[:, stop:][predicted[:, stop:]] = np.nan
    return Prediction(outputs, predicted, stop)


def filter_noise(recursion: Recursion, measured: Floats, process: Prediction, noise_mask: Bools) -> Floats:
    """Return the one-step residuals under the noise model, and fill the v and e rows.

    The noise terms apply only where `noise_mask` says that their lags stay inside the record.
    """
    residuals = measured - process.output
    if noise_mask.any():
        _filter_noise(recursion, process.predicted, noise_mask, residuals)
    return residuals


def run_ahead(recursion: Recursion, process: Prediction, noise_mask: Bools, steps: int) -> Prediction:
    """Predict the samples of `process` from outputs measured `steps` samples earlier. Call `filter_noise` first."""
    times, mask = np.arange(recursion.length), process.predicted.any(axis=0)
    segment_starts = np.maximum.accumulate(np.where(mask, 0, times + 1))
    origins = np.maximum(segment_starts, times + 1 - min(steps, recursion.length))
    outputs = process.output.copy()
    if steps == 1:  # a large one-step prediction is not fed back, so it is no divergence
        recursion = recursion._replace(limits=np.full(len(outputs), np.inf))
    _run_ahead(recursion, noise_mask, origins, outputs)
    diverged = process.predicted & (np.isinf(outputs) | np.isnan(process.output))
    predicted = diverged | process.predicted & ~np.isnan(outputs)
    outputs[diverged] = np.nan
    return Prediction(outputs, predicted, int(diverged.any(axis=0).argmax()) if diverged.any() else None)


@inlined
def get_argument(recursion: Recursion, transform: int, t: int) -> float:
    source, span = t + recursion.transforms[transform, SOURCE], recursion.transforms[transform, SPAN]
    return recursion.samples[source] - recursion.samples[source - span] if span else recursion.samples[source]


@subroutine
def _apply_transforms(recursion: Recursion, t: int) -> None:
    for i in range(len(recursion.transforms)):
        a, b = recursion.parameters[i, 0], recursion.parameters[i, 1]
        value = evaluate_function(recursion.transforms[i, CODE], get_argument(recursion, i, t), a, b)
        recursion.samples[t + recursion.transforms[i, TARGET]] = value


@inlined
def _sum_terms(recursion: Recursion, t: int, first_term: int, stop_term: int) -> float:
    total = 0.0
    factor = np.uint64(recursion.bounds[first_term])  # unsigned indices skip Numba's wraparound check
    for term in range(np.uint64(first_term), np.uint64(stop_term)):
        product, stop = recursion.coefficients[term], np.uint64(recursion.bounds[term + np.uint64(1)])
        while factor < stop and not np.isnan(product):  # the early exit stops LLVM from vectorising this short loop
            product *= recursion.samples[np.uint64(t + recursion.offsets[factor])]
            factor += np.uint64(1)
        total, factor = total + product, stop
    return total


@inlined
def evaluate_terms(recursion: Recursion, t: int, n_terms: int) -> float:
    """Return the sum of the first `n_terms` terms at time `t`."""
    if len(recursion.transforms):
        _apply_transforms(recursion, t)
    return _sum_terms(recursion, t, 0, n_terms)


@inlined
def _evaluate_noise_terms(recursion: Recursion, equation: int, t: int) -> float:
    first_term, stop_term = recursion.equations[equation, FIRST_NOISE_TERM], recursion.equations[equation, STOP_TERM]
    value = _sum_terms(recursion, t, first_term, stop_term)
    return 0.0 if np.isnan(value) else value


@inlined
def _store_output(recursion: Recursion, n_outputs: int, equation: int, t: int, value: float) -> None:
    for reader in range(n_outputs):
        gain, offset = recursion.copy_maps[equation, reader, GAIN], recursion.copy_maps[equation, reader, OFFSET]
        copy = value if reader == equation else gain * value + offset
        recursion.samples[np.uint64(recursion.copy_rows[equation, reader] + t)] = copy


@inlined
def _store_noise(recursion: Recursion, equation: int, t: int, disturbance: float, innovation: float) -> None:
    if recursion.equations[equation, FIRST_NOISE_TERM] < recursion.equations[equation, STOP_TERM]:
        stop = recursion.equations[equation, STOP_SAMPLE]
        recursion.samples[stop - 2 * recursion.length + t] = disturbance
        recursion.samples[stop - recursion.length + t] = innovation


@subroutine
def _reads_gap(recursion: Recursion, t: int, first_term: int, stop_term: int) -> bool:
    """Return True if a factor is missing. Terms that overflow also sum to NaN, and that is a divergence."""
    for factor in range(recursion.bounds[first_term], recursion.bounds[stop_term]):
        if np.isnan(recursion.samples[t + recursion.offsets[factor]]):
            return True
    return False


@kernel
def _run_process(recursion: Recursion, is_free: bool, noise: Floats, predicted: Bools, outputs: Floats) -> int:
    """Return the sample at which the run diverged, or the number of samples."""
    if len(outputs) == 1:  # with a literal 1, LLVM removes the loops over outputs
        return _loop_process(recursion, 1, is_free, noise, predicted, outputs)
    return _loop_process(recursion, len(outputs), is_free, noise, predicted, outputs)


@inlined
def _loop_process(
    recursion: Recursion, n_outputs: int, is_free: bool, noise: Floats, predicted: Bools, outputs: Floats
) -> int:
    for t in range(recursion.length):
        if not predicted[0, t]:
            continue
        poll_signals(t, len(recursion.offsets) + 1)
        if len(recursion.transforms):
            _apply_transforms(recursion, t)
        for i in range(n_outputs):
            first_term, stop_term = recursion.equations[i, FIRST_TERM], recursion.equations[i, FIRST_NOISE_TERM]
            value = _sum_terms(recursion, t, first_term, stop_term)
            is_fed_back = is_free or recursion.equations[i, IS_SIMULATED] != 0
            if abs(value) <= (recursion.limits[i] if is_fed_back else np.inf):
                outputs[i, t] = value = value + noise[t] if len(noise) else value
                if is_fed_back:
                    _store_output(recursion, n_outputs, i, t, value)
            elif not is_fed_back or _reads_gap(recursion, t, first_term, stop_term):
                predicted[i, t] = False
            else:
                return t
    return recursion.length


@kernel
def _filter_noise(recursion: Recursion, predicted: Bools, noise_mask: Bools, residuals: Floats) -> None:
    for i in range(len(residuals)):
        for t in range(recursion.length):
            expected = _evaluate_noise_terms(recursion, i, t) if noise_mask[i, t] and predicted[i, t] else 0.0
            if predicted[i, t] and not np.isnan(residuals[i, t]):
                _store_noise(recursion, i, t, residuals[i, t], residuals[i, t] - expected)
                residuals[i, t] -= expected
            else:
                _store_noise(recursion, i, t, expected, 0.0)


@inlined
def _advance(
    recursion: Recursion,
    n_outputs: int,
    noise_mask: Bools,
    t: int,
    is_measured: bool,
    innovations: Floats,
    outputs: Floats,
) -> None:
    """Predict every output at time `t` with its noise model. A gap gives NaN, and a divergence infinity.

    If `is_measured`, each available measurement determines its innovation. Otherwise `innovations` do.
    """
    if len(recursion.transforms):
        _apply_transforms(recursion, t)
    for i in range(n_outputs):
        first_term, stop_term = recursion.equations[i, FIRST_TERM], recursion.equations[i, FIRST_NOISE_TERM]
        measured = recursion.samples[recursion.equations[i, FIRST_SAMPLE] + t]
        process, innovation = _sum_terms(recursion, t, first_term, stop_term), innovations[i]
        expected = _evaluate_noise_terms(recursion, i, t) if noise_mask[i, t] else 0.0
        result = process + expected + innovation
        if not abs(result) <= recursion.limits[i]:
            is_gap = _reads_gap(recursion, t, first_term, stop_term)
            result = np.nan if is_gap else np.copysign(np.inf, result)
            process, expected, innovation = measured if is_gap else np.copysign(recursion.limits[i], result), 0.0, 0.0
        if is_measured and not np.isnan(measured) and not np.isnan(result):
            innovation = measured - process - expected
        outputs[i] = result
        _store_noise(recursion, i, t, expected + innovation, innovation)
        is_simulated = recursion.equations[i, IS_SIMULATED] != 0
        _store_output(recursion, n_outputs, i, t, process if is_simulated else process + expected + innovation)


@kernel
def run_predictor(recursion: Recursion, noise_mask: Bools, mask: Bools, outputs: Floats) -> None:
    """Fill `outputs` with one-step predictions. A missing output is replaced by its prediction."""
    zeros, current = np.zeros(len(outputs)), np.empty(len(outputs))
    for t in range(len(mask)):
        poll_signals(t, len(recursion.offsets) + 1)
        if mask[t]:
            _advance(recursion, len(current), noise_mask, t, True, zeros, current)
            for i in range(len(current)):
                outputs[i, t] = current[i]


@kernel
def _run_ahead(recursion: Recursion, noise_mask: Bools, origins: Ints, outputs: Floats) -> None:
    zeros, current = np.zeros(len(outputs)), np.empty(len(outputs))
    if len(outputs) == 1:  # as in `_run_process`
        _loop_ahead(recursion, 1, noise_mask, origins, zeros, current, outputs)
    else:
        _loop_ahead(recursion, len(outputs), noise_mask, origins, zeros, current, outputs)


@inlined
def _loop_ahead(
    recursion: Recursion,
    n_outputs: int,
    noise_mask: Bools,
    origins: Ints,
    zeros: Floats,
    current: Floats,
    outputs: Floats,
) -> None:
    """Run from each origin in descending order, so that no run overwrites the samples that a later run reads."""
    for last in range(len(origins) - 1, -1, -1):
        origin, has_diverged = origins[last], False
        if last + 1 < len(origins) and origins[last + 1] == origin:
            continue
        poll_signals(last, (last + 1 - origin) * (len(recursion.offsets) + 1))
        for t in range(origin, last + 1):
            _advance(recursion, n_outputs, noise_mask, t, False, zeros, current)
            for i in range(n_outputs):
                has_diverged |= np.isinf(current[i])
            for i in range(n_outputs if origins[t] == origin else 0):
                if has_diverged or not np.isnan(current[i]):
                    outputs[i, t] = np.inf if has_diverged else current[i]


@kernel
def run_paths(
    recursion: Recursion, noise_mask: Bools, start: int, states: Floats, innovations: Floats, outputs: Floats
) -> None:
    """Fill `outputs` with one run from `start` per path. `states` holds each row's last samples, and is advanced."""
    samples, length = recursion.samples, recursion.length
    (n_paths, n_rows, n_lags), n_steps = states.shape, outputs.shape[1]
    for path in range(n_paths):
        poll_signals(path, n_steps * (len(recursion.offsets) + 1))
        for row in range(n_rows):
            for k in range(n_lags):
                samples[row * length + start - n_lags + k] = states[path, row, k]
        for step in range(n_steps):
            _advance(
                recursion,
                outputs.shape[2],
                noise_mask,
                start + step,
                False,
                innovations[path, step],
                outputs[path, step],
            )
        for row in range(n_rows):
            for k in range(n_lags):
                states[path, row, k] = samples[row * length + start + n_steps - n_lags + k]
