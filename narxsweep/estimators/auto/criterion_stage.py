"""The stages of the default method that search the candidates by the criterion: spike removal, and term selection."""

from dataclasses import dataclass

import numpy as np

from narxsweep.estimators.auto.free_run_search import compute_free_run_sse
from narxsweep.estimators.auto.selection import Selection
from narxsweep.estimators.auto.settings import MethodSettings
from narxsweep.estimators.noise_search import NoiseSearch
from narxsweep.models.polynomial.equation import Equation
from narxsweep.models.polynomial.noise import NoiseChoice
from narxsweep.models.polynomial.spikes import find_spike_suspects, find_spikes
from narxsweep.optimization.prediction_error import estimate_equation
from narxsweep.optimization.uncertainty import build_model_from_estimate
from narxsweep.search.design import MIN_ROWS, Design
from narxsweep.search.evaluator import Evaluator
from narxsweep.search.problem import Problem
from narxsweep.terms.regressors import TermArrays, build_regressor_columns
from narxsweep.utils.arrays import Ints
from narxsweep.utils.method_constants import MIN_T_STATISTIC, SIGNIFICANCE
from narxsweep.utils.progress import begin_stage

MAX_SPIKE_PASSES = 4


@dataclass(frozen=True)
class CriterionSearch:
    """Searches of the evaluator's problem, or of its candidates on other rows, within the evaluator's budget."""

    settings: MethodSettings
    evaluator: Evaluator
    rng: np.random.Generator
    refine: bool | None

    def remove_spikes(self) -> tuple[Design, Ints]:
        """Return the problem's least-squares design with gaps at any spikes, and the spikes' sample indices."""
        original, suspects = self.evaluator.problem.design, np.empty(0, dtype=np.int64)
        if not self.settings.runs_stage("spikes"):
            return original, suspects
        begin_stage("detecting spikes")
        design = full_design = original if original.is_exact else original.with_signals(original.signals)
        # Exclude suspects until no new ones appear. That fit is unbiased by spikes, and identifies the real ones.
        for _ in range(MAX_SPIKE_PASSES):
            white = self._create_search(design).search_least_squares()
            leverages = design.compute_leverages(white)
            new_suspects = np.union1d(suspects, find_spike_suspects(white, design.segments.signals, leverages))
            if len(new_suspects) == len(suspects) or not (cleaned := _mask_spikes(full_design, new_suspects)):
                break
            design, suspects = cleaned, new_suspects
        spikes = find_spikes(white, full_design.segments.signals) if len(suspects) else suspects
        if len(spikes) and np.array_equal(spikes, suspects):
            return design, spikes
        return (cleaned, spikes) if (cleaned := _mask_spikes(full_design, spikes)) else (full_design, spikes[:0])

    def select_terms(self, design: Design, choice: NoiseChoice | None = None) -> Selection:
        """Select terms and a noise model of the kind `choice`, or else of the problem's kind."""
        search, settings = self._create_search(design), self.settings
        choice = choice or self.evaluator.problem.noise_model or "auto"
        allow_output = self.refine is not False and not design.signals.closed_loop  # feedback biases a free run
        chosen = search.search_noise_models(search.search_least_squares(), choice, settings.restarts, allow_output)
        equation = chosen if settings.n_terms else search.add_weak_terms(chosen, settings.significance)
        weak_terms = ", ".join(term.name for term in equation.terms if term not in chosen.terms)
        notes = (f"An F test among the lags in use added {weak_terms}.",) if weak_terms else ()
        fit_design = search.steady_design if equation.noise_model.kind == "output" else search.design
        equation = estimate_equation(_simplify_products(equation, design), fit_design.segments).equation
        return Selection(equation, fit_design, "criterion", notes)

    def is_reproduced(self, chosen: Equation, fold_designs: list[Design]) -> bool:
        """Return True if most folds select the terms of `chosen`, or only fewer, or only more.

        Terms that only approximate a plant have near-collinear alternatives, which other rows select instead.
        """
        begin_stage("repeating the selection on each fold")
        terms, n_disagreeing = set(chosen.terms), 0
        for design in fold_designs:
            fold_terms = set(self.select_terms(design, chosen.noise_model.kind).equation.terms)
            n_disagreeing += not (fold_terms <= terms or fold_terms >= terms)
            if 2 * n_disagreeing >= len(fold_designs):
                # A search that cannot evaluate each candidate once stops early, so its disagreement is no evidence.
                return self.evaluator.remaining < self.evaluator.n_candidates
        return True

    def _create_search(self, design: Design) -> NoiseSearch:
        problem, settings = self.evaluator.problem, self.settings
        max_terms = min(problem.get_max_size(n_terms=settings.n_terms, max_terms=settings.max_terms), design.max_terms)
        subproblem = problem if design is problem.design else Problem(design, problem.criterion, problem.criterion_name)
        return NoiseSearch(subproblem, self.evaluator, self.rng, max_terms, settings.n_terms)


def check_residuals(equation: Equation, design: Design) -> bool:
    """Return True if no correlation test has a p-value below `SIGNIFICANCE` and the free run is bounded."""
    if any(test.p_value < SIGNIFICANCE for test in design.run_correlation_tests(equation)):
        return False
    # A controller can hold an unstable plant, whose free run diverges.
    return design.signals.closed_loop or bool(np.isfinite(compute_free_run_sse(equation, design.segments)))


def has_large_t_statistics(selection: Selection) -> bool:
    model = build_model_from_estimate(selection.equation, selection.design.segments)
    return not (np.abs(model.coefficients) < MIN_T_STATISTIC * model.standard_errors).any()


def _mask_spikes(design: Design, spikes: Ints) -> Design | None:
    """Return the design with gaps at `spikes`, or None if there are none or too few rows would remain."""
    if len(spikes) == 0:
        return None
    # Spikes in a record's first samples are undetectable, so those are masked too.
    unchecked = np.flatnonzero(design.signals.positions() < design.candidates.arrays.max_lag)
    cleaned = design.with_signals(design.signals.without(np.append(spikes, unchecked)))
    min_rows = max(MIN_ROWS, len(design.train) // 2, 2 * design.candidates.n_forced)
    return cleaned if len(cleaned.train) >= min_rows else None


def _simplify_products(equation: Equation, design: Design) -> Equation:
    """Replace a product of one signal's lags by a power of one of them, if the two are equal on the training rows.

    In a step test from zero, u(t)*u(t-1) equals u(t-1)^2.
    """
    coefficients, candidates = equation.get_coefficients_by_product(), design.candidates
    for product in equation.products[: len(equation.terms)]:
        is_mixed = len(set(product)) > 1 and len({factor.signal for factor in product}) == 1
        if is_mixed and product not in candidates.products[: candidates.n_forced]:
            powers = [p for f in sorted(set(product)) if (p := (f,) * len(product)) in candidates.columns]
            columns = build_regressor_columns(design.values, TermArrays.from_products((product, *powers)), design.train)
            equal = (
                p for p, column in zip(powers, columns[1:], strict=False) if np.allclose(column, columns[0], 1e-12, 0)
            )
            if (power := next(equal, None)) and power not in coefficients:
                coefficients[power] = coefficients.pop(product)
    is_changed = coefficients.keys() != set(equation.products)
    return design.create_equation(coefficients, equation.noise_model.kind) if is_changed else equation
