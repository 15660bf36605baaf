"""The plan: every problem and variant of a sweep, checked and named, and which of them are combined."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

from narxsweep.data.signals import Dataset
from narxsweep.datasets.simulated import DivergedRealisation, simulate
from narxsweep.errors import NarxsweepError
from narxsweep.estimators.base import require_estimator
from narxsweep.estimators.components import require_algorithm, require_compatible
from narxsweep.estimators.task import compute_task_id, require_contiguous_task
from narxsweep.search.design import Design
from narxsweep.search.objectives import Objective
from narxsweep.search.problem import Problem
from narxsweep.search.run import get_realisation_key
from narxsweep.sweep import identity
from narxsweep.sweep.config.options import Choice, Option
from narxsweep.sweep.config.resolved import SweepConfig
from narxsweep.sweep.config.targets import is_built_in
from narxsweep.sweep.dependency_tracker import DependencyTracker
from narxsweep.sweep.identity import TRACKED_GROUPS
from narxsweep.sweep.jobs import ProblemSpec, Variant
from narxsweep.sweep.plan_axes import ProblemAxes, RunAxes, VariantAxes, list_choices, require_within_limits, split_grid
from narxsweep.sweep.planned_runs import Block, PlannedRuns, merge_blocks
from narxsweep.sweep.storage.manifest import read_sweeps_if_any
from narxsweep.sweep.storage.sweep_record import collect_data_ids
from narxsweep.utils.garbage import disable_garbage_collection

Sizes = frozenset[tuple[int | None, int | None]]  # the `n_terms` and `max_terms` that searches ask for


@dataclass(eq=False)
class Source:
    """A data set. A simulated one is regenerated on demand, so that thousands take no memory."""

    choice: Choice
    data_id: str
    dataset: Dataset | None
    error: str | None = None  # why the realisation does not exist

    def load(self) -> Dataset:
        return self.dataset or self.choice.build()


@dataclass(eq=False)
class Plan:
    config: SweepConfig
    tracker: DependencyTracker
    stored_data_ids: set[str]
    variants: list[Variant] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    problems: list[ProblemSpec] = field(default_factory=list)
    problem_configs: list[dict[str, Any]] = field(default_factory=list)  # as they are stored
    blocks: list[Block] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @cached_property
    def runs(self) -> PlannedRuns:
        return PlannedRuns([p.id for p in self.problems], [v.id for v in self.variants], self.blocks)

    def get_versions(self, config: Mapping[str, Any]) -> dict[str, str]:
        """Return the dependency version of each user code in a problem's or variant's config, by code hash."""
        codes = (config[group].get("code") for group in TRACKED_GROUPS if group in config)
        return {code: self.tracker.versions[code].name for code in codes if code}

    @property
    def n_runs(self) -> int:
        return len(self.runs)


def make_plan(config: SweepConfig) -> Plan:
    """Load the data and check every problem, before any search runs."""
    with config.activate_user_code():
        return _make_plan(config)


def _make_plan(config: SweepConfig) -> Plan:
    sweeps = read_sweeps_if_any(config.results_dir)
    codes = (option.code for group in TRACKED_GROUPS for option in config.options[group] if option.code)
    tracker = DependencyTracker(codes, config.observer, sweeps)
    plan, sizes = Plan(config, tracker, collect_data_ids(sweeps), notes=tracker.notes), dict[ProblemAxes, Sizes]()
    with disable_garbage_collection():
        parts = [part for grid in config.grids for part in split_grid(grid)]
        require_within_limits(parts)
        _require_compatible_methods(parts)
        variants = _add_variants(plan, dict.fromkeys(part.variants for part in parts))
        requested = {axes: _get_sizes(plan.variants[index] for index in indices) for axes, indices in variants.items()}
        for part in parts:
            sizes[part.problems] = sizes.get(part.problems, frozenset()) | requested[part.variants]
    problems = _add_problems(plan, sizes)
    with disable_garbage_collection():
        plan.blocks = merge_blocks(
            Block(problems[part.problems], variants[part.variants], part.seeds) for part in parts
        )
    return plan


def _require_compatible_methods(parts: list[RunAxes]) -> None:
    groups: dict[str, str] = {}
    for problems, variants, _ in parts:
        for method in variants.methods:
            if groups.setdefault(method.name, variants.group) != variants.group:
                raise NarxsweepError(f"An algorithm and an estimator are both named {method.name}. Rename one.")
            for criterion in problems.criteria:
                require_compatible(method.component, method.name, criterion.component, criterion.name)


def _add_variants(plan: Plan, all_axes: Iterable[VariantAxes]) -> dict[VariantAxes, tuple[int, ...]]:
    """Add each distinct variant, and return the indices of those that each set of axes has."""
    indices: dict[str, int] = {}

    def add_variant(group: str, choice: Choice, refine: bool | None, budget: int | None) -> int:
        config: dict[str, Any] = {group: choice.record, "refine": refine, "budget": budget}
        if refine:
            config["refinement"] = identity.REFINEMENT_REVISION
        if not getattr(choice.component, "is_deterministic", False):
            config["streams"] = identity.STREAM_REVISION
        variant_id = identity.add_versions(identity.compute_variant_id(config), plan.get_versions(config))
        if variant_id not in indices:
            (require_algorithm if group == "algorithm" else require_estimator)(choice.build(), choice.target)
            indices[variant_id] = len(plan.variants)
            plan.variants.append(Variant(len(plan.variants), variant_id, choice, refine, budget, config))
        return indices[variant_id]

    return {
        axes: tuple(
            add_variant(axes.group, *each) for each in product(list_choices(axes.methods), axes.refine, axes.budgets)
        )
        for axes in all_axes
    }


def _get_sizes(variants: Iterable[Variant]) -> Sizes:
    built_in = (each.method.settings for each in variants if each.is_search and is_built_in(each.method.target))
    return frozenset((settings.get("n_terms"), settings.get("max_terms")) for settings in built_in)


class _PlannedDesign(NamedTuple):
    terms: Choice
    preprocessing: Choice
    init_window: int | None
    window: int
    design: Design | None  # None if the realisation diverged


def _add_problems(plan: Plan, sizes: dict[ProblemAxes, Sizes]) -> dict[ProblemAxes, tuple[int, ...]]:
    """Add each distinct problem, loading each data set once, and return the indices that each set of axes has."""
    uses: dict[str, list[tuple[Choice, Option, ProblemAxes]]] = {}
    for axes in sizes:
        for dataset, terms_option in zip(axes.datasets, axes.terms, strict=True):
            for choice in dataset.choices:
                uses.setdefault(repr(choice.record), []).append((choice, terms_option, axes))
    criteria = {choice: _build_criterion(choice) for choice in list_choices(plan.config.options["criterion"])}
    estimator_name = next((variant.method.name for variant in plan.variants if not variant.is_search), None)
    indices_by_id: dict[str, int] = {}
    indices: dict[ProblemAxes, list[int]] = {axes: [] for axes in sizes}
    for same_data in uses.values():
        data = _add_source(plan, same_data[0][0])
        # With other estimators, every model is scored after the longest lag of any candidates.
        all_terms = list_choices(dict.fromkeys(option for _, option, _ in same_data)) if estimator_name else []
        max_lags = {terms: _get_max_lag(data, terms) for terms in all_terms}
        for _, terms_option, axes in same_data:
            terms_choices = terms_option.choices if axes.criteria else [max(max_lags, key=max_lags.__getitem__)]
            for choices in product(terms_choices, list_choices(axes.preprocessings), axes.init_windows):
                planned = _plan_design(data, *choices, max(max_lags.values(), default=0))
                if not axes.criteria:
                    if data:
                        require_contiguous_task(data.signals, planned.preprocessing.build(), str(estimator_name))
                    indices[axes] += _add_specs(plan, indices_by_id, planned, None, axes)
                for criterion in list_choices(axes.criteria):
                    if planned.design:
                        _require_solvable(
                            Problem(planned.design, criteria[criterion], criterion.name), axes, sizes[axes]
                        )
                    indices[axes] += _add_specs(plan, indices_by_id, planned, criterion, axes)
    return {axes: tuple(each) for axes, each in indices.items()}


def _get_max_lag(data: Dataset | None, terms: Choice) -> int:
    return terms.build().candidates(data.signals.names, data.signals.n_other_outputs).arrays.max_lag if data else 0


def _plan_design(
    data: Dataset | None, terms: Choice, preprocessing: Choice, init_window: int | None, shared_window: int
) -> _PlannedDesign:
    window = init_window or shared_window
    if data is None:
        return _PlannedDesign(terms, preprocessing, init_window, init_window or 0, None)
    design = Design.from_dataset(data, terms.build(), preprocessing.build(), window)
    max_lag = design.candidates.arrays.max_lag
    if init_window and init_window < max_lag:
        raise NarxsweepError(f"init_window={init_window} is shorter than the candidates' largest lag, {max_lag}.")
    return _PlannedDesign(terms, preprocessing, init_window, window if init_window or window > max_lag else 0, design)


def _require_solvable(problem: Problem, axes: ProblemAxes, sizes: Sizes) -> None:
    for noise_model in filter(None, axes.noise_models):
        replace(problem, noise_model=noise_model)  # raises if the objective takes no noise model
    _ = problem.weights  # computing them checks the criterion
    for n_terms, max_terms in sizes:
        problem.get_max_size(n_terms=n_terms, max_terms=max_terms)


def _add_specs(
    plan: Plan, indices_by_id: dict[str, int], planned: _PlannedDesign, criterion: Choice | None, axes: ProblemAxes
) -> Iterator[int]:
    """Yield the index of the latest data set's problem for each noise model, adding it if it is new."""
    source, (terms, preprocessing, init_window, window, design) = plan.sources[-1], planned
    task_id = compute_task_id(source.data_id, design) if design else source.data_id
    rows_record = terms.record if criterion else {"settings": task_id}  # a task depends on `terms` only by its rows
    design_id = identity.compute_design_id(
        source.choice.record, source.data_id, rows_record, preprocessing.record, window
    )
    parts = {"dataset": source.choice, "terms": terms, "preprocessing": preprocessing, "criterion": criterion}
    records: dict[str, Any] = {part: choice.record for part, choice in parts.items() if choice}
    for noise_model in axes.noise_models:
        optional = {"noise_model": noise_model, "window": window}
        config = records | {"design_id": design_id} | {key: value for key, value in optional.items() if value}
        problem_id = identity.add_versions(identity.compute_problem_id(config), plan.get_versions(config))
        if problem_id not in indices_by_id:  # two copies of one file are one problem
            indices_by_id[problem_id] = len(plan.problems)
            resample = preprocessing.settings.get("resample")
            spec = ProblemSpec(
                index=len(plan.problems),
                id=problem_id,
                design_id=design_id,
                source=len(plan.sources) - 1,
                terms=terms,
                preprocessing=preprocessing,
                criterion=criterion,
                noise_model=noise_model,
                init_window=init_window,
                window=window,
                task_id=task_id,
                n_candidates=len(design.candidates) if design and criterion else 0,
                n_rows=len(design.train) if design else 0,
                realisation_key=get_realisation_key(design.signals, resample) if design else 0,
            )
            plan.problems.append(spec)
            plan.problem_configs.append(config)
        yield indices_by_id[problem_id]


def _build_criterion(choice: Choice) -> Objective:
    if not isinstance(criterion := choice.build(), Objective):
        raise NarxsweepError(f"{choice.target} is not a subclass of narxsweep.Criterion or narxsweep.Objective.")
    return criterion


def _add_source(plan: Plan, choice: Choice) -> Dataset | None:
    is_simulated = choice.component is simulate
    try:
        dataset = choice.build()
    except DivergedRealisation as error:
        plan.sources.append(Source(choice, identity.get_simulation_id(choice.record), None, str(error)))
        return None
    if not isinstance(dataset, Dataset):
        raise NarxsweepError(f"{choice.target} must return a narxsweep.Dataset, not {type(dataset).__name__}.")
    # Directories of formats 1 and 2 identify simulated data by its values, and their rows stay current.
    by_values = not is_simulated or dataset.fingerprint in plan.stored_data_ids
    data_id = dataset.fingerprint if by_values else identity.get_simulation_id(choice.record)
    plan.sources.append(Source(choice, data_id, None if is_simulated else dataset))
    plan.notes += [note for note in dataset.signals.notes if note not in plan.notes]
    return dataset
