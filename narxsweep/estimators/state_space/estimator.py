"""The `state_space` estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np
from annotated_types import Le

from narxsweep.data.signals import Signals
from narxsweep.errors import NarxsweepError
from narxsweep.estimators.base import BaseEstimator
from narxsweep.estimators.black_box import (
    FEEDBACK_NOTE,
    add_noise_model,
    create_selector,
    require_trainable,
    select_output,
)
from narxsweep.estimators.fit_result import format_spike_notes
from narxsweep.estimators.state_space.runs import split_into_runs, take_runs
from narxsweep.estimators.state_space.size_search import (
    MAX_SEARCH_ROWS,
    MAX_SEARCH_WORK,
    MIN_RUN_LENGTH,
    SizeSearch,
    count_weights,
    create_folds,
)
from narxsweep.estimators.state_space.training import FittedNetwork, Training
from narxsweep.models.black_box import Description
from narxsweep.models.state_space.model import StateSpaceModel
from narxsweep.preprocessing.scaling import Scaler
from narxsweep.preprocessing.timing import InputEffect
from narxsweep.utils.arrays import Ints
from narxsweep.utils.method_constants import N_FOLDS, SHORT_LAGS
from narxsweep.utils.progress import begin_stage
from narxsweep.utils.settings import Count, Whole
from narxsweep.utils.threads import create_thread_map, limit_blas_threads

MAX_STATES, MAX_HIDDEN_UNITS, MAX_WEIGHTS = 32, 128, 4000
MIN_FINAL_ITERATIONS, MAX_FINAL_ITERATIONS = 10, 30  # more if the search used only part of the rows
MAX_REFIT_LOSS = 2.0
MAX_FINAL_ROWS = 200_000
MIN_THREADED_ROWS = 1_000


class StateSpaceFit(NamedTuple):
    """The model on all rows, each validation block's model by the block's index, and their relative RMSE there."""

    model: StateSpaceModel
    fold_models: dict[int, StateSpaceModel]
    validation_error: float


@dataclass(frozen=True, kw_only=True)
class StateSpaceEstimator(BaseEstimator):
    """A linear state-space model plus one tanh layer, fitted by its free run from a subspace estimate.

    Parameters
    ----------
    n_states : int or None, default None
        The order, at most 32. None chooses it from 1 to 8 by validation.
    n_hidden_units : int or None, default None
        The number of tanh units, at most 128. Zero gives a linear model. None chooses up to 24 by validation.
    """

    n_states: Annotated[Count, Le(MAX_STATES)] | None = None
    n_hidden_units: Annotated[Whole, Le(MAX_HIDDEN_UNITS)] | None = None

    def fit_signals(self, signals: Signals, seed: int, scale: bool) -> StateSpaceModel:
        """The signals are always standardised."""
        require_trainable(signals, "state_space")
        order, n_units, n_signals = self.n_states or 1, self.n_hidden_units or 0, len(signals.names)
        if count_weights(order, n_units, n_signals - signals.n_outputs, signals.n_outputs) > MAX_WEIGHTS:
            raise NarxsweepError(f"n_states={order} and n_hidden_units={n_units} need over {MAX_WEIGHTS:,} weights.")
        rng = np.random.default_rng(seed)
        with limit_blas_threads():
            selectors = [
                create_selector(select_output(signals, i), rng, "decimation") for i in range(signals.n_outputs)
            ]
            prepared = [selector.prepare_data() for selector in selectors]
            cleaned = replace(signals, values=signals.values.copy())
            for output, each in zip(cleaned.outputs, prepared, strict=True):
                output[each.spikes] = np.nan
            edges = np.linspace(0, len(signals), N_FOLDS + 1).astype(int).tolist()
            fit = self.fit_blocks(cleaned, get_delays([each.terms.effects for each in prepared]), edges, rng)
            outliers = tuple(np.unique(np.concatenate([each.spikes for each in prepared])).tolist())
            notes = [*signals.notes, *format_spike_notes(outliers)]
            notes += [FEEDBACK_NOTE] * any(selector.base.design.signals.closed_loop for selector in selectors)
            notes += [
                f"The free-run RMSE on validation blocks is {fit.validation_error:.3g} of the output's deviation."
            ]
            description = replace(fit.model.description, outliers=outliers, notes=tuple(notes))
            return add_noise_model(replace(fit.model, description=description), cleaned)

    def fit_blocks(
        self, signals: Signals, delays: Ints, edges: Sequence[int], rng: np.random.Generator
    ) -> StateSpaceFit:
        """Choose the size on the blocks between the sample indices `edges`, and then train on all rows."""
        scaler, description = Scaler.from_moments(signals.values), Description.from_signals(signals)
        runs = split_into_runs(replace(signals, values=scaler.apply(signals.values)), delays)
        if not (folds := create_folds(runs, edges)):
            raise NarxsweepError(
                f"A state-space model needs several runs of {MIN_RUN_LENGTH} samples without a missing input."
            )

        def create_model(fit: FittedNetwork) -> StateSpaceModel:
            return StateSpaceModel(
                fit.network, scaler, delays, fit.output_noise, fit.state_noise, description=description
            )

        with create_thread_map(len(signals) >= MIN_THREADED_ROWS) as map_tasks:
            search = SizeSearch(folds, self.n_states, self.n_hidden_units, rng, map_tasks)
            best = search.run()
            begin_stage("training the chosen state-space model on every row")
            n_parts = 2 if len(signals) > MAX_SEARCH_ROWS else 1
            spans = [(k * len(signals) // n_parts, (k + 1) * len(signals) // n_parts) for k in range(n_parts)]
            spans = [(start, min(stop, start + MAX_FINAL_ROWS // n_parts)) for start, stop in spans]
            start = min(best.fits, key=lambda fit: sum(fold.compute_error(fit) for fold in folds))
            training = Training.from_fitted(take_runs(runs, spans, MIN_RUN_LENGTH), start, map_tasks)
            work = min(len(signals), MAX_FINAL_ROWS) * signals.n_outputs * start.network.n_parameters**2
            affordable = min(int(MAX_SEARCH_WORK / 2 / work), MAX_FINAL_ITERATIONS)
            training.advance(max(affordable * (n_parts > 1), MIN_FINAL_ITERATIONS))
        finalists = [*filter(search.is_bounded, [training.get_fitted()]), start]
        # The start was chosen for its error on these blocks, so only a clear loss there rejects the refit.
        errors = [sum(fold.compute_error(fit) for fold in folds) for fit in finalists]
        final = finalists[0] if errors[0] < MAX_REFIT_LOSS * errors[-1] else start
        fold_models = {fold.block: create_model(fit) for fold, fit in zip(folds, best.fits, strict=True)}
        return StateSpaceFit(create_model(final), fold_models, best.error**0.5)


def get_delays(effects_by_output: Sequence[Sequence[InputEffect]]) -> Ints:
    """Return each input's least delay over the outputs. A short one may be a slow rise, so it is left out."""
    by_input = zip(*effects_by_output, strict=True)
    delays = np.array([min((e.delay for e in effects if e.is_significant), default=0) for effects in by_input])
    return np.where(delays > SHORT_LAGS, delays - 1, 0)
