"""Validation of what users' algorithms and criteria pass to the evaluator, and interruption by Ctrl-C."""

import signal
import threading

import numpy as np
import oracles
import pytest

import narxsweep
from narxsweep import Dataset, NarxsweepError, as_signals
from narxsweep.optimization import least_squares
from narxsweep.preprocessing.splitting import Preprocessing
from narxsweep.search.criteria import BIC
from narxsweep.search.design import Design
from narxsweep.search.evaluator import Evaluator
from narxsweep.search.problem import Problem
from narxsweep.search.run import run_search
from narxsweep.terms.candidates import TermSettings
from narxsweep.utils import progress as fit_progress

U, Y = oracles.noisy_system(0, 3000)


@pytest.fixture
def problem():
    design = Design.from_dataset(
        Dataset(as_signals(U[:41], Y[:41])), TermSettings(2, 2, 3, include="1"), Preprocessing()
    )
    return Problem(design, BIC(), "bic")


@pytest.mark.parametrize("columns", [range(35), [0, 35], [-1, 0], [0, 1, 1], [], [1, 2], [0.0, 1.5], [[0, 1]]])
def test_invalid_subset_is_rejected(problem, columns):
    for record in Evaluator(problem).solve_and_record, lambda subset: Evaluator(problem).record_cost(subset, 1.0):
        with pytest.raises(NarxsweepError, match="subset"):
            record(columns)


def test_mask_values_must_be_binary(problem):
    evaluator, mask = Evaluator(problem), np.arange(35) % 3 == 0
    assert evaluator(mask) == evaluator(mask.astype(float)) == evaluator(mask.astype(np.int8).tolist())
    for invalid_mask in np.arange(35), 0.7 * mask, np.where(mask, np.nan, 0), ["1"] * 35:
        with pytest.raises(NarxsweepError, match="only True and False"):
            evaluator(invalid_mask)


@pytest.mark.parametrize("budget", [None, 100])
def test_search_without_evaluations_is_rejected(problem, budget):
    class NoOpSearch:
        def search(self, evaluator, rng):
            pass

    with pytest.raises(NarxsweepError, match="evaluated no subset"):
        run_search(problem, NoOpSearch(), 0, 0, budget)


def test_runs_share_no_scratch_memory(problem):
    first, second = Evaluator(problem).scorer, Evaluator(problem).scorer
    for name in "chosen", "work", "pivots", "coefficients":
        assert not np.shares_memory(getattr(first, name), getattr(second, name))


@pytest.mark.parametrize(
    "compute_penalty", [lambda k: None, lambda k: 2.0, lambda k: -k, lambda k: "k", lambda k: k * np.nan]
)
def test_invalid_penalty_is_rejected(compute_penalty):
    class Faulty(narxsweep.Criterion):
        def penalty(self, k, n, n_candidates):
            return compute_penalty(k)

    with pytest.raises(NarxsweepError, match="penalty of criterion Faulty"):
        narxsweep.fit(U, Y, ny=2, nu=2, degree=2, criterion=Faulty())


@pytest.mark.parametrize("shape", [(70, 200), (200, 70), (64, 64)])
def test_sliced_factorisation_matches_lapack(monkeypatch, shape):
    monkeypatch.setattr(least_squares, "MAX_WORK_PER_CALL", 100_000)
    monkeypatch.setattr(least_squares, "SLICE_WIDTH", 16)
    columns = np.random.default_rng(0).normal(size=shape)
    expected = np.linalg.qr(columns.T, mode="r").T
    np.testing.assert_allclose(least_squares.compute_triangular_factor([columns]), expected, atol=1e-10)


LONG_RUNNING_SETTINGS = {
    "abc": {"iterations": 10**12},
    "bpso": {"iterations": 10**12, "degree": 1},
    "random": {"samples": 10**14},
    "sga": {"generations": 10**6, "population": 1000},
    "mga": {"generations": 10**6, "population": 1000},
    "nsga2": {"generations": 10**12},
    "ramss": {"iterations": 10**12},
    "exchange": {"restarts": 10**12},
    "exact": {"max_nodes": 10**14, "criterion": "aic"},
}


def assert_interruptible(compute):
    """Send Ctrl-C to a computation that would not end by itself, and check that it leaves no thread."""
    threads, timer = set(threading.enumerate()), threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            compute()
    finally:
        timer.join()
    reporter_threads = set(fit_progress._reporters)  # reporter threads briefly outlive a fit, for reuse
    assert set(threading.enumerate()) <= threads | reporter_threads


@pytest.mark.parametrize("algorithm", LONG_RUNNING_SETTINGS)
def test_ctrl_c_interrupts_search(algorithm):
    settings = {"ny": 4, "nu": 4, "degree": 3} | LONG_RUNNING_SETTINGS[algorithm]
    short_settings = {name: 10 for name, value in settings.items() if isinstance(value, int) and value > 10}
    narxsweep.fit(U, Y, algorithm=algorithm, **settings | short_settings)  # compiles
    assert_interruptible(lambda: narxsweep.fit(U, Y, algorithm=algorithm, **settings))


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"extra_terms": 50}, {"criterion": "free_run"}, {"criterion": "press"}])
def test_ctrl_c_interrupts_proof_by_size(settings):
    narxsweep.fit(U, Y, ny=4, nu=4, degree=3, algorithm="exact", max_nodes=10**6, **settings)  # compiles
    assert_interruptible(
        lambda: narxsweep.fit(U, Y, ny=4, nu=4, degree=3, algorithm="exact", max_nodes=10**14, **settings)
    )


def test_ctrl_c_interrupts_prediction():
    model, (u, y) = narxsweep.fit(U, Y, ny=2, nu=2, degree=2, algorithm="dma"), np.tile([U, Y], 1000)
    model.predict(U, Y, steps=2)
    assert_interruptible(lambda: model.predict(u, y, steps=10**6))
