"""Running an algorithm on a problem, and building the model from its result."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from narxsweep.errors import NarxsweepError
from narxsweep.estimators.auto.selection import Selection, refine_equation
from narxsweep.estimators.components import selects_model
from narxsweep.models.polynomial.equation import Equation
from narxsweep.models.polynomial.model import Model, PathStep
from narxsweep.optimization.prediction_error import estimate_equation
from narxsweep.optimization.uncertainty import build_model_from_estimate
from narxsweep.search.criteria import Criterion
from narxsweep.search.design import Design, LinearisedDesign
from narxsweep.search.evaluator import Evaluator, Outcome
from narxsweep.search.objectives import build_least_squares_model
from narxsweep.search.problem import Problem
from narxsweep.search.run import Run, create_random_stream, run_search
from narxsweep.utils.text import format_count


class FitResult(NamedTuple):
    """A run, and its model if the algorithm has `select`. After a search, `fit_subset` builds the model."""

    run: Run
    model: Model | None


def run_algorithm(
    problem: Problem, algorithm: Any, key: int, seed: int, budget: int | None, refine: bool | None
) -> FitResult:
    if not selects_model(algorithm):
        return FitResult(run_search(problem, algorithm, key, seed, budget), None)
    if not isinstance(problem.criterion, Criterion):
        raise NarxsweepError(f"This algorithm needs an information criterion, which {problem.criterion_name} is not.")
    evaluator = Evaluator(problem, budget)
    model = build_selected_model(algorithm.select(evaluator, create_random_stream(key, seed), refine), refine)
    column_by_product = problem.design.candidates.columns
    columns = sorted(column_by_product[product] for product in model.products if product in column_by_product)
    cost = problem.compute_cost(columns)
    if np.isinf(evaluator.best_cost):  # it searched only other problems, so the trace is empty
        evaluator.count(1)
        evaluator.record_cost(columns, cost)
    run = Run(tuple(columns), Outcome(), evaluator)
    return FitResult(run, replace(model, score=float(problem.score(cost, len(columns)))))


def build_result_model(result: FitResult, algorithm_name: str, refine: bool | None) -> Model:
    """Return the result's model, with the run's certificate, lower bound, path and notes."""
    problem, outcome = result.run.evaluator.problem, result.run.outcome
    path: tuple[PathStep, ...] = ()
    if outcome.path is not None and outcome.history_sse is not None:
        terms = (problem.design.candidates.term(column).name for column in outcome.path.tolist())
        scores = problem.score(outcome.history_costs).tolist()
        path = tuple(map(PathStep, terms, outcome.history_sse.tolist(), scores, strict=True))
    model = result.model or fit_subset(problem, result.run.columns, bool(refine))
    return replace(
        model,
        criterion=problem.criterion_name,
        algorithm=algorithm_name,
        certified=outcome.certified,
        lower_bound=None if outcome.lower_bound is None else float(problem.score(outcome.lower_bound)),
        path=path,
        notes=outcome.notes + model.notes,
    )


def fit_subset(problem: Problem, columns: Iterable[int], refine: bool = False) -> Model:
    """Fit the candidates `columns` under the problem's noise model and, if `refine`, by free-run error.

    The model's `score` is that of its terms on the searched problem, so that searches stay comparable.
    """
    design, sorted_columns = problem.design, sorted(columns)
    solution = design.solve(sorted_columns)
    if isinstance(design, LinearisedDesign):
        model = _fit_with_noise_model(design.fit_equation(sorted_columns, solution), design)
    else:
        model = build_least_squares_model(design, sorted_columns, solution)
    model = _refine_model(model, design) if refine else model
    cost = problem.compute_cost(sorted_columns, solution.sse * design.output_scale**2)
    return replace(model, score=float(problem.score(cost, len(sorted_columns))))


def build_selected_model(selection: Selection, refine: bool | None) -> Model:
    equation, design = selection.equation, selection.design
    model = selection.model or build_model_from_estimate(equation, design.segments)
    model = _refine_model(model, design) if refine else model
    notes = (*format_spike_notes(equation.outliers), *selection.notes, *model.notes)
    closed_loop = design.signals.closed_loop
    return replace(model, outliers=equation.outliers, drift=equation.drift, notes=notes, closed_loop=closed_loop)


def format_spike_notes(outliers: tuple[int, ...]) -> list[str]:
    return [f"Excluded {format_count(len(outliers), 'spike')} in the output; `outliers` lists them."] * bool(outliers)


def _fit_with_noise_model(linearised: Equation, design: LinearisedDesign) -> Model:
    """Minimise the prediction error from the first start that does not diverge: `linearised`, least squares, zero."""
    if not linearised.terms:
        raise NarxsweepError("The search selected only noise terms; a model needs at least one process term.")
    white_design = design.with_signals(design.signals)
    process = white_design.fit_equation([design.candidates.columns[term.factors] for term in linearised.terms])
    padded = np.append(process.coefficients, np.zeros(len(linearised.noise_model.terms)))
    for start in linearised.parameters, padded, np.zeros(len(padded)):
        if np.isfinite((fit := estimate_equation(linearised.with_parameters(start), design.segments)).sse):
            break
    return build_model_from_estimate(fit.equation, design.segments)


def _refine_model(model: Model, design: Design) -> Model:
    if model.refined:
        return model
    if not (equation := refine_equation(model, design)):
        return replace(model, notes=(*model.notes, "Not refined: the free run diverges on the training rows."))
    return build_model_from_estimate(equation, design.segments)
