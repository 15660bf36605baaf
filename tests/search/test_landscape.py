"""Landscapes and inclusion probabilities, against brute force."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose

import narxsweep


def draw_signals(seed, input_pole=0.9):
    return narxsweep.load_dataset("s6" if seed % 2 else "s2", length=120, seed=seed, input_pole=input_pole).signals


@pytest.mark.parametrize("seed", range(3))
def test_exact_landscape_equals_brute_force(seed):
    signals = draw_signals(seed)
    names, matrix, target = oracles.regressors(signals.u[:, 0], signals.y, 1, 2, 2)
    masks, n = np.arange(1024)[:, None] >> np.arange(10) & 1 == 1, len(target)
    scores = [n * np.log(oracles.sse(matrix[:, mask], target) / n) + mask.sum() * np.log(n) for mask in masks[1:]]
    scores, neighbours = np.array([np.inf, *scores]), np.arange(1024)[:, None] ^ 1 << np.arange(10)
    is_optimum, ends = scores < scores[neighbours].min(axis=1), np.arange(1, 1024)
    for _ in range(50):
        ends = np.where(is_optimum[ends], ends, neighbours[ends, scores[neighbours[ends]].argmin(axis=1)])
    weights = np.exp((scores.min() - scores) / 2)
    distances = (masks != masks[scores.argmin()]).sum(axis=1)

    landscape = narxsweep.compute_landscape(None, signals, ny=1, nu=2, degree=2, criterion="bic")
    assert landscape.is_exact and landscape.n_local_optima == is_optimum.sum()
    assert landscape.global_basin_share == pytest.approx(np.mean(ends == scores.argmin()))
    assert landscape.fitness_distance_correlation == pytest.approx(np.corrcoef(scores[1:], distances[1:])[0, 1])
    assert_allclose(landscape.inclusion_probabilities[list(names)], weights @ masks / weights.sum(), atol=1e-8)
    assert_allclose(landscape.near_optimal_models["score"], np.sort(scores[scores < scores.min() + 6]), rtol=1e-9)


@pytest.mark.parametrize(("seed", "settings"), [(1, {}), (2, {}), (3, {"include": "y(t-1)"})])
def test_sampled_landscape_agrees_with_the_exact_one(seed, settings):
    settings = {"ny": 2, "nu": 3, "degree": 2, "criterion": "bic", "constant": False} | settings
    exact, sampled = (
        narxsweep.compute_landscape(None, draw_signals(seed), exact=each, **settings) for each in (True, False)
    )
    assert not sampled.is_exact and sampled.has_converged
    assert_allclose(sampled.inclusion_probabilities, exact.inclusion_probabilities, atol=0.02)
    assert sampled.local_optima["terms"][0] == exact.local_optima["terms"][0]
    assert sampled.global_basin_share == pytest.approx(exact.global_basin_share, abs=0.1)


def test_nearly_equal_inputs_are_substitutes():
    u = (rng := np.random.default_rng(0)).normal(size=300)
    inputs = np.column_stack([u, u + 1e-4 * rng.normal(size=300)])
    landscape = narxsweep.compute_landscape(inputs, np.roll(u, 1) + 0.1 * rng.normal(size=300), ny=1, nu=1, degree=1)
    assert landscape.substitutes.iloc[0, :2].tolist() == ["u1(t-1)", "u2(t-1)"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ny": 4, "nu": 4, "exact": True}, "at most 25"),
        ({"criterion": "press"}, "information criterion"),
        ({"nu": 40}, "500"),
    ],
)
def test_unsupported_landscape_is_refused(settings, message):
    with pytest.raises(narxsweep.NarxsweepError, match=message):
        narxsweep.compute_landscape(None, draw_signals(0), **settings)
