"""Confidence intervals and multiple-testing correction."""

from statistics import NormalDist
from typing import Any

import numpy as np

from narxsweep.utils.arrays import Floats

CONFIDENCE = 0.95
SIGNIFICANCE = 0.05
TAILS = ((1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2)
NORMAL_QUANTILE = NormalDist().inv_cdf(TAILS[1])


def compute_wilson_interval(successes: Any, runs: Any) -> tuple[Any, Any]:
    """Return Wilson's score interval. Unlike SciPy's, it is vectorised; a sweep may have 100,000 counts."""
    z = NORMAL_QUANTILE
    with np.errstate(divide="ignore", invalid="ignore"):
        centre = (successes + z**2 / 2) / (runs + z**2)
        half_width = z * np.sqrt(successes * (runs - successes) / runs + z**2 / 4) / (runs + z**2)
        rate = np.divide(successes, runs)
    return np.clip(centre - half_width, 0, rate), np.clip(centre + half_width, rate, 1)


def compute_clustered_interval(rate: Floats, trials: Floats, clusters: Floats) -> tuple[Floats, Floats]:
    """Return Wilson's interval on the effective `trials`, with limits no tighter than a unanimous result's.

    Clusters that always fail may exist without having been sampled. The lower limit is therefore at most that for all
    `clusters` succeeding, which is the rule of three applied to clusters.
    """
    low, high = compute_wilson_interval(rate * trials, trials)
    max_lower_limit = compute_wilson_interval(clusters, clusters)[0]
    return np.minimum(low, max_lower_limit), np.maximum(high, 1 - max_lower_limit)


def compute_t_quantile(degrees_of_freedom: Floats) -> Floats:
    """Return the interval's half-width in standard errors; NaN for zero degrees of freedom."""
    from scipy.special import stdtrit

    distinct, inverse = np.unique(degrees_of_freedom, return_inverse=True)
    return stdtrit(distinct, TAILS[1])[inverse]


def compute_two_sided_p(t: Floats, degrees_of_freedom: Floats) -> Floats:
    from scipy.special import stdtr

    return 2 * stdtr(degrees_of_freedom, -np.abs(t))


def adjust_holm(p_values: Floats) -> Floats:
    """Return Holm's step-down adjusted p-values. NaN marks an omitted test, which is not counted."""
    tested_indices = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[tested_indices] = np.minimum(
        np.maximum.accumulate(p_values[tested_indices] * np.arange(len(tested_indices), 0, -1)), 1
    )
    return adjusted
