"""Compiling a sweep's kernels once, before its runs, so that the workers all find them on disk."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from narxsweep.datasets.simulated import simulate
from narxsweep.estimators.auto.validated import Validated
from narxsweep.estimators.components import selects_model
from narxsweep.estimators.fit_result import run_algorithm
from narxsweep.estimators.noise_search import linearise_problem
from narxsweep.models.polynomial.model import Model
from narxsweep.preprocessing.splitting import Preprocessing
from narxsweep.search.algorithms.exact import Exact
from narxsweep.search.algorithms.exact.proof import MAX_NARROW_TERMS
from narxsweep.search.criteria import BIC, Criterion, Penalty
from narxsweep.search.design import Design
from narxsweep.search.kernels.costs.normal_equations import MIN_CANDIDATES
from narxsweep.search.libraries.optimiser import LibraryOptimiser
from narxsweep.search.objectives import PRESS, CrossValidation, FreeRun, Objective
from narxsweep.search.problem import Problem
from narxsweep.sweep.config.targets import is_built_in
from narxsweep.sweep.execution.executor import Executor
from narxsweep.sweep.execution.result_rows import SummaryCache
from narxsweep.sweep.plan import Plan
from narxsweep.terms.candidates import TermSettings
from narxsweep.utils.kernel_cache import get_marker_path

NARROW_TERMS = TermSettings(2, 1, 2)
WIDE_TERMS = TermSettings(5, 5, 2)


class WarmupJob(NamedTuple):
    """A small run that compiles what real runs will need."""

    search: Any
    objective: type[Objective]
    models_noise: bool
    is_wide: bool  # some kernels serve only problems with many candidates

    @property
    def marker(self) -> Path:
        return get_marker_path(f"{self.search.__name__}-{self.objective.__name__}-{self.models_noise}-{self.is_wide}")


def warm_up(plan: Plan, executor: Executor) -> None:
    missing = [job for job in _list_warmup_jobs(plan) if not job.marker.exists()]
    if len(missing) > 1 and executor.is_on_this_machine:
        executor.run_in_background(partial(_run_warmup_jobs, missing[:0:-1]))  # a worker runs them in reverse order
    _run_warmup_jobs(missing)


def _list_warmup_jobs(plan: Plan) -> Iterator[WarmupJob]:
    built_in = [variant for variant in plan.variants if is_built_in(variant.method.target)]
    if not all(variant.is_search for variant in built_in):
        yield WarmupJob(Validated, BIC, models_noise=True, is_wide=False)
    searches: list[Any] = [variant.method.component for variant in built_in if variant.is_search]
    searches = [Exact, *(each for each in searches if not issubclass(each, LibraryOptimiser))]
    models_noise = any(v.refine for v in plan.variants) or any(problem.noise_model for problem in plan.problems)
    objectives = dict.fromkeys(
        _get_equivalent_objective(choice.build())
        for choice in {problem.criterion for problem in plan.problems}
        if choice
    )
    max_candidates = max(problem.n_candidates for problem in plan.problems)
    for search, objective in product(dict.fromkeys(searches), objectives):
        yield WarmupJob(search, objective, models_noise, is_wide=False)
        tries_additions = search is Exact and objective.is_bounded_by_sse and max_candidates > MAX_NARROW_TERMS
        may_use_normal_equations = (
            search is not Exact and not selects_model(search) and objective is BIC and max_candidates >= MIN_CANDIDATES
        )
        if tries_additions or may_use_normal_equations:
            yield WarmupJob(search, objective, models_noise=False, is_wide=True)


def _run_warmup_jobs(jobs: list[WarmupJob]) -> None:
    for job in jobs:
        if not job.marker.exists():
            _run_warmup_job(job)
            job.marker.touch()


class _PlaceholderObjective(Objective):
    def cost(self, model: Model, u: Any, y: Any) -> float:
        return model.sse


def _get_equivalent_objective(objective: Objective) -> type[Objective]:
    """Return an objective class that needs no settings and compiles the same kernels as `objective`."""
    kinds = (Penalty, PRESS, CrossValidation, FreeRun)
    fallback = BIC if isinstance(objective, Criterion) else _PlaceholderObjective
    return next((kind for kind in kinds if isinstance(objective, kind)), fallback)


def _run_warmup_job(job: WarmupJob) -> None:
    search, objective, models_noise, is_wide = job
    is_criterion = issubclass(objective, Criterion)
    if selects_model(search) and not is_criterion:
        return
    dataset = simulate(equation="0.5*y(t-1) + u(t-1)", length=100, noise_pole=0.9, outliers=0.02)
    design = Design.from_dataset(dataset, WIDE_TERMS if is_wide else NARROW_TERMS, Preprocessing(scale=True))
    problem = linearise_problem(Problem(design, objective(), "", "auto" if models_noise and is_criterion else None))
    algorithm = Exact(extra_terms=1) if search is Exact and is_wide else search()
    run, fitted = run_algorithm(problem, algorithm, key=0, seed=0, budget=None, refine=models_noise or None)
    run.evaluator.solve_and_record(run.columns)  # a proof on such a small problem may never call it
    SummaryCache(problem).get_summary(run.columns, models_noise, fitted)
