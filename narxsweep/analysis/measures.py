"""The input of a comparison: the measure, the competitors, and the pairing of runs by problem."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from narxsweep.analysis.clustering import SAMPLING_COLUMNS
from narxsweep.analysis.consistency import get_gaps
from narxsweep.analysis.effort import get_evaluations_to_success
from narxsweep.analysis.front_measures import FRONT_MEASURES
from narxsweep.analysis.groups import By, encode_groups, read_runs, resolve_group_keys
from narxsweep.analysis.labels import REALISATION_SETTINGS, is_task_only, make_family_labels, make_method_labels
from narxsweep.analysis.tables import ResultTables, find_indices
from narxsweep.errors import NarxsweepError, create_unknown_name_error
from narxsweep.sweep.storage.result_columns import RUN_RESULT
from narxsweep.sweep.storage.schema import DIVERGED, FAILED, defines_problem, defines_search

METHOD = "method"
TEST_ERROR = "rmse_free_run_test"
REFERENCE_MEASURES = ("success", "gap", "evaluations", *FRONT_MEASURES)
_BAD_WHEN_TRUE = ("model_diverged",)


@dataclass
class ComparisonSample:
    """The runs that have a measure, each with its `value` and a `pairing` code for its problem.

    Attributes
    ----------
    competitor
        The column of `runs` that identifies the competitor.
    keys
        The columns that split the runs into separate comparisons.
    is_mean_suitable
        True of rates and of finite counts. Errors and gaps are too skewed for a mean, and may be infinite.
    """

    runs: pd.DataFrame
    competitor: str
    keys: list[str]
    is_rate: bool
    higher_is_better: bool
    is_mean_suitable: bool


def read_comparison_sample(
    results: ResultTables,
    measure: str | None,
    competitor: By,
    fixed_keys: Sequence[str],
    by: By,
    higher_is_better: bool | None = None,
    columns: Sequence[str] = (),
) -> ComparisonSample:
    """Read `measure` for a comparison. A failed run gets the worst possible value."""
    competing = resolve_group_keys(results, [], competitor)
    if not competing or {"problem", "problem_id", "family"} & set(competing):
        raise NarxsweepError(f"`competitor` must name one or several settings; got {competitor!r}.")
    measure = resolve_measure(measure, competing)
    if "estimator" in competing and measure in REFERENCE_MEASURES:
        raise NarxsweepError(
            f"Only searches have measure='{measure}'. Compare estimators by a measure such as '{TEST_ERROR}'."
        )
    # A setting competes within the algorithm that has it.
    algorithm_keys = ["algorithm"] if set(competing) & set(results.algorithm_settings) else []
    keys = [key for key in resolve_group_keys(results, [*fixed_keys, *algorithm_keys], by) if key not in competing]
    sources = list_source_columns(results, measure)
    runs = read_runs(results, [*(key for key in keys if key != "family"), *competing, *sources, *columns, "problem_id"])
    is_rate = pd.api.types.is_bool_dtype(runs[sources[0]]) and measure != "evaluations"
    if higher_is_better is None:
        higher_is_better = measure in FRONT_MEASURES or (is_rate and measure not in _BAD_WHEN_TRUE)
    values = compute_values(runs, measure, sources[0])
    problems = _drop_settings(results.current_problems, competing)
    across_estimators = bool({"estimator", "algorithm"} & set(competing)) and measure not in REFERENCE_MEASURES
    if across_estimators := across_estimators and is_task_only(results.current_problems).any():
        problems = problems.drop(columns=list(filter(defines_search, problems.columns)))
    problem_indices = find_indices(runs["problem_id"], results.current_problems["problem_id"])
    if "family" in keys:
        runs["family"] = make_family_labels(problems, results.has_short_labels).array.take(problem_indices)
    shared = ["problem_id"] if "problem_id" in problems else list(problems.filter(results.problem_settings))
    if across_estimators:  # models are compared only on the same samples, unless the samples' settings compete
        has_same_task = not any(defines_problem(name) and not defines_search(name) for name in competing)
        shared = [*problems.filter(results.problem_settings), *["task_id"] * has_same_task]
    runs["pairing"] = encode_groups(problems, shared)[problem_indices]
    # A failure counts only on problems where the measure exists, such as those with test rows.
    exists = np.bincount(runs["pairing"], values.notna())[runs["pairing"]] > 0
    failed = (runs["status"] == FAILED) & (exists | (measure in REFERENCE_MEASURES))
    worst = float(not higher_is_better) if is_rate else -np.inf if higher_is_better else np.inf
    runs["value"] = values.mask(failed, 0.0 if measure in FRONT_MEASURES else worst)
    name = competitor if isinstance(competitor, str) else METHOD
    if not isinstance(competitor, str):
        runs[METHOD] = make_method_labels(runs, competing)
    is_count = pd.api.types.is_integer_dtype(runs[sources[0]]) and measure != "evaluations_to_best"
    keep_mask = runs["value"].notna() & (runs["status"] != DIVERGED)
    runs = runs.loc[keep_mask, list(dict.fromkeys([name, *keys, *columns, "value", "pairing", *SAMPLING_COLUMNS]))]
    suits_means = is_rate or bool(is_count and np.isfinite(runs["value"]).all())
    return ComparisonSample(runs.reset_index(drop=True), name, keys, is_rate, higher_is_better, suits_means)


def resolve_measure(measure: str | None, competitor: By) -> str:
    """Return `measure`, or by default the test error if estimators compete, and otherwise success."""
    return measure or (TEST_ERROR if "estimator" in np.atleast_1d(competitor) else "success")


def list_source_columns(results: ResultTables, measure: str) -> list[str]:
    if measure == "evaluations":
        return ["success"]
    roots = [f"r{column}" for column in results.columns if column.startswith("mse_")]
    if measure not in [*results.columns, *roots]:
        outcomes = [field.name for field in RUN_RESULT if pa.types.is_primitive(field.type)]
        raise create_unknown_name_error(
            "measure", measure, dict.fromkeys([*REFERENCE_MEASURES, "recovered", *roots, *outcomes])
        )
    column = measure[1:] if measure in roots else measure
    return [column, "model_diverged"] if "free_run" in column else [column]


def compute_values(runs: pd.DataFrame, measure: str, column: str) -> pd.Series:
    if measure == "evaluations":
        return get_evaluations_to_success(runs)
    if not pd.api.types.is_numeric_dtype(runs[column]):
        raise NarxsweepError(f"`measure` must be a column of numbers or booleans; got '{measure}'.")
    values = runs[column].astype(float)
    if measure == "gap":
        return get_gaps(runs)
    if "free_run" in column:
        has_values = values.notna().groupby(runs["problem_id"]).transform("any")
        values = values.mask(values.isna() & has_values & runs["model_diverged"].fillna(False).astype(bool), np.inf)
    return values if measure == column else np.sqrt(values)


def _drop_settings(problems: pd.DataFrame, competing: list[str]) -> pd.DataFrame:
    """Return `problems` without the `competing` settings, so that problems which differ only in those are equal."""
    dropped = [
        column
        for column in problems.columns
        if column in competing or (column.partition("_")[0] in competing and column not in REALISATION_SETTINGS)
    ]
    return problems.drop(columns=[*dropped, "problem_id"]) if dropped else problems
