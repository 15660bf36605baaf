"""Simulated noise of each kind, and term recovery under it."""

import numpy as np
import pytest
import scipy.stats

import narxsweep
from narxsweep import NarxsweepError, load_dataset
from narxsweep.utils.registry import get_builtin_option

STATIC = {"equation": "u(t-1)", "length": 40_000, "noise": 0.1}
ORDERS = {"ny": 4, "nu": 4, "degree": 3}


def simulate_noise(**settings):
    signals = load_dataset("simulated", **STATIC | settings).signals
    return signals.y[1:] - signals.u[:-1, 0]


def get_term_names(model):
    return tuple(map(str, model.terms))


@pytest.mark.parametrize(("kind", "correlations"), [("white", [0, 0]), ("ma", [0.8 / 1.64, 0]), ("ar", [0.7, 0.49])])
def test_coloured_noise_has_expected_autocovariance(kind, correlations):
    noise = simulate_noise(noise_kind=kind)
    assert noise.std() == pytest.approx(0.1, rel=0.03)
    np.testing.assert_allclose([np.corrcoef(noise[k:], noise[:-k])[0, 1] for k in (1, 2)], correlations, atol=0.02)


def test_simulated_noise_terms_follow_equation():
    e = simulate_noise(burn_in=101)  # the same draws as below, where the lag is one longer
    signals = load_dataset("simulated", **STATIC | {"equation": "u(t-1) + 0.5*e(t-1) - 0.3*u(t-1)*e(t-2)"}).signals
    u, y = signals.u[:, 0], signals.y
    np.testing.assert_allclose(y[3:], u[2:-1] + e[2:] + 0.5 * e[1:-1] - 0.3 * u[2:-1] * e[:-2], atol=1e-12)


def test_true_terms_exclude_noise_terms():
    assert load_dataset("billings").true_terms == ("y(t-1)", "u(t-2)", "u(t-2)^2")


@pytest.mark.parametrize("settings", [{}, {"noise_kind": "output"}, {"noise_shape": "uniform"}, {"output_noise": 0.3}])
def test_snr_db_sets_noise_level(settings):
    assert 20 * np.log10(3**-0.5 / simulate_noise(snr_db=20, **settings).std()) == pytest.approx(20, abs=0.2)


def test_outliers_have_requested_count_and_size():
    clean = load_dataset("s2").signals.y
    spikes = load_dataset("s2", outliers=0.02, outlier_size=5).signals.y - clean
    np.testing.assert_allclose(np.abs(spikes[spikes != 0]), np.full(10, 5 * clean.std()))


def test_quantisation_rounds_measured_output():
    clean = load_dataset("s2").signals.y
    np.testing.assert_allclose(load_dataset("s2", quantisation=0.05).signals.y, 0.05 * np.round(clean / 0.05))


def test_student_output_noise_has_t_distribution():
    heavy = simulate_noise(noise=0, output_noise=1, output_noise_shape="student", degrees_of_freedom=5)
    assert scipy.stats.kstest(heavy, scipy.stats.t(5, scale=0.6**0.5).cdf).pvalue > 0.01


def test_binary_input_has_two_levels():
    assert set(load_dataset("s2", input_shape="binary", input_scale=2).signals.u.ravel()) == {-2, 2}


def test_multisine_input_has_flat_spectrum_in_band():
    u = load_dataset("simulated", equation="u(t)", burn_in=0, input_shape="multisine", input_band=0.2).signals.u[:, 0]
    spectrum = np.abs(np.fft.rfft(u))
    assert u.std() == pytest.approx(1) and np.ptp(spectrum[1:50]) < 1e-9 and spectrum[50:].max() < 1e-9


@pytest.mark.parametrize(
    ("kind", "noise_model", "noise_terms"),
    [
        ("white", "white", []),
        ("ma", "arma", ["e(t-1)"]),
        ("ar", "arma", ["v(t-1)"]),
        ("output", "output", []),
        ("spikes", "white", []),
    ],
)
def test_default_method_recovers_terms_and_noise_model(kind, noise_model, noise_terms):
    matches = []
    for name, seed in ((name, seed) for name in ("dma_model1", "dma_model2", "s1", "s2", "s4") for seed in range(4)):
        dataset = load_dataset(name, seed=seed, noise_kind=kind, snr_db=26 if kind == "output" else None)
        model = narxsweep.fit(None, dataset.signals, **ORDERS)
        actual = (
            get_term_names(model),
            model.noise_model.kind,
            list(map(str, model.noise_model.terms)),
            len(model.outliers),
        )
        matches.append(actual == (dataset.true_terms, noise_model, noise_terms, 5 * (kind == "spikes")))
    assert sum(matches) >= 17


def test_noise_products_are_recovered_in_noise_model():
    dataset = load_dataset("s5", length=3000)
    model = narxsweep.fit(None, dataset.signals, ny=2, nu=2, degree=3, ne=2)
    assert get_term_names(model) == dataset.true_terms and get_term_names(model.noise_model) == (
        "e(t-1)",
        "u(t-1)*e(t-2)",
    )
    np.testing.assert_allclose(model.noise_model.coefficients, [0.2, -0.3], atol=0.06)
    assert model.validate(None, dataset.signals).passed


def test_noise_lags_are_rejected_with_white_noise_model():
    dataset = load_dataset("s5", length=3000)
    with pytest.raises(NarxsweepError, match="noise_model=white does not have"):
        narxsweep.fit(None, dataset.signals, ny=2, nu=2, degree=2, ne=2, noise_model="white")


def test_spikes_are_reported_in_model_and_figure():
    clean, spiky = load_dataset("s2").signals, load_dataset("s2", outliers=0.01).signals
    model, true_samples = narxsweep.fit(None, spiky, **ORDERS), np.flatnonzero(spiky.y != clean.y).tolist()
    assert list(model.outliers) == true_samples and any("5 spikes" in note for note in model.notes)
    validation = model.validate(None, spiky)
    marks = [line for line in validation.figure().axes[0].lines if "spike" in line.get_label()]
    assert marks[0].get_xdata().tolist() == true_samples and validation.one_step.rmse < 0.012


@pytest.mark.parametrize(
    "kind", ["clean", "shocks", "heavy-tailed measurements", "a step in the output", "a large shock"]
)
def test_real_disturbances_are_not_flagged_as_spikes(kind):
    for seed in range(10):
        settings = {
            "shocks": {"noise_shape": "student", "noise": 0.03},
            "heavy-tailed measurements": {"noise": 0, "output_noise": 0.01, "output_noise_shape": "student"},
        }.get(kind, {})
        signals = load_dataset("s2", seed=seed, **settings).signals
        if kind == "a step in the output":
            signals.y[250:] += 3 * signals.y.std()
        if kind == "a large shock":
            signals.y[250:] += 4 * signals.y.std() * 0.8 ** np.arange(250)  # the plant's impulse response
        assert narxsweep.fit(None, signals, ny=2, nu=2, degree=3).outliers == (), seed


@pytest.mark.parametrize("name", ["dead_zone", "saturation", "coulomb_friction"])
@pytest.mark.parametrize("algorithm", ["exchange", "validated"])
def test_function_terms_are_recovered(name, algorithm):
    datasets, terms = [load_dataset(name, seed=seed) for seed in range(10)], get_builtin_option("dataset", name).terms
    assert (
        sum(
            get_term_names(narxsweep.fit(None, d.signals, algorithm=algorithm, **terms)) == d.true_terms
            for d in datasets
        )
        >= 9
    )


def test_sweep_varies_noise_model_for_every_algorithm(in_tmp):
    problem = ["dataset=billings", "terms.ne=0", "noise_model=white,arma,auto", "executor=local"]
    results = narxsweep.run_sweep("basic", [*problem, "algorithm=abc,bpso,dma,exact,validated"])
    runs, problems = results.runs.set_index(["noise_model", "algorithm"]), results.problems.set_index("noise_model")
    assert problems["certified"].to_dict() == {"white": True, "arma": False, "auto": False}
    assert not runs.loc[["arma", "auto"], "certified"].any() and runs.loc[["arma", "auto"], "recovered"].all()
    assert set(runs.loc["auto", "chosen_noise_model"]) == {"arma"}
    run_id = runs.loc[("arma", "abc"), "run_id"]
    stored, replayed = results.model(run_id), results.replay(run_id)
    assert (
        stored.noise_model.terms == replayed.noise_model.terms
        and stored.parameters.tolist() == replayed.parameters.tolist()
    )
