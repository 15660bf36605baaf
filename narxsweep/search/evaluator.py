"""The interface between a search algorithm and its problem."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple, Protocol

import numpy as np

from narxsweep.errors import NarxsweepError
from narxsweep.search.kernels.costs.normal_equations import MIN_CANDIDATES, NormalEquations
from narxsweep.search.kernels.masks import count_words, set_bit, unpack_masks
from narxsweep.search.kernels.run_record import (
    BEST_SIZE,
    BUDGET,
    EVALUATIONS,
    IMPROVEMENTS,
    TIE,
    RunRecord,
    create_record,
    evaluate_mask,
    get_remaining_budget,
    record_subset,
)
from narxsweep.search.kernels.scorer import Scorer
from narxsweep.search.kernels.subset_cost import compute_subset_cost
from narxsweep.search.problem import Problem
from narxsweep.utils.arrays import Bools, Floats, Ints, Words
from narxsweep.utils.jit import bind_arguments, kernel, subroutine

MAX_RECORDED_NAMES = 100
_BOOL = np.dtype(bool)


class BudgetExhausted(BaseException):
    """Raised to end a Python search when its budget is used up. The best subset so far is its result."""


class Front(NamedTuple):
    """The best evaluated subset of each size, in ascending size. An error is a cost divided by its size's weight."""

    sizes: Ints
    costs: Floats
    errors: Floats
    masks: Words

    def columns(self, index: int) -> Ints:
        return np.flatnonzero(unpack_masks(self.masks[index], 64 * self.masks.shape[1]))

    def get_pareto_front(self, max_terms: int) -> Front:
        """Return the subsets of up to `max_terms` terms whose error is lower than that of every smaller one."""
        min_smaller_error = np.minimum.accumulate(np.append(np.inf, self.errors))[:-1]
        kept = (self.errors < min_smaller_error * (1 - TIE)) & (self.sizes <= max_terms)
        return Front(self.sizes[kept], self.costs[kept], self.errors[kept], self.masks[kept])


class Evaluator:
    """Scores subsets for one run, counts the evaluations, and records each improvement and the best of each size."""

    def __init__(self, problem: Problem, budget: int | None = None) -> None:
        self.problem = problem
        self.n_candidates = problem.n_candidates
        self.record = create_record(self.n_candidates, problem.design.max_terms, budget)
        self.recorded_values: dict[str, float] = {}

    @property
    def regressors(self) -> Floats:
        """The read-only regressor matrix, with one row per training row and one column per candidate.

        It is in scaled units if the problem is scaled. Under a noise model it is the triangular factor of the
        linearised problem, which has the same least-squares solutions.
        """
        return self.problem.design.read_only_matrix[:, :-1]

    @property
    def output(self) -> Floats:
        """The read-only output that `regressors` explain."""
        return self.problem.design.read_only_matrix[:, -1]

    @property
    def term_names(self) -> list[str]:
        """The name of each candidate."""
        return [self.problem.design.candidates.term(column).name for column in range(self.n_candidates)]

    def record_value(self, name: str, value: float) -> None:
        """Store a number in this run's row, as the column `recorded_<name>`. A later value replaces an earlier one."""
        if not (isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9_]{0,59}", name)):
            raise NarxsweepError(f"`name` must be up to 60 lowercase letters, digits or underscores; got {name!r}.")
        if not isinstance(value, Real | np.bool_):
            raise NarxsweepError(f"The value recorded as '{name}' must be a number; got {type(value).__name__}.")
        if len(self.recorded_values) >= MAX_RECORDED_NAMES and name not in self.recorded_values:
            raise NarxsweepError(f"A run may record at most {MAX_RECORDED_NAMES} names.")
        self.recorded_values[name] = float(value)

    @cached_property
    def scorer(self) -> Scorer:
        """The problem's costs, with this run's own scratch arrays."""
        return self.problem.create_scorer()

    @cached_property
    def mask_scorer(self) -> Scorer:
        """The scorer for `evaluate_mask`. It uses the SIMD solvers, whose set-up cost many subsets amortise."""
        if self.scorer.objective is not None or self.n_candidates < MIN_CANDIDATES:
            return self.scorer
        equations = self.problem.design.normal_equations or NormalEquations.create_disabled(self.n_candidates)
        return self.scorer._replace(objective=equations.copy_for_run())

    @cached_property
    def _evaluate_row(self) -> Callable[[Bools], float]:
        """The fast path for one mask."""
        arguments = self.mask_scorer, self.record, self.create_empty_masks(1)[0]
        return bind_arguments(_evaluate_row, arguments, np.empty(0, dtype=bool))

    def __call__(self, masks: Any) -> Any:
        """Return the positive cost, to be minimised, of a mask of `n_candidates` booleans or of each row of masks."""
        array = np.asarray(masks)
        if array.dtype is _BOOL and array.shape == (self.n_candidates,) and array.flags.c_contiguous:
            if (cost := self._evaluate_row(array)) < 0:
                raise BudgetExhausted
            return cost
        if array.ndim not in (1, 2) or array.shape[-1] != self.n_candidates:
            raise NarxsweepError(f"A mask has one entry for each of {self.n_candidates} candidates, not {array.shape}.")
        rows = np.array(array, dtype=bool, ndmin=2, order="C")
        if array.dtype != bool and (array.dtype.kind not in "iuf" or (rows != array).any()):
            raise NarxsweepError("A mask holds only True and False, or 1 and 0; not indices or probabilities.")
        if self.remaining <= 0:
            raise BudgetExhausted
        costs = np.empty(len(rows))
        evaluate_rows(self.mask_scorer, self.record, rows, self.create_empty_masks(1)[0], costs)
        return costs if array.ndim == 2 else costs[0]

    def count(self, evaluations: int) -> None:
        """Add evaluations that the algorithm performed itself, up to the budget."""
        self.record.counts[EVALUATIONS] += min(max(evaluations, 0), self.remaining)

    def solve_and_record(self, columns: Any) -> None:
        """Compute and record the cost of a subset whose evaluation is already counted."""
        ascending = self.validate_subset(columns)
        _record_subset(self.record, ascending, compute_subset_cost(self.scorer, ascending))

    def record_cost(self, columns: Any, cost: float) -> None:
        """Record a subset whose cost the algorithm has computed and counted itself."""
        _record_subset(self.record, self.validate_subset(columns), float(cost))

    def record_by_size(self, costs: Floats, masks: Words) -> None:
        """Update only the front, from one subset per size starting at 0, with costs that the algorithm computed."""
        improved_sizes = np.flatnonzero(costs < self.record.costs_by_size[: len(costs)])
        self.record.costs_by_size[improved_sizes], self.record.masks_by_size[improved_sizes] = (
            costs[improved_sizes],
            masks[improved_sizes],
        )

    def validate_subset(self, columns: Any) -> Ints:
        """Validate `columns` and return them in ascending order. Compiled code does no bounds checks on them."""
        ascending, design = np.sort(columns), self.problem.design
        if ascending.ndim != 1 or not 1 <= len(ascending) <= design.max_terms or ascending.dtype.kind not in "iu":
            raise NarxsweepError(f"A subset is a list of 1 to {design.max_terms} indices of candidates.")
        indices, n_forced = ascending.tolist(), design.candidates.n_forced
        if indices[0] < 0 or indices[-1] >= self.n_candidates or len(set(indices)) < len(indices):
            raise NarxsweepError(f"A subset's indices must differ, and lie from 0 to {self.n_candidates - 1}.")
        if indices[:n_forced] != list(range(n_forced)):
            raise NarxsweepError(f"Every subset holds the {n_forced} terms of terms.include, which come first.")
        return ascending.astype(np.int64, copy=False)

    @property
    def evaluations(self) -> int:
        return int(self.record.counts[EVALUATIONS])

    @property
    def remaining(self) -> int:
        """Evaluations left in the budget."""
        return int(self.record.counts[BUDGET]) - self.evaluations

    @property
    def best_cost(self) -> float:
        return float(self.record.best_cost[0])

    @property
    def best_columns(self) -> Ints:
        return self.record.best_columns[: self.record.counts[BEST_SIZE]].copy()

    def get_trace(self) -> tuple[Ints, Floats]:
        """Return the evaluation count and the cost at each improvement."""
        length = self.record.counts[IMPROVEMENTS]
        return self.record.trace_evaluations[:length].copy(), self.record.trace_costs[:length].copy()

    def front(self) -> Front:
        sizes = np.flatnonzero(self.record.costs_by_size < np.inf)
        costs = self.record.costs_by_size[sizes]
        return Front(sizes, costs, costs / self.problem.weights[sizes], self.record.masks_by_size[sizes])

    def create_empty_masks(self, count: int) -> Words:
        """Return `count` empty bit masks for a compiled search."""
        return np.zeros((count, count_words(self.n_candidates)), dtype=np.uint64)

    def create_mask(self, columns: Any) -> Words:
        bits = np.zeros(64 * count_words(self.n_candidates), dtype=bool)
        bits[list(columns)] = True
        return np.packbits(bits, bitorder="little").view("<u8")


@dataclass(frozen=True, eq=False)
class Outcome:
    """The results of a search that its evaluator does not record.

    Attributes
    ----------
    columns
        The selected subset, if it is not the best evaluated one.
    lower_bound
        A lower bound on the cost of every subset.
    proved_size
        No subset of up to this many terms has a lower cost than the selected one.
    front_proved_size
        The evaluator's front is exact up to this many terms.
    history_costs
        The cost of the best subset in each generation.
    history_sse
        The SSE of the best subset in each generation.
    path
        The column that each generation added.
    """

    columns: Ints | None = None
    certified: bool = False
    lower_bound: float | None = None
    proved_size: int | None = None
    front_proved_size: int | None = None
    history_costs: Floats | None = None
    history_sse: Floats | None = None
    path: Ints | None = None
    notes: tuple[str, ...] = ()


class Algorithm(Protocol):
    """A search. Its constructor's keywords are its settings."""

    def search(self, evaluator: Evaluator, rng: np.random.Generator) -> Outcome | None: ...


@kernel
def evaluate_rows(scorer: Scorer, record: RunRecord, rows: Bools, mask: Words, costs: Floats) -> None:
    """Evaluate each row of booleans, using the scratch `mask`."""
    for i in range(len(rows)):
        costs[i] = evaluate_booleans(scorer, record, mask, rows[i])


@kernel
def _evaluate_row(scorer: Scorer, record: RunRecord, mask: Words, row: Bools) -> float:
    """Return the cost of one row of booleans, or -1 if the budget is used up."""
    return evaluate_booleans(scorer, record, mask, row) if get_remaining_budget(record) > 0 else -1.0


@subroutine
def evaluate_booleans(scorer: Scorer, record: RunRecord, mask: Words, row: Bools) -> float:
    for column in range(len(row)):
        set_bit(mask, column, row[column])
    return evaluate_mask(scorer, record, mask)


@kernel
def _record_subset(record: RunRecord, columns: Ints, cost: float) -> None:
    record_subset(record, columns, cost)
