"""The effects of an algorithm's settings, and selection of the cheapest and the best settings."""

import json
from pathlib import Path

import pandas as pd

from narxsweep.analysis.consistency import list_optimisers
from narxsweep.analysis.groups import NON_STREAM_SETTINGS, By, RunGroups, encode_groups, read_runs, resolve_group_keys
from narxsweep.analysis.measures import compute_values, list_source_columns, read_comparison_sample
from narxsweep.analysis.structures import get_true_terms_by_family
from narxsweep.analysis.tables import ResultTables
from narxsweep.errors import NarxsweepError
from narxsweep.sweep.identity import get_method_group
from narxsweep.sweep.storage.schema import DIVERGED, OK
from narxsweep.utils.text import format_count


def list_swept_settings(results: ResultTables) -> dict[str, list[str]]:
    """Return each algorithm's settings that take more than one value."""
    runs = results.select(["algorithm", "variant_id", *results.algorithm_settings]).drop_duplicates("variant_id")
    return {
        str(algorithm): [name for name in results.algorithm_settings if variants[name].nunique(dropna=False) > 1]
        for algorithm, variants in runs.groupby("algorithm", sort=False)
    }


def setting_effects(results: ResultTables, by: By = (), measure: str = "success") -> pd.DataFrame:
    """Summarise a measure at each value of each swept setting, pooled over the other settings.

    Parameters
    ----------
    by : str or list of str, default ()
        Additional grouping columns: any setting, `seed`, `problem` or `family`.
    measure : str, default "success"
        As for `compare`.

    Returns
    -------
    pandas.DataFrame
        For each algorithm, `setting` and `value`: a `rate` and its interval or, for a measure that is a number, its
        `mean`, `median`, `lower_quartile` and `upper_quartile`.
    """
    keys = resolve_group_keys(results, ["algorithm"], by)
    sources = list_source_columns(results, measure)
    runs = read_runs(results, [*keys, *results.algorithm_settings, *sources, *["problem_id"] * (measure != "success")])
    is_rate = pd.api.types.is_bool_dtype(runs[sources[0]]) and measure != "evaluations"
    runs["measured"] = compute_values(runs, measure, sources[0])

    def summarise(rows: pd.DataFrame) -> pd.DataFrame:
        grouped = RunGroups(rows, [*keys, "setting", "value"])
        if is_rate:
            return grouped.compute_rates(grouped.runs["measured"].fillna(0))
        values = grouped.runs["measured"].groupby(grouped.runs["group"])
        quartiles = {
            name: values.quantile(q, "nearest") for name, q in (("lower_quartile", 0.25), ("upper_quartile", 0.75))
        }
        return grouped.table.assign(mean=values.mean(), median=values.median(), **quartiles)

    tables = []
    for algorithm, settings in list_swept_settings(results).items():
        own = runs[runs["algorithm"] == algorithm]
        tables += [summarise(own.assign(setting=name, value=own[name].astype(object))) for name in settings]
    return pd.concat(tables, ignore_index=True) if tables else summarise(runs.iloc[:0].assign(setting="", value=""))


def cheapest(results: ResultTables, reliability: float = 0.9, by: By = ()) -> pd.DataFrame:
    """Find each algorithm's cheapest settings that are shown to be reliable.

    If none is, `reached` is false and the row has the settings with the smallest shortfall.

    Parameters
    ----------
    reliability : float, default 0.9
        The success rate that the lower end of the 95 % interval must reach.
    by : str or list of str, default ()
        Additional grouping columns: any setting, `seed`, `problem` or `family`.

    Returns
    -------
    pandas.DataFrame
        For each algorithm, the settings with the least `mean_evaluations` among the reliable ones. Where none is
        reliable, `reached` is false and the row has the nearest.
    """
    if not 0 < reliability < 1:
        raise NarxsweepError(f"`reliability` must be between 0 and 1; got {reliability}.")
    keys = resolve_group_keys(results, ["algorithm"], by)
    settings = [name for names in list_swept_settings(results).values() for name in names]
    grouped = RunGroups.from_results(results, keys, settings, ["success"])
    table = grouped.compute_rates(grouped.runs["success"])
    table["mean_evaluations"] = grouped.runs["evaluations"].astype(float).groupby(grouped.runs["group"]).mean()
    table["reached"] = table["rate_low"] >= reliability
    # With few seeds many settings have the same `rate_low`, so `rate` breaks ties.
    shortfalls = (reliability - table[["rate_low", "rate"]]).clip(lower=0)
    ranked = shortfalls.assign(block=encode_groups(table, keys), mean_evaluations=table["mean_evaluations"])
    best_rows = ranked.sort_values(["block", "rate_low", "rate", "mean_evaluations"]).drop_duplicates("block")
    return table.loc[best_rows.index].reset_index(drop=True)


def select_best_settings(results: ResultTables, measure: str | None = None) -> pd.DataFrame:
    """Return the swept settings with the best mean rank for each algorithm, as in F-race.

    Runs are ranked on each problem, at each budget. Ties are broken by the lowest mean `evaluations_to_best`.
    """
    if missing := results.missing["missing"].sum():
        raise NarxsweepError(
            f"{results.directory} lacks {format_count(missing, 'planned run')}. Finish the sweep first."
        )
    tunable = {
        name: [s for s in swept if s not in NON_STREAM_SETTINGS] for name, swept in list_swept_settings(results).items()
    }
    if not any(tunable.values()):
        raise NarxsweepError(f"Nothing to tune: no algorithm in {results.directory} has a swept setting.")
    optimiser_names, fallback_measure = (
        list_optimisers(results),
        "recovered" if get_true_terms_by_family(results) else "rmse_free_run_test",
    )
    rows = [
        _select_best_variant(
            results, name, settings, measure or ("gap" if name in optimiser_names else fallback_measure)
        )
        for name, settings in tunable.items()
        if settings
    ]
    return pd.DataFrame(rows)


def tune(results: ResultTables, folder: str | Path = ".", measure: str | None = None) -> pd.DataFrame:
    """Choose each algorithm's best settings, and write them as the option `NAME_tuned` for other sweeps.

    Parameters
    ----------
    folder : str or Path, default "."
        The directory in which `algorithm/NAME_tuned.yaml` is written; that of the sweep file that will use it.
    measure : str or None, default None
        What runs are ranked by on each problem, as in `compare`. By default it is the gap, or for an algorithm
        that does not minimise the cost, recovery or else the free-run test error.

    Returns
    -------
    pandas.DataFrame
        For each algorithm with a swept setting: the best `settings` of those `tried`, their `mean_rank` from 0
        (best) to 1, and the `option` and its `file`.
    """
    from narxsweep.sweep.config.tuned_options import TunedOption, write_options  # loads OmegaConf

    best, options = select_best_settings(results, measure), []
    for row in best.itertuples():
        config = json.loads(results.run(row.run_id)["variant_config"])
        group = get_method_group(config)
        description = f"the best of {row.tried:,} settings by {row.measure}, in {results.directory}"
        options.append(TunedOption(group, config[group], description, _get_problems(results, row.algorithm)["data_id"]))
    files = write_options(options, Path(folder).expanduser())
    return best.drop(columns="run_id").assign(option=[file.stem for file in files], file=files)


def count_tuning_overlap(results: ResultTables) -> pd.DataFrame:
    """Return each tuned algorithm's number of `problems`, and how many share data with its tuning sweep."""
    tuned_on: dict[str, set[str]] = {}
    for sweep in results.sweeps:
        for name, data_ids in sweep.tuned_on.items():
            tuned_on.setdefault(results.get_display_name(name), set()).update(data_ids)
    overlap_masks = {
        name: _get_problems(results, name)["data_id"].isin(data_ids) for name, data_ids in tuned_on.items()
    }
    rows = [(name, len(shared), shared.sum()) for name, shared in overlap_masks.items() if len(shared)]
    return pd.DataFrame(rows, columns=["algorithm", "problems", "shared"])


def _select_best_variant(results: ResultTables, algorithm: str, settings: list[str], measure: str) -> dict[str, object]:
    conditions = [name for name in NON_STREAM_SETTINGS if name in results.columns]
    columns = [*settings, *conditions, "run_id", "status", "evaluations_to_best"]
    sample = read_comparison_sample(results, measure, "algorithm", [], (), columns=columns)
    runs = sample.runs[sample.runs["algorithm"] == algorithm].reset_index(drop=True)
    if not (runs["status"] == OK).any():
        raise NarxsweepError(f"No run of {algorithm} has a value of {measure} to tune by. Choose another measure.")
    value_groups = runs["value"].groupby(encode_groups(runs, ["pairing", *conditions]))
    ranks = value_groups.rank(ascending=not sample.higher_is_better)
    candidates = encode_groups(runs, settings)
    scores = pd.DataFrame(
        {"rank": (ranks - 0.5) / value_groups.transform("size"), "effort": runs["evaluations_to_best"]}
    )
    scores = scores.astype(float).groupby(candidates).mean().round(12).sort_values(["rank", "effort"])
    best_runs = runs[candidates == scores.index[0]]
    return {
        "algorithm": algorithm,
        "settings": best_runs[settings].to_dict("records")[0],
        "tried": len(scores),
        "measure": measure,
        "mean_rank": scores["rank"].iloc[0],
        "run_id": best_runs["run_id"].iloc[0],
    }


def _get_problems(results: ResultTables, algorithm: str) -> pd.DataFrame:
    planned, problems = results.missing, results.current_problems
    is_planned = problems["problem_id"].isin(planned.loc[planned["algorithm"] == algorithm, "problem_id"])
    return problems[is_planned & (problems["status"] != DIVERGED)]  # a diverged realisation has no data
