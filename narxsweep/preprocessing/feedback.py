"""Tests for feedback from the output to an input."""

import numpy as np
from scipy.special import fdtrc

from narxsweep.data.signals import Signals
from narxsweep.preprocessing.scaling import Scaler
from narxsweep.preprocessing.timing import MAX_SAMPLES
from narxsweep.terms.regressors import TermArrays, build_regressor_columns, find_usable_rows
from narxsweep.terms.term import OUTPUT, Factor
from narxsweep.utils.arrays import Bools, Floats
from narxsweep.utils.method_constants import (
    FEEDBACK_SIGNIFICANCE,
    MIN_FEEDBACK_GAIN,
    MIN_ROWS_PER_PARAMETER,
    SHORT_LAGS,
    SPIKE_THRESHOLD,
)

_MIN_VARIANCE = 1e-8  # of a standardised innovation; an input that its own past determines has no test
_RIDGE = 1e-13
_PASSES = 3  # of the robust regression


def detect_feedback(signals: Signals) -> bool:
    """Return True if an input responds to earlier outputs (Granger's test), or to the output at the same sample.

    Granger's null model has three times as many lags of every input as are tested, and the outputs before the tested
    ones. These determine the plant's state, so in open loop the latest outputs add only noise.
    """
    signals = signals.between(0, min(len(signals), MAX_SAMPLES))
    inputs, lags = range(signals.n_outputs, len(signals.names)), range(1, 3 * SHORT_LAGS + 1)
    factors = [Factor(signal, lag) for signal in inputs for lag in lags] + [Factor(OUTPUT, lag) for lag in lags[::-1]]
    products = ((), *((factor,) for factor in (*factors, *(Factor(signal, 0) for signal in inputs))))
    arrays, n_regressors = TermArrays.from_products(products), 1 + len(factors)
    rows = find_usable_rows(signals, arrays)[0]
    if not inputs or len(rows) < MIN_ROWS_PER_PARAMETER * n_regressors:
        return False
    values = Scaler.from_moments(signals.values).apply(signals.values)
    regressors, targets = np.hsplit(build_regressor_columns(values, arrays, rows).T, [n_regressors])
    innovations = _compute_residuals(regressors, targets)  # of each input, then of the output
    if np.mean(innovations[:, -1] ** 2) <= _MIN_VARIANCE:  # without noise, feedback causes no bias
        return False
    null_sse = (_compute_residuals(regressors[:, :-SHORT_LAGS], targets) ** 2).sum(axis=0)
    p_values, residual_dof = [1.0], len(rows) - n_regressors
    for i in np.flatnonzero(np.mean(innovations[:, :-1] ** 2, axis=0) > _MIN_VARIANCE).tolist():
        if (gain := null_sse[i] / (innovations[:, i] @ innovations[:, i]) - 1) > MIN_FEEDBACK_GAIN:
            p_values.append(fdtrc(SHORT_LAGS, residual_dof, gain * residual_dof / SHORT_LAGS))
        p_values.append(_test_same_sample(regressors, targets[:, [i, -1]], innovations[:, [i, -1]]))
    return bool(min(p_values) < FEEDBACK_SIGNIFICANCE / len(inputs))


def _compute_residuals(regressors: Floats, targets: Floats, fitted_rows: Bools | slice = slice(None)) -> Floats:
    fitted = regressors[fitted_rows]
    normal = fitted.T @ fitted + _RIDGE * len(fitted) * np.eye(fitted.shape[1])
    return targets - regressors @ np.linalg.solve(normal, fitted.T @ targets[fitted_rows])


def _test_same_sample(regressors: Floats, targets: Floats, innovations: Floats) -> float:
    """Return the p-value for a controller with no delay. The columns of `targets` are an input and the output.

    Such a controller and a plant with direct feedthrough give the same correlations. Steps of a set point tell them
    apart (identification through heteroskedasticity, Rigobon 2003): a plant responds in proportion to every change of
    its input, but under feedback the two signals move together only between the steps.
    """
    for _ in range(_PASSES):
        is_step = np.abs(innovations[:, 0]) > SPIKE_THRESHOLD * 1.4826 * np.median(np.abs(innovations[:, 0]))
        if not is_step.any() or (n_quiet := np.sum(~is_step)) < MIN_ROWS_PER_PARAMETER * regressors.shape[1]:
            return 1.0
        innovations = _compute_residuals(regressors, targets, ~is_step)
    quiet, steps = (part.T @ part for part in (innovations[~is_step], innovations[is_step]))
    if quiet[0, 0] / n_quiet <= _MIN_VARIANCE or not quiet[1, 1] > 0:
        return 1.0
    explained, step_covariance = quiet[0, 1] ** 2 / quiet.diagonal().prod(), steps[0, 1] / steps[0, 0] * quiet[0, 0]
    # Most of the noise must be shared, and the steps must show less than half of that response.
    if explained < 0.5 or abs(step_covariance) > 0.5 * abs(quiet[0, 1]):
        return 1.0
    residual_dof = n_quiet - regressors.shape[1] - 1
    return float(fdtrc(1, residual_dof, residual_dof * explained / max(1 - explained, _RIDGE)))
