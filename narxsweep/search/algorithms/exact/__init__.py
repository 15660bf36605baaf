"""Certified optimal subset selection by branch and bound."""

from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import numpy as np

from narxsweep.errors import NarxsweepError
from narxsweep.search.algorithms.exact.by_size import prove_by_size
from narxsweep.search.algorithms.exact.enumeration import enumerate_subsets
from narxsweep.search.algorithms.exact.proof import Proof
from narxsweep.search.algorithms.exact.rounding import MAX_COST_ROUNDING, estimate_rounding_error
from narxsweep.search.algorithms.exchange import Exchange, run_exchange, search_fixed_size
from narxsweep.search.evaluator import Evaluator, Outcome
from narxsweep.utils.settings import NEUTRAL_DEFAULT, Count, Whole
from narxsweep.utils.text import format_count

ROUNDING_NOTE = (
    "Not certified: rounding error may change the order of the best subsets. If a signal has a large offset, scale it."
)


@dataclass(frozen=True, kw_only=True)
class Exact:
    """Branch and bound, which certifies the optimum or, when its budget ends, gives a lower bound.

    Parameters
    ----------
    max_nodes : int, default 500_000_000
        Node budget. A node is a fixed amount of work, so results do not depend on the machine's speed.
    n_terms : int or None, default None
        Consider only models with exactly this number of terms. The proof covers only those.
    max_terms : int or None, default None
        Consider only models with at most this number of terms. The proof covers only those.
    extra_terms : int or None, default None
        Prove sizes in ascending order, up to this many terms more than the best model has. With hundreds of candidates,
        this is feasible where a proof for all sizes is not.
    front : bool, default False
        Also prove the best model of every size.
    """

    is_deterministic: ClassVar[bool] = True

    max_nodes: Count = 500_000_000
    n_terms: Count | None = None
    max_terms: Count | None = None
    extra_terms: Annotated[Whole | None, NEUTRAL_DEFAULT] = None
    front: Annotated[bool, NEUTRAL_DEFAULT] = False

    revision: ClassVar[int] = Exchange.revision
    evaluation_seconds: ClassVar[float] = 1e-7  # moves are evaluated incrementally

    def __post_init__(self) -> None:
        if self.n_terms and (self.front or self.extra_terms is not None):
            raise NarxsweepError("algorithm.n_terms fixes the size; with front or extra_terms, give max_terms instead.")

    def expected_evaluations(self, n_candidates: int) -> float:
        return min(self.max_nodes, 1.5 ** min(n_candidates, 100)) + Exchange().expected_evaluations(n_candidates)

    def search(self, evaluator: Evaluator, rng: np.random.Generator) -> Outcome:
        max_size = evaluator.problem.get_max_size(n_terms=self.n_terms, max_terms=self.max_terms)
        if not evaluator.problem.design.is_exact:
            self._search(evaluator, rng, max_size)
            return Outcome(notes=("Not certified: under a noise model, the search sees only a linearised error.",))
        return self._search(evaluator, rng, max_size)

    def _search(self, evaluator: Evaluator, rng: np.random.Generator, max_size: int) -> Outcome:
        if not self.n_terms:
            run_exchange(evaluator, rng, max_size, Exchange.restarts)  # a good incumbent prunes most of the tree
            if self.front or self.extra_terms is not None or not evaluator.problem.criterion.is_bounded_by_sse:
                return self._prove_by_size(evaluator, max_size)
            return self._prove(evaluator, max_size)
        if evaluator.problem.ranks_by_sse:

            def prove(sse_evaluator: Evaluator) -> Outcome:
                run_exchange(sse_evaluator, rng, max_size, Exchange.restarts)
                return self._prove(sse_evaluator, max_size)

            return replace(search_fixed_size(evaluator, max_size, prove), lower_bound=None, proved_size=None)
        search_fixed_size(
            evaluator, max_size, lambda sse_evaluator: run_exchange(sse_evaluator, rng, max_size, Exchange.restarts)
        )
        if not enumerate_subsets(evaluator, [max_size], self.max_nodes):
            return Outcome(notes=(f"Not certified: the budget does not cover every subset of {max_size} terms.",))
        if estimate_rounding_error(evaluator.problem, evaluator.best_columns) > MAX_COST_ROUNDING:
            return Outcome(notes=(ROUNDING_NOTE,))
        return Outcome(certified=True, notes=(f"The proof covers models of exactly {max_size} terms.",))

    def _prove(self, evaluator: Evaluator, max_size: int) -> Outcome:
        proof = Proof(evaluator, max_size, self.max_nodes, few_terms=bool(self.n_terms or self.max_terms))
        certified, lower_bound = proof.run()
        notes: tuple[str, ...] = ()
        if proof.unexplored:
            notes = (f"Not certified: the budget ended after {proof.nodes:,} nodes.",)
        elif not certified:
            notes = (ROUNDING_NOTE,)
        elif max_size < evaluator.n_candidates:
            notes = (f"The proof covers models of up to {max_size} terms.",)
        return Outcome(
            certified=certified, lower_bound=lower_bound, proved_size=max_size if certified else None, notes=notes
        )

    def _prove_by_size(self, evaluator: Evaluator, max_size: int) -> Outcome:
        size = prove_by_size(evaluator, max_size, self.max_nodes, extra_terms=self.extra_terms, whole_front=self.front)
        if size is None:
            return Outcome(notes=("Not certified: the budget, or rounding, allowed no proof for any size.",))
        certified, note = size == max_size, f"No model of up to {format_count(size, 'term')} is better."
        return Outcome(
            certified=certified,
            lower_bound=evaluator.best_cost if certified else None,
            proved_size=size,
            front_proved_size=size if self.front else None,
            notes=() if size == evaluator.n_candidates else (note if certified else f"Not certified. {note}",),
        )
