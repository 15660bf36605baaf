"""The prediction-error estimator against finite differences, SciPy, statsmodels and simulated coverage."""

import numpy as np
import oracles
import pytest
import scipy.optimize
from scipy.signal import lfilter

import narxsweep
from narxsweep import Model, as_signals
from narxsweep.models.polynomial.equation_text import read_equation
from narxsweep.optimization.prediction_error import PredictionError, estimate_equation
from narxsweep.optimization.segments import Segments

PROCESS = "0.4*y(t-1) + 0.7*u(t-2) - 0.2*y(t-1)^2*u(t-1) + 0.1*tanh(y(t-1)-y(t-2))*y(t-2) + 0.05"
OUTPUT_NOISE = "\nNoise on the measured output alone, whose innovation has standard deviation 1"
EQUATIONS = {
    "white": PROCESS,
    "arma": PROCESS + " + 0.5*v(t-1) - 0.2*v(t-3) + 0.3*e(t-1) - 0.3*u(t-1)*e(t-2) + 0.2*e(t-1)*e(t-2)",
    "output": PROCESS + OUTPUT_NOISE + ".",
    "box-jenkins": PROCESS + OUTPUT_NOISE + ":\nv(t) = e(t) + 0.6*v(t-1)",
}


@pytest.mark.parametrize("kind", EQUATIONS)
def test_jacobian_matches_finite_differences(kind):
    (u, y), equation = oracles.noisy_system(1, 9000), read_equation(EQUATIONS[kind], ["u"])
    u[700], y[900], y[4100] = np.nan, np.nan, np.nan
    signals = as_signals([u[:5000], u[5000:]], [y[:5000], y[5000:]])
    error = PredictionError([equation], Segments.from_rows(signals, np.flatnonzero(~np.isnan(y))[2:], 2))
    blocks = list(error.iterate_jacobian(error.run(equation.parameters)))
    differences = scipy.optimize.approx_fprime(
        equation.parameters, lambda c: np.nan_to_num(error.run(c).residuals[0, 2:]), 1e-8
    )
    assert len(blocks) > 1
    np.testing.assert_allclose(np.vstack(blocks)[:, :-1], -differences, atol=1e-5)


def test_candidate_jacobian_equals_that_of_zero_coefficient_term():
    segments = Segments.from_rows(as_signals(*oracles.noisy_system(2)), np.arange(3, 200), 3)
    small, large = (
        read_equation(text + " + 0.3*e(t-1)") for text in (PROCESS, PROCESS + " + 0*y(t-3)*u(t-1) + 0*y(t-1)*e(t-1)")
    )
    errors = [PredictionError([equation], segments) for equation in (small, large)]
    as_candidate, included = (
        next(e.iterate_jacobian(e.run(e.equations[0].parameters), large.products)) for e in errors
    )
    np.testing.assert_allclose(as_candidate, included, atol=1e-14)


def simulate_armax(seed, n):
    rng = np.random.default_rng(seed)
    u = rng.normal(size=n)
    return u, lfilter([0, 1, 0.5], [1, -0.6], u) + lfilter([1, 0.7], [1, -0.6], 0.3 * rng.normal(size=n))


def test_armax_estimate_matches_statsmodels():
    from statsmodels.tsa.arima.model import ARIMA

    u, y = simulate_armax(0, 3000)
    model = narxsweep.fit(u, y, ny=1, nu=2, degree=1, constant=False, algorithm="exchange", noise_model="arma")
    regressors = np.column_stack([y[1:-1], u[1:-1], u[:-2]])
    reference = ARIMA(y[2:], regressors, order=(0, 0, 1), trend="n").fit(cov_type="oim")
    assert list(map(str, model.noise_model.terms)) == ["e(t-1)"]
    errors = np.append(model.standard_errors, model.noise_model.standard_errors)
    assert (np.abs(model.parameters - reference.params[:4]) < 0.25 * errors).all()  # statsmodels uses all samples
    np.testing.assert_allclose(errors, reference.bse[:4], rtol=0.05)
    assert model.noise_model.standard_deviation == pytest.approx(np.sqrt(reference.params[4]), rel=0.01)


def test_minimum_matches_scipy():
    u, y = simulate_armax(1, 400)

    def compute_residuals(theta):
        disturbance = y[2:] - theta[0] * y[1:-1] - theta[1] * u[1:-1] - theta[2] * u[:-2]
        return lfilter([1, -theta[3]], [1, theta[4]], disturbance)

    start = read_equation("0.3*y(t-1) + u(t-1) + 0.1*u(t-2) + 0.1*v(t-1) + 0.2*e(t-1)", ["u"])
    fit, reference = (
        estimate_equation(start, Segments.from_rows(as_signals(u, y), np.arange(2, 400), 2), 1e-14),
        scipy.optimize.least_squares(compute_residuals, start.parameters, ftol=1e-14),
    )
    np.testing.assert_allclose(fit.equation.parameters, reference.x, atol=1e-5)
    assert fit.sse == pytest.approx(2 * reference.cost, rel=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pole", "noise_kind", "settings"),
    [
        *((pole, kind, {"refine": True}) for pole in (0.5, 0.9, 0.97) for kind in ("white", "output")),
        (0.5, "white", {}),
        (0.5, "ma", {"noise_model": "arma"}),
        (0.5, "ar", {"noise_model": "arma"}),
        (0.5, "output", {"noise_model": "output"}),
    ],
)
def test_confidence_intervals_have_nominal_coverage(pole, noise_kind, settings):
    equation, hits = f"{pole}*y(t-1) + 0.5*u(t-1)", []
    for seed in range(250):
        signals = narxsweep.load_dataset(
            "simulated", equation=equation, noise=0.05, noise_kind=noise_kind, seed=seed
        ).signals
        model = narxsweep.fit(
            None, signals, ny=1, nu=1, degree=1, constant=False, algorithm="dma", n_terms=2, **settings
        )
        hits.append(
            np.abs(model.coefficients - Model.from_equation(equation).coefficients) < 1.96 * model.standard_errors
        )
    assert 0.9 <= np.mean(hits) <= 0.98  # allows for the sampling error of 500 intervals
