"""The compiled part of `exchange`: forward and backward paths, descents by single moves, and restarts."""

from typing import Any

import numpy as np

from narxsweep.search.kernels.moves import find_best_swap
from narxsweep.search.kernels.random_numbers import draw_integer, draw_uniform
from narxsweep.search.kernels.run_record import TIE, get_remaining_budget
from narxsweep.search.kernels.steps import (
    TOLERANCE,
    StepwiseState,
    consume_budget,
    find_best_cost,
    find_best_size,
    get_current_cost,
    initialise_search,
    record_current_subset,
    restore_best_subset,
    select_forward,
    step_backward,
    step_forward,
)
from narxsweep.search.kernels.updated_qr import add_column, can_add, drop_column
from narxsweep.utils.jit import kernel, merged, subroutine

OVERSHOOT = 20  # terms that the forward path goes past its best size
# The search stops after enough hits: restarts that converge to the best model. Any other restart is a miss. Up to
# `REFERENCE_CANDIDATES` candidates, a miss counts as `MISS_WEIGHT` of a hit; with more candidates it counts more.
MISS_WEIGHT = 0.05
REFERENCE_CANDIDATES = 60
MAX_EXTRA_HIT_RATIO = 3.0  # with many misses, up to 1 + this many times as many hits are required
ADDS_FIRST: Any = np.True_  # a literal True would have Numba compile `_run_local_search` twice


@merged
def _step_swap(state: StepwiseState, threshold: float) -> bool:
    """Apply the best swap if the resulting cost is below `threshold`. Call after a rejected `step_backward`."""
    qr, size, n_forced = state.qr, state.qr.size[0], state.scorer.n_forced
    if not consume_budget(state, max(size - n_forced, 0) * max(len(qr.columns) - 1 - size, 1)):
        return False
    position, column, new_sse = find_best_swap(qr, n_forced)
    if position < 0 or new_sse * state.scorer.weights[size] >= threshold:
        return False
    drop_column(qr, position)
    if can_add(qr, column):
        add_column(qr, column)
    record_current_subset(state)
    return True


@subroutine
def _run_local_search(state: StepwiseState, adds_first: bool) -> None:
    """Apply improving moves until none is left. A drop that ties counts as improving, as it leaves fewer terms."""
    while True:
        previous_cost, size = get_current_cost(state), state.qr.size[0]
        threshold = previous_cost * (1 - TOLERANCE)
        moved = adds_first and step_forward(state, threshold)
        if not (moved or step_backward(state, previous_cost * (1 + TIE)) or _step_swap(state, threshold)):
            if adds_first:
                return
            adds_first = True
        elif get_current_cost(state) > previous_cost * (1 + TIE if state.qr.size[0] < size else 1 - TOLERANCE / 2):
            return  # the predicted gain was rounding error


@subroutine
def _perturb_subset(state: StepwiseState) -> None:
    """Drop random terms, usually marking most of them tabu, and add other random terms."""
    qr, n_forced = state.qr, state.scorer.n_forced
    n_free, uses_tabu = qr.size[0] - n_forced, draw_uniform(state.generator) < 0.8
    for _ in range(min(n_free, 1 + draw_integer(state.generator, n_free))):
        position = n_forced + draw_integer(state.generator, qr.size[0] - n_forced)
        qr.is_tabu[qr.chosen[position]] = uses_tabu and draw_uniform(state.generator) < 0.7
        drop_column(qr, position)
    # Enough to add terms together that only help jointly.
    for _ in range(draw_integer(state.generator, 2 * n_free + 10)):
        column = draw_integer(state.generator, len(qr.columns) - 1)
        if qr.size[0] < len(qr.chosen) and can_add(qr, column):
            add_column(qr, column)


@merged
def _restart_search(state: StepwiseState) -> None:
    """Perturb the subset and run a local search. Each option is random, as the best one depends on the problem."""
    if draw_uniform(state.generator) < 0.5:
        restore_best_subset(state, find_best_size(state))
    _perturb_subset(state)
    _run_local_search(state, draw_uniform(state.generator) < 0.5)
    for column in range(len(state.qr.is_tabu)):
        state.qr.is_tabu[column] = False
    _run_local_search(state, ADDS_FIRST)


@kernel
def search_stepwise(state: StepwiseState, restarts: int) -> None:
    initialise_search(state)
    select_forward(state, OVERSHOOT)
    while step_backward(state, np.inf):
        pass
    restore_best_subset(state, find_best_size(state))
    _run_local_search(state, ADDS_FIRST)
    # With more candidates, restarts cost more and converge to the same model less often.
    miss_weight = min(MISS_WEIGHT * max(len(state.qr.columns) / REFERENCE_CANDIDATES, 1.0) ** 2, 1.0)
    n_hits = n_misses = 0
    for _ in range(int(3 * restarts / miss_weight)):
        extra_hit_ratio = (1 - miss_weight) * MAX_EXTRA_HIT_RATIO * min(2 * n_misses / max(n_hits, 1), 1.0)
        if n_hits / (1 + extra_hit_ratio) + miss_weight * n_misses >= restarts or get_remaining_budget(
            state.record
        ) < len(state.qr.columns):
            break
        previous_cost = find_best_cost(state)
        _restart_search(state)
        if find_best_cost(state) < previous_cost * (1 - TOLERANCE):
            n_hits = n_misses = 0
        elif get_current_cost(state) <= previous_cost * (1 + TOLERANCE):
            n_hits += 1
        else:
            n_misses += 1
