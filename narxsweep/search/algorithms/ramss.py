"""Randomised model structure selection, RaMSS (Falsone, Piroddi and Prandini 2015)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le
from scipy.special import stdtrit

from narxsweep.optimization.householder import back_substitute
from narxsweep.search.evaluator import Evaluator
from narxsweep.search.kernels.scorer import Scorer, compute_sse
from narxsweep.utils.arrays import Bools, Floats
from narxsweep.utils.jit import inlined, kernel
from narxsweep.utils.settings import MAX_POPULATION, Count, Fraction, Positive
from narxsweep.utils.vectors import dot


@dataclass(frozen=True, kw_only=True)
class RaMSS:
    """Draws models term by term, and moves each term's probability by how much better the models with it are.

    Parameters
    ----------
    population : int, default 100
        Number of models drawn in each iteration.
    iterations : int, default 100
        Number of iterations.
    confidence : float, default 0.95
        Confidence level of the t test that removes a drawn model's insignificant terms.
    sharpness : float, default 1.0
        K in a model's performance, exp(-K cost). Costs are relative to the first iteration's median.
    """

    population: Annotated[int, Ge(2), Le(MAX_POPULATION)] = 100
    iterations: Count = 100
    confidence: Fraction = 0.95
    sharpness: Positive = 1.0

    def expected_evaluations(self, n_candidates: int) -> float:
        return 2 * self.population * self.iterations

    def search(self, evaluator: Evaluator, rng: np.random.Generator) -> None:
        problem, min_probability = evaluator.problem, 1 / evaluator.n_candidates
        degrees_of_freedom = problem.n_rows - np.arange(problem.design.max_terms + 1)
        thresholds = stdtrit(degrees_of_freedom, (1 + self.confidence) / 2) ** 2 / degrees_of_freedom
        probabilities, median_cost, best = np.full(evaluator.n_candidates, min_probability), None, 0.0
        for _ in range(self.iterations):
            models = rng.random((self.population, evaluator.n_candidates)) < probabilities
            empty = np.flatnonzero(~models.any(axis=1))
            models[empty, rng.integers(evaluator.n_candidates, size=len(empty))] = True
            n_refitted = _drop_insignificant(evaluator.scorer, models, thresholds, np.empty(len(thresholds)))
            costs = evaluator(models)
            evaluator.count(n_refitted)  # each of these was solved once more, for its test
            if np.isinf(costs).all():
                continue
            median_cost = median_cost or np.median(costs[np.isfinite(costs)])
            performance = np.exp(-self.sharpness * costs / median_cost)
            best = max(best, performance.max())
            step = 1 / (10 * (best - performance.mean()) + 0.1)
            probabilities = np.clip(
                probabilities + step * _compute_importance(models, performance), min_probability, 1.0
            )


def _compute_importance(models: Bools, performance: Floats) -> Floats:
    """Return the mean performance of the models with each term minus that of those without; 0 if either is empty."""
    n_with, total = models.sum(axis=0), performance @ models
    n_without = len(models) - n_with
    difference = total / np.maximum(n_with, 1) - (performance.sum() - total) / np.maximum(n_without, 1)
    return np.where((n_with > 0) & (n_without > 0), difference, 0.0)


@inlined
def _compute_variance(scorer: Scorer, size: int, term: int, row: Floats) -> float:
    """Return a coefficient's variance under unit noise: the squared norm of its `row` of R⁻¹."""
    first, total = scorer.pivots[term], 0.0
    for later in range(term, size):
        pivot = scorer.pivots[later]
        if pivot >= 0:
            partial_sum = dot(row[first:pivot], scorer.work[later, first:pivot])
            row[pivot] = ((later == term) - partial_sum) / scorer.work[later, pivot]
            total += row[pivot] ** 2
    return total


@kernel
def _drop_insignificant(scorer: Scorer, models: Bools, thresholds: Floats, row: Floats) -> int:
    """Remove the terms that fail the t test from each model, and return the number of models changed."""
    n_changed = 0
    for model in models:
        size = 0
        for column in range(len(model)):
            model[column] = column < scorer.n_forced or (model[column] and size < len(scorer.chosen))
            if model[column]:
                scorer.chosen[size] = column
                size += 1
        threshold, n_dropped = thresholds[size] * compute_sse(scorer, scorer.chosen[:size]) / scorer.sse_unit, 0
        back_substitute(size, scorer.work, scorer.pivots, scorer.coefficients)
        for term in range(scorer.n_forced, size):
            is_redundant = scorer.pivots[term] < 0
            if is_redundant or scorer.coefficients[term] ** 2 < threshold * _compute_variance(scorer, size, term, row):
                model[scorer.chosen[term]] = False
                n_dropped += 1
        n_changed += n_dropped > 0
    return n_changed
