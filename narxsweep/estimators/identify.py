"""Identification of one model from one data set, for `narxsweep.fit` and the `fit` command."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from narxsweep.data.signals import Dataset
from narxsweep.errors import NarxsweepError
from narxsweep.estimators.auto.assessment import compare_on_training_rows, list_model_warnings
from narxsweep.estimators.auto.open_terms import limit_candidate_count
from narxsweep.estimators.auto.order_selection import OrderSelector
from narxsweep.estimators.auto.settings import MethodSettings
from narxsweep.estimators.auto.training_data import TrainingData
from narxsweep.estimators.auto.validated import Validated
from narxsweep.estimators.components import (
    DEFAULT_CRITERION,
    create_algorithm,
    create_criterion,
    get_default_algorithm,
    require_compatible,
    selects_model,
)
from narxsweep.estimators.fit_result import (
    build_result_model,
    build_selected_model,
    run_algorithm,
)
from narxsweep.estimators.linear.model_building import fit_linear_model
from narxsweep.estimators.noise_search import linearise_problem
from narxsweep.models.polynomial.model import Model
from narxsweep.models.polynomial.noise import NoiseChoice
from narxsweep.models.polynomial.units import convert_to_original_units
from narxsweep.preprocessing.splitting import Preprocessing
from narxsweep.search.criteria import EBIC
from narxsweep.search.design import Design
from narxsweep.search.evaluator import Algorithm
from narxsweep.search.objectives import Objective
from narxsweep.search.problem import Problem
from narxsweep.search.run import create_random_stream, get_realisation_key
from narxsweep.terms.candidates import TermSettings
from narxsweep.terms.regressors import TermArrays, find_usable_rows
from narxsweep.utils.progress import begin_stage
from narxsweep.utils.settings import Count, Whole, build_component, get_defaults, validate_value
from narxsweep.utils.threads import limit_blas_threads

FEEDBACK_NOTE = "Feedback was detected: an input responds to the output. `closed_loop` overrides this test."


@dataclass
class Request:
    """The arguments of a fit, before validation."""

    terms: dict[str, Any] = field(default_factory=dict)
    preprocessing: dict[str, Any] = field(default_factory=dict)
    criterion: str | Objective = DEFAULT_CRITERION
    criterion_settings: dict[str, Any] = field(default_factory=dict)
    algorithm: str | Algorithm | None = None
    algorithm_settings: dict[str, Any] = field(default_factory=dict)
    noise_model: Any = None
    refine: Any = None
    decimate: Any = None
    closed_loop: Any = None
    seed: Any = 0
    estimator: str = "auto"


def identify(dataset: Dataset, request: Request) -> tuple[Model, Design]:
    """Return the model, and a design with the training and test rows of the (decimated) samples."""
    step, original_signals = validate_value("decimate", Count | None, request.decimate), dataset.signals
    dataset = replace(dataset, signals=original_signals.decimate(step)) if step else dataset
    notes = dataset.signals.notes + (dataset.test.notes if dataset.test else ())
    with limit_blas_threads():
        job = _FitJob.from_request(dataset, request)
        if request.estimator == "linear":
            result = job.fit_linear()
        elif not job.open_keys:
            result = job.fit_given_candidates()
        elif selects_model(job.algorithm):
            result = job.fit_default_method(job.algorithm.without_stages(*["decimation"] * bool(step)))
        else:
            result = job.fit_selected_candidates()
        model, design = result.model, result.design
        if result.selected_orders:
            notes += (
                f"Chose {', '.join(f'{key}={value}' for key, value in result.selected_orders.items())} from the data.",
            )
        if design.dropped:
            notes += (f"Gaps removed {design.dropped:,} rows.",)
        notes += (FEEDBACK_NOTE,) * (model.closed_loop and request.closed_loop is None) + model.notes
        if selects_model(job.algorithm):
            notes += tuple(list_model_warnings(model, design.segments.signals))
    outliers = model.outliers
    if step and outliers:
        outliers = tuple(np.flatnonzero(original_signals.positions() % step == 0)[list(outliers)].tolist())
    closed_loop = model.closed_loop or design.signals.closed_loop
    return replace(model, notes=tuple(dict.fromkeys(notes)), outliers=outliers, closed_loop=closed_loop), design


class _Identification(NamedTuple):
    model: Model
    design: Design
    selected_orders: dict[str, Any]  # the values chosen for `open_keys`


@dataclass
class _FitJob:
    """A validated request. If `open_keys` is not empty, `problem` has the minimal candidate set."""

    problem: Problem
    terms: TermSettings
    open_keys: list[str]
    preprocessing: Preprocessing
    algorithm: Any
    algorithm_name: str
    stream_key: int
    seed: int
    refine: bool | None

    @classmethod
    def from_request(cls, dataset: Dataset, request: Request) -> _FitJob:
        requested = get_default_algorithm(request.criterion) if request.algorithm is None else request.algorithm
        algorithm, name, key = create_algorithm(requested, request.algorithm_settings)
        criterion, criterion_name = create_criterion(request.criterion, request.criterion_settings)
        require_compatible(algorithm, name, type(criterion), criterion_name)
        terms = build_component(TermSettings, "terms", request.terms)
        preprocessing = build_component(Preprocessing, "preprocessing", request.preprocessing)
        if request.algorithm is not None:  # as in a sweep
            key ^= get_realisation_key(dataset.signals, preprocessing.resample)
        seed, refine = (
            validate_value("seed", Whole, request.seed),
            validate_value("refine", bool | None, request.refine),
        )
        noise_model = validate_value("noise_model", NoiseChoice, request.noise_model) if request.noise_model else None
        if noise_model == "output" and refine is None and selects_model(algorithm):
            refine = True

        has_inputs = dataset.signals.n_inputs > dataset.signals.n_other_outputs
        orders = [order for order in ("ny", *["nu"] * has_inputs, "degree") if order not in request.terms]
        minimal_orders: dict[str, Any] = dict.fromkeys(orders, 1)
        design = Design.from_dataset(
            dataset, replace(terms, exclude=None, **minimal_orders) if orders else terms, preprocessing
        )
        closed_loop = validate_value("closed_loop", bool | None, request.closed_loop)
        if closed_loop is not None and isinstance(algorithm, MethodSettings):
            algorithm = algorithm.without_stages("feedback")
        if closed_loop:
            design = replace(design, dataset=replace(dataset, signals=replace(dataset.signals, closed_loop=True)))
        problem = Problem(design, criterion, criterion_name, noise_model)
        open_keys = orders + ["delay"] * ("nu" in orders and "delay" not in request.terms)
        if request.estimator == "linear":
            _require_linear_settings(request, design)
        return cls(problem, terms, open_keys, preprocessing, algorithm, name, key, seed, refine)

    def fit_linear(self) -> _Identification:
        begin_stage("fitting linear models")
        design = self.algorithm.mark_feedback(self.problem).design
        model = fit_linear_model(TrainingData.from_design(design))
        return _Identification(replace(model, closed_loop=design.signals.closed_loop), design, {})

    def fit_given_candidates(self) -> _Identification:
        problem = self.problem
        if not selects_model(self.algorithm):
            begin_stage(f"searching with {self.algorithm_name}")
            problem = linearise_problem(problem)
        result = run_algorithm(problem, self.algorithm, self.stream_key, self.seed, None, self.refine)
        return _Identification(build_result_model(result, self.algorithm_name, self.refine), self.problem.design, {})

    def fit_default_method(self, method: Validated) -> _Identification:
        problem, rng = method.mark_feedback(self.problem), create_random_stream(self.stream_key, self.seed)
        selector = OrderSelector(method, problem, self.terms, self.open_keys, rng, self.refine)
        selection, open_terms = selector.select(selector.prepare_data())
        model = build_selected_model(selection, self.refine)
        size, n_rows = len(model.products), model.n_rows
        n_candidates = max(len(open_terms.build_candidates(n_rows)), size)
        cost = model.sse * np.exp(problem.criterion.compute_log_weight(size, n_rows, n_candidates))
        model = replace(
            model if problem.design.scaler else convert_to_original_units(model),
            algorithm=self.algorithm_name,
            criterion=problem.criterion_name,
            score=float(problem.criterion.score(cost, n_rows)),
        )
        n_dropped = find_usable_rows(problem.design.signals, TermArrays.from_products(model.products))[1]
        design = replace(problem.design, dropped=max(problem.design.dropped, n_dropped))
        model = replace(model, notes=(*model.notes, *compare_on_training_rows(model, design)))
        return _Identification(model, design, open_terms.get_spanning_orders(model))

    def fit_selected_candidates(self) -> _Identification:
        """Run the named search with the lags and degree of the default method's model."""
        minimal_design = self.problem.design
        selector = OrderSelector(
            Validated(skip=["spikes", "decimation", "drift", "linear", "growth"]),
            Problem(minimal_design, EBIC(), "ebic"),
            self.terms,
            self.open_keys,
            create_random_stream(0, 0),
            None,
        )
        selection, open_terms = selector.select(selector.prepare_data())
        spanning_terms = replace(self.terms, **open_terms.get_spanning_orders(selection.equation))
        if (
            "degree" in self.open_keys
            and spanning_terms.degree == 1
            and not (selection.equation.is_linear or spanning_terms.functions)
        ):
            # Cubic terms are the closest polynomial approximation of saturations.
            spanning_terms = replace(spanning_terms, degree=3)
        terms = limit_candidate_count(spanning_terms, self.open_keys, minimal_design.signals)
        problem = replace(self.problem, design=Design.from_dataset(minimal_design.dataset, terms, self.preprocessing))
        result = replace(self, problem=problem).fit_given_candidates()
        return result._replace(selected_orders={key: getattr(terms, key) for key in self.open_keys})


def _require_linear_settings(request: Request, design: Design) -> None:
    defaults = get_defaults(TermSettings)
    given = [
        key for key, value in request.terms.items() if key in ("ny", "nu", "degree", "delay") or value != defaults[key]
    ]
    given += [key for key in ("algorithm", "noise_model", "refine") if getattr(request, key) is not None]
    given += [
        *request.algorithm_settings,
        *request.criterion_settings,
        *["criterion"] * (request.criterion != DEFAULT_CRITERION),
    ]
    if given:
        raise NarxsweepError(f"estimator=linear chooses its own structure, so it takes no `{given[0]}`.")
    if not design.is_contiguous:
        raise NarxsweepError("estimator=linear trains on contiguous samples. Use preprocessing.split=block.")
