"""Detection of spikes: isolated measurement errors, which Fox (1972) calls additive outliers.

A large real disturbance, such as a step or a heavy-tailed shock, propagates to the following samples. A spike does not:
they are consistent with the predicted value, not with the measured one.
"""

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.models.polynomial.equation import Equation
from narxsweep.models.polynomial.simulation import Recursion, evaluate_terms, run_process
from narxsweep.models.polynomial.system import EquationSystem
from narxsweep.utils.arrays import Bools, Floats, Ints
from narxsweep.utils.jit import kernel
from narxsweep.utils.method_constants import MAX_SPIKE_FRACTION, MAX_SPIKE_LENGTH, SPIKE_THRESHOLD


def estimate_robust_std(values: Floats) -> float:
    """Return the median absolute deviation, scaled to the standard deviation of a normal distribution."""
    present = values[~np.isnan(values)]
    return 1.4826 * float(np.median(np.abs(present - np.median(present)))) if len(present) else 0.0


def find_spike_suspects(equation: Equation, signals: Signals, leverages: Floats) -> Ints:
    """Return the samples whose leave-one-out residual exceeds the threshold at half of `SPIKE_THRESHOLD`.

    A fit to data with spikes is biased, and may have terms that fit a single spike, so these are only suspects.
    """
    residuals, threshold = _compute_residuals_and_threshold(equation, signals, SPIKE_THRESHOLD / 2)
    return np.flatnonzero(np.abs(residuals) > threshold * (1 - leverages))


def find_spikes(equation: Equation, signals: Signals) -> Ints:
    """Return the indices of the spikes in the output, from one-step predictions of the process terms."""
    residuals, threshold = _compute_residuals_and_threshold(equation, signals, SPIKE_THRESHOLD)
    if not (np.abs(residuals) > threshold).any():
        return np.empty(0, dtype=np.int64)
    recursion, mask = equation.create_recursion(signals), EquationSystem((equation,)).get_prediction_mask(signals)
    is_spike, cleaned_residuals = np.zeros(len(signals), dtype=bool), np.full(len(signals), np.nan)
    measured = recursion.copy_outputs()[0]
    _replace_outliers(recursion, len(equation.terms), mask, measured, threshold, is_spike, cleaned_residuals)
    max_lag = max(equation.order, 1) * equation.get_stride(signals)
    for last in np.flatnonzero(is_spike & ~np.append(is_spike[1:], False)):
        after = np.flatnonzero(~is_spike[last + 1 : last + 1 + max_lag]) + last + 1
        if np.nansum(cleaned_residuals[after] ** 2) > np.nansum(residuals[after] ** 2) + (threshold / 2) ** 2:
            is_spike[max(last + 1 - MAX_SPIKE_LENGTH, 0) : last + 1] = False  # it propagated, so it is real
    return np.flatnonzero(is_spike)


def _compute_residuals_and_threshold(equation: Equation, signals: Signals, n_sigmas: float) -> tuple[Floats, float]:
    """Return one-step residuals and a threshold of `n_sigmas` robust deviations, at least the output's deviation."""
    recursion = equation.keep_process_terms().create_recursion(signals)
    measured, mask = recursion.copy_outputs()[0], EquationSystem((equation,)).get_prediction_mask(signals)
    prediction = run_process(recursion, mask, is_free=False).select_output(0)
    residuals = np.where(prediction.predicted, measured - prediction.output, np.nan)
    ordered = np.sort(measured[~np.isnan(measured)])
    n_trimmed = int(MAX_SPIKE_FRACTION * len(ordered))
    output_std = np.clip(ordered, ordered[n_trimmed], ordered[-1 - n_trimmed]).std() if len(ordered) else 0.0
    return residuals, max(n_sigmas * estimate_robust_std(residuals), output_std) if output_std > 0 else np.inf


@kernel
def _replace_outliers(
    recursion: Recursion,
    n_terms: int,
    mask: Bools,
    measured: Floats,
    threshold: float,
    replaced: Bools,
    residuals: Floats,
) -> None:
    """Predict one step at a time, replacing up to `MAX_SPIKE_LENGTH` consecutive outliers by their predictions."""
    run_length = 0
    for t in range(len(mask)):
        residuals[t] = measured[t] - evaluate_terms(recursion, t, n_terms) if mask[t] else np.nan
        run_length = run_length + 1 if abs(residuals[t]) > threshold else 0
        if 0 < run_length <= MAX_SPIKE_LENGTH:
            recursion.samples[t], replaced[t] = measured[t] - residuals[t], True
        elif run_length == MAX_SPIKE_LENGTH + 1:
            for earlier in range(t - MAX_SPIKE_LENGTH, t):
                recursion.samples[earlier], replaced[earlier] = measured[earlier], False
