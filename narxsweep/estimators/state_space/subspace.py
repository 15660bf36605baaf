"""A subspace estimate of a linear state-space model (N4SID; Van Overschee and De Moor, 1994)."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from narxsweep.estimators.state_space.runs import Run
from narxsweep.models.state_space.network import Network
from narxsweep.utils.arrays import Floats
from narxsweep.utils.method_constants import MIN_ROWS_PER_PARAMETER

MAX_HORIZON = 20
MAX_PAST_COLUMNS = 200
RIDGE = 1e-8  # of standardised signals, per row


class SubspaceEstimate:
    """The sequence of states that best predicts the future outputs from the past signals, for every order at once."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._n_inputs, n_outputs = runs[0].inputs.shape[1], runs[0].outputs.shape[1]
        n_signals, lengths = self._n_inputs + n_outputs, [len(run.inputs) for run in runs]
        limits = (
            sum(lengths) // (MIN_ROWS_PER_PARAMETER * 2 * n_signals),
            max(lengths) // 4,
            MAX_PAST_COLUMNS // n_signals,
        )
        horizon = max(min(MAX_HORIZON, *limits), 1)
        samples = [
            np.hstack([run.inputs, _interpolate_gaps(run.outputs)]) for run in runs if len(run.inputs) > 2 * horizon
        ]
        windows = np.vstack([sliding_window_view(each, 2 * horizon, axis=0) for each in samples])
        past, next_past = (windows[:, :, shift : horizon + shift].reshape(len(windows), -1) for shift in (0, 1))
        future_inputs, future_outputs = (
            part.reshape(len(windows), -1) for part in np.split(windows[:, :, horizon:], [self._n_inputs], axis=1)
        )
        gains = _regress(np.hstack([past, future_inputs]), future_outputs)[: past.shape[1]]
        directions = np.linalg.svd(gains.T @ np.cov(past.T) @ gains)[0]
        self._states, self._next_states = past @ gains @ directions, next_past @ gains @ directions
        self._present = windows[:, :, horizon]

    def create_network(self, order: int, rng: np.random.Generator) -> Network:
        """Return a stable linear model. States beyond those that the horizon resolves start as weak random ones."""
        size, (inputs, outputs) = min(order, self._states.shape[1]), np.hsplit(self._present, [self._n_inputs])
        scales = self._states[:, :size].std(axis=0) + np.finfo(float).tiny
        states, next_states = self._states[:, :size] / scales, self._next_states[:, :size] / scales
        weights = _regress(np.hstack([states, inputs]), np.hstack([next_states, outputs])).T
        poles, vectors = np.linalg.eig(weights[:size, :size])
        max_radius = 1 - 1 / len(states)
        if (radii := np.abs(poles)).max() > max_radius:
            reflected = poles * np.where(radii > max_radius, max_radius / np.maximum(radii, 1) ** 2, 1.0)
            weights[:size, :size] = ((vectors * reflected) @ np.linalg.pinv(vectors)).real
        weights = np.insert(
            np.insert(weights, [size] * (order - size), 0.0, axis=0), [size] * (order - size), 0.0, axis=1
        )
        weights[size:order] = rng.normal(size=weights[size:order].shape) / weights.shape[1]
        return Network(np.ascontiguousarray(weights), np.empty((0, weights.shape[1])), order)


def _regress(regressors: Floats, targets: Floats) -> Floats:
    """Return the ridge coefficients, with those of a constant last."""
    columns = np.column_stack([regressors, np.ones(len(regressors))])
    return np.linalg.solve(columns.T @ columns + RIDGE * len(columns) * np.eye(columns.shape[1]), columns.T @ targets)


def _interpolate_gaps(outputs: Floats) -> Floats:
    """This serves only the initial estimate. The fit skips every missing sample."""
    filled, times = np.nan_to_num(outputs), np.arange(len(outputs))
    for column, is_missing in zip(filled.T, np.isnan(outputs).T, strict=True):
        if not is_missing.all():
            column[is_missing] = np.interp(times[is_missing], times[~is_missing], column[~is_missing])
    return filled
