"""The description of a landscape."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from narxsweep.search.problem import Problem
from narxsweep.utils.arrays import Bools, Floats

NEAR_OPTIMAL_MARGIN = 6.0  # of the score: such a model has at least 1/20 of the optimum's weight
MAX_LISTED_MODELS = 1000
MAX_SUBSTITUTE_CORRELATION = -0.3
MAX_R_HAT = 1.05


@dataclass(frozen=True, eq=False, repr=False)
class Landscape:
    """How a criterion's score varies over the subsets of the candidates. Neighbours differ in one term.

    Attributes
    ----------
    is_exact : bool
        True if every subset was scored. Otherwise the figures are sampled, and the optimum is the best one found.
    n_local_optima : int
        The subsets that score strictly lower than every neighbour. If sampled, only those that were found.
    local_optima : pandas.DataFrame
        The best 1,000 of them, with `terms`, `score` and `basin_share`.
    global_basin_share : float
        The fraction of all subsets from which steepest descent ends at the optimum.
    fitness_distance_correlation : float
        The correlation of a subset's score with the number of terms in which it differs from the optimum.
    global_basin_interval, correlation_interval : tuple of float
        The 95 % intervals of those two. They have no width if `is_exact`.
    near_optimal_models : pandas.DataFrame
        The best 1,000 subsets within 6 of the optimum's score, with `terms`, `score` and `probability`.
    inclusion_probabilities : pandas.Series
        By term: the share of the weight exp(-score/2) in the subsets that have it.
    inclusion_errors : pandas.Series
        Their Monte Carlo standard errors; zero if `is_exact`.
    r_hat : float
        The largest split R-hat of any term over two independent chains. Above 1.05, sampling has not converged.
    substitutes : pandas.DataFrame
        Each `term` and `substitute` that stand in for each other: their inclusion has a `correlation` below -0.3.
    """

    is_exact: bool
    n_local_optima: int
    local_optima: pd.DataFrame
    global_basin_share: float
    global_basin_interval: tuple[float, float]
    fitness_distance_correlation: float
    correlation_interval: tuple[float, float]
    near_optimal_models: pd.DataFrame
    inclusion_probabilities: pd.Series
    inclusion_errors: pd.Series
    r_hat: float
    substitutes: pd.DataFrame

    @property
    def has_converged(self) -> bool:
        return self.r_hat <= MAX_R_HAT

    def __repr__(self) -> str:
        low, high = self.global_basin_interval
        kind, interval = ("", "") if self.is_exact else ("at least ", f" (95 % interval {low:.3g} to {high:.3g})")
        likely = self.inclusion_probabilities[self.inclusion_probabilities > 0.1].sort_values(ascending=False)
        lines = [
            f"{'Exact' if self.is_exact else 'Sampled'} landscape; local optima: {kind}{self.n_local_optima:,}.",
            f"The optimum's basin has {self.global_basin_share:.3g} of all subsets{interval}.",
            f"Fitness-distance correlation: {self.fitness_distance_correlation:.2f}.",
            f"Inclusion probabilities over 0.1: {', '.join(f'{term} {p:.2f}' for term, p in likely.items())}.",
        ]
        warning = f"The chains disagree (R-hat {self.r_hat:.2f}), so increase `n_samples`."
        return "\n".join(lines + [warning] * (not self.has_converged))


def list_term_names(problem: Problem) -> pd.Index:
    return pd.Index([problem.design.candidates.term(j).name for j in range(problem.n_candidates)], name="term")


def tabulate_models(problem: Problem, masks: Bools, costs: Floats, **columns: Floats) -> pd.DataFrame:
    """Return the best of the subsets in the rows of `masks`."""
    names, best = list_term_names(problem), np.argsort(costs, kind="stable")[:MAX_LISTED_MODELS]
    described = {"terms": [names[mask].tolist() for mask in masks[best]], "score": problem.score(costs[best])}
    return pd.DataFrame(described | {name: values[best] for name, values in columns.items()})


def summarise_inclusion(problem: Problem, masks: Bools, weights: Floats) -> tuple[pd.Series, pd.DataFrame]:
    """Return the inclusion probabilities and the substitutes, from subsets whose `weights` sum to 1."""
    names, joint = list_term_names(problem), np.zeros((masks.shape[1],) * 2)
    for start in range(0, len(masks), 1 << 16):
        block = masks[start : start + (1 << 16)].astype(np.float64)
        joint += block.T @ (block * weights[start : start + len(block), None])
    probabilities = joint.diagonal().clip(0, 1)
    deviations = np.sqrt(probabilities * (1 - probabilities))
    deviations[deviations < 0.1] = np.inf  # a term that is nearly certain has no substitute
    correlations = (joint - np.outer(probabilities, probabilities)) / np.outer(deviations, deviations)
    first, second = np.nonzero(np.triu(correlations < MAX_SUBSTITUTE_CORRELATION))
    pairs = pd.DataFrame(
        {"term": names[first], "substitute": names[second], "correlation": correlations[first, second]}
    )
    return pd.Series(probabilities, names, name="probability"), pairs.sort_values("correlation", ignore_index=True)
