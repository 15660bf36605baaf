"""The default method on given candidates."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from narxsweep.estimators.auto.criterion_stage import CriterionSearch
from narxsweep.estimators.auto.free_run_search import ModelFamily
from narxsweep.estimators.auto.linear_models import ORDERS
from narxsweep.estimators.auto.linear_stage import LinearStage, allows_linear_stage
from narxsweep.estimators.auto.model_stages import ModelStages, SearchSpace
from narxsweep.estimators.auto.screening import MAX_UNSCREENED_CANDIDATES, screen_candidates
from narxsweep.estimators.auto.selection import Selection, refit_on_all_rows
from narxsweep.estimators.auto.settings import MethodSettings, Stage
from narxsweep.estimators.auto.training_data import MAX_SELECTION_ROWS, TrainingData
from narxsweep.preprocessing.feedback import detect_feedback
from narxsweep.search.algorithms.exchange import Exchange
from narxsweep.search.design import Design
from narxsweep.search.evaluator import Evaluator
from narxsweep.search.problem import Problem
from narxsweep.terms.term import OUTPUT, Product, is_noise
from narxsweep.utils.method_constants import MIN_ROWS_PER_PARAMETER

# Given candidates usually contain the plant, so the criterion comes first. The growth stage would centre the signals.
STAGE_ORDER: tuple[Stage, ...] = ("criterion", "linear", "cross_validation")


@dataclass(frozen=True, kw_only=True)
class Validated(MethodSettings):
    """The default method: select by the criterion or, if that model fails validation, by cross-validated free runs.

    Parameters
    ----------
    restarts : int, default 40
        The number of restarts of `exchange`, which finds the criterion's optimum under white noise.
    n_terms : int or None, default None
        The exact number of terms.
    max_terms : int or None, default None
        The maximum number of terms.
    significance : float, default 0.002
        The family-wise significance level of the F test that adds weak terms in the lags that the model uses.
    skip : str, list of str or None, default None
        The stages to switch off, such as `spikes` or `cross_validation`.
    """

    revision: ClassVar[int] = 8
    evaluation_seconds: ClassVar[float] = 10 * Exchange.evaluation_seconds

    def expected_evaluations(self, n_candidates: int) -> float:
        return Exchange(restarts=self.restarts).expected_evaluations(n_candidates)

    def select(self, evaluator: Evaluator, rng: np.random.Generator, refine: bool | None) -> Selection:
        """Select terms among the candidates of the evaluator's problem."""
        problem = self.mark_feedback(evaluator.problem)
        if problem is evaluator.problem and evaluator.n_candidates <= MAX_UNSCREENED_CANDIDATES:
            return self._run_stages(CriterionSearch(self, evaluator, rng, refine))

        def create_search(screening_design: Design) -> CriterionSearch:
            design = problem.design
            if evaluator.n_candidates > MAX_UNSCREENED_CANDIDATES and self.runs_stage("screening"):
                candidates = screen_candidates(problem, screening_design, self.n_terms or 0)
                design = design.with_signals(design.signals, candidates)
            return CriterionSearch(self, Evaluator(replace(problem, design=design), evaluator.remaining), rng, refine)

        search = create_search(problem.design.with_signals(problem.design.signals))
        if is_screened := search.evaluator.n_candidates < evaluator.n_candidates:
            cleaned, spikes = search.remove_spikes()
            if len(spikes):  # spikes can mask weak terms, so screen again without them
                evaluator.count(search.evaluator.evaluations)
                search = create_search(problem.design.with_signals(cleaned.signals))
            else:
                search = replace(search, settings=self.without_stages("spikes"))
        selection = self._run_stages(search)
        evaluator.count(search.evaluator.evaluations)
        note = f"Screening kept {search.evaluator.n_candidates:,} of the {evaluator.n_candidates:,} candidates."
        return selection._replace(notes=(*[note] * is_screened, *selection.notes))

    def mark_feedback(self, problem: Problem) -> Problem:
        """Return `problem`, or a copy whose signals are marked as a closed loop if feedback is detected."""
        design, signals = problem.design, problem.design.signals
        is_tested = self.runs_stage("feedback") and not (signals.closed_loop or signals.n_other_outputs)
        if not (is_tested and detect_feedback(design.segments.signals)):
            return problem
        return replace(problem, design=design.with_signals(replace(signals, closed_loop=True)))

    def _run_stages(self, search: CriterionSearch) -> Selection:
        problem = search.evaluator.problem
        full_design, spikes = search.remove_spikes()
        data = TrainingData.from_design(full_design)
        is_long = len(full_design.train) > MAX_SELECTION_ROWS
        design = (
            data.take_excerpt().create_design(full_design.candidates, full_design.scaler) if is_long else full_design
        )
        linear = (
            LinearStage(data, design.candidates.products) if allows_linear_stage(problem, self, search.refine) else None
        )

        def create_space() -> SearchSpace:
            return SearchSpace(design, _create_family(design, problem.get_max_size(max_terms=self.max_terms)))

        stages = ModelStages(search, design, np.arange(len(design.signals)), data.signals, linear, create_space)
        selection = stages.run(STAGE_ORDER)
        if is_long and selection.stage == "criterion" and selection.equation.noise_model.kind == "white":
            selection = search.select_terms(full_design, "white")  # which is fast on any record length
        elif is_long:
            selection = refit_on_all_rows(selection, data)
        return selection._replace(equation=replace(selection.equation, outliers=tuple(spikes.tolist())))


def _create_family(design: Design, max_terms: int) -> ModelFamily:
    """Return the family whose linear starts have the first lags of every signal among the candidates."""
    products = [product for product in design.candidates.products if not is_noise(product)]
    forced = products[: design.candidates.n_forced]
    linear = [product for product in products if len(product) == 1 and product[0].is_plain]
    by_signal = [sorted(p for p in linear if p[0].signal == signal) for signal in range(len(design.signals.names))]
    starts: dict[tuple[Product, ...], None] = {}
    for order in ORDERS:
        lagged = [p for signal, lags in enumerate(by_signal) for p in lags[: order + (signal != OUTPUT)]]
        start = tuple(dict.fromkeys([*forced, *[()] * (() in products), *lagged]))
        if any(start) and len(start) <= min(max_terms, len(design.train) / MIN_ROWS_PER_PARAMETER):
            starts[start] = None
    return ModelFamily(list(starts), products, max_terms)
