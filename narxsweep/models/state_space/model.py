"""The state-space model."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from annotated_types import Le, MinLen

from narxsweep.data.signals import Signals
from narxsweep.diagnostics.equilibria import SteadyStateResiduals
from narxsweep.errors import NarxsweepError
from narxsweep.models.black_box import BlackBoxModel, Description
from narxsweep.models.model_file import validate_stored
from narxsweep.models.protocols import Prediction
from narxsweep.models.state_functions import MAX_WINDOW, StateSteadyState
from narxsweep.models.state_space.network import OUTPUT_LIMIT, Network
from narxsweep.preprocessing.scaling import Scaler
from narxsweep.terms.term import MAX_LAG
from narxsweep.utils.arrays import Floats, Ints
from narxsweep.utils.settings import Finite, NonNegative, Positive, Whole
from narxsweep.utils.text import format_count

N_STARTS = 24  # of Newton's method for equilibria


@dataclass(frozen=True, eq=False, repr=False)
class StateSpaceModel(BlackBoxModel):
    """A linear state-space model plus one tanh layer, in standardised signals with delayed inputs.

    With z = [x; u; 1] and h = tanh(W z), the next state and the outputs are [x(t+1); y(t)] = M z + V h. The state
    vector is x, followed by the inputs that are still delayed, newest first.

    Attributes
    ----------
    network : Network
        Its `weights` are [M V], and `hidden` is W.
    scaler : Scaler
        The `offset` and `scale` that standardise each signal.
    delays : ndarray of int
        Each input's delay, in samples.
    output_noise, state_noise : ndarray
        The variances of the extended Kalman filter that estimates x from measured samples.
    """

    network: Network
    scaler: Scaler
    delays: Ints
    output_noise: Floats
    state_noise: Floats

    @property
    def n_states(self) -> int:
        return self.order + int(self.delays.sum())

    @property
    def n_hidden_units(self) -> int:
        return len(self.network.hidden)

    @property
    def order(self) -> int:
        """The length of x."""
        return self.network.order

    @property
    def max_lag(self) -> int:
        return self.order + int(self.delays.max())

    @property
    def is_linear(self) -> bool:
        return not self.n_hidden_units

    def update_state(self, state: Floats, u: Floats) -> Floats:
        shifted = self._shift_inputs(state, np.asarray(u, float))
        result = self.network.evaluate(shifted[None, : self.network.width - 1])[0][0]
        return np.append(result[: self.order], shifted[self.network.width - 1 :])

    def compute_output(self, state: Floats, u: Floats) -> Floats:
        return self.run_from_state(np.asarray(state, float), np.reshape(u, (1, -1))).output[:, 0]

    def compute_jacobians(self, state: Floats, u: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        order, size, n_arguments = self.order, self.n_states, self.network.width - 1
        jacobian = self.network.evaluate(self._shift_inputs(state, np.asarray(u, float))[None, :n_arguments])[1][0]
        selection = np.diag(np.append(np.ones(size), 1 / self.scaler.scale[self.n_outputs :]))[self._shift_indices]
        results = jacobian @ selection[:n_arguments]
        transition = np.vstack([results[:order], selection[n_arguments:]])
        observation = self.scaler.scale[: self.n_outputs, None] * results[order:]
        return transition[:, :size], transition[:, size:], observation[:, :size], observation[:, size:]

    def fit_state(self, window: Signals) -> Floats:
        self.get_stride(window)
        outputs, inputs = np.split(self.scaler.apply(window.values), [self.n_outputs])
        padded = [np.pad(row, (delay, 0), "edge") for row, delay in zip(inputs, self.delays, strict=True)]
        delayed = np.column_stack([row[: len(window)] for row in padded])
        state = self.network.filter_state(delayed, outputs.T.copy(), self.output_noise, self.state_noise)
        return np.concatenate([state, *(row[len(window) :][::-1] for row in padded)])

    def run_from_state(self, state: Floats, inputs: Floats) -> Prediction:
        offsets, scales, n_outputs = self.scaler.offset, self.scaler.scale, self.n_outputs
        buffers = np.split(state[self.order :], self.delays.cumsum()[:-1])
        standardised = ((inputs - offsets[n_outputs:]) / scales[n_outputs:]).T
        delayed = [np.append(buffer[::-1], row)[: len(row)] for buffer, row in zip(buffers, standardised, strict=True)]
        results = self.network.simulate(state[: self.order], np.column_stack(delayed))
        outputs, is_lost = (
            (results[:, self.order :] * scales[:n_outputs] + offsets[:n_outputs]).T,
            np.isnan(results[:, 0]),
        )
        return Prediction(outputs, np.ones(outputs.shape, np.bool_), int(is_lost.argmax()) if is_lost.any() else None)

    def create_steady_state(self) -> StateSteadyState:
        return _NetworkSteadyState(self)

    def encode(self) -> dict[str, Any]:
        return self.encode_family("state_space", **{name: value.tolist() for name, value in self._arrays.items()})

    def render_code(self, language: str, identifier: str, is_member: bool = False) -> str:
        context = {"name": identifier, "title": "A state-space model", "order": self.order, "limit": OUTPUT_LIMIT}
        return self.render_family("state_space", language, **context, **self._arrays)

    def trace_step(self, casadi: Any, state: list[Any], u: list[Any]) -> tuple[list[Any], list[Any]]:
        n_outputs, n_arguments = self.n_outputs, self.network.width - 1
        offsets, scales = self.scaler.offset.tolist(), self.scaler.scale.tolist()
        values = [*state, *((x - offsets[i]) / scales[i] for i, x in enumerate(u, n_outputs))]
        shifted = [values[index] for index in self._shift_indices]
        z = casadi.vertcat(*shifted[:n_arguments], 1.0)
        features = casadi.vertcat(z, casadi.tanh(casadi.DM(self.network.hidden) @ z)) if self.n_hidden_units else z
        results = (casadi.DM(self.network.weights) @ features).elements()
        outputs = [x * scales[i] + offsets[i] for i, x in enumerate(results[self.order :])]
        return results[: self.order] + shifted[n_arguments:], outputs

    def __repr__(self) -> str:
        size = f"{format_count(self.order, 'state')} and {format_count(self.n_hidden_units, 'hidden unit')}"
        heading = [f"A state-space model with {size} ({self.network.n_parameters} weights), on {self.n_rows:,} rows."]
        delays = [f"Input delays, in samples: {', '.join(map(str, self.delays))}."] * bool(self.delays.any())
        return self.format_summary(heading + delays)

    @property
    def _arrays(self) -> dict[str, Any]:
        network = {"weights": self.network.weights, "hidden": self.network.hidden}
        noise = {"output_noise": self.output_noise, "state_noise": self.state_noise}
        return network | {"offsets": self.scaler.offset, "scales": self.scaler.scale, "delays": self.delays} | noise

    @property
    def _shift_indices(self) -> list[int]:
        """The indices in [state; u] of the network's arguments, and then of the next state's delayed inputs."""
        starts = (self.order + np.append(0, self.delays.cumsum())).tolist()
        lines = [[self.n_states + i, *range(starts[i], starts[i + 1])] for i in range(len(self.delays))]
        return [*range(self.order), *(line[-1] for line in lines), *(index for line in lines for index in line[:-1])]

    def _shift_inputs(self, state: Floats, u: Floats) -> Floats:
        standardised = (u - self.scaler.offset[self.n_outputs :]) / self.scaler.scale[self.n_outputs :]
        return np.append(state, standardised)[self._shift_indices]


class _NetworkSteadyState(StateSteadyState):
    """The unknowns are x alone, since the delayed inputs equal the constant ones."""

    def __init__(self, model: StateSpaceModel) -> None:
        super().__init__(model)
        self._network_model, self._size = model, model.order
        self.centers, self.scales = np.zeros(model.order), np.ones(model.order)

    def get_starts(self, inputs: Floats) -> Floats:
        """The starts include the end of a simulation at these inputs, which is near any stable equilibrium."""
        network, held = self._network_model.network, np.tile(self._standardise(inputs), (10 * MAX_WINDOW, 1))
        settled = np.nan_to_num(network.simulate(self.centers, held)[-1, : self._size])
        return np.vstack([settled, np.random.default_rng(0).normal(size=(N_STARTS, self._size))])

    def evaluate(self, points: Floats) -> SteadyStateResiduals:
        states, size = points[: self._size].T, self._size
        results, jacobians = self._network_model.network.evaluate(
            np.hstack([states, self._standardise(points[size:].T)])
        )
        magnitude = (
            np.abs(self._network_model.network.weights[:size]).sum(axis=1) * (1 + np.abs(states).max(axis=1))[:, None]
        )
        return SteadyStateResiduals(results[:, :size] - states, jacobians[:, :size, :size] - np.eye(size), magnitude)

    def find_point(self, outputs: Floats, inputs: Floats) -> Floats:
        constant = Signals(np.tile(np.append(outputs, inputs)[:, None], MAX_WINDOW), self.names)
        return np.append(self._network_model.fit_state(constant)[: self._size], inputs)

    def get_state(self, point: Floats) -> Floats:
        return np.append(
            point[: self._size], np.repeat(self._standardise(point[self._size :]), self._network_model.delays)
        )

    def _standardise(self, inputs: Floats) -> Floats:
        scaler = self._network_model.scaler
        return (inputs - scaler.offset[self.n_outputs :]) / scaler.scale[self.n_outputs :]


@dataclass
class _StoredArrays:
    weights: list[list[Finite]]
    hidden: list[list[Finite]]
    offsets: list[Finite]
    scales: list[Positive]
    delays: list[Annotated[Whole, Le(MAX_LAG)]]
    output_noise: list[Positive]
    state_noise: Annotated[list[NonNegative], MinLen(1)]


def decode_state_space_model(content: dict[str, Any]) -> StateSpaceModel:
    description, stored = Description.from_content(content), validate_stored(_StoredArrays, content)
    order, n_signals, n_outputs = len(stored.state_noise), len(description.names), description.n_outputs
    width = order + n_signals - n_outputs + 1
    lengths = {"weights": order + n_outputs, "offsets": n_signals, "scales": n_signals, "output_noise": n_outputs}
    has_lengths = all(len(getattr(stored, k)) == n for k, n in (lengths | {"delays": n_signals - n_outputs}).items())
    row_lengths = {*map(len, stored.hidden), *(len(row) - len(stored.hidden) for row in stored.weights)}
    if not has_lengths or row_lengths != {width}:
        raise NarxsweepError("The shapes of the state-space model's arrays do not match its signals.")
    network = Network(np.array(stored.weights), np.array(stored.hidden).reshape(-1, width), order)
    scaler, noise = Scaler(np.array(stored.offsets), np.array(stored.scales)), (stored.output_noise, stored.state_noise)
    return StateSpaceModel(network, scaler, np.array(stored.delays), *map(np.array, noise), description=description)
