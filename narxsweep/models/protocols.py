"""The interfaces through which sweeps and diagnostics use a model of any family."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from numpy.typing import ArrayLike

from narxsweep.data.signals import Signals
from narxsweep.utils.arrays import Bools, Floats, Ints


class Prediction(NamedTuple):
    """Predicted outputs, with one row per output. Where `predicted` is False, `output` holds the measurement."""

    output: Floats
    predicted: Bools
    diverged_at: int | None

    def select_output(self, index: int) -> Prediction:
        """Return the prediction of one output, with one-dimensional arrays."""
        return Prediction(self.output[index], self.predicted[index], self.diverged_at)


class Simulator(Protocol):
    """The least that an estimator must return."""

    def simulate(self, u: Floats, y_init: Floats) -> ArrayLike:
        """Return one output sample per row of `u`. `y_init` holds the measured outputs of the first rows."""


class Predictor(Protocol):
    """A model's one-step predictor after a pass over some signals. Forecasts continue from its state."""

    @property
    def predictions(self) -> Floats:
        """One row per output. A missing output is replaced by its prediction. NaN marks a gap, and inf divergence."""

    @property
    def is_linear_in_noise(self) -> bool:
        """True if the innovations enter the outputs linearly, so that normal innovations give normal outputs."""

    def get_state(self, sample: int) -> Floats:
        """Return the state before `sample`."""

    def simulate_paths(self, start: int, states: Floats, innovations: Floats) -> Floats:
        """Return one path per state from sample `start`, and advance `states` in place.

        `innovations` and the result are indexed by path, step and output.
        """

    def iterate_sensitivities(self, start: int, noise_deviations: Floats) -> Iterator[Floats]:
        """Yield the change in `predictions` from `start` on, per standard deviation of each error source."""


class DynamicModel(Protocol):
    """What validation and forecasts need. `BaseModel` derives all of it from a state update and an output function."""

    @property
    def n_outputs(self) -> int: ...

    @property
    def max_lag(self) -> int:
        """The number of measured samples that initialise a prediction."""

    @property
    def order(self) -> int:
        """The length of the model's memory of measured signals, in model steps."""

    @property
    def noise_deviations(self) -> Floats:
        """The standard deviation of each output's innovation; NaN where it is unknown."""

    @property
    def correlation(self) -> Floats | None:
        """The correlation matrix of the innovations; None if they are independent."""

    @property
    def n_rows(self) -> int:
        """The number of training rows; 0 if the parameters were not estimated."""

    @property
    def closed_loop(self) -> bool:
        """True if the training data was recorded under feedback."""

    @property
    def has_output_noise(self) -> bool:
        """True if noise is added only to the measurements, so that predictions rest on the free run."""

    def get_stride(self, signals: Signals) -> int:
        """Return the number of samples of `signals` per model step."""

    def get_prediction_mask(self, signals: Signals, start: int = 0) -> Bools:
        """Return which samples from `start` on have `max_lag` earlier samples in their record."""

    def run_free(self, signals: Signals, start: int = 0) -> Prediction:
        """Simulate without noise from sample `start`, and from the start of each later record."""

    def run_ahead(self, signals: Signals, steps: int = 1, start: int = 0) -> Prediction:
        """Predict each sample from the outputs measured up to `steps` samples earlier."""

    def fit_initial_samples(self, signals: Signals, start: int) -> Signals:
        """Return `signals` with the outputs that initialise each free run replaced by estimates without noise."""

    def find_spikes(self, signals: Signals, output: int) -> Ints:
        """Return the samples of one output that are sensor spikes, which validation excludes."""

    def create_predictor(self, signals: Signals) -> Predictor: ...
