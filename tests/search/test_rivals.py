"""The baseline searches against reference implementations and other libraries, and library optimisers by name."""

import numpy as np
import oracles
import pytest
from scipy import stats

import narxsweep
from narxsweep import Dataset, NarxsweepError, as_signals
from narxsweep.preprocessing.splitting import Preprocessing
from narxsweep.search.algorithms import nsga2, ramss
from narxsweep.search.algorithms.lasso import iterate_lasso_subsets
from narxsweep.search.criteria import BIC
from narxsweep.search.design import Design
from narxsweep.search.problem import Problem
from narxsweep.terms.candidates import TermSettings

ORDERS = {"ny": 2, "nu": 2, "degree": 3}


def make_misleading_signals(seed):
    """Return signals with a low-pass input, on which forward selection adds wrong terms first."""
    signals = narxsweep.load_dataset("dma_model3", input_pole=0.9, length=200, seed=seed).signals
    return signals.u[:, 0], signals.y


def build_reference(seed):
    names, matrix, target = oracles.regressors(*make_misleading_signals(seed), **ORDERS)
    return names, lambda subset: oracles.sse(matrix[:, sorted(subset)], target), len(target)


def add_best_term(sse, subset):
    return min((subset | {j} for j in range(35) if j not in subset), key=sse)


@pytest.mark.parametrize("seed", range(3))
def test_floating_search_matches_pudil_reference(seed):
    (names, sse, _), subset, best, n_drops = build_reference(seed), set(), {}, 0
    while len(subset) < 10:
        subset = add_best_term(sse, subset)
        subset = best[len(subset)] = min(best.get(len(subset), subset), subset, key=sse)
        while len(subset) > 2 and sse(fewer := min((subset - {j} for j in subset), key=sse)) < sse(best[len(fewer)]):
            subset = best[len(fewer)] = fewer
            n_drops += 1
    model = narxsweep.fit(*make_misleading_signals(seed), algorithm="floating", n_terms=10, **ORDERS)
    assert n_drops and set(map(str, model.terms)) == {names[j] for j in subset}


@pytest.mark.parametrize("seed", range(3))
def test_iofr_restarts_from_each_selected_term(seed):
    names, sse, _ = build_reference(seed)

    def select_forward(subset):
        return subset if len(subset) == 8 else select_forward(add_best_term(sse, subset))

    best, previous = select_forward(set()), None
    while best != previous:
        previous, best = best, min([best, *(select_forward({first}) for first in best)], key=sse)
    model = narxsweep.fit(*make_misleading_signals(seed), algorithm="iofr", n_terms=8, **ORDERS)
    assert set(map(str, model.terms)) == {names[j] for j in best}


@pytest.mark.parametrize("seed", range(3))
def test_lasso_path_matches_scikit_learn(seed):
    linear_model = pytest.importorskip("sklearn.linear_model")
    _, matrix, target = oracles.regressors(*make_misleading_signals(seed), **ORDERS)
    matrix /= np.linalg.norm(matrix, axis=0)
    knots = linear_model.lars_path(matrix, 1e6 * target, method="lasso", max_iter=30)[2].T
    expected = [set(np.flatnonzero(np.abs(between) > 1e-6)) for between in knots[1:] + knots[:-1]]
    assert [set(subset) for subset in iterate_lasso_subsets(matrix.T, target)][1:31] == expected
    assert (np.diff([len(subset) for subset in expected]) < 0).any()  # the path also drops terms


def test_ramss_drops_terms_that_fail_t_test():
    u, y = make_misleading_signals(0)
    _, matrix, target = oracles.regressors(u, y, **ORDERS)
    problem = Problem(
        Design.from_dataset(Dataset(as_signals(u, y)), TermSettings(**ORDERS), Preprocessing()), BIC(), ""
    )
    drawn, degrees_of_freedom = np.random.default_rng(0).random((20, 35)) < 0.3, len(target) - np.arange(36)
    pruned = drawn.copy()
    ramss._drop_insignificant(
        problem.create_scorer(), pruned, stats.t.ppf(0.975, degrees_of_freedom) ** 2 / degrees_of_freedom, np.empty(36)
    )
    for before, after in zip(drawn, pruned, strict=True):
        chosen, residual_freedom = matrix[:, before], degrees_of_freedom[before.sum()]
        coefficients, (sse,), *_ = np.linalg.lstsq(chosen, target)
        ratios = coefficients / np.sqrt(sse / residual_freedom * np.diag(np.linalg.inv(chosen.T @ chosen)))
        np.testing.assert_array_equal(after[before], 2 * stats.t.sf(abs(ratios), residual_freedom) < 0.05)


def test_nsga2_order_matches_pymoo():
    sorting = pytest.importorskip("pymoo.util.nds.non_dominated_sorting")
    from pymoo.operators.survival.rank_and_crowding.metrics import calc_crowding_distance

    rng = np.random.default_rng(0)
    points = np.column_stack([rng.integers(1, 15, 80), rng.random(80)])
    ranks, crowding = np.empty(80), np.empty(80)
    for rank, front in enumerate(sorting.NonDominatedSorting().do(points)):
        ranks[front], crowding[front] = rank, calc_crowding_distance(points[front]) if len(front) > 2 else np.inf
    order = nsga2.sort_by_rank_and_crowding(points)
    keys = list(zip(ranks[order], -crowding[order].round(12), strict=True))
    assert keys == sorted(keys)


@pytest.mark.parametrize("algorithm", ["floating", "iofr", "lasso", "ramss", "nsga2"])
def test_algorithm_recovers_true_terms(algorithm):
    model = narxsweep.fit(*oracles.noisy_system(0, 420), algorithm=algorithm, **ORDERS)
    assert list(map(str, model.terms)) == oracles.NOISY_TERMS


def test_sga_best_ever_improves_median_score():
    settings = {"algorithm": "sga", "generations": 60, "mutation": 0.1, **ORDERS}
    last, ever = (
        [narxsweep.fit(*make_misleading_signals(0), seed=s, best_ever=b, **settings).score for s in range(9)]
        for b in (False, True)
    )
    assert np.median(ever) < np.median(last)


def test_library_optimisers_run_in_sweep_by_name(in_tmp):
    niapy, _ = pytest.importorskip("niapy"), pytest.importorskip("pymoo")
    overrides = ["algorithm=niapy.GreyWolfOptimizer,pymoo.GA,pymoo.NSGA3", "algorithm.population_size=5,9"]
    overrides += ["algorithm.pop_size=12", "budget=130", "seed=0,1", "executor=local"]
    results = narxsweep.run_sweep("basic", overrides)
    runs = results.runs
    assert runs["algorithm"].value_counts().to_dict() == {"GreyWolfOptimizer": 4, "GA": 2, "NSGA3": 2}
    assert (runs["status"] == "ok").all() and (runs["evaluations"] == 130).all()
    stored = oracles.stored_rows(in_tmp / "results" / "basic")
    assert stored["variant_config"].str.contains(f"niapy {niapy.__version__}").sum() == 4
    for run in runs.drop_duplicates("algorithm").itertuples():
        assert results.replay(run.run_id).score == run.score


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algorithm": "pymoo.GAA"}, "Did you mean.*GA"),
        ({"algorithm": "pymoo.GA", "pop": 3}, "pop_size"),
        ({"algorithm": "pymoo.DE", "variant": "x"}, "rejected its settings"),
    ],
)
def test_invalid_library_optimiser_config_is_rejected(settings, message):
    pytest.importorskip("pymoo")
    with pytest.raises(NarxsweepError, match=message):
        narxsweep.fit(*make_misleading_signals(0), **ORDERS, **settings)
