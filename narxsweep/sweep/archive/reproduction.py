"""Computing an archive's runs again, and comparing them with the stored rows."""

import json
import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from narxsweep.errors import NarxsweepError, NarxsweepWarning
from narxsweep.estimators.adapters.base import LibraryEstimator
from narxsweep.search.libraries.optimiser import LibraryOptimiser
from narxsweep.sweep import identity, replay
from narxsweep.sweep.archive.layout import RESULTS, get_member_name
from narxsweep.sweep.config.targets import describe_error, import_target
from narxsweep.sweep.execution.estimator_rows import compute_estimator_row
from narxsweep.sweep.execution.result_rows import SummaryCache, build_problem, compute_run_row
from narxsweep.sweep.interrupts import raise_if_interrupted
from narxsweep.sweep.jobs import Variant
from narxsweep.sweep.progress import Progress
from narxsweep.sweep.storage.reading import StoredTables
from narxsweep.sweep.storage.schema import OK
from narxsweep.sweep.storage.sweep_record import SweepRecord, find_current_ids
from narxsweep.utils.registry import get_import_path, list_builtin_targets
from narxsweep.utils.threads import limit_blas_threads

Row = Mapping[str, Any]

COMPARED_COLUMNS = ["terms", "evaluations", "cost", "mse_free_run_train", "mse_free_run_test"]
RELATIVE_TOLERANCE = 1e-6
_KEYS = ["run_id", "problem_id", "variant_id", "algorithm", "seed"]
_ADAPTER_PACKAGES = ("narxsweep.estimators.adapters.", "narxsweep.search.libraries.")


class Reproduction:
    """The runs of an archive that was extracted into `directory`."""

    def __init__(self, directory: Path, index: Row) -> None:
        self._directory, self._stored = directory.resolve(), StoredTables(directory.resolve() / RESULTS)
        self._packed_paths = {file["path"] for file in index["files"]}
        self._sweeps = list(map(self._relocate_sweep, self._stored.sweeps))
        problems = self._stored.read_problems().select(["problem_id", "dataset", "data_id", "config"]).to_pylist()
        self._problems = {row["problem_id"]: row for row in problems}
        current = pa.array(find_current_ids(self._sweeps), pa.string())
        runs = self._stored.read_runs([*_KEYS, "status", "variant_config", *COMPARED_COLUMNS])
        runs = runs.filter(
            (pc.field("status") == OK)
            & pc.field("problem_id").isin(current)
            & pc.field("variant_id").isin(current)
            & pc.field("problem_id").isin(pa.array(self._problems, pa.string()))
        )
        self.runs = runs.sort_by([(key, "ascending") for key in ("problem_id", "variant_id", "seed")])

    def list_user_targets(self) -> list[str]:
        """Return the `_target_` of every component whose execution would run code from outside narxsweep."""
        configs = [
            *(row["config"] for row in self._problems.values()),
            *self.runs["variant_config"].unique().to_pylist(),
        ]
        parts = (item for config in configs for item in json.loads(config).items() if item[0] in replay.COMPONENT_PARTS)
        uses = {(record["_target_"], "code" in record, part == "terms") for part, record in parts}
        return sorted({target for target, has_code, is_terms in uses if has_code or not (is_terms or _is_safe(target))})

    def compare_runs(self, sample_size: int | None, progress: Progress) -> Iterator[dict[str, Any]]:
        """Yield each run's keys, `agrees`, and a description of any `difference`."""
        runs = self.runs
        if sample_size is not None and sample_size < len(runs):
            runs = runs.take(np.sort(np.random.default_rng().choice(len(runs), sample_size, replace=False)))
        progress.begin(len(runs), 0, "in this process")
        rows = (row for batch in runs.to_batches(10_000) for row in batch.to_pylist())
        with limit_blas_threads(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The replay is about to run", NarxsweepWarning)
            for _, of_problem in groupby(rows, itemgetter("problem_id")):
                cache: dict[str, Any] = {}
                for _, of_variant in groupby(of_problem, itemgetter("variant_id")):
                    stored_rows = list(of_variant)
                    try:
                        differences = self._compare_variant(stored_rows, cache)
                    except Exception as error:  # users' code runs here
                        differences = [describe_error(error)] * len(stored_rows)
                    for row, difference in zip(stored_rows, differences, strict=True):
                        yield {key: row[key] for key in _KEYS} | {"agrees": not difference, "difference": difference}
                    progress.advance(len(stored_rows))

    def _compare_variant(self, rows: list[Row], cache: dict[str, Any]) -> list[str]:
        """Compare the runs of one problem and variant. `cache` holds what the problem's variants share."""
        problem = self._problems[rows[0]["problem_id"]]
        config = json.loads(problem["config"]) | json.loads(rows[0]["variant_config"])
        sweep = replay.find_planning_sweep(self._sweeps, rows[0]["problem_id"], rows[0]["variant_id"])
        with replay.restore_choices(self._relocate_config(config), sweep, self._directory / RESULTS) as choices:
            group = identity.get_method_group(config)
            if not cache:
                cache["design"] = replay.build_design(problem, choices)
            compute_row: Callable[..., Row] = partial(compute_estimator_row, cache["design"])
            if group == "algorithm":
                if "summaries" not in cache:
                    search_problem = build_problem(cache["design"], choices["criterion"], config.get("noise_model"))
                    cache["summaries"] = SummaryCache(search_problem)
                compute_row = partial(compute_run_row, cache["summaries"])
            variant = Variant(0, "", choices[group], config.get("refine"), config.get("budget"), config)
            key, differences = replay.compute_stored_stream_key(config, cache["design"]), []
            for row in rows:
                raise_if_interrupted()
                differences.append(describe_difference(row, compute_row(variant, key, row["seed"])))
            return differences

    def _relocate_path(self, original: str) -> str:
        return str(self._directory / get_member_name(original))

    def _relocate_config(self, config: Row) -> dict[str, Any]:
        """Point a data set's paths, and every other setting that names a packed file, into the archive."""

        def relocate(value: Any, is_path: bool) -> Any:
            if isinstance(value, list):
                return [relocate(each, is_path) for each in value]
            is_relocated = isinstance(value, str) and (is_path or value in self._packed_paths)
            return self._relocate_path(value) if is_relocated else value

        relocated = dict(config)
        for part in config.keys() & replay.COMPONENT_PARTS:
            settings = {
                name: relocate(value, part == "dataset" and name in identity.PATH_SETTINGS)
                for name, value in config[part]["settings"].items()
            }
            relocated[part] = config[part] | {"settings": settings}
        return relocated

    def _relocate_sweep(self, sweep: SweepRecord) -> SweepRecord:
        """Return the record with paths in the archive. Without `dependencies`, only the results are compared."""

        def relocate(entry: Any) -> Any:
            return self._relocate_path(entry) if isinstance(entry, str) else [self._relocate_path(entry[0]), entry[1]]

        user_code = {code: {name: relocate(e) for name, e in each.items()} for code, each in sweep.user_code.items()}
        return replace(
            sweep, user_code=user_code, working_directory=self._relocate_path(sweep.working_directory), dependencies={}
        )


def describe_difference(stored: Row, computed: Row) -> str:
    """Describe the first of `COMPARED_COLUMNS` that differs, or return an empty string."""
    for column in COMPARED_COLUMNS:
        expected, actual = stored[column], computed.get(column)
        if isinstance(expected, float) and isinstance(actual, float):
            is_equal = math.isclose(expected, actual, rel_tol=RELATIVE_TOLERANCE, abs_tol=0)
            is_equal |= math.isnan(expected) and math.isnan(actual)
        else:
            is_equal = expected is None or expected == actual
        if not is_equal:
            return f"{column} is {actual}, but {expected} is stored"
    return ""


def _is_safe(target: str) -> bool:
    """Return True for a built-in component, or an adapter of a supported library."""
    if (path := get_import_path(target)) in list_builtin_targets():
        return True
    component = import_target(path) if path.startswith(_ADAPTER_PACKAGES) else None
    return isinstance(component, type) and issubclass(component, LibraryEstimator | LibraryOptimiser)


def require_permission(reproduction: Reproduction, path: Path, run_code: bool) -> None:
    if not run_code and (targets := reproduction.list_user_targets()):
        raise NarxsweepError(
            f"{path} needs its author's code to run: {', '.join(targets)}. Read it under files/ in the archive, "
            "and if you trust it, add --run-code."
        )
