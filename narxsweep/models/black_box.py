"""What the families without a readable equation share: their signals, their noise model and their file's fields."""

from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, NoReturn

import numpy as np
from annotated_types import Le, MinLen

from narxsweep.data.signals import SAMPLE_TIME_TOLERANCE, Signals
from narxsweep.errors import NarxsweepError
from narxsweep.models.model_file import FORMAT_VERSION, validate_stored
from narxsweep.models.portable import PortableModel
from narxsweep.models.source_code import render_template
from narxsweep.models.state_functions import MAX_WINDOW, find_gapless_spans
from narxsweep.utils.arrays import Floats
from narxsweep.utils.settings import Count, Finite, NonNegative, Positive, Whole

MAX_FITTED_RUNS = 20
_POLYNOMIAL_ATTRIBUTES = ("terms", "coefficients", "standard_errors", "equation", "to_pandas", "certified", "score")


class NoEquationError(NarxsweepError, AttributeError):
    """An attribute that only polynomial models have."""


@dataclass(frozen=True)
class Description:
    """The signals of a model, and the results of its fit.

    Attributes
    ----------
    names
        The output names, then the input names.
    ranges
        The minimum and maximum of each signal in the training data.
    autoregression
        The coefficients of the noise on each output, padded with zeros to one length.
    noise_deviations
        The standard deviation of each output's innovation.
    """

    names: Annotated[tuple[str, ...], MinLen(2)]
    n_outputs: Annotated[Count, Le(10_000)]
    ranges: tuple[tuple[Finite, Finite], ...]
    sample_time: Positive | None = None
    autoregression: tuple[tuple[Finite, ...], ...] = ()
    noise_deviations: tuple[NonNegative, ...] = ()
    n_rows: Whole = 0
    outliers: tuple[Whole, ...] = ()
    notes: tuple[str, ...] = ()
    columns: tuple[str, ...] | None = None

    @classmethod
    def from_signals(cls, signals: Signals) -> Description:
        ranges = zip(
            np.nanmin(signals.values, axis=1).tolist(), np.nanmax(signals.values, axis=1).tolist(), strict=True
        )
        return cls(signals.names, signals.n_outputs, tuple(ranges), signals.sample_time)

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Description:
        self = validate_stored(cls, content)
        lengths = {len(self.autoregression) or self.n_outputs, len(self.noise_deviations) or self.n_outputs}
        is_consistent = lengths == {self.n_outputs} and len(set(map(len, self.autoregression))) < 2
        if not (
            is_consistent and self.n_outputs < len(self.names) == len(self.ranges) == len(self.columns or self.names)
        ):
            raise NarxsweepError("`ranges`, `columns` or the noise model do not match `names` and `n_outputs`.")
        return self


@dataclass(frozen=True, eq=False, repr=False)
class BlackBoxModel(PortableModel):
    """The base of `StateSpaceModel` and `EnsembleModel`."""

    description: Description = field(kw_only=True)

    def __getattr__(self, name: str) -> NoReturn:
        if name in _POLYNOMIAL_ATTRIBUTES:
            raise NoEquationError(f"A {type(self).__name__} has no `{name}`. For an equation, use estimator='auto'.")
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'", name=name, obj=self)

    @property
    def names(self) -> tuple[str, ...]:
        return self.description.names

    @property
    def n_outputs(self) -> int:
        return self.description.n_outputs

    @property
    def ranges(self) -> tuple[tuple[float, float], ...]:
        return self.description.ranges

    @property
    def sample_time(self) -> float | None:
        return self.description.sample_time

    @property
    def n_rows(self) -> int:
        return self.description.n_rows

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.description.columns

    @property
    def notes(self) -> tuple[str, ...]:
        """What the fit selected or detected."""
        return self.description.notes

    @property
    def outliers(self) -> tuple[int, ...]:
        """The indices of the training samples that were excluded as spikes."""
        return self.description.outliers

    @property
    def autoregression(self) -> Floats:
        return np.array(self.description.autoregression or [()] * self.n_outputs, dtype=np.float64)

    @property
    def noise_deviations(self) -> Floats:
        return np.array(self.description.noise_deviations or [np.nan] * self.n_outputs)

    def get_stride(self, signals: Signals) -> int:
        own, other = self.sample_time, signals.sample_time
        if own and other and abs(own / other - 1) > SAMPLE_TIME_TOLERANCE:
            raise NarxsweepError(
                f"The model's sample time is {own:g}, and the data's is {other:g}. "
                "Resample the data or, if only the unit differs, leave out its time."
            )
        return 1

    def fit_initial_samples(self, signals: Signals, start: int) -> Signals:
        """Replace the outputs before each run by those that fit its first `MAX_WINDOW` samples best.

        A run with more earlier samples than `max_lag` estimates its state from those.
        """
        from scipy.optimize import least_squares  # slow to import

        self.get_stride(signals)
        values, spans, n_outputs = signals.values.copy(), find_gapless_spans(signals, self.n_outputs), self.n_outputs
        widths = np.ptp(self.get_ranges()[:n_outputs], axis=1, keepdims=True)

        def compute_errors(shifts: Floats, window: Signals) -> Floats:
            shifted = replace(window, values=window.values.copy())
            shifted.values[:n_outputs, self.max_lag - n_fitted : self.max_lag] += widths * shifts.reshape(n_outputs, -1)
            errors = np.nan_to_num(self.run_free(shifted).output, nan=1e6 * widths.max()) - window.values[:n_outputs]
            return np.nan_to_num(errors / widths).ravel()

        n_fitted = min(self.order, self.max_lag)
        for first, stop in spans if len(spans) <= MAX_FITTED_RUNS else ():
            if start <= first + self.max_lag < stop:
                window = signals.between(first, min(stop, first + self.max_lag + MAX_WINDOW))
                shifts = least_squares(compute_errors, np.zeros(n_outputs * n_fitted), args=(window,), max_nfev=4).x
                values[:n_outputs, first : first + self.max_lag][:, -n_fitted:] += widths * shifts.reshape(
                    n_outputs, -1
                )
        return replace(signals, values=values)

    def encode_family(self, family: str, **content: Any) -> dict[str, Any]:
        described = {each.name: getattr(self.description, each.name) for each in fields(Description)}
        return {"format_version": FORMAT_VERSION, "family": family, **described, **content}

    def render_family(self, family: str, language: str, **context: Any) -> str:
        sample_time = self.sample_time and repr(float(self.sample_time))
        shared: dict[str, Any] = {"lag": self.max_lag, "sample_time": sample_time, "remarks": []}
        return render_template(family, language, self.names, self.n_outputs, **shared, **context)

    def format_summary(self, heading: list[str]) -> str:
        signals = f"Outputs: {', '.join(self.output_names)}. Inputs: {', '.join(self.input_names)}."
        timing = [f"The sample time is {self.sample_time:g}."] if self.sample_time else []
        return "\n".join([*heading, signals, *timing, *self.notes])
