"""A problem's reference: its optimum and its front, proved as far as a budget of nodes allows."""

from dataclasses import replace

from narxsweep.search.algorithms.exact import Exact
from narxsweep.search.algorithms.exact.by_size import prove_by_size
from narxsweep.search.problem import Problem
from narxsweep.search.run import Run, run_search
from narxsweep.utils.tolerances import FRONT_SIZE_FACTOR

MIN_NODES = 20_000
MAX_FRONT_NODES = 16_000_000
WIDE_THRESHOLD = 80  # with more candidates, a proof for all sizes succeeds immediately, as on exact data, or never


def search_reference(problem: Problem, nodes: int) -> Run:
    """Certify the optimum, or else prove it size by size; then prove the front size by size."""
    if not problem.criterion.is_bounded_by_sse:  # one enumeration proves both
        return run_search(problem, Exact(max_nodes=nodes, front=True), key=0, seed=0)
    max_terms, is_wide = problem.design.max_terms, problem.n_candidates > WIDE_THRESHOLD
    full_proof_nodes = max(nodes // 8, min(nodes, MIN_NODES)) if is_wide else nodes
    _, outcome, evaluator = run_search(problem, Exact(max_nodes=full_proof_nodes), key=0, seed=0)
    if not outcome.certified:
        size = prove_by_size(evaluator, max_terms, nodes if is_wide else nodes // 2)
        outcome = replace(outcome, proved_size=size, certified=size == max_terms)
    max_front_size = min(FRONT_SIZE_FACTOR * len(evaluator.best_columns), max_terms)
    front_size = prove_by_size(evaluator, max_front_size, min(nodes // 4, MAX_FRONT_NODES), whole_front=True)
    return Run(tuple(evaluator.best_columns.tolist()), replace(outcome, front_proved_size=front_size), evaluator)
