"""Success rates, and gaps to each problem's reference cost."""

import numpy as np
import pandas as pd

from narxsweep.analysis.groups import By, RunGroups
from narxsweep.analysis.labels import is_task_only
from narxsweep.analysis.tables import ResultTables
from narxsweep.sweep.storage.sweep_record import IGNORES_COST
from narxsweep.utils.tolerances import SUCCESS_TOLERANCE


def list_optimisers(results: ResultTables) -> list[str]:
    """Return the algorithms that minimise the cost, excluding any that always stop at a size or a valid model."""
    stop_columns = [column for column in ("algorithm_n_terms", "first_valid") if column in results.columns]
    runs = results.select(["algorithm", *stop_columns])
    stops_early = (runs[stop_columns].astype(float) > 0).any(axis=1).groupby(runs["algorithm"]).all()
    planned, cost_ignoring = results.missing["algorithm"].unique(), results.list_tagged_algorithms(IGNORES_COST)
    return [name for name in planned if name not in cost_ignoring and not stops_early.get(name, False)]


def consistency(results: ResultTables, by: By = ()) -> pd.DataFrame:
    """Measure how often each algorithm succeeds on each problem.

    `missing` always counts the whole problem and algorithm, whatever `by` is.

    Parameters
    ----------
    by : str or list of str, default ()
        Additional grouping columns: any setting, `seed`, `problem` or `family`.

    Returns
    -------
    pandas.DataFrame
        `runs`, `successes`, `rate`, its 95 % interval `rate_low` to `rate_high`, and the `median_evaluations` that
        a success took. A failed run counts as unsuccessful.
    """
    grouped = RunGroups.from_results(results, ["problem_id", "algorithm"], by, ["success"])
    runs = grouped.runs
    table = grouped.compute_rates(runs["success"])
    success_evaluations = runs["evaluations_to_best"].astype(float).where(runs["success"])
    table["median_evaluations"] = success_evaluations.groupby(runs["group"]).median()
    labels = ["problem", "dataset", "preprocessing", "criterion", "optimum", "certified", "reference"]
    task_ids = results.problems.loc[is_task_only(results.problems), "problem_id"]
    planned = results.missing[~results.missing["problem_id"].isin(task_ids)]
    table = planned.merge(table.drop(columns=labels, errors="ignore"), how="left")
    counts = ["runs", "successes", "failed", "diverged"]
    table = table.fillna(dict.fromkeys([*counts, "trials"], 0)).astype(dict.fromkeys(counts, int))
    return results.problems.reindex(columns=["problem_id", *labels]).merge(table, how="right")


def success(results: ResultTables, by: By = ()) -> pd.DataFrame:
    """Measure how often each algorithm succeeds over all problems.

    Parameters
    ----------
    by : str or list of str, default ()
        Additional grouping columns: any setting, `seed`, `problem` or `family`.

    Returns
    -------
    pandas.DataFrame
        `runs`, `successes`, `rate`, and its 95 % interval `rate_low` to `rate_high`.
    """
    grouped = RunGroups.from_results(results, ["algorithm"], by, ["success"])
    return grouped.compute_rates(grouped.runs["success"])


def gaps(results: ResultTables, by: By = ()) -> pd.DataFrame:
    """Measure the relative gap between each final cost and the reference cost.

    Parameters
    ----------
    by : str or list of str, default ()
        Additional grouping columns: any setting, `seed`, `problem` or `family`.

    Returns
    -------
    pandas.DataFrame
        For each family and algorithm: `best_gap`, `median_gap` and `worst_gap`.
    """
    grouped = RunGroups.from_results(results, ["family", "algorithm"], by, ["gap"])
    group_gaps = get_gaps(grouped.runs).groupby(grouped.runs["group"])
    return grouped.table.assign(best_gap=group_gaps.min(), median_gap=group_gaps.median(), worst_gap=group_gaps.max())


def get_gaps(runs: pd.DataFrame) -> pd.Series:
    """Return each run's gap as every statistic counts it: exactly 0 for a success, and infinite for a failed run."""
    return runs["gap"].mask(runs["gap"] <= SUCCESS_TOLERANCE, 0.0).fillna(np.inf)


def run_counts(results: ResultTables, by: By = ()) -> pd.DataFrame:
    """Count the planned runs by status.

    Parameters
    ----------
    by : str or list of str, default ()
        Additional grouping columns: any setting, `seed`, `problem` or `family`.

    Returns
    -------
    pandas.DataFrame
        For each algorithm: `runs`, and how many `failed`, had no data (`diverged`) or are `missing`.
    """
    stored = RunGroups.from_results(results, ["algorithm"], by).table.drop(
        columns=["reference", "trials"], errors="ignore"
    )
    missing = results.missing.groupby("algorithm", sort=False, as_index=False)["missing"].sum()
    counts = ["runs", "failed", "diverged"]
    table = missing.merge(stored, how="left").fillna(dict.fromkeys(counts, 0)).astype(dict.fromkeys(counts, int))
    return table[[*stored.columns, "missing"]]
