"""The user's source files: distinguishing them from libraries, and hashing them."""

import ast
import hashlib
import site
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

import narxsweep

_LIBRARY_DIRECTORIES = [
    *map(Path, [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]),
    Path(narxsweep.__file__).parent,
]


class SourceFile(NamedTuple):
    path: str
    source: bytes


@cache
def is_user_path(path: str) -> bool:
    """Return True unless `path` is in the standard library, an installed package or narxsweep."""
    absolute = Path(path).absolute()
    is_installed = {"site-packages", "dist-packages"} & set(absolute.parts)
    return not (is_installed or any(map(absolute.is_relative_to, _LIBRARY_DIRECTORIES)))


def is_user_source(path: object) -> bool:
    return isinstance(path, str) and path.endswith(".py") and is_user_path(path)


def hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@lru_cache(maxsize=256)
def hash_source(source: bytes) -> str:
    """Hash Python source, ignoring comments and formatting."""
    try:
        return hash_bytes(ast.unparse(ast.parse(source)).encode(errors="backslashreplace"))
    except SyntaxError, ValueError, RecursionError:
        return hash_bytes(source)


def list_imports(name: str, file: SourceFile) -> Iterator[str]:
    """Yield every name in the module's import statements, executed or not. Some are attributes, not modules.

    This selects the files that are sent to workers. It has no influence on ids.
    """
    package = name if Path(file.path).name == "__init__.py" else name.rpartition(".")[0]
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(file.source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    module = resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{module}.{alias.name}" for alias in node.names)


def list_module_path(name: str) -> list[str]:
    """Return the modules that importing `name` executes: `a`, `a.b` and `a.b.c` for `a.b.c`."""
    parts = name.split(".")
    return [".".join(parts[:end]) for end in range(1, len(parts) + 1)]
