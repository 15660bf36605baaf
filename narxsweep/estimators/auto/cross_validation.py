"""Blocked cross-validation by free-run error, with term selection inside each fold.

Each fold selects its own terms without its validation block. The blocks score a path position, which is a linear start
and a number of steps from it. Successive halving decides which paths grow further.

The blocks resemble the rest of the record, so they do not measure the error on other inputs. The disagreement between
the folds' models on perturbed inputs estimates it, and needs no measured output (Lim and Yu, 2016).
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

import numpy as np

from narxsweep.estimators.auto.free_run_search import GrowthPath, ModelFamily, compute_free_run_sse, get_max_lag
from narxsweep.estimators.auto.stability import amplify_inputs
from narxsweep.models.polynomial.equation import Equation
from narxsweep.models.polynomial.system import simulate_equation
from narxsweep.optimization.segments import Segments
from narxsweep.search.design import Design
from narxsweep.terms.term import OUTPUT, Product
from narxsweep.utils.arrays import Floats, Ints
from narxsweep.utils.method_constants import (
    DISAGREEMENT_WEIGHT,
    EXTRAPOLATION_GAIN,
    MAX_STALLED_STEPS,
    N_FOLDS,
    SHORT_LAGS,
    SIZE_PENALTY_EXPONENT,
)
from narxsweep.utils.progress import begin_stage
from narxsweep.utils.threads import create_thread_map

MIN_PATHS = 2
MIN_THREADED_CELLS = 500_000  # rows times candidates; below that, Python's own work dominates


class PathPosition(NamedTuple):
    start: int
    step: int


class FoldFits(NamedTuple):
    """One equation per fold, and its mean squared free-run error on that fold's validation block."""

    equations: list[Equation]
    errors: Floats

    @property
    def error(self) -> float:
        return compute_geometric_mean(self.errors)

    @property
    def penalised_error(self) -> float:
        return self.error * float(np.mean([len(each.terms) for each in self.equations])) ** SIZE_PENALTY_EXPONENT


class ValidatedFit(NamedTuple):
    """The equation at one path position on all rows, and the folds' fits at that position."""

    equation: Equation
    folds: FoldFits


class Folds:
    """A design's training rows in consecutive blocks, each of which is the validation block of one fold."""

    def __init__(self, design: Design, times: Ints, first_position: int) -> None:
        """`times` orders the samples, which may be phases of one record. No block has rows before `first_position`."""
        rows = design.train[design.signals.positions()[design.train] >= first_position]
        self.edges: list[int] = np.ceil(np.quantile(times[rows], np.arange(1, N_FOLDS) / N_FOLDS)).astype(int).tolist()
        blocks = np.searchsorted(self.edges, times, side="right")
        self.masks = [blocks == block for block in np.unique(blocks[rows])]
        self.validation_segments = [
            Segments.from_rows(design.signals, rows[mask[rows]], first_position, ~mask).skip_transients()
            for mask in self.masks
        ]
        self._signals, self._first_position = design.segments.signals, first_position

    @cached_property
    def _perturbed(self) -> Segments:
        """The inputs reversed in time and amplified, which keeps their spectrum but changes the state trajectory."""
        signals = self._signals
        starts = len(signals) - np.append(signals.starts[1:], len(signals))[::-1]
        perturbed = amplify_inputs(replace(signals, values=signals.values[:, ::-1], starts=starts), EXTRAPOLATION_GAIN)
        return Segments.from_rows(perturbed, np.arange(len(perturbed)), self._first_position)

    def split_design(self, design: Design) -> list[Design]:
        """Return each fold's training part of `design`, which must have the same samples."""
        return [replace(design, train=design.train[~mask[design.train]], excluded=mask) for mask in self.masks]

    def compute_errors(self, equations: Iterable[Equation | None]) -> Floats:
        """Return the validation error of one equation per fold, after the transient from its measured start."""
        pairs = zip(equations, self.validation_segments, strict=True)
        return np.array([compute_free_run_sse(equation, block) / block.n_rows for equation, block in pairs])

    def compute_disagreement(self, equation: Equation, fold_equations: Sequence[Equation]) -> float:
        """Return the mean squared difference between the free runs of the folds and `equation` on perturbed inputs."""
        signals = self._perturbed.signals
        if (run := simulate_equation(equation, signals)).diverged_at is not None:
            return np.inf
        weights = self._perturbed.weights * ~np.isnan(run.output)  # a run cannot start inside a gap
        reference = self._perturbed._replace(signals=signals.with_output(run.output), weights=weights)
        sums = np.array([compute_free_run_sse(each, reference) for each in fold_equations])
        return compute_geometric_mean(sums / reference.n_rows)

    def compute_risk(self, fit: ValidatedFit) -> float:
        """Return the penalised validation error, increased by the disagreement."""
        disagreement = self.compute_disagreement(fit.equation, fit.folds.equations)
        return float(fit.folds.penalised_error * (1 + disagreement / fit.folds.error) ** DISAGREEMENT_WEIGHT)


def compute_geometric_mean(squares: Floats) -> float:
    """Ranking uses this mean, so that no single fold dominates."""
    return float(np.exp(np.log(np.maximum(squares, np.finfo(float).tiny)).mean()))


def create_folds(design: Design, family: ModelFamily, times: Ints) -> Folds:
    return Folds(design, times, max([design.candidates.arrays.max_lag, *map(get_max_lag, family.starts)]))


def rank_by_cross_validation(design: Design, family: ModelFamily, folds: Folds) -> Iterator[ValidatedFit]:
    """Yield the fits in order of risk, each refitted on all rows. Those that diverge in a fold are omitted."""
    fits = _explore_paths(design, family, folds)
    get_path = cache(lambda start: GrowthPath(design, family, start))
    # The penalised error is a lower bound of the risk, so a position is refitted only once it could be the next.
    queue: list[tuple[float, PathPosition, ValidatedFit | None]]
    queue = sorted((fit.penalised_error, position, None) for position, fit in fits.items())
    while queue:
        _, position, fit = heappop(queue)
        if fit:
            yield fit
        elif equation := get_path(position.start).get_equation(position.step):
            fit = ValidatedFit(equation, fits[position])
            heappush(queue, (folds.compute_risk(fit), position, fit))


def _explore_paths(design: Design, family: ModelFamily, folds: Folds) -> dict[PathPosition, FoldFits]:
    fold_designs = folds.split_design(design)
    fits: dict[PathPosition, FoldFits] = {}
    paths = [[GrowthPath(part, family, start) for part in fold_designs] for start in range(len(family.starts))]
    best = [(np.inf, 0)] * len(paths)  # each start's least error after least squares, and its step
    growing: Sequence[int] = range(len(paths))
    with create_thread_map(len(design.train) * len(family.additions) >= MIN_THREADED_CELLS) as map_tasks:
        for step in count():
            begin_stage(f"cross-validating free runs, with {len(fits)} models evaluated so far")
            tasks = [(path, step) for start in growing for path in paths[start]]
            has_step = np.reshape(map_tasks(lambda task: task[0].has_step(task[1]), tasks), (len(growing), -1))
            growing = [start for start, reached in zip(growing, has_step, strict=True) if reached.any()]
            for start in growing:
                equations = [path.get_equation(step) for path in paths[start]]
                if np.isfinite(errors := folds.compute_errors(equations)).all():
                    fits[PathPosition(start, step)] = fit = FoldFits(list(filter(None, equations)), errors)
                    best[start] = min(best[start], (fit.error, step)) if step else best[start]
            if step:
                growing = sorted((s for s in growing if step - best[s][1] <= MAX_STALLED_STEPS), key=best.__getitem__)
                # A linear model's error does not show which low order suits a nonlinear one, so all those grow once.
                low_orders = [s for s in growing[MIN_PATHS:] if _count_output_lags(family.starts[s]) <= SHORT_LAGS]
                n_kept = max(len(growing) // 2, MIN_PATHS)
                growing = [*growing[:MIN_PATHS], *low_orders] if step == 1 else growing[:n_kept]
            if not growing:
                break
    return fits


def _count_output_lags(products: Sequence[Product]) -> int:
    return sum(any(factor.signal == OUTPUT for factor in product) for product in products)
