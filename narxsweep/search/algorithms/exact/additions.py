"""Enumeration of all ways to add a few terms to a model, at about a nanosecond per subset.

A subset's SSE exceeds a limit exactly when the cross-product matrix of its columns and the output, with the limit
subtracted from the output's diagonal entry, is positive definite. Subsets with a common prefix share their Cholesky
steps. The diagonal is first lowered by more than the rounding error, so positive pivots are a proof. Any other subset
is solved with full accuracy.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64 as u64  # an unsigned index spares the test for a negative one

from narxsweep.search.algorithms.exact.limits import set_limits
from narxsweep.search.algorithms.exact.rounding import EPSILON, MAX_COST_ROUNDING
from narxsweep.search.kernels.masks import flip_bit
from narxsweep.search.kernels.run_record import RunRecord, record_subset
from narxsweep.search.kernels.scorer import Scorer, decode_mask
from narxsweep.search.kernels.subset_cost import compute_cost
from narxsweep.utils.arrays import Floats, Ints, Words
from narxsweep.utils.jit import inlined, kernel, poll_signals, subroutine
from narxsweep.utils.vectors import copy_into

SUBSETS_PER_NODE = 50  # ruling out this many takes about as long as one node of the deletion tree
COLUMN_ROUNDING = 1e-15  # the error in a unit column once the kept terms are projected out


class Additions(NamedTuple):
    """One row for each number of terms added so far: the free terms' cross products with those projected out."""

    products: Floats  # above the diagonal
    tails: Floats  # the diagonal
    overlaps: Floats  # with the output
    sse: Floats
    added: Ints  # indices into `free`
    free: Ints
    kept: Words
    n_kept: int
    limits: Floats
    whole_front: bool
    mask: Words


def create_additions(
    projected: Floats, free: Ints, kept: Words, n_kept: int, max_added: int, whole_front: bool
) -> Additions:
    """Create the state for adding up to `max_added` (at least 2) terms. `projected` has `kept` projected out."""
    n, columns = len(free), projected[np.append(free, -1)]
    cross_products = columns @ columns.T
    shifted_diagonal = np.diag(cross_products) * (1 - (max_added + 1) * (columns.shape[1] + max_added + 3) * EPSILON)
    shifted_diagonal -= (max_added + 1) * COLUMN_ROUNDING**2 / MAX_COST_ROUNDING
    state = Additions(
        products=np.empty((max_added - 1, n, n)),
        tails=np.empty((max_added, n)),
        overlaps=np.empty((max_added, n)),
        sse=np.empty(max_added),
        added=np.full(max_added, -1),
        free=free,
        kept=kept,
        n_kept=n_kept,
        limits=np.empty(n_kept + max_added + 1),
        whole_front=whole_front,
        mask=kept.copy(),
    )
    state.products[0], state.tails[0], state.overlaps[0] = (
        cross_products[:n, :n],
        shifted_diagonal[:n],
        cross_products[n, :n],
    )
    state.sse[0] = shifted_diagonal[n]
    return state


@inlined
def _add_term(state: Additions, depth: int, term: int) -> None:
    """Apply one Cholesky step. After a non-positive pivot, no later pivot is positive."""
    n, pivot = len(state.free), state.tails[depth, term]
    reciprocal = 1.0 / pivot if pivot > 0.0 else np.nan
    pivot_row, overlap = state.products[depth, term], state.overlaps[depth, term]
    tails, overlaps = state.tails[depth], state.overlaps[depth]
    new_tails, new_overlaps = state.tails[depth + 1], state.overlaps[depth + 1]
    state.sse[depth + 1] = state.sse[depth] - overlap * overlap * reciprocal
    for j in range(u64(term + 1), u64(n)):
        new_tails[j] = tails[j] - pivot_row[j] * reciprocal * pivot_row[j]
        new_overlaps[j] = overlaps[j] - pivot_row[j] * reciprocal * overlap
    for i in range(term + 1, n if depth + 1 < len(state.products) else 0):
        ratio, row, new_row = pivot_row[i] * reciprocal, state.products[depth, i], state.products[depth + 1, i]
        for j in range(u64(i + 1), u64(n)):
            new_row[j] = row[j] - ratio * pivot_row[j]


@subroutine
def _solve_subset(scorer: Scorer, record: RunRecord, state: Additions, depth: int, last: int) -> None:
    copy_into(state.mask, state.kept)
    for term in state.added[:depth]:
        flip_bit(state.mask, state.free[term])
    flip_bit(state.mask, state.free[last])
    columns = scorer.chosen[: decode_mask(scorer, state.mask)]
    if record_subset(record, columns, compute_cost(scorer, columns)) or state.whole_front:
        set_limits(scorer, record, 0.0, state.whole_front, state.limits)


@inlined
def _is_ruled_out(tail: float, overlap: float, margin: float) -> bool:
    return (tail > 0.0) & (overlap * overlap < margin * tail)


@inlined
def _try_last_terms(scorer: Scorer, record: RunRecord, state: Additions, depth: int, first: int) -> int:
    """Try each term from `first` on as the last one. Return the work done, in units of subsets ruled out."""
    size, n = state.n_kept + depth + 1, len(state.free)
    tails, overlaps = state.tails[depth], state.overlaps[depth]
    margin, n_undecided, work = state.sse[depth] - state.limits[size] * (1 + 2 * MAX_COST_ROUNDING), 0, n - first + 20
    for j in range(u64(first), u64(n)):
        n_undecided += not _is_ruled_out(tails[j], overlaps[j], margin)
    for last in range(first, n if n_undecided else 0):
        if not _is_ruled_out(tails[last], overlaps[last], margin):
            _solve_subset(scorer, record, state, depth, last)
            margin = state.sse[depth] - state.limits[size] * (1 + 2 * MAX_COST_ROUNDING)
            work += SUBSETS_PER_NODE * (4 + size * size * scorer.triangle.shape[1] // 400)
    return work


@kernel
def try_additions(scorer: Scorer, record: RunRecord, state: Additions, max_nodes: int) -> tuple[int, bool]:
    """Enumerate the additions. Return the node count and whether all subsets were tried within `max_nodes`."""
    set_limits(scorer, record, 0.0, state.whole_front, state.limits)
    n, depth, step = len(state.free), 0, 0
    work = _try_last_terms(scorer, record, state, 0, depth)
    while depth >= 0 and work // SUBSETS_PER_NODE < max_nodes:
        term = state.added[depth] = state.added[depth] + 1
        if term >= n - 1:
            depth -= 1
            continue
        step += 1
        poll_signals(step, n)
        _add_term(state, depth, term)
        work += _try_last_terms(scorer, record, state, depth + 1, term + 1)
        if depth + 1 < len(state.products):
            depth += 1
            state.added[depth] = term
    return work // SUBSETS_PER_NODE, depth < 0
