"""Each objective against a NumPy reference implementation, and every search under each."""

import itertools
from dataclasses import dataclass

import numpy as np
import oracles
import pytest

import narxsweep
from narxsweep import Dataset, NarxsweepError, as_signals
from narxsweep.models.polynomial.system import simulate_equation
from narxsweep.preprocessing.splitting import Preprocessing
from narxsweep.search.algorithms.exchange.swap_estimates import iterate_swap_estimates
from narxsweep.search.design import Design
from narxsweep.search.evaluator import Evaluator
from narxsweep.search.objectives import PRESS, CrossValidation, FreeRun
from narxsweep.search.problem import Problem
from narxsweep.terms.candidates import TermSettings

U, Y = oracles.noisy_system(3, 150)
SMALL_ORDERS = {"ny": 2, "nu": 1, "degree": 2}
OBJECTIVES = {
    "press": (PRESS(), lambda data, s: compute_press(data, s)),
    "cv": (CrossValidation(), lambda data, s: compute_cv_error(data, s, 5, 1)),
    "cv, 4 steps": (CrossValidation(3, 4), lambda data, s: compute_cv_error(data, s, 3, 4)),
    "cv, free": (CrossValidation(2, 10**9), lambda data, s: compute_cv_error(data, s, 2, 10**9)),
    "free_run": (FreeRun(), lambda data, s: compute_free_run_score(data, s)),
}


def build_reference_data(u=U, y=Y, ny=2, nu=2, degree=2):
    _, matrix, target = oracles.regressors(u, y, ny, nu, degree)
    lagged = [(0, lag) for lag in range(1, ny + 1)] + [(1, lag) for lag in range(1, nu + 1)]
    terms = [p for d in range(degree + 1) for p in itertools.combinations_with_replacement(lagged, d)]
    return u, y, matrix, target, terms


def compute_press(data, subset):
    chosen, target = data[2][:, subset], data[3]
    others = ~np.eye(len(target), dtype=bool)
    return sum((target[i] - chosen[i] @ np.linalg.lstsq(chosen[o], target[o])[0]) ** 2 for i, o in enumerate(others))


def simulate_from(data, subset, coefficients, origin, stop):
    u, y, terms = data[0], data[1].copy(), data[4]
    for t in range(origin, stop):
        y[t] = coefficients @ [np.prod([(y, u)[signal][t - lag] for signal, lag in terms[c]]) for c in subset]
        if abs(y[t]) > 1e6 * np.abs(data[1]).max():
            return np.full(len(y), np.inf)
    return y


def compute_cv_error(data, subset, folds, steps):
    chosen, target, total = data[2][:, subset], data[3], 0.0
    for fold in np.array_split(np.arange(len(target)), folds):
        coefficients = np.linalg.lstsq(np.delete(chosen, fold, axis=0), np.delete(target, fold))[0]
        for t in fold + 2:
            total += (
                simulate_from(data, subset, coefficients, max(fold[0] + 2, t - steps + 1), t + 1)[t] - data[1][t]
            ) ** 2
    return total


def compute_free_run_score(data, subset):
    coefficients, n = np.linalg.lstsq(data[2][:, subset], data[3])[0], len(data[3])
    errors = simulate_from(data, subset, coefficients, 2, n + 2) - data[1]
    return n * np.log(errors @ errors / n) + len(subset) * np.log(n)


def make_evaluator(objective, signals=None, preprocessing=None, **terms):
    dataset = Dataset(signals or as_signals(U, Y))
    design = Design.from_dataset(dataset, TermSettings(2, 2, 2, **terms), preprocessing or Preprocessing())
    return Evaluator(Problem(design, objective, "tested"))


@pytest.mark.parametrize("name", OBJECTIVES)
def test_objective_matches_definition(name):
    objective, reference = OBJECTIVES[name]
    evaluator, masks = make_evaluator(objective), np.random.default_rng(0).random((8, 15)) < 0.5
    expected = [reference(build_reference_data(), np.flatnonzero(mask)) for mask in masks]
    np.testing.assert_allclose(evaluator.problem.score(evaluator(masks)), expected, rtol=1e-9)


@pytest.mark.parametrize("preprocessing", [{"scale": True}, {"split": "interleaved"}, {"resample": 1}])
def test_free_run_cost_matches_model_simulation(preprocessing):
    evaluator = make_evaluator(FreeRun(), None, Preprocessing(**preprocessing), functions=["abs", "sign"])
    design = evaluator.problem.design
    for mask in np.random.default_rng(1).random((10, evaluator.n_candidates)) < 0.05:
        mask[4] = True
        equation = design.fit_equation(np.flatnonzero(mask).tolist())
        run = simulate_equation(equation, design.signals, design.train[0])
        errors, n = (run.output - Y)[design.train], len(design.train)
        assert evaluator(mask) == pytest.approx(errors @ errors * n ** (mask.sum() / n), rel=1e-9)


def test_free_run_restarts_after_gap_like_new_record():
    gapped, mask = Y.copy(), np.arange(15) < 6
    gapped[70] = np.nan
    records = as_signals([U[:70], U[71:]], [Y[:70], Y[71:]])
    costs = [make_evaluator(FreeRun(), signals)(mask) for signals in (as_signals(U, gapped), records, None)]
    assert costs[0] == pytest.approx(costs[1], rel=1e-9) and costs[0] != pytest.approx(costs[2], rel=1e-3)


def test_divergent_free_run_has_infinite_cost():
    rng = np.random.default_rng(0)
    u, y = rng.normal(size=200), np.zeros(200)
    for t in range(1, 200):  # an unstable plant under feedback
        u[t - 1] -= 1.5 * y[t - 1]
        y[t] = 1.5 * y[t - 1] + u[t - 1] + 0.01 * rng.normal()
    evaluator = make_evaluator(FreeRun(), as_signals(u, y))
    assert np.isinf(evaluator(np.isin(np.arange(15), [1, 3])))
    with pytest.raises(NarxsweepError, match="2 terms of least SSE have an infinite"):
        narxsweep.fit(u, y, ny=1, nu=1, degree=1, criterion="free_run", n_terms=2)
    assert evaluator(np.arange(15) == 4) == make_evaluator(FreeRun(), as_signals(u, y))(np.arange(15) == 4) < np.inf


def test_row_with_full_leverage_has_infinite_press():
    assert np.isinf(make_evaluator(PRESS(), as_signals(1.0 * (np.arange(150) == 40), Y))(np.arange(15) == 3))


def test_memory_limit_counts_held_out_factors_of_one_step_cv(monkeypatch):
    monkeypatch.setattr("narxsweep.search.objectives.MAX_CELLS", 5 * 15 * 15)  # one factor for each fold
    settings = {"ny": 2, "nu": 2, "degree": 2, "criterion": "cv", "algorithm": "dma"}
    assert narxsweep.fit(U, Y, steps=2, **settings).terms
    with pytest.raises(NarxsweepError, match="would keep 2,250 numbers"):
        narxsweep.fit(U, Y, **settings)


def test_duplicate_column_leaves_press_unchanged():
    evaluator = make_evaluator(PRESS(), as_signals(1.0 * (U > 0), Y))
    alone, repeated = (evaluator(np.isin(np.arange(15), columns)) for columns in ([1, 3, 13], [1, 3, 12, 13]))
    assert alone == pytest.approx(repeated, rel=1e-12)


def test_small_problem_is_certified_by_enumeration():
    u, y = U[:40], Y[:40]
    data = build_reference_data(u, y, **SMALL_ORDERS)
    scores = [compute_free_run_score(data, list(s)) for k in range(1, 11) for s in itertools.combinations(range(10), k)]
    model = narxsweep.fit(u, y, criterion="free_run", algorithm="exact", **SMALL_ORDERS)
    assert model.certified and model.score == pytest.approx(min(scores), rel=1e-9)
    truncated = narxsweep.fit(u, y, criterion="free_run", algorithm="exact", max_nodes=2000, **SMALL_ORDERS)
    assert not truncated.certified and "up to 2 terms" in truncated.notes[-1]


@pytest.mark.parametrize("algorithm", [None, "abc", "dma", "floating", "iofr", "lasso", "nsga2", "ramss"])
def test_search_reports_objective_score(algorithm):
    model = narxsweep.fit(U, Y, ny=2, nu=2, degree=2, criterion="free_run", algorithm=algorithm)
    names = oracles.regressors(U, Y, 2, 2, 2)[0]
    assert model.score == pytest.approx(
        compute_free_run_score(build_reference_data(), [names.index(str(t)) for t in model.terms])
    )
    assert set(map(str, model.terms)) >= set(oracles.NOISY_TERMS) and model.algorithm == (algorithm or "exchange")


@dataclass
class MaxError(narxsweep.Objective):
    term_penalty: float = 0.01

    def cost(self, model, u, y):
        return np.abs(model.simulate(u, y[:2]) - y).max() + self.term_penalty * len(model.terms)


@pytest.mark.parametrize("algorithm", [None, "abc", "exact"])
def test_custom_objective_is_minimised(algorithm):
    model = narxsweep.fit(U, Y, ny=2, nu=2, degree=1, criterion=MaxError(), algorithm=algorithm)
    data, costs = build_reference_data(degree=1), []
    for subset in (list(s) for k in range(1, 6) for s in itertools.combinations(range(5), k)):
        run = simulate_from(data, subset, np.linalg.lstsq(data[2][:, subset], data[3])[0], 2, len(Y))
        costs.append(np.abs(run - Y).max() + 0.01 * len(subset))
    assert model.score == pytest.approx(min(costs), rel=1e-9) and model.certified == (algorithm == "exact")


@pytest.mark.parametrize(
    ("cost", "error", "message"),
    [
        (lambda: None, NarxsweepError, "must be a number"),
        (lambda: -1.0, NarxsweepError, "not negative"),
        (lambda: np.nan, NarxsweepError, "infinite"),
        (lambda: 1 / 0, ZeroDivisionError, "division"),
    ],
)
def test_objective_error_propagates_from_compiled_search(cost, error, message):
    class Faulty(narxsweep.Objective):
        def cost(self, model, u, y):
            return cost()

    with pytest.raises(error, match=message):
        narxsweep.fit(U, Y, criterion=Faulty(), algorithm="abc", iterations=2, **SMALL_ORDERS)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"criterion": "press", "algorithm": "validated"}, "needs an information criterion"),
        ({"criterion": "cv", "noise_model": "arma"}, "takes no noise model"),
        ({"criterion": "cv", "folds": 100}, "not possible on 38"),
        ({"criterion": narxsweep.Objective()}, "needs a method cost"),
    ],
)
def test_invalid_objective_settings_are_rejected(settings, message):
    with pytest.raises(NarxsweepError, match=message):
        narxsweep.fit(U[:40], Y[:40], **SMALL_ORDERS, **settings)


@pytest.mark.parametrize("criterion", [PRESS(), CrossValidation(folds=3)])
def test_swap_estimates_equal_exact_costs(criterion):
    dataset = narxsweep.load_dataset("s2", length=150)
    design = Design.from_dataset(dataset, TermSettings(2, 2, 2), Preprocessing(scale=True))
    evaluator, chosen = Evaluator(Problem(design, criterion, "")), np.array([0, 1, 4, 9])
    for removed, estimates in zip(chosen, iterate_swap_estimates(evaluator.scorer, chosen), strict=True):
        masks = np.eye(evaluator.n_candidates, dtype=bool)
        masks[:, chosen[chosen != removed]] = True
        np.testing.assert_allclose(np.delete(estimates, chosen), np.delete(evaluator(masks), chosen), rtol=1e-9)
