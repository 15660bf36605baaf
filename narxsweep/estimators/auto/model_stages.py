"""The stages of the default method that propose a model. The first adequate proposal is the result."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from narxsweep.data.signals import Signals
from narxsweep.estimators.auto.assessment import loses_to_baseline
from narxsweep.estimators.auto.bounded_terms import relax_clips
from narxsweep.estimators.auto.criterion_stage import CriterionSearch, check_residuals, has_large_t_statistics
from narxsweep.estimators.auto.cross_validation import Folds, ValidatedFit, create_folds, rank_by_cross_validation
from narxsweep.estimators.auto.free_run_search import ModelFamily
from narxsweep.estimators.auto.linear_stage import LinearStage, count_poles
from narxsweep.estimators.auto.selection import Selection, refine_equation
from narxsweep.estimators.auto.settings import Stage
from narxsweep.estimators.auto.stability import detect_divergence, is_reliable
from narxsweep.models.polynomial.equation import Equation
from narxsweep.models.polynomial.model import Model
from narxsweep.search.design import Design
from narxsweep.utils.arrays import Ints
from narxsweep.utils.method_constants import N_FOLDS, ROWS_PER_LAG
from narxsweep.utils.progress import begin_stage

LINEAR_NOTE = "No candidate term improves this linear model significantly."
GROWTH_NOTE = "Significant terms were added to the best linear model, until none was left."
CROSS_VALIDATION_NOTE = (
    "The criterion's optimum was not confirmed by the residual tests and folds, so "
    "terms were selected by cross-validated simulation error."
)
CLIPPING_NOTE = "In products, each signal is clipped near its training range, so only linear terms extrapolate."


class SearchSpace(NamedTuple):
    """The models that cross-validation may try, and the design on which they are fitted."""

    design: Design
    family: ModelFamily
    is_clipped: bool = False


@dataclass
class ModelStages:
    """The stages on one design, which may be an excerpt of `full_signals`.

    Attributes
    ----------
    times
        The index in the original data of each of the design's samples.
    linear
        None if the settings or the split rule out the linear and growth stages.
    """

    search: CriterionSearch
    design: Design
    times: Ints
    full_signals: Signals
    linear: LinearStage | None
    create_space: Callable[[], SearchSpace]

    def run(self, order: Sequence[Stage]) -> Selection:
        """Return the first adequate proposal of the stages in `order`, or else the criterion's optimum."""
        if not self._may_use_free_runs:
            return self._optimum
        if self.search.settings.n_terms:
            if check_residuals(self._optimum.equation, self._optimum.design):
                return self._optimum
            refined = refine_equation(self._optimum.equation, self.design)
            return Selection(refined or self._optimum.equation, self.design, "criterion")
        stages: dict[Stage, Callable[[], Selection | None]] = {
            "linear": self._propose_linear,
            "criterion": self._propose_optimum,
            "growth": self._propose_grown,
            "cross_validation": self._propose_validated,
        }
        order = [stage for stage in order if self.search.settings.runs_stage(stage)]
        selection = next(filter(None, (stages[stage]() for stage in order)), None) or self._optimum
        if selection is self._optimum and self.linear and "growth" in order:
            # Long lags can average the noise of a low-order plant, so an adequate model with fewer poles is preferred.
            n_poles = count_poles(selection.equation.products)
            grown = self._propose_grown() if n_poles > self.linear.order else None
            return grown if grown and count_poles(grown.equation.products) < n_poles else selection
        return selection

    def iterate_validated_fits(self) -> Iterator[ValidatedFit]:
        """Yield the fits in order of risk. Those that fail `is_reliable` come last."""
        if not self._space.family.starts:
            return
        deferred = []
        for fit in rank_by_cross_validation(self._space.design, self._space.family, self.folds):
            if detect_divergence(fit.equation, self.full_signals):
                continue
            if not is_reliable(fit.equation, self.full_signals):
                deferred.append(fit)
            else:
                yield fit
        yield from deferred

    @property
    def _may_use_free_runs(self) -> bool:
        design, noise_model = self.design, self.search.evaluator.problem.noise_model
        is_allowed = self.search.refine is not False and noise_model not in ("white", "arma")
        has_enough_data = design.signals.n_inputs > 0 and len(design.train) >= N_FOLDS * ROWS_PER_LAG
        return is_allowed and has_enough_data and not design.candidates.noise_lags

    @cached_property
    def _optimum(self) -> Selection:
        begin_stage("choosing terms and a noise model by the criterion")
        return self.search.select_terms(self.design)

    @cached_property
    def _space(self) -> SearchSpace:
        return self.create_space()

    @cached_property
    def folds(self) -> Folds:
        return create_folds(self._space.design, self._space.family, self.times)

    def _propose_linear(self) -> Selection | None:
        return self._wrap_model(self.linear.get_linear_model() if self.linear else None, "linear", LINEAR_NOTE)

    def _propose_grown(self) -> Selection | None:
        return self._wrap_model(self.linear.grown_model if self.linear else None, "growth", GROWTH_NOTE)

    def _wrap_model(self, model: Model | None, stage: Stage, note: str) -> Selection | None:
        return Selection(model, self.design, stage, (note,), model) if model else None

    def _propose_optimum(self) -> Selection | None:
        optimum, signals = self._optimum, self.full_signals
        if not check_residuals(optimum.equation, optimum.design):
            return None
        if not signals.closed_loop and (
            detect_divergence(optimum.equation, signals) or loses_to_baseline(optimum.equation, optimum.design)
        ):
            return None
        if has_large_t_statistics(optimum):  # which saves a search on each fold
            return optimum
        return optimum if self.search.is_reproduced(optimum.equation, self.folds.split_design(self.design)) else None

    def relax_clips(self, equations: list[Equation]) -> list[Equation]:
        design, _, is_clipped = self._space
        return relax_clips(equations, design, self.full_signals) if is_clipped else equations

    def _propose_validated(self) -> Selection | None:
        if not (fit := next(self.iterate_validated_fits(), None)):
            return None
        design, equation = self._space.design, self.relax_clips([fit.equation, *fit.folds.equations])[0]
        has_clips = any(len(product) > 1 and product not in design.candidates.columns for product in equation.products)
        return Selection(equation, design, "cross_validation", (CROSS_VALIDATION_NOTE, *[CLIPPING_NOTE] * has_clips))
