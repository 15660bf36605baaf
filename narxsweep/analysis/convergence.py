"""Convergence curves, by evaluation and by generation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from narxsweep.analysis.consistency import get_gaps
from narxsweep.analysis.groups import By, RunGroups
from narxsweep.analysis.tables import ResultTables
from narxsweep.utils.arrays import Floats, Ints
from narxsweep.utils.tolerances import SUCCESS_TOLERANCE

GRID_POINTS = 60
MAX_CHUNK_VALUES = 2_000_000
QUARTILES = (0.25, 0.5, 0.75)


def get_list_lengths(lists: pd.Series) -> Ints:
    return lists.list.len().fillna(0).to_numpy(dtype=np.int64)


def get_list_values(lists: pd.Series) -> Any:
    """Return the concatenated elements of a list column. Strings are returned as categories."""
    values = pc.list_flatten(pa.array(lists))
    return values.dictionary_encode().to_pandas().array if pa.types.is_string(values.type) else np.asarray(values)


def flatten_lists(lists: pd.Series) -> tuple[Ints, Any]:
    """Return the row index and the value of every element of a list column."""
    return np.repeat(np.arange(len(lists)), get_list_lengths(lists)), get_list_values(lists)


def convergence(results: ResultTables, by: By = ()) -> pd.DataFrame:
    """Return the best gap so far as a function of the number of evaluations.

    A run's curve ends at the gap of its result, so the last median is that of `gaps`. It never falls below that,
    even if the run evaluated a better model than it returned. A run that has evaluated nothing has an infinite gap.

    Parameters
    ----------
    by : str or list of str, default ()
        Additional grouping columns: any setting, `seed`, `problem` or `family`.

    Returns
    -------
    pandas.DataFrame
        For each family, algorithm and number of `evaluations`: the median `gap`, and its quartiles `gap_low` and
        `gap_high`.
    """
    grouped = RunGroups.from_results(results, ["family", "algorithm"], by, ["gap", "trace_evaluations", "trace_cost"])
    runs, final_gaps = grouped.runs, get_gaps(grouped.runs).to_numpy()
    references, evaluations = (
        (runs["cost"] / (1 + runs["gap"])).to_numpy(),
        runs["evaluations"].to_numpy(np.int64, na_value=0),
    )
    counts, costs = (get_list_values(runs[name]) for name in ("trace_evaluations", "trace_cost"))
    lengths = get_list_lengths(runs["trace_cost"])
    ends = np.cumsum(lengths)
    curves = [np.empty((0, 5))]
    for group, rows in runs.groupby("group").indices.items():
        grid = np.unique(np.geomspace(1, max(evaluations[rows].max(), 1), GRID_POINTS).round().astype(np.int64))
        traces = _Traces(
            counts, costs, ends[rows] - lengths[rows], ends[rows], references[rows], evaluations[rows], final_gaps[rows]
        )
        step = max(MAX_CHUNK_VALUES // len(rows), 1)
        gaps = (traces.compute_gaps(grid[first : first + step]) for first in range(0, len(grid), step))
        curves.append(np.column_stack([np.full(len(grid), group), grid, *np.hstack([*map(_compute_quartiles, gaps)])]))
    table = pd.DataFrame(np.vstack(curves), columns=["group", "evaluations", "gap_low", "gap", "gap_high"])
    return grouped.add_keys(table.astype({"evaluations": int}))


def history(results: ResultTables, by: By = (), problem_ids: Sequence[str] | None = None) -> pd.DataFrame:
    """Return the median score and error index by generation, for generational algorithms.

    Parameters
    ----------
    by : str or list of str, default ()
        Additional grouping columns: any setting, `seed`, `problem` or `family`.
    problem_ids : list of str or None, default None
        The problems to cover; by default, all.

    Returns
    -------
    pandas.DataFrame
        For each problem, algorithm and `generation`: the median `score` and `error_index`.
    """
    columns = ["problem_id", "history_score", "history_error_index"]
    grouped = RunGroups.from_results(results, ["problem", "algorithm"], by, columns)
    runs = grouped.finished
    if problem_ids is not None:
        runs = runs[runs["problem_id"].isin(problem_ids)]
    row_indices, scores = flatten_lists(runs["history_score"])
    steps = pd.DataFrame(
        {
            "group": runs["group"].to_numpy()[row_indices],
            "generation": np.arange(len(row_indices)) - np.searchsorted(row_indices, row_indices) + 1,
            "score": scores,
            "error_index": get_list_values(runs["history_error_index"]),
        }
    )
    medians = steps.groupby(["group", "generation"], as_index=False).agg(
        runs=("score", "size"), score=("score", "median"), error_index=("error_index", "median")
    )
    return grouped.add_keys(medians)


class _Traces(NamedTuple):
    """The improvements of several runs, stored from `starts` to `ends` in `counts` and `costs`."""

    counts: Ints
    costs: Floats
    starts: Ints
    ends: Ints
    reference_costs: Floats
    evaluations: Ints
    final_gaps: Floats

    def compute_gaps(self, limits: Ints) -> Floats:
        """Return each run's gap after each number of evaluations in `limits`."""
        lengths = self.ends - self.starts
        runs = np.repeat(np.arange(len(lengths)), lengths)
        indices = np.arange(len(runs)) + (self.ends - np.cumsum(lengths))[runs]
        gaps = np.full((len(limits) + 1, len(lengths)), np.inf)  # the last row takes improvements past every limit
        cells = np.searchsorted(limits, self.counts[indices]) * len(lengths) + runs
        np.minimum.at(gaps.reshape(-1), cells, self.costs[indices] / self.reference_costs[runs] - 1)
        gaps = np.minimum.accumulate(gaps[:-1], axis=0).T
        gaps[(gaps <= SUCCESS_TOLERANCE) | (self.evaluations[:, None] <= limits)] = 0
        return np.maximum(gaps, self.final_gaps[:, None])


def _compute_quartiles(gaps: Floats) -> Floats:
    """Interpolate linearly, as the median does. NumPy would give NaN beside an infinite value."""
    ordered, ranks = np.sort(gaps, axis=0), np.multiply(QUARTILES, len(gaps) - 1)
    lower, upper, fractions = ordered[ranks.astype(int)], ordered[np.ceil(ranks).astype(int)], ranks[:, None] % 1
    return (1 - fractions) * lower + fractions * np.where(fractions > 0, upper, 0)
