"""Rates, effort, convergence and term statistics against worked examples and SciPy."""

import numpy as np
import pytest
from in_memory_results import InMemoryResults, make_runs
from scipy import stats
from statsmodels.formula.api import ols

import narxsweep
from narxsweep.analysis.clustering import Clustering
from narxsweep.analysis.consistency import list_optimisers
from narxsweep.analysis.intervals import compute_wilson_interval
from narxsweep.errors import NarxsweepError
from narxsweep.sweep.storage.sweep_record import DETERMINISTIC


@pytest.mark.parametrize(("successes", "runs"), [(0, 1), (0, 45), (36, 45), (176, 180), (180, 180)])
def test_consistency_interval_matches_scipy_wilson_interval(successes, runs):
    row = InMemoryResults(make_runs(successes, runs)).consistency().iloc[0]
    expected = stats.binomtest(successes, runs).proportion_ci(method="wilson")
    assert (row["runs"], row["successes"], row["reference"]) == (runs, successes, "certified")
    assert (row["rate_low"], row["rate_high"]) == pytest.approx(tuple(expected))
    assert row["rate_low"] <= row["rate"] <= row["rate_high"]


def test_rate_counts_failed_runs_but_not_diverged_runs():
    results = InMemoryResults({"status": ["ok", "ok", "failed", "diverged"], "gap": [0, 0.1, np.nan, np.nan]})
    row = results.consistency().iloc[0]
    assert row[["runs", "successes", "failed", "diverged"]].tolist() == [3, 1, 1, 1]
    assert results.gaps().loc[0, ["best_gap", "median_gap", "worst_gap"]].tolist() == [0, 0.1, np.inf]


def test_shared_streams_do_not_narrow_the_interval():
    runs = [run for criterion in ("aic", "fpe", "mdl") for run in make_runs(7, 10, criterion=criterion)]
    row = InMemoryResults(runs).success().iloc[0]
    assert (row["runs"], row["trials"]) == (30, 10)
    assert (row["rate_low"], row["rate_high"]) == pytest.approx(compute_wilson_interval(7, 10))


def test_interval_limits_are_bounded_by_the_unanimous_result():
    """Each study turns 6 seeds on 8 realisations from failures to successes, one run at a time."""
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(48), (20, 1)), axis=1)
    order, turned, run = np.indices((20, 49, 48)).reshape(3, -1)
    runs = {"order": order, "turned": turned, "dataset_seed": run // 6, "gap": 1.0 * (orders[order, run] >= turned)}
    table = InMemoryResults(runs, ["order", "turned"]).success(["order", "turned"])
    low, high = (table[end].to_numpy().reshape(20, 49) for end in ("rate_low", "rate_high"))
    assert low[:, -1] == pytest.approx(compute_wilson_interval(8, 8)[0]) and (low <= low[:, -1:] + 1e-12).all()
    assert high[:, 0] == pytest.approx(compute_wilson_interval(0, 8)[1]) and (high >= high[:, :1] - 1e-12).all()


def test_algorithm_tags_follow_the_class_not_the_name(in_tmp):
    (in_tmp / "algorithm").mkdir()
    for name, option in {"careful": "validated", "forward": "dma"}.items():
        (in_tmp / "algorithm" / f"{name}.yaml").write_text(f"defaults: [{option}]\n")
    (in_tmp / "algorithm" / "lasso.yaml").write_text("defaults: [random]\n")
    results = narxsweep.run_sweep("basic", ["algorithm=careful,forward,lasso", "executor=local"])
    assert list_optimisers(results) == ["forward", "lasso"]
    assert results.list_tagged_algorithms(DETERMINISTIC) == ["forward"]


def test_budgets_share_a_stream():
    results = InMemoryResults([*make_runs(2, 5, budget=10), *make_runs(4, 5, budget=99)], ["budget"])
    assert 5 <= results.success()["trials"][0] < 10
    assert results.success("budget")["rate"].tolist() == [0.4, 0.8]


@pytest.mark.parametrize(("algorithm", "varies", "trials"), [("dma", True, 1), ("mine", False, 1), ("mine", True, 6)])
def test_deterministic_algorithm_counts_as_one_trial(algorithm, varies, trials):
    runs = [
        {"algorithm": algorithm, "dataset_seed": realisation, "evaluations_to_best": 5 + seed * varies}
        for realisation in range(3)
        for seed in range(6)
    ]
    assert InMemoryResults(runs).success("dataset_seed")["trials"].tolist() == [trials] * 3


def test_expected_running_time_includes_unsuccessful_evaluations():
    results = InMemoryResults({"gap": [0, 0, 0.2], "evaluations_to_best": [100, 300, 7], "evaluations": 1000})
    row = results.running_time().iloc[0]
    assert row["ert"] == (100 + 300 + 1000) / 2
    evaluations, hits = np.array([100, 300, 1000]), np.array([1, 1, 0])
    error = stats.sem(evaluations / evaluations.mean() - hits / hits.mean())  # of the logarithm, by the delta method
    assert np.log([row["ert_low"], row["ert_high"]]) == pytest.approx(stats.t.interval(0.95, 2, np.log(700), error))


def test_expected_running_time_is_infinite_without_successes():
    assert InMemoryResults(make_runs(0, 3)).running_time()["ert"].tolist() == [np.inf]


@pytest.fixture(scope="module")
def timed_results():
    return InMemoryResults({"gap": [0, 0, 0, 0.2], "evaluations_to_best": [10, 10, 400, 5], "evaluations": 500})


def test_run_lengths_are_the_cumulative_success_share(timed_results):
    assert timed_results.run_lengths()[["evaluations", "share"]].to_numpy().tolist() == [[10, 0.5], [400, 0.75]]


def test_success_at_counts_successes_within_each_budget(timed_results):
    table = timed_results.success_at([9, 10, 1000])
    assert table["rate"].tolist() == [0, 0.5, 0.75]
    assert table["stopped_short"].tolist() == [0, 0, 1]


def test_convergence_gives_quartiles_of_the_best_gap_so_far():
    traces = {"trace_evaluations": [[1, 50], [1, 10], [5]], "trace_cost": [[8.0, 2.0], [6.0, 3.0], [4.0]]}
    results = InMemoryResults({**traces, "cost": [2.0, 3.0, 4.0], "gap": [0, 0.5, 1.0], "evaluations": [100, 20, 100]})
    curve = results.convergence().set_index("evaluations")[["gap_low", "gap", "gap_high"]]
    assert curve.loc[1].tolist() == [2.5, 3, np.inf]
    assert curve.loc[10:49].drop_duplicates().to_numpy().tolist() == [[0.75, 1, 2]]
    assert curve.loc[100].tolist() == [0.25, 0.5, 0.75]


def test_history_is_the_median_of_the_runs_that_reach_each_generation():
    scores = [[9.0, 5.0, 4.0], [7.0, 3.0]]
    table = InMemoryResults({"history_score": scores, "history_error_index": [[0.4, 0.2, 0.1], [0.2, 0.1]]}).history()
    assert table[["generation", "runs", "score"]].to_numpy().tolist() == [[1, 2, 8], [2, 2, 4], [3, 1, 4]]
    assert table["error_index"].tolist() == pytest.approx([0.3, 0.15, 0.1])


def test_variance_equals_statsmodels_cluster_robust_variance():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(12, 1)) + rng.normal(size=(12, 7))).ravel()
    realisations, zeros = np.repeat(np.arange(12), 7), np.zeros(84, int)
    runs = {"data_set": zeros, "realisation": realisations, "record": realisations, "stream": np.arange(84)}
    variance = Clustering.from_runs(runs, zeros, 1, np.full(84, 1 / 84)).compute_variance(values)
    expected = ols("y ~ 1", {"y": values}).fit(cov_type="cluster", cov_kwds={"groups": realisations})
    assert (variance.value[0], variance.degrees_of_freedom[0]) == pytest.approx((expected.bse.iloc[0] ** 2, 11))


def test_convergence_ends_at_the_median_of_gaps():
    costs = [1.0, 1.1, 1.2, 1.6, 1.7, 3.0]
    traces = {
        "trace_evaluations": [[1, 9]] * 6,
        "trace_cost": [[4.0, 1.0], *([4.0, cost] for cost in costs[1:-1]), [4.0, 1.0]],
    }
    results = InMemoryResults({**traces, "cost": costs, "gap": np.subtract(costs, 1)})
    assert results.convergence()["gap"].iloc[-1] == pytest.approx(results.gaps()["median_gap"][0]) == 0.4


def test_cheapest_uses_the_lower_confidence_limit():
    runs = [*make_runs(5, 5, size=1, evaluations=10), *make_runs(50, 50, size=2, evaluations=20)]
    results = InMemoryResults([*runs, *make_runs(99, 99, size=3, evaluations=30)], ["size"])
    assert results.cheapest(0.9).loc[0, ["size", "reached"]].tolist() == [2, True]
    assert results.cheapest(0.99).loc[0, ["size", "reached"]].tolist() == [3, False]


def test_setting_effects_count_runs_by_value():
    runs = [*make_runs(5, 5, size=1, evaluations=10), *make_runs(50, 50, size=2, evaluations=20)]
    results = InMemoryResults([*runs, *make_runs(99, 99, size=3, evaluations=30)], ["size"])
    assert results.setting_effects()[["value", "runs"]].to_numpy().tolist() == [[1, 5], [2, 50], [3, 99]]


def test_cheapest_breaks_lower_limit_ties_by_rate():
    runs = [
        {"size": size, "evaluations": size, "criterion": f"c{problem}", "gap": 1.0 * (3 * problem + seed < misses)}
        for size, misses in [(1, 6), (2, 0)]
        for problem in range(12)
        for seed in range(3)
    ]
    assert InMemoryResults(runs, ["size"]).cheapest(0.9).loc[0, ["size", "rate", "reached"]].tolist() == [2, 1, False]


@pytest.fixture(scope="module")
def term_results():
    terms = [["p", "q"], ["p", "q"], ["p", "r"], ["s"]]
    coefficients = [[1.0, 5.0], [2.0, 5.0], [3.0, 7.0], [9.0]]
    return InMemoryResults(
        {"terms": terms, "coefficients": coefficients, "n_terms": [2, 2, 2, 1], "true_terms": [["q"]] * 4}
    )


def test_term_frequencies_summarise_each_term(term_results):
    frequencies = term_results.term_frequencies().set_index("term")
    assert frequencies["frequency"].to_dict() == {"p": 0.75, "q": 0.5, "r": 0.25, "s": 0.25}
    assert frequencies["true"].tolist() == [False, True, False, False]
    assert frequencies.loc["p", ["coefficient_low", "coefficient", "coefficient_high"]].tolist() == [1.05, 2, 2.95]


def test_structures_are_listed_by_frequency(term_results):
    assert term_results.structures()[["structure", "runs"]].to_numpy().tolist() == [
        ["p + q", 2],
        ["p + r", 1],
        ["s", 1],
    ]


def test_diversity_is_the_mean_jaccard_similarity(term_results):
    assert term_results.diversity()["similarity"].iloc[0] == pytest.approx((1 + 1 / 3 + 1 / 3) / 6)


def test_recovery_counts_only_problems_with_true_terms():
    runs = {"dataset": list("kkkr"), "true_terms": [["p"]] * 3 + [None], "recovered": [True, False, False, None]}
    runs |= {"missing_terms": [[], ["p"], [], None], "spurious_terms": [[], ["q"], ["q", "r"], None]}
    row = InMemoryResults(runs).recovery().iloc[0]
    assert row[["runs", "recovered", "mean_missing_terms", "mean_spurious_terms"]].tolist() == [3, 1, 1 / 3, 1]


def test_front_omits_dominated_models():
    errors = dict.fromkeys(["sse", "error_index", "mse_train", "mse_test", "mse_free_run_test"], (9.0, 5, 4, 4, 6, 1))
    results = InMemoryResults({"run_id": list("abcdef"), "n_terms": [1, 2, 2, 3, 4, 5], **errors})
    assert results.front()["run_id"].tolist() == ["a", "c", "f"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda results: results.success("datset"), "Did you mean 'dataset'"),
        (lambda results: results.compare(measure="gaps"), "Did you mean 'gap'"),
        (lambda results: results.compare(measure="terms_found"), "Valid: success, gap, .* n_terms"),
        (lambda results: results.compare(measure="status"), "numbers or booleans"),
        (lambda results: results.ranks(competitor="family"), "one or several settings"),
        (lambda results: results.standings(control="z"), "Unknown control"),
        (lambda results: results.cheapest(90), "between 0 and 1"),
        (lambda results: results.success_at([0]), "at least 1"),
    ],
)
def test_invalid_argument_raises_a_specific_error(call, message):
    with pytest.raises(NarxsweepError, match=message):
        call(InMemoryResults(make_runs(1, 2)))
