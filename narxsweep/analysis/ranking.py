"""Competitors ranked across data sets, after Demšar (2006)."""

from functools import cache
from itertools import permutations

import numpy as np
import pandas as pd

from narxsweep.analysis.consistency import get_gaps
from narxsweep.analysis.groups import By, encode_groups, resolve_group_keys
from narxsweep.analysis.intervals import SIGNIFICANCE
from narxsweep.analysis.labels import DATA_SET_KEYS
from narxsweep.analysis.measures import read_comparison_sample, resolve_measure
from narxsweep.analysis.tables import ResultTables
from narxsweep.utils.arrays import Ints

MAX_PERMUTED_BLOCKS = 30
MAX_ENUMERATED_COMPETITORS = 8
MAX_ENUMERATED_SUMS = 500_000
RANDOM_PERMUTATIONS = 20_000
_COLUMNS = ["mean_rank", "blocks", "p", "critical_difference"]


def ranks(
    results: ResultTables,
    by: By = (),
    *,
    measure: str | None = None,
    competitor: By = "algorithm",
    blocks: By | None = None,
    higher_is_better: bool | None = None,
) -> pd.DataFrame:
    """Rank the competitors across data sets.

    Competitors are ranked on each problem that they all ran on; equal success rates are ordered by the median gap.
    Problems on one data set are not independent, so by default each data set is one block, in which competitors are
    ranked by their mean rank.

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
    blocks : str, list of str or None, default None
        The columns that identify independent blocks; by default each data set is one.
    higher_is_better : bool or None, default None
        By default true is better than false, and a lower number better than a higher.

    Returns
    -------
    pandas.DataFrame
        Each competitor's `mean_rank` (1 is best), Friedman's `p` and Nemenyi's `critical_difference`.
    """
    measure = resolve_measure(measure, competitor)
    data_set = [key for key in DATA_SET_KEYS if key in results.columns]
    block_keys = resolve_group_keys(results, [], data_set if blocks is None else blocks)
    by_problem = bool({"problem", "problem_id"} & set(block_keys))
    tie_break = ["gap"] if measure == "success" else []
    sample = read_comparison_sample(results, measure, competitor, [], by, higher_is_better, [*block_keys, *tie_break])
    runs, name = sample.runs, sample.competitor
    cell_codes = encode_groups(runs, [*sample.keys, "pairing", name])
    cells = runs[~pd.Series(cell_codes).duplicated()].reset_index(drop=True)
    values = runs["value"].groupby(cell_codes).agg("mean" if sample.is_mean_suitable else "median")
    losses = pd.DataFrame({"loss": -values if sample.higher_is_better else values})
    if tie_break:
        losses["gap"] = get_gaps(runs).groupby(cell_codes).median()
    cells["ordering"] = losses.groupby(list(losses)).ngroup()
    cells["block"] = (
        cells["pairing"] if by_problem else encode_groups(cells, [key for key in block_keys if key != name])
    )
    cells["block"] = cells.groupby("pairing")["block"].transform("first")
    tables = []
    for _, part in cells.groupby(encode_groups(cells, sample.keys)):
        orderings = part.pivot(index=["block", "pairing"], columns=name, values="ordering").dropna()
        if len(orderings):
            table = run_friedman_test(orderings.rank(axis=1).groupby("block").mean()).rename_axis(name).reset_index()
            tables.append(part[sample.keys].iloc[:1].merge(table, how="cross") if sample.keys else table)
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=[*sample.keys, name, *_COLUMNS])


def run_friedman_test(losses: pd.DataFrame) -> pd.DataFrame:
    """Return Friedman's test as one row per competitor, best first. `losses` is blocks by competitors."""
    ranked = losses.rank(axis=1)
    n, k = ranked.shape
    p = difference = np.nan
    if n > 1 and k > 1:
        p = _compute_friedman_p((2 * ranked.to_numpy()).astype(np.int64))  # doubled, so that tied ranks are integers
        difference = _compute_range_quantile(k) * np.sqrt(k * (k + 1) / (12 * n))
    means = ranked.mean().sort_values(kind="stable")
    return pd.DataFrame(dict(zip(_COLUMNS, [means, n, p, difference], strict=True)))


def _compute_friedman_p(ranked: Ints) -> float:
    """Return the probability of rank sums at least this dispersed, under random permutation within blocks."""
    from scipy.stats import binomtest, friedmanchisquare

    ranked = ranked[np.ptp(ranked, axis=1) > 0]  # a fully tied block carries no information
    n, k = ranked.shape
    if n == 0:
        return 1.0
    if k == 2:
        return float(binomtest(int((ranked[:, 0] < ranked[:, 1]).sum()), n).pvalue)
    if n > MAX_PERMUTED_BLOCKS:
        return float(friedmanchisquare(*ranked.T).pvalue)
    observed = (ranked.sum(axis=0) ** 2).sum()
    if exact := _enumerate_rank_sums(tuple(sorted(map(tuple, np.sort(ranked))))):
        return min(float(exact[1][exact[0] >= observed].sum()), 1.0)
    rng = np.random.default_rng(0)
    sums = np.sum([rng.permuted(np.tile(block, (RANDOM_PERMUTATIONS, 1)), axis=1) for block in ranked], axis=0)
    return float((1 + ((sums**2).sum(axis=1) >= observed).sum()) / (1 + RANDOM_PERMUTATIONS))


@cache
def _enumerate_rank_sums(blocks: tuple[tuple[int, ...], ...]) -> tuple[np.ndarray, np.ndarray] | None:
    """Return each possible sum of squared rank sums and its probability, or None if there are too many."""
    if len(blocks[0]) > MAX_ENUMERATED_COMPETITORS:
        return None
    sums, probabilities = np.array(blocks[:1]), np.ones(1)
    for block in blocks[1:]:
        orders = np.array(sorted(set(permutations(block))))
        if len(sums) * len(orders) > MAX_ENUMERATED_SUMS:
            return None
        # The statistic is invariant to the order of competitors, so equal sorted sums are merged.
        extended_sums = np.sort((sums[:, None] + orders).reshape(-1, len(block)))
        merged = encode_groups(pd.DataFrame(extended_sums), range(len(block)))
        sums = extended_sums[np.unique(merged, return_index=True)[1]]
        probabilities = np.bincount(merged, np.repeat(probabilities / len(orders), len(orders))).astype(float)
    return (sums**2).sum(axis=1), probabilities


@cache
def _compute_range_quantile(n_competitors: int) -> float:
    from scipy.stats import studentized_range

    return float(studentized_range.ppf(1 - SIGNIFICANCE, n_competitors, np.inf))
