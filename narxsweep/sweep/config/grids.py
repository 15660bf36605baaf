"""Expanding a sweep into plain grids, in each of which every axis is crossed with every other.

Most sweeps are one grid. Axes that are tied by `zip`, `draws` or `${...}` share an index, and there is one grid for
each value of that index. An index is fixed lazily, when a value first requires it.
"""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from inspect import Parameter
from itertools import product
from math import prod
from typing import Any, NamedTuple

from narxsweep.errors import NarxsweepError, create_unknown_name_error
from narxsweep.sweep.config.interpolation import Interpolator, needs_resolving
from narxsweep.sweep.config.options import Option
from narxsweep.sweep.config.overrides import MAX_AXIS, Glob, Interval, PendingAxis, parse_axis
from narxsweep.sweep.config.sweep_file import Entry, KeyPath, resolve_paths
from narxsweep.sweep.user_code.snapshot import UserCode
from narxsweep.utils.settings import validate_value

MAX_GRIDS = 200_000
_UNSUPPORTED_AXIS_SYNTAX = re.compile(r"\d+(-|:|\.\.)\d+|\[[\d., ]+\]")


@dataclass(frozen=True, eq=False)
class Setting:
    """A setting or plain key, with its entries in order of increasing precedence, each with its path in a dict."""

    label: str
    entries: list[tuple[Entry, KeyPath]]
    annotation: Any = Parameter.empty
    default: Any = Parameter.empty
    is_path: bool = False

    @cached_property
    def is_interpolated(self) -> bool:
        return any(needs_resolving(entry.axis) for entry, _ in self.entries)


@dataclass(frozen=True, eq=False)
class Component:
    """An option of a group, before its settings are resolved. A data set also has its candidate `terms`."""

    name: str
    target: str
    factory: Callable[..., Any]
    code: UserCode | None
    settings: dict[str, Setting]
    terms: Component | None = field(default=None)
    tuned_on: list[str] = field(default_factory=list)


class Grid(NamedTuple):
    """The options of each group, and the axis of each plain key. The group `terms` has one for each data set."""

    options: dict[str, tuple[Option, ...]]
    axes: dict[str, Sequence[Any]]


class _FirstGrid(NamedTuple):
    grid: Grid
    varying_groups: list[str]
    varying_keys: list[str]


class _IndexRequired(Exception):
    def __init__(self, index: Hashable, size: int) -> None:
        self.index, self.size = index, size


class Expansion:
    """Resolves settings, at the indices that have been fixed so far.

    Attributes
    ----------
    keys
        The settings that belong to no option: the groups' choices, the plain keys and the user's own variables.
    components
        The chosen options of each group, by the name with which they were chosen.
    shared_index
        For each entry whose axis is tied to others, the name of their shared index.
    """

    def __init__(self, keys: Mapping[str, Setting]) -> None:
        self.keys = dict(keys)
        self.components: dict[str, dict[str, Component]] = {}
        self.shared_index: dict[Entry, str] = {}
        self._fixed_indices: dict[Hashable, int] = {}
        self._current_axes: dict[Setting, Sequence[Any]] = {}  # the axes that vary, at the present indices
        self._interpolator = Interpolator(self._resolve_reference)
        self._resolving: list[Entry] = []
        self._constant_axes: dict[Setting, Sequence[Any]] = {}
        self._varying: dict[Component, list[tuple[str, Setting]]] = {}  # while the same indices are fixed
        self._first_grid: _FirstGrid | None = None  # likewise
        self._options: dict[tuple[Component, str], Option] = {}

    def resolve_constant(self, entry: Entry, resolved: bool = True) -> Sequence[Any]:
        """Return the values of an entry that must be known, or at least counted, before any axis is expanded."""
        try:
            return self._resolve_entry(entry) if resolved else self._parse_entry(entry)
        except _IndexRequired:
            raise NarxsweepError(f"{entry.key} cannot follow an axis. To pair two axes, use zip.") from None

    def resolve_single(self, key: str) -> Any:
        """Return the single value of a plain key that is required to expand the axes."""
        for entry, _ in self.keys[key].entries:
            self.resolve_constant(entry)
        return require_single_value(key, self.get_axis(self.keys[key]))

    def iterate_grids(self, plain_keys: Sequence[str], n_grids: int = 1) -> Iterator[Grid]:
        """Yield a grid for each value of each required index. `n_grids` is the count for the fixed indices."""
        try:
            grid = self._build_grid(plain_keys)
        except _IndexRequired as request:
            index, size = request.index, request.size
        else:
            yield grid
            return
        if n_grids * size > MAX_GRIDS:
            raise NarxsweepError(
                f"The plan is too large: tied axes take {n_grids * size:,} values, and the limit is "
                f"{MAX_GRIDS:,}. Split it into several sweeps."
            )
        self._varying, self._first_grid = {}, None
        for position in range(size):
            self._fixed_indices[index], self._current_axes = position, {}
            yield from self.iterate_grids(plain_keys, n_grids * size)
        del self._fixed_indices[index]
        self._varying, self._current_axes, self._first_grid = {}, {}, None

    def get_axis(self, setting: Setting) -> Sequence[Any]:
        """Return a setting's distinct, validated values."""
        cache = self._current_axes if self._is_varying(setting) else self._constant_axes
        if setting not in cache:
            cache[setting] = self._validate_axis(setting)
        return cache[setting]

    def _build_grid(self, plain_keys: Sequence[str]) -> Grid:
        """Build a grid. After the first for an index, only the varying groups and keys are recomputed."""
        if self._first_grid:
            first, groups, keys = self._first_grid
            changed = self._build_partial_grid(groups, keys)
            return Grid(first.options | changed.options, first.axes | changed.axes)
        grid = self._build_partial_grid([*self.components, "terms"], plain_keys)
        groups = [group for group in grid.options if self._is_group_varying(group)]
        self._first_grid = _FirstGrid(grid, groups, [key for key in plain_keys if self._is_varying(self.keys[key])])
        return grid

    def _build_partial_grid(self, groups: Sequence[str], plain_keys: Sequence[str]) -> Grid:
        options = {group: tuple(map(self._get_option, self._list_selected(group))) for group in groups}
        return Grid(options, {key: self.get_axis(self.keys[key]) for key in plain_keys})

    def _list_selected(self, group: str) -> list[Component]:
        if group == "terms":
            return [dataset.terms for dataset in self._list_selected("dataset") if dataset.terms]
        return [self.components[group][name] for name in self.get_axis(self.keys[group])]

    def _is_group_varying(self, group: str) -> bool:
        choice = self.keys["dataset" if group == "terms" else group]
        return self._is_varying(choice) or any(self._varying[component] for component in self._list_selected(group))

    def _get_option(self, component: Component) -> Option:
        """Grids in which an option has the same axes share one object, so that it is planned once."""
        if component not in self._varying:
            self._varying[component] = [item for item in component.settings.items() if self._is_varying(item[1])]
        varying = {name: self.get_axis(setting) for name, setting in self._varying[component]}
        if (key := (component, repr(varying))) not in self._options:
            axes = {name: varying.get(name) or self.get_axis(setting) for name, setting in component.settings.items()}
            self._options[key] = Option(component.name, component.target, component.factory, component.code, axes)
        return self._options[key]

    def _is_varying(self, setting: Setting) -> bool:
        """Return True if a setting's axis may differ between grids."""
        for entry, _ in setting.entries:
            if entry in self._fixed_indices or entry in self.shared_index:
                return True
        return setting.is_interpolated

    def _validate_axis(self, setting: Setting) -> Sequence[Any]:
        label, annotation = setting.label, setting.annotation
        if not setting.entries:
            if setting.default is Parameter.empty:
                raise NarxsweepError(f"{label} needs a value.")
            return [setting.default]
        values = self._merge_entries(setting)
        if isinstance(values, range):
            endpoints = [validate_value(label, annotation, value) for value in (values[0], values[-1])]
            if type(endpoints[0]) is int or len(values) > MAX_AXIS:
                return values
        if len(values) == 1:
            return [_validate_single_value(label, annotation, values[0])]
        checked = (validate_value(label, annotation, value) for value in values)
        return list({repr(value): value for value in checked}.values())

    def _merge_entries(self, setting: Setting) -> Sequence[Any]:
        first, subpath = setting.entries[0]
        if len(setting.entries) == 1 and not subpath:
            values = self._resolve_entry(first)
            return [resolve_paths(value, first.directory) for value in values] if setting.is_path else values
        axes = [self._resolve_entry(entry) for entry, _ in setting.entries]
        if prod(map(len, axes)) > MAX_AXIS:
            raise NarxsweepError(f"{setting.label} has more than {MAX_AXIS:,} values.")
        parts = [
            [_nest_value(path, value) for value in axis] for (_, path), axis in zip(setting.entries, axes, strict=True)
        ]
        return [reduce(_merge_values, each, setting.default if subpath else None) for each in product(*parts)]

    def _resolve_entry(self, entry: Entry, single_value: bool = False) -> Sequence[Any]:
        """Return all of an entry's resolved values, or the one at its index. With `single_value`, always one."""
        if entry in self._resolving:
            raise NarxsweepError(f"{entry.key} refers to itself, through {self._resolving[-1].key}.")
        self._resolving.append(entry)
        try:
            axis, index = self._parse_entry(entry), self.shared_index.get(entry, entry)
            if index in self._fixed_indices:
                axis = [axis[self._fixed_indices[index]]]
            elif len(axis) > 1 and (single_value or entry in self.shared_index):
                raise _IndexRequired(index, len(axis))
            return axis if isinstance(axis, range) else self._interpolator.resolve(axis, entry.path)
        finally:
            self._resolving.pop()

    def _parse_entry(self, entry: Entry) -> Sequence[Any]:
        axis = entry.axis
        if isinstance(axis, PendingAxis):
            axis = parse_axis(axis.key, self._interpolator.resolve(axis.text, entry.path))
        if isinstance(axis, Glob):
            raise NarxsweepError(f"{entry.key} is not a group, so glob() has nothing to match.")
        if isinstance(axis, Interval | PendingAxis):
            raise NarxsweepError(f"{entry.key} cannot be drawn from this interval; list its values instead.")
        if not axis:
            raise NarxsweepError(f"{entry.key} has no values.")
        return axis

    def _resolve_reference(self, path: KeyPath) -> Any:
        """Return the value of the key `path` in the current grid."""
        setting, subpath = self._find_setting(path)
        if subpath and (
            exact_entries := [entry for entry, entry_path in setting.entries[::-1] if entry_path == subpath]
        ):
            return self._resolve_entry(exact_entries[0], single_value=True)[
                0
            ]  # which lets one key of a dict refer to another
        for entry, _ in setting.entries:
            if entry not in self._fixed_indices:
                self._resolve_entry(entry, single_value=True)
        value = self.get_axis(setting)[0]
        try:
            return reduce(lambda node, key: node[int(key) if isinstance(node, list) else key], subpath, value)
        except LookupError, TypeError, ValueError:
            raise NarxsweepError(f"{setting.label} has nothing at {'.'.join(subpath)} to interpolate.") from None

    def _find_setting(self, path: KeyPath) -> tuple[Setting, KeyPath]:
        for length in range(len(path), 0, -1):
            key = ".".join(map(str, path[:length]))
            if key in self.keys and (length == len(path) or key not in self.components):
                return self.keys[key], path[length:]
        group, *rest = ("dataset", *path) if path[:1] == ("terms",) else path or ("",)
        if group not in self.components:
            raise create_unknown_name_error("key in an interpolation:", ".".join(map(str, path)), self.keys)
        named = [each for each in self.components[group].values() if each.name == rest[0] and len(rest) > 1]
        component, rest = (named[0], rest[1:]) if named else (self._get_selected(group), rest)
        if component.terms and rest[0] == "terms" and len(rest) > 1:
            component, rest = component.terms, rest[1:]
        if rest[0] not in component.settings:
            raise create_unknown_name_error(
                f"setting of {component.name} in an interpolation:", rest[0], component.settings
            )
        return component.settings[rest[0]], tuple(rest[1:])

    def _get_selected(self, group: str) -> Component:
        named = self.components[group]
        return named[self._resolve_reference((group,)) if len(named) > 1 else next(iter(named))]


def require_single_value(key: str, values: Sequence[Any]) -> Any:
    if len(values) > 1:
        raise NarxsweepError(f"{key} cannot be swept, or follow an axis; give it one value.")
    return values[0]


def _validate_single_value(label: str, annotation: Any, value: Any) -> Any:
    """Validate a setting's only value. If it is invalid and resembles a range or list, add a syntax hint."""
    try:
        return validate_value(label, annotation, value)
    except NarxsweepError as error:
        if _UNSUPPORTED_AXIS_SYNTAX.fullmatch(str(value)):
            raise NarxsweepError(f"{error} For several values, write 1,2,3 or range(1,4).") from None
        raise


def _nest_value(path: KeyPath, value: Any) -> Any:
    return reduce(lambda inner, key: {key: inner}, reversed(path), value)


def _merge_values(base: Any, override: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(override, dict)):
        return override
    return base | {key: _merge_values(base.get(key), value) for key, value in override.items()}
