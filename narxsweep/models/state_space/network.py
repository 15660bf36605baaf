"""The state-space equations in standardised signals, compiled.

With z = [x; u; 1] and h = tanh(W z), the next state and the outputs are [x(t+1); y(t)] = M z + V h.
Inputs and outputs have one row per sample.
"""

from typing import NamedTuple

import numpy as np

from narxsweep.utils.arrays import Floats
from narxsweep.utils.jit import inlined, kernel

OUTPUT_LIMIT = 1e6  # standard deviations; a larger output has diverged


class Network(NamedTuple):
    weights: Floats  # [M V]
    hidden: Floats  # W
    order: int  # the length of x

    @property
    def width(self) -> int:
        """The length of z."""
        return self.hidden.shape[1]

    @property
    def n_parameters(self) -> int:
        return self.weights.size + self.hidden.size

    def flatten(self) -> Floats:
        return np.append(self.weights, self.hidden)

    def with_parameters(self, parameters: Floats) -> Network:
        size = self.weights.size
        weights, hidden = parameters[:size], parameters[size : self.n_parameters]
        return Network(weights.reshape(self.weights.shape), hidden.reshape(self.hidden.shape), self.order)

    def simulate(self, state: Floats, inputs: Floats) -> Floats:
        """Return the state after each sample followed by that sample's outputs; NaN from any divergence on."""
        results = np.full((len(inputs), len(self.weights)), np.nan)
        _simulate(self, state.copy(), inputs, results)
        return results

    def filter_state(self, inputs: Floats, outputs: Floats, output_noise: Floats, state_noise: Floats) -> Floats:
        """Return the state after the samples, by an extended Kalman filter from zero with unit covariance."""
        state = np.zeros(self.order)
        _filter_state(self, state, np.eye(self.order), inputs, outputs, output_noise, state_noise)
        return state

    def evaluate(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the results and their derivatives by [x; u], at each row of `points`."""
        features, results = np.ones(self.weights.shape[1]), np.empty((len(points), len(self.weights)))
        jacobians = np.empty((len(points), len(self.weights), self.width - 1))
        _evaluate_points(self, np.ascontiguousarray(points), features, results, jacobians)
        return results, jacobians


@inlined
def evaluate_step(network: Network, state: Floats, u: Floats, features: Floats, result: Floats) -> None:
    """Fill `features` with z and h, and `result` with the next state and the outputs."""
    weights, hidden, order = network
    width = hidden.shape[1]
    for j in range(width):
        features[j] = state[j] if j < order else u[j - order] if j < width - 1 else 1.0
    for k in range(len(hidden)):
        total = 0.0
        for j in range(width):
            total += hidden[k, j] * features[j]
        features[width + k] = 1.0 - 2.0 / (np.exp(2.0 * total) + 1.0)  # tanh, which the C library computes slowly
    for i in range(len(weights)):
        total = 0.0
        for j in range(len(features)):
            total += weights[i, j] * features[j]
        result[i] = total


@inlined
def differentiate_step(network: Network, features: Floats, jacobian: Floats) -> None:
    """Fill `jacobian` with the derivatives of the result by the first elements of z."""
    weights, hidden, width = network.weights, network.hidden, network.hidden.shape[1]
    for i in range(len(weights)):
        for j in range(jacobian.shape[1]):
            jacobian[i, j] = weights[i, j]
        for k in range(len(hidden)):
            slope = weights[i, width + k] * (1.0 - features[width + k] * features[width + k])
            for j in range(jacobian.shape[1]):
                jacobian[i, j] += slope * hidden[k, j]


@kernel
def _evaluate_points(network: Network, points: Floats, features: Floats, results: Floats, jacobians: Floats) -> None:
    for i in range(len(points)):
        evaluate_step(network, points[i], points[i, network.order :], features, results[i])
        differentiate_step(network, features, jacobians[i])


@kernel
def _simulate(network: Network, state: Floats, inputs: Floats, results: Floats) -> None:
    features, result = np.empty(network.weights.shape[1]), np.empty(len(network.weights))
    for t in range(len(inputs)):
        evaluate_step(network, state, inputs[t], features, result)
        for i in range(network.order, len(result)):
            if not abs(result[i]) <= OUTPUT_LIMIT:
                return
        for i in range(len(result)):
            results[t, i] = result[i]
        for i in range(network.order):
            state[i] = result[i]


@kernel
def _filter_state(
    network: Network,
    state: Floats,
    covariance: Floats,
    inputs: Floats,
    outputs: Floats,
    output_noise: Floats,
    state_noise: Floats,
) -> None:
    order, features, result = network.order, np.empty(network.weights.shape[1]), np.empty(len(network.weights))
    jacobian, product, gain = np.empty((len(result), order)), np.empty((order, order)), np.empty(order)
    for t in range(len(inputs)):
        evaluate_step(network, state, inputs[t], features, result)
        differentiate_step(network, features, jacobian)
        for k in range(outputs.shape[1]):
            error, variance = outputs[t, k] - result[order + k], output_noise[k]
            if np.isnan(error):
                continue
            for i in range(order):
                gain[i] = 0.0
                for j in range(order):
                    gain[i] += covariance[i, j] * jacobian[order + k, j]
                variance += jacobian[order + k, i] * gain[i]
                error -= jacobian[order + k, i] * (state[i] - features[i])
            for i in range(order):
                state[i] += gain[i] * error / variance
                for j in range(order):
                    covariance[i, j] -= gain[i] * gain[j] / variance
        evaluate_step(network, state, inputs[t], features, result)
        differentiate_step(network, features, jacobian)
        for i in range(order):
            state[i] = result[i]
            for j in range(order):
                product[i, j] = 0.0
                for k in range(order):
                    product[i, j] += jacobian[i, k] * covariance[k, j]
        for i in range(order):
            for j in range(i + 1):
                total = state_noise[i] if i == j else 0.0
                for k in range(order):
                    total += product[i, k] * jacobian[j, k]
                covariance[i, j] = covariance[j, i] = total
