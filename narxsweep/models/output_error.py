"""Prediction for a model whose noise is an autoregression that is added to its free run."""

from collections.abc import Iterator

import numpy as np

from narxsweep.models.protocols import Prediction
from narxsweep.utils.arrays import Floats
from narxsweep.utils.jit import kernel


@kernel
def _fill_gaps(series: Floats, coefficients: Floats, forecasts: Floats) -> None:
    """Write each sample's one-step forecast to `forecasts`, and to `series` where that is not finite."""
    for t in range(len(series)):
        forecasts[t] = 0.0
        for lag in range(1, min(len(coefficients), t) + 1):
            forecasts[t] += coefficients[lag - 1] * series[t - lag]
        if not np.isfinite(series[t]):
            series[t] = forecasts[t]


def filter_disturbances(free_run: Prediction, measured: Floats, autoregression: Floats) -> tuple[Floats, Floats]:
    """Return the free run's errors, with forecasts in their gaps, and their one-step forecasts."""
    disturbances = np.where(free_run.predicted, measured - free_run.output, 0.0)
    forecasts = np.zeros_like(disturbances)
    for series, coefficients, row in zip(disturbances, autoregression, forecasts, strict=True):
        if len(coefficients):
            _fill_gaps(series, coefficients, row)
    return disturbances, forecasts


def predict_ahead(free_run: Prediction, measured: Floats, autoregression: Floats, steps: int) -> Prediction:
    """Add to the free run the forecast of its error from `steps` samples earlier, within the same run."""
    length, order = measured.shape[1], autoregression.shape[1]
    if not order:
        return free_run
    disturbances, output = filter_disturbances(free_run, measured, autoregression)[0], free_run.output.copy()
    run_lengths = np.arange(length) - np.maximum.accumulate(np.where(free_run.predicted[0], -1, np.arange(length)))
    for series, coefficients, row in zip(disturbances, autoregression, output, strict=True):
        weights = np.linalg.matrix_power(np.vstack([coefficients, np.eye(order - 1, order)]), steps)[0]
        for lag, weight in zip(range(steps, length), weights, strict=False):
            row[lag:] += weight * series[:-lag] * (run_lengths[lag:] > lag)
    return free_run._replace(output=output)


class OutputErrorPredictor:
    """Implements `Predictor`. A state holds each output's latest disturbances, newest first.

    `deviations` are the changes of the free run per standard deviation of each source of error in the model.
    """

    is_linear_in_noise = True

    def __init__(self, free_run: Prediction, measured: Floats, autoregression: Floats, deviations: Floats) -> None:
        self._autoregression, self._deviations, self._is_predicted = autoregression, deviations, free_run.predicted
        self._free_run = np.where(free_run.predicted, np.nan_to_num(free_run.output, nan=np.inf), np.nan)
        disturbances, forecasts = filter_disturbances(free_run, measured, autoregression)
        self._disturbances = np.pad(disturbances, ((0, 0), (autoregression.shape[1], 0)))
        self.predictions = self._free_run + forecasts

    def get_state(self, sample: int) -> Floats:
        return self._disturbances[:, sample : sample + self._autoregression.shape[1]][:, ::-1]

    def simulate_paths(self, start: int, states: Floats, innovations: Floats) -> Floats:
        disturbances = innovations.copy()
        if states.size:
            _advance_autoregression(self._autoregression, states, disturbances)
        return self._free_run[:, start : start + innovations.shape[1]].T + disturbances

    def iterate_sensitivities(self, start: int, noise_deviations: Floats) -> Iterator[Floats]:
        """The measurements before `start` reveal part of each deviation, which the autoregression then corrects."""
        is_future = np.arange(self._free_run.shape[1]) >= start
        for deviation in self._deviations:
            zero = Prediction(np.zeros_like(deviation), self._is_predicted, None)
            forecasts = filter_disturbances(zero, np.where(is_future, np.nan, deviation), self._autoregression)[1]
            yield (deviation - forecasts)[:, start:]


@kernel
def _advance_autoregression(coefficients: Floats, states: Floats, paths: Floats) -> None:
    """Turn the innovations in `paths` into disturbances, and advance `states`."""
    for path in range(paths.shape[0]):
        for t in range(paths.shape[1]):
            for i in range(paths.shape[2]):
                for lag in range(states.shape[2] - 1, -1, -1):
                    paths[path, t, i] += coefficients[i, lag] * states[path, i, lag]
                    states[path, i, lag] = states[path, i, lag - 1] if lag else paths[path, t, i]
