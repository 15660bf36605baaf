"""A QR factorisation with orthogonal updates for adding and removing terms.

A column's **head** is its coordinates in the span of the chosen terms, and its **tail** is its orthogonal component.
The output's tail is the residual. Columns are read-only, and are read once per added term.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64 as u64  # an unsigned index spares the test for a negative one

from narxsweep.optimization.householder import DEPENDENCE_TOLERANCE, SSE_FLOOR
from narxsweep.utils.arrays import Bools, Floats, Ints
from narxsweep.utils.jit import inlined, merged, poll_signals, subroutine
from narxsweep.utils.vectors import copy_into, dot, subtract_multiple

RECOMPUTE_RATIO = 1e-5  # a tail downdated below this fraction of its maximum has lost precision and is recomputed
REORTHOGONALISE_RATIO = 0.1  # a residual below this fraction of its maximum is reorthogonalised
ROW_MULTIPLE = 16  # loops are fastest over a multiple of this many rows

COORDINATES, GAINS, COEFFICIENTS, VARIANCES = range(4)  # the rows of `UpdatedQR.scratch`


class UpdatedQR(NamedTuple):
    columns: Floats
    depths: Ints  # the rows past which a column is zero
    size: Ints  # one element
    chosen: Ints
    is_chosen: Bools
    is_tabu: Bools  # temporarily excluded from additions
    axes: Floats  # orthonormal rows that span the chosen terms
    heads: Floats  # row i: every column's coordinate on axis i
    residual: Floats
    tails: Floats  # squared norms
    max_tails: Floats  # each tail's maximum since it was last recomputed
    overlaps: Floats  # inner product of each tail with the residual
    inverse: Floats  # inverse of the chosen terms' triangular factor, by column
    n_inverted: Ints  # one element: the number of up-to-date columns of `inverse`
    scratch: Floats


def create_empty_qr(unit_columns: Floats, max_size: int) -> UpdatedQR:
    """Return an empty factorisation with capacity for `max_size` terms."""
    width, n_rows = unit_columns.shape
    return UpdatedQR(
        columns=unit_columns,
        depths=np.empty(width, dtype=np.int64),
        size=np.zeros(1, dtype=np.int64),
        chosen=np.empty(max_size, dtype=np.int64),
        is_chosen=np.zeros(width, dtype=bool),
        is_tabu=np.zeros(width, dtype=bool),
        axes=np.empty((max_size + 1, n_rows)),
        heads=np.empty((max_size, width)),
        residual=unit_columns[-1].copy(),
        tails=np.empty(width),
        max_tails=np.empty(width),
        overlaps=np.empty(width),
        inverse=np.empty((max_size, max_size)),
        n_inverted=np.zeros(1, dtype=np.int64),
        scratch=np.empty((4, width)),
    )


@subroutine
def initialise_columns(qr: UpdatedQR) -> None:
    """Compute the columns' depths, norms and overlaps. Call once, before the first term is added."""
    for j in range(len(qr.columns)):
        column = qr.columns[j]
        depth = len(column)
        while depth and column[depth - 1] == 0.0:
            depth -= 1
        qr.depths[j] = min(-(-depth // ROW_MULTIPLE) * ROW_MULTIPLE, len(column))
        qr.tails[j] = qr.max_tails[j] = dot(column[:depth], column)
        qr.overlaps[j] = dot(column[:depth], qr.residual)


@inlined
def get_sse(qr: UpdatedQR) -> float:
    return max(qr.tails[len(qr.tails) - 1], SSE_FLOOR)


@inlined
def can_add(qr: UpdatedQR, column: int) -> bool:
    return not qr.is_chosen[column] and not qr.is_tabu[column] and qr.tails[column] > DEPENDENCE_TOLERANCE


@inlined
def _compute_tail(qr: UpdatedQR, column: int, tail: Floats) -> None:
    copy_into(tail, qr.columns[column])
    for row in range(qr.size[0]):
        subtract_multiple(tail, qr.heads[row, column], qr.axes[row])


@inlined
def _orthogonalise(qr: UpdatedQR, vector: Floats) -> float:
    """Reorthogonalise `vector` against the axes to remove rounding error, and return its squared norm."""
    projections = qr.scratch[COORDINATES]
    for row in range(qr.size[0]):
        projections[row] = dot(vector, qr.axes[row])
    for row in range(qr.size[0]):
        subtract_multiple(vector, projections[row], qr.axes[row])
    return dot(vector, vector)


@merged
def _project_columns(qr: UpdatedQR, axis: Floats, head: Floats) -> None:
    """Compute each candidate's inner product with `axis` and with the residual; unrolled by 4 to share loads."""
    columns, depths, residual, last = qr.columns, qr.depths, qr.residual, len(qr.columns) - 2
    for j in range(0, last + 1, 4):
        a, b, c, d = u64(j), u64(min(j + 1, last)), u64(min(j + 2, last)), u64(min(j + 3, last))
        head_a = head_b = head_c = head_d = overlap_a = overlap_b = overlap_c = overlap_d = 0.0
        for i in range(u64(max(depths[a], depths[b], depths[c], depths[d]))):
            head_a, overlap_a = head_a + columns[a, i] * axis[i], overlap_a + columns[a, i] * residual[i]
            head_b, overlap_b = head_b + columns[b, i] * axis[i], overlap_b + columns[b, i] * residual[i]
            head_c, overlap_c = head_c + columns[c, i] * axis[i], overlap_c + columns[c, i] * residual[i]
            head_d, overlap_d = head_d + columns[d, i] * axis[i], overlap_d + columns[d, i] * residual[i]
        head[a], head[b], head[c], head[d] = head_a, head_b, head_c, head_d
        qr.overlaps[a], qr.overlaps[b] = overlap_a, overlap_b
        qr.overlaps[c], qr.overlaps[d] = overlap_c, overlap_d


@merged
def _update_residual(qr: UpdatedQR, axis: Floats, head: Floats) -> None:
    output = len(head) - 1
    head[output] = dot(axis, qr.residual)
    subtract_multiple(qr.residual, head[output], axis)
    qr.max_tails[output] = max(qr.max_tails[output], qr.tails[output])
    qr.tails[output] = dot(qr.residual, qr.residual)
    if qr.tails[output] < REORTHOGONALISE_RATIO * qr.max_tails[output]:
        qr.tails[output] = qr.max_tails[output] = _orthogonalise(qr, qr.residual)


@merged
def _downdate_tails(qr: UpdatedQR, head: Floats, column: int) -> None:
    for j in range(len(head) - 1):
        qr.max_tails[j] = max(qr.max_tails[j], qr.tails[j])
        qr.tails[j] -= head[j] ** 2
    qr.tails[column] = qr.max_tails[column] = 0.0
    buffer = qr.axes[qr.size[0]]
    for j in range(len(head) - 1):
        if qr.tails[j] < RECOMPUTE_RATIO * qr.max_tails[j] and qr.max_tails[j] > DEPENDENCE_TOLERANCE:
            _compute_tail(qr, j, buffer)
            qr.tails[j] = qr.max_tails[j] = dot(buffer, buffer)


@subroutine
def add_column(qr: UpdatedQR, column: int) -> None:
    """Add `column` by Gram-Schmidt with reorthogonalisation, which keeps the axes orthogonal to rounding level."""
    k = qr.size[0]
    poll_signals(k, qr.columns.size)
    axis, head = qr.axes[k], qr.heads[k]
    _compute_tail(qr, column, axis)
    norm = np.sqrt(_orthogonalise(qr, axis))
    for i in range(len(axis)):
        axis[i] *= 1.0 / norm
    qr.is_chosen[column], qr.chosen[k], qr.size[0] = True, column, k + 1
    _update_residual(qr, axis, head)
    _project_columns(qr, axis, head)
    for earlier in qr.chosen[:k]:
        head[earlier] = 0.0
    head[column] = norm
    _downdate_tails(qr, head, column)


@inlined
def _apply_givens_rotation(upper: Floats, lower: Floats, cosine: float, sine: float) -> None:
    for i in range(len(upper)):
        upper[i], lower[i] = cosine * upper[i] + sine * lower[i], cosine * lower[i] - sine * upper[i]


@subroutine
def drop_column(qr: UpdatedQR, position: int) -> None:
    """Remove the chosen term at `position`, and restore the triangle by Givens rotations."""
    k, heads = qr.size[0] - 1, qr.heads
    qr.is_chosen[qr.chosen[position]], qr.size[0] = False, k
    qr.n_inverted[0] = min(qr.n_inverted[0], position)
    for row in range(position, k):
        poll_signals(row, len(qr.columns))
        pivot = qr.chosen[row] = qr.chosen[row + 1]
        norm = np.sqrt(heads[row, pivot] ** 2 + heads[row + 1, pivot] ** 2)
        cosine, sine = heads[row, pivot] / norm, heads[row + 1, pivot] / norm
        _apply_givens_rotation(heads[row], heads[row + 1], cosine, sine)
        _apply_givens_rotation(qr.axes[row], qr.axes[row + 1], cosine, sine)
        heads[row + 1, pivot] = 0.0
    removed_coordinates = heads[k]
    removed_output = removed_coordinates[len(removed_coordinates) - 1]
    subtract_multiple(qr.residual, -removed_output, qr.axes[k])
    for j in range(len(removed_coordinates)):
        qr.tails[j] += removed_coordinates[j] ** 2
        qr.overlaps[j] += removed_coordinates[j] * removed_output
