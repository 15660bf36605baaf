"""The scikit-learn estimator."""

import subprocess
import sys

import numpy as np
import oracles
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import narxsweep
from narxsweep import NARXRegressor

U, Y = oracles.noisy_system(0, 400)
EXPECTED_FAILED_CHECKS = {
    "check_methods_sample_order_invariance": "A prediction depends on the rows before it.",
    "check_methods_subset_invariance": "A prediction depends on the rows before it.",
}


@parametrize_with_checks(
    [NARXRegressor(ny=1, nu=1, delay=0, degree=1)], expected_failed_checks=lambda _: EXPECTED_FAILED_CHECKS
)
def test_regressor_passes_sklearn_checks(estimator, check):
    check(estimator)


def test_grid_search_finds_orders():
    pipeline = make_pipeline(StandardScaler(), NARXRegressor(ny=2, start="end"))
    grid = {"narxregressor__nu": [1, 2], "narxregressor__degree": [1, 2]}
    search = GridSearchCV(pipeline, grid, cv=TimeSeriesSplit(3)).fit(U[:, None], Y)
    assert list(search.best_params_.values()) == [2, 2] and search.best_score_ > 0.97


def test_regressor_matches_fit_and_simulate():
    X, y, orders = pd.DataFrame({"volts": U}), pd.Series(Y, name="rpm"), {"ny": 2, "nu": 2, "degree": 2}
    regressor, model = (
        NARXRegressor(start="end", **orders).fit(X[:300], y[:300]),
        narxsweep.fit(X[:300], y[:300], **orders),
    )
    assert regressor.model_.terms == model.terms
    np.testing.assert_allclose(regressor.predict(X[300:]), model.simulate(U, Y[:300])[300:])
    np.testing.assert_allclose(regressor.predict(X, y_init=Y[:2]), model.simulate(U, Y[:2]))


def test_regressor_predicts_one_column_per_output():
    X, orders = pd.DataFrame({"volts": U}), {"ny": 2, "nu": 2, "degree": 2}
    assert NARXRegressor(**orders).fit(X, np.column_stack([Y, np.roll(U, 1) + np.roll(Y, 1)])).predict(X).shape == (
        400,
        2,
    )


@pytest.mark.parametrize("line", ["narxsweep.NARXRegressor", "from narxsweep import NARXRegressor"])
def test_missing_sklearn_error_names_extra(line):
    script = f"import sys; sys.modules['sklearn'] = None; import narxsweep; from narxsweep import *; print(fit); {line}"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "function fit" in process.stdout and "pip install 'narxsweep[sklearn]'" in process.stderr.splitlines()[-1]
