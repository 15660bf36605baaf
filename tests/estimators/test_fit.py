from contextlib import suppress

import numpy as np
import oracles
import pandas as pd
import pytest

import narxsweep
from narxsweep.estimators.identify import Request, identify
from narxsweep.utils.registry import get_builtin_option


@pytest.mark.parametrize("name", ["dma_model1", "dma_model2", "dma_model3", "s1", "s2", "s4", "s6"])
def test_default_method_recovers_true_terms(name):
    orders, n_recovered = get_builtin_option("dataset", name).terms, 0
    for seed in range(10):
        dataset = narxsweep.load_dataset(name, seed=seed)
        n_recovered += (
            tuple(map(str, narxsweep.fit(dataset.signals.u, dataset.signals.y, **orders).terms)) == dataset.true_terms
        )
    assert n_recovered >= 9


def test_selected_orders_are_reported():
    model = narxsweep.fit(*oracles.noisy_system(1, 500))
    assert list(map(str, model.terms)) == oracles.NOISY_TERMS
    assert model.notes[0].startswith("Chose ny=2, nu=2, degree=2")
    assert narxsweep.fit(*oracles.noisy_system(1, 500), degree=3, nu=4).notes[0].startswith("Chose ny=2 from")


@pytest.mark.parametrize("length", [1000, 6000], ids=["four folds", "one fold and growth"])
def test_default_method_beats_least_squares_under_output_noise(length):
    noisy = narxsweep.load_dataset("dc_motor", length=length, noise=0, output_noise=0.03).signals
    clean = narxsweep.load_dataset("dc_motor", noise=0, seed=1).signals
    default, plain = (
        narxsweep.fit(noisy.u, noisy.y, ny=2, nu=2, degree=2, algorithm=algorithm) for algorithm in (None, "exchange")
    )
    assert default.refined and not plain.refined
    assert default.validate(clean.u, clean.y).free_run.rmse < 0.6 * plain.validate(clean.u, clean.y).free_run.rmse
    assert not narxsweep.fit(noisy.u, noisy.y, ny=2, nu=2, degree=2, refine=False).refined


def test_input_container_does_not_change_model():
    u, y = (np.rint(1e5 * signal).astype(np.int32) for signal in oracles.noisy_system(2))
    expected = narxsweep.fit(u.astype(float), y.astype(float), ny=2, nu=2, degree=3)
    frame = pd.DataFrame({"volts": u, "rpm": y}).convert_dtypes()
    for data in [
        (u, y),
        (u.tolist(), y.tolist()),
        (u[:, None], y[:, None]),
        (frame.volts, frame.rpm),
        (frame[["volts"]], frame.rpm),
    ]:
        model = narxsweep.fit(*data, ny=2, nu=2, degree=3)
        np.testing.assert_array_equal(model.coefficients, expected.coefficients)
    assert str(model.terms[-1]) == "rpm(t-2)*volts(t-1)"


def test_rows_lost_to_gaps_are_counted():
    (u1, y1), (u2, y2) = oracles.noisy_system(3, noise=0), oracles.noisy_system(4, noise=0)
    y2[50] = np.nan
    model = narxsweep.fit([u1, u2], [y1, y2], ny=2, nu=2, degree=2)
    np.testing.assert_allclose(model.coefficients, [0.5, 0.8, -0.4])
    assert model.n_rows == 2 * 198 - 3 and "Gaps removed 3 rows." in model.notes


def test_dma_model3_predicts_sinusoidal_test_input():
    dataset = narxsweep.load_dataset("dma_model3")
    t = np.arange(501, 601)
    np.testing.assert_allclose(dataset.test.u[:, 0], 0.5 * (np.sin(0.3 * t) + np.cos(0.4 * t)), atol=1e-12)
    model = narxsweep.fit(dataset.signals.u, dataset.signals.y, ny=2, nu=2, degree=3, algorithm="exchange")
    noise_sd = 0.01 / np.sqrt(3)
    assert model.validate(dataset.test.u, dataset.test.y).one_step.rmse == pytest.approx(noise_sd, rel=0.15)


def test_each_input_has_its_own_delay():
    signals = narxsweep.load_dataset("simulated", equation="0.6*y(t-1) + u1(t-4) - 0.5*u1(t-5)*u2(t)").signals
    model = narxsweep.fit(signals.u, signals.y, ny=1, nu=[2, 1], delay=[4, 0], degree=2)
    assert list(map(str, model.terms)) == ["y(t-1)", "u1(t-4)", "u1(t-5)*u2(t)"]


def draw_request(seed):
    """Return a short record with gaps, and a random combination of settings."""
    rng = np.random.default_rng(seed)
    length = int(rng.choice([20, 45, 50, 60, 100]))
    signals = narxsweep.load_dataset("dc_motor", length=length, output_noise=0.03, input_hold=[1, 6], seed=seed).signals
    signals.values[rng.integers(2), rng.integers(length, size=rng.integers(3))] = np.nan
    terms = {"ny": [1, 3, [1, 7]][rng.integers(3)], "nu": 3, "degree": int(rng.integers(1, 4)), "include": "y(t-2)"}
    preprocessing = {"scale": True, "split": "interleaved", "resample": 1}
    settings = ({key: value for key, value in group.items() if rng.random() < 0.6} for group in (terms, preprocessing))
    criterion, refine = str(rng.choice(["ebic", "aic", "sse"])), [None, True, False][rng.integers(3)]
    return narxsweep.Dataset(signals), Request(*settings, criterion=criterion, refine=refine)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_short_records_give_valid_model_or_error():
    n_fitted = 0
    for seed in range(300):
        with suppress(narxsweep.NarxsweepError):
            model, design = identify(*draw_request(seed))
            assert np.isfinite(model.coefficients).all() and len(model.terms) <= 0.8 * len(design.train)
            n_fitted += 1
    assert n_fitted > 250


def test_orders_are_selected_on_interleaved_rows():
    dataset = narxsweep.Dataset(narxsweep.as_signals(*oracles.noisy_system(1, 500)))
    model, _ = identify(dataset, Request(preprocessing={"split": "interleaved"}))
    assert list(map(str, model.terms)) == oracles.NOISY_TERMS
