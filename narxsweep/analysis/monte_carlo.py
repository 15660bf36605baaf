"""How models vary over realisations: the errors of their coefficients, and their agreement with an unperturbed fit."""

import numpy as np
import pandas as pd

from narxsweep.analysis.groups import By, RunGroups, encode_groups, read_runs, resolve_group_keys
from narxsweep.analysis.intervals import NORMAL_QUANTILE, compute_wilson_interval
from narxsweep.analysis.tables import ResultTables
from narxsweep.errors import NarxsweepError
from narxsweep.sweep.storage.schema import OK

PERTURBATION_COLUMNS = ("dataset_snr_db", "dataset_outliers", "dataset_length")


def compute_estimation_errors(results: ResultTables, by: By = ()) -> pd.DataFrame:
    """Measure the bias, spread and interval coverage of each true coefficient of the simulated, unscaled systems.

    Each figure is over the models that have the term. Runs on one realisation count as one.

    Parameters
    ----------
    by : str or list of str, default ()
        Additional grouping columns: any setting, `seed` or `problem`.

    Returns
    -------
    pandas.DataFrame
        For each family, algorithm and `term`: its `true_value`; the share of models in which it was `selected`; the
        `realisations` that have it; the `bias` with its `bias_standard_error`; the `standard_deviation` and `rmse`; and
        the `coverage` of the 95 % intervals, with `coverage_low` and `coverage_high`.
    """
    from narxsweep.models.polynomial.equation_text import read_equation  # loads Numba, which no other statistic needs

    keys = resolve_group_keys(results, ["family", "algorithm"], by)
    known = [name for name in ("dataset_equation", "preprocessing_scale") if name in results.columns]
    runs = read_runs(results, [*keys, *known, "terms", "coefficients", "standard_errors"])
    runs = runs.reindex(columns=list(dict.fromkeys([*runs.columns, "dataset_equation", "preprocessing_scale"])))
    runs = runs[(runs["status"] == OK) & runs[["dataset_equation", "terms"]].notna().all(axis=1)]
    runs = runs[~runs["preprocessing_scale"].fillna(False).astype(bool)]
    if runs.empty:
        raise NarxsweepError("Estimation errors need polynomial models of a simulated system, without scaling.")
    runs, tables = runs.assign(group=encode_groups(runs, keys)), []
    for _, own in runs.groupby("group"):
        equation = read_equation(own["dataset_equation"].iloc[0])
        lists = ["terms", "coefficients", "standard_errors"]
        estimates = own[["record", *lists]].explode(lists)
        for term, true_value in zip(equation.terms, equation.coefficients.tolist(), strict=True):
            selected = estimates[estimates["terms"] == term.name]
            row = {"term": term.name, "true_value": true_value, "selected": len(selected) / len(own)}
            tables.append(own[keys].iloc[0].to_dict() | row | _summarise_errors(selected, true_value))
    return pd.DataFrame(tables)


def _summarise_errors(selected: pd.DataFrame, true_value: float) -> dict[str, float]:
    errors, margins = selected["coefficients"].astype(float) - true_value, selected["standard_errors"].astype(float)
    is_covered = (errors.abs() <= NORMAL_QUANTILE * margins).astype(float).where(margins.notna())
    by_run = pd.DataFrame({"error": errors, "square": errors**2, "covered": is_covered})
    by_record = by_run.groupby(selected["record"].to_numpy()).mean()
    count, means = len(by_record), by_record.mean()
    low, high = compute_wilson_interval(by_record["covered"].sum(), np.float64(by_record["covered"].count()))
    variance = (means["square"] - means["error"] ** 2) * count / (count - 1) if count > 1 else np.nan
    return {
        "realisations": count,
        "bias": means["error"],
        "bias_standard_error": by_record["error"].sem(),
        "standard_deviation": np.sqrt(np.maximum(variance, 0)),
        "rmse": np.sqrt(means["square"]),
        "coverage": means["covered"],
        "coverage_low": low,
        "coverage_high": high,
    }


def compute_agreement(results: ResultTables, by: By = ()) -> pd.DataFrame:
    """Compare the terms found on perturbed records with those of the same run on the unperturbed record.

    The sweep must include that run, as `dataset.snr_db=null,20,10` does.

    Parameters
    ----------
    by : str or list of str, default ()
        Additional grouping columns: any setting, `seed` or `problem`.

    Returns
    -------
    pandas.DataFrame
        For each family and algorithm: the share of runs with the same terms as `rate`, with its interval, and the mean
        Jaccard `similarity` of the two sets of terms.
    """
    perturbations = [name for name in PERTURBATION_COLUMNS if name in results.columns]
    ignored = (*perturbations, "dataset_seed", "dataset_outlier_size")
    shared = [*(name for name in results.problem_settings if name not in ignored), "variant_id", "seed"]
    keys = resolve_group_keys(results, ["family", "algorithm"], by)
    runs = read_runs(results, [*keys, *shared, *perturbations, "terms"])
    runs = runs[runs["terms"].notna()]
    runs = runs.assign(pair=encode_groups(runs, shared), terms=list(map(frozenset, runs["terms"])))
    levels = runs[perturbations].astype(float)
    is_original = levels.mask((levels == 0) & (levels.columns == "dataset_outliers")).isna().all(axis=1)
    originals = runs[is_original].drop_duplicates("pair").set_index("pair")["terms"]
    if (runs := runs[~is_original & runs["pair"].isin(originals.index)]).empty:
        raise NarxsweepError("Agreement needs runs with and without a perturbation, as from dataset.snr_db=null,20.")
    pairs = zip(runs["terms"], originals[runs["pair"]], strict=True)
    grouped = RunGroups(runs.assign(similarity=[len(a & b) / len(a | b) for a, b in pairs]), keys)
    table = grouped.compute_rates(grouped.runs["similarity"] == 1, "agreements")
    return table.assign(similarity=grouped.sum_by_group(grouped.runs["similarity"]) / grouped.sizes)
