"""Disk cache of compiled kernels, keyed by source hash and compilation target.

Numba's own cache is keyed by the source directory, which differs in every Ray session, and writes without a lock.
"""

import hashlib
import os
import pickle
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from filelock import FileLock
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from narxsweep.errors import NarxsweepError
from narxsweep.utils.atomic_files import write_atomically
from narxsweep.utils.garbage import disable_garbage_collection

STALE_SECONDS = 30 * 24 * 3600
LOCK_TIMEOUT = 300  # seconds, for another process to compile a kernel; that process may have been suspended

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from narxsweep\.([\w.]+) import", re.MULTILINE)
_ENTRY_PATTERN = re.compile(r"[0-9a-f]{12}|compiled-[0-9a-f]{12}-.+")


class KernelCache(NullCache):
    """The cache of one kernel. On a miss, one process compiles while the others wait for a file lock."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__name__}"
        self._source_hash = _hash_sources([Path(function.__code__.co_filename)])
        self._locks = ExitStack()

    def attach(self, dispatcher: Any) -> None:
        """Install this cache in `dispatcher`, whose `compile` calls `load_overload`, and on a miss `save_overload`."""
        load_or_compile = dispatcher.compile

        def compile_and_release_lock(signature: Any) -> Any:
            with global_compiler_lock, self._locks, disable_garbage_collection():
                return load_or_compile(signature)

        dispatcher._cache, dispatcher.compile = self, compile_and_release_lock

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # sufficient for cached code; a full refresh would import the rest of Numba
        with suppress(OSError):
            os.utime(self._directory)  # records the time of last use
        if (stored := self._read_entry(signature)) is None:
            _remove_stale_entries()
            with suppress(OSError, NotImplementedError):  # without the lock, work is only repeated
                self._directory.mkdir(parents=True, exist_ok=True)
                self._locks.enter_context(FileLock(self._directory / f"{self._name}.lock", timeout=LOCK_TIMEOUT))
            stored = self._read_entry(signature)
        return stored and CompileResult._rebuild(context, *stored)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not compiled.library.has_dynamic_globals:  # their addresses are valid only in this process
            payload = dumps(compiled._reduce())
            with suppress(NarxsweepError):  # a full disk need not stop the computation
                write_atomically(self._get_path(signature), hashlib.sha256(payload).digest() + payload)

    @property
    def _directory(self) -> Path:
        return _get_cache_directory() / _compute_digest(self._source_hash, _hash_target())

    def _get_path(self, signature: Any) -> Path:
        return self._directory / f"{self._name}-{_compute_digest(signature)}.nbc"

    def _read_entry(self, signature: Any) -> Any:
        """Return the entry in Numba's serialisation, or None if it is missing or fails its checksum."""
        try:
            content = self._get_path(signature).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:32], content[32:]
        return pickle.loads(payload) if hashlib.sha256(payload).digest() == checksum else None


def get_marker_path(name: str) -> Path:
    """Return the path of the marker file that records that the kernels `name` are cached for this source and target."""
    return _get_cache_directory() / f"compiled-{_compute_digest(_hash_package(), _hash_target())}-{name}"


@cache
def _remove_stale_entries() -> None:
    """Remove cache entries that no release on this machine has used for `STALE_SECONDS`."""
    cutoff = time.time() - STALE_SECONDS
    for entry in _get_cache_directory().glob("*"):
        with suppress(OSError):  # another process may be doing the same
            if not _ENTRY_PATTERN.fullmatch(entry.name) or entry.stat().st_mtime > cutoff:
                continue
            if entry.is_file():
                entry.unlink()
            # Release 0.2 does not record its use of a directory, but reading the files updates their atime.
            elif all(file.stat().st_atime < cutoff for file in entry.rglob("*.nb?")):
                shutil.rmtree(entry)


@cache
def _get_cache_directory() -> Path:
    directory = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("narxsweep")) / "kernels"
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:  # a read-only home, as in many containers
        return Path(_get_temporary_directory().name)
    return directory


@cache  # the cached reference also keeps the directory until exit
def _get_temporary_directory() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="narxsweep-kernels-")


@cache
def _hash_target() -> str:
    """Hash the CPU and its features, the compiler versions, and the options that affect machine code."""
    config: Any = numba.config
    processor = cpu_target.target_context.codegen().magic_tuple()
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    return _compute_digest(processor, versions, bool(config.BOUNDSCHECK), int(config.OPT))


@cache
def _hash_package() -> str:
    return _hash_sources(_PACKAGE.rglob("*.py"))


def _hash_sources(files: Iterable[Path]) -> str:
    """Hash `files` and their transitive imports from this package.

    A kernel's machine code also includes functions, constants and tuples from imported modules.
    """
    hashes: dict[Path, bytes] = {}
    pending = list(files)
    while pending:
        if (file := pending.pop()) not in hashes:
            hashes[file], imported = _scan_file(file)
            pending += imported
    return _compute_digest(sorted(hashes.values()))


@cache
def _scan_file(file: Path) -> tuple[bytes, list[Path]]:
    """Return the hash of `file`, and the files of this package that it imports at module level."""
    source = file.read_bytes()
    modules = (_PACKAGE.joinpath(*name.decode().split(".")) for name in _IMPORT.findall(source))
    imported = [module / "__init__.py" if module.is_dir() else module.with_suffix(".py") for module in modules]
    return hashlib.sha256(source).digest(), imported


def _compute_digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
