"""Forecasts with intervals for any model, from the last measured outputs over the inputs that follow.

The error from noise is simulated or, if noise enters linearly, summed from the impulse response. The error from the
parameters is added to first order. If a back-test on the measured samples shows that these intervals are too narrow,
they are calibrated on its errors.
"""

import warnings
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.errors import DivergenceWarning, NarxsweepError, NarxsweepWarning
from narxsweep.models.protocols import DynamicModel, Predictor
from narxsweep.utils.arrays import Bools, Floats

MAX_LEVEL = 0.999
MIN_PATHS, MAX_PATHS = 400, 5000
MAX_SIMULATED_SAMPLES = 20_000_000  # over all paths, so a long forecast has fewer paths
SAMPLES_PER_BLOCK = 1_000_000
MIN_RESIDUALS = 10
MAX_BACKTEST_ORIGINS, MAX_BACKTEST_HORIZON = 200, 2000
POLE_BIAS = 5.4  # the mean of the Dickey-Fuller distribution with a constant, negated
CRITICAL_Z = 1.645  # a one-sided test at 5 %


class Forecast(NamedTuple):
    """A forecast from sample `start` on. Each array has one row per output."""

    start: int
    mean: Floats
    low: Floats
    high: Floats


def count_measured_samples(signals: Signals) -> int:
    """Return the number of samples up to the last one at which any output is measured."""
    return int(np.flatnonzero(~np.isnan(signals.outputs).all(axis=0)).max(initial=-1)) + 1


def check_level(level: float) -> None:
    if not 0 < level <= MAX_LEVEL:
        raise NarxsweepError(f"`level` is a probability, above 0 and at most {MAX_LEVEL}; got {level:g}.")


def compute_forecast(model: DynamicModel, signals: Signals, level: float) -> Forecast:
    """Forecast the samples after the last measured output, with intervals of coverage `level`."""
    check_level(level)
    start, mask = count_measured_samples(signals), model.get_prediction_mask(signals)
    if start == len(signals):
        raise NarxsweepError("There is nothing to forecast: the inputs must extend past the last measured output.")
    if not mask[start:].all():
        raise NarxsweepError(f"A forecast needs {model.max_lag} measured samples before it, in the same record.")
    predictor, measured = model.create_predictor(signals), signals.values[: model.n_outputs, :start]
    mean = predictor.predictions[:, start:]
    if np.isnan(mean).any():
        sample = start + int(np.isnan(mean).any(axis=0).argmax())
        raise NarxsweepError(f"Sample {sample} cannot be forecast: it depends on a missing input or initial output.")

    deviations = _complete_deviations(model.noise_deviations, measured - predictor.predictions[:, :start])
    if np.isfinite(deviations).all():
        with np.errstate(all="ignore"):
            low, high = _compute_limits(model, predictor, deviations, start, level)
            errors = _run_backtest(predictor, measured, mask[:start], mean.shape[1])
            margins = _calibrate_margins(errors, (high - low) / 2, start - model.max_lag, level, model.n_rows > 0)
            low, high = np.fmin(low, mean - margins), np.fmax(high, mean + margins)
    else:
        low, high = np.full((2, *mean.shape), np.nan)
        message = f"The model states no noise level, so intervals need {MIN_RESIDUALS} more measured samples."
        warnings.warn(message, NarxsweepWarning, stacklevel=3)
    diverged = np.logical_or.accumulate(np.isinf(mean).any(axis=0))
    if diverged.any():
        message = f"The forecast diverged at sample {start + int(diverged.argmax())}; diverged samples are NaN."
        warnings.warn(message, DivergenceWarning, stacklevel=3)
    return Forecast(start, *(np.where(diverged, np.nan, part) for part in (mean, low, high)))


def factor_covariance(covariance: Floats) -> Floats:
    """Return F with F Fᵀ = `covariance`, which may be singular or badly scaled."""
    scales = np.sqrt(np.abs(covariance.diagonal()))
    scales[scales == 0] = 1.0
    variances, directions = np.linalg.eigh(covariance / scales / scales[:, None])
    return (scales[:, None] * directions)[:, variances > 0] * np.sqrt(variances[variances > 0])


def _complete_deviations(deviations: Floats, residuals: Floats) -> Floats:
    """Replace each unknown noise level, as in a model read from an equation, by the RMS of the residuals."""
    deviations = deviations.copy()
    for i in np.flatnonzero(np.isnan(deviations)):
        if len(finite := residuals[i, np.isfinite(residuals[i])]) >= MIN_RESIDUALS:
            deviations[i] = np.sqrt(np.mean(finite**2))
    return deviations


def _compute_limits(model: DynamicModel, predictor: Predictor, deviations: Floats, start: int, level: float) -> Floats:
    """Return the lower and upper limits that the model implies."""
    mean = predictor.predictions[:, start:]
    sensitivities = predictor.iterate_sensitivities(start, deviations)
    mean_variance = sum((sensitivity**2 for sensitivity in sensitivities), np.zeros(mean.shape))
    mean_variance[np.isnan(mean_variance)] = np.inf
    correlation = np.eye(len(mean)) if model.correlation is None else model.correlation
    noise_factor = factor_covariance(correlation).T * deviations  # one row per independent source
    energies = _compute_impulse_energies(predictor, start, noise_factor, mean.shape[1])
    variance = energies.cumsum(axis=1) + mean_variance
    if predictor.is_linear_in_noise:
        margins = np.multiply.outer([-1, 1], NormalDist().inv_cdf((1 + level) / 2) * np.sqrt(variance))
    else:
        margins = _simulate_quantiles(predictor, start, noise_factor, np.sqrt(mean_variance), level) - mean
    if model.n_rows:
        ratios = (_correct_persistence(energies, model.n_rows).cumsum(axis=1) + mean_variance) / variance
        margins *= np.sqrt(np.where(np.isfinite(ratios), ratios, 1.0))
    return mean + margins


def _repeat_state(predictor: Predictor, sample: int, n_paths: int) -> Floats:
    return predictor.get_state(sample)[None].repeat(n_paths, axis=0)


def _compute_impulse_energies(predictor: Predictor, start: int, noise_factor: Floats, horizon: int) -> Floats:
    """Return the squared response to the first step's innovations, by output and step."""
    impulses = np.zeros((1 + len(noise_factor), horizon, noise_factor.shape[1]))
    impulses[1:, 0] = noise_factor
    paths = predictor.simulate_paths(start, _repeat_state(predictor, start, len(impulses)), impulses)
    return ((paths[1:] - paths[0]) ** 2).sum(axis=0).T


def _correct_persistence(energies: Floats, n_rows: int) -> Floats:
    """Return the impulse energies under a bias-corrected decay rate.

    Least squares underestimates a pole near 1 by `POLE_BIAS` / `n_rows`. The correction stops at a pole of 1.
    """
    gains = np.nan_to_num(energies[:, :-1] / energies[:, 1:], nan=1.0).clip(1, (1 + POLE_BIAS / n_rows) ** 2)
    return energies * np.cumprod(np.pad(gains, ((0, 0), (1, 0)), constant_values=1), axis=1)


def _simulate_quantiles(
    predictor: Predictor, start: int, noise_factor: Floats, mean_deviation: Floats, level: float
) -> Floats:
    """Return the lower and upper quantiles of simulated paths. The seed is fixed, so results are reproducible."""
    (n_outputs, horizon), rng = mean_deviation.shape, np.random.default_rng(0)
    n_paths = int(max(np.clip(MAX_SIMULATED_SAMPLES // mean_deviation.size, MIN_PATHS, MAX_PATHS), 10 / (1 - level)))
    block_length, states = max(SAMPLES_PER_BLOCK // (n_paths * n_outputs), 1), _repeat_state(predictor, start, n_paths)
    mean_errors, limits = rng.standard_normal((n_paths, 1, 1)), []
    for step in range(0, horizon, block_length):
        deviations = mean_deviation[:, step : step + block_length].T
        innovations = rng.standard_normal((n_paths, len(deviations), len(noise_factor))) @ noise_factor
        paths = predictor.simulate_paths(start + step, states, innovations)
        paths = np.where(np.isinf(paths), 0.0, mean_errors * deviations) + paths
        limits.append(np.quantile(paths, [(1 - level) / 2, (1 + level) / 2], axis=0, method="nearest"))
    return np.concatenate(limits, axis=1).transpose(0, 2, 1)


def _run_backtest(predictor: Predictor, measured: Floats, mask: Bools, horizon: int) -> Floats:
    """Return the absolute errors of forecasts from earlier origins, indexed by origin, output and step, or NaN."""
    samples, n_outputs = np.flatnonzero(mask), len(measured)
    origins = samples[:: -(len(samples) // MAX_BACKTEST_ORIGINS + 1)].tolist()
    errors = np.full((len(origins), n_outputs, min(horizon, len(samples) * 3 // 4, MAX_BACKTEST_HORIZON)), np.nan)
    for origin_errors, origin in zip(errors, origins, strict=True):
        n_steps = int(np.argmin(np.append(mask[origin : origin + errors.shape[2]], False)))
        path = predictor.simulate_paths(origin, _repeat_state(predictor, origin, 1), np.zeros((1, n_steps, n_outputs)))
        origin_errors[:, :n_steps] = np.abs(measured[:, origin : origin + n_steps] - path[0].T)
    return errors


def _calibrate_margins(errors: Floats, half_widths: Floats, n_measured: int, level: float, is_fitted: bool) -> Floats:
    """Return the minimum distance from the mean to each limit; NaN where the model's intervals pass the back-test.

    Kupiec's test of the miss rate runs at each horizon, counting overlapping forecasts as one. Where it fails, the
    margin is the errors' conformal quantile. Margins never shrink with the horizon, and past the last tested horizon
    they grow in proportion to `half_widths`. If `is_fitted`, the errors are mostly on training rows and so are
    optimistic; then any excess of misses fails.
    """
    margins, n_tested = np.full(half_widths.shape, np.nan), errors.shape[2]
    if not errors.size:
        return margins
    counts = np.sum(~np.isnan(errors), axis=0)
    independent_counts = np.minimum(counts, n_measured / np.arange(1, n_tested + 1))
    excess = np.sum(errors > half_widths[:, :n_tested], axis=0) / counts - (1 - level)
    fails = excess > (0.0 if is_fitted else CRITICAL_Z) * np.sqrt(level * (1 - level) / independent_counts)
    ranks = np.minimum(np.ceil((counts + 1) * level), counts).astype(np.int64) - 1
    quantiles = np.take_along_axis(np.sort(errors, axis=0), ranks[None], axis=0)[0]
    margins[:, :n_tested] = np.fmax.accumulate(np.where(fails, quantiles, np.nan), axis=1)
    margins[:, n_tested:] = half_widths[:, n_tested:] * (margins / half_widths)[:, n_tested - 1, None]
    return margins
