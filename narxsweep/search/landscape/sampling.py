"""The sampled landscape: descents from random subsets, and parallel tempering for the inclusion probabilities."""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from narxsweep.search.kernels.random_numbers import create_generator
from narxsweep.search.kernels.subset_cost import compute_subset_cost
from narxsweep.search.landscape.chains import descend, factor_subset, get_cost, run_sweeps
from narxsweep.search.landscape.result import NEAR_OPTIMAL_MARGIN, Landscape, summarise_inclusion, tabulate_models
from narxsweep.search.problem import Problem
from narxsweep.utils.arrays import Bools, Floats
from narxsweep.utils.progress import begin_stage
from narxsweep.utils.tolerances import SUCCESS_TOLERANCE

INVERSE_TEMPERATURES = np.geomspace(1, 0.05, 6)  # of the fit alone, so that hot chains keep small models
SWEEPS_PER_EXCHANGE = 8
REFACTOR_ROUNDS = 50  # after this many exchanges the factorisations are rebuilt, so that rounding does not accumulate
N_CHAINS, N_BATCHES = 2, 10  # batches per chain, for the standard errors
BURN_IN_FRACTION = 0.1
SAMPLES_PER_DESCENT = 40
TARGET_STANDARD_ERROR, MAX_EXTENSIONS = 0.007, 12  # of any probability; each extension draws `n_samples` more


def sample_landscape(problem: Problem, n_samples: int, rng: np.random.Generator) -> Landscape:
    begin_stage("descending from random subsets")
    n_candidates, starts, ends = problem.n_candidates, [], []
    for _ in range(n_samples // SAMPLES_PER_DESCENT):
        qr = factor_subset(problem, _draw_subset(problem, rng))
        starts.append((qr.is_chosen[:-1].copy(), get_cost(problem, qr)))
        descend(qr, problem.weights, problem.costs.n_forced)
        ends.append(qr.is_chosen[:-1])
    begin_stage("sampling subsets by their weight")
    chains, standard_errors = _sample_until_precise(problem, ends[:N_CHAINS], n_samples, rng)
    visited, counts = _count_distinct(chains.reshape(-1, n_candidates))
    visited_costs, probabilities = _compute_costs(problem, visited), counts / counts.sum()
    inclusion, substitutes = summarise_inclusion(problem, visited, probabilities)

    descend(best := factor_subset(problem, visited[visited_costs.argmin()]), problem.weights, problem.costs.n_forced)
    optima, hits = _count_distinct(np.array([*ends, best.is_chosen[:-1]]))
    hits -= (optima == best.is_chosen[:-1]).all(axis=1)
    costs = _compute_costs(problem, optima)
    n_hits, n_descents = int(hits[costs <= costs.min() * (1 + SUCCESS_TOLERANCE)].sum()), len(ends)
    # Clopper and Pearson's interval for the basin, and Fisher's for the correlation.
    limits = betaincinv([n_hits, n_hits + 1], [n_descents - n_hits + 1, n_descents - n_hits], [0.025, 0.975])
    distances = [np.sum(mask != optima[costs.argmin()]) for mask, _ in starts]
    with np.errstate(all="ignore"):
        correlation = float(np.corrcoef(np.log([cost for _, cost in starts]), distances)[0, 1])
        low, high = np.tanh(np.arctanh(correlation) + np.array([-1.96, 1.96]) / np.sqrt(n_descents - 3)).tolist()
    is_near = problem.n_rows * np.log(visited_costs / costs.min()) <= NEAR_OPTIMAL_MARGIN
    return Landscape(
        is_exact=False,
        n_local_optima=len(optima),
        local_optima=tabulate_models(problem, optima, costs, basin_share=hits / n_descents),
        global_basin_share=n_hits / n_descents,
        global_basin_interval=(float(limits[0]) if n_hits else 0.0, float(limits[1]) if n_hits < n_descents else 1.0),
        fitness_distance_correlation=correlation,
        correlation_interval=(low, high),
        near_optimal_models=tabulate_models(
            problem, visited[is_near], visited_costs[is_near], probability=probabilities[is_near]
        ),
        inclusion_probabilities=inclusion,
        inclusion_errors=pd.Series(standard_errors, inclusion.index),
        r_hat=_compute_r_hat(chains),
        substitutes=substitutes,
    )


def _draw_subset(problem: Problem, rng: np.random.Generator) -> Bools:
    """Return a uniform subset, cut down at random if it has more terms than the rows allow."""
    n_forced, mask = problem.costs.n_forced, np.zeros(problem.n_candidates, np.bool_)
    size = min(rng.binomial(len(mask) - n_forced, 0.5), problem.design.max_terms - n_forced)
    mask[n_forced + rng.choice(len(mask) - n_forced, size, replace=False)] = True
    return mask


def _sample_until_precise(
    problem: Problem, starts: list[Bools], n_samples: int, rng: np.random.Generator
) -> tuple[Bools, Floats]:
    """Return each chain's samples, and the standard errors of the probabilities from batch means."""
    n_rounds, iterators = (
        n_samples // (N_CHAINS * SWEEPS_PER_EXCHANGE),
        [_iterate_chain(problem, s, rng) for s in starts],
    )
    iterators = [islice(each, int(BURN_IN_FRACTION * n_rounds), None) for each in iterators]
    chains = np.empty((N_CHAINS, 0, problem.n_candidates), np.bool_)
    for _ in range(MAX_EXTENSIONS):
        chains = np.hstack([chains, [np.vstack(list(islice(each, n_rounds))) for each in iterators]])
        means = np.array([batch.mean(axis=0) for chain in chains for batch in np.array_split(chain, N_BATCHES)])
        if (standard_errors := means.std(axis=0, ddof=1) / np.sqrt(len(means))).max() < TARGET_STANDARD_ERROR:
            break
    return chains, standard_errors


def _iterate_chain(problem: Problem, start: Bools, rng: np.random.Generator) -> Iterator[Bools]:
    """Yield the samples of the coldest replica between two exchanges."""
    exponents, penalties = problem.n_rows / 2 * INVERSE_TEMPERATURES, problem.n_rows / 2 * np.log(problem.weights)
    replicas, generator = [factor_subset(problem, start) for _ in exponents], create_generator(rng)
    for index in count():
        masks = np.empty((SWEEPS_PER_EXCHANGE, len(start)), np.bool_)
        if index % REFACTOR_ROUNDS == 0:
            replicas = [factor_subset(problem, qr.is_chosen[:-1]) for qr in replicas]
        for qr, exponent in zip(replicas[::-1], exponents[::-1].tolist(), strict=True):  # the coldest writes last
            run_sweeps(qr, penalties, exponent, problem.costs.n_forced, generator, masks)
        log_sses = np.log([get_cost(problem, qr) / problem.weights[qr.size[0]] for qr in replicas])
        for i in range(index % 2, len(replicas) - 1, 2):
            if -rng.exponential() < (exponents[i] - exponents[i + 1]) * (log_sses[i] - log_sses[i + 1]):
                replicas[i], replicas[i + 1] = replicas[i + 1], replicas[i]
        yield masks


def _count_distinct(masks: Bools) -> tuple[Bools, np.ndarray]:
    _, indices, counts = np.unique(np.packbits(masks, axis=1), axis=0, return_index=True, return_counts=True)
    return masks[indices], counts


def _compute_costs(problem: Problem, masks: Bools) -> Floats:
    scorer = problem.create_scorer()
    return np.array([compute_subset_cost(scorer, np.flatnonzero(mask)) for mask in masks])


def _compute_r_hat(chains: Bools) -> float:
    """Return the largest split R-hat (Gelman and Rubin). A term that is nearly always in or out is not counted."""
    means = np.array([half.mean(axis=0) for chain in chains for half in np.array_split(chain, 2)])
    within, between = (means * (1 - means)).mean(axis=0), means.var(axis=0, ddof=1)
    return float(np.sqrt(1 + between / np.maximum(within, 0.01)).max())
