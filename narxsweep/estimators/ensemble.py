"""The `ensemble` estimator."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.errors import NarxsweepError
from narxsweep.estimators.auto.cross_validation import compute_geometric_mean
from narxsweep.estimators.auto.model_stages import ModelStages
from narxsweep.estimators.auto.stability import detect_divergence
from narxsweep.estimators.auto.training_data import TrainingData
from narxsweep.estimators.base import BaseEstimator
from narxsweep.estimators.black_box import (
    FEEDBACK_NOTE,
    add_noise_model,
    create_selector,
    require_trainable,
    select_output,
)
from narxsweep.estimators.fit_result import format_spike_notes
from narxsweep.estimators.linear.model_building import fit_linear_model
from narxsweep.estimators.state_space.estimator import StateSpaceEstimator, get_delays
from narxsweep.estimators.state_space.size_search import INITIAL_SAMPLES
from narxsweep.models.black_box import Description
from narxsweep.models.ensemble.member import Member
from narxsweep.models.ensemble.model import EnsembleModel
from narxsweep.models.polynomial.equation import Equation
from narxsweep.models.polynomial.model import Model
from narxsweep.models.polynomial.noise import NoiseModel
from narxsweep.models.portable import PortableModel
from narxsweep.optimization.prediction_error import estimate_equation
from narxsweep.optimization.segments import Segments
from narxsweep.terms.term import Term
from narxsweep.utils.arrays import Floats
from narxsweep.utils.progress import begin_stage
from narxsweep.utils.threads import limit_blas_threads

N_POLYNOMIALS = 4
WEIGHT_EXPONENT = 2  # a family's weight is its validation MSE to minus this power
MIN_WEIGHT = 0.05  # a family with less is left out


class Family(NamedTuple):
    """An estimator's models on all rows, and those that were fitted without each validation block."""

    name: str
    models: list[PortableModel]
    fold_models: dict[int, list[PortableModel]]

    def list_models(self) -> list[PortableModel]:
        return [*self.models, *(model for models in self.fold_models.values() for model in models)]


@dataclass(frozen=True)
class EnsembleEstimator(BaseEstimator):
    """A trimmed mean of the best polynomial, linear and state-space models, weighted on the same folds."""

    def fit_signals(self, signals: Signals, seed: int, scale: bool) -> EnsembleModel:
        """Each output has its own members, which do their own scaling."""
        require_trainable(signals, "ensemble")
        rng, cleaned = np.random.default_rng(seed), replace(signals, values=signals.values.copy())
        members: list[Member] = []
        notes, outliers = list(signals.notes), set[int]()
        with limit_blas_threads():
            for output in range(signals.n_outputs):
                selector = create_selector(select_output(signals, output), rng)
                prepared = selector.prepare_data()
                cleaned.values[output, prepared.spikes] = np.nan
                outliers.update(prepared.spikes.tolist())
                stages, single = selector.create_stages(prepared, prepared.terms, None), prepared.data.signals
                edges = [0, *stages.folds.edges, len(single)]
                families = [_collect_polynomials(stages, single), *_collect_linear(prepared.data, edges)]
                fit = StateSpaceEstimator().fit_blocks(
                    single, get_delays([prepared.full_rate_terms.effects]), edges, rng
                )
                families.append(
                    Family("state_space", [fit.model], {k: [model] for k, model in fit.fold_models.items()})
                )
                families = [family for family in families if family.models]
                errors = _compute_validation_errors(families, single, edges)
                members += _weight_members(families, errors, output)
                rmses = ", ".join(f"{error**0.5:.4g} for {f.name}" for f, error in zip(families, errors, strict=True))
                notes += [f"The free-run RMSE of {single.names[0]} on the validation blocks is {rmses}."]
                notes += [FEEDBACK_NOTE] * single.closed_loop
            spikes = tuple(sorted(outliers))
            notes = list(dict.fromkeys([*notes, *format_spike_notes(spikes)]))
            description = replace(Description.from_signals(cleaned), outliers=spikes, notes=tuple(notes))
            return add_noise_model(EnsembleModel(tuple(members), description=description), cleaned)


def _collect_polynomials(stages: ModelStages, signals: Signals) -> Family:
    family, ranges = Family("polynomial", [], {}), Description.from_signals(signals).ranges
    for fit in islice(stages.iterate_validated_fits(), N_POLYNOMIALS):
        equations = stages.relax_clips([fit.equation, *fit.folds.equations])
        models = [replace(_convert_to_member(equation, signals), ranges=ranges) for equation in equations]
        family.models.append(models[0])
        for block, model in enumerate(models[1:]):
            family.fold_models.setdefault(block, []).append(model)
    return family


def _collect_linear(data: TrainingData, edges: Sequence[int]) -> Iterator[Family]:
    """Yield the linear model, if there is one whose free run is bounded. Each fold re-estimates its coefficients."""
    begin_stage("fitting linear models")
    signals = data.signals
    with suppress(NarxsweepError):  # too few rows
        if detect_divergence(model := fit_linear_model(data), signals):
            return
        rows, fold_models = np.flatnonzero(np.isfinite(signals.y)), dict[int, list[PortableModel]]()
        for block, (start, stop) in enumerate(pairwise(edges)):
            is_excluded = (np.arange(len(signals)) >= start) & (np.arange(len(signals)) < stop)
            segments = Segments.from_rows(signals, rows[~is_excluded[rows]], model.order, is_excluded)
            fold_models[block] = [
                _convert_to_member(estimate_equation(model, segments.skip_transients()).equation, signals)
            ]
        yield Family("linear", [_convert_to_member(model, signals)], fold_models)


def _convert_to_member(equation: Equation, signals: Signals) -> Model:
    """Return the process terms as a model at the rate of `signals`, with any decimation expressed in its lags."""
    step, names = equation.decimation // signals.decimation, equation.names
    terms = tuple(Term.from_factors([f._replace(lag=f.lag * step) for f in t.factors], names) for t in equation.terms)
    process = Equation(terms, equation.coefficients, names, equation.scaler, equation.output_limit)
    return Model.from_fit(process, noise_model=NoiseModel("output"), sample_time=signals.sample_time)


def _compute_validation_errors(families: Sequence[Family], signals: Signals, edges: Sequence[int]) -> Floats:
    """Return each family's geometric mean MSE on the same samples of the blocks that all have models for."""
    blocks = sorted(set.intersection(*(set(family.fold_models) for family in families)))
    max_lag = max(model.max_lag for family in families for model in family.list_models())
    description, errors = Description.from_signals(signals), []
    for block in blocks:
        first = max(edges[block] - max(INITIAL_SAMPLES, max_lag), 0)
        part = signals.between(first, edges[block + 1])
        start = max(edges[block] - first, max_lag)
        is_scored = (np.arange(len(part)) >= start) & (part.positions() >= max_lag) & np.isfinite(part.y)
        averages = (tuple(Member(m, 0, 1.0, f.name) for m in f.fold_models[block]) for f in families)
        runs = [EnsembleModel(members, description=description).run_free(part, start) for members in averages]
        if (is_scored := is_scored & np.all([run.predicted[0] for run in runs], axis=0)).any():
            errors.append(
                [np.nan_to_num(np.mean((run.output[0] - part.y)[is_scored] ** 2), nan=np.inf) for run in runs]
            )
    return np.array([compute_geometric_mean(each) for each in np.transpose(errors or [[1.0] * len(families)])])


def _weight_members(families: Sequence[Family], errors: Floats, output: int) -> list[Member]:
    """Share each family's weight equally among its models, including those of the folds."""
    errors = np.minimum(errors, np.finfo(float).max)
    weights = (errors.min() / errors) ** WEIGHT_EXPONENT
    weights[weights < MIN_WEIGHT * weights.sum()] = 0.0
    return [
        Member(model, output, weight / len(family.list_models()), family.name)
        for family, weight in zip(families, (weights / weights.sum()).tolist(), strict=True)
        for model in family.list_models()
        if weight
    ]
