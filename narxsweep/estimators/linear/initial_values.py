"""Initial values for the prediction-error method: least squares, and Steiglitz-McBride iterations."""

from collections.abc import Sequence

import numpy as np

from narxsweep.estimators.linear.problem import Coefficients, LinearProblem, get_feedback_mask
from narxsweep.optimization.least_squares import solve_least_squares
from narxsweep.optimization.uncertainty import filter_autoregressively
from narxsweep.terms.regressors import TermArrays, build_regressor_columns
from narxsweep.terms.term import OUTPUT, Factor, Product
from narxsweep.utils.arrays import Floats
from narxsweep.utils.method_constants import MAX_LINEAR_ORDER, ROWS_PER_LAG

STEIGLITZ_MCBRIDE_ITERATIONS = 4


def estimate_whitening_filter(problem: LinearProblem, delays: dict[int, int]) -> Floats:
    """Return the denominator of a high-order ARX model, which approximates the inverse of the noise filter."""
    order = int(np.clip(problem.n_rows // (ROWS_PER_LAG * (1 + len(delays))), 1, 2 * MAX_LINEAR_ORDER))
    products = [
        (Factor(signal, delay + lag),) for signal, delay in {OUTPUT: 1, **delays}.items() for lag in range(order)
    ]
    rows = _build_rows(problem, [*products, ()])
    return np.append(1.0, -_solve(rows[order:] if len(rows) > 4 * order else rows)[:order])


def list_initial_values(problem: LinearProblem, products: Sequence[Product], whitening: Floats) -> list[Coefficients]:
    """Return least squares, then Steiglitz-McBride on the signals, and the same on whitened signals (Zhu's BJSM).

    The second is consistent under white output noise, and the third under any noise.
    """
    rows, feedback = _build_rows(problem, products), get_feedback_mask(products)
    whitened = np.column_stack([np.convolve(column, whitening)[: len(rows)] for column in rows.T])
    estimates = [_solve(rows)]
    for unfiltered in (rows, whitened):
        estimate = estimates[0]
        for _ in range(STEIGLITZ_MCBRIDE_ITERATIONS):
            filtered = np.pad(unfiltered, ((feedback.sum(), 0), (0, 0)))
            filter_autoregressively(filtered, reflect_poles(estimate[feedback]))
            estimate = _solve(filtered)
        estimates.append(estimate)
    return [dict(zip(products, estimate.tolist(), strict=True)) for estimate in estimates]


def reflect_poles(feedback: Floats) -> Floats:
    """Return the coefficients of y(t-1), y(t-2), ... with each unstable pole reflected into the unit circle."""
    poles = np.roots([1.0, *-np.nan_to_num(feedback)])
    magnitudes = np.maximum(np.abs(poles), 1.0)
    return (
        feedback.copy()
        if magnitudes.max(initial=1) == 1
        else -np.poly(poles / magnitudes**2).real[1:].astype(np.float64)
    )


def _build_rows(problem: LinearProblem, products: Sequence[Product]) -> Floats:
    columns = build_regressor_columns(problem.signals.values, TermArrays.from_products(tuple(products)), problem.rows)
    return np.ascontiguousarray(np.nan_to_num(columns).T)


def _solve(rows: Floats) -> Floats:
    return solve_least_squares([rows.T.copy()], len(rows)).coefficients
