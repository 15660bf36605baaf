"""Conformance tests for every algorithm, followed by tests of individual ones."""

import numpy as np
import oracles
import pytest

import narxsweep
from narxsweep import Dataset, as_signals
from narxsweep.estimators.fit_result import fit_subset, run_algorithm
from narxsweep.preprocessing.splitting import Preprocessing
from narxsweep.search.criteria import BIC
from narxsweep.search.design import Design
from narxsweep.search.problem import Problem
from narxsweep.terms.candidates import TermSettings
from narxsweep.utils.registry import get_builtin_option, list_builtin_names

FAST_SETTINGS = {
    "abc": {"swarm_size": 10, "iterations": 20},
    "bpso": {"swarm_size": 10, "iterations": 20},
    "nsga2": {"population": 10, "generations": 20},
    "ramss": {"population": 20, "iterations": 10},
    "random": {"samples": 200},
    "exact": {"max_nodes": 20_000},
    "exchange": {"restarts": 2},
    "validated": {"restarts": 2},
}
ALGORITHMS = [(name, FAST_SETTINGS.get(name, {})) for name in list_builtin_names("algorithm")] + [
    ("bpso", FAST_SETTINGS["bpso"] | {"transfer": "threshold"}),
    ("niapy.DifferentialEvolution", {"max_evaluations": 120}),
    ("pymoo.NSGA2", {"max_evaluations": 120, "pop_size": 20}),
]
parametrize_algorithms = pytest.mark.parametrize(("name", "settings"), ALGORITHMS, ids=[name for name, _ in ALGORITHMS])

U, Y = oracles.noisy_system(0, 420)
# Orders for 1, 2, 15, 64, 65, 165 and 300 candidates: the edges of the table and of a mask's words.
ORDERS = [
    (1, 0, 1, 1, False),
    (1, 1, 1, 1, False),
    (2, 2, 2),
    (32, 32, 1, 1, False),
    (32, 32, 1),
    (4, 4, 3),
    (12, 11, 2),
]


def create_problem(*orders, criterion=None, n=420, **terms):
    design = Design.from_dataset(Dataset(as_signals(U[:n], Y[:n])), TermSettings(*orders, **terms), Preprocessing())
    return Problem(design, criterion or BIC(), "")


def run_named_algorithm(name, settings, problem, seed=0, budget=None):
    return run_algorithm(
        problem, get_builtin_option("algorithm", name).component(**settings), 0, seed, budget, None
    ).run


@parametrize_algorithms
@pytest.mark.parametrize("orders", ORDERS)
def test_score_matches_reported_terms(name, settings, orders):
    keywords = dict(zip(["ny", "nu", "degree", "delay", "constant"], orders, strict=False))
    model = narxsweep.fit(U, Y, algorithm=name, criterion="bic", noise_model="white", **keywords, **settings)
    names, matrix, target = oracles.regressors(U, Y, **keywords)
    chosen = matrix[:, [names.index(str(term)) for term in model.terms]]
    assert model.score == pytest.approx(oracles.score("bic", oracles.sse(chosen, target), *chosen.T.shape, 0), rel=1e-9)
    assert np.sum((target - chosen @ model.coefficients) ** 2) == pytest.approx(model.sse, rel=1e-9)


@parametrize_algorithms
def test_result_is_independent_of_cost_cache(name, settings):
    shared = create_problem(3, 3, 3)
    run_named_algorithm(name, settings, shared, seed=8)
    first, repeated = (
        run_named_algorithm(name, settings, create_problem(3, 3, 3), seed=7),
        run_named_algorithm(name, settings, shared, seed=7),
    )
    assert first.columns == repeated.columns and first.evaluator.evaluations == repeated.evaluator.evaluations
    np.testing.assert_array_equal(first.evaluator.get_trace(), repeated.evaluator.get_trace())


@parametrize_algorithms
@pytest.mark.parametrize(
    "criterion", ["bic", pytest.param("penalty", marks=pytest.mark.slow)]
)  # it compiles each search again
def test_trace_decreases_to_best_cost(name, settings, criterion):
    problem = create_problem(2, 2, 3, criterion=get_builtin_option("criterion", criterion).component())
    evaluator = run_named_algorithm(name, settings, problem).evaluator
    counts, costs = evaluator.get_trace()
    assert (
        (np.diff(costs) < 0).all()
        and (np.diff(counts) >= 0).all()
        and 1 <= counts[0] <= counts[-1] <= evaluator.evaluations
    )
    assert problem.score(costs[-1]) == pytest.approx(fit_subset(problem, evaluator.best_columns).score, rel=1e-9)


@parametrize_algorithms
@pytest.mark.parametrize("budget", [1, 7, 100])
def test_budget_is_never_exceeded(name, settings, budget):
    run = run_named_algorithm(name, settings, create_problem(2, 2, 3), budget=budget)
    assert 1 <= run.evaluator.evaluations <= budget and run.columns


@parametrize_algorithms
def test_no_model_interpolates_a_short_record(name, settings):
    assert (
        1
        <= len(
            run_named_algorithm(
                name,
                settings,
                create_problem(4, 4, 3, criterion=get_builtin_option("criterion", "aic").component(), n=34),
            ).columns
        )
        <= 15
    )


@parametrize_algorithms
def test_include_and_exclude_are_respected(name, settings):
    forced = ["u(t-1)^2", "y(t-5)"]
    model = narxsweep.fit(U, Y, ny=2, nu=2, degree=2, algorithm=name, include=forced, exclude="y(t-1)", **settings)
    terms = set(map(str, model.terms))
    assert terms >= set(forced) and "y(t-1)" not in terms


@pytest.mark.parametrize(
    ("name", "settings", "evaluations"),
    [
        ("random", {"samples": 123}, 123),
        ("abc", {"swarm_size": 11, "iterations": 9, "limit": 10**6}, 5 + 9 * 11),
        ("bpso", {"swarm_size": 7, "iterations": 9}, 7 * 10),
        ("sga", {"population": 7, "generations": 9}, 7 * 9),
        ("mga", {"population": 20, "generations": 9}, 20 + 8 * 18),
        ("nsga2", {"population": 7, "generations": 9}, 7 * 9),
        ("dma", {}, 15 * 16 // 2),
    ],
)
def test_evaluation_count_is_exact(name, settings, evaluations):
    assert run_named_algorithm(name, settings, create_problem(2, 2, 2)).evaluator.evaluations == evaluations


def test_abc_sends_at_most_one_scout_a_cycle():
    run = run_named_algorithm("abc", {"swarm_size": 10, "iterations": 100, "limit": 1}, create_problem(2, 2, 2))
    assert 5 + 1000 + 90 < run.evaluator.evaluations <= 5 + 1000 + 100


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("abc", {"swarm_size": 20, "iterations": 200}),
        ("bpso", {"swarm_size": 20, "iterations": 200}),
        ("bpso", {"swarm_size": 20, "iterations": 200, "transfer": "threshold"}),
        ("mga", {"population": 20, "generations": 200}),
    ],
)
def test_search_beats_random_sampling(name, settings):
    problem = create_problem(2, 2, 3)

    def compute_median_cost(*algorithm):
        return np.median([run_named_algorithm(*algorithm, problem, seed).evaluator.best_cost for seed in range(9)])

    assert compute_median_cost(name, settings) < compute_median_cost("random", {"samples": 4000})


def test_sga_returns_last_generation():
    problem = create_problem(2, 2, 3)
    simple = run_named_algorithm("sga", {"generations": 60, "mutation": 0.1}, problem)
    history = simple.outcome.history_costs
    assert history[-1] > history.min() and len(history) == 60
    model = fit_subset(problem, simple.columns)
    assert (model.score, model.sse) == pytest.approx((problem.score(history[-1]), simple.outcome.history_sse[-1]))


def test_mga_best_cost_never_increases():
    modified = run_named_algorithm("mga", {"generations": 60, "mutation": 0.1}, create_problem(2, 2, 3))
    assert (np.diff(modified.outcome.history_costs) <= 0).all()


def run_reference_dma(matrix, target):
    """Run the five steps in section 3.3 of the DMA paper literally."""
    population, recorded = np.eye(matrix.shape[1], dtype=bool), []
    while len(population):
        objectives = [oracles.sse(matrix[:, chromosome], target) for chromosome in population]
        best, population = population[np.argmin(objectives)], np.delete(population, np.argmin(objectives), axis=0)
        recorded.append((best, min(objectives)))
        population[:, best & ~population.any(axis=0)] = True
    return recorded


@pytest.mark.parametrize("seed", range(4))
def test_dma_matches_reference_implementation(seed):
    u, y = oracles.noisy_system(seed)
    names, matrix, target = oracles.regressors(u, y, 2, 2, 3)
    path = narxsweep.fit(u, y, ny=2, nu=2, degree=3, algorithm="dma").path
    for size, (chromosome, objective) in enumerate(run_reference_dma(matrix, target), 1):
        assert {step.term for step in path[:size]} == set(np.array(names)[chromosome])
        assert path[size - 1].sse == pytest.approx(objective, rel=1e-10)


@pytest.mark.parametrize("settings", [{"n_terms": 3}, {"min_drop": 0.1}, {"first_valid": True}, {"criterion": "bic"}])
def test_each_dma_size_rule_recovers_true_terms(settings):
    model = narxsweep.fit(U, Y, ny=2, nu=2, degree=2, algorithm="dma", **settings)
    assert list(map(str, model.terms)) == oracles.NOISY_TERMS


def test_dma_adds_dependent_columns_last():
    path = narxsweep.fit(5.0 * (U > 0), Y, ny=2, nu=2, degree=2, algorithm="dma").path
    assert [step.term for step in path[-2:]] == ["u(t-1)^2", "u(t-2)^2"]
    assert path[-1].sse == path[-3].sse


@pytest.mark.parametrize("settings", [{"n_terms": 3}, {}])
def test_dma_does_not_factor_thousands_of_candidates(monkeypatch, settings):
    monkeypatch.delattr(Design, "triangle")
    model = narxsweep.fit(U, Y, ny=10, nu=10, degree=3, algorithm="dma", **settings)
    assert list(map(str, model.terms)) == oracles.NOISY_TERMS


def test_dma_on_the_gas_furnace_matches_extended_precision(gas_furnace):
    path = narxsweep.fit(gas_furnace.u, gas_furnace.y, ny=7, nu=2, degree=3, algorithm="dma").path
    expected = {5: 22.35633115, 10: 16.64281602, 15: 15.31975553, 20: 14.03501953, 25: 13.11763231, 30: 12.89412179}
    assert len(path) == 220
    assert {size: path[size - 1].sse for size in (*expected, 108)} == pytest.approx(
        expected | {108: 6.41448731}, rel=1e-7
    )
