"""Steepest descent and Gibbs sampling of subsets, on an updated QR factorisation."""

import numpy as np

from narxsweep.optimization.householder import SSE_FLOOR
from narxsweep.search.kernels.moves import find_best_addition, find_best_removal
from narxsweep.search.kernels.random_numbers import build_roulette_wheel, draw_integer, draw_uniform, select_by_roulette
from narxsweep.search.kernels.updated_qr import (
    COEFFICIENTS,
    VARIANCES,
    UpdatedQR,
    add_column,
    can_add,
    create_empty_qr,
    drop_column,
    get_sse,
    initialise_columns,
)
from narxsweep.search.problem import Problem
from narxsweep.utils.arrays import Bools, Floats, Words
from narxsweep.utils.jit import inlined, kernel

MIN_LOG_ODDS = -25.0  # a less likely flip is never drawn


def factor_subset(problem: Problem, mask: Bools) -> UpdatedQR:
    """Return the factorisation of the forced columns and those in `mask`, without any that depend on earlier ones."""
    qr = create_empty_qr(problem.costs.triangle, len(problem.weights) - 1)
    _add_columns(qr, mask | (np.arange(len(mask)) < problem.costs.n_forced))
    return qr


def get_cost(problem: Problem, qr: UpdatedQR) -> float:
    return max(qr.tails[-1], SSE_FLOOR) * problem.costs.sse_unit * problem.weights[qr.size[0]]


@kernel
def _add_columns(qr: UpdatedQR, mask: Bools) -> None:
    initialise_columns(qr)
    for column in range(len(mask)):
        if mask[column] and can_add(qr, column) and qr.size[0] < len(qr.chosen):
            add_column(qr, column)
    if qr.size[0] == 0:  # the empty subset is no model
        add_column(qr, find_best_addition(qr)[0])


@kernel
def descend(qr: UpdatedQR, weights: Floats, n_forced: int) -> None:
    """Add or drop the term that lowers the cost most, until none does."""
    while True:
        size = qr.size[0]
        column, added_sse = find_best_addition(qr)
        position, dropped_sse = find_best_removal(qr, n_forced)
        added = added_sse * weights[size + 1] if size < len(qr.chosen) else np.inf
        dropped = dropped_sse * weights[size - 1] if size > 1 else np.inf
        if not min(added, dropped) < get_sse(qr) * weights[size] * (1 - 1e-10):
            return
        if dropped <= added:
            drop_column(qr, position)
        else:
            add_column(qr, column)


@inlined
def _get_sse_with(qr: UpdatedQR, column: int) -> float:
    return max(get_sse(qr) - qr.overlaps[column] ** 2 / qr.tails[column], SSE_FLOOR)


@kernel
def run_sweeps(
    qr: UpdatedQR, penalties: Floats, exponent: float, n_forced: int, generator: Words, masks: Bools
) -> None:
    """Sample subsets with the weight SSE^-exponent · exp(-penalties[size]), and store one per row of `masks`.

    A sweep offers to add or drop each term in turn, and then replaces one term by a draw among all the others.
    """
    n_candidates = masks.shape[1]
    inverse_weights, wheel = np.empty(n_candidates), np.empty(n_candidates)
    for sweep in range(len(masks)):
        has_removals = False
        for column in range(n_forced, n_candidates):
            size, position = qr.size[0], 0
            if qr.is_chosen[column] and size > 1:
                if not has_removals:
                    has_removals = find_best_removal(qr, n_forced)[0] >= 0
                while qr.chosen[position] != column:
                    position += 1
                increase = qr.scratch[COEFFICIENTS, position] ** 2 / qr.scratch[VARIANCES, position]
                new_size, new_sse = size - 1, max(qr.tails[n_candidates] + increase, SSE_FLOOR)
            elif can_add(qr, column) and size < len(qr.chosen):
                new_size, new_sse = size + 1, _get_sse_with(qr, column)
            else:
                continue
            log_odds = penalties[size] - penalties[new_size] - exponent * np.log(new_sse / get_sse(qr))
            if log_odds > MIN_LOG_ODDS and draw_uniform(generator) * (1 + np.exp(-log_odds)) < 1:
                has_removals = False
                if new_size < size:
                    drop_column(qr, position)
                else:
                    add_column(qr, column)
        if qr.size[0] > n_forced:
            drop_column(qr, n_forced + draw_integer(generator, qr.size[0] - n_forced))
            least_sse = find_best_addition(qr)[1]
            for column in range(n_candidates):
                inverse_weights[column] = (
                    (_get_sse_with(qr, column) / least_sse) ** exponent if can_add(qr, column) else np.inf
                )
            build_roulette_wheel(inverse_weights, wheel)
            add_column(qr, select_by_roulette(generator, wheel))
        for column in range(n_candidates):
            masks[sweep, column] = qr.is_chosen[column]
