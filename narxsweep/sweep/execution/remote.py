"""The function that Ray's workers call. It imports little until it has checked their libraries."""

from functools import lru_cache
from typing import Any, NamedTuple

from narxsweep.errors import NarxsweepError
from narxsweep.sweep.versions import get_numerical_versions
from narxsweep.utils.garbage import disable_garbage_collection


class Session(NamedTuple):
    """What every batch of one sweep shares. The `key` is new for each sweep."""

    key: str
    time_limit: float | None


def run_remotely(expected: dict[str, str], session: Session, jobs: bytes, sources: list[int], *datasets: Any) -> Any:
    for name, version in get_numerical_versions().items():
        if version.split(".")[:2] != expected[name].split(".")[:2]:
            raise NarxsweepError(
                f"A worker has {name} {version}, but this machine has {expected[name]}. All nodes must match."
            )
    with disable_garbage_collection():  # the first batch imports a great deal
        from ray import cloudpickle

        from narxsweep.utils.threads import limit_blas_threads

        worker = _get_worker(session)
    with limit_blas_threads():
        return worker.run_batch(cloudpickle.loads(jobs), dict(zip(sources, datasets, strict=True)))


@lru_cache(maxsize=1)  # a Ray worker runs one task at a time, and may serve one sweep after another
def _get_worker(session: Session) -> Any:
    from ray.experimental.internal_kv import _internal_kv_put

    from narxsweep.sweep.config.targets import escape_surrogates
    from narxsweep.sweep.execution.worker import Worker

    # A running task cannot return a value, so it writes its message to the cluster's key-value store.
    return Worker(
        session.time_limit, lambda name, text: _internal_kv_put(f"{session.key}/{name}", escape_surrogates(text))
    )
