"""Model sizes and errors, in the output's units."""

import numpy as np
import pandas as pd

from narxsweep.analysis.best_models import ERRORS, PASSES, get_best_models
from narxsweep.analysis.groups import By, RunGroups, resolve_group_keys
from narxsweep.analysis.tables import ResultTables
from narxsweep.errors import create_unknown_name_error


def model_errors(results: ResultTables, by: By = ()) -> pd.DataFrame:
    """Summarise the size and the errors of the runs' models, in the output's units.

    Parameters
    ----------
    by : str or list of str, default ()
        Additional grouping columns: any setting, `seed`, `problem` or `family`.

    Returns
    -------
    pandas.DataFrame
        For each family and algorithm: the medians, and the share that pass the correlation tests.
    """
    grouped = RunGroups.from_results(results, ["family", "algorithm"], by, [*ERRORS, PASSES])
    groups = grouped.runs[[*ERRORS, PASSES]].astype(float).groupby(grouped.runs["group"])
    table = grouped.table[[*grouped.keys, "runs", "failed", "diverged"]].join(groups[ERRORS].median())
    return table.assign(share_passing=groups[PASSES].mean())


def held_out_errors(results: ResultTables, by: By = ()) -> pd.DataFrame:
    """Return the test errors of the best known models, for comparing preprocessing variants.

    Where `interleaved` is true, test rows share samples with training rows, so the test error is optimistic.

    Parameters
    ----------
    by : str or list of str, default ()
        Further settings of a problem to group by.

    Returns
    -------
    pandas.DataFrame
        For each family: the median errors, and `interleaved`.
    """
    keys = resolve_group_keys(results, ["family"], by)
    keys = resolve_group_keys(
        results, keys, [key for key in ("dataset", "preprocessing", "criterion") if key in results.columns]
    )
    best = get_best_models(results).dropna(subset="mse_test")
    if invalid_keys := [key for key in keys if key not in best]:
        # A problem's best model belongs to no algorithm or seed.
        raise create_unknown_name_error("problem setting", invalid_keys[0], results.problem_settings)
    groups = best.groupby([*keys, "interleaved"], sort=False, dropna=False)
    table = groups[["n_terms", "mse_train", "mse_test", "mse_free_run_test"]].median()
    return table.assign(problems=groups.size()).reset_index()


def front(results: ResultTables, by: By = ()) -> pd.DataFrame:
    """Return the models on the Pareto front of size and training error.

    Parameters
    ----------
    by : str or list of str, default ()
        Additional grouping columns: any setting, `seed`, `problem` or `family`.

    Returns
    -------
    pandas.DataFrame
        For each problem, those models from the smallest up, with their `run_id`.
    """
    grouped = RunGroups.from_results(results, ["problem"], by, ["run_id", *ERRORS])
    runs = grouped.finished.sort_values(["group", "n_terms", "sse"], kind="stable")
    previous_min_sse = runs.groupby("group")["sse"].cummin().groupby(runs["group"]).shift(fill_value=np.inf)
    algorithm_columns = [] if "algorithm" in grouped.keys else ["algorithm"]
    return grouped.add_keys(runs.loc[runs["sse"] < previous_min_sse, ["group", *ERRORS, *algorithm_columns, "run_id"]])
