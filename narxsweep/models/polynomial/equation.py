"""One output's terms and coefficients, with their scaling and sample rate."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from narxsweep.data.signals import SAMPLE_TIME_TOLERANCE, Signals
from narxsweep.errors import NarxsweepError
from narxsweep.models.polynomial.noise import NoiseModel
from narxsweep.models.polynomial.simulation import Recursion
from narxsweep.preprocessing.scaling import Scaler
from narxsweep.terms.regressors import TermArrays
from narxsweep.terms.term import OUTPUT, Product, Term
from narxsweep.utils.arrays import Floats

DIVERGENCE_FACTOR = 1e6  # an output above this multiple of the training maximum has diverged
DRIFT_WINDOW = 30  # the number of measured steps from which the drift's current level is estimated


@dataclass(frozen=True, eq=False, repr=False)
class Equation:
    """y(t) as a weighted sum of process terms, plus noise.

    Attributes
    ----------
    names
        The output's name, then each input's.
    scaler
        If there is one, the terms and coefficients apply to the scaled signals.
    output_limit
        The magnitude, after any scaling, beyond which a prediction has diverged.
    sample_time
        The duration of one model step, if it is known.
    decimation
        The number of data samples per model step.
    drift
        The increase of the measured output per step, independent of the inputs.
    outliers
        The indices of the training samples that were excluded as spikes.
    """

    terms: tuple[Term, ...]
    coefficients: Floats
    names: tuple[str, ...]
    scaler: Scaler | None
    output_limit: float
    noise_model: NoiseModel = field(default_factory=NoiseModel, kw_only=True)
    sample_time: float | None = field(default=None, kw_only=True)
    decimation: int = field(default=1, kw_only=True)
    drift: float = field(default=0.0, kw_only=True)
    outliers: tuple[int, ...] = field(default=(), kw_only=True)

    @cached_property
    def products(self) -> tuple[Product, ...]:
        """The factors of the process terms, followed by those of the noise terms."""
        return tuple(term.factors for term in (*self.terms, *self.noise_model.terms))

    @cached_property
    def term_arrays(self) -> TermArrays:
        return TermArrays.from_products(self.products)

    @property
    def parameters(self) -> Floats:
        """The coefficients of `products`."""
        return np.concatenate([self.coefficients, self.noise_model.coefficients])

    @cached_property
    def order(self) -> int:
        """The largest lag of any measured signal, in steps of the model."""
        return max((f.max_lag for product in self.products for f in product if not f.is_noise), default=0)

    @cached_property
    def max_lag(self) -> int:
        """The number of measured samples that initialise a prediction."""
        return (self.order + (DRIFT_WINDOW if self.drift else 0)) * self.decimation

    @cached_property
    def has_feedback(self) -> bool:
        """Whether any process term uses an earlier output."""
        return any(factor.signal == OUTPUT for term in self.terms for factor in term.factors)

    @property
    def is_linear(self) -> bool:
        """Whether every process term is the constant, or one lagged signal or difference with no function."""
        return all(
            len(product) < 2 and not any(f.function for f in product) for product in self.products[: len(self.terms)]
        )

    @property
    def output_scale(self) -> float:
        return float(self.scaler.scale[OUTPUT]) if self.scaler else 1.0

    @property
    def scaling(self) -> Scaler:
        """The scaler, or the identity scaler if there is none."""
        return self.scaler or Scaler(np.zeros(len(self.names)), np.ones(len(self.names)))

    def get_stride(self, signals: Signals) -> int:
        """Return the number of samples of `signals` per model step."""
        if not (self.sample_time and signals.sample_time):
            return max(self.decimation // signals.decimation, 1)
        ratio = self.sample_time / signals.sample_time
        if abs(ratio - round(ratio)) > SAMPLE_TIME_TOLERANCE * ratio:
            raise NarxsweepError(
                f"The model's sample time is {self.sample_time:g}, which is no multiple of the data's, "
                f"{signals.sample_time:g}. Resample the data or, if only the unit differs, leave out its time."
            )
        return round(ratio)

    def create_recursion(self, signals: Signals) -> Recursion:
        if signals.n_inputs != len(self.names) - 1:
            inputs = ", ".join(self.names[1:]) or "none"
            raise NarxsweepError(f"The model's inputs are: {inputs}. The data has {signals.n_inputs}.")
        values = self.scaler.apply(signals.values) if self.scaler else signals.values
        stride, is_simulated = self.get_stride(signals), self.noise_model.kind == "output"
        arrays = self.term_arrays if stride == 1 else TermArrays.from_products(self.products, stride)
        return Recursion.from_terms(values, arrays, self.parameters, len(self.terms), self.output_limit, is_simulated)

    def get_coefficients_by_product(self) -> dict[Product, float]:
        return dict(zip(self.products, self.parameters.tolist(), strict=True))

    def keep_terms(self, products: Collection[Product]) -> Self:
        """Return the equation with only the terms in `products`."""
        noise, kept = self.noise_model, np.array([product in products for product in self.products])
        process_mask, noise_mask = kept[: len(self.terms)], kept[len(self.terms) :]
        noise = NoiseModel(
            noise.kind,
            tuple(compress(noise.terms, noise_mask)),
            noise.coefficients[noise_mask],
            noise.standard_errors[noise_mask],
        )
        terms = tuple(compress(self.terms, process_mask))
        return replace(self, terms=terms, coefficients=self.coefficients[process_mask], noise_model=noise)

    def keep_process_terms(self) -> Self:
        """Return the equation under white noise, so that its one-step prediction reads the measured outputs."""
        return replace(self, noise_model=NoiseModel())

    def with_parameters(self, parameters: Floats) -> Equation:
        """Return the same terms with other coefficients of `products`."""
        noise_model = replace(self.noise_model, coefficients=parameters[len(self.terms) :])
        return replace(self, coefficients=parameters[: len(self.terms)], noise_model=noise_model)
