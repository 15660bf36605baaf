"""Objectives, fronts and proofs up to a size, as a sweep stores, measures and reports them."""

import itertools
from pathlib import Path

import numpy as np
import oracles
import pytest

import narxsweep
from narxsweep import NarxsweepError

USER_OBJECTIVE = """
import narxsweep

class Sum(narxsweep.Objective):
    def cost(self, model, u, y):
        return abs(model.predict(u, y) - y).sum() + len(model.terms)
"""


def run_sweep(directory, *overrides, name="basic"):
    return narxsweep.run_sweep(name, ["executor=local", f"results_dir={directory}", *overrides])


@pytest.fixture(scope="module")
def small_results(tmp_path_factory):
    orders = ["terms.ny=1", "terms.nu=2", "terms.degree=2", "dataset=dma_model1", "criterion=bic"]
    searches = ["algorithm=random,dma,exact", "algorithm.samples=150", "algorithm.front=true", "seed=0,1,2"]
    return run_sweep(tmp_path_factory.mktemp("fronts"), *orders, *searches)


@pytest.fixture(scope="module")
def regression():
    signals = narxsweep.load_dataset("dma_model1").signals
    return oracles.regressors(signals.u[:, 0], signals.y, 1, 2, 2)


def test_stored_front_errors_and_scores_match_their_terms(small_results, regression):
    names, matrix, target = regression
    for run_id in small_results.runs["run_id"]:
        for row in small_results.run_front(run_id).itertuples():
            error = oracles.sse(matrix[:, [names.index(term) for term in row.terms]], target)
            assert (row.error, row.score) == pytest.approx((error, oracles.score("bic", error, row.n_terms, 498, 0)))


def test_certified_reference_front_matches_brute_force(small_results, regression):
    _, matrix, target = regression
    proved = (
        small_results.problem_front(small_results.problems["problem_id"][0])
        .query("certified")
        .set_index("n_terms")["error"]
    )
    max_terms = min(2 * small_results.problems["optimal_n_terms"][0], 10)
    assert proved.to_dict() == pytest.approx(oracles.least_sse_by_size(matrix, target, max_terms))


def test_front_measures_match_pymoo_hypervolume_and_true_points(small_results, regression):
    indicator = pytest.importorskip("pymoo.indicators.hv").HV
    max_terms = min(2 * small_results.problems["optimal_n_terms"][0], 10)
    true_front = np.array([[k, np.log(e)] for k, e in oracles.least_sse_by_size(*regression[1:], max_terms).items()])
    volume = indicator(ref_point=np.array([max_terms + 1, true_front[0, 1] + 0.1 * np.ptp(true_front[:, 1])]))
    for run in small_results.runs.itertuples():
        points = np.column_stack([run.front_sizes, np.log(run.front_error)])
        n_found = sum(np.allclose(a, b, rtol=0, atol=1e-9) for a, b in itertools.product(points, true_front))
        assert (run.hypervolume, run.front_share) == pytest.approx(
            (volume(points) / volume(true_front), n_found / len(true_front))
        )


def test_exact_search_has_the_best_front_quality(small_results):
    quality = small_results.front_quality().set_index("algorithm")
    assert quality["hypervolume"]["random"] < quality["hypervolume"]["exact"] == quality["front_share"]["exact"] == 1
    assert (quality["sizes_proved"] == quality["sizes_compared"]).all()
    assert small_results.standings(measure="hypervolume").query("algorithm == 'exact'")["best"].all()


def test_report_shows_front_quality(small_results):
    page = small_results.report().read_text("utf-8")
    assert "100 % of the true front" in page and "Hypervolume" in page


@pytest.mark.slow
def test_partial_proof_size_appears_in_every_reference_label(in_tmp):
    process = oracles.run_command("run", "basic", "dataset=s3", "algorithm=dma", "executor=local", "results_dir=out")
    results = narxsweep.load_results("out")
    (problem,) = results.problems.itertuples()
    assert not problem.certified and problem.proved_size >= problem.optimal_n_terms + 3
    name = f"proved to {problem.proved_size} terms"
    assert problem.reference == results.success()["reference"][0] == results.consistency()["reference"][0] == name
    assert process.stdout.count(name) == 2 and name in results.report().read_text("utf-8")
    assert str(problem.proved_size) in results.best_model(problem.problem_id).notes[0]


@pytest.mark.slow
def test_success_and_traces_use_the_selected_objective(in_tmp):
    Path("my_objective.py").write_text(USER_OBJECTIVE)
    problems = ["dataset=dma_model1", "terms.degree=2", "criterion=press,free_run,my_objective.Sum"]
    results = run_sweep("out", *problems, "algorithm=abc,random", "algorithm.samples=5")
    assert results.problems["certified"].all() and results.problems["optimum"].is_unique
    for run in results.runs.itertuples():
        assert run.success == (run.algorithm == "abc") and run.trace_score[-1] == pytest.approx(run.score)
        if run.criterion == "free_run":
            assert run.score == pytest.approx(
                498 * np.log(run.mse_free_run_train) + run.n_terms * np.log(498), rel=1e-3
            )


@pytest.mark.parametrize("override", ["algorithm=abc,validated", "noise_model=white,arma"])
def test_incompatible_objective_is_rejected_before_any_run(in_tmp, override):
    with pytest.raises(NarxsweepError, match="press"):
        run_sweep("out", "criterion=bic,press", override)
    assert not Path("out").exists()


@pytest.mark.slow
def test_second_sweep_adds_an_algorithm_to_the_benchmark(in_tmp):
    overrides = ["dataset=dc_motor,dma_model1", "seed=0,1", "reference.nodes=100000"]
    run_sweep("out", *overrides, "algorithm=exchange,random", name="benchmark")
    Path("guess.py").write_text(
        "class Guess:\n    def search(self, e, rng):\n        e(rng.random(e.n_candidates) < 0.5)"
    )
    run_sweep("out", *overrides, "algorithm=guess.Guess", name="benchmark")
    ranks = narxsweep.load_results("out").ranks(measure="gap").set_index("algorithm")["mean_rank"]
    assert ranks["exchange"] < ranks["random"] < ranks["Guess"]
