"""The steps of a stepwise search: adding and dropping terms on an updated factorisation, counted and recorded."""

from typing import NamedTuple

import numpy as np

from narxsweep.search.kernels.masks import fill_mask, has_bit, unpack_masks
from narxsweep.search.kernels.moves import find_best_addition, find_best_removal
from narxsweep.search.kernels.run_record import EVALUATIONS, TIE, RunRecord, get_remaining_budget, record_subset
from narxsweep.search.kernels.scorer import Scorer, decode_mask
from narxsweep.search.kernels.subset_cost import compute_cost
from narxsweep.search.kernels.updated_qr import UpdatedQR, add_column, can_add, drop_column, get_sse, initialise_columns
from narxsweep.utils.arrays import Floats, Words
from narxsweep.utils.jit import inlined, merged, poll_signals, subroutine

TOLERANCE = 1e-10  # minimum relative gain that counts as an improvement


class BestBySize(NamedTuple):
    """For each size, the minimum SSE found, as a fraction of Σy², and its subset."""

    sse: Floats
    masks: Words

    def columns(self, size: int) -> tuple[int, ...]:
        return tuple(np.flatnonzero(unpack_masks(self.masks[size], 64 * self.masks.shape[1])).tolist())


class StepwiseState(NamedTuple):
    qr: UpdatedQR
    front: BestBySize
    scorer: Scorer
    record: RunRecord
    generator: Words


@inlined
def get_current_cost(state: StepwiseState) -> float:
    return get_sse(state.qr) * state.scorer.weights[state.qr.size[0]] if state.qr.size[0] else np.inf


@inlined
def consume_budget(state: StepwiseState, evaluations: int) -> bool:
    if get_remaining_budget(state.record) < evaluations:
        return False
    state.record.counts[EVALUATIONS] += evaluations
    state.scorer.solves[0] += 1
    poll_signals(state.scorer.solves[0], state.qr.columns.size)
    return True


@subroutine
def find_best_size(state: StepwiseState) -> int:
    best, weights = 0, state.scorer.weights
    for size in range(1, len(state.front.sse)):
        if state.front.sse[size] * weights[size] < state.front.sse[best] * weights[best] * (1 - TIE):
            best = size
    return best


@subroutine
def find_best_cost(state: StepwiseState) -> float:
    size = find_best_size(state)
    return state.front.sse[size] * state.scorer.weights[size]


@merged
def record_current_subset(state: StepwiseState) -> None:
    size = state.qr.size[0]
    if size and get_sse(state.qr) < state.front.sse[size] * (1 - TOLERANCE):
        _update_front(state)


@subroutine
def _update_front(state: StepwiseState) -> None:
    qr, scorer, size = state.qr, state.scorer, state.qr.size[0]
    state.front.sse[size], mask = get_sse(qr), state.front.masks[size]
    fill_mask(mask, qr.chosen[:size])
    if get_current_cost(state) * scorer.sse_unit <= state.record.best_cost[0] * (1 + 1e-6):
        columns = scorer.chosen[: decode_mask(scorer, mask)]
        record_subset(state.record, columns, compute_cost(scorer, columns))


@merged
def step_forward(state: StepwiseState, threshold: float) -> bool:
    """Add the best term if the resulting cost is below `threshold`."""
    qr, size = state.qr, state.qr.size[0]
    if size == len(qr.chosen) or not consume_budget(state, len(qr.columns) - 1 - size):
        return False
    column, new_sse = find_best_addition(qr)
    if column < 0 or new_sse * state.scorer.weights[size + 1] >= threshold:
        return False
    add_column(qr, column)
    record_current_subset(state)
    return True


@merged
def step_backward(state: StepwiseState, threshold: float) -> bool:
    """Drop the least useful term if the resulting cost is below `threshold`."""
    qr, size, n_forced = state.qr, state.qr.size[0], state.scorer.n_forced
    if not consume_budget(state, size - n_forced):
        return False
    position, new_sse = find_best_removal(qr, n_forced)
    if position < 0 or size == 1 or new_sse * state.scorer.weights[size - 1] >= threshold:
        return False
    drop_column(qr, position)
    record_current_subset(state)
    return True


@subroutine
def restore_best_subset(state: StepwiseState, size: int) -> None:
    """Set the chosen terms to the best subset of `size` terms, or to the forced terms if `size` is 0."""
    qr, mask = state.qr, state.front.masks[size]
    for position in range(qr.size[0] - 1, state.scorer.n_forced - 1, -1):
        if not has_bit(mask, qr.chosen[position]):
            drop_column(qr, position)
    for column in range(len(qr.columns) - 1):
        if has_bit(mask, column) and can_add(qr, column):
            add_column(qr, column)


@merged
def initialise_search(state: StepwiseState) -> None:
    """Initialise the factorisation with the forced terms."""
    initialise_columns(state.qr)
    for column in range(state.scorer.n_forced):
        add_column(state.qr, column)
    if state.scorer.n_forced and consume_budget(state, 1):
        record_current_subset(state)


@merged
def select_forward(state: StepwiseState, patience: int) -> None:
    """Run forward selection until the model has `patience` more terms than the best one."""
    while state.qr.size[0] < find_best_size(state) + patience and step_forward(state, np.inf):
        pass
