"""The stages of the default method that start from the best linear model, and test it for missing terms."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from math import log

import numpy as np
from scipy.linalg import solve_triangular

from narxsweep.diagnostics.correlation import run_correlation_tests
from narxsweep.estimators.auto.bounded_terms import create_saturation_terms
from narxsweep.estimators.auto.settings import MethodSettings
from narxsweep.estimators.auto.stability import detect_divergence, detect_latching, fails_on_training_record, is_robust
from narxsweep.estimators.auto.training_data import TrainingData
from narxsweep.estimators.linear.model_building import build_model, create_search
from narxsweep.estimators.linear.problem import LinearFit, LinearProblem
from narxsweep.estimators.linear.structure_search import remove_insignificant_terms
from narxsweep.models.polynomial.model import Model
from narxsweep.optimization.least_squares import compute_cholesky_factor, sum_cross_products
from narxsweep.preprocessing.scaling import Scaler
from narxsweep.preprocessing.timing import InputEffect, estimate_input_effects
from narxsweep.search.problem import Problem
from narxsweep.terms.candidates import Candidates
from narxsweep.terms.term import OUTPUT, Factor, Product, is_noise
from narxsweep.utils.method_constants import EXTRAPOLATION_GAIN, MAX_ADDED_TERMS, MIN_T_STATISTIC, SIGNIFICANCE
from narxsweep.utils.progress import begin_stage

MIN_REMAINDER = 1e-12  # of a candidate's squared length; with less, it depends on the present terms


class LinearStage:
    """The best linear structure on `data`, which is searched for on first use.

    If `effects` is None, the candidates are given, and a model may have no other terms. Otherwise it may have any lags
    and, if `offers_friction`, saturations.
    """

    def __init__(
        self,
        data: TrainingData,
        candidates: Sequence[Product],
        effects: Sequence[InputEffect] | None = None,
        offers_friction: bool = False,
    ) -> None:
        self._data, self._signals, self._candidates = data, data.signals, candidates
        self._effects, self._offers_friction = effects, offers_friction

    def get_linear_model(self) -> Model | None:
        """Return the linear model, or None if the data shows that a term is missing."""
        _, fit, missing = self._best_structure
        model = self._build_if_adequate(fit) if fit and not missing else None
        is_allowed = model and (self._effects is not None or {t.factors for t in model.terms} <= set(self._candidates))
        return model if is_allowed else None

    @property
    def order(self) -> int:
        """The number of poles of the best linear model."""
        fit = self._best_structure[1]
        return count_poles(fit.coefficients) if fit else 0

    @cached_property
    def grown_model(self) -> Model | None:
        """The linear model plus significant candidates, or None unless a few clear terms leave none missing."""
        (problem, fit, _), candidates = self._best_structure, list(self._candidates)
        begin_stage("adding nonlinear terms to the linear model")
        if self._offers_friction:  # saturations about zero, and Coulomb friction where the output is a position
            scaler = Scaler(problem.offsets, np.ones(len(self._signals.names)))
            design = self._data.create_design(Candidates(tuple(candidates), self._signals.names), scaler)
            candidates += [*create_saturation_terms(design), (Factor(OUTPUT, 1, difference=True, function="sign"),)]
        same_order = [product for product in candidates if count_poles([product]) <= self.order]
        for _ in range(MAX_ADDED_TERMS + 1):
            if fit is None or not np.isfinite(fit.score):
                return None
            missing = _find_missing_term(problem, fit, same_order) or _find_missing_term(problem, fit, candidates)
            if not missing:
                model = self._build_if_adequate(fit)
                if not (model and _has_clear_nonlinear_terms(model)) or detect_latching(model, self._signals):
                    return None
                return model if is_robust(model, self._signals, EXTRAPOLATION_GAIN) else None
            grown = problem.fit([fit.coefficients | {missing: 0.0}], fit.kind, fit.is_integrating)
            # The noise model may have stood in for the missing term.
            process = {product: value for product, value in grown.coefficients.items() if not is_noise(product)}
            grown = min(grown, problem.fit([process], "output", fit.is_integrating), key=lambda each: each.score)
            fit = remove_insignificant_terms(problem, grown) if grown.score < fit.score else None
        return None

    @cached_property
    def _best_structure(self) -> tuple[LinearProblem, LinearFit | None, Product | None]:
        """The search's problem, its best fit and the most significant missing term. A nonlinear one ends the search."""
        begin_stage("fitting linear models")
        effects = estimate_input_effects(self._signals) if self._effects is None else self._effects
        search, fit, missing = create_search(self._data.take_excerpt().signals, effects), None, None
        for order, best in enumerate(search.iterate_best_fits(), 1):
            if best is not fit and np.isfinite(best.score):
                fit, missing = best, _find_missing_term(search.problem, best, self._candidates)
            if order > 1 and missing and not _is_linear(missing):
                break
        return search.problem, fit, missing

    def _build_if_adequate(self, fit: LinearFit) -> Model | None:
        if _has_missing_lag(problem := self._best_structure[0], fit):
            return None
        model = build_model(self._signals, problem, fit)
        # A free run cannot judge a plant under feedback, and an integrator accumulates every disturbance.
        fails = detect_divergence if fit.is_integrating else fails_on_training_record
        return model if self._signals.closed_loop or not fails(model, self._signals) else None


def count_poles(products: Iterable[Product]) -> int:
    """Return the largest lag of the output."""
    return max((factor.max_lag for product in products for factor in product if factor.signal == OUTPUT), default=0)


def allows_linear_stage(problem: Problem, settings: MethodSettings, refine: bool | None) -> bool:
    """Return True unless a setting fixes what the linear stage chooses, or the training rows are not contiguous."""
    design = problem.design
    constraints = problem.noise_model, refine, design.scaler, settings.n_terms, settings.max_terms
    is_free = all(each is None for each in constraints) and not design.candidates.n_forced
    return is_free and design.is_contiguous and design.signals.n_inputs > 0 and not design.signals.n_other_outputs


def _has_clear_nonlinear_terms(model: Model) -> bool:
    """A divisor of another term need not be clear, since centring the signals creates such terms."""
    counts = [Counter(term.factors) for term in model.terms]
    is_tested = [
        bool(term.factors) and not _is_linear(term.factors) and not any(own < other for other in counts)
        for term, own in zip(model.terms, counts, strict=True)
    ]
    return bool((np.abs(model.coefficients) >= MIN_T_STATISTIC * model.standard_errors)[is_tested].all())


def _is_linear(product: Product) -> bool:
    return len(product) == 1 and not product[0].function


def _find_missing_term(problem: LinearProblem, fit: LinearFit, candidates: Sequence[Product]) -> Product | None:
    """Return the candidate with the largest Lagrange multiplier statistic, if that exceeds its EBIC penalty."""
    error = problem.create_error(fit.coefficients, fit.kind)
    present, run = error.equations[0].products, error.run(error.equations[0].parameters)
    additions = [product for product in candidates if product not in fit.coefficients and not is_noise(product)]
    if not additions or not problem.min_sse < run.sse[0] < np.inf:
        return None
    products = sum_cross_products(error.iterate_jacobian(run, (*additions, *present)))
    is_present = np.isin(np.arange(len(products)), np.arange(len(present)) + len(additions))
    factor = compute_cholesky_factor(products[np.ix_(is_present, is_present)])
    if not (np.isfinite(products).all() and np.isfinite(factor).all()):
        return additions[0]  # the sensitivities overflow, so the fit is not adequate
    projections = solve_triangular(factor, products[np.ix_(is_present, ~is_present)], lower=True)
    lengths = products.diagonal()[~is_present]
    squares = lengths - (projections**2).sum(axis=0)
    overlaps = products[-1, : len(additions)] - projections[:, -1] @ projections[:, :-1]
    is_independent = squares[:-1] > MIN_REMAINDER * lengths[:-1]
    fractions = overlaps**2 / np.where(is_independent, squares[:-1] * squares[-1], np.inf)
    statistic = -problem.n_rows * np.log1p(-min(fractions.max(), 1 - 1e-15))
    return additions[int(fractions.argmax())] if statistic > log(problem.n_rows) + 2 * log(len(additions)) else None


def _has_missing_lag(problem: LinearProblem, fit: LinearFit) -> bool:
    """Return True if the residuals correlate with an input or its square at any lag, as after a missed echo."""
    error = problem.create_error(fit.coefficients, fit.kind)
    run, residuals = error.run(error.equations[0].parameters), np.full(problem.segments.stop, np.nan)
    residuals[problem.rows] = run.residuals[0, problem.rows]
    signals = problem.remove_impulses(problem.segments.signals)
    tests = run_correlation_tests(signals, residuals, error.equations[0].order) if run.sse[0] > problem.min_sse else ()
    return any(test.p_value < SIGNIFICANCE for test in tests if not test.name.startswith("ε") and test.name[-1] == "ε")
