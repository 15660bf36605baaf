"""Job durations: estimated from problem size, then corrected by measured timings."""

import numpy as np

from narxsweep.search.algorithms.exact import Exact
from narxsweep.search.kernels.scorer import MEMO_BITS
from narxsweep.search.objectives import SOLVE_WORK, Objective
from narxsweep.sweep.config.options import Choice
from narxsweep.sweep.execution.reference_search import MIN_NODES, WIDE_THRESHOLD
from narxsweep.sweep.jobs import Job, ProblemSpec, Reference, Variant
from narxsweep.sweep.plan import Plan
from narxsweep.utils.arrays import Floats

RUN_SECONDS = 2e-4
UNKNOWN_RUN_SECONDS = 0.1  # for a user's algorithm, until one run has been timed
ESTIMATOR_RUN_SECONDS = 0.3  # likewise
NODE_SECONDS = 6e-8

# Certifying may take this share of the time of a problem's runs, and any sweep may spend a second on it.
REFERENCE_SHARE = 0.25
MIN_SWEEP_NODES = 16_000_000
MAX_WIDE_NODES = 80_000_000  # where only proofs up to a size succeed, each further size costs many times more


class Costs:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._algorithms = [variant.method.build() for variant in plan.variants]
        self._variant_seconds: dict[tuple[int, int, int], Floats] = {}
        self._objectives: dict[Choice, Objective] = {}
        self._ratios: dict[object, float] = {}

    def estimate_variant_seconds(self, problem: ProblemSpec) -> Floats:
        """Return the seconds for one run of each variant. It uses no timings, so it is machine-independent."""
        if problem.criterion is None:
            return np.array([0.0 if variant.is_search else ESTIMATOR_RUN_SECONDS for variant in self._plan.variants])
        shape = problem.n_candidates, problem.n_rows, self._get_objective(problem).estimate_work(problem.n_rows)
        if shape not in self._variant_seconds:
            self._variant_seconds[shape] = np.array(
                [self._estimate_run_seconds(variant, *shape) for variant in self._plan.variants]
            )
        return self._variant_seconds[shape]

    def choose_reference_nodes(self, problem: ProblemSpec) -> int:
        if problem.criterion is None:
            return 1  # a task alone has no reference to search for
        if self._plan.config.reference_nodes:
            return self._plan.config.reference_nodes
        if problem.n_candidates <= MEMO_BITS and not self._get_objective(problem).is_bounded_by_sse:
            return Exact.max_nodes  # enough to enumerate every subset
        seeds = self._plan.n_runs / (len(self._plan.problems) * len(self._plan.variants))  # on average
        share = REFERENCE_SHARE * self.estimate_variant_seconds(problem).sum() * seeds / NODE_SECONDS
        max_nodes = MAX_WIDE_NODES if problem.n_candidates > WIDE_THRESHOLD else Exact.max_nodes
        return int(min(max(share, MIN_SWEEP_NODES / len(self._plan.problems), MIN_NODES), max_nodes))

    def estimate_prior_seconds(self, job: Job) -> float:
        if not isinstance(job, Reference):
            return self.estimate_variant_seconds(job.problem)[job.variant.index]
        size, rows = job.problem.n_candidates, job.problem.n_rows
        return 2e-3 + 1e-10 * rows * size**2 + 3e-7 * size**2 + NODE_SECONDS * min(job.nodes, 1.5 ** min(size, 99))

    def estimate_seconds(self, job: Job) -> float:
        """Return the seconds for one of a job's runs, corrected by the timings of the most similar jobs."""
        return self.estimate_prior_seconds(job) * next(
            (self._ratios[key] for key in _list_similarity_keys(job) if key in self._ratios), 1.0
        )

    def record_timing(self, job: Job, seconds_per_run: float) -> None:
        ratio = seconds_per_run / self.estimate_prior_seconds(job)
        for key in _list_similarity_keys(job):
            # A geometric mean, since a worker's first job includes import time.
            self._ratios[key] = (self._ratios.get(key, min(ratio, 1.0)) * ratio) ** 0.5

    def _get_objective(self, problem: ProblemSpec) -> Objective:
        assert problem.criterion is not None
        if problem.criterion not in self._objectives:
            self._objectives[problem.criterion] = problem.criterion.build()
        return self._objectives[problem.criterion]

    def _estimate_run_seconds(self, variant: Variant, n_candidates: int, n_rows: int, work: int) -> float:
        algorithm = self._algorithms[variant.index]
        if not variant.is_search:
            return 0.0
        if not hasattr(algorithm, "expected_evaluations"):
            return UNKNOWN_RUN_SECONDS
        evaluations = min(algorithm.expected_evaluations(n_candidates), variant.budget or np.inf)
        solve_seconds = (
            6e-8 if n_candidates <= MEMO_BITS else 3e-7 + 4e-12 * n_candidates**2 * min(n_candidates, n_rows)
        )
        solve_seconds += (work - SOLVE_WORK) * NODE_SECONDS * (n_candidates > MEMO_BITS)
        return RUN_SECONDS + evaluations * getattr(algorithm, "evaluation_seconds", solve_seconds)


def _list_similarity_keys(job: Job) -> list[object]:
    size = job.problem.n_candidates
    if isinstance(job, Reference):
        return [size]
    return [(job.variant.index, size), (job.variant.method.name, size)]
