"""The report's findings, tables and figures agree with each other, and name causes."""

import re

import numpy as np
import pandas as pd
import pytest
from oracles import run_command
from test_report import render_findings, run_local_sweep

from narxsweep.report.figures.heat_maps import bin_rates
from narxsweep.report.page import build_sections
from narxsweep.report.study import Study

pytestmark = pytest.mark.slow


def get_block(results, name):
    return next(
        b
        for s in build_sections(Study(results))
        for b in s.blocks
        if getattr(b, "name", "") == name and hasattr(b, "rows")
    )


@pytest.fixture(scope="module")
def main_study(tmp_path_factory):
    return run_local_sweep(tmp_path_factory.mktemp("study"), "algorithm.iterations=500", base="abc_vs_bpso")


@pytest.fixture(scope="module")
def main_findings(main_study):
    return render_findings(main_study)


def test_finding_counts_the_tables_wins_and_losses(main_study, main_findings):
    leader, wins, losses = re.search(
        r"success rate, (\w+) beats \w+ on (\w+) of .*? loses on (\w+)", main_findings
    ).groups()
    outcomes = get_block(main_study, "table_success").rows["outcome"]  # of bpso against abc
    expected = [str((outcomes == kind).sum() or "none") for kind in ("win", "loss")]
    assert [wins, losses] == (expected if leader == "bpso" else expected[::-1])


def test_divergence_finding_names_its_cause(main_findings):
    assert re.search("with preprocessing pp3 or pp4, the optimum itself diverges.*no constant", main_findings)


def test_recovery_finding_includes_scaled_problems(main_findings):
    assert re.search(r"has exactly the true terms on \d+ of the 12 problems", main_findings)


def test_robustness_does_not_pool_preprocessing(tmp_path):
    results = run_local_sweep(
        tmp_path, "dataset=s1", "dataset.noise=0.01,0.1", "preprocessing=pp1,pp2", "algorithm=dma"
    )
    assert get_block(results, "robustness").rows.groupby("preprocessing")["runs"].sum().to_dict() == {
        "pp1": 2,
        "pp2": 2,
    }


def test_summary_starts_with_unequal_effort(in_tmp):
    output = run_command(
        "run", "basic", "algorithm=abc", "algorithm.iterations=10", "budget=20000", "executor=local"
    ).stdout
    assert re.match(r"Effort is unequal: abc stops at \d+ of 20,000", output.split("\n\n")[1])


def test_heat_map_bins_sampled_settings_in_order():
    limits, sizes = np.random.default_rng(0).permutation(64), np.random.default_rng(1).permutation(64)
    rates = pd.DataFrame({"limit": limits, "size": sizes, "successes": 1 * (limits >= 32), "runs": 1})
    grid = bin_rates(rates, "limit", "size")
    assert grid.index.tolist() == ["0–12", "13–25", "26–37", "38–50", "51–63"]
    assert grid.mean(axis=1).iloc[[0, -1]].tolist() == [0, 1]
