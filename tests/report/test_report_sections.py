"""The sections and findings that each kind of sweep produces."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from test_report import (
    SMALL_PROBLEM,
    read_page,
    read_section_titles,
    render_findings,
    run_local_sweep,
    write_sweep_file,
)

from narxsweep import load_results
from narxsweep.errors import NarxsweepWarning

pytestmark = pytest.mark.slow

FAILING_SEARCH_SOURCE = """
from dataclasses import dataclass

@dataclass
class Broken:
    def search(self, evaluator, rng):
        raise RuntimeError("<i>search failed</i>")
"""


def test_recovery_comes_first_if_optimum_has_true_terms(tmp_path):
    results = run_local_sweep(tmp_path, "dataset=dma_model1", "algorithm=dma")
    assert render_findings(results).startswith("dma finds exactly the true terms in 100 %")


def test_single_run_report_omits_inapplicable_sections(tmp_path):
    results = run_local_sweep(tmp_path, *SMALL_PROBLEM, "algorithm=dma")
    assert "dma finds exactly the true terms in" in render_findings(results)
    assert "1 run of dma on 1 problem." in read_page(results)
    assert "Best models" in read_section_titles(results)
    assert not {"Settings", "Preprocessing", "Robustness", "Lags and degree"} & set(read_section_titles(results))


def test_identical_algorithms_do_not_differ_significantly(tmp_path):
    sweep_file = write_sweep_file(tmp_path, {"twin": "narxsweep.search.algorithms.random.RandomSearch"})
    results = run_local_sweep(
        tmp_path / "out",
        *SMALL_PROBLEM,
        "algorithm=random,twin",
        "algorithm.samples=500",
        "seed=range(30)",
        base=sweep_file,
    )
    assert "no significant difference in success rate between" in render_findings(results)


def test_findings_count_failed_missing_and_superseded_runs(tmp_path, monkeypatch):
    (tmp_path / "broken_search.py").write_text(FAILING_SEARCH_SOURCE)
    sweep_file, directory = write_sweep_file(tmp_path, {"broken": "broken_search.Broken"}), tmp_path / "out"
    with monkeypatch.context() as earlier:
        earlier.setattr("narxsweep.search.algorithms.dma.DeterministicMutation.revision", 0, raising=False)
        run_local_sweep(directory, *SMALL_PROBLEM, "algorithm=dma", "algorithm.n_terms=2")
    with pytest.warns(NarxsweepWarning, match="failed"):
        run_local_sweep(directory, *SMALL_PROBLEM, "seed=range(3)", base=sweep_file)
    with pytest.warns(NarxsweepWarning, match="earlier data"):
        text = render_findings(load_results(directory))
    assert "3 runs failed" in text
    assert "the 1 superseded run " in text
    assert "<i>" not in (directory / "report.html").read_text(encoding="utf-8")
    for part in (directory / "runs").glob("part-*"):
        part.unlink()
    assert "planned runs. Rerun" in render_findings(load_results(directory))
    assert read_section_titles(load_results(directory)) == ["Runs"]


def test_missing_run_count_includes_unstarted_problems(tmp_path):
    run_local_sweep(tmp_path / "whole", *SMALL_PROBLEM, "algorithm=dma", "seed=range(3)", "criterion=aic,bic")
    run_local_sweep(tmp_path / "part", *SMALL_PROBLEM, "algorithm=dma", "seed=range(2)", "criterion=aic")
    shutil.copy(tmp_path / "whole" / "manifest.json", tmp_path / "part")
    results = load_results(tmp_path / "part")
    assert "lacks 4 planned runs" in render_findings(results) and "a sweep that is unfinished" in read_page(results)


def test_resampling_reports_term_frequencies_with_intervals(tmp_path):
    results = run_local_sweep(tmp_path, *SMALL_PROBLEM, "algorithm=dma", "preprocessing.resample=range(30)")
    assert "y(t-1) (100 %)" in render_findings(results)
    row = results.term_frequencies().set_index("term").loc["y(t-1)"]
    assert 0.7 < row["coefficient_low"] < row["coefficient"] < row["coefficient_high"] < 0.9  # the system's is 0.8


def test_robustness_reports_recovery_by_noise_level(tmp_path):
    conditions = ["dataset.noise=0.001,1", "dataset.seed=range(4)", "preprocessing=pp1,pp3"]
    results = run_local_sweep(tmp_path, "dataset=s6", "terms.ny=2", *SMALL_PROBLEM[3:], *conditions, "algorithm=dma")
    assert "As the noise level rises from 0.001 to 1, recovery goes from" in render_findings(results)
    assert results.recovery("preprocessing")[["preprocessing", "runs"]].to_numpy().tolist() == [["pp1", 8], ["pp3", 8]]


def test_lag_survey_counts_problems_passing_correlation_tests(tmp_path):
    results = run_local_sweep(tmp_path, "dataset=s6", "terms.ny=1,2", "terms.nu=1,2", "terms.degree=2", "algorithm=dma")
    passing = results.runs["passes_correlation_tests"].sum()
    assert 0 < passing < 4  # the system's maximum lag is 2
    assert f"pass the correlation tests on {passing} of 4 problems" in render_findings(results)


def test_robustness_groups_by_noise_model_and_condition(tmp_path):
    conditions = ["dataset.noise=0.001,0.3", "dataset.noise_pole=0,0.5", "dataset.length=80,160", "dataset.seed=0,1"]
    methods = ["algorithm=dma", "noise_model=null,white"]
    results = run_local_sweep(tmp_path, "dataset=s2,s6", "terms.ny=2", *SMALL_PROBLEM[3:], *conditions, *methods)
    results.report(tmp_path / "paper")
    table = pd.read_csv(tmp_path / "paper" / "robustness.csv")
    keys = ["dataset_noise_pole", "dataset_length", "dataset_noise"]
    expected = results.runs.query("noise_model == 'white'").groupby(keys)["recovered"].mean()
    assert table.query("method == 'dma + white'").set_index(keys)["rate"].to_dict() == expected.to_dict()
    figure = (tmp_path / "paper" / "robustness.svg").read_text(encoding="utf-8")
    assert (figure.count("record length 160"), figure.count("noise pole 0.5")) == (1, 1)
    paired = results.compare(measure="recovered", competitor=["algorithm", "noise_model"], pooled=True)
    assert paired[["method", "rival"]].to_numpy().tolist() == [["dma", "dma + white"]]


def test_uncertified_file_data_report_starts_with_test_error(tmp_path):
    rng = np.random.default_rng(0)
    for name in "ab":
        u = rng.normal(size=150)
        record = {"u": u, "y": np.tanh(np.convolve(u, [0, 1, 0.6, 0.3])[:150]) + 0.05 * rng.normal(size=150)}
        pd.DataFrame(record).to_csv(tmp_path / f"{name}.csv", index=False)
    data = ["dataset=file", f"dataset.path={tmp_path / 'a.csv'},{tmp_path / 'b.csv'}", "preprocessing=pp1"]
    terms = ["dataset.input=u", "dataset.output=y", "terms.ny=3", "terms.nu=3", "terms.degree=3", "reference.nodes=1"]
    results = run_local_sweep(tmp_path / "out", *data, *terms, "algorithm=validated,exchange")
    text = render_findings(results)
    assert "free-run test RMSE" in text.partition(". ")[0]
    assert "exchange finds the best known model" in text
    assert not re.search("validated finds|% for validated", text)
    assert "optim" not in read_page(results)


def test_load_results_selects_one_sweep(tmp_path):
    run_local_sweep(tmp_path / "out", *SMALL_PROBLEM, "algorithm=exchange")
    run_local_sweep(tmp_path / "out", *SMALL_PROBLEM, base=write_sweep_file(tmp_path, {}))
    assert set(load_results(tmp_path / "out").runs["algorithm"]) == {"dma", "exchange"}
    assert load_results(tmp_path / "out", sweep="basic").runs["algorithm"].tolist() == ["exchange"]
