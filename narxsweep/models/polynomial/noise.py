"""The noise model: the dynamics of the part of the output that the process terms do not explain."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from narxsweep.terms.term import Term
from narxsweep.utils.arrays import Floats

NoiseKind = Literal["white", "arma", "output"]
NoiseChoice = Literal["white", "arma", "output", "auto"]


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """The disturbance v(t) = y(t) - the process terms, as a sum of noise terms and a white innovation e(t).

    Attributes
    ----------
    kind : {"white", "arma", "output"}
        `white`: v is e. `arma`: v also depends on its own past or on e's, and the process terms read the measured
        output. `output`: the process terms read their own earlier results, so v is added only to the measurement.
    terms : tuple of Term
        The noise terms, such as `v(t-1)`, `e(t-1)` or `u(t-1)*e(t-2)`.
    coefficients : ndarray
        The coefficient of each noise term.
    standard_errors : ndarray
        The standard error of each coefficient.
    standard_deviation : float
        The standard deviation of e, in the output's units; NaN if it is not known.
    """

    kind: NoiseKind = "white"
    terms: tuple[Term, ...] = ()
    coefficients: Floats = field(default_factory=lambda: np.empty(0))
    standard_errors: Floats = field(default_factory=lambda: np.empty(0))
    standard_deviation: float = np.nan

    @property
    def max_lag(self) -> int:
        return max((factor.lag for term in self.terms for factor in term.factors), default=0)
