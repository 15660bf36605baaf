"""The choice of a linear model's order, delays and noise model, by BIC."""

from collections.abc import Iterator
from math import log

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.estimators.linear.initial_values import estimate_whitening_filter, list_initial_values, reflect_poles
from narxsweep.estimators.linear.problem import Coefficients, LinearFit, LinearProblem, get_feedback_mask
from narxsweep.models.polynomial.noise import NoiseKind
from narxsweep.preprocessing.timing import find_excitation_midpoint
from narxsweep.terms.term import DISTURBANCE, INNOVATION, OUTPUT, Factor, Product, is_noise
from narxsweep.utils.arrays import Floats
from narxsweep.utils.method_constants import MAX_LINEAR_ORDER, MAX_STALLED_STEPS, MIN_ROWS_PER_PARAMETER, SHORT_LAGS


class StructureSearch:
    """A local search for each order in turn. `delays` has an initial estimate for each input that is used."""

    def __init__(self, signals: Signals, delays: dict[int, int], min_delay: int) -> None:
        self.min_delay = min_delay
        self._delays = {signal: max(delay, min_delay) for signal, delay in delays.items()}
        self._set_problem(LinearProblem(signals, 0, np.nanmean(signals.values, axis=1)))

    def iterate_best_fits(self) -> Iterator[LinearFit]:
        """Yield the best fit so far after each order, until `MAX_STALLED_STEPS` in a row bring no improvement."""
        best, best_order = None, 0
        for order in range(1, MAX_LINEAR_ORDER + 1):
            size = order * (2 + len(self._delays) + len(self.problem.impulses)) + 1
            if order > best_order + MAX_STALLED_STEPS or self.problem.n_rows < MIN_ROWS_PER_PARAMETER * size:
                return
            delay_sets = [self._delays, self.get_delays(best) if best else dict.fromkeys(self._delays, self.min_delay)]
            fits = (fit for delays in delay_sets for fit in self._fit_order(order, delays))
            fit = min(fits, key=_get_score)
            # A local search gains little beside a new order, so it is skipped for a fit that is far behind.
            if best is None or fit.score < best.score + order * log(self.problem.n_rows):
                fit = self.descend(fit)
            if best is None or fit.score < best.score:
                best, best_order = fit, order
                if (delay := self._count_skipped_rows(fit)) != self.problem.delay:
                    previous = self.problem
                    self._set_problem(LinearProblem(previous.original, delay, previous.offsets))
                    best = self.descend(self.problem.convert(fit, previous))
            yield best

    def get_delays(self, fit: LinearFit) -> dict[int, int]:
        return {signal: fit.list_lags(signal)[0] for signal in self._delays}

    def descend(self, fit: LinearFit) -> LinearFit:
        """Move to the best neighbouring structure until none has a lower score."""
        while True:
            neighbour = min((self._fit(*each) for each in self._list_neighbours(fit)), key=_get_score, default=fit)
            if not neighbour.score < fit.score:
                return fit
            fit = neighbour

    def _count_skipped_rows(self, fit: LinearFit) -> int:
        """Return the longest delay, since earlier rows depend on inputs from before the record.

        If most of the inputs' changes come that early, as in a step test, the plant is assumed to start at rest.
        """
        delay = max(self.get_delays(fit).values(), default=0)
        return delay if delay < find_excitation_midpoint(self.problem.original) else 0

    def _set_problem(self, problem: LinearProblem) -> None:
        self.problem = problem
        self._fits: dict[tuple[frozenset[Product], bool, bool], LinearFit] = {}
        self._whitening: Floats | None = None
        self._started: set[tuple[int, ...]] = set()

    def _fit(self, starts: list[Coefficients], kind: NoiseKind, is_integrating: bool = False) -> LinearFit:
        key = frozenset(starts[0]), kind == "output", is_integrating
        if key not in self._fits or np.isinf(self._fits[key].score):
            self._fits[key] = self.problem.fit(starts, kind, is_integrating)
        return self._fits[key]

    def _fit_order(self, order: int, delays: dict[int, int]) -> Iterator[LinearFit]:
        """Yield the ARX, output-error, ARMAX and Box-Jenkins fits with `order` lags of every signal."""
        if (key := (order, *delays.values())) in self._started:
            return
        self._started.add(key)
        if self._whitening is None:
            self._whitening = estimate_whitening_filter(self.problem, delays)
        feedback = _list_lagged(OUTPUT, 1, order)
        lagged_inputs = [product for signal, delay in delays.items() for product in _list_lagged(signal, delay, order)]
        products = [(), *feedback, *lagged_inputs, *self.problem.list_transient_terms(order)]
        starts = list_initial_values(self.problem, products, self._whitening)
        denominators = [reflect_poles(np.array([start[product] for product in feedback])) for start in starts]
        stable = [
            start | dict(zip(feedback, each, strict=True)) for start, each in zip(starts, denominators, strict=True)
        ]
        yield self._fit(starts[:1], "white")
        yield self._fit(stable, "output")
        # With the denominator as its moving average, an ARMAX model is an output-error model.
        moving_averages = [0 * denominators[0], *denominators[1:]]
        innovations = _list_lagged(INNOVATION, 1, order)
        yield self._fit(
            [s | dict(zip(innovations, -m, strict=True)) for s, m in zip(starts, moving_averages, strict=True)], "arma"
        )
        yield self._fit([start | self._estimate_disturbance(start) for start in stable], "output")

    def _estimate_disturbance(self, process: Coefficients) -> Coefficients:
        """Return an ARMA(1, 1) model of the free run's errors, with the autoregression of least squares."""
        error = self.problem.create_error(process, "output")
        residuals = np.nan_to_num(error.run(error.equations[0].parameters).residuals[0, self.problem.rows])
        with np.errstate(all="ignore"):
            correlation = np.nan_to_num(residuals[1:] @ residuals[:-1] / (residuals @ residuals))
        return {(Factor(DISTURBANCE, 1),): float(correlation), (Factor(INNOVATION, 1),): 0.0}

    def _list_neighbours(self, fit: LinearFit) -> Iterator[tuple[list[Coefficients], NoiseKind, bool]]:
        """Yield each structure that differs in one delay, numerator length or noise lag, or in having an integrator."""
        changed = [*self._change_input_lags(fit), *self._change_noise_lags(fit)]
        yield from (([coefficients], fit.kind, fit.is_integrating) for coefficients in changed)
        feedback = fit.get_polynomial(OUTPUT)
        poles = np.roots([1.0, *-feedback]).astype(complex)
        nearest = int(np.abs(poles - 1).argmin())
        if fit.is_integrating or (poles[nearest].imag == 0 and abs(poles[nearest] - 1) < self.problem.n_rows**-0.5):
            poles[nearest] = 1.0
            moved = dict(zip(_list_lagged(OUTPUT, 1, len(feedback)), -np.poly(poles).real[1:], strict=True))
            yield [fit.coefficients | moved], fit.kind, not fit.is_integrating

    def _change_input_lags(self, fit: LinearFit) -> Iterator[Coefficients]:
        for signal in self._delays:
            lags = fit.list_lags(signal)
            delay, numerator = lags[0], [fit.coefficients[(Factor(signal, lag),)] for lag in lags]
            others = {p: value for p, value in fit.coefficients.items() if not (p and p[0].signal == signal)}
            options = [
                (delay - 1, numerator),
                (delay + 1, numerator),
                (delay - 1, [0.0, *numerator]),
                (delay, [*numerator, 0.0]),
            ]
            if len(lags) > 1:  # merging two coefficients keeps the static gain
                options += [
                    (delay + 1, [sum(numerator[:2]), *numerator[2:]]),
                    (delay, [*numerator[:-2], sum(numerator[-2:])]),
                ]
            for first, values in options:
                if self.min_delay <= first <= self.problem.max_delay and len(values) <= len(fit.list_lags(OUTPUT)) + 1:
                    yield others | dict(zip(_list_lagged(signal, first, len(values)), values, strict=True))

    def _change_noise_lags(self, fit: LinearFit) -> Iterator[Coefficients]:
        for signal in (DISTURBANCE, INNOVATION):
            order = len(fit.list_lags(signal))
            if order < SHORT_LAGS and self.problem.n_rows > MIN_ROWS_PER_PARAMETER * len(fit.coefficients):
                yield fit.coefficients | {(Factor(signal, order + 1),): 0.0}
            if order:
                yield {p: value for p, value in fit.coefficients.items() if p != (Factor(signal, order),)}


def remove_insignificant_terms(problem: LinearProblem, fit: LinearFit) -> LinearFit:
    """Remove the process term with the least Wald statistic, for as long as that lowers the score."""
    while True:
        error = problem.create_error(fit.coefficients, fit.kind)
        products, values = error.equations[0].products, error.equations[0].parameters
        covariance = problem.compute_covariance(fit)[1]
        is_removable = np.array([not is_noise(p) and not (p and p[0].signal in problem.impulses) for p in products])
        is_removable &= ~(get_feedback_mask(products) & fit.is_integrating)
        variances = covariance.diagonal()
        statistics = np.where(variances > 0, values**2 / np.where(variances > 0, variances, 1.0), 0.0)
        weakest = int(np.where(is_removable, statistics, np.inf).argmin())
        if is_removable.sum() + fit.is_integrating < 2 or statistics[weakest] > log(problem.n_rows):
            return fit
        shift = covariance[weakest] * values[weakest] / (variances[weakest] or np.inf)
        starts = [dict(zip(products, each.tolist(), strict=True)) for each in (values - shift, values)]
        smaller = problem.fit(
            ({p: v for p, v in start.items() if p != products[weakest]} for start in starts),
            fit.kind,
            fit.is_integrating,
        )
        if not smaller.score < fit.score:
            return fit
        fit = smaller


def _list_lagged(signal: int, first_lag: int, count: int) -> list[Product]:
    return [(Factor(signal, lag),) for lag in range(first_lag, first_lag + count)]


def _get_score(fit: LinearFit) -> float:
    return fit.score
