"""Information criteria: the objectives that trade a model's fit against its size.

With n rows, k terms and L candidates, all but `penalty` rank subsets as the positive cost SSE·w(k)
does, for an increasing w. Searches minimise that cost; users see the textbook score.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import gammaln

from narxsweep.search.design import Design
from narxsweep.search.kernels.costs.small_coefficients import SmallCoefficients
from narxsweep.search.objectives import SOLVE_WORK, Objective
from narxsweep.utils.arrays import Floats
from narxsweep.utils.settings import NonNegative


class Criterion(Objective):
    """An information criterion, n ln(SSE/n) + penalty. Subclass it and define `penalty`."""

    ranks_by_sse: ClassVar[bool] = True
    is_bounded_by_sse: ClassVar[bool] = True

    def penalty(self, k: Floats, n: int, n_candidates: int) -> Floats:
        """Return the penalty for each model size. It must be non-decreasing in `k`.

        Parameters
        ----------
        k : ndarray of float
            Model sizes, in terms.
        n : int
            Number of training rows.
        n_candidates : int
            Number of candidate terms.

        Returns
        -------
        ndarray of float
            The penalty for each entry of `k`.
        """
        raise NotImplementedError

    def compute_log_weights(self, k: Floats, n: int, n_candidates: int) -> Floats:
        return np.asarray(self.penalty(k, n, n_candidates), dtype=np.float64) / n

    def score(self, cost: Any, n: int) -> Any:
        return n * np.log(cost / n)

    def compute_coefficient_penalty(self, coefficients: Floats) -> float:
        """Return the cost that `coefficients` add to SSE·w(k)."""
        return 0.0

    def estimate_work(self, n_rows: int) -> int:
        return SOLVE_WORK

    def prepare(self, design: Design) -> Callable[[], Any]:
        return lambda: None


@dataclass(frozen=True)
class AIC(Criterion):
    """Akaike's criterion: n ln(SSE/n) + 2k."""

    def penalty(self, k: Floats, n: int, n_candidates: int) -> Floats:
        return 2 * k


@dataclass(frozen=True)
class AICc(Criterion):
    """AIC corrected for short records: plus 2k(k+1)/(n-k-1)."""

    def penalty(self, k: Floats, n: int, n_candidates: int) -> Floats:
        return 2 * k + 2 * k * (k + 1) / (n - k - 1)


@dataclass(frozen=True)
class BIC(Criterion):
    """Schwarz's criterion, which is also Rissanen's description length: n ln(SSE/n) + k ln n."""

    def penalty(self, k: Floats, n: int, n_candidates: int) -> Floats:
        return k * np.log(n)


@dataclass(frozen=True)
class EBIC(Criterion):
    """Chen and Chen's extended BIC, for many candidates: plus 2γ ln C(L, k).

    Parameters
    ----------
    gamma : float or None, default None
        The weight γ. None uses (6 / ln L)², clipped to [1, 4]: with a fixed γ, the threshold for one more term is too
        low for few candidates and needlessly high for many.
    """

    gamma: NonNegative | None = None

    def penalty(self, k: Floats, n: int, n_candidates: int) -> Floats:
        capped_size = np.minimum(k, n_candidates // 2)  # C(L, k) decreases beyond L/2
        log_subset_count = (
            gammaln(n_candidates + 1) - gammaln(capped_size + 1) - gammaln(n_candidates - capped_size + 1)
        )
        default_gamma = min(max((6 / np.log(max(n_candidates, 2))) ** 2, 1.0), 4.0)
        return k * np.log(n) + 2 * (default_gamma if self.gamma is None else self.gamma) * log_subset_count


@dataclass(frozen=True)
class FPE(Criterion):
    """Akaike's final prediction error: (SSE/n)(n+k)/(n-k)."""

    def compute_log_weights(self, k: Floats, n: int, n_candidates: int) -> Floats:
        return np.log((n + k) / (n - k))

    def score(self, cost: Any, n: int) -> Any:
        return cost / n


@dataclass(frozen=True)
class SSE(Criterion):
    """The sum of squared errors alone."""

    def compute_log_weights(self, k: Floats, n: int, n_candidates: int) -> Floats:
        return np.zeros_like(k)

    def score(self, cost: Any, n: int) -> Any:
        return cost


@dataclass(frozen=True)
class Penalty(SSE):
    """SSE + ln(1 + the number of coefficients with magnitude under `threshold`).

    Parameters
    ----------
    threshold : float, default 0.1
        Magnitude below which a coefficient is penalised.
    """

    threshold: NonNegative = 0.1

    ranks_by_sse: ClassVar[bool] = False

    def compute_coefficient_penalty(self, coefficients: Floats) -> float:
        return float(np.log1p(np.count_nonzero(np.abs(coefficients) < self.threshold)))

    def prepare(self, design: Design) -> Callable[[], SmallCoefficients]:
        lengths = design.triangle.lengths
        return lambda: SmallCoefficients(float(self.threshold), lengths[-1] / lengths[:-1])
