"""A private namespace for the user's modules, so that each sweep imports them anew and runs the source it hashed."""

import importlib
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from typing import Any

from narxsweep.sweep.user_code.sources import SourceFile, is_user_path, is_user_source, list_module_path

_import_state_lock = threading.Lock()


class UserModules(MetaPathFinder):
    """The user's modules for one sweep or replay.

    Attributes
    ----------
    directories
        Searched after `sys.path`.
    sources
        By module name. A module that is listed here is imported from this source, even if its file does not exist.
    """

    def __init__(self, directories: Iterable[Path | str] = (), sources: Mapping[str, SourceFile] | None = None) -> None:
        self.directories = list(map(str, directories))
        self.sources = dict(sources or {})
        self._modules: dict[str, Any] = {}
        self._is_active = False

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Within the block, these modules replace the calling program's own copies in `sys.modules`."""
        if self._is_active:
            yield
            return
        with _import_state_lock:
            program_modules = _pop_user_modules()
            sys.modules.update(self._modules)
            added = [directory for directory in self.directories if directory not in sys.path]
            # The lists are replaced, not mutated, because an import in another thread may be iterating over them.
            sys.meta_path, sys.path, self._is_active = [self, *sys.meta_path], [*sys.path, *added], True
            importlib.invalidate_caches()
        try:
            yield
        finally:
            with _import_state_lock:
                sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
                sys.path = [directory for directory in sys.path if directory not in added]
                self._modules, self._is_active = _pop_user_modules(), False
                sys.modules.update(program_modules)

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.sources:
            finders = (finder for finder in sys.meta_path if not isinstance(finder, UserModules))
            spec = next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)
            if spec is None and any(module.startswith(f"{name}.") for module in self.sources):
                return ModuleSpec(name, None, is_package=True)  # a namespace package that this machine lacks
            if spec is None or not is_user_source(spec.origin):
                return spec
            self.sources[name] = SourceFile(str(spec.origin), Path(str(spec.origin)).read_bytes())
        return spec_from_file_location(name, self.sources[name].path, loader=_SnapshotLoader(self.sources[name]))

    def locate_module(self, name: str) -> ModuleSpec | None:
        """Find a module without executing anything, and add the user's files along its path to `sources`.

        For a name inside an installed package, return that package's spec.
        """
        spec, search_path = None, None
        for module in list_module_path(name):
            try:
                spec = self.find_spec(module, search_path)
                if spec is None or (spec.origin and module not in self.sources):
                    return spec
                search_path = list(spec.submodule_search_locations or [])
            except KeyError:  # a namespace package's path needs its parent to be imported
                search_path = [str(Path(directory, module.rpartition(".")[2])) for directory in search_path or []]
        return spec


class _SnapshotLoader(SourceLoader):
    """Loads from memory, and so never from cached bytecode, which can be stale after an edit within one second."""

    def __init__(self, file: SourceFile) -> None:
        self._file = file

    def get_filename(self, _: str | None = None) -> str:
        return self._file.path

    def get_data(self, path: str) -> bytes:
        return self._file.source if path == self._file.path else Path(path).read_bytes()


def _pop_user_modules() -> dict[str, Any]:
    names = [name for name, module in list(sys.modules.items()) if _is_user_module(name, module)]
    return {name: sys.modules.pop(name) for name in names}


def _is_user_module(name: str, module: object) -> bool:
    spec = getattr(module, "__dict__", {}).get("__spec__")
    if not isinstance(spec, ModuleSpec) or name in ("__main__", "__mp_main__") or name.startswith("narxsweep."):
        return False
    if spec.origin is None and spec.loader is not None and spec.submodule_search_locations is not None:
        return type(spec.loader).__name__ == "NamespaceLoader" and all(
            map(is_user_path, spec.submodule_search_locations)
        )
    return is_user_source(spec.origin)
