"""The regularised free-run error of a network on some runs, and its derivatives by forward sensitivities."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64 as u64  # unsigned indices skip Numba's wraparound check

from narxsweep.estimators.state_space.runs import Run
from narxsweep.models.state_space.network import Network, differentiate_step, evaluate_step
from narxsweep.optimization.least_squares import sum_cross_products
from narxsweep.optimization.levenberg_marquardt import Damping, iterate_steps
from narxsweep.utils.arrays import Floats
from narxsweep.utils.jit import kernel

BLOCK_ROWS = 512  # of the Jacobian, which is never stored whole
MIN_MSE = 1e-20


class Iterate(NamedTuple):
    """A network with the initial state of each run. `coefficients` are its deviations from the prior, in its scales."""

    coefficients: Floats
    loss: float
    network: Network
    initial_states: Floats
    sse: Floats  # of each output


@dataclass(frozen=True, eq=False)
class FreeRunError:
    """The loss is ln(SSE) plus a weight decay, a normal prior with mean `prior` and deviations `scales`."""

    runs: Sequence[Run]
    prior: Network
    scales: Floats
    map_tasks: Callable[..., Any] = map

    def count_samples(self) -> Floats:
        return np.sum([(~np.isnan(run.outputs)).sum(axis=0) for run in self.runs], axis=0).clip(1)

    def descend(
        self, network: Network, states: Floats, damping: Damping, tolerance: float
    ) -> tuple[Iterate, Iterator[Iterate]]:
        """Return the start, and the Levenberg-Marquardt steps from it."""
        start = self.evaluate(np.append((network.flatten() - self.prior.flatten()) / self.scales, states))
        min_loss = float(np.log(MIN_MSE * self.count_samples().sum()))
        return start, iterate_steps(start, self.evaluate, self.compute_cross_products, tolerance, min_loss, damping)

    def evaluate(self, coefficients: Floats) -> Iterate:
        deviations, states = np.split(coefficients, [len(self.scales)])
        network = self.prior.with_parameters(self.prior.flatten() + self.scales * deviations)
        states = states.reshape(len(self.runs), -1)
        sse = sum(compute_sse(network, state, run) for state, run in zip(states, self.runs, strict=True))
        loss = np.log(np.sum(sse) + np.finfo(float).tiny) + deviations @ deviations / self._n_samples
        return Iterate(coefficients, float(loss), network, states, np.asarray(sse))

    def compute_cross_products(self, point: Iterate) -> Floats:
        size, order, total = len(self.scales), self.prior.order, np.zeros((len(point.coefficients) + 1,) * 2)

        def sum_run(index: int) -> Floats:
            return sum_cross_products(iterate_jacobian(point.network, point.initial_states[index], self.runs[index]))

        with np.errstate(all="ignore"):
            for index, products in enumerate(self.map_tasks(sum_run, range(len(self.runs)))):
                own = slice(size + index * order, size + (index + 1) * order)
                for target_rows, rows in (slice(size), slice(size)), (own, slice(size, -1)), (-1, -1):
                    for target, source in (slice(size), slice(size)), (own, slice(size, -1)), (-1, -1):
                        total[target_rows, target] += products[rows, source]
            total[:size] *= self.scales[:, None]
            total[:, :size] *= self.scales
        decay, indices = point.sse.sum() / self._n_samples, np.arange(size)
        total[indices, indices] += decay
        total[-1, :size] -= decay * point.coefficients[:size]
        return total

    @cached_property
    def _n_samples(self) -> float:
        return float(self.count_samples().sum())


def compute_sse(network: Network, state: Floats, run: Run) -> Floats:
    """Return each output's squared free-run error; infinite if the run diverges."""
    simulated = network.simulate(state, run.inputs)[:, network.order :]
    return np.nansum((simulated - run.outputs) ** 2, axis=0) + (np.inf if np.isnan(simulated[-1, 0]) else 0.0)


def iterate_jacobian(network: Network, initial_state: Floats, run: Run) -> Iterator[Floats]:
    """Yield blocks of rows: each output's derivatives by the parameters and the initial state, then its residual."""
    state, n_columns = initial_state.copy(), network.n_parameters + network.order
    sensitivities = np.eye(network.order, n_columns, network.n_parameters)
    for start in range(0, len(run.inputs), BLOCK_ROWS):
        inputs, outputs = run.inputs[start : start + BLOCK_ROWS], run.outputs[start : start + BLOCK_ROWS]
        rows = np.empty((outputs.size, n_columns + 1))
        _propagate_sensitivities(network, state, sensitivities, inputs, outputs, rows)
        yield rows


@kernel
def _propagate_sensitivities(
    network: Network, state: Floats, sensitivities: Floats, inputs: Floats, outputs: Floats, rows: Floats
) -> None:
    """Advance `state` and its derivatives `sensitivities` over the samples, and fill `rows`."""
    weights, hidden, order = network
    n_features, width, n_columns = u64(weights.shape[1]), u64(hidden.shape[1]), u64(sensitivities.shape[1])
    features, result, jacobian = np.empty(weights.shape[1]), np.empty(len(weights)), np.empty((len(weights), order))
    updated, slopes = np.empty((len(weights), sensitivities.shape[1])), np.empty(hidden.size)
    first_hidden = u64(weights.size)
    for t in range(len(inputs)):
        evaluate_step(network, state, inputs[t], features, result)
        differentiate_step(network, features, jacobian)
        for k in range(u64(len(hidden))):
            for j in range(width):
                slopes[k * width + j] = (1.0 - features[width + k] * features[width + k]) * features[j]
        for i in range(u64(len(weights))):
            gain = jacobian[i, 0]
            for column in range(n_columns):
                updated[i, column] = gain * sensitivities[0, column]
            for j in range(u64(1), u64(order)):
                gain = jacobian[i, j]
                for column in range(n_columns):
                    updated[i, column] += gain * sensitivities[j, column]
            for j in range(n_features):
                updated[i, i * n_features + j] += features[j]
            for k in range(u64(len(hidden))):
                gain = weights[i, width + k]
                for j in range(width):
                    updated[i, first_hidden + k * width + j] += gain * slopes[k * width + j]
        for i in range(u64(order)):
            state[i] = result[i]
            for column in range(n_columns):
                sensitivities[i, column] = updated[i, column]
        for output in range(outputs.shape[1]):
            row, source = u64(t * outputs.shape[1] + output), u64(order + output)
            gain = 0.0 if np.isnan(outputs[t, output]) else 1.0
            for column in range(n_columns):
                rows[row, column] = gain * updated[source, column]
            rows[row, n_columns] = outputs[t, output] - result[source] if gain else 0.0
