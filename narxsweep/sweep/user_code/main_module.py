"""Hashing a component that a script or a notebook defines.

`__main__` cannot be imported again under observation, so the functions and values that the component refers to are
hashed as they are now, whichever file or variable they came from.
"""

import hashlib
import inspect
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from narxsweep.sweep.user_code.sources import is_user_source


def hash_reachable_values(component: object) -> tuple[str, set[str]]:
    """Return a hash of everything that `component` refers to, and the names of the user's modules among it."""
    digest = hashlib.sha256()
    hasher = _ValueHasher(SimpleNamespace(write=digest.update))
    hasher.queue.append(component)
    for value in hasher.queue:  # the list grows
        with suppress(Exception):  # a lock, an open file or the like, which has no value to hash
            hasher.dump(value)
    return digest.hexdigest()[:16], hasher.modules


class _ValueHasher(pickle.Pickler):
    """Serialises values only to hash them. The members of the user's functions and classes are added to `queue`."""

    def __init__(self, file: Any) -> None:
        super().__init__(file)
        self.queue: list[Any] = []
        self.modules: set[str] = set()
        self._visited: dict[int, Any] = {}

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # without its line numbers, which comments change
            return value.co_code, value.co_consts, value.co_names, value.co_exceptiontable
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, ModuleType) or value is os.environ:
            return getattr(value, "__name__", "environ")
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, FunctionType | type) and self._add_module(value.__module__):
            if id(value) not in self._visited:
                self._visited[id(value)] = value
                self.queue += _list_class_members(value) if isinstance(value, type) else self._list_references(value)
            return value.__qualname__
        if not isinstance(value, type) and (wrapped := _get_wrapped_function(value)):
            return (wrapped,)
        return None

    def _add_module(self, name: str) -> bool:
        """Record the module `name` and return True, if it is `__main__` or one of the user's."""
        if is_user_module := name == "__main__" or is_user_source(getattr(sys.modules.get(name), "__file__", None)):
            self.modules.add(name)
        return is_user_module

    def _list_references(self, function: FunctionType) -> list[Any]:
        names = list(dict.fromkeys(_list_names(function.__code__)))
        values = [function.__code__, function.__defaults__, function.__kwdefaults__]
        values += [function.__globals__[name] for name in names if name in function.__globals__]
        values += inspect.getclosurevars(function).nonlocals.values()
        expanded: set[str] = set()
        for value in values:  # the list grows
            if isinstance(value, ModuleType) and value.__name__ not in expanded and self._add_module(value.__name__):
                expanded.add(value.__name__)
                values += [vars(value)[name] for name in names if name in vars(value)]
        return values


def _get_wrapped_function(value: Any) -> Any:
    """Return the function inside a static method, a cache, a cached property or a Numba dispatcher."""
    if callable(value) or hasattr(type(value), "__get__"):
        return getattr(value, "__wrapped__", None) or (type(value).__name__ == "cached_property" and value.func)
    return None


def _list_class_members(cls: type) -> list[Any]:
    members = {name: member for name, member in vars(cls).items() if not name.startswith(("__annotat", "_abc_"))}
    return [*cls.__bases__, *(item for item in members.items() if callable(item[1]) or not item[0].startswith("__"))]


def _list_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        yield from _list_names(constant) if isinstance(constant, CodeType) else ()
