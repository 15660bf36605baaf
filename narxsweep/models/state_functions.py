"""Simulation, prediction and steady states of any model, from its state update and output function."""

from itertools import pairwise
from typing import Protocol

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.diagnostics.equilibria import SteadyStateResiduals, draw_starts
from narxsweep.diagnostics.linearization import Linearization
from narxsweep.models.protocols import Prediction
from narxsweep.utils.arrays import Bools, Floats

MAX_WINDOW = 200  # the number of latest samples from which a state is estimated
MAX_OUTPUT = 1e150  # a larger output has diverged, since its square would overflow
MAX_STATE = 1e6  # an equilibrium with a larger state is discarded


class StateFunctions(Protocol):
    """x(t+1) = update_state(x(t), u(t)) and y(t) = compute_output(x(t), u(t)), with states of magnitude about 1."""

    @property
    def names(self) -> tuple[str, ...]: ...

    @property
    def n_outputs(self) -> int: ...

    @property
    def n_states(self) -> int: ...

    @property
    def sample_time(self) -> float | None: ...

    def update_state(self, state: Floats, u: Floats) -> Floats: ...

    def compute_output(self, state: Floats, u: Floats) -> Floats: ...

    def compute_jacobians(self, state: Floats, u: Floats) -> tuple[Floats, Floats, Floats, Floats]: ...


def simulate_states(model: StateFunctions, state: Floats, inputs: Floats) -> tuple[Floats, Floats]:
    """Return the outputs, with one row per output, and the state after the last row of `inputs`."""
    outputs = np.empty((model.n_outputs, len(inputs)))
    with np.errstate(all="ignore"):
        for t, u in enumerate(inputs):
            outputs[:, t], state = model.compute_output(state, u), model.update_state(state, u)
    return outputs, state


def run_from_state(model: StateFunctions, state: Floats, inputs: Floats) -> Prediction:
    outputs = simulate_states(model, state, inputs)[0]
    diverged = np.logical_or.accumulate(~(np.abs(outputs) < MAX_OUTPUT).all(axis=0))
    outputs[:, diverged] = np.nan
    return Prediction(outputs, np.ones(outputs.shape, np.bool_), int(diverged.argmax()) if diverged.any() else None)


def find_gapless_spans(signals: Signals, n_outputs: int) -> list[tuple[int, int]]:
    """Return the start and stop of each span that lies in one record and has no missing input."""
    gaps = np.flatnonzero(np.isnan(signals.values[n_outputs:]).any(axis=0))
    edges = np.unique(np.concatenate([signals.starts, gaps, gaps + 1, [len(signals)]])).tolist()
    return [(start, stop) for start, stop in pairwise(edges) if start not in gaps]


def fit_state(model: StateFunctions, window: Signals) -> Floats:
    """Return the state after `window`, from the initial state with the least output error on it."""
    from scipy.optimize import least_squares  # slow to import

    measured, inputs = np.split(window.values[:, -MAX_WINDOW:], [model.n_outputs])
    is_measured = np.isfinite(measured)

    def compute_errors(state: Floats) -> Floats:
        return (simulate_states(model, state, inputs.T)[0] - measured)[is_measured]

    state = np.zeros(model.n_states)
    if is_measured.any() and np.isfinite(compute_errors(state)).all():
        state = least_squares(compute_errors, state, xtol=1e-12, ftol=1e-12, gtol=None).x
    return simulate_states(model, state, inputs.T)[1]


def differentiate_numerically(model: StateFunctions, state: Floats, u: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Return A, B, C and D by central differences."""
    point, size = np.append(state, u), len(state)

    def evaluate(point: Floats) -> Floats:
        return np.append(
            model.update_state(point[:size], point[size:]), model.compute_output(point[:size], point[size:])
        )

    steps = np.diag(np.cbrt(np.finfo(float).eps) * (1 + np.abs(point)))
    jacobian = np.column_stack([(evaluate(point + step) - evaluate(point - step)) / (2 * step.sum()) for step in steps])
    return jacobian[:size, :size], jacobian[:size, size:], jacobian[size:, :size], jacobian[size:, size:]


class StateSteadyState:
    """Implements `SteadyStateEquations`. The unknowns are the states."""

    def __init__(self, model: StateFunctions) -> None:
        self._model, self._size = model, model.n_states
        self.names, self.n_outputs = model.names, model.n_outputs
        self.centers, self.scales = np.zeros(self._size), np.ones(self._size)

    def get_starts(self, inputs: Floats) -> Floats:
        return np.vstack([self.centers, draw_starts(self.centers, self.scales)])

    def evaluate(self, points: Floats) -> SteadyStateResiduals:
        states, inputs = points[: self._size].T, points[self._size :].T
        updated = np.array(list(map(self._model.update_state, states, inputs, strict=True))).reshape(states.shape)
        jacobians = np.array([a for a, *_ in map(self._model.compute_jacobians, states, inputs, strict=True)]) - np.eye(
            self._size
        )
        return SteadyStateResiduals(updated - states, jacobians, np.abs(updated) + np.abs(states) + 1)

    def is_in_range(self, points: Floats) -> Bools:
        return np.logical_and.reduce(np.abs(points[: self._size]) <= MAX_STATE, axis=0)

    def find_point(self, outputs: Floats, inputs: Floats) -> Floats:
        constant = np.tile(np.append(outputs, inputs)[:, None], 2 * self._size)
        return np.append(fit_state(self._model, Signals(constant, self.names)), inputs)

    def get_state(self, point: Floats) -> Floats:
        return point[: self._size]

    def linearize(self, point: Floats) -> Linearization:
        model, state, inputs = self._model, self.get_state(point), point[self._size :]
        signals = np.append(model.compute_output(state, inputs), inputs)
        return Linearization(model.compute_jacobians(state, inputs), signals, self.names, model.sample_time)
