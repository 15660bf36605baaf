"""Progress messages of a long fit, through the `narxsweep` logger.

A background thread reports on every running fit, so that messages also appear during one long compiled loop.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from narxsweep.utils.jit import notify_on_compilation

REPORT_INTERVAL = 10.0  # seconds

# Messages have the level WARNING, which Python prints to standard error if logging is not configured.
logger = logging.getLogger("narxsweep")


class _FitStatus:
    def __init__(self) -> None:
        self.stage, self.step = "preparing the data", ""
        self.start_time = self.report_time = time.monotonic()

    def report_if_due(self, has_compiled: threading.Event) -> None:
        if (now := time.monotonic()) - self.report_time >= REPORT_INTERVAL:
            activity = "; ".join(filter(None, [self.stage, self.step]))
            note = " Code is being compiled for this machine, which happens once." * has_compiled.is_set()
            logger.warning("Still fitting after %.0f s: %s.%s", now - self.start_time, activity, note)
            has_compiled.clear()
            self.report_time = now


_current: ContextVar[_FitStatus | None] = ContextVar("fit", default=None)
_running: set[_FitStatus] = set()
_reporters: list[threading.Thread] = []  # at most one; consecutive short fits share it, since starting one is slow
_lock = threading.Lock()


@contextmanager
def report_progress() -> Iterator[None]:
    """Within the block, log the latest stage and step every `REPORT_INTERVAL`."""
    token = _current.set(status := _FitStatus())
    with _lock:
        _running.add(status)
        if not (_reporters and _reporters[0].is_alive()):
            _reporters[:] = [threading.Thread(target=_run_reporter, daemon=True)]
            _reporters[0].start()
    try:
        yield
    finally:
        _current.reset(token)
        with _lock:
            _running.remove(status)


def begin_stage(description: str) -> None:
    """Set the current stage, such as "searching with abc"."""
    if status := _current.get():
        status.stage, status.step = description, ""


def set_step_progress(description: str, fraction_done: float) -> None:
    """Set the progress of one long computation within the current stage."""
    if status := _current.get():
        status.step = f"{description}, {fraction_done:.0%} done" if fraction_done < 1 else ""


def _run_reporter() -> None:
    has_compiled = threading.Event()
    with notify_on_compilation(has_compiled.set):
        while True:
            time.sleep(REPORT_INTERVAL / 10)
            with _lock:
                if not _running:
                    _reporters.clear()
                    return
                for status in _running:
                    status.report_if_due(has_compiled)
