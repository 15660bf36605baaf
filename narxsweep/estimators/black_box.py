"""What `state_space` and `ensemble` share: the default method's preprocessing, and the noise."""

from dataclasses import replace

import numpy as np

from narxsweep.data.signals import Dataset, Signals
from narxsweep.errors import NarxsweepError
from narxsweep.estimators.auto.order_selection import OrderSelector
from narxsweep.estimators.auto.settings import Stage
from narxsweep.estimators.auto.validated import Validated
from narxsweep.models.black_box import BlackBoxModel
from narxsweep.models.output_error import filter_disturbances
from narxsweep.optimization.segments import Segments
from narxsweep.optimization.uncertainty import fit_autoregression
from narxsweep.preprocessing.splitting import Preprocessing
from narxsweep.search.criteria import EBIC
from narxsweep.search.design import Design
from narxsweep.search.problem import Problem
from narxsweep.terms.candidates import TermSettings
from narxsweep.utils.method_constants import N_FOLDS, ROWS_PER_LAG

FEEDBACK_NOTE = "Feedback was detected, which biases a fit of the free run. estimator=auto stays consistent under it."
MAX_SIGNALS = 64


def require_trainable(signals: Signals, estimator_name: str) -> None:
    if len(signals.names) == signals.n_outputs:
        raise NarxsweepError(f"estimator={estimator_name} fits the response to an input; for a time series use auto.")
    if len(signals.names) > MAX_SIGNALS:
        raise NarxsweepError(
            f"estimator={estimator_name} takes at most {MAX_SIGNALS} signals; got {len(signals.names)}."
        )
    signals.require_variation()
    if (
        n_rows := int(
            np.isfinite(signals.values[signals.n_outputs :]).all(axis=0)
            @ np.isfinite(signals.outputs).any(axis=0).astype(int)
        )
    ) < N_FOLDS * ROWS_PER_LAG:
        raise NarxsweepError(
            f"estimator={estimator_name} needs {N_FOLDS * ROWS_PER_LAG} rows without gaps; got {n_rows}."
        )


def select_output(signals: Signals, output: int) -> Signals:
    """Return the signals without the other outputs."""
    indices = [output, *range(signals.n_outputs, len(signals.names))]
    names = tuple(signals.names[index] for index in indices)
    return replace(signals, values=signals.values[indices], names=names, n_other_outputs=0)


def create_selector(signals: Signals, rng: np.random.Generator, *skipped: Stage) -> OrderSelector:
    """Return the default method for one output, with every order open. These families have no drift."""
    design, method = Design.from_dataset(Dataset(signals), TermSettings(1, 1, 1), Preprocessing()), Validated()
    problem, open_keys = method.mark_feedback(Problem(design, EBIC(), "ebic")), ["ny", "nu", "degree", "delay"]
    return OrderSelector(method.without_stages("drift", *skipped), problem, TermSettings(), open_keys, rng, None)


def add_noise_model[AnyModel: BlackBoxModel](model: AnyModel, signals: Signals) -> AnyModel:
    """Fit an autoregression to each output's free-run errors on the training `signals`."""
    run = model.run_free(model.fit_initial_samples(signals, 0))
    errors, fitted = np.where(run.predicted, signals.outputs - run.output, np.nan), []
    for series in errors:
        if not len(rows := np.flatnonzero(np.isfinite(series))):
            raise NarxsweepError(f"No record has more than {model.max_lag} consecutive samples, which the model needs.")
        fitted.append(fit_autoregression(series, Segments.from_rows(signals, rows, 0), signals.names).coefficients)
    autoregression = np.array([np.pad(each, (0, max(map(len, fitted)) - len(each))) for each in fitted])
    deviations = np.sqrt(
        np.nanmean((errors - filter_disturbances(run, signals.outputs, autoregression)[1]) ** 2, axis=1)
    )
    description = replace(
        model.description,
        autoregression=tuple(map(tuple, autoregression.tolist())),
        noise_deviations=tuple(deviations.tolist()),
        n_rows=int(np.isfinite(errors).any(axis=0).sum()),
    )
    return replace(model, description=description)
