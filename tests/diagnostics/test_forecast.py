"""Forecasts, against Box and Jenkins's formulas and against their stated coverage."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import narxsweep
from narxsweep import CoupledModel, DivergenceWarning, Model, NarxsweepError, NarxsweepWarning

Z = 1.6449  # the 0.95 quantile of the standard normal distribution
U, NOISE = np.random.default_rng(0).normal(size=(2, 400))
PROCESS = "y(t) = 0.8y(t-1) + u(t-1)\n"
NOISES = {  # each noise model's text, and its filter from e to the output
    "White noise, with standard deviation 0.1.": ([1], [1, -0.8]),
    "Coloured noise, whose innovation has standard deviation 0.1:\nv(t) = e(t) + 0.5e(t-1) - 0.3v(t-1)": (
        [1, 0.5],
        np.convolve([1, -0.8], [1, 0.3]),
    ),
    "Noise on the measured output alone, whose innovation has standard deviation 0.1.": ([1], [1]),
    "Noise on the measured output alone, whose innovation has standard deviation 0.1:\nv(t) = e(t) + 0.9v(t-1)": (
        [1],
        [1, -0.9],
    ),
}
WHITE = Model.from_equation(PROCESS + next(iter(NOISES)))
Y = lfilter([0, 1], [1, -0.8], U) + 0.1 * lfilter([1], [1, -0.8], NOISE)


def get_half_widths(frame):
    return (frame["high"] - frame["low"]).to_numpy() / 2


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("changes", [{}, {"decimation": 3}, {"drift": 0.01}])
def test_linear_intervals_follow_noise_impulse_response(noise, changes):
    model, step = replace(Model.from_equation(PROCESS + noise), **changes), changes.get("decimation", 1)
    y = np.repeat(lfilter([0, 1], [1, -0.8], U) + 0.1 * lfilter(*NOISES[noise], NOISE), step)
    u, y, n = np.repeat(U, step), y + model.drift * np.arange(len(y)), 370 * step
    forecast = model.forecast(u, y[:n], level=0.9)
    assert forecast.index.tolist() == list(range(n, len(u))) and forecast.columns.tolist() == ["mean", "low", "high"]
    for k in 1, 7, 30:
        assert forecast["mean"].iloc[(k - 1) * step] == pytest.approx(
            model.predict(u, y, (k - 1) * step + 1)[n + (k - 1) * step]
        )
    weights = lfilter(*NOISES[noise], np.eye(30)[0])
    np.testing.assert_allclose(get_half_widths(forecast)[::step], Z * 0.1 * np.sqrt(np.cumsum(weights**2)), rtol=0.05)


def test_coefficient_covariance_widens_interval():
    covariance = np.array([[4e-4, -1e-4], [-1e-4, 9e-4]])
    forecast = replace(WHITE, covariance=covariance).forecast([10.0, 10.0], [5.0], level=0.9)
    assert get_half_widths(forecast) == pytest.approx(Z * np.sqrt(0.01 + [5, 10] @ covariance @ [5, 10]), rel=0.05)


def test_initial_sample_noise_widens_interval():
    forecast = Model.from_equation(PROCESS + list(NOISES)[2]).forecast([0, 0, 0], [5.0], level=0.9)
    np.testing.assert_allclose(get_half_widths(forecast), Z * 0.1 * np.hypot(1, [0.8, 0.64]), rtol=0.05)


def test_correlated_innovations_propagate_between_outputs():
    texts = [f"{text}\nWhite noise, with standard deviation 1." for text in ("a(t) = a(t-1) + b(t-1)", "b(t) = u(t)")]
    model = replace(CoupledModel.from_equations(texts), correlation=np.array([[1, 0.8], [0.8, 1]]))
    forecast = model.forecast(np.ones(3), [[1.0, 2.0]], level=0.9)
    assert forecast["a"]["mean"].tolist() == [3, 4]
    np.testing.assert_allclose(get_half_widths(forecast["a"]), Z * np.sqrt([1, 3 + 2 * 0.8]), rtol=0.05)


def test_random_walk_interval_grows_over_long_horizon():
    random_walk = Model.from_equation("y(t) = y(t-1)\nWhite noise, with standard deviation 1.")
    np.testing.assert_allclose(
        get_half_widths(random_walk.forecast(1001, [0], 0.9)), Z * np.arange(1, 1001) ** 0.5, rtol=0.06
    )


@pytest.mark.parametrize("kind", ["white", "arma", "output"])
def test_nonlinear_intervals_have_nominal_coverage(kind):
    hits = []
    for rng in map(np.random.default_rng, range(40)):
        u, e = rng.uniform(-1, 1, 900), 0.1 * rng.normal(size=900)
        v, y = lfilter([1, 0.7 * (kind == "arma")], 1, e) * (kind != "output"), np.zeros(900)
        for t in range(2, 900):
            y[t] = 0.7 * y[t - 1] + u[t - 2] - 0.3 * y[t - 2] * u[t - 1] + v[t]
        y += e * (kind == "output")
        model = narxsweep.fit(u[:400], y[:400], ny=2, nu=2, degree=2, noise_model=kind)
        for origin in 400, 650:
            forecast = model.forecast(u[: origin + 50], y[:origin], level=0.9)
            hits.append((forecast["low"] <= y[forecast.index]) & (y[forecast.index] <= forecast["high"]))
    assert 0.87 < np.mean(hits) < 0.94


def test_pandas_and_trailing_gaps_give_the_same_forecast():
    frame = pd.DataFrame({"u": U, "y": Y}, pd.date_range("2020", periods=400, freq="h"))
    forecast = WHITE.forecast(frame[["u"]], frame["y"][:390])
    assert forecast.index.equals(frame.index[390:])
    np.testing.assert_array_equal(forecast, WHITE.forecast(U, np.where(np.arange(400) < 390, Y, np.nan)))


def test_forecast_rejects_mismatched_indexes():
    frame = pd.DataFrame({"u": U, "y": Y}, pd.date_range("2020", periods=400, freq="h"))
    with pytest.raises(NarxsweepError, match="different indexes"):
        WHITE.forecast(frame["u"], frame["y"][100:390])


def test_parsed_model_estimates_noise_level_from_data():
    parsed = Model.from_equation(PROCESS)
    assert get_half_widths(parsed.forecast(U, Y[:399], 0.9)) == pytest.approx(Z * 0.1, rel=0.1)
    with pytest.warns(NarxsweepWarning, match="no noise level"):
        assert parsed.forecast(U, Y[:2])["low"].isna().all()


def test_diverging_forecast_warns():
    with pytest.warns(DivergenceWarning):
        forecast = Model.from_equation("y(t) = y(t-1)^2\nWhite noise, with standard deviation 0.1.").forecast(20, [2])
    assert forecast["mean"].iloc[0] == 4 and forecast.iloc[-1].isna().all()


@pytest.mark.parametrize(
    ("u", "y", "level", "message"),
    [
        (U, Y, 0.9, "nothing to forecast"),
        (U[:5], Y, 0.9, "`u` must be longer than `y`"),
        (U, [], 0.9, "needs 1 measured"),
        (U, Y[:9], 95, "probability"),
        ([1, np.nan, 1], [1], 0.9, "Sample 2 cannot be forecast"),
        (np.ones((9, 2)), [1], 0.9, "inputs are: u"),
        (U, np.ones((9, 2)), 0.9, "a column for each output"),
    ],
)
def test_invalid_arguments_are_rejected(u, y, level, message):
    with pytest.raises(NarxsweepError, match=message):
        WHITE.forecast(u, y, level)


@pytest.mark.parametrize("horizon", [1, 5])
def test_undercovering_intervals_are_recalibrated(horizon):
    y = lfilter([0, 1], [1, -0.8], U) + 0.5 * lfilter([1], [1, -0.8], NOISE)
    errors = np.abs(y - WHITE.predict(U, y, horizon))[horizon:150]
    widths = get_half_widths(WHITE.forecast(U, y[:150], level=0.9))
    assert widths[horizon - 1] == pytest.approx(np.quantile(errors, 0.9), rel=0.1) and widths[-1] > 1


@pytest.mark.parametrize("noise", NOISES)
def test_analytic_intervals_match_simulated_ones(monkeypatch, noise):
    model = Model.from_equation(f"y(t) = 0.8y(t-1) + u(t-1)^2\n{noise}")
    exact = get_half_widths(model.forecast(U[:40], Y[:2]))
    monkeypatch.setattr("narxsweep.models.polynomial.predictor.PolynomialPredictor.is_linear_in_noise", False)
    simulated = get_half_widths(model.forecast(U[:40], Y[:2]))
    assert simulated == pytest.approx(exact, rel=0.06) and (simulated != exact).all()


@pytest.mark.slow
@pytest.mark.parametrize("pole", [0.98, 1.0])
def test_intervals_cover_a_persistent_disturbance(pole):
    hits = []
    for seed in range(200):
        u, noise = np.random.default_rng(seed).normal(size=(2, 530))
        y = lfilter([0, 0.5], [1, -0.7], u) + lfilter([0.02], [1, -pole], noise)
        forecast = narxsweep.fit(u[:500], y[:500], ny=2, nu=2, degree=1).forecast(u, y[:500])
        hits.append(((forecast["low"] <= y[500:]) & (y[500:] <= forecast["high"])).iloc[[9, 29]])
    assert np.mean(hits, axis=0) == pytest.approx([0.95, 0.95], abs=0.04)  # 2.6 standard errors
