"""Batches in the calling thread, where signals reach them and nothing outlives the sweep."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager

from narxsweep.errors import NarxsweepError
from narxsweep.sweep.execution.executor import Executor
from narxsweep.sweep.execution.worker import Worker
from narxsweep.sweep.interrupts import is_main_thread
from narxsweep.sweep.jobs import Job, Report
from narxsweep.sweep.plan import Plan
from narxsweep.sweep.progress import Progress
from narxsweep.utils.threads import limit_blas_threads


class LocalExecutor:
    description = "in this process"
    is_on_this_machine = True

    def __init__(self, plan: Plan, progress: Progress) -> None:
        self._plan = plan
        self._worker = Worker(plan.config.executor.time_limit, progress.note_slow_run, plan.config.observer)

    def count_workers(self) -> int:
        return 1

    def count_slots(self) -> int:
        return 1

    def submit(self, jobs: Sequence[Job]) -> Future[Report]:
        datasets = {source: self._plan.sources[source].load() for source in {job.problem.source for job in jobs}}
        future: Future[Report] = Future()
        future.set_result(self._worker.run_batch(jobs, datasets))
        return future

    def get_result(self, future: Future[Report]) -> Report:
        return future.result()

    def run_in_background(self, function: Callable[[], None]) -> None:
        pass  # this process is the only worker

    def poll_slow_runs(self) -> dict[str, str]:
        return {}  # the worker reports them itself, since the dispatcher is blocked while it runs


@contextmanager
def open_local_executor(plan: Plan, progress: Progress) -> Iterator[Executor]:
    if plan.config.executor.time_limit and not is_main_thread():
        raise NarxsweepError("In this process, executor.time_limit needs the main thread. Use executor=ray.")
    with limit_blas_threads():
        yield LocalExecutor(plan, progress)
