"""The result of a stage of the default method, and refits of it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from narxsweep.estimators.auto.free_run_search import TOLERANCE
from narxsweep.estimators.auto.stability import detect_divergence
from narxsweep.estimators.auto.training_data import TrainingData
from narxsweep.models.polynomial.equation import Equation
from narxsweep.models.polynomial.model import Model
from narxsweep.optimization.prediction_error import estimate_equation
from narxsweep.search.design import Design
from narxsweep.terms.candidates import Candidates
from narxsweep.terms.term import is_noise
from narxsweep.utils.progress import begin_stage


class Selection(NamedTuple):
    """A selected equation, the design that it was fitted on (with spikes masked), and notes on the selection."""

    equation: Equation
    design: Design
    stage: str
    notes: tuple[str, ...] = ()
    model: Model | None = None  # `equation` with its covariance, if it has been fitted to every row


def refit_on_all_rows(selection: Selection, data: TrainingData) -> Selection:
    """Refit the selected terms to every row of `data` that their own lags allow."""
    if selection.model:
        return selection
    begin_stage("fitting the chosen terms to every row")
    equation, skips_transients = selection.equation, selection.design.skips_transients
    candidates = Candidates(equation.products[: len(equation.terms)], equation.names)
    design = replace(data.create_design(candidates, selection.design.scaler), skips_transients=skips_transients)
    is_excerpt = len(data.signals) > len(selection.design.signals)
    if is_excerpt or (selection.stage == "criterion" and len(design.train) > len(selection.design.train)):
        if equation.noise_model.kind == "white":
            refitted = design.fit_equation(range(len(candidates)))
        elif is_excerpt:
            refitted = estimate_equation(equation, design.segments.add_restarts(equation.order), TOLERANCE).equation
        else:
            refitted = estimate_equation(equation, design.segments).equation
        if not detect_divergence(refitted, data.signals) or detect_divergence(equation, data.signals):
            return selection._replace(equation=refitted, design=design)
    design = selection.design.with_signals(selection.design.signals, candidates)
    return selection._replace(design=replace(design, skips_transients=skips_transients))


def refine_equation(equation: Equation, design: Design) -> Equation | None:
    """Return the process terms with coefficients that minimise the free-run error, or None if the run diverges."""
    process = {p: value for p, value in equation.get_coefficients_by_product().items() if not is_noise(p)}
    fit = estimate_equation(design.create_equation(process, "output"), design.segments)
    return fit.equation if np.isfinite(fit.sse) else None
