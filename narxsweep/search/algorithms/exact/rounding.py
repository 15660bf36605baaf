"""Rounding error bounds for the proofs."""

import numpy as np

from narxsweep.optimization.householder import SSE_FLOOR
from narxsweep.search.design import Design
from narxsweep.search.problem import Problem
from narxsweep.terms.regressors import compute_factor_columns
from narxsweep.utils.arrays import Ints

EPSILON = float(np.finfo(float).eps)
MAX_COST_ROUNDING = 1e-6  # an optimum whose SSE has a larger relative error is not certified
SAMPLED_ROWS = 10_000
EXACT_FIT = 1e-18  # an SSE below this fraction of the output's variation counts as zero


def subtract_rounding_error(sse: float) -> float:
    """Return a lower bound on the true value of a computed `sse`, as a fraction of Σy²."""
    return max(np.sqrt(max(sse, 0.0)) * (1 - MAX_COST_ROUNDING) - 1e-13, 0.0) ** 2


def estimate_rounding_error(problem: Problem, columns: Ints) -> float:
    """Return the first-order relative rounding error between the SSE of `columns` and another subset's."""
    design = problem.design
    if len(columns) == 0:
        return 0.0
    if EPSILON > MAX_COST_ROUNDING * _compute_min_variation(design):
        return 1.0  # some candidates have lost precision, so a subset with one may be better than computed
    solution = design.solve(columns.tolist())
    relative_sse = solution.sse / design.triangle.lengths[-1] ** 2
    if relative_sse <= SSE_FLOOR * (1 + 1e-6):
        output = design.values[0, design.train]
        return 0.0 if SSE_FLOOR * (output @ output) <= EXACT_FIT * len(output) * output.var() else 1.0
    lengths = design.triangle.lengths
    cancellation = np.linalg.norm(solution.coefficients / (lengths[-1] / lengths[columns]))
    return float(EPSILON * (1 + cancellation) / np.sqrt(relative_sse))


def _compute_min_variation(design: Design) -> float:
    """Return the minimum fraction of a candidate's magnitude that distinguishes it from lower-degree products.

    With x = m + d for a large offset m, x³ adds only d³ to the span of 1, x and x²: a fraction (d/x)³.
    """
    terms, rows = design.candidates.arrays, design.train
    factors = compute_factor_columns(design.values, terms, rows[:: len(rows) // SAMPLED_ROWS + 1])
    varies = np.ptp(factors, axis=1) > 0
    ratios = np.ones(len(factors))
    ratios[varies] = factors[varies].std(axis=1) / np.abs(factors[varies]).max(axis=1)
    totals = np.append(0.0, np.cumsum(np.log(ratios)[terms.factors]))
    return float(np.exp(np.diff(totals[terms.bounds]).min()))
