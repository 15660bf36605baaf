"""Joint selection of the terms and the noise model by one criterion.

Under a given noise model, the prediction error is linearised about the current fit, so that every candidate is a column
again. `exchange` proposes terms on those columns, and the prediction-error estimator scores each proposal. This repeats
until no proposal lowers the criterion, which counts noise terms like process terms.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from narxsweep.errors import NarxsweepError
from narxsweep.models.polynomial.equation import Equation
from narxsweep.models.polynomial.noise import NoiseChoice, NoiseKind
from narxsweep.optimization.least_squares import CHOLESKY_RESOLUTION, compute_f_test_p_value
from narxsweep.optimization.prediction_error import estimate_equation
from narxsweep.search.algorithms.exchange import Exchange, run_exchange, search_fixed_size
from narxsweep.search.criteria import Criterion
from narxsweep.search.evaluator import Evaluator
from narxsweep.search.kernels.moves import add_next_column
from narxsweep.search.kernels.updated_qr import create_empty_qr
from narxsweep.search.problem import Problem
from narxsweep.terms.term import DISTURBANCE, INNOVATION, OUTPUT, Factor, Product
from narxsweep.utils.arrays import Floats
from narxsweep.utils.method_constants import SHORT_LAGS, STRONG_TERM_PENALTY

TOLERANCE = 0.05  # the minimum decrease of n ln(SSE) per iteration; less changes no comparison
PROPOSAL_RESTARTS = 2
MOVING_AVERAGE, AUTOREGRESSION = (Factor(INNOVATION, 1),), (Factor(DISTURBANCE, 1),)


@dataclass(frozen=True)
class _StrongTermCriterion(Criterion):
    def penalty(self, k: Floats, n: int, n_candidates: int) -> Floats:
        return k * n * STRONG_TERM_PENALTY


class ScoredFit(NamedTuple):
    log_cost: float  # ln of the criterion's cost; infinite if the predictor diverges
    equation: Equation
    sse: float


class NoiseSearch:
    """The search on one least-squares problem. Its evaluations count against the budget of `evaluator`."""

    def __init__(
        self,
        problem: Problem,
        evaluator: Evaluator,
        rng: np.random.Generator,
        max_terms: int,
        n_terms: int | None = None,
    ) -> None:
        self.problem, self.design, self.evaluator, self.rng = problem, problem.design, evaluator, rng
        self.max_terms, self.n_terms = max_terms, n_terms
        self.steady_design = replace(self.design, skips_transients=True)  # so that no term fits the initial transient
        self._fits: dict[tuple[NoiseKind, tuple[Product, ...]], ScoredFit] = {}
        self._searched: set[tuple[ScoredFit, int]] = set()

    def search_least_squares(self, restarts: int = PROPOSAL_RESTARTS) -> Equation:
        """Return the criterion's optimum under white noise, as found by `exchange`."""
        columns = self._search_subset(self.problem, restarts) or list(range(self.problem.min_size))
        return self.design.fit_equation(columns)

    def search_noise_models(
        self, white: Equation, choice: NoiseChoice, restarts: int, allow_output: bool = True
    ) -> Equation:
        """Return the best equation with a `choice` noise model, starting from the white-noise fit `white`."""
        kinds: tuple[NoiseKind, ...] = ("white", "arma") if choice == "auto" else (choice,)
        is_excited = self.design.signals.n_inputs > 0 or len(self.design.signals.starts) > 1  # by initial states
        if choice == "auto" and allow_output and is_excited:
            kinds += ("output",)
        fits = [self._fit_cached(white)] if "white" in kinds else []
        if not (fits and self._is_exact(fits[0])) and choice != "white":
            fits += map(self._run_descent, self._generate_starts(white, kinds))
        best = min(fits, key=_get_log_cost)
        # Alternate between changing the noise model and changing the terms.
        while best.equation.products != white.products or best.equation.noise_model.kind != "white":
            neighbor = min(self._generate_neighbors(best.equation, kinds), key=_get_log_cost)
            if neighbor.log_cost >= best.log_cost:
                break
            best = self._run_descent(neighbor)
        if best.equation.noise_model.kind != "white":
            return self._run_descent(best, restarts // 2).equation
        # Under white noise the design is exact, so run the full search, on every row.
        equations = [self.search_least_squares(restarts), self._refit_least_squares(best.equation)]
        return min(
            equations, key=lambda equation: self._score_fit(*estimate_equation(equation, self.design.segments)).log_cost
        )

    def _generate_starts(self, white: Equation, kinds: tuple[NoiseKind, ...]) -> Iterator[ScoredFit]:
        """Yield initial fits. They include smaller models, since least squares adds terms for unmodelled noise."""
        if "arma" in kinds:
            yield self._fit_cached(self._replace_noise_model(white, "arma", {MOVING_AVERAGE: 0.0}))
            smaller = self._cancel_common_factor(white), self._strongest_terms
            yield min(
                (self._fit_cached(self._replace_noise_model(s, "arma", {AUTOREGRESSION: 0.0})) for s in smaller),
                key=_get_log_cost,
            )
        if "output" in kinds:
            yield self._fit_output_error(white)

    @cached_property
    def _strongest_terms(self) -> Equation:
        """The optimum of a criterion that requires each term to lower ln(SSE) by `STRONG_TERM_PENALTY`."""
        return self.design.fit_equation(
            self._search_subset(Problem(self.design, _StrongTermCriterion(), "")) or list(range(self.problem.min_size))
        )

    def _refit_least_squares(self, equation: Equation) -> Equation:
        return self.design.fit_equation(sorted(self.design.candidates.columns[p] for p in equation.products))

    def add_weak_terms(self, equation: Equation, significance: float) -> Equation:
        """Add candidates that use only factors already in `equation` and pass an F test.

        The criterion's penalty grows with the number of candidates, so unused lags can mask a weak term. `significance`
        is divided among the tested candidates (Bonferroni).
        """
        fit = self._fit_cached(equation)
        candidates, coefficients = self.design.candidates, equation.get_coefficients_by_product()
        factors = {factor for term in fit.equation.terms for factor in term.factors}
        related = [
            j for j, product in enumerate(candidates.products) if product in coefficients or factors.issuperset(product)
        ]
        selected = [j for j in related if candidates.products[j] in coefficients]
        if not significance or len(selected) >= min(self.max_terms, len(related)) or self._is_exact(fit):
            return equation
        is_white = equation.noise_model.kind == "white"
        design = self.design if is_white else self.steady_design.linearise(fit.equation, use_cholesky=True)
        qr, size = (
            create_empty_qr(design.triangle.columns[[*related, -1]], min(self.max_terms, len(related))),
            len(selected),
        )
        sse = [add_next_column(qr, related.index(column))[1] for column in selected][-1]
        while (
            len(selected) < self.max_terms
            and 0 < (n_tested := len(related) - len(selected)) <= self.evaluator.remaining
        ):
            self.evaluator.count(n_tested)
            index, new_sse = add_next_column(qr, -1)
            if (
                not compute_f_test_p_value(sse, new_sse, 1, self.problem.n_rows - len(selected) - 1)
                < significance / n_tested
            ):
                break
            selected, sse = [*selected, related[index]], new_sse
        if len(selected) == size:
            return equation
        enlarged = design.fit_equation(sorted(selected))
        return enlarged if is_white else min(fit, self._fit_cached(enlarged), key=lambda scored: scored.sse).equation

    def _run_descent(self, fit: ScoredFit, restarts: int = PROPOSAL_RESTARTS) -> ScoredFit:
        while (fit, restarts) not in self._searched:
            self._searched.add((fit, restarts))
            design = self.steady_design.linearise(fit.equation, use_cholesky=True)
            if not design.is_finite or not (
                columns := self._search_subset(replace(self.problem, design=design), restarts)
            ):
                break
            stepped = design.fit_equation(columns)
            if not stepped.terms or (stepped.products == fit.equation.products and np.isfinite(fit.sse)):
                break
            proposal = self._fit_cached(stepped)
            if np.isinf(proposal.sse):  # the step diverged, so restart from the current coefficients
                coefficients = fit.equation.get_coefficients_by_product()
                proposal = self._fit_cached(
                    stepped.with_parameters(np.array([coefficients.get(p, 0.0) for p in stepped.products]))
                )
            fit = min(fit, proposal, key=_get_log_cost)
        return fit

    def _search_subset(self, problem: Problem, restarts: int = PROPOSAL_RESTARTS) -> list[int]:
        is_main_problem = problem is self.evaluator.problem
        if self.evaluator.remaining <= 0:
            return []
        evaluator = self.evaluator if is_main_problem else Evaluator(problem, self.evaluator.remaining)
        if self.n_terms:
            search_fixed_size(
                evaluator,
                self.max_terms,
                lambda sse_evaluator: run_exchange(sse_evaluator, self.rng, self.max_terms, restarts),
            )
        else:
            run_exchange(evaluator, self.rng, self.max_terms, restarts)
        self.evaluator.count(0 if is_main_problem else evaluator.evaluations)
        return evaluator.best_columns.tolist()

    def _cancel_common_factor(self, equation: Equation) -> Equation:
        """Return least squares on the terms that remain after cancelling a factor 1 - ρq⁻¹ (Sargan's COMFAC).

        Under coloured noise, least squares multiplies the plant by the noise polynomial, so each term is followed by a
        copy one lag later. No single move undoes that: every sequence of lags must drop its last lag at once.
        """
        candidates = self.design.candidates
        lags_by_product: dict[Product, list[int]] = {(Factor(OUTPUT, 0),): [0]}
        for product in (term.factors for term in equation.terms):
            lag = min((factor.lag for factor in product), default=0)
            lags_by_product.setdefault(_shift_lags(product, -lag), []).append(lag)
        shortened = (
            _shift_lags(p, lag)
            for p, lags in lags_by_product.items()
            for lag in range(min(lags), max(*lags, min(lags) + 1))
        )
        kept = {*range(candidates.n_forced), *(candidates.columns[p] for p in shortened if p in candidates.columns)}
        if self.n_terms or not 0 < len(kept) <= self.max_terms:
            return equation
        return self.design.fit_equation(sorted(kept))

    def _fit_output_error(self, equation: Equation) -> ScoredFit:
        """Return an output-error fit, scaling the feedback coefficients down until the free run is bounded."""
        start = self._replace_noise_model(equation, "output", {})
        is_fed_back = np.array([any(factor.signal == OUTPUT for factor in term.factors) for term in start.terms])
        for gain in (1.0, 0.5, 0.0):
            fit = self._fit_cached(start.with_parameters(np.where(is_fed_back, gain, 1.0) * start.coefficients))
            if np.isfinite(fit.sse):
                break
        return fit

    def _generate_neighbors(self, equation: Equation, kinds: tuple[NoiseKind, ...]) -> Iterator[ScoredFit]:
        """Yield fits with fewer process terms, another kind of noise model, or one noise lag more or fewer."""
        linear = {
            p: value
            for p, value in equation.get_coefficients_by_product().items()
            if p not in self.design.candidates.columns
        }
        products = {term.factors: 0.0 for term in equation.noise_model.terms if term.factors not in linear}
        shorter = self._cancel_common_factor(equation)
        for smaller in shorter, self._cancel_common_factor(shorter), self._strongest_terms:
            yield self._fit_cached(self._replace_noise_model(smaller, equation.noise_model.kind, linear))
        if "white" in kinds:
            yield self._fit_cached(self._replace_noise_model(equation, "white", {}))
        if "output" in kinds:
            yield self._fit_cached(self._replace_noise_model(equation, "output", {}))
        for signal in (INNOVATION, DISTURBANCE) if "arma" in kinds else ():
            order = sum(product[0].signal == signal for product in linear)
            if order < max(SHORT_LAGS, self.design.candidates.noise_lags):
                yield self._fit_cached(
                    self._replace_noise_model(equation, "arma", products | linear | {(Factor(signal, order + 1),): 0.0})
                )
            reduced_noise = products | {p: value for p, value in linear.items() if p != (Factor(signal, order),)}
            if order and reduced_noise:
                yield self._fit_cached(self._replace_noise_model(equation, "arma", reduced_noise))

    def _replace_noise_model(self, equation: Equation, kind: NoiseKind, noise: dict[Product, float]) -> Equation:
        process = {term.factors: value for term, value in zip(equation.terms, equation.coefficients, strict=True)}
        return self.design.create_equation(process | noise, kind)

    def _fit_cached(self, start: Equation) -> ScoredFit:
        key = start.noise_model.kind, start.products
        if key not in self._fits or np.isinf(self._fits[key].sse):
            self._fits[key] = self._score_fit(
                *estimate_equation(start, self.steady_design.segments, TOLERANCE / self.problem.n_rows)
            )
        return self._fits[key]

    def _score_fit(self, equation: Equation, sse: float) -> ScoredFit:
        size, n_rows = len(equation.products), self.problem.n_rows
        if size > 0.8 * n_rows:
            return ScoredFit(np.inf, equation, sse)
        log_weight = self.problem.criterion.compute_log_weight(size, n_rows, self.problem.n_unscreened_candidates)
        return ScoredFit(float(np.log(max(sse, np.finfo(float).tiny)) + log_weight), equation, sse)

    def _is_exact(self, fit: ScoredFit) -> bool:
        return fit.sse < CHOLESKY_RESOLUTION * float(self.design.triangle.lengths[-1] * self.design.output_scale) ** 2


def _shift_lags(product: Product, lags: int) -> Product:
    return tuple(factor._replace(lag=factor.lag + lags) for factor in product)


def _get_log_cost(fit: ScoredFit) -> float:
    return fit.log_cost


def linearise_problem(problem: Problem) -> Problem:
    """Return the problem with its prediction error linearised about one pilot fit, unless the noise is white."""
    design = problem.design
    noise_choice = problem.noise_model or ("arma" if design.candidates.noise_lags else "white")
    if noise_choice == "white":
        return problem
    search = NoiseSearch(problem, Evaluator(problem), np.random.default_rng(0), design.max_terms)
    linearised = design.linearise(
        search.search_noise_models(search.search_least_squares(), noise_choice, Exchange.restarts)
    )
    if not linearised.is_finite:
        raise NarxsweepError(f"No model could be fitted with noise_model={noise_choice}: every predictor diverged.")
    return replace(problem, design=linearised)
