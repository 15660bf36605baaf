"""The choice between the exact and the sampled landscape."""

import numpy as np

from narxsweep.errors import NarxsweepError
from narxsweep.search.landscape.enumeration import enumerate_landscape
from narxsweep.search.landscape.result import Landscape
from narxsweep.search.landscape.sampling import sample_landscape
from narxsweep.search.problem import Problem
from narxsweep.utils.threads import limit_blas_threads

DEFAULT_EXACT_CANDIDATES, MAX_EXACT_CANDIDATES, MAX_CANDIDATES = 22, 25, 500
DEFAULT_SAMPLES = 8000


def analyse_landscape(
    problem: Problem, exact: bool | None = None, n_samples: int = DEFAULT_SAMPLES, seed: int = 0
) -> Landscape:
    if not problem.ranks_by_sse:
        raise NarxsweepError(f"A landscape needs an information criterion, such as bic; got {problem.criterion_name}.")
    n_free, limit = (
        problem.n_candidates - problem.design.candidates.n_forced,
        MAX_EXACT_CANDIDATES if exact else MAX_CANDIDATES,
    )
    if n_free > limit:
        raise NarxsweepError(
            f"{'An exact' if exact else 'A'} landscape takes at most {limit} candidates; got {n_free}."
        )
    with limit_blas_threads():
        if exact or (exact is None and n_free <= DEFAULT_EXACT_CANDIDATES):
            return enumerate_landscape(problem)
        return sample_landscape(problem, n_samples, np.random.default_rng(seed))
