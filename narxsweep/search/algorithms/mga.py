"""The modified genetic algorithm, as in section 3.2 of Abd Samad et al."""

from dataclasses import dataclass

import numpy as np

from narxsweep.errors import NarxsweepError
from narxsweep.search.algorithms.genetic import (
    GeneticAlgorithm,
    Population,
    apply_crossover,
    apply_mutation,
    record_generation,
)
from narxsweep.search.kernels.random_numbers import draw_integer, randomise_mask
from narxsweep.search.kernels.run_record import RunRecord, evaluate_mask, get_remaining_budget
from narxsweep.search.kernels.scorer import Scorer
from narxsweep.utils.arrays import Ints
from narxsweep.utils.jit import inlined, kernel
from narxsweep.utils.settings import Probability
from narxsweep.utils.vectors import copy_into


@dataclass(frozen=True, kw_only=True)
class ModifiedGA(GeneticAlgorithm):
    """A ranked population in four groups: kept, mutated, crossed and mutated, and open to replacement.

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
    kept : float, default 0.1
        Fraction of the population in the first group, which is unchanged.
    mutated : float, default 0.3
        Fraction in the second group, which is mutated.
    crossed : float, default 0.4
        Fraction in the third group. Each member is crossed with a copy of a kept chromosome, then mutated. The fourth
        group is the remainder.
    """

    kept: Probability = 0.1
    mutated: Probability = 0.3
    crossed: Probability = 0.4

    def __post_init__(self) -> None:
        if (total := self.kept + self.mutated + self.crossed) > 1 + 1e-9:
            raise NarxsweepError(f"algorithm.kept, mutated and crossed add up to {total:g}; the maximum is 1.")

    def evolve(self, scorer: Scorer, record: RunRecord, population: Population) -> int:
        ends = np.rint(np.cumsum([self.kept, self.mutated, self.crossed]) * self.population).astype(np.int64)
        ends = np.clip(ends, int(self.kept > 0), self.population)
        return _evolve(scorer, record, population, np.arange(self.population), *ends.tolist())


@inlined
def _sort_by_cost(population: Population, ranking: Ints) -> None:
    for i in range(1, len(ranking)):
        member, position = ranking[i], i
        while position > 0 and population.costs[ranking[position - 1]] > population.costs[member]:
            ranking[position] = ranking[position - 1]
            position -= 1
        ranking[position] = member


@inlined
def _replace_if_fitter(scorer: Scorer, record: RunRecord, population: Population, member: int) -> None:
    candidate = population.offspring[0]
    randomise_mask(population.generator, candidate, population.n_genes)
    cost = evaluate_mask(scorer, record, candidate)
    if cost < population.costs[member]:
        copy_into(population.chromosomes[member], candidate)
        population.costs[member] = cost


@kernel
def _evolve(
    scorer: Scorer,
    record: RunRecord,
    population: Population,
    ranking: Ints,
    kept_end: int,
    mutated_end: int,
    crossed_end: int,
) -> int:
    chromosomes, mate = population.chromosomes, population.offspring[0]
    for generation in range(1, len(population.history_costs)):
        if get_remaining_budget(record) < len(ranking) - kept_end:
            return generation
        _sort_by_cost(population, ranking)
        for member in ranking[mutated_end:crossed_end]:
            copy_into(mate, chromosomes[ranking[draw_integer(population.generator, max(kept_end, 1))]])
            apply_crossover(population, chromosomes[member], mate)
        for member in ranking[kept_end:crossed_end]:
            apply_mutation(population, chromosomes[member])
            population.costs[member] = evaluate_mask(scorer, record, chromosomes[member])
        for member in ranking[crossed_end:]:
            _replace_if_fitter(scorer, record, population, member)
        record_generation(scorer, population, generation)
    return len(population.history_costs)
