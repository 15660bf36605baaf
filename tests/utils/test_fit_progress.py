import time

import numpy as np
import pytest

import narxsweep
from narxsweep.optimization import least_squares
from narxsweep.utils import progress as fit_progress


@pytest.fixture
def short_report_interval(monkeypatch):
    for reporter in fit_progress._reporters:
        reporter.join()
    monkeypatch.setattr(fit_progress, "REPORT_INTERVAL", 0.01)


class SlowObjective(narxsweep.Objective):
    def cost(self, model, u, y):
        time.sleep(0.02)
        return model.sse


def run_slow_fit(**settings):
    u, y = np.random.default_rng(0).normal(size=(2, 100))
    return narxsweep.fit(u, y, ny=2, nu=2, degree=1, algorithm="exchange", criterion=SlowObjective(), **settings)


def test_long_fit_logs_its_stage_only_while_running(short_report_interval, caplog):
    run_slow_fit()
    assert "searching with exchange" in caplog.text
    caplog.clear()
    time.sleep(0.05)
    assert caplog.text == ""


def test_progress_can_be_disabled(short_report_interval, caplog):
    run_slow_fit(progress=False)
    assert caplog.text == ""


def test_large_factorisation_reports_fraction_done(monkeypatch):
    fractions = []
    monkeypatch.setattr(least_squares, "set_step_progress", lambda description, fraction: fractions.append(fraction))
    monkeypatch.setattr(least_squares, "MAX_WORK_PER_CALL", 10**6)
    least_squares.compute_triangular_factor([np.random.default_rng(0).normal(size=(1024, 1100))])
    assert fractions == [0, 1 - 0.75**2, 1 - 0.5**2, 1 - 0.25**2, 1]
