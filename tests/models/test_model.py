import ctypes
import json
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import oracles
import pandas as pd
import pytest
import scipy.optimize
from paths import TESTS

import narxsweep
from narxsweep import DivergenceWarning, NarxsweepError

U, Y = oracles.noisy_system(0, 300)
ORDERS = {"ny": 2, "nu": 2, "degree": 2}
SPECIAL_NAMES = ['r"pm */ \\ %$_{', "1st *volts^2 (V)", "import os\n<b>??/"]


@pytest.fixture(scope="module")
def model():
    fitted = narxsweep.fit(U, Y, algorithm="exchange", **ORDERS)
    assert list(map(str, fitted.terms)) == oracles.NOISY_TERMS
    return fitted


@pytest.fixture(scope="module", params=[False, True], ids=["unscaled", "scaled"])
def special_names_fit(request):
    frame = pd.DataFrame({SPECIAL_NAMES[1]: 3 * U + 10, SPECIAL_NAMES[2]: np.roll(U, 50)})
    output = pd.Series(40 * Y - 7 + 20 * frame[SPECIAL_NAMES[2]] ** 2, name=SPECIAL_NAMES[0])
    return (
        narxsweep.fit(frame, output, delay=0, ny=2, nu=3, degree=2, algorithm="dma", scale=request.param),
        frame,
        output,
    )


def simulate_reference(coefficients, u, start, first, stop):
    a, b, c = coefficients
    y = np.array(start[:stop], dtype=float)
    for t in range(first, stop):
        y[t] = a * y[t - 1] + b * u[t - 2] + c * y[t - 2] * u[t - 1]
    return y


def test_simulate_matches_reference_recursion(model):
    for n_initial in (2, 10):
        np.testing.assert_allclose(
            model.simulate(U, Y[:n_initial]), simulate_reference(model.coefficients, U, Y, n_initial, 300), atol=1e-13
        )
    np.testing.assert_array_equal(model.simulate(U, Y), model.simulate(U, Y[:2]))


def test_simulate_rejects_short_y_init(model):
    with pytest.raises(NarxsweepError, match="needs 2 finite samples"):
        model.simulate(U, Y[:1])


@pytest.mark.parametrize("steps", [1, 2, 7, 1000])
def test_k_step_prediction_matches_reference(model, steps):
    expected = [simulate_reference(model.coefficients, U, Y, max(2, t - steps + 1), t + 1)[t] for t in range(300)]
    np.testing.assert_allclose(model.predict(U, Y, steps=steps), expected, atol=1e-13)


def test_divergence_is_reported(model):
    unstable = replace(model, coefficients=np.array([1.5, 1, 0]))
    with pytest.warns(DivergenceWarning, match="diverged at sample"):
        run = unstable.simulate(U, Y[:2])
    validation = unstable.validate(U, Y)
    assert np.isfinite(run[: validation.diverged_at]).all() and np.isnan(run[validation.diverged_at :]).all()
    assert validation.free_run.rmse == np.inf and "DIVERGED" in str(validation)
    with pytest.warns(DivergenceWarning):
        unstable.predict(U, Y, steps=200)


def test_simulate_restarts_after_gap(model):
    gapped = np.where(np.arange(300) == 100, np.nan, U)
    np.testing.assert_allclose(model.simulate(gapped, Y)[101:], model.simulate(U[101:], Y[101:103]))


def test_simulate_restarts_in_each_record(model):
    both = model.simulate([U[:150], U[150:]], [Y[:150], Y[150:]])
    np.testing.assert_allclose(both[150:], model.simulate(U[150:], Y[150:152]))


def test_error_metrics_match_definitions(special_names_fit):
    fitted, u, y = special_names_fit
    error, measured = (y - fitted.predict(u, y)).to_numpy()[5:], y.to_numpy()[5:]
    errors = fitted.validate(u, y, skip=5).one_step
    assert errors.mse == pytest.approx(np.mean(error**2))
    assert errors.r2 == pytest.approx(1 - np.mean(error**2) / measured.var())
    assert errors.error_index == pytest.approx(np.linalg.norm(error) / np.linalg.norm(measured))
    assert errors.max_error_percent == pytest.approx(100 * np.abs(error).max() / np.ptp(measured))
    assert fitted.validate(u, y, skip=2).one_step.mse * 298 == pytest.approx(fitted.sse)


def test_frame_columns_are_matched_by_name(special_names_fit):
    fitted, u, y = special_names_fit
    shuffled = u.iloc[:, ::-1].rename(columns=str.upper).assign(extra=1)
    np.testing.assert_array_equal(fitted.predict(shuffled, y), fitted.predict(u, y))
    with pytest.raises(NarxsweepError, match="Unknown input column"):
        fitted.predict(u.iloc[:, :1], y)


def test_model_without_inputs_simulates():
    y = np.sin(0.3 * np.arange(100))
    fitted = narxsweep.fit(None, y)
    np.testing.assert_allclose(fitted.simulate(100, y[:5]), y, atol=1e-8)


def test_model_file_round_trips(special_names_fit, tmp_path):
    fitted, u, y = special_names_fit
    fitted.save(tmp_path / "model.json")
    loaded = narxsweep.load_model(tmp_path / "model.json")
    assert (repr(loaded), loaded.path, loaded.names) == (repr(fitted), fitted.path, tuple(SPECIAL_NAMES))
    np.testing.assert_array_equal(loaded.simulate(u, y), fitted.simulate(u, y))


def test_format_1_file_loads():
    loaded = narxsweep.load_model(TESTS / "format_1" / "model.json")
    # (y - 1) / 2 = 0.5 (y1 - 1) / 2 + 0.25 (u2 / 10)²
    assert loaded.simulate([20.0, 0, 0], [0, 5]).tolist() == [0, 5, 5]
    assert list(map(str, loaded.terms)) == ["rpm(t-1)", "volts(t-2)^2"]


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda content: content.update(format_version=99), "upgrade narxsweep"),
        (lambda content: content.pop("format"), "not a narxsweep model"),
        (lambda content: content["terms"][0].update(coefficient="x"), "damaged at terms.0.coefficient"),
        (lambda content: content["terms"][0].update(factors=[[7, 1]]), "damaged"),
        (lambda content: content["terms"][0].update(factors=[[0, -1]]), "damaged"),
    ],
)
def test_corrupt_model_file_is_rejected(model, tmp_path, corrupt, message):
    model.save(path := tmp_path / "model.json")
    corrupt(content := json.loads(path.read_text()))
    path.write_text(json.dumps(content))
    with pytest.raises(NarxsweepError, match=message):
        narxsweep.load_model(path)


def test_python_export_matches_simulate(special_names_fit):
    fitted, u, y = special_names_fit
    exec(fitted.export("python"), namespace := {})
    assert "import" not in fitted.export("python").replace("import os_", "")
    np.testing.assert_allclose(namespace["simulate"](u.values.tolist(), y[:2]), fitted.simulate(u, y[:2]), rtol=1e-9)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_c_export_matches_simulate(special_names_fit, tmp_path):
    fitted, u, y = special_names_fit
    (tmp_path / "model.c").write_text(fitted.export("c"))
    flags = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, "model.c", "-o", "model.so"], cwd=tmp_path, check=True)
    inputs, output = np.ascontiguousarray(u.values), y.to_numpy().copy()
    run = ctypes.CDLL(str(tmp_path / "model.so")).narx_simulate
    assert run(ctypes.c_size_t(300), np.ctypeslib.as_ctypes(inputs), np.ctypeslib.as_ctypes(output)) == 300
    np.testing.assert_allclose(output, fitted.simulate(u, y), rtol=1e-9)


@pytest.mark.skipif(not shutil.which("octave-cli"), reason="needs Octave")
def test_matlab_export_matches_simulate(special_names_fit, tmp_path):
    fitted, u, y = special_names_fit
    (tmp_path / "narx_simulate.m").write_text(fitted.export("matlab"))
    np.savetxt(tmp_path / "data.txt", np.column_stack([y, u]))
    script = "d = load('data.txt'); printf('%.17g\\n', narx_simulate(d(:, 2:end), d(:, 1)))"
    printed = subprocess.run(["octave-cli", "--eval", script], cwd=tmp_path, capture_output=True, text=True).stdout
    np.testing.assert_allclose(np.array(printed.split(), dtype=float), fitted.simulate(u, y), rtol=1e-9)


def test_latex_export_escapes_names(special_names_fit):
    fitted, *_ = special_names_fit
    assert r"\text{r" + '"' + r"pm */ \textbackslash{} \%\$\_\{}" in fitted.export("latex")


def test_html_repr_escapes_names(special_names_fit):
    fitted, *_ = special_names_fit
    assert "&lt;b&gt;" in fitted._repr_html_() and "<b>" not in fitted._repr_html_()


def test_refinement_removes_output_noise_bias():
    u, clean = oracles.noisy_system(2, 3000, noise=0)
    y = clean + 0.2 * np.random.default_rng(0).normal(size=3000)
    settings = {"algorithm": "dma", "include": oracles.NOISY_TERMS, "n_terms": 3, **ORDERS}
    plain, refined = (narxsweep.fit(u, y, refine=refine, **settings) for refine in (False, True))
    expected = scipy.optimize.least_squares(lambda c: simulate_reference(c, u, y, 2, 3000) - y, plain.coefficients).x
    assert abs(plain.coefficients[0] - 0.5) > 0.04 and refined.refined
    np.testing.assert_allclose(refined.coefficients, expected, atol=1e-3)
    assert (np.abs(refined.coefficients - [0.5, 0.8, -0.4]) < 3.5 * refined.standard_errors).all()
    assert refined.sse == pytest.approx(np.sum((y - refined.predict(u, y)) ** 2))


def test_decimated_format_1_model_uses_original_rate(tmp_path):
    content = json.loads((TESTS / "format_1" / "model.json").read_text())
    (path := tmp_path / "model.json").write_text(json.dumps(content | {"origin": [["2", "1"], 3]}))
    narxsweep.load_model(path).save(path)
    loaded = narxsweep.load_model(path)
    assert json.loads(path.read_text())["format_version"] == 2 and loaded.columns == ("2", "1")
    assert loaded.simulate(np.repeat([20.0, 0, 0], 3), np.repeat([0, 5], 3))[::3].tolist() == [0, 5, 5]


@pytest.mark.parametrize("noise_model", ["arma", "output"])
def test_model_file_keeps_noise_model_and_covariance(noise_model, tmp_path):
    y = Y + 0.1 * np.convolve(np.random.default_rng(0).normal(size=300), [1, 0.9, 0.5], "same")
    fitted = replace(narxsweep.fit(U, y, noise_model=noise_model, sample_time=2, **ORDERS), drift=1e-4, outliers=(7,))
    fitted.save(tmp_path / "model.json")
    loaded = narxsweep.load_model(tmp_path / "model.json")
    assert loaded.noise_model.terms and (repr(loaded), loaded.outliers) == (repr(fitted), (7,))
    np.testing.assert_array_equal(loaded.covariance, fitted.covariance)
    np.testing.assert_array_equal(loaded.predict(U, y, 2), fitted.predict(U, y, 2))
