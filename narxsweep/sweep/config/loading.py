"""Loading a sweep file and its overrides into validated grids."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from narxsweep.errors import NarxsweepError, create_unknown_name_error
from narxsweep.sweep.config.catalog import GROUPS, Catalogue, find_sweep
from narxsweep.sweep.config.components import expand_glob, find_entries, load_components, resolve_choice
from narxsweep.sweep.config.grids import Component, Expansion, Setting, require_single_value
from narxsweep.sweep.config.interpolation import find_references, needs_resolving
from narxsweep.sweep.config.overrides import PendingAxis
from narxsweep.sweep.config.resolved import AXIS_KEYS, SINGLE_KEYS, SweepConfig
from narxsweep.sweep.config.sweep_file import Entry, read_entries
from narxsweep.sweep.config.tied_axes import assign_zip_indices, draw_intervals
from narxsweep.terms.candidates import TermSettings
from narxsweep.utils.garbage import disable_garbage_collection
from narxsweep.utils.settings import get_parameters

_PLAIN_KEYS = AXIS_KEYS | SINGLE_KEYS


def load_config(sweep: str | Path, overrides: Sequence[str] = ()) -> SweepConfig:
    """Resolve and check every key of a sweep. No data is loaded."""
    file = find_sweep(sweep)
    layers = read_entries(file, overrides)
    catalogue = Catalogue(file.parent, *(layer[0].directory for layer in layers[::-1]), Path.cwd())
    layers = [[expand_glob(entry, catalogue) for entry in layer] for layer in layers]
    expansion = Expansion(_build_plain_settings(layers))
    layers, drawn = draw_intervals(layers, expansion)
    expansion.keys = _build_plain_settings(layers)  # again, since a plain key may have been an interval
    for group in GROUPS:
        choice = resolve_choice(group, layers, expansion, catalogue)
        expansion.keys[group] = Setting(group, [(choice, ())])
    names = {group: expansion.keys[group].entries[0][0].axis for group in GROUPS}
    expansion.components = load_components(names, layers, catalogue)
    _require_known_keys(layers, expansion, catalogue)
    expansion.shared_index = dict.fromkeys(drawn, "draws") | assign_zip_indices(layers, expansion, drawn)

    used = (entry for setting in _iterate_settings(expansion) for entry, _ in setting.entries)
    interpolated = {entry.key: _format_axis(entry.axis) for entry in used if needs_resolving(entry.axis)}
    methods = (each for group in ("estimator", "algorithm") for each in expansion.components[group].values())
    tuned_on = {each.name: each.tuned_on for each in methods if each.tuned_on}
    with disable_garbage_collection():
        config = SweepConfig(
            file.stem, list(expansion.iterate_grids(list(_PLAIN_KEYS))), interpolated, tuned_on, catalogue.observer
        )
    for key in SINGLE_KEYS:
        require_single_value(key, config.values(key))
    require_single_value("executor", range(sum(option.size for option in config.options["executor"])))
    return config


def _format_axis(axis: Any) -> str:
    return axis.text if isinstance(axis, PendingAxis) else ", ".join(map(str, axis))


def _build_plain_settings(layers: list[list[Entry]]) -> dict[str, Setting]:
    """Return the plain keys, and any other keys outside the groups, which may be user-defined variables."""
    ungrouped = [e for layer in layers for e in layer if e.path[0] not in (*GROUPS, "terms")]
    variables = {e.key: Setting(e.key, find_entries(layers, e.path)) for e in ungrouped}
    return variables | {
        key: Setting(key, find_entries(layers, tuple(key.split("."))), annotation, default)
        for key, (annotation, default) in _PLAIN_KEYS.items()
    }


def _iterate_settings(expansion: Expansion) -> Iterator[Setting]:
    yield from expansion.keys.values()
    for component in (each for named in expansion.components.values() for each in named.values()):
        yield from component.settings.values()
        yield from component.terms.settings.values() if component.terms else ()


def _require_known_keys(layers: list[list[Entry]], expansion: Expansion, catalogue: Catalogue) -> None:
    """Raise NarxsweepError for a key that would have no effect.

    A setting must belong to an option that is selected in its layer or in one of higher precedence, so that a command
    or a child file may select fewer options.
    """
    entries = [
        *(e for layer in layers for e in layer),
        *(e for s in _iterate_settings(expansion) for e, _ in s.entries),
    ]
    referenced = {path for entry in entries for path in find_references(entry.axis, entry.path)}
    for layer_index, layer in enumerate(layers):
        for entry in layer:
            group = "dataset" if entry.path[0] == "terms" else entry.path[0]
            if group not in GROUPS:
                is_variable = any(path[: len(entry.path)] == entry.path for path in referenced)
                if not (is_variable or entry.key in _PLAIN_KEYS):
                    settings = (
                        key
                        for each in GROUPS[::-1]
                        for key in _list_setting_keys(each, expansion.components[each].values())[0]
                    )
                    raise create_unknown_name_error("key", entry.key, [*GROUPS, *_PLAIN_KEYS, *settings])
            elif entry.key != group and not _is_setting(entry, group, expansion.components[group].values()):
                ends = range(layer_index + 1, len(layers) + 1)
                choices = (resolve_choice(group, layers[:end], expansion, catalogue) for end in ends)
                names = [name for choice in choices for name in expansion.resolve_constant(choice)]
                components = list(load_components({group: names}, [], catalogue)[group].values())
                if not _is_setting(entry, group, components):
                    if len(entry.path) > 2 and entry.path[1] in catalogue.options(group).keys() - set(names):
                        raise NarxsweepError(
                            f"{entry.key} is set, but {entry.path[1]} is not chosen: add {group}={entry.path[1]}."
                        )
                    general, specific = _list_setting_keys(group, components)
                    valid_keys = (
                        specific if len(entry.path) > 2 else [k for k in general if k.startswith(entry.path[0])]
                    )
                    raise create_unknown_name_error(
                        f"setting of {', '.join(c.name for c in components)}:", entry.key, valid_keys
                    )


def _list_setting_keys(group: str, components: Iterable[Component]) -> tuple[list[str], list[str]]:
    """Return the keys that apply to all `components`, and the keys that apply to a single one."""
    terms = [f"terms.{name}" for name in get_parameters(TermSettings)] if group == "dataset" else []
    general = dict.fromkeys([*terms, *(f"{group}.{name}" for each in components for name in each.settings)])
    specific = [f"{group}.{each.name}.{name}" for each in components for name in (*each.settings, *terms)]
    return list(general), specific + [f"{group}.{name}" for name in terms]


def _is_setting(entry: Entry, group: str, components: Iterable[Component]) -> bool:
    return any(
        f"{entry.key}.".startswith(f"{key}.") for keys in _list_setting_keys(group, list(components)) for key in keys
    )
