"""The sweeps and group options that exist, composed by Hydra from the package's and the user's directories."""

import re
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf._utils import get_yaml_loader
from omegaconf.errors import OmegaConfBaseException

from narxsweep.errors import NarxsweepError, create_unknown_name_error
from narxsweep.sweep.user_code.importing import UserModules
from narxsweep.sweep.user_code.observer import ReadObserver
from narxsweep.utils.registry import CONF, SWEEPS

GROUPS = ("dataset", "preprocessing", "estimator", "criterion", "algorithm", "executor")

_COMPOSE_LOCK = threading.Lock()  # Hydra has one config store for all threads


def list_builtin_sweeps() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SWEEPS.glob("*.yaml"))}


def find_sweep(sweep: str | Path) -> Path:
    builtin_sweeps, path = list_builtin_sweeps(), Path(sweep).expanduser()
    if str(sweep) in builtin_sweeps:
        return builtin_sweeps[str(sweep)]
    for file in (path, Path(f"{path}.yaml")):
        if file.is_file():
            return file.resolve()
    if path.is_dir():
        raise NarxsweepError(f"{path} is a directory, not a sweep file. To resume a sweep, repeat its command.")
    if path.suffix in (".yaml", ".yml") or len(path.parts) > 1:
        raise NarxsweepError(f"There is no sweep file {path}.")
    raise create_unknown_name_error("sweep", sweep, builtin_sweeps)


def read_summary(path: Path) -> str:
    """Return the comment on the first line of a YAML file, or an empty string."""
    first = path.read_text(encoding="utf-8").partition("\n")[0]
    return first.lstrip("# ") if first.startswith("#") else ""


class QuotedText(str):
    """A quoted or block scalar of a YAML file, in which commas and digits are literal."""


class NonDecimalNumber(str):
    """A scalar such as 010 or 1:30, which YAML 1.1 reads as octal or base 60. It is text, as on the command line."""


def _construct_number(construct: Callable[..., Any], loader: Any, node: Any) -> Any:
    is_non_decimal = re.fullmatch(r"[-+]?0[\d_]+|.*:.*", node.value)
    return NonDecimalNumber(node.value) if is_non_decimal else construct(loader, node)


def read_yaml(path: Path) -> dict[str, Any]:
    """Return a file's keys and values as Hydra parses them, with interpolations unresolved."""
    loader = get_yaml_loader()
    loader.add_constructor("tag:yaml.org,2002:str", lambda _, node: (QuotedText if node.style else str)(node.value))
    for kind in ("int", "float"):
        loader.add_constructor(
            tag := f"tag:yaml.org,2002:{kind}", partial(_construct_number, loader.yaml_constructors[tag])
        )
    try:
        with path.open("rb") as file:
            content = yaml.load(file, loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise NarxsweepError(f"Cannot read {path}{line}: {error.problem}.") from None
    except (yaml.YAMLError, OSError) as error:
        raise NarxsweepError(f"Cannot read {path}: {format_single_line(error)}") from None
    if not isinstance(content, dict | None):
        raise NarxsweepError(f"{path} must contain keys and values, such as 'dataset: dc_motor'.")
    return {str(key): value for key, value in (content or {}).items()}


class Catalogue:
    """The config search path: the user's directories, then the package's."""

    def __init__(self, *user_directories: Path) -> None:
        self.user_directories = [directory for directory in dict.fromkeys(user_directories) if directory != SWEEPS]
        self.observer = ReadObserver(UserModules(self.user_directories))
        user_paths = [directory / sub for directory in self.user_directories for sub in (".", "conf")]
        self.directories = [directory for directory in (SWEEPS, *user_paths, CONF) if directory.is_dir()]
        # A private loader does not touch the global Hydra instance, which the calling program may use.
        search_path = create_config_search_path(None)
        for directory in self.directories:
            search_path.prepend("narxsweep", f"file://{directory}", anchor="schema")
        self._loader = ConfigLoaderImpl(search_path)

    def options(self, group: str) -> dict[str, Path]:
        files = {path.stem: path for directory in self.directories[::-1] for path in (directory / group).glob("*.yaml")}
        return dict(sorted(files.items()))

    def read_option_files(self, file: Path, children: tuple[Path, ...] = ()) -> Iterator[tuple[Path, dict[str, Any]]]:
        """Yield an option's file and its parents, each with its keys, from the highest precedence to the lowest."""
        keys = read_yaml(file)
        parents = [str(parent).partition("@")[0] for parent in keys.get("defaults") or []]
        for name in (parents if "_self_" in parents else [*parents, "_self_"])[::-1]:
            if name == "_self_":
                yield file, keys
            directories = [
                file.parent,
                *(directory / file.parent.name for directory in self.directories),
                *self.directories,
            ]
            paths = (directory / f"{name.lstrip('/').removesuffix('.yaml')}.yaml" for directory in directories)
            if parent := next((path for path in paths if path.is_file() and path not in (file, *children)), None):
                yield from self.read_option_files(parent, (*children, file))

    def compose_options(self, requested: Iterable[tuple[str, str]]) -> dict[tuple[str, str], dict[str, Any]]:
        """Compose all `requested` options in one Hydra call, since each is slow. Interpolations stay unresolved."""
        packages = {f"option{i}": option for i, option in enumerate(requested)}
        root = {"defaults": [*({f"{group}@{package}": name} for package, (group, name) in packages.items()), "_self_"]}
        try:
            with _COMPOSE_LOCK, warnings.catch_warnings(action="ignore"):  # about an unlisted _self_, which goes last
                ConfigStore.instance().store(name="narxsweep_root", node=root)
                config = self._loader.load_configuration("narxsweep_root", [], RunMode.RUN, from_shell=False)
        except MissingConfigException as error:
            names = (f"{group}/{name}" for group in GROUPS for name in self.options(group))
            raise create_unknown_name_error("entry in defaults", error.missing_cfg_file, names) from None
        except RecursionError:
            raise NarxsweepError("A config file lists itself in its defaults.") from None
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
            raise NarxsweepError(f"Cannot compose the config: {format_single_line(error)}") from None
        composed: Any = OmegaConf.to_container(config)
        if extra_keys := composed.keys() - {*packages, "hydra"}:
            raise NarxsweepError(
                f"A parent of an option's file puts '{min(extra_keys)}' outside the option, where it has no effect. "
                "In defaults, write that parent as NAME@_here_."
            )
        return {option: composed.get(package) or {} for package, option in packages.items()}


def format_single_line(error: Exception) -> str:
    return re.sub(r"\s+", " ", str(error)).strip()
