"""The five residual correlation tests of Billings and Voon (1986).

White residuals have about 5 % of lags outside the band ±1.96/√n, so the band alone is not a test. Each test's statistic
is its largest absolute correlation over all lags, and the family-wise false-alarm rate is 5 %.
"""

from dataclasses import dataclass
from math import erfc, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import owens_t

from narxsweep.data.signals import Signals
from narxsweep.utils.arrays import Floats, Ints
from narxsweep.utils.jit import kernel
from narxsweep.utils.vectors import dot

FALSE_ALARM_RATE = 0.05
EXTRA_LAGS = 20
MAX_DEAD_TIME = 1000
MAX_DIRECT_LAGS = 200  # for more, Fourier transforms cost less than a product for each lag
CONSTANT_TOLERANCE = 1e-10  # a signal that varies by less than this, relatively, is constant


@dataclass(frozen=True, eq=False)
class CorrelationTest:
    """One normalised correlation function, and the p-value of its peak."""

    name: str
    lags: Ints
    values: Floats
    band: float
    p_value: float
    passed: bool

    @property
    def input_name(self) -> str | None:
        """The input that the test involves, if any."""
        return None if self.name == "ε, ε" else self.name.rpartition(", ")[0].removeprefix("ε·").removesuffix("²")

    @property
    def remedy(self) -> str:
        """What to try if the test fails."""
        if self.name == "ε, ε":
            return "The noise is coloured: try noise_model=arma, or look for an input that was not logged."
        if "²" in self.name or self.name.startswith("ε·"):
            return "A nonlinearity is missing: try a higher degree, or functions for friction and saturation."
        if self.lags[np.abs(self.values).argmax()] < 0:
            return "The input follows earlier errors, which indicates feedback: try closed_loop=true."
        return f"An input lag near {self.lags[np.abs(self.values).argmax()]} is missing: try another delay or nu."


class StandardisedSignal(NamedTuple):
    """A signal that is centred and scaled to unit length, with zero in its gaps."""

    values: Floats
    n_present: int
    smoothness: float  # the absolute autocorrelation at lag one


def run_correlation_tests(signals: Signals, residuals: Floats, model_order: int = 0) -> tuple[CorrelationTest, ...]:
    """Run the tests on one-step `residuals`, in which NaN marks a missing value.

    The lags extend to `model_order + EXTRA_LAGS`. The input-residual test extends to a tenth of the record, to detect
    an unmodelled dead time. Tests of a constant, such as the square of a ±1 input, are omitted, as are all tests of an
    exact fit. Under feedback, inputs depend on current and earlier noise, so only positive lags are tested.
    """
    count = int(np.count_nonzero(np.isfinite(residuals)))
    if count < 8 or np.fmax.reduce(np.abs(residuals)) <= CONSTANT_TOLERANCE * np.fmax.reduce(np.abs(signals.y)):
        return ()
    max_lag = min(model_order + EXTRA_LAGS, count // 4)
    positive_lags, two_sided_lags = np.arange(1, max_lag + 1), np.arange(-min(max_lag, EXTRA_LAGS), max_lag + 1)
    two_sided_lags = positive_lags if signals.closed_loop else two_sided_lags
    max_lag = max(max_lag, min(count // 10, MAX_DEAD_TIME))
    dead_times = np.arange(two_sided_lags[0], max_lag + 1)
    series = np.concatenate([residuals[None], signals.values[1:]])
    if len(signals.starts) > 1:  # separate the records with gaps
        series = np.insert(series, np.repeat(signals.starts[1:], max_lag + 1), np.nan, axis=1)
    error, squared_error = _standardise_signal(series[0].copy()), _standardise_signal(series[0] ** 2)
    pairs = [("ε, ε", error, error, positive_lags)]
    for name, u in zip(signals.names[1:], series[1:], strict=True):
        squared_input, product = _standardise_signal(u * u), _standardise_signal(series[0] * u)
        pairs += [
            (f"{name}, ε", _standardise_signal(u), error, dead_times),
            (f"{name}², ε", squared_input, error, two_sided_lags),
            (f"{name}², ε²", squared_input, squared_error, two_sided_lags),
            (f"ε·{name}, ε", product, error, positive_lags),
        ]
    results = [(name, lags, *_correlate(a, b, lags)) for name, a, b, lags in pairs if a and b]
    level = 1 - (1 - FALSE_ALARM_RATE) ** (1 / max(len(results), 1))
    band = 1.96 / sqrt(count)
    return tuple(CorrelationTest(name, lags, values, band, p, p > level) for name, lags, values, p in results)


def _standardise_signal(signal: Floats) -> StandardisedSignal | None:
    """Standardise `signal` in place. Return None if it is constant."""
    n_present, smoothness = _standardise_in_place(signal)
    return StandardisedSignal(signal, n_present, smoothness) if n_present else None


def _correlate(earlier: StandardisedSignal, later: StandardisedSignal, lags: Ints) -> tuple[Floats, float]:
    """Return the correlation at each lag, and the p-value of the peak."""
    if len(lags) > MAX_DIRECT_LAGS:
        from scipy.fft import irfft, next_fast_len, rfft  # slow to import, and short records do not need it

        size = next_fast_len(len(later.values) + int(lags[-1]), real=True)
        spectra = rfft([earlier.values, later.values], size)
        values = irfft(spectra[0].conj() * spectra[1], size)[lags]
    else:
        _compute_lagged_products(earlier.values, later.values, lags, values := np.empty(len(lags)))
    # The Hunter-Worsley bound accounts for the dependence between neighbouring lags of a smooth signal.
    peak = float(np.abs(values).max()) * sqrt(later.n_present)
    crossing = owens_t(peak, sqrt((1 - earlier.smoothness) / (1 + earlier.smoothness)))
    return values, min(1.0, erfc(peak / sqrt(2)) + 4 * (len(lags) - 1) * float(crossing))


@kernel
def _standardise_in_place(signal: Floats) -> tuple[int, float]:
    """Return `n_present` and `smoothness`. `n_present` is 0 for a constant."""
    total, sum_squares, count, n_present = 0.0, 0.0, 0, 0
    for t in range(len(signal)):
        value = 0.0 if np.isnan(signal[t]) else signal[t]
        total, sum_squares, count = total + value, sum_squares + value * value, count + (not np.isnan(signal[t]))
    mean = total / count
    for t in range(len(signal)):
        signal[t] = 0.0 if np.isnan(signal[t]) else signal[t] - mean
        n_present += signal[t] != 0.0
    length = np.sqrt(dot(signal, signal))
    for t in range(len(signal)):
        signal[t] *= 1 / length
    return n_present if length > CONSTANT_TOLERANCE * np.sqrt(sum_squares) else 0, abs(dot(signal[1:], signal[:-1]))


@kernel
def _compute_lagged_products(earlier: Floats, later: Floats, lags: Ints, products: Floats) -> None:
    n = len(later)
    for i, lag in enumerate(lags):
        products[i] = dot(earlier[max(-lag, 0) : n - max(lag, 0)], later[max(lag, 0) : n - max(-lag, 0)])
