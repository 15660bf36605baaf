"""The arrays with which compiled code scores subsets, and the least-squares fit of one subset."""

from typing import Any, NamedTuple

import numpy as np

from narxsweep.optimization.householder import reduce_subset
from narxsweep.optimization.least_squares import UnitColumns
from narxsweep.search.kernels.masks import ONE, count_bits, count_words, find_lowest_bit, has_bit
from narxsweep.utils.arrays import Floats, Ints, Words
from narxsweep.utils.jit import inlined, poll_signals, subroutine

MEMO_BITS = 16


class Costs(NamedTuple):
    """State shared by all runs on one problem: the triangular factor and the memoised costs."""

    triangle: Floats
    sse_unit: float  # converts the triangular factor's SSE to the user's units
    weights: Floats
    n_forced: int
    memo_masks: Words
    memo_costs: Floats  # zero where empty


class Scorer(NamedTuple):
    """A problem's `Costs`, followed by the scratch arrays of one run."""

    triangle: Floats
    sse_unit: float
    weights: Floats
    n_forced: int
    memo_masks: Words
    memo_costs: Floats
    objective: Any  # None for SSE·w(k), or one of the tuples that `subset_cost.COST_FUNCTIONS` lists
    chosen: Ints
    work: Floats
    pivots: Ints
    coefficients: Floats
    solves: Ints  # one element


def create_costs(factor: UnitColumns, output_scale: float, weights: Floats, n_forced: int) -> Costs:
    triangle, lengths = factor
    n_candidates = len(triangle) - 1
    n_slots = 1 << min(n_candidates, MEMO_BITS)
    return Costs(
        triangle=triangle,
        sse_unit=float((lengths[-1] * output_scale) ** 2),
        weights=weights,
        n_forced=n_forced,
        memo_masks=np.zeros((n_slots, count_words(n_candidates)), dtype=np.uint64),
        memo_costs=np.zeros(n_slots),
    )


def create_scorer(costs: Costs, objective: Any) -> Scorer:
    max_size = len(costs.weights) - 1
    return Scorer(
        *costs,
        objective=objective,
        chosen=np.empty(max_size, dtype=np.int64),
        work=np.empty((max_size + 1, costs.triangle.shape[1])),
        pivots=np.empty(max_size, dtype=np.int64),
        coefficients=np.empty(max_size),
        solves=np.zeros(1, dtype=np.int64),
    )


@subroutine
def decode_mask(scorer: Scorer, mask: Words) -> int:
    """Write the forced columns, then those of `mask`, to `chosen`, up to the size limit. Return their count."""
    size = scorer.n_forced
    for column in range(size):
        scorer.chosen[column] = column
    for word in range(len(mask)):
        bits = mask[word]
        while bits and size < len(scorer.chosen):
            column = 64 * word + find_lowest_bit(bits)
            bits &= bits - ONE
            scorer.chosen[size] = column
            size += column >= scorer.n_forced
    return size


@inlined
def count_terms(scorer: Scorer, mask: Words) -> np.uint64:
    """Return the count that `decode_mask` would return, without listing the columns."""
    size = count_bits(mask)
    for column in range(scorer.n_forced):
        size += not has_bit(mask, column)
    return np.uint64(min(size, len(scorer.chosen)))


@subroutine
def compute_sse(scorer: Scorer, chosen: Ints) -> float:
    if len(chosen) == 0:
        return np.inf  # the empty subset is never a result
    scorer.solves[0] += 1
    poll_signals(scorer.solves[0], len(chosen) ** 2 * scorer.triangle.shape[1])
    return reduce_subset(scorer.triangle, chosen, scorer.work, scorer.pivots) * scorer.sse_unit
