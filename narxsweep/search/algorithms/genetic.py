"""Shared parts of the two genetic algorithms: chromosomes, their operators and the per-generation history."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from annotated_types import Ge, Le

from narxsweep.search.evaluator import Evaluator, Outcome
from narxsweep.search.kernels.masks import ONE, flip_bit
from narxsweep.search.kernels.random_numbers import create_generator, draw_integer, draw_uniform, randomise_mask
from narxsweep.search.kernels.run_record import RunRecord, evaluate_mask
from narxsweep.search.kernels.scorer import Scorer, compute_sse, decode_mask
from narxsweep.utils.arrays import Floats, Ints, Words
from narxsweep.utils.jit import inlined, kernel, subroutine
from narxsweep.utils.settings import MAX_POPULATION, Probability

MAX_GENERATIONS = 1_000_000


class Population(NamedTuple):
    chromosomes: Words
    costs: Floats
    offspring: Words
    n_genes: int
    crossover: float
    mutation: float
    history_costs: Floats
    history_sse: Floats
    ranks_by_sse: bool
    generator: Words


@dataclass(frozen=True, kw_only=True)
class GeneticAlgorithm:
    population: Annotated[int, Ge(2), Le(MAX_POPULATION)] = 20
    generations: Annotated[int, Ge(1), Le(MAX_GENERATIONS)] = 20
    crossover: Probability = 0.6
    mutation: Probability = 0.01

    def expected_evaluations(self, n_candidates: int) -> float:
        return self.population * self.generations

    def search(self, evaluator: Evaluator, rng: np.random.Generator) -> Outcome:
        population = Population(
            chromosomes=evaluator.create_empty_masks(self.population),
            costs=np.empty(self.population),
            offspring=evaluator.create_empty_masks(self.population),
            n_genes=evaluator.n_candidates,
            crossover=float(self.crossover),
            mutation=float(self.mutation),
            history_costs=np.empty(self.generations),
            history_sse=np.empty(self.generations),
            ranks_by_sse=evaluator.problem.ranks_by_sse,
            generator=create_generator(rng),
        )
        scorer = evaluator.mask_scorer
        _initialise_population(scorer, evaluator.record, population)
        generations = self.evolve(scorer, evaluator.record, population)
        return Outcome(
            columns=_get_fittest_columns(scorer, population) if np.isfinite(population.costs).any() else None,
            history_costs=population.history_costs[:generations].copy(),
            history_sse=population.history_sse[:generations].copy(),
        )

    def evolve(self, scorer: Scorer, record: RunRecord, population: Population) -> int:
        """Evolve the initial population, and return the total number of generations."""
        raise NotImplementedError


@inlined
def apply_crossover(population: Population, a: Words, b: Words) -> None:
    """Apply one-point crossover to `a` and `b` with the crossover probability."""
    if population.n_genes < 2 or draw_uniform(population.generator) >= population.crossover:
        return
    point = 1 + draw_integer(population.generator, population.n_genes - 1)
    for word in range(point >> 6, len(a)):
        differing = a[word] ^ b[word]
        if word == point >> 6:
            differing &= ~((ONE << np.uint64(point & 63)) - ONE)
        a[word] ^= differing
        b[word] ^= differing


@inlined
def apply_mutation(population: Population, chromosome: Words) -> None:
    for gene in range(population.n_genes):
        if draw_uniform(population.generator) < population.mutation:
            flip_bit(chromosome, gene)


@subroutine
def find_fittest(population: Population) -> int:
    best = 0
    for i in range(1, len(population.costs)):
        if population.costs[i] < population.costs[best]:
            best = i
    return best


@subroutine
def record_generation(scorer: Scorer, population: Population, generation: int) -> None:
    best = find_fittest(population)
    cost, chosen = population.costs[best], scorer.chosen[: decode_mask(scorer, population.chromosomes[best])]
    sse = cost / scorer.weights[len(chosen)] if population.ranks_by_sse else compute_sse(scorer, chosen)
    population.history_costs[generation], population.history_sse[generation] = cost, sse


@kernel
def _initialise_population(scorer: Scorer, record: RunRecord, population: Population) -> None:
    for i in range(len(population.costs)):
        randomise_mask(population.generator, population.chromosomes[i], population.n_genes)
        population.costs[i] = evaluate_mask(scorer, record, population.chromosomes[i])
    record_generation(scorer, population, 0)


@kernel
def _get_fittest_columns(scorer: Scorer, population: Population) -> Ints:
    return scorer.chosen[: decode_mask(scorer, population.chromosomes[find_fittest(population)])].copy()
