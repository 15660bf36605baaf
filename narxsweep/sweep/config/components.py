"""The options that a sweep selects, and the entries that set each of their settings."""

from collections.abc import Callable, Iterable
from dataclasses import MISSING, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from narxsweep.errors import NarxsweepError, create_unknown_name_error
from narxsweep.sweep.config.catalog import GROUPS, Catalogue, NonDecimalNumber
from narxsweep.sweep.config.grids import Component, Expansion, Setting
from narxsweep.sweep.config.overrides import Glob, list_strings
from narxsweep.sweep.config.sweep_file import Entry, KeyPath, make_option_entries
from narxsweep.sweep.config.targets import load_component
from narxsweep.sweep.config.tuned_options import TUNED_ON
from narxsweep.sweep.identity import PATH_SETTINGS
from narxsweep.terms.candidates import TermSettings
from narxsweep.utils.registry import CONF, get_library_target
from narxsweep.utils.settings import get_parameters


def find_entries(layers: Iterable[Iterable[Entry]], *prefixes: KeyPath) -> list[tuple[Entry, KeyPath]]:
    """Return the entries for a setting, or for keys inside it, that no higher-precedence entry overrides.

    Within one layer, a later prefix has higher precedence.
    """
    matches: list[tuple[Entry, KeyPath]] = []
    for layer in layers:
        for prefix in prefixes:
            for entry in layer:
                if entry.path[: len(prefix)] == prefix:
                    subpath = entry.path[len(prefix) :]
                    if not (isinstance(entry.axis, list) and any(isinstance(value, dict) for value in entry.axis)):
                        matches = [
                            (earlier, earlier_path)
                            for earlier, earlier_path in matches
                            if earlier_path[: len(subpath)] != subpath
                        ]
                    matches.append((entry, subpath))
    return matches


def expand_glob(entry: Entry, catalogue: Catalogue) -> Entry:
    if not (isinstance(entry.axis, Glob) and entry.key in GROUPS):
        return entry
    available = list(catalogue.options(entry.key))
    if not (names := entry.axis.matches(available)):
        raise NarxsweepError(f"{entry.key} matches no option. Valid: {', '.join(available)}.")
    return replace(entry, axis=names)


def resolve_choice(group: str, layers: list[list[Entry]], expansion: Expansion, catalogue: Catalogue) -> Entry:
    """Return the highest-precedence entry that selects a group's options, with resolved and validated names."""
    entry = next(entry for layer in layers[::-1] for entry in layer if entry.key == group)
    available, names = catalogue.options(group), []
    chosen = expansion.resolve_constant(entry)
    if any(isinstance(value, list | dict) for value in chosen):
        raise NarxsweepError(
            f"{group} takes only names: {group}=a,b in a command, or {group}: [a, b] in a file. "
            f"A setting has a key of its own, {group}.SETTING."
        )
    for name in map(str, chosen):
        if name not in available and "." not in name:  # with a dot, it is a _target_ itself
            raise create_unknown_name_error(group, name, available)
        if name not in available and Path(name).is_file():
            raise NarxsweepError(f"{group}={name} names a file. {_describe_file_usage(group, Path(name))}")
        names.append(name)
    if len(set(map(_get_short_name, names))) < len(set(names)):
        raise NarxsweepError(f"Two options of {group} have the same name: {', '.join(names)}.")
    return replace(entry, axis=names)


def load_components(
    names: dict[str, Any], layers: list[list[Entry]], catalogue: Catalogue
) -> dict[str, dict[str, Component]]:
    """Load the named options of each group. Settings in `layers` override those in an option's file."""
    files = {
        (group, name): catalogue.options(group).get(name) for group in names for name in dict.fromkeys(names[group])
    }
    nodes = catalogue.compose_options(option for option, file in files.items() if file)
    components: dict[str, dict[str, Component]] = {group: {} for group in names}
    for (group, name), file in files.items():
        node = nodes[group, name] if file else {"_target_": name}
        if "_target_" not in node:
            raise NarxsweepError(f"{file} needs a _target_, or a defaults list that names another {group}.")
        target, directory, short_name = (
            str(node.pop("_target_")),
            file.parent if file else Path.cwd(),
            _get_short_name(name),
        )
        tuned_on = str(node.pop(TUNED_ON, "")).split()
        target, terms = get_library_target(group, target) or target, None
        if group == "dataset":
            if not isinstance(node.setdefault("terms", {}), dict):
                raise NarxsweepError(f"The terms of data set {short_name} must be keys and values, such as {{ny: 2}}.")
            default_entries = [
                replace(e, path=("dataset", *e.path))
                for e in make_option_entries("terms", node.pop("terms"), directory)
            ]
            settings = _build_settings(
                TermSettings,
                default_entries,
                layers,
                ("terms",),
                ("dataset", "terms"),
                ("dataset", short_name, "terms"),
            )
            terms = Component("terms", f"{TermSettings.__module__}.TermSettings", TermSettings, None, settings)
        factory_function, code = load_component(target, catalogue.observer)
        ancestry = list(catalogue.read_option_files(file)) if file and not file.is_relative_to(CONF) else []
        for path, keys in ancestry:
            if number := next((text for text in list_strings(keys) if isinstance(text, NonDecimalNumber)), None):
                raise NarxsweepError(f"In {path}, YAML reads {number} as octal or base 60. Rewrite it, or quote it.")
        file_entries = [
            replace(entry, directory=next((path.parent for path, keys in ancestry if entry.path[1] in keys), directory))
            if entry.path[1] in PATH_SETTINGS
            else entry
            for entry in make_option_entries(group, node, directory)
        ]
        settings = _build_settings(factory_function, file_entries, layers, (group,), (group, short_name))
        components[group][name] = Component(short_name, target, factory_function, code, settings, terms, tuned_on)
    return components


def _describe_file_usage(group: str, file: Path) -> str:
    if file.suffix == ".py":
        return f"Name a class or function in it: {group}={file.stem}.NAME."
    if group == "dataset" and file.suffix != ".yaml":
        return f"Write dataset=file dataset.path={file} dataset.input=COLUMN dataset.output=COLUMN."
    return f"An option is a file {group}/NAME.yaml, and is chosen as {group}=NAME."


def _get_short_name(name: str) -> str:
    return name.rpartition(".")[2]


def _build_settings(
    factory_function: Callable[..., Any], file_entries: list[Entry], layers: list[list[Entry]], *prefixes: KeyPath
) -> dict[str, Setting]:
    """Return a component's settings from `file_entries` and `layers`. `prefixes` go from general to specific."""
    parameters_by_name, general, specific = (
        get_parameters(factory_function),
        ".".join(prefixes[0]),
        ".".join(prefixes[-1]),
    )
    for entry in file_entries:
        if (name := entry.path[len(prefixes[-2])]) not in parameters_by_name:
            raise create_unknown_name_error(f"setting in the file of {specific}:", name, parameters_by_name)
    factories = {f.name: f.default_factory for f in fields(factory_function)} if is_dataclass(factory_function) else {}
    return {
        name: Setting(
            f"{general}.{name}",
            find_entries([file_entries, *layers], *((*prefix, name) for prefix in prefixes)),
            parameter.annotation,
            parameter.default if (factory := factories.get(name, MISSING)) is MISSING else factory(),
            is_path=general == "dataset" and name in PATH_SETTINGS,
        )
        for name, parameter in parameters_by_name.items()
    }
