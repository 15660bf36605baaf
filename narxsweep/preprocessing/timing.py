"""Estimates of dead times and oversampling from the training data, before model selection."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from narxsweep.data.signals import Signals
from narxsweep.utils.arrays import Bools, Floats
from narxsweep.utils.method_constants import (
    BAND_POWER,
    MIN_DECIMATED_SAMPLES,
    MIN_EVIDENCE_RATIO,
    ROWS_PER_LAG,
    SAMPLES_PER_PERIOD,
    SHORT_LAGS,
    SIGNIFICANCE,
)

MAX_SAMPLES = 30_000  # more samples would not improve these estimates
OUTPUT_LAGS, INPUT_LAGS = SHORT_LAGS, SHORT_LAGS - 1  # orders of the model that is fitted at each delay


class InputEffect(NamedTuple):
    delay: int
    is_significant: bool
    echo_lags: tuple[int, ...] = ()  # later lags with a comparable effect, as from a recycle loop


def estimate_input_effects(signals: Signals) -> list[InputEffect]:
    """Return, for each input, the minimum delay at which a few lags of it and of its square explain the output.

    The output's own lags, and the other inputs at their delays, are projected out first. All delays up to a tenth of
    the record are evaluated at once, from cross-correlations.
    """
    values = _standardise_signals(signals.values[:, :MAX_SAMPLES])
    max_delay = len(signals) // len(signals.starts) // ROWS_PER_LAG
    is_row = (signals.positions() >= OUTPUT_LAGS)[:MAX_SAMPLES] & ~np.isnan(
        _stack_lags(values[0], range(OUTPUT_LAGS + 1))
    ).any(axis=0)
    values = np.nan_to_num(values)
    features = [np.nan_to_num(_standardise_signals(np.array([u, u * u]))) for u in values[1:]]
    effects = [InputEffect(0, False)] * signals.n_inputs
    for i in [*range(len(features))] * min(len(features), 2):
        others = [
            _stack_lags(values[1 + j], range(e.delay, e.delay + INPUT_LAGS)) for j, e in enumerate(effects) if j != i
        ]
        regressors = np.vstack([np.ones(len(is_row)), _stack_lags(values[0], range(1, OUTPUT_LAGS + 1)), *others])
        if is_row.sum() > 2 * (len(regressors) + 2 * INPUT_LAGS):
            effects[i] = _estimate_effect(values[0], regressors, features[i], is_row, min(max_delay, len(is_row) // 4))
    return effects


def _estimate_effect(
    output: Floats, regressors: Floats, features: Floats, is_row: Bools, max_delay: int
) -> InputEffect:
    """Estimate one input's delay and echo lags.

    The strongest lags may be only a peak of the response. They mark a dead time only if no earlier lags add at least
    `MIN_EVIDENCE_RATIO` times their statistic.
    """

    def find_next_delay(known_delays: list[int], delay_limit: int) -> tuple[int, float]:
        windows = (
            _stack_lags(feature, range(delay, delay + INPUT_LAGS)) for delay in known_delays for feature in features
        )
        return _find_best_delay(output * is_row, np.vstack([regressors, *windows]) * is_row, features, delay_limit)

    delay, max_evidence = find_next_delay([], max_delay)
    if not chdtrc(len(features) * INPUT_LAGS, max_evidence) < SIGNIFICANCE / (max_delay + 1):
        return InputEffect(delay, False)
    delays = [delay]
    while delays[0] > 0 and (earlier := find_next_delay(delays, delays[0] - 1))[1] >= MIN_EVIDENCE_RATIO * max_evidence:
        delays.insert(0, earlier[0])
    if (other := find_next_delay(delays, max_delay))[1] >= MIN_EVIDENCE_RATIO * max_evidence:
        delays = sorted([*delays, other[0]])
    return InputEffect(delays[0], True, tuple(lag for echo in delays[1:] for lag in range(echo, echo + INPUT_LAGS + 1)))


def _find_best_delay(output: Floats, regressors: Floats, features: Floats, max_delay: int) -> tuple[int, float]:
    """Return the minimum delay statistically equivalent to the best, and the best's likelihood-ratio statistic."""
    axes = np.linalg.qr(regressors.T)[0].T
    residual, n = output - axes.T @ (axes @ output), len(output)
    spectra = np.fft.rfft(np.vstack([axes, residual]))[:, None] * np.fft.rfft(features).conj()
    lags = np.arange(max_delay + 1)[:, None] + np.arange(INPUT_LAGS)
    # For each delay, the products of the axes and of the residual with each lag of each feature.
    products = np.fft.irfft(spectra, n)[:, :, lags].transpose(2, 0, 1, 3).reshape(len(lags), len(axes) + 1, -1)
    window = np.vstack([_stack_lags(feature, range(INPUT_LAGS)) for feature in features])
    gram = window @ window.T + 1e-9 * n * np.eye(len(window)) - products[:, :-1].transpose(0, 2, 1) @ products[:, :-1]
    gains = np.einsum("dj,dj->d", products[:, -1], np.linalg.solve(gram, products[:, -1, :, None])[..., 0])
    evidence = -n * np.log(np.maximum(1 - gains / max(residual @ residual, 1e-300), 1e-12))
    return int(np.argmax(evidence >= evidence.max() - 2 * np.log(len(lags)))), float(evidence.max())


def estimate_oversampling(signals: Signals) -> int:
    """Return the largest decimation factor that still resolves every signal's band.

    At least `MIN_DECIMATED_SAMPLES` samples remain per record.
    """
    values = np.nan_to_num(_standardise_signals(signals.values[:, :MAX_SAMPLES]))
    power = np.abs(np.fft.rfft(values * np.hanning(values.shape[1]))) ** 2
    floor = np.median(power[:, power.shape[1] // 2 :], axis=1, keepdims=True) / np.log(2)
    floor[1:] = 0.0  # an input's high frequencies are not noise: they drive the plant
    cumulative = np.cumsum(power - floor, axis=1)
    edges = np.argmax(cumulative >= BAND_POWER * cumulative[:, -1:], axis=1)
    steps = values.shape[1] / np.maximum(edges, 1) / np.repeat(SAMPLES_PER_PERIOD, [1, signals.n_inputs])
    return max(int(min(steps.min(), len(signals) / len(signals.starts) / MIN_DECIMATED_SAMPLES)), 1)


def _standardise_signals(values: Floats) -> Floats:
    centred = values - np.nanmean(values, axis=1, keepdims=True)
    std = np.nanstd(values, axis=1, keepdims=True)
    return centred / np.where(std > 1e-12 * np.nanmax(np.abs(values), axis=1, keepdims=True), std, np.inf)


def _stack_lags(signal: Floats, lags: range) -> Floats:
    """Return `signal` at each of `lags`, shifted circularly as in an FFT cross-correlation."""
    return np.array([np.roll(signal, lag) for lag in lags])


def find_excitation_midpoint(signals: Signals) -> int:
    """Return the position in a record by which the inputs have made half of their changes. A step test's is early."""
    positions = signals.positions()[1:]
    changes = np.bincount(positions, np.nansum(np.abs(np.diff(signals.values[1:])), axis=0) * (positions > 0))
    return int(np.searchsorted(changes.cumsum(), changes.sum() / 2)) if changes.any() else len(signals)
