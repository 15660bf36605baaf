"""Garbage collector settings that avoid repeated scans of long-lived objects."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

GC_THRESHOLD = 100_000


def reduce_gc_frequency() -> None:
    """Raise the collection threshold for a CLI process, in which most objects live until exit."""
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # skips several full collections at interpreter shutdown


@contextmanager
def disable_garbage_collection() -> Iterator[None]:
    """Disable the garbage collector within the block.

    Importing, planning and compiling allocate many long-lived objects, which it would scan repeatedly.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
