"""The user's code behind a component, as it was when the sweep was planned."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from narxsweep.sweep.user_code.main_module import hash_reachable_values
from narxsweep.sweep.user_code.observer import ReadObserver
from narxsweep.sweep.user_code.sources import (
    SourceFile,
    hash_bytes,
    hash_source,
    is_user_source,
    list_imports,
    list_module_path,
)

_read_running_script = cache(Path.read_bytes)  # an edit does not affect the script that is already running


@dataclass(frozen=True, eq=False)
class UserCode:
    """The code of a component that is not part of narxsweep.

    Attributes
    ----------
    hash
        Of the source of `modules`, without comments. It is part of the ids.
    modules
        The names of the user's modules that importing the component executed.
    sources
        Of those modules, and of any others that their import statements name. They are sent to the workers.
    libraries
        The top-level names of the other modules that they import.
    root
        The directory from which the component's module was imported.
    directories
        Where the user's modules are searched.
    """

    hash: str
    modules: list[str]
    sources: dict[str, SourceFile]
    libraries: set[str]
    root: str
    directories: list[str]

    @classmethod
    def from_component(cls, component: Callable[..., Any], module_name: str, observer: ReadObserver) -> UserCode:
        """Describe a component that was just imported from `module_name` while `observer` was active."""
        namespace, hashes, roots = observer.modules, [], {module_name}
        if module_name == "__main__":
            values_hash, reached = hash_reachable_values(component)
            hashes, roots = [values_hash], roots | reached
            if is_user_source(script := getattr(sys.modules["__main__"], "__file__", None)):
                with suppress(OSError):
                    path = Path(str(script)).absolute()
                    namespace.sources["__main__"] = SourceFile(str(path), _read_running_script(path))
        for name in roots - {"__main__"}:
            namespace.locate_module(name)
        names = [name for name in observer.list_modules(sorted(roots)) if name in namespace.sources or name in roots]
        sources = {name: namespace.sources[name] for name in names if name in namespace.sources}
        hashes += [f"{name} {hash_source(sources[name].source)}" for name in sorted(sources)]
        if not hashes:  # the component is in an installed package
            hashes = [_hash_installed_module(inspect.getmodule(component))]
        libraries = _add_imported_sources(sources, observer) | {module_name.partition(".")[0]}
        root = Path(sources[module_name].path).parent if module_name in sources else Path.cwd()
        code_hash = hash_bytes(" ".join(hashes).encode())
        return cls(code_hash, names, sources, libraries - sources.keys(), str(root), namespace.directories)


def _add_imported_sources(sources: dict[str, SourceFile], observer: ReadObserver) -> set[str]:
    """Add the user's modules that `sources` name in import statements, and return all the top-level names."""
    top_level, names = set(), list(sources)
    for name in names:  # the list grows
        for imported in list_imports(name, sources[name]):
            observer.modules.locate_module(imported)
            top_level.add(imported.partition(".")[0])
            for module in list_module_path(imported):
                if module in observer.modules.sources and module not in sources:
                    sources[module] = observer.modules.sources[module]
                    names.append(module)
    return top_level


def _hash_installed_module(module: Any) -> str:
    package = sys.modules.get(getattr(module, "__name__", "").partition(".")[0])
    source = b""
    with suppress(OSError, TypeError):
        source = inspect.getsource(module).encode()
    return f"{getattr(package, '__version__', '')} {hash_source(source)}"
