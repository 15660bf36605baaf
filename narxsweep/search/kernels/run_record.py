"""The record of one run: its evaluations, its best subset, each improvement, and the best subset of each size."""

from typing import NamedTuple

import numpy as np

from narxsweep.search.kernels.masks import count_words, fill_mask, masks_equal
from narxsweep.search.kernels.scorer import Scorer, count_terms, decode_mask
from narxsweep.search.kernels.subset_cost import get_memoised_cost
from narxsweep.utils.arrays import Floats, Ints, Words
from narxsweep.utils.jit import inlined, poll_signals, subroutine
from narxsweep.utils.vectors import copy_into

TIE = 1e-11  # costs this close differ only by rounding
TRACE_CAPACITY = 8192
UNLIMITED = 2**62

# Indices into `RunRecord.counts`.
EVALUATIONS, BUDGET, IMPROVEMENTS, BEST_SIZE = range(4)


class RunRecord(NamedTuple):
    counts: Ints
    best_cost: Floats  # one element
    best_columns: Ints
    best_mask: Words
    trace_evaluations: Ints
    trace_costs: Floats
    costs_by_size: Floats  # infinite for a size that has not been evaluated
    masks_by_size: Words


def create_record(n_candidates: int, max_size: int, budget: int | None) -> RunRecord:
    return RunRecord(
        counts=np.array([0, budget or UNLIMITED, 0, 0]),
        best_cost=np.full(1, np.inf),
        best_columns=np.empty(n_candidates, dtype=np.int64),
        best_mask=np.zeros(count_words(n_candidates), dtype=np.uint64),
        trace_evaluations=np.empty(TRACE_CAPACITY, dtype=np.int64),
        trace_costs=np.empty(TRACE_CAPACITY),
        costs_by_size=np.full(max_size + 1, np.inf),
        masks_by_size=np.zeros((max_size + 1, count_words(n_candidates)), dtype=np.uint64),
    )


@inlined
def get_remaining_budget(record: RunRecord) -> int:
    return record.counts[BUDGET] - record.counts[EVALUATIONS]


@inlined
def evaluate_mask(scorer: Scorer, record: RunRecord, mask: Words) -> float:
    """Count one evaluation and return the mask's cost. Past the budget, every cost is infinite."""
    if get_remaining_budget(record) <= 0:
        return np.inf
    record.counts[EVALUATIONS] += 1
    poll_signals(record.counts[EVALUATIONS], 128 * len(mask))
    cost = get_memoised_cost(scorer, mask)
    may_be_best = cost <= record.best_cost[0] * (1 + TIE) and not masks_equal(mask, record.best_mask)
    if may_be_best or cost < record.costs_by_size[count_terms(scorer, mask)]:
        if record_subset(record, scorer.chosen[: decode_mask(scorer, mask)], cost):
            copy_into(record.best_mask, mask)
    return cost


@subroutine
def record_subset(record: RunRecord, columns: Ints, cost: float) -> bool:
    """Record the ascending `columns` and return True if they are the new best.

    Ties are broken by fewer terms, then by lower indices.
    """
    if cost < record.costs_by_size[len(columns)]:
        record.costs_by_size[len(columns)] = cost
        fill_mask(record.masks_by_size[len(columns)], columns)
    best = record.best_cost[0]
    if cost < best * (1 - TIE):
        entry = min(record.counts[IMPROVEMENTS], TRACE_CAPACITY - 1)  # a full trace overwrites its last entry
        record.trace_evaluations[entry], record.trace_costs[entry] = record.counts[EVALUATIONS], cost
        record.counts[IMPROVEMENTS] = entry + 1
        record.best_cost[0] = cost
    elif cost > best * (1 + TIE) or not _precedes(columns, record.best_columns[: record.counts[BEST_SIZE]]):
        return False
    copy_into(record.best_columns, columns)
    record.counts[BEST_SIZE] = len(columns)
    return True


@inlined
def _precedes(columns: Ints, others: Ints) -> bool:
    if len(columns) != len(others):
        return len(columns) < len(others)
    for i in range(len(columns)):
        if columns[i] != others[i]:
            return columns[i] < others[i]
    return False
