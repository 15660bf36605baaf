"""A watchdog thread that reports a slow run, and stops a run at its time limit."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

from narxsweep.sweep.interrupts import is_main_thread

SLOW_SECONDS = 15.0
POLL_SECONDS = 0.02
REPEAT_SECONDS = 0.25  # between interrupts, for a search that catches the exception and continues


class TimeLimitReached(BaseException):
    """Not an Exception, so that `except Exception` in a search does not catch it."""


class RunTimer:
    """Times consecutive runs of the calling thread, within `install`."""

    def __init__(self, limit: float | None) -> None:
        self.limit = limit
        self.has_expired = False
        self._start_time: float | None = None  # None between runs
        self._on_slow: Callable[[], None] | None = None
        self._is_signal_pending = False

    @contextmanager
    def install(self) -> Iterator[None]:
        with ExitStack() as stack:
            if can_interrupt := bool(self.limit) and is_main_thread():
                self._previous_handler: Any = signal.signal(_get_signal(), self._handle_interrupt)
                stack.callback(signal.signal, _get_signal(), self._previous_handler or signal.SIG_DFL)
            is_finished = threading.Event()
            watchdog = threading.Thread(target=self._watch, args=(is_finished, can_interrupt), daemon=True)
            watchdog.start()
            stack.callback(watchdog.join)
            stack.callback(is_finished.set)
            stack.callback(self.stop)
            yield

    def start(self, on_slow: Callable[[], None]) -> None:
        self.has_expired, self._on_slow, self._start_time = False, on_slow, time.monotonic()

    def stop(self) -> None:
        self._start_time = None

    def _watch(self, is_finished: threading.Event, can_interrupt: bool) -> None:
        compiled_at = 0.0  # compilation happens once, so it does not count towards the limit
        while not is_finished.wait(REPEAT_SECONDS if self.has_expired or not can_interrupt else POLL_SECONDS):
            if (start_time := self._start_time) is None:
                continue
            if global_compiler_lock.is_locked():
                compiled_at = time.monotonic()
            elapsed = time.monotonic() - max(start_time, compiled_at)
            if elapsed >= SLOW_SECONDS and (on_slow := self._on_slow):
                self._on_slow = None
                on_slow()
            if can_interrupt and self.limit and elapsed >= self.limit:
                self._expired_run, self._is_signal_pending = start_time, True
                _interrupt_main_thread()

    def _handle_interrupt(self, number: int, frame: FrameType | None) -> None:
        if self._is_signal_pending:
            self._is_signal_pending = False
            if self._start_time == self._expired_run:  # otherwise the run ended before the signal arrived
                self.has_expired = True
                raise TimeLimitReached
        elif callable(self._previous_handler):
            self._previous_handler(number, frame)
        elif number == signal.SIGINT and self._previous_handler != signal.SIG_IGN:
            raise KeyboardInterrupt


def _get_signal() -> int:
    """Windows has no SIGALRM, and there only SIGINT interrupts a blocking call. Elsewhere Ray blocks SIGINT."""
    return getattr(signal, "SIGALRM", signal.SIGINT)


def _interrupt_main_thread() -> None:
    if hasattr(signal, "pthread_kill"):
        signal.pthread_kill(threading.main_thread().ident or 0, _get_signal())
    else:
        signal.raise_signal(_get_signal())
