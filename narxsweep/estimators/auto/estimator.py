"""The `auto` estimator."""

from dataclasses import dataclass
from typing import ClassVar

from narxsweep.data.signals import Dataset, Signals
from narxsweep.estimators.auto.settings import SkippedStages
from narxsweep.estimators.auto.validated import Validated
from narxsweep.estimators.base import BaseEstimator
from narxsweep.estimators.identify import Request
from narxsweep.estimators.polynomial import fit_polynomial
from narxsweep.models.polynomial.coupled import CoupledModel
from narxsweep.models.polynomial.model import Model
from narxsweep.models.polynomial.noise import NoiseChoice
from narxsweep.utils.settings import Count, Whole


@dataclass(frozen=True, kw_only=True)
class AutoEstimator(BaseEstimator):
    """What `fit(u, y)` runs: a polynomial model whose lags, degree, delay and noise model are chosen from the data.

    Parameters
    ----------
    ny : int or None, default None
        The number of output lags. None chooses it, as for every setting here.
    nu : int or None, default None
        The number of lags of each input.
    degree : int or None, default None
        The maximum number of factors in a term.
    delay : int or None, default None
        The first lag of each input.
    decimate : int or None, default None
        Use only every n-th sample.
    noise_model : {"white", "arma", "output", "auto"} or None, default None
        The kind of noise model.
    closed_loop : bool or None, default None
        Whether the inputs respond to the output.
    skip : str, list of str or None, default None
        The stages to switch off, such as `spikes` or `linear`.
    """

    ny: Whole | None = None
    nu: Whole | None = None
    degree: Count | None = None
    delay: Whole | None = None
    decimate: Count | None = None
    noise_model: NoiseChoice | None = None
    closed_loop: bool | None = None
    skip: SkippedStages = None

    revision: ClassVar[int] = Validated.revision
    uses_request: ClassVar[bool] = True

    def fit_signals(self, signals: Signals, seed: int, scale: bool) -> Model | CoupledModel:
        orders = {"ny": self.ny, "nu": self.nu, "degree": self.degree, "delay": self.delay}
        request = Request(
            terms={key: value for key, value in orders.items() if value is not None},
            preprocessing={"scale": scale},
            noise_model=self.noise_model,
            decimate=self.decimate,
            closed_loop=self.closed_loop,
            algorithm_settings={"skip": self.skip} if self.skip else {},
            seed=seed,
        )
        return fit_polynomial(Dataset(signals), request)[0]
