"""The base class of every model family."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from narxsweep.data.in_memory import as_columns, holds_records, require_shared_index, select_columns
from narxsweep.data.signals import Signals
from narxsweep.diagnostics.equilibria import (
    SteadyStateEquations,
    find_equilibria,
    find_operating_point,
    linearize_at,
    list_equilibria,
)
from narxsweep.diagnostics.forecast import compute_forecast, count_measured_samples
from narxsweep.diagnostics.linearization import Linearization
from narxsweep.diagnostics.validation import validate_model
from narxsweep.errors import DivergenceWarning, NarxsweepError, NarxsweepWarning
from narxsweep.models import state_functions
from narxsweep.models.arguments import Levels, Samples, parse_inputs, parse_levels, parse_outputs, parse_signals
from narxsweep.models.output_error import OutputErrorPredictor, predict_ahead
from narxsweep.models.protocols import Prediction, Predictor
from narxsweep.utils.arrays import Bools, Floats, Ints
from narxsweep.utils.settings import Count, Finite, Whole, validate_value

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

CURVE_POINTS = 61


class BaseModel(ABC):
    """A dynamic model with any number of outputs. With several, `y` and the results have one column per output.

    A subclass defines `names`, `n_states`, `update_state` and `compute_output`, and `n_outputs` if it is not 1. It
    inherits state estimation, simulation, validation, forecasts, equilibria and linearisation, under the assumption
    of white noise on the outputs. It may override any of these with a faster or more accurate method.
    """

    if TYPE_CHECKING:

        @property
        def names(self) -> tuple[str, ...]:
            """The output names, then the input names."""

    @property
    @abstractmethod
    def n_states(self) -> int:
        """The length of the state vector."""

    @abstractmethod
    def update_state(self, state: Floats, u: Floats) -> Floats:
        """Return the state at the next sample.

        Parameters
        ----------
        state : ndarray of shape (n_states,)
            The state at the current sample.
        u : ndarray of shape (n_inputs,)
            The inputs at the current sample.
        """

    @abstractmethod
    def compute_output(self, state: Floats, u: Floats) -> Floats:
        """Return the noise-free outputs at the current sample.

        Parameters
        ----------
        state : ndarray of shape (n_states,)
            The state at the current sample.
        u : ndarray of shape (n_inputs,)
            The inputs at the current sample.
        """

    def compute_jacobians(self, state: Floats, u: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return A, B, C and D: the derivatives of `update_state` and `compute_output` by the state and the inputs.

        Parameters
        ----------
        state : ndarray of shape (n_states,)
            The state at which to differentiate.
        u : ndarray of shape (n_inputs,)
            The inputs at which to differentiate.
        """
        return state_functions.differentiate_numerically(self, np.asarray(state, float), np.asarray(u, float))

    @property
    def n_outputs(self) -> int:
        return 1

    @property
    def output_names(self) -> tuple[str, ...]:
        return self.names[: self.n_outputs]

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.names[self.n_outputs :]

    @property
    def order(self) -> int:
        """The length of the model's memory of measured signals, in model steps."""
        return self.n_states

    @property
    def max_lag(self) -> int:
        """The number of measured samples that initialise a prediction."""
        return self.order

    @property
    def sample_time(self) -> float | None:
        return None

    @property
    def decimation(self) -> int:
        """The number of samples of the data per model step."""
        return 1

    @property
    def ranges(self) -> tuple[tuple[float, float], ...] | None:
        """Each signal's minimum and maximum in training, or None."""
        return None

    @property
    def is_linear(self) -> bool:
        return False

    @property
    def has_feedback(self) -> bool:
        """False if the outputs depend on the inputs alone, so that a simulation needs no `y_init`."""
        return True

    @property
    def noise_deviations(self) -> Floats:
        """The standard deviation of each output's innovation; NaN where it is unknown."""
        return np.full(self.n_outputs, np.nan)

    @property
    def autoregression(self) -> Floats:
        """The coefficients of the noise on each output, one row each. White noise has none."""
        return np.empty((self.n_outputs, 0))

    @property
    def correlation(self) -> Floats | None:
        """The correlation matrix of the innovations; None if they are independent."""
        return None

    @property
    def closed_loop(self) -> bool:
        """True if the training data was recorded under feedback."""
        return False

    @property
    def has_output_noise(self) -> bool:
        """True if noise is added only to the measurements, so that predictions rest on the free run."""
        return True

    @property
    def n_rows(self) -> int:
        """The number of training rows; 0 if the parameters were not estimated."""
        return 0

    def estimate_state(self, u: Samples, y: Samples) -> Floats:
        """Estimate the state after the last sample of a record.

        Parameters
        ----------
        u : array-like or None
            The inputs, with one row per sample.
        y : array-like
            The measured outputs. The last `max_lag` samples must have no gap.

        Returns
        -------
        ndarray of shape (n_states,)
            The `state` from which `simulate` continues the record.

        Examples
        --------
        >>> from narxsweep import Model
        >>> model = Model.from_equation("0.5*y(t-1) + u(t-1)")
        >>> model.simulate([0, 0], state=model.estimate_state([0, 1], [0, 4])).tolist()
        [3.0, 1.5]
        """
        signals = parse_signals(self, u, y)
        if (stride := self.get_stride(signals)) != self.decimation:
            raise NarxsweepError(f"A state needs {self.decimation} samples per model step; the data has {stride}.")
        record = signals.between(int(signals.starts[-1]), len(signals))
        n_finite = int(np.argmin(np.append(np.isfinite(record.values).all(axis=0)[::-1], False)))
        if n_finite < self.max_lag:
            raise NarxsweepError(f"`u` and `y` must end in {self.max_lag} finite samples (max_lag); got {n_finite}.")
        return self.fit_state(record.between(len(record) - n_finite, len(record)))

    def predict(self, u: Samples, y: Samples, steps: int = 1) -> Floats:
        """Predict each sample from earlier measured outputs, using the noise model.

        Parameters
        ----------
        u : array-like or None
            The inputs, at the sample rate of the training data.
        y : array-like
            The measured outputs.
        steps : int, default 1
            The prediction horizon: the number of samples between the last measurement used and the prediction.

        Returns
        -------
        ndarray
            One row per sample. Samples that cannot be predicted, which are the first `max_lag` of a record and
            those just after a gap, keep their measured values.
        """
        return _get_outputs(self.run_ahead(parse_signals(self, u, y), validate_value("steps", Count, steps)))

    def simulate(self, u: Samples, y_init: Samples = None, *, state: ArrayLike | None = None) -> Floats:
        """Run the model free, with no noise.

        Parameters
        ----------
        u : array-like or int
            The inputs, at the sample rate of the training data. For a model with no input, the number of samples.
        y_init : array-like, float or None, default None
            The first samples of the outputs, at least `max_lag` of them; or one initial value per output. If it is
            as long as `u`, only its first `max_lag` samples are used. Under output noise, the state is estimated
            from up to the last 200 samples of a longer one.
        state : array-like or None, default None
            The state at the first sample of `u`, from `estimate_state`. It replaces `y_init`.

        Returns
        -------
        ndarray
            One row per sample. A run that diverges warns, and is NaN from there on.
        """
        if state is not None:
            return _get_outputs(self._simulate_from_state(u, y_init, state))
        if isinstance(y_init, Signals) or holds_records(y_init, self.n_outputs):
            return _get_outputs(self.run_free(parse_signals(self, u, y_init)))
        signals = parse_inputs(self, u)
        n_required = min(self.max_lag // self.decimation * self.get_stride(signals), len(signals))
        if y_init is not None and np.ndim(y_init) < min(self.n_outputs, 2):
            y_init = np.tile(parse_levels(y_init, self.output_names, "y_init"), (n_required, 1))
        initial = parse_outputs(self, y_init, "y_init")
        start = len(initial) if len(initial) < len(signals) else n_required
        n_finite = int(np.isfinite(initial[max(start - n_required, 0) : start]).all(axis=1).sum())
        if n_finite < n_required and self.has_feedback:
            raise NarxsweepError(
                f"`y_init` needs {n_required} finite samples (max_lag={self.max_lag}); got {n_finite}."
            )
        signals.outputs[:, : len(initial)] = initial[: len(signals)].T
        prediction = self.run_free(self.denoise_history(signals, start), start)
        prediction.output[:, :start] = signals.outputs[:, :start]
        return _get_outputs(prediction)

    def validate(self, u: Samples, y: Samples, *, steps: int = 1, skip: int = 0) -> Any:
        """Measure the prediction errors on a record, and test the residuals for correlation.

        Parameters
        ----------
        u : array-like or None
            The inputs, at the sample rate of the training data.
        y : array-like
            The measured outputs.
        steps : int, default 1
            If greater than 1, also predict this many samples ahead.
        skip : int, default 0
            The number of leading samples that serve only as initial conditions.

        Returns
        -------
        Validation or CoupledValidation
            It prints, plots and converts to a data frame. With several outputs, it maps names to each `Validation`.
        """
        signals = replace(parse_signals(self, u, y), names=self.names)
        rows = np.arange(validate_value("skip", Whole, skip), len(signals))
        return validate_model(self, signals, rows, validate_value("steps", Count, steps))

    def plot(self, u: Samples, y: Samples) -> "Figure":
        """Plot the validation of a record or, with several outputs, each output's free run.

        Parameters
        ----------
        u : array-like or None
            The inputs.
        y : array-like
            The measured outputs.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return self.validate(u, y).plot()

    def forecast(self, u: Samples, y: Samples, level: float = 0.95) -> "pd.DataFrame":
        """Forecast the outputs past their last measurement, with intervals.

        Parameters
        ----------
        u : array-like or int
            The inputs, over the measured and the future samples. For a model with no input, the number of both.
        y : array-like
            The measured outputs, from the first sample of `u`. It is shorter than `u`, or ends in NaN.
        level : float, default 0.95
            The probability that a measurement falls inside its interval.

        Returns
        -------
        pandas.DataFrame
            For each future sample: `mean`, the prediction with no further noise, and the limits `low` and `high`.
            These cover the noise and the parameters' uncertainty, and are widened if a back-test on `y` misses too
            often. With several outputs, the columns are grouped by output.

        Examples
        --------
        >>> from narxsweep import Model
        >>> model = Model.from_equation("0.5*y(t-1) + u(t-1)")
        >>> model.forecast([1.0] * 22, [2.0] * 20)["mean"].to_dict()
        {20: 2.0, 21: 2.0}
        """
        import pandas as pd

        if isinstance(y, Signals):
            signals = y
        else:
            signals, measured = parse_inputs(self, u), parse_outputs(self, y, "y")
            if len(measured) > len(signals):
                raise NarxsweepError(f"`u` must be longer than `y`; got {len(signals)} and {len(measured)} samples.")
            require_shared_index(getattr(u, "iloc", [None])[: len(measured)], y)
            signals.outputs[:, : len(measured)] = measured.T
        forecast = compute_forecast(self, signals, validate_value("level", Finite, level))
        index = u.index if isinstance(u, pd.Series | pd.DataFrame) else pd.RangeIndex(len(signals), name="sample")
        frames = {
            name: pd.DataFrame({"mean": mean, "low": low, "high": high}, index[forecast.start :])
            for name, mean, low, high in zip(self.output_names, *forecast[1:], strict=True)
        }
        return pd.concat(frames, axis=1) if len(frames) > 1 else next(iter(frames.values()))

    def equilibrium(self, u0: Levels = None) -> Any:
        """Find the steady output at a constant input.

        Parameters
        ----------
        u0 : float, array-like, mapping or None, default None
            The value of each input, in order or by name.

        Returns
        -------
        float or ndarray
            The unique stable equilibrium or, with a warning, the unique equilibrium. Several, or none, are an error.

        Examples
        --------
        >>> from narxsweep import Model
        >>> Model.from_equation("0.5*y(t-1) + u(t-1)^2").equilibrium(3)
        18.0
        """
        inputs = parse_levels(u0, self.input_names, "u0")
        outputs = find_operating_point(self.create_steady_state(), inputs).y0
        return float(outputs[0]) if len(outputs) == 1 else outputs

    def equilibria(self, u0: Levels = None) -> "pd.DataFrame":
        """List every equilibrium at a constant input.

        Parameters
        ----------
        u0 : float, array-like, mapping or None, default None
            The value of each input, in order or by name.

        Returns
        -------
        pandas.DataFrame
            One row per equilibrium: the inputs, the outputs and whether it is `stable`. Infinitely many are an error.
        """
        inputs = parse_levels(u0, self.input_names, "u0")
        return self._tabulate(list_equilibria(self.create_steady_state(), inputs))

    def static_curve(self, u: ArrayLike | None = None) -> "pd.DataFrame":
        """List the equilibria over a range of constant inputs.

        Parameters
        ----------
        u : array-like or None, default None
            One row per constant input. With a single input, the default is its training range.

        Returns
        -------
        pandas.DataFrame
            As from `equilibria`, with one row per isolated equilibrium.
        """
        names = self.input_names
        if u is None and len(names) == 1:
            low, high = self.get_ranges()[-1]
            u = np.linspace(low, high, CURVE_POINTS)
        inputs = np.empty((0, 0)) if u is None else as_columns(select_columns(u, names), "u")
        if inputs.shape[1] != len(names) or not len(inputs) or np.isnan(inputs).any():
            raise NarxsweepError(f"`u` needs rows with a value for each input: {', '.join(names) or 'there is none'}.")
        by_input = find_equilibria(self.create_steady_state(), inputs)
        return self._tabulate([point for each in by_input for point in each.points])

    def linearize(self, u0: Levels = None, y0: Levels = None) -> Linearization:
        """Linearise the noise-free model about an operating point.

        Parameters
        ----------
        u0 : float, array-like, mapping or None, default None
            The value of each input, in order or by name. A linear model needs none.
        y0 : float, array-like, mapping or None, default None
            The value of each output. The default is the `equilibrium`.

        Returns
        -------
        Linearization
            It has `poles` and `dc_gain`, computes responses, plots, and converts to SciPy and python-control.

        Examples
        --------
        >>> from narxsweep import Model
        >>> Model.from_equation("0.5*y(t-1) + u(t-1)^2").linearize(3).dc_gain
        12.0
        """
        equations = self.create_steady_state()
        inputs = (
            self.get_nominal_inputs() if u0 is None and self.is_linear else parse_levels(u0, self.input_names, "u0")
        )
        if y0 is not None:
            point = equations.find_point(parse_levels(y0, self.output_names, "y0"), inputs)
            linearization = linearize_at(equations, point)
        elif self.is_linear:  # the same at every point, so an integrator has one too
            isolated = find_equilibria(equations, inputs[None])[0].points
            return isolated[0] if isolated else linearize_at(equations, np.append(equations.centers, inputs))
        else:
            linearization = find_operating_point(equations, inputs)
        if linearization.notes:
            warnings.warn(" ".join(linearization.notes), NarxsweepWarning, stacklevel=2)
        return linearization

    # The methods below implement `DynamicModel` from the state functions.

    def get_ranges(self) -> Floats:
        """Return each signal's training range or, if that is unknown, -1 and 1."""
        return np.array(self.ranges or [(-1.0, 1.0)] * len(self.names))

    def get_nominal_inputs(self) -> Floats:
        """Return the midpoint of each input's range."""
        return self.get_ranges()[self.n_outputs :].mean(axis=1)

    def get_stride(self, signals: Signals) -> int:
        return 1

    def get_prediction_mask(self, signals: Signals, start: int = 0) -> Bools:
        return (signals.positions() >= self.max_lag) & (np.arange(len(signals)) >= start)

    def fit_state(self, window: Signals) -> Floats:
        """Return the state after `window`, whose inputs have no gap."""
        return state_functions.fit_state(self, window)

    def run_from_state(self, state: Floats, inputs: Floats) -> Prediction:
        return state_functions.run_from_state(self, state, inputs)

    def run_free(self, signals: Signals, start: int = 0) -> Prediction:
        """Restart after each gap in the inputs, from a state that is estimated on the next `max_lag` samples."""
        outputs, mask = signals.values[: self.n_outputs].copy(), np.zeros(len(signals), dtype=np.bool_)
        diverged_at = None
        for window_start, stop in state_functions.find_gapless_spans(signals, self.n_outputs):
            if (first := max(window_start + self.max_lag, start)) < stop:
                state = self.fit_state(signals.between(window_start, first))
                run = self.run_from_state(state, signals.values[self.n_outputs :, first:stop].T)
                outputs[:, first:stop], mask[first:stop] = run.output if diverged_at is None else np.nan, True
                if diverged_at is None and run.diverged_at is not None:
                    diverged_at = first + run.diverged_at
        return Prediction(outputs, np.tile(mask, (self.n_outputs, 1)), diverged_at)

    def fit_initial_samples(self, signals: Signals, start: int) -> Signals:
        """Return the signals from which validation simulates. `run_free` already estimates this family's state."""
        return signals

    def denoise_history(self, signals: Signals, stop: int) -> Signals:
        """Return the signals from which `simulate` continues at sample `stop`."""
        return signals

    def run_ahead(self, signals: Signals, steps: int = 1, start: int = 0) -> Prediction:
        return predict_ahead(
            self.run_free(signals, start), signals.values[: self.n_outputs], self.autoregression, steps
        )

    def find_spikes(self, signals: Signals, output: int) -> Ints:
        return np.empty(0, dtype=np.int64)

    def create_predictor(self, signals: Signals) -> Predictor:
        start = max(min(count_measured_samples(signals), state_functions.MAX_WINDOW) // 2, self.max_lag)
        measured, deviations = signals.values[: self.n_outputs], self.compute_deviations(signals, start)
        return OutputErrorPredictor(self.run_free(signals, start), measured, self.autoregression, deviations)

    def compute_deviations(self, signals: Signals, start: int) -> Floats:
        """Return the change in the free run per standard deviation of each source of error in the model."""
        return np.empty((0, self.n_outputs, len(signals)))

    def create_steady_state(self) -> SteadyStateEquations:
        return state_functions.StateSteadyState(self)

    def _simulate_from_state(self, u: Samples, y_init: Samples, state: ArrayLike) -> Prediction:
        if y_init is not None:
            raise NarxsweepError("Pass either `y_init` or `state`, not both.")
        vector, inputs = as_columns(np.ravel(state), "state").ravel(), parse_inputs(self, u).values[self.n_outputs :].T
        if len(vector) != self.n_states or np.isnan(vector).any():
            raise NarxsweepError(f"`state` needs {self.n_states} finite values (n_states); use `estimate_state`.")
        if np.isnan(inputs).any():
            raise NarxsweepError("`u` must have no gap when `state` is given.")
        return self.run_from_state(vector, inputs)

    def _tabulate(self, points: list[Linearization]) -> "pd.DataFrame":
        import pandas as pd

        rows = [[*point.u0, *point.y0, point.is_stable] for point in points]
        return pd.DataFrame(rows, columns=[*self.input_names, *self.output_names, "stable"])


def _get_outputs(prediction: Prediction) -> Floats:
    """Return the outputs with one row per sample, and warn if they diverged."""
    if prediction.diverged_at is not None:
        message = f"The prediction diverged at sample {prediction.diverged_at}; diverged samples are NaN."
        warnings.warn(message, DivergenceWarning, stacklevel=3)
    return prediction.output.T if len(prediction.output) > 1 else prediction.output[0]
