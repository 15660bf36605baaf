"""Adapters that run a search with incremental SSE updates on a problem with any objective."""

from collections.abc import Callable

import numpy as np

from narxsweep.errors import NarxsweepError
from narxsweep.search.criteria import BIC, SSE
from narxsweep.search.evaluator import Evaluator, Outcome
from narxsweep.search.kernels.masks import unpack_masks
from narxsweep.search.kernels.random_numbers import create_generator
from narxsweep.search.kernels.steps import BestBySize, StepwiseState
from narxsweep.search.kernels.updated_qr import create_empty_qr
from narxsweep.search.problem import Problem
from narxsweep.utils.arrays import Ints


def run_stepwise(
    evaluator: Evaluator,
    rng: np.random.Generator,
    max_size: int,
    search: Callable[[StepwiseState], None],
    excluded_columns: Ints | None = None,
) -> BestBySize:
    """Run a compiled stepwise search among models of up to `max_size` terms, and return its best of each size."""
    scorer = evaluator.scorer
    best_by_size, columns = (
        BestBySize(np.full(max_size + 1, np.inf), evaluator.create_empty_masks(max_size + 1)),
        scorer.triangle,
    )
    if excluded_columns is not None:
        columns = columns.copy()
        columns[excluded_columns] = 0.0
    search(
        StepwiseState(create_empty_qr(columns, max_size), best_by_size, scorer, evaluator.record, create_generator(rng))
    )
    if evaluator.problem.ranks_by_sse:
        evaluator.record_by_size(
            best_by_size.sse * scorer.sse_unit * scorer.weights[: max_size + 1], best_by_size.masks
        )
    return best_by_size


def search_with_bic_proxy[Result](evaluator: Evaluator, search: Callable[[Evaluator], Result]) -> Result:
    """Run `search` under BIC with up to half of the budget, and evaluate its best subset of each size."""
    bic_evaluator = Evaluator(Problem(evaluator.problem.design, BIC(), "bic"), max(evaluator.remaining // 2, 1))
    result = search(bic_evaluator)
    evaluator.count(min(bic_evaluator.evaluations, evaluator.remaining - 1))
    evaluator(unpack_masks(bic_evaluator.front().masks, evaluator.n_candidates))
    return result


def search_exact_size[Result](evaluator: Evaluator, n_terms: int, search: Callable[[Evaluator], Result]) -> Result:
    """Run `search`, which uses at most `n_terms`, on the SSE alone, and record a subset of exactly that many."""
    problem = evaluator.problem
    sse_evaluator = Evaluator(Problem(problem.design, SSE(), "sse"), max(evaluator.remaining - 1, 1))
    result = search(sse_evaluator)
    mask = np.zeros(evaluator.n_candidates, dtype=bool)
    mask[: problem.design.candidates.n_forced] = mask[sse_evaluator.best_columns] = True
    mask[np.flatnonzero(~mask)[: n_terms - mask.sum()]] = True  # pad an exact fit with fewer terms
    evaluator.count(min(sse_evaluator.evaluations, evaluator.remaining - 1))
    if np.isinf(evaluator(mask)):
        raise NarxsweepError(f"The {n_terms} terms of least SSE have an infinite {problem.criterion_name} cost.")
    if problem.ranks_by_sse:
        evaluator.record_by_size(
            sse_evaluator.record.costs_by_size * problem.weights, sse_evaluator.record.masks_by_size
        )
    return result


def select_stepwise(
    evaluator: Evaluator,
    rng: np.random.Generator,
    search: Callable[[StepwiseState], None],
    n_terms: int | None,
    max_terms: int | None,
) -> Outcome:
    """Run a compiled stepwise search for a subset of each size, and select among them by the problem's objective."""
    max_size = evaluator.problem.get_max_size(n_terms=n_terms, max_terms=max_terms)

    def run(sse_evaluator: Evaluator) -> None:
        run_stepwise(sse_evaluator, rng, max_size, search)

    if n_terms:
        search_exact_size(evaluator, max_size, run)
    elif evaluator.problem.ranks_by_sse:
        run(evaluator)
    else:
        search_with_bic_proxy(evaluator, run)
    return Outcome()
