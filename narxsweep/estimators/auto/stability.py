"""Tests of a model's free run: on its training record, on constant inputs and on amplified training inputs."""

from dataclasses import replace
from itertools import product

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.models.polynomial.equation import Equation
from narxsweep.models.polynomial.system import simulate_equation
from narxsweep.models.protocols import Prediction
from narxsweep.utils.arrays import Floats
from narxsweep.utils.method_constants import DIVERGENCE_RATIO

GRID_LEVELS = 9  # per input, for up to two inputs; more inputs get three levels each
MAX_GRID_POINTS = 81
HOLD_STEPS = 1000
LATCH_FRACTION = 0.1  # of the output's range; closer steady states count as one


def is_robust(equation: Equation, signals: Signals, gain: float) -> bool:
    """Return True if the free run is bounded on the training inputs, on those times `gain`, and on constant inputs."""
    diverges = detect_divergence(equation, signals) or detect_divergence(equation, amplify_inputs(signals, gain))
    return not diverges and find_unstable_input(equation, signals) is None


def is_reliable(equation: Equation, signals: Signals) -> bool:
    """Return True unless the model fails on its training record, or diverges or latches on an input in its range."""
    if fails_on_training_record(equation, signals) or find_unstable_input(equation, signals) is not None:
        return False
    return not detect_latching(equation, signals)


def amplify_inputs(signals: Signals, gain: float) -> Signals:
    """Multiply each input's deviation from its mean by `gain`. The output is kept for initial conditions."""
    means = np.nanmean(signals.values, axis=1, keepdims=True)
    return replace(signals, values=means + gain * (signals.values - means)).with_output(signals.y)


def detect_divergence(equation: Equation, signals: Signals) -> bool:
    """Return True if the free run diverges, or its peak deviation exceeds `DIVERGENCE_RATIO` times the measured one."""
    run, mean = simulate_equation(equation, signals), np.nanmean(signals.y)
    limit = DIVERGENCE_RATIO * np.nanmax(np.abs(signals.y - mean))
    return run.diverged_at is not None or bool(np.nanmax(np.abs(run.output - mean)) > limit)


def fails_on_training_record(equation: Equation, signals: Signals) -> bool:
    """Return True if one free run over all of `signals` is less accurate than the output's mean."""
    errors = np.nan_to_num(simulate_equation(equation, signals).output, nan=np.inf) - signals.y
    with np.errstate(over="ignore"):
        return not np.nanmean(errors**2) <= np.nanvar(signals.y)


def detect_latching(equation: Equation, signals: Signals) -> bool:
    """Return True if, at a constant input, a nonlinear model settles at two levels from the output's two extremes."""
    if equation.is_linear or not equation.has_feedback:
        return False
    extremes = np.nanmin(signals.y), np.nanmax(signals.y)
    points = _create_grid(signals)
    low, high = (_hold_inputs(equation, signals, points, y).output.reshape(len(points), -1) for y in extremes)
    tolerance = LATCH_FRACTION * (extremes[1] - extremes[0])
    has_settled = np.ptp([low[:, HOLD_STEPS // 2 :], high[:, HOLD_STEPS // 2 :]], axis=2).max(axis=0) < tolerance / 100
    return bool((has_settled & (np.abs(high[:, -1] - low[:, -1]) > tolerance)).any())


def find_unstable_input(equation: Equation, signals: Signals) -> Floats | None:
    """Return a constant input on which the free run diverges, or None if none is found, which proves nothing."""
    if not equation.has_feedback:
        return None
    points = _create_grid(signals)
    diverged_at = _hold_inputs(equation, signals, points, float(np.nanmedian(signals.y))).diverged_at
    return None if diverged_at is None else points[diverged_at // (equation.order + HOLD_STEPS)]


def _hold_inputs(equation: Equation, signals: Signals, points: Floats, initial_output: float) -> Prediction:
    """Return the free runs, one after another, in which the inputs step from their medians to each of `points`."""
    order, initial = equation.order, np.append(initial_output, np.nanmedian(signals.u, axis=0))
    values = np.empty((len(initial), len(points), order + HOLD_STEPS))
    values[:, :, :order] = initial[:, None, None]
    values[0, :, order:], values[1:, :, order:] = np.nan, points.T[:, :, None]
    starts = np.arange(len(points)) * (order + HOLD_STEPS)
    step_signals = Signals(values.reshape(len(initial), -1), signals.names, starts, decimation=equation.decimation)
    return simulate_equation(replace(equation, drift=0.0), step_signals)


def _create_grid(signals: Signals) -> Floats:
    """Return constant inputs that span the training range, with one row per point."""
    n_inputs, low, high = signals.n_inputs, np.nanmin(signals.u, axis=0), np.nanmax(signals.u, axis=0)
    levels = np.linspace(0, 1, GRID_LEVELS if n_inputs <= 2 else 3)
    if len(levels) ** n_inputs > MAX_GRID_POINTS:
        return low + (high - low) * np.random.default_rng(0).choice(levels, (MAX_GRID_POINTS, n_inputs))
    fractions = np.array(list(product(levels, repeat=n_inputs))).reshape(len(levels) ** n_inputs, n_inputs)
    return low + (high - low) * fractions
