"""The `state_space` estimator, on known plants and against finite differences."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import narxsweep
from narxsweep.estimators.state_space.free_run_error import FreeRunError, iterate_jacobian
from narxsweep.estimators.state_space.runs import Run
from narxsweep.models.state_space.network import Network

NOISE = 0.02


def draw_log(seed, length=1500):
    """Return the input, the noisy output and the clean output of a saturation between two filters."""
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(-1, 1, length // 5), 5)
    clean = lfilter([0, 0.4], [1, -0.6], np.tanh(2 * lfilter([0, 0.3], [1, -0.7], u)))
    return u, clean + NOISE * rng.normal(size=length), clean


def draw_network(rng, order=3, n_inputs=2, n_outputs=2, n_units=4):
    width = order + n_inputs + 1
    weights = 0.2 * rng.normal(size=(order + n_outputs, width + n_units))
    return Network(weights, rng.normal(size=(n_units, width)), order)


@pytest.mark.parametrize("n_units", [0, 4])
def test_sensitivities_equal_finite_differences(n_units):
    rng = np.random.default_rng(0)
    network, state = draw_network(rng, n_units=n_units), rng.normal(size=3)
    run, point = Run(rng.normal(size=(600, 2)), rng.normal(size=(600, 2)), 0), np.append(network.flatten(), state)
    run.outputs[7, 1] = np.nan

    def simulate(values):
        return network.with_parameters(values).simulate(values[-3:], run.inputs)[:, 3:].ravel()

    steps = 1e-6 * np.eye(len(point))
    expected = np.column_stack([(simulate(point + step) - simulate(point - step)) / 2e-6 for step in steps])
    expected = np.column_stack([expected, run.outputs.ravel() - simulate(point)])
    expected[15] = 0.0
    assert_allclose(np.vstack(list(iterate_jacobian(network, state, run))), expected, atol=1e-7)


def test_memory_does_not_grow_with_rows_times_parameters():
    rng = np.random.default_rng(0)
    network, run = draw_network(rng), Run(rng.normal(size=(40_000, 2)), rng.normal(size=(40_000, 2)), 0)
    error = FreeRunError([run], network, np.ones(network.n_parameters))
    error.compute_cross_products(point := error.evaluate(np.zeros(network.n_parameters + 3)))
    tracemalloc.start()
    error.compute_cross_products(point)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < run.outputs.size * network.n_parameters * 8 / 10


def test_hidden_nonlinearity_is_fitted_below_the_noise():
    (u, y, _), (u_test, y_test, clean) = draw_log(0), draw_log(1)
    model = narxsweep.fit(u, y, estimator="state_space")
    assert model.n_hidden_units and np.std(model.simulate(u_test, y_test[:50])[50:] - clean[50:]) < NOISE / 2
    assert model.validate(u_test, y_test).free_run.rmse == pytest.approx(NOISE, rel=0.15)


def test_linear_model_has_the_true_poles_and_dead_time():
    u = draw_log(0)[0]
    y = 5 + lfilter([0] * 30 + [0.06, 0.04], [1, -1.5, 0.6], u) + NOISE * np.random.default_rng(0).normal(size=len(u))
    model = narxsweep.fit(u, y, estimator="state_space", n_hidden_units=0)
    linear, poles = model.linearize(), np.roots([1, -1.5, 0.6])
    assert model.is_linear and 24 < model.delays[0] <= 30 and linear.dc_gain == pytest.approx(1, rel=0.02)
    assert np.abs(linear.poles - poles[0]).min() < 0.02


def test_several_signals_records_gaps_and_spikes_are_fitted():
    rng, inputs, outputs = np.random.default_rng(0), [], []
    for _ in range(3):
        inputs.append(u := rng.uniform(-1, 1, (300, 2)))
        clean = np.column_stack([lfilter([0, 1], [1, -0.8], u @ [1, 0.5]), lfilter([0, 1], [1, -0.5], u[:, 1])])
        outputs.append(clean + NOISE * rng.normal(size=(300, 2)))
    inputs[0][100, 0] = outputs[1][50:60, 1] = np.nan
    outputs[0][200, 0] += 30
    model = narxsweep.fit(inputs, outputs, estimator="state_space", n_states=2, n_hidden_units=0)
    assert model.outliers == (200,)
    assert_allclose(model.linearize().dc_gain, [[5, 2.5], [0, 2]], atol=0.03)


def test_estimator_passes_the_conformance_checks():
    from narxsweep.estimators.state_space.estimator import StateSpaceEstimator

    assert narxsweep.check_estimator(StateSpaceEstimator(n_states=2, n_hidden_units=2)) is None


@pytest.mark.parametrize(
    ("length", "has_input", "settings", "message"),
    [
        (200, True, {"ny": 2}, "takes no `ny`"),
        (200, True, {"n_states": 99}, "n_states=99"),
        (200, True, {"n_states": 32, "n_hidden_units": 128}, "weights"),
        (30, True, {}, "needs 40 rows"),
        (200, False, {}, "response to an input"),
    ],
)
def test_invalid_request_is_refused(length, has_input, settings, message):
    u, y, _ = draw_log(0, length)
    with pytest.raises(narxsweep.NarxsweepError, match=message):
        narxsweep.fit(u if has_input else None, y, estimator="state_space", **settings)
