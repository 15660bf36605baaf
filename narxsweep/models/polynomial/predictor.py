"""The one-step predictor of polynomial equations, from which forecasts continue."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.diagnostics.forecast import factor_covariance
from narxsweep.models.polynomial.simulation import Recursion, run_paths, run_predictor
from narxsweep.models.polynomial.system import EquationSystem, create_recursion, get_noise_mask
from narxsweep.utils.arrays import Floats

PERTURBATION = 0.05  # the step of the central differences, in standard deviations
TRANSIENT_STEPS = 200  # noise in a simulation's initial samples is neglected after this many steps


class PolynomialPredictor:
    """Implements `Predictor`. A state holds the last samples of every row of the recursion."""

    def __init__(self, system: EquationSystem, signals: Signals) -> None:
        self._system, self._mask = system, system.get_prediction_mask(signals)
        self._signals, trends = system.remove_drift(signals, self._mask)
        self._scales, offsets = system.output_scaling
        self._offsets = np.broadcast_to(offsets + (0 if trends is None else trends), (len(offsets), len(signals)))
        self._noise_mask = get_noise_mask(system.equations, signals)
        self._initial = create_recursion(system.equations, self._signals)
        self._filtered = self._initial.copy_with(system.parameters)
        self.predictions = self._predict(self._filtered)
        self._scratch = self._filtered.copy_with(system.parameters)
        max_noise_lag = max(equation.noise_model.max_lag for equation in system.equations)
        self._state_length = max(system.order, max_noise_lag) * system.get_stride(signals)

    @property
    def is_linear_in_noise(self) -> bool:
        products = (product for equation in self._system.equations for product in equation.products)
        return all(
            len(product) == 1 and not product[0].function
            for product in products
            if any(factor.is_noise or factor.signal < self._system.n_outputs for factor in product)
        )

    def get_state(self, sample: int) -> Floats:
        return self._filtered.samples.reshape(-1, len(self._mask))[:, max(sample - self._state_length, 0) : sample]

    def simulate_paths(self, start: int, states: Floats, innovations: Floats) -> Floats:
        paths, scales = np.empty(innovations.shape), self._scales[:, 0]
        run_paths(self._scratch, self._noise_mask, start, states, innovations / scales, paths)
        return paths * scales + self._offsets[:, start : start + paths.shape[1]].T

    def iterate_sensitivities(self, start: int, noise_deviations: Floats) -> Iterator[Floats]:
        for recursions in self._iterate_perturbations(start, noise_deviations):
            below, above = (self._predict(recursion)[:, start:] for recursion in recursions)
            yield (above - below) / (2 * PERTURBATION)

    def _predict(self, recursion: Recursion) -> Floats:
        outputs = np.full(self._offsets.shape, np.nan)
        run_predictor(recursion, self._noise_mask, self._mask, outputs)
        return outputs * self._scales + self._offsets

    def _iterate_perturbations(self, start: int, noise_deviations: Floats) -> Iterator[list[Recursion]]:
        """Yield the recursion with each error source moved down and up: the coefficients, then the initial samples."""
        system, signals, steps = self._system, self._signals, (-PERTURBATION, PERTURBATION)
        if system.covariance is not None:
            for direction in factor_covariance(np.nan_to_num(system.covariance)).T:
                yield [self._initial.copy_with(system.parameters + step * direction) for step in steps]
        stride, run_start = system.get_stride(signals), int(np.flatnonzero(~self._mask).max(initial=-1)) + 1
        for output, equation in enumerate(system.equations):
            if equation.noise_model.kind != "output" or start - run_start >= TRANSIENT_STEPS * stride:
                continue
            for stop in range(run_start, run_start - system.order * stride, -stride):
                error = np.zeros(signals.values.shape)
                error[output, stop - stride : stop] = noise_deviations[output]
                perturbed = (replace(signals, values=signals.values + step * error) for step in steps)
                yield [create_recursion(system.equations, each) for each in perturbed]
