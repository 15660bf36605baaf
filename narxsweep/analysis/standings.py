"""Each competitor's result on each family, with wins, ties and losses against a control."""

import numpy as np
import pandas as pd

from narxsweep.analysis.comparison import compare_competitors
from narxsweep.analysis.groups import By, encode_groups
from narxsweep.analysis.intervals import SIGNIFICANCE
from narxsweep.analysis.measures import ComparisonSample, read_comparison_sample
from narxsweep.analysis.tables import ResultTables
from narxsweep.errors import create_unknown_name_error
from narxsweep.utils.tolerances import SUCCESS_TOLERANCE


def standings(
    results: ResultTables,
    by: By = (),
    *,
    measure: str | None = None,
    competitor: By = "algorithm",
    control: object = None,
    higher_is_better: bool | None = None,
) -> pd.DataFrame:
    """Tabulate a measure by family and competitor, with wins, ties and losses.

    Parameters
    ----------
    by : str or list of str, default ()
        Additional grouping columns: any setting, `seed`, `problem` or `family`.
    measure : str or None, default None
        Any column of numbers or booleans, such as `recovered`, `mse_free_run_test` or `n_terms`; `rmse_...` for the
        root of an `mse_...` column; or `evaluations`, which counts them up to success. None means `success`, or
        `rmse_free_run_test` if `estimator` competes.
    competitor : str or list of str, default "algorithm"
        The setting whose values compete, such as `estimator`; or a list, whose combinations compete as `method`.
    control : object, default None
        The competitor that the others are tested against; by default the first.
    higher_is_better : bool or None, default None
        By default true is better than false, and a lower number better than a higher.

    Returns
    -------
    pandas.DataFrame
        For each family and competitor: `mean`, `sd`, `median`, whether it is the family's `best`, and its `outcome`
        against the control. Where that is `tested`, only a significant difference wins or loses.
    """
    return compute_standings(
        read_comparison_sample(results, measure, competitor, ["family"], by, higher_is_better), control
    )


def compute_standings(sample: ComparisonSample, control: object = None) -> pd.DataFrame:
    runs, keys = sample.runs, [*sample.keys, sample.competitor]
    cells = encode_groups(runs, keys)
    values = runs["value"].groupby(cells)
    table = runs.loc[~pd.Series(cells).duplicated(), keys].reset_index(drop=True)
    table = table.assign(runs=values.size(), mean=values.mean(), sd=values.std(), median=values.median())
    if table.empty:
        return table.assign(best=False, control=None, tested=False, outcome=None)
    names = runs[sample.competitor].drop_duplicates().tolist()
    if control is not None and control not in names:
        raise create_unknown_name_error("control", str(control), list(map(str, names)))
    control_index = 0 if control is None else names.index(control)
    tests = compare_competitors(sample, control=control_index)
    tests["tested"] = tests["p"].notna()
    is_decided = (tests["p"] < SIGNIFICANCE) | (~tests["tested"] & ~_is_close(tests["value"], tests["rival_value"]))
    is_better = (tests["difference"] > 0) == sample.higher_is_better
    tests["outcome"] = np.select([~is_decided, is_better], ["tie", "win"], "loss")
    table = table.assign(control=names[control_index]).merge(tests[[*keys, "tested", "outcome"]], how="left", on=keys)
    table = table.astype({"tested": "boolean"})
    table.insert(
        table.columns.get_loc("control"),
        "best",
        is_best(table, "mean" if sample.is_mean_suitable else "median", sample),
    )
    return table


def is_best(table: pd.DataFrame, column: str, sample: ComparisonSample) -> pd.Series:
    """Return True for the best finite values of each family, among the competitors that lose no test in `table`."""
    families, outcomes = encode_groups(table, sample.keys), table["outcome"].where(table["tested"].fillna(False))
    is_control = table[sample.competitor] == table["control"]
    values = table[column].mask(
        (outcomes == "loss") | (is_control & (outcomes == "win").groupby(families).transform("any"))
    )
    best = values.groupby(families).transform("max" if sample.higher_is_better else "min")
    return np.isfinite(values) & _is_close(values, best)


def _is_close(first: pd.Series, second: pd.Series) -> np.ndarray:
    return np.isclose(first, second, rtol=SUCCESS_TOLERANCE, atol=0)
