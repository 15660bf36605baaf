"""Proofs for models up to a given size, for problems where a proof for all sizes is infeasible."""

from narxsweep.search.algorithms.exact.enumeration import enumerate_subsets
from narxsweep.search.algorithms.exact.proof import MAX_NARROW_TERMS, Proof
from narxsweep.search.algorithms.exact.rounding import MAX_COST_ROUNDING, estimate_rounding_error
from narxsweep.search.evaluator import Evaluator


def prove_by_size(
    evaluator: Evaluator, max_size: int, max_nodes: int, *, extra_terms: int | None = None, whole_front: bool = False
) -> int | None:
    """Return the largest size, up to `max_size`, for which the best subset or the whole front is proved.

    The proofs share the budget `max_nodes`. With `extra_terms`, the size is at most that many more than the best
    subset's.
    """
    problem = evaluator.problem

    def get_target_size() -> int:
        return max_size if extra_terms is None else min(len(evaluator.best_columns) + extra_terms, max_size)

    if not problem.design.is_exact:
        return None
    if problem.ranks_by_sse or (problem.criterion.is_bounded_by_sse and not whole_front):
        size = problem.min_size - 1
        if evaluator.n_candidates <= MAX_NARROW_TERMS:  # a single proof is likely to cover every size
            proof = Proof(evaluator, get_target_size(), max_nodes // 2, whole_front=whole_front)
            size, max_nodes = proof.max_size if proof.search() else size, max_nodes - proof.nodes
        while size < get_target_size():
            proof = Proof(evaluator, size + 1, max_nodes, few_terms=True, whole_front=whole_front)
            if not proof.search():
                break
            size, max_nodes = size + 1, max_nodes - proof.nodes
    else:
        size = max(enumerate_subsets(evaluator, range(problem.min_size, get_target_size() + 1), max_nodes), default=0)
    size = _limit_size_by_rounding(evaluator, size, whole_front)
    return size if size >= problem.min_size else None


def _limit_size_by_rounding(evaluator: Evaluator, size: int, whole_front: bool) -> int:
    """Return the largest size, up to `size`, whose proof holds after allowing for rounding error."""
    if estimate_rounding_error(evaluator.problem, evaluator.best_columns) > MAX_COST_ROUNDING:
        return 0
    front = evaluator.front().get_pareto_front(size if whole_front else 0)
    for index, n_terms in enumerate(front.sizes.tolist()):
        if estimate_rounding_error(evaluator.problem, front.columns(index)) > MAX_COST_ROUNDING:
            return n_terms - 1
    return size
