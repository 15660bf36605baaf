"""Fronts and proofs up to a size, against brute force."""

import itertools

import numpy as np
import oracles
import pytest
from test_exact import KINDS, drawn_problem, enumerated

import narxsweep
from narxsweep import Dataset, as_signals
from narxsweep.preprocessing.splitting import Preprocessing
from narxsweep.search.algorithms import exact
from narxsweep.search.algorithms.exact import Exact, by_size, proof
from narxsweep.search.criteria import BIC
from narxsweep.search.design import Design
from narxsweep.search.evaluator import Evaluator
from narxsweep.search.problem import Problem
from narxsweep.search.run import run_search
from narxsweep.terms.candidates import TermSettings
from narxsweep.utils.registry import get_builtin_option


@pytest.fixture(params=["deleting", "adding", "splitting, then adding"])
def proof_strategy(request, monkeypatch):
    """Force the strategies for wide problems on small ones, with no incumbent that could hide a faulty proof."""
    monkeypatch.setattr(exact, "run_exchange", lambda *_: None)
    if request.param != "deleting":
        monkeypatch.setattr(proof, "MAX_NARROW_TERMS", 2)
        monkeypatch.setattr(by_size, "MAX_NARROW_TERMS", 2)
    if request.param == "splitting, then adding":
        monkeypatch.setattr(proof, "MAX_ADDITIONS", 40)


def make_problem(u, y, **terms):
    return Problem(Design.from_dataset(Dataset(as_signals(u, y)), TermSettings(**terms), Preprocessing()), BIC(), "bic")


@pytest.mark.parametrize("kind", KINDS)
def test_certified_front_matches_enumeration(kind, proof_strategy):
    for seed in range(9):
        u, y, orders = drawn_problem(kind, seed)
        front, (min_errors, _, _) = narxsweep.fit_front(u, y, **orders), enumerated(kind, seed)
        assert all(model.certified and len(model.terms) == size for size, model in front.items())
        for size, error in min_errors.items():
            assert min(m.sse for k, m in front.items() if k <= size) == pytest.approx(error, rel=1e-6, abs=0), seed


@pytest.mark.parametrize("kind", KINDS)
def test_no_model_within_proved_size_is_better(kind, proof_strategy):
    for seed, nodes in itertools.product(range(9), [3000, 10**7]):
        (u, y, orders), (min_errors, n, width) = drawn_problem(kind, seed), enumerated(kind, seed)
        problem = make_problem(u, y, **orders)
        columns, outcome, evaluator = run_search(problem, Exact(extra_terms=1, max_nodes=nodes), 0, 0)
        within = [
            oracles.score("bic", e, k, n, width) for k, e in min_errors.items() if k <= (outcome.proved_size or 0)
        ]
        assert problem.score(evaluator.best_cost) <= min(within, default=np.inf) + 1e-5
        assert nodes == 3000 or outcome.proved_size >= min(len(columns) + 1, max(min_errors))
        assert outcome.certified == (outcome.proved_size == max(min_errors))


def test_enumeration_matches_deletion_tree_on_84_candidates(monkeypatch):
    signals = narxsweep.load_dataset("dma_model3", input_pole=0.9, length=200).signals
    by_deleting = [
        narxsweep.fit(signals.u, signals.y, ny=3, nu=3, degree=3, algorithm="exact", n_terms=k) for k in (3, 4)
    ]
    monkeypatch.setattr(exact, "run_exchange", lambda *_: None)
    front = narxsweep.fit_front(signals.u, signals.y, ny=3, nu=3, degree=3, max_terms=4)
    assert [(front[k].terms, True) for k in (3, 4)] == [(model.terms, model.certified) for model in by_deleting]


@pytest.mark.parametrize("system", ["s1", "s2", "s3", "s4", "s6"])
def test_proof_covers_three_extra_terms_on_165_candidates(system):
    signals = narxsweep.load_dataset(system).signals
    model = narxsweep.fit(signals.u, signals.y, ny=4, nu=4, degree=3, algorithm="exact", extra_terms=3, max_nodes=10**7)
    assert not model.certified and f"No model of up to {len(model.terms) + 3} terms is better" in model.notes[-1]


def test_press_front_matches_enumeration():
    u, y = oracles.noisy_system(0, 30)
    _, matrix, target = oracles.regressors(u, y, 2, 1, 2)

    def compute_press(subset):
        hat = matrix[:, subset] @ np.linalg.pinv(matrix[:, subset])
        return np.sum(((target - hat @ target) / (1 - np.diag(hat))) ** 2)

    min_errors = [min(map(compute_press, map(list, itertools.combinations(range(10), k)))) for k in range(1, 11)]
    expected = {k: error for k, error in enumerate(min_errors, 1) if error == min(min_errors[:k])}
    front = narxsweep.fit_front(u, y, ny=2, nu=1, degree=2, criterion="press")
    assert {k: m.score for k, m in front.items() if m.certified} == pytest.approx(expected, rel=1e-9)


def test_evaluator_front_is_independent_of_memo():
    problem = make_problem(*oracles.noisy_system(0), ny=4, nu=4, degree=3, include="u(t-3)")
    masks = np.random.default_rng(0).random((300, 165)) < 0.04
    sizes = 1 + masks[:, 1:].sum(axis=1)
    for evaluator in Evaluator(problem), Evaluator(problem):
        costs, front = evaluator(masks), evaluator.front()
        assert dict(zip(front.sizes, front.costs, strict=True)) == {k: costs[sizes == k].min() for k in sizes}


@pytest.mark.parametrize("name", ["abc", "dma", "exact", "exchange", "floating", "iofr", "lasso", "nsga2", "ramss"])
def test_front_errors_match_least_squares(name):
    u, y = oracles.noisy_system(0)
    _, matrix, target = oracles.regressors(u, y, 5, 5, 2)
    algorithm = get_builtin_option("algorithm", name).component()
    evaluator = run_search(make_problem(u, y, ny=5, nu=5, degree=2), algorithm, 0, 0, 5000).evaluator
    front = evaluator.front()
    subsets = [front.columns(index) for index in range(len(front.sizes))]
    assert list(map(len, subsets)) == front.sizes.tolist() and len(subsets) > 5
    np.testing.assert_allclose(front.errors, [oracles.sse(matrix[:, s], target) for s in subsets], rtol=1e-9)
    assert front.costs.min() == pytest.approx(evaluator.best_cost, rel=1e-9)
