"""fastcan's NARX model, with the terms that its `make_narx` selects."""

from functools import cache
from typing import Any, ClassVar

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.errors import create_unknown_name_error
from narxsweep.estimators.adapters.base import LibraryEstimator, create_adapter
from narxsweep.models.polynomial.model import Model
from narxsweep.terms.term import Factor
from narxsweep.utils.extras import import_extra
from narxsweep.utils.settings import Count


class FastCanEstimator(LibraryEstimator):
    own_settings: ClassVar = {
        "n_terms_to_select": (Count, 10),
        "max_delay": (Count, 2),
        "poly_degree": (Count, 2),
        "multi_step": (bool, False),  # whether the coefficients minimise the free-run error
    }
    hidden_settings = ("session_sizes", "refine_verbose")

    def fit_library(self, signals: Signals, settings: dict[str, Any]) -> Model:
        own, sizes = dict(self.own), np.diff(signals.starts, append=len(signals))
        initial = "one_step_ahead" if own.pop("multi_step") else None
        narx = self.target(signals.u, signals.y, session_sizes=sizes, verbose=0, refine_verbose=0, **own, **settings)
        narx.fit(signals.u, signals.y, coef_init=initial, session_sizes=sizes)
        products = [
            [Factor((signal + 1) % len(signals.names), lag) for signal, lag in zip(*rows, strict=True) if signal >= 0]
            for rows in zip(narx.feat_ids_.tolist(), narx.delay_ids_.tolist(), strict=True)
        ]
        constant: list[tuple[list[Factor], float]] = [([], float(narx.intercept_[0]))] * narx.fit_intercept
        return self.build_model(signals, [*constant, *zip(products, narx.coef_.tolist(), strict=True)])


@cache
def __getattr__(name: str) -> type:
    if name.startswith("_"):  # such as the import system's lookup of `__path__`
        raise AttributeError(name)
    if name != "NARX":
        raise create_unknown_name_error("estimator of fastcan:", name, ["NARX"])
    narx = import_extra("fastcan.narx", extra="fastcan", purpose="fastcan.NARX")
    return create_adapter(FastCanEstimator, name, narx.make_narx, "fastcan")
