"""Numba compilation decorators, and signal handling in compiled code."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, cast

import numba
from llvmlite import ir
from numba.core import cgutils, event
from numba.extending import intrinsic, is_jitted

from narxsweep.utils.kernel_cache import KernelCache

# Reassociation lets sums vectorise. The flags that assume finite values stay off: NaN marks gaps.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
    "no_cfunc_wrapper": True,
}
_SUBROUTINE_OPTIONS: dict[str, Any] = _OPTIONS | {"_nrt": False, "no_cpython_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls, and cache the machine code on disk."""
    compiled = numba.njit(**_OPTIONS)(function)
    if is_jitted(compiled):  # it is not, under NUMBA_DISABLE_JIT
        KernelCache(function).attach(compiled)
    return cast(Function, compiled)


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call. It cannot allocate, so it has no reference-counting overhead."""
    return cast(Function, numba.njit(**_SUBROUTINE_OPTIONS)(function))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a short subroutine that LLVM always inlines, to avoid the call overhead."""
    return cast(Function, numba.njit(forceinline=True, **_SUBROUTINE_OPTIONS)(function))


def merged[Function: Callable[..., Any]](function: Function) -> Function:
    """Inline a long subroutine with few callers in Numba's IR, so that it is not also compiled separately."""
    return cast(Function, numba.njit(inline="always", **_SUBROUTINE_OPTIONS)(function))


def bind_arguments(function: Any, leading: tuple[Any, ...], *examples: Any) -> Callable[..., Any]:
    """Return a kernel with `leading` bound, for further arguments of exactly the types of `examples`.

    It skips Numba's dispatch, which takes far longer than a short kernel, and so it checks no types.
    """
    if is_jitted(function):
        function = function.compile(tuple(map(numba.typeof, (*leading, *examples))))
    return partial(function, *leading)


def _check_signals(_: object) -> Any:
    def generate_code(context: Any, builder: Any, *_: object) -> Any:
        python = context.get_python_api(builder)
        lock = python.gil_ensure()
        check = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(ir.IntType(32), []), "PyErr_CheckSignals"
        )
        raised = builder.call(check, [])
        python.gil_release(lock)
        with builder.if_then(cgutils.is_not_null(builder, raised), likely=False):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return numba.none(), generate_code


# Python runs signal handlers only between bytecode instructions. This runs pending handlers from compiled code, and
# propagates their exceptions, such as KeyboardInterrupt. It acquires the GIL, so call it infrequently.
check_signals: Any = intrinsic(_check_signals)

SIGNAL_CHECK_INTERVAL = 1 << 23  # arithmetic operations, which is a few milliseconds


@inlined
def poll_signals(step: int, operations_per_step: int) -> None:
    """Check for signals once every `SIGNAL_CHECK_INTERVAL` operations. Call it at each `step` of a long loop."""
    if step * operations_per_step & SIGNAL_CHECK_INTERVAL - 1 < operations_per_step and step > 0:
        check_signals()


@contextmanager
def notify_on_compilation(callback: Callable[[], None]) -> Iterator[None]:
    """Call `callback` once if Numba compiles a function within the block. Cache hits do not trigger it."""
    call_once = cache(callback)

    class Listener(event.Listener):
        def on_start(self, _: object) -> None:
            call_once()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
