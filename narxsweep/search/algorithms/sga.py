"""The simple genetic algorithm, as in section 3.1 of Abd Samad et al."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from narxsweep.search.algorithms.genetic import (
    GeneticAlgorithm,
    Population,
    apply_crossover,
    apply_mutation,
    record_generation,
)
from narxsweep.search.evaluator import Evaluator, Outcome
from narxsweep.search.kernels.random_numbers import build_roulette_wheel, select_by_roulette
from narxsweep.search.kernels.run_record import RunRecord, evaluate_mask, get_remaining_budget
from narxsweep.search.kernels.scorer import Scorer
from narxsweep.utils.arrays import Floats
from narxsweep.utils.jit import kernel
from narxsweep.utils.settings import NEUTRAL_DEFAULT
from narxsweep.utils.vectors import copy_into


@dataclass(frozen=True, kw_only=True)
class SimpleGA(GeneticAlgorithm):
    """Roulette selection, one-point crossover, and bit mutation, with no elitism.

    Parameters
    ----------
    population : int, default 20
        Number of chromosomes.
    generations : int, default 20
        Number of generations.
    crossover : float, default 0.6
        Crossover probability.
    mutation : float, default 0.01
        Probability that each bit flips.
    best_ever : bool, default False
        Return the best subset of any generation, as the other searches do, instead of the last generation's best.
    """

    best_ever: Annotated[bool, NEUTRAL_DEFAULT] = False

    def search(self, evaluator: Evaluator, rng: np.random.Generator) -> Outcome:
        outcome = super().search(evaluator, rng)
        return replace(outcome, columns=None) if self.best_ever else outcome

    def evolve(self, scorer: Scorer, record: RunRecord, population: Population) -> int:
        return _evolve(scorer, record, population, np.empty(self.population))


@kernel
def _evolve(scorer: Scorer, record: RunRecord, population: Population, wheel: Floats) -> int:
    size, parents, children = len(wheel), population.chromosomes, population.offspring
    for generation in range(1, len(population.history_costs)):
        if get_remaining_budget(record) < size:
            return generation
        build_roulette_wheel(population.costs, wheel)
        for i in range(size):
            copy_into(children[i], parents[select_by_roulette(population.generator, wheel)])
        for i in range(0, size - 1, 2):
            apply_crossover(population, children[i], children[i + 1])
        for i in range(size):
            apply_mutation(population, children[i])
            copy_into(parents[i], children[i])
            population.costs[i] = evaluate_mask(scorer, record, parents[i])
        record_generation(scorer, population, generation)
    return len(population.history_costs)
