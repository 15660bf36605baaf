"""Detection of a linear output drift, which a model would otherwise fit with an integrator and a biased gain."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from narxsweep.estimators.auto.free_run_search import TOLERANCE
from narxsweep.estimators.auto.linear_models import fit_least_squares, stabilise_poles
from narxsweep.estimators.auto.training_data import TrainingData
from narxsweep.optimization.prediction_error import PredictionError, estimate_equation
from narxsweep.terms.candidates import Candidates
from narxsweep.terms.term import OUTPUT, Factor, Product
from narxsweep.utils.method_constants import DRIFT_TOLERANCE, N_FOLDS


def estimate_drift_rate(data: TrainingData, linear: Sequence[Product]) -> float:
    """Return the output's drift per original sample, or 0 unless every quarter of the record has that rate.

    Time is added as an input of a linear output-error model, and the rate is its static gain.
    """
    times, names = data.times - data.times.mean(), (*data.signals.names, "")
    augmented = replace(
        data, signals=replace(data.signals, values=np.vstack([data.signals.values, times]), names=names)
    )
    ramp = (Factor(len(names) - 1, 0),)
    design = augmented.create_design(Candidates((*linear, ramp), names), None)
    if not (start := fit_least_squares(design, design.candidates.products, design.train)):
        return 0.0
    fit = estimate_equation(
        design.create_equation(stabilise_poles(start).get_coefficients_by_product(), "output"),
        design.segments,
        TOLERANCE,
    )
    coefficients = fit.equation.get_coefficients_by_product()
    dc_denominator = 1 - sum(
        value for product, value in coefficients.items() if [f.signal for f in product] == [OUTPUT]
    )
    if np.isinf(fit.sse) or dc_denominator * data.record_length < N_FOLDS * N_FOLDS:
        return 0.0  # a settling time this long is indistinguishable from a drift
    rate, rows = coefficients[ramp] / dc_denominator, np.unique(design.train)
    run = PredictionError([fit.equation], design.segments).run(fit.equation.parameters)
    residuals = np.nan_to_num(run.residuals[0])
    parts = np.array_split(rows[np.argsort(times[rows])], N_FOLDS)
    differences = [np.polyfit(times[part], residuals[part], 1)[0] for part in parts]
    is_steady = np.abs(differences).max() < DRIFT_TOLERANCE * abs(rate)
    return float(rate) if is_steady and abs(rate) * np.ptp(times) > 2 * residuals[rows].std() else 0.0
