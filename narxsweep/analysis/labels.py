"""Short names for problems, and for families: problems that differ only in their realisation."""

from collections.abc import Sequence
from pathlib import PurePath

import pandas as pd

from narxsweep.sweep.storage.schema import PROBLEM_GROUPS, defines_problem, defines_search

REALISATION_SETTINGS = ("dataset_seed", "preprocessing_resample")
DATA_SET_KEYS = ("dataset", "dataset_path", "dataset_output", "dataset_equation")  # the settings that identify a system


def is_task_only(problems: pd.DataFrame) -> pd.Series:
    """Return True for the problems of estimators other than `polynomial`, which have no candidates or criterion."""
    return problems["criterion"].isna() if "criterion" in problems else pd.Series(False, problems.index)


def make_problem_labels(problems: pd.DataFrame, short: bool = False) -> pd.Series:
    """Return labels of the data set, preprocessing, criterion, and any setting that varies within those.

    `short` labels leave out a preprocessing or criterion that all the problems have.
    """
    labels = _build_labels(problems, short)
    if problems.empty:
        return labels
    labels = labels.mask(is_task_only(problems), labels + " (task)")
    # Problems with equal settings differ in their data or user code, so an id prefix is appended.
    return labels.where(~labels.duplicated(keep=False), labels + " #" + problems["problem_id"].str[:6])


def make_family_labels(problems: pd.DataFrame, short: bool = False) -> pd.Series:
    return _build_labels(problems.drop(columns=list(REALISATION_SETTINGS), errors="ignore"), short)


def make_data_set_labels(problems: pd.DataFrame) -> pd.Series:
    return _build_labels(problems.filter(DATA_SET_KEYS))


def list_method_columns(problems: pd.DataFrame) -> list[str]:
    """Return the columns that define a method: the algorithm, and the noise model if there are several.

    If estimators are compared, a method also has its estimator and any swept criterion or term setting.
    """
    is_task = is_task_only(problems)
    searched = problems[~is_task]
    swept = [name for name in searched.filter(["criterion", "noise_model"]) if searched[name].nunique(dropna=False) > 1]
    if not is_task.any():
        return ["algorithm", *(name for name in swept if name == "noise_model")]
    return list(
        dict.fromkeys(["estimator", "algorithm", *swept, *filter(defines_search, find_varying_settings(searched))])
    )


def make_method_labels(rows: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """Return labels such as "exchange + arma". Null settings are omitted; non-string values appear as key=value."""
    groups = rows.groupby(list(columns), sort=False, dropna=False)
    labels = [
        " + ".join(
            dict.fromkeys(
                value if isinstance(value, str) else f"{key}={value}" for key, value in row.items() if pd.notna(value)
            )
        )
        for row in groups.head(1)[list(columns)].to_dict("records")
    ]
    return pd.Series(pd.array([label or "default" for label in labels], str).take(groups.ngroup()), rows.index)


def find_varying_settings(problems: pd.DataFrame) -> dict[str, pd.Series]:
    """Return each setting that varies within a data set, preprocessing or criterion, with a mask of problems."""
    varying = {}
    for column in filter(defines_problem, problems.columns.drop(list(PROBLEM_GROUPS), errors="ignore")):
        group = _get_group(column) or "dataset"
        peers = problems[group] if group in problems else pd.Series(0, problems.index)
        applies = ~is_task_only(problems) | (not defines_search(column))
        counts = problems[column][applies].groupby(peers[applies]).transform("nunique", dropna=False)
        varying[column] = counts.reindex(problems.index, fill_value=0) > 1
    return {column: varies for column, varies in varying.items() if varies.any()}


def _get_group(column: str) -> str | None:
    prefix = column.partition("_")[0]
    return prefix if prefix in PROBLEM_GROUPS else None


def _build_labels(problems: pd.DataFrame, short: bool = False) -> pd.Series:
    if problems.empty:
        return pd.Series(index=problems.index, dtype=str)
    labels = problems["dataset"] if "dataset" in problems else pd.Series("all data", problems.index)
    for group in problems.filter(["preprocessing", "criterion"]):
        if not short or problems[group].nunique() > 1:
            labels = labels + (" " + problems[group]).fillna("")
    for column, varies in find_varying_settings(problems).items():
        values = problems[column].astype(object).map(lambda value: "default" if pd.isna(value) else str(value))
        if column.endswith("path"):
            names = values.map(lambda path: PurePath(path).name)
            values = names if names.nunique() == values.nunique() else values
        name = column.partition("_")[2] if _get_group(column) else column
        name = column if name != column and name in problems and defines_problem(name) else name
        labels = labels.where(~varies, labels + f" {name}=" + values.astype(str))
    return labels
