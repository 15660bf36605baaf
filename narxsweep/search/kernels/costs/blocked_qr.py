"""The SSE of a subset by blocked Householder QR, for problems that are too ill-conditioned for the normal equations.

The chosen columns and the output are processed in panels of `LANES` columns, so that a panel's row is one SIMD vector.
Each panel receives the reflectors of the earlier panels, `LANES` at a time in the compact WY form (Schreiber and Van
Loan, 1989), and is then reduced itself. Only the residual is needed, so reflectors overwrite the triangular factor.
"""

import numpy as np
from numba import uint64 as u64

from narxsweep.optimization.householder import DEPENDENCE_TOLERANCE, SSE_FLOOR
from narxsweep.search.kernels.simd import LANES, broadcast, load, store
from narxsweep.utils.arrays import Floats, Ints
from narxsweep.utils.jit import inlined, merged, poll_signals, subroutine

PADDING_ROWS = 3  # of zeros below a panel, for the loop that is unrolled four times
# Each panel has a tile of `TILE_ROWS` vectors. Row k < LANES holds the products of reflector k with the earlier ones.
WEIGHTS, SCRATCH, TILE_ROWS = LANES, LANES + 1, 2 * LANES + 1


@merged
def _apply_reflectors(panels: Floats, tiles: Floats, source: int, target: int, top: int, stop: int) -> None:
    """Apply the reflectors of the panel `source`, which are zero outside rows `top` to `stop`, to `target`."""
    s = u64(source)
    a = b = c = d = e = f = g = h = broadcast(0.0)
    for row in range(u64(top), u64(stop)):
        x = load(panels, target, row)
        a, b = a + broadcast(panels[s, row, 0]) * x, b + broadcast(panels[s, row, 1]) * x
        c, d = c + broadcast(panels[s, row, 2]) * x, d + broadcast(panels[s, row, 3]) * x
        e, f = e + broadcast(panels[s, row, 4]) * x, f + broadcast(panels[s, row, 5]) * x
        g, h = g + broadcast(panels[s, row, 6]) * x, h + broadcast(panels[s, row, 7]) * x
    a, b = _substitute(tiles, source, 0, a), _substitute(tiles, source, 1, b)
    c, d = _substitute(tiles, source, 2, c), _substitute(tiles, source, 3, d)
    e, f = _substitute(tiles, source, 4, e), _substitute(tiles, source, 5, f)
    g, h = _substitute(tiles, source, 6, g), _substitute(tiles, source, 7, h)
    for row in range(u64(top), u64(stop)):
        x = load(panels, target, row) - broadcast(panels[s, row, 0]) * a - broadcast(panels[s, row, 1]) * b
        x = x - broadcast(panels[s, row, 2]) * c - broadcast(panels[s, row, 3]) * d - broadcast(panels[s, row, 4]) * e
        x = x - broadcast(panels[s, row, 5]) * f - broadcast(panels[s, row, 6]) * g - broadcast(panels[s, row, 7]) * h
        store(panels, target, row, x)


@inlined
def _substitute(tiles: Floats, panel: int, lane: int, projection: Floats) -> Floats:
    """Return the multiple of reflector `lane` to subtract, given those of the earlier reflectors."""
    for earlier in range(lane):
        projection = projection - broadcast(tiles[u64(panel), u64(lane), earlier]) * load(
            tiles, panel, SCRATCH + earlier
        )
    multiple = projection * broadcast(tiles[u64(panel), WEIGHTS, u64(lane)])
    store(tiles, panel, SCRATCH + lane, multiple)
    return multiple


@merged
def _reduce_column(panels: Floats, tiles: Floats, panel: int, lane: int, top: int, rank: int, stop: int) -> bool:
    """Replace a column by its reflector, and reflect the panel's later columns. Return False if it is dependent."""
    p, j = u64(panel), u64(lane)
    a = b = c = d = broadcast(0.0)
    for row in range(rank, stop, 4):
        a = a + broadcast(panels[p, u64(row), j]) * load(panels, panel, row)
        b = b + broadcast(panels[p, u64(row + 1), j]) * load(panels, panel, row + 1)
        c = c + broadcast(panels[p, u64(row + 2), j]) * load(panels, panel, row + 2)
        d = d + broadcast(panels[p, u64(row + 3), j]) * load(panels, panel, row + 3)
    store(tiles, panel, lane, a + b + (c + d))
    for row in range(u64(top), u64(rank)):
        panels[p, row, j] = 0.0
    if tiles[p, j, j] <= DEPENDENCE_TOLERANCE:
        tiles[p, WEIGHTS, j] = 0.0
        return False
    image = -np.copysign(np.sqrt(tiles[p, j, j]), panels[p, u64(rank), j])
    products = load(tiles, panel, lane) - broadcast(image) * load(panels, panel, rank)
    panels[p, u64(rank), j] -= image
    tiles[p, WEIGHTS, j] = weight = -1.0 / (image * panels[p, u64(rank), j])
    store(tiles, panel, lane, products)
    for other in range(LANES):
        tiles[p, SCRATCH, other] = weight if other > lane else 0.0
    multiples = products * load(tiles, panel, SCRATCH)
    for row in range(u64(rank), u64(stop)):
        store(panels, panel, row, load(panels, panel, row) - broadcast(panels[p, row, j]) * multiples)
    return True


@subroutine
def compute_blocked_sse(triangle: Floats, chosen: Ints, panels: Floats, tiles: Floats, tops: Ints) -> float:
    """Return the SSE of the ascending columns `chosen` as a fraction of Σy². The other arguments are scratch."""
    size, n_rows, rank, last = len(chosen), triangle.shape[1], 0, len(chosen) // LANES
    for panel in range(last + 1):
        start = panel * LANES
        depth: int = n_rows if panel == last else min(chosen[start + LANES - 1] + 1, n_rows)
        poll_signals(panel, LANES * size * n_rows)
        for lane in range(LANES):  # the output fills the last panel
            column = triangle[chosen[start + lane] if start + lane < size else len(triangle) - 1]
            for row in range(u64(depth)):
                panels[u64(panel), row, u64(lane)] = column[row]
        for row in range(depth, depth + PADDING_ROWS):
            store(panels, panel, row, broadcast(0.0))
        for source in range(panel):
            stop = min(chosen[source * LANES + LANES - 1] + 1, n_rows)
            _apply_reflectors(panels, tiles, source, panel, tops[source], stop)
        tops[panel] = rank
        for lane in range(min(LANES, size - start)):
            rank += _reduce_column(panels, tiles, panel, lane, tops[panel], rank, min(chosen[start + lane] + 1, n_rows))
    sse = 0.0
    for row in range(rank, n_rows):
        sse += panels[u64(last), u64(row), LANES - 1] ** 2
    return max(sse, SSE_FLOOR)
