"""Pairwise significance tests and effect sizes."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from narxsweep.analysis.clustering import (
    MIN_CLUSTERS,
    SAMPLING_COLUMNS,
    Clustering,
    combine_codes,
    count_distinct,
    divide_safely,
    get_parents,
)
from narxsweep.analysis.groups import By, encode_groups
from narxsweep.analysis.intervals import (
    NORMAL_QUANTILE,
    SIGNIFICANCE,
    adjust_holm,
    compute_t_quantile,
    compute_two_sided_p,
)
from narxsweep.analysis.measures import ComparisonSample, read_comparison_sample
from narxsweep.analysis.tables import ResultTables
from narxsweep.errors import create_unknown_name_error
from narxsweep.utils.arrays import Floats, Ints

SCALES = ("mean", "rank")
_NUMERIC_COLUMNS = ["trials", "rival_trials", "value", "rival_value", "difference", "difference_low", "difference_high"]
_NUMERIC_COLUMNS += ["effect", "p"]


def compare(
    results: ResultTables,
    by: By = (),
    *,
    measure: str | None = None,
    competitor: By = "algorithm",
    pooled: bool = False,
    scale: str | None = None,
    higher_is_better: bool | None = None,
) -> pd.DataFrame:
    """Test each pair of competitors, on the problems that both were run on.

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
    pooled : bool, default False
        Whether to compare over all problems together, and not family by family.
    scale : {"mean", "rank"} or None, default None
        For numbers: `mean` compares means, and `rank` how often one side's value is the higher. By default counts
        are compared by mean, and other numbers by rank.
    higher_is_better : bool or None, default None
        By default true is better than false, and a lower number better than a higher.

    Returns
    -------
    pandas.DataFrame
        For each pair: both sides' values; their `difference`, with its 95 % interval `difference_low` to
        `difference_high`; the `effect`, the probability of beating the rival; `p`; `p_holm`, corrected for all
        tests in the table; and the `better` side, where `p_holm` is under 0.05.
    """
    if scale not in (None, *SCALES):
        raise create_unknown_name_error("scale", str(scale), SCALES)
    sample = read_comparison_sample(results, measure, competitor, [] if pooled else ["family"], by, higher_is_better)
    return compare_competitors(sample, scale)


def compare_competitors(sample: ComparisonSample, scale: str | None = None, control: int | None = None) -> pd.DataFrame:
    """Test every pair, or each competitor against `control`, an index in order of first appearance."""
    runs, name = sample.runs, sample.competitor
    scale = "rate" if sample.is_rate else scale or ("mean" if sample.is_mean_suitable else "rank")
    blocks, sides = encode_groups(runs, sample.keys), encode_groups(runs, [name])
    members = runs.groupby(sides).indices
    pairs = combinations(members, 2) if control is None else ((side, control) for side in members if side != control)
    arrays = {key: runs[key].to_numpy() for key in ("value", "pairing", *SAMPLING_COLUMNS)} | {"block": blocks}
    tests = [
        pd.DataFrame(np.empty((0, len(_NUMERIC_COLUMNS) + 3)), columns=["block", "row", "rival_row", *_NUMERIC_COLUMNS])
    ]
    for first, second in pairs:
        rows = np.concatenate([members[first], members[second]])
        pair_runs = {key: values[rows] for key, values in arrays.items()} | {
            "side": (sides[rows] == second).astype(int)
        }
        tests.append(_test_pair(pair_runs, scale).assign(row=members[first][0], rival_row=members[second][0]))
    statistics = pd.concat(tests).sort_values("block", kind="stable").reset_index(drop=True)
    row_of_block = get_parents(blocks, np.arange(len(runs)))
    table = runs[sample.keys].iloc[row_of_block[statistics["block"].to_numpy(dtype=int)]].reset_index(drop=True)
    table[name] = runs[name].array.take(statistics["row"].to_numpy(dtype=int))
    table["rival"] = runs[name].array.take(statistics["rival_row"].to_numpy(dtype=int))
    table[_NUMERIC_COLUMNS] = statistics[_NUMERIC_COLUMNS]
    table.insert(table.columns.get_loc("difference"), "scale", scale)
    if not sample.higher_is_better:
        table["effect"] = 1 - table["effect"]
    table["p_holm"] = adjust_holm(table["p"].to_numpy(dtype=float))
    winner = table[name].where((table["difference"] > 0) == sample.higher_is_better, table["rival"])
    return table.assign(better=winner.where(table["p_holm"] < SIGNIFICANCE))


def _test_pair(runs: dict[str, Any], scale: str) -> pd.DataFrame:
    """Return one row for each block in which both sides have runs."""
    runs = _select_shared_problems(runs)
    blocks, distinct = pd.factorize(runs["block"])
    groups, problems, values = 2 * blocks + runs["side"], combine_codes(blocks, runs["pairing"]), runs["value"]
    # Every problem has the same weight on both sides, so unequal numbers of runs cannot bias the comparison.
    cells = 2 * problems + runs["side"]
    weights = 1 / np.bincount(cells)[cells]
    weights /= np.bincount(groups, weights)[groups]
    clustering = Clustering.from_runs(runs, groups, 2 * len(distinct), weights)
    dominance = _compute_dominance(values, problems, runs["side"])
    test_values = dominance if scale == "rank" else np.where(np.isfinite(values), values, np.nan)
    means, trials = clustering.compute_means(test_values), clustering.compute_trials(test_values)
    difference, sample_size = means[::2] - means[1::2], _get_sample_size(clustering, trials, runs["stream"])
    variance, degrees_of_freedom = clustering.compute_difference_variance(test_values)
    # Agresti and Min's (2005) adjustment adds half a trial won, half a trial lost and one tied. Without it, rates
    # near 0 or 1 and unanimous runs would have no standard error.
    steps = np.where(variance <= (1e-9 * difference) ** 2, np.abs(difference), 0) if scale == "mean" else 1
    shrinkage = np.where(np.greater(steps, 0), sample_size / (sample_size + 2), 1)
    added_variance = (np.square(steps) + 2 * shrinkage * difference**2) / (sample_size + 2) ** 2 * np.greater(steps, 0)
    centre, min_trials = shrinkage * difference, np.minimum(trials[::2], trials[1::2])
    error = np.where(min_trials > 1, np.sqrt(shrinkage**2 * variance + added_variance), np.nan)
    half_width = compute_t_quantile(degrees_of_freedom) * error
    low, high = np.minimum(centre - half_width, difference), np.maximum(centre + half_width, difference)
    if scale != "mean":
        low, high = _widen_for_unseen_clusters(low, high, difference, min_trials)
    reported_values = (
        pd.Series(values).groupby(groups).median().to_numpy() if scale == "rank" else clustering.compute_means(values)
    )
    numbers = [trials[::2], trials[1::2], reported_values[::2], reported_values[1::2], difference, low, high]
    numbers += [0.5 + clustering.compute_means(dominance)[::2]]
    numbers += [compute_two_sided_p(divide_safely(centre, error, 0 * error), degrees_of_freedom)]
    return pd.DataFrame({"block": distinct, **dict(zip(_NUMERIC_COLUMNS, numbers, strict=True))})


def _get_sample_size(clustering: Clustering, trials: Floats, streams: Ints) -> Floats:
    """Return the number of trials to which the adjustment's two are added, for each pair of sides.

    It is the number of independent streams, so the adjustment vanishes as seeds are added. Fewer than `MIN_CLUSTERS`
    clusters can agree by chance, so there the streams count only as far as either side shows them to be independent.
    """
    stream_counts = count_distinct(streams, clustering.groups, clustering.count).astype(float)
    independence = (trials / stream_counts).reshape(-1, 2).max(axis=1)
    has_enough = clustering.cluster_counts.reshape(-1, 2).min(axis=1) >= MIN_CLUSTERS
    return stream_counts.reshape(-1, 2).min(axis=1) * np.maximum(independence, has_enough)


def _widen_for_unseen_clusters(low: Floats, high: Floats, difference: Floats, trials: Floats) -> tuple[Floats, Floats]:
    """Allow for the share of clusters with another outcome that Wilson's interval cannot exclude.

    An interval that excludes zero still does, so it agrees with the p-value.
    """
    unseen_share = NORMAL_QUANTILE**2 / (trials + NORMAL_QUANTILE**2)
    low = np.minimum(low, (1 - unseen_share) * difference - unseen_share * (low <= 0))
    high = np.maximum(high, (1 - unseen_share) * difference + unseen_share * (high >= 0))
    return np.maximum(low, -1), np.minimum(high, 1)


def _select_shared_problems(runs: dict[str, Any]) -> dict[str, Any]:
    """Return the runs on problems that both sides have. In a block with none, all problems are pooled as one."""

    def is_on_both_sides(labels: Ints) -> np.ndarray:
        share = np.bincount(labels, runs["side"])[labels] / np.bincount(labels)[labels]
        return (share > 0) & (share < 1)

    shared = is_on_both_sides(combine_codes(runs["block"], runs["pairing"]))
    paired = np.bincount(runs["block"], shared)[runs["block"]] > 0
    keep_mask = shared | (~paired & is_on_both_sides(runs["block"]))
    return {key: values[keep_mask] for key, values in (runs | {"pairing": runs["pairing"] * paired}).items()}


def _compute_dominance(values: Floats, problems: Ints, sides: Ints) -> Floats:
    """Return a score for each run, whose means on the two sides differ by Cliff's delta within problems.

    Delta is P(value > other side's value) - P(value < other side's value). The scores are Brunner and Munzel's
    placements, minus half of their problem's delta, which both sides would otherwise count in full.
    """
    cells, ranked = 2 * problems + sides, pd.Series(values)
    sizes = np.bincount(cells)
    rivals_below = ranked.groupby(problems).rank().to_numpy() - ranked.groupby(cells).rank().to_numpy()
    placements = 2 * rivals_below / sizes[cells ^ 1] - 1
    return placements - (np.bincount(cells, placements) / sizes)[cells] / 2
