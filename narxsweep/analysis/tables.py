"""A results directory as data frames, with success measured against each problem's reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from narxsweep.analysis.front_measures import (
    FRONT_COLUMNS,
    FRONT_MEASURES,
    compute_front_measures,
    compute_reference_fronts,
)
from narxsweep.analysis.labels import is_task_only, make_family_labels, make_problem_labels
from narxsweep.errors import NarxsweepError, create_unknown_name_error
from narxsweep.sweep.storage import current_runs
from narxsweep.sweep.storage.location import Location
from narxsweep.sweep.storage.reading import StoredTables
from narxsweep.sweep.storage.recovery import infer_tags
from narxsweep.sweep.storage.schema import FAILED, PROBLEM_IDENTITY, defines_problem, is_algorithm_setting
from narxsweep.sweep.storage.sweep_record import SweepRecord
from narxsweep.utils.text import format_count
from narxsweep.utils.tolerances import SUCCESS_TOLERANCE

_KEYS = ["problem_id", "algorithm", "variant_id", "seed"]
_DERIVED = ["success", "gap", "superseded", *FRONT_MEASURES]
_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
_CACHED_COLUMNS = {*_KEYS, "status", "cost", "evaluations", "evaluations_to_best"}  # every statistic reads these


@dataclass
class _RunCache:
    """`rows` indexes the stored rows of one listing of the parts, and `columns` are in that order."""

    n_listings: int
    rows: np.ndarray
    columns: dict[Any, pd.Series]


class ResultTables:
    """The rows of a results directory, or only those of one sweep into it."""

    has_short_labels = False
    _cache = _RunCache(0, np.empty(0), {})

    def __init__(self, directory: Location, only: SweepRecord | None = None) -> None:
        self.directory, self._only = directory, only
        self._stored = StoredTables(directory)
        self.sweeps = [only] if only else self._stored.sweeps
        self.columns = [name for name in self._stored.run_schema.names if name != "variant_config"] + _DERIVED

    def __repr__(self) -> str:
        algorithms = ", ".join(self.missing["algorithm"].unique())
        runs, problems = (
            format_count(len(self.select(["seed"])), "run"),
            format_count(len(self.current_problems), "problem"),
        )
        return f"<{type(self).__name__} in {self.directory}: {runs} of {algorithms} on {problems}>"

    @property
    def name(self) -> str:
        return self.sweeps[-1].name

    @property
    def problem_settings(self) -> list[str]:
        """The columns that define a problem."""
        return list(filter(defines_problem, self.columns))

    @property
    def algorithm_settings(self) -> list[str]:
        return list(filter(is_algorithm_setting, self.columns))

    @cached_property
    def runs(self) -> pd.DataFrame:
        """Every run, with `success`, `gap` (its cost over the reference's, less 1), `superseded`, and its front's
        `hypervolume` and `front_share`.
        """
        return self.select(self.columns, superseded=True)

    def select(self, columns: Sequence[str], *, superseded: bool = False) -> pd.DataFrame:
        """Read some columns of the runs, which takes far less memory than `runs`.

        Parameters
        ----------
        columns : list of str
            Names from the attribute `columns`.
        superseded : bool, default False
            Whether to include the runs that a later sweep has superseded.

        Returns
        -------
        pandas.DataFrame
            One row for each run, in the plan's order.
        """
        for column in columns:
            if column not in self.columns:
                raise create_unknown_name_error("column", column, self.columns)
        series = self._read_columns(list(dict.fromkeys(columns)))
        ordered = sorted(series, key=lambda name: _DERIVED.index(name) + 1 if name in _DERIVED else 0)
        is_superseded = self._cache.columns["superseded"]
        frame = pd.DataFrame({name: series[name] for name in ordered}, index=is_superseded.index, copy=False)
        if superseded or self._only or not is_superseded.any():
            return frame
        return frame[~is_superseded].reset_index(drop=True)

    def _read_columns(self, names: list[str]) -> dict[str, pd.Series]:
        """Return columns of all the runs in scope. If a writer compacts the parts meanwhile, they are read again."""
        while True:
            if self._cache.n_listings != self._stored.n_listings:
                self._index_runs()
            release_memory()
            cache = self._cache
            references = self.reference_fronts if set(FRONT_MEASURES) & set(names) else None
            unread = [name for name in names if name not in cache.columns and name not in _DERIVED]
            table = self._stored.read_runs(
                list(dict.fromkeys([*unread, *(() if references is None else FRONT_COLUMNS)]))
            )
            if cache.n_listings == self._stored.n_listings:
                break
        series, stored = dict(cache.columns), {name: table[name] for name in unread}
        if references is not None:
            measures = compute_front_measures(table, references)
            series |= {name: pd.Series(np.asarray(values)[cache.rows]) for name, values in measures.items()}
        del table  # each column is then freed as soon as its sorted copy exists
        for name in unread:
            release_memory()
            column = pa.chunked_array([stored.pop(name).combine_chunks()])  # take() would hold a third copy
            release_memory()
            series[name] = _to_series(column.take(cache.rows))
            del column
        release_memory()
        cache.columns |= {name: series[name] for name in unread if name in _CACHED_COLUMNS}
        return {name: series[name].copy(deep=False) for name in names}

    def _index_runs(self) -> None:
        """Find the runs in scope, in the plan's order, and compute their derived columns."""
        keys = self._stored.read_runs([*_KEYS, "cost"]).to_pandas(strings_to_categorical=True)
        keys["superseded"] = ~current_runs.is_current(keys, self.sweeps)
        # A sweep that is still running may have beaten the best cost known when the references were read.
        best = keys.groupby("problem_id", observed=True)["cost"].transform("min")
        keys["gap"] = keys["cost"] / self._get_reference_costs(keys["problem_id"], best) - 1
        keys["success"] = keys["gap"] <= SUCCESS_TOLERANCE
        if len(task_ids := self._problem_rows.filter(pc.is_null(self._problem_rows["criterion"]))["problem_id"]):
            keys["success"] = keys["success"].astype("boolean").mask(keys["problem_id"].isin(task_ids.to_pylist()))
        rows = np.lexsort(
            [keys["seed"], self._get_plan_order(keys, "variant_id"), self._get_plan_order(keys, "problem_id")]
        )
        if self._only:
            rows = rows[current_runs.is_in_plan(keys, self._only).to_numpy()[rows]]
        columns = dict(keys.filter(_DERIVED).iloc[rows].reset_index(drop=True).items())
        self._cache = _RunCache(self._stored.n_listings, rows, columns)

    @cached_property
    def problems(self) -> pd.DataFrame:
        """One row for each problem. `reference` says whether `optimum` is `certified`, `proved to` some size of model,
        or only the `best known`.
        """
        labels = [column for column in self.columns if column in PROBLEM_IDENTITY or defines_problem(column)]
        rows = self._problem_rows
        problems = pd.DataFrame({name: _to_series(rows[name]) for name in rows.column_names if name != "config"})
        runs = self._stored.read_runs(["problem_id", "cost", "score"]).to_pandas()
        if absent := set(runs["problem_id"].unique()) - set(
            problems["problem_id"]
        ):  # their reference is not stored yet
            run_labels = (
                self._stored.read_runs(labels).to_pandas(types_mapper=_NULLABLE.get).drop_duplicates("problem_id")
            )
            problems = pd.concat([problems, run_labels[run_labels["problem_id"].isin(absent)]], ignore_index=True)
        problems["certified"] = problems["certified"].fillna(False).astype(bool)
        best = (
            runs.groupby("problem_id")[["cost", "score"]].min().reindex(problems["problem_id"]).set_axis(problems.index)
        )
        reference = self._get_reference_costs(problems["problem_id"], best["cost"])
        beaten = best["cost"].notna() & ~(problems["optimum_cost"] <= reference * (1 + SUCCESS_TOLERANCE))
        problems["optimum_cost"] = problems["optimum_cost"].mask(beaten, best["cost"])
        problems["optimum"] = problems["optimum"].mask(beaten, best["score"])
        # A proof that does not reach the reference model's size is not reported.
        proved, optimal_sizes = (
            problems[name].to_numpy(float, na_value=0) for name in ("proved_size", "optimal_n_terms")
        )
        problems["proved_to"] = np.where(proved >= optimal_sizes, proved, 0).astype(np.int32)
        problems["reference"] = make_reference_labels(problems["certified"], problems["proved_to"])
        problems.loc[is_task_only(problems), "reference"] = "none"
        problems["reference_beaten"] = beaten
        problems["superseded"] = ~problems["problem_id"].isin(self.missing["problem_id"])
        problems = problems[~problems["superseded"]] if self._only else problems
        problems.insert(1, "problem", make_problem_labels(problems))
        problems.insert(2, "family", make_family_labels(problems))
        return problems.iloc[np.argsort(self._get_plan_order(problems, "problem_id"), kind="stable")].reset_index(
            drop=True
        )

    @cached_property
    def current_problems(self) -> pd.DataFrame:
        """The problems that no later sweep has superseded."""
        return self.problems[~self.problems["superseded"]]

    @cached_property
    def reference_fronts(self) -> pd.DataFrame:
        """For each problem and compared size, the logarithm of the minimum known error up to that size."""
        return compute_reference_fronts(self._problem_rows, self._stored.read_runs(FRONT_COLUMNS))

    @cached_property
    def missing(self) -> pd.DataFrame:
        """For every current problem and algorithm, the number of planned runs that have no row."""
        return current_runs.count_missing_runs(self._keys, self.sweeps)

    @cached_property
    def n_superseded(self) -> int:
        """Stored runs that a later sweep has superseded, and that no statistic uses."""
        return int((~current_runs.is_current(self._keys, self._stored.sweeps)).sum())

    def run(self, run_id: str) -> dict[str, Any]:
        """Read one stored run.

        Parameters
        ----------
        run_id : str
            A value of the column `run_id` of `runs`.

        Returns
        -------
        dict
            The run's value in every stored column.
        """
        rows = self._stored.read_runs(run_id=str(run_id)).to_pylist()
        if not rows:
            raise NarxsweepError(f"{self.directory} has no run '{run_id}'. Take an id from the column run_id of runs.")
        return rows[0]

    def problem(self, problem_id: str) -> dict[str, Any]:
        """Read one stored problem.

        Parameters
        ----------
        problem_id : str
            A value of the column `problem_id` of `problems`.

        Returns
        -------
        dict
            The problem's settings, and the outcome of its reference search.
        """
        rows = self._problem_rows.filter(pc.equal(self._problem_rows["problem_id"], str(problem_id))).to_pylist()
        if not any(problem_id in sweep.problems for sweep in self._stored.sweeps) and not rows:
            raise NarxsweepError(
                f"{self.directory} has no problem '{problem_id}'. Take an id from the column problem_id."
            )
        if not rows:
            raise NarxsweepError(
                f"{self.directory} has no row for problem '{problem_id}'. If a sweep stopped early, rerun it."
            )
        return rows[0]

    def best_runs(self, columns: Sequence[str] = ()) -> pd.DataFrame:
        """Return each problem's minimum-cost run, among all stored runs.

        Parameters
        ----------
        columns : list of str, default ()
            Stored columns to return in addition to `run_id` and `cost`.

        Returns
        -------
        pandas.DataFrame
            Indexed by `problem_id`.
        """
        runs = self._stored.read_runs(["problem_id", "run_id", "cost", *columns])
        min_costs = runs.group_by("problem_id").aggregate([("cost", "min")])
        best = runs.join(min_costs, ["problem_id", "cost"], ["problem_id", "cost_min"], join_type="left semi")
        return best.to_pandas().sort_values("run_id").drop_duplicates("problem_id").set_index("problem_id")

    def best_run(self, problem_id: str) -> str | None:
        """Return the run with a lower cost than a problem's uncertified reference search.

        Parameters
        ----------
        problem_id : str
            A value of the column `problem_id` of `problems`.

        Returns
        -------
        str or None
            The id of the run of least cost, or None if no run beat the reference search.
        """
        if not self.problems.loc[self.problems["problem_id"] == problem_id, "reference_beaten"].any():
            return None
        return self.best_runs().loc[problem_id, "run_id"]

    def list_search_names(self) -> list[str]:
        """Return the names of the algorithms of the `polynomial` estimator."""
        return [self.get_display_name(name) for sweep in self.sweeps for name in sweep.config["algorithm"]]

    def list_tagged_algorithms(self, tag: str) -> list[str]:
        """Return the names of the algorithms and estimators whose class has `tag`.

        Parameters
        ----------
        tag : str
            "deterministic" or "ignores_cost".
        """
        in_order = sorted(self.sweeps, key=lambda sweep: sweep.started)
        tags = {
            name: class_tags
            for sweep in in_order
            for name, class_tags in (sweep.tags or infer_tags(sweep.config)).items()
        }
        return [self.get_display_name(name) for name, class_tags in tags.items() if tag in class_tags]

    def get_display_name(self, name: str) -> str:
        """Return the display name of an algorithm, data set or column. Only a `Selection` renames.

        Parameters
        ----------
        name : str
            The stored name.
        """
        return name

    def describe_failures(self) -> str | None:
        """Summarise the failed runs and reference searches.

        Returns
        -------
        str or None
            How many runs and reference searches failed, and the first error; None if none did.
        """
        any_failed = pc.any(pc.equal(self._stored.read_runs(["status"])["status"], FAILED)).as_py()
        runs = self.select(["status", "error"]) if any_failed else self.current_problems.iloc[:0]
        errors = [rows.loc[rows["status"] == FAILED, "error"] for rows in (runs, self.current_problems)]
        if not any(map(len, errors)):
            return None
        counts = [
            format_count(len(messages), kind)
            for messages, kind in zip(errors, ["run", "reference"], strict=True)
            if len(messages)
        ]
        return f"{' and '.join(counts)} failed; rerunning retries them. The first error: {pd.concat(errors).iloc[0]}"

    @property
    def _keys(self) -> pd.DataFrame:
        return self._stored.read_runs(_KEYS).to_pandas()

    @cached_property
    def _problem_rows(self) -> pa.Table:
        return self._stored.read_problems()

    def _get_reference_costs(self, problem_ids: pd.Series, best_of_runs: pd.Series) -> np.ndarray:
        """Return the certified optimum's cost, or else the minimum over the reference search and all runs."""
        stored = self._problem_rows.select(["problem_id", "optimum_cost", "certified"]).to_pandas()
        stored = stored[["optimum_cost", "certified"]].reindex(find_indices(problem_ids, stored["problem_id"]))
        optimum = stored["optimum_cost"].to_numpy(dtype=float)
        return np.where(stored["certified"].eq(True), optimum, np.fmin(optimum, best_of_runs))

    def _get_plan_order(self, rows: pd.DataFrame, column: str) -> np.ndarray:
        planned = (s.problems if column == "problem_id" else s.variants for s in self.sweeps[::-1])
        return find_indices(rows[column], list(dict.fromkeys(key for keys in planned for key in keys)))


def release_memory() -> None:
    """Release Arrow's unused memory to the system, so that NumPy can allocate it."""
    pa.default_memory_pool().release_unused()


def make_reference_labels(certified: Any, sizes: Any) -> list[str]:
    uncertified = (f"proved to {format_count(size, 'term')}" if size else "best known" for size in sizes.tolist())
    return ["certified" if is_certified else name for is_certified, name in zip(certified, uncertified, strict=True)]


def find_indices(ids: pd.Series, known_ids: Sequence[str] | pd.Series) -> np.ndarray:
    """Return each id's index in `known_ids`, or -1. Only distinct ids are looked up, which saves memory."""
    id_codes, distinct = pd.factorize(ids)
    return pd.Index(known_ids, dtype=str).get_indexer(distinct)[id_codes]


def _to_series(column: pa.ChunkedArray) -> pd.Series:
    """Convert `column`. Lists stay in Arrow to save memory; integers and booleans with nulls get nullable dtypes."""
    if pa.types.is_string(column.type):
        return pd.Series(pd.array(column.cast(pa.large_string()), dtype="str"))
    as_list = {column.type: pd.ArrowDtype(column.type)} if pa.types.is_list(column.type) else {}
    return column.to_pandas(types_mapper=(as_list | (_NULLABLE if column.null_count else {})).get)
