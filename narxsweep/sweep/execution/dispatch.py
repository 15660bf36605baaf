"""Submitting a backlog's batches to an executor, and storing the results."""

import sys
import time
from collections import deque
from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, NamedTuple

import pyarrow as pa

from narxsweep.errors import NarxsweepError
from narxsweep.sweep.dependency_tracker import DependencyTracker
from narxsweep.sweep.execution.backlog import Backlog
from narxsweep.sweep.execution.executor import Executor, OutOfMemory, WorkerLost
from narxsweep.sweep.execution.worker import INDEXED_RUNS, make_reference_stub, make_run_stub
from narxsweep.sweep.interrupts import raise_if_interrupted
from narxsweep.sweep.jobs import Job, Reference, Report, Runs, get_job_size
from narxsweep.sweep.progress import Progress
from narxsweep.sweep.setting_columns import SettingColumns
from narxsweep.sweep.storage.schema import FAILED
from narxsweep.sweep.storage.sweep_record import SweepRecord
from narxsweep.sweep.storage.writing import DirectoryWriter
from narxsweep.utils.text import format_count

WRITE_INTERVAL = 0.5
SPLIT_COUNT = 8  # number of parts into which a batch is split when its worker dies
MAX_ATTEMPTS = 3  # for a single run, before it is stored as failed
MAX_OUT_OF_MEMORY_RUNS = 3  # consecutive runs killed for memory at concurrency 1, before the sweep aborts


class Batch(NamedTuple):
    jobs: list[Job]
    crash_count: int = 0
    concurrency: int = 1  # the concurrency limit when it was submitted


class Collector:
    """Buffers rows, and writes them at least every `WRITE_INTERVAL` seconds."""

    def __init__(
        self,
        writer: DirectoryWriter,
        columns: SettingColumns,
        progress: Progress,
        tracker: DependencyTracker,
        record: SweepRecord,
    ) -> None:
        self._tracker, self._record, self._has_new_dependencies = tracker, record, False
        self._writer, self._columns, self._progress = writer, columns, progress
        self._runs: list[pa.Table] = []
        self._problems: list[dict[str, Any]] = []
        self._last_write_time = time.monotonic()

    def add(self, runs: pa.Table, problems: list[dict[str, Any]]) -> None:
        self._runs.append(runs)
        self._problems += problems
        self._progress.advance(len(runs))

    def add_report(self, report: Report, is_same_machine: bool) -> None:
        self._has_new_dependencies |= self._tracker.add_hashes(report.dependencies, is_same_machine)
        self.add(report.runs, report.problems)

    def add_without_result(self, jobs: Iterable[Job], status: str, error: str) -> None:
        outcome = {"status": status, "error": error}
        for job in jobs:
            runs = [make_run_stub(job, seed) | outcome for seed in job.seeds.tolist()] if isinstance(job, Runs) else []
            problems = [make_reference_stub(job) | outcome] if isinstance(job, Reference) else []
            self.add(pa.Table.from_pylist(runs, INDEXED_RUNS), problems)

    def write_if_due(self) -> None:
        if time.monotonic() - self._last_write_time >= WRITE_INTERVAL:
            self.write()

    def write(self) -> None:
        # The buffers are cleared first: after an interrupt, rows are recomputed but never written twice.
        runs, problems, self._runs, self._problems = self._runs, self._problems, [], []
        if self._has_new_dependencies:  # before the rows that depend on them
            self._tracker.update_record(self._record)
            self._writer.write_manifest()
            self._has_new_dependencies = False
        if problems:
            self._writer.add_problems(self._columns.build_problem_table(problems))
        if runs:
            self._writer.add_runs(self._columns.build_run_table(pa.concat_tables(runs, promote_options="default")))
        self._last_write_time = time.monotonic()


def dispatch(backlog: Backlog, executor: Executor, collector: Collector, progress: Progress) -> None:
    in_flight: dict[Future[Report], Batch] = {}
    retry_policy = _RetryPolicy(collector, progress)
    had_workers = True
    while True:
        raise_if_interrupted()
        n_workers = executor.count_workers()
        if bool(n_workers) != had_workers:
            had_workers = bool(n_workers)
            progress.note(
                "Workers have joined." if n_workers else "No worker is available; waiting for a node with CPUs."
            )
        while len(in_flight) < (slots := min(executor.count_slots(), retry_policy.max_concurrency)):
            batch = (
                retry_policy.retries.popleft() if retry_policy.retries else Batch(backlog.take_batch(max(n_workers, 1)))
            )
            if not batch.jobs:
                break
            in_flight[executor.submit(batch.jobs)] = batch._replace(concurrency=min(slots, max(n_workers, 1)))
        if not in_flight:
            return
        for future in wait(in_flight, WRITE_INTERVAL, FIRST_COMPLETED).done:
            batch = in_flight.pop(future)
            try:
                report = executor.get_result(future)
            except WorkerLost as error:
                retry_policy.add(batch, error)
                continue
            collector.add_report(report, executor.is_on_this_machine)
            if report.interrupted:
                raise KeyboardInterrupt
            retry_policy.out_of_memory_count = 0
            _record_completion(backlog, batch.jobs, report)
        for algorithm, text in executor.poll_slow_runs().items():
            progress.note_slow_run(algorithm, text)
        collector.write_if_due()


class _RetryPolicy:
    """Retries, splits or fails the batches whose workers died."""

    def __init__(self, collector: Collector, progress: Progress) -> None:
        self._collector, self._progress = collector, progress
        self.retries: deque[Batch] = deque()
        self.max_concurrency = sys.maxsize
        self.out_of_memory_count = 0

    def add(self, batch: Batch, error: WorkerLost) -> None:
        if isinstance(error, OutOfMemory) and batch.concurrency > 1:  # Ray kills any task, not the one at fault
            if batch.concurrency // 2 < self.max_concurrency:
                self.max_concurrency = batch.concurrency // 2
                concurrency = format_count(self.max_concurrency, "batch", "batches")
                self._progress.note(
                    f"Ray stopped a worker because its node ran out of memory. Continuing with {concurrency} at once."
                )
            self.retries.append(batch)
        elif sum(map(get_job_size, batch.jobs)) > 1:
            self.retries.extendleft(map(Batch, _split_batch(batch.jobs)[::-1]))
        elif batch.crash_count + 1 < MAX_ATTEMPTS:
            self.retries.appendleft(batch._replace(crash_count=batch.crash_count + 1))
        elif isinstance(error, OutOfMemory):
            self.out_of_memory_count += 1
            reason = "Ray stopped the worker because its node ran out of memory, even with one run at a time."
            if self.out_of_memory_count >= MAX_OUT_OF_MEMORY_RUNS:
                raise NarxsweepError(f"{reason} Free some memory, or use executor=local. Finished runs are stored.")
            self._collector.add_without_result(batch.jobs, FAILED, reason)
        else:
            self._collector.add_without_result(batch.jobs, FAILED, f"The worker died {MAX_ATTEMPTS} times ({error}).")


def _record_completion(backlog: Backlog, jobs: list[Job], report: Report) -> None:
    for job, seconds, completed in zip(jobs, report.seconds, report.completed, strict=False):
        backlog.costs.record_timing(job, seconds / completed)
    last, completed = jobs[len(report.completed) - 1], report.completed[-1]
    unfinished = jobs[len(report.completed) :]
    if isinstance(last, Runs) and completed < len(last.seeds):
        unfinished.insert(0, last._replace(seeds=last.seeds[completed:]))
    backlog.requeue(unfinished)


def _split_batch(jobs: list[Job]) -> list[list[Job]]:
    single_jobs: list[Job] = []
    for job in jobs:
        single_jobs += [job._replace(seeds=seed) for seed in job.seeds[:, None]] if isinstance(job, Runs) else [job]
    step = -(-len(single_jobs) // SPLIT_COUNT)
    return [single_jobs[start : start + step] for start in range(0, len(single_jobs), step)]
