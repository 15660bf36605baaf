"""Conformance checks that users can run on their own searches and estimators."""

import copy
from typing import Any

import numpy as np

from narxsweep.data.signals import Dataset
from narxsweep.datasets.simulated import simulate
from narxsweep.errors import NarxsweepError
from narxsweep.estimators.base import Estimator, call_fit, require_estimator
from narxsweep.estimators.components import require_algorithm
from narxsweep.estimators.fit_result import run_algorithm
from narxsweep.estimators.task import predict_rows
from narxsweep.preprocessing.splitting import Preprocessing
from narxsweep.search.criteria import BIC
from narxsweep.search.design import Design
from narxsweep.search.evaluator import Algorithm
from narxsweep.search.problem import Problem
from narxsweep.terms.candidates import TermSettings
from narxsweep.utils.arrays import Floats

EQUATION = "0.5*y(t-1) + u(t-1) + 0.3*u(t-2)^2"
BUDGETS = (1, 7, 200)


def check_algorithm(algorithm: Algorithm) -> None:
    """Check that a search can be used in sweeps.

    It must return a valid subset, be reproducible from its `rng` with and without a budget, and keep forced terms.

    Parameters
    ----------
    algorithm : object
        An instance with a method `search(evaluator, rng)`. It is copied for each run.

    Raises
    ------
    NarxsweepError
        Naming the first requirement that fails.
    """
    name = type(algorithm).__name__
    require_algorithm(algorithm, name)

    def run(terms: TermSettings, budget: int | None) -> tuple[tuple[int, ...], int, list[float]]:
        problem = Problem(Design.from_dataset(_create_dataset(), terms, Preprocessing()), BIC(), "bic")
        columns, _, evaluator = run_algorithm(problem, copy.deepcopy(algorithm), 0, 0, budget, None).run
        return columns, evaluator.evaluations, evaluator.get_trace()[1].tolist()

    terms = TermSettings(2, 2, 2)
    for budget in (*BUDGETS, None):
        first, second = run(terms, budget), run(terms, budget)
        _require(first == second, f"{name} gave two results for one seed. Draw every random number from `rng`.")
    columns = run(TermSettings(2, 2, 2, include="y(t-2)"), None)[0]
    _require(0 in columns, f"{name} dropped a term of terms.include.")


def check_estimator(estimator: Estimator) -> None:
    """Check that an estimator can be used in sweeps.

    It must be reproducible from its `rng`. Its model's `simulate` must return one finite value per input row, leave
    its arguments unchanged, keep no state between calls, and not depend on future inputs.

    Parameters
    ----------
    estimator : object
        An instance with a method `fit(u, y, rng)`. It is copied for each fit.

    Raises
    ------
    NarxsweepError
        Naming the first requirement that fails.
    """
    name, signals = type(estimator).__name__, _create_dataset().signals
    require_estimator(estimator, name)
    training, rows = signals.between(0, 300), np.arange(300, len(signals))
    model, refitted = (call_fit(copy.deepcopy(estimator), training, np.random.default_rng(0)) for _ in range(2))
    first, repeated, other = (predict_rows(each, signals, rows).output for each in (model, model, refitted))
    _require(np.isfinite(first).all(), f"The model of {name} diverged on a stable plant.")
    _require(_are_close(first, repeated), f"The model of {name} gave two results for the same `u` and `y_init`.")
    _require(_are_close(first, other), f"{name} gave two models for one seed. Draw every random number from `rng`.")

    u, y_init = signals.u.copy(), signals.y[:100].copy()
    output = np.array(model.simulate(u, y_init))
    is_unchanged = np.array_equal(u, signals.u) and np.array_equal(y_init, signals.y[:100])
    _require(is_unchanged, f"The model of {name} modified `u` or `y_init`.")
    u[200:] *= -1
    is_causal = _are_close(output[100:200], np.asarray(model.simulate(u, y_init))[100:200])
    _require(is_causal, f"The output of the model of {name} depends on later inputs.")


def _create_dataset() -> Dataset:
    return simulate(equation=EQUATION, length=400, noise=0.05)


def _are_close(first: Floats, second: Floats) -> bool:
    return np.allclose(first, second, rtol=1e-9, atol=1e-9)


def _require(condition: Any, message: str) -> None:
    if not condition:
        raise NarxsweepError(message)
