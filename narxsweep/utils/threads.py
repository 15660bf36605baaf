"""Running tasks on threads, and limiting BLAS to one thread.

The number of BLAS threads changes LAPACK's rounding, and so could change a result. On the tall, narrow
blocks that are factored here, BLAS's own threads are also slower.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loaded first, so that the controller finds SciPy's BLAS too)
from threadpoolctl import LibController, ThreadpoolController

MAX_THREADS = 16

_ACCELERATE_PATH = "/System/Library/Frameworks/Accelerate.framework/Accelerate"
_ACCELERATE_SINGLE_THREADED = 1

_lock = threading.Lock()
_saved_thread_counts: list[list[int]] = []  # a stack of per-library counts, one entry per active caller


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is process-wide, so the last caller to exit restores the original counts."""
    with _lock:
        _saved_thread_counts.append([library.num_threads for library in _get_libraries()])
        _set_thread_counts([1] * len(_get_libraries()))
    try:
        with _limit_accelerate():
            yield
    finally:
        with _lock:
            counts = _saved_thread_counts.pop()
            if not _saved_thread_counts:
                _set_thread_counts(counts)


@contextmanager
def _limit_accelerate() -> Iterator[None]:
    """Limit Apple's Accelerate, which threadpoolctl does not support, with its thread-local setting (macOS 15+)."""
    if not hasattr(library := _load_accelerate(), "BLASSetThreading"):
        yield
        return
    previous = library.BLASGetThreading()
    library.BLASSetThreading(_ACCELERATE_SINGLE_THREADED)
    try:
        yield
    finally:
        library.BLASSetThreading(previous)


@cache
def _load_accelerate() -> Any:
    with suppress(OSError):
        return ctypes.CDLL(_ACCELERATE_PATH) if sys.platform == "darwin" else None
    return None


@cache
def _get_libraries() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_thread_counts(counts: list[int]) -> None:
    for library, count in zip(_get_libraries(), counts, strict=True):
        # In threadpoolctl 3.8, OpenBLAS's public setter silently ignores every thread but the first to call it.
        getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


def count_threads() -> int:
    """Return the number of usable cores. Ray sets `OMP_NUM_THREADS` to 1 in a worker, which has one core."""
    return 1 if os.environ.get("OMP_NUM_THREADS") == "1" else min(os.process_cpu_count() or 1, MAX_THREADS)


@contextmanager
def create_thread_map(is_parallel: bool = True) -> Iterator[Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]]:
    """Yield a function that maps independent tasks to a list, on one thread per core if `is_parallel`."""
    if not is_parallel or (n_threads := count_threads()) < 2:
        yield lambda function, tasks: list(map(function, tasks))
        return
    pool = ThreadPoolExecutor(n_threads)
    try:
        yield lambda function, tasks: list(pool.map(function, tasks))
    finally:
        pool.shutdown(cancel_futures=True)
