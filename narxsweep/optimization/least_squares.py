"""The QR factor of a regressor matrix, and least-squares solutions from it."""

from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import fdtrc

from narxsweep.optimization.householder import back_substitute, reduce_subset
from narxsweep.utils.arrays import Bools, Floats, Ints
from narxsweep.utils.jit import kernel
from narxsweep.utils.progress import set_step_progress
from narxsweep.utils.vectors import dot

PANEL_WIDTH = 32  # columns that LAPACK reduces at a time
MIN_THREADED_WORK = 20_000_000  # multiplications
MAX_WORK_PER_CALL = 6_000_000_000  # multiplications that LAPACK does in under half a second
CHOLESKY_RESOLUTION = 1e-13
SLICE_WIDTH = 256
MAX_THREADED_COLUMNS = 1000  # with more, a second thread would delay Ctrl-C, and its copy would take gigabytes


class UnitColumns(NamedTuple):
    """Columns scaled to unit length, with their original lengths. The output is last."""

    columns: Floats
    lengths: Floats

    @classmethod
    def from_columns(cls, columns: Floats) -> UnitColumns:
        """Scale `columns` in place."""
        lengths = np.empty(len(columns))
        _normalise_columns(columns, lengths)
        return cls(columns, lengths)


class Solution(NamedTuple):
    coefficients: Floats
    sse: float
    root: Floats  # `root @ root.T` is the inverse cross-product matrix; zero for a dependent term
    lengths: Floats  # of the columns
    variance: float  # of the noise

    @property
    def covariance(self) -> Floats:
        return self.variance * self.root @ self.root.T

    @property
    def standard_errors(self) -> Floats:
        """The standard errors; NaN for a linearly dependent term."""
        errors = np.sqrt(self.variance * (self.root**2).sum(axis=1))
        return np.where(errors > 0, errors, np.nan)

    def reorder_terms(self, order: Sequence[int]) -> Solution:
        return self._replace(coefficients=self.coefficients[order], root=self.root[order], lengths=self.lengths[order])


def compute_triangular_factor(blocks: Iterable[Floats]) -> Floats:
    """Return R of the matrix whose rows are in `blocks`, stored by column like them. The blocks are overwritten."""
    remaining, work = iter(blocks), 0
    partial_factors: list[Floats] = []
    for block in remaining:
        work += block.size * len(block)
        if work > MIN_THREADED_WORK and len(block) < MAX_THREADED_COLUMNS:
            return _factor_on_two_threads(partial_factors, chain([block], remaining))
        partial_factors = _merge_factors([*partial_factors, block])
    return partial_factors[0]


def sum_cross_products(blocks_of_rows: Iterable[Floats]) -> Floats:
    with np.errstate(all="ignore"):  # an unstable model's sensitivities overflow; callers check for that
        return np.asarray(sum(rows.T @ rows for rows in blocks_of_rows))


def compute_cholesky_factor(products: Floats) -> Floats:
    """Return R from a matrix's cross products. SSEs below `CHOLESKY_RESOLUTION` of the output's are not resolved."""
    padding = np.diag(CHOLESKY_RESOLUTION * products.diagonal() + (products.diagonal() == 0) * 1e-300)
    factor, failed = lapack.dpotrf((products + padding).T, lower=False, overwrite_a=True)
    return np.full_like(products, np.nan) if failed else factor.T


def _factor_on_two_threads(partial_factors: list[Floats], blocks: Iterable[Floats]) -> Floats:
    """Factor alternate blocks on two threads. The order is fixed, so rounding is the same on any number of cores."""
    with ThreadPoolExecutor(2) as pool:
        futures = deque(pool.submit(start.copy) for start in (partial_factors, []))
        for block in blocks:
            futures.append(pool.submit(_merge_factors, [*futures.popleft().result(), block]))
        factors = [factor for future in futures for factor in future.result()]
    return (factors if len(factors) == 1 else _merge_factors(factors))[0]


def _merge_factors(parts: list[Floats]) -> list[Floats]:
    """Return the triangular factor of the stacked `parts`, as a list of one."""
    stack = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
    if stack.size * min(stack.shape) > MAX_WORK_PER_CALL:
        return [_factor_in_slices(stack)]
    top = lapack.dgeqrf(stack.T, lwork=PANEL_WIDTH * len(stack), overwrite_a=True)[0].T[:, : len(stack)]
    return [_take_lower_triangle(top)]


def _factor_in_slices(stack: Floats) -> Floats:
    """Factor a large matrix one panel at a time, since a LAPACK call cannot be interrupted by Ctrl-C."""
    n_columns, depth = len(stack), min(stack.shape)
    description = f"factoring {stack.shape[1]:,} rows of {n_columns - 1:,} candidates"
    for first in range(0, depth, SLICE_WIDTH):
        set_step_progress(description, 1 - (1 - first / depth) ** 2)
        stop = min(first + SLICE_WIDTH, depth)
        reflectors, weights, _ = lapack.dgeqrt(stop - first, stack[first:stop, first:].T)
        stack[first:stop, first:] = reflectors.T
        step = max(MAX_WORK_PER_CALL // (8 * reflectors.size), 1)
        for start in range(stop, n_columns, step):
            later = stack[start : start + step, first:]
            later[:] = lapack.dgemqrt(reflectors, weights, later.T, trans="T")[0].T
    set_step_progress(description, 1.0)
    return np.tril(stack[:, :depth])


def _take_lower_triangle(matrix: Floats) -> Floats:
    """Return `np.tril(matrix)`, with a cached mask."""
    return np.where(_get_triangle_mask(*matrix.shape), matrix, 0.0)


@lru_cache(maxsize=16)
def _get_triangle_mask(n_columns: int, n_rows: int) -> Bools:
    return np.tri(n_columns, n_rows, dtype=bool)


def solve_least_squares(blocks: Iterable[Floats], n_rows: int) -> Solution:
    """Regress the last column on the others."""
    triangle, lengths = UnitColumns.from_columns(compute_triangular_factor(blocks))
    size = len(triangle) - 1
    work, pivots, coefficients = np.zeros_like(triangle), np.empty(size, dtype=np.int64), np.empty(size)
    sse = _solve_subset(triangle, np.arange(size), work, pivots, coefficients)
    independent = np.flatnonzero(pivots >= 0)
    root = np.zeros((size, rank := len(independent)))
    if rank:
        root[independent] = lapack.dtrtri(_take_lower_triangle(work[independent, :rank]), lower=True)[0].T
    sse *= float(lengths[-1]) ** 2
    coefficients *= lengths[-1] / lengths[:-1]
    return Solution(coefficients, sse, root / lengths[:-1, None], lengths[:-1], sse / max(n_rows - rank, 1))


def compute_f_test_p_value(sse_before: float, sse_after: float, n_added: int, residual_dof: int) -> float:
    """Return the p-value of the decrease in SSE from `n_added` columns, with `residual_dof` degrees of freedom left."""
    return float(fdtrc(n_added, residual_dof, max(sse_before / sse_after - 1, 0.0) * residual_dof / n_added))


@kernel
def _solve_subset(triangle: Floats, chosen: Ints, work: Floats, pivots: Ints, coefficients: Floats) -> float:
    sse = reduce_subset(triangle, chosen, work, pivots)
    back_substitute(len(pivots), work, pivots, coefficients)
    return sse


@kernel
def _normalise_columns(columns: Floats, lengths: Floats) -> None:
    for j in range(len(columns)):
        column = columns[j]
        length = np.sqrt(dot(column, column))
        lengths[j] = length if length > 0 else 1.0
        inverse = 1.0 / lengths[j]
        for i in range(len(column)):
            column[i] *= inverse
