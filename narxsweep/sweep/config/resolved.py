"""A sweep's config, once every key has been resolved and checked."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Le

from narxsweep.sweep.config.catalog import GROUPS
from narxsweep.sweep.config.executor import ExecutorSettings
from narxsweep.sweep.config.grids import MAX_GRIDS, Grid
from narxsweep.sweep.config.options import Option
from narxsweep.sweep.planned_runs import serialise_axis
from narxsweep.sweep.storage.location import Location, parse_directory
from narxsweep.sweep.user_code.observer import ReadObserver
from narxsweep.sweep.user_code.snapshot import UserCode
from narxsweep.utils.settings import Count, Whole

# The keys that belong to no group, with the type and the default of each. Those of the first kind can be swept.
AXIS_KEYS: dict[str, tuple[Any, Any]] = {
    "seed": (Whole, 0),
    "noise_model": (Literal["white", "arma", "output", "auto"] | None, None),
    "refine": (bool | None, None),
    "budget": (Count | None, None),
    "init_window": (Count | None, None),
}
SINGLE_KEYS: dict[str, tuple[Any, Any]] = {
    "reference.nodes": (Count | None, None),
    "results_dir": (str | int | None, None),
    "zip": (list[list[str]] | list[str] | None, None),
    "draws": (Annotated[int, Ge(1), Le(MAX_GRIDS)] | None, None),
    "draws_seed": (Whole, 0),
    "target_half_width": (Annotated[float, Gt(0), Le(0.5)] | None, None),
    "max_seeds": (Annotated[int, Ge(1), Le(10**6)], 5000),
}


@dataclass(frozen=True, eq=False)
class SweepConfig:
    """A sweep, whose runs are those of all its grids. `interpolated` has each key's text, where it has `${...}`."""

    name: str
    grids: list[Grid]
    interpolated: dict[str, Any]
    tuned_on: dict[str, list[str]]  # for each tuned algorithm, the ids of the data on which it was tuned
    observer: ReadObserver  # holds the user's modules

    @cached_property
    def user_code(self) -> list[UserCode]:
        return [option.code for options in self.options.values() for option in options if option.code]

    def activate_user_code(self) -> AbstractContextManager[None]:
        """Return a context in which the user's modules can be imported, and their reads are observed."""
        return self.observer.activate() if self.user_code else nullcontext()

    @cached_property
    def options(self) -> dict[str, list[Option]]:
        """Every grid's options, by group."""
        groups = self.grids[0].options
        return {g: list(dict.fromkeys(option for grid in self.grids for option in grid.options[g])) for g in groups}

    def values(self, key: str) -> Sequence[Any]:
        """Return the values that a plain key takes in any grid."""
        return _merge_axes(grid.axes[key] for grid in self.grids)

    @cached_property
    def refine(self) -> Sequence[bool | None]:
        return self.values("refine")

    @cached_property
    def reference_nodes(self) -> int | None:
        return self.values("reference.nodes")[0]

    @cached_property
    def results_dir(self) -> Location:
        directory = self.values("results_dir")[0]
        return parse_directory(Path("results", self.name) if directory in (None, "") else directory)

    @property
    def executor_name(self) -> str:
        return self.options["executor"][0].name

    @cached_property
    def executor(self) -> ExecutorSettings:
        return self.options["executor"][0].choices[0].build()

    def record(self) -> dict[str, Any]:
        """Return the resolved config as plain data: every value of each key, and which axes are tied."""
        record: dict[str, Any] = {group: _serialise_options(self.options[group]) for group in GROUPS}
        pairs = dict.fromkeys(
            pair for g in self.grids for pair in zip(g.options["dataset"], g.options["terms"], strict=True)
        )
        for name, dataset in record["dataset"].items():
            dataset |= _serialise_options([terms for option, terms in pairs if option.name == name])
        record |= {key: serialise_axis(self.values(key)) for key in AXIS_KEYS}
        record |= {key: self.values(key)[0] for key in SINGLE_KEYS}
        return record | {"results_dir": str(self.results_dir), "interpolated": self.interpolated}


def _merge_axes(axes: Iterable[Sequence[Any]]) -> Sequence[Any]:
    distinct = list({id(axis): axis for axis in axes}.values())
    if len(distinct) == 1:
        return distinct[0]
    return list({repr(value): value for axis in {repr(a): a for a in distinct}.values() for value in axis}.values())


def _serialise_options(options: Sequence[Option]) -> dict[str, Any]:
    record = {}
    for name, first in {option.name: option for option in options}.items():
        axes = {key: serialise_axis(_merge_axes(o.axes[key] for o in options if o.name == name)) for key in first.axes}
        record[name] = {"_target_": first.target} | axes
    return record
