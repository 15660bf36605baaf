"""The prediction error of linear models on one set of signals, with the initial state as a parameter.

Each record is padded with its first sample, so every structure is fitted on the same rows. The error that this makes in
the initial state is a transient, which a model of order n fits by n lags of an impulse at the first row (Ljung, System
Identification, section 10.5).
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from math import log
from typing import NamedTuple

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.models.polynomial.equation import DIVERGENCE_FACTOR, Equation
from narxsweep.models.polynomial.noise import NoiseKind, NoiseModel
from narxsweep.optimization.least_squares import Solution, solve_least_squares, sum_cross_products
from narxsweep.optimization.levenberg_marquardt import minimize_loss
from narxsweep.optimization.prediction_error import PredictionError, PredictorRun
from narxsweep.optimization.segments import Segments
from narxsweep.terms.term import INNOVATION, OUTPUT, Factor, Product, Term, get_canonical_key, is_noise
from narxsweep.utils.arrays import Floats
from narxsweep.utils.method_constants import MAX_LINEAR_ORDER

MAX_TRANSIENT_RECORDS = 8  # with more records, each starts from its measured samples
SCORE_TOLERANCE, MIN_TOLERANCE = 0.05, 5e-5  # iteration stops when a step lowers the score, or ln(SSE), by less
RESOLUTION = 1e-6  # errors below this fraction of the output's standard deviation count as rounding

Coefficients = dict[Product, float]


class LinearFit(NamedTuple):
    """A fitted structure. If `is_integrating`, the output's coefficients are constrained to sum to 1."""

    score: float  # BIC; infinite if the predictor is unstable
    coefficients: Coefficients
    kind: NoiseKind
    is_integrating: bool = False

    def list_lags(self, signal: int) -> list[int]:
        return sorted(product[0].lag for product in self.coefficients if is_lag_of(product, signal))

    def get_polynomial(self, signal: int) -> Floats:
        """Return the coefficients of lags 1, 2, ... of `signal`."""
        lags = range(1, max(self.list_lags(signal), default=0) + 1)
        return np.array([self.coefficients.get((Factor(signal, lag),), 0.0) for lag in lags])


class _ConstrainedRun(NamedTuple):
    coefficients: Floats  # the free ones
    run: PredictorRun
    loss: float


class LinearProblem:
    """Signals minus `offsets`, followed by one impulse signal per record. The first `delay` rows are not scored."""

    def __init__(self, signals: Signals, delay: int, offsets: Floats) -> None:
        self.original, self.delay, self.offsets = signals, delay, offsets
        records = np.split(signals.values - offsets[:, None], signals.starts[1:], axis=1)
        self.max_delay = max(int(np.median([record.shape[1] for record in records])) // 4, delay)
        padding = self.max_delay + 2 * MAX_LINEAR_ORDER
        first_samples = [record[np.arange(len(record)), np.isfinite(record).argmax(axis=1)] for record in records]
        values = np.hstack(
            [
                part
                for first, record in zip(first_samples, records, strict=True)
                for part in (np.tile(first[:, None], padding), record)
            ]
        )
        starts = signals.starts + padding * np.arange(len(records))
        n_impulses = len(records) if len(records) <= MAX_TRANSIENT_RECORDS else 0
        self.impulses = range(len(values), len(values) + n_impulses)
        impulses = np.arange(values.shape[1]) == starts[:n_impulses, None] + padding + delay
        names = (*signals.names, *(f"impulse{signal}" for signal in self.impulses))
        self.signals = Signals(np.vstack([values, impulses]), names, starts)

        # A row is scored only if no structure reads a gap on it.
        n_gaps = np.cumsum(np.isnan(values), axis=1)
        has_gap = (n_gaps[OUTPUT] > np.roll(n_gaps[OUTPUT], MAX_LINEAR_ORDER + 1)) | (
            n_gaps[1:] > np.roll(n_gaps[1:], delay + MAX_LINEAR_ORDER + 1, axis=1)
        ).any(axis=0)
        first_position = padding + delay + (0 if n_impulses else 2)
        self.rows = np.flatnonzero(~has_gap & (self.signals.positions() >= first_position))
        self.n_rows = len(self.rows)
        self.segments = Segments.from_rows(self.signals, self.rows if self.n_rows else starts, first_position)
        self.min_sse = max(self.n_rows * (RESOLUTION * float(np.nanstd(signals.y))) ** 2, np.finfo(float).tiny)
        self._output_limit = DIVERGENCE_FACTOR * float(np.nanmax(np.abs(values[OUTPUT])))
        self._create_term = cache(lambda product: Term.from_factors(product, names))

    def list_transient_terms(self, order: int) -> list[Product]:
        return [(Factor(signal, lag),) for signal in self.impulses for lag in range(order)]

    def create_error(self, coefficients: Coefficients, kind: NoiseKind) -> PredictionError:
        products = sorted(coefficients, key=get_canonical_key)
        terms, values = tuple(map(self._create_term, products)), np.array([coefficients[p] for p in products])
        size = len(products) - sum(map(is_noise, products))
        if kind != "output":
            kind = "arma" if terms[size:] else "white"
        noise_model = NoiseModel(kind, terms[size:], values[size:], np.full(len(terms) - size, np.nan))
        equation = Equation(
            terms[:size], values[:size], self.signals.names, None, self._output_limit, noise_model=noise_model
        )
        return PredictionError([equation], self.segments)

    def fit(self, starts: Iterable[Coefficients], kind: NoiseKind, is_integrating: bool = False) -> LinearFit:
        """Minimise the prediction error from the best of `starts`, which all have the same terms."""
        starts = list(starts)
        error = self.create_error(starts[0], kind)
        equation = error.equations[0]
        products = equation.products
        # The coefficients are `origin + basis @ free`. An integrator's first output lag is 1 minus the others.
        origin, basis = np.zeros(len(products)), np.eye(len(products))
        is_free, feedback = np.ones(len(products), dtype=np.bool_), get_feedback_mask(products)
        if is_integrating:
            first = int(feedback.argmax())
            origin[first], basis[first], is_free[first] = 1.0, -1.0 * feedback, False
        basis = basis[:, is_free]
        transform = np.pad(basis, (0, 1))
        transform[-1, -1] = 1.0

        def evaluate(free: Floats) -> _ConstrainedRun:
            run = error.run(origin + basis @ free)
            return _ConstrainedRun(free, run, run.loss)

        def compute_cross_products(trial: _ConstrainedRun) -> Floats:
            with np.errstate(all="ignore"):
                return transform.T @ sum_cross_products(error.iterate_jacobian(trial.run)) @ transform

        trials = (evaluate(np.array([start[product] for product in products])[is_free]) for start in starts)
        start = min(trials, key=lambda trial: trial.loss)
        tolerance = max(SCORE_TOLERANCE / self.n_rows, MIN_TOLERANCE)
        best = minimize_loss(start, evaluate, compute_cross_products, tolerance, log(self.min_sse))
        score = self.n_rows * log(max(best.run.sse[0], self.min_sse) / self.n_rows) + is_free.sum() * log(self.n_rows)
        coefficients = dict(zip(products, best.run.coefficients.tolist(), strict=True))
        fit = LinearFit(float(score), coefficients, equation.noise_model.kind, is_integrating)
        return fit if self._has_stable_predictor(fit) else fit._replace(score=np.inf)

    def compute_covariance(self, fit: LinearFit) -> tuple[Solution, Floats]:
        """Return least squares on the Jacobian, and the coefficients' covariance under any integrator's constraint."""
        error = self.create_error(fit.coefficients, fit.kind)
        run = error.run(error.equations[0].parameters)
        solution = solve_least_squares((rows.T.copy() for rows in error.iterate_jacobian(run)), self.n_rows)
        solution = solution._replace(sse=max(run.sse[0], solution.sse))
        root, variance = solution.root, max(solution.variance, self.min_sse / self.n_rows)
        if fit.is_integrating and (direction := root[get_feedback_mask(error.equations[0].products)].sum(axis=0)).any():
            root = root - np.outer(root @ direction, direction) / (direction @ direction)
        return solution._replace(root=root), variance * root @ root.T

    def convert(self, fit: LinearFit, other: LinearProblem) -> LinearFit:
        """Refit a structure from the problem `other`, which may have other offsets, rows or records."""
        shifts = other.offsets - self.offsets
        coefficients = {p: value for p, value in fit.coefficients.items() if not (p and p[0].signal in other.impulses)}
        measured = ((p[0].signal, value) for p, value in coefficients.items() if p and not is_noise(p))
        constant = (
            coefficients.get((), 0.0) + shifts[OUTPUT] - sum(value * shifts[signal] for signal, value in measured)
        )
        transient = self.list_transient_terms(max(fit.list_lags(OUTPUT), default=0))
        starts = [dict.fromkeys(transient, 0.0), {product: fit.coefficients.get(product, 0.0) for product in transient}]
        return self.fit((coefficients | {(): constant} | start for start in starts), fit.kind, fit.is_integrating)

    def remove_impulses(self, signals: Signals) -> Signals:
        names = self.original.names
        return replace(signals, values=signals.values[: len(names)], names=names, closed_loop=self.original.closed_loop)

    def remove_transient[AnyEquation: Equation](self, equation: AnyEquation) -> AnyEquation:
        """Return `equation` without the impulse signals, at the sample rate of the original signals."""
        kept = equation.keep_terms([p for p in equation.products if not (p and p[0].signal in self.impulses)])
        signals = self.original
        return replace(kept, names=signals.names, sample_time=signals.sample_time, decimation=signals.decimation)

    def _has_stable_predictor(self, fit: LinearFit) -> bool:
        """A predictor's poles are the noise model's zeros and, under output noise, the plant's poles.

        An estimated integrator may lie just outside the unit circle.
        """
        polynomials = [fit.get_polynomial(INNOVATION), *[-fit.get_polynomial(OUTPUT)] * (fit.kind == "output")]
        poles = np.concatenate(
            [[0.0], *(np.roots([1.0, *polynomial]) for polynomial in polynomials if len(polynomial))]
        )
        return bool(np.isfinite(fit.score) and (np.abs(poles) < 1 + (poles.imag == 0) / self.n_rows).all())


def is_lag_of(product: Product, signal: int) -> bool:
    return len(product) == 1 and product[0].signal == signal and product[0].is_plain


def get_feedback_mask(products: Iterable[Product]) -> np.ndarray:
    return np.array([is_lag_of(product, OUTPUT) for product in products])
