"""A family that defines only its state functions gets simulation and every diagnostic from `BaseModel`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import narxsweep
from narxsweep import BaseModel, DivergenceWarning, NarxsweepError

A, B, C = np.array([[0.7, 0.2], [-0.2, 0.6]]), np.array([1.0, 0.5]), np.array([1.0, -0.3])
RNG = np.random.default_rng(0)
U = RNG.uniform(-1, 1, 400)
CLEAN = np.tanh(signal.dlsim((A, B[:, None], C[None], [[0]], 1), U, x0=[0.5, -1.0])[1][:, 0] / 2)
NOISY = CLEAN + 0.05 * RNG.normal(size=400)


class Wiener(BaseModel):
    names = ("y", "u")
    n_states = 2

    def __init__(self, gain=1.0):
        self.gain = gain

    def update_state(self, state, u):
        return self.gain * A @ state + B * u[0]

    def compute_output(self, state, u):
        return np.tanh([C @ state / 2])


def test_simulate_estimates_the_hidden_state_from_y_init():
    assert_allclose(Wiener().simulate(U, CLEAN[:10]), CLEAN, atol=1e-8)


def test_simulate_continues_from_an_estimated_state():
    model = Wiener()
    assert_allclose(model.simulate(U[50:], state=model.estimate_state(U[:50], CLEAN[:50])), CLEAN[50:], atol=1e-8)


def test_simulate_restarts_after_a_gap():
    run = Wiener().simulate([np.where(np.arange(400) == 100, np.nan, U)], [CLEAN])
    assert_allclose(run, CLEAN, atol=1e-6)


def test_divergence_warns():
    class Unbounded(Wiener):
        def compute_output(self, state, u):
            return state[:1]

    with pytest.warns(DivergenceWarning):
        assert np.isnan(Unbounded(10.0).simulate(U, state=[1, 1])[-1])


def test_true_model_validates_at_the_noise_level():
    validation = Wiener().validate(U, NOISY, skip=20)
    assert validation.free_run.rmse == pytest.approx(0.05, rel=0.1)
    assert validation.passed


def test_forecast_intervals_match_the_noise():
    forecast = Wiener().forecast(U, NOISY[:300])
    assert_allclose(forecast["mean"], CLEAN[300:], atol=1e-6)
    assert_allclose(forecast["high"] - forecast["mean"], 1.96 * 0.05, rtol=0.15)


def test_equilibrium_equals_the_static_gain():
    assert Wiener().equilibrium(0.3) == pytest.approx(np.tanh(C @ np.linalg.solve(np.eye(2) - A, 0.3 * B) / 2))


def test_linearization_equals_scipy():
    linearization, omega = Wiener().linearize(0), np.array([0.0, 0.3, 2.0])
    numerator, denominator = signal.ss2tf(A, B[:, None], C[None] / 2, [[0]])
    assert_allclose(linearization.frequency_response(omega), signal.freqz(numerator[0], denominator, omega)[1], 1e-7)
    assert_allclose(np.sort_complex(linearization.poles), np.sort_complex(np.linalg.eigvals(A)), 1e-7)
    assert_allclose(linearization.to_scipy().den, denominator, 1e-7)


POLYNOMIALS = [
    narxsweep.Model.from_equation("0.5y(t-1) - 0.2y(t-2)*u(t-1) + tanh(u(t)-u(t-1))"),
    narxsweep.Model.from_equation("y(t) = 0.8y(t-1) + 0.2u(t-1)\nThe measured output also drifts by 0.001 a step."),
    narxsweep.CoupledModel.from_equations(["a(t) = 0.5b(t-2) + u(t-1)", "b(t) = 0.3a(t-1)*u(t)"]),
]


@pytest.mark.parametrize("model", POLYNOMIALS, ids=["single", "drift", "coupled"])
def test_polynomial_state_functions_agree_with_simulate(model):
    y = np.squeeze(np.column_stack([NOISY, CLEAN])[:50, : model.n_outputs])
    expected, state = model.simulate(U[:70], y)[50:], model.estimate_state(U[:50], y)
    assert_allclose(model.simulate(U[50:70], state=state), expected, atol=1e-12)
    for u, outputs in zip(U[50:70, None], expected, strict=True):
        assert_allclose(model.compute_output(state, u), outputs, atol=1e-12)
        state = model.update_state(state, u)


def test_polynomial_jacobians_have_the_poles_of_the_linearization():
    model = narxsweep.Model.from_equation("0.5y(t-1) - 0.2y(t-2)*u(t-1) + u(t-1)")
    state = model.estimate_state([1.0] * 2, [model.equilibrium(1)] * 2)
    poles = np.linalg.eigvals(model.compute_jacobians(state, [1.0])[0])
    assert_allclose(np.sort(np.abs(poles))[-2:], np.abs(model.linearize(1).poles), 1e-6)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [({"state": [1.0]}, "`state` needs 2 finite"), ({"state": [1, 1], "y_init": [0, 0]}, "either `y_init` or `state`")],
)
def test_invalid_state_is_rejected(keywords, message):
    with pytest.raises(NarxsweepError, match=message):
        Wiener().simulate(U, **keywords)
