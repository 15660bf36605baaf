"""The cost under the `penalty` criterion."""

from typing import NamedTuple

import numpy as np

from narxsweep.optimization.householder import back_substitute
from narxsweep.search.kernels.scorer import Scorer, compute_sse
from narxsweep.utils.arrays import Floats, Ints
from narxsweep.utils.jit import inlined


class SmallCoefficients(NamedTuple):
    threshold: float
    units: Floats  # converts each coefficient on the triangular factor to the model's units


@inlined
def compute_penalised_sse(penalty: SmallCoefficients, scorer: Scorer, chosen: Ints) -> float:
    sse, n_small = compute_sse(scorer, chosen), 0
    back_substitute(len(chosen), scorer.work, scorer.pivots, scorer.coefficients)
    for i, column in enumerate(chosen):
        n_small += abs(scorer.coefficients[i] * penalty.units[column]) < penalty.threshold
    return sse + np.log1p(n_small)
