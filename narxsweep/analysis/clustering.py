"""The variance of a mean over runs, by one-way stratified clustering, as for a survey (Korn and Graubard, 1999).

A cluster is the largest unit that a group of runs repeats:

1. the data set, if there are at least `MIN_CLUSTERS` of them, and none has as many realisations;
2. otherwise the realisation, for data sets that have several;
3. otherwise the random stream, with the data as a fixed stratum.

The number of seeds has no influence on this choice. Every interval and test in this package uses this estimate.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from narxsweep.utils.arrays import Floats, Ints

MIN_CLUSTERS = 5  # the usual minimum number of levels for a random effect
SAMPLING_COLUMNS = ["data_set", "realisation", "record", "stream"]  # integer codes; a record is one realised data set
_DATA_SET, _REALISATION, _STREAM = range(3)


class Variance(NamedTuple):
    value: np.ndarray
    degrees_of_freedom: np.ndarray


def combine_codes(first: Ints, second: Ints) -> Ints:
    """Return a code from 0 up for each distinct pair, in order of appearance."""
    pairs = first.astype(np.int64) * (int(second.max(initial=0)) + 1) + second
    is_start = np.append(True, pairs[1:] != pairs[:-1])[: len(pairs)]
    if np.count_nonzero(is_start) > len(pairs) // 8:
        return pd.factorize(pairs)[0]
    starts = np.flatnonzero(is_start)  # in the plan's order most codes come in long runs, which are hashed once
    return np.repeat(pd.factorize(pairs[starts])[0], np.diff(starts, append=len(pairs)))


def get_parents(children: Ints, parents: Ints) -> Ints:
    """Return the parent's code for each code of `children`, which are nested in `parents`."""
    parent_codes = np.zeros(children.max(initial=-1) + 1, dtype=np.int64)
    parent_codes[children] = parents
    return parent_codes


def count_distinct(values: Ints, groups: Ints, group_count: int = 0) -> Ints:
    return np.bincount(get_parents(combine_codes(groups, values), groups), minlength=group_count)


def divide_safely(numerator: np.ndarray, denominator: np.ndarray, default: float | Floats = np.nan) -> Floats:
    return np.where(denominator > 0, numerator / np.where(denominator > 0, denominator, 1), default)


@dataclass
class Clustering:
    """Runs in `count` groups. Each array has an entry for each run, and a group's `weights` sum to 1.

    A cluster or a stratum has the same code in every group.
    """

    groups: Ints
    count: int
    weights: Floats
    clusters: Ints
    strata: Ints

    @classmethod
    def from_runs(cls, runs: Any, groups: Ints, count: int, weights: Floats) -> Clustering:
        """Choose each group's clusters. `runs` maps each of `SAMPLING_COLUMNS` to an array."""
        data_sets, realisations, records, streams = (np.asarray(runs[name]) for name in SAMPLING_COLUMNS)
        cells = combine_codes(groups, data_sets)
        realisation_counts, cell_groups = count_distinct(realisations, cells), get_parents(cells, groups)
        has_many_data_sets = np.bincount(cell_groups, minlength=count) >= MIN_CLUSTERS
        has_many_realisations = np.bincount(cell_groups, realisation_counts >= MIN_CLUSTERS, count) > 0
        levels = np.where(realisation_counts > 1, _REALISATION, _STREAM)
        levels = np.where((has_many_data_sets & ~has_many_realisations)[cell_groups], _DATA_SET, levels)[cells]
        clusters = combine_codes(levels, np.choose(levels, [data_sets, realisations, streams]))
        strata = np.where(levels == _STREAM, _STREAM + records, levels) + 1
        # A stratum with one cluster has no variance of its own, so all such strata are collapsed into one.
        nested = combine_codes(groups, strata)
        strata[count_distinct(clusters, nested)[nested] == 1] = 0
        return cls(groups, count, weights, clusters, strata)

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.groups, minlength=self.count)

    @cached_property
    def cluster_counts(self) -> Floats:
        """Kish's effective number of clusters in each group, which for equal weights is their number."""
        squares = np.bincount(self._group_clusters, self.weights) ** 2
        totals = np.bincount(get_parents(self._group_clusters, self.groups), squares, self.count)
        return divide_safely(np.ones(self.count), totals, 0).round(9)

    def compute_means(self, values: Floats) -> Floats:
        return np.where(self.sizes > 0, np.bincount(self.groups, self.weights * values, self.count), np.nan)

    def compute_trials(self, values: Floats) -> Floats:
        """Return Korn and Graubard's (1998) effective sample size, between the numbers of clusters and of runs."""
        spread = self.compute_means(self._center(values, self.groups) ** 2)
        trials = divide_safely(spread, self.compute_variance(values).value, np.inf)
        # Only runs that differ can show that a cluster's runs are independent, so near-unanimous groups gain little.
        min_trials = self.cluster_counts
        max_trials = np.maximum(np.minimum(self.sizes, min_trials * (1 + self.sizes * spread)), min_trials)
        return np.where(min_trials > 1, np.clip(trials, min_trials, max_trials), min_trials)

    def compute_variance(self, values: Floats) -> Variance:
        """Return the variance of each group's mean."""
        return _sum_strata(
            self._compute_scores(values), self._group_clusters, self._group_strata, self.groups, self.count
        )

    def compute_difference_variance(self, values: Floats) -> Variance:
        """Return the variance of the difference between the means of groups 0 and 1, 2 and 3, and so on.

        What both sides share cancels within each cluster, which pairs the comparison.
        """
        scores, pairs, pair_count = self._compute_scores(values), self.groups // 2, self.count // 2
        clusters, strata = combine_codes(pairs, self.clusters), combine_codes(pairs, self.strata)
        paired = _sum_strata((1 - 2 * (self.groups % 2)) * scores, clusters, strata, pairs, pair_count)
        welch = _sum_strata(scores, self._group_clusters, self._group_strata, pairs, pair_count)
        return Variance(paired.value, np.minimum(paired.degrees_of_freedom, welch.degrees_of_freedom))

    @cached_property
    def _group_clusters(self) -> Ints:
        return combine_codes(self.groups, self.clusters)

    @cached_property
    def _group_strata(self) -> Ints:
        return combine_codes(self.groups, self.strata)

    def _center(self, values: Floats, codes: Ints) -> Floats:
        """Subtract the weighted mean of each code. Values that are all equal give exactly zero."""
        means = divide_safely(np.bincount(codes, self.weights * values), np.bincount(codes, self.weights))[codes]
        return np.where(np.isclose(values, means, rtol=1e-9, atol=0), 0, values - means)

    def _compute_scores(self, values: Floats) -> Floats:
        sizes = np.bincount(get_parents(self._group_clusters, self._group_strata))
        correction = np.sqrt(divide_safely(sizes, sizes - 1, 0))
        return self.weights * self._center(values, self._group_strata) * correction[self._group_strata]


def _sum_strata(scores: Floats, clusters: Ints, strata: Ints, groups: Ints, count: int) -> Variance:
    """Sum the squared cluster totals for each group, with Satterthwaite's degrees of freedom over its strata."""
    cluster_strata, stratum_groups = get_parents(clusters, strata), get_parents(strata, groups)
    variances = np.bincount(cluster_strata, np.bincount(clusters, scores) ** 2)
    degrees_of_freedom = np.bincount(cluster_strata) - 1
    value = np.bincount(stratum_groups, variances, count)
    spread = np.bincount(stratum_groups, divide_safely(variances**2, degrees_of_freedom, 0), count)
    return Variance(
        value, divide_safely(value**2, spread, np.bincount(stratum_groups, degrees_of_freedom, count).astype(float))
    )
