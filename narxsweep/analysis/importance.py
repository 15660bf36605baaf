"""Which swept settings matter for a measure, and how it responds to each."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from narxsweep.analysis.functional_anova import Decomposition
from narxsweep.analysis.labels import REALISATION_SETTINGS, find_varying_settings
from narxsweep.analysis.measures import read_comparison_sample
from narxsweep.analysis.tables import ResultTables
from narxsweep.analysis.tuning import list_swept_settings
from narxsweep.sweep.storage.schema import PROBLEM_GROUPS


def compute_importance(results: ResultTables, measure: str = "success") -> pd.DataFrame:
    """Measure each swept setting's share of the variance of the expected measure, and each pair's.

    The settings are those of the algorithm and of the problems. Seeds and realisations count as noise.

    Parameters
    ----------
    measure : str, default "success"
        As for `compare`. A squared or RMS error counts by its logarithm, and infinity as the worst finite value.

    Returns
    -------
    pandas.DataFrame
        For each `algorithm` and `setting`, such as `limit` or `limit:swarm_size`: the `importance`, and its 95 %
        interval `importance_low` to `importance_high`. It is NaN if the expected measure does not vary.
    """
    columns = ["setting", "importance", "importance_low", "importance_high"]
    return _tabulate(results, measure, Decomposition.tabulate_importance, columns)


def compute_response_curves(results: ResultTables, measure: str = "success") -> pd.DataFrame:
    """Estimate the expected measure along each swept setting, averaged over the others.

    Parameters
    ----------
    measure : str, default "success"
        As for `compute_importance`.

    Returns
    -------
    pandas.DataFrame
        For each `algorithm`, `setting` and `value`: the `mean`, with `mean_low` and `mean_high`. A number with over
        12 values is smoothed by a polynomial in its rank.
    """
    return _tabulate(
        results, measure, Decomposition.tabulate_curves, ["setting", "value", "mean", "mean_low", "mean_high"]
    )


def _tabulate(
    results: ResultTables, measure: str, describe: Callable[[Decomposition], pd.DataFrame], columns: list[str]
) -> pd.DataFrame:
    problems, swept = results.current_problems, list_swept_settings(results)
    # A setting that only follows its group's option, as a data set's equation does, is not swept.
    of_problems = [*problems.filter(PROBLEM_GROUPS), *find_varying_settings(problems)]
    of_problems = [name for name in of_problems if name not in REALISATION_SETTINGS]
    requested = list(dict.fromkeys([*of_problems, *(name for names in swept.values() for name in names)]))
    runs, tables = read_comparison_sample(results, measure, "algorithm", [], (), columns=requested).runs, []
    for algorithm, own in runs.groupby("algorithm", sort=False):
        settings = [name for name in (*of_problems, *swept[str(algorithm)]) if own[name].nunique(dropna=False) > 1]
        with np.errstate(divide="ignore"):
            values = np.log(own["value"].to_numpy()) if "mse_" in measure else own["value"].to_numpy()
        if settings and len(finite := values[np.isfinite(values)]):
            table = describe(Decomposition(own[settings], values.clip(finite.min(), finite.max())))
            tables.append(table.assign(algorithm=algorithm)[["algorithm", *columns]])
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["algorithm", *columns])
