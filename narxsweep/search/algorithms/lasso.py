"""The lasso path by least angle regression (Efron et al. 2004), with each of its subsets refitted by least squares."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import ClassVar

import numpy as np
from scipy.linalg import qr, solve_triangular

from narxsweep.search.evaluator import Evaluator
from narxsweep.utils.arrays import Floats
from narxsweep.utils.settings import Count

TOLERANCE = 1e-10  # relative to a unit column's norm, or to the first correlation
MAX_KNOTS_PER_TERM = 20  # terms can leave and re-enter, but a path with more knots is cycling due to rounding error


@dataclass(frozen=True, kw_only=True)
class LassoPath:
    """The objective chooses among the subsets on the lasso's path. Forced terms and the constant are not penalised.

    Parameters
    ----------
    patience : int, default 30
        Stop at this many terms more than the best model has.
    max_terms : int or None, default None
        Maximum number of terms.
    """

    is_deterministic: ClassVar[bool] = True

    patience: Count = 30
    max_terms: Count | None = None

    evaluation_seconds: ClassVar[float] = 1e-4

    def expected_evaluations(self, n_candidates: int) -> float:
        return 4 * min(n_candidates, self.patience + 10)

    def search(self, evaluator: Evaluator, rng: np.random.Generator) -> None:
        candidates, max_size = (
            evaluator.problem.design.candidates,
            evaluator.problem.get_max_size(max_terms=self.max_terms),
        )
        forced = list(range(candidates.n_forced))
        constant = [column for column in [candidates.columns.get(())] if column is not None and column not in forced]
        columns = _standardise_columns(evaluator.scorer.triangle, forced + constant)
        for active in islice(iterate_lasso_subsets(columns[:-1], columns[-1]), MAX_KNOTS_PER_TERM * max_size):
            if len(forced + active) > min(max_size, max(len(evaluator.best_columns), len(forced)) + self.patience):
                break
            for subset in dict.fromkeys([(*forced, *active), (*forced, *active, *constant)]):
                if 0 < len(subset) <= max_size:
                    evaluator(np.bincount(subset, minlength=evaluator.n_candidates))
        if evaluator.evaluations == 0:  # no candidate is correlated with the output
            evaluator(np.arange(evaluator.n_candidates) == 0)


def iterate_lasso_subsets(columns: Floats, target: Floats) -> Iterator[list[int]]:
    """Yield the active set between each pair of consecutive knots, starting with the empty model."""
    yield []
    correlations, coefficients = columns @ target, np.zeros(len(columns))
    level = initial_level = np.abs(
        correlations
    ).max()  # every active term's correlation with the residual has this magnitude
    active, can_enter = [int(np.abs(correlations).argmax())], np.count_nonzero(columns, axis=1) > 0
    while level > TOLERANCE * initial_level and active:
        basis, triangle = qr(columns[active].T, mode="economic", check_finite=False)
        if len(triangle) < len(active) or abs(triangle[-1, -1]) < TOLERANCE:  # the last term is dependent
            can_enter[active.pop()] = False
            basis, triangle = basis[:, : len(active)], triangle[: len(active), : len(active)]
        else:
            yield active.copy()
        equiangular = solve_triangular(triangle, np.sign(correlations[active]), trans="T", check_finite=False)
        direction, slopes = solve_triangular(triangle, equiangular, check_finite=False), columns @ (basis @ equiangular)
        signs = np.array([[1.0], [-1.0]])
        with np.errstate(divide="ignore", invalid="ignore"):
            approach_rates = 1 - signs * slopes
            entry_steps = np.where(
                approach_rates > TOLERANCE, np.maximum(level - signs * correlations, 0) / approach_rates, np.inf
            )
            exit_steps = np.where(coefficients[active] * direction < 0, -coefficients[active] / direction, np.inf)
        entry_steps = np.where(can_enter, entry_steps.min(axis=0), np.inf)
        entry_steps[active] = np.inf
        step = min(entry_steps.min(), exit_steps.min(), level)
        coefficients[active] += step * direction
        correlations, level = correlations - step * slopes, level - step
        if exit_steps.min() <= entry_steps.min():
            coefficients[active.pop(int(exit_steps.argmin()))] = 0.0
        else:
            active.append(int(entry_steps.argmin()))


def _standardise_columns(columns: Floats, unpenalised: list[int]) -> Floats:
    """Project out the `unpenalised` columns and scale to unit norm. A column with no remainder becomes zero."""
    basis = np.linalg.qr(columns[unpenalised].T)[0]
    projected = columns - columns @ basis @ basis.T
    lengths = np.linalg.norm(projected, axis=1, keepdims=True)
    return projected / np.where(lengths > TOLERANCE, lengths, np.inf)
