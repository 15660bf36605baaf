"""Interpreter hooks that report imports, file accesses and reads of environment variables to the active listeners.

Python's own file functions raise audit events. Native readers, such as h5py's and Arrow's, do not; for them,
`sys.monitoring` reports each call in the user's code whose first argument is a path.
"""

import atexit
import builtins
import glob
import importlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from narxsweep.sweep.user_code.dependencies import ALL_VARIABLES
from narxsweep.sweep.user_code.sources import is_user_source


class Event(Enum):
    IMPORT = auto()
    EXECUTE = auto()  # a source file is run
    READ = auto()
    WRITE = auto()
    ACCESS = auto()  # a path is passed to something that may read or write it
    PROBE = auto()  # a path is tested for existence
    LIST = auto()
    VARIABLE = auto()


type Listener = Callable[[Event, str, FrameType], None]

_MONITORING_TOOL_IDS = (4, 3)  # the ids that Python leaves unassigned
_EXISTENCE_TESTS = (os.path.exists, os.path.isfile, Path.exists, Path.is_file)
_PATH_MODULES = ("builtins", "pathlib", "posixpath", "ntpath", "genericpath", "os", "posix", "nt")  # these are audited
_WRITE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND

_listeners: list[Listener] = []
_lock = threading.Lock()
_original_import = builtins.__import__
_Environ: Any = type(os.environ)


@contextmanager
def listen(listener: Listener) -> Iterator[None]:
    """Within the block, call `listener` with each event, its subject and the frame that caused it."""
    global _original_import
    with _lock:
        _install_permanent_hooks()
        if not _listeners:
            _original_import, builtins.__import__ = builtins.__import__, _import_module
            os.environ.__class__ = _ObservedEnviron
        _listeners.append(listener)
    try:
        yield
    finally:
        with _lock:
            _listeners.remove(listener)
            if not _listeners:
                builtins.__import__, os.environ.__class__ = _original_import, _Environ


@cache
def _install_permanent_hooks() -> None:
    """An audit hook cannot be removed, and toggling monitoring would re-instrument all code in the process."""
    sys.addaudithook(_handle_audit_event)
    monitoring = sys.monitoring
    tool = next(tool for tool in _MONITORING_TOOL_IDS if monitoring.get_tool(tool) is None)

    def monitor_calls(code: CodeType, _: int) -> Any:
        if is_user_source(code.co_filename) or sys._getframe(1).f_globals.get("__name__") == "__main__":
            monitoring.set_local_events(tool, code, monitoring.events.CALL)
        return monitoring.DISABLE

    monitoring.use_tool_id(tool, "narxsweep")
    atexit.register(monitoring.free_tool_id, tool)  # the callbacks fail once modules are torn down
    monitoring.register_callback(tool, monitoring.events.PY_START, monitor_calls)
    monitoring.register_callback(tool, monitoring.events.CALL, _handle_call)
    monitoring.set_events(tool, monitoring.events.PY_START)


def _notify(event: Event, subject: object, frame: FrameType | None) -> None:
    if frame and isinstance(subject, str | bytes | os.PathLike):
        for listener in _listeners:
            listener(event, os.fsdecode(subject), frame)


def _handle_audit_event(name: str, arguments: tuple[Any, ...]) -> None:
    if _listeners and name in _AUDIT_EVENTS:
        for event, subject in _AUDIT_EVENTS[name](*arguments):
            _notify(event, subject, sys._getframe().f_back)


def _classify_open(flags: int) -> Event:
    return Event.WRITE if flags & _WRITE_FLAGS else Event.ACCESS if flags & os.O_RDWR else Event.READ


def _list_pattern(directory: Any, pattern: Any = "*") -> list[tuple[Event, object]]:
    if not isinstance(directory := directory or ".", str | os.PathLike):
        return []  # a file descriptor
    return [(Event.LIST, Path(glob.escape(os.fspath(directory)), os.fsdecode(pattern)))]


_AUDIT_EVENTS: dict[str, Callable[..., list[tuple[Event, object]]]] = {
    "open": lambda path, _, flags: [(_classify_open(flags), path)],
    "exec": lambda code: [(Event.EXECUTE, getattr(code, "co_filename", None))],
    "os.remove": lambda path, *_: [(Event.WRITE, path)],
    "os.rename": lambda source, target, *_: [(Event.WRITE, source), (Event.WRITE, target)],
    "os.listdir": _list_pattern,
    "os.scandir": _list_pattern,
    "glob.glob/2": lambda pattern, _, root, __: _list_pattern(root, pattern),
    "pathlib.Path.glob": _list_pattern,
    "pathlib.Path.rglob": lambda directory, pattern: _list_pattern(directory, f"**/{pattern}"),
    "subprocess.Popen": lambda _, command, *__: [(Event.ACCESS, word) for word in _split_command(command)],
}


def _split_command(command: Any) -> list[Any]:
    return command.split() if isinstance(command, str) else list(command) if isinstance(command, list | tuple) else []


def _handle_call(_: CodeType, __: int, function: Any, argument: object) -> Any:
    """Return DISABLE for a call site that takes no path, after which it costs nothing."""
    if not isinstance(argument, str | os.PathLike):
        return sys.monitoring.DISABLE
    frame = sys._getframe(1)
    if function is importlib.import_module:
        _notify_import(str(argument), frame.f_globals, (), frame)
    elif any(function is test for test in _EXISTENCE_TESTS):
        _notify(Event.PROBE, argument, frame)
    elif (getattr(function, "__module__", None) or "builtins").partition(".")[0] in _PATH_MODULES:
        return sys.monitoring.DISABLE
    else:
        _notify(Event.ACCESS, argument, frame)
    return None


def _import_module(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
    try:
        return _original_import(name, globals, locals, fromlist, level)
    finally:
        _notify_import("." * level + name, globals or {}, fromlist or (), sys._getframe().f_back)


def _notify_import(name: str, namespace: dict[str, Any], members: Any, frame: FrameType | None) -> None:
    with suppress(ImportError):
        name = resolve_name(name, namespace.get("__package__"))
        for module in (name, *(f"{name}.{member}" for member in members if f"{name}.{member}" in sys.modules)):
            _notify(Event.IMPORT, module, frame)


class _ObservedEnviron(_Environ):
    def __getitem__(self, name: str) -> str:
        _notify(Event.VARIABLE, name, sys._getframe(1))
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        _notify(Event.VARIABLE, ALL_VARIABLES, sys._getframe(1))
        return super().__iter__()
