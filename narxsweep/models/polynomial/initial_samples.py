"""Estimation of the outputs that initialise a free run, whose measurements contain noise."""

from dataclasses import replace

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.models.polynomial.system import EquationSystem
from narxsweep.models.state_functions import MAX_WINDOW
from narxsweep.utils.arrays import Floats
from narxsweep.utils.method_constants import MIN_ROWS_PER_PARAMETER

ITERATIONS = 3  # of Gauss-Newton; a linear model needs one
DIFFERENCE_STEP = 1e-2  # in standard deviations of the output
MAX_RUNS = 20


def supports_state_estimation(system: EquationSystem) -> bool:
    """A drift's level has its own estimate."""
    return system.has_feedback and not any(equation.drift for equation in system.equations)


def fit_initial_samples(system: EquationSystem, signals: Signals, start: int) -> Signals:
    """Replace the outputs before each run by those that fit its first `MAX_WINDOW` samples best."""
    mask = system.get_prediction_mask(signals, start)
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()
    values, order = signals.values.copy(), system.order
    for first, stop in edges if len(edges) <= MAX_RUNS else ():
        if (fitted := _fit_window(system, signals.between(first - order, min(stop, first + MAX_WINDOW)))) is not None:
            values[: system.n_outputs, first - order : first] = fitted[:, :order]
    return replace(signals, values=values)


def denoise_history(system: EquationSystem, signals: Signals, stop: int) -> Signals:
    """Replace the last outputs before `stop` by the free run that fits up to `MAX_WINDOW` of them best."""
    order = system.order
    if stop <= order or (fitted := _fit_window(system, signals.between(max(stop - MAX_WINDOW, 0), stop))) is None:
        return signals
    values = signals.values.copy()
    values[: system.n_outputs, stop - order : stop] = fitted[:, -order:]
    return replace(signals, values=values)


def _fit_window(system: EquationSystem, window: Signals) -> Floats | None:
    """Return the free run over `window` from the initial outputs with the least squared error, or None.

    It applies if the noise is on the outputs: by the noise model, or because this run is more accurate than the
    process terms' one-step predictions. Otherwise the measured outputs are the plant's state. The Python and MATLAB
    exports repeat these steps.
    """
    measured, order = window.values[: system.n_outputs], system.order
    if not (supports_state_estimation(system) and system.get_stride(window) == 1 and len(window.starts) == 1):
        return None
    if len(window) < MIN_ROWS_PER_PARAMETER * order or not np.isfinite(measured[:, :order]).all():
        return None
    scales = np.nanstd(measured, axis=1, keepdims=True) + np.finfo(float).tiny

    def simulate(initial: Floats) -> Floats:
        values = window.values.copy()
        values[: len(initial), :order] = initial
        return system.run_free(replace(window, values=values)).output

    def compute_errors(initial: Floats) -> Floats:
        errors = (np.nan_to_num(simulate(initial), nan=np.inf) - measured) / scales
        return np.where(np.isnan(measured), 0.0, errors).ravel()

    initial = measured[:, :order]
    with np.errstate(all="ignore"):
        errors = compute_errors(initial)
        for _ in range(1 if system.is_linear else ITERATIONS):
            steps = DIFFERENCE_STEP * scales * np.eye(initial.size).reshape(-1, *initial.shape)
            jacobian = np.column_stack([compute_errors(initial + step) - errors for step in steps])
            if not np.isfinite(jacobian).all():
                break
            trial = initial - np.tensordot(np.linalg.lstsq(jacobian, errors)[0], steps, 1)
            if not (trial_errors := compute_errors(trial)) @ trial_errors < errors @ errors:
                break
            initial, errors = trial, trial_errors
        max_sse = np.inf
        if not system.has_output_noise:
            process = EquationSystem(tuple(each.keep_process_terms() for each in system.equations))
            max_sse = np.nansum(((process.run_ahead(window).output - measured) / scales) ** 2)
        return simulate(initial) if errors @ errors < max_sse else None
