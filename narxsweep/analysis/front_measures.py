"""Measures of the distance between a run's error-size front and its problem's reference front.

A front is stored as the logarithm of the minimum error up to each size from 1: a non-increasing staircase function.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from narxsweep.utils.arrays import Floats, Ints
from narxsweep.utils.tolerances import FRONT_SIZE_FACTOR, FRONT_TOLERANCE

FRONT_COLUMNS = ["problem_id", "front_sizes", "front_error"]
FRONT_MEASURES = ["hypervolume", "front_share"]
MARGIN = 0.1  # the hypervolume is bounded this share of the reference front's height above its worst point
MAX_CHUNK_CELLS = 500_000


def compute_reference_fronts(problems: pa.Table, runs: pa.Table) -> pd.DataFrame:
    """Return each problem's staircase over its reference search and all runs; NaN beyond the compared sizes."""
    optimal_sizes = problems["optimal_n_terms"].fill_null(0)
    n_candidates = pc.list_value_length(problems["candidate_terms"])
    max_sizes = np.fmin(FRONT_SIZE_FACTOR * optimal_sizes.to_numpy(), n_candidates.to_numpy()).astype(np.int64)
    ids, min_errors = (
        problems["problem_id"].combine_chunks(),
        np.full((len(problems), max_sizes.max(initial=1) or 1), np.inf),
    )
    for table in problems, runs:
        for _, indices, steps in _iterate_staircases(table, ids, min_errors.shape[1]):
            np.minimum.at(min_errors, indices[indices >= 0], steps[indices >= 0])
    sizes = np.arange(1, min_errors.shape[1] + 1)
    return pd.DataFrame(np.where(sizes <= max_sizes[:, None], min_errors, np.nan), ids.to_pandas(), sizes)


def compute_front_measures(runs: pa.Table, references: pd.DataFrame) -> dict[str, Floats]:
    """Return each run's hypervolume relative to the reference front, and the share of that front that it found."""
    best = np.vstack([references.to_numpy(), np.full(references.shape[1], np.nan)])  # the last is for unknown problems
    is_finite = np.isfinite(best)
    high, low = best.max(axis=1, where=is_finite, initial=-np.inf), best.min(axis=1, where=is_finite, initial=np.inf)
    hypervolumes, shares = np.full((2, len(runs)), np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        top = (high + np.where(high > low, MARGIN * (high - low), 1.0))[:, None]
        is_point = is_finite & ~(np.diff(best, prepend=np.inf) > -FRONT_TOLERANCE)
        volume = np.sum(top - best, axis=1, where=is_finite)
        for rows, indices, steps in _iterate_staircases(runs, pa.array(references.index, pa.string()), best.shape[1]):
            is_found = steps <= best[indices] + FRONT_TOLERANCE
            steps = np.where(is_found, best[indices], steps)  # so that rounding ranks no run above another
            hypervolumes[rows] = (
                np.sum(np.fmax(top[indices] - steps, 0), axis=1, where=is_finite[indices]) / volume[indices]
            )
            shares[rows] = (is_found & is_point[indices]).sum(axis=1) / is_point[indices].sum(axis=1)
    has_front = runs["front_sizes"].is_valid().to_numpy(zero_copy_only=False)
    return dict(zip(FRONT_MEASURES, np.where(has_front, [hypervolumes, shares], np.nan), strict=True))


def compute_staircases(sizes: pa.Array, errors: pa.Array, width: int) -> Floats:
    """Return a staircase of `width` sizes for each list of sizes and errors; infinite below its smallest size."""
    steps = np.full((len(sizes), width + 1), np.inf)
    columns = np.minimum(sizes.flatten().to_numpy(), width + 1) - 1
    steps[pc.list_parent_indices(sizes).to_numpy(), columns] = np.log(errors.flatten().to_numpy())
    return np.minimum.accumulate(steps[:, :width], axis=1)


def _iterate_staircases(table: pa.Table, problem_ids: pa.Array, width: int) -> Iterator[tuple[slice, Ints, Floats]]:
    """Yield chunks of rows: their slice, their problems' indices in `problem_ids` (or -1), and their staircases."""
    step = MAX_CHUNK_CELLS // width + 1
    for start in range(0, len(table), step):
        ids, sizes, errors = (table[name].slice(start, step).combine_chunks() for name in FRONT_COLUMNS)
        indices = pc.index_in(ids.cast(problem_ids.type), problem_ids).fill_null(-1).to_numpy()
        yield slice(start, start + step), indices, compute_staircases(sizes, errors, width)
