"""The weighted trimmed mean."""

from typing import Any

import numpy as np

from narxsweep.utils.arrays import Floats

TRIMMED_FRACTION = 0.25  # of the weight, at each end


def compute_shares(values: Floats, weights: Floats) -> Floats:
    """Return each member's share of the mean, where `values` has one row per member. NaN has no share."""
    ranking = np.argsort(values, axis=0, kind="stable")
    sorted_weights = np.take_along_axis(weights[:, None] * ~np.isnan(values), ranking, axis=0)
    with np.errstate(invalid="ignore"):
        bounds = np.clip(
            sorted_weights.cumsum(axis=0) / sorted_weights.sum(axis=0), TRIMMED_FRACTION, 1 - TRIMMED_FRACTION
        )
    shares = np.empty_like(values)
    np.put_along_axis(shares, ranking, np.diff(bounds, axis=0, prepend=TRIMMED_FRACTION), axis=0)
    return shares / (1 - 2 * TRIMMED_FRACTION)


def compute_average(values: Floats, weights: Floats) -> Floats:
    """Return the mean over the members; NaN where all of them are."""
    return (compute_shares(values, weights) * np.nan_to_num(values)).sum(axis=0)


def trace_average(casadi: Any, values: list[Any], weights: Floats) -> Any:
    """Return `compute_average` as a CasADi expression."""
    fractions, total = (weights / weights.sum()).tolist(), 0.0
    for i, value in enumerate(values):
        below = sum(fractions[j] * (other <= value if j < i else other < value) for j, other in enumerate(values))
        share = casadi.fmin(below + fractions[i], 1 - TRIMMED_FRACTION) - casadi.fmax(below, TRIMMED_FRACTION)
        total += casadi.fmax(share, 0.0) * value
    return total / (1 - 2 * TRIMMED_FRACTION)
