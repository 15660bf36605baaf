"""Linear models: the ARX baseline, and stable initial models for free-run fitting."""

from collections.abc import Sequence

import numpy as np

from narxsweep.diagnostics.validation import compute_errors
from narxsweep.models.polynomial.equation import Equation
from narxsweep.models.polynomial.system import simulate_equation
from narxsweep.optimization.least_squares import solve_least_squares
from narxsweep.search.design import Design
from narxsweep.terms.regressors import TermArrays, filter_usable_rows, iterate_regressor_blocks
from narxsweep.terms.term import OUTPUT, Factor, Product
from narxsweep.utils.arrays import Ints
from narxsweep.utils.method_constants import MIN_ROWS_PER_PARAMETER

ORDERS = (1, 2, 3, 4, 6, 8, 10, 15, 20, 30)  # of the baseline, and of the starts of the free-run search


def fit_least_squares(design: Design, products: Sequence[Product], rows: Ints) -> Equation | None:
    """Fit `products` on `rows`. Return None if there are no more usable rows than products."""
    terms = TermArrays.from_products(tuple(products))
    if len(rows := filter_usable_rows(design.signals, terms, rows)) <= len(products):
        return None
    solution = solve_least_squares(iterate_regressor_blocks(design.values, terms, rows), len(rows))
    return design.create_equation(dict(zip(products, solution.coefficients, strict=True)))


def select_baseline_products(design: Design, max_order: int = ORDERS[-1]) -> list[Product]:
    """Return the ARX structure with the lowest free-run error on the last quarter of the rows, fitted to the rest.

    Order n has the constant, output lags 1 to n, and lags 0 to n of each input.
    """
    signals, (training_rows, validation_rows) = (
        design.segments.signals,
        np.split(design.train, [len(design.train) * 3 // 4]),
    )
    best: tuple[float, list[Product]] | None = None
    for order in ORDERS:
        lags = (
            Factor(s, lag) for s in range(len(signals.names)) for lag in range(s <= signals.n_other_outputs, order + 1)
        )
        products: list[Product] = [(), *((factor,) for factor in lags)]
        if best and (order > max_order or MIN_ROWS_PER_PARAMETER * len(products) > len(training_rows)):
            break
        equation = fit_least_squares(design, products, training_rows)
        error = (
            compute_errors(signals.y, simulate_equation(equation, signals, validation_rows[0]), validation_rows).mse
            if equation
            else np.inf
        )
        best = (error, products) if not best or error < best[0] else best
    return best[1] if best else []


def fit_linear_baseline(design: Design) -> Equation | None:
    """Return the baseline ARX model, fitted to all training rows."""
    return fit_least_squares(design, select_baseline_products(design), design.train)


def stabilise_poles(equation: Equation) -> Equation:
    """Return the equation with the poles of its linear part moved inside the unit circle."""
    lags = np.array([p[0].lag if len(p) == 1 and p[0] == Factor(OUTPUT, p[0].lag) else 0 for p in equation.products])
    feedback = np.bincount(lags, equation.parameters)[1:]
    if not 0 < len(feedback) <= 200 or (radius := np.abs(poles := np.roots([1.0, *-feedback])).max(initial=0)) <= 1:
        return equation
    if np.count_nonzero(lags) < len(feedback):  # reflection needs every lag, so scale all poles instead
        return equation.with_parameters(equation.parameters * radius ** (-2.0 * lags))
    reflected = np.where(np.abs(poles) > 1, poles / np.abs(poles) ** 2, poles)
    return equation.with_parameters(np.where(lags > 0, -np.poly(reflected).real[lags], equation.parameters))
