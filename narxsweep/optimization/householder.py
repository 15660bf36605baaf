"""Least squares on a subset of the columns of a triangular factor, by Householder steps.

Columns have unit length, so the tolerances here are relative and no result depends on units.
Normal equations are never formed: real regressor matrices have condition numbers of 1e10.
"""

import numpy as np
from numpy import uint64 as u64  # unsigned indices skip Numba's wraparound check

from narxsweep.utils.arrays import Floats, Ints
from narxsweep.utils.jit import inlined, poll_signals, subroutine
from narxsweep.utils.vectors import dot

DEPENDENCE_TOLERANCE = 1e-24  # a column is dependent if its orthogonal component's squared length is at most this
SSE_FLOOR = 1e-24  # rounding level; on noise-free data every exact model ties here, and the smallest wins


@inlined
def make_reflector(vector: Floats, squared_length: float) -> tuple[float, float]:
    """Overwrite `vector` with the reflector that maps it onto its first axis. Return its image and the weight."""
    image = -np.copysign(np.sqrt(squared_length), vector[0])
    vector[0] -= image
    return image, -1.0 / (image * vector[0])


@inlined
def _reflect_later_columns(work: Floats, pivot: int, start: int, stop: int, weight: float, n_columns: int) -> None:
    """Apply the reflector in rows `start` to `stop` of column `pivot`. Four columns at a time share each load."""
    p, first, last, j = u64(pivot), u64(start), u64(stop), pivot + 1
    while j + 4 <= n_columns:
        a, b, c, d = u64(j), u64(j + 1), u64(j + 2), u64(j + 3)
        dot_a = dot_b = dot_c = dot_d = 0.0
        for row in range(first, last):
            dot_a += work[p, row] * work[a, row]
            dot_b += work[p, row] * work[b, row]
            dot_c += work[p, row] * work[c, row]
            dot_d += work[p, row] * work[d, row]
        for row in range(first, last):
            step = weight * work[p, row]
            work[a, row] -= dot_a * step
            work[b, row] -= dot_b * step
            work[c, row] -= dot_c * step
            work[d, row] -= dot_d * step
        j += 4
    for column in range(u64(j), u64(n_columns)):
        projection = weight * dot(work[p, start:stop], work[column, start:stop])
        for row in range(first, last):
            work[column, row] -= projection * work[p, row]


@subroutine
def reduce_subset(triangle: Floats, chosen: Ints, work: Floats, pivots: Ints) -> float:
    """Return the SSE of the ascending columns `chosen`, and write their triangular factor to `work`.

    `pivots[i]` becomes the row of column i's diagonal, or -1 if earlier columns already span it.
    """
    size, n_rows = len(chosen), triangle.shape[1]
    depth = min(chosen[size - 1] + 1, n_rows)  # below this row every chosen column is zero
    for i in range(size + 1):
        source, target = triangle[chosen[i] if i < size else len(triangle) - 1], work[i]
        for row in range(depth):
            target[row] = source[row]
    rank = 0
    for i in range(size):
        stop = min(chosen[i] + 1, n_rows)
        vector = work[i, rank:stop]
        squared_length = dot(vector, vector)
        if squared_length <= DEPENDENCE_TOLERANCE:
            pivots[i] = -1
            continue
        if stop - rank > 1:
            poll_signals(i, size * depth)
            image, weight = make_reflector(vector, squared_length)
            _reflect_later_columns(work, i, rank, stop, weight, size + 1)
            vector[0] = image
        pivots[i] = rank
        rank += 1
    residual, tail = work[size, rank:depth], triangle[len(triangle) - 1, depth:]
    return max(dot(residual, residual) + dot(tail, tail), SSE_FLOOR)


@subroutine
def back_substitute(size: int, work: Floats, pivots: Ints, coefficients: Floats) -> None:
    """Write the coefficients after `reduce_subset`. A dependent column gets zero."""
    target = work[size]
    for i in range(size - 1, -1, -1):
        pivot, column = pivots[i], work[i]
        coefficient = target[pivot] / column[pivot] if pivot >= 0 else 0.0
        for row in range(pivot):
            target[row] -= coefficient * column[row]
        coefficients[i] = coefficient
