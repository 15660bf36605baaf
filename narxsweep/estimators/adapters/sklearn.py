"""Any scikit-learn regressor on lagged, standardised signals. A class's attribute name has `__` for each dot."""

from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import Any, ClassVar

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.errors import NarxsweepError
from narxsweep.estimators.adapters.base import LibraryEstimator, create_adapter
from narxsweep.preprocessing.scaling import Scaler
from narxsweep.terms.regressors import TermArrays, build_regressor_columns, find_usable_rows
from narxsweep.terms.term import OUTPUT, Factor
from narxsweep.utils.arrays import Floats
from narxsweep.utils.extras import import_extra
from narxsweep.utils.settings import Count, Whole

DIVERGENCE_LIMIT = 1e6  # standard deviations
MAX_ROWS = 10_000  # kernel methods take time and memory that grow with the square of this, or faster


@dataclass(frozen=True, eq=False)
class LaggedRegressorModel:
    """A fitted `regressor` whose features are the `factors` of the signals that `scaler` standardises."""

    regressor: Any
    factors: list[Factor]
    scaler: Scaler

    @property
    def max_lag(self) -> int:
        return max(factor.lag for factor in self.factors)

    def simulate(self, u: Floats, y_init: Floats) -> Floats:
        """Return the free run, which is NaN from any divergence on."""
        from sklearn import config_context

        start = len(y_init) if len(y_init) < len(u) else self.max_lag
        if start < self.max_lag:
            raise NarxsweepError(f"`y_init` needs {self.max_lag} samples (max_lag); got {start}.")
        outputs = np.append(np.ravel(y_init)[:start], np.full(len(u) - start, np.nan))
        values = self.scaler.apply(np.vstack([outputs, np.reshape(u, (len(u), -1)).T]))
        signals, lags = np.array([factor[:2] for factor in self.factors]).T
        with config_context(assume_finite=True, skip_parameter_validation=True):
            for t in range(start, len(u)):
                if not np.abs(features := values[signals, t - lags]).max() < DIVERGENCE_LIMIT:
                    break
                values[OUTPUT, t] = np.ravel(self.regressor.predict(features[None]))[0]
        return self.scaler.restore_output(values[OUTPUT])


class ScikitLearnEstimator(LibraryEstimator):
    own_settings: ClassVar = {"ny": (Whole, 2), "nu": (Count, 2), "delay": (Whole, 1), "max_rows": (Count, MAX_ROWS)}

    def fit_library(self, signals: Signals, settings: dict[str, Any]) -> LaggedRegressorModel:
        ny, nu, delay, max_rows = self.own.values()
        factors = [Factor(OUTPUT, lag) for lag in range(1, ny + 1)]
        factors += [Factor(signal, delay + lag) for signal in range(1, len(signals.names)) for lag in range(nu)]
        arrays, scaler = (
            TermArrays.from_products(tuple((factor,) for factor in factors)),
            Scaler.from_moments(signals.values),
        )
        rows = find_usable_rows(signals, arrays)[0]
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), max_rows)).round().astype(int)]
        columns = build_regressor_columns(scaler.apply(signals.values), arrays, rows)
        return LaggedRegressorModel(self.target(**settings).fit(columns[:-1].T, columns[-1]), factors, scaler)


@cache
def __getattr__(attribute: str) -> type:
    if attribute.startswith("_"):  # such as the import system's lookup of `__path__`
        raise AttributeError(attribute)
    path = f"sklearn.{attribute.replace('__', '.')}"
    base = import_extra("sklearn.base", extra="sklearn", purpose=path)
    try:
        regressor = resolve_name(path)
    except ImportError, AttributeError:
        regressor = None
    if not (isinstance(regressor, type) and issubclass(regressor, base.RegressorMixin)):
        raise NarxsweepError(f"{path} is not a regressor of scikit-learn, such as sklearn.kernel_ridge.KernelRidge.")
    return create_adapter(ScikitLearnEstimator, attribute, regressor, "scikit-learn")
