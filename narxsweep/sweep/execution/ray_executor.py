"""Batches as Ray tasks. Ray itself is imported by `ray_session`, once the environment is set."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any
from uuid import uuid4

from narxsweep.errors import NarxsweepError
from narxsweep.sweep.config.targets import describe_error
from narxsweep.sweep.execution.executor import Executor, OutOfMemory, WorkerLost
from narxsweep.sweep.execution.ray_session import Connection, open_ray_session
from narxsweep.sweep.execution.remote import Session, run_remotely
from narxsweep.sweep.jobs import Job, Report
from narxsweep.sweep.plan import TRACKED_GROUPS, Plan
from narxsweep.sweep.versions import get_numerical_versions
from narxsweep.utils.text import format_count

POLL_INTERVAL = 1.0
MAX_INLINE_BYTES = 100_000  # larger data goes to each node once, through the object store


class RayExecutor:
    def __init__(self, plan: Plan, connection: Connection) -> None:
        import ray
        from ray.experimental import internal_kv

        self._plan, self._ray, self._key_value_store, self._max_workers = (
            plan,
            ray,
            internal_kv,
            plan.config.executor.workers,
        )
        self._session = Session(f"narxsweep/{uuid4().hex}", plan.config.executor.time_limit)
        # The driver splits and retries a lost batch itself, so that one crashing run cannot fail the others.
        self._task = ray.remote(num_cpus=1, max_retries=0, runtime_env=connection.task_environment)(run_remotely)
        self._get_dataset = lru_cache(maxsize=16)(self._prepare_dataset)
        self._unfinished: dict[Future[Report], Any] = {}
        self._cpus, self._cpu_poll_time, self._message_poll_time = 0, -POLL_INTERVAL, time.monotonic()
        self.description = f"{connection.description}, {format_count(self.count_workers(), 'worker')}"
        self.is_on_this_machine = connection.is_private

    def count_workers(self) -> int:
        if time.monotonic() - self._cpu_poll_time >= POLL_INTERVAL:  # nodes may join or leave
            self._cpus, self._cpu_poll_time = int(self._ray.cluster_resources().get("CPU", 0)), time.monotonic()
        return min(self._cpus, self._max_workers or self._cpus)

    def count_slots(self) -> int:
        # Queued batches keep workers busy, and signal demand to an autoscaler.
        return self.count_workers() if self.count_workers() < self._cpus else 2 * max(self._cpus, 1)

    def submit(self, jobs: Sequence[Job]) -> Future[Report]:
        sources = list({job.problem.source for job in jobs})
        task = self._task.remote(
            get_numerical_versions(), self._session, _serialise(jobs), sources, *map(self._get_dataset, sources)
        )
        self._unfinished[future := task.future()] = task
        return future

    def get_result(self, future: Future[Report]) -> Report:
        errors = self._ray.exceptions
        del self._unfinished[future]
        try:
            return future.result()
        except errors.RayTaskError as error:
            if not isinstance(error.cause, errors.RayError):
                raise NarxsweepError(f"The workers cannot run this sweep. {describe_error(error.cause)}") from None
            raise WorkerLost(type(error.cause).__name__) from None
        except errors.RuntimeEnvSetupError as error:
            raise NarxsweepError(f"The workers could not receive narxsweep. {describe_error(error)}") from None
        except errors.OutOfMemoryError:
            raise OutOfMemory from None
        except errors.RayError as error:
            raise WorkerLost(type(error).__name__) from None

    def run_in_background(self, function: Callable[[], None]) -> None:
        if self.count_workers() > 1:
            self._background_task = self._ray.remote(max_retries=0)(_call).remote(
                function
            )  # Ray would print a dropped task's error

    def poll_slow_runs(self) -> dict[str, str]:
        messages = {}
        if time.monotonic() - self._message_poll_time >= POLL_INTERVAL:
            self._message_poll_time = time.monotonic()
            for key in self._key_value_store._internal_kv_list(self._session.key):
                messages[key.decode().rpartition("/")[2]] = self._key_value_store._internal_kv_get(key).decode()
                self._key_value_store._internal_kv_del(key)
        return messages

    def cancel(self) -> None:
        for task in self._unfinished.values():
            self._ray.cancel(task, force=True)

    def _prepare_dataset(self, source: int) -> Any:
        dataset = self._plan.sources[source].load()
        return self._ray.put(dataset) if dataset.signals.values.nbytes > MAX_INLINE_BYTES else dataset


@contextmanager
def open_ray_executor(plan: Plan, address: str | None) -> Iterator[Executor]:
    options = [option for group in TRACKED_GROUPS for option in plan.config.options[group] if option.code]
    with open_ray_session(address, plan.config.executor.workers) as connection, ExitStack() as stack:
        from ray import cloudpickle

        names = {name for option in options if option.code for name in option.code.sources} & sys.modules.keys()
        for name in names - cloudpickle.cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module := sys.modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        _serialise({option.component for option in options})  # fails before anything is written
        executor = RayExecutor(plan, connection)
        if connection.outlives_sweep:
            stack.callback(executor.cancel)
        yield executor


def _call(function: Callable[[], None]) -> None:
    function()


def _serialise(value: object) -> bytes:
    from ray import cloudpickle

    try:
        return cloudpickle.dumps(value)
    except Exception as error:
        raise NarxsweepError(f"Your component cannot be sent to Ray's workers. {describe_error(error)}") from error
