"""The costs of all swaps of one subset under `press` and one-step `cv`, by rank-one updates of one factorisation.

They only select the swaps that are worth an exact evaluation, so they never enter a result.
"""

from collections.abc import Iterator
from itertools import repeat

import numpy as np

from narxsweep.search.kernels.costs.leave_one_out import LeaveOneOut
from narxsweep.search.kernels.costs.prediction import OneStepPredictions
from narxsweep.search.kernels.scorer import Scorer
from narxsweep.utils.arrays import Floats, Ints
from narxsweep.utils.jit import kernel

RELATIVE_MARGIN = 1e-4  # far above the rounding error of an estimate within the limits below
MAX_CONDITION = 1e7
MIN_SQUARED_LENGTH = 1e-12  # of a unit column's component outside the subset's span
MAX_CELLS = 10_000_000  # of the regressor matrix, of which several copies are needed


def iterate_swap_estimates(scorer: Scorer, chosen: Ints) -> Iterator[Floats]:
    """Yield, for each column of `chosen`, the cost of replacing it by each candidate. It is NaN where unknown."""
    objective = scorer.objective
    if isinstance(objective, LeaveOneOut) and objective.blocks.size <= MAX_CELLS:
        matrix = objective.blocks.swapaxes(0, 1).reshape(len(scorer.triangle), -1)
        return (scorer.sse_unit * costs for costs in _iterate_errors(matrix, None, chosen))
    if isinstance(objective, OneStepPredictions) and objective.fits.triangles.size <= MAX_CELLS:
        units = np.column_stack([objective.fits.units, np.ones(len(objective.fits.units))])
        tests = objective.validation_factors * units[:, :, None]
        folds = (
            _iterate_errors(train, test, chosen) for train, test in zip(objective.fits.triangles, tests, strict=True)
        )
        return (np.sum(errors, axis=0) for errors in zip(*folds, strict=True))
    return repeat(np.full(len(scorer.triangle) - 1, np.nan), len(chosen))


def _iterate_errors(train: Floats, test: Floats | None, chosen: Ints) -> Iterator[Floats]:
    """Yield the squared errors on `test`, or by leave-one-out if that is None. The output is the last row of each."""
    basis, factor = np.linalg.qr(train[chosen].T)
    if len(factor) < len(chosen) or not np.linalg.cond(factor) < MAX_CONDITION:
        yield from repeat(np.full(len(train) - 1, np.nan), len(chosen))
        return
    inverse, coordinates = np.linalg.inv(factor), train @ basis
    residuals = train - coordinates @ basis.T
    lengths, overlaps = np.einsum("ij,ij->i", residuals, residuals)[:-1], residuals[:-1] @ residuals[-1]
    if test is not None:
        basis = test[chosen].T @ inverse
        residuals = test - coordinates @ basis.T
    leverages = (basis**2).sum(axis=1)
    # A row of the inverse factor is the direction that only its own column contributes to the span.
    for direction in inverse / np.linalg.norm(inverse, axis=1, keepdims=True):
        axis, components, errors = basis @ direction, coordinates @ direction, np.empty(len(lengths))
        squares = lengths + components[:-1] ** 2
        squares[squares < MIN_SQUARED_LENGTH] = np.nan
        coefficients = (overlaps + components[:-1] * components[-1]) / squares
        complements = 1 - leverages + axis**2 if test is None else np.ones(len(axis))
        _sum_errors(residuals, components, axis, coefficients, complements, (test is None) / squares, errors)
        yield errors


@kernel
def _sum_errors(
    residuals: Floats,
    components: Floats,
    axis: Floats,
    coefficients: Floats,
    complements: Floats,
    leverage_weights: Floats,
    errors: Floats,
) -> None:
    """Add each candidate in turn to the subset without `axis`. Each error is divided by 1 less its leverage."""
    output = len(errors)
    for column in range(output):
        total = 0.0
        for row in range(len(axis)):
            remainder = residuals[column, row] + components[column] * axis[row]
            error = residuals[output, row] + components[output] * axis[row] - coefficients[column] * remainder
            total += (error / (complements[row] - leverage_weights[column] * remainder**2)) ** 2
        errors[column] = total
