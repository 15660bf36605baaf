"""PRESS: the sum of (residual / (1 - leverage))² over the rows.

With X = QR, the leverages are the squared row norms of Q. R comes from the problem's triangular factor, and Q = X R⁻¹.
"""

from typing import NamedTuple

import numpy as np

from narxsweep.optimization.householder import SSE_FLOOR
from narxsweep.search.kernels.scorer import Scorer, compute_sse
from narxsweep.utils.arrays import Floats, Ints
from narxsweep.utils.jit import inlined, poll_signals, subroutine

BLOCK_ROWS = 128  # keeps a block of Q in the L1 cache
# A row at this leverage determines a coefficient alone, so the other rows cannot predict it.
MAX_LEVERAGE = 1 - 1e-10


class LeaveOneOut(NamedTuple):
    blocks: Floats  # the matrix with unit columns, by block of rows and then by column; padded with zeros
    axes: Floats  # scratch: one block of Q, by column
    sums: Floats  # scratch: its leverages and residuals

    @classmethod
    def from_columns(cls, unit_columns: Floats, max_size: int) -> LeaveOneOut:
        padded = np.pad(unit_columns, ((0, 0), (0, -unit_columns.shape[1] % BLOCK_ROWS)))
        blocks = padded.reshape(len(padded), -1, BLOCK_ROWS).swapaxes(0, 1).copy()
        return cls(blocks, np.empty((max_size, BLOCK_ROWS)), np.empty((2, BLOCK_ROWS)))

    def copy_for_run(self) -> LeaveOneOut:
        return self._replace(axes=np.empty_like(self.axes), sums=np.empty_like(self.sums))


@inlined
def _compute_axis(axes: Floats, rank: int, column: Floats, coordinates: Floats) -> None:
    """Orthogonalise `column` against the previous axes and divide by R's diagonal; unrolled by 4 to share stores."""
    axis, scale, remainder = axes[rank], 1.0 / coordinates[rank], rank % 4
    for row in range(BLOCK_ROWS):
        axis[row] = scale * column[row]
    for previous in range(remainder):
        weight, other = scale * coordinates[previous], axes[previous]
        for row in range(BLOCK_ROWS):
            axis[row] -= weight * other[row]
    for j in range(remainder, rank, 4):
        a, b, c, d = axes[j], axes[j + 1], axes[j + 2], axes[j + 3]
        weight_a, weight_b = scale * coordinates[j], scale * coordinates[j + 1]
        weight_c, weight_d = scale * coordinates[j + 2], scale * coordinates[j + 3]
        for row in range(BLOCK_ROWS):
            axis[row] -= weight_a * a[row] + weight_b * b[row] + weight_c * c[row] + weight_d * d[row]


@subroutine
def compute_press(data: LeaveOneOut, scorer: Scorer, chosen: Ints) -> float:
    compute_sse(scorer, chosen)
    leverages, residuals, size = data.sums[0], data.sums[1], len(chosen)
    total, n_undetermined = 0.0, 0
    for block_index in range(len(data.blocks)):
        poll_signals(scorer.solves[0] * len(data.blocks) + block_index, size * size * BLOCK_ROWS)
        block = data.blocks[block_index]
        output = block[len(block) - 1]
        for row in range(BLOCK_ROWS):
            leverages[row] = 0.0
            residuals[row] = output[row]
        for i in range(size):
            rank = scorer.pivots[i]
            if rank >= 0:
                _compute_axis(data.axes, rank, block[chosen[i]], scorer.work[i])
                axis, explained = data.axes[rank], scorer.work[size, rank]
                for row in range(BLOCK_ROWS):
                    leverages[row] += axis[row] * axis[row]
                    residuals[row] -= explained * axis[row]
        for row in range(BLOCK_ROWS):
            total += (residuals[row] / (1.0 - leverages[row])) ** 2
            n_undetermined += leverages[row] >= MAX_LEVERAGE
    return np.inf if n_undetermined else max(total, SSE_FLOOR) * scorer.sse_unit
