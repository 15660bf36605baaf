"""The estimator interface: training signals in, a model out."""

from abc import ABC, abstractmethod
from inspect import signature
from typing import Any, ClassVar, Protocol

import numpy as np

from narxsweep.data.in_memory import as_signals
from narxsweep.data.signals import Signals
from narxsweep.errors import NarxsweepError
from narxsweep.models.arguments import Samples
from narxsweep.models.protocols import Simulator


class Estimator(Protocol):
    """A user's estimator. Its constructor's keywords are its settings."""

    def fit(self, u: Any, y: Any, rng: np.random.Generator) -> Simulator:
        """Return a model. `u` has one column per input. With several records, `u` and `y` are lists of arrays."""


class BaseEstimator(ABC):
    """An estimator that also uses the signals' names and sample time, and does its own scaling.

    Attributes
    ----------
    uses_problem
        If True, a sweep gives it `terms`, `criterion`, `algorithm`, `noise_model`, `refine` and `budget`.
    uses_request
        If True, `narxsweep.fit` gives it the keywords for terms and searches, and otherwise only its own settings.
    """

    uses_problem: ClassVar[bool] = False
    uses_request: ClassVar[bool] = False

    @abstractmethod
    def fit_signals(self, signals: Signals, seed: int, scale: bool) -> Any:
        """Return a model in the units of `signals`. If `scale`, each signal is first mapped to [-1, 1]."""

    def fit(self, u: Samples, y: Samples, rng: np.random.Generator) -> Any:
        return self.fit_signals(as_signals(u, y), int(rng.integers(2**31)), scale=False)


def require_estimator(estimator: object, name: str) -> None:
    if isinstance(estimator, type):
        raise NarxsweepError(f"`estimator` needs an instance, not a class: pass {estimator.__name__}().")
    if hasattr(estimator, "__sklearn_tags__") and "rng" not in signature(estimator.fit).parameters:  # type: ignore[attr-defined]
        raise NarxsweepError(f"{name} is a regressor without lags. Name its class, as in estimator='sklearn.svm.SVR'.")
    if not callable(getattr(estimator, "fit", None)):
        raise NarxsweepError(f"{name} needs a method fit(self, u, y, rng).")


def call_fit(estimator: Estimator, signals: Signals, rng: np.random.Generator) -> Simulator:
    """Call a user's `fit` with copies of the signals, and check that the result can simulate."""
    inputs = np.split(signals.values[signals.n_outputs :].T.copy(), signals.starts[1:])
    outputs = np.split((signals.outputs.T if signals.n_other_outputs else signals.y).copy(), signals.starts[1:])
    model = estimator.fit(inputs, outputs, rng) if inputs[1:] else estimator.fit(inputs[0], outputs[0], rng)
    if not callable(getattr(model, "simulate", None)):
        raise NarxsweepError(
            f"{type(estimator).__name__}.fit must return an object with a method simulate(u, y_init); "
            f"got {type(model).__name__}."
        )
    return model
