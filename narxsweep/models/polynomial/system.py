"""One equation per output, run together in the user's units and at the user's sample rate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.models.polynomial.equation import Equation
from narxsweep.models.polynomial.simulation import Recursion, filter_noise, run_ahead, run_process
from narxsweep.models.protocols import Prediction
from narxsweep.utils.arrays import Bools, Floats

LEVEL_ITERATIONS = 4  # Gauss-Newton steps that estimate a drift's level


@dataclass(frozen=True, eq=False, repr=False)
class EquationSystem:
    """Equations with the same signals and sample rate. Each lists its own output, the other outputs, then the inputs.

    Attributes
    ----------
    covariance
        The covariance of `parameters`, or None if it is unknown.
    correlation
        The correlation matrix of the innovations, or None if they are independent.
    """

    equations: tuple[Equation, ...]
    covariance: Floats | None = None
    correlation: Floats | None = None

    @property
    def n_outputs(self) -> int:
        return len(self.equations)

    @property
    def names(self) -> tuple[str, ...]:
        """The output names, then the input names."""
        return self.equations[0].names

    @property
    def output_names(self) -> tuple[str, ...]:
        return self.names[: self.n_outputs]

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.names[self.n_outputs :]

    @property
    def sample_time(self) -> float | None:
        return self.equations[0].sample_time

    @property
    def decimation(self) -> int:
        return self.equations[0].decimation

    @property
    def order(self) -> int:
        """The largest lag of any measured signal, in model steps."""
        return max(equation.order for equation in self.equations)

    @cached_property
    def max_lag(self) -> int:
        """The number of measured samples that initialise a prediction."""
        return max(equation.max_lag for equation in self.equations)

    @property
    def parameters(self) -> Floats:
        """Each equation's process and noise coefficients, concatenated."""
        return np.concatenate([equation.parameters for equation in self.equations])

    @property
    def has_feedback(self) -> bool:
        """True if any process term reads an output."""
        return any(self._get_outputs_read())

    @property
    def has_output_noise(self) -> bool:
        """True if every equation's noise is added only to its measurement."""
        return all(equation.noise_model.kind == "output" for equation in self.equations)

    @property
    def is_coupled(self) -> bool:
        """True if any equation reads another equation's output."""
        return any(map(any, self._get_outputs_read()))

    @property
    def is_linear(self) -> bool:
        return all(equation.is_linear for equation in self.equations)

    @cached_property
    def output_scaling(self) -> tuple[Floats, Floats]:
        """The scale and the offset of each output, as columns."""
        scalers = [equation.scaling for equation in self.equations]
        return np.array([scaler.scale[:1] for scaler in scalers]), np.array([scaler.offset[:1] for scaler in scalers])

    def get_stride(self, signals: Signals) -> int:
        """Return the number of samples of `signals` per model step."""
        return self.equations[0].get_stride(signals)

    def get_prediction_mask(self, signals: Signals, start: int = 0) -> Bools:
        """Return which samples from `start` on have `max_lag` earlier samples in their record."""
        mask = signals.positions() >= self.max_lag // self.decimation * self.get_stride(signals)
        mask[:start] = False
        return mask

    def run_free(self, signals: Signals, start: int = 0) -> Prediction:
        """Simulate the process terms from sample `start`, and from the start of each later record."""
        mask = self.get_prediction_mask(signals, start)
        detrended, trends = self.remove_drift(signals, mask)
        prediction = run_process(create_recursion(self.equations, detrended), mask, is_free=True)
        return self._restore_units(prediction, signals, trends)

    def run_ahead(self, signals: Signals, steps: int = 1, start: int = 0) -> Prediction:
        """Predict each sample with the noise model, from the outputs measured up to `steps` samples earlier."""
        is_simulated = [equation.noise_model.kind == "output" for equation in self.equations]
        mask = self.get_prediction_mask(signals, start if any(is_simulated) else 0)
        detrended, trends = self.remove_drift(signals, mask)
        recursion = create_recursion(self.equations, detrended)
        has_noise_terms = any(equation.noise_model.terms for equation in self.equations)
        if not has_noise_terms and (steps == 1 or all(is_simulated)):
            return self._restore_units(run_process(recursion, mask, is_free=False), signals, trends)
        measured, noise_mask = recursion.copy_outputs(), get_noise_mask(self.equations, signals)
        process = run_process(recursion, mask, is_free=False)
        filter_noise(recursion, measured, process, noise_mask)
        return self._restore_units(run_ahead(recursion, process, noise_mask, steps), signals, trends)

    def remove_drift(self, signals: Signals, mask: Bools) -> tuple[Signals, Floats | None]:
        """Return the signals minus each output's trend, and the trends (None if no equation drifts)."""
        if not any(equation.drift for equation in self.equations):
            return signals, None
        trends = np.array([estimate_trend(e, signals.for_output(i), mask) for i, e in enumerate(self.equations)])
        values = np.vstack([signals.values[: len(trends)] - trends, signals.values[len(trends) :]])
        return replace(signals, values=values), trends

    def _restore_units(self, prediction: Prediction, signals: Signals, trends: Floats | None) -> Prediction:
        if trends is None and not any(equation.scaler for equation in self.equations):
            return prediction
        scales, offsets = self.output_scaling
        outputs = prediction.output * scales + offsets
        outputs = outputs if trends is None else outputs + trends
        return prediction._replace(output=np.where(prediction.predicted, outputs, signals.values[: len(outputs)]))

    def _get_outputs_read(self) -> list[set[int]]:
        """Return the outputs that each equation's process terms read, where 0 is its own."""
        outputs = set(range(self.n_outputs))
        return [outputs & {f.signal for term in equation.terms for f in term.factors} for equation in self.equations]


def create_recursion(equations: Sequence[Equation], signals: Signals) -> Recursion:
    parts = [equation.create_recursion(signals.for_output(i)) for i, equation in enumerate(equations)]
    return Recursion.concatenate(parts, [equation.scaling for equation in equations]) if parts[1:] else parts[0]


def get_noise_mask(equations: Sequence[Equation], signals: Signals) -> Bools:
    """Return, for each equation, the samples at which it has noise terms whose lags stay inside the record."""
    mask = np.zeros((len(equations), len(signals)), dtype=np.bool_)
    for row, equation in zip(mask, equations, strict=True):
        if equation.noise_model.terms:
            row[:] = signals.positions() >= equation.noise_model.max_lag * equation.get_stride(signals)
    return mask


def simulate_equation(equation: Equation, signals: Signals, start: int = 0) -> Prediction:
    """Return the free run of a single equation, with one-dimensional arrays."""
    return EquationSystem((equation,)).run_free(signals, start).select_output(0)


def estimate_trend(equation: Equation, signals: Signals, mask: Bools) -> Floats:
    """Return the output's drift at every sample. Its level is estimated from the samples before each run in `mask`.

    Constant initial samples are not measurements, so a run that starts from them has no trend.
    """
    stride, trend = equation.get_stride(signals), np.zeros(len(signals))
    run_starts = np.flatnonzero(mask & ~np.roll(mask, 1)).tolist() if equation.drift else []
    window_starts = [start - equation.max_lag // equation.decimation * stride for start in run_starts]
    for start, run_start, stop in zip(window_starts, run_starts, [*window_starts[1:], len(signals)], strict=False):
        window, ramp = signals.between(start, run_start), equation.drift / stride * np.arange(stop - start)
        if np.fmax.reduce(window.y) > np.fmin.reduce(window.y):
            # Exported code receives only the samples at the model's rate, and must estimate the same level.
            detrended = window.with_output(window.y - ramp[: len(window)]).decimate(stride)
            trend[start:stop] = ramp + _estimate_level(equation, detrended)
    return trend


def _estimate_level(equation: Equation, window: Signals) -> float:
    """Return the output offset that minimises the free-run error on `window`."""
    without_drift, level = replace(equation, drift=0.0), 0.0
    increment = 1e-3 * (float(np.nanstd(window.y)) + abs(equation.drift))

    def compute_errors(offset: float) -> Floats:
        shifted = window.with_output(window.y - offset)
        return np.nan_to_num(shifted.y - simulate_equation(without_drift, shifted).output)

    for _ in range(LEVEL_ITERATIONS):
        errors = compute_errors(level)
        slope = (compute_errors(level + increment) - errors) / increment
        level -= float(slope @ errors / (slope @ slope)) if slope.any() else 0.0
    return level
