"""`compare`, `standings` and `ranks` against worked examples and SciPy."""

from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from in_memory_results import InMemoryResults, make_runs
from scipy import stats

from narxsweep.analysis.intervals import adjust_holm
from narxsweep.analysis.ranking import run_friedman_test


def test_holm_adjustment_ignores_nan():
    adjusted = adjust_holm(np.array([0.04, np.nan, 0.01, 0.03, 0.9]))
    assert adjusted == pytest.approx([0.09, np.nan, 0.04, 0.09, 0.9], nan_ok=True)


def make_crossed_runs(values, name, **shared):
    """Return runs from an array that is indexed by realisation and seed."""
    return [{"dataset_seed": r, "seed": s, name: value, **shared} for (r, s), value in np.ndenumerate(values)]


def make_five_data_sets(seed_count, solved=5):
    """Return a study in which `a` solves some of five data sets on every seed, and `b` solves none."""
    runs = [
        run
        for index in range(5)
        for name, successes in (("a", seed_count * (index < solved)), ("b", 0))
        for run in make_runs(successes, seed_count, algorithm=name, dataset=f"d{index}")
    ]
    return InMemoryResults(runs)


@pytest.mark.parametrize("measure", ["success", "gap"])
def test_more_seeds_never_weaken_a_clear_win_over_data_sets(measure):
    p_values = [make_five_data_sets(count).compare(measure=measure, pooled=True)["p"][0] for count in (1, 4, 6, 30)]
    assert p_values == sorted(p_values, reverse=True) and p_values[1] < 0.05


def test_24_of_30_against_0_of_30_is_significant():
    row = make_five_data_sets(6, solved=4).compare(pooled=True).iloc[0]
    assert (row["difference"], row["better"]) == (pytest.approx(0.8), "a") and row["difference_low"] > 0


def test_competitor_that_loses_its_test_is_not_best():
    gaps = {"a": [0.0] * 40, "b": [0.0] * 21 + [0.1] * 19}  # equal medians
    table = InMemoryResults([{"algorithm": name, "gap": gap} for name in gaps for gap in gaps[name]]).standings(
        measure="gap"
    )
    assert table[["median", "best"]].to_numpy().tolist() == [[0, True], [0, False]] and table["outcome"][1] == "loss"


def test_count_comparison_matches_welch_and_paired_t_tests():
    rng = np.random.default_rng(1)
    first, second = rng.integers(3, 9, 12), rng.integers(2, 20, 20)
    paired = first + rng.integers(0, 3, 12)
    for a, b, expected in [
        (first[None], second[None], stats.ttest_ind(first, second, equal_var=False)),
        (first[:, None], paired[:, None], stats.ttest_rel(first, paired)),
    ]:
        results = InMemoryResults(
            make_crossed_runs(a, "n_terms", algorithm="a") + make_crossed_runs(b, "n_terms", algorithm="b")
        )
        row = results.compare(measure="n_terms").iloc[0]
        assert (row["scale"], row["p"]) == ("mean", pytest.approx(expected.pvalue))
        assert (row["difference_low"], row["difference_high"]) == pytest.approx(tuple(expected.confidence_interval()))


def test_seeds_tied_to_realisations_are_paired():
    first, second = np.array([3, 9, 5, 12, 7, 4]), np.array([4, 10, 7, 13, 7, 6])
    runs = {"algorithm": list("aaaaaabbbbbb"), "n_terms": [*first, *second]}
    results = InMemoryResults(runs | dict.fromkeys(["seed", "dataset_seed"], [*range(6)] * 2))
    assert results.compare(measure="n_terms")["p"][0] == pytest.approx(stats.ttest_rel(first, second).pvalue)


def test_rank_comparison_matches_brunner_munzel():
    rng = np.random.default_rng(2)
    first, second = rng.lognormal(size=300), rng.lognormal(0.3, 2, 400)
    results = InMemoryResults({"algorithm": ["a"] * 300 + ["b"] * 400, "mse_test": [*first, *second]})
    row = results.compare(measure="rmse_test").iloc[0]
    assert row["effect"] == pytest.approx((first[:, None] < second).mean())
    assert row["difference"] == pytest.approx(1 - 2 * row["effect"])
    assert row["value"] == pytest.approx(np.median(np.sqrt(first)))
    assert stats.norm.isf(row["p"] / 2) == pytest.approx(abs(stats.brunnermunzel(first, second).statistic), rel=0.01)


def test_small_sample_false_positive_rate_is_bounded():
    for sizes in [(3, 3), (5, 5), (10, 10), (30, 30), (10, 60)]:
        counts = list(product(*(range(size + 1) for size in sizes)))
        runs = [
            run
            for case, pair in enumerate(counts)
            for name, hits, size in zip("ab", pair, sizes, strict=True)
            for run in make_runs(hits, size, algorithm=name, case=case)
        ]
        false_positives = InMemoryResults(runs, ["case"]).compare("case")["p"] < 0.05
        for rate in np.linspace(0.05, 0.95, 19):
            assert stats.binom.pmf(counts, sizes, rate).prod(axis=1) @ false_positives <= 0.06, (sizes, rate)


def test_comparison_omits_unshared_problems():
    runs = [*make_runs(10, 20, algorithm="a", criterion="x"), *make_runs(10, 20, algorithm="b", criterion="x")]
    row = InMemoryResults([*runs, *make_runs(20, 20, algorithm="a", criterion="y")]).compare(pooled=True).iloc[0]
    assert row[["value", "rival_value", "difference", "p"]].tolist() == pytest.approx([0.5, 0.5, 0, 1])


def test_problem_setting_comparison_is_paired_by_data():
    sizes = np.random.default_rng(3).integers(3, 30, (10, 1))
    extra = np.arange(10)[:, None] % 3
    results = InMemoryResults(
        make_crossed_runs(sizes + extra, "n_terms", criterion="aic")
        + make_crossed_runs(sizes, "n_terms", criterion="bic")
    )
    row = results.compare(measure="n_terms", competitor="criterion").iloc[0]
    assert row[["family", "criterion", "rival", "better"]].tolist() == ["d none", "aic", "bic", "bic"]
    assert row["p"] == pytest.approx(stats.ttest_1samp(extra.ravel(), 0).pvalue)
    ranks = results.ranks(measure="n_terms", competitor="criterion", blocks="dataset_seed")
    assert ranks[["criterion", "blocks"]].to_numpy().tolist() == [["bic", 10], ["aic", 10]]
    assert ranks["p"][0] == pytest.approx(2 / 2**6)  # the sign test on the six that differ


def test_algorithm_setting_is_compared_within_its_algorithm():
    runs = [*make_runs(2, 30, size=1), *make_runs(28, 30, size=2)]
    results = InMemoryResults([*(run | {"algorithm": "a"} for run in runs), *make_runs(5, 30, algorithm="b")], ["size"])
    assert results.compare(competitor="size")[["algorithm", "better"]].to_numpy().tolist() == [["a", 2]]
    assert results.ranks(competitor=["algorithm", "size"])["method"].tolist() == ["a + size=2.0", "b", "a + size=1.0"]


def test_diverged_free_run_loses_its_data_set():
    runs = [
        {"dataset": f"d{n}", "algorithm": name, "mse_free_run_test": 10.0**n * factor, "model_diverged": False}
        for n in range(12)
        for name, factor in (("dma", 1), ("exact", 2))
    ]
    runs[0] |= {"mse_free_run_test": np.nan, "model_diverged": True}
    row = InMemoryResults(runs).compare(measure="mse_free_run_test", pooled=True).iloc[0]
    assert row[["trials", "effect", "better"]].tolist() == [12, pytest.approx(11 / 12), "dma"]
    table = InMemoryResults(runs).standings(measure="mse_free_run_test")
    assert table["outcome"].value_counts().to_dict() == {"loss": 11, "win": 1}
    assert table["best"][:4].tolist() == [False, True, True, False]


def test_unanimous_runs_give_equal_p_by_rank_and_by_rate():
    runs = make_crossed_runs(np.zeros((6, 3)), "gap", algorithm="a") + make_crossed_runs(
        np.ones((6, 3)), "gap", algorithm="b"
    )
    results = InMemoryResults(runs)
    assert results.compare(measure="gap")["p"][0] == pytest.approx(results.compare()["p"][0])
    assert results.compare()["p"][0] < 0.05


def test_standings_report_an_insignificant_difference_as_a_tie():
    runs = [*make_runs(15, 30, algorithm="a"), *make_runs(17, 30, algorithm="b"), *make_runs(30, 30, algorithm="c")]
    table = InMemoryResults(runs).standings()
    assert table["outcome"][1:].tolist() == ["tie", "win"]
    assert table["sd"][0] == pytest.approx(np.std([0, 1] * 15, ddof=1))
    assert InMemoryResults(runs).standings(control="c")["outcome"][:2].tolist() == ["loss", "loss"]


def test_unsuccessful_run_ranks_last_by_evaluations():
    results = InMemoryResults(
        {"algorithm": list("aabb"), "gap": [0, 0, 0.1, 0], "evaluations_to_best": [50, 60, 1, 55]}
    )
    assert results.compare(measure="evaluations")["effect"].tolist() == [0.75]


def test_deterministic_competitors_on_one_problem_are_not_tested():
    results = InMemoryResults([*make_runs(30, 30, algorithm="exact"), *make_runs(0, 30, algorithm="dma")])
    assert results.compare()["p"].isna().all()


def test_friedman_matches_a_worked_case_and_demsars_table():
    table = run_friedman_test(pd.DataFrame({"a": [1, 1, 1, 2], "b": [2, 2, 3, 1], "c": [3, 3, 2, 3]}))
    assert table["mean_rank"].tolist() == [1.25, 2, 2.75]
    assert table["p"].iloc[0] == pytest.approx(0.125)  # the published exact value for χ² = 4.5
    assert table["critical_difference"].iloc[0] == pytest.approx(2.343 * np.sqrt(3 * 4 / (6 * 4)), rel=1e-3)
    assert run_friedman_test(pd.DataFrame({"a": [1] * 6, "b": [2] * 6}))["p"].iloc[0] == pytest.approx(2 / 2**6)


def test_friedman_is_exact_for_few_blocks():
    assert run_friedman_test(pd.DataFrame([[0, 1, 1]] * 3))["p"].iloc[0] == pytest.approx(1 / 9)
    for losses in np.random.default_rng(0).integers(0, 3, (5, 3, 4)):
        ranked = stats.rankdata(losses, axis=1)
        spreads = (np.array(list(product(*map(permutations, ranked)))).sum(axis=1) ** 2).sum(axis=1)
        assert run_friedman_test(pd.DataFrame(losses))["p"].iloc[0] == pytest.approx((spreads >= spreads[0]).mean())


@pytest.mark.parametrize("shape", [(25, 9), (60, 4)])
def test_friedman_approaches_chi_squared_on_large_tables(shape):
    losses = np.random.default_rng(1).random(shape)
    expected = stats.friedmanchisquare(*losses.T).pvalue
    assert run_friedman_test(pd.DataFrame(losses))["p"].iloc[0] == pytest.approx(expected, abs=0.02)


def test_ranks_take_a_data_set_as_one_block():
    runs = [
        {"dataset": data, "criterion": criterion, "algorithm": algorithm, "gap": gap}
        for data in "xyz"
        for criterion in ("aic", "fpe")
        for algorithm, gap in (("far", 0.9), ("near", 0.1), ("best", 0.0))
    ]
    results = InMemoryResults(runs)
    assert results.ranks()[["algorithm", "mean_rank", "blocks"]].to_numpy().tolist() == [
        ["best", 1, 3],
        ["near", 2, 3],
        ["far", 3, 3],
    ]
    assert results.ranks(blocks="problem")["blocks"].iloc[0] == 6
    assert results.ranks("criterion")["criterion"].tolist() == ["aic"] * 3 + ["fpe"] * 3
