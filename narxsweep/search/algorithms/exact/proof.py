"""The optimality proof for the incumbent subset.

The top of the tree is split here, by orthogonal projections that are stable at any rank, until a branch is conditioned
well enough for the much faster deletion tree. Bounds always prune with a margin for rounding error, and a subset
becomes the incumbent only through the scorer that every search uses.
"""

from math import comb
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from narxsweep.optimization.householder import DEPENDENCE_TOLERANCE, SSE_FLOOR
from narxsweep.optimization.least_squares import compute_triangular_factor
from narxsweep.search.algorithms.exact.additions import create_additions, try_additions
from narxsweep.search.algorithms.exact.deletion_tree import create_tree, list_open_branches, search_tree
from narxsweep.search.algorithms.exact.limits import set_limits
from narxsweep.search.algorithms.exact.rounding import (
    EPSILON,
    MAX_COST_ROUNDING,
    estimate_rounding_error,
    subtract_rounding_error,
)
from narxsweep.search.evaluator import Evaluator
from narxsweep.utils.arrays import Floats, Ints

MAX_TREE_TERMS = 300
MAX_TREE_ROUNDING = 0.01  # maximum relative error of the deletion tree's SSE increases
NODES_BETWEEN_INTERRUPTS = 2_000_000
MAX_ADDITIONS = 5_000_000  # trying this many subsets costs about as much as a few more splits
MAX_NARROW_TERMS = 48  # up to this many free terms, the deletion tree is faster even for small models
NODES_PER_SPLIT = 600  # a split takes about as long as this many nodes, plus its arithmetic


class Branch(NamedTuple):
    """The subsets that have all of `kept` and some of `free`."""

    kept: tuple[int, ...]
    free: Ints
    projected: Floats  # every column, with the kept ones projected out
    min_sse: float


class Proof:
    """A search of all subsets of up to `max_size` terms, within a budget of `max_nodes`.

    Parameters
    ----------
    few_terms : bool, default False
        Split wide branches until only a few terms are left to add, and then enumerate the additions. If `max_size` is
        far below the number of candidates, this is much faster than deleting all the others.
    whole_front : bool, default False
        Search for the best subset of every size, not only the overall best.
    """

    def __init__(
        self, evaluator: Evaluator, max_size: int, max_nodes: int, *, few_terms: bool = False, whole_front: bool = False
    ) -> None:
        self.few_terms, self.whole_front = few_terms, whole_front
        self.evaluator, self.max_size, self.max_nodes = evaluator, max_size, max_nodes
        self.scorer = evaluator.scorer
        self.nodes = 0
        self.unexplored: list[tuple[float, int]] = []  # minimum SSE and size of each

    def search(self) -> bool:
        """Search the tree, and return True if every branch was resolved within the budget."""
        branch = Branch((), self._find_distinct_columns(), self.scorer.triangle, 0.0)
        for column in range(self.scorer.n_forced):
            branch = self._keep_column(branch, column)
        stack = [branch]
        while stack and self._count_remaining_nodes() > 0:
            stack += self._split_branch(stack.pop())
        self.unexplored += [(branch.min_sse, len(branch.kept)) for branch in stack]
        return not self.unexplored

    def run(self) -> tuple[bool, float]:
        """Search, and return whether the evaluator's best subset is certified and a lower bound on the cost."""
        self.search()
        weights, best = self.scorer.weights, self.evaluator.best_cost
        bounds = [max(sse, SSE_FLOOR) * self.scorer.sse_unit * weights[max(k, 1)] for sse, k in self.unexplored]
        rounding = estimate_rounding_error(self.evaluator.problem, self.evaluator.best_columns)
        certified = not bounds and rounding <= MAX_COST_ROUNDING
        return certified, best if certified else min([*bounds, best]) * max(1 - rounding, SSE_FLOOR)

    def _count_remaining_nodes(self) -> int:
        return min(self.max_nodes - self.nodes, self.evaluator.remaining)

    def _consume_nodes(self, nodes: int) -> None:
        self.nodes += nodes
        self.evaluator.count(nodes)

    def _find_distinct_columns(self) -> Ints:
        """Return the candidates, except multiples of an earlier one, which can only tie with it."""
        columns = self.scorer.triangle[:-1]
        distinct = np.ones(len(columns), dtype=bool)
        if self.evaluator.problem.ranks_by_sse:  # a penalty on coefficients distinguishes multiples
            overlaps = columns @ columns.T
            for later, earlier in zip(*np.nonzero(np.tril(np.abs(overlaps) > 1 - 1e-9, -1)), strict=True):
                difference = columns[later] - np.sign(overlaps[later, earlier]) * columns[earlier]
                distinct[later] &= difference @ difference > DEPENDENCE_TOLERANCE
        return np.flatnonzero(distinct)

    def _get_sse_limit(self, size: int) -> float:
        limits = np.empty(self.max_size + 1)
        set_limits(self.scorer, self.evaluator.record, 0.0, self.whole_front, limits)
        return limits[size] if size <= self.max_size else -np.inf

    def _check_subset(self, columns: tuple[int, ...], sse: float) -> None:
        if columns and subtract_rounding_error(sse) < self._get_sse_limit(len(columns)):
            self.evaluator.solve_and_record(columns)

    def _keep_column(self, branch: Branch, column: int) -> Branch:
        direction = branch.projected[column] / np.linalg.norm(branch.projected[column])
        projected = branch.projected - np.outer(branch.projected @ direction, direction)
        kept = (*branch.kept, column)
        if len(kept) >= self.scorer.n_forced:
            self._check_subset(kept, projected[-1] @ projected[-1])
        return Branch(kept, branch.free[branch.free != column], projected, branch.min_sse)

    def _split_branch(self, branch: Branch) -> list[Branch]:
        """Resolve `branch`, or split it on one term. The subset `kept` itself has already been checked."""
        size, residual = len(branch.kept), branch.projected[-1]
        tails = np.einsum("ij,ij->i", branch.projected, branch.projected)
        free = branch.free[tails[branch.free] > DEPENDENCE_TOLERANCE]  # a dependent term is in no optimum
        self._consume_nodes(NODES_PER_SPLIT + branch.projected.size // 40)
        if len(free) == 0 or branch.min_sse >= self._get_sse_limit(size + 1):
            return []
        sse_after_adding = tails[-1] - (branch.projected[free] @ residual) ** 2 / tails[free]
        if branch.min_sse >= self._get_sse_limit(size + 2):  # at most one more term can lower the cost
            for position in np.flatnonzero(sse_after_adding - 1e-6 * tails[-1] < self._get_sse_limit(size + 1)):
                self.evaluator.solve_and_record((*branch.kept, free[position]))
            return []
        branch, pivot = branch._replace(free=free), int(np.argmin(sse_after_adding))
        if self._try_enumeration(branch, MAX_ADDITIONS // 10):  # cheaper than computing a bound
            return []
        if len(free) + size < self.evaluator.problem.n_rows:  # otherwise the free terms could fit anything
            self._consume_nodes(len(free) ** 2 * len(residual) // 1000)
            factor = compute_triangular_factor([branch.projected[np.append(free, -1)]])
            sse = float(factor[-1, len(free) :] @ factor[-1, len(free) :])
            branch = branch._replace(min_sse=max(branch.min_sse, subtract_rounding_error(sse)))
            if branch.min_sse >= self._get_sse_limit(size + 1):
                return []
            chosen = self._solve_or_select_pivot(branch, factor, sse)
            if chosen is None:
                return []
            pivot = chosen
        if self._try_enumeration(branch, MAX_ADDITIONS):
            return []
        return [branch._replace(free=np.delete(free, pivot)), self._keep_column(branch, int(free[pivot]))]

    def _try_enumeration(self, branch: Branch, max_subsets: int) -> bool:
        """Enumerate the additions of free terms and return True, or return False if there are too many."""
        size, n = len(branch.kept), len(branch.free)
        if not self.few_terms or n <= MAX_NARROW_TERMS:
            return False
        max_added = 2
        while (
            max_added < n
            and branch.min_sse < self._get_sse_limit(size + max_added + 1)
            and comb(n, max_added) <= max_subsets
        ):
            max_added += 1
        if comb(n, max_added) > max_subsets:
            return False
        kept = self.evaluator.create_mask(branch.kept)
        state = create_additions(branch.projected, branch.free, kept, size, max_added, self.whole_front)
        nodes, is_complete = try_additions(self.scorer, self.evaluator.record, state, self._count_remaining_nodes())
        self._consume_nodes(nodes + n * branch.projected.size // 2000)
        self.unexplored += [] if is_complete else [(branch.min_sse, size + 1)]
        return True

    def _solve_or_select_pivot(self, branch: Branch, factor: Floats, sse: float) -> int | None:
        """Run the deletion tree if the rounding error allows; otherwise return the free term to split on."""
        n = len(branch.free)
        if (dependent := np.diag(factor)[:n] ** 2 <= 100 * DEPENDENCE_TOLERANCE).any():
            return int(dependent.argmax())
        root = lapack.dtrtri(factor[:n, :n], lower=True)[0]
        inverse, coefficients = root.T @ root, factor[-1, :n] @ root
        inflation = np.diag(inverse) @ np.einsum("ij,ij->i", factor[:n], factor[:n])
        # Entries of V have errors of a few ε√(V_ii V_jj), which change any SSE increase by at most this fraction.
        rounding = 4 * n * EPSILON * inflation
        if rounding > MAX_TREE_ROUNDING or n > (
            min(MAX_NARROW_TERMS, MAX_TREE_TERMS) if self.few_terms else MAX_TREE_TERMS
        ):
            return int(np.argmax(coefficients**2 / np.diag(inverse)))
        self._check_subset((*branch.kept, *branch.free), sse)
        rounding_margin = 8 * EPSILON * (1 + np.sqrt(n * np.trace(inverse)))
        kept = self.evaluator.create_mask(branch.kept)
        size, safety_factor = len(branch.kept), 1 - rounding
        tree = create_tree(
            inverse,
            coefficients,
            branch.free,
            sse,
            kept,
            size,
            self.max_size,
            safety_factor,
            rounding_margin,
            self.whole_front,
        )
        while tree.depth[0] >= 0 and (n_remaining := self._count_remaining_nodes()) > 0:
            self._consume_nodes(
                search_tree(self.scorer, self.evaluator.record, tree, min(n_remaining, NODES_BETWEEN_INTERRUPTS))
            )
        self.unexplored += list_open_branches(tree)
        return None
