"""The axes of one grid, split into those that define problems and those that define variants."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from narxsweep.errors import NarxsweepError
from narxsweep.models.polynomial.noise import NoiseChoice
from narxsweep.sweep.config.grids import Grid
from narxsweep.sweep.config.options import Choice, Option

MAX_RUNS = 50_000_000
MAX_PROBLEMS = 200_000
MAX_VARIANTS = 100_000


class ProblemAxes(NamedTuple):
    """With no `criteria`, the axes define tasks alone."""

    datasets: tuple[Option, ...]
    terms: tuple[Option, ...]  # of each data set
    preprocessings: tuple[Option, ...]
    init_windows: tuple[int | None, ...]
    criteria: tuple[Option, ...] = ()
    noise_models: tuple[NoiseChoice | None, ...] = (None,)

    @property
    def size(self) -> int:
        n_tasks = _count_choices(self.preprocessings) * len(self.init_windows)
        if not self.criteria:
            return _count_choices(self.datasets) * n_tasks
        n_designs = sum(dataset.size * terms.size for dataset, terms in zip(self.datasets, self.terms, strict=True))
        return n_designs * n_tasks * _count_choices(self.criteria) * len(self.noise_models)


class VariantAxes(NamedTuple):
    group: str  # of `methods`: algorithm or estimator
    methods: tuple[Option, ...]
    refine: tuple[bool | None, ...] = (None,)
    budgets: Sequence[int | None] = (None,)  # a range, which may be very long, or a tuple

    @property
    def size(self) -> int:
        return _count_choices(self.methods) * len(self.refine) * len(self.budgets)


class RunAxes(NamedTuple):
    problems: ProblemAxes
    variants: VariantAxes
    seeds: Sequence[int]


def split_grid(grid: Grid) -> list[RunAxes]:
    """Return the axes of the `polynomial` estimator's runs, and those of the other estimators' runs."""
    options, axes, parts = grid.options, grid.axes, []
    tasks = ProblemAxes(options["dataset"], options["terms"], options["preprocessing"], tuple(axes["init_window"]))
    others = tuple(option for option in options["estimator"] if not getattr(option.component, "uses_problem", False))
    if len(others) < len(options["estimator"]):
        problems = tasks._replace(criteria=options["criterion"], noise_models=tuple(axes["noise_model"]))
        budgets = axes["budget"] if isinstance(axes["budget"], range) else tuple(axes["budget"])
        variants = VariantAxes("algorithm", options["algorithm"], tuple(axes["refine"]), budgets)
        parts.append(RunAxes(problems, variants, axes["seed"]))
    return parts + [RunAxes(tasks, VariantAxes("estimator", others), axes["seed"])] * bool(others)


def require_within_limits(parts: list[RunAxes]) -> None:
    problems = {axes: axes.size for axes in {part.problems for part in parts}}
    variants = {axes: axes.size for axes in {part.variants for part in parts}}
    n_runs = sum(problems[part.problems] * variants[part.variants] * len(part.seeds) for part in parts)
    n_problems, n_variants = sum(problems.values()), sum(variants.values())
    if n_runs > MAX_RUNS or n_problems > MAX_PROBLEMS or n_variants > MAX_VARIANTS:
        raise NarxsweepError(
            f"The plan is too large: {n_runs:,} runs, of {n_problems:,} problems and {n_variants:,} settings. The "
            f"limits are {MAX_RUNS:,} runs, {MAX_PROBLEMS:,} problems and {MAX_VARIANTS:,} settings. "
            "Split it into several sweeps."
        )


def list_choices(options: Iterable[Option]) -> list[Choice]:
    return [choice for option in options for choice in option.choices]


def _count_choices(options: Iterable[Option]) -> int:
    return sum(option.size for option in options)
