"""Sequential floating forward search (Pudil, Novovičová and Kittler 1994), as SysIdentPy's `OSF` applies it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from narxsweep.search.evaluator import Evaluator, Outcome
from narxsweep.search.incremental_cost import select_stepwise
from narxsweep.search.kernels.steps import (
    StepwiseState,
    find_best_size,
    initialise_search,
    restore_best_subset,
    step_backward,
    step_forward,
)
from narxsweep.utils.jit import kernel
from narxsweep.utils.settings import Count

MIN_RELATIVE_GAIN = 1e-9  # a smaller relative decrease of the SSE may be rounding error


@dataclass(frozen=True, kw_only=True)
class FloatingSearch:
    """Forward selection that, after each addition, drops terms for as long as that beats the best of their size.

    Parameters
    ----------
    patience : int, default 10
        Stop at this many terms more than the best model has.
    n_terms : int or None, default None
        Exact number of terms.
    max_terms : int or None, default None
        Maximum number of terms.
    """

    is_deterministic: ClassVar[bool] = True

    patience: Count = 10
    n_terms: Count | None = None
    max_terms: Count | None = None

    evaluation_seconds: ClassVar[float] = 5e-8  # moves are evaluated incrementally

    def expected_evaluations(self, n_candidates: int) -> float:
        return 3 * n_candidates * (self.n_terms or self.patience)

    def search(self, evaluator: Evaluator, rng: np.random.Generator) -> Outcome:
        return select_stepwise(
            evaluator, rng, lambda state: _run_floating_search(state, self.patience), self.n_terms, self.max_terms
        )


@kernel
def _run_floating_search(state: StepwiseState, patience: int) -> None:
    size, min_sse, weights = state.qr.size, state.front.sse, state.scorer.weights
    initialise_search(state)
    while size[0] < find_best_size(state) + patience and step_forward(state, np.inf):
        expected_size = size[0]
        restore_best_subset(state, expected_size)  # an earlier subset of this size may be better
        while size[0] > 2:
            previous_sse = min_sse[size[0] - 1]
            if not step_backward(state, previous_sse * weights[size[0] - 1] * (1 - MIN_RELATIVE_GAIN)):
                break
            if min_sse[size[0]] == previous_sse:  # the predicted gain was rounding error
                restore_best_subset(state, size[0] + 1)
                break
            expected_size -= 1
        if size[0] < expected_size:  # rounding error made a term dependent; continuing would loop forever
            return
