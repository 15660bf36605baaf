"""The default `fit` on plants with one difficulty each."""

from dataclasses import replace

import numpy as np
import oracles
import pytest
import scipy.stats
from scipy.signal import cheby1, lfilter

import narxsweep
from narxsweep.data.signals import Dataset
from narxsweep.estimators.auto.bounded_terms import clip_products, relax_clips
from narxsweep.estimators.auto.cross_validation import FoldFits, Folds, ValidatedFit, create_folds
from narxsweep.estimators.auto.free_run_search import GrowthPath, ModelFamily
from narxsweep.estimators.auto.stability import is_robust
from narxsweep.estimators.auto.validated import Validated
from narxsweep.models.polynomial.noise import NoiseModel
from narxsweep.models.polynomial.system import EquationSystem
from narxsweep.preprocessing.splitting import Preprocessing
from narxsweep.preprocessing.timing import estimate_input_effects
from narxsweep.search.criteria import EBIC
from narxsweep.search.design import Design
from narxsweep.search.evaluator import Evaluator
from narxsweep.search.problem import Problem
from narxsweep.terms.candidates import TermSettings
from narxsweep.terms.term import Factor

NOISE, LENGTH, N_TRAINING = 0.02, 2000, 1500


def draw_step_input(rng, length=LENGTH, hold=10):
    return np.repeat(rng.uniform(-1, 1, length // hold), hold)


def simulate_linear_plant(u, delay=1):
    return lfilter([0] * delay + [0.06, 0.04], [1, -1.5, 0.6], u)


def simulate_friction(u):
    speed = np.zeros(len(u))
    for t in range(1, len(u)):
        free = 0.9 * speed[t - 1] + 0.2 * u[t - 1]
        speed[t] = np.sign(free) * max(abs(free) - 0.04, 0)
    return speed


def fit_and_score(u, clean, rng, n_training=N_TRAINING, **settings):
    """Return the model fitted to the first `n_training` samples, and its free-run RMSE on the rest."""
    y = clean + NOISE * rng.normal(size=len(clean))
    model = narxsweep.fit(u[:n_training], y[:n_training], **settings)
    run = model.simulate(u[n_training:], y[n_training : n_training + model.max_lag])
    return model, np.sqrt(np.mean((run - y[n_training:])[model.max_lag :] ** 2))


def compute_static_gain(model, level=0.8):
    return (model.simulate(np.full(8000, level), 0)[-1] - model.simulate(np.zeros(8000), 0)[-1]) / level


def has_note(model, text):
    return any(text in note for note in model.notes)


@pytest.mark.parametrize("delay", [0, 1, 7, 40, 140])
def test_linear_plant_is_recovered_with_its_delay(delay):
    u = draw_step_input(rng := np.random.default_rng(delay))
    model, rmse = fit_and_score(u, simulate_linear_plant(u, delay), rng)
    assert [(f.signal, f.lag) for term in model.terms for f in term.factors] == [
        (0, 1),
        (0, 2),
        (1, delay),
        (1, delay + 1),
    ]
    np.testing.assert_allclose(model.coefficients, [1.5, -0.6, 0.06, 0.04], atol=0.012)
    assert rmse < 2 * NOISE and has_note(model, f"delay={delay}") and has_note(model, "for a linear ARX model")


@pytest.mark.parametrize("direct", [0.3, 0.85, 2.0])
@pytest.mark.parametrize("hold", [1, 8])
def test_direct_and_delayed_input_terms_are_recovered(hold, direct):
    u = 2 * draw_step_input(rng := np.random.default_rng(0), hold=hold)
    model, rmse = fit_and_score(u, lfilter([0, direct, *[0] * 58, 1], [1, -0.6], u), rng)
    assert list(map(str, model.terms)) == ["y(t-1)", "u(t-1)", "u(t-60)"] and rmse < 2 * NOISE


def test_delay_estimate_keeps_strong_early_lags():
    u = (rng := np.random.default_rng(0)).normal(size=LENGTH)
    noise = NOISE * rng.normal(size=LENGTH)
    delayed, early = (
        estimate_input_effects(narxsweep.as_signals(u, lfilter([0, direct, *[0] * 18, 1], [1, -0.6], u) + noise))[0]
        for direct in (0.0, 0.85)
    )
    assert 18 <= delayed.delay <= 20 and not delayed.echo_lags
    assert early.delay <= 1 and 20 in early.echo_lags


def test_slow_linear_plant_keeps_its_order():
    u, pole = draw_step_input(rng := np.random.default_rng(7), hold=20), 0.95 * np.exp(0.16j)
    denominator = np.poly([pole, pole.conjugate()]).real
    model, rmse = fit_and_score(u, lfilter([0, denominator.sum()], denominator, u), rng)
    np.testing.assert_allclose(model.coefficients, [*-denominator[1:], denominator.sum()], atol=1e-3)
    assert rmse < 2 * NOISE


def test_decimated_model_is_validated_at_its_own_rate():
    u = draw_step_input(rng := np.random.default_rng(8), hold=20)
    y = lfilter([0, 0.05], [1, -0.95], u) + NOISE * rng.normal(size=LENGTH)
    model, expected = narxsweep.fit(u, y, decimate=10), narxsweep.fit(u[::10], y[::10])
    errors, expected_errors = model.validate(u, y).free_run, expected.validate(u[::10], y[::10]).free_run
    assert errors.samples == expected_errors.samples
    assert errors.rmse == pytest.approx(expected_errors.rmse, rel=0.02)  # only the second estimates its initial state


def test_drift_is_estimated_without_biasing_gain():
    u = draw_step_input(rng := np.random.default_rng(1))
    model, rmse = fit_and_score(u, simulate_linear_plant(u) + 5e-4 * np.arange(LENGTH), rng)
    assert model.drift == pytest.approx(5e-4, rel=0.02) and has_note(model, "drifts")
    assert rmse < 2 * NOISE and compute_static_gain(model) == pytest.approx(1, abs=0.02)


@pytest.mark.slow
def test_oversampled_plant_is_decimated():
    u, pole = draw_step_input(rng := np.random.default_rng(2), 12_000, 300), 0.995 * np.exp(0.012j)
    denominator = np.poly([pole, pole.conjugate()]).real
    model, rmse = fit_and_score(
        u, lfilter([0, denominator.sum()], denominator, u), rng, 9000, sample_time=0.01, skip=["linear", "growth"]
    )
    assert (
        model.decimation > 1
        and model.sample_time == pytest.approx(0.01 * model.decimation)
        and has_note(model, "oversampled")
    )
    assert rmse < 2 * NOISE and compute_static_gain(model) == pytest.approx(1, abs=0.03)
    assert len(model.terms) < 30  # the size penalty outweighs the highest order's lower initial-state error


def test_coulomb_friction_model_is_accurate_and_stable():
    speed = simulate_friction(u := draw_step_input(rng := np.random.default_rng(3)))
    model, rmse = fit_and_score(u, speed, rng)
    assert rmse < 2 * NOISE and compute_static_gain(model) == pytest.approx((0.16 - 0.04) / 0.1 / 0.8, rel=0.05)
    assert not has_note(model, "unstable") and not model.is_linear


def test_empty_functions_disable_clipping():
    speed = simulate_friction(u := draw_step_input(rng := np.random.default_rng(3)))
    plain = narxsweep.fit(u, speed + NOISE * rng.normal(size=LENGTH), functions=[])
    assert not any(factor.function for term in plain.terms for factor in term.factors)


def test_unused_inputs_are_reported():
    u, unused_input = draw_step_input(rng := np.random.default_rng(4)), draw_step_input(rng)
    model, _ = fit_and_score(np.column_stack([u, unused_input]), simulate_linear_plant(u), rng)
    assert has_note(model, "No selected term uses the input u2") and not any("u2" in term.name for term in model.terms)
    unrelated = narxsweep.fit(unused_input, lfilter([1], [1, -0.5], rng.normal(size=LENGTH)))
    assert has_note(unrelated, "uses no input") and has_note(unrelated, "no better than the output's mean")


def test_instability_in_input_range_is_reported():
    signals = narxsweep.load_dataset("simulated", equation="0.3*y(t-1) + 0.9*y(t-1)*u(t-1) + u(t-1)").signals
    assert has_note(narxsweep.fit(None, signals, ny=1, nu=1, degree=2), "diverges when held at u = 0.9")


def test_correlation_tests_detect_unmodelled_dead_time():
    u = np.random.default_rng(5).normal(size=LENGTH)
    y = simulate_linear_plant(u, 60) + NOISE * np.random.default_rng(6).normal(size=LENGTH)
    tests = narxsweep.fit(u, y, ny=2, nu=2, degree=1, algorithm="dma").validate(u, y).tests
    assert not next(test for test in tests if test.name == "u, ε").passed


def test_validation_rows_do_not_affect_fold_model():
    u, y = oracles.noisy_system(0, 400)

    def fit_second_fold(output):
        design = Design.from_dataset(
            narxsweep.Dataset(narxsweep.as_signals(u, output)), TermSettings(2, 2, 3), Preprocessing()
        )
        family = ModelFamily([design.candidates.products[:5]], design.candidates.products, 20)
        return GrowthPath(create_folds(design, family, np.arange(400)).split_design(design)[1], family, 0).get_equation(
            3
        )

    corrupted = y.copy()
    corrupted[105:195] = 0.5 * y[105:195][::-1]
    first, second = fit_second_fold(y), fit_second_fold(corrupted)
    assert len(first.terms) > 2 and first.get_coefficients_by_product() == second.get_coefficients_by_product()


def test_long_record_is_fitted_on_every_row():
    dataset = narxsweep.load_dataset("dma_model1", length=30_000, noise_kind="ma")
    for orders in {}, {"ny": 2, "nu": 2, "degree": 3}:
        model = narxsweep.fit(None, dataset.signals, **orders)
        assert tuple(map(str, model.terms)) == dataset.true_terms and model.n_rows == 29_998


def test_named_algorithm_uses_selected_orders():
    model = narxsweep.fit(*oracles.noisy_system(1, 500), algorithm="exact")
    assert (
        model.certified
        and list(map(str, model.terms)) == oracles.NOISY_TERMS
        and has_note(model, "ny=2, nu=2, degree=2")
    )


def test_weak_term_is_added_iff_f_test_passes():
    strong, weak, is_added = ["y(t-1)", "u(t-2)"], "y(t-1)*u(t-2)", []
    for seed in range(40):
        equation = f"0.5*y(t-1) + u(t-2) + 0.045*{weak}"
        signals = narxsweep.load_dataset("simulated", equation=equation, noise=0.1, seed=seed).signals
        u, y = signals.u[:, 0], signals.y
        without, default = (narxsweep.fit(u, y, ny=4, nu=4, degree=3, **s) for s in ({"significance": 0}, {}))
        if list(map(str, without.terms)) == strong:
            names, matrix, target = oracles.regressors(u, y, 4, 4, 3)
            before, after = (oracles.sse(matrix[:, np.isin(names, t)], target) for t in (strong, [*strong, weak]))
            p_value = scipy.stats.f.sf((before / after - 1) * 493, 1, 493)
            is_added.append(weak in map(str, default.terms))
            assert is_added[-1] == (p_value < 0.002 / 8)  # two variables make ten terms of degree up to 3
            assert is_added[-1] == has_note(default, weak)
    assert 3 <= sum(is_added) <= len(is_added) - 3


def test_weak_terms_respect_max_terms():
    for seed in range(20):
        signals = narxsweep.load_dataset("s6", seed=seed).signals
        assert len(narxsweep.fit(None, signals, ny=4, nu=4, degree=3, max_terms=2, significance=1).terms) == 2


def create_first_order_folds(u, y):
    """Return a record's folds, one first-order equation per fold keyed by its pole, and an equation with pole 0.9."""
    design = Design.from_dataset(Dataset(narxsweep.as_signals(u, y)), TermSettings(1, 1, 1), Preprocessing())
    equations = {a: narxsweep.Model.from_equation(f"{a}*y(t-1) + 0.1*u(t-1)") for a in (0.87, 0.89, 0.91, 0.92, 0.9)}
    return Folds(design, np.arange(len(y)), 1), equations, equations.pop(0.9)


def simulate_first_order(pole, u, first_output):
    return lfilter([0.1], [1, -pole], u, zi=[pole * first_output])[0]


def test_risk_combines_validation_error_and_disagreement():
    u = draw_step_input(rng := np.random.default_rng(0), 400)
    y = lfilter([0, 0.1], [1, -0.9], u) + NOISE * rng.normal(size=400)
    folds, fold_equations, equation = create_first_order_folds(u, y)
    blocks = [np.flatnonzero(segments.predicted) for segments in folds.validation_segments]
    error = scipy.stats.gmean(
        [
            np.mean((simulate_first_order(a, u[b - 1], y[b[0] - 1]) - y[b])[len(b) // 20 :] ** 2)
            for a, b in zip(fold_equations, blocks, strict=True)
        ]
    )
    other = (u.mean() + 1.2 * (u - u.mean()))[:0:-1]
    differences = [
        simulate_first_order(a, other, y[-1]) - simulate_first_order(0.9, other, y[-1]) for a in fold_equations
    ]
    disagreement = scipy.stats.gmean(np.mean(np.square(differences), axis=1))
    fits = FoldFits(list(fold_equations.values()), folds.compute_errors(fold_equations.values()))
    assert fits.error == pytest.approx(error)
    expected_risk = 2**0.125 * error**0.75 * (error + disagreement) ** 0.25
    assert folds.compute_risk(ValidatedFit(equation, fits)) == pytest.approx(expected_risk)


@pytest.mark.parametrize("signal", [0, 1])
@pytest.mark.parametrize("gap", [np.s_[:3], np.s_[200:230], np.s_[-4:-1]])
def test_disagreement_is_insensitive_to_gaps(signal, gap):
    u = draw_step_input(np.random.default_rng(0), 1000)
    complete = np.array([u, lfilter([0, 0.1], [1, -0.9], u)])
    gapped = complete.copy()
    gapped[signal, gap] = gapped[:, 500] = np.nan
    disagreements = []
    for values in complete, gapped:
        folds, fold_equations, equation = create_first_order_folds(*values)
        disagreements.append(folds.compute_disagreement(equation, list(fold_equations.values())))
    assert disagreements[1] == pytest.approx(disagreements[0], rel=0.2)


def test_disagreement_is_finite_when_run_starts_in_gap():
    u = draw_step_input(np.random.default_rng(0), 400)
    y = lfilter([0, 0.1], [1, -0.9], u)
    y[-3] = np.nan  # the last row needs only the first lag, but a run backwards from it needs three samples
    folds, fold_equations, _ = create_first_order_folds(u, y)
    longer = narxsweep.Model.from_equation("0.8*y(t-1) + 0.1*y(t-3) + 0.1*u(t-1)")
    assert 0 < folds.compute_disagreement(longer, list(fold_equations.values())) < np.var(u)


@pytest.mark.parametrize(("seed", "orders"), [(4, {}), (2, {"ny": 3, "nu": 3, "degree": 3})])
def test_approximate_model_with_white_residuals_is_cross_validated(seed, orders):
    """The criterion's own model passes the correlation tests on these records, and diverges on what follows."""
    u = draw_step_input(rng := np.random.default_rng(seed), 1200, hold=5)
    y = np.tanh(2 * lfilter(*cheby1(2, 1, 0.15), u) + 0.3) + lfilter([0.01], [1, -0.7], rng.normal(size=1200))
    model = narxsweep.fit(u[:200], y[:200], **orders)
    assert has_note(model, "cross-validated simulation error")
    assert np.sqrt(np.mean((model.simulate(u[200:], y[200:230]) - y[200:]) ** 2)) < 0.2 * y.std()


def test_reproduced_true_terms_are_kept_without_robustness():
    dataset = narxsweep.load_dataset("simulated", equation="0.4*y(t-1) + 0.6*u(t-1) + 0.2*y(t-1)^2")
    model = narxsweep.fit(None, dataset.signals)
    assert tuple(map(str, model.terms)) == dataset.true_terms and has_note(model, "for a linear ARX model")
    assert not is_robust(model, dataset.signals, gain=3)


@pytest.mark.parametrize("budget", [20_000, 30_000, 100_000, 300_000])
def test_exhausted_budget_keeps_true_terms(budget):
    dataset = narxsweep.load_dataset("s6")
    problem = Problem(Design.from_dataset(dataset, TermSettings(4, 4, 3), Preprocessing()), EBIC(), "ebic")
    selection = Validated().select(Evaluator(problem, budget), np.random.default_rng(0), None)
    assert tuple(map(str, selection.equation.terms)) == dataset.true_terms


@pytest.mark.parametrize(
    ("square", "fold_square", "range_factor"),
    [(0.01, 0.02, 0.0), (0.01, 0.08, 1.2), (0.08, 0.01, 1.2), (3.5, 3.5, 1.0)],
)
def test_clip_bounds_are_relaxed_while_all_folds_are_robust(square, fold_square, range_factor):
    signals = narxsweep.as_signals(u := draw_step_input(np.random.default_rng(0), 400), lfilter([0, 0.5], [1, -0.5], u))
    design = Design.from_dataset(Dataset(signals), TermSettings(1, 1, 2), Preprocessing())
    y, u1 = Factor(0, 1), Factor(1, 1)
    tight = next(clipped for clipped, plain in clip_products(design, signals).items() if plain == (y, y))
    equation, other = (
        design.create_equation({(y,): 0.5, (u1,): 0.5, tight: c}, "output") for c in (square, fold_square)
    )
    relaxed = relax_clips([equation, other], design, signals)[0]
    limits = relaxed.products[-1][0].parameters
    assert (np.ptp(limits) / np.ptp(signals.y) if limits else 0.0) == pytest.approx(range_factor, rel=0.01)
    np.testing.assert_allclose(
        *(
            EquationSystem((replace(e, noise_model=NoiseModel()),)).run_ahead(signals).output[0]
            for e in (equation, relaxed)
        )
    )


def test_saturation_model_is_in_original_units():
    u = draw_step_input(rng := np.random.default_rng(2))
    model, rmse = fit_and_score(u, simulate_friction(u), rng)
    assert max(len(term.factors) for term in model.terms) == 1 and not model.is_linear
    assert rmse < 2 * NOISE and model.scaler is None


def test_named_algorithm_approximates_saturations_by_cubic_terms():
    u = draw_step_input(rng := np.random.default_rng(1))
    assert has_note(fit_and_score(u, simulate_friction(u), rng, algorithm="dma")[0], "degree=3")


def test_criterion_optimum_that_loses_to_the_linear_baseline_is_not_returned(data_file):
    data_file("powplant.mat")
    signals = narxsweep.load_dataset("power_plant", output=2).signals.between(39, 133)
    model = narxsweep.fit(signals.u, signals.y)
    assert np.sqrt(np.mean((model.simulate(signals.u, signals.y[:10]) - signals.y) ** 2)) < 0.25 * signals.y.std()
