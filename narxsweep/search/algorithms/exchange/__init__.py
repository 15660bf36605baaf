"""Forward and backward paths, then add, drop and swap moves from many restarts."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import ClassVar

import numpy as np

from narxsweep.search.algorithms.exchange.stepwise import search_stepwise
from narxsweep.search.algorithms.exchange.swap_estimates import RELATIVE_MARGIN, iterate_swap_estimates
from narxsweep.search.evaluator import Evaluator, Outcome
from narxsweep.search.incremental_cost import run_stepwise, search_exact_size, search_with_bic_proxy
from narxsweep.search.kernels.steps import BestBySize
from narxsweep.utils.arrays import Bools, Ints
from narxsweep.utils.settings import Count, Whole


@dataclass(frozen=True, kw_only=True)
class Exchange:
    """Stepwise search with swaps and restarts, on an updated factorisation.

    Parameters
    ----------
    restarts : int, default 40
        Stop once this many restarts have converged to the best model, with no improvement in between. If many converge
        to other models, up to four times as many are needed.
    n_terms : int or None, default None
        Exact number of terms.
    max_terms : int or None, default None
        Maximum number of terms.
    """

    restarts: Whole = 40
    n_terms: Count | None = None
    max_terms: Count | None = None

    revision: ClassVar[int] = 3
    evaluation_seconds: ClassVar[float] = 5e-9  # moves are evaluated incrementally

    def expected_evaluations(self, n_candidates: int) -> float:
        return 100 * n_candidates * (self.restarts + 1)

    def search(self, evaluator: Evaluator, rng: np.random.Generator) -> Outcome:
        max_size = evaluator.problem.get_max_size(n_terms=self.n_terms, max_terms=self.max_terms)
        if self.n_terms:
            search_fixed_size(
                evaluator, max_size, lambda sse_evaluator: run_exchange(sse_evaluator, rng, max_size, self.restarts)
            )
        else:
            run_exchange(evaluator, rng, max_size, self.restarts)
        return Outcome()


def run_exchange(
    evaluator: Evaluator, rng: np.random.Generator, max_size: int, restarts: int, excluded_columns: Ints | None = None
) -> BestBySize:
    """Search among models of up to `max_size` terms, and return the best found of each size."""
    if not evaluator.problem.criterion.is_bounded_by_sse:
        best_by_size = search_with_bic_proxy(
            evaluator, lambda bic_evaluator: run_exchange(bic_evaluator, rng, max_size, restarts, excluded_columns)
        )
        _run_local_search(evaluator, lambda: chain(_generate_flips(evaluator, max_size), _generate_swaps(evaluator)))
        return best_by_size
    best_by_size = run_stepwise(
        evaluator, rng, max_size, lambda state: search_stepwise(state, restarts), excluded_columns
    )
    if not evaluator.problem.ranks_by_sse:
        _run_local_search(evaluator, lambda: _generate_flips(evaluator, max_size))
    return best_by_size


def search_fixed_size[Result](evaluator: Evaluator, n_terms: int, search: Callable[[Evaluator], Result]) -> Result:
    """Run `search` by SSE for exactly `n_terms`, then improve the result by swaps under any other objective."""
    result = search_exact_size(evaluator, n_terms, search)
    if not evaluator.problem.ranks_by_sse:
        _run_local_search(evaluator, lambda: _generate_swaps(evaluator))
    return result


def _run_local_search(evaluator: Evaluator, generate_neighbours: Callable[[], Iterable[Bools]]) -> None:
    """Evaluate the best subset's neighbours until none is better, for costs that have no incremental form."""
    previous_cost = np.inf
    while evaluator.best_cost < previous_cost:
        previous_cost = evaluator.best_cost
        for masks in generate_neighbours():
            if evaluator.remaining > 0:
                evaluator(masks)


def _generate_flips(evaluator: Evaluator, max_size: int) -> Iterator[Bools]:
    masks = np.eye(evaluator.n_candidates, dtype=bool)
    masks[:, evaluator.best_columns] ^= True
    yield masks[masks.sum(axis=1) <= max_size]


def _generate_swaps(evaluator: Evaluator) -> Iterator[Bools]:
    """Yield the swaps that may improve the best cost. The others are counted as evaluated."""
    best, n_forced = evaluator.best_columns, evaluator.problem.design.candidates.n_forced
    additions = np.delete(np.eye(evaluator.n_candidates, dtype=bool), best, axis=0)
    additions[:, best] = True
    for removed, estimates in islice(
        zip(best, iterate_swap_estimates(evaluator.scorer, best), strict=True), n_forced, None
    ):
        masks = additions & (np.arange(evaluator.n_candidates) != removed)
        is_worse = np.delete(estimates, best) > evaluator.best_cost * (1 + RELATIVE_MARGIN)
        for indices in np.split(np.arange(len(masks)), np.flatnonzero(np.diff(is_worse)) + 1):
            if is_worse[indices].any():
                evaluator.count(len(indices))
            else:
                yield masks[indices]
