"""Running a plan into its results directory."""

import os
import sys
import time
from contextlib import AbstractContextManager
from pathlib import Path

from narxsweep.errors import NarxsweepError
from narxsweep.estimators.components import selects_model
from narxsweep.sweep import identity
from narxsweep.sweep.execution.backlog import Backlog
from narxsweep.sweep.execution.dispatch import Collector, dispatch
from narxsweep.sweep.execution.executor import Executor
from narxsweep.sweep.execution.local_executor import open_local_executor
from narxsweep.sweep.execution.warmup import warm_up
from narxsweep.sweep.jobs import Variant
from narxsweep.sweep.plan import Plan
from narxsweep.sweep.progress import Progress
from narxsweep.sweep.setting_columns import SettingColumns
from narxsweep.sweep.storage.manifest import has_sweeps, read_manifest
from narxsweep.sweep.storage.parts import Part, list_parts, read_parts
from narxsweep.sweep.storage.schema import DIVERGED
from narxsweep.sweep.storage.sweep_record import DETERMINISTIC, IGNORES_COST, SweepRecord
from narxsweep.sweep.storage.writing import DirectoryWriter, open_writer
from narxsweep.sweep.user_code.code_store import save_modules
from narxsweep.sweep.versions import get_manifest_versions

MIN_RAY_SECONDS = 2.0


def run_plan(plan: Plan, progress: Progress) -> SweepRecord:
    """Compute and store the missing runs. A sweep that is rejected leaves the directory unchanged."""
    with plan.config.activate_user_code():
        return _run_plan(plan, progress)


def _run_plan(plan: Plan, progress: Progress) -> SweepRecord:
    columns = SettingColumns(plan)
    for note in plan.notes:
        progress.note(note)
    with open_writer(plan.config.results_dir, columns.run_schema, columns.problem_schema) as writer:
        record = _add_record(plan, writer)
        backlog = Backlog(
            plan, _select_final_parts(writer.runs.parts), read_parts(writer.problems.parts, writer.problems.schema)
        )
        record.already_stored = plan.n_runs - backlog.n_runs
        if backlog.is_empty:
            progress.begin(0, plan.n_runs, "")
        else:
            with _open_executor(plan, backlog.seconds, progress) as executor:
                warm_up(plan, executor)
                if executor.is_on_this_machine:  # remote workers may still reject the sweep, until one returns a result
                    writer.begin()
                progress.begin(backlog.n_runs, record.already_stored, executor.description)
                collector = Collector(writer, columns, progress, plan.tracker, record)
                try:
                    dispatch(backlog, executor, collector, progress)
                    for job in backlog.iterate_diverged_jobs():
                        collector.add_without_result([job], DIVERGED, str(plan.sources[job.problem.source].error))
                finally:
                    collector.write()
        writer.finalise()
    return record


def count_missing(plan: Plan) -> int:
    """Return the number of the plan's runs that are not stored. Nothing is written."""
    directory = plan.config.results_dir
    if not has_sweeps(directory):
        return plan.n_runs
    read_manifest(directory)  # rejects another program's manifest, and a newer format
    return Backlog(plan, _select_final_parts(list_parts(directory / "runs").parts), None).n_runs


def _select_final_parts(parts: list[Part]) -> list[Part]:
    return [part for part in parts if part.kind == "part"]


def _open_executor(plan: Plan, seconds: float, progress: Progress) -> AbstractContextManager[Executor]:
    name, settings = plan.config.executor_name, plan.config.executor
    if name == "local" and settings.address:
        raise NarxsweepError("executor=local runs in this process, so it cannot use executor.address.")
    address = settings.address or os.environ.get("RAY_ADDRESS") or None
    if name == "local" or (name == "auto" and not address and seconds < MIN_RAY_SECONDS):
        return open_local_executor(plan, progress)
    from narxsweep.sweep.execution.ray_executor import open_ray_executor  # a small sweep avoids these imports

    return open_ray_executor(plan, address)


def _add_record(plan: Plan, writer: DirectoryWriter) -> SweepRecord:
    """Add this sweep's record to `writer`, which writes it with the first rows."""
    component_versions = {}
    for variant in plan.variants:
        versions = identity.get_dependency_components(plan.get_versions(variant.config))
        component_versions[variant.id] = identity.get_variant_components(variant.id, variant.config) | versions
    for problem, config in zip(plan.problems, plan.problem_configs, strict=True):
        versions = identity.get_dependency_components(plan.get_versions(config))
        data_id = plan.sources[problem.source].data_id
        component_versions[problem.id] = identity.get_problem_components(problem.id, config, data_id) | versions
    libraries = {name for code in plan.config.user_code for name in code.libraries} - sys.stdlib_module_names
    record = SweepRecord(
        name=plan.config.name,
        started=max([time.time(), *(sweep.started + 1e-3 for sweep in writer.sweeps)]),  # even if the clock was reset
        config=plan.config.record(),
        versions=get_manifest_versions(libraries),
        problems=[problem.id for problem in plan.problems],
        variants={variant.id: variant.method.name for variant in plan.variants},
        blocks=plan.blocks,
        ingredients=component_versions,
        working_directory=str(Path.cwd()),
        tuned_on=plan.config.tuned_on,
        tags={variant.method.name: _list_tags(variant) for variant in plan.variants},
        task_ids=[problem.task_id for problem in plan.problems],
    )
    for code in plan.config.user_code:
        record.user_code[code.hash] = save_modules(code.sources)
    plan.tracker.add_own_hashes()
    plan.tracker.update_record(record)
    writer.add_sweeps([record])
    return record


def _list_tags(variant: Variant) -> list[str]:
    component = variant.method.component
    ignores_cost = not variant.is_search or selects_model(component)
    return [DETERMINISTIC] * getattr(component, "is_deterministic", False) + [IGNORES_COST] * ignores_cost
