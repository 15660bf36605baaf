"""Reading a results directory, even while a sweep writes to it."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from narxsweep.errors import NarxsweepWarning, create_unknown_name_error
from narxsweep.sweep.identity import REFERENCE_REVISION
from narxsweep.sweep.storage.location import Location
from narxsweep.sweep.storage.manifest import read_manifest
from narxsweep.sweep.storage.parts import Part, list_parts, read_parts, read_with_retry
from narxsweep.sweep.storage.result_columns import PROBLEM_RESULT, RUN_RESULT
from narxsweep.sweep.storage.schema import FAILED, POLYNOMIAL, unify_schemas
from narxsweep.sweep.storage.sweep_record import SweepRecord

_KEYS = pa.schema(
    dict.fromkeys(["problem_id", "task_id", "variant_id", "estimator", "criterion", "algorithm"], pa.string())
)
_UNPROVED_VALUES = {"certified": False, "lower_bound": None, "proved_size": None, "front_proved_size": None}


class StoredTables:
    def __init__(self, directory: Location) -> None:
        self.directory = directory
        self.sweeps = read_manifest(directory)
        self._parts: dict[str, list[Part]] = {}
        self.n_listings = 0  # of the runs; while it is unchanged, `read_runs` returns the same rows in the same order
        self._warned: set[Location] = set()
        self.run_schema = self._read_consistently("runs", lambda parts: _build_schema(parts, _KEYS, RUN_RESULT))

    def read_runs(self, columns: Sequence[str] | None = None, run_id: str | None = None) -> pa.Table:
        """Return one row for each stored run, or only for `run_id`, in no particular order."""
        selected_columns = list(self.run_schema.names if columns is None else columns)
        selected_columns += ["problem_id"] * ("task_id" in selected_columns and "problem_id" not in selected_columns)

        def read(parts: list[Part]) -> pa.Table:
            done, failed = ([part for part in parts if part.kind == kind] for kind in ("part", "failed"))
            if run_id is not None:
                done = [part for part in done if pc.any(pc.equal(part.read(["run_id"])["run_id"], run_id)).as_py()]
            table = read_parts(done, self.run_schema, selected_columns)
            if failed:
                ids = read_parts(done, self.run_schema, ["run_id"])["run_id"]
                table = pa.concat_tables(
                    [
                        table,
                        select_unresolved_failures(read_parts(failed, self.run_schema), ids).select(selected_columns),
                    ]
                )
            return table if run_id is None else table.filter(pc.equal(table["run_id"], run_id))

        return self._fill_new_columns(self._read_consistently("runs", read))

    def read_problems(self) -> pa.Table:
        keys = pa.schema(dict.fromkeys(["problem_id", "task_id", "criterion"], pa.string()))
        rows = self._read_consistently(
            "problems", lambda parts: read_parts(parts, _build_schema(parts, keys, PROBLEM_RESULT))
        )
        return self._fill_new_columns(select_best_problem_rows(rows))

    def _fill_new_columns(self, table: pa.Table) -> pa.Table:
        """Fill `estimator` and `task_id` in the rows of formats 1 and 2, which lack them."""
        names = table.column_names
        if "estimator" in names and table["estimator"].null_count:
            table = table.set_column(names.index("estimator"), "estimator", table["estimator"].fill_null(POLYNOMIAL))
        if "task_id" in names and table["task_id"].null_count:
            tasks = {
                key: task for sweep in self.sweeps for key, task in zip(sweep.problems, sweep.task_ids, strict=False)
            }
            indices = pc.index_in(table["problem_id"], pa.array(tasks.keys(), pa.string()))
            planned = pa.array(tasks.values(), pa.string()).take(indices)
            table = table.set_column(names.index("task_id"), "task_id", pc.coalesce(table["task_id"], planned))
        return table

    def _read_consistently[Read](self, name: str, read: Callable[[list[Part]], Read]) -> Read:
        """Call `read` on the cached list of parts; if a writer has compacted some since, list them again."""

        def try_read() -> Read:
            parts = self._parts.pop(name) if name in self._parts else self._list_valid_parts(name)
            result = read(parts)
            self._parts[name] = parts
            return result

        return read_with_retry(self.directory, try_read)

    def _list_valid_parts(self, name: str) -> list[Part]:
        listing = list_parts(self.directory / name)
        self.n_listings += name == "runs"
        for path in set(listing.damaged) - self._warned:
            message = f"{path} is damaged, so its rows count as missing. Rerun the sweep to recompute them."
            warnings.warn(message, NarxsweepWarning, stacklevel=2)
            self._warned.add(path)
        return listing.parts


def find_sweep_record(directory: Location, name: str) -> SweepRecord:
    """Return the latest sweep called `name`, which is its file's name with or without the suffix."""
    latest = {sweep.name: sweep for sweep in read_manifest(directory)}
    if result := latest.get(name) or latest.get(Path(name).stem):
        return result
    raise create_unknown_name_error(f"sweep in {directory}:", name, latest)


def exclude_runs(runs: pa.Table, ids: pa.ChunkedArray) -> pa.Table:
    shared = ids.filter(pc.is_in(ids, value_set=runs["run_id"].combine_chunks()))  # hashes the smaller side
    return runs.filter(pc.invert(pc.is_in(runs["run_id"], value_set=shared.combine_chunks())))


def select_unresolved_failures(failures: pa.Table, done_ids: pa.ChunkedArray) -> pa.Table:
    """Return the last failure of each run that has not succeeded since."""
    return _keep_last_per_key(exclude_runs(failures, done_ids), "run_id")


def select_best_problem_rows(problems: pa.Table) -> pa.Table:
    """Return each problem's best reference, ordered by success, revision, certification and node count.

    A reference of an earlier revision keeps its model, as the best known, but its proof columns are cleared.
    """
    revisions = problems["reference_revision"].fill_null(0)
    sort_keys = [
        pc.not_equal(problems["status"], FAILED),
        revisions,
        problems["certified"],
        problems["reference_nodes"],
    ]
    ranked = pa.table(sort_keys, ["succeeded", "revision", "certified", "nodes"])
    is_trusted = pc.greater_equal(revisions, REFERENCE_REVISION)
    for name in _UNPROVED_VALUES.keys() & problems.column_names:
        claims = pc.if_else(is_trusted, problems[name], _UNPROVED_VALUES[name])
        problems = problems.set_column(problems.column_names.index(name), name, claims)
    order = pc.sort_indices(ranked, [(name, "ascending") for name in ranked.column_names])
    return _keep_last_per_key(problems.take(order), "problem_id")


def _keep_last_per_key(table: pa.Table, key: str) -> pa.Table:
    last = {value: row for row, value in enumerate(table[key].to_pylist())}
    return table.take(np.fromiter(last.values(), dtype=np.int64))


def _build_schema(parts: list[Part], *required_schemas: pa.Schema) -> pa.Schema:
    return unify_schemas([*(part.schema for part in parts), *required_schemas])
