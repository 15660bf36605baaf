"""Atomic file writes: a crash or a full disk leaves the previous content intact."""

import os
import stat
import sys
import time
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from narxsweep.errors import NarxsweepError

TEMPORARY_PATTERN = ".*.tmp"  # Arrow and DuckDB skip file names that start with a dot
REPLACE_TIMEOUT = 5.0  # seconds; Windows refuses to replace a file while another process has it open


def check_writable(path: Path) -> None:
    """Raise NarxsweepError if `path` is a directory, is read-only, or has no parent directory."""
    try:
        if path.is_dir():
            raise NarxsweepError(f"Cannot write {path}: it is a directory.")
        if not path.exists() and not resolve_links(path).parent.is_dir():
            raise NarxsweepError(f"Cannot write {path}: its directory does not exist.")
        # os.access is always true for the superuser, so the mode bits are checked too.
        if is_regular_file(path) and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
            raise NarxsweepError(f"Cannot write {path}: it is read-only.")
    except OSError as error:
        raise NarxsweepError(f"Cannot write {path}: {error.strerror}.") from None


def write_atomically(path: Path, content: bytes, temporary_directory: Path | None = None) -> None:
    """Write `content` to a temporary file, and rename that to `path`.

    A link is followed, a replaced file keeps its mode and owner, and a pipe or device is written through.
    `temporary_directory` must be on the same file system; by default it is the file's own directory.
    """
    check_writable(path)
    try:
        if _is_standard_output(path):
            sys.stdout.flush()
            with open(1, "wb", closefd=False) as stream:
                stream.write(content)
        elif path.exists() and not path.is_file():
            path.write_bytes(content)
        else:
            target = resolve_links(path)
            _replace_file(target, content, target.parent if path.is_symlink() else temporary_directory or target.parent)
    except OSError as error:
        hint = " If another program has it open, close it." if isinstance(error, PermissionError) else ""
        raise NarxsweepError(f"Cannot write {path}: {error.strerror}.{hint}") from None


def is_regular_file(path: Path) -> bool:
    """Return True if `path` is an existing file, and not the one to which standard output is redirected."""
    return path.is_file() and not _is_standard_output(path)


def resolve_links(path: Path) -> Path:
    """Return the real path of `path`, which need not exist."""
    with suppress(FileNotFoundError):
        path.stat()  # raises OSError on a cycle of links
    return Path(os.path.realpath(path))


def _is_standard_output(path: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(path.stat(), os.fstat(1))
    return False


def _replace_file(target: Path, content: bytes, directory: Path) -> None:
    temporary = directory / f".{uuid4().hex}.tmp"
    try:
        with temporary.open("xb") as file:
            with suppress(FileNotFoundError):
                _copy_permissions(target.stat(), temporary)  # before the content, which may be private
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _rename_with_retry(temporary, target)
    finally:
        with suppress(OSError):
            temporary.unlink()


def _rename_with_retry(source: Path, target: Path) -> None:
    deadline = time.monotonic() + REPLACE_TIMEOUT
    while True:
        try:
            source.replace(target)
            return
        except PermissionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def _copy_permissions(source: os.stat_result, target: Path) -> None:
    if hasattr(os, "chown"):
        with suppress(OSError):  # only the superuser may change a file's owner
            os.chown(target, -1, source.st_gid)
            os.chown(target, source.st_uid, -1)
    target.chmod(stat.S_IMODE(source.st_mode))
