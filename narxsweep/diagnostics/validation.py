"""Prediction errors and residual tests, for any model and any number of outputs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.diagnostics.correlation import CorrelationTest, run_correlation_tests
from narxsweep.errors import NarxsweepError
from narxsweep.models.protocols import DynamicModel, Prediction
from narxsweep.utils.arrays import Bools, Floats, Ints
from narxsweep.utils.jit import kernel
from narxsweep.utils.text import format_count

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Errors(NamedTuple):
    """Prediction errors in the user's units. They are infinite if the prediction diverged."""

    samples: int
    mse: float
    rmse: float
    r2: float
    error_index: float  # √(Σ error² / Σ y²)
    max_error: float
    max_error_percent: float  # of the measured output's range


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """The predictions of one output, with their errors and residual tests.

    Attributes
    ----------
    predictions, errors
        By kind: `one-step`, `free-run` and, if `steps` is 5 for example, `5-step`.
    spikes
        The measured value at each sample that was excluded as a spike.
    """

    model: DynamicModel
    signals: Signals
    rows: Ints
    predictions: dict[str, Prediction]
    errors: dict[str, Errors]
    spikes: dict[int, float]

    @cached_property
    def residuals(self) -> Floats:
        """The one-step residuals; NaN where there are none."""
        return compute_residuals(self.signals.y, self.predictions["one-step"], self.rows)

    @cached_property
    def tests(self) -> tuple[CorrelationTest, ...]:
        """The correlation tests, at the model's sample rate."""
        stride = self.model.get_stride(self.signals)
        residuals = self.residuals if stride == 1 else self.residuals[self.signals.positions() % stride == 0]
        return run_correlation_tests(self.signals.decimate(stride), residuals, self.model.order)

    @property
    def one_step(self) -> Errors:
        return self.errors["one-step"]

    @property
    def free_run(self) -> Errors:
        return self.errors["free-run"]

    @property
    def diverged_at(self) -> int | None:
        """The sample at which the free run diverged, or None."""
        return self.predictions["free-run"].diverged_at

    @property
    def passed(self) -> bool:
        """True if the residuals pass every correlation test."""
        return all(test.passed for test in self.tests)

    def format_verdict(self) -> str:
        failed = [f"φ({test.name})" for test in self.tests if not test.passed]
        if failed:
            remedies = " ".join(dict.fromkeys(test.remedy for test in self.tests if not test.passed))
            return f"Correlation tests: failed {', '.join(failed)}; the residuals are partly predictable. {remedies}"
        if not self.tests:
            return "Correlation tests: none apply, as the residuals are too few or at rounding level."
        which = f"all {len(self.tests)}" if len(self.tests) > 1 else "the one that applies"
        return f"Correlation tests: {which} passed."

    def format_title(self, kind: str) -> str:
        errors, diverged_at = self.errors[kind], self.predictions[kind].diverged_at
        if diverged_at is not None:
            return f"{kind}: diverged at sample {diverged_at:,}"
        return f"{kind}: RMSE {errors.rmse:.3g}, R² {errors.r2:.4f}"

    def to_pandas(self) -> "pd.DataFrame":
        """Return the errors, with one row per kind of prediction."""
        import pandas as pd

        return pd.DataFrame(self.errors.values(), index=pd.Index(self.errors, name="prediction"))

    def plot(self) -> "Figure":
        """Plot the predictions, inputs, residuals and correlation functions, for `plt.show()` or a notebook."""
        from narxsweep.utils.plot_style import register_with_pyplot

        return register_with_pyplot(self.figure())

    def figure(self) -> "Figure":
        """Return the figure of `plot` without registering it with pyplot."""
        from narxsweep.diagnostics.validation_figure import create_validation_figure  # matplotlib is slow to import

        by_title = {self.format_title(kind): prediction for kind, prediction in self.predictions.items()}
        return create_validation_figure(self.signals, self.rows, by_title, self.residuals, self.tests, self.spikes)

    def __repr__(self) -> str:
        lines = [describe_errors(kind, errors, self.predictions[kind]) for kind, errors in self.errors.items()]
        if self.spikes:
            lines.append(f"These errors exclude {format_count(len(self.spikes), 'spike')} in the measured output.")
        return "\n".join([*lines, self.format_verdict()])


@dataclass(frozen=True, eq=False, repr=False)
class CoupledValidation(Mapping[str, Validation]):
    """Each output's `Validation`, by name."""

    by_output: dict[str, Validation]

    def __getitem__(self, output: str) -> Validation:
        return self.by_output[output]

    def __iter__(self) -> Iterator[str]:
        return iter(self.by_output)

    def __len__(self) -> int:
        return len(self.by_output)

    @property
    def rows(self) -> Ints:
        return next(iter(self.values())).rows

    @property
    def diverged_at(self) -> int | None:
        """The sample at which the free run diverged, or None."""
        return next(iter(self.values())).diverged_at

    @property
    def passed(self) -> bool:
        """True if every output's residuals pass every correlation test."""
        return all(validation.passed for validation in self.values())

    def to_pandas(self) -> "pd.DataFrame":
        """Return the errors, with one row per output and kind of prediction."""
        import pandas as pd

        return pd.concat({name: validation.to_pandas() for name, validation in self.items()}, names=["output"])

    def plot(self) -> "Figure":
        """Plot each output's free run over its measurements, for `plt.show()` or a notebook."""
        from narxsweep.utils.plot_style import register_with_pyplot

        return register_with_pyplot(self.figure())

    def figure(self) -> "Figure":
        """Return the figure of `plot` without registering it with pyplot."""
        from narxsweep.diagnostics.validation_figure import create_free_runs_figure  # matplotlib is slow to import

        runs = [(v.signals, v.format_title("free-run"), v.predictions["free-run"], v.spikes) for v in self.values()]
        return create_free_runs_figure(self.rows, runs)

    def __repr__(self) -> str:
        return "\n".join(f"{name}:\n{validation}" for name, validation in self.items())


def validate_outputs(
    model: DynamicModel, signals: Signals, rows: Ints, steps: int = 1, fits_state: bool = False
) -> list[Validation]:
    """Validate each output on `rows`. The free run starts at the first row and ends at the last.

    If `fits_state`, it starts from a state that is fitted to its first rows, and otherwise from measured samples.
    """
    start = int(rows[0]) if len(rows) else 0
    if len(rows) and rows[-1] + 1 < len(signals):
        signals = signals.between(0, rows[-1] + 1)
    signals, spikes = _remove_spikes(model, signals, start)
    initialised = model.fit_initial_samples(signals, start) if fits_state else signals
    history = initialised if fits_state and model.has_output_noise else signals
    joint = {"free-run": model.run_free(initialised, start), "one-step": model.run_ahead(history, 1, start)}
    joint |= {f"{steps}-step": model.run_ahead(history, steps, start)} if steps > 1 else {}
    rows, validations = select_step_rows(model, signals, rows), []
    for output in range(model.n_outputs):
        predictions = {kind: prediction.select_output(output) for kind, prediction in joint.items()}
        errors = {kind: compute_errors(signals.values[output], each, rows) for kind, each in predictions.items()}
        if errors["one-step"].samples == 0:
            raise NarxsweepError(
                f"No sample can be validated: the first {model.max_lag} (max_lag) initialise the model."
            )
        validations.append(Validation(model, signals.for_output(output), rows, predictions, errors, spikes[output]))
    return validations


def validate_model(model: DynamicModel, signals: Signals, rows: Ints, steps: int = 1) -> Validation | CoupledValidation:
    """Return the `Validation` of a single output, or a `CoupledValidation` of several."""
    validations = validate_outputs(model, replace(signals, closed_loop=model.closed_loop), rows, steps, fits_state=True)
    return (
        CoupledValidation({each.signals.names[0]: each for each in validations}) if validations[1:] else validations[0]
    )


def select_step_rows(model: DynamicModel, signals: Signals, rows: Ints) -> Ints:
    """Return the `rows` that decimation to the model's sample rate keeps. Errors are measured on them."""
    stride = model.get_stride(signals)
    return rows if stride == 1 else rows[signals.positions()[rows] % stride == 0]


def compute_errors(measured: Floats, prediction: Prediction, rows: Ints) -> Errors:
    """Return the errors of one output on those `rows` that are both measured and predicted."""
    return Errors(*_compute_errors(measured, prediction.output, prediction.predicted, rows))


@kernel
def _compute_errors(
    measured: Floats, output: Floats, predicted: Bools, rows: Ints
) -> tuple[int, float, float, float, float, float, float]:
    count, sse, total, energy, max_error, low, high = 0, 0.0, 0.0, 0.0, 0.0, np.inf, -np.inf
    for row in rows:
        y = measured[row]
        if predicted[row] and not np.isnan(y):
            error = np.inf if np.isnan(output[row]) else abs(y - output[row])
            count, sse, total, energy = count + 1, sse + error * error, total + y, energy + y * y
            max_error, low, high = max(max_error, error), min(low, y), max(high, y)
    if count == 0:
        return 0, np.nan, np.nan, np.nan, np.nan, np.nan, np.nan
    centered_energy = 0.0
    for row in rows:
        if predicted[row] and not np.isnan(measured[row]):
            centered_energy += (measured[row] - total / count) ** 2
    r2, percent = 1 - sse / centered_energy, 100 * max_error / (high - low)
    return count, sse / count, np.sqrt(sse / count), r2, np.sqrt(sse / energy), max_error, percent


def compute_residuals(measured: Floats, prediction: Prediction, rows: Ints) -> Floats:
    """Return measured minus predicted values on `rows`, and NaN elsewhere."""
    residuals = np.full(len(measured), np.nan)
    rows = rows[prediction.predicted[rows]]
    residuals[rows] = measured[rows] - prediction.output[rows]
    return residuals


def describe_errors(kind: str, errors: Errors, prediction: Prediction) -> str:
    if prediction.diverged_at is not None:
        return f"{kind:>10}: DIVERGED at sample {prediction.diverged_at}"
    return (
        f"{kind:>10}: RMSE {errors.rmse:.4g}, R² {errors.r2:.4f}, error index {errors.error_index:.3g}, "
        f"largest error {errors.max_error:.4g} ({errors.max_error_percent:.3g} % of range)"
    )


def _remove_spikes(model: DynamicModel, signals: Signals, start: int) -> tuple[Signals, list[dict[int, float]]]:
    """Return the signals with gaps in place of spikes, and each output's spikes from sample `start` on."""
    values, spikes = signals.values, []
    for output in range(model.n_outputs):
        samples = model.find_spikes(signals, output).tolist()
        spikes.append({sample: float(values[output, sample]) for sample in samples if sample >= start})
        if samples:
            values = values.copy()
            values[output, samples] = np.nan
    return signals if values is signals.values else replace(signals, values=values), spikes
