"""SysIdentPy's term selectors, on its polynomial basis."""

from functools import cache
from inspect import signature
from typing import Any, ClassVar

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.errors import NarxsweepError, create_unknown_name_error
from narxsweep.estimators.adapters.base import LibraryEstimator, create_adapter
from narxsweep.models.polynomial.model import Model
from narxsweep.terms.term import Factor
from narxsweep.utils.extras import MissingExtraError
from narxsweep.utils.settings import Count

CODE_BASE = 1000  # a regressor's code is this times one more than its signal's index, plus its lag


class SysIdentPyEstimator(LibraryEstimator):
    own_settings: ClassVar = {"degree": (Count, 2), "parameter_estimator": (str, "LeastSquares")}
    hidden_settings = ("estimator", "model_type", "eps")

    def fit_library(self, signals: Signals, settings: dict[str, Any]) -> Model:
        from sysidentpy import basis_function, parameter_estimation

        if len(signals.starts) > 1 or np.isnan(signals.values).any():
            raise NarxsweepError("SysIdentPy fits one record without gaps.")
        if (name := self.own["parameter_estimator"]) not in vars(parameter_estimation):
            classes = [key for key, value in vars(parameter_estimation).items() if isinstance(value, type)]
            raise create_unknown_name_error("parameter_estimator", name, classes)
        if signals.n_inputs > 1 and isinstance(
            lag := settings.get("xlag", signature(self.target).parameters["xlag"].default), int
        ):
            settings["xlag"] = [list(range(1, lag + 1))] * signals.n_inputs
        selector = self.target(
            basis_function=basis_function.Polynomial(self.own["degree"]),
            estimator=getattr(parameter_estimation, name)(),
            model_type="NARMAX" if signals.n_inputs else "NAR",
            **settings,
        )
        selector.fit(X=signals.u.copy() if signals.n_inputs else None, y=signals.y[:, None].copy())
        products = [
            [Factor(c // CODE_BASE - 1, c % CODE_BASE) for c in row if c] for row in selector.final_model.tolist()
        ]
        return self.build_model(signals, zip(products, np.ravel(selector.theta).tolist(), strict=True))


@cache
def __getattr__(name: str) -> type:
    if name.startswith("_"):  # such as the import system's lookup of `__path__`
        raise AttributeError(name)
    try:
        from sysidentpy import model_structure_selection
    except ImportError:
        raise MissingExtraError(
            f"sysidentpy.{name} needs SysIdentPy, whose metadata excludes the NumPy that narxsweep needs: "
            "pip install --no-deps sysidentpy, or uv sync --extra sysidentpy"
        ) from None
    members = vars(model_structure_selection).items()
    classes = {k: v for k, v in members if isinstance(v, type) and "X_static" not in signature(v.fit).parameters}  # type: ignore[attr-defined]
    if name not in classes:
        raise create_unknown_name_error("selector of sysidentpy:", name, sorted(classes))
    return create_adapter(SysIdentPyEstimator, name, classes[name], "sysidentpy")
