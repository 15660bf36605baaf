"""A SIMD vector of eight floats for compiled code.

Numba vectorises only the innermost loop, so it cannot hold a matrix tile in registers. LLVM maps this type onto the
processor's vector registers.
"""

import operator
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import float64, none, types
from numba.core import cgutils
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from narxsweep.utils.arrays import Floats

LANES = 8

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_LANE_INDICES = [ir.IntType(32)(lane) for lane in range(LANES)]


def allocate_aligned(*shape: int) -> Floats:
    """Return an uninitialised array whose last axis of `LANES` floats is aligned to one cache line."""
    size = prod(shape) * LANES
    buffer = np.empty(size + LANES)
    start = -buffer.ctypes.data // buffer.itemsize % LANES
    return buffer[start : start + size].reshape(*shape, LANES)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _define_operator(operation: Any, instruction: str) -> None:
    @infer_global(operation)
    class Typing(ConcreteTemplate):
        cases = (_lanes(_lanes, _lanes),)

    @lower_builtin(operation, _lanes, _lanes)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=["contract"])


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")


def _get_element_pointer(context: Any, builder: Any, array_type: Any, array: Any, indices: list[Any]) -> Any:
    view = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_type, view, indices, boundscheck=context.enable_boundscheck)


def _get_vector_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    indices = [*arguments[1:3], cgutils.intp_t(0)]
    return builder.bitcast(
        _get_element_pointer(context, builder, signature.args[0], arguments[0], indices), _VECTOR.as_pointer()
    )


def _build_vector(builder: Any, values: list[Any]) -> Any:
    vector = _VECTOR(ir.Undefined)
    for value, lane in zip(values, _LANE_INDICES, strict=True):
        vector = builder.insert_element(vector, value, lane)
    return vector


def _load(_: object, array: Any, i: Any, j: Any) -> Any:
    """Return `array[i, j, :]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_vector_pointer(context, builder, signature, arguments), align=8)

    return _lanes(array, types.intp, types.intp), generate


def _store(_: object, array: Any, i: Any, j: Any, lanes: Any) -> Any:
    """Assign `array[i, j, :] = lanes`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _get_vector_pointer(context, builder, signature, arguments), align=8)

    return none(array, types.intp, types.intp, _lanes), generate


def _gather(_: object, matrix: Any, row: Any, columns: Any, start: Any) -> Any:
    """Return `matrix[row, columns[start : start + LANES]]`."""

    def generate(context: Any, builder: Any, _: object, arguments: Any) -> Any:
        values = []
        for lane in range(LANES):
            index = builder.add(arguments[3], cgutils.intp_t(lane))
            column = builder.load(_get_element_pointer(context, builder, columns, arguments[2], [index]))
            values.append(
                builder.load(_get_element_pointer(context, builder, matrix, arguments[0], [arguments[1], column]))
            )
        return _build_vector(builder, values)

    return _lanes(matrix, types.intp, columns, types.intp), generate


def _broadcast(_: object, value: Any) -> Any:
    """Return a vector with `value` in every lane."""
    return _lanes(float64), lambda context, builder, signature, arguments: _build_vector(builder, [*arguments] * LANES)


def _sum_lanes(_: object, lanes: Any) -> Any:
    """Return the sum of the lanes."""

    def generate(context: Any, builder: Any, _: object, arguments: Any) -> Any:
        signature = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _VECTOR])
        reduce_add = cgutils.get_or_insert_function(builder.module, signature, f"llvm.vector.reduce.fadd.v{LANES}f64")
        return builder.call(reduce_add, [ir.DoubleType()(-0.0), *arguments], fastmath=["reassoc"])

    return float64(_lanes), generate


load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
gather: Any = intrinsic(_gather)
broadcast: Any = intrinsic(_broadcast)
sum_lanes: Any = intrinsic(_sum_lanes)
