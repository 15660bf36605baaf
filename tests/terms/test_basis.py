"""The updated factorisation against least squares computed from scratch."""

import numba
import numpy as np
import oracles
import pytest

from narxsweep.optimization.least_squares import UnitColumns, compute_triangular_factor
from narxsweep.search.kernels.moves import add_next_column, find_best_addition, find_best_removal, find_best_swap
from narxsweep.search.kernels.updated_qr import add_column, can_add, create_empty_qr, drop_column, get_sse


@numba.njit
def toggle_column(qr, column):
    """Drop or add `column`, and return the current SSE and that of the best move of each kind."""
    if qr.is_chosen[column]:
        drop_column(qr, np.argmax(qr.chosen[: qr.size[0]] == column))
    elif can_add(qr, column):
        add_column(qr, column)
    return get_sse(qr), find_best_addition(qr)[1], find_best_removal(qr, 0)[1], find_best_swap(qr, 0)[2]


@pytest.mark.parametrize("factored", [True, False])
@pytest.mark.parametrize("kind", ["plain", "ill-conditioned", "dependent"])
def test_incremental_sse_stays_accurate_over_3000_moves(kind, factored):
    u, y = oracles.noisy_system(7, 120)
    u, y = {"plain": (u, y), "ill-conditioned": (u + 20, y + 100), "dependent": (5.0 * (u > 0), y)}[kind]
    _, matrix, target = oracles.regressors(u, y, 2, 1, 3)
    columns = np.vstack([matrix.T, target]).copy()
    qr = create_empty_qr(
        UnitColumns.from_columns(compute_triangular_factor([columns]) if factored else columns).columns, 20
    )
    add_next_column(qr, 0)

    def compute_min_sse(subsets):
        return min(oracles.sse(matrix[:, sorted(subset)], target) for subset in subsets) / (target @ target)

    for move, column in enumerate(np.random.default_rng(0).integers(20, size=3000)):
        move_errors = toggle_column(qr, column)
        if move % 500 == 499:
            selected = set(qr.chosen[: qr.size[0]].tolist())
            unselected = set(range(20)) - selected
            rank = np.linalg.matrix_rank
            new = {j for j in unselected if kind != "dependent" or rank(matrix[:, [*selected, j]]) > len(selected)}
            expected = [
                compute_min_sse([selected]),
                compute_min_sse(selected | {j} for j in new) if new else np.inf,
                compute_min_sse(selected - {i} for i in selected),
                compute_min_sse(selected - {i} | {j} for i in selected for j in unselected),
            ]
            np.testing.assert_allclose(move_errors, expected, rtol=1e-7)
