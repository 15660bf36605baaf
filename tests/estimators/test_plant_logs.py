"""The default `fit` on logs of known plants: closed loops, resonances, steps, integrators and many inputs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import cont2discrete, lfilter
from typer.testing import CliRunner

import narxsweep
from narxsweep.cli.app import app
from narxsweep.estimators.auto.stability import detect_latching, fails_on_training_record
from narxsweep.models.polynomial.units import convert_to_original_units
from narxsweep.preprocessing.feedback import detect_feedback
from narxsweep.utils import threads

RESONANCE = cont2discrete(([1], [1, 0.5, 9.81]), 0.02)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def draw_steps(rng, length, hold=20):
    return np.repeat(rng.uniform(-1, 1, length // hold), hold)


def list_terms(model):
    return list(map(str, model.terms))


def run_loop(rng, advance, gain, integral_gain=0.0, length=1500, noise=0.02):
    """Return the input and output of a plant under PI control, with noise in its equation."""
    reference, (u, y), integral = draw_steps(rng, length, 50), np.zeros((2, length)), 0.0
    for t in range(1, length):
        y[t] = advance(u, y, t) + noise * rng.normal()
        integral += reference[t] - y[t]
        u[t] = gain * (reference[t] - y[t]) + integral_gain * integral
    return u, y


def run_first_order_loop(rng):
    return run_loop(rng, lambda u, y, t: 0.9 * y[t - 1] + 0.2 * u[t - 1], 2)


def run_unstable_loop(rng):
    return run_loop(rng, lambda u, y, t: 1.0513 * y[t - 1] + 0.0513 * u[t - 1], 4, 0.1, noise=0.005)


def run_resonance(rng):
    u = draw_steps(rng, 2500, 25)
    return u[500:], lfilter(RESONANCE[0][0], RESONANCE[1], u)[500:] + 0.005 * rng.normal(size=2000)


def test_plant_under_proportional_feedback_is_recovered(rng):
    model = narxsweep.fit(*run_first_order_loop(rng))
    assert model.closed_loop and "Feedback was detected" in str(model)
    assert list_terms(model) == ["y(t-1)", "u(t-1)"] and model.linearize().dc_gain == pytest.approx(2, rel=0.05)


def test_dead_time_under_integral_feedback_is_recovered(rng):
    u, y = run_loop(rng, lambda u, y, t: 0.95 * y[t - 1] + 0.1 * u[t - 4], 1.5, 0.08)
    linear = narxsweep.fit(u + 50, y + 80).linearize()
    assert linear.dc_gain == pytest.approx(2, rel=0.1) and linear.dead_times.item() == 3


@pytest.mark.parametrize("closed_loop", [True, False])
def test_closed_loop_argument_overrides_test(closed_loop, rng):
    u, y = run_first_order_loop(rng) if not closed_loop else run_resonance(rng)
    assert narxsweep.fit(u[:400], y[:400], estimator="linear", closed_loop=closed_loop).closed_loop == closed_loop


@pytest.mark.parametrize("hold", [1, 5, 40])
def test_open_loop_is_not_reported_as_feedback(hold, rng):
    for _ in range(20):
        u = draw_steps(rng, 1000, hold)
        y = lfilter([0.1, 0.2], [1, -0.8], np.tanh(2 * u)) + lfilter([0.02], [1, -0.9], rng.normal(size=1000))
        assert not detect_feedback(narxsweep.as_signals(u, y))


def test_bilinear_plant_under_feedback_is_unbiased_with_given_orders(rng):
    u, y = run_loop(rng, lambda u, y, t: 0.7 * y[t - 1] + 0.5 * u[t - 1] - 0.1 * y[t - 1] * u[t - 1], 0.5)
    model = narxsweep.fit(u, y, ny=2, nu=2, degree=2)
    assert list_terms(model) == ["y(t-1)", "u(t-1)", "y(t-1)*u(t-1)"]
    assert_allclose(model.coefficients, [0.7, 0.5, -0.1], atol=0.02)


def test_unstable_plant_is_a_result_of_the_command(rng, in_tmp):
    pd.DataFrame(dict(zip("uy", run_unstable_loop(rng), strict=True))).to_csv("log.csv", index=False)
    result = CliRunner().invoke(app, ["fit", "log.csv", "-u", "u", "-y", "y", "--save", "model.json"])
    assert result.exit_code == 0 and "10-step" in result.output and "doubling time" in result.output
    assert narxsweep.load_model("model.json").linearize().poles[0] == pytest.approx(1.0513, abs=0.002)


@pytest.mark.parametrize("settings", [{}, {"estimator": "linear"}, {"ny": 2, "nu": 2, "degree": 1}])
def test_resonance_has_its_true_poles(settings, rng):
    poles = narxsweep.fit(*run_resonance(rng), **settings).linearize().poles
    assert_allclose(np.sort(poles[poles != 0]), np.sort(np.roots(RESONANCE[1])), atol=3e-4)


def test_true_model_validates_and_simulates_at_noise_level(rng):
    (_, b1, b2), (_, a1, a2), (u, y) = RESONANCE[0][0], RESONANCE[1], run_resonance(rng)
    model = narxsweep.Model.from_equation(f"{-a1}*y(t-1) - {a2}*y(t-2) + {b1}*u(t-1) + {b2}*u(t-2)")
    y[1] += 0.015
    assert model.validate(u, y).free_run.rmse < 0.0055 < np.std(model.simulate(u, y[:2]) - y) / 2
    assert np.std(model.simulate(u, y[:100]) - y) < 0.0055


def test_pendulum_has_two_poles(rng):
    torque, angle, speed, angles = 2 * draw_steps(rng, 3000, 25), 0.0, 0.0, []
    for level in torque:
        angles.append(angle)
        for _ in range(10):
            speed += 0.002 * (level - 9.81 * np.sin(angle) - 0.5 * speed)
            angle += 0.002 * speed
    poles = narxsweep.fit(torque, angles + 0.005 * rng.normal(size=3000)).linearize(0).poles
    assert_allclose(np.sort(poles[:2]), np.sort(np.roots(RESONANCE[1])), atol=2e-3)
    assert np.abs(poles[2:]).max(initial=0) < 0.3


def test_early_step_gives_the_gain(rng):
    u = 1.0 * (np.arange(100) >= 5)
    model = narxsweep.fit(u, lfilter([0, 0.2], [1, -0.9], u) + 0.01 * rng.normal(size=100))
    assert model.linearize().dc_gain == pytest.approx(2, rel=0.01)


def test_step_tests_give_the_true_terms(rng):
    inputs = [level * (np.arange(30) >= 2) for level in rng.uniform(0.2, 2, 20)]
    outputs = [lfilter([0, 0.5], [1, -0.5], u**2) + 0.01 * rng.normal(size=30) for u in inputs]
    model = narxsweep.fit(inputs, outputs)
    assert list_terms(model) == ["y(t-1)", "u(t-1)^2"] and not model.outliers


def test_short_records_without_input_give_the_true_terms(rng):
    y = [rng.uniform(0.05, 0.5, 100)]
    for _ in range(11):
        y.append(1.5 * y[-1] - 0.5 * y[-1] ** 2 + 0.005 * rng.normal(size=100))
    assert list_terms(narxsweep.fit(None, list(np.transpose(y)))) == ["y(t-1)", "y(t-1)^2"]


def test_noise_free_square_wave_gives_the_exact_model():
    u = np.sign(np.sin(np.pi * (np.arange(1500) + 0.5) / 250))
    model = narxsweep.fit(u, lfilter([0, 0.02], [1, -0.98], u))
    assert_allclose(model.coefficients, [0.98, 0.02], rtol=1e-6)
    assert model.decimation == 1 and not model.closed_loop


def test_bump_test_gives_a_linear_model_with_its_dead_time(rng):
    u = 10.0 * ((np.arange(1200) // 300) % 2)
    y = 100 + lfilter([0] * 21 + [2 / 60], [1, -59 / 60], u) + 0.2 * rng.normal(size=1200)
    model = narxsweep.fit(u + 40, y)
    assert model.is_linear and model.linearize().dc_gain == pytest.approx(2, rel=0.01)
    assert model.linearize().dead_times.item() == pytest.approx(20, abs=1)


def test_saturating_sensor_model_does_not_latch(rng):
    u, (b, a, _) = 2 * draw_steps(rng, 1200, 40), cont2discrete(([1], [40, 13, 1]), 1)
    signals = narxsweep.as_signals(u, lfilter(b[0], a, u).clip(-1, 1) + 0.01 * rng.normal(size=1200))
    model = narxsweep.fit(None, signals)
    assert model.validate(None, signals).free_run.r2 > 0.98 and not detect_latching(model, signals)


def test_latching_and_training_failure_are_detected(rng):
    signals = narxsweep.as_signals(u := 0.1 * draw_steps(rng, 400), lfilter([0, 5], [1, -0.5], u))
    bistable, true = map(narxsweep.Model.from_equation, ["1.5*y(t-1) - y(t-1)^3 + 0.1*u(t-1)", "0.5*y(t-1) + 5*u(t-1)"])
    assert detect_latching(bistable, signals) and fails_on_training_record(bistable, signals)
    assert not detect_latching(true, signals) and not fails_on_training_record(true, signals)


def test_backlash_model_stays_near_the_valve_position(rng):
    valve, positions = 50 + 15 * draw_steps(rng, 1500, 50), [50.0]
    for level in valve:
        positions.append(np.clip(positions[-1], level - 3, level + 3))
    flow = 50 + lfilter([0, 0.1], [1, -0.9], np.subtract(positions[1:], 50)) + 0.1 * rng.normal(size=1500)
    response = narxsweep.fit(valve, flow).simulate(np.repeat([50.0, 60.0], [300, 1500]), 50)
    assert 56 < response[-1] < 61  # no candidate term has hysteresis, so the plant's 57 is not always reached


@pytest.mark.parametrize("denominator", [[1, -1], [1, -1.9, 0.9]])
def test_integrator_is_reported_as_one(denominator, rng):
    u = draw_steps(rng, 1500)
    linear = narxsweep.fit(u + 50, lfilter([0, 0.01], denominator, u) + 0.01 * rng.normal(size=1500)).linearize()
    assert "integrating" in str(linear) and "an integrator" in str(linear) and np.isinf(linear.dc_gain)


def test_distillation_column_has_separate_equations_with_true_gains(rng):
    u = np.column_stack([draw_steps(rng, 1200, 40), draw_steps(rng, 1200, 30)])
    gains, lags, delays = np.array([[12.8, -18.9], [6.6, -19.4]]), [[16.7, 21], [10.9, 14.4]], [[1, 3], [7, 3]]
    y = 0.05 * rng.normal(size=(1200, 2))
    for i, j in np.ndindex(2, 2):
        pole = np.exp(-1 / lags[i][j])
        y[:, i] += lfilter([0] * (1 + delays[i][j]) + [gains[i, j] * (1 - pole)], [1, -pole], u[:, j])
    model = narxsweep.fit(u, y, estimator="linear")
    assert not model.is_coupled
    assert_allclose(model.linearize().dc_gain, gains, rtol=0.03)


def test_cubic_term_is_found_among_twenty_inputs(rng):
    u = rng.uniform(-1, 1, (1500, 20))
    model = narxsweep.fit(u, lfilter([0, 0.5], [1, -0.5], u[:, 0] ** 3) + 0.02 * rng.normal(size=1500))
    assert list_terms(model) == ["y(t-1)", "u1(t-1)^3"]


def test_negative_pole_is_printed_as_an_oscillation():
    text = str(narxsweep.Model.from_equation("-0.9*y(t-1) + u(t-3) - 0.5*u(t-4)").linearize())
    assert "Nyquist" in text and "time constant" not in text and "Zero 0.5" in text and "Dead time" in text


def test_gain_margin_matches_its_closed_form(rng):
    model = narxsweep.fit(*run_first_order_loop(rng))
    (a, b), margin = model.coefficients, model.linearize().compute_margin(lambda linear: linear.dc_gain)
    gradient = np.array([b / (1 - a) ** 2, 1 / (1 - a)])
    assert margin == pytest.approx(1.96 * np.sqrt(gradient @ model.covariance @ gradient), rel=1e-4)


def test_unit_conversion_preserves_predictions_and_intervals(rng):
    u, y = run_first_order_loop(rng)
    u, y, settings = 3 * u + 40, 7 * y - 20, {"ny": 1, "nu": 1, "degree": 1, "algorithm": "exact", "n_terms": 3}
    converted, direct = (
        convert_to_original_units(narxsweep.fit(u, y, scale=True, **settings)),
        narxsweep.fit(u, y, **settings),
    )
    assert converted.scaler is None and converted.terms == direct.terms
    assert_allclose(converted.coefficients, direct.coefficients, rtol=1e-8)
    assert_allclose(converted.covariance, direct.covariance, rtol=1e-6)


@pytest.mark.parametrize(
    ("stage", "has_effect"),
    [
        ("feedback", lambda model: model.closed_loop),
        ("spikes", lambda model: bool(model.outliers)),
        ("linear", lambda model: "improves this linear model" in str(model)),
    ],
)
def test_stage_can_be_skipped(stage, has_effect, rng):
    u, y = run_first_order_loop(rng) if stage == "feedback" else run_resonance(rng)
    y[300] += 5 * (stage == "spikes")
    assert [has_effect(narxsweep.fit(u[:600], y[:600], skip=skip)) for skip in (None, stage)] == [True, False]


@pytest.mark.slow
def test_result_does_not_depend_on_thread_count(rng, monkeypatch):
    u = draw_steps(rng, 1600)
    y, models = np.tanh(2 * lfilter([0, 0.2], [1, -0.8], u)) + 0.01 * rng.normal(size=1600), []
    monkeypatch.setattr("narxsweep.estimators.auto.cross_validation.MIN_THREADED_CELLS", 0)
    for n_threads in 1, 3:
        monkeypatch.setattr(threads, "count_threads", lambda n_threads=n_threads: n_threads)
        models.append(narxsweep.fit(u, y, skip=["linear", "criterion", "growth"]).to_json())
    assert models[0] == models[1]


@pytest.mark.parametrize("key", ["ny", "degree", "n_terms"])
def test_linear_estimator_refuses_structure_settings(key, rng):
    with pytest.raises(narxsweep.NarxsweepError, match=f"takes no `{key}`"):
        narxsweep.fit(*run_resonance(rng), estimator="linear", **{key: 2})
