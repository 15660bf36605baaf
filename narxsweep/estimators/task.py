"""A task: the samples that an estimator trains on, and those on which its model is scored."""

import hashlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.errors import NarxsweepError
from narxsweep.estimators.base import BaseEstimator, Estimator, call_fit
from narxsweep.models.base import BaseModel
from narxsweep.models.protocols import Prediction, Simulator
from narxsweep.models.state_functions import MAX_OUTPUT, find_gapless_spans
from narxsweep.preprocessing.scaling import Scaler
from narxsweep.preprocessing.splitting import Preprocessing
from narxsweep.search.design import Design
from narxsweep.utils.arrays import Floats, Ints

DEFAULT_INITIAL_SAMPLES = 50  # the length of `y_init` for a model that has no `max_lag`


class ScaledModel(NamedTuple):
    """A user's model that was fitted to scaled signals, with the interface of one in the original units."""

    model: Simulator
    scaler: Scaler

    @property
    def max_lag(self) -> int:
        return getattr(self.model, "max_lag", DEFAULT_INITIAL_SAMPLES)

    def simulate(self, u: Floats, y_init: Floats) -> Floats:
        offset, scale = self.scaler.offset, self.scaler.scale
        outputs = self.model.simulate((u - offset[1:]) / scale[1:], (y_init - offset[0]) / scale[0])
        return self.scaler.restore_output(np.asarray(outputs, dtype=np.float64))


def compute_task_id(data_id: str, design: Design) -> str:
    """Return a hash that is equal for two designs exactly if they have the same data, training rows and test rows."""
    digest, held_out = hashlib.sha256(f"{data_id} {len(design.train)}".encode()), design.get_test_data()
    for rows in (design.train, *(held_out[1:] if held_out else ())):
        digest.update(rows.astype("<i8").tobytes())
    return digest.hexdigest()[:16]


def require_contiguous_task(signals: Signals, preprocessing: Preprocessing, estimator_name: str) -> None:
    """Reject the tasks that only a regression on separate rows can use."""
    if preprocessing.split == "interleaved" or preprocessing.resample is not None:
        raise NarxsweepError(
            f"estimator={estimator_name} trains on contiguous samples, so it cannot use an interleaved split or "
            "preprocessing.resample. Use preprocessing.split=block."
        )
    if signals.n_other_outputs:
        raise NarxsweepError(f"In a sweep, estimator={estimator_name} takes one output; omit dataset.other_outputs.")


def fit_task(estimator: Estimator | BaseEstimator, design: Design, seed: int, rng: np.random.Generator) -> Simulator:
    """Fit `estimator` to the samples up to the last training row. It sees no later sample."""
    signals = design.signals.between(0, int(design.train[-1]) + 1)
    if isinstance(estimator, BaseEstimator):
        return estimator.fit_signals(signals, seed, scale=design.scaler is not None)
    if design.scaler is None:
        return call_fit(estimator, signals, rng)
    scaled = replace(signals, values=design.scaler.apply(signals.values))
    return ScaledModel(call_fit(estimator, scaled, rng), design.scaler)


def predict_rows(model: Simulator, signals: Signals, rows: Ints, one_step: bool = False) -> Prediction:
    """Predict all `rows` of one output, in a free run unless `one_step`, which needs a `BaseModel`.

    Each run starts from the measured samples before its first row. If the model needs more than there are, the
    earliest one is repeated, so that every model is scored on the same rows.
    """
    min_initial = max(int(getattr(model, "max_lag", DEFAULT_INITIAL_SAMPLES)), 1)
    output, predicted = signals.y.copy(), np.zeros(len(signals), dtype=np.bool_)
    for span_start, span_stop in find_gapless_spans(signals, 1):
        span_rows = rows[np.searchsorted(rows, span_start) : np.searchsorted(rows, span_stop)]
        if not len(span_rows):
            continue
        start, stop = int(span_rows[0]), int(span_rows[-1]) + 1
        n_measured = int(np.argmin(np.append(np.isfinite(signals.y[span_start:start])[::-1], False)))
        n_initial = max(min_initial, min(n_measured, DEFAULT_INITIAL_SAMPLES) * isinstance(model, BaseModel))
        samples = np.maximum(np.arange(start - n_initial, stop), start - n_measured)
        run = replace(signals, values=signals.values.take(samples, axis=1), starts=np.zeros(1, dtype=np.int64))
        output[start:stop], predicted[start:stop] = _run_model(model, run, n_initial, one_step)
    diverged = predicted & ~(np.abs(output) < MAX_OUTPUT)
    output[diverged] = np.nan
    return Prediction(output, predicted, int(diverged.argmax()) if diverged.any() else None)


def _run_model(model: Simulator, signals: Signals, start: int, one_step: bool) -> tuple[Floats, np.ndarray | bool]:
    if isinstance(model, BaseModel):
        if one_step:
            prediction = model.run_ahead(
                model.denoise_history(signals, start) if model.has_output_noise else signals, 1, start
            )
        else:
            prediction = model.run_free(model.denoise_history(signals, start), start)
        return prediction.output[0, start:], prediction.predicted[0, start:]
    with np.errstate(all="ignore"):
        output = np.asarray(model.simulate(signals.u.copy(), signals.y[:start].copy()), dtype=np.float64)
    if output.shape not in ((len(signals),), (len(signals), 1)):
        raise NarxsweepError(
            f"simulate(u, y_init) must return one value per row of `u`, including the {start} rows that `y_init` "
            f"covers: expected shape ({len(signals)},), got {output.shape}."
        )
    return output.ravel()[start:], True
