"""Statistics of the terms that runs select."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from narxsweep.analysis.convergence import flatten_lists, get_list_lengths, get_list_values
from narxsweep.analysis.groups import By, RunGroups, read_runs, resolve_group_keys
from narxsweep.analysis.intervals import TAILS, compute_wilson_interval
from narxsweep.analysis.labels import list_method_columns
from narxsweep.analysis.tables import ResultTables
from narxsweep.utils.text import format_count

SEPARATOR = " + "
STRUCTURE_BATCH_SIZE = 500
RUN_BATCH_SIZE = 100_000
_AGGREGATIONS = {"n_terms": "first", "runs": "sum", "successes": "sum", "row": "min"}


def term_frequencies(results: ResultTables, by: By = ()) -> pd.DataFrame:
    """Count how often each term is chosen.

    `coefficient` is its median, and the bounds are its 2.5 and 97.5 percentiles, over the models that have
    the term. Over block resamples they are a bootstrap interval. `true` is null where the truth is unknown.

    Parameters
    ----------
    by : str or list of str, default ()
        Additional grouping columns: any setting, `seed`, `problem` or `family`.

    Returns
    -------
    pandas.DataFrame
        For each family, algorithm and `term`: its `frequency` with an interval, whether it is `true`, and the
        median and central 95 % of its `coefficient` in the models that have it.
    """
    grouped = RunGroups.from_results(results, ["family", "algorithm"], by, ["terms", "coefficients"])
    runs = grouped.finished[["group", "terms", "coefficients"]].dropna(subset="terms")
    table = pd.concat([_count_terms(runs.iloc[rows]) for rows in _batch_by_group(runs)], ignore_index=True)
    table = table.sort_values(["group", "chosen"], ascending=[True, False])
    groups = table["group"].to_numpy(dtype=int)
    models, trials = (
        np.bincount(runs["group"], minlength=len(grouped.groups))[groups],
        grouped.clustering.cluster_counts[groups],
    )
    frequency = table["chosen"] / models
    low, high = compute_wilson_interval(frequency * trials, trials)
    table = grouped.add_keys(table.assign(models=models, frequency=frequency, frequency_low=low, frequency_high=high))
    true_terms_by_family = get_true_terms_by_family(results)
    pairs = zip(table["family"], table["term"], strict=True)
    table["true"] = pd.array(
        [term in true_terms_by_family[family] if family in true_terms_by_family else None for family, term in pairs],
        "boolean",
    )
    leading_columns = [
        *grouped.keys,
        "term",
        "true",
        "models",
        "chosen",
        "frequency",
        "frequency_low",
        "frequency_high",
    ]
    return table[[*leading_columns, "coefficient", "coefficient_low", "coefficient_high"]]


def _batch_by_group(runs: pd.DataFrame) -> list[np.ndarray]:
    """Return row indices in batches of complete groups, which bounds the memory that their terms take."""
    groups = runs["group"].to_numpy()
    batches = (np.cumsum(np.bincount(groups)) // RUN_BATCH_SIZE)[groups]
    return list(runs.groupby(batches).indices.values()) or [groups]


def _count_terms(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the model count, and the coefficient's median and 95 % range, for each group and term."""
    terms = get_list_values(runs["terms"])
    terms = terms.reorder_categories(terms.categories.sort_values())
    n_terms = max(len(terms.categories), 1)
    cells = np.repeat(runs["group"].to_numpy() * n_terms, get_list_lengths(runs["terms"])) + terms.codes
    chosen = pd.Series(get_list_values(runs["coefficients"]), copy=False).groupby(cells)
    table = pd.DataFrame({"chosen": chosen.size(), "coefficient": chosen.median()})
    table = table.assign(coefficient_low=chosen.quantile(TAILS[0]), coefficient_high=chosen.quantile(TAILS[1]))
    return table.assign(group=table.index // n_terms, term=terms.categories[table.index % n_terms].astype(str))


def get_true_terms_by_family(results: ResultTables) -> dict[str, list[str]]:
    """Return the known true terms by family. Scaled problems count only if their rows were scored against them."""
    known = results.current_problems.dropna(subset="true_terms").drop_duplicates("family")
    if "preprocessing_scale" in known:
        is_scored = known["optimal_recovered"].notna() if "optimal_recovered" in known else False
        known = known[~known["preprocessing_scale"].fillna(False).astype(bool) | is_scored]
    return dict(zip(known["family"], map(list, known["true_terms"]), strict=True))


def structures(results: ResultTables, by: By = ()) -> pd.DataFrame:
    """List the distinct sets of terms that runs returned, most frequent first.

    `similarity` is the mean Jaccard index (shared terms over all terms) between it and the group's models.

    Parameters
    ----------
    by : str or list of str, default ()
        Additional grouping columns: any setting, `seed`, `problem` or `family`.

    Returns
    -------
    pandas.DataFrame
        For each family, algorithm and `structure`: its `share` of the models, and its mean Jaccard `similarity` to
        them.
    """
    grouped = RunGroups.from_results(results, ["family", "algorithm"], by, ["terms", "n_terms", "success"])
    runs = grouped.finished
    # In batches, because joining every run's terms at once would double their memory.
    batches = (runs.iloc[start : start + RUN_BATCH_SIZE] for start in range(0, max(len(runs), 1), RUN_BATCH_SIZE))
    counts = pd.concat(_count_structures(batch, number * RUN_BATCH_SIZE) for number, batch in enumerate(batches))
    table = counts.groupby(["group", "structure"], sort=False, as_index=False).agg(_AGGREGATIONS)
    table["share"] = table["runs"] / table.groupby("group")["runs"].transform("sum")
    lists, shares = runs["terms"].iloc[table.pop("row")], table["share"].to_numpy()
    similarity = np.ones(len(table))
    for rows in table.groupby("group").indices.values():
        if len(rows) > 1:
            similarity[rows] = _compute_mean_jaccard(lists.iloc[rows], shares[rows])
    return grouped.add_keys(table.assign(similarity=similarity).sort_values(["group", "runs"], ascending=[True, False]))


def _count_structures(runs: pd.DataFrame, first_row: int) -> pd.DataFrame:
    """Return the size, run count, success count and first row index for each group and set of terms."""
    names = pc.binary_join(pa.array(runs["terms"]), SEPARATOR).to_pandas().array
    named = runs.assign(structure=names, runs=1, successes=runs["success"], row=first_row + np.arange(len(runs)))
    return named.groupby(["group", "structure"], sort=False, as_index=False).agg(_AGGREGATIONS)


def diversity(results: ResultTables, by: By = ()) -> pd.DataFrame:
    """Measure how much the runs' models differ from each other.

    Parameters
    ----------
    by : str or list of str, default ()
        Additional grouping columns: any setting, `seed`, `problem` or `family`.

    Returns
    -------
    pandas.DataFrame
        For each family and algorithm: the number of distinct `structures`, and the mean Jaccard `similarity` of two
        runs.
    """
    return compute_diversity(structures(results, by), resolve_group_keys(results, ["family", "algorithm"], by))


def compute_diversity(structure_table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    groups = structure_table.assign(weighted=structure_table["similarity"] * structure_table["runs"]).groupby(
        keys, sort=False, dropna=False
    )
    table = groups.agg(
        models=("runs", "sum"), structures=("runs", "size"), commonest_share=("share", "max"), total=("weighted", "sum")
    )
    # Exclude each run's similarity to itself.
    others = (table["models"] - 1).where(table["models"] > 1)
    table["similarity"] = ((table.pop("total") - 1) / others).clip(0, 1)
    return table.reset_index()


def recovery(results: ResultTables, by: By = ()) -> pd.DataFrame:
    """Measure how often runs find exactly the true terms, on the problems where those are known.

    Parameters
    ----------
    by : str or list of str, default ()
        Additional grouping columns: any setting, `seed`, `problem` or `family`.

    Returns
    -------
    pandas.DataFrame
        For each algorithm, and each `noise_model` if there are several: `recovered`, `rate` with its interval,
        and the mean numbers of missing and spurious terms.
    """
    keys = resolve_group_keys(results, list_method_columns(results.current_problems), by)
    runs = read_runs(results, [*keys, "family", "recovered", "missing_terms", "spurious_terms"])
    for kind in ("missing", "spurious"):
        runs[kind] = runs.pop(f"{kind}_terms").list.len().astype(float)
    # A model that is not a polynomial has no terms, and nor has a failed run of its estimator.
    has_terms = runs["recovered"].notna().groupby(runs["algorithm"]).transform("any")
    has_terms |= runs["algorithm"].isin(results.list_search_names())
    grouped = RunGroups(runs[runs["family"].isin(list(get_true_terms_by_family(results))) & has_terms], keys)
    table = grouped.compute_rates(grouped.runs["recovered"].fillna(False), "recovered")
    for kind in ("missing", "spurious"):
        table[f"mean_{kind}_terms"] = grouped.runs[kind].groupby(grouped.runs["group"]).mean()
    return table.drop(columns=[] if "reference" in keys else "reference")


def _compute_mean_jaccard(lists: pd.Series, weights: np.ndarray) -> np.ndarray:
    row_indices, terms = flatten_lists(lists)
    columns, distinct = pd.factorize(terms)
    members = np.zeros((len(lists), len(distinct)))
    members[row_indices, columns] = 1
    sizes, means = members.sum(axis=1), []
    for start in range(0, len(members), STRUCTURE_BATCH_SIZE):
        batch = slice(start, start + STRUCTURE_BATCH_SIZE)
        shared = members[batch] @ members.T
        means.append(shared / (sizes[batch, None] + sizes - shared) @ weights)
    return np.concatenate(means)


def describe_scaled_exclusions(results: ResultTables) -> str | None:
    """Return a message naming the problems that recovery omits because they are scaled, or None."""
    known = results.current_problems.dropna(subset="true_terms")
    scaled = known[~known["family"].isin(list(get_true_terms_by_family(results)))]
    if scaled.empty:
        return None
    problems = f"{format_count(len(scaled), 'problem')} with {' or '.join(scaled['preprocessing'].unique())}"
    return f"Recovery leaves out the {problems}, because scaling changes which terms are true."
