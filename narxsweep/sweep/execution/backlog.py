"""A plan's remaining jobs, divided into batches of about equal cost."""

from collections import deque
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from narxsweep.search.algorithms.exact import Exact
from narxsweep.sweep.execution.costs import Costs
from narxsweep.sweep.jobs import Job, Reference, Runs, get_job_size
from narxsweep.sweep.plan import Plan
from narxsweep.sweep.planned_runs import RUN_KEYS
from narxsweep.sweep.storage.parts import Part
from narxsweep.sweep.storage.reading import select_best_problem_rows
from narxsweep.sweep.storage.schema import FAILED

MIN_BATCH_SECONDS, MAX_BATCH_SECONDS = 0.1, 1.0  # seconds
TARGET_BATCHES_PER_SECOND = 200  # a large cluster gets longer batches, so that the driver handles about this many
MAX_JOBS = 2000


class Backlog:
    def __init__(self, plan: Plan, run_parts: list[Part], problem_rows: pa.Table | None) -> None:
        self.plan, self.costs = plan, Costs(plan)
        self._missing = plan.runs.find_missing(part.read(RUN_KEYS) for part in run_parts)
        self._references = self._list_missing_references(problem_rows)
        self.n_runs = int(self._missing.sum())
        counts = zip(plan.problems, plan.runs.counts(self._missing), strict=True)
        self.seconds = sum(float(count @ self.costs.estimate_variant_seconds(problem)) for problem, count in counts)
        self.seconds += sum(map(self.costs.estimate_seconds, self._references.values()))
        self._requeued: deque[Job] = deque()
        self._unstarted = self._iterate_jobs(diverged=False)

    @property
    def is_empty(self) -> bool:
        return self.n_runs == 0 and not self._references

    def iterate_diverged_jobs(self) -> Iterator[Job]:
        """Yield the jobs on realisations that diverged."""
        return self._iterate_jobs(diverged=True)

    def take_batch(self, n_workers: int) -> list[Job]:
        """Return the next batch. Batches shrink toward the end, so that workers finish together."""
        max_seconds = MAX_BATCH_SECONDS * min(max(n_workers / TARGET_BATCHES_PER_SECOND, 1), 2.5)
        remaining_seconds = target_seconds = min(max(self.seconds / (8 * n_workers), MIN_BATCH_SECONDS), max_seconds)
        batch: list[Job] = []
        while remaining_seconds > 0 and len(batch) < MAX_JOBS and (job := self._pop_job()):
            run_seconds = self.costs.estimate_seconds(job)
            if batch and run_seconds > max(
                remaining_seconds, target_seconds / 2
            ):  # a long job would delay the short ones
                self._requeued.appendleft(job)
                break
            if isinstance(job, Runs) and len(job.seeds) > (count := int(remaining_seconds / run_seconds) + 1):
                self._requeued.appendleft(job._replace(seeds=job.seeds[count:]))
                job = job._replace(seeds=job.seeds[:count])
            batch.append(job)
            remaining_seconds -= run_seconds * get_job_size(job)
            self.seconds -= self.costs.estimate_prior_seconds(job) * get_job_size(job)
        return batch

    def requeue(self, jobs: list[Job]) -> None:
        self._requeued.extendleft(reversed(jobs))
        self.seconds += sum(self.costs.estimate_prior_seconds(job) * get_job_size(job) for job in jobs)

    def _pop_job(self) -> Job | None:
        return self._requeued.popleft() if self._requeued else next(self._unstarted, None)

    def _iterate_jobs(self, diverged: bool) -> Iterator[Job]:
        for problem in self.plan.problems:
            if (self.plan.sources[problem.source].error is not None) == diverged:
                if problem.id in self._references:
                    yield self._references[problem.id]
                variants, seeds = self.plan.runs.select_problem_runs(problem.index, self._missing)
                starts = np.flatnonzero(np.diff(variants, prepend=-1)).tolist()
                for start, stop in pairwise([*starts, len(seeds)]):
                    yield Runs(problem, self.plan.variants[variants[start]], seeds[start:stop])

    def _list_missing_references(self, stored: pa.Table | None) -> dict[str, Reference]:
        """Return a job for each problem with no current reference, or an uncertified one and twice its node budget."""
        references = {p.id: Reference(p, self.costs.choose_reference_nodes(p)) for p in self.plan.problems}
        keys = ["problem_id", "status", "certified", "reference_nodes", "reference_revision"]
        for row in select_best_problem_rows(stored.select(keys)).to_pylist() if stored else []:
            is_current = row["status"] != FAILED and (row["reference_revision"] or 0) >= Exact.revision
            if (job := references.get(row["problem_id"])) and is_current:
                if row["certified"] or job.nodes < 2 * row["reference_nodes"]:
                    del references[row["problem_id"]]
        return references
