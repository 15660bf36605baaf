"""The interface between the dispatcher and an execution backend."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Protocol

from narxsweep.sweep.jobs import Job, Report


class WorkerLost(Exception):
    """The process that ran a batch died."""


class OutOfMemory(WorkerLost):
    """The process was killed because its node ran out of memory."""


class Executor(Protocol):
    description: str
    is_on_this_machine: bool

    def count_workers(self) -> int:
        """Return the number of batches that can currently run concurrently."""

    def count_slots(self) -> int:
        """Return the number of batches to keep in flight."""

    def submit(self, jobs: Sequence[Job]) -> Future[Report]: ...

    def get_result(self, future: Future[Report]) -> Report:
        """Return the batch's report. Raise WorkerLost if its process died."""

    def run_in_background(self, function: Callable[[], None]) -> None:
        """Start `function` on a spare worker, if there is one. Completion is not guaranteed."""

    def poll_slow_runs(self) -> dict[str, str]:
        """Return a message for each algorithm that has a slow run in progress."""
