"""Writing to a results directory, which one process at a time may do."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from narxsweep.errors import NarxsweepError, NarxsweepWarning
from narxsweep.sweep.storage.location import Location
from narxsweep.sweep.storage.locking import WriteAccess, lock_directory
from narxsweep.sweep.storage.manifest import (
    MANIFEST,
    MANIFEST_BACKUP,
    has_parts,
    has_sweeps,
    read_manifest,
    serialise_manifest,
)
from narxsweep.sweep.storage.parts import PartWriter, read_parts
from narxsweep.sweep.storage.reading import select_best_problem_rows, select_unresolved_failures
from narxsweep.sweep.storage.schema import FAILED
from narxsweep.sweep.storage.sweep_record import SweepRecord, collect_versions
from narxsweep.utils.atomic_files import TEMPORARY_PATTERN

MAX_SMALL_PARTS_RUNNING = 100
MAX_SMALL_PARTS_FINAL = 8


class DirectoryWriter:
    """A locked results directory. It is unchanged until `begin`, which adding rows and `finalise` also call."""

    def __init__(
        self, directory: Location, run_schema: pa.Schema, problem_schema: pa.Schema, access: WriteAccess
    ) -> None:
        self.directory, self.has_begun, self._access = directory, False, access
        self.sweeps = read_manifest(directory) if has_sweeps(directory) else []
        self.runs = PartWriter(directory / "runs", run_schema, access.write_file)
        self.problems = PartWriter(directory / "problems", problem_schema, access.write_file)

    def add_sweeps(self, sweeps: Sequence[SweepRecord]) -> None:
        """Before `begin`, add sweeps. A repeated sweep is recorded once."""
        ordered, self.sweeps = sorted([*self.sweeps, *sweeps], key=lambda sweep: sweep.started), []
        for sweep in ordered:
            self.sweeps = [*(other for other in self.sweeps if not sweep.is_repeat_of(other)), sweep]
        versions = collect_versions(ordered)  # a record that was dropped as a repeat may list other dependencies
        for sweep in self.sweeps:
            sweep.dependencies = {code: versions[code][each.name] for code, each in sweep.dependencies.items()}

    def write_manifest(self) -> None:
        content = serialise_manifest(self.sweeps)
        for name in (MANIFEST, MANIFEST_BACKUP):
            self._access.write_file(self.directory / name, content)

    def begin(self) -> None:
        if self.has_begun:
            return
        self.write_manifest()
        self.has_begun = True
        for table in (self.runs, self.problems):
            if isinstance(table.directory, Path):
                table.directory.mkdir(exist_ok=True)
                for leftover in table.directory.glob(TEMPORARY_PATTERN):  # of a crash in format 1
                    leftover.unlink()
            for path in table.damaged:
                quarantine = self.directory / "damaged"
                self._access.write_file(quarantine / f"{table.directory.name}-{path.name}", path.read_bytes())
                with suppress(PermissionError):  # on Windows, while a reader has it open
                    path.unlink()
                message = f"{path} is damaged. It was moved to {quarantine}, and its rows will be recomputed."
                warnings.warn(message, NarxsweepWarning, stacklevel=2)
            table.synchronise()

    def add_runs(self, table: pa.Table) -> None:
        self.begin()
        self.runs.add_columns(table.schema)
        failed = pc.equal(table["status"], FAILED)
        self.runs.add(table.filter(pc.invert(failed)))
        self.runs.add(table.filter(failed), "failed")
        self.runs.compact(MAX_SMALL_PARTS_RUNNING)

    def add_problems(self, table: pa.Table) -> None:
        self.begin()
        self.problems.add(table)
        self.problems.compact(MAX_SMALL_PARTS_RUNNING)

    def finalise(self) -> None:
        """Keep one row for each run and each problem, and compact the parts."""
        self.begin()
        if failed := self.runs.select_parts("failed"):
            done = read_parts(self.runs.select_parts("part"), self.runs.schema, ["run_id"])["run_id"]
            self.runs.rewrite(failed, lambda table: select_unresolved_failures(table, done))
        self.runs.compact(MAX_SMALL_PARTS_FINAL)
        if len(self.problems.parts) > 1:
            self.problems.rewrite(list(self.problems.parts), select_best_problem_rows)
        self.runs.delete_replaced()
        self.problems.delete_replaced()


@contextmanager
def open_writer(directory: Location, run_schema: pa.Schema, problem_schema: pa.Schema) -> Iterator[DirectoryWriter]:
    """Lock `directory` for the duration of the block. If nothing is written, it is left unchanged."""
    try:
        _require_results_directory(directory)
    except OSError as error:
        raise NarxsweepError(f"Cannot write to {directory}: {error.strerror}.") from None
    with lock_directory(directory) as access:
        yield DirectoryWriter(directory, run_schema, problem_schema, access)


def _require_results_directory(directory: Location) -> None:
    if (directory / MANIFEST).is_file():
        if not has_parts(directory):  # locking would empty another program's file of the lock's name
            read_manifest(directory)
    elif not has_parts(directory) and any(any((directory / name).glob("*")) for name in ("runs", "problems")):
        raise NarxsweepError(f"{directory} has runs or problems but no {MANIFEST}. Choose another results_dir.")
