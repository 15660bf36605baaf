"""A cost computed by a Python callback, so that compiled searches can minimise a user's objective."""

from typing import Any, NamedTuple

import numba
from numba.core import cgutils
from numba.extending import intrinsic

from narxsweep.search.kernels.scorer import Scorer
from narxsweep.utils.arrays import Ints
from narxsweep.utils.jit import inlined
from narxsweep.utils.vectors import copy_into


class PythonCall(NamedTuple):
    # Address of a callback that takes the subset size and reads that many `columns`; its owner holds the reference.
    address: int
    columns: Ints


def _generate_call(_: object, address: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, _: object, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        lock = python.gil_ensure()
        argument = python.long_from_longlong(arguments[1])
        result = python.call_function_objargs(builder.inttoptr(arguments[0], python.pyobj), [argument])
        python.decref(argument)
        with builder.if_then(cgutils.is_null(builder, result), likely=False):  # propagate the exception
            python.gil_release(lock)
            context.call_conv.return_exc(builder)
        cost = python.float_as_double(result)
        python.decref(result)
        python.gil_release(lock)
        return cost

    return numba.float64(numba.int64, numba.int64), generate


_call_python: Any = intrinsic(_generate_call)


@inlined
def compute_python_cost(call: PythonCall, scorer: Scorer, chosen: Ints) -> float:
    copy_into(call.columns, chosen)
    return _call_python(call.address, len(chosen))
