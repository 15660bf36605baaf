"""Iterative orthogonal forward regression (Guo et al. 2015), in the four steps that NonSysId's paper gives."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from narxsweep.search.evaluator import Evaluator, Outcome
from narxsweep.search.incremental_cost import select_stepwise
from narxsweep.search.kernels.masks import has_bit, masks_equal
from narxsweep.search.kernels.steps import (
    StepwiseState,
    consume_budget,
    find_best_size,
    initialise_search,
    record_current_subset,
    restore_best_subset,
    select_forward,
)
from narxsweep.search.kernels.updated_qr import add_column, can_add
from narxsweep.utils.arrays import Words
from narxsweep.utils.jit import kernel
from narxsweep.utils.settings import Count
from narxsweep.utils.vectors import copy_into

NO_TERMS: Any = np.int64(0)  # a literal 0 would have Numba compile `restore_best_subset` twice


@dataclass(frozen=True, kw_only=True)
class IterativeOFR:
    """Forward selection from each of the best model's terms as the first, until the best model stays the same.

    Parameters
    ----------
    first_terms : {"selected", "all"}, default "selected"
        First terms of the first iteration's paths: those that plain forward selection selected, or all candidates.
    patience : int, default 5
        End a path at this many terms more than the best model has.
    n_terms : int or None, default None
        Exact number of terms.
    max_terms : int or None, default None
        Maximum number of terms.
    """

    is_deterministic: ClassVar[bool] = True

    first_terms: Literal["selected", "all"] = "selected"
    patience: Count = 5
    n_terms: Count | None = None
    max_terms: Count | None = None

    evaluation_seconds: ClassVar[float] = 5e-8  # moves are evaluated incrementally

    def expected_evaluations(self, n_candidates: int) -> float:
        return (n_candidates if self.first_terms == "all" else 15) * n_candidates * (self.patience + 10)

    def search(self, evaluator: Evaluator, rng: np.random.Generator) -> Outcome:
        def iterate(state: StepwiseState) -> None:
            _run_iofr(state, evaluator.create_empty_masks(1)[0], self.first_terms == "all", self.patience)

        return select_stepwise(evaluator, rng, iterate, self.n_terms, self.max_terms)


@kernel
def _run_iofr(state: StepwiseState, first_terms: Words, from_all: bool, patience: int) -> None:
    qr = state.qr
    initialise_search(state)
    select_forward(state, patience)
    while state.scorer.n_forced < len(qr.chosen) and not masks_equal(
        first_terms, state.front.masks[find_best_size(state)]
    ):
        copy_into(first_terms, state.front.masks[find_best_size(state)])
        for column in range(len(qr.columns) - 1):
            if from_all or has_bit(first_terms, column):
                restore_best_subset(state, NO_TERMS)
                if can_add(qr, column) and consume_budget(state, 1):
                    add_column(qr, column)
                    record_current_subset(state)
                    select_forward(state, patience)
        from_all = False
