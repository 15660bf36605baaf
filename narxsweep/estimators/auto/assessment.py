"""Notes on a model's accuracy, unused inputs and stability."""

from dataclasses import replace

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.diagnostics.validation import Validation, compute_errors, validate_outputs
from narxsweep.estimators.auto.linear_models import fit_linear_baseline
from narxsweep.estimators.auto.stability import find_unstable_input
from narxsweep.estimators.auto.training_data import MAX_SELECTION_ROWS
from narxsweep.models.base import BaseModel
from narxsweep.models.polynomial.equation import Equation
from narxsweep.models.polynomial.model import Model
from narxsweep.models.polynomial.system import simulate_equation
from narxsweep.search.design import Design
from narxsweep.utils.method_constants import MAX_BASELINE_RATIO, N_FOLDS, ROWS_PER_LAG
from narxsweep.utils.threads import limit_blas_threads

RMSE_TOLERANCE = 0.02  # two RMSEs within this relative difference count as equal


def format_baseline_comparison(
    is_linear: bool, rows_label: str, rmse: float, baseline: float, output_std: float
) -> list[str]:
    """Return notes that compare the free-run `rmse` with the linear baseline's and the output's standard deviation."""
    lines = [
        f"Free-run RMSE on {rows_label}: {rmse:.4g}, against {baseline:.4g} for a linear ARX model. "
        f"The output's standard deviation is {output_std:.4g}."
    ]
    if not rmse < (1 - RMSE_TOLERANCE) * output_std:
        lines.append(f"On {rows_label} the model is no better than the output's mean, so do not rely on its free run.")
    elif rmse > baseline * (1 + RMSE_TOLERANCE if is_linear else 1 - RMSE_TOLERANCE):
        ratio = f"{rmse / baseline:.3g} times" if baseline else "above"
        lines.append(
            f"On {rows_label} the model is no better than the linear ARX model: its RMSE is {ratio} that one's."
        )
    return lines


def compare_with_baseline(model: BaseModel, validation: Validation, design: Design, rows_label: str) -> list[str]:
    """Return the comparison on the rows of `validation`, with the baseline fitted to the design's training rows."""
    with limit_blas_threads():
        baseline = fit_linear_baseline(design)
    signals, rows = validation.signals, validation.rows[validation.predictions["free-run"].predicted[validation.rows]]
    rmse = compute_errors(signals.y, simulate_equation(baseline, signals, rows[0]), rows).rmse if baseline else np.nan
    output_std = float(np.nanstd(signals.y[rows]))
    return format_baseline_comparison(model.is_linear, rows_label, validation.free_run.rmse, rmse, output_std)


def compare_on_training_rows(model: Model, design: Design) -> list[str]:
    """Return the comparison on up to `MAX_SELECTION_ROWS` training rows, if a free run can judge the model."""
    design = replace(design, train=design.train[:MAX_SELECTION_ROWS])
    if not design.signals.n_inputs or model.closed_loop or len(design.train) < N_FOLDS * ROWS_PER_LAG + model.max_lag:
        return []
    validation = validate_outputs(model, design.signals, np.unique(design.train), fits_state=True)[0]
    return compare_with_baseline(model, validation, design, "the training rows")


def loses_to_baseline(equation: Equation, design: Design) -> bool:
    """Return True if the free-run error on the training rows is not negligible, and far above the linear baseline's."""
    signals, rows = design.signals, np.unique(design.train)
    rmse = compute_errors(signals.y, simulate_equation(equation, signals), rows).rmse
    if rmse <= RMSE_TOLERANCE * np.nanstd(signals.y[rows]) or not (baseline := fit_linear_baseline(design)):
        return False
    return rmse > MAX_BASELINE_RATIO * compute_errors(signals.y, simulate_equation(baseline, signals), rows).rmse


def list_model_warnings(model: Equation, signals: Signals) -> list[str]:
    """Return notes on unused inputs, and on a constant input in the training range at which the free run diverges."""
    used = {factor.signal for term in model.terms for factor in term.factors}
    unused = [name for signal, name in enumerate(model.names) if signal and signal not in used]
    lines = [f"No selected term uses the input {name}." for name in unused]
    if unused and len(unused) == signals.n_inputs:
        lines = ["The model uses no input: no input term was selected, so it cannot predict a response to one."]
    if signals.n_inputs and (point := find_unstable_input(model, signals)) is not None:
        levels = ", ".join(f"{name} = {value:.4g}" for name, value in zip(model.names[1:], point, strict=True))
        lines.append(f"The model is unstable inside the training inputs' range: it diverges when held at {levels}.")
    return lines
