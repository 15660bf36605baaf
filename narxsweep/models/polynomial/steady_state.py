"""The steady-state equations of a polynomial model: its values and derivatives where every signal is constant."""

from functools import partial
from typing import NamedTuple

import numpy as np

from narxsweep.data.signals import get_equation_order
from narxsweep.diagnostics.equilibria import DISTINCT_TOLERANCE, SteadyStateResiduals, draw_starts
from narxsweep.diagnostics.forecast import factor_covariance
from narxsweep.diagnostics.linearization import MAX_STATES, PERTURBATION, LagLinearization, compute_observer_form
from narxsweep.errors import NarxsweepError
from narxsweep.models.polynomial.equation import Equation
from narxsweep.models.polynomial.system import EquationSystem
from narxsweep.terms.functions import FUNCTIONS
from narxsweep.terms.regressors import TermArrays, compute_factor_columns, compute_factor_slopes, compute_term_columns
from narxsweep.terms.term import OUTPUT, Factor
from narxsweep.utils.arrays import Bools, Floats

IMAGINARY_TOLERANCE = 0.1  # large, since rounding moves a multiple root far from the real axis
ZERO_TOLERANCE = 1e-9  # relative to the terms' magnitudes; below it the polynomial may be identically zero


class Evaluation(NamedTuple):
    """The value of an equation in the original units, with one column per point."""

    output: Floats
    magnitude: Floats  # the sum of the terms' absolute values, which bounds the rounding error
    slopes: Floats  # by the argument of each distinct factor


class PolynomialSteadyState:
    """Implements `SteadyStateEquations`. The unknowns are the outputs.

    All equilibria of a single polynomial equation are found, as the roots of a polynomial.
    """

    def __init__(self, system: EquationSystem, ranges: Floats) -> None:
        if system.order * system.n_outputs > MAX_STATES:
            raise NarxsweepError(f"The model's lags make more than {MAX_STATES:,} states, too many to analyse.")
        self._system, self.names, self.n_outputs = system, system.names, system.n_outputs
        self._ranges = ranges
        self._terms = [SteadyTerms(equation, i) for i, equation in enumerate(system.equations)]
        self.centers, self.scales = ranges[: self.n_outputs].mean(axis=1), np.ptp(ranges[: self.n_outputs], axis=1) / 2

    def get_starts(self, inputs: Floats) -> Floats:
        """Return initial guesses. They include scaled zero, where functions are not differentiable."""
        starts = self._system.output_scaling[1].T
        if self.n_outputs == 1:
            roots, is_complete = self._terms[0].find_roots(np.append(starts, inputs))
            if is_complete:
                return roots[:, None]
            starts = np.append(starts, roots)[:, None]
        return np.vstack([starts, draw_starts(self.centers, self.scales)])

    def evaluate(self, points: Floats) -> SteadyStateResiduals:
        residuals, magnitudes = np.empty((2, points.shape[1], self.n_outputs))
        jacobians = np.tile(-np.eye(self.n_outputs), (points.shape[1], 1, 1))
        for i, terms in enumerate(self._terms):
            output, magnitude, slopes = terms.evaluate(points)
            residuals[:, i], magnitudes[:, i] = output - points[i], magnitude + np.abs(points[i])
            for factor, signal, slope in zip(terms.factors, terms.signals, slopes, strict=True):
                if signal < self.n_outputs and not factor.difference:
                    jacobians[:, i, signal] += slope * self.scales[signal] / self.scales[i]
        return SteadyStateResiduals(residuals / self.scales, jacobians, magnitudes / self.scales + DISTINCT_TOLERANCE)

    def is_in_range(self, points: Floats) -> Bools:
        limits = np.array([equation.output_limit * equation.output_scale for equation in self._system.equations])
        return np.logical_and.reduce(np.abs(points[: self.n_outputs].T - self.centers) <= limits, axis=1)

    def find_point(self, outputs: Floats, inputs: Floats) -> Floats:
        return np.append(outputs, inputs)

    def linearize(self, point: Floats) -> LagLinearization:
        partials, notes = np.zeros((self._system.order + 1, self.n_outputs, len(point))), []
        for i, terms in enumerate(self._terms):
            slopes = terms.evaluate(point[:, None]).slopes[:, 0]
            for factor, signal, slope in zip(terms.factors, terms.signals, slopes, strict=True):
                partials[factor.lag, i, signal] += slope
                partials[factor.max_lag, i, signal] -= slope if factor.difference else 0.0
            kinks = (factor.name(terms.equation.names) for factor in terms.find_kinks(point))
            notes += [f"{name} has no derivative at this point, so the linearisation omits it." for name in kinks]
        if not np.isfinite(partials).all():
            raise NarxsweepError("The model's derivatives at this point are too large for floating point.")
        matrices, sample_time = compute_observer_form(partials), self._system.sample_time
        return LagLinearization(
            matrices,
            point,
            self.names,
            sample_time,
            tuple(dict.fromkeys(notes)),
            partials=partials,
            perturb=partial(self._perturb, point),
        )

    def _perturb(self, point: Floats) -> list[list[LagLinearization]]:
        system, pairs = self._system, []
        bounds = np.cumsum([len(equation.products) for equation in system.equations])[:-1]
        for direction in () if system.covariance is None else factor_covariance(np.nan_to_num(system.covariance)).T:
            parts = (np.split(system.parameters + step * direction, bounds) for step in (-PERTURBATION, PERTURBATION))
            systems = (
                EquationSystem(tuple(map(Equation.with_parameters, system.equations, p, strict=True))) for p in parts
            )
            pairs.append([PolynomialSteadyState(each, self._ranges).linearize(point) for each in systems])
        return pairs


class SteadyTerms:
    """One output's process terms, at points that are columns of the plant's outputs and then its inputs."""

    def __init__(self, equation: Equation, output: int) -> None:
        self.equation, self.order = equation, get_equation_order(output, len(equation.names))
        self.factors = sorted({factor for term in equation.terms for factor in term.factors})
        self.signals = [self.order[factor.signal] for factor in self.factors]  # indices in the system's signal order
        arrays = TermArrays.from_products(equation.products[: len(equation.terms)])
        self.gains = equation.output_scale / equation.scaling.scale[arrays.signals, None]
        # A difference of a constant signal is read from a row of zeros, which follows the signals.
        sources, zero_lags = np.where(arrays.spans > 0, len(self.order), arrays.signals), np.zeros_like(arrays.lags)
        self.arrays = arrays._replace(signals=sources, lags=zero_lags, spans=zero_lags)
        # Each term's factor indices, padded with -1, which selects the row of ones in `_compute_partials`.
        degrees = np.diff(arrays.bounds)
        self.factor_indices = np.full((len(degrees), degrees.max(initial=0) + 2), -1)
        self.factor_indices[:, 1:-1][np.arange(self.factor_indices.shape[1] - 2) < degrees[:, None]] = arrays.factors

    def evaluate(self, points: Floats) -> Evaluation:
        values, columns = self._scale_points(points), np.arange(points.shape[1])
        factors = compute_factor_columns(values, self.arrays, columns)
        terms = self.equation.coefficients[:, None] * compute_term_columns(factors, self.arrays)[:-1]
        slopes = self._compute_partials(factors) * compute_factor_slopes(values, self.arrays, columns) * self.gains
        scaling = self.equation.scaling
        magnitude = np.abs(terms).sum(axis=0) * scaling.scale[OUTPUT] + abs(scaling.offset[OUTPUT])
        return Evaluation(scaling.restore_output(terms.sum(axis=0)), magnitude, slopes)

    def find_kinks(self, point: Floats) -> list[Factor]:
        """Return the factors that affect the output at `point` but are not differentiable there, like `sign` at 0."""
        if not self.arrays.codes.any():
            return []
        values = self._scale_points(point[:, None])
        partials = self._compute_partials(compute_factor_columns(values, self.arrays, np.arange(1)))[:, 0]
        arguments = values[self.arrays.signals, 0]
        kinks = []
        for factor, derivative, x, (a, b) in zip(
            self.factors, partials, arguments, self.arrays.parameters, strict=True
        ):
            if factor.function and derivative:
                function, h = FUNCTIONS[factor.function], 1e-8 * (1 + abs(x))
                one_sided_slopes = [
                    (function.value(x + step, a, b) - function.value(x, a, b)) / step for step in (-h, h)
                ]
                kinks += [factor] * (
                    not np.allclose(one_sided_slopes, function.derivative(x, a, b), rtol=1e-2, atol=1e-2)
                )
        return kinks

    def find_roots(self, point: Floats) -> tuple[Floats, bool]:
        """Return the real roots of f(y) - y as a polynomial in the output, and whether they are all the equilibria."""
        values = self._scale_points(point[:, None])
        values[OUTPUT] = 1.0
        terms = compute_term_columns(compute_factor_columns(values, self.arrays, np.arange(1)), self.arrays)[:-1, 0]
        is_output = self.arrays.signals == OUTPUT
        powers = np.append(np.append(is_output & (self.arrays.codes == 0), False)[self.factor_indices].sum(axis=1), 1)
        weights = np.append(self.equation.coefficients * terms, -1.0)
        ascending = np.bincount(powers, weights)
        roots = np.roots(ascending[::-1]) if np.isfinite(ascending).all() else np.empty(0)
        real = roots.real[np.abs(roots.imag) <= IMAGINARY_TOLERANCE * (1 + np.abs(roots))].astype(np.float64)
        is_isolated = (np.abs(ascending) > ZERO_TOLERANCE * np.bincount(powers, np.abs(weights))).any()
        return self.equation.scaling.restore_output(real), bool(is_isolated and not self.arrays.codes[is_output].any())

    def _scale_points(self, points: Floats) -> Floats:
        return np.vstack([self.equation.scaling.apply(points[self.order]), np.zeros(points.shape[1])])

    def _compute_partials(self, factors: Floats) -> Floats:
        """Return the derivative of the sum of terms by each distinct factor."""
        padded = np.vstack([factors, np.ones(factors.shape[1])])
        values, partials = padded[self.factor_indices], np.zeros_like(padded)
        before, after = values[:, :-2].cumprod(axis=1), values[:, :1:-1].cumprod(axis=1)[:, ::-1]
        np.add.at(partials, self.factor_indices[:, 1:-1], self.equation.coefficients[:, None, None] * before * after)
        return partials[:-1]
