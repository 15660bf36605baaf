"""Objectives: what a search minimises. The information criteria among them are in `criteria.py`.

Every objective gives a subset of k terms a positive cost, which is an error times a weight w(k). Searches minimise the
cost, fronts trade the error against k, and users see the conventional score.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from numbers import Real
from threading import get_ident
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Ge, Le

from narxsweep.errors import DivergenceWarning, NarxsweepError
from narxsweep.models.polynomial.model import Model
from narxsweep.models.polynomial.simulation import Recursion
from narxsweep.optimization.least_squares import Solution, UnitColumns
from narxsweep.optimization.uncertainty import build_model_from_solution
from narxsweep.search.design import Design
from narxsweep.search.kernels.costs.leave_one_out import LeaveOneOut
from narxsweep.search.kernels.costs.prediction import FoldFits, OneStepPredictions, Predictions
from narxsweep.search.kernels.costs.python_call import PythonCall
from narxsweep.terms.regressors import find_usable_rows
from narxsweep.terms.term import OUTPUT, get_canonical_key
from narxsweep.utils.arrays import Floats, Ints
from narxsweep.utils.settings import Count

MAX_CELLS = 150_000_000  # of the matrices that an objective keeps in memory
SOLVE_WORK = 25  # solving a small subset takes about as long as this many nodes of `exact`
MIN_COST = 1e-200  # replaces a user's cost of zero


class Objective:
    """The quantity that a search minimises. To define one, subclass this and implement `cost`."""

    revision: ClassVar[int] = 1  # incremented when the same settings rank subsets differently
    ranks_by_sse: ClassVar[bool] = False  # whether the cost is SSE·w(k), as incremental updates require
    is_bounded_by_sse: ClassVar[bool] = False  # whether it is at least that, so that branch and bound applies

    def cost(self, model: Model, u: Any, y: Any) -> float:
        """Return the cost of a model; lower is better.

        Parameters
        ----------
        model : Model
            A subset of the candidate terms, with least-squares coefficients.
        u : ndarray, list of ndarray or None
            The inputs over the training rows; a list if there are several records, and None if there is no input.
        y : ndarray or list of ndarray
            The output over the training rows; a list if there are several records.

        Returns
        -------
        float
            Zero or more. NaN, as from a run that diverges, counts as infinity.
        """
        raise NotImplementedError

    def compute_log_weights(self, k: Floats, n: int, n_candidates: int) -> Floats:
        """Return ln w(k), the logarithm of the weight that multiplies the error, for an array of sizes.

        Parameters
        ----------
        k : ndarray
            The numbers of terms.
        n : int
            The number of training rows.
        n_candidates : int
            The number of candidate terms.
        """
        return np.zeros_like(k)

    def compute_log_weight(self, size: int, n: int, n_candidates: int) -> float:
        """Return ln w(k) for one size.

        Parameters
        ----------
        size : int
            The number of terms.
        n : int
            The number of training rows.
        n_candidates : int
            The number of candidate terms.
        """
        return float(self.compute_log_weights(np.array([float(size)]), n, n_candidates)[0])

    def score(self, cost: Any, n: int) -> Any:
        """Convert a cost to the conventional score.

        Parameters
        ----------
        cost : float or ndarray
            One cost or an array of costs.
        n : int
            The number of training rows.
        """
        return cost

    def estimate_work(self, n_rows: int) -> int:
        """Estimate the work of scoring a small subset, in nodes of `exact`. Budgets use it, so it must not be timed.

        Parameters
        ----------
        n_rows : int
            The number of training rows.
        """
        return 5000 + n_rows

    def validate_design(self, design: Design) -> None:
        """Raise NarxsweepError if this objective cannot be computed on a design.

        Parameters
        ----------
        design : Design
            The data and the candidate terms.
        """
        if type(self).prepare is Objective.prepare and type(self).cost is Objective.cost:
            raise NarxsweepError(f"The objective {type(self).__name__} needs a method cost(self, model, u, y).")

    def prepare(self, design: Design) -> Callable[[], Any]:
        """Precompute what a problem's runs share, and return a factory for each run's `Scorer.objective`.

        Parameters
        ----------
        design : Design
            The data and the candidate terms.
        """
        return _UserCostAdapter(self, design)


@dataclass(frozen=True)
class PRESS(Objective):
    """The leave-one-out sum of squared one-step errors."""

    def estimate_work(self, n_rows: int) -> int:
        return SOLVE_WORK + n_rows // 20

    def validate_design(self, design: Design) -> None:
        _require_memory("press", len(design.candidates) * len(design.train))

    def prepare(self, design: Design) -> Callable[[], LeaveOneOut]:
        return LeaveOneOut.from_columns(design.build_matrix().columns, design.max_terms).copy_for_run


@dataclass(frozen=True)
class CrossValidation(Objective):
    """The sum of squared errors on consecutive blocks of rows, each predicted by a fit to the others.

    Parameters
    ----------
    folds : int, default 5
        The number of blocks.
    steps : int, default 1
        The prediction horizon, in samples.
    """

    folds: Annotated[int, Ge(2), Le(100)] = 5
    steps: Count = 1

    def estimate_work(self, n_rows: int) -> int:
        return self.folds * SOLVE_WORK + n_rows * (self.steps if self.steps < n_rows / self.folds else 1) // 4

    def validate_design(self, design: Design) -> None:
        if (n_rows := len(np.unique(design.train))) < self.folds:
            raise NarxsweepError(f"criterion.folds={self.folds} is not possible on {n_rows} training rows.")
        size, n_validation_rows = len(design.candidates), len(design.train) // self.folds * (self.steps == 1)
        _require_memory("cv", self.folds * size * (min(size, len(design.train)) + min(size, n_validation_rows)))

    def prepare(self, design: Design) -> Callable[[], Predictions | OneStepPredictions]:
        folds = np.array_split(np.unique(design.train), self.folds)
        masks = [np.isin(design.train, fold) for fold in folds]
        fits = _create_fold_fits([replace(design, train=design.train[~mask]).triangle for mask in masks])
        if self.steps > 1:
            return _create_predictions(design, folds, fits, self.steps).copy_for_run
        factors = (replace(design, train=design.train[mask]).triangle for mask in masks)
        validation_factors = _stack_factors(
            [columns * (lengths * design.output_scale)[:, None] for columns, lengths in factors]
        )
        return OneStepPredictions(fits, validation_factors, *map(np.empty, validation_factors.shape[1:])).copy_for_run


@dataclass(frozen=True)
class FreeRun(Objective):
    """n ln(SSE/n) + k ln n, where the errors are those of a free run over the training rows."""

    def compute_log_weights(self, k: Floats, n: int, n_candidates: int) -> Floats:
        return k * np.log(n) / n

    def score(self, cost: Any, n: int) -> Any:
        return n * np.log(cost / n)

    def estimate_work(self, n_rows: int) -> int:
        return SOLVE_WORK + n_rows // 4

    def prepare(self, design: Design) -> Callable[[], Predictions]:
        return _create_predictions(
            design, [design.train], _create_fold_fits([design.triangle]), len(design.signals)
        ).copy_for_run


def build_least_squares_model(design: Design, columns: Sequence[int], solution: Solution) -> Model:
    """Return the model on the candidates `columns`, from their `solution`."""
    order = sorted(range(len(columns)), key=lambda i: get_canonical_key(design.candidates.products[columns[i]]))
    equation = design.fit_equation(columns, solution)
    solution = solution if order == sorted(order) else solution.reorder_terms(order)
    return build_model_from_solution(equation, solution, len(design.train))


class _UserCostAdapter:
    """Fits each subset that compiled code requests, and passes the model to the user's `cost`."""

    def __init__(self, objective: Objective, design: Design) -> None:
        self._objective, self._design = objective, design
        start, stop = design.train[0] - design.candidates.arrays.max_lag, design.train[-1] + 1
        signals = design.signals.between(start, stop)
        edges = [0, *(np.flatnonzero(signals.positions()[1:] == 0) + 1), len(signals)]
        self._records = [signals.between(*edge) for edge in pairwise(edges)]
        self._by_thread: dict[int, tuple[Callable[[int], float], Ints]] = {}  # also keeps the functions referenced

    def __call__(self) -> PythonCall:
        columns = np.empty(self._design.max_terms, dtype=np.int64)
        function, columns = self._by_thread.setdefault(get_ident(), (partial(self._compute_cost, columns), columns))
        return PythonCall(id(function), columns)

    def _compute_cost(self, column_buffer: Ints, size: int) -> float:
        columns, design = column_buffer[:size].tolist(), self._design
        model = replace(build_least_squares_model(design, columns, design.solve(columns)), decimation=1)
        u = [record.u.copy() if record.n_inputs else None for record in self._records]
        y = [record.y.copy() for record in self._records]
        with warnings.catch_warnings(action="ignore", category=DivergenceWarning), np.errstate(all="ignore"):
            cost = self._objective.cost(model, *((u[0], y[0]) if len(y) == 1 else (None if u[0] is None else u, y)))
        if not isinstance(cost, Real) or cost < 0:
            name = type(self._objective).__name__
            raise NarxsweepError(f"The cost of objective {name} must be a number that is not negative, not {cost!r}.")
        return np.inf if np.isnan(float(cost)) else max(float(cost), MIN_COST)


def _create_fold_fits(factors: Sequence[UnitColumns]) -> FoldFits:
    units = np.array([factor.lengths[-1] / factor.lengths[:-1] for factor in factors])
    return FoldFits(_stack_factors([factor.columns for factor in factors]), units)


def _stack_factors(factors: Sequence[Floats]) -> Floats:
    """Stack the factors, padding those with fewer rows with zeros."""
    stack = np.zeros((len(factors), len(factors[0]), max(factor.shape[1] for factor in factors)))
    for padded, factor in zip(stack, factors, strict=True):
        padded[:, : factor.shape[1]] = factor
    return stack


def _create_predictions(design: Design, folds: Sequence[Ints], fits: FoldFits, steps: int) -> Predictions:
    """Build the prediction data. Runs include interleaved test rows, and restart at each gap, record and fold."""
    arrays, size = design.candidates.arrays, len(design.candidates)
    usable, segments = find_usable_rows(design.signals, arrays)[0], []
    for fold, rows in enumerate(folds):
        samples = usable[(usable >= rows[0]) & (usable <= rows[-1])]
        contiguous = np.split(samples, np.flatnonzero(np.diff(samples) > 1) + 1)
        segments += [(fold, run[0], run[-1] + 1) for run in contiguous]
    candidates = Recursion.from_terms(design.values, arrays, np.zeros(size), size, design.output_limit)
    return Predictions(
        fits=fits,
        segments=np.array(segments, dtype=np.int64),
        counts=np.bincount(design.train).astype(np.float64),
        steps=steps,
        error_unit=design.output_scale**2,
        measured=design.values[OUTPUT].copy(),
        candidates=candidates,
        scratch=candidates,
    )


def _require_memory(name: str, cells: int) -> None:
    if cells > MAX_CELLS:
        raise NarxsweepError(
            f"criterion={name} would keep {cells:,} numbers in memory, and the limit is {MAX_CELLS:,}. "
            "Use fewer candidates or rows."
        )
