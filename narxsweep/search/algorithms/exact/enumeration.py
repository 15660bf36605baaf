"""Proof by solving every subset, for costs that no bound on the SSE can prune."""

from collections.abc import Sequence
from itertools import accumulate, combinations, islice, takewhile
from math import comb

import numpy as np

from narxsweep.search.evaluator import Evaluator

MASK_CELLS = 1_000_000  # evaluated in one call


def enumerate_subsets(evaluator: Evaluator, sizes: Sequence[int], max_nodes: int) -> list[int]:
    """Evaluate every subset of each size in turn, while the budget covers a whole size. Return those sizes."""
    problem = evaluator.problem
    n_forced = problem.design.candidates.n_forced
    free = range(n_forced, evaluator.n_candidates)
    max_subsets = min(max_nodes // problem.criterion.estimate_work(problem.n_rows), evaluator.remaining)
    totals = accumulate(comb(len(free), size - n_forced) for size in sizes)
    sizes = [size for size, _ in zip(sizes, takewhile(lambda total: total <= max_subsets, totals), strict=False)]
    for size in sizes:
        subsets = combinations(free, size - n_forced)
        while batch := list(islice(subsets, MASK_CELLS // evaluator.n_candidates)):
            masks = np.zeros((len(batch), evaluator.n_candidates), dtype=bool)
            np.put_along_axis(masks, np.array(batch, dtype=np.int64), True, axis=1)
            evaluator(masks)
    return sizes
