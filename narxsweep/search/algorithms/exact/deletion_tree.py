"""Branch and bound on a well-conditioned set of free terms, by deleting them one at a time.

With V the inverse cross-product matrix and b the coefficients, deleting term j increases the SSE by b_j²/V_jj, and
changes V and b by a rank-one update. A node sorts its free terms by that increase, in descending order; its child r
deletes the r-th and keeps all before it. So every subset under the child has at least that SSE and at least that many
terms, which bounds its cost.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64 as u64  # an unsigned index spares the test for a negative one

from narxsweep.search.algorithms.exact.limits import set_limits
from narxsweep.search.kernels.masks import ONE, flip_bit
from narxsweep.search.kernels.run_record import RunRecord, record_subset
from narxsweep.search.kernels.scorer import Scorer, decode_mask
from narxsweep.search.kernels.subset_cost import compute_cost
from narxsweep.utils.arrays import Floats, Ints, Words
from narxsweep.utils.jit import inlined, kernel, subroutine
from narxsweep.utils.vectors import copy_into

RATIO, COEFFICIENT, INCREASE = range(3)  # the rows of `Tree.unsorted`
CELLS_PER_NODE = 128  # updating this many entries of V counts as one more node


class Tree(NamedTuple):
    """The path from the root, one row for each depth. Terms are in sorted order."""

    inverse: Floats  # the upper triangle of V
    coefficients: Floats
    increases: Floats
    columns: Ints
    sse: Floats
    n_kept: Ints
    n_free: Ints
    first_child: Ints  # earlier children were pruned on creation, so their rows of V are not computed
    next_child: Ints
    depth: Ints  # one element; -1 when the tree is exhausted
    kept_at_root: Words
    safety_factor: float  # fraction of a computed SSE increase that cannot be rounding error
    rounding_margin: float  # bound on the rounding error of a residual norm
    limits: Floats
    whole_front: bool
    mask: Words
    order: Words
    unsorted: Floats


def create_tree(
    inverse: Floats,
    coefficients: Floats,
    columns: Ints,
    sse: float,
    kept: Words,
    n_kept: int,
    max_size: int,
    safety_factor: float,
    rounding_margin: float,
    whole_front: bool,
) -> Tree:
    n = len(columns)
    increases = coefficients**2 / np.diag(inverse)
    order = np.argsort(-increases, kind="stable")
    tree = Tree(
        inverse=np.empty((n + 1, n, n)),
        coefficients=np.empty((n + 1, n)),
        increases=np.empty((n + 1, n)),
        columns=np.empty((n + 1, n), dtype=np.int64),
        sse=np.full(n + 1, sse),
        n_kept=np.full(n + 1, n_kept),
        n_free=np.full(n + 1, n),
        first_child=np.zeros(n + 1, dtype=np.int64),
        next_child=np.full(n + 1, min(n - 1, max_size - n_kept)),
        depth=np.zeros(1, dtype=np.int64),
        kept_at_root=kept,
        safety_factor=safety_factor,
        rounding_margin=rounding_margin,
        limits=np.empty(max_size + 1),
        whole_front=whole_front,
        mask=kept.copy(),
        order=np.empty(n, dtype=np.uint64),
        unsorted=np.empty((3, n)),
    )
    tree.inverse[0], tree.coefficients[0] = inverse[np.ix_(order, order)], coefficients[order]
    tree.increases[0], tree.columns[0] = safety_factor * increases[order], columns[order]
    return tree


def list_open_branches(tree: Tree) -> list[tuple[float, int]]:
    """Return lower bounds on the SSE and the size under each unexplored child."""
    return [
        (max(np.sqrt(tree.sse[d] + tree.increases[d, r]) - tree.rounding_margin, 0.0) ** 2, int(tree.n_kept[d]) + r)
        for d in range(tree.depth[0] + 1)
        for r in range(tree.first_child[d], tree.next_child[d] + 1)
    ]


@subroutine
def _solve_subset(scorer: Scorer, record: RunRecord, tree: Tree, depth: int, stop: int) -> None:
    """Solve, with full accuracy, the subset of the kept terms and of those before `stop` at `depth`."""
    copy_into(tree.mask, tree.kept_at_root)
    for level in range(depth + 1):
        deleted = tree.next_child[level] + 1
        for position in range(stop if level == depth else deleted):
            if position != deleted:
                flip_bit(tree.mask, tree.columns[level, position])
    columns = scorer.chosen[: decode_mask(scorer, tree.mask)]
    if len(columns) and (record_subset(record, columns, compute_cost(scorer, columns)) or tree.whole_front):
        set_limits(scorer, record, tree.rounding_margin, tree.whole_front, tree.limits)


@inlined
def _compute_deletion_update(tree: Tree, depth: int, child: int, count: int) -> None:
    """Compute the update ratios, and the later terms' coefficients and SSE increases, after deleting `child`."""
    d, c = u64(depth), u64(child)
    reciprocal, deleted = 1.0 / tree.inverse[d, c, c], tree.coefficients[d, c]
    for j in range(u64(count)):
        term = c + ONE + j
        ratio = tree.inverse[d, c, term] * reciprocal
        coefficient = tree.coefficients[d, term] - ratio * deleted
        variance = tree.inverse[d, term, term] - ratio * tree.inverse[d, c, term]
        tree.unsorted[RATIO, j], tree.unsorted[COEFFICIENT, j] = ratio, coefficient
        tree.unsorted[INCREASE, j] = tree.safety_factor * coefficient * coefficient / variance


@inlined
def _count_required_terms(tree: Tree, sse: float, n_kept: int, count: int) -> int:
    """Return the number of free terms that any better subset must keep, or `count` if no subset is better.

    Each required term lowers the SSE limit for the others.
    """
    n_required = 0
    while n_kept + n_required < len(tree.limits):
        slack, n_exceeding = tree.limits[u64(n_kept + n_required)] - sse, 0
        for j in range(u64(count)):
            n_exceeding += tree.unsorted[INCREASE, j] >= slack
        if n_exceeding == n_required or n_exceeding == count:
            return n_exceeding
        n_required = n_exceeding
    return count


@inlined
def _build_child_node(tree: Tree, depth: int, child: int, count: int, first: int) -> None:
    """Build the node at the next depth, whose children from `first` on may contain a better subset."""
    d, c, n = u64(depth), u64(child), u64(count)
    child_depth, start = d + ONE, c + ONE
    for j in range(n):  # branch-free rank sort
        increase, position = tree.unsorted[INCREASE, j], u64(0)
        for other in range(n):
            position += u64(
                (tree.unsorted[INCREASE, other] > increase)
                | ((tree.unsorted[INCREASE, other] == increase) & (other < j))
            )
        tree.order[position], tree.increases[child_depth, position] = start + j, increase
        tree.coefficients[child_depth, position], tree.columns[child_depth, position] = (
            tree.unsorted[COEFFICIENT, j],
            tree.columns[d, start + j],
        )
    for row in range(u64(first), n):
        i = tree.order[row]
        ratio = tree.unsorted[RATIO, i - start]
        for other in range(row, n):
            j = tree.order[other]
            tree.inverse[child_depth, row, other] = (
                tree.inverse[d, min(i, j), max(i, j)] - ratio * tree.inverse[d, c, j]
            )


@kernel
def search_tree(scorer: Scorer, record: RunRecord, tree: Tree, max_nodes: int) -> int:
    """Continue the depth-first search for about `max_nodes` nodes, and return the number used."""
    set_limits(scorer, record, tree.rounding_margin, tree.whole_front, tree.limits)
    max_size, depth, n_nodes = len(tree.limits) - 1, tree.depth[0], 0
    while depth >= 0 and n_nodes < max_nodes:
        child = tree.next_child[depth]
        if child < tree.first_child[depth]:
            depth -= 1
            continue
        tree.next_child[depth] = child - 1
        sse, n_kept = tree.sse[depth] + tree.increases[depth, child], tree.n_kept[depth] + child
        if sse >= tree.limits[n_kept]:
            continue
        n_nodes += 1
        if n_kept == max_size:  # no free term can be kept
            _solve_subset(scorer, record, tree, depth, child)
            n_nodes += 1 + max_size * max_size // 16
            continue
        count = tree.n_free[depth] - child - 1
        if n_kept + count <= max_size and sse < tree.limits[n_kept + count]:
            _solve_subset(scorer, record, tree, depth, tree.n_free[depth])
            n_nodes += 1 + (n_kept + count) ** 2 // 16
        n_nodes += count * count // CELLS_PER_NODE
        _compute_deletion_update(tree, depth, child, count)
        first = _count_required_terms(tree, sse, n_kept, count)
        if first < count:
            _build_child_node(tree, depth, child, count, first)
            depth += 1
            last = first
            for position in range(first + 1, min(count, max_size - n_kept + 1)):
                last = position if sse + tree.increases[depth, position] < tree.limits[n_kept + position] else last
            tree.sse[depth], tree.n_kept[depth], tree.n_free[depth] = sse, n_kept, count
            tree.first_child[depth], tree.next_child[depth] = first, last
    tree.depth[0] = depth
    return n_nodes
