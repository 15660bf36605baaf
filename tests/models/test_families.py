"""State-space models and ensembles do what a polynomial model does."""

import json

import casadi
import numpy as np
import pandas as pd
import pytest
from exported import RUNNERS, run_c_export
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from scipy.stats import trim_mean
from typer.testing import CliRunner

import narxsweep
from narxsweep.cli.app import app
from narxsweep.models.black_box import Description
from narxsweep.models.ensemble.average import compute_average
from narxsweep.models.ensemble.member import Member
from narxsweep.models.state_functions import differentiate_numerically
from narxsweep.models.state_space.network import Network
from narxsweep.preprocessing.scaling import Scaler


def describe(n_outputs):
    names = (*[f"y{i + 1}" for i in range(n_outputs)], "u1", "u2")
    return Description(names, n_outputs, ((-2.0, 2.0),) * len(names), 0.5, ((0.8,),) * n_outputs, (0.1,) * n_outputs)


def create_state_space(n_outputs, n_units=3):
    rng = np.random.default_rng(n_outputs)
    network = Network(0.25 * rng.normal(size=(2 + n_outputs, 5 + n_units)), 0.5 * rng.normal(size=(n_units, 5)), 2)
    scaler = Scaler(rng.normal(size=n_outputs + 2), rng.uniform(0.5, 2, n_outputs + 2))
    noise = np.full(n_outputs, 1e-3), np.full(2, 1e-4)
    return narxsweep.StateSpaceModel(network, scaler, np.array([0, 3]), *noise, description=describe(n_outputs))


def create_ensemble(n_outputs):
    texts = [
        "0.5*y(t-1) + u1(t-1) - 0.1*u2(t)^2",
        "0.6*y(t-2) + 0.8*tanh(u1(t-1))",
        "0.1 + 0.4*y(t-1) + u1(t-2)*u2(t-1)",
    ]
    models = [create_state_space(1), *(narxsweep.Model.from_equation(text, inputs=["u1", "u2"]) for text in texts)]
    weights = [[0.4, 0.3, 0.2, 0.1], [0.1, 0.2, 0.3, 0.4]]
    members = [
        Member(model, i, w, "test") for i in range(n_outputs) for model, w in zip(models, weights[i], strict=True)
    ]
    return narxsweep.EnsembleModel(tuple(members), description=describe(n_outputs))


FACTORIES = {
    "state space": lambda: create_state_space(1),
    "linear, two outputs": lambda: create_state_space(2, 0),
    "state space, two outputs": lambda: create_state_space(2),
    "ensemble": lambda: create_ensemble(1),
    "ensemble, two outputs": lambda: create_ensemble(2),
}
POLYNOMIALS = {
    "functions": lambda: narxsweep.Model.from_equation(
        "0.5*clip(y(t-1),-1,1) + sqrt(u1(t-2))*sin(u2(t)) - 0.1*sign(y(t-1)-y(t-2)) + abs(u1(t))*exp(u2(t-1))"
        "\nwhere y stands for (y -1) / 2\nThe measured output also drifts by 0.01 a step."
    ),
    "coupled": lambda: narxsweep.CoupledModel.from_equations(
        ["a(t) = 0.5b(t-1) + u1(t)", "b(t) = 0.3a(t-2) + u2(t-1)"]
    ),
}


@pytest.fixture(params=FACTORIES)
def model(request):
    return FACTORIES[request.param]()


def draw_record(model, length=120):
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, (length, 2))
    noise = lfilter([0.1], [1, -0.8], rng.normal(size=(length, model.n_outputs)), axis=0)
    return u, model.simulate(u, 0.0).reshape(noise.shape) + noise


@pytest.mark.parametrize("run_export", RUNNERS)
def test_export_equals_simulate(model, run_export, tmp_path):
    u, y = draw_record(model)
    y[20] = np.nan
    arguments = () if run_export is run_c_export else (40,)
    expected = model.simulate(u, y[:40] if arguments else y).reshape(y.shape)
    assert_allclose(run_export(model, u, y, tmp_path, *arguments), expected, atol=1e-10, rtol=0)


@pytest.mark.parametrize("create_model", (FACTORIES | POLYNOMIALS).values(), ids=FACTORIES | POLYNOMIALS)
def test_state_functions_and_casadi_equal_simulate(create_model):
    u, y = draw_record(model := create_model())
    state = symbolic = model.estimate_state(u[:40], y[:40])
    step, expected = model.to_casadi(), model.simulate(u[40:50], state=state).reshape(10, -1)
    for inputs, outputs in zip(u[40:50], expected, strict=True):
        symbolic, symbolic_outputs = step(symbolic, inputs)
        assert_allclose(
            [model.compute_output(state, inputs), symbolic_outputs.full().ravel()], [outputs] * 2, atol=1e-10
        )
        state = model.update_state(state, inputs)


def test_casadi_function_solves_an_mpc_step():
    step, problem = (model := create_state_space(1)).to_casadi(), casadi.Opti()
    inputs, state, cost, target = problem.variable(2, 12), np.zeros(model.n_states), 0, model.equilibrium([0.5, 0.2])
    for t in range(12):
        state, output = step(state, inputs[:, t])
        cost += (output - target) ** 2 + 1e-6 * casadi.sumsqr(inputs[:, t])
    problem.minimize(cost)
    problem.solver("ipopt", {"print_time": False}, {"print_level": 0, "sb": "yes"})
    outputs = model.simulate(problem.solve().value(inputs).T, state=np.zeros(model.n_states))
    assert_allclose(outputs[4:], target, atol=0.01)


def test_jacobians_equal_finite_differences(model):
    u, y = draw_record(model)
    state = model.estimate_state(u, y)
    for exact, numerical in zip(
        model.compute_jacobians(state, u[0]), differentiate_numerically(model, state, u[0]), strict=True
    ):
        assert_allclose(exact, numerical, atol=1e-7)


def test_linearisation_matches_a_small_step(model):
    level, change = np.array([0.3, 0.6]), np.array([1e-5, 0])
    outputs = model.simulate(np.repeat([level, level + change], [300, 30], axis=0), 0.0).reshape(330, -1)
    linear = model.linearize(level)
    assert_allclose([linear.y0, np.ravel(model.equilibrium(level))], [outputs[299]] * 2, atol=1e-9)
    assert_allclose(
        linear.step_response(30).xs("u1", axis=1, level=1), (outputs[300:] - outputs[299]) / 1e-5, atol=1e-4
    )


def test_file_restores_the_model(model, tmp_path):
    model.save(tmp_path / "model.json")
    loaded, (u, y) = narxsweep.load_model(tmp_path / "model.json"), draw_record(model)
    assert_array_equal(loaded.predict(u, y, steps=3), model.predict(u, y, steps=3))
    assert loaded.to_json() == model.to_json() and str(loaded) == str(model)


@pytest.mark.parametrize(("key", "value"), [("weights", [[1.0]]), ("delays", [-1, 0]), ("ranges", []), ("family", "x")])
def test_damaged_file_is_refused(key, value, tmp_path):
    (tmp_path / "model.json").write_text(json.dumps(json.loads(create_state_space(1).to_json()) | {key: value}))
    with pytest.raises(narxsweep.NarxsweepError, match="is damaged"):
        narxsweep.load_model(tmp_path / "model.json")


def test_prediction_and_forecast_use_the_noise_model():
    u, y = draw_record(model := create_state_space(1), 2000)
    errors = model.validate(u, y, steps=2).errors
    assert_allclose([errors[kind].rmse for kind in ("one-step", "2-step", "free-run")], [0.1, 0.128, 0.167], rtol=0.06)
    forecast = model.forecast(u[:530], y[:500])
    assert_allclose((forecast.high - forecast.low).iloc[[0, -1]], 2 * 1.96 * np.array([0.1, 0.167]), rtol=0.15)
    assert forecast["mean"].iloc[0] == pytest.approx(model.predict(u, y)[500])


def test_spread_of_members_widens_forecast_intervals():
    u, y = draw_record(model := create_ensemble(1), 300)
    forecast = model.forecast(u, y[:250])
    assert (forecast.high - forecast.low).median() > 1.5 * 2 * 1.96 * 0.167


def test_average_equals_the_trimmed_mean_and_skips_diverged_members():
    values = np.random.default_rng(0).normal(size=(8, 50))
    assert_allclose(compute_average(np.vstack([values, np.full(50, np.nan)]), np.ones(9)), trim_mean(values, 0.25))


@pytest.mark.parametrize("use", [lambda m: m.terms, lambda m: m.equation(), lambda m: m.export("latex")])
def test_equation_is_refused(model, use):
    with pytest.raises(narxsweep.NarxsweepError, match="equation"):
        use(model)


def draw_saturating_log(length=400):
    u = np.repeat((rng := np.random.default_rng(0)).uniform(-1, 1, length // 5), 5)
    return u, np.tanh(2 * lfilter([0, 0.3], [1, -0.7], u)) + 0.02 * rng.normal(size=length)


@pytest.mark.parametrize("overrides", [["estimator=state_space", "estimator.n_states=1"], ["estimator=ensemble"]])
def test_commands_fit_predict_and_show(overrides, in_tmp):
    pd.DataFrame(dict(zip(["volts", "rpm"], draw_saturating_log(), strict=True))).to_csv("log.csv", index=False)
    fit = ["fit", "log.csv", "-u", "volts", "-y", "rpm", *overrides, "--save", "m.json", "--export", "m.c"]
    for arguments, expected in (
        (fit, "test rows"),
        (["predict", "m.json", "log.csv"], "RMSE 0.0"),
        (["show", "m.json"], "Static gain"),
    ):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0 and expected in result.output


def test_regressor_takes_the_estimator():
    u, y = draw_saturating_log()
    regressor = narxsweep.NARXRegressor(estimator="state_space", settings={"n_states": 1, "n_hidden_units": 2})
    assert (
        regressor.fit(u[:300, None], y[:300]).score(u[300:, None], y[300:]) > 0.9
    )  # it starts from the training means
