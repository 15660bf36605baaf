"""Random streams are independent between data sets and realisations, and paired otherwise."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from paths import TESTS

import narxsweep
from narxsweep.datasets import simulated

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_tmp")]


def get_first_subsets(*overrides):
    """Return the one subset that each run of a random search draws."""
    grid = [
        "algorithm=random",
        "algorithm.samples=1",
        "terms={ny:4,nu:4,degree:2}",
        "reference.nodes=1",
        "executor=local",
    ]
    return [tuple(terms) for terms in narxsweep.run_sweep("basic", [*grid, *overrides]).runs["terms"]]


@pytest.mark.parametrize("axis", ["dataset=s1,s2,s3", "dataset.seed=0,1,2", "preprocessing.resample=0,1,2"])
def test_streams_differ_between_records(axis):
    assert len(set(get_first_subsets(axis))) == 3


@pytest.mark.parametrize("axis", ["criterion=aic,bic,fpe", "preprocessing=pp1,pp2,pp3", "budget=1,5,9"])
def test_streams_are_paired_on_one_record(axis):
    subsets = get_first_subsets(axis)
    assert len(subsets) == 3 and len(set(subsets)) == 1


def test_replay_uses_the_runs_own_stream():
    results = narxsweep.run_sweep(
        "basic", ["algorithm=random", "algorithm.samples=3", "dataset.seed=0,1", "executor=local"]
    )
    for run_id in results.runs["run_id"]:
        assert results.replay(run_id).terms == results.model(run_id).terms


def test_simulated_data_has_one_id_whatever_its_last_digits(monkeypatch):
    def run_seed(seed):
        return narxsweep.run_sweep(
            "basic", ["dataset=s2", "algorithm=dma", f"seed={seed}", f"results_dir=part{seed}", "executor=local"]
        )

    run_seed(0)
    with monkeypatch.context() as other_machine:
        other_machine.setattr(simulated, "_apply_colour_filter", lambda white, *_: np.nextafter(white, np.inf))
        run_seed(1)
    merged = narxsweep.merge_results(["part0", "part1"], "both")
    assert merged.n_superseded == 0 and len(merged.problems) == 1
    assert all(merged.replay(run_id).terms for run_id in merged.runs["run_id"])


@pytest.mark.parametrize("deleted", [["manifest.json"], ["manifest.json", ".manifest.backup"]])
def test_both_sweeps_count_after_the_manifest_is_deleted(deleted):
    for dataset in ("s1", "s2"):
        narxsweep.run_sweep(
            "basic", [f"dataset={dataset}", "algorithm=dma", "seed=0,1", "results_dir=out", "executor=local"]
        )
    for name in deleted:
        Path("out", name).unlink()
    narxsweep.run_sweep("basic", ["dataset=s1", "algorithm=dma", "seed=0,1", "results_dir=out", "executor=local"])
    assert narxsweep.load_results("out").success("dataset")["runs"].tolist() == [2, 2]


@pytest.mark.filterwarnings("ignore:.*superseded")
@pytest.mark.parametrize("version", ["format_1", "format_2"])
def test_rows_of_earlier_streams_give_statistics(version):
    shutil.copytree(TESTS / version / "results", "out")
    results = narxsweep.load_results("out")
    assert results.success()["runs"].sum() == (results.select(["status"])["status"] != "diverged").sum() > 0
    assert len(results.compare(pooled=True))
