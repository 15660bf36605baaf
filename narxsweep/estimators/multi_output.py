"""Identification of a model with several outputs.

Each equation is selected with the other outputs measured, and then all are refined by their joint free-run error. The
default method keeps the coupling only if separate equations have no lower cross-validated simulation error.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from narxsweep.data.signals import Dataset, Signals
from narxsweep.diagnostics.validation import validate_outputs
from narxsweep.estimators.auto.model_stages import LINEAR_NOTE
from narxsweep.estimators.components import DEFAULT_ALGORITHM
from narxsweep.estimators.identify import Request, identify
from narxsweep.models.polynomial.coupled import CoupledModel
from narxsweep.models.polynomial.model import Model
from narxsweep.models.polynomial.noise import NoiseModel
from narxsweep.models.polynomial.system import EquationSystem
from narxsweep.optimization.least_squares import sum_cross_products
from narxsweep.optimization.prediction_error import PredictionError, PredictorRun
from narxsweep.optimization.segments import Segments
from narxsweep.optimization.uncertainty import compute_covariances, fit_autoregression
from narxsweep.preprocessing.scaling import Scaler
from narxsweep.preprocessing.splitting import Preprocessing
from narxsweep.search.design import Design
from narxsweep.terms.candidates import TermSettings
from narxsweep.terms.term import DISTURBANCE, OUTPUT, Product, Term
from narxsweep.utils.arrays import Bools, Floats, Ints
from narxsweep.utils.method_constants import SIGNIFICANCE
from narxsweep.utils.settings import Count, build_component, validate_value
from narxsweep.utils.threads import limit_blas_threads

N_FOLDS, BLOCKS_PER_FOLD = 3, 4
MIN_COMPARISON_ROWS = 60
TOLERANCE = 1e-4  # of the joint Levenberg-Marquardt iteration

_REFINED_NOTE = "The equations were selected with the other outputs measured, then refined by joint free-run error."
_NOT_REFINED_NOTE = "Not refined together: the joint free run diverges on the training rows."


def identify_coupled(dataset: Dataset, request: Request) -> tuple[CoupledModel, Design]:
    """Run `identify` for each output, and combine the equations."""
    request, n_outputs = replace(request, decimate=request.decimate or 1), dataset.signals.n_outputs  # one common rate
    if request.estimator == "linear":
        preprocessing = build_component(Preprocessing, "preprocessing", request.preprocessing)
        signals = dataset.signals.decimate(validate_value("decimate", Count, request.decimate))
        designs = (Design.from_dataset(Dataset(signals), TermSettings(1, 1, 1), preprocessing),)
        models = tuple(_identify_separately(dataset, i, request, TermSettings()) for i in range(n_outputs))
    else:
        fits = (identify(Dataset(dataset.signals.for_output(i)), request) for i in range(n_outputs))
        models, designs = zip(*fits, strict=True)
    train, test = (reduce(np.union1d, [getattr(design, rows) for design in designs]) for rows in ("train", "test"))
    design = replace(designs[0], train=train, test=np.setdiff1d(test, train))
    signals = design.segments.signals
    signals = replace(signals, values=signals.values.copy())
    for output, model in zip(signals.outputs, models, strict=True):
        spikes = np.array(model.outliers, dtype=np.int64) // signals.decimation
        output[spikes[spikes < len(output)]] = np.nan
    with limit_blas_threads():
        return _add_uncertainty(
            _select_coupling(CoupledModel(models), dataset, request, signals, train), signals, train
        ), design


def _select_coupling(
    coupled: CoupledModel, dataset: Dataset, request: Request, signals: Signals, rows: Ints
) -> CoupledModel:
    """Return the coupled equations, jointly refined if necessary, or separate ones if those cross-validate better."""
    if not coupled.is_coupled:
        return replace(coupled, notes=("No equation uses another output.",))
    settings = build_component(TermSettings, "terms", request.terms)
    forced = [settings.parse_products(settings.include, equation.names) for equation in coupled.equations]
    is_default = request.algorithm in (None, DEFAULT_ALGORITHM) and request.noise_model not in ("white", "arma")
    is_default &= request.refine is not False
    if any(equation.refined for equation in coupled.equations) or (
        is_default and not _check_residuals(coupled, signals, rows)
    ):
        may_drop = is_default and not request.algorithm_settings.get("n_terms")
        coupled = _refine_jointly(coupled, signals, rows, forced if may_drop else None)
    if not is_default or len(rows) < MIN_COMPARISON_ROWS or any(_uses_other_outputs(p, len(forced)) for p in forced[0]):
        return coupled

    separate = CoupledModel(
        tuple(_identify_separately(dataset, output, request, settings) for output in range(len(forced)))
    )
    if "ny" not in request.terms and all(LINEAR_NOTE in equation.notes for equation in separate.equations):
        return replace(separate, notes=("A linear model of the inputs explains each output, so none uses another.",))
    first_position = max(coupled.max_lag, separate.max_lag) // coupled.decimation
    coupled_sse, separate_sse = (
        _compute_validation_sse(model, signals, rows, first_position) for model in (coupled, separate)
    )
    if not np.isfinite(coupled_sse).all():
        return replace(separate, notes=("The coupled free run diverges, so each output has a separate equation.",))
    if not np.isfinite(separate_sse).all():
        return coupled
    gains = ((separate_sse - coupled_sse) / (separate_sse + coupled_sse).sum(axis=1, keepdims=True)).sum(axis=0)
    ratio = np.exp(np.log(coupled_sse.sum(axis=1) / separate_sse.sum(axis=1)).mean() / 2)
    note = f"The cross-validated free-run RMSE of coupled equations is {ratio:.3g} times that of separate ones"
    # Coupling must gain one standard error, or, if it passes the residual tests, lose no more than three.
    is_exact = _check_residuals(coupled, signals, rows) and not any(
        e.refined and e.noise_model.terms for e in coupled.equations
    )
    if gains.mean() >= (-3 if is_exact else 1) * gains.std(ddof=1) / np.sqrt(len(gains)):
        return replace(coupled, notes=(*coupled.notes, f"{note}."))
    return replace(separate, notes=(f"{note}. That is not significantly lower, so no equation uses another output.",))


def _check_residuals(model: CoupledModel, signals: Signals, rows: Ints) -> bool:
    """Return True if the free run is bounded and no correlation test has a p-value below `SIGNIFICANCE`."""
    validations = validate_outputs(model, signals, np.arange(rows[0], rows[-1] + 1))
    tests = (test for validation in validations for test in validation.tests)
    return validations[0].diverged_at is None and not any(test.p_value < SIGNIFICANCE for test in tests)


def _as_output_error_equations(model: CoupledModel) -> list[Model]:
    return [replace(equation, noise_model=NoiseModel("output"), refined=True) for equation in model.equations]


def _refine_jointly(
    model: CoupledModel, signals: Signals, rows: Ints, forced: Sequence[Sequence[Product]] | None
) -> CoupledModel:
    """Minimise the joint free-run error. If `forced` is given, drop other terms while that lowers the BIC.

    Noise on another output introduces such terms, which only filter it.
    """
    segments, equations = Segments.from_rows(signals, rows, model.order), _as_output_error_equations(model)
    error = PredictionError(equations, segments)
    run = error.minimize(np.concatenate(model.coefficients), TOLERANCE)
    if not (np.isfinite(run.loss) and np.isfinite(sum_cross_products(error.iterate_jacobian(run))).all()):
        return replace(model, notes=(_NOT_REFINED_NOTE,))
    penalty, n_observations = np.log(segments.n_rows), segments.n_rows * model.n_outputs
    while forced is not None:
        equation_indices = np.repeat(np.arange(len(equations)), [len(equation.terms) for equation in equations])
        products = [product for equation in equations for product in equation.products]
        is_free = np.array(
            [
                product not in forced[equation_index]
                for equation_index, product in zip(equation_indices.tolist(), products, strict=True)
            ]
        )
        coefficients, kept = _eliminate_weak_terms(
            run.coefficients, compute_covariances(error, run)[0], equation_indices, is_free, penalty
        )
        reduced = [
            e.keep_terms({products[j] for j in np.flatnonzero(kept & (equation_indices == i))})
            for i, e in enumerate(equations)
        ]
        trial_error = PredictionError(reduced, segments)
        trial = run if kept.all() else trial_error.minimize(coefficients[kept], TOLERANCE)
        if not n_observations * (trial.loss - run.loss) < penalty * np.sum(~kept):
            break
        equations, error, run = reduced, trial_error, trial
    return _build_refined_model(equations, error, run, rows)


def _build_refined_model(
    equations: Sequence[Model], error: PredictionError, run: PredictorRun, rows: Ints
) -> CoupledModel:
    """Return the model with the coefficients of `run`, their covariance, and an AR model of each output's errors."""
    segments, signals = error.segments, error.segments.signals
    covariance, blocks, refined = compute_covariances(error, run)[1], [], []
    for equation, (first, stop, *_), residuals in zip(equations, run.recursion.equations, run.residuals, strict=True):
        noise = fit_autoregression(residuals, segments, equation.names)
        blocks.append(np.diag(np.nan_to_num(noise.standard_errors) ** 2))
        equation_covariance = covariance[first:stop, first:stop]
        estimates: dict[str, Any] = {
            "coefficients": run.coefficients[first:stop],
            "standard_errors": np.sqrt(equation_covariance.diagonal()),
        }
        refined.append(
            replace(
                equation,
                noise_model=noise,
                covariance=block_diag(equation_covariance, blocks[-1]),
                certified=False,
                **estimates,
            )
        )
    is_noise = np.concatenate([np.arange(len(e.products)) >= len(e.terms) for e in refined])
    order = np.argsort(np.argsort(is_noise, kind="stable"))  # orders the coefficients by equation
    joint = CoupledModel(tuple(refined), block_diag(covariance, *blocks)[np.ix_(order, order)], notes=(_REFINED_NOTE,))
    sse_by_output = np.nansum(_compute_innovations(joint, signals, rows) ** 2, axis=1)
    for i, (equation, sse) in enumerate(zip(joint.equations, sse_by_output.tolist(), strict=True)):
        deviation = float(np.sqrt(sse / max(equation.n_rows - len(equation.products), 1)))
        refined[i] = replace(equation, sse=sse, noise_model=replace(equation.noise_model, standard_deviation=deviation))
    return replace(joint, equations=tuple(refined))


def _eliminate_weak_terms(
    coefficients: Floats, covariance: Floats, equation_indices: Ints, is_free: Bools, penalty: float
) -> tuple[Floats, Bools]:
    """Eliminate terms whose Wald statistic is below `penalty`. Return first-order coefficients and the kept mask."""
    coefficients, covariance, kept = coefficients.copy(), covariance.copy(), np.ones(len(equation_indices), dtype=bool)
    while True:
        is_removable = (
            kept & is_free & (np.bincount(equation_indices, kept)[equation_indices] > 1) & (covariance.diagonal() > 0)
        )
        statistics = np.where(
            is_removable, coefficients**2 / np.where(is_removable, covariance.diagonal(), 1.0), np.inf
        )
        if statistics[weakest := int(statistics.argmin())] >= penalty:
            return coefficients, kept
        ratios = covariance[weakest] / covariance[weakest, weakest]
        coefficients -= ratios * coefficients[weakest]
        covariance -= np.outer(ratios, covariance[weakest])
        kept[weakest] = False


def _compute_validation_sse(model: CoupledModel, signals: Signals, rows: Ints, first_position: int) -> Floats:
    """Return each output's free-run SSE in each block of rows, with coefficients fitted to the other folds."""
    detrended = model.remove_drift(signals, signals.positions() >= first_position)[0]
    segments, block_sse = Segments.from_rows(detrended, rows, first_position), []
    for fold in np.array_split(np.flatnonzero(segments.weights), N_FOLDS):
        weights = segments.weights.copy()
        weights[fold] = 0.0
        error = PredictionError(_as_output_error_equations(model), segments._replace(weights=weights))
        run = error.minimize(np.concatenate(model.coefficients), TOLERANCE)
        squares = run.residuals**2 if np.isfinite(run.loss) else np.full_like(run.residuals, np.inf)
        block_sse += [np.nansum(squares[:, block], axis=1) for block in np.array_split(fold, BLOCKS_PER_FOLD)]
    return np.maximum(block_sse, error.min_sse).T * model.output_scaling[0] ** 2


def _uses_other_outputs(product: Product, n_outputs: int) -> bool:
    return any(OUTPUT < factor.signal < n_outputs for factor in product)


def _identify_separately(dataset: Dataset, output: int, request: Request, settings: TermSettings) -> Model:
    """Identify one output from the inputs alone, and return it as an equation in all signals."""
    signals, n_outputs = dataset.signals.for_output(output), dataset.signals.n_outputs
    signal_indices = [OUTPUT, *range(n_outputs, len(signals.names))]
    names, terms = tuple(signals.names[signal] for signal in signal_indices), dict(request.terms)
    if "degree" in terms and not isinstance(settings.degree, int):
        degrees = settings.with_other_outputs(n_outputs - 1, len(signals.names)).degrees(signals.names)
        terms["degree"] = [degrees[signal] for signal in signal_indices]
    for key in {"include", "exclude"} & set(terms):
        products = settings.parse_products(getattr(settings, key), signals.names)
        terms[key] = [
            Term.from_factors(product, signals.names).name
            for product in products
            if not _uses_other_outputs(product, n_outputs)
        ]
    single_output = replace(signals, values=signals.values[signal_indices], names=names, n_other_outputs=0)
    model, _ = identify(Dataset(single_output), replace(request, terms=terms))

    def remap_terms(terms: Sequence[Term]) -> tuple[Term, ...]:
        remapped = (
            [f._replace(signal=signal_indices[f.signal]) if f.signal < DISTURBANCE else f for f in t.factors]
            for t in terms
        )
        return tuple(Term.from_factors(factors, signals.names) for factors in remapped)

    scaler = model.scaler
    if scaler:
        scaler = Scaler(
            np.insert(scaler.offset, [1] * (n_outputs - 1), 0), np.insert(scaler.scale, [1] * (n_outputs - 1), 1)
        )
    noise_model = replace(model.noise_model, terms=remap_terms(model.noise_model.terms))
    return replace(model, terms=remap_terms(model.terms), names=signals.names, scaler=scaler, noise_model=noise_model)


def _compute_innovations(system: EquationSystem, signals: Signals, rows: Ints) -> Floats:
    prediction = system.run_ahead(signals, start=int(rows[0]))
    return np.where(prediction.predicted, signals.outputs - prediction.output, np.nan)[:, rows]


def _add_uncertainty(model: CoupledModel, signals: Signals, rows: Ints) -> CoupledModel:
    """Add the innovations' correlation and, for separately fitted equations, a block-diagonal covariance."""
    innovations = np.nan_to_num(_compute_innovations(model, signals, rows))
    innovations /= np.linalg.norm(innovations, axis=1, keepdims=True) + 1e-300
    correlation = innovations @ innovations.T
    np.fill_diagonal(correlation, 1.0)
    blocks = [equation.covariance for equation in model.equations]
    if model.covariance is None and all(block is not None for block in blocks):
        model = replace(model, covariance=block_diag(*blocks))
    return replace(model, correlation=correlation)
