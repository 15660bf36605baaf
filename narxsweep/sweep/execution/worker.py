"""Running a batch of jobs, in the driver's process or in a Ray worker."""

import copy
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import pyarrow as pa

from narxsweep.data.signals import Dataset
from narxsweep.search.algorithms.exact import Exact
from narxsweep.search.design import Design
from narxsweep.sweep.config.targets import describe_error
from narxsweep.sweep.execution import run_timer
from narxsweep.sweep.execution.estimator_rows import compute_estimator_row
from narxsweep.sweep.execution.result_rows import (
    SummaryCache,
    build_problem,
    compute_reference_row,
    compute_run_row,
    describe_task,
)
from narxsweep.sweep.identity import compute_run_id
from narxsweep.sweep.interrupts import raise_if_interrupted
from narxsweep.sweep.jobs import Job, ProblemSpec, Reference, Report, Runs
from narxsweep.sweep.storage.result_columns import RUN_RESULT
from narxsweep.sweep.storage.schema import FAILED, OK, RECORDED_PREFIX
from narxsweep.sweep.user_code.importing import UserModules
from narxsweep.sweep.user_code.observer import ReadObserver
from narxsweep.sweep.user_code.snapshot import UserCode

BATCH_TIME_LIMIT = 3.0  # seconds; unfinished jobs are requeued after this timeout
MAX_CACHE_ENTRIES = 6
INDEXED_RUNS = RUN_RESULT.append(pa.field("problem", pa.int64())).append(pa.field("variant", pa.int64()))


class Worker:
    """Runs batches of one sweep in one thread. Its cached problems and their scratch memory are not shared.

    Parameters
    ----------
    time_limit : float or None
        Timeout of a run, in seconds.
    on_slow_run : callable
        Called with the algorithm's name and a message when a run exceeds `run_timer.SLOW_SECONDS`.
    observer : ReadObserver or None, default None
        The driver's observer, if this worker runs in the driver's process.
    """

    def __init__(
        self, time_limit: float | None, on_slow_run: Callable[[str, str], object], observer: ReadObserver | None = None
    ) -> None:
        self._observer = observer or ReadObserver(UserModules())
        self._reported: dict[str, dict[str, str]] = {}
        self._timer, self._on_slow_run = run_timer.RunTimer(time_limit), on_slow_run
        self._cache: OrderedDict[str, Any] = OrderedDict()

    def run_batch(self, jobs: Sequence[Job], datasets: dict[int, Dataset]) -> Report:
        """Run `jobs` in order, until all finish or `BATCH_TIME_LIMIT` elapses. An exception becomes a failed row."""
        codes, namespace = _list_user_code(jobs), self._observer.modules
        for code in codes:
            namespace.sources |= code.sources
            namespace.directories = code.directories
        with self._observer.activate() if codes else nullcontext():
            report = self._run_jobs(jobs, datasets)
            for code in codes:
                reported = self._reported.setdefault(code.hash, {})
                report.dependencies[code.hash] = dict(
                    self._observer.collect_hashes(code.modules).items() - reported.items()
                )
                reported |= report.dependencies[code.hash]
        return report

    def _run_jobs(self, jobs: Sequence[Job], datasets: dict[int, Dataset]) -> Report:
        runs: list[dict[str, Any]] = []
        problems, seconds, completed, interrupted = [], [], [], False
        deadline = time.perf_counter() + BATCH_TIME_LIMIT
        try:
            with self._timer.install():
                for job in jobs:
                    start_time, previous_count, dataset = time.perf_counter(), len(runs), datasets[job.problem.source]
                    if isinstance(job, Reference):
                        problems.append(
                            make_reference_stub(job) | self._call_guarded(self._compute_reference, job, dataset)
                        )
                    else:
                        for seed in job.seeds.tolist():
                            runs.append(
                                make_run_stub(job, seed) | self._call_guarded(self._compute_run, job, seed, dataset)
                            )
                            if time.perf_counter() > deadline:
                                break
                    seconds.append(time.perf_counter() - start_time)
                    completed.append(len(runs) - previous_count or 1)
                    if time.perf_counter() > deadline:
                        break
        except KeyboardInterrupt:
            interrupted = True
        recorded = dict.fromkeys(name for row in runs for name in row.get("recorded", ()))
        table = pa.Table.from_pylist(runs, INDEXED_RUNS)
        for name in recorded:
            values = pa.array([row.get("recorded", {}).get(name) for row in runs], pa.float64())
            table = table.append_column(RECORDED_PREFIX + name, values)
        return Report(table, problems, seconds, completed, {}, interrupted)

    def _call_guarded(self, function: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
        self._timer.has_expired = False
        try:
            row = function(*arguments) | {"status": OK}
        except (Exception, SystemExit, run_timer.TimeLimitReached) as error:  # users' code runs here
            row = {"status": FAILED, "error": describe_error(error)}
        raise_if_interrupted()
        if self._timer.has_expired:
            self._cache.clear()  # the interrupt may have left cached objects in an inconsistent state
            return {"status": FAILED, "error": f"The run was stopped at the time limit of {self._timer.limit:g} s."}
        return row

    def _compute_run(self, job: Runs, seed: int, dataset: Dataset) -> dict[str, Any]:
        if job.variant.is_search:
            compute_row = partial(compute_run_row, self._get_summaries(job.problem, dataset))
        else:
            compute_row = partial(compute_estimator_row, self._get_design(job.problem, dataset))
        try:
            self._timer.start(lambda: self._report_slow_run(job, seed))
            return compute_row(job.variant, job.variant.stream_key ^ job.problem.realisation_key, seed)
        finally:
            self._timer.stop()

    def _compute_reference(self, job: Reference, dataset: Dataset) -> dict[str, Any]:
        if job.problem.criterion is None:
            return describe_task(self._get_design(job.problem, dataset))
        return compute_reference_row(self._get_summaries(job.problem, dataset), job.nodes)

    def _report_slow_run(self, job: Runs, seed: int) -> None:
        algorithm = job.variant.method
        settings = "".join(f", {name}={value}" for name, value in algorithm.record["settings"].items())
        hint = "" if self._timer.limit else " To stop such runs, set executor.time_limit, in seconds."
        run_id = compute_run_id(job.problem.id, job.variant.id, seed)
        self._on_slow_run(
            algorithm.name,
            f"Run {run_id} ({algorithm.name}{settings}, seed {seed}, problem "
            f"{job.problem.id}) is still running after {run_timer.SLOW_SECONDS:g} s.{hint}",
        )

    def _get_design(self, spec: ProblemSpec, dataset: Dataset) -> Design:
        def create_design() -> Design:
            # Arrays from Ray's object store are read-only, a type for which no kernel is compiled.
            return Design.from_dataset(
                copy.deepcopy(dataset), spec.terms.build(), spec.preprocessing.build(), spec.window
            )

        return self._get_cached(spec.design_id, create_design)

    def _get_summaries(self, spec: ProblemSpec, dataset: Dataset) -> SummaryCache:
        def create_summaries() -> SummaryCache:
            assert spec.criterion is not None
            return SummaryCache(build_problem(self._get_design(spec, dataset), spec.criterion, spec.noise_model))

        return self._get_cached(spec.id, create_summaries)

    def _get_cached(self, key: str, create: Callable[[], Any]) -> Any:
        """Return an entry of the LRU cache of designs and problems, whose jobs are consecutive in the plan."""
        if key not in self._cache:
            self._cache[key] = create()
            if len(self._cache) > MAX_CACHE_ENTRIES:
                self._cache.popitem(last=False)
        self._cache.move_to_end(key)
        return self._cache[key]


def make_run_stub(job: Runs, seed: int) -> dict[str, Any]:
    identity = compute_run_id(job.problem.id, job.variant.id, seed)
    return {"run_id": identity, "problem": job.problem.index, "variant": job.variant.index, "seed": seed}


def make_reference_stub(job: Reference) -> dict[str, Any]:
    search = {"reference_nodes": job.nodes, "reference_revision": Exact.revision}
    return {"problem": job.problem.index, "certified": False} | search


def _list_user_code(jobs: Sequence[Job]) -> list[UserCode]:
    codes = {choice.code for job in jobs for choice in (job.problem.preprocessing, job.problem.criterion) if choice}
    codes |= {job.variant.method.code for job in jobs if isinstance(job, Runs)}
    return [code for code in codes if code]
