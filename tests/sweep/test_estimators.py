"""Sweeps that compare estimators on shared tasks."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from estimator_plugins import ARX
from paths import TESTS

import narxsweep
from narxsweep import NarxsweepError, NarxsweepWarning
from narxsweep.cli.summary import show_summary

pytestmark = pytest.mark.usefixtures("in_tmp")

MIXED = "estimator=polynomial,auto,estimator_plugins.ARX"
TASK = ["dataset=s2", "dataset.length=300", "terms.ny=2", "terms.nu=2", "preprocessing.split=block"]
N_TRAINING_SAMPLES = 2 + 149


def run_sweep(*overrides, task=TASK):
    keys = {each.partition("=")[0]: each for each in (*task, "executor=local", *overrides)}
    return narxsweep.run_sweep("basic", list(keys.values()))


def compute_test_error(model, signals, start=N_TRAINING_SAMPLES):
    return np.mean((np.ravel(model.simulate(signals.u, signals.y[:start])) - signals.y)[start:] ** 2)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return run_sweep(MIXED, "dataset=s2,s3,dc_motor", "seed=0,1", f"results_dir={tmp_path_factory.mktemp('mixed')}")


@pytest.fixture(scope="module")
def signals():
    return narxsweep.load_dataset("s2", length=300).signals


def get_run(results, estimator):
    return results.runs.query("estimator == @estimator and dataset == 's2' and seed == 1").iloc[0]


def test_estimators_share_each_task(mixed):
    assert mixed.runs.groupby("task_id")["estimator"].nunique().tolist() == [3, 3, 3]


def test_auto_equals_fit_on_the_training_samples(mixed, signals):
    expected = narxsweep.fit(signals.u[:N_TRAINING_SAMPLES], signals.y[:N_TRAINING_SAMPLES], seed=1)
    assert mixed.model(get_run(mixed, "auto").run_id).to_json() == expected.to_json()


@pytest.mark.parametrize("estimator", ["polynomial", "auto"])
def test_built_in_models_are_scored_on_the_test_rows(mixed, signals, estimator):
    run = get_run(mixed, estimator)
    assert run.mse_free_run_test == pytest.approx(compute_test_error(mixed.model(run.run_id), signals))


def test_user_model_is_scored_on_the_test_rows(mixed, signals):
    model = ARX().fit(signals.u[:N_TRAINING_SAMPLES], signals.y[:N_TRAINING_SAMPLES], None)
    assert get_run(mixed, "ARX").mse_free_run_test == pytest.approx(compute_test_error(model, signals))


def test_user_model_is_not_stored(mixed):
    with pytest.raises(NarxsweepError, match="Only the measures"):
        mixed.model(get_run(mixed, "ARX").run_id)


@pytest.mark.filterwarnings("ignore:The replay is about to run")
def test_replay_refits_a_user_model(mixed, signals):
    run = get_run(mixed, "ARX")
    assert compute_test_error(mixed.replay(run.run_id), signals) == pytest.approx(run.mse_free_run_test)


def test_ranks_by_estimator_use_the_test_error(mixed):
    ranks = mixed.ranks(competitor="estimator").set_index("estimator")
    assert ranks.loc["ARX", "mean_rank"] == 3 and ranks["blocks"].eq(3).all()


def test_standings_have_one_row_per_task_and_estimator(mixed):
    standings = mixed.standings(competitor="estimator", measure="rmse_free_run_test")
    assert len(standings) == 9 and standings.query("estimator == 'ARX'")["outcome"].eq("loss").all()


def test_compare_pairs_every_two_estimators(mixed):
    assert len(mixed.compare(competitor="estimator", pooled=True)) == 3


def test_success_covers_only_searches(mixed):
    assert mixed.success()["algorithm"].tolist() == ["exchange"]
    assert mixed.runs["success"].isna().eq(mixed.runs["estimator"] != "polynomial").all()


def test_report_opens_with_the_ranking(mixed):
    page = mixed.report().read_text()
    assert "and ARX (3)" in page.partition("<li>")[2].partition("</li>")[0]


def test_search_settings_multiply_only_polynomial_runs():
    runs = run_sweep(
        "estimator=polynomial,estimator_plugins.ARX", "estimator.order=1,2,3", "criterion=aic,bic", "terms.ny=1,4"
    ).runs
    assert runs["estimator"].value_counts().to_dict() == {"polynomial": 4, "ARX": 3}
    assert runs["estimator_order"].dropna().tolist() == [1, 2, 3]
    assert runs["task_id"].nunique() == 1


def test_adding_an_estimator_keeps_the_polynomial_runs():
    before = run_sweep().runs["run_id"]
    assert set(before) < set(run_sweep("estimator=polynomial,estimator_plugins.ARX").runs["run_id"])


def test_rows_of_format_2_get_an_estimator():
    runs = narxsweep.load_results(shutil.copytree(TESTS / "format_2" / "results", Path("old"))).runs
    assert runs["estimator"].eq("polynomial").all()


def test_init_window_sets_the_first_scored_sample():
    results = run_sweep("estimator=polynomial,estimator_plugins.ARX", "init_window=50", "dataset.test_length=120")
    assert results.problems["n_test"].tolist() == [70, 70]
    test = narxsweep.load_dataset("s2", length=300, test_length=120).test
    run = results.runs.iloc[0]
    assert run.mse_free_run_test == pytest.approx(compute_test_error(results.model(run.run_id), test, 50))


def test_scaling_applies_to_a_user_estimator():
    errors = run_sweep("estimator=estimator_plugins.RandomConstant", "preprocessing.scale=false,true").runs
    assert errors["mse_free_run_test"].iloc[0] == pytest.approx(errors["mse_free_run_test"].iloc[1])


def test_seeds_of_a_stochastic_estimator_are_separate_trials():
    results = run_sweep("estimator=estimator_plugins.RandomConstant,estimator_plugins.ARX", "seed=range(12)")
    assert results.compare(competitor="estimator")[["trials", "rival_trials"]].iloc[0].tolist() == [12, 1]


def test_sweep_without_searches_has_a_summary_and_a_report(capsys):
    results = run_sweep("estimator=estimator_plugins.ARX,estimator_plugins.Diverging")
    show_summary(results)
    assert "median free-run test RMSE" in capsys.readouterr().out
    assert "∞ for Diverging" in results.report().read_text()


def test_output_of_the_wrong_length_fails_the_run():
    with pytest.warns(NarxsweepWarning, match="one value per row of `u`"):
        run_sweep("estimator=estimator_plugins.WrongLength")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["estimator=auto", "preprocessing.split=interleaved"], "cannot use an interleaved split"),
        (["estimator=estimator_plugins.CorrelationSearch"], "needs a method fit"),
        (["init_window=1"], "shorter than the candidates' largest lag"),
        (["estimator.order=2"], "estimator.order"),
    ],
)
def test_invalid_sweep_is_rejected_before_it_runs(overrides, message):
    with pytest.raises(NarxsweepError, match=message):
        run_sweep(*overrides)
    assert not Path("results").exists()


def test_recorded_values_become_columns():
    run_sweep()
    run_sweep("algorithm=estimator_plugins.CorrelationSearch")
    results = narxsweep.load_results("results/basic")
    assert results.runs.set_index("algorithm")["recorded_max_correlation"].notna().to_dict() == {
        "exchange": False,
        "CorrelationSearch": True,
    }
    assert "recorded_max_correlation" not in results.algorithm_settings


@pytest.mark.slow
def test_ray_gives_the_same_rows(mixed):
    runs = run_sweep(MIXED, "dataset=s2,s3,dc_motor", "seed=0,1", "executor=ray").runs
    columns = ["run_id", "task_id", "mse_free_run_test"]
    assert runs[columns].equals(mixed.runs[columns])


def test_sweep_of_auto_alone_reports_its_recovery():
    assert "finds exactly the true terms" in run_sweep("estimator=auto", "seed=0,1").report().read_text()
