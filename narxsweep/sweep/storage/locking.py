"""Exclusive write access to a results directory: a file lock on disk, and a lease in S3.

A writer in S3 stores a lease object under its own name, renews it periodically, and proceeds only if it then lists no
other live lease. S3 lists consistently, so of two simultaneous writers at least one sees the other.
"""

import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Protocol
from uuid import uuid4

from filelock import FileLock, Timeout

from narxsweep.errors import NarxsweepError
from narxsweep.sweep.interrupts import raise_if_interrupted
from narxsweep.sweep.storage.location import Location
from narxsweep.sweep.storage.s3 import S3Path
from narxsweep.utils.atomic_files import write_atomically

LOCK = ".lock"
LOCK_TIMEOUT = 0.2  # seconds; `is_being_written` holds the lock for a moment
TEMPORARY_DIRECTORY = ".unfinished"  # not among the parts, where Polars would read even a dot file
LEASES = ".leases"
LEASE_DURATION = 30.0  # seconds
RENEWAL_INTERVAL = 2.0
MAX_RENEWAL_AGE = 2 / 3  # of `LEASE_DURATION`; the rest is the time that a write has to finish


class WriteAccess(Protocol):
    def write_file(self, path: Location, content: bytes) -> None:
        """Write a file of the directory atomically."""


def lock_directory(directory: Location) -> AbstractContextManager[WriteAccess]:
    """Return a context with exclusive access. Entering it raises NarxsweepError if there is another writer."""
    return _LocalAccess(directory).hold() if isinstance(directory, Path) else _Lease(directory).hold()


def is_being_written(directory: Location) -> bool:
    if isinstance(directory, S3Path):
        renewals = (directory / LEASES).list_modification_times().values()
        return time.time() - max(renewals, default=0) < LEASE_DURATION
    if not (directory / LOCK).exists():
        return False
    try:
        with FileLock(directory / LOCK, blocking=False):
            return False
    except Timeout:
        return True
    except OSError:  # another user's directory, whose lock file cannot be opened
        return (directory / TEMPORARY_DIRECTORY).exists()


def _create_conflict_error(directory: Location) -> NarxsweepError:
    return NarxsweepError(f"Another sweep is writing to {directory}. Wait for it, or choose another results_dir.")


class _LocalAccess:
    def __init__(self, directory: Path) -> None:
        self._directory, self._has_written = directory, False

    @contextmanager
    def hold(self) -> Iterator[WriteAccess]:
        """If nothing is written, the directory is left unchanged."""
        directory = self._directory
        lock = FileLock(directory / LOCK, timeout=LOCK_TIMEOUT)
        try:
            created = [path for path in (directory / LOCK, directory, *directory.parents) if not path.exists()]
            directory.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise _create_conflict_error(directory) from None
        except OSError as error:
            raise NarxsweepError(f"Cannot write to {directory}: {error.strerror}.") from None
        try:
            yield self
        finally:
            if self._has_written:
                shutil.rmtree(directory / TEMPORARY_DIRECTORY, ignore_errors=True)
            with suppress(OSError):  # another sweep may have put its directory in a parent meanwhile
                for path in [] if self._has_written else created:
                    (path.rmdir if path.is_dir() else path.unlink)()
            lock.release()

    def write_file(self, path: Location, content: bytes) -> None:
        assert isinstance(path, Path)
        self._has_written = True
        for directory in (path.parent, self._directory / TEMPORARY_DIRECTORY):
            directory.mkdir(exist_ok=True)
        write_atomically(path, content, self._directory / TEMPORARY_DIRECTORY)


class _Lease:
    def __init__(self, directory: S3Path) -> None:
        self._directory, self._path = directory, directory / LEASES / uuid4().hex
        self._renewal_time, self._is_released = time.time(), threading.Event()
        self._renewal_lock = threading.Lock()

    @contextmanager
    def hold(self) -> Iterator[WriteAccess]:
        self._wait_for_expiry()
        self._renewal_time = time.time()
        self._path.write_bytes(b"lease")
        try:
            renewals = (self._directory / LEASES).list_modification_times()
            now = renewals.pop(self._path)  # by the server's clock, so the writers' clocks need not agree
            if now - max(renewals.values(), default=0) < LEASE_DURATION:
                raise _create_conflict_error(self._directory)
            for expired in renewals:
                expired.unlink(missing_ok=True)
            threading.Thread(target=self._renew_periodically, daemon=True).start()
            yield self
        finally:
            self._is_released.set()
            with self._renewal_lock, suppress(NarxsweepError):  # the lease then expires
                self._path.unlink(missing_ok=True)

    def write_file(self, path: Location, content: bytes) -> None:
        if self._has_lapsed():
            self._renew()
        path.write_bytes(content)

    def _wait_for_expiry(self) -> None:
        """Wait until the existing leases have expired. Raise NarxsweepError as soon as one is renewed."""
        first = renewals = (self._directory / LEASES).list_modification_times()
        deadline = time.time() + LEASE_DURATION + 1  # S3's times have a resolution of one second
        while renewals and time.time() < min(deadline, max(renewals.values()) + LEASE_DURATION + 1):
            raise_if_interrupted()
            time.sleep(RENEWAL_INTERVAL / 4)
            if (renewals := (self._directory / LEASES).list_modification_times()).items() - first.items():
                raise _create_conflict_error(self._directory)

    def _has_lapsed(self) -> bool:
        return time.time() - self._renewal_time > MAX_RENEWAL_AGE * LEASE_DURATION

    def _renew_periodically(self) -> None:
        while not self._is_released.wait(RENEWAL_INTERVAL):
            with suppress(NarxsweepError):  # `write_file` raises it once the lease has lapsed
                self._renew()

    def _renew(self) -> None:
        """After a lapse, take a new lease. A successor would have its own, or would have deleted the old one."""
        with self._renewal_lock:
            if self._is_released.is_set():
                return
            start_time = time.time()
            if not self._has_lapsed():
                self._path.write_bytes(b"lease")
            if self._has_lapsed():
                start_time, new_path = time.time(), self._directory / LEASES / uuid4().hex
                new_path.write_bytes(b"lease")
                if set((self._directory / LEASES).list_modification_times()) != {self._path, new_path}:
                    new_path.unlink()
                    raise NarxsweepError(
                        f"The lease on {self._directory} expired, and another sweep has taken it. Stored rows are "
                        "kept; run the same command to resume."
                    )
                old_path, self._path = self._path, new_path
                old_path.unlink()
            self._renewal_time = start_time
