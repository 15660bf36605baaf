"""The model interface, implemented for polynomial equations with any number of outputs."""

from abc import abstractmethod
from dataclasses import replace
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.models.polynomial.equation_text import write_equation
from narxsweep.models.polynomial.export import render_code, trace_outputs
from narxsweep.models.polynomial.initial_samples import denoise_history, fit_initial_samples
from narxsweep.models.polynomial.latex import render_latex
from narxsweep.models.polynomial.predictor import PolynomialPredictor
from narxsweep.models.polynomial.spikes import find_spikes
from narxsweep.models.polynomial.steady_state import PolynomialSteadyState
from narxsweep.models.polynomial.system import EquationSystem, estimate_trend
from narxsweep.models.portable import PortableModel
from narxsweep.models.protocols import Prediction
from narxsweep.utils.arrays import Bools, Floats, Ints


class PolynomialModel(PortableModel):
    """The base of `Model` and `CoupledModel`. It replaces the generic methods of `BaseModel` with compiled ones.

    The state holds the last `order` steps of every signal, without drift, and then each output's trend if any drifts.
    """

    if TYPE_CHECKING:

        @property
        def digits(self) -> int: ...

    @property
    @abstractmethod
    def system(self) -> EquationSystem: ...

    @property
    def n_states(self) -> int:
        return len(self.names) * self.order * self.decimation + self.n_outputs * bool(self._drifts.any())

    @property
    def noise_deviations(self) -> Floats:
        return np.array([equation.noise_model.standard_deviation for equation in self.system.equations])

    @property
    def has_output_noise(self) -> bool:
        return self.system.has_output_noise

    def render_equation(self, language: str) -> str:
        """Only LaTeX is rounded, to `digits`."""
        if language == "latex":
            return render_latex(self.system, self.digits)
        return "\n\n".join(map(write_equation, self.system.equations)) + "\n"

    def render_code(self, language: str, identifier: str, is_member: bool = False) -> str:
        return render_code(self.system, language, identifier, is_member)

    def trace_step(self, casadi: Any, state: list[Any], u: list[Any]) -> tuple[list[Any], list[Any]]:
        length = self.order * self.decimation
        histories = [state[i * length : (i + 1) * length] for i in range(len(self.names))]
        outputs, trends = trace_outputs(casadi, self.system, histories, u), state[len(self.names) * length :]
        shifted = [x for history, new in zip(histories, [*outputs, *u], strict=True) for x in [*history, new][1:]]
        next_trends = [trend + drift for trend, drift in zip(trends, self._drifts.tolist(), strict=False)]
        return shifted + next_trends, [y + trend for y, trend in zip_longest(outputs, trends, fillvalue=0.0)]

    def update_state(self, state: Floats, u: Floats) -> Floats:
        history, trends = self._split_state(state)
        sample = np.append(self.compute_output(state, u) - trends, u)
        history = np.column_stack([history, sample])[:, 1:]
        return np.append(history, trends + self._drifts)[: len(state)]

    def compute_output(self, state: Floats, u: Floats) -> Floats:
        return self.run_from_state(state, np.reshape(u, (1, -1))).output[:, 0]

    def run_from_state(self, state: Floats, inputs: Floats) -> Prediction:
        history, trends = self._split_state(state)
        future = np.vstack([np.full((self.n_outputs, len(inputs)), np.nan), inputs.T])
        system = EquationSystem(tuple(replace(equation, drift=0.0) for equation in self.system.equations))
        start = history.shape[1]
        outputs, predicted, diverged_at = system.run_free(Signals(np.hstack([history, future]), self.names), start)
        outputs = outputs[:, start:] + trends[:, None] + np.outer(self._drifts, np.arange(len(inputs)))
        return Prediction(outputs, predicted[:, start:], None if diverged_at is None else diverged_at - start)

    def fit_state(self, window: Signals) -> Floats:
        window = self.denoise_history(window, len(window))
        extended = Signals(np.pad(window.values, ((0, 0), (0, 1)), constant_values=np.nan), self.names)
        mask = np.arange(len(extended)) == len(window)
        equations = enumerate(self.system.equations)
        trends = np.array([estimate_trend(equation, extended.for_output(i), mask) for i, equation in equations])
        extended.values[: len(trends)] -= trends
        history = extended.values[:, len(window) - self.order * self.decimation : len(window)]
        return np.append(history, trends[:, -1])[: self.n_states]

    def fit_member_state(self, window: Signals) -> Floats:
        """A member has no drift and no decimation, so its state is the latest samples."""
        return window.values[:, len(window) - self.order :].ravel()

    def get_prediction_mask(self, signals: Signals, start: int = 0) -> Bools:
        return self.system.get_prediction_mask(signals, start)

    def run_free(self, signals: Signals, start: int = 0) -> Prediction:
        return self.system.run_free(signals, start)

    def run_ahead(self, signals: Signals, steps: int = 1, start: int = 0) -> Prediction:
        return self.system.run_ahead(signals, steps, start)

    def fit_initial_samples(self, signals: Signals, start: int) -> Signals:
        return fit_initial_samples(self.system, signals, start)

    def denoise_history(self, signals: Signals, stop: int) -> Signals:
        return denoise_history(self.system, signals, stop)

    def find_spikes(self, signals: Signals, output: int) -> Ints:
        """Search for spikes only if the fit found some, since the sensor is then known to produce them."""
        equation = self.system.equations[output]
        return find_spikes(equation, signals.for_output(output)) if equation.outliers else np.empty(0, dtype=np.int64)

    def create_predictor(self, signals: Signals) -> PolynomialPredictor:
        return PolynomialPredictor(
            self.system, self.fit_initial_samples(signals, 0) if self.has_output_noise else signals
        )

    def create_steady_state(self) -> PolynomialSteadyState:
        return PolynomialSteadyState(self.system, self.get_ranges())

    def get_ranges(self) -> Floats:
        scaling = self.system.equations[0].scaling
        return np.array(self.ranges) if self.ranges else scaling.offset[:, None] + np.outer(scaling.scale, [-1, 1])

    @property
    def _drifts(self) -> Floats:
        """Each output's drift per sample of the data."""
        return np.array([equation.drift for equation in self.system.equations]) / self.decimation

    def _split_state(self, state: Floats) -> tuple[Floats, Floats]:
        size = len(self.names) * self.order * self.decimation
        return state[:size].reshape(len(self.names), -1), state[size:] if state[size:].size else 0 * self._drifts
