"""The non-dominated sorting genetic algorithm NSGA-II (Deb et al. 2002), on a model's size and its error."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from narxsweep.search.evaluator import Evaluator, evaluate_rows
from narxsweep.search.kernels.run_record import RunRecord, get_remaining_budget
from narxsweep.search.kernels.scorer import Scorer
from narxsweep.utils.arrays import Bools, Floats, Ints, Words
from narxsweep.utils.jit import kernel, merged
from narxsweep.utils.settings import MAX_POPULATION, Count, Probability
from narxsweep.utils.vectors import copy_into

SIZE, ERROR = range(2)  # a point's coordinates
MAX_LOG_ERROR = np.log(np.finfo(float).max)


@dataclass(frozen=True, kw_only=True)
class NSGA2:
    """Binary tournaments, uniform crossover and bit mutation; parents and children survive by rank and crowding.

    Parameters
    ----------
    population : int, default 50
        Number of individuals.
    generations : int, default 200
        Number of generations.
    crossover : float, default 0.9
        Probability that a child has two parents.
    mutation : float or None, default None
        Probability that each bit flips. None flips one bit on average.
    """

    population: Annotated[int, Ge(2), Le(MAX_POPULATION)] = 50
    generations: Count = 200
    crossover: Probability = 0.9
    mutation: Probability | None = None

    def expected_evaluations(self, n_candidates: int) -> float:
        return self.population * self.generations

    def search(self, evaluator: Evaluator, rng: np.random.Generator) -> None:
        shape = self.population, evaluator.n_candidates
        mutation = 1 / evaluator.n_candidates if self.mutation is None else self.mutation
        # Bits drawn with p = 0.5 would give every member about half of the candidates, so each has its own density.
        members = rng.random(shape) < rng.random((self.population, 1)) * evaluator.problem.design.max_terms / shape[1]
        rates, mask = (float(self.crossover), float(mutation)), evaluator.create_empty_masks(1)[0]
        _evolve(evaluator.mask_scorer, evaluator.record, rng, members, mask, self.generations, *rates)


def evaluate_size_and_error(evaluator: Evaluator, masks: Bools) -> Floats:
    """Evaluate `masks`, and return each one's size and log error."""
    points = np.empty((len(masks), 2))
    _compute_points(
        evaluator.scorer.weights, evaluator.scorer.n_forced, np.ascontiguousarray(masks), evaluator(masks), points
    )
    return points


@kernel
def _compute_points(weights: Floats, n_forced: int, members: Bools, costs: Floats, points: Floats) -> None:
    """Fill `points` with each member's size and log error. An infinite cost is worst in both."""
    for i in range(len(members)):
        size = n_forced
        for is_selected in members[i, n_forced:]:
            size += is_selected
        size = min(size, len(weights) - 1)
        is_finite = costs[i] < np.inf
        points[i, SIZE] = size if is_finite else len(weights)
        points[i, ERROR] = np.log(costs[i] / weights[size]) if is_finite else MAX_LOG_ERROR


@merged
def _sort_by_keys(order: Ints, keys: Floats) -> Ints:
    """Return `order`, stably sorted by its members' `keys`."""
    return order[np.argsort(keys[order], kind="mergesort")]


@merged
def _compute_ranks(errors: Floats, by_size: Ints) -> Floats:
    """Return each point's rank: the first front whose errors so far all exceed its own."""
    ranks, min_errors = np.empty(len(errors)), np.full(len(errors), np.inf)
    for point in by_size:
        rank = np.searchsorted(min_errors, errors[point], side="right")
        ranks[point], min_errors[rank] = rank, errors[point]
    return ranks


@merged
def _compute_crowding(points: Floats, ranks: Floats, front_order: Ints) -> Floats:
    """Return each point's crowding distance, negated so that lower is better."""
    crowding, start = np.full(len(points), -np.inf), 0
    for stop in range(1, len(points) + 1):
        if stop == len(points) or ranks[front_order[stop]] != ranks[front_order[start]]:
            first, last = points[front_order[start]], points[front_order[stop - 1]]
            for position in range(start + 1, stop - 1):
                before, after, distance = points[front_order[position - 1]], points[front_order[position + 1]], 0.0
                for axis in SIZE, ERROR:
                    distance += (after[axis] - before[axis]) / (last[axis] - first[axis])
                crowding[front_order[position]] = -distance
            start = stop
    return crowding


@kernel
def sort_by_rank_and_crowding(points: Floats) -> Ints:
    """Return the points' indices, best first. A duplicate ranks lower, so duplicates cannot fill the population."""
    by_size = _sort_by_keys(_sort_by_keys(np.arange(len(points)), points[:, ERROR]), points[:, SIZE])
    ranks = _compute_ranks(points[:, ERROR], by_size)
    front_order = _sort_by_keys(by_size, ranks)
    return _sort_by_keys(_sort_by_keys(front_order, _compute_crowding(points, ranks, front_order)), ranks)


@merged
def _create_offspring(
    rng: np.random.Generator, parents: Bools, children: Bools, crossover: float, mutation: float
) -> None:
    """Fill `children`. `parents` is sorted best first, so the lower index wins a tournament."""
    size, n_genes = parents.shape
    entrants = rng.integers(0, size, (2, 2, size))
    crossover_mask = rng.integers(0, 2, (size, n_genes), np.bool_)
    draws = rng.random((size, 1))
    for i in range(size):
        first_parent = parents[min(entrants[0, 0, i], entrants[1, 0, i])]
        second_parent = parents[min(entrants[0, 1, i], entrants[1, 1, i])] if draws[i, 0] < crossover else first_parent
        for gene in range(n_genes):
            inherited = crossover_mask[i, gene] & second_parent[gene] | ~crossover_mask[i, gene] & first_parent[gene]
            children[i, gene] = inherited ^ (rng.random() < mutation)


@kernel
def _evolve(
    scorer: Scorer,
    record: RunRecord,
    rng: np.random.Generator,
    children: Bools,
    mask: Words,
    generations: int,
    crossover: float,
    mutation: float,
) -> None:
    """Evolve from the first generation in `children`. `points` holds the parents' rows, then the children's."""
    size = len(children)
    parents, survivors, costs = np.empty_like(children), np.empty_like(children), np.empty(size)
    points, surviving_points = np.empty((2 * size, 2)), np.empty((2 * size, 2))
    for generation in range(generations):
        evaluate_rows(scorer, record, children, mask, costs)
        if get_remaining_budget(record) <= 0:
            break
        _compute_points(scorer.weights, scorer.n_forced, children, costs, points[size:])
        first = 0 if generation else size  # generation 0 has no parents
        for position, index in enumerate(sort_by_rank_and_crowding(points[first:])[:size]):
            survivor = first + index
            copy_into(survivors[position], parents[survivor] if survivor < size else children[survivor - size])
            copy_into(surviving_points[position], points[survivor])
        parents, survivors, points, surviving_points = survivors, parents, surviving_points, points
        _create_offspring(rng, parents, children, crossover, mutation)
