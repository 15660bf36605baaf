"""Models with several outputs."""

import json
from dataclasses import replace

import exported
import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from scipy.signal import lfilter

import narxsweep
from narxsweep import CoupledModel, DivergenceWarning, NarxsweepError
from narxsweep.optimization import prediction_error
from narxsweep.optimization.segments import Segments

ORDERS = {"ny": 2, "nu": 2, "degree": 2}
TRUE_MODEL = CoupledModel.from_equations(
    "y1(t) = 0.5y1(t-1) + 0.3y2(t-2) + u1(t-1) - 0.2y2(t-1)*u2(t-1)\n"
    "y2(t) = 0.6y2(t-1) - 0.25y1(t-1) + 0.7u2(t-2) + 0.3u1(t-1)^2"
)


def simulate_reference(u, start, noise=None, first=2):
    y = np.array(start, dtype=float)
    for t in range(first, len(y)):
        y[t, 0] = 0.5 * y[t - 1, 0] + 0.3 * y[t - 2, 1] + u[t - 1, 0] - 0.2 * y[t - 1, 1] * u[t - 1, 1]
        y[t, 1] = 0.6 * y[t - 1, 1] - 0.25 * y[t - 1, 0] + 0.7 * u[t - 2, 1] + 0.3 * u[t - 1, 0] ** 2
        y[t] += 0 if noise is None else noise[t]
    return y


def generate_record(seed=0, in_equation=0.0, on_output=0.0, n=500):
    rng = np.random.default_rng(seed)
    u, e = rng.uniform(-1, 1, (n, 2)), rng.normal(size=(n, 2))
    return u, simulate_reference(u, np.zeros((n, 2)), in_equation * e) + on_output * e


U, Y = generate_record(in_equation=0.05, n=200)


@pytest.fixture(scope="module")
def fitted():
    u, y = generate_record(on_output=0.1)
    y += 0.05 * lfilter([1], [1, -0.8], np.random.default_rng(9).normal(size=y.shape), axis=0)
    u, y = pd.DataFrame(u + 2, columns=["a b", "c"]), pd.DataFrame(y * [30, 0.1] + 5, columns=["θ", "T, °C"])
    return narxsweep.fit(u, y, scale=True, sample_time=0.5, algorithm="exchange", refine=True, **ORDERS), u, y


def test_coupled_simulation_matches_reference():
    np.testing.assert_allclose(TRUE_MODEL.simulate(U, Y[:5]), simulate_reference(U, Y, first=5), atol=1e-13)
    np.testing.assert_allclose(
        TRUE_MODEL.simulate(U, [1, 2]), simulate_reference(U, np.tile([1, 2], (200, 1))), atol=1e-13
    )
    np.testing.assert_array_equal(TRUE_MODEL.simulate(U.tolist(), Y.tolist()), TRUE_MODEL.simulate(U, Y[:2]))
    both = TRUE_MODEL.simulate([U[:100], U[100:]], [Y[:100], Y[100:]])
    np.testing.assert_allclose(both[100:], simulate_reference(U[100:], Y[100:]), atol=1e-13)


@pytest.mark.parametrize("steps", [1, 3, 10**9])
def test_k_step_prediction_matches_reference(steps):
    expected = [simulate_reference(U, Y[: t + 1], first=max(2, t - steps + 1))[t] for t in range(200)]
    np.testing.assert_allclose(TRUE_MODEL.predict(U, Y, steps), expected, atol=1e-13)
    errors = TRUE_MODEL.validate(U, Y, steps=steps)["y2"].errors["one-step" if steps == 1 else f"{steps}-step"]
    assert errors.mse == pytest.approx(np.mean((Y - expected)[2:, 1] ** 2))


def test_coupled_simulation_restarts_after_gap():
    run = TRUE_MODEL.simulate(np.where(np.arange(200)[:, None] == 50, np.nan, U), Y)
    assert np.isfinite(run).all() and (run[51] == Y[51]).all()


def test_coupled_simulation_is_nan_after_divergence():
    with pytest.warns(DivergenceWarning):
        run = CoupledModel.from_equations(["a(t) = b(t-1)^2", "b(t) = a(t-1)"]).simulate(40, 2)
    assert run[1].tolist() == [4, 2] and np.isnan(run[-1]).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("noise", [{}, {"in_equation": 0.1}, {"on_output": 0.1}])
def test_coupled_plant_is_recovered(seed, noise):
    model = narxsweep.fit(*generate_record(seed, **noise), **ORDERS)
    assert model.terms == TRUE_MODEL.terms and model.refined == ("on_output" in noise)
    for equation, expected in zip(model.equations, TRUE_MODEL.coefficients, strict=True):
        assert (np.abs(equation.coefficients - expected) < 4 * equation.standard_errors + 1e-9).all()


def test_joint_refinement_matches_scipy(monkeypatch):
    monkeypatch.setattr(prediction_error, "choose_block_rows", lambda n_columns: 50)
    model = CoupledModel.from_equations(
        ["a(t) = 0.5a(t-1) + 0.3sin(b(t-1)-b(t-2)) + u1(t-1)", "b(t) = 0.3a(t-1)*b(t-2) + u2(t-2)"]
    )
    segments = Segments.from_rows(narxsweep.as_signals(U, Y), np.arange(2, 200), 2)
    result = prediction_error.PredictionError(model.equations, segments, True).minimize(model.parameters, 1e-12)

    def compute_loss(values):
        equations = (model[0].with_parameters(values[:3]), model[1].with_parameters(values[3:]))
        return np.log(((CoupledModel(equations).simulate(U, Y) - Y) ** 2).sum(axis=0)).mean()

    np.testing.assert_allclose(
        result.coefficients, scipy.optimize.minimize(compute_loss, model.parameters).x, atol=1e-3
    )


def test_common_disturbance_gives_separate_equations():
    rng = np.random.default_rng(0)
    u, disturbance = rng.normal(size=(900, 2)), lfilter([1], [1, -0.98], rng.normal(size=901))
    clean = np.column_stack([lfilter([0, 1], [1, -pole], column) for pole, column in zip((0.5, 0.8), u.T, strict=True)])
    model = narxsweep.fit(u, clean + 0.2 * np.column_stack([disturbance[1:], disturbance[:-1]]), ny=2, nu=2, degree=1)
    assert not model.is_coupled and "no equation uses another output" in model.notes[0]
    assert (np.std(model.simulate(u, 0) - clean, axis=0) < 0.2 * clean.std(axis=0)).all()


def test_coupled_file_round_trips(fitted, tmp_path):
    model, u, y = fitted
    model.save(path := tmp_path / "model.json")
    loaded = narxsweep.load_model(path)
    assert model.refined and model["θ"].noise_model.terms and repr(loaded) == repr(model)
    pd.testing.assert_frame_equal(loaded.forecast(u, y[:490].iloc[:, ::-1]), model.forecast(u, y[:490]))


def test_coupled_text_round_trips(fitted):
    model, u, y = fitted
    for text, tolerance in (model.export("text"), 1e-12), (str(model), 1e-4):
        np.testing.assert_allclose(
            CoupledModel.from_equations(text).predict(u, y, 2), model.predict(u, y, 2), atol=30 * tolerance
        )


def test_corrupt_coupled_file_is_rejected(fitted, tmp_path):
    fitted[0].save(path := tmp_path / "model.json")
    content = json.loads(path.read_text())
    content["equations"][1]["signals"].pop()
    path.write_text(json.dumps(content))
    with pytest.raises(NarxsweepError, match="damaged"):
        narxsweep.load_model(path)


@pytest.mark.parametrize("run", exported.RUNNERS)
def test_coupled_export_matches_simulate(fitted, run, tmp_path):
    model, u, y = fitted
    np.testing.assert_allclose(
        run(model, u.to_numpy(), y.to_numpy(), tmp_path), model.simulate(u, y), atol=1e-12, rtol=0
    )


def test_sweep_candidates_include_other_outputs(in_tmp):
    u, y = generate_record(in_equation=0.05)
    pd.DataFrame(np.hstack([u, y]), columns=["u1", "u2", "y1", "y2"]).to_csv("rig.csv", index=False)
    data = ["dataset=file", "dataset.path=rig.csv", "dataset.input=[u1,u2]", "dataset.output=y2"]
    terms = ["dataset.other_outputs=[y1]", "terms.delay=0", "terms.nu=3", "terms.ny=2", "terms.degree=2"]
    results = narxsweep.run_sweep("basic", [*data, *terms, "algorithm=exchange", "seed=0", "executor=local"])
    assert list(results.runs["terms"][0]) == list(map(str, TRUE_MODEL.terms[1]))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: TRUE_MODEL.simulate(U, Y[:, 0]), "one number for each of: y1, y2"),
        (lambda: TRUE_MODEL.predict(U, Y[:, 0]), "a column for each output"),
        (lambda: TRUE_MODEL.predict(U[:, 0], Y), "inputs are: u1, u2"),
        (lambda: TRUE_MODEL["y3"], "Unknown output"),
        (lambda: TRUE_MODEL[0].predict(U, Y), "a column for each output"),
        (lambda: CoupledModel.from_equations(["a(t) = b(t)", "b(t) = a(t-1)"]), "another output at time t"),
        (lambda: CoupledModel.from_equations("a(t) = a(t-1)"), "two or more"),
        (lambda: CoupledModel((TRUE_MODEL[0], replace(TRUE_MODEL[1], sample_time=2))), "same sample time"),
        (lambda: narxsweep.fit(U, Y.T), "limit is 100 outputs"),
    ],
)
def test_invalid_arguments_are_rejected(action, message):
    with pytest.raises(NarxsweepError, match=message):
        action()
