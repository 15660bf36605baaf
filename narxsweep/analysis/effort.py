"""Search effort, in evaluations. Seconds are not used, because evaluations may be tabulated or memoised."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from narxsweep.analysis.clustering import divide_safely
from narxsweep.analysis.consistency import list_optimisers
from narxsweep.analysis.groups import By, RunGroups
from narxsweep.analysis.intervals import compute_t_quantile
from narxsweep.analysis.tables import ResultTables
from narxsweep.errors import NarxsweepError
from narxsweep.sweep.storage.sweep_record import DETERMINISTIC

MIN_BUDGET_SHARE = 0.9


def get_evaluations_to_success(runs: pd.DataFrame) -> pd.Series:
    """Return each run's evaluations up to its success; infinite for an unsuccessful run."""
    return runs["evaluations_to_best"].astype(float).where(runs["success"], np.inf)


def running_time(results: ResultTables, by: By = ()) -> pd.DataFrame:
    """Estimate the expected evaluations until success, restarting after each unsuccessful run.

    It is the evaluations of all runs, each counted up to its success, over the number of successes: the
    mean cost of restarting until one succeeds. A run that failed has no count, and is left out.

    Parameters
    ----------
    by : str or list of str, default ()
        Additional grouping columns: any setting, `seed`, `problem` or `family`.

    Returns
    -------
    pandas.DataFrame
        For each family and algorithm: the expected running time `ert`, and its 95 % interval `ert_low` to
        `ert_high`.
    """
    grouped = RunGroups.from_results(results, ["family", "algorithm"], by, ["success"])
    runs = grouped.runs
    evaluations = np.minimum(get_evaluations_to_success(runs), runs["evaluations"].astype(float))
    evaluations, successes = evaluations.fillna(0).to_numpy(), runs["success"].to_numpy(dtype=float)
    clustering, groups = grouped.clustering, runs["group"].to_numpy()
    shares = [divide_safely(values, clustering.compute_means(values)[groups], 0) for values in (evaluations, successes)]
    variance = clustering.compute_variance(shares[0] - shares[1])
    table = grouped.table.assign(successes=grouped.sum_by_group(successes).astype(int))
    ert = grouped.sum_by_group(evaluations) / table["successes"]
    factor = np.exp(compute_t_quantile(variance.degrees_of_freedom) * np.sqrt(variance.value))
    factor[table["successes"] == 0] = np.nan
    return table.assign(ert=ert, ert_low=ert / factor, ert_high=ert * factor)


def run_lengths(results: ResultTables, by: By = ()) -> pd.DataFrame:
    """Return the empirical distribution of the evaluations until success.

    Parameters
    ----------
    by : str or list of str, default ()
        Additional grouping columns: any setting, `seed`, `problem` or `family`.

    Returns
    -------
    pandas.DataFrame
        For each algorithm: the `share` of its runs that have succeeded within each number of `evaluations`.
    """
    grouped = RunGroups.from_results(results, ["algorithm"], by, ["success"])
    successes = grouped.runs[grouped.runs["success"]]
    cumulative_successes = successes.groupby(["group", "evaluations_to_best"]).size().groupby("group").cumsum()
    steps = cumulative_successes.rename_axis(["group", "evaluations"]).reset_index(name="successes")
    return grouped.add_keys(steps.assign(share=steps["successes"] / grouped.sizes[steps["group"].to_numpy(dtype=int)]))


def success_at(results: ResultTables, budgets: int | Sequence[int] | None = None, by: By = ()) -> pd.DataFrame:
    """Measure success within equal numbers of evaluations.

    `stopped_short` counts the runs that ended unsuccessful before the budget, and might have used the rest.

    Parameters
    ----------
    budgets : int, list of int or None, default None
        Numbers of evaluations; by default, each power of ten.
    by : str or list of str, default ()
        Additional grouping columns: any setting, `seed`, `problem` or `family`.

    Returns
    -------
    pandas.DataFrame
        For each algorithm and budget (`within`): the rate and its interval. `stopped_short` counts the unsuccessful
        runs that ended before the budget.
    """
    grouped = RunGroups.from_results(results, ["algorithm"], by, ["success"])
    success_evaluations, evaluations = (
        get_evaluations_to_success(grouped.runs),
        grouped.runs["evaluations"].astype(float),
    )
    if budgets is None:
        decades = int(np.ceil(np.log10(np.fmax(evaluations.max(), 100))))
        budgets = [10**power for power in range(2, decades + 1)]
    limits = np.atleast_1d(budgets)
    if limits.size == 0 or limits.dtype.kind not in "iuf" or not (np.isfinite(limits) & (limits >= 1)).all():
        raise NarxsweepError(f"`budgets` must be finite counts of at least 1; got {budgets}.")
    tables = [
        grouped.compute_rates(success_evaluations <= limit).assign(
            within=limit,
            stopped_short=grouped.sum_by_group(np.isinf(success_evaluations) & (evaluations < limit)).astype(int),
        )
        for limit in limits
    ]
    table = pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)
    table.insert(len(grouped.keys), "within", table.pop("within"))
    return table


def describe_unused_budgets(results: ResultTables) -> str | None:
    """Return a message naming the stochastic searches whose median run ends well below `budget`, or None."""
    if "budget" not in results.columns:
        return None
    runs = results.select(["algorithm", "budget", "evaluations"]).dropna()
    stochastic = set(list_optimisers(results)) - set(results.list_tagged_algorithms(DETERMINISTIC))
    medians = (
        runs[runs["algorithm"].isin(stochastic)].groupby(["algorithm", "budget"], sort=False)["evaluations"].median()
    )
    descriptions = [
        f"{name} stops at {median:,.0f} of {budget:,} evaluations"
        for (name, budget), median in medians.items()
        if median < MIN_BUDGET_SHARE * budget
    ]
    if not descriptions:
        return None
    return (
        f"Effort is unequal: {'; '.join(descriptions)}. The budget is only an upper limit, so for equal effort "
        "raise the setting that ends the search, such as iterations."
    )
