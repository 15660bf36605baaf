import numpy as np
import pytest

import narxsweep
from narxsweep.diagnostics.correlation import run_correlation_tests

MODEL_2 = {"ny": 2, "nu": 3, "degree": 2}


def fit_and_validate(name, seed, without=None, **settings):
    dataset = narxsweep.load_dataset(name, seed=seed, **settings)
    terms = [term for term in dataset.true_terms if term != without]
    u, y = dataset.signals.u, dataset.signals.y
    return narxsweep.fit(u, y, algorithm="dma", include=terms, n_terms=len(terms), **MODEL_2).validate(u, y)


def test_correct_models_pass_at_nominal_rate():
    cases = [("dma_model2", {}), ("s6", {}), ("s4", {"input_pole": 0.8, "input_scale": 0.3}), ("dc_motor", {})]
    passed = [fit_and_validate(name, seed, **settings).passed for name, settings in cases for seed in range(150)]
    assert 0.925 <= np.mean(passed) <= 0.98


@pytest.mark.parametrize(
    ("fault", "test"),
    [({"without": "u(t-3)"}, "u, ε"), ({"without": "u(t-3)^2"}, "u², ε"), ({"noise_pole": 0.4}, "ε, ε")],
)
def test_each_fault_fails_its_test(fault, test):
    for seed in range(10):
        assert test in [
            result.name for result in fit_and_validate("dma_model2", seed, **fault).tests if not result.passed
        ]


def test_missing_cross_term_fails_tests():
    assert not any(fit_and_validate("dma_model2", seed, without="y(t-1)*u(t-1)").passed for seed in range(10))


def test_correlations_match_definitions():
    u, e = np.random.default_rng(0).normal(size=(2, 300))

    def correlate(a, b, lag):
        a, b = a - a.mean(), b - b.mean()
        return sum(a[t - lag] * b[t] for t in range(max(lag, 0), min(300, 300 + lag))) / np.sqrt((a @ a) * (b @ b))

    tests = run_correlation_tests(narxsweep.as_signals(u, e), e)
    for test, pair in zip(tests, [(e, e), (u, e), (u**2, e), (u**2, e**2), (e * u, e)], strict=True):
        np.testing.assert_allclose(test.values, [correlate(*pair, lag) for lag in test.lags], atol=1e-12)
        assert test.band == pytest.approx(1.96 / np.sqrt(300))


def test_binary_input_square_is_not_tested():
    u, e = np.random.default_rng(0).normal(size=(2, 300))
    assert [test.name for test in run_correlation_tests(narxsweep.as_signals(np.sign(u), e), e)] == [
        "ε, ε",
        "u, ε",
        "ε·u, ε",
    ]


@pytest.mark.parametrize("length", [400, 5003])
def test_dead_time_correlation_matches_numpy(length):
    u, e = np.random.default_rng(length).normal(size=(2, length))
    test = run_correlation_tests(narxsweep.as_signals(u, e), e)[1]
    u, e = ((signal - signal.mean()) / np.linalg.norm(signal - signal.mean()) for signal in (u, e))
    assert (test.lags[0], test.lags[-1]) == (-20, length // 10)
    assert test.values == pytest.approx(np.correlate(e, u, "full")[test.lags + length - 1], abs=1e-14)
