"""The jobs that the driver sends to a worker, and the report that it returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from narxsweep.search.run import compute_stream_key
from narxsweep.sweep.config.options import Choice
from narxsweep.utils.arrays import Ints


@dataclass(frozen=True, eq=False)
class ProblemSpec:
    """A problem's definition. Its data is sent separately.

    Without a `criterion` it is a task alone, and `terms` only determine which rows are usable.
    """

    index: int
    id: str
    design_id: str
    source: int  # index into `Plan.sources`
    terms: Choice
    preprocessing: Choice
    criterion: Choice | None
    noise_model: str | None
    init_window: int | None  # as the user set it
    window: int  # the effective value, or 0 if the candidates' largest lag is that long
    task_id: str
    n_candidates: int
    n_rows: int
    realisation_key: int  # mixed into the random streams of its runs


@dataclass(frozen=True, eq=False)
class Variant:
    """An algorithm or an estimator with one value for each setting. With a problem and a seed, it is a run."""

    index: int
    id: str
    method: Choice
    refine: bool | None
    budget: int | None
    config: dict[str, Any]  # as it is stored

    @property
    def is_search(self) -> bool:
        """True if `method` is an algorithm of the `polynomial` estimator."""
        return "algorithm" in self.config

    @cached_property
    def stream_key(self) -> int:
        return compute_stream_key(self.method.name, self.method.record["settings"])


class Runs(NamedTuple):
    problem: ProblemSpec
    variant: Variant
    seeds: Ints


class Reference(NamedTuple):
    """A job that finds a problem's optimum, and certifies it if `nodes` suffices."""

    problem: ProblemSpec
    nodes: int


Job = Runs | Reference


def get_job_size(job: Job) -> int:
    return len(job.seeds) if isinstance(job, Runs) else 1


class Report(NamedTuple):
    """A batch's rows, with problems and variants as indices."""

    runs: pa.Table
    problems: list[dict[str, Any]]
    seconds: list[float]  # spent on each job that was begun
    completed: list[int]  # how much of each such job was done
    dependencies: dict[str, dict[str, str]]  # by code hash, those that this worker has not reported before
    interrupted: bool = False  # by Ctrl-C; the rows are then those that were finished before it
