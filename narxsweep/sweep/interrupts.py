"""Stopping on Ctrl-C and on SIGTERM, with which a scheduler such as Slurm ends a job."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import FrameType
from typing import Any

DEBOUNCE_SECONDS = 2.0  # a signal often arrives twice (process and group); the repeat must not abort cleanup

_interrupts: list[tuple[float, BaseException]] = []  # the time and exception of each interrupt


def is_main_thread() -> bool:
    """Return True in the main thread, the only one that receives signals."""
    return threading.current_thread() is threading.main_thread()


@contextmanager
def stop_on_signals() -> Iterator[None]:
    """Within the block SIGTERM raises KeyboardInterrupt, as Ctrl-C does. Existing handlers take precedence."""
    if not is_main_thread() or getattr(signal.getsignal(signal.SIGTERM), "func", None) is _handle_signal:
        yield
        return
    with ExitStack() as stack:
        stack.callback(_interrupts.clear)
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            if (previous_handler := signal.getsignal(signal_number)) not in (None, signal.SIG_IGN):
                stack.callback(signal.signal, signal_number, previous_handler)
                signal.signal(
                    signal_number,
                    partial(
                        _handle_signal, previous_handler if callable(previous_handler) else signal.default_int_handler
                    ),
                )
        try:
            yield
        except Exception:
            raise_if_interrupted()
            raise


def raise_if_interrupted() -> None:
    """Re-raise an interrupt that a library or the user's code has suppressed or converted to another exception."""
    if _interrupts and is_main_thread():
        raise _interrupts[-1][1] from None


def _handle_signal(handler: Callable[..., Any], signal_number: int, frame: FrameType | None) -> None:
    if _interrupts and time.monotonic() - _interrupts[-1][0] < DEBOUNCE_SECONDS:
        return
    try:
        handler(signal_number, frame)
    except BaseException as interrupt:
        _interrupts.append((time.monotonic(), interrupt))
        raise
