"""The fit of one network to some runs: first linear, and then with hidden units that are added at zero weight."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from narxsweep.estimators.state_space.free_run_error import FreeRunError, Iterate
from narxsweep.estimators.state_space.runs import Run
from narxsweep.models.state_functions import MAX_WINDOW
from narxsweep.models.state_space.network import Network
from narxsweep.optimization.levenberg_marquardt import Damping, advance_steps
from narxsweep.utils.arrays import Floats

LINEAR_ITERATIONS, LINEAR_TOLERANCE = 20, 1e-3
STATE_ITERATIONS = 5
TOLERANCE = 1e-7
LINEAR_DAMPING, DAMPING = Damping(1e-3), Damping(1e-2, 3.0, is_isotropic=True)
PRIOR_SCALE = 3.0  # the prior deviation of a weight, relative to the scale of its row
FINAL_DAMPING = DAMPING._replace(initial=1e-6)
FLAT_PRIOR, FIXED_PRIOR = 1e6, 1e-12  # the prior deviations of a free weight, and of one that is not to move
MIN_VARIANCE = 1e-8  # of the noise in a standardised signal, and of a state relative to the largest


class FittedNetwork(NamedTuple):
    """A network, the variances of its Kalman filter, and the prior that it was fitted under."""

    network: Network
    output_noise: Floats
    state_noise: Floats
    prior: Network
    row_scales: Floats  # the typical change of each state in one step, and 1 for each output

    def estimate_state(self, run: Run) -> Floats:
        return self.network.filter_state(run.inputs, run.outputs, self.output_noise, self.state_noise)


class Training:
    """A Levenberg-Marquardt descent that can be paused. The prior's mean is the linear model."""

    def __init__(
        self,
        runs: Sequence[Run],
        network: Network,
        states: Floats,
        prior: Network,
        row_scales: Floats,
        map_tasks: Callable[..., Any] = map,
        damping: Damping = DAMPING,
    ) -> None:
        scales = PRIOR_SCALE * np.append(np.repeat(row_scales, network.weights.shape[1]), np.ones(network.hidden.size))
        self._error, self._row_scales = FreeRunError(runs, prior, scales, map_tasks), row_scales
        self._point, self._steps = self._error.descend(network, states, damping, TOLERANCE)

    @classmethod
    def from_linear(cls, runs: Sequence[Run], start: Network) -> Training:
        """Refine a linear model by its free run, and whiten its states."""
        error = FreeRunError(runs, start, np.full(start.n_parameters, FLAT_PRIOR))
        point, steps = error.descend(start, _fit_initial_states(start, runs), LINEAR_DAMPING, LINEAR_TOLERANCE)
        return cls(runs, *_whiten_states(advance_steps(steps, LINEAR_ITERATIONS, point), runs))

    @classmethod
    def from_fitted(cls, runs: Sequence[Run], fitted: FittedNetwork, map_tasks: Callable[..., Any] = map) -> Training:
        """Continue a fit on other runs."""
        states = _fit_initial_states(fitted.network, runs)
        return cls(runs, fitted.network, states, fitted.prior, fitted.row_scales, map_tasks, FINAL_DAMPING)

    def advance(self, n_iterations: int) -> bool:
        """Take up to `n_iterations` steps. Return False if the descent had already converged."""
        previous, self._point = self._point, advance_steps(self._steps, n_iterations, self._point)
        return self._point is not previous

    def add_units(self, count: int, rng: np.random.Generator) -> Training:
        """Return a new descent from the same function, with `count` more hidden units."""
        width = self._point.network.width
        units = rng.normal(size=(count, width)) / np.sqrt(width - 1)
        units[:, -1] = rng.uniform(-1, 1, count)

        def widen(network: Network) -> Network:
            return Network(
                np.pad(network.weights, ((0, 0), (0, count))), np.vstack([network.hidden, units]), network.order
            )

        network, prior = widen(self._point.network), widen(self._error.prior)
        return Training(self._error.runs, network, self._point.initial_states, prior, self._row_scales)

    def get_fitted(self) -> FittedNetwork:
        network, variances = self._point.network, (self._point.sse / self._error.count_samples()).clip(MIN_VARIANCE, 1)
        state_noise = variances.mean() * self._row_scales[: network.order] ** 2
        return FittedNetwork(network, variances, state_noise, self._error.prior, self._row_scales)


def _fit_initial_states(network: Network, runs: Sequence[Run]) -> Floats:
    heads = [run.take_samples(run.start, run.start + MAX_WINDOW) for run in runs]
    error = FreeRunError(heads, network, np.full(network.n_parameters, FIXED_PRIOR))
    point, steps = error.descend(network, np.zeros((len(runs), network.order)), DAMPING, LINEAR_TOLERANCE)
    return advance_steps(steps, STATE_ITERATIONS, point).initial_states


def _whiten_states(point: Iterate, runs: Sequence[Run]) -> tuple[Network, Floats, Network, Floats]:
    """Return the same linear model with uncorrelated states of unit variance, as the arguments of `Training`."""
    network, order = point.network, point.network.order
    paths = [network.simulate(x, run.inputs)[:, :order] for x, run in zip(point.initial_states, runs, strict=True)]
    states, changes = (
        np.nan_to_num(np.vstack(paths)),
        np.nan_to_num(np.vstack([np.diff(path, axis=0) for path in paths])),
    )
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(states.T)))
    expand = axes * np.sqrt(np.maximum(variances, MIN_VARIANCE * max(variances[-1], MIN_VARIANCE)))
    project, mean = np.linalg.inv(expand), states.mean(axis=0)
    weights = network.weights.copy()
    weights[:, -1] += weights[:, :order] @ mean
    weights[:order, -1] -= mean
    weights[:, :order] = weights[:, :order] @ expand
    weights[:order] = project @ weights[:order]
    whitened = network._replace(weights=weights)
    row_scales = np.append((changes @ project.T).std(axis=0).clip(MIN_VARIANCE**0.5, 1), np.ones(len(weights) - order))
    return whitened, (point.initial_states - mean) @ project.T, whitened, row_scales
