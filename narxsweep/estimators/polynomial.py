"""The `polynomial` estimator: a search among candidate terms, under a criterion."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from narxsweep.data.signals import Dataset, Signals, get_equation_order
from narxsweep.estimators.base import BaseEstimator
from narxsweep.estimators.components import DEFAULT_SEARCH
from narxsweep.estimators.identify import Request, identify
from narxsweep.estimators.multi_output import identify_coupled
from narxsweep.models.polynomial.coupled import CoupledModel
from narxsweep.models.polynomial.model import Model
from narxsweep.search.design import Design


class PolynomialEstimator(BaseEstimator):
    """A polynomial model from one search, as `terms`, `criterion` and `algorithm` define it."""

    uses_problem: ClassVar[bool] = True
    uses_request: ClassVar[bool] = True

    def fit_signals(self, signals: Signals, seed: int, scale: bool) -> Model | CoupledModel:
        request = Request(preprocessing={"scale": scale}, algorithm=DEFAULT_SEARCH, seed=seed)
        return fit_polynomial(Dataset(signals), request)[0]


def fit_polynomial(
    dataset: Dataset, request: Request, columns: tuple[str, ...] | None = None
) -> tuple[Model | CoupledModel, Design]:
    """Run `identify` for any number of outputs, and store the training ranges and any file `columns` in the model."""
    model, design = (identify_coupled if dataset.signals.n_other_outputs else identify)(dataset, request)
    values = design.signals.values[:, : design.train[-1] + 1]
    ranges = list(zip(np.fmin.reduce(values, axis=1).tolist(), np.fmax.reduce(values, axis=1).tolist(), strict=True))

    def add_metadata(equation: Model, output: int) -> Model:
        order = get_equation_order(output, len(ranges))
        ordered = tuple(ranges[signal] for signal in order) if all(low < high for low, high in ranges) else None
        return replace(equation, ranges=ordered, columns=columns and tuple(columns[signal] for signal in order))

    if isinstance(model, Model):
        return add_metadata(model, 0), design
    equations = tuple(add_metadata(equation, output) for output, equation in enumerate(model.equations))
    return replace(model, equations=equations), design
