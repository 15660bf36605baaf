"""The latest state of a results directory, shared by all requests."""

import threading
import time
from contextlib import suppress
from typing import NamedTuple

from narxsweep.analysis.filtering import FilteredRuns
from narxsweep.errors import NarxsweepError
from narxsweep.sweep.status import Status, read_sweep_status
from narxsweep.sweep.storage.location import Location
from narxsweep.sweep.storage.locking import is_being_written
from narxsweep.sweep.storage.manifest import has_sweeps
from narxsweep.sweep.storage.parts import list_part_paths

MIN_RELOAD_INTERVAL = 2.0  # seconds
MAX_LOADING_SHARE = 0.2  # of the time, while a sweep is running


class Snapshot(NamedTuple):
    """`runs` is None until the directory has a row. `version` changes whenever the snapshot does."""

    version: int
    status: Status | None = None
    runs: FilteredRuns | None = None


class Source:
    """Hold `lock` while using a snapshot: neither its caches nor matplotlib are thread-safe."""

    def __init__(self, directory: Location) -> None:
        self.directory, self.lock = directory, threading.RLock()
        self._snapshot, self._next_check_time = Snapshot(0), 0.0
        self._signature: object = None

    def preload(self) -> None:
        with self.lock, suppress(NarxsweepError, OSError):  # the first request reports the error
            self.get_snapshot()

    def get_snapshot(self, refresh: bool = False) -> Snapshot:
        """Return the snapshot. With `refresh`, it is first loaded again if the directory has changed."""
        if self._signature is None or (refresh and time.monotonic() >= self._next_check_time):
            start_time = time.monotonic()
            paths = [list_part_paths(self.directory / table) for table in ("runs", "problems")]
            has_sweep = has_sweeps(self.directory)
            if (signature := (paths, has_sweep, is_being_written(self.directory))) != self._signature:
                self._signature, self._snapshot = None, Snapshot(self._snapshot.version + 1)  # frees the old columns
                if has_sweep:
                    runs = FilteredRuns(self.directory) if paths[0] else None
                    status = read_sweep_status(self.directory)
                    self._snapshot = Snapshot(self._snapshot.version, status, runs if runs else None)
                self._signature = signature
            interval = (time.monotonic() - start_time) / MAX_LOADING_SHARE
            self._next_check_time = start_time + max(MIN_RELOAD_INTERVAL, interval)
        return self._snapshot
