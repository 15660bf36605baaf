"""A sweep's entries: those of its parent files, its own file, and the command-line overrides."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from narxsweep.errors import NarxsweepError, create_unknown_name_error
from narxsweep.sweep.config.catalog import GROUPS, QuotedText, list_builtin_sweeps, read_yaml
from narxsweep.sweep.config.overrides import SWEEP_FUNCTION, Axis, list_strings, parse_axis, parse_overrides
from narxsweep.sweep.identity import PATH_SETTINGS
from narxsweep.utils.registry import SWEEPS

KeyPath = tuple[Any, ...]

# In a file a list is an axis, except where one value is itself a list. Then an axis is nested deeper than this.
_LIST_DEPTHS = dict.fromkeys([*PATH_SETTINGS, "input", "include", "exclude", "functions", "input_hold"], 1)
_LIST_DEPTHS |= {"test_input": 2, "zip": 2}


@dataclass(frozen=True, eq=False)
class Entry:
    """A key with its values, and the base directory of any relative paths among them."""

    path: KeyPath
    axis: Axis
    directory: Path

    @property
    def key(self) -> str:
        return ".".join(map(str, self.path))


def read_entries(file: Path, overrides: Sequence[str]) -> list[list[Entry]]:
    """Return the entries of each non-empty layer, in order of increasing precedence.

    The layers are `basic.yaml`, the file and its parents, their `hydra.sweeper.params`, and the overrides.
    """
    if not read_yaml(file):
        raise NarxsweepError(f"{file} is empty. A sweep file needs keys, such as 'dataset: dc_motor'.")
    layers: list[list[Entry]] = []
    sweeper_params: list[list[Entry]] = []
    for directory, keys in (*_read_with_parents(SWEEPS / "basic.yaml", ()), *_read_with_parents(file, ())):
        layers.append([])
        params = []
        for path, value in _iterate_leaves(keys):
            if path[:3] == ("hydra", "sweeper", "params"):
                params.append(f"{'.'.join(map(str, path[3:]))}={'null' if value is None else value}")
            elif path[0] != "hydra":
                layers[-1].append(Entry(path, _parse_file_axis(path, value), directory))
            elif path != ("hydra", "mode"):  # every sweep is a multirun
                raise NarxsweepError(
                    f"{'.'.join(map(str, path))} would have no effect: of Hydra's own keys, only hydra.sweeper.params "
                    "is read. Use results_dir for the directory, and executor for the launcher."
                )
        _require_distinct(layers[-1])
        sweeper_params.append(_parse_override_entries(params, directory))
    return [
        entries for entries in (*layers, *sweeper_params, _parse_override_entries(overrides, Path.cwd())) if entries
    ]


def make_option_entries(group: str, settings: Mapping[str, Any], directory: Path) -> list[Entry]:
    """Return the entries of an option's file, in which a list is always one value."""
    # A dict here replaces the component's default, so it starts from an empty one.
    empty = [Entry((group, name), [{}], directory) for name, value in settings.items() if isinstance(value, dict)]
    return empty + [
        Entry(path, [value], directory) for path, value in _iterate_leaves({group: settings}) if len(path) > 1
    ]


def resolve_paths(value: Any, directory: Path) -> Any:
    """Resolve the paths in `value` against `directory`, that of the file in which they are written."""
    if isinstance(value, list):
        return [resolve_paths(each, directory) for each in value]
    return str((directory / Path(value).expanduser()).resolve()) if isinstance(value, str) else value


def _read_with_parents(file: Path, children: tuple[Path, ...]) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield the directory and the keys of a file and of each parent, in the order of its `defaults`."""
    if file in children:
        raise NarxsweepError(f"{file} inherits from itself through its defaults.")
    file_keys = read_yaml(file)
    if header := re.search(rb"^#\s*@package\s+(?!_global_\s)(\S+)", file.read_bytes(), re.MULTILINE):
        raise NarxsweepError(f"{file} has '@package {header[1].decode()}', but a sweep's keys are all global.")
    parents = file_keys.pop("defaults", None) or []
    parents = parents if isinstance(parents, list) else [parents]
    for parent in parents if "_self_" in parents else [*parents, "_self_"]:
        if parent == "_self_":
            yield file.parent, file_keys
            continue
        group, name = _parse_defaults_item(parent, file)
        if group in GROUPS:
            yield file.parent, {group: name}
        else:
            yield from _read_with_parents(_find_parent_file(Path(group, name), file), (*children, file))


def _parse_defaults_item(item: Any, file: Path) -> tuple[str, str]:
    """Return the group or directory, and the name, of an item of `defaults`."""
    text = item
    if isinstance(item, dict) and len(item) == 1:
        [(group, name)] = item.items()
        text = f"{group}/{name}".removeprefix("override ") if isinstance(name, str) else None
    if not isinstance(text, str) or "@" in (text := re.sub(r"@(_global_|_here_)", "", text)):
        raise NarxsweepError(f"In {file}, '{item}' cannot be in defaults. Name a sweep file, or GROUP: OPTION.")
    group, _, name = text.rpartition("/")
    return group.lstrip("/") if group.lstrip("/") in GROUPS else group, name


def _find_parent_file(name: Path, child: Path) -> Path:
    """Return the nearest file `name` other than `child`, which can thus extend a built-in sweep of its own name."""
    directories = [child.parent, child.parent / "conf", Path.cwd(), Path.cwd() / "conf", SWEEPS]
    suffixes = [""] if name.suffix in (".yaml", ".yml") else [".yaml", ".yml"]
    names = [name, name.relative_to(name.anchor)]  # for Hydra, a leading slash is the root of the search path
    files = (
        (directory / f"{each}{suffix}").resolve() for each in names for directory in directories for suffix in suffixes
    )
    if existing := [file for file in files if file.is_file()]:
        return next((file for file in existing if file != child), child)
    raise create_unknown_name_error("entry in defaults", name, list_builtin_sweeps())


def _parse_override_entries(overrides: Sequence[str], directory: Path) -> list[Entry]:
    entries: list[Entry] = []
    for key, axis in parse_overrides(overrides).items():
        if isinstance(axis, list) and len(axis) == 1:  # as in Hydra, a dict is merged into the lower layer's
            entries += (Entry(path, [value], directory) for path, value in _iterate_leaves({key: axis[0]}))
        else:
            entries.append(Entry(tuple(key.split(".")), axis, directory))
    return entries


def _iterate_leaves(node: Mapping[Any, Any], prefix: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    for key, value in node.items():
        # Inside a dict setting a dot is part of a name, such as a signal's.
        is_dotted = len(prefix) < 2 or prefix[0] == "hydra"
        path = (*prefix, *(str(key).split(".") if is_dotted else [key]))
        if isinstance(value, dict) and value:
            yield from _iterate_leaves(value, path)
        elif value != {} or len(path) > 1:
            yield path, value


def _parse_file_axis(path: KeyPath, value: Any) -> Axis:
    key = ".".join(map(str, path))
    if isinstance(value, QuotedText):
        return _parse_quoted_axis(key, str(value))
    if isinstance(value, str):
        return [value] if key == "results_dir" else parse_axis(key, value)
    if path[-2:-1] == ("terms",) and any(map(_has_unclosed_parenthesis, list_strings(value))):
        raise NarxsweepError(f"YAML has split an item of {key} at a comma. Put it in quotes, as in ['clip(-1,1)'].")
    return value if _get_list_depth(value) > _LIST_DEPTHS.get(path[-1], 0) else [value]


def _parse_quoted_axis(key: str, text: str) -> Axis:
    """Parse quoted text as a literal, unless it is a call such as 'range(3)', or lists such as '[a],[b]'."""
    if not (SWEEP_FUNCTION.match(text) or re.fullmatch(r"\[.*\],\s*\[.*\]", text)):
        return [text]
    try:
        return parse_axis(key, text)
    except NarxsweepError:
        return [text]


def _has_unclosed_parenthesis(text: str) -> bool:
    return text.count("(") > text.count(")")


def _get_list_depth(value: Any) -> int:
    return 1 + max(map(_get_list_depth, value), default=0) if isinstance(value, list) else 0


def _require_distinct(entries: Sequence[Entry]) -> None:
    keys = [entry.key for entry in entries]
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise NarxsweepError(f"{repeated[0]} is given twice in one sweep file, so one of its values would be lost.")
