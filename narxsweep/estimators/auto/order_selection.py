"""The default method when lags or the degree are unspecified: preprocessing stages, and then `ModelStages`."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.estimators.auto.bounded_terms import clip_products, create_saturation_terms
from narxsweep.estimators.auto.criterion_stage import CriterionSearch
from narxsweep.estimators.auto.drift import estimate_drift_rate
from narxsweep.estimators.auto.free_run_search import ModelFamily
from narxsweep.estimators.auto.linear_stage import LinearStage, allows_linear_stage
from narxsweep.estimators.auto.model_stages import ModelStages, SearchSpace
from narxsweep.estimators.auto.open_terms import OpenTerms
from narxsweep.estimators.auto.selection import Selection, refit_on_all_rows
from narxsweep.estimators.auto.settings import MethodSettings, Stage
from narxsweep.estimators.auto.training_data import MAX_SELECTION_ROWS, TrainingData
from narxsweep.preprocessing.scaling import Scaler
from narxsweep.preprocessing.timing import InputEffect, estimate_input_effects, estimate_oversampling
from narxsweep.search.design import MIN_ROWS, Design
from narxsweep.search.evaluator import Evaluator
from narxsweep.search.problem import Problem
from narxsweep.terms.candidates import TermSettings
from narxsweep.utils.arrays import Ints
from narxsweep.utils.method_constants import MAX_CRITERION_TERMS, SIGNIFICANCE

STAGE_ORDER: tuple[Stage, ...] = ("linear", "criterion", "growth", "cross_validation")
MAX_TERMS = 100


class PreparedData(NamedTuple):
    """The training data without spikes and drift, and the candidates at the data's own rate and at the model's."""

    data: TrainingData
    spikes: Ints
    drift: float  # per sample of the data
    step: int  # the decimation factor
    full_rate_terms: OpenTerms
    terms: OpenTerms

    @property
    def selection_data(self) -> TrainingData:
        return self.data.split_phases(self.step, MAX_SELECTION_ROWS).take_excerpt()


@dataclass
class OrderSelector:
    """The state of one fit. `base` has the minimal candidate set, and defines the training rows and the scaling."""

    settings: MethodSettings
    base: Problem
    given: TermSettings
    open_keys: Collection[str]
    rng: np.random.Generator
    refine: bool | None

    def prepare_data(self) -> PreparedData:
        """Run the stages `spikes`, `delays`, `decimation` and `drift`."""
        data, runs_stage = TrainingData.from_design(self.base.design), self.settings.runs_stage
        terms = self._create_open_terms(data)
        cleaned, spikes = self._create_search(self._create_design(data, terms), n_terms=None).remove_spikes()
        if len(spikes):
            data = replace(data, signals=data.signals.with_output(cleaned.signals.y))
            terms = self._create_open_terms(data)
        signals, prepared = data.signals, PreparedData(data, spikes, 0.0, 1, terms, terms)
        if not (self._lags_are_open and signals.n_inputs > 0 and not signals.n_other_outputs):
            return prepared
        if runs_stage("decimation") and (step := estimate_oversampling(signals)) > 1:
            prepared = prepared._replace(step=step)
            prepared = prepared._replace(terms=self._create_open_terms(prepared.selection_data))
        if runs_stage("drift") and len(signals.starts) == 1 and self.given.constant and not signals.closed_loop:
            rate = estimate_drift_rate(prepared.selection_data, prepared.terms.list_linear_products(2, at_delay=True))
            detrended = signals.with_output(signals.y - rate * data.times)
            prepared = prepared._replace(data=replace(data, signals=detrended), drift=rate)
        return prepared

    def select(self, prepared: PreparedData) -> tuple[Selection, OpenTerms]:
        """Return the selection, and the candidates that it came from."""
        selection = self._select_with_screening(prepared, self._create_linear_stage(prepared))
        step, terms = (1, prepared.full_rate_terms) if selection.model else (prepared.step, prepared.terms)
        selection, rate = refit_on_all_rows(selection, prepared.data.split_phases(step)), prepared.drift
        notes = [f"The data is oversampled, so one step of the model is {step} samples."] * (step > 1)
        if rate:
            notes += [f"The output drifts by {rate:.3g} per sample, which is removed to fit and added to predictions."]
        equation = replace(selection.equation, outliers=tuple(prepared.spikes.tolist()), drift=rate * step)
        return selection._replace(equation=equation, notes=(*notes, *selection.notes)), terms

    def create_stages(self, prepared: PreparedData, terms: OpenTerms, linear: LinearStage | None) -> ModelStages:
        data, full_signals = prepared.selection_data, prepared.data.split_phases(prepared.step).signals
        design = self._create_design(data, terms)
        search = self._create_search(design, self.settings.n_terms)
        return ModelStages(
            search,
            design,
            data.times,
            full_signals,
            linear,
            lambda: self._create_space(data, full_signals, terms, design),
        )

    def _screen_inputs(self, terms: OpenTerms) -> OpenTerms | None:
        """Omit the inputs with no significant effect, so that the limit on candidates leaves the others cubic terms."""
        omitted = [index for index, effect in enumerate(terms.effects) if not effect.is_significant]
        applies = self.settings.runs_stage("screening") and "nu" in self.open_keys
        return replace(terms, screened_inputs=omitted) if applies and 0 < len(omitted) < len(terms.effects) else None

    def _select_with_screening(self, prepared: PreparedData, linear: LinearStage | None) -> Selection:
        """If the residuals depend on an omitted input, as through a product of two inputs, use all inputs."""
        if screened := self._screen_inputs(prepared.terms):
            selection, signals = self.create_stages(prepared, screened, linear).run(STAGE_ORDER), prepared.data.signals
            names = [signals.names[signals.n_outputs + index] for index in screened.screened_inputs]
            tests = () if selection.model else selection.design.run_correlation_tests(selection.equation)
            if all(test.p_value > SIGNIFICANCE for test in tests if test.input_name in names):
                return selection
        return self.create_stages(prepared, prepared.terms, linear).run(STAGE_ORDER)

    @property
    def _lags_are_open(self) -> bool:
        """Whether no lag is specified. Specified lags count original samples, which rules out decimation."""
        return {"ny", "nu", "delay"} <= set(self.open_keys) and not (self.given.include or self.given.exclude)

    @property
    def _may_clip(self) -> bool:
        return self.given.functions != [] and self.settings.runs_stage("clipping")

    def _create_linear_stage(self, prepared: PreparedData) -> LinearStage | None:
        is_free = self._lags_are_open and self.given.constant and not self.given.functions
        if not (is_free and allows_linear_stage(self.base, self.settings, self.refine)):
            return None
        data, terms = prepared.data, prepared.full_rate_terms
        variants = [terms, *filter(None, [self._screen_inputs(terms)])]
        candidates = list(dict.fromkeys(p for each in variants for p in each.build_candidates(data.n_rows).products))
        return LinearStage(data, candidates, terms.effects, self._may_clip and "degree" in self.open_keys)

    def _create_open_terms(self, data: TrainingData) -> OpenTerms:
        signals, n_other_outputs = data.signals, data.signals.n_other_outputs
        effects = [InputEffect(0, True)] * (signals.n_inputs - n_other_outputs)
        if "delay" in self.open_keys and self.settings.runs_stage("delays"):
            effects = estimate_input_effects(signals)[n_other_outputs:]
        return OpenTerms(self.given, self.open_keys, signals, effects)

    def _create_design(self, data: TrainingData, terms: OpenTerms) -> Design:
        design = data.create_design(terms.build_candidates(data.n_rows), self.base.design.scaler)
        if len(design.train) >= max(MIN_ROWS, data.n_rows // 2, 2 * design.candidates.n_forced):
            return design
        return data.create_design(terms.build_candidates(0), self.base.design.scaler)  # gaps limit the lags

    def _create_search(self, design: Design, n_terms: int | None) -> CriterionSearch:
        """Larger models than `MAX_CRITERION_TERMS` are left to cross-validation."""
        limit = None if n_terms else MAX_CRITERION_TERMS + design.candidates.n_forced
        settings = replace(self.settings, n_terms=n_terms, max_terms=self.settings.max_terms or limit)
        return CriterionSearch(settings, Evaluator(replace(self.base, design=design)), self.rng, self.refine)

    def _create_space(self, data: TrainingData, full_signals: Signals, terms: OpenTerms, base: Design) -> SearchSpace:
        design = data.create_design(base.candidates, self._create_standard_scaler(data))
        additions = list(clip_products(design, full_signals) if self._may_clip else design.candidates.products)
        if self._may_clip and "degree" in self.open_keys:
            additions += create_saturation_terms(design)
        max_terms = self.settings.max_terms or MAX_TERMS
        starts = terms.list_linear_starts(len(design.train), data.record_length, max_terms)
        return SearchSpace(design, ModelFamily(starts, additions, max_terms), self._may_clip)

    def _create_standard_scaler(self, data: TrainingData) -> Scaler | None:
        """Return a standardising scaler, which reduces collinearity, unless the settings depend on the units."""
        given = self.given
        if self.base.design.scaler or given.include or given.exclude or given.functions or not given.constant:
            return self.base.design.scaler
        return Scaler.from_moments(data.signals.values)
