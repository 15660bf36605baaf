"""The `linear` estimator."""

from dataclasses import dataclass
from typing import ClassVar

from narxsweep.data.signals import Dataset, Signals
from narxsweep.estimators.base import BaseEstimator
from narxsweep.estimators.identify import Request
from narxsweep.estimators.polynomial import fit_polynomial
from narxsweep.models.polynomial.coupled import CoupledModel
from narxsweep.models.polynomial.model import Model


@dataclass(frozen=True, kw_only=True)
class LinearEstimator(BaseEstimator):
    """The best low-order linear model by prediction error, with its order, delays and noise model chosen by BIC.

    Parameters
    ----------
    closed_loop : bool or None, default None
        Whether the inputs respond to the output. None tests for it.
    """

    closed_loop: bool | None = None

    is_deterministic: ClassVar[bool] = True
    uses_request: ClassVar[bool] = True

    def fit_signals(self, signals: Signals, seed: int, scale: bool) -> Model | CoupledModel:
        """Scaling does not change a linear model, and the method draws no random numbers."""
        return fit_polynomial(Dataset(signals), Request(estimator="linear", closed_loop=self.closed_loop))[0]
