"""The best term to add, drop or swap, evaluated incrementally on an updated QR factorisation."""

import numpy as np

from narxsweep.optimization.householder import DEPENDENCE_TOLERANCE, SSE_FLOOR
from narxsweep.search.kernels.run_record import TIE
from narxsweep.search.kernels.updated_qr import (
    COEFFICIENTS,
    COORDINATES,
    GAINS,
    VARIANCES,
    UpdatedQR,
    add_column,
    can_add,
    get_sse,
    initialise_columns,
)
from narxsweep.utils.jit import inlined, kernel, merged, poll_signals, subroutine
from narxsweep.utils.vectors import subtract_multiple


@inlined
def find_best_addition(qr: UpdatedQR) -> tuple[int, float]:
    """Return the column that lowers the SSE most (the first among ties, -1 if none is left) and the new SSE."""
    current_sse = get_sse(qr)
    best, min_sse = -1, np.inf
    for j in range(len(qr.tails) - 1):
        if can_add(qr, j):
            new_sse = max(current_sse - qr.overlaps[j] ** 2 / qr.tails[j], SSE_FLOOR)
            if new_sse < min_sse - TIE * current_sse:
                best, min_sse = j, new_sse
    return best, min_sse


@kernel
def add_next_column(qr: UpdatedQR, column: int) -> tuple[int, float]:
    """Add `column`, or the best column if it is -1. Return the added column and the new SSE."""
    if not qr.is_chosen.any():
        initialise_columns(qr)
    if column < 0:
        column = find_best_addition(qr)[0]
    if column < 0:  # only dependent columns remain; they are added in order and leave the SSE unchanged
        column = int(np.argmin(qr.is_chosen))
    if can_add(qr, column):
        add_column(qr, column)
    qr.is_chosen[column] = True
    return column, get_sse(qr)


@merged
def _update_inverse(qr: UpdatedQR) -> None:
    """Update `inverse` from the first position that has changed."""
    for position in range(qr.n_inverted[0], qr.size[0]):
        term, column = qr.chosen[position], qr.inverse[position, : position + 1]
        scale = 1.0 / qr.heads[position, term]
        for row in range(position):
            column[row] = 0.0
            subtract_multiple(column[: row + 1], scale * qr.heads[row, term], qr.inverse[row])
        column[position] = scale
    qr.n_inverted[0] = qr.size[0]


@subroutine
def find_best_removal(qr: UpdatedQR, first: int) -> tuple[int, float]:
    """Return the position, from `first` on, whose removal raises the SSE least, and the new SSE."""
    _update_inverse(qr)
    output, coefficients, variances = len(qr.columns) - 1, qr.scratch[COEFFICIENTS], qr.scratch[VARIANCES]
    for row in range(qr.size[0]):
        column, target = qr.inverse[row], qr.heads[row, output]
        coefficients[row] = variances[row] = 0.0
        for position in range(row + 1):
            coefficients[position] += column[position] * target
            variances[position] += column[position] ** 2
    best, min_sse = -1, np.inf
    for position in range(first, qr.size[0]):
        new_sse = max(qr.tails[output] + coefficients[position] ** 2 / variances[position], SSE_FLOOR)
        if new_sse <= min_sse:
            best, min_sse = position, new_sse
    return best, min_sse


@subroutine
def find_best_swap(qr: UpdatedQR, first: int) -> tuple[int, int, float]:
    """Return the best swap's position, incoming column and SSE. Call `find_best_removal` first."""
    k, width = qr.size[0], len(qr.columns)
    removed_coordinates, gains, variances = qr.scratch[COORDINATES], qr.scratch[GAINS], qr.scratch[VARIANCES]
    best_position, best_column, min_sse = -1, -1, np.inf
    for position in range(first, k):
        poll_signals(position, k * width)
        for j in range(width):
            removed_coordinates[j] = 0.0
        scale = 1.0 / np.sqrt(variances[position])
        for row in range(position, k):  # each column's coordinate on the axis removed with this term
            subtract_multiple(removed_coordinates, scale * qr.inverse[row, position], qr.heads[row])
        removed_output = removed_coordinates[width - 1]
        for j in range(width):
            tail = qr.tails[j] + removed_coordinates[j] ** 2
            gains[j] = (
                (qr.overlaps[j] + removed_coordinates[j] * removed_output) ** 2 / tail
                if tail > DEPENDENCE_TOLERANCE
                else -np.inf
            )
        sse_without = qr.tails[width - 1] + removed_output**2
        for j in range(width - 1):
            if sse_without - gains[j] < min_sse - TIE * sse_without and not (qr.is_chosen[j] or qr.is_tabu[j]):
                best_position, best_column, min_sse = position, j, sse_without - gains[j]
    return best_position, best_column, max(min_sse, SSE_FLOOR)
