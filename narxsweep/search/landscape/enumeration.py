"""The exact landscape. Bit j of a subset's index stands for the j-th candidate that is not forced."""

import numpy as np

from narxsweep.optimization.householder import DEPENDENCE_TOLERANCE, SSE_FLOOR
from narxsweep.search.landscape.result import (
    MAX_LISTED_MODELS,
    NEAR_OPTIMAL_MARGIN,
    Landscape,
    summarise_inclusion,
    tabulate_models,
)
from narxsweep.search.problem import Problem
from narxsweep.utils.arrays import Bools, Floats, Ints
from narxsweep.utils.jit import kernel, poll_signals
from narxsweep.utils.tolerances import SUCCESS_TOLERANCE
from narxsweep.utils.vectors import dot

NEGLIGIBLE_WEIGHT = 1e-13  # summed over all the subsets that are left out
TIE = 1e-12  # costs within this relative difference are equal, as those of identical columns are


def enumerate_landscape(problem: Problem) -> Landscape:
    n_forced, n_free = problem.costs.n_forced, problem.n_candidates - problem.costs.n_forced
    costs, sizes = np.empty(1 << n_free), np.bitwise_count(np.arange(1 << n_free)) + np.int64(n_forced)
    _enumerate_sses(np.ascontiguousarray(problem.costs.triangle[n_forced:, n_forced:]), costs)
    weights = np.append(problem.weights, np.full(problem.n_candidates, np.inf))
    costs *= problem.costs.sse_unit * np.where(sizes > 0, weights[sizes], np.inf)
    ends, is_optimum, is_valid = np.arange(len(costs)), np.zeros(len(costs), np.bool_), np.isfinite(costs)
    _find_descent_ends(costs, n_free, ends, is_optimum)
    basin_shares = np.bincount(ends[is_valid], minlength=len(costs)) / is_valid.sum()

    def decode(indices: Ints) -> Bools:
        bits = np.unpackbits(indices.astype("<u4").view(np.uint8).reshape(-1, 4), axis=1, bitorder="little")
        return np.hstack([np.ones((len(indices), n_forced), np.bool_), bits[:, :n_free].view(np.bool_)])

    best = int(costs.argmin())
    excesses = problem.n_rows * np.log(costs / costs[best])
    probabilities = np.exp(-excesses / 2)
    probabilities /= probabilities.sum()
    weighty = np.flatnonzero(probabilities > NEGLIGIBLE_WEIGHT / len(costs))
    inclusion, substitutes = summarise_inclusion(problem, decode(weighty), probabilities[weighty])
    optima, near = np.flatnonzero(is_optimum), np.flatnonzero(excesses <= NEAR_OPTIMAL_MARGIN)
    near = near[np.argsort(costs[near], kind="stable")[:MAX_LISTED_MODELS]]
    global_share = float(basin_shares[costs <= costs[best] * (1 + SUCCESS_TOLERANCE)].sum())
    with np.errstate(all="ignore"):
        distances = np.bitwise_count(np.flatnonzero(is_valid) ^ best)
        correlation = float(np.corrcoef(excesses[is_valid], distances)[0, 1]) if len(distances) > 1 else np.nan
    return Landscape(
        is_exact=True,
        n_local_optima=len(optima),
        local_optima=tabulate_models(problem, decode(optima), costs[optima], basin_share=basin_shares[optima]),
        global_basin_share=global_share,
        global_basin_interval=(global_share, global_share),
        fitness_distance_correlation=correlation,
        correlation_interval=(correlation, correlation),
        near_optimal_models=tabulate_models(problem, decode(near), costs[near], probability=probabilities[near]),
        inclusion_probabilities=inclusion,
        inclusion_errors=0 * inclusion,
        r_hat=1.0,
        substitutes=substitutes,
    )


@kernel
def _enumerate_sses(columns: Floats, sses: Floats) -> None:
    """Visit the subsets depth first. Each level holds the later columns, orthogonalised by modified Gram-Schmidt."""
    n_free, n_rows = len(columns) - 1, columns.shape[1]
    levels, added = np.empty((n_free + 1, n_free + 1, n_rows)), np.empty(n_free + 1, np.int64)
    for j in range(n_free + 1):
        for row in range(n_rows):
            levels[0, j, row] = columns[j, row]
    sses[0] = max(dot(columns[n_free], columns[n_free]), SSE_FLOOR)
    depth, column, subset, n_visited = 0, 0, 0, 0
    while depth or column < n_free:
        if column == n_free:
            depth -= 1
            subset, column = subset ^ 1 << added[depth], added[depth] + 1
            continue
        axis = levels[depth, column]
        squared_length = dot(axis, axis)
        for later in range(column + 1, n_free + 1):
            gain = dot(axis, levels[depth, later]) / squared_length if squared_length > DEPENDENCE_TOLERANCE else 0.0
            for row in range(n_rows):
                levels[depth + 1, later, row] = levels[depth, later, row] - gain * axis[row]
        added[depth], subset, depth, column = column, subset | 1 << column, depth + 1, column + 1
        sses[subset] = max(dot(levels[depth, n_free], levels[depth, n_free]), SSE_FLOOR)
        n_visited += 1
        poll_signals(n_visited, 4 * n_rows)


@kernel
def _find_descent_ends(costs: Floats, n_bits: int, ends: Ints, is_optimum: Bools) -> None:
    """Set `ends` to where steepest descent stops. A subset that only ties with a neighbour is no optimum."""
    for subset in range(len(costs)):
        best, least = subset, np.inf
        for bit in range(n_bits):
            if costs[subset ^ 1 << bit] < least * (1 - TIE):
                best, least = subset ^ 1 << bit, costs[subset ^ 1 << bit]
        ends[subset] = best if least < costs[subset] * (1 - TIE) else subset
        is_optimum[subset] = costs[subset] < least * (1 - TIE)
    for subset in range(len(costs)):
        end = ends[subset]
        while ends[end] != end:
            end = ends[end]
        ends[subset] = end
