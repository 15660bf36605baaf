"""The squared error of predictions some steps ahead, with least-squares coefficients.

In cross-validation each fold is predicted by the other folds' coefficients. A free run is one fold, which is predicted
by its own coefficients and without a horizon. One-step errors are linear in the coefficients, so the factor of a fold's
own rows replaces those rows.
"""

from copy import deepcopy
from typing import NamedTuple

import numpy as np

from narxsweep.models.polynomial.simulation import TARGET, Recursion, evaluate_terms
from narxsweep.optimization.householder import SSE_FLOOR, back_substitute, reduce_subset
from narxsweep.search.kernels.scorer import Scorer
from narxsweep.utils.arrays import Floats, Ints
from narxsweep.utils.jit import inlined, poll_signals, subroutine
from narxsweep.utils.vectors import copy_into, dot, subtract_multiple


class FoldFits(NamedTuple):
    triangles: Floats  # for each fold, the factor that its coefficients are solved on
    units: Floats  # for each fold, converts coefficients on that factor to the model's units


class OneStepPredictions(NamedTuple):
    fits: FoldFits
    validation_factors: Floats  # for each fold, the factor of its own rows, times the output's scale
    coefficients: Floats  # scratch
    residual: Floats  # scratch

    def copy_for_run(self) -> OneStepPredictions:
        return self._replace(coefficients=np.empty_like(self.coefficients), residual=np.empty_like(self.residual))


class Predictions(NamedTuple):
    fits: FoldFits
    segments: Ints  # the fold, start and stop of each contiguous segment, in fold order
    counts: Floats  # how often each sample's error counts
    steps: int
    error_unit: float  # from scaled squared errors to the user's units
    measured: Floats
    candidates: Recursion  # with every candidate as a term
    scratch: Recursion  # buffers for a subset of the candidates

    def copy_for_run(self) -> Predictions:
        return self._replace(scratch=deepcopy(self.candidates))


@inlined
def _fit_fold(fits: FoldFits, fold: int, scorer: Scorer, chosen: Ints, coefficients: Floats) -> None:
    reduce_subset(fits.triangles[fold], chosen, scorer.work, scorer.pivots)
    back_substitute(len(chosen), scorer.work, scorer.pivots, coefficients)
    for i in range(len(chosen)):
        coefficients[i] *= fits.units[fold, chosen[i]]


@subroutine
def compute_one_step_cost(data: OneStepPredictions, scorer: Scorer, chosen: Ints) -> float:
    total, size = 0.0, len(chosen)
    for fold in range(len(data.validation_factors)):
        scorer.solves[0] += 1
        poll_signals(scorer.solves[0], size * size * len(data.coefficients))
        _fit_fold(data.fits, fold, scorer, chosen, data.coefficients)
        columns = data.validation_factors[fold]
        copy_into(data.residual, columns[len(columns) - 1])
        for i in range(size):
            subtract_multiple(data.residual, data.coefficients[i], columns[chosen[i]])
        total += dot(data.residual, data.residual)
    return max(total, SSE_FLOOR * scorer.sse_unit) * scorer.weights[size]


@inlined
def _build_subset_recursion(data: Predictions, chosen: Ints) -> Recursion:
    """Copy the `chosen` terms and their functions to the scratch arrays. The caller fills the coefficients."""
    candidates, scratch, n_factors, n_functions = data.candidates, data.scratch, 0, 0
    for i, column in enumerate(chosen):
        for factor in range(candidates.bounds[column], candidates.bounds[column + 1]):
            scratch.offsets[n_factors] = candidates.offsets[factor]
            n_factors += 1
        scratch.bounds[i + 1] = n_factors
    for function in range(len(candidates.transforms)):
        is_needed = False
        for factor in range(n_factors):
            is_needed |= scratch.offsets[factor] == candidates.transforms[function, TARGET]
        if is_needed:
            copy_into(scratch.transforms[n_functions], candidates.transforms[function])
            copy_into(scratch.parameters[n_functions], candidates.parameters[function])
            n_functions += 1
    return Recursion(
        samples=scratch.samples,
        length=scratch.length,
        offsets=scratch.offsets,
        bounds=scratch.bounds,
        coefficients=scratch.coefficients,
        transforms=scratch.transforms[:n_functions],
        parameters=scratch.parameters,
        equations=scratch.equations,
        limits=scratch.limits,
        copy_rows=scratch.copy_rows,
        copy_maps=scratch.copy_maps,
    )


@inlined
def _compute_run_sse(
    data: Predictions, recursion: Recursion, n_terms: int, origin: int, first_counted: int, stop: int
) -> float:
    """Return the SSE of a free run from the measured samples before `origin`, and restore the measured output."""
    total, t, limit = 0.0, origin, recursion.limits[0]
    while t < stop and total < np.inf:
        recursion.samples[t] = value = evaluate_terms(recursion, t, n_terms)
        if not abs(value) <= limit:
            total = np.inf
        elif t >= first_counted:
            total += data.counts[t] * (value - data.measured[t]) ** 2
        t += 1
    copy_into(recursion.samples[origin:t], data.measured[origin:t])
    return total


@subroutine
def compute_prediction_cost(data: Predictions, scorer: Scorer, chosen: Ints) -> float:
    recursion, size = _build_subset_recursion(data, chosen), len(chosen)
    total, solved_fold = 0.0, -1
    for segment in range(len(data.segments)):
        fold, start, stop = data.segments[segment, 0], data.segments[segment, 1], data.segments[segment, 2]
        if fold != solved_fold:
            _fit_fold(data.fits, fold, scorer, chosen, recursion.coefficients)
            solved_fold = fold
        first_end = min(start + data.steps, stop)  # a segment's first samples share their origin
        for end in range(first_end, stop + 1):
            scorer.solves[0] += 1
            poll_signals(scorer.solves[0], (first_end - start) * size * 8)
            origin, first_counted = max(end - data.steps, start), end - 1 if end > first_end else 0
            total += _compute_run_sse(data, recursion, size, origin, first_counted, end)
            if total == np.inf:
                return total
    return max(total * data.error_unit, SSE_FLOOR * scorer.sse_unit) * scorer.weights[size]
