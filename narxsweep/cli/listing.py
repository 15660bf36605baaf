"""`narxsweep list`."""

import inspect
from pathlib import Path
from textwrap import fill
from typing import Any

from narxsweep.cli.console import print_line
from narxsweep.datasets.simulated import simulate
from narxsweep.errors import NarxsweepError, create_unknown_name_error
from narxsweep.sweep.config.catalog import GROUPS, Catalogue, list_builtin_sweeps, read_summary
from narxsweep.sweep.config.resolved import AXIS_KEYS, SINGLE_KEYS
from narxsweep.sweep.config.targets import load_component
from narxsweep.terms.candidates import TermSettings
from narxsweep.utils.registry import CONF, get_builtin_option
from narxsweep.utils.settings import get_defaults, get_parameters

INDENT = 22


def execute_list(only: str | None) -> None:
    """Print all options, or only the group or option named `only`."""
    catalogue = Catalogue(Path.cwd())
    files = {"sweep": list_builtin_sweeps()} | {group: catalogue.options(group) for group in GROUPS}
    selected_files = {
        group: {name: path for name, path in paths.items() if only in (None, group, f"{group}s", name)}
        for group, paths in files.items()
    }
    if not any(selected_files.values()):
        raise create_unknown_name_error(
            "group or name", only, [*files, *(name for paths in files.values() for name in paths)]
        )
    if sweeps := selected_files.pop("sweep"):
        print_line("Sweeps (narxsweep run NAME)")
        for name, path in sweeps.items():
            _print_entry(name, read_summary(path))
        print_line()
    for group, options in selected_files.items():
        if options:
            print_line(f"{group}=NAME, with settings as {group}.SETTING=VALUE")
            user_configs = _compose_user_options(
                catalogue, group, [name for name, path in options.items() if path.parent.parent != CONF]
            )
            for name, path in options.items():
                _print_option(catalogue, group, path, user_configs.get(name), is_only_option=name == only)
            print_line()
    if only is None:
        print_line("Other keys")
        _print_entry("terms.SETTING", _format_settings(TermSettings, {}))
        _print_entry("noise_model", "null, white, arma, output or auto")
        _print_entry("", ", ".join(key for key in (*AXIS_KEYS, *SINGLE_KEYS) if key != "noise_model"))


def _compose_user_options(catalogue: Catalogue, group: str, names: list[str]) -> dict[str, Any]:
    """Return each user option's config, or its error.

    Hydra is slow, so the options are composed together, and individually only if that fails.
    """
    try:
        nodes = catalogue.compose_options((group, name) for name in names) if names else {}
    except NarxsweepError as error:
        return {
            name: _compose_user_options(catalogue, group, [name])[name] if len(names) > 1 else error for name in names
        }
    return {name: node for (_, name), node in nodes.items()}


def _print_option(catalogue: Catalogue, group: str, path: Path, user_config: Any, is_only_option: bool) -> None:
    """Print one option. `user_config` is from `_compose_user_options`, or None for a built-in option."""
    name = path.stem
    try:
        if isinstance(user_config, NarxsweepError):
            raise user_config
        if user_config is None:
            component, settings, _ = get_builtin_option(group, name)
        else:
            component, settings = load_component(str(user_config.get("_target_")), catalogue.observer)[0], user_config
    except NarxsweepError as error:
        _print_entry(name, str(error))
        return
    _print_entry(name, read_summary(path) or (inspect.getdoc(component) or "").partition("\n")[0])
    if is_only_option or component is not simulate or name == "simulated":  # they all take the same settings
        _print_entry("", _format_settings(component, settings))


def _format_settings(component: Any, node: dict[str, Any]) -> str:
    values = {**get_defaults(component), **node}
    yaml_literals = {None: "null", True: "true", False: "false"}

    def format_value(value: Any) -> str:
        return yaml_literals[value] if value is None or isinstance(value, bool) else str(value)

    return ", ".join(
        f"{name}={format_value(values[name])}" if name in values else name for name in get_parameters(component)
    )


def _print_entry(name: str, text: str) -> None:
    if name or text:
        print_line(
            fill(text, 110, initial_indent=f"  {name} ".ljust(INDENT), subsequent_indent=" " * INDENT) or f"  {name}"
        )
