from pathlib import Path

import pytest
from oracles import run_command

import narxsweep
from narxsweep import NarxsweepError
from narxsweep.analysis.tuning import count_tuning_overlap

# It finds the true terms of s2 at its second try if `quality` is high enough, after `detour` useless tries.
SEARCH = """
from dataclasses import dataclass, field
@dataclass
class Graded:
    quality: int = 0
    detour: int = 0
    notes: dict = field(default_factory=lambda: {"a": "1e3", "b": "${price}", "c": [1e-7, None]})

    def search(self, evaluator, rng):
        for _ in range(self.detour + 1):
            evaluator([column == 0 for column in range(evaluator.n_candidates)])
        if self.quality < 0:
            raise ValueError("no good")
        evaluator([0 < column <= self.quality for column in range(evaluator.n_candidates)])
"""
PROBLEM = ["dataset=simulated", "dataset.equation=0.5*y(t-1) + u(t-1)", "terms={ny:1,nu:1,degree:1}", "executor=local"]


@pytest.fixture(autouse=True)
def working_directory(in_tmp):
    Path("graded.py").write_text(SEARCH)


def run_sweep(directory, *overrides):
    return narxsweep.run_sweep("basic", [*PROBLEM, "dataset.seed=0,1", f"results_dir={directory}", *overrides])


def test_tuned_option_reproduces_the_best_settings():
    with pytest.warns(narxsweep.NarxsweepWarning, match="failed"):
        grid = ["algorithm=graded.Graded,dma", "algorithm.quality=-1,1,2", "algorithm.detour=5,0,9", "budget=50,60"]
        tuning = run_sweep("tuning", *grid)
    best = tuning.tune()
    assert best[["option", "tried", "measure"]].values.tolist() == [["Graded_tuned", 9, "gap"]]
    assert best["settings"][0] == {"quality": 2, "detour": 0}
    tuned = run_sweep("evaluation", "algorithm=Graded_tuned").runs
    assert tuned[["quality", "detour"]].values.tolist() == [[2, 0]] * 2 and tuned["recovered"].all()
    assert set(tuned["notes"]) == set(tuning.runs["notes"].dropna())


def test_tune_ranks_by_the_given_measure():
    run_sweep("tuning", "algorithm=graded.Graded", "algorithm.quality=2,1")
    process = run_command("tune", "tuning", "--measure", "n_terms", "--into", "lab")
    assert "quality=1" in process.stdout and "quality: 1" in Path("lab/algorithm/Graded_tuned.yaml").read_text()


def test_tuning_overlap_is_zero_on_disjoint_data():
    run_sweep("tuning", "algorithm=graded.Graded", "algorithm.quality=1,2").tune()
    disjoint = run_sweep("fresh", "algorithm=Graded_tuned,dma", "dataset.seed=2,3")
    assert count_tuning_overlap(disjoint).values.tolist() == [["Graded_tuned", 2, 0]]


def test_report_states_the_tuning_overlap():
    run_sweep("tuning", "algorithm=graded.Graded", "algorithm.quality=1,2").tune()
    shared = run_sweep("shared", "algorithm=Graded_tuned", "dataset.seed=1,2,3", "criterion=aic")
    page = shared.report(labels={"Graded_tuned": "Mine"}).read_text()
    assert "Mine was tuned on the data of 1 of its 3 problems" in page


def test_tune_requires_a_swept_setting():
    with pytest.raises(NarxsweepError, match="Nothing to tune"):
        run_sweep("plain", "algorithm=graded.Graded", "budget=5,10").tune()


@pytest.fixture
def results(working_directory):
    return run_sweep("tuning", "algorithm=graded.Graded", "algorithm.quality=1,2")


def test_tune_rejects_a_measure_without_values(results):
    with pytest.raises(NarxsweepError, match="has a value of rmse_test"):
        results.tune(measure="rmse_test")
    assert not Path("algorithm").exists()


def test_tune_does_not_overwrite_a_user_file(results):
    [file] = results.tune()["file"]
    results.tune()
    file.write_text("_target_: mine.Own")
    with pytest.raises(NarxsweepError, match="is kept"):
        results.tune()


def test_tune_rejects_an_incomplete_sweep(results):
    for part in Path("tuning/runs").iterdir():
        part.unlink()
    with pytest.raises(NarxsweepError, match="lacks 4 planned runs"):
        narxsweep.load_results("tuning").tune()


def test_diverged_realisations_are_not_shared_data():
    unstable = ["dataset.equation=y(t-1)^2 + u(t-1)", "dataset.input_scale=0.1,9"]
    run_sweep("tuning", *unstable, "algorithm=graded.Graded", "algorithm.quality=1,2").tune()
    evaluation = run_sweep("evaluation", *unstable, "dataset.seed=2,3", "algorithm=Graded_tuned")
    assert (evaluation.runs["status"] == "diverged").any()
    assert count_tuning_overlap(evaluation)["shared"].tolist() == [0]
