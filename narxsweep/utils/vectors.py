"""Operations on vectors for compiled code, where NumPy's would allocate."""

from typing import Any

from narxsweep.utils.arrays import Floats
from narxsweep.utils.jit import inlined


@inlined
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inlined
def subtract_multiple(vector: Floats, factor: float, axis: Floats) -> None:
    for i in range(len(vector)):
        vector[i] -= factor * axis[i]


@inlined
def copy_into(target: Any, source: Any) -> None:
    for i in range(len(source)):
        target[i] = source[i]
