"""The noise level and the coefficient covariance of an estimated equation."""

from dataclasses import replace
from itertools import chain
from math import isqrt

import numpy as np

from narxsweep.models.polynomial.equation import Equation
from narxsweep.models.polynomial.equation_text import MAX_DIGITS
from narxsweep.models.polynomial.model import Model
from narxsweep.models.polynomial.noise import NoiseModel
from narxsweep.models.polynomial.simulation import run_process
from narxsweep.optimization.least_squares import (
    Solution,
    UnitColumns,
    compute_triangular_factor,
    solve_least_squares,
    sum_cross_products,
)
from narxsweep.optimization.prediction_error import PredictionError, PredictorRun, estimate_equation
from narxsweep.optimization.segments import Segments
from narxsweep.terms.regressors import TermArrays, iterate_regressor_blocks
from narxsweep.terms.term import DISTURBANCE, OUTPUT, Factor, Term
from narxsweep.utils.arrays import Floats
from narxsweep.utils.jit import kernel
from narxsweep.utils.method_constants import MAX_LINEAR_ORDER
from narxsweep.utils.vectors import subtract_multiple

MIN_DIGITS = 6
ROUNDING_TOLERANCE = 1e-4  # the maximum change in a prediction from printed rounding, relative to the residuals
MAX_INITIAL_LAGS = 30


def build_model_from_solution(equation: Equation, solution: Solution, n_rows: int) -> Model:
    """Return the model for `solution`: least squares on the term or Jacobian columns, in scaled units."""
    n_process, errors, sse = len(equation.terms), solution.standard_errors, solution.sse * equation.output_scale**2
    deviation = float(np.sqrt(sse / max(n_rows - np.isfinite(errors).sum(), 1)))
    cancellation = np.abs(equation.parameters) @ solution.lengths / np.sqrt(solution.sse)
    return Model.from_fit(
        equation,
        noise_model=replace(equation.noise_model, standard_errors=errors[n_process:], standard_deviation=deviation),
        standard_errors=errors[:n_process],
        covariance=solution.covariance,
        sse=sse,
        n_rows=n_rows,
        digits=int(min(max(MIN_DIGITS, np.ceil(np.log10(max(cancellation, 1.0) / ROUNDING_TOLERANCE))), MAX_DIGITS)),
    )


def build_model_from_estimate(equation: Equation, segments: Segments) -> Model:
    """Return the model, with standard errors, for coefficients that minimise the prediction error."""
    error = PredictionError([equation], segments)
    run = error.run(equation.parameters)
    solution = solve_least_squares((block.T.copy() for block in error.iterate_jacobian(run)), segments.n_rows)
    model = build_model_from_solution(equation, solution._replace(sse=max(run.sse[0], solution.sse)), segments.n_rows)
    if equation.noise_model.kind != "output":
        return model
    model = replace(model, refined=True)
    coloured = fit_autoregression(run.residuals[0], segments, equation.names)
    if coloured.terms:
        return _apply_sandwich_covariance(model, coloured, error, solution)
    initial_effects = _compute_initial_sample_effects(error, run) @ solution.root @ solution.root.T
    covariance = solution.covariance + solution.variance * initial_effects.T @ initial_effects
    errors = np.where(np.isnan(model.standard_errors), np.nan, np.sqrt(covariance.diagonal()))
    return replace(model, covariance=covariance, standard_errors=errors)


def _compute_initial_sample_effects(error: PredictionError, run: PredictorRun) -> Floats:
    """Return Jᵀh for each initial sample of the free run, where h is the transient caused by that sample's noise."""
    segments = error.segments
    order = max(
        (lag for signal, lag in error.equations[0].term_arrays.list_samples_read() if signal == OUTPUT), default=0
    )
    jacobian = next(error.iterate_jacobian(run))[:, :-1]
    rows, perturbation = (
        slice(segments.start, segments.start + len(jacobian)),
        1e-3 * np.sqrt(run.sse[0] / segments.n_rows),
    )
    mask, effects = segments.predicted & (np.arange(segments.stop) < rows.stop), [np.zeros(jacobian.shape[1])]
    unperturbed = run.recursion.get_rows(0)[0, rows]
    for lag in range(1, min(order, MAX_INITIAL_LAGS) + 1):
        recursion = error.recursion.copy_with(run.coefficients)
        recursion.samples[segments.start - lag] += perturbation
        transient = (run_process(recursion, mask, is_free=True).output[0, rows] - unperturbed) / (
            perturbation or np.inf
        )
        effects.append(np.nan_to_num(transient * segments.weights[rows]) @ jacobian)
    return np.array(effects)


def compute_covariances(error: PredictionError, run: PredictorRun) -> tuple[Floats, Floats]:
    """Return the coefficients' covariance for white errors, and the sandwich form for coloured, correlated errors.

    The second estimates the gradient's variance from its sums over batches of √n samples.
    """
    segments, n_outputs = error.segments, len(error.equations)
    information = sum_cross_products(error.iterate_jacobian(run))[:-1, :-1]
    lengths = np.sqrt(information.diagonal()) + 1e-300
    inverse = np.linalg.pinv(information / lengths / lengths[:, None], hermitian=True) / lengths / lengths[:, None]
    batch_size, first_row = isqrt(segments.stop - segments.start) + 1, 0
    gradients = np.zeros((batch_size, len(inverse)))
    for rows in error.iterate_jacobian(run):
        batches = np.arange(first_row, first_row + len(rows)) // (n_outputs * batch_size)
        np.add.at(gradients, batches, rows[:, :-1] * rows[:, -1:])
        first_row += len(rows)
    influences, variance = gradients @ inverse, max(run.sse[0], error.min_sse[0]) / segments.n_rows
    return variance * inverse, influences.T @ influences * batch_size / max(batch_size - 1, 1)


def fit_autoregression(residuals: Floats, segments: Segments, names: tuple[str, ...]) -> NoiseModel:
    """Fit an autoregression to a free run's `residuals`, with the order selected by BIC."""
    max_order = min(MAX_LINEAR_ORDER, segments.n_rows // 20)
    rows = np.flatnonzero(segments.weights[max_order:]) + max_order
    series = np.nan_to_num(residuals)[None]
    lags = TermArrays.from_products(tuple((Factor(OUTPUT, lag),) for lag in range(1, max_order + 1)))
    triangle = compute_triangular_factor(iterate_regressor_blocks(series, lags, rows))
    sse_by_order = np.cumsum(UnitColumns.from_columns(triangle.copy()).columns[-1, ::-1] ** 2)[::-1]
    order = int(np.argmin(sse_by_order * len(rows) ** (np.arange(len(sse_by_order)) / len(rows))))
    if not order:
        return NoiseModel("output")
    fitted = solve_least_squares([triangle[[*range(order), -1]]], len(rows))
    terms = tuple(Term.from_factors([Factor(DISTURBANCE, lag)], names) for lag in range(1, order + 1))
    return NoiseModel("output", terms, fitted.coefficients, fitted.standard_errors)


def _apply_sandwich_covariance(model: Model, noise: NoiseModel, error: PredictionError, white: Solution) -> Model:
    """Use the sandwich covariance (JᵀJ)⁻¹ JᵀΣJ (JᵀJ)⁻¹, where Σ is the covariance of the free run's errors.

    Minimising those errors removes some of their low-frequency part, which dominates. Σ therefore comes from
    estimating the autoregression together with the process coefficients, as a Box-Jenkins model.
    """
    segments, n_process = error.segments, len(model.terms)
    coloured = replace(model, noise_model=noise)
    joint = estimate_equation(coloured, segments)
    poles = np.abs(np.roots([1.0, *-joint.equation.noise_model.coefficients]))
    max_radius = min(poles.max(), 1 - 1 / segments.n_rows)
    autoregression = joint.equation.noise_model.coefficients * (max_radius / poles.max()) ** np.arange(
        1, len(poles) + 1
    )
    residual_dof = max(segments.n_rows - len(coloured.products), 1)

    # For a stationary Σ = σ²HHᵀ, JᵀΣJ is σ² times the cross products of HJ, extended until the filter decays.
    tail = np.zeros((min(int(3 / (1 - max_radius)), segments.n_rows), n_process))
    inverse, history = white.root @ white.root.T, np.zeros((len(poles), n_process))
    influences = (block[:, :-1] @ inverse for block in error.iterate_jacobian(error.run(model.coefficients)))
    covariance = np.zeros((len(coloured.products),) * 2)
    for block in chain(influences, [tail]):
        filtered = np.vstack([history, block])
        filter_autoregressively(filtered, autoregression)
        history, filtered = filtered[-len(poles) :], filtered[len(poles) :]
        covariance[:n_process, :n_process] += joint.sse / model.output_scale**2 / residual_dof * filtered.T @ filtered
    covariance[n_process:, n_process:] = np.diag(np.nan_to_num(noise.standard_errors) ** 2)
    errors = np.where(np.isnan(model.standard_errors), np.nan, np.sqrt(covariance.diagonal()[:n_process]))
    sse = PredictionError([coloured], segments).run(coloured.parameters).sse[0] * model.output_scale**2
    noise = replace(noise, standard_deviation=float(np.sqrt(sse / residual_dof)))
    return replace(model, noise_model=noise, covariance=covariance, standard_errors=errors, sse=sse)


@kernel
def filter_autoregressively(rows: Floats, coefficients: Floats) -> None:
    for t in range(len(coefficients), len(rows)):
        for lag in range(1, len(coefficients) + 1):
            subtract_multiple(rows[t], -coefficients[lag - 1], rows[t - lag])
