"""Runs in groups, and which of them share a random stream or a realisation of the data.

A *record* is one realisation of a data set. Runs on one record with the same algorithm, settings and seed share a
*stream*, whatever the criterion, preprocessing and budget; so do all runs of a deterministic algorithm on it.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from narxsweep.analysis.clustering import Clustering, combine_codes
from narxsweep.analysis.front_measures import FRONT_MEASURES
from narxsweep.analysis.intervals import compute_clustered_interval
from narxsweep.analysis.labels import DATA_SET_KEYS, REALISATION_SETTINGS, is_task_only
from narxsweep.analysis.tables import ResultTables, find_indices, make_reference_labels, release_memory
from narxsweep.errors import NarxsweepError, create_unknown_name_error
from narxsweep.sweep.storage.schema import DIVERGED, FAILED, OK
from narxsweep.sweep.storage.sweep_record import DETERMINISTIC
from narxsweep.utils.arrays import Floats, Ints

By = str | Sequence[str]

REFERENCE_COLUMNS = ("success", "gap", *FRONT_MEASURES)  # only searches have these
PROBLEM_LABELS = ("problem", "family", "reference")
NON_STREAM_SETTINGS = ("budget", "refine")
_ID_COLUMNS = ("problem_id", "variant_id", "seed")
_FINGERPRINT = ["cost", "evaluations", "evaluations_to_best"]
_STREAMS: WeakKeyDictionary[ResultTables, dict[int, Ints]] = WeakKeyDictionary()


def resolve_group_keys(results: ResultTables, fixed_keys: Sequence[str], by: By) -> list[str]:
    """Return a statistic's `fixed_keys`, followed by the validated columns of `by`."""
    requested = [by] if isinstance(by, str) else list(by)
    valid = ["estimator", "algorithm", *results.algorithm_settings, "seed", *PROBLEM_LABELS, "problem_id", "task_id"]
    valid += results.problem_settings
    for column in requested:
        if column not in valid:
            spellings = str(column).replace(".", "_"), str(column).rpartition(".")[2]
            if stored := next((name for name in spellings if name in valid), None):
                raise NarxsweepError(f"In results, the setting {column} is the column '{stored}'.")
            raise create_unknown_name_error("setting", column, valid)
    return list(dict.fromkeys([*fixed_keys, *requested]))


class RunGroups:
    """The runs that had data, each with a `group` number that indexes `groups`."""

    def __init__(self, runs: pd.DataFrame, keys: Sequence[str]) -> None:
        runs = runs.assign(group=encode_groups(runs, keys))
        self.keys = list(keys)
        self.groups = runs.loc[~runs["group"].duplicated(), self.keys].reset_index(drop=True)
        is_diverged = runs["status"] == DIVERGED
        self._diverged = np.bincount(runs["group"][is_diverged], minlength=len(self.groups))
        self.runs = runs[~is_diverged].reset_index(drop=True) if is_diverged.any() else runs.reset_index(drop=True)

    @classmethod
    def from_results(
        cls, results: ResultTables, fixed_keys: Sequence[str], by: By, columns: Sequence[str] = ()
    ) -> RunGroups:
        keys = resolve_group_keys(results, fixed_keys, by)
        return cls(read_runs(results, [*keys, *columns]), keys)

    @property
    def finished(self) -> pd.DataFrame:
        """The runs that ended with a model."""
        is_ok = self.runs["status"] == OK
        return self.runs if is_ok.all() else self.runs[is_ok]

    def sum_by_group(self, values: Any) -> Floats:
        return np.bincount(self.runs["group"], np.asarray(values, dtype=float), len(self.groups)).astype(float)

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.runs["group"], minlength=len(self.groups))

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each group's keys, reference kind and run counts by status."""
        certified = self.sum_by_group(self.runs["certified"])
        proved = self.runs.groupby("group")["proved_to"].min().reindex(self.groups.index, fill_value=0)
        names = make_reference_labels((certified == self.sizes) & (certified > 0), proved)
        return self.groups.assign(
            reference=np.where((certified > 0) & (certified < self.sizes), "mixed", names),
            runs=self.sizes,
            failed=self.sum_by_group(self.runs["status"] == FAILED).astype(int),
            diverged=self._diverged,
            trials=self.clustering.cluster_counts,
        )

    @cached_property
    def clustering(self) -> Clustering:
        groups = self.runs["group"].to_numpy()
        return Clustering.from_runs(self.runs, groups, len(self.groups), 1 / self.sizes[groups])

    def compute_rates(self, hits: Any, name: str = "successes") -> pd.DataFrame:
        """Return the share of `hits` in each group, with its effective `trials` and its interval."""
        trials = self.clustering.compute_trials(np.asarray(hits, dtype=float))
        table = self.table.assign(trials=trials, **{name: self.sum_by_group(hits).astype(int)})
        table["rate"] = table[name] / table["runs"]
        table["rate_low"], table["rate_high"] = compute_clustered_interval(
            table["rate"].to_numpy(), trials, self.clustering.cluster_counts
        )
        return table

    def add_keys(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return `rows` with the key columns instead of `group`."""
        keys = self.groups.iloc[rows["group"].to_numpy(dtype=int)].reset_index(drop=True)
        return pd.concat([keys, rows.drop(columns="group").reset_index(drop=True)], axis=1)


def encode_groups(rows: pd.DataFrame, keys: Iterable[Any]) -> Ints:
    """Return an integer code for each distinct combination of `keys`, in order of appearance. Null is a value."""
    group_codes = np.zeros(len(rows), dtype=np.int64)
    for key in keys:
        group_codes = combine_codes(group_codes, pd.factorize(rows[key], use_na_sentinel=False)[0])
    return group_codes


def read_runs(results: ResultTables, columns: Sequence[str]) -> pd.DataFrame:
    """Read stored columns and problem labels, with `SAMPLING_COLUMNS`, `certified` and `proved_to`.

    If a column of `REFERENCE_COLUMNS` is requested, only the runs of searches are returned.
    """
    stream_keys = ["variant_id"]
    if set(NON_STREAM_SETTINGS) & set(results.columns):
        stream_keys = ["algorithm", *(name for name in results.algorithm_settings if name not in NON_STREAM_SETTINGS)]
    problems = results.current_problems
    task_ids = problems.loc[is_task_only(problems), "problem_id"]
    fingerprint = _FINGERPRINT + ["mse_free_run_train"] * bool(len(task_ids))
    required = ["problem_id", "algorithm", "variant_id", "seed", "status", *fingerprint, *stream_keys]
    runs = results.select([*required, *(column for column in columns if column not in PROBLEM_LABELS)])
    if len(task_ids) and set(columns) & set(REFERENCE_COLUMNS):
        runs = runs[~runs["problem_id"].isin(task_ids)].reset_index(drop=True)
        runs = runs.astype(dict.fromkeys(runs.filter(["success"]), bool))
    units = {
        "data_set": problems.filter(DATA_SET_KEYS),
        "realisation": problems.filter(REALISATION_SETTINGS),
        "record": problems.filter(regex="^dataset|^preprocessing_resample$"),
    }
    problems = problems.assign(**{name: encode_groups(problems, keys).astype(np.int32) for name, keys in units.items()})
    problem_indices = find_indices(runs["problem_id"], problems["problem_id"])
    for column in (*units, "certified", "proved_to", *(label for label in PROBLEM_LABELS if label in columns)):
        runs[column] = problems[column].array.take(problem_indices)
    # A view's runs change only by growing or by omitting other estimators, so their number identifies them.
    if len(runs) not in (streams := _STREAMS.setdefault(results, {})):
        streams[len(runs)] = _encode_streams(results, runs, stream_keys, fingerprint)
    runs["stream"] = streams[len(runs)]
    runs["status"] = runs["status"].astype("category")
    runs = runs.drop(columns=[name for name in _ID_COLUMNS if name not in columns])
    release_memory()
    return runs


def _encode_streams(results: ResultTables, runs: pd.DataFrame, stream_keys: list[str], fingerprint: list[str]) -> Ints:
    algorithms = encode_groups(runs, ["algorithm"])
    streams = len(runs) + encode_groups(runs, [*stream_keys, "seed"])
    is_tagged = runs["algorithm"].isin(results.list_tagged_algorithms(DETERMINISTIC)).to_numpy()
    deterministic = is_tagged | _detect_seed_independence(runs, algorithms, fingerprint)
    return combine_codes(runs["record"].to_numpy(), np.where(deterministic, algorithms, streams))


def _detect_seed_independence(runs: pd.DataFrame, algorithms: Ints, fingerprint: list[str]) -> np.ndarray:
    """Return True for the runs of algorithms whose `fingerprint` columns are equal for every seed."""
    ok = (runs["status"] == OK).to_numpy()
    cells, outcomes = (
        encode_groups(runs, ["problem_id", "variant_id"])[ok],
        runs[fingerprint].to_numpy(float, na_value=0)[ok],
    )
    repeats = cells[1:] == cells[:-1]  # a variant's seeds are adjacent in plan order
    differs = repeats & (outcomes[1:] != outcomes[:-1]).any(axis=1)
    algorithm_codes = algorithms[ok][1:]
    seed_independent = np.setdiff1d(algorithm_codes[repeats], algorithm_codes[differs])
    return np.isin(algorithms, seed_independent)
