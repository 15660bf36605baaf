import numpy as np
import oracles
import pandas as pd
import pytest
from oracles import assert_same_rows, stored_rows

import narxsweep
from narxsweep import NarxsweepError, NarxsweepWarning, load_results
from narxsweep.sweep.config.loading import load_config
from narxsweep.sweep.execution import backlog, dispatch, worker
from narxsweep.sweep.jobs import Runs
from narxsweep.sweep.plan import make_plan

pytestmark = pytest.mark.usefixtures("in_tmp")

SHORT = ["algorithm.iterations=20", "algorithm.swarm_size=10", "algorithm.limit=5"]


def run_sweep(name, *overrides, directory="out"):
    return narxsweep.run_sweep(name, ["executor=local", f"results_dir={directory}", *overrides])


def build_brute_force_problem(signals, preprocessing):
    u, y = signals.u[:, 0], signals.y
    rows = np.arange(len(y) - 2)
    train = rows[: (len(rows) + 1) // 2] if preprocessing in ("pp1", "pp3") else rows[::2]
    unit = 1.0
    if preprocessing in ("pp3", "pp4"):
        used_u, used_y = u[np.r_[train, train + 1]], y[np.r_[train, train + 1, train + 2]]
        unit = np.ptp(used_y) / 2
        u, y = (u - used_u.min()) / np.ptp(used_u) * 2 - 1, (y - used_y.min()) / unit - 1
    names, matrix, target = oracles.regressors(u, y, 2, 2, 2, constant=False)
    return names, matrix, target * unit, train, np.setdiff1d(rows, train), unit


@pytest.mark.parametrize("name", ["dc_motor", "gas_furnace", "motor_generator"])
def test_every_stored_score_and_optimum_agrees_with_lstsq(name, data_file):
    if name != "dc_motor":
        data_file({"gas_furnace": "gas_furnace.csv", "motor_generator": "y_cc.csv"}[name])
    results, signals = run_sweep("abc_vs_bpso", f"dataset={name}", *SHORT), narxsweep.load_dataset(name).signals
    for preprocessing, problems in results.problems.groupby("preprocessing"):
        names, matrix, target, train, test, unit = build_brute_force_problem(signals, preprocessing)
        min_sse_by_size = oracles.least_sse_by_size(matrix[train], target[train])
        for problem in problems.itertuples():
            optimum = min(
                oracles.score(problem.criterion, error, k, len(train), 14) for k, error in min_sse_by_size.items()
            )
            assert problem.certified and problem.optimum == pytest.approx(optimum, rel=1e-9)
            for run in results.runs[results.runs["problem_id"] == problem.problem_id].itertuples():
                chosen = matrix[:, [names.index(term) for term in run.terms]]
                error = oracles.sse(chosen[train], target[train])
                score = oracles.score(run.criterion, error, run.n_terms, len(train), 14)
                assert (run.score, run.sse, run.mse_train) == pytest.approx(
                    (score, error, error / len(train)), rel=1e-9
                )
                assert run.success == (score == pytest.approx(optimum, rel=1e-10))
                assert run.mse_test == pytest.approx(np.mean((target - unit * chosen @ run.coefficients)[test] ** 2))


def test_gas_furnace_optima_match_reference_values(gas_furnace):
    problems = run_sweep(
        "abc_vs_bpso", "dataset=gas_furnace", "preprocessing=pp1,pp2", "algorithm=exact", "seed=0"
    ).problems
    expected = [-580.0691775, 0.01933143842, -565.1170146, -372.6642874, 0.07925703329, -354.5663606]
    assert problems["optimum"].tolist() == pytest.approx(expected, rel=1e-9)
    assert problems["optimal_n_terms"].tolist() == [5, 5, 5, 7, 7, 5]


def test_stored_and_replayed_models_equal_fit():
    results = run_sweep(
        "basic", "dataset=s2", "terms.degree=2", "algorithm=abc,sga,validated", "refine=null,true", "seed=3"
    )
    signals = narxsweep.load_dataset("s2").signals
    for run in results.runs.itertuples():
        refine = None if pd.isna(run.refine) else True
        fitted = narxsweep.fit(
            signals.u, signals.y, ny=4, nu=4, degree=2, algorithm=run.algorithm, refine=refine, seed=3
        )
        for model in (results.model(run.run_id), results.replay(run.run_id)):
            assert (model.terms, model.refined) == (fitted.terms, fitted.refined)
            np.testing.assert_array_equal(model.simulate(signals.u, signals.y), fitted.simulate(signals.u, signals.y))


def test_scaled_model_loads_with_its_scaler():
    results, signals = run_sweep("basic", "preprocessing=pp3"), narxsweep.load_dataset("dc_motor").signals
    error = signals.y - results.model(results.runs["run_id"][0]).predict(signals.u, signals.y)
    assert np.mean(error[501:] ** 2) == pytest.approx(results.runs["mse_test"][0])


@pytest.fixture(scope="module")
def simulated_runs(tmp_path_factory):
    equation = "dataset.equation=0.5*y(t-1)+0.4*y(t-1)^2+u(t-1)"
    grid = ["dataset=simulated", equation, "dataset.input_scale=0.1,5", "algorithm=dma", "algorithm.n_terms=1,3,4"]
    return run_sweep("basic", *grid, directory=tmp_path_factory.mktemp("simulated")).runs


def test_diverged_realisations_are_reported(simulated_runs):
    assert (
        simulated_runs["status"].tolist() == ["ok"] * 3 + ["diverged"] * 3 and "diverged" in simulated_runs["error"][3]
    )


def test_selected_terms_are_compared_with_true_terms(simulated_runs):
    assert simulated_runs["recovered"][:3].tolist() == [False, True, False]
    assert (
        simulated_runs["missing_terms"][0] == ["y(t-1)", "y(t-1)^2"] and len(simulated_runs["spurious_terms"][2]) == 1
    )


def test_rows_do_not_depend_on_batching(in_tmp, monkeypatch):
    run_sweep("abc_vs_bpso", *SHORT)
    monkeypatch.setattr(worker, "BATCH_TIME_LIMIT", 0)
    monkeypatch.setattr(dispatch, "WRITE_INTERVAL", 0)
    run_sweep("abc_vs_bpso", *SHORT, directory="one by one")
    assert_same_rows(in_tmp / "out", in_tmp / "one by one")
    assert len(list((in_tmp / "one by one" / "runs").iterdir())) == 1  # compacted


def test_batches_are_balanced_when_runs_differ_a_thousandfold():
    grid = ["algorithm=abc", "algorithm.iterations=100,100000", "seed=range(300)"]
    job_backlog = backlog.Backlog(make_plan(load_config("basic", grid)), [], None)
    batches = list(iter(lambda: [job for job in job_backlog.take_batch(2) if isinstance(job, Runs)], []))
    costs = [sum(len(job.seeds) * job.variant.method.settings["iterations"] for job in batch) for batch in batches]
    assert sum(costs) == 300 * 100_100 and max(costs) < sum(costs) / 30


def test_extended_grid_computes_only_new_runs(in_tmp):
    first = run_sweep("abc_vs_bpso", *SHORT, "seed=0").runs.set_index("run_id")["seconds"]
    grown = run_sweep("abc_vs_bpso", *SHORT, "seed=0,1", "algorithm.limit=5,6").runs.set_index("run_id")["seconds"]
    assert (len(first), len(grown)) == (24, 72) and grown[first.index].equals(first)
    run_sweep("abc_vs_bpso", *SHORT, "seed=0,1", "algorithm.limit=5,6", directory="at once")
    assert_same_rows(in_tmp / "out", in_tmp / "at once")
    assert load_results("out").n_superseded == 0


def test_sweep_with_other_settings_supersedes_nothing():
    run_sweep("basic", "algorithm=abc,bpso", "algorithm.iterations=5", "seed=0,1")
    assert len(run_sweep("basic", "algorithm=abc", "algorithm.iterations=6", "seed=0").runs) == 1
    results = load_results("out")
    assert results.consistency().set_index("algorithm")["runs"].to_dict() == {"abc": 3, "bpso": 2}
    assert (len(results.runs), results.runs["superseded"].sum()) == (5, 0)


def test_changed_data_file_never_reuses_rows(in_tmp):
    grid = ["dataset=file", "dataset.path=rig.csv", "dataset.input=0", "dataset.output=1"]
    runs_by_seed = []
    for seed in (0, 1):
        np.savetxt("rig.csv", np.transpose(oracles.noisy_system(seed)))
        runs_by_seed.append(run_sweep("basic", *grid).runs.iloc[0])
    assert runs_by_seed[0].run_id != runs_by_seed[1].run_id and runs_by_seed[0].sse != runs_by_seed[1].sse
    with pytest.warns(NarxsweepWarning):
        results = load_results("out")
    assert results.consistency()["problem_id"].tolist() == [runs_by_seed[1].problem_id]
    assert results.model(runs_by_seed[0].run_id).sse == runs_by_seed[0].sse
    with pytest.raises(NarxsweepError, match="has changed"):
        results.replay(runs_by_seed[0].run_id)


def test_larger_node_budget_certifies_a_best_known_reference(in_tmp):
    grid = ["dataset=dma_model3", "criterion=aic", "algorithm=exact"]
    assert run_sweep("basic", *grid, "reference.nodes=1").consistency()["reference"].tolist() == ["best known"]
    assert run_sweep("basic", *grid).consistency()["reference"].tolist() == ["certified"]
    assert len(stored_rows(in_tmp / "out", "problems")) == 1


def test_sweep_runs_user_algorithm_criterion_and_data_set():
    components = [
        "algorithm=sweep_plugins.Sampler",
        "criterion=sweep_plugins.HannanQuinn",
        "dataset=sweep_plugins.make_squares",
    ]
    results = run_sweep("basic", *components, "algorithm.samples=50,5000", "budget=100")
    assert results.runs["evaluations"].tolist() == [50, 100]
    problem = results.problems.iloc[0]
    penalty = 2 * problem.optimal_n_terms * np.log(np.log(98))
    assert problem.certified and problem.optimum == pytest.approx(98 * np.log(problem.optimal_sse / 98) + penalty)
    with pytest.warns(NarxsweepWarning, match="about to run"):
        assert results.replay(results.runs["run_id"][0]).score == results.runs["score"][0]
    with pytest.raises(NarxsweepError, match="your own code"):
        results.design(problem.problem_id)


def test_edited_code_never_reuses_old_rows(in_tmp):
    algorithm = (
        "import helper\nclass Mine:\n def search(self, evaluator, rng): evaluator([helper.BIT, True] * 7 + [False])"
    )
    (in_tmp / "mine.py").write_text(algorithm)
    for bit in ("True", "False"):
        (in_tmp / "helper.py").write_text(f"BIT = {bit}")
        assert "Computing 1 run" in oracles.run_command("run", "basic", "algorithm=mine.Mine").stdout
    assert sorted(stored_rows(in_tmp / "results" / "basic")["n_terms"]) == [7, 14]


def test_models_with_equal_terms_keep_their_own_coefficients():
    noisy = ["dataset.noise=0", "dataset.output_noise=0.03", "algorithm.n_terms=5", "terms.degree=1", "refine=true"]
    results = run_sweep("basic", *noisy, "algorithm=exchange,validated")
    runs = results.runs
    assert runs["terms"][0] == runs["terms"][1] and runs["coefficients"][0] != runs["coefficients"][1]
    for run in runs.itertuples():
        assert list(run.coefficients) == results.replay(run.run_id).coefficients.tolist()
