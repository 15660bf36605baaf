"""Models that are read from text, and predictions under each noise model."""

from dataclasses import replace

import numpy as np
import oracles
import pandas as pd
import pytest

import narxsweep
from narxsweep import Model, NarxsweepError

U, Y = oracles.noisy_system(0, 200)
PLAIN = {"y(t-1)": 0.5, "u(t-1)^2": -0.3}
SPECIAL_NAMES = ['r"pm */ \\ %$_{', "1st *volts^2 (V)", "x_k, y", "e", "-θ [°]"]
ARMA = "y(t) = 0.5y(t-1) + u(t-1) - 0.2y(t-1)u(t-2)\nColoured noise, whose innovation has standard deviation 0.1:\n"
OUTPUT = ARMA.replace("Coloured noise", "Noise on the measured output alone")


def get_coefficients(model):
    return dict(zip(map(str, (*model.terms, *model.noise_model.terms)), model.parameters.tolist(), strict=True))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.5*y(t-1) - 0.3*u(t-1)**2", PLAIN),
        ("y(k) = 0.5y(k−1) − 0.3u²(k−1) + e(k).", PLAIN),
        ("y[n] = y[n-1]/2 + u^2[n-1]*-3e-1", PLAIN),
        ("y(t+1) = .5 y(t) - 3×10^-1 u(t)u(t)", PLAIN),
        ("ŷ(k) = 0.5y(k-1) - 0.3u(k-1)^2", PLAIN),
        ("y_k = 0.5 y_{k-1} - 0.3u_{k-1}^2", PLAIN),
        ("y_{k+1} = 0.5 y_k - 0.3u^2_k", PLAIN),
        (r"$\hat{y}(k) = 0.5\,y(k-1) - 3\times 10^{-1} \cdot u^{2}\left(k-1\right) + \xi(k)$", PLAIN),
        ("y(t) - 0.5y(t-1) = -0.3u(t-1)^2 + e(t) + 0.7e(t-1)", PLAIN | {"e(t-1)": 0.7}),
        ("(1 - y(t-1))(2 + u(t))", {"1": 2, "y(t-1)": -2, "u(t)": 1, "y(t-1)*u(t)": -1}),
        ("2|u(k-2)| - sgn(y(k-1) - y(k-2))", {"abs(u(t-2))": 2, "sign(y(t-1)-y(t-2))": -1}),
        ("u2(t-1) + 2u_1(t-1)e(t-2)", {"u2(t-1)": 1, "u1(t-1)*e(t-2)": 2}),
    ],
)
def test_published_notations_are_parsed(text, expected):
    assert get_coefficients(Model.from_equation(text)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a term"),
        ("0,5 y(t-1)", "at ',5"),
        ("y(t) = y(t)", "what the model predicts"),
        ("y(t) = u(t+1)", "after the one"),
        ("1e999*y(t-1)", "too large"),
        ("y(t-1)/u(t-1)", "divisor"),
        ("log(u(t-1))", "Unknown function 'log'"),
        ("sin(2*u(t-1))", "one lagged signal"),
        ("y(t-1) + cos(t)", "not to time"),
        ("clip(u(t-1),1,-1)", "ascending"),
        ("e(t-1)", "no terms but noise"),
        ("y(t-99999999)", "limits"),
        ("(" * 500 + "y(t-1)", "not a term"),
        ("a(t) = b(t-1); b(t) = a(t-1)", "several equations"),
        (3, "string"),
    ],
)
def test_invalid_equation_raises_one_line_error(text, message):
    with pytest.raises(NarxsweepError, match=message) as caught:
        Model.from_equation(text)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("names", [SPECIAL_NAMES, ["rpm", "b", "a", "unused", "v"], ["y", "u1", "u2", "u3", "u4"]])
@pytest.mark.parametrize(("noise_model", "scale"), [("white", False), ("arma", True), ("output", True)])
def test_printed_and_exported_text_round_trips(names, noise_model, scale):
    rng = np.random.default_rng(1)
    u = pd.DataFrame(dict(zip(names[1:], [np.roll(U, 50), 3 * U + 10, *rng.normal(size=(2, 200))], strict=True)))
    noise = np.convolve(rng.normal(size=200), [1, 0.9, 0.5], "same")
    y = pd.Series(40 * Y - 7 + 20 * np.roll(U, 51) ** 2 + 4 * noise, name=names[0])
    model = narxsweep.fit(u, y, ny=2, nu=2, degree=2, noise_model=noise_model, scale=scale, sample_time=0.25)
    model = replace(model, notes=("A note, with y(t-1) = 3 in it.",), decimation=2, drift=1e-3)
    for text, tolerance in (model.export("text"), 1e-12), (str(model), 1e-2):
        parsed = Model.from_equation(text)
        assert (parsed.names, parsed.sample_time, parsed.decimation) == (model.names, 0.25, 2)
        assert parsed.noise_model.kind == noise_model
        np.testing.assert_allclose(parsed.predict(u, y, 3), model.predict(u, y, 3), atol=tolerance)


def test_parsed_model_round_trips_through_text_and_latex():
    model = Model.from_equation("3e-7 + 0.5y(t-1)^2 - 0.1sign(y(t-1)-y(t-2)) + |u(t-2)| + clip(u(t),-1,2)tanh(y(t-1))")
    for text in str(model), model.export("text"), model.export("latex"):
        assert get_coefficients(Model.from_equation(text)) == pytest.approx(get_coefficients(model))


def test_text_export_of_release_0_2_is_parsed():
    text = (
        "speed (rpm)(t) =\n  + 0.5          speed (rpm)(t-1)\n  - 2.5e-01      in 2(t-2)^2\n"
        "where speed (rpm) stands for (speed (rpm) -1) / 2\nwhere in 1 stands for (in 1 +3) / 1\n"
        "where in 2 stands for (in 2 -0) / 10\n"
    )
    model = Model.from_equation(text)
    assert model.names == ("speed (rpm)", "in 1", "in 2")
    assert model.simulate([[0, 20.0], [0, 0], [0, 0]], [0, 5]).tolist() == [0, 5, 1]


def predict_reference(t, steps, simulated, a, c, d):
    """Predict sample t from the outputs up to t - steps, with v(t) = e(t) + a v(t-1) + c e(t-1) + d u(t-1) e(t-2)."""
    feedback, v, e = Y.copy(), np.zeros(200), np.zeros(200)
    for k in range(2, t + 1):
        process = 0.5 * feedback[k - 1] + U[k - 1] - 0.2 * feedback[k - 1] * U[k - 2]
        expected = a * v[k - 1] + c * e[k - 1] + d * U[k - 1] * e[k - 2]
        v[k] = Y[k] - process if k <= t - steps else expected
        e[k] = v[k] - expected
        feedback[k] = process if simulated else process + v[k]
    return process + v[t]


@pytest.mark.parametrize("steps", [1, 2, 6, 10**9])
@pytest.mark.parametrize(
    ("heading", "noise"), [(ARMA, (0.6, 0, 0)), (ARMA, (0.6, -0.3, 0.2)), (OUTPUT, (0, 0, 0)), (OUTPUT, (0.8, 0, 0))]
)
def test_k_step_predictions_use_the_noise_model(heading, noise, steps):
    terms = [f" + {value}*{term}" for value, term in zip(noise, ["v(t-1)", "e(t-1)", "u(t-1)*e(t-2)"], strict=True)]
    model = Model.from_equation(heading + "v(t) = e(t)" + "".join(term for term in terms if " 0*" not in term))
    expected = [predict_reference(t, steps, heading == OUTPUT, *noise) for t in range(2, 200)]
    np.testing.assert_allclose(model.predict(U, Y, steps)[2:], expected, atol=1e-12)


def test_horizon_beyond_record_equals_free_run():
    # At a cost that grew with the square of the length, this would run for hours.
    model, u = Model.from_equation("0.5y(t-1) + u(t-1) + 0.3e(t-1)"), np.resize(U, 2_000_000)
    np.testing.assert_allclose(model.predict(u, u, steps=10**9), model.simulate(u, u[:1]), atol=1e-12)


def test_ill_conditioned_model_prints_enough_digits():
    from scipy.signal import lfilter

    u = np.random.default_rng(0).normal(size=3000)
    y = lfilter([0, 1e-6], np.poly([0.995, 0.99, 0.985, 0.98]), u)
    model = narxsweep.fit(u, y, ny=4, nu=1, degree=1, constant=False, algorithm="exact", n_terms=5)
    rounded = replace(model, coefficients=np.array([float(f"{value:.6g}") for value in model.coefficients]))
    assert not rounded.validate(u, y).free_run.r2 > 0.9
    for text in str(model), model.export("text"), model.export("latex"):
        assert Model.from_equation(text).validate(u, y).free_run.r2 > 0.9999
