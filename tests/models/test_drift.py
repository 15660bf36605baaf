"""Every way of running a model with drift agrees with `simulate`."""

import numpy as np
import pytest
from exported import RUNNERS, require_program, run_octave
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import narxsweep

RNG = np.random.default_rng(0)
U = np.repeat(RNG.uniform(-1, 1, 300), 5)
Y = lfilter([0, 0.2], [1, -0.8], U) + 1e-3 * np.arange(1500) + 0.02 * RNG.normal(size=1500)
DRIFT = "\nThe measured output also drifts by 0.001 a step."
EQUATIONS = [
    "y(t) = 0.8y(t-1) + 0.2u(t-1)" + DRIFT,
    "y(t) = 0.7y(t-1) - 0.1y(t-2)*u(t-1) + 0.1tanh(y(t-1)-y(t-2)) + 0.2u(t)" + DRIFT,
    "y(t) = 0.2u(t-1)" + DRIFT,
]


@pytest.mark.parametrize("run", RUNNERS)
@pytest.mark.parametrize("equation", EQUATIONS)
@pytest.mark.parametrize("y", [Y[500:], np.full(1000, 0.3)], ids=["measured", "constant"])
def test_export_equals_simulate(run, equation, y, tmp_path):
    model = narxsweep.Model.from_equation(equation)
    assert_allclose(run(model, U[500:, None], y[:, None], tmp_path)[:, 0], model.simulate(U[500:], y), atol=1e-10)


def test_python_export_equals_simulate_with_a_long_y_init():
    model = narxsweep.Model.from_equation(EQUATIONS[1])
    exec(model.export("python"), namespace := {})
    assert_allclose(namespace["simulate"](U, Y[:100]), model.simulate(U, Y[:100]), atol=1e-10)


def test_forecast_mean_equals_simulate_under_output_noise():
    noise = "\nNoise on the measured output alone, whose innovation has standard deviation 0.02."
    model = narxsweep.Model.from_equation(EQUATIONS[0] + noise)
    assert_allclose(model.forecast(U, Y[: model.max_lag])["mean"], model.simulate(U, Y)[model.max_lag :], atol=1e-10)


@pytest.mark.parametrize("start", ["mean", "end"])
def test_regressor_continues_the_drift(start):
    regressor = narxsweep.NARXRegressor(start=start).fit(U[:1200, None], Y[:1200])
    assert regressor.model_.drift == pytest.approx(1e-3, rel=0.05)
    errors = (regressor.predict(U[1200:, None]) - Y[1200:])[20:]  # after the transient from the initial state
    assert np.sqrt(np.mean(errors**2)) < 0.03


def test_regressor_follows_the_drift_on_its_training_rows():
    assert narxsweep.NARXRegressor().fit(U[:, None], Y).score(U[:, None], Y) > 0.99


def test_matlab_export_converts_integers(tmp_path):
    require_program("octave-cli")
    (tmp_path / "narx_simulate.m").write_text(narxsweep.Model.from_equation("0.5y(t-1) + 0.25u(t-1)").export("matlab"))
    assert run_octave("printf('%g\\n', narx_simulate(int16([1 1 1]), int8(1)))", tmp_path).tolist() == [1, 0.75, 0.625]


def test_matlab_export_rejects_nan(tmp_path):
    require_program("octave-cli")
    (tmp_path / "narx_simulate.m").write_text(narxsweep.Model.from_equation("0.5y(t-1) + 0.25u(t-1)").export("matlab"))
    assert run_octave("try, narx_simulate([1 NaN 1], 0); catch, printf('7'); end", tmp_path).tolist() == [7]
