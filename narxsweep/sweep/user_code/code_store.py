"""Copies of the user's modules for `replay`. They are kept in the user's data directory, not with the results."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import platformdirs

from narxsweep.errors import NarxsweepError
from narxsweep.sweep.storage.location import Location
from narxsweep.sweep.user_code.sources import SourceFile, hash_source
from narxsweep.utils.atomic_files import write_atomically

LEGACY_DIRECTORY = "user_code"  # where results directories of format 2 hold the copies, as CODE_HASH/MODULE.py


def get_store_directory() -> Path:
    return Path(platformdirs.user_data_dir("narxsweep"), "code")


def save_modules(files: Mapping[str, SourceFile]) -> dict[str, tuple[str, str]]:
    """Store each module under its hash, and return its path and that hash, by name.

    If the store is not writable, `replay` needs the original files.
    """
    for file in files.values():
        _save_file(Path(f"{hash_source(file.source)}.py"), file.source)
    return {name: (file.path, hash_source(file.source)) for name, file in files.items()}


def load_source(source_hash: str, original_path: str) -> bytes | None:
    """Return the source with this hash from the store, or else from its original path."""
    for path in (get_store_directory() / Path(f"{source_hash}.py").name, Path(original_path)):
        with suppress(OSError):
            if path.is_file() and hash_source(source := path.read_bytes()) == source_hash:
                return source
    return None


def import_legacy_copies(results_directory: Location) -> None:
    """Copy the code in a results directory of format 2 to the store."""
    if not isinstance(results_directory, Path):
        return
    root = results_directory.resolve() / LEGACY_DIRECTORY
    for path in root.glob("*/*.py"):
        if path.resolve() == path:  # a link could point to any file on this machine
            _save_file(path.relative_to(root), path.read_bytes())


def load_legacy_source(results_directory: Location, code_hash: str, module: str) -> bytes | None:
    for root in (results_directory / LEGACY_DIRECTORY, get_store_directory()):
        with suppress(OSError):
            return (root / Path(code_hash).name / Path(f"{module}.py").name).read_bytes()
    return None


def _save_file(relative_path: Path, content: bytes) -> None:
    with suppress(OSError, NarxsweepError):
        get_store_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (path := get_store_directory() / relative_path).exists():
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, content)
