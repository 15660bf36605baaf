"""The rows of runs and references. A structure's fitted and validated columns are computed once for all its runs."""

import itertools
import time
from typing import Any

import numpy as np

from narxsweep.diagnostics.validation import validate_outputs
from narxsweep.estimators.fit_result import fit_subset, run_algorithm
from narxsweep.estimators.noise_search import linearise_problem
from narxsweep.models.polynomial.model import Model
from narxsweep.search.design import Design
from narxsweep.search.evaluator import Evaluator, Outcome
from narxsweep.search.problem import Problem
from narxsweep.sweep.config.options import Choice
from narxsweep.sweep.execution.reference_search import search_reference
from narxsweep.sweep.jobs import Variant
from narxsweep.sweep.storage.result_columns import encode_subsets
from narxsweep.terms.parser import parse_term
from narxsweep.terms.term import OUTPUT, Term, get_canonical_key
from narxsweep.utils.tolerances import SUCCESS_TOLERANCE

MAX_CACHED_STRUCTURES = 20_000


class SummaryCache:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        design = problem.design
        train_outputs = design.signals.y[design.train]
        self.output_energy = float(train_outputs @ train_outputs)
        self._held_out = design.get_test_data()
        self._true_terms = get_true_terms(design)
        self._cache: dict[tuple[tuple[int, ...], bool | bytes], dict[str, Any]] = {}

    def get_summary(self, columns: tuple[int, ...], refine: bool, fitted: Model | None = None) -> dict[str, Any]:
        # The default method fits its own model, so the same terms can have other coefficients.
        key = columns, fitted.parameters.tobytes() if fitted else refine
        if key not in self._cache:
            if len(self._cache) >= MAX_CACHED_STRUCTURES:
                self._cache.clear()
            model = fitted or fit_subset(self.problem, columns, refine)
            is_least_squares = not (fitted or refine) and self.problem.design.is_exact
            cost = self.problem.compute_cost(columns, model.sse if is_least_squares else None)
            self._cache[key] = self._summarise(model, cost)
        return self._cache[key]

    def _summarise(self, model: Model, cost: float) -> dict[str, Any]:
        design = self.problem.design
        test_design = (
            design.with_signals(design.signals.without(np.array(model.outliers))) if model.outliers else design
        )
        train = validate_outputs(model, design.signals, design.train)[0]
        one_step = None if model.outliers else train.predictions["one-step"]
        summary = describe_polynomial(model) | {
            "score": model.score,
            "cost": cost,
            "mse_train": train.one_step.mse,
            "mse_free_run_train": train.free_run.mse,
            "error_index": train.one_step.error_index,
            "max_error_train": train.one_step.max_error,
            "model_diverged": train.diverged_at is not None,
            "passes_correlation_tests": all(test.passed for test in test_design.run_correlation_tests(model, one_step)),
        }
        if self._held_out and len(self._held_out[1]):
            test = validate_outputs(model, *self._held_out)[0]
            summary["model_diverged"] = summary["model_diverged"] or test.diverged_at is not None
            summary |= {"mse_test": test.one_step.mse, "mse_free_run_test": test.free_run.mse}
            summary["max_error_test"] = test.one_step.max_error
        return summary | compare_terms([term.name for term in model.terms], self._true_terms)


def describe_polynomial(model: Model) -> dict[str, Any]:
    """Return the columns that store a polynomial model."""
    return {
        "terms": [term.name for term in model.terms],
        "coefficients": model.coefficients.tolist(),
        "standard_errors": model.standard_errors.tolist(),
        "n_terms": len(model.terms),
        "sse": model.sse,
        "refined": model.refined,
        "chosen_noise_model": model.noise_model.kind,
        "noise_terms": [term.name for term in model.noise_model.terms],
        "noise_coefficients": model.noise_model.coefficients.tolist(),
        "noise_standard_errors": model.noise_model.standard_errors.tolist(),
        "noise_sd": model.noise_model.standard_deviation,
        "outlier_samples": list(model.outliers),
        "printed_digits": model.digits,
    }


def get_true_terms(design: Design) -> list[str] | None:
    """Return the true terms' canonical names in the design's signals, or None if they are unknown.

    Scaling shifts each signal, which expands a product into all its divisors, and changes the meaning of a function.
    """
    names = design.signals.names
    if design.dataset.true_terms is None:
        return None
    products = [parse_term(name, names).factors for name in design.dataset.true_terms]
    if design.scaler:
        if any(not factor.is_plain for product in products for factor in product):
            return None
        is_shifted = design.scaler.offset != 0
        expansions = (
            itertools.product(*([(f,), ()] if is_shifted[f.signal] else [(f,)] for f in each)) for each in products
        )
        divisors = {sum(parts, ()) for expansion in expansions for parts in expansion}
        products = sorted(divisors | ({()} if is_shifted[OUTPUT] else set()), key=get_canonical_key)
    return [Term.from_factors(product, names).name for product in products]


def compare_terms(terms: list[str], true_terms: list[str] | None) -> dict[str, Any]:
    if true_terms is None:
        return {}
    return {
        "missing_terms": [term for term in true_terms if term not in terms],
        "spurious_terms": [term for term in terms if term not in true_terms],
        "recovered": set(terms) == set(true_terms),
    }


def build_problem(design: Design, criterion: Choice, noise_model: Any) -> Problem:
    return linearise_problem(Problem(design, criterion.build(), criterion.name, noise_model))


def compute_run_row(summaries: SummaryCache, variant: Variant, stream_key: int, seed: int) -> dict[str, Any]:
    problem, start_time = summaries.problem, time.perf_counter()
    # A new instance for each run, so that a stateful algorithm cannot carry state between runs.
    (columns, outcome, evaluator), fitted = run_algorithm(
        problem, variant.method.build(), stream_key, seed, variant.budget, variant.refine
    )
    seconds = time.perf_counter() - start_time
    counts, costs = evaluator.get_trace()
    summary = summaries.get_summary(columns, bool(variant.refine), fitted)
    reaches_final_cost = costs <= summary["cost"] * (1 + SUCCESS_TOLERANCE)
    row = summary | {
        **_describe_front(evaluator, outcome),
        "certified": outcome.certified,
        "lower_bound": _score_bound(problem, outcome.lower_bound),
        "evaluations": evaluator.evaluations,
        "evaluations_to_best": int(counts[reaches_final_cost.argmax() if reaches_final_cost.any() else -1])
        if len(counts)
        else None,
        "seconds": seconds,
        "trace_evaluations": counts,
        "trace_score": problem.score(costs),
        "trace_cost": costs,
        "recorded": evaluator.recorded_values,
    }
    if outcome.history_sse is not None:
        row["history_score"] = problem.score(outcome.history_costs)
        row["history_error_index"] = np.sqrt(outcome.history_sse / summaries.output_energy)
    if outcome.path is not None:
        row["path_terms"] = [problem.design.candidates.term(column).name for column in outcome.path.tolist()]
    return row


def compute_reference_row(summaries: SummaryCache, nodes: int) -> dict[str, Any]:
    problem, design = summaries.problem, summaries.problem.design
    columns, outcome, evaluator = search_reference(problem, nodes)
    summary = summaries.get_summary(columns, refine=False)
    return {f"optimal_{key}": value for key, value in summary.items()} | {
        **_describe_front(evaluator, outcome),
        "candidate_terms": [design.candidates.term(column).name for column in range(problem.n_candidates)],
        "optimum": summary["score"],
        "optimum_cost": summary["cost"],
        "certified": outcome.certified,
        "lower_bound": summary["score"] if outcome.certified else _score_bound(problem, outcome.lower_bound),
        "reference_nodes": None if outcome.certified else nodes,
        **describe_task(design),
    }


def describe_task(design: Design) -> dict[str, Any]:
    held_out = design.get_test_data()
    return {
        "n_test": len(held_out[1]) if held_out else 0,
        "n_dropped": design.dropped,
        "true_terms": (design.scaler and get_true_terms(design)) or design.dataset.true_terms,
        "signal_names": design.dataset.signals.names,
        "scaler_offset": design.scaler.offset.tolist() if design.scaler else None,
        "scaler_scale": design.scaler.scale.tolist() if design.scaler else None,
        "output_limit": design.output_limit,
        "model_sample_time": design.signals.sample_time,
        "model_decimation": design.signals.decimation,
    }


def _describe_front(evaluator: Evaluator, outcome: Outcome) -> dict[str, Any]:
    front = evaluator.front()
    return {
        "front_sizes": front.sizes,
        "front_error": front.errors,
        "front_score": evaluator.problem.score(front.costs),
        "front_subsets": encode_subsets(front.masks),
        "proved_size": outcome.proved_size,
        "front_proved_size": outcome.front_proved_size,
    }


def _score_bound(problem: Problem, cost: float | None) -> float | None:
    return None if cost is None else problem.score(cost)
