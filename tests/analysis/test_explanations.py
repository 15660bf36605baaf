"""Importance, perturbations, Monte Carlo errors and adaptive repetitions."""

from itertools import product

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import qmc

import narxsweep
from narxsweep.analysis.functional_anova import Decomposition
from narxsweep.analysis.intervals import compute_wilson_interval
from narxsweep.repetitions import count_required_seeds

pytestmark = pytest.mark.usefixtures("in_tmp")
FILE = ["dataset=file", "dataset.path=rig.csv", "dataset.input=u", "dataset.output=y", "preprocessing=pp1"]


def run_sweep(*overrides):
    return narxsweep.run_sweep("basic", [*overrides, "executor=local"])


def get_shares(settings, values):
    return Decomposition(settings, values).tabulate_importance().set_index("setting")


def test_importance_matches_the_ishigami_function():
    x = pd.DataFrame(np.pi * (2 * qmc.Sobol(3, seed=0).random(1024) - 1), columns=list("abc"))
    shares = get_shares(x, (np.sin(x.a) * (1 + 0.1 * x.c**4) + 7 * np.sin(x.b) ** 2).to_numpy())["importance"]
    assert_allclose(shares[["a", "b", "c", "a:c", "a:b", "b:c"]], [0.3139, 0.4424, 0, 0.2437, 0, 0], atol=0.01)


def test_importance_of_binary_outcomes_excludes_their_noise():
    cells = pd.DataFrame(product([-1, 1], [-1, 1], "xyz"), columns=list("abc"))
    runs, rng = cells.loc[cells.index.repeat(200)], np.random.default_rng(0)
    expected, probabilities = np.array([4, 1, 1, 0]) / 6, 0.5 + 0.2 * runs.a + 0.1 * runs.b + 0.1 * runs.a * runs.b
    tables = [
        get_shares(runs, 1.0 * (rng.random(len(runs)) < probabilities.to_numpy())).loc[["a", "b", "a:b", "c"]]
        for _ in range(40)
    ]
    assert_allclose(np.mean([table.importance for table in tables], axis=0), expected, atol=0.015)
    assert np.mean([(table.importance_low <= expected) & (expected <= table.importance_high) for table in tables]) > 0.9


def test_sweep_explains_settings_and_landscapes():
    results = run_sweep(
        "criterion=aic,bic",
        "algorithm=bpso",
        "algorithm.iterations=1,200",
        "algorithm.inertia=0.99,1",
        "seed=range(15)",
    )
    importance, curves = results.compute_importance(), results.compute_response_curves()
    assert importance.setting[0] == "iterations" and {"criterion", "iterations:inertia"} <= set(importance.setting)
    effects = results.setting_effects().query("setting == 'iterations'")
    assert_allclose(curves.query("setting == 'iterations'")["mean"], effects["rate"], atol=1e-12)
    assert results.setting_effects(measure="gap").query("setting == 'iterations'")["median"].is_monotonic_decreasing
    landscapes, failures = results.compute_landscapes(), results.list_failure_models()
    assert len(landscapes) == 2 and landscapes.is_exact.all() and (failures.gap > 0).all()
    assert not failures.is_local_optimum.all()
    assert "Why problems are hard" in results.report().read_text()


def test_estimation_errors_show_the_bias_of_least_squares_under_output_noise():
    system = [
        "dataset=simulated",
        "dataset.equation='0.8*y(t-1) + 0.5*u(t-1)'",
        "dataset.noise=0.2",
        "dataset.seed=range(60)",
    ]
    results = run_sweep(*system, "dataset.noise_kind=white,output", "terms.ny=1", "terms.nu=1", "terms.degree=1")
    errors = (
        results.compute_estimation_errors("dataset_noise_kind")
        .query("term == 'y(t-1)'")
        .set_index("dataset_noise_kind")
    )
    variance = 0.25 / 3 / (1 - 0.64)
    assert (
        errors.bias["output"] == pytest.approx(-0.8 * 0.04 / (variance + 0.04), rel=0.1)
        and errors.coverage["output"] < 0.05
    )
    assert abs(errors.bias["white"]) < 0.01 and errors.coverage["white"] > 0.87
    assert errors.standard_deviation["white"] == pytest.approx(0.2 / np.sqrt(500 * (variance + 0.04 / 0.36)), rel=0.25)


def test_perturbations_of_a_file_touch_only_training_rows():
    u, y = oracles.noisy_system(0, 400)
    pd.DataFrame({"u": u, "y": y}).to_csv("rig.csv", index=False)
    results = run_sweep(*FILE, "dataset.snr_db=null,60,0", "dataset.seed=range(4)", "dataset.length=null,150")
    assert len(results.problems) == 2 * (1 + 2 * 4)  # the unperturbed record counts once
    design = results.design(results.problems.query("dataset_snr_db == 0 and dataset_length == 150").problem_id.iloc[0])
    assert design.train[-1] == 149 and np.std(design.signals.y - y) == pytest.approx(y.std(), rel=0.1)
    assert_allclose(design.get_test_data()[0].y, y)
    agreement = results.compute_agreement(["dataset_snr_db", "dataset_length"])
    rates = agreement[agreement.dataset_length.isna()].set_index("dataset_snr_db")["rate"]
    assert rates[60] == 1 and rates[0] < 1


def test_simulated_controller_follows_its_law():
    settings = {"equation": "0.9*y(t-1) + 0.2*u(t-1)", "input_hold": [30, 60], "output_noise": 0.01, "noise": 0.0}
    reference = narxsweep.load_dataset("simulated", **settings).signals.u[:, 0]
    signals = narxsweep.load_dataset("simulated", feedback_gain=2, integral_gain=0.1, **settings).signals
    errors = reference - signals.y
    assert_allclose(np.diff(signals.u[:, 0]), 2 * np.diff(errors) + 0.1 * errors[1:], atol=1e-12)


def test_test_input_stays_fixed_while_the_training_input_is_a_chirp():
    settings = {"equation": "0.5*y(t-1) + u(t-1)", "test_length": 50, "test_input_shape": "uniform", "input_band": 0.2}
    chirp, other = (narxsweep.load_dataset("simulated", input_shape=shape, **settings) for shape in ("chirp", "binary"))
    assert_array_equal(chirp.test.u, other.test.u)
    power = np.abs(np.fft.rfft(chirp.signals.u[:, 0])) ** 2
    assert power[:55].sum() > 0.99 * power.sum()


def test_recovery_under_scaling_uses_the_expanded_equation():
    system = ["dataset=simulated", "dataset.equation='0.5*y(t-1) + u(t-1)*u(t-2)'", "dataset.input_mean=2"]
    results = run_sweep(*system, "preprocessing=pp3")
    assert set(results.problems.true_terms[0]) == {"1", "y(t-1)", "u(t-1)", "u(t-2)", "u(t-1)*u(t-2)"}
    assert results.recovery()["rate"].item() == 1


def test_rounds_reach_the_target_and_resume():
    overrides = ["algorithm=random,dma", "algorithm.samples=3000", "criterion=aic,bic", "target_half_width=0.1"]
    results = run_sweep(*overrides)
    rates = results.consistency().set_index("algorithm")
    assert ((rates.rate_high - rates.rate_low)["random"] <= 0.2).all() and rates.runs["random"].max() < 150
    assert (rates.runs["dma"] == 1).all() and not rates.missing.any()
    assert run_sweep(*overrides).runs.equals(results.runs)


@pytest.mark.parametrize("rate", [0.05, 0.5, 0.8, 0.97])
def test_intervals_cover_after_adaptive_stopping(rate):
    rng, n_seeds, successes, required = np.random.default_rng(0), 0, 0, np.ones(4000, int)
    while (required > n_seeds).any():
        successes, n_seeds = successes + rng.binomial(required - n_seeds, rate), required
        low, high = compute_wilson_interval(successes, n_seeds)
        required = count_required_seeds(n_seeds, (high - low) / 2, 0.02, 5000)
    assert 0.93 <= np.mean((low <= rate) & (rate <= high)) <= 0.98
