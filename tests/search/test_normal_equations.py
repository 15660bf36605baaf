"""The SSE from the normal equations must be as accurate as Householder QR's, at any conditioning."""

from dataclasses import replace

import numba
import numpy as np
import oracles
import pytest

from narxsweep import Dataset, as_signals
from narxsweep.optimization.least_squares import UnitColumns, compute_triangular_factor
from narxsweep.preprocessing.splitting import Preprocessing
from narxsweep.search.criteria import BIC, SSE
from narxsweep.search.design import Design
from narxsweep.search.evaluator import Evaluator
from narxsweep.search.kernels.costs.blocked_qr import compute_blocked_sse
from narxsweep.search.kernels.costs.normal_equations import NormalEquations, compute_checked_sse
from narxsweep.search.problem import Problem
from narxsweep.search.run import run_search
from narxsweep.terms.candidates import TermSettings
from narxsweep.utils.registry import get_builtin_option


@numba.njit
def compute_fast_sse(equations, chosen):
    return compute_checked_sse(equations, chosen)


@numba.njit
def compute_qr_sse(triangle, chosen, scratch):
    return compute_blocked_sse(triangle, chosen, scratch.factor, scratch.tiles, scratch.columns)


def compute_extended_sse(matrix, target):
    """Return the SSE by Gram-Schmidt with reorthogonalisation, in extended precision."""
    axes = np.column_stack([matrix, target]).T.astype(np.longdouble)
    for i, column in enumerate(axes):
        for _ in range(2):
            column -= (axes[:i] @ column) @ axes[:i]
        squared_length = column @ column
        column /= np.sqrt(squared_length)
    return float(squared_length)


def draw_triangle(rng, width, condition, noise):
    left, right = (np.linalg.qr(rng.normal(size=(rows, width)))[0] for rows in (2 * width, width))
    matrix = left * np.geomspace(1, 1 / condition, width) @ right
    target = matrix[:, :3] @ rng.normal(size=3)
    target += noise * target.std() * rng.normal(size=len(target))
    return UnitColumns.from_columns(compute_triangular_factor([np.vstack([matrix.T, target])])).columns


def make_design(u, y, *orders, **terms):
    return Design.from_dataset(Dataset(as_signals(u, y)), TermSettings(*orders, **terms), Preprocessing())


def test_well_conditioned_subsets_pass_accuracy_check():
    rng = np.random.default_rng(0)
    triangle = draw_triangle(rng, 70, 1e3, 0.1)
    equations = NormalEquations.from_triangle(triangle).copy_for_run()
    for size in rng.permutation(70) + 1:  # random order exposes stale scratch data
        chosen = np.sort(rng.choice(70, size, replace=False))
        assert compute_fast_sse(equations, chosen) == pytest.approx(
            oracles.sse(triangle[chosen].T, triangle[-1]), rel=1e-12
        )


def test_accepted_sse_matches_extended_precision():
    rng, passed = np.random.default_rng(1), []
    for condition in np.geomspace(1e2, 1e8, 13):
        for noise in 1, 1e-2, 1e-4, 1e-6:
            triangle = draw_triangle(rng, 48, condition, noise)
            equations = NormalEquations.from_triangle(triangle)
            for density in (0.3, 0.9, 1) if equations else ():
                chosen = np.flatnonzero((rng.random(48) < density) | (np.arange(48) < 3))
                sse = compute_fast_sse(equations.copy_for_run(), chosen)
                passed.append(not np.isnan(sse))
                if passed[-1]:
                    exact = compute_extended_sse(triangle[chosen].T, triangle[-1])
                    assert sse == pytest.approx(exact, rel=1e-11 + 1e-15 / noise, abs=0)
    assert 0.5 < np.mean(passed) < 1


@pytest.mark.parametrize("fault", [1e-4, 1.0, np.nan])
def test_inaccurate_coefficients_fall_back_to_householder(fault):
    u, y = oracles.noisy_system(1)
    _, matrix, target = oracles.regressors(u, y, 3, 3, 3)
    design, rng = make_design(u, y, 3, 3, 3), np.random.default_rng(2)
    products = design.normal_equations.products
    products += fault * rng.normal(size=products.shape)
    masks = rng.random((10, 84)) < 0.5
    assert np.isnan(compute_fast_sse(design.normal_equations.copy_for_run(), np.flatnonzero(masks[0])))
    expected = [oracles.sse(matrix[:, mask], target) for mask in masks]
    np.testing.assert_allclose(Evaluator(Problem(design, SSE(), ""))(masks), expected, rtol=1e-12)


@pytest.mark.parametrize("noise", [0.1, 1e-2, 1e-4])
@pytest.mark.parametrize("offset", [0, 1, 3, 10, 30])
def test_ill_conditioned_costs_match_extended_precision(offset, noise):
    u, y = oracles.noisy_system(3, noise=noise)
    _, matrix, target = oracles.regressors(u + offset, y + offset, 3, 2, 3)
    masks = np.random.default_rng(offset).random((4, 56)) < np.array([[0.2], [0.5], [0.9], [1]])
    expected = [compute_extended_sse(matrix[:, mask], target) for mask in masks]
    costs = Evaluator(Problem(make_design(u + offset, y + offset, 3, 2, 3), SSE(), ""))(masks)
    np.testing.assert_allclose(costs, expected, rtol=1e-9)


def test_exact_models_tie_at_sse_floor():
    triangle = draw_triangle(np.random.default_rng(4), 50, 100, 0)
    equations = NormalEquations.from_triangle(triangle).copy_for_run()
    assert {compute_fast_sse(equations, np.arange(size)) for size in (3, 20, 50)} == {1e-24}


def test_rank_deficient_problems_disable_normal_equations():
    u, y = oracles.noisy_system(5)
    assert make_design(u, y, 3, 3, 3).normal_equations is not None
    assert make_design(np.sign(u), y, 3, 3, 3).normal_equations is None
    assert make_design(u + 1000, y, 3, 3, 3).normal_equations is None
    assert make_design(u[:80], y[:80], 3, 3, 3).normal_equations is None


@pytest.mark.parametrize("algorithm", ["abc", "sga"])
def test_search_trace_is_independent_of_cost_shortcuts(algorithm):
    fast = make_design(*oracles.noisy_system(6), 3, 3, 3, include=["u(t-3)"])
    slow = replace(fast)
    vars(slow)["normal_equations"] = None
    search, problem = get_builtin_option("algorithm", algorithm).component(), Problem(fast, BIC(), "")
    first, other, again = (run_search(problem, search, 0, seed, 3000) for seed in (0, 1, 0))
    reference = run_search(Problem(slow, BIC(), ""), search, 0, 0, 3000)
    assert first.columns == again.columns == reference.columns != other.columns
    np.testing.assert_array_equal(first.evaluator.get_trace(), again.evaluator.get_trace())
    np.testing.assert_allclose(first.evaluator.get_trace(), reference.evaluator.get_trace(), rtol=1e-12)


@pytest.mark.parametrize("condition", [1e2, 1e6, 1e10])
def test_blocked_qr_matches_extended_precision(condition):
    rng = np.random.default_rng(5)
    triangle = draw_triangle(rng, 70, condition, 0.1)
    scratch = NormalEquations.create_disabled(70).copy_for_run()
    for size in rng.permutation(np.arange(1, 71 if condition < 1e10 else 30)):
        chosen = np.sort(rng.choice(70, size, replace=False))
        expected = compute_extended_sse(triangle[chosen].T, triangle[-1])
        assert compute_qr_sse(triangle, chosen, scratch) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("n_rows", [30, 200])
def test_blocked_qr_skips_dependent_columns(n_rows):
    rng = np.random.default_rng(6)
    columns = rng.normal(size=(65, n_rows))
    columns[1:64:3], columns[20] = 2 * columns[:63:3], 0
    triangle = UnitColumns.from_columns(compute_triangular_factor([columns.copy()])).columns
    scratch = NormalEquations.create_disabled(64).copy_for_run()
    for size in rng.permutation(np.arange(1, 65)):
        chosen = np.sort(rng.choice(64, size, replace=False))
        expected = oracles.sse(columns[chosen].T, columns[-1]) / (columns[-1] @ columns[-1])
        assert compute_qr_sse(triangle, chosen, scratch) == pytest.approx(expected, rel=1e-9, abs=1e-20)
