"""What the user's code read, as hashes: modules, files, directory listings and environment variables.

A dependency's key is its kind, a space and its name, such as `file priors/a.txt` or `variable THRESHOLD`.
"""

import glob
import hashlib
import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from narxsweep.sweep.user_code.importing import UserModules
from narxsweep.sweep.user_code.sources import hash_bytes, hash_source

type Hashes = dict[str, str]

MODULE, FILE, GLOB, VARIABLE = "module", "file", "glob", "variable"
OUTPUT = "output"  # a file that the code writes, and on which it therefore does not depend
ALL_VARIABLES = "*"  # the name that stands for the set of variable names, for code that iterates over os.environ
ABSENT, INSTALLED = "absent", "installed"
INCONSISTENT = "inconsistent"  # runs saw different contents, so no later state matches
CODE_ROOT = "{code}"  # starts a path that is relative to the user's code, so that a project can be moved

_PBKDF2_ITERATIONS = 10_000  # a variable may hold a password, so its hash is slow to compute
_DESCRIPTIONS = {MODULE: "the module", FILE: "the file", GLOB: "the listing of", VARIABLE: "the environment variable"}


def compute_hash(key: str, modules: UserModules, root: str = "") -> str:
    """Hash the current state of a dependency. `root` is the directory that `CODE_ROOT` stands for."""
    kind, _, name = key.partition(" ")
    if kind == MODULE:
        spec = modules.locate_module(name)
        return hash_source(modules.sources[name].source) if name in modules.sources else INSTALLED if spec else ABSENT
    if kind == VARIABLE:
        return hash_variable(name, os.environ)
    if kind == GLOB:
        return hash_listing(resolve_path(name, glob.escape(root)))
    return hash_file(resolve_path(name, root))


def find_changed(hashes: Hashes, modules: UserModules, root: str) -> str | None:
    """Return the key of the first dependency whose current state differs from `hashes`, if there is one."""
    keys = select_inputs(hashes, root)
    return next((key for key in keys if compute_hash(key, modules, root) != hashes[key]), None)


def select_inputs(hashes: Hashes, root: str) -> list[str]:
    """Return the keys of `hashes`, without the outputs and the reads of those outputs."""
    paths = {key: _get_absolute_path(key, root) for key in hashes if key.startswith((f"{FILE} ", f"{OUTPUT} "))}
    outputs = {path for key, path in paths.items() if key.startswith(OUTPUT)}
    return [key for key in hashes if paths.get(key) not in outputs]


def drop_unread_outputs(hashes: Hashes, root: str) -> Hashes:
    """Return `hashes` without the outputs that the code never read, of which there may be one for each run."""
    read_paths = {_get_absolute_path(key, root) for key in hashes if key.startswith(FILE)}
    return {
        key: value
        for key, value in hashes.items()
        if not key.startswith(OUTPUT) or _get_absolute_path(key, root) in read_paths
    }


def merge_hashes(hashes: Hashes, other: Hashes) -> Hashes:
    return hashes | {key: value if hashes.get(key, value) == value else INCONSISTENT for key, value in other.items()}


def make_key_portable(key: str, root: str) -> str:
    """Rewrite an absolute path in `key` relative to `root`."""
    kind, _, name = key.partition(" ")
    if kind in (FILE, GLOB, OUTPUT) and Path(name).is_absolute():
        with suppress(ValueError):  # on Windows, a path on another drive
            relative = os.path.relpath(name, glob.escape(root) if kind == GLOB else root)
            return f"{kind} {CODE_ROOT}/{Path(relative).as_posix()}"
    return key


def resolve_path(name: str, root: str) -> str:
    return os.path.normpath(root + name.removeprefix(CODE_ROOT)) if name.startswith(CODE_ROOT) else name


def describe_key(key: str, root: str) -> str:
    kind, _, name = key.partition(" ")
    return f"{_DESCRIPTIONS[kind]} {resolve_path(name, root)}"


def hash_variable(name: str, environment: Mapping[str, str]) -> str:
    value = "\0".join(sorted(environment)) if name == ALL_VARIABLES else environment.get(name)
    if value is None:
        return ABSENT
    return hashlib.pbkdf2_hmac("sha256", os.fsencode(value), os.fsencode(name), _PBKDF2_ITERATIONS, 8).hex()


def hash_listing(pattern: str) -> str:
    matches = glob.glob(pattern, recursive=True)  # noqa: PTH207 (Path.glob takes no absolute pattern)
    return hash_bytes(repr(sorted(Path(match).name for match in matches if "__pycache__" not in match)).encode())


def hash_file(path: str) -> str:
    """Hash a regular file. An empty one counts as `ABSENT`, since it has no content on which a result could depend."""
    try:
        status = Path(path).stat()
        if not (stat.S_ISREG(status.st_mode) and status.st_size):
            return ABSENT
        is_small = status.st_size < 1 << 20  # time stamps may miss a quick edit, so small files are always read
        read = _hash_content if is_small else _hash_content_cached
        return read(Path(path).absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError, ValueError:
        return ABSENT


def _hash_content(path: Path, *_: int) -> str:
    if path.suffix == ".py":
        return hash_source(path.read_bytes())
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


_hash_content_cached = lru_cache(maxsize=4096)(_hash_content)


def _get_absolute_path(key: str, root: str) -> str:
    return os.path.realpath(resolve_path(key.partition(" ")[2], root))
