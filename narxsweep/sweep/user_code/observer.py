"""Recording what each of the user's modules reads while a sweep imports and runs it."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from narxsweep.sweep.user_code import dependencies as deps
from narxsweep.sweep.user_code.hooks import Event, listen
from narxsweep.sweep.user_code.importing import UserModules
from narxsweep.sweep.user_code.sources import is_user_path, is_user_source, list_module_path

# Reads made by these modules are not dependencies, even if the user's code called them.
_INFRASTRUCTURE = ("narxsweep.sweep.", "numba.", "ray.", "tempfile.", "linecache.")
_IMPORT_SYSTEM = ("importlib._bootstrap", "_frozen_importlib")
_VIRTUAL_DIRECTORIES = ("/proc/", "/sys/", "/dev/")


class ReadObserver:
    """Attributes each read to the innermost frame of the user's code.

    A component depends on the reads of its own module and of all that it imports. So a value that is read once and
    cached counts for every run that may use it.
    """

    def __init__(self, modules: UserModules) -> None:
        self.modules = modules
        self._reads: defaultdict[str, deps.Hashes] = defaultdict(dict)  # by module
        self._imports: defaultdict[str, set[str]] = defaultdict(set)
        self._possible_outputs: set[str] = set()  # files that were accessed, but not opened read-only
        self._outputs: set[str] = set()
        self._module_hashes: dict[str, str] = {}
        self._working_directory = Path.cwd()
        self._is_active = False

    @contextmanager
    def activate(self) -> Iterator[None]:
        if self._is_active:
            yield
            return
        with self.modules.activate(), listen(self._handle_event):
            self._is_active = True
            try:
                yield
            finally:
                self._is_active = False

    def list_modules(self, roots: Iterable[str]) -> list[str]:
        """Return `roots`, and the modules that the user's code has imported from them, transitively."""
        names = list(dict.fromkeys(module for root in roots for module in list_module_path(root)))
        for name in names:  # the list grows
            names += sorted(self._imports[name].difference(names))
        return names

    def collect_hashes(self, roots: Iterable[str]) -> deps.Hashes:
        """Return the dependencies of the modules `roots` so far. Call it while the observer is active."""
        hashes: deps.Hashes = {}
        for name in self.list_modules(roots):
            if name not in self._module_hashes:
                self._module_hashes[name] = deps.compute_hash(f"{deps.MODULE} {name}", self.modules)
            if self._module_hashes[name] != deps.INSTALLED and name != "__main__":
                hashes[f"{deps.MODULE} {name}"] = self._module_hashes[name]
            hashes = deps.merge_hashes(hashes, self._reads[name])
        for key in [key for key in hashes if key.startswith(deps.FILE)]:
            path = key.partition(" ")[2]
            if path not in self._outputs and deps.hash_file(path) != hashes[key]:
                hashes[key] = deps.INCONSISTENT
                self._outputs |= {path} & self._possible_outputs
            if path in self._outputs and not Path(path).exists():
                del hashes[key]  # a temporary file
        return hashes | {f"{deps.OUTPUT} {path}": "" for path in self._outputs}

    def _handle_event(self, event: Event, subject: str, frame: FrameType) -> None:
        if (module := self._find_user_module(frame, event)) is None:
            return
        reads = self._reads[module]
        if event is Event.IMPORT:
            self._imports[module].update(list_module_path(subject))
        elif event is Event.VARIABLE:
            if (key := f"{deps.VARIABLE} {subject}") not in reads:
                reads[key] = deps.hash_variable(subject, os.environ)
        elif event is not Event.ACCESS or os.path.isfile(subject):  # noqa: PTH113 (any text is passed here)
            self._record_path(event, subject, reads)

    def _record_path(self, event: Event, path: str, reads: deps.Hashes) -> None:
        path = os.path.normpath(path if Path.cwd() == self._working_directory else Path(path).absolute())
        if path in self._outputs or path.startswith(_VIRTUAL_DIRECTORIES) or not is_user_path(path):
            return
        if event is Event.EXECUTE:
            is_module = any(file.path == path for file in self.modules.sources.values())
            if is_module or not is_user_source(path):
                return
        if event is Event.WRITE:
            self._outputs.add(path)
        elif event is Event.LIST:
            reads.setdefault(f"{deps.GLOB} {path}", deps.hash_listing(path))
        elif event is not Event.PROBE or not Path(path).exists():  # an existing file counts once it is read
            if event is Event.READ:
                self._possible_outputs.discard(path)
            if (key := f"{deps.FILE} {path}") not in reads:
                reads[key] = deps.hash_file(path)
                if event in (Event.ACCESS, Event.PROBE):
                    self._possible_outputs.add(path)

    def _find_user_module(self, frame: FrameType | None, event: Event) -> str | None:
        """Return the user's module on whose behalf `frame` runs, if there is one."""
        is_listing = event is Event.LIST and frame is not None and not frame.f_code.co_name.endswith("glob")
        while frame:
            name = str(frame.f_globals.get("__name__"))
            if name in self.modules.sources or name == "__main__":
                return name
            if f"{name}.".startswith(_INFRASTRUCTURE) or (is_listing and name == "glob"):  # which reports its pattern
                return None
            if event is not Event.EXECUTE and name.startswith(_IMPORT_SYSTEM):  # a library is being imported
                return None
            frame = frame.f_back
        return None
