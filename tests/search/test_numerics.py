import mpmath
import numpy as np
import oracles
import pytest

import narxsweep
from narxsweep import Dataset, as_signals
from narxsweep.preprocessing.splitting import Preprocessing
from narxsweep.search.criteria import SSE, Penalty
from narxsweep.search.design import Design
from narxsweep.search.evaluator import Evaluator
from narxsweep.search.problem import Problem
from narxsweep.terms.candidates import TermSettings
from narxsweep.utils.registry import get_builtin_option


def make_evaluator(u, y, criterion, *orders):
    design = Design.from_dataset(Dataset(as_signals(u, y)), TermSettings(*orders), Preprocessing())
    return Evaluator(Problem(design, criterion, ""))


@pytest.mark.parametrize("criterion", ["aic", "aicc", "bic", "ebic", "fpe", "mdl", "sse"])
@pytest.mark.parametrize("orders", [(2, 2, 2), (3, 3, 3)])
def test_criterion_matches_textbook_score(criterion, orders):
    u, y = oracles.noisy_system(1)
    names, matrix, target = oracles.regressors(u, y, *orders)
    evaluator = make_evaluator(u, y, get_builtin_option("criterion", criterion).component(), *orders)
    masks = np.random.default_rng(0).random((20, len(names))) < np.linspace(0.3, 0.9, 20)[:, None]
    expected = [oracles.score(criterion, oracles.sse(matrix[:, m], target), m.sum(), *matrix.shape) for m in masks]
    for _ in ("solved", "remembered"):
        np.testing.assert_allclose(evaluator.problem.score(evaluator(masks)), expected, rtol=1e-10)


def test_penalty_counts_small_coefficients():
    u, y = oracles.noisy_system(1)
    _, matrix, target = oracles.regressors(30 * u, y, 2, 2, 2)
    masks = np.random.default_rng(0).random((20, 15)) < 0.5
    fits = [np.linalg.lstsq(matrix[:, mask], target)[:2] for mask in masks]
    expected = [error[0] + np.log(1 + (np.abs(coefficients) < 0.02).sum()) for coefficients, error in fits]
    np.testing.assert_allclose(make_evaluator(30 * u, y, Penalty(0.02), 2, 2, 2)(masks), expected, rtol=1e-10)


def test_dependent_column_counts_only_in_penalty():
    u, y = oracles.noisy_system(2)
    u = 5.0 * (u > 0)
    names, matrix, target = oracles.regressors(u, y, 2, 2, 2)
    evaluator = make_evaluator(u, y, get_builtin_option("criterion", "aic").component(), 2, 2, 2)
    mask = np.isin(names, ["y(t-1)", "u(t-2)", "u(t-2)^2"])
    alone = oracles.sse(matrix[:, np.isin(names, ["y(t-1)", "u(t-2)"])], target)
    assert evaluator.problem.score(evaluator(mask)) == pytest.approx(oracles.score("aic", alone, 3, 198, 15), rel=1e-12)


@pytest.mark.parametrize("size", [110, 160])
def test_large_gas_furnace_subsets_match_lapack(gas_furnace, size):
    u, y = gas_furnace.u[:, 0], gas_furnace.y
    _, matrix, target = oracles.regressors(u, y, 7, 2, 3)
    masks = np.random.default_rng(size).permuted(np.tile(np.arange(220) < size, (20, 1)), axis=1)
    expected = [oracles.sse(matrix[:, mask], target) for mask in masks]
    np.testing.assert_allclose(make_evaluator(u, y, SSE(), 7, 2, 3)(masks), expected, rtol=1e-7)


def test_ill_conditioned_fit_matches_extended_precision():
    u, y = oracles.noisy_system(3, 60)
    _, matrix, target = oracles.regressors(u + 20, y + 100, 2, 1, 3)
    assert np.linalg.cond(matrix / np.linalg.norm(matrix, axis=0)) > 1e7
    with mpmath.workdps(60):
        exact = float(mpmath.qr_solve(mpmath.matrix(matrix.tolist()), mpmath.matrix(target.tolist()))[1] ** 2)
    assert make_evaluator(u + 20, y + 100, SSE(), 2, 1, 3)(np.ones(20, bool)) == pytest.approx(exact, rel=1e-8)


def test_blockwise_factorisation_matches_lstsq():
    u, y = oracles.noisy_system(4, 10_000)
    names, matrix, target = oracles.regressors(u, y, 2, 2, 2)
    model = narxsweep.fit(u, y, ny=2, nu=2, degree=2, algorithm="exchange")
    chosen = matrix[:, np.isin(names, oracles.NOISY_TERMS)]
    coefficients, error = np.linalg.lstsq(chosen, target)[:2]
    np.testing.assert_allclose(model.coefficients, coefficients, rtol=1e-10)
    covariance = np.linalg.inv(chosen.T @ chosen) * error[0] / (len(target) - 3)
    np.testing.assert_allclose(model.standard_errors, np.sqrt(np.diag(covariance)), rtol=1e-9)


@pytest.mark.parametrize("algorithm", ["dma", "exchange", "exact", "validated", "bpso"])
@pytest.mark.parametrize(("u_unit", "y_unit"), [(1e-9, 1e7), (1e12, 1e-11)])
def test_selected_terms_are_independent_of_units(algorithm, u_unit, y_unit):
    u, y = oracles.noisy_system(5)
    plain, scaled = (
        narxsweep.fit(u * a, y * b, ny=2, nu=2, degree=3, algorithm=algorithm) for a, b in [(1, 1), (u_unit, y_unit)]
    )
    assert scaled.terms == plain.terms
    assert scaled.sse == pytest.approx(plain.sse * y_unit**2, rel=1e-9)


@pytest.mark.parametrize("algorithm", ["dma", "exchange", "exact", "validated"])
@pytest.mark.parametrize("criterion", ["aic", "sse"])
def test_noise_free_data_selects_smallest_exact_model(algorithm, criterion):
    u, y = oracles.noisy_system(6, noise=0)
    model = narxsweep.fit(u, y, ny=2, nu=2, degree=3, algorithm=algorithm, criterion=criterion)
    assert list(map(str, model.terms)) == oracles.NOISY_TERMS
    assert model.certified == (algorithm == "exact")


def test_ebic_uses_explicit_gamma():
    penalty = get_builtin_option("criterion", "ebic").component(gamma=1).penalty(np.array([3.0, 10, 11]), 100, 20)
    np.testing.assert_allclose(penalty - np.log(100) * np.array([3, 10, 11]), 2 * np.log([1140, 184756, 184756]))
