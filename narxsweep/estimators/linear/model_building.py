"""From training signals to the best linear model, with its covariance."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.errors import NarxsweepError
from narxsweep.estimators.auto.training_data import TrainingData
from narxsweep.estimators.linear.problem import LinearFit, LinearProblem
from narxsweep.estimators.linear.structure_search import StructureSearch, remove_insignificant_terms
from narxsweep.models.polynomial.model import Model
from narxsweep.optimization.uncertainty import build_model_from_solution
from narxsweep.preprocessing.scaling import Scaler
from narxsweep.preprocessing.timing import InputEffect, estimate_input_effects

MAX_UNSCREENED_INPUTS = 3  # with more, the search would be slow on inputs that have no significant effect


def create_search(signals: Signals, effects: Sequence[InputEffect]) -> StructureSearch:
    """Under feedback, u(t) explains y(t) through the controller, so every delay is at least one sample."""
    delays = {
        signal: effect.delay * effect.is_significant
        for signal, effect in enumerate(effects, 1)
        if effect.is_significant or len(effects) <= MAX_UNSCREENED_INPUTS
    }
    return StructureSearch(signals, delays, min_delay=int(signals.closed_loop))


def build_model(signals: Signals, search_problem: LinearProblem, fit: LinearFit) -> Model:
    """Refit a structure to all of `signals`, without its insignificant terms.

    A linear structure is converted to the signals' own units. One with added products stays in centred signals.
    """
    is_linear = all(len(product) < 2 and not (product and product[0].function) for product in fit.coefficients)
    problem = LinearProblem(signals, search_problem.delay, search_problem.offsets * (not is_linear))
    fit = remove_insignificant_terms(problem, problem.convert(fit, search_problem))
    equation = problem.create_error(fit.coefficients, fit.kind).equations[0]
    model = build_model_from_solution(equation, problem.compute_covariance(fit)[0], problem.n_rows)
    kept = problem.remove_transient(model)
    is_kept = np.array([product in kept.products for product in model.products])
    assert model.covariance is not None
    return replace(
        kept,
        noise_model=replace(kept.noise_model, standard_deviation=model.noise_model.standard_deviation),
        standard_errors=model.standard_errors[is_kept[: len(model.terms)]],
        covariance=model.covariance[np.ix_(is_kept, is_kept)],
        scaler=None if is_linear else Scaler(problem.offsets, np.ones(len(signals.names))),
        refined=fit.kind == "output",
        score=fit.score,
        criterion="bic",
        algorithm="linear",
    )


def fit_linear_model(data: TrainingData) -> Model:
    signals = data.take_excerpt().signals
    search = create_search(signals, estimate_input_effects(signals))
    fits = [fit for fit in search.iterate_best_fits() if np.isfinite(fit.score)]
    if not fits:
        raise NarxsweepError(f"estimator=linear needs more rows without gaps than the {search.problem.n_rows} given.")
    return build_model(data.signals, search.problem, fits[-1])
