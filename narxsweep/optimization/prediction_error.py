"""The prediction-error estimator, for every noise model (Ljung, System Identification, chapters 7 and 10).

The process and noise coefficients minimise the squared one-step errors of the model's own predictor, by
Levenberg-Marquardt. For output noise, that predictor is the free run. With several outputs the loss is the mean of
the logarithms of their squared errors, which is maximum likelihood for independent noises of unknown variances.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from math import log
from typing import NamedTuple

import numpy as np

from narxsweep.data.signals import get_equation_order
from narxsweep.models.polynomial.equation import Equation
from narxsweep.models.polynomial.simulation import FIRST_TERM, GAIN, STOP_TERM, Recursion, filter_noise, run_process
from narxsweep.models.polynomial.system import create_recursion, get_noise_mask
from narxsweep.optimization.householder import SSE_FLOOR
from narxsweep.optimization.least_squares import sum_cross_products
from narxsweep.optimization.levenberg_marquardt import minimize_loss
from narxsweep.optimization.segments import Segments
from narxsweep.optimization.sensitivities import (
    DELAY,
    FeedbackTaps,
    FilterBlock,
    FilterState,
    add_partials,
    run_filter,
)
from narxsweep.terms.regressors import (
    TermArrays,
    choose_block_rows,
    compute_factor_columns,
    compute_factor_slopes,
    compute_term_columns,
)
from narxsweep.terms.term import DISTURBANCE, Product, is_noise
from narxsweep.utils.arrays import Bools, Floats

TOLERANCE = 1e-5  # iteration stops when a step lowers the squared error by less than this fraction


class PredictorRun(NamedTuple):
    """One run of the predictor over the segments, in scaled units. Arrays have one row per output."""

    recursion: Recursion
    predicted: Bools
    residuals: Floats
    sse: list[float]  # of each output; infinite if the run diverged
    loss: float

    @property
    def coefficients(self) -> Floats:
        return self.recursion.coefficients


class Estimate(NamedTuple):
    equation: Equation
    sse: float  # in the user's units; infinite if the predictor diverges


class PredictionError:
    """The prediction error of one equation per output, as a function of all their coefficients."""

    def __init__(self, equations: Sequence[Equation], segments: Segments, is_free_run: bool = False) -> None:
        """If `is_free_run`, the noise models are ignored and the errors are those of the free run."""
        if is_free_run:
            equations = [equation.keep_terms(equation.products[: len(equation.terms)]) for equation in equations]
        self.equations, self.segments, self._is_free_run = equations, segments, is_free_run
        self.recursion = create_recursion(equations, segments.signals)
        self._measured, self._noise_mask = self.recursion.copy_outputs(), get_noise_mask(equations, segments.signals)
        self._counted = np.flatnonzero(segments.weights)
        self._counts = segments.weights[self._counted] ** 2
        measured = self._measured.take(self._counted, axis=1)
        self._missing = np.nonzero(np.isnan(measured))
        measured[self._missing] = 0.0
        self.min_sse: list[float] = [SSE_FLOOR * float(squares @ self._counts) for squares in measured**2]

    def run(self, parameters: Floats) -> PredictorRun:
        recursion = self.recursion.copy_with(parameters)
        prediction = run_process(recursion, self.segments.predicted, self._is_free_run)
        residuals = filter_noise(recursion, self._measured, prediction, self._noise_mask)
        errors = residuals.take(self._counted, axis=1)
        errors[self._missing] = 0.0
        with np.errstate(all="ignore"):
            sums = [float(squares @ self._counts) for squares in errors * errors]
        sse = [value if value < np.inf else np.inf for value in sums]
        return PredictorRun(recursion, prediction.predicted, residuals, sse, self._compute_loss(sse))

    def minimize(self, start: Floats, tolerance: float = TOLERANCE) -> PredictorRun:
        """Improve the coefficients `start` until a step lowers the loss by less than `tolerance`."""

        def compute_cross_products(run: PredictorRun) -> Floats:
            return sum_cross_products(self.iterate_jacobian(run))

        return minimize_loss(
            self.run(start), self.run, compute_cross_products, tolerance, self._compute_loss(self.min_sse)
        )

    def iterate_jacobian(self, run: PredictorRun, products: Sequence[Product] | None = None) -> Iterator[Floats]:
        """Yield blocks of rows, by sample and then by output: each prediction's derivatives, then its residual.

        Each output's rows are weighted to the first output's noise level. A single equation may be differentiated by
        the coefficients of other `products`, with any noise terms last, as if it held them with the coefficient zero.
        """
        n_outputs, start, stop = len(self.equations), self.segments.start, self.segments.stop
        column_bounds, noise_mask = self.recursion.equations[:, FIRST_TERM : STOP_TERM + 1].copy(), self._noise_mask
        other_terms = None if products is None else TermArrays.from_products(tuple(products))
        if products is not None:
            column_bounds[0] = 0, bisect_left(products, True, key=is_noise), len(products)
            noise_mask = noise_mask if self.equations[0].noise_model.terms else np.ones_like(noise_mask)
        width, taps = int(column_bounds[-1, -1]), self._taps
        has_noise = bool(self._noise_mask.any() or (column_bounds[:, 1] < column_bounds[:, 2]).any())
        ring_length = 1 << int(taps.table[:, DELAY].max(initial=0)).bit_length()
        state = FilterState(column_bounds, has_noise, *np.zeros((3, ring_length, width)))
        noise_rows = [
            run.recursion.get_rows(i)[-2:]
            if equation.noise_model.terms
            else np.tile(run.residuals[i], (2 * has_noise, 1))
            for i, equation in enumerate(self.equations)
        ]
        sse = np.maximum(run.sse, self.min_sse)
        output_weights = np.append(1.0, np.sqrt(sse[0] / sse[1:]))
        block_length = max(choose_block_rows(width) // n_outputs, 1)
        for first in range(start, stop, block_length):
            last = min(first + block_length, stop)
            parts = [
                self._evaluate_terms(run, i, noise, first, last, other_terms) for i, noise in enumerate(noise_rows)
            ]
            columns, partials = map(np.vstack, zip(*parts, strict=True)) if n_outputs > 1 else parts[0]
            weights = self.segments.weights
            block = FilterBlock(first, last, run.predicted, noise_mask, run.residuals, weights, output_weights)
            rows = np.empty(((last - first) * n_outputs, width + 1))
            run_filter(state, taps, columns, partials, block, rows)
            yield rows

    def _evaluate_terms(
        self, run: PredictorRun, index: int, noise: Floats, start: int, stop: int, other_terms: TermArrays | None
    ) -> tuple[Floats, Floats]:
        """Return one equation's term values, and its derivative by each factor's argument, on `start` to `stop`."""
        terms, values, rows = self.equations[index].term_arrays, run.recursion.get_rows(index), np.arange(start, stop)
        factors = compute_factor_columns(values, terms, rows, noise)
        partials = np.zeros_like(factors)
        first_term, _, stop_term = self.recursion.equations[index, FIRST_TERM : STOP_TERM + 1].tolist()
        add_partials(factors, terms, run.coefficients[first_term:stop_term], self._fed_back_masks[index], partials)
        if terms.codes.any():
            partials *= compute_factor_slopes(values, terms, rows)
        if other_terms is not None:
            terms, factors = other_terms, compute_factor_columns(values, other_terms, rows, noise)
        return compute_term_columns(factors, terms)[:-1], partials

    def _compute_loss(self, sse: list[float]) -> float:
        return sum(log(value) if value else -np.inf for value in map(max, sse, self.min_sse, strict=True)) / len(sse)

    @cached_property
    def _fed_back_masks(self) -> list[Bools]:
        """Which of each equation's factors depend on the coefficients: noise factors and simulated outputs."""
        is_simulated = [self._is_free_run or equation.noise_model.kind == "output" for equation in self.equations]
        masks = []
        for reader, equation in enumerate(self.equations):
            simulated = {
                i for i, output in enumerate(get_equation_order(reader, len(is_simulated))) if is_simulated[output]
            }
            signals = equation.term_arrays.signals.tolist()
            masks.append(np.array([signal >= DISTURBANCE or signal in simulated for signal in signals], dtype=np.bool_))
        return masks

    @cached_property
    def _taps(self) -> FeedbackTaps:
        n_outputs, n_factors = len(self.equations), 0
        table, gains, bounds = [], [], [0]
        for reader, (equation, is_fed_back) in enumerate(zip(self.equations, self._fed_back_masks, strict=True)):
            terms, order = equation.term_arrays, get_equation_order(reader, n_outputs)
            for factor in is_fed_back.nonzero()[0].tolist():
                signal, lag, span = int(terms.signals[factor]), int(terms.lags[factor]), int(terms.spans[factor])
                source = reader if signal >= DISTURBANCE else order[signal]
                for tap_lag, sign in [(lag, 1), (lag + span, -1)][: 1 + bool(span)]:
                    table.append((n_factors + factor, signal, tap_lag * n_outputs + reader - source))
                    gains.append(sign * self.recursion.copy_maps[source, reader, GAIN])
            n_factors += len(is_fed_back)
            bounds.append(len(table))
        return FeedbackTaps(np.array(table, np.int64).reshape(-1, 3), np.array(gains, np.float64), np.array(bounds))


def estimate_equation(start: Equation, segments: Segments, tolerance: float = TOLERANCE) -> Estimate:
    """Minimise the prediction error of a single equation, from its current coefficients."""
    error = PredictionError([start], segments)
    best = error.minimize(start.parameters, tolerance)
    return Estimate(start.with_parameters(best.coefficients), max(*best.sse, *error.min_sse) * start.output_scale**2)
