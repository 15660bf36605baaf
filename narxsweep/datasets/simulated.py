"""Data from a system that is written as an equation."""

from functools import lru_cache
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Gt, Le, Len, Lt

from narxsweep.data.signals import Dataset, Signals
from narxsweep.datasets.perturbation import Decibels, SpikeFraction, SpikeSize, add_spikes
from narxsweep.errors import NarxsweepError
from narxsweep.models.polynomial.equation import Equation
from narxsweep.models.polynomial.equation_text import read_equation
from narxsweep.models.polynomial.simulation import Recursion, evaluate_terms, run_process
from narxsweep.terms.regressors import TermArrays
from narxsweep.terms.term import DISTURBANCE, OUTPUT, Factor
from narxsweep.utils.arrays import Floats
from narxsweep.utils.jit import kernel
from narxsweep.utils.settings import NEUTRAL_DEFAULT, Count, Finite, NonNegative, Whole

MAX_SAMPLES = 20_000_000
OUTPUT_LIMIT = 1e12

Samples = Annotated[int, Ge(0), Le(MAX_SAMPLES)]
Pole = Annotated[float, Ge(0), Lt(1)]
InputShape = Literal["uniform", "normal", "binary", "multisine", "chirp"]
NoiseShape = Literal["uniform", "normal", "student"]

_FIRST_ORDER_FILTER = TermArrays.from_products(((Factor(OUTPUT, 1),),))


class DivergedRealisation(NarxsweepError):
    """The system diverged for this input and noise."""


def simulate(
    *,
    equation: str,
    length: Annotated[Samples, Ge(1)] = 500,
    burn_in: Samples = 100,
    seed: Whole = 0,
    input_shape: InputShape = "uniform",
    input_scale: NonNegative = 1.0,
    input_mean: Finite = 0.0,
    input_hold: Annotated[list[Count], Len(2, 2)] | None = None,
    input_pole: Pole = 0.0,
    noise: NonNegative = 0.01,
    noise_shape: NoiseShape = "normal",
    noise_pole: Pole = 0.0,
    output_noise: NonNegative = 0.0,
    test_length: Samples = 0,
    test_input: list[Annotated[list[Finite], Len(3, 3)]] | None = None,
    input_band: Annotated[float, Gt(0), Le(1), NEUTRAL_DEFAULT] = 1.0,
    noise_kind: Annotated[Literal["white", "ma", "ar", "output", "spikes"], NEUTRAL_DEFAULT] = "white",
    noise_zero: Annotated[float, Ge(-1), Le(1), NEUTRAL_DEFAULT] = 0.0,
    snr_db: Decibels = None,
    output_noise_shape: Annotated[NoiseShape, NEUTRAL_DEFAULT] = "normal",
    degrees_of_freedom: Annotated[float, Gt(2), Le(1e6), NEUTRAL_DEFAULT] = 3.0,
    outliers: SpikeFraction = 0.0,
    outlier_size: SpikeSize = 3.0,
    quantisation: Annotated[NonNegative, NEUTRAL_DEFAULT] = 0.0,
    feedback_gain: Annotated[Finite, NEUTRAL_DEFAULT] = 0.0,
    integral_gain: Annotated[Finite, NEUTRAL_DEFAULT] = 0.0,
    test_input_shape: Annotated[InputShape | None, NEUTRAL_DEFAULT] = None,
    test_input_scale: Annotated[NonNegative, NEUTRAL_DEFAULT] = 1.0,
) -> Dataset:
    """Simulate a system that is given as an equation.

    Parameters
    ----------
    equation : str
        The right-hand side, such as `0.5*y(t-1) + abs(u(t-1))`. Several inputs are `u1`, `u2` and so on. Terms may use
        lagged noise, as in `0.3*u(t-1)*e(t-2)`.
    length : int, default 500
        The number of training samples.
    burn_in : int, default 100
        The number of initial samples that are discarded.
    seed : int, default 0
        The seed of the input and the noise.
    input_shape : {"uniform", "normal", "binary", "multisine", "chirp"}, default "uniform"
        The input's distribution or waveform.
    input_scale : float, default 1.0
        The half-width of a uniform or binary input, or the standard deviation of any other.
    input_mean : float, default 0.0
        The input's mean.
    input_hold : list of int or None, default None
        The minimum and maximum number of samples for which each input level is held.
    input_pole : float, default 0.0
        The pole of a variance-preserving low-pass filter on the input.
    noise : float, default 0.01
        The half-width of uniform equation noise, or the standard deviation of any other.
    noise_shape : {"uniform", "normal", "student"}, default "normal"
        The distribution of the equation noise.
    noise_pole : float, default 0.0
        The pole of a variance-preserving low-pass filter on the equation noise.
    output_noise : float, default 0.0
        The standard deviation of noise added to the measured output, outside the recursion.
    test_length : int, default 0
        The number of samples in a test record that continues the simulation.
    test_input : list of list of float or None, default None
        Sinusoids [amplitude, frequency, phase] whose sum is the test record's input.
    input_band : float, default 1.0
        The highest frequency of a multisine or a chirp, as a fraction of the Nyquist frequency.
    noise_kind : {"white", "ma", "ar", "output", "spikes"}, default "white"
        A preset. `ma` sets `noise_zero` to 0.8, `ar` sets `noise_pole` to 0.7 and `spikes` sets `outliers` to 0.01,
        unless those are given; `output` moves `noise` to the measured output.
    noise_zero : float, default 0.0
        The coefficient c of a variance-preserving filter 1 + c·q⁻¹ on the equation noise.
    snr_db : float or None, default None
        If given, all noise is scaled to this ratio, in dB, of the noise-free output's variance to the added noise's.
        Equation noise is measured before the plant filters it.
    output_noise_shape : {"uniform", "normal", "student"}, default "normal"
        The distribution of the output noise.
    degrees_of_freedom : float, default 3.0
        The degrees of freedom of the shape `student`, which is Student's t scaled to unit variance.
    outliers : float, default 0.0
        The fraction of training output samples that get a spike.
    outlier_size : float, default 3.0
        The height of a spike, in standard deviations of the output.
    quantisation : float, default 0.0
        The step to which the measured output is rounded. 0 disables rounding.
    feedback_gain : float, default 0.0
        The proportional gain of a PI controller that sets the first input from the measured output. The `input_`
        settings then describe its reference.
    integral_gain : float, default 0.0
        The controller's gain on the sum of its errors.
    test_input_shape : {"uniform", "normal", "binary", "multisine", "chirp"} or None, default None
        If given, the test record's input has this shape and is independent of the `input_` settings.
    test_input_scale : float, default 1.0
        The scale of that input.

    Returns
    -------
    Dataset
        Its `true_terms` are the process terms.
    """
    system, arrays = _parse_system(equation)
    first, total = arrays.max_lag + burn_in, arrays.max_lag + burn_in + length + test_length
    # Separate streams, so that a longer or noisier record keeps the same input.
    noise_rng, output_noise_rng, level_rng, hold_rng = (np.random.default_rng([seed, stream]) for stream in range(4))
    values = np.zeros((len(system.names), total))
    drawn = _draw_input_levels(level_rng, input_shape, (total, len(values) - 1), input_band)
    for signal, white in zip(
        values[1:], (_hold_levels(hold_rng, drawn, input_hold) if input_hold else drawn).T, strict=True
    ):
        signal[:] = input_mean + input_scale * _apply_colour_filter(white, input_pole)
    if test_input_shape and test_length:
        drawn = _draw_input_levels(
            np.random.default_rng([seed, 5]), test_input_shape, (test_length, len(values) - 1), 1.0
        )
        values[1:, first + length :] = test_input_scale * drawn.T
    if test_input:
        t = np.arange(length + 1, length + test_length + 1)
        values[1:, first + length :] = sum(
            amplitude * np.sin(frequency * t + phase) for amplitude, frequency, phase in test_input
        )

    is_closed = bool(feedback_gain or integral_gain)
    if is_closed and (len(values) < 2 or (1, 0) in arrays.list_samples_read()):
        raise NarxsweepError(
            "dataset.feedback_gain needs an equation whose first input acts after at least one sample."
        )

    def simulate_signals(disturbance: Floats, measurement_noise: Floats) -> Floats:
        """Return the measured output and the inputs."""
        recursion = Recursion.from_terms(values, arrays, system.parameters, len(system.products), OUTPUT_LIMIT)
        if system.noise_model.terms:
            recursion.get_rows(0)[-1] = disturbance
        if is_closed:
            noises = np.array([disturbance, measurement_noise])
            stop = _run_closed_loop(recursion, arrays.max_lag, noises, float(feedback_gain), float(integral_gain))
            (output, *inputs), diverged_at = recursion.get_rows(0)[: len(values)], stop if stop < total else None
        else:
            (output,), _, diverged_at = run_process(recursion, np.arange(total) >= arrays.max_lag, True, disturbance)
            inputs = list(values[1:])
        if diverged_at is not None:
            raise DivergedRealisation(f"The system diverged after {diverged_at} samples with dataset.seed={seed}.")
        return np.array([output + measurement_noise, *inputs])

    if noise_kind == "output":
        noise, output_noise = 0.0, output_noise or noise
    if snr_db is not None:
        if not (noise_std := np.hypot(noise * (3**-0.5 if noise_shape == "uniform" else 1), output_noise)):
            raise NarxsweepError("dataset.snr_db scales dataset.noise and dataset.output_noise, but both are zero.")
        gain = (
            simulate_signals(*np.zeros((2, total)))[OUTPUT, first : first + length].std()
            * 10 ** (-snr_db / 20)
            / noise_std
        )
        noise, output_noise = gain * noise, gain * output_noise
    pole, zero = noise_pole or 0.7 * (noise_kind == "ar"), noise_zero or 0.8 * (noise_kind == "ma")
    equation_noise = _apply_colour_filter(
        _draw_samples(noise_rng, noise_shape, (total,), degrees_of_freedom), pole, zero
    )
    measurement_noise = np.zeros(total)
    if output_noise:
        unit = 3**0.5 if output_noise_shape == "uniform" else 1.0
        measurement_noise = (
            output_noise * unit * _draw_samples(output_noise_rng, output_noise_shape, (total,), degrees_of_freedom)
        )
    values = simulate_signals(noise * equation_noise, measurement_noise)
    if fraction := outliers or 0.01 * (noise_kind == "spikes"):
        add_spikes(np.random.default_rng([seed, 4]), values[OUTPUT, first : first + length], fraction, outlier_size)
    if quantisation:
        values[OUTPUT] = quantisation * np.round(values[OUTPUT] / quantisation)
    signals = Signals(values, system.names)
    test = signals.between(first + length, total) if test_length else None
    true_terms = tuple(map(str, system.terms))
    return Dataset(signals.between(first, first + length), test, true_terms=true_terms)


@kernel
def _run_closed_loop(recursion: Recursion, start: int, noises: Floats, gain: float, integral_gain: float) -> int:
    """Replace the reference in the first input's row by the controller's output. Return the sample after the last."""
    length, integral = noises.shape[1], 0.0
    for t in range(start, length):
        recursion.samples[t] = evaluate_terms(recursion, t, len(recursion.coefficients)) + noises[0, t]
        if not abs(recursion.samples[t]) < OUTPUT_LIMIT:
            return t
        error = recursion.samples[length + t] - recursion.samples[t] - noises[1, t]
        integral += error
        recursion.samples[length + t] = gain * error + integral_gain * integral
    return length


def _draw_samples(
    rng: np.random.Generator, shape: str, size: tuple[int, ...], degrees_of_freedom: float = np.inf
) -> Floats:
    if shape == "student":
        return rng.standard_t(degrees_of_freedom, size) * np.sqrt(1 - 2 / degrees_of_freedom)
    return rng.uniform(-1, 1, size) if shape == "uniform" else rng.standard_normal(size)


def _draw_input_levels(rng: np.random.Generator, shape: str, size: tuple[int, int], band: float) -> Floats:
    if shape == "binary":
        return np.where(rng.random(size) < 0.5, -1.0, 1.0)
    if shape == "chirp":  # the frequency rises linearly from zero
        phases = np.pi * band * np.arange(size[0])[:, None] ** 2 / (2 * size[0])
        return np.sqrt(2) * np.sin(phases + rng.uniform(0, 2 * np.pi, size[1]))
    if shape != "multisine":
        return _draw_samples(rng, shape, size)
    # One period of every frequency in the band, at equal amplitudes and random phases.
    n_frequencies = max(int(band * (size[0] - 1) / 2), 1)
    spectrum = np.vstack([np.zeros((1, size[1])), np.exp(2j * np.pi * rng.random((n_frequencies, size[1])))])
    return np.fft.irfft(spectrum, size[0], axis=0) * size[0] / np.sqrt(2 * n_frequencies)


def _hold_levels(rng: np.random.Generator, levels: Floats, hold: list[int]) -> Floats:
    ends = np.cumsum(rng.integers(min(hold), max(hold) + 1, size=levels.shape), axis=0)
    indices = np.array([np.searchsorted(end, np.arange(len(levels)), side="right") for end in ends.T], dtype=np.int64)
    return np.take_along_axis(levels, indices.reshape(-1, len(levels)).T, axis=0)


def _apply_colour_filter(white: Floats, pole: float, zero: float = 0.0) -> Floats:
    if zero:
        white = (white + zero * np.append(0.0, white[:-1])) / np.sqrt(1 + zero**2 + 2 * zero * pole)
    if not pole:
        return white
    recursion = Recursion.from_terms(white[None], _FIRST_ORDER_FILTER, np.array([pole]), 1, np.finfo(float).max)
    return run_process(recursion, np.arange(len(white)) > 0, True, np.sqrt(1 - pole**2) * white).output[0]


@lru_cache(maxsize=256)
def _parse_system(equation: str) -> tuple[Equation, TermArrays]:
    """Parse `equation`, dropping terms with a zero coefficient so that they do not raise the maximum lag."""
    parsed = read_equation(equation)
    if any(factor.signal == DISTURBANCE for product in parsed.products for factor in product) or parsed.scaler:
        raise NarxsweepError("dataset.equation takes only y, inputs and e; dataset.noise_pole colours the noise.")
    system = parsed.keep_terms([product for product, value in parsed.get_coefficients_by_product().items() if value])
    if not system.terms:
        raise NarxsweepError(f"dataset.equation='{equation}' has no terms.")
    return system, TermArrays.from_products(system.products)
