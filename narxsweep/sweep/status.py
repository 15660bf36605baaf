"""A sweep's progress, read from its results directory on any machine."""

import time
from typing import NamedTuple

import pyarrow.compute as pc

from narxsweep.sweep.planned_runs import RUN_KEYS, PlannedRuns
from narxsweep.sweep.storage.location import Location, map_paths
from narxsweep.sweep.storage.locking import is_being_written
from narxsweep.sweep.storage.parts import list_part_paths, read_with_retry
from narxsweep.sweep.storage.reading import StoredTables, find_sweep_record
from narxsweep.sweep.storage.schema import FAILED
from narxsweep.utils.text import format_count

UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}


class Status(NamedTuple):
    """One sweep's run counts. While it is running, `rate` is the runs per second since it was last started."""

    name: str
    planned: int
    done: int
    failed: int
    is_running: bool
    rate: float | None
    seconds_since_last_row: float | None

    @property
    def left(self) -> int:
        return self.planned - self.done - self.failed

    def format_sentences(self) -> list[str]:
        state = "is running" if self.is_running else "has stopped" if self.left else "has finished"
        counts = (
            f"{self.done:,} of {format_count(self.planned, 'run')} done, {self.failed:,} failed, {self.left:,} left"
        )
        sentences = [f"{self.name} {state}: {counts}."]
        if self.rate:
            unit = next((unit for unit, seconds in UNITS.items() if self.rate * seconds >= 10), "day")
            rate = f"{format_count(self.rate * UNITS[unit], 'run')} per {unit}"
            sentences.append(f"At {rate}, it needs about {_format_duration(self.left / self.rate)} more.")
        if self.seconds_since_last_row is not None:
            sentences.append(
                f"The directory's last row was stored {_format_duration(self.seconds_since_last_row)} ago."
            )
        if not self.is_running and (self.left or self.failed):
            sentences.append("The same run command computes the remaining runs, and retries the failed ones.")
        return sentences


def read_sweep_status(directory: Location, name: str | None = None) -> Status:
    """Return the status of the sweep `name`, or by default of the directory's latest sweep."""
    is_locked, stored = is_being_written(directory), StoredTables(directory)
    sweep = stored.sweeps[-1] if name is None else find_sweep_record(directory, name)
    planned = PlannedRuns(sweep.problems, list(sweep.variants), sweep.blocks)
    runs = stored.read_runs([*RUN_KEYS, "status"])
    sweep_runs = runs.filter(planned.get_run_indices(runs) >= 0)
    failed = pc.sum(pc.equal(sweep_runs["status"], FAILED), min_count=0).as_py()
    done, now = len(sweep_runs) - failed, time.time()
    is_running = is_locked and sweep == stored.sweeps[-1]
    rate = (done - sweep.already_stored) / (now - sweep.started) if is_running else 0
    write_times = read_with_retry(
        directory, lambda: map_paths(lambda part: part.stat().st_mtime, list_part_paths(directory / "runs"))
    )
    idle_seconds = max(now - max(write_times), 0) if write_times else None
    return Status(sweep.name, len(planned), done, failed, is_running, rate if rate > 0 else None, idle_seconds)


def _format_duration(seconds: float) -> str:
    unit = next((unit for unit in reversed(UNITS) if seconds >= 2 * UNITS[unit]), "second")
    return format_count(round(seconds / UNITS[unit]), unit)
