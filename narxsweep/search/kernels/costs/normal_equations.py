"""SSE·w(k) from the normal equations, where an error bound proves it as accurate as the slower Householder QR.

The Cholesky factor of a subset's cross products gives coefficients of unknown accuracy. Their residual r is computed on
the problem's triangular factor, so a close fit causes no cancellation. Then |r|² exceeds the minimum SSE by |Pr|²,
where P projects onto the chosen columns x. With v the diagonal of the inverse cross-product matrix of all the
candidates, |Pr| ≤ Σ |x'r| √v. If that bound is not negligible, the subset is solved by `blocked_qr`.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64 as u64  # an unsigned index spares the test for a negative one
from scipy.linalg import lapack

from narxsweep.optimization.householder import SSE_FLOOR
from narxsweep.search.kernels.costs.blocked_qr import PADDING_ROWS, TILE_ROWS, compute_blocked_sse
from narxsweep.search.kernels.scorer import Scorer
from narxsweep.search.kernels.simd import LANES, allocate_aligned, broadcast, gather, load, store, sum_lanes
from narxsweep.utils.arrays import Floats, Ints
from narxsweep.utils.jit import inlined, kernel, merged, poll_signals, subroutine

MAX_RELATIVE_EXCESS = 1e-11  # maximum relative excess of an accepted SSE over the true minimum
MIN_CANDIDATES = 40  # below this, Householder QR is nearly as fast
MAX_CANDIDATES = 3000  # above this, the cross products need too much memory and delay Ctrl-C
BAND_ROWS = 4 * LANES  # residual rows computed per iteration
UNIT_ROUNDOFF = 2.0**-53


class NormalEquations(NamedTuple):
    products: Floats  # of the unit columns, with the output last
    bands: Floats  # the triangle, by band of rows and then by column; padded with zeros
    inflations: Floats  # √v: the root of each candidate's variance inflation factor
    columns: Ints  # scratch from here on: the chosen columns, and then the output until the last panel is full
    factor: Floats  # Cholesky's upper triangle, by panel of `LANES` columns and then by row
    reciprocals: Floats  # of its diagonal
    solution: Floats  # the coefficients, and then -1 for the output
    overlaps: Floats  # x'r for each chosen column, still to be summed over the lanes
    tiles: Floats  # for `blocked_qr`, which also uses `factor` and `columns`

    @classmethod
    def create_disabled(cls, n_candidates: int) -> NormalEquations:
        """Return an instance with no cross products, which solves every subset by `blocked_qr`."""
        return cls(np.empty((0, 0)), allocate_aligned(0, 0), np.empty(n_candidates), *_allocate_scratch(0))

    @classmethod
    def from_triangle(cls, triangle: Floats) -> NormalEquations | None:
        """Precompute the cross products, or return None if they would give no speed-up.

        That includes the case in which a typical subset (every second candidate) fails the accuracy check.
        """
        width, depth = triangle.shape
        if depth < width or not MIN_CANDIDATES <= width - 1 <= MAX_CANDIDATES:
            return None
        inverse, is_singular = lapack.dtrtri(triangle[:-1, :-1].T)
        with np.errstate(all="ignore"):
            inflations = np.linalg.norm(inverse, axis=1)
            # Rounding error alone exceeds the bound.
            if is_singular or not depth * UNIT_ROUNDOFF * inflations.sum() < np.sqrt(MAX_RELATIVE_EXCESS):
                return None
        padded = np.pad(triangle, ((0, 0), (0, -depth % BAND_ROWS)))
        bands = allocate_aligned(padded.shape[1] // BAND_ROWS, width * BAND_ROWS // LANES)
        bands.reshape(-1, width, BAND_ROWS)[:] = padded.reshape(width, -1, BAND_ROWS).swapaxes(0, 1)
        equations = cls(triangle @ triangle.T, bands, inflations, *_allocate_scratch(0))
        return equations if _passes_check(equations.copy_for_run(), np.arange(0, width - 1, 2)) else None

    def copy_for_run(self) -> NormalEquations:
        return NormalEquations(self.products, self.bands, self.inflations, *_allocate_scratch(len(self.inflations)))


def _allocate_scratch(max_size: int) -> tuple[Ints, Floats, Floats, Floats, Floats, Floats]:
    panels = max_size // LANES + 1
    size = panels * LANES
    factor = allocate_aligned(panels, size + PADDING_ROWS)  # an odd stride spreads the panels over the cache's sets
    return (
        np.empty(size, dtype=np.int64),
        factor,
        np.empty(size),
        allocate_aligned(1, panels),
        allocate_aligned(1, size),
        allocate_aligned(panels, TILE_ROWS),
    )


@inlined
def _reduce_tile(factor: Floats, diagonal: int, panel: int) -> None:
    """Subtract the previous rows' contribution from the tile of `panel` in the tile row `diagonal`."""
    top, left = diagonal * LANES, u64(diagonal)
    a, b = load(factor, panel, top), load(factor, panel, top + 1)
    c, d = load(factor, panel, top + 2), load(factor, panel, top + 3)
    e, f = load(factor, panel, top + 4), load(factor, panel, top + 5)
    g, h = load(factor, panel, top + 6), load(factor, panel, top + 7)
    for row in range(u64(top)):
        above = load(factor, panel, row)
        a, b = a - broadcast(factor[left, row, 0]) * above, b - broadcast(factor[left, row, 1]) * above
        c, d = c - broadcast(factor[left, row, 2]) * above, d - broadcast(factor[left, row, 3]) * above
        e, f = e - broadcast(factor[left, row, 4]) * above, f - broadcast(factor[left, row, 5]) * above
        g, h = g - broadcast(factor[left, row, 6]) * above, h - broadcast(factor[left, row, 7]) * above
    store(factor, panel, top, a)
    store(factor, panel, top + 1, b)
    store(factor, panel, top + 2, c)
    store(factor, panel, top + 3, d)
    store(factor, panel, top + 4, e)
    store(factor, panel, top + 5, f)
    store(factor, panel, top + 6, g)
    store(factor, panel, top + 7, h)


@merged
def _factorise(data: NormalEquations, size: int) -> None:
    """Compute the Cholesky factor, `LANES` rows at a time. A non-positive pivot gives NaN, which fails the check."""
    factor, panels = data.factor, size // LANES + 1
    for top in range(0, size, LANES):
        diagonal = top // LANES
        for panel in range(diagonal, panels):
            for lane in range(LANES):
                row = top + lane
                store(factor, panel, row, gather(data.products, data.columns[u64(row)], data.columns, panel * LANES))
            _reduce_tile(factor, diagonal, panel)
        for panel in range(diagonal, panels):
            for lane in range(LANES):
                row = top + lane
                remainder = load(factor, panel, row)
                for earlier in range(lane):
                    multiplier = factor[u64(diagonal), u64(top + earlier), lane]
                    remainder = remainder - broadcast(multiplier) * load(factor, panel, top + earlier)
                if panel == diagonal:
                    store(factor, panel, row, remainder)
                    data.reciprocals[u64(row)] = 1.0 / np.sqrt(factor[u64(panel), u64(row), lane])
                store(factor, panel, row, remainder * broadcast(data.reciprocals[u64(row)]))


@merged
def _back_substitute(data: NormalEquations, size: int) -> None:
    factor, solution, last = data.factor, data.solution, size // LANES
    store(solution, 0, last, broadcast(0.0))
    solution[0, last, size % LANES] = -1.0
    for diagonal in range(last, -1, -1):
        top, diagonal_panel = diagonal * LANES, u64(diagonal)
        n_unknowns = min(size - top, LANES)
        for lane in range(n_unknowns):
            partial_sum = broadcast(0.0)
            for panel in range(diagonal + 1, last + 1):
                partial_sum = partial_sum - load(factor, panel, top + lane) * load(solution, 0, panel)
            solution[0, diagonal_panel, u64(lane)] = sum_lanes(partial_sum)
        for lane in range(n_unknowns - 1, -1, -1):
            value = solution[0, diagonal_panel, u64(lane)]
            for later in range(min(n_unknowns, LANES - 1), lane, -1):
                value -= factor[diagonal_panel, u64(top + lane), u64(later)] * solution[0, diagonal_panel, u64(later)]
            solution[0, diagonal_panel, u64(lane)] = value * data.reciprocals[u64(top + lane)]


@merged
def _compute_residual_sse(data: NormalEquations, size: int) -> float:
    """Return the squared norm of the solution's residual, and fill `overlaps`."""
    bands, squares, first = data.bands, broadcast(0.0), 0
    for i in range(size):
        store(data.overlaps, 0, i, broadcast(0.0))
    for band in range(len(bands)):
        while data.columns[first] < band * BAND_ROWS:  # such a column is zero from this band on
            first += 1
        a = b = c = d = broadcast(0.0)
        for i in range(u64(first), u64(size + 1)):
            offset, coefficient = 4 * data.columns[i], broadcast(data.solution[0, i // u64(LANES), i % u64(LANES)])
            a, b = a + coefficient * load(bands, band, offset), b + coefficient * load(bands, band, offset + 1)
            c, d = c + coefficient * load(bands, band, offset + 2), d + coefficient * load(bands, band, offset + 3)
        squares = squares + a * a + b * b + c * c + d * d
        for i in range(u64(first), u64(size)):
            offset = 4 * data.columns[i]
            overlap = load(data.overlaps, 0, i) + a * load(bands, band, offset) + b * load(bands, band, offset + 1)
            store(data.overlaps, 0, i, overlap + c * load(bands, band, offset + 2) + d * load(bands, band, offset + 3))
    return sum_lanes(squares)


@subroutine
def compute_checked_sse(data: NormalEquations, chosen: Ints) -> float:
    """Return the SSE of the ascending columns `chosen` as a fraction of Σy², or NaN if the accuracy check fails."""
    size, output = len(chosen), len(data.inflations)
    for i in range((size // LANES + 1) * LANES):
        data.columns[i] = chosen[i] if i < size else output
    _factorise(data, size)
    _back_substitute(data, size)
    sse = _compute_residual_sse(data, size)
    if sse <= SSE_FLOOR:
        return SSE_FLOOR
    # `rounding` bounds the rounding error of one overlap.
    projection, rounding = 0.0, (output + 1) * UNIT_ROUNDOFF * np.sqrt(sse)
    for i in range(size):
        projection += (abs(sum_lanes(load(data.overlaps, 0, i))) + rounding) * data.inflations[chosen[i]]
    return sse if projection**2 <= MAX_RELATIVE_EXCESS * sse < np.inf else np.nan


@kernel
def _passes_check(data: NormalEquations, chosen: Ints) -> bool:
    return not np.isnan(compute_checked_sse(data, chosen))


@inlined
def compute_weighted_sse(data: NormalEquations, scorer: Scorer, chosen: Ints) -> float:
    scorer.solves[0] += 1
    poll_signals(scorer.solves[0], len(chosen) ** 2 * len(data.inflations))
    sse = compute_checked_sse(data, chosen) if len(data.products) else np.nan
    if np.isnan(sse):
        sse = compute_blocked_sse(scorer.triangle, chosen, data.factor, data.tiles, data.columns)
    return sse * scorer.sse_unit * scorer.weights[len(chosen)]
