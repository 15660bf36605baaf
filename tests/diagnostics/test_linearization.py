"""Equilibria and linearisations, against algebra, finite differences, SciPy and python-control."""

import sys
from dataclasses import replace

import control
import matplotlib.pyplot as plt
import numpy as np
import oracles
import pytest
import scipy.signal

import narxsweep
from narxsweep import CoupledModel, Model, NarxsweepError, NarxsweepWarning
from narxsweep.preprocessing.scaling import Scaler

POLYNOMIAL = "1.2y(t-1) - 0.5y(t-2) + u(t-3) - 0.05y(t-1)^2*u(t-1) + 0.2u(t)^3 + 0.3e(t-1)"
FUNCTIONS = (
    "0.4tanh(y(t-1)) + 0.2sin(y(t-1)-y(t-2)) + 0.1sqrt(y(t-2))*abs(u(t-1)) + exp(u(t-1)-u(t-2))*cos(u(t))"
    " + clip(u(t-2),-1,1) + 0.1sign(u(t-1))*y(t-3)"
)
COUPLED = ["a(t) = 0.5a(t-1) + 0.3tanh(b(t-2)) + u1(t-1)*u2(t)", "b(t) = 0.6b(t-1) - 0.2a(t-3)^2 + abs(u2(t-1)) + 1"]


def add_scaler(model):
    scaler = Scaler(np.linspace(-0.3, 0.2, len(model.names)), np.linspace(2, 1.5, len(model.names)))
    return replace(model, scaler=scaler)


def create_models():
    single = [Model.from_equation(text, sample_time=0.1) for text in (POLYNOMIAL, FUNCTIONS)]
    coupled = CoupledModel.from_equations(COUPLED, sample_time=0.1)
    rescaled = CoupledModel((add_scaler(coupled[0]), coupled[1]))
    return [*single, *map(add_scaler, single), replace(single[0], drift=0.01), coupled, rescaled]


@pytest.mark.parametrize("model", create_models())
def test_linearisation_matches_finite_differences_and_python_control(model):
    u0 = [0.4, 0.7][: len(model.input_names)]
    y0, linear, start = model.equilibrium(u0), model.linearize(u0), model.max_lag + 1
    constant_inputs = np.tile(u0, (start + 40, 1))
    np.testing.assert_allclose(model.simulate(constant_inputs, y0) - y0, 0, atol=1e-12)

    def simulate_step(column, size):
        return model.simulate(
            constant_inputs + size * np.outer(np.arange(len(constant_inputs)) >= start, np.eye(len(u0))[column]), y0
        )[start:]

    steps = linear.step_response(40).to_numpy().reshape(40, -1, len(u0))
    for column in range(len(u0)):
        slope = (simulate_step(column, 1e-5) - simulate_step(column, -1e-5)) / 2e-5
        np.testing.assert_allclose(steps[:, :, column], slope.reshape(40, -1), atol=1e-8, rtol=0)
        below, above = (model.equilibrium(u0 + side * np.eye(len(u0))[column]) for side in (-1e-5, 1e-5))
        gain = np.reshape(linear.dc_gain, (-1, len(u0)))[:, column]
        np.testing.assert_allclose(gain, (above - below) / 2e-5, atol=1e-8, rtol=0)

    system, omega, tolerances = linear.to_control(), np.geomspace(0.01, 30, 20), {"atol": 1e-8, "rtol": 0}
    assert system.dt == linear.to_scipy().dt == 0.1
    np.testing.assert_allclose(np.poly(linear.poles), np.poly(system.poles()), **tolerances)
    np.testing.assert_allclose(linear.dc_gain, system.dcgain(), **tolerances)
    np.testing.assert_allclose(linear.frequency_response(omega), system(np.exp(0.1j * omega)), **tolerances)
    expected = control.step_response(system, 0.1 * np.arange(40), squeeze=False).outputs
    np.testing.assert_allclose(steps.transpose(1, 2, 0), expected, **tolerances)
    np.testing.assert_allclose(steps.transpose(2, 0, 1), scipy.signal.dstep(linear.to_scipy(), n=40)[1], **tolerances)


def test_linear_model_matches_its_transfer_function():
    linear = Model.from_equation("y(t) - 1.5y(t-1) + 0.7y(t-2) = u(t-3) + 0.5u(t-4) + 2").linearize()
    np.testing.assert_allclose(linear.to_scipy().num, [1, 0.5])
    np.testing.assert_allclose(np.sort_complex(linear.poles), np.sort_complex(np.roots([1, -1.5, 0.7, 0, 0])))
    assert linear.dc_gain == pytest.approx(7.5) and linear.y0 == pytest.approx(10)
    assert "damping ratio" in str(linear) and "2 poles at 0" in str(linear) and linear.to_control().dt is True


@pytest.mark.parametrize("seed", range(20))
def test_every_equilibrium_of_a_polynomial_is_found(seed):
    rng = np.random.default_rng(seed)
    roots = np.sort(rng.normal(size=rng.integers(1, 6)) * 10.0 ** rng.integers(-2, 4))
    residual = np.poly1d(roots, r=True) * float(rng.normal() / np.abs(roots).max() ** (len(roots) - 1))
    powers = [f"{float(value)!r}" + "*y(t-1)" * power for power, value in enumerate(residual.coeffs[::-1])]
    equilibria = Model.from_equation(" + ".join(["y(t-1)", *powers])).equilibria()
    np.testing.assert_allclose(equilibria["y"], roots, rtol=1e-7)
    assert equilibria["stable"].tolist() == (np.abs(1 + residual.deriv()(roots)) < 1).tolist()


def test_bistable_model_lists_all_equilibria():
    bistable = Model.from_equation("1.5y(t-1) - 0.5y(t-1)^3 + u(t-1)")
    assert bistable.equilibria(0).to_dict("list") == {"u": [0] * 3, "y": [-1, 0, 1], "stable": [True, False, True]}
    assert bistable.linearize(0, y0=0).poles.tolist() == [1.5]
    assert bistable.static_curve([0, 0.3])["u"].tolist() == [0, 0, 0, 0.3]


def test_equilibrium_raises_unless_unique():
    bistable = Model.from_equation("1.5y(t-1) - 0.5y(t-1)^3 + u(t-1)")
    integrator = Model.from_equation("y(t-1) + 0.1u(t-1)")
    for model, u0, message in [
        (bistable, 0, "several stable equilibria at u = 0: y = -1; y = 1"),
        (Model.from_equation("2tanh(y(t-1)) + u(t-1)"), 0, "several stable"),
        (Model.from_equation("y(t-1)^2 + u(t-1)"), 1, "no equilibrium"),
        (Model.from_equation("0.5y(t-1) - sign(y(t-1)) + u(t-1)"), 0.5, "no equilibrium"),
        (integrator, 1, "no equilibrium"),
        (integrator, 0, "infinitely many"),
    ]:
        with pytest.raises(NarxsweepError, match=message):
            model.equilibrium(u0)


def test_integrator_has_unit_pole_and_infinite_gain():
    integrator = Model.from_equation("y(t-1) + 0.1u(t-1)")
    assert integrator.linearize(0).poles.tolist() == [1] and integrator.linearize(1).dc_gain == np.inf


def test_unstable_equilibrium_warns():
    with pytest.warns(NarxsweepWarning, match="unstable"):
        assert Model.from_equation("2y(t-1) + u(t-1)").equilibrium(1) == pytest.approx(-1)


def test_non_differentiable_term_warns():
    friction = Model.from_equation("0.6*y(t-1) - 0.1*sign(y(t-1)-y(t-2)) + abs(u(t-2))")
    assert friction.equilibrium({"u": -2}) == pytest.approx(5)
    with pytest.warns(NarxsweepWarning, match=r"sign\(y\(t-1\)-y\(t-2\)\) has no derivative"):
        assert friction.linearize(-2).dc_gain == pytest.approx(-2.5)


def test_linearisation_away_from_equilibrium_warns():
    with pytest.warns(NarxsweepWarning, match="no equilibrium"):
        Model.from_equation("0.5y(t-1)^2 + u(t-1)").linearize(0, y0=1)


@pytest.mark.parametrize("u0", [None, [1, 2], np.nan, np.inf, "a", {"v": 1}, 1j])
def test_invalid_operating_point_is_rejected(u0):
    with pytest.raises(NarxsweepError, match="u0"):
        Model.from_equation(POLYNOMIAL).linearize(u0)


def test_analysis_uses_original_units_and_model_rate():
    u, y = np.repeat(oracles.noisy_system(0, noise=0), 4, axis=1)
    settings = {"ny": 2, "nu": 2, "degree": 2, "algorithm": "exact", "scale": True, "decimate": 4, "sample_time": 0.5}
    model = narxsweep.fit(u + 3, 10 * y, **settings)
    curve = model.static_curve()
    assert (curve["u"].min(), curve["u"].max()) == (u.min() + 3, u.max() + 3) and model.linearize(3).sample_time == 2
    np.testing.assert_allclose(curve["y"], 8 * (curve["u"] - 3) / (0.5 + 0.4 * (curve["u"] - 3)), rtol=1e-7)


def test_missing_control_error_names_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "control", None)
    with pytest.raises(NarxsweepError, match=r"pip install 'narxsweep\[control\]'"):
        Model.from_equation(POLYNOMIAL).linearize(0.1).to_control()


def test_plots_are_registered_with_pyplot():
    model, (u, y) = Model.from_equation(POLYNOMIAL), oracles.noisy_system(0)
    coupled, pairs = CoupledModel.from_equations(COUPLED), np.column_stack([u, y])
    plt.close("all")
    figures = [model.linearize(0.1).plot(), model.plot(u, y), coupled.plot(pairs, pairs)]
    model.validate(u, y).figure()
    assert [plt.figure(number) for number in plt.get_fignums()] == figures
    assert figures[0]._repr_png_().startswith(b"\x89PNG")
    plt.close("all")


@pytest.mark.parametrize("process", ["0.7*y(t-1) + 0.3*y(t-2)", "y(t-1) + y(t-1)^2 - y(t-2)^2"])
def test_driven_integrator_has_no_equilibrium(process):
    model = Model.from_equation(f"{process} + u(t-1)")
    assert model.equilibria(1).empty and model.equilibria(-1).empty
    with pytest.raises(NarxsweepError, match="infinitely many"):
        model.equilibria(0)
