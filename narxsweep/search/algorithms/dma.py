"""The deterministic mutation algorithm of Abd Samad et al., section 3.3.

Each generation adds one gene to every chromosome and keeps the best, which is forward selection by SSE.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from narxsweep.errors import NarxsweepError
from narxsweep.search.evaluator import Evaluator, Outcome
from narxsweep.search.kernels.moves import add_next_column
from narxsweep.search.kernels.run_record import TIE
from narxsweep.search.kernels.updated_qr import create_empty_qr
from narxsweep.search.problem import Problem
from narxsweep.utils.arrays import Floats, Ints
from narxsweep.utils.settings import Count, Fraction

MAX_FULL_PATH_CANDIDATES = 300  # above this, the path ends `PATIENCE` terms past the best size
PATIENCE = 30
MAX_UNFACTORED_CELLS = 150_000_000
# A matrix with this many rows per candidate needs as much memory as its blockwise factorisation.
FACTORING_ROWS_PER_CANDIDATE = 6


@dataclass(frozen=True, kw_only=True)
class DeterministicMutation:
    """Forward selection, which gives the best model of every size. By default the criterion picks the size.

    Parameters
    ----------
    n_terms : int or None, default None
        Stop at this number of terms.
    min_drop : float or None, default None
        Select the last size before a term lowers the SSE by less than this fraction.
    first_valid : bool, default False
        Select the first size whose residuals pass the correlation tests.
    max_terms : int or None, default None
        Maximum length of the path.
    """

    is_deterministic: ClassVar[bool] = True

    n_terms: Count | None = None
    min_drop: Fraction | None = None
    first_valid: bool = False
    max_terms: Count | None = None

    def __post_init__(self) -> None:
        if (self.n_terms is not None) + (self.min_drop is not None) + self.first_valid > 1:
            raise NarxsweepError("algorithm.n_terms, min_drop and first_valid each pick the size; give only one.")

    evaluation_seconds: ClassVar[float] = 1e-7  # moves are evaluated incrementally

    def expected_evaluations(self, n_candidates: int) -> float:
        return n_candidates * (self.n_terms or self.max_terms or n_candidates / 2)

    def search(self, evaluator: Evaluator, rng: np.random.Generator) -> Outcome:
        problem = evaluator.problem
        max_size = problem.get_max_size(n_terms=self.n_terms, max_terms=self.max_terms)
        stops_early = problem.n_candidates > MAX_FULL_PATH_CANDIDATES and not (self.n_terms or self.max_terms)
        min_size = problem.min_size
        path: list[int] = []
        errors: list[float] = []
        costs: list[float] = []
        for column, error in _iterate_generations(
            evaluator, max_size, expected_size=2 * PATIENCE if stops_early else max_size
        ):
            path.append(column)
            errors.append(error)
            costs.append(problem.compute_cost(path, error))
            if len(path) >= (self.n_terms or min_size) and costs[-1] <= evaluator.best_cost * (1 + TIE):
                evaluator.record_cost(path, costs[-1])
            if stops_early and len(path) >= max(len(evaluator.best_columns), min_size) + PATIENCE:
                break
        if len(path) < min_size:
            return Outcome()
        _record_path(evaluator, np.array(path), costs)
        size, notes = self._select_size(problem, np.array(path), np.array(errors), min_size)
        columns = np.array(path[:size]) if size else None
        return Outcome(
            columns, history_costs=np.array(costs), history_sse=np.array(errors), path=np.array(path), notes=notes
        )

    def _select_size(
        self, problem: Problem, path: Ints, errors: Floats, min_size: int
    ) -> tuple[int | None, tuple[str, ...]]:
        """Return the selected size, or None if the criterion selects it, and any notes."""
        if self.n_terms:
            return len(path), ()
        if self.min_drop:
            small_drops = np.flatnonzero(errors[min_size:] > errors[min_size - 1 : -1] * (1 - self.min_drop))
            return min_size + int(small_drops[0]) if len(small_drops) else len(path), ()
        if self.first_valid:
            for size in range(min_size, len(path) + 1):
                equation = problem.design.fit_equation(sorted(path[:size]))
                if all(test.passed for test in problem.design.run_correlation_tests(equation)):
                    return size, ()
            return None, ("No size passes the correlation tests, so the criterion chose.",)
        return None, ()


def _iterate_generations(evaluator: Evaluator, max_size: int, expected_size: int) -> Iterator[tuple[int, float]]:
    """Yield each generation's critical gene and the SSE of its best chromosome."""
    design, n_candidates = evaluator.problem.design, evaluator.n_candidates
    # For a short path, working on the regressor matrix is cheaper than factoring it first.
    fits_in_memory = len(design.train) <= max(
        MAX_UNFACTORED_CELLS / n_candidates, FACTORING_ROWS_PER_CANDIDATE * n_candidates
    )
    if expected_size <= max(16, n_candidates / 6) and fits_in_memory:
        columns, lengths = design.build_matrix()
    else:
        columns, lengths = design.triangle
    qr, sse_unit = create_empty_qr(columns, max_size), float(lengths[-1] * design.output_scale) ** 2
    for generation in range(max_size):
        is_forced = generation < design.candidates.n_forced
        n_chromosomes = 1 if is_forced else n_candidates - generation
        if evaluator.remaining < n_chromosomes:
            return
        evaluator.count(n_chromosomes)
        column, error = add_next_column(qr, generation if is_forced else -1)
        yield column, error * sse_unit


def _record_path(evaluator: Evaluator, path: Ints, costs: list[float]) -> None:
    """Record each prefix of `path` on the front, except those that lack a forced term."""
    added, by_size = evaluator.create_empty_masks(len(path) + 1), np.array([np.inf, *costs])
    added[np.arange(1, len(added)), path >> 6] = 1 << (path & 63)
    by_size[: evaluator.problem.min_size] = np.inf
    evaluator.record_by_size(by_size, np.bitwise_or.accumulate(added))
