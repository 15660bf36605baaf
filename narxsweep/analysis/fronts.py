"""Each run's best model of each size, compared with the reference front."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from narxsweep.analysis.front_measures import FRONT_MEASURES, compute_staircases
from narxsweep.analysis.groups import By, RunGroups
from narxsweep.analysis.tables import ResultTables, find_indices
from narxsweep.errors import NarxsweepError
from narxsweep.sweep.storage.result_columns import decode_subset
from narxsweep.sweep.storage.schema import FAILED


def front_quality(results: ResultTables, by: By = ()) -> pd.DataFrame:
    """Measure how near each run's best models of each size come to the reference front.

    Parameters
    ----------
    by : str or list of str, default ()
        Additional grouping columns: any setting, `seed`, `problem` or `family`.

    Returns
    -------
    pandas.DataFrame
        For each family and algorithm: the mean `hypervolume`, as a fraction of the reference front's, and the mean
        `front_share` of its points that a run found. Of the `sizes_compared`, the reference front is the true one
        for the first `sizes_proved`.
    """
    grouped = RunGroups.from_results(results, ["family", "algorithm"], by, [*FRONT_MEASURES, "problem_id"])
    runs, problems = grouped.runs, results.current_problems
    problem_indices = find_indices(runs["problem_id"], problems["problem_id"])
    compared = results.reference_fronts.reindex(problems["problem_id"]).count(axis=1).to_numpy()
    sizes = pd.DataFrame(
        {
            "sizes_compared": compared[problem_indices],
            "sizes_proved": problems["front_proved_size"].to_numpy(float, na_value=0)[problem_indices],
        }
    )
    sizes["sizes_proved"] = sizes.min(axis=1)
    measures = runs[FRONT_MEASURES].mask(runs["status"] == FAILED, 0.0, axis=0)
    table = grouped.table[[*grouped.keys, "runs", "failed"]].join(measures.groupby(runs["group"]).mean())
    return table.join(sizes.groupby(runs["group"]).min().astype("Int64"))


def compute_median_fronts(results: ResultTables, problem_id: str) -> pd.DataFrame:
    """Return each algorithm's median `error` up to each size on one problem, and the `least` known error."""
    min_errors = results.reference_fronts.loc[problem_id].dropna()
    runs = results.select(["problem_id", "algorithm", "front_sizes", "front_error"])
    runs = runs[(runs["problem_id"] == problem_id) & runs["front_sizes"].notna()]
    stored = pa.table(runs[["front_sizes", "front_error"]])
    sizes, errors = stored["front_sizes"].combine_chunks(), stored["front_error"].combine_chunks()
    steps = pd.DataFrame(
        np.exp(compute_staircases(sizes, errors, len(min_errors))), runs["algorithm"], min_errors.index
    )
    medians = steps.groupby("algorithm", sort=False).median().rename_axis(columns="n_terms").stack()
    table = medians.rename("error").reset_index()
    return table.assign(least=np.exp(min_errors[table["n_terms"]].to_numpy()))


def read_stored_front(problem: dict[str, Any], row: dict[str, Any]) -> pd.DataFrame:
    """Return the front stored in `row`, which is a run's row or `problem` itself."""
    if row["front_sizes"] is None or problem["candidate_terms"] is None:
        raise NarxsweepError("No front is stored: the search failed, or it or its reference predates stored fronts.")
    names = problem["candidate_terms"]
    front = pd.DataFrame({"n_terms": row["front_sizes"], "error": row["front_error"], "score": row["front_score"]})
    front["dominated"] = front["error"] >= front["error"].cummin().shift(fill_value=np.inf)
    front["certified"] = ~front["dominated"] & (front["n_terms"] <= (row["front_proved_size"] or 0))
    return front.assign(terms=[[names[column] for column in decode_subset(code)] for code in row["front_subsets"]])
